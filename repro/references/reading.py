"""A reference file: a table's printed values, as papers print them and as people save them.

Every number below the header is read, ignored by name, or refused. An InputError's message continues a
sentence that begins with the file's name.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from repro.english import listed
from repro.errors import InputError
from repro.references.headings import Heading, Vocabulary, read_headings, split_header
from repro.references.pasted import Line, rows_of
from repro.references.printed import Printed, Unit, decimal_mark, is_number, is_printed, read_number
from repro.study.tables import Table

__all__ = ["Printed", "Record", "read_reference", "reference_columns"]

_NOTE = re.compile(r"#|(notes?|sources?)\b|[†‡§¶¹²³⁴⁵⁶⁷⁸⁹ᵃᵇᶜ]|\*[^*]*$", re.IGNORECASE)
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
    names = Vocabulary(table, columns, rows)
    delimiter, lines = rows_of(text, names.names_in)
    if not lines:
        raise InputError(_no_header(names))
    header, body = split_header(lines, names)
    repeated = [row.cells for row in header]
    body = [row for row in body if row.cells not in repeated and not _is_note(row)]
    headings = read_headings(header, body, names)
    sections = _section_key(headings, body, names)
    read = [
        (cell, h) for row in body for cell, h in zip(row.cells, headings, strict=False) if h.key or h.column
    ]
    mark = decimal_mark((cell for cell, h in read if h.column or is_number(cell)), delimiter)
    records = [
        record
        for row, key in _named_rows(body, headings, names, mark, sections)
        for record in _records(row, key, headings, names, mark)
    ]
    if not records:
        raise InputError("has no rows of numbers under its header.")
    return records


def reference_columns(text: str, table: Table) -> list[str]:
    """The columns of a table that has no SQL, named after the headings: `Top-1 (%)` is `top_1`."""
    return list(dict.fromkeys(name for record in read_reference(text, table) for name in record.values))


def _no_header(names: Vocabulary) -> str:
    columns = f" The table's columns are: {', '.join(names.columns)}." if names.columns else ""
    return (
        f"has no header row that names {listed([*names.table.keys, 'a column of values'])}.{columns} "
        "Separate the columns with commas, semicolons, tabs or bars."
    )


def _is_note(row: Line) -> bool:
    return bool(_NOTE.match(row.cells[0])) and not any(map(is_number, row.cells))


def _section_key(headings: list[Heading], body: list[Line], names: Vocabulary) -> str | None:
    """The key whose values head groups of rows, if one does. Every other key must be in the header."""
    given = {key for heading in headings for key in (heading.key, *heading.values)}
    missing = [key for key in names.table.keys if key not in given]
    by_section = len(missing) == 1 and bool(body) and names.is_value(_section(body[0]) or "", missing)
    if (missing and not by_section) or not any(heading.column for heading in headings):
        raise InputError(_no_header(names))
    return missing[0] if missing else None


def _section(row: Line) -> str | None:
    first, *others = filter(None, row.cells)
    return None if others else first


def _named_rows(
    body: list[Line], headings: list[Heading], names: Vocabulary, mark: str, sections: str | None
) -> Iterator[tuple[Line, dict[str, str]]]:
    """Each row with the keys that name it. An empty cell at its start continues a merged one above."""
    above: dict[str, str] = {}
    for row in body:
        if sections and (title := _section(row)) and not is_number(title):
            _check_empty(row, headings, names)
            above = {sections: names.row_name(sections, title, mark)}
            continue
        key, merged = dict(above), True
        for heading, cell in zip(headings, row.cells + [""] * len(headings), strict=False):
            if not heading.key:
                continue
            merged = merged and not cell and None not in names.planned[heading.key]
            if not merged:
                key[heading.key] = names.row_name(heading.key, cell, mark)
            elif heading.key not in above:
                raise InputError(f"gives no {heading.key} on line {row.number}, nor in a row above it.")
        above = key
        yield row, key


def _records(
    row: Line, key: dict[str, str], headings: list[Heading], names: Vocabulary, mark: str
) -> Iterator[Record]:
    """One for each group of columns. A column that is in no group, such as a model's size, is in all."""
    groups = [h.values for h in headings if h.column and len(key | h.values) == len(names.table.keys)]
    values = _values(row, headings, names, mark)
    if not values:
        _check_empty(row, headings, names)
    for heading, _ in values:
        if not any(heading.values.items() <= group.items() for group in groups):
            missing = [name for name in names.table.keys if name not in key | heading.values]
            raise InputError(f"does not say which {listed(missing)} the column '{heading.text}' is for.")
    for group in {tuple(sorted(group.items())): group for group in groups}.values():
        own: dict[str, Printed] = {}
        for heading, printed in values:
            if heading.column and heading.values.items() <= group.items():
                if heading.column in own:
                    raise InputError(f"has the column '{heading.column}' twice.")
                own[heading.column] = printed
        if own:
            yield Record(tuple((key | group)[name] for name in names.table.keys), own, row.number)


def _values(
    row: Line, headings: list[Heading], names: Vocabulary, mark: str
) -> list[tuple[Heading, Printed]]:
    values = []
    for heading, cell in zip(headings, row.cells, strict=False):
        if cell and not heading.text and not heading.key:
            raise InputError(
                f"has '{cell}' under no heading, on line {row.number}. "
                "A decimal comma needs quotes, or semicolons between the columns."
            )
        if heading.column and is_printed(cell):
            unit = names.unit(heading.column)
            if names.only_printed and unit == Unit() and "%" in cell:
                unit = Unit("%")  # there is no measured value whose unit could differ
            try:
                values.append((heading, read_number(cell, mark, heading.unit, unit)))
            except ValueError as error:
                raise InputError(
                    f"has '{cell}' under '{heading.text}' on line {row.number}, {error}"
                ) from None
    return values


def _check_empty(row: Line, headings: list[Heading], names: Vocabulary) -> None:
    """A row with no values is a remark, unless its numbers have slipped out of their columns."""
    first, keys = row.cells[0], names.table.keys
    if (unsplit := _UNSPLIT_ROW.fullmatch(first[:200])) and not any(row.cells[1:]):
        # With no planned rows to go by, only a decimal tells a row from a heading such as "Table 2".
        is_row = bool(re.search(r"\d\.\d", first)) if names.only_printed else names.is_value(unsplit[1], keys)
        if is_row and not names.is_value(first, keys):
            raise InputError(f"has '{first}' in one cell on line {row.number}. Separate it as the header is.")
    first_value = next(index for index, heading in enumerate(headings) if heading.column)
    if len(row.cells) <= first_value and any(map(is_number, row.cells)):
        raise InputError(
            f"has too few cells on line {row.number}. Write a dash for a value that is not printed."
        )
