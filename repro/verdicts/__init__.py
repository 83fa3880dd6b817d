"""Checks of printed values and of claims, the audit, and the scorecard."""
