"""Checking a study's SQL and reference files, with no data."""

from repro.advice.choices import check_advice
from repro.analysis.figures import check_figures
from repro.analysis.tables.lineage import trace
from repro.study.plan import Plan


def check_study(plan: Plan) -> None:
    """Raise an InputError, with file and line, for the first fault in a table, claim, figure or advice."""
    lineage = trace(plan)
    check_figures(lineage)
    check_advice(lineage)
