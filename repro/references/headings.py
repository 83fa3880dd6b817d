"""Which rows of a grid are its header, and what each column holds."""

import itertools
import re
from dataclasses import dataclass, field

from repro.english import listed
from repro.errors import InputError
from repro.references.cells import Row
from repro.references.grid import MAX_TITLE_LINES
from repro.references.names import BRACKETED, Names, spellings, squashed
from repro.references.printed import Unit, holds_numbers, is_number, plain
from repro.study.values import fold, nearest

MAX_HEADER_ROWS = 3


@dataclass
class Heading:
    """One column of the file."""

    parts: list[str]
    """Its headings, from the top."""
    cells: list[str] = field(default_factory=list)
    """Those below them that are not empty."""
    number: str | None = None
    """The first that holds a number, with its place."""
    key: str | None = None
    """The key whose values it lists."""
    column: str | None = None
    """The table's column whose values it holds."""
    values: dict[str, str] = field(default_factory=dict)
    """In a wide table, the values of keys that it stands for."""

    @property
    def text(self) -> str:
        return " ".join(self.parts)

    @property
    def unit(self) -> Unit:
        return Unit.of(*map(str.strip, BRACKETED.findall(plain(self.text))))


def split_header(rows: list[Row], names: Names) -> tuple[list[Row], list[Row]]:
    """The rows of the header, and those below it. A title is in neither.

    The header is the row that names the most keys and columns, with those beside it that name no row.
    """
    keys = names.table.keys
    ranks = [(names.count_in(row.cells), any(row.cells[1:])) for row in rows[:MAX_TITLE_LINES]]
    first = last = ranks.index(max(ranks))
    main = rows[first].cells
    corner = next((index for index, cell in enumerate(main) if names.key(cell)), 0)

    def results(row: Row) -> list[str]:
        """The cells that are measurements, as `100 epochs` and `Top 5` are not."""
        numbers = (cell for cell in row.cells if holds_numbers(cell) and not names.is_value(cell, keys))
        return [cell for cell in numbers if re.search(r"\d\.\d", cell) or not re.search("[a-zA-Z]", cell)]

    def joins(row: Row, above: bool) -> bool:
        name = "".join(row.cells[corner : corner + 1])
        has_values = above and any(names.values_in(cell, keys)[0] for cell in row.cells[1:])
        unnamed = name in ("", main[corner]) or names.key(name) or (above and not main[corner])
        # Numbers that no experiment has may fill one row for each key under `across`.
        spare = len(names.table.across) > sum(bool(results(other)) for other in rows[first : last + 1])
        allowed = all(spare and is_number(cell) for cell in results(row))
        return bool(keys and any(row.cells[1:]) and (unnamed or has_values) and allowed)

    while last - first + 1 < MAX_HEADER_ROWS:
        if first and joins(rows[first - 1], above=True):
            first -= 1
        elif last + 1 < len(rows) and joins(rows[last + 1], above=False):
            last += 1
        else:
            break
    for row in rows[:first]:
        if number := next(filter(is_number, row.cells[1:]), None):
            raise InputError(
                f"has '{number}' on line {row.line}, above the header on line {rows[first].line}."
            )
    return rows[first : last + 1], rows[last + 1 :]


def _stacked(header: list[Row], width: int) -> list[list[str]]:
    """Each column's headings. Where cells cannot be merged, an empty one continues that on its left."""
    grid = [row.cells + [""] * (width - len(row.cells)) for row in header]
    for level in reversed(range(len(grid) - 1)):
        row, below = grid[level], grid[level + 1]
        for index in range(1, width):
            if not (row[index] or header[level].can_merge) and below[index] and below[index - 1]:
                row[index] = row[index - 1]
    return [list(dict.fromkeys(filter(None, parts))) for parts in zip(*grid, strict=True)]


def read_headings(header: list[Row], body: list[Row], names: Names) -> list[Heading]:
    """What each column holds. Only one that is ignored by name, or has no number in it, may hold nothing."""
    headings = list(map(Heading, _stacked(header, max(len(row.cells) for row in [*header, *body]))))
    for row in body:
        for heading, cell in zip(headings, row.cells, strict=False):
            heading.cells += [cell] if cell else []
            if not heading.number and holds_numbers(cell):
                heading.number = f"'{cell}' on line {row.line}"
    forms = [{form for text in (h.text, *h.parts) for form in (text, *spellings(text))} for h in headings]
    found = {squashed(cell) for row in body for cell in row.cells}.union(*forms)
    for name in (name for form, name in names.ignored.items() if form not in found):
        raise InputError(f"has no '{name}' to ignore. {nearest(name, [h.text for h in headings])}")
    kept = [heading for heading, own in zip(headings, forms, strict=True) if own.isdisjoint(names.ignored)]
    _find_keys(kept, names)
    wide = [key for key in names.table.keys if key not in (heading.key for heading in kept)]
    for heading in kept:
        if heading.parts and not heading.key:
            _find_column(heading, wide, names, max(len(other.parts) for other in kept))
        elif heading.number and not heading.key:
            raise InputError(
                f"has {heading.number} under no heading. "
                "Separate the row as the header is. In CSV, a decimal comma needs quotes."
            )
    if unknown := [heading for heading in kept if heading.number and not (heading.key or heading.column)]:
        raise InputError(
            f"has {unknown[0].number} under '{unknown[0].text}', which is none of the table's columns. "
            f"{nearest(plain(unknown[0].text), names.columns)} Make the heading a column's `label`, or leave "
            f"out every such heading by adding {[h.text for h in unknown]} to the table's `ignore`."
        )
    # This looks at the header, since two columns with gaps might otherwise take turns in silence.
    for one, other in itertools.combinations((h for h in kept if h.column and h.number), 2):
        if one.column == other.column and all(other.values.get(k, v) == v for k, v in one.values.items()):
            raise InputError(
                f"has the column '{one.column}' twice, as '{one.text}' and '{other.text}'. "
                "List one under the table's `ignore`, or name the key that tells them apart under `across`."
            )
    return headings


def _find_keys(headings: list[Heading], names: Names) -> None:
    """A column lists the key that heads it, or else the key of which half its cells are values.

    The one key that is then left goes to the column with most of its values, or else to the first.
    The first column's heading may name the other columns instead.
    """

    def count(heading: Heading, key: str) -> int:
        return sum(names.is_value(cell, [key]) for cell in heading.cells)

    def lists(heading: Heading, key: str) -> bool:
        return 2 * count(heading, key) >= max(len(heading.cells), 1)

    def missing() -> list[str]:
        taken = [*(heading.key for heading in headings), *names.table.across]
        return [key for key in names.table.keys if key not in taken]

    for heading in headings:
        key = names.key(heading.parts[-1]) if heading.parts else None
        if key and key in (other.key for other in headings):
            raise InputError(f"has the column '{key}' twice.")
        heading.key = key
    for heading in headings:
        if heading is headings[0] and heading.key and not lists(heading, heading.key):
            beside = any(names.values_in(other.text, [heading.key])[0] for other in headings[1:])
            heading.key = None if beside or heading.key in names.table.across else heading.key
        if heading.key or names.column(heading.text) or not heading.cells:
            continue
        left = [key for key in missing() if key != names.key(heading.text)]
        fitting = [key for key in left if lists(heading, key)]
        are_names = names.key(heading.text) or not any(map(is_number, heading.cells))
        if len(left) == 1 and are_names and heading is max(headings, key=lambda h: count(h, left[0])):
            fitting = left
        if len(fitting) == 1 and not names.values_in(heading.text, left)[0]:
            heading.key = fitting[0]


def _find_column(heading: Heading, wide: list[str], names: Names, levels: int) -> None:
    rest = []
    for part in heading.parts:
        values, left = names.values_in(part, wide)
        heading.values |= values
        rest += [left] if left and names.key(left) not in wide else []
    # A value that no experiment has is known only by its place, so `across` must name its key.
    for key in [key for key in names.table.across if key in wide and key not in heading.values]:
        unknown = [part for part in rest if not names.column(part)]
        if heading.number and unknown and len(heading.parts) == levels:
            # The topmost, except that the last key takes a number, which can hardly name a column.
            numbers = filter(is_number, unknown if key == names.table.across[-1] else ())
            part = next(numbers, unknown[0])
            heading.values[key] = names.row_name(key, part, ".")
            rest.remove(part)
    text = " ".join(rest)
    judged = [name for name in names.columns if name in names.table.tolerance] or names.columns
    if heading.values and not rest and len(judged) == 1:
        heading.column = judged[0]
    else:
        heading.column = names.column(text) or (names.column(rest[-1]) if rest else None)
    if heading.column or not heading.number:
        return
    if names.only_printed:
        heading.column = "_".join(re.findall(r"[^\W_]+", fold(plain(text)))) or "value"
    elif heading.values and not text:
        choices = listed(names.columns, "or")
        raise InputError(f"does not say whether '{heading.text}' is {choices}. Add that to the heading.")
