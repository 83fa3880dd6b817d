"""A table in the paper's layout, each printed value followed by the measured one and their difference."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from repro.analysis.tables.comparability import Comparability
from repro.analysis.tables.compute import Entry, Row, TableValues
from repro.analysis.tables.schema import ColumnSchema, describe
from repro.analysis.verdicts.checks import Check, Verdict
from repro.render.layout import lay_out
from repro.study.tables import Tolerance

MOST_ROWS = 1000
SIGNS = {Verdict.PASS: "✓", Verdict.FAIL: "✗", Verdict.NOT_COMPARABLE: "*", Verdict.NOT_RUN: ""}


@dataclass(frozen=True)
class Field:
    text: str
    style: str = ""
    hint: str = ""
    span: int = 1


@dataclass(frozen=True)
class Display:
    name: str
    title: str
    header: list[list[Field]]
    rows: list[list[Field]]
    absence: str
    """Why it has no rows, if so."""
    rules: list[str]
    ranks: list[tuple[str, Check]]
    notes: list[str]


def _places(sheet: TableValues) -> list[list[tuple[ColumnSchema, Row] | None]]:
    """The column and row behind each measured text of the layout, found by laying out numbered tokens."""
    spreads = {column.declared.spread for column in sheet.table.columns.values()}
    places: dict[str, tuple[ColumnSchema, Row]] = {}
    rows = []
    for index, row in enumerate(sheet.rows):
        tokens = {name: f"\0{index} {name}" for name in row.entries if name not in spreads}
        places |= {token: (sheet.table.columns[name], row) for name, token in tokens.items()}
        rows.append(Row(row.key, {name: Entry(tokens.get(name), Comparability()) for name in row.entries}))
    return [list(map(places.get, texts)) for texts in lay_out(TableValues(sheet.table, rows)).rows]


def _difference(column: ColumnSchema, row: Row, check: Check | None) -> Field:
    if column.anchor is not None and column.project(row.key) == column.project(column.anchor):
        return Field("anchor", "absent")
    if check is None or check.measured is None or check.reference is None:
        return Field("", hint=check.reason if check else "")
    assert column.tolerance
    gap = check.measured - check.reference
    if column.tolerance.rel is not None and check.reference:
        text = f"{gap / abs(check.reference):+.1%}"
    else:
        printed = max(column.printed[column.project(row.key)].decimals, 0)
        text = f"{gap:+.{printed if column.declared.decimals is None else column.declared.decimals}f}"
    text = text if text.strip("+-0.%") else text[1:]
    return Field(f"{text.replace('-', '−')} {SIGNS[check.verdict]}", check.verdict, check.reason)


def _rule(label: str, tolerance: Tolerance) -> str:
    if tolerance.digits is not None:
        digits = "the printed digits" if tolerance.digits is True else f"{tolerance.digits} decimals"
        return f"{label} must be equal at {digits}."
    margin = f"{tolerance.abs:g}" if tolerance.rel is None else f"{tolerance.rel * 100:g}%"
    if tolerance.ratio_to is None:
        return f"{label} must be {'equal' if tolerance.abs == 0 else f'within {margin}'}."
    return (
        f"{label} is compared as a ratio to the anchor row ({describe(tolerance.ratio_to)}), "
        f"and the two ratios must be within {margin}."
    )


def display(sheet: TableValues, checks: Sequence[Check]) -> Display:
    table, grid = sheet.table, lay_out(sheet)
    own = [check for check in checks if check.table == table.name]
    ranks = [check for check in own if "rank" in (check.tolerance or {})]
    by_place = {(c.column, tuple(c.key.values())): c for c in own if c not in ranks}
    places = _places(sheet)
    headings: list[tuple[str, ...]] = []
    rows: list[list[Field]] = [[] for _ in grid.rows]
    for index, heading in enumerate(grid.headings):
        if index < grid.key_columns:
            headings.append(heading)
            for fields, texts in zip(rows, grid.rows, strict=True):
                fields.append(Field(texts[index], "key"))
            continue
        if not (column := next((place[0] for line in places if (place := line[index])), None)):
            continue  # a printed column, which is placed with its measured one
        judged = bool(column.printed and column.tolerance and column.tolerance.judges_values)
        headings += [(*heading[:-1], "printed")] * bool(column.printed) + [heading]
        headings += [(*heading[:-1], "ratio off by" if column.anchor else "difference")] * judged
        for fields, texts, line in zip(rows, grid.rows, places, strict=True):
            if column.printed:
                fields.append(Field(texts[index + 1], "printed"))
            absent = texts[index] == "not run"
            fields.append(Field(texts[index], "absent" * absent))
            if judged and (place := line[index]):
                fields.append(_difference(*place, by_place.get((column.name, column.project(place[1].key)))))
            elif judged:
                fields.append(Field(""))
    header: list[list[Field]] = []
    for level in range(len(headings[0]) if headings else 0):
        spans = groupby(enumerate(heading[: level + 1] for heading in headings), itemgetter(1))
        header.append([])
        for path, members in spans:
            indices = [index for index, _ in members]
            style = (
                "key" if indices[0] < grid.key_columns else "group" if len(indices) > 1 and path[-1] else ""
            )
            header[-1].append(Field(path[-1], style, span=len(indices)))
    anything = table.declared.reference or any(
        not entry.comparability.missing for row in sheet.rows for entry in row.entries.values()
    )
    labels = {name: column.declared.label or name for name, column in table.columns.items()}
    cut = [f"Only the first {MOST_ROWS:,} of {len(rows):,} rows are shown."] * (len(rows) > MOST_ROWS)
    return Display(
        name=table.name,
        title=grid.title,
        header=header,
        rows=rows[:MOST_ROWS] if anything else [],
        absence="Not run." if sheet.rows else "Its SQL gives no rows.",
        rules=[
            _rule(labels[name], column.tolerance)
            for name, column in table.columns.items()
            if column.tolerance and column.tolerance.judges_values
        ],
        ranks=[(labels[str(check.column)], check) for check in ranks],
        notes=cut + grid.notes,
    )
