"""A study file, checked and expanded into cells. Imports no torch."""
