"""Scoring a trained network."""
