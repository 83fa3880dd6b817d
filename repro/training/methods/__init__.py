"""One file for each method, under its name, and what they share."""
