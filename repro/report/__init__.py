"""One HTML file, and its figures as PDF."""
