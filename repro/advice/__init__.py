"""Choosing how to train, under a budget or for a target."""
