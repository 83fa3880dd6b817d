"""Checking a study's SQL, references, figures and advice, with no data."""

from repro.advice.declared import check_advice
from repro.study.plan import Plan
from repro.tables.figures import check_figures
from repro.tables.lineage import Lineage, trace
from repro.verdicts.readings import check_alternatives


def check_study(plan: Plan) -> Lineage:
    """A fault in a table, claim, figure or advice raises an InputError that gives its file and line."""
    lineage = trace(plan)
    check_figures(lineage)
    check_advice(lineage)
    check_alternatives(plan)
    return lineage
