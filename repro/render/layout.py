"""A filled table as a grid, arranged as the study declares it, with measured beside printed."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from repro.english import count, listed
from repro.render.grid import Field, Grid
from repro.render.wording import (
    assumptions,
    brief,
    how_many_seeds,
    key_label,
    name_label,
    noise,
    number,
    phrase,
    seeds_note,
    sentence,
)
from repro.tables.evidence import Evidence, Status, energy_origin
from repro.tables.schema import ColumnSchema, Key, TableSchema
from repro.tables.seeds import deviation, differ
from repro.tables.values import Entry, Row, TableValues, undefined
from repro.verdicts.checks import Check, Verdict

NOT_RUN = Field("not run", "absent")
SIGNS = {Verdict.PASS: "✓", Verdict.FAIL: "✗", Verdict.INCONCLUSIVE: "?", Verdict.NOT_COMPARABLE: "*"}
COSTS = ("energy", "joules", "j", "kj", "wh", "kwh", "seconds")
ROWS_NAMED = 4

# One line of the grid: its rows of the table, by their values of the keys that run across.
Line = dict[Key, Row]


def column_label(column: ColumnSchema) -> str:
    return column.declared.label or column.name


def shown_columns(table: TableSchema) -> list[ColumnSchema]:
    """All but those that follow another as its ±."""
    spreads = {column.declared.spread for column in table.columns.values()}
    return [column for name, column in table.columns.items() if name not in spreads]


def lay_out(
    values: TableValues, checks: Sequence[Check] = (), *, measured_only: bool = False, for_paper: bool = False
) -> Grid:
    """With `checks`, each judged value is followed by its difference from the printed one.

    With `measured_only`, a mean has its seeds' standard deviation. `for_paper` writes names out as words.
    """
    table, labels = values.table, values.table.declared.labels
    across = [table.keys.index(name) for name in table.declared.across]
    down = [position for position in range(len(table.keys)) if position not in across]
    lines = _lines(values, down, across)
    firsts = [next(iter(line.values())) for line in lines]
    sides = {column.name: _sides(values, column, checks, measured_only) for column in shown_columns(table)}

    def heading(name: str) -> str:
        return name_label(labels, name) if for_paper else labels.get(name, name)

    headings: list[tuple[str, ...]] = [("", heading(table.keys[position]), "") for position in down]
    fields = [[Field(key_label(labels, table.keys[p], row.key[p])) for p in down] for row in firsts]
    for group, column in _places(values, across):
        over = phrase(labels, zip(table.declared.across, group or (), strict=False))
        rows = firsts if group is None else [line.get(group) for line in lines]
        for side, field_of in sides[column.name].items():
            headings.append((over, column.declared.label or heading(column.name), side))
            for line_fields, row in zip(fields, rows, strict=True):
                line_fields.append(field_of(row) if row else Field(""))
    title = table.declared.title or table.name
    return Grid(title, headings, fields, len(down), notes(values, measured_only), fit=True, label=table.name)


def _sides(
    values: TableValues, column: ColumnSchema, checks: Sequence[Check], measured_only: bool
) -> dict[str, Callable[[Row], Field]]:
    """What stands side by side under a column's label: each heading, and how a row gives its field."""
    table, sides = values.table, dict[str, Callable[[Row], Field]]()
    printed_only = not table.cells  # so its values are the paper's own, or are recomputed from those
    if not (printed_only and column.printed):
        origin = "recomputed" if printed_only else _origin(values, column)
        if column.printed and not (origin or measured_only) and column.numeric:
            origin = "measured"
        heading = f"{origin} ({column.declared.unit})".strip() if column.declared.unit else origin
        several_seeds = any((entry.seeds or 0) > 1 for row in values.rows for entry in row.entries.values())
        sides[heading] = partial(_measured, column, _best(values, column), several_seeds, measured_only)
    if column.printed and not measured_only:
        sides["printed"] = partial(_printed, table, column)
    own = (check for check in checks if (check.table, check.column) == (table.name, column.name))
    if judged := {tuple(check.key.values()): check for check in own if not is_rank(check)}:
        sides["ratio off by" if column.anchor else "difference"] = partial(_difference, column, judged)
    return sides


def is_rank(check: Check) -> bool:
    return "rank" in (check.tolerance or {})


def _lines(values: TableValues, down: Sequence[int], across: Sequence[int]) -> list[Line]:
    """A table with no reference may have several rows to a key, and each gets a line."""
    lines: dict[tuple[Key, int], Line] = {}
    seen: Counter[Key] = Counter()
    for row in values.rows:
        seen[row.key] += 1
        line = lines.setdefault((tuple(row.key[p] for p in down), seen[row.key]), {})
        line[tuple(row.key[p] for p in across)] = row
    return list(lines.values())


def _places(values: TableValues, across: Sequence[int]) -> Iterator[tuple[Key | None, ColumnSchema]]:
    """The columns from left to right, each with its group. One that is the same in all groups has none."""
    columns = shown_columns(values.table)
    once = [column for column in columns if across and set(across).isdisjoint(column.positions)]
    yield from ((None, column) for column in once)
    for group in dict.fromkeys(tuple(row.key[p] for p in across) for row in values.rows):
        yield from ((group, column) for column in columns if column not in once)


def _origin(values: TableValues, column: ColumnSchema) -> str:
    """The word over a column of energies."""
    if column.numeric and (values.is_energy(column) or column.declared.assumes):
        return energy_origin((column.declared, r.entries[column.name].evidence) for r in values.rows)
    return ""


def _better(values: TableValues, column: ColumnSchema) -> str | None:
    """Which way is better: as the study says, or else as the column's name does."""
    if not column.numeric:
        return None
    if column.declared.better:
        return column.declared.better
    last_word = column.name.rpartition("_")[2]
    if last_word == "accuracy":
        return "higher"
    return "lower" if values.is_energy(column) and last_word in COSTS else None


def _best(values: TableValues, column: ColumnSchema) -> list[Row]:
    """The rows with a column's best value, among those that can be compared and did not diverge.

    Each group of columns, data set and share of the data has its own best, which must lead beyond the noise.
    """
    table, better = values.table, _better(values, column)
    apart = {*table.declared.across, "dataset", "fraction"} - {"method"}
    if apart >= set(table.keys):
        apart = set(table.declared.across)
    rivals: dict[Key, list[tuple[Row, Entry]]] = {}
    for row in values.rows if better else ():
        entry = row.entries[column.name]
        if not (entry.blank or entry.evidence.incomparable or entry.evidence.diverged):
            group = tuple(value for name, value in zip(table.keys, row.key, strict=True) if name in apart)
            rivals.setdefault(group, []).append((row, entry))
    best = []
    for pairs in rivals.values():
        if any(undefined(entry.value) for _, entry in pairs):  # it might be the best
            continue
        meters = {(c.hardware, c.sources, c.conditions) for c in (entry.evidence for _, entry in pairs)}
        (row, top), *rest = sorted(pairs, key=lambda pair: pair[1].value, reverse=better == "higher")
        leads = (differ((top.value, top.noise), (entry.value, entry.noise)) for _, entry in rest)
        if rest and len(meters) == 1 and all(leads):
            best.append(row)
    return best


def _has_deviation(column: ColumnSchema, entry: Entry) -> bool:
    """A value that SQL computes from means has an interval, but no seeds of its own."""
    return bool(entry.noise and entry.by_seed) and not column.declared.spread


def _measured(column: ColumnSchema, best: list[Row], with_noise: bool, with_sd: bool, row: Row) -> Field:
    entry = row.entries[column.name]
    spread = row.entries[column.declared.spread].value if column.declared.spread else None
    if with_sd and _has_deviation(column, entry):
        spread = deviation(list(entry.by_seed.values()))
    with_noise = with_noise and not (with_sd and (entry.by_seed or not entry.noise))
    field = entry_field(entry, column.declared.decimals, with_noise, spread)
    return replace(field, style="best") if any(row is one for one in best) else field


def entry_field(entry: Entry, decimals: int | None, with_noise: bool, spread: float | None = None) -> Field:
    if entry.blank:
        return Field("")
    if stale := entry.evidence.reasons(Status.STALE):
        return Field("stale", "stale", hint=stale[0])
    if entry.evidence.awaited:
        return NOT_RUN
    mark = "*" if entry.evidence.incomparable else ""
    if entry.value is None:
        return Field("unknown" + mark, hint="; ".join(entry.evidence.reasons(entry.evidence.status)))
    text = number(entry.value, decimals)
    if spread is not None:
        text += f" ± {number(spread, len(text.partition('.')[2]) if 'e' not in text else None)}"
    return Field(text + mark, aside=noise(entry.seeds, entry.interval, decimals) if with_noise else "")


def _printed(table: TableSchema, column: ColumnSchema, row: Row) -> Field:
    if not (printed := column.printed.get(column.project(row.key))):
        return Field("", "printed")
    beside = table.columns.get(column.declared.spread or "")
    if beside and (spread := beside.printed.get(beside.project(row.key))):
        return Field(f"{printed} ± {spread}", "printed")
    if printed.spread is not None:
        return Field(f"{printed} ± {number(printed.spread, max(printed.spread_decimals, 0))}", "printed")
    return Field(str(printed), "printed")


def _difference(column: ColumnSchema, checks: Mapping[Key, Check], row: Row) -> Field:
    check = checks.get(column.project(row.key))
    if column.anchor is not None and column.project(row.key) == column.project(column.anchor):
        return Field("anchor", "absent")
    if check is None or check.measured is None or check.reference is None or check.verdict not in SIGNS:
        return Field("", hint=check.reason if check else "")
    assert column.tolerance
    gap = check.measured - check.reference
    if column.tolerance.rel is not None and check.reference:
        text = f"{gap / abs(check.reference):+.1%}"
    else:
        printed = max(column.printed[column.project(row.key)].decimals, 0)
        text = f"{gap:+.{printed if column.declared.decimals is None else column.declared.decimals}f}"
    text = text if text.strip("+-0.%") else text[1:]
    return Field(f"{text.replace('-', '−')} {SIGNS[check.verdict]}", check.verdict, hint=check.reason)


def remarks(values: TableValues, columns: Collection[str]) -> list[str]:
    """What is remarked on the values of these columns, each with the rows that it is about."""
    about: dict[str, dict[Key, None]] = {}
    for row in values.rows:
        for name in columns:
            for remark in row.entries[name].evidence.remarks:
                about.setdefault(remark, {})[row.key] = None
    return [sentence(f"{remark} {_naming(values, list(keys))}") for remark, keys in about.items()]


def _naming(values: TableValues, keys: Sequence[Key]) -> str:
    """Some of a table's rows in a few words: by what only they have in common, one by one, or by number."""
    table, every = values.table, {row.key for row in values.rows}
    if len(keys) == len(every):
        return "in every row"
    common = [p for p in range(len(table.keys)) if len({key[p] for key in keys}) == 1]
    if len(keys) == sum(all(key[p] == keys[0][p] for p in common) for key in every):
        return f"for {phrase(table.declared.labels, ((table.keys[p], keys[0][p]) for p in common))}"
    if len(keys) > ROWS_NAMED:
        return f"in {count(len(keys), 'row')}"
    return "; ".join(
        f"for {phrase(table.declared.labels, zip(table.keys, key, strict=True))}" for key in keys
    )


def evidence_notes(evidences: Iterable[Evidence]) -> list[str]:
    """Sentences on some values' problems and meters."""
    every = list({id(evidence): evidence for evidence in evidences}.values())
    lines = []
    if reasons := dict.fromkeys(brief(text) for evidence in every for text in evidence.incomparable):
        lines.append(f"* Not comparable: {'; '.join(reasons)}.")
    lines += [sentence(text) for evidence in every for text in evidence.reasons(Status.STALE)]
    if reasons := dict.fromkeys(text for evidence in every for text in evidence.reasons(Status.MISSING)):
        lines.append(f"Unknown: {'; '.join(reasons)}.")
    metered = [evidence for evidence in every if evidence.sources]
    lines += [f"Meters: {evidence.meters_and_hardware}." for evidence in metered]
    if len({evidence.hardware for evidence in metered}) > 1:
        lines.append("Rows ran on different hardware, so their energies cannot be compared with each other.")
    elif len(conditions := {evidence.conditions for evidence in metered}) > 1:
        differing = sorted(frozenset().union(*conditions) - frozenset.intersection(*conditions))
        lines.append(
            f"Rows ran under different conditions ({listed(differing)}), "
            "so their energies cannot be compared with each other."
        )
    return list(dict.fromkeys(lines))


def _deviations_note(values: TableValues) -> list[str]:
    """What ± means in a table of measured values alone, and how many seeds each column has."""
    seeds: dict[str, list[str]] = {}
    lines = []
    for column in shown_columns(values.table):
        entries = [row.entries[column.name] for row in values.rows]
        if column.numeric and (numbers := [entry.seeds for entry in entries if entry.seeds]):
            seeds.setdefault(how_many_seeds(numbers), []).append(column_label(column))
        if any(_has_deviation(column, entry) for entry in entries):
            lines.append("A value is the mean ± the sample standard deviation over seeds.")
        if column.declared.spread:
            lines.append(f"The ± of {column_label(column)} is the study's own measure of spread.")
        if any(entry.interval and not entry.by_seed for entry in entries):
            lines.append("Brackets hold the 95% confidence interval.")
    for number_of_seeds, labels in seeds.items():
        lines.append(f"{listed(labels) if len(seeds) > 1 else 'Each value'}: {number_of_seeds}.")
    return lines


def notes(values: TableValues, measured_only: bool = False) -> list[str]:
    entries = [entry for row in values.rows for entry in row.entries.values()]
    lines = _deviations_note(values) if measured_only else seeds_note(entry.seeds for entry in entries)
    lines += evidence_notes(entry.evidence for entry in entries)
    lines += remarks(values, values.table.columns)
    if values.table.out_of_scope:
        lines.append(f"Out of scope: {'; '.join(map(values.table.describe, values.table.out_of_scope))}.")
    lines += assumptions(
        (column_label(column), column.declared.assumes)
        for column in shown_columns(values.table)
        if any(not row.entries[column.name].evidence.awaited for row in values.rows)
    )
    return list(dict.fromkeys(lines))


def is_unrun(values: TableValues) -> bool:
    """Whether a table has values to come, and none yet."""
    return {entry.evidence.status for row in values.rows for entry in row.entries.values()} == {
        Status.NOT_RUN
    }


def without_unrun(grid: Grid, left_out: str) -> Grid:
    """A grid without the lines and columns in which nothing has been run, and with a note that says so."""
    columns = range(grid.key_columns, len(grid.headings))
    run = [
        [field != NOT_RUN and field.style != "printed" and bool(field.text) for field in row]
        for row in grid.fields
    ]
    filled = {grid.paths[column][:2] for column in columns if any(line[column] for line in run)}
    kept = [column for column in columns if grid.paths[column][:2] in filled]
    rows = [row for row, line in zip(grid.rows, run, strict=True) if any(line[grid.key_columns :])]
    absent = [count(len(grid.rows) - len(rows), "row")] if len(rows) < len(grid.rows) else []
    if unfilled := {grid.paths[column][:2] for column in columns} - filled:
        absent.append(count(len(unfilled), "column"))
    note = [f"{left_out}: {listed(absent)}."] if absent else []
    return replace(grid, rows=rows, notes=[*grid.notes, *note]).with_columns(
        [*range(grid.key_columns), *kept]
    )
