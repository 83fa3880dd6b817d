"""What a reference's headings and row names mean: which key, which of its values, and which column."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from repro.english import listed
from repro.errors import InputError
from repro.references.pasted import MAX_TITLE_LINES, Line, plain, unstyled
from repro.references.printed import Unit, holds_numbers, is_number, is_printed, with_decimal_point
from repro.study.tables import Column, Table
from repro.study.values import fold, matches, nearest, show

MAX_HEADER_ROWS = 3
MAX_WORDS = 12
# Words that a heading puts beside a key's value, as in "20% of the data".
FILLERS = {"of", "the", "data", "labels", "on", "with"}

_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_CREDIT = re.compile(r"\s*[(\[](ours?|[^()]*(al\.,?|[a-z],) (19|20)\d\d[a-z]?)[)\]]$", re.IGNORECASE)


@cache
def _squashed(text: str) -> str:
    """A name without what papers and studies write differently: `ResNet-18` is `resnet18`."""
    return re.sub(r"[\s_()\[\]{},:#/%↑↓–-]", "", fold(unicodedata.normalize("NFKC", text)))


def _spellings(heading: str) -> list[str]:
    """From the most exact to the barest, which has no brackets."""
    texts = (unstyled(heading), plain(heading), _BRACKETED.sub("", plain(heading)))
    return [spelling for spelling in dict.fromkeys(map(_squashed, texts)) if spelling]


class Vocabulary:
    """The names by which a reference may call a table's keys, their values and its columns.

    A table with no SQL has no columns of its own, so every heading over numbers then names one.
    """

    def __init__(self, table: Table, columns: Collection[str], rows: Sequence[Sequence[Any]]) -> None:
        self.table, self.only_printed = table, not table.sql
        self.columns = list(table.columns) if self.only_printed else list(columns)
        self.planned = {key: list(dict.fromkeys(row[i] for row in rows)) for i, key in enumerate(table.keys)}
        self._keys = {
            _squashed(name): key for key in table.keys for name in (table.labels.get(key, key), key)
        }
        labels = {name: column.label for name, column in table.columns.items() if column.label}
        self._columns: dict[str, set[str]] = {}
        for name, label in labels.items():
            for spelling in _spellings(label):
                self._columns.setdefault(spelling, set()).add(name)
        self._columns |= {_squashed(name): {name} for name in self.columns}
        self._labels = {_squashed(label): value for value, label in table.labels.items()}
        self._found: dict[tuple[str, str], str | None] = {}

    def key(self, heading: str) -> str | None:
        return next((self._keys[s] for s in _spellings(heading) if s in self._keys), None)

    def column(self, heading: str) -> str | None:
        found = next((self._columns[s] for s in _spellings(heading) if s in self._columns), set())
        return next(iter(found)) if len(found) == 1 else None

    def is_column(self, heading: str) -> bool:
        """Whether the whole heading is a column's name or label, brackets and all."""
        return _squashed(plain(heading)) in self._columns

    def names_in(self, cells: list[str]) -> int:
        return sum(bool(self.key(cell) or self.column(cell)) for cell in cells if cell.strip())

    def value(self, key: str, cell: str) -> str | None:
        """The planned value of a key that a cell names, as the study would write it."""
        if (key, cell) not in self._found:
            self._found[key, cell] = self._value(key, cell)
        return self._found[key, cell]

    def _value(self, key: str, cell: str) -> str | None:
        planned = self.planned[key]
        for text in dict.fromkeys((cell, plain(cell), _CREDIT.sub("", plain(cell)).rstrip("."))):
            squashed = _squashed(text)
            named = [name for name, label in self.table.labels.items() if _squashed(label) == squashed]
            for found in (
                [v for v in planned if matches(v, text)],
                [v for v in planned if any(matches(v, name) for name in named)],
                [v for v in planned if isinstance(v, str) and not is_number(v) and _squashed(v) == squashed],
            ):
                if len(found) == 1 and squashed:
                    return show(found[0])
        return None

    def row_name(self, key: str, cell: str, mark: str) -> str:
        """A key's value as the study would write it, planned or not."""
        cell = with_decimal_point(cell, mark)
        text = _CREDIT.sub("", plain(cell))
        return self.value(key, cell) or self._labels.get(_squashed(text), text if is_printed(cell) else "")

    def is_value(self, cell: str, keys: Collection[str]) -> bool:
        return any(self.value(key, with_decimal_point(cell, mark)) for key in keys for mark in ".,")

    def values_in(self, heading: str, keys: Collection[str]) -> tuple[dict[str, str], str]:
        """The values of keys that a heading names, and the rest: `Accuracy, 20%` gives 0.2 and `Accuracy`."""
        found: dict[str, str] = {}
        for key in keys:
            words = list(re.finditer(r"(?:[^\s_,:=/()\[\]]|(?<=\d),(?=\d))+", heading))[:MAX_WORDS]
            spans = [(first.start(), last.end()) for i, first in enumerate(words) for last in words[i:]]
            for start, end in sorted([(0, len(heading)), *spans], key=lambda span: span[0] - span[1]):
                if value := self.value(key, with_decimal_point(heading[start:end], ",")):
                    found[key], heading = value, f"{heading[:start]} {heading[end:]}"
                    break
        if found:
            fillers = FILLERS | {word for key in found for word in key.split("_")}
            kept = (word for word in re.split(r"[\s_,:=]+", heading) if fold(word) not in fillers)
            heading = heading if self.column(heading) else " ".join(kept)
        return found, heading.strip() if _squashed(heading) else ""

    def unit(self, name: str) -> Unit:
        """A column's unit: as declared, in its label's brackets, or at the end of its name."""
        declared = self.table.columns.get(name) or Column.model_validate({})
        *stem, suffix = name.split("_")
        in_name = (suffix.upper() if suffix in ("m", "b", "g") else suffix) if stem else None
        in_per_cent = "%" if "accuracy" in name else None
        return Unit.of(declared.unit, *_BRACKETED.findall(declared.label or ""), in_name, in_per_cent)


@dataclass
class Heading:
    """One column of the file."""

    text: str
    key: str | None = None
    """The key whose values it lists."""
    column: str | None = None
    """The table's column whose values it holds."""
    values: dict[str, str] = field(default_factory=dict)
    """In a wide table, the values of keys that it stands for."""
    unit: Unit = field(default_factory=Unit)


def split_header(rows: list[Line], names: Vocabulary) -> tuple[list[Line], list[Line]]:
    """The rows of the header, and those below it. A title is in neither."""
    keys = names.table.keys

    def has_values(row: Line) -> bool:
        return any(names.values_in(cell, keys)[0] for cell in row.cells[1:] if cell)

    def continues_header(row: Line) -> bool:
        numbers = [cell for cell in row.cells if is_number(cell) and not names.is_value(cell, keys)]
        under_names = bool(keys) and (not row.cells[0] or row.cells[0] == rows[first].cells[0])
        return under_names and (not numbers or bool(names.table.across))

    top = rows[:MAX_TITLE_LINES]
    ranks = [(names.names_in(row.cells), sum(map(bool, row.cells)) > 1) for row in top]
    first = last = ranks.index(max(ranks))
    while last - first + 1 < MAX_HEADER_ROWS:
        above = rows[first - 1] if first else None
        if above and any(above.cells[1:]) and (has_values(above) or _spans(above, rows[first], names)):
            first -= 1
        elif last + 1 < len(rows) and continues_header(rows[last + 1]):
            last += 1
        else:
            break
    return rows[first : last + 1], rows[last + 1 :]


def _spans(above: Line, below: Line, names: Vocabulary) -> bool:
    """Whether a row groups the one below: one of the two leaves the row names' heading to the other."""
    return bool(names.table.keys) and not (above.cells[0] and below.cells[0])


def _stacked(header: list[Line], width: int) -> list[list[str]]:
    """Each column's headings from the top. A merged cell is repeated over the columns that it spans."""
    grid = [row.cells + [""] * (width - len(row.cells)) for row in header]
    for level in reversed(range(len(grid) - 1)):
        row, below = grid[level], grid[level + 1]
        for index in range(1, width):
            if not row[index] and below[index] and below[index - 1]:
                row[index] = row[index - 1]
    return [list(dict.fromkeys(filter(None, parts))) for parts in zip(*grid, strict=True)]


def read_headings(header: list[Line], body: list[Line], names: Vocabulary) -> list[Heading]:
    """What each column of the file holds. One of remarks, or one that is ignored by name, holds nothing."""
    width = max(len(row.cells) for row in [*header, *body])
    stacks = _stacked(header, width)
    cells = [[row.cells[i] for row in body if i < len(row.cells) and row.cells[i]] for i in range(width)]
    headings = [Heading(" ".join(parts)) for parts in stacks]
    for heading, parts in zip(headings, stacks, strict=True):
        heading.key = names.key(parts[-1]) if parts else None
        if heading.key and heading.key in (other.key for other in headings if other is not heading):
            raise InputError(f"has the column '{heading.key}' twice.")
    _find_keys_by_values(headings, cells, names)
    wide = [key for key in names.table.keys if key not in (heading.key for heading in headings)]
    ignored = {name: _ignored(name, stacks) for name in names.table.ignore}
    for index, (heading, parts) in enumerate(zip(headings, stacks, strict=True)):
        if parts and not heading.key and not any(index in places for places in ignored.values()):
            _read_heading(heading, parts, wide, names, len(header), any(map(holds_numbers, cells[index])))
    return headings


def _ignored(name: str, stacks: list[list[str]]) -> set[int]:
    """The places of the columns under a heading that the table ignores."""
    wanted = _squashed(name) or name
    places = {
        index
        for index, parts in enumerate(stacks)
        for text in (" ".join(parts), *parts)
        if wanted in (text, *_spellings(text))
    }
    if not places:
        raise InputError(f"has no heading '{name}' to ignore. {nearest(name, map(' '.join, stacks))}")
    return places


def _find_keys_by_values(headings: list[Heading], cells: list[list[str]], names: Vocabulary) -> None:
    """A paper heads its row names in its own words, but most of them are values of one key."""
    for index, (heading, own) in enumerate(zip(headings, cells, strict=True)):
        taken = [*(other.key for other in headings), *names.table.across]
        missing = [key for key in names.table.keys if key not in taken]
        if heading.key or names.column(heading.text) or not own:
            continue
        fitting = [key for key in missing if 2 * sum(names.is_value(cell, [key]) for cell in own) >= len(own)]
        if index == 0 and len(missing) == 1 and not any(map(is_number, own)):
            fitting = missing
        if len(fitting) == 1 and not names.values_in(heading.text, missing)[0]:
            heading.key = fitting[0]


def _read_heading(
    heading: Heading, parts: list[str], wide: list[str], names: Vocabulary, levels: int, numeric: bool
) -> None:
    rest = []
    for part in parts:
        values, left = ({}, part) if names.is_column(part) else names.values_in(part, wide)
        heading.values |= values
        rest += [left] if left else []
    # A value that no experiment has is known only by its place, so `across` must name its key.
    for key in [key for key in wide if key in names.table.across and key not in heading.values]:
        unknown = [part for part in rest if not names.column(part)]
        if numeric and unknown and len(parts) == levels:
            heading.values[key] = names.row_name(key, unknown[0], ".")
            rest.remove(unknown[0])
    text = " ".join(rest)
    heading.unit = Unit.of(*map(str.strip, _BRACKETED.findall(plain(heading.text))))
    judged = [name for name in names.columns if name in names.table.tolerance] or names.columns
    if heading.values and not rest and len(judged) == 1:
        heading.column = judged[0]
    else:
        heading.column = names.column(text) or (names.column(rest[-1]) if rest else None)
    if not heading.column and numeric:
        if not names.only_printed:
            raise InputError(_unknown(heading, text, names))
        heading.column = "_".join(re.findall(r"[^\W_]+", fold(plain(text)))) or "value"
    if heading.column:
        _check_unit(heading, heading.column, names)


def _unknown(heading: Heading, text: str, names: Vocabulary) -> str:
    if heading.values and not text:
        choices = listed(names.columns, "or")
        return f"does not say whether '{heading.text}' is {choices}. Add that to the heading."
    return (
        f"has the column '{text if heading.values else heading.text}', which the SQL does not give. "
        f"{nearest(plain(text), names.columns)} "
        "Make the heading a column's `label`, or list it under the table's `ignore`."
    )


def _check_unit(heading: Heading, column: str, names: Vocabulary) -> None:
    unit, tolerance = names.unit(column).name, names.table.tolerance.get(column)
    absolute = tolerance and tolerance.judges_values and tolerance.ratio_to is None
    if absolute and unit and heading.unit.name not in (None, unit):
        raise InputError(
            f"has the heading '{heading.text}', but the column '{column}' is in another unit. "
            "Make the SQL give the unit that is printed."
        )
