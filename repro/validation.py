"""Checking a study's SQL, references, figures and advice, with no data."""

from repro.advice.declared import check_advice
from repro.study.plan import Plan
from repro.tables.figures import check_figures
from repro.tables.lineage import trace


def check_study(plan: Plan) -> list[str]:
    """A sentence for each printed row that matches no cell, and so can never be judged.

    A fault in a table, claim, figure or advice raises an InputError that gives its file and line.
    """
    lineage = trace(plan)
    check_figures(lineage)
    check_advice(lineage)
    return lineage.unmatched_rows()
