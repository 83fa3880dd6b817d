"""Measure what a training method costs, and check whether a paper's table holds."""
