"""Judging printed values and claims."""
