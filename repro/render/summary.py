"""A study's tables and verdicts, as `repro run` prints them when it ends."""

from collections.abc import Sequence

from repro.analysis.results import Results
from repro.render.layout import lay_out, selected_rows
from repro.render.listing import listing
from repro.render.terminal import show


def show_results(results: Results, only: Sequence[str] = ()) -> None:
    """Print the tables that the selected cells feed, and the verdicts on them."""
    selected = {cell.id for cell in results.plan.select(only)} if only else None
    for name, sheet in results.measured.items():
        if results.listed(name, selected) and selected_rows(sheet, selected):
            show(lay_out(sheet, selected), "")
    if checks := results.verify(only):
        print(listing(results.plan.heading, checks, "measured"))
