"""Sensors, and the meter that reads them. Imports no torch."""
