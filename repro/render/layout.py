"""A filled table as a grid, arranged as the study declares it, with measured beside printed."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from repro.analysis.tables.comparability import describe_meters, energy_origin
from repro.analysis.tables.compute import Row, TableValues, undefined
from repro.analysis.tables.schema import NUMERIC, ColumnSchema, Key, TableSchema
from repro.analysis.verdicts.checks import Check, Verdict
from repro.english import count, listed
from repro.render.grid import Field, Grid
from repro.render.wording import key_label, noise, number, phrase, seeds_note, sentence

NOT_RUN = Field("not run", "absent")
SIGNS = {Verdict.PASS: "✓", Verdict.FAIL: "✗", Verdict.INCONCLUSIVE: "?", Verdict.NOT_COMPARABLE: "*"}
ROWS_NAMED = 4

# One line of the grid: its rows of the table, by their values of the keys that run across.
Line = dict[Key, Row]


def column_label(column: ColumnSchema) -> str:
    return column.declared.label or column.name


def shown_columns(table: TableSchema) -> list[ColumnSchema]:
    """All but those that follow another as its ±."""
    spreads = {column.declared.spread for column in table.columns.values()}
    return [column for name, column in table.columns.items() if name not in spreads]


def lay_out(values: TableValues, checks: Sequence[Check] = (), *, printed_only: bool = False) -> Grid:
    """With `checks`, each judged value is followed by its difference from the printed one.

    `printed_only` says that the values are a paper's own, or are recomputed from those.
    """
    table, labels = values.table, values.table.declared.labels
    across = [table.keys.index(name) for name in table.declared.across]
    down = [position for position in range(len(table.keys)) if position not in across]
    lines = _lines(values, down, across)
    best = _best(values)
    several_seeds = any((entry.seeds or 0) > 1 for row in values.rows for entry in row.entries.values())
    judged = {(c.column, *c.key.values()): c for c in checks if c.table == table.name and not is_rank(c)}

    headings: list[tuple[str, ...]] = [("", table.keys[position], "") for position in down]
    fields = [
        [Field(key_label(labels, table.keys[p], next(iter(line.values())).key[p])) for p in down]
        for line in lines
    ]
    for group, column in _places(values, across):
        rows = [next(iter(line.values())) if group is None else line.get(group) for line in lines]
        sides: dict[str, list[Field | None]] = {}
        if not (printed_only and column.printed):
            origin = "recomputed" if printed_only else _origin(values, column)
            heading = f"{origin} ({column.declared.unit})" if column.declared.unit else origin
            sides[heading.strip()] = [
                row and _measured(table, column, row, best, several_seeds) for row in rows
            ]
        if column.printed:
            sides["printed"] = [row and _printed(table, column, row) for row in rows]
        if any(name == column.name for name, *_ in judged):
            sides["ratio off by" if column.anchor else "difference"] = [
                row and _difference(column, row, judged.get((column.name, *column.project(row.key))))
                for row in rows
            ]
        over = ", ".join(
            key_label(labels, table.keys[p], v) for p, v in zip(across, group or (), strict=False)
        )
        for side, down_the_column in sides.items():
            headings.append((over, column_label(column), side))
            for line_fields, field in zip(fields, down_the_column, strict=True):
                line_fields.append(field or Field(""))
    title = table.declared.title or table.name
    return Grid(title, headings, fields, len(down), notes(values), fit=True, label=table.name)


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
    """The word over a column of this run's values."""
    if column.energy or column.declared.assumes:
        if NUMERIC.fullmatch(column.sql_type):
            return energy_origin((column.declared, r.entries[column.name].comparability) for r in values.rows)
    elif NUMERIC.fullmatch(column.sql_type) and values.table.declared.reference:
        return "measured"
    return ""


def _better(column: ColumnSchema) -> str | None:
    if column.declared.better or not NUMERIC.fullmatch(column.sql_type):
        return column.declared.better
    if "accuracy" in column.name.split("_")[-1:]:
        return "higher"
    return "lower" if column.energy and column.name.endswith(("energy", "joules", "wh", "seconds")) else None


def _best(values: TableValues) -> set[tuple[str, int]]:
    """The column and row of each best value. Rows compete if they have the same data, and can be compared."""
    table, best = values.table, set()
    fixed = {*table.declared.across, "dataset", "fraction"} - {"method"}
    if fixed >= set(table.keys):
        fixed = set(table.declared.across)
    for column in table.columns.values():
        if not (better := _better(column)):
            continue
        rivals: dict[Key, list[Row]] = {}
        for row in values.rows:
            entry = row.entries[column.name]
            if not undefined(entry.value) and not entry.comparability.objections:
                rivals.setdefault(
                    tuple(row.key[table.keys.index(k)] for k in table.keys if k in fixed), []
                ).append(row)
        for rows in rivals.values():
            entries = [row.entries[column.name] for row in rows]
            meters = {(c.hardware, c.sources, c.conditions) for c in (e.comparability for e in entries)}
            sound = [entry.value for entry in entries if not entry.comparability.diverged]
            if len(meters) == 1 and len(set(sound)) > 1:
                top = max(sound) if better == "higher" else min(sound)
                best |= {(column.name, id(r)) for r, e in zip(rows, entries, strict=True) if e.value == top}
    return best


def _measured(
    table: TableSchema, column: ColumnSchema, row: Row, best: set[tuple[str, int]], several_seeds: bool
) -> Field:
    entry, decimals = row.entries[column.name], column.declared.decimals
    if entry.comparability.stale:
        return Field("stale", "stale", hint=entry.comparability.stale)
    if entry.comparability.missing:
        return NOT_RUN
    mark = "*" if entry.comparability.objections else ""
    if entry.value is None:
        return Field("unknown" + mark, hint=entry.fault or "")
    text = number(entry.value, decimals)
    if (spread := column.declared.spread) and (value := row.entries[spread].value) is not None:
        text += f" ± {number(value, decimals)}"
    aside = noise(entry.seeds, entry.interval, decimals) if several_seeds else ""
    return Field(text + mark, "best" if (column.name, id(row)) in best else "", aside)


def _printed(table: TableSchema, column: ColumnSchema, row: Row) -> Field:
    if not (printed := column.printed.get(column.project(row.key))):
        return Field("", "printed")
    beside = table.columns.get(column.declared.spread or "")
    if beside and (spread := beside.printed.get(beside.project(row.key))):
        return Field(f"{printed} ± {spread}", "printed")
    if printed.spread is not None:
        return Field(f"{printed} ± {number(printed.spread, max(printed.spread_decimals, 0))}", "printed")
    return Field(str(printed), "printed")


def _difference(column: ColumnSchema, row: Row, check: Check | None) -> Field:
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
            for remark in row.entries[name].comparability.remarks:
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


def notes(values: TableValues) -> list[str]:
    entries = [entry for row in values.rows for entry in row.entries.values()]
    comparabilities = [entry.comparability for entry in entries]
    lines = seeds_note(entry.seeds for entry in entries)
    if objections := dict.fromkeys(text for c in comparabilities for text in c.objections):
        lines.append(f"* Not comparable: {'; '.join(objections)}.")
    lines += [sentence(c.stale) for c in comparabilities if c.stale]
    if faults := dict.fromkeys(entry.fault for entry in entries if entry.fault):
        lines.append(f"Unknown: {'; '.join(faults)}.")
    lines += remarks(values, values.table.columns)
    meters = dict.fromkeys((c.hardware, c.sources) for c in comparabilities if c.sources)
    lines += [f"Meters: {describe_meters(*meter)}." for meter in meters]
    if len({hardware for hardware, _ in meters}) > 1:
        lines.append("Rows ran on different hardware, so their energies cannot be compared with each other.")
    elif len(conditions := {c.conditions for c in comparabilities if c.sources}) > 1:
        differing = sorted(frozenset().union(*conditions) - frozenset.intersection(*conditions))
        lines.append(
            f"Rows ran under different conditions ({listed(differing)}), "
            "so their energies cannot be compared with each other."
        )
    for column in shown_columns(values.table):
        if column.declared.assumes and any(
            not r.entries[column.name].comparability.missing for r in values.rows
        ):
            lines.append(f"{column_label(column)} assumes {column.declared.assumes}.")
    return list(dict.fromkeys(lines))


def without_unrun(grid: Grid) -> Grid:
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
    note = [f"Not run, and left out: {listed(absent)}."] if absent else []
    return replace(grid, rows=rows, notes=[*grid.notes, *note]).with_columns(
        [*range(grid.key_columns), *kept]
    )
