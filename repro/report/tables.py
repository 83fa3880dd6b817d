"""A study's table as the report shows it: with each judged value's difference, and the rules that judge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from repro.render.grid import Grid
from repro.render.layout import column_label, is_rank, is_unrun, lay_out
from repro.study.tables import Tolerance
from repro.tables.schema import describe
from repro.tables.values import TableValues
from repro.verdicts.checks import Check

MOST_ROWS = 1000


@dataclass(frozen=True)
class ReportTable:
    grid: Grid
    absence: str
    """Why it has no rows, if so."""
    ranks: list[tuple[str, Check]]


def shortened(grid: Grid) -> Grid:
    if len(grid.rows) <= MOST_ROWS:
        return grid
    note = f"Only the first {MOST_ROWS:,} of {len(grid.rows):,} rows are shown."
    return replace(grid, rows=grid.rows[:MOST_ROWS], notes=[note, *grid.notes])


def _rule(label: str, tolerance: Tolerance) -> str:
    if tolerance.digits is not None:
        digits = "the printed digits" if tolerance.digits is True else f"{tolerance.digits} decimals"
        return f"Each value of {label} must be equal at {digits}."
    margin = f"{tolerance.abs:g}" if tolerance.rel is None else f"{tolerance.rel * 100:g}%"
    if tolerance.ratio_to is None:
        return f"Each value of {label} must be {'equal' if tolerance.abs == 0 else f'within {margin}'}."
    return (
        f"Each value of {label} is compared as a ratio to the anchor row ({describe(tolerance.ratio_to)}), "
        f"and the two ratios must be within {margin}."
    )


def report_table(values: TableValues, checks: Sequence[Check]) -> ReportTable:
    printed_only = not values.table.cells
    table, grid = values.table, lay_out(values, checks, for_paper=True)
    if not table.declared.reference and is_unrun(values):
        grid = replace(grid, rows=[])
    rules = [
        _rule(column_label(column), column.tolerance)
        for column in table.columns.values()
        if column.tolerance and column.tolerance.judges_values and not printed_only
    ]
    return ReportTable(
        grid=shortened(replace(grid, notes=[*rules, *grid.notes])),
        absence="Not run." if values.rows else "Its SQL gives no rows.",
        ranks=[
            (column_label(table.columns[str(check.column)]), check)
            for check in checks
            if check.table == table.name and is_rank(check)
        ],
    )
