"""A reference file: a table's printed values, as papers print them and as people save them.

Every number in the table is read, ignored by name, or refused. An InputError's message continues a sentence
that begins with the file's name.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from repro.english import listed
from repro.errors import InputError
from repro.references.cells import Row
from repro.references.grid import read_grid
from repro.references.headings import Heading, read_headings, split_header
from repro.references.names import Names, squashed
from repro.references.printed import (
    Printed,
    Unit,
    decimal_mark,
    is_number,
    is_printed,
    read_number,
    words_of,
)
from repro.study.tables import Table

_NOTE = re.compile(r"#|(notes?|sources?)\b|[†‡§¶¹²³⁴⁵⁶⁷⁸⁹ᵃᵇᶜ*]", re.IGNORECASE)
_UNSPLIT_ROW = re.compile(r"(.+?)([\s;,|]+[+-]?[\d.]+%?)+")


@dataclass(frozen=True)
class Record:
    """The printed values of one row of the table."""

    key: tuple[str, ...]
    """Its keys' values, as the study would write them."""
    values: dict[str, Printed]
    line: int


def read_reference(
    text: str, table: Table, columns: Collection[str] = (), rows: Sequence[Sequence[Any]] = ()
) -> list[Record]:
    """The records of a reference, given the table's columns and the keys of its planned rows.

    >>> table = Table.model_validate({"keys": "method"})
    >>> read_reference("Method,Accuracy (%)\\nMoCo,**67.3** ± 0.2", table)[0].values["accuracy"].spread
    0.2
    """
    names = Names(table, columns, rows)
    grid, delimiter = read_grid(text, table)
    if not grid:
        raise InputError(_no_header(names))
    header, body = split_header(grid, names)
    repeated = [row.cells for row in header]
    body = [row for row in body if row.cells not in repeated and not _is_note(row)]
    headings = read_headings(header, body, names)
    sections = _section_key(headings, body, names)
    read = [cell for heading in headings if heading.key or heading.column for cell in heading.cells]
    records = list(_Body(headings, names, decimal_mark(read, delimiter)).records(body, sections))
    if not records:
        raise InputError("has no rows of numbers under its header.")
    return records


def _no_header(names: Names) -> str:
    columns = f" The table's columns are: {', '.join(names.columns)}." if names.columns else ""
    return (
        f"has no header row that names {listed([*names.table.keys, 'a column of values'])}.{columns} "
        "`repro validate --grid` shows the cells that were found."
    )


def _is_note(row: Row) -> bool:
    numbers = (re.match(r"\W*\d|.*[:=] ?\d", cell) for cell in row.cells[1:])
    return bool(_NOTE.match(row.cells[0])) and not any(numbers)


def _section_key(headings: list[Heading], body: list[Row], names: Names) -> str | None:
    """The key whose values head groups of rows, if one does. Every other key must be in the header."""
    given = {key for heading in headings for key in (heading.key, *heading.values)}
    missing = [key for key in names.table.keys if key not in given]
    by_section = len(missing) == 1 and body and _title(body[0])
    if (missing and not by_section) or not any(heading.column for heading in headings):
        raise InputError(_no_header(names))
    return missing[0] if missing else None


def _title(row: Row) -> str | None:
    first, *others = filter(None, row.cells)
    return None if others or is_number(first) else first


@dataclass
class _Body:
    """Reads the rows below a header."""

    headings: list[Heading]
    names: Names
    mark: str
    """The decimal mark."""
    first_words: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The label and the unit of each column's first number."""

    def records(self, body: list[Row], sections: str | None) -> Iterator[Record]:
        """An empty cell at the start of a row continues a merged one above."""
        key: dict[str, str] = {}
        for row in body:
            self._check_split(row)
            if sections and (title := _title(row)):
                key = {sections: self.names.row_name(sections, title, self.mark)}
                continue
            merged = True
            ignored = not self.headings[0].column and squashed(row.cells[0]) in self.names.ignored
            for heading, cell in zip(self.headings, row.cells + [""] * len(self.headings), strict=False):
                if not heading.key:
                    continue
                merged = merged and not cell and None not in self.names.planned[heading.key]
                ignored |= squashed(cell) in self.names.ignored
                if not merged:
                    key[heading.key] = self.names.row_name(heading.key, cell, self.mark)
                elif heading.key not in key:
                    raise InputError(
                        f"gives no {heading.key} on line {row.line}, nor in a row above it. "
                        "If that row has the values of a key, name the key under `across`."
                    )
            if not ignored:
                yield from self._grouped(row, key)

    def _check_split(self, row: Row) -> None:
        """A short row is a remark, unless its numbers have slipped out of their columns."""
        first, keys = row.cells[0], self.names.table.keys
        unsplit = None if any(row.cells[1:]) else _UNSPLIT_ROW.fullmatch(first[:200])
        # A decimal or a planned name tells a row from a title such as "Table 2".
        is_row = unsplit and (re.search(r"[\s;,|]\d+\.\d", first) or self.names.is_value(unsplit[1], keys))
        if is_row and not self.names.is_value(first, keys):
            raise InputError(f"has '{first}' in one cell on line {row.line}. Separate it as the header is.")
        first_value = next(index for index, heading in enumerate(self.headings) if heading.column)
        if len(row.cells) <= first_value and any(map(is_number, row.cells)):
            raise InputError(
                f"has too few cells on line {row.line}. Write a dash for a value that is not printed."
            )

    def _grouped(self, row: Row, key: dict[str, str]) -> Iterator[Record]:
        """A record for each group of columns. A column in no group, such as a model's size, is in all."""
        keys = self.names.table.keys
        groups = [h.values for h in self.headings if h.column and len(key | h.values) == len(keys)]
        cells = zip(self.headings, row.cells, strict=False)
        values = [(heading, value) for heading, cell in cells if (value := self._value(heading, cell, row))]
        for heading, _ in values:
            if not any(heading.values.items() <= group.items() for group in groups):
                missing = [name for name in keys if name not in key | heading.values]
                raise InputError(f"does not say which {listed(missing)} the column '{heading.text}' is for.")
        for group in {tuple(sorted(group.items())): group for group in groups}.values():
            own = {h.column: value for h, value in values if h.column and h.values.items() <= group.items()}
            if own:
                yield Record(tuple((key | group)[name] for name in keys), own, row.line)

    def _value(self, heading: Heading, cell: str, row: Row) -> Printed | None:
        ignored = squashed(cell) in self.names.ignored and not is_number(cell)
        if not heading.column or not is_printed(cell) or ignored:
            return None
        label, unit = self.first_words.setdefault(heading.column, words_of(cell))
        try:
            if words_of(cell)[0] not in ("", label):
                raise ValueError("but the first number of that column has another label, or none.")
            return read_number(cell, self.mark, heading.unit, self._unit(heading, heading.column, unit))
        except ValueError as error:
            raise InputError(f"has '{cell}' under '{heading.text}' on line {row.line}, {error}") from None

    def _unit(self, heading: Heading, column: str, printed: str) -> Unit:
        unit, table = self.names.unit(column), self.names.table
        tolerance, declared = table.tolerance.get(column), table.columns.get(column)
        absolute = tolerance and tolerance.judges_values and tolerance.ratio_to is None
        if absolute and unit.name and heading.unit.name not in (None, unit.name):
            raise ValueError(f"but the column '{column}' is in another unit. Make it give the printed one.")
        if unit != Unit():
            return unit
        # Any word may be a unit: the one that is declared or, where nothing is measured, the one printed.
        as_printed = self.names.only_printed and not heading.unit.name
        word = (declared and declared.unit) or (as_printed and (printed or "%"))
        return Unit(word.lower() if word else None)
