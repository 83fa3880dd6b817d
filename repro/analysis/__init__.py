"""Tables and verdicts from stored results. Imports no torch."""
