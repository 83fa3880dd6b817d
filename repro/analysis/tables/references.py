"""A reference file: the printed values, read from CSV as people and spreadsheets save it."""

import re
import tempfile
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import duckdb

from repro.analysis.sql.database import SEALED
from repro.errors import InputError
from repro.study.values import fold, nearest

DELIMITERS = ",;\t|"
MAX_COLUMNS = 200
NOT_PRINTED = ("", "-", "–", "—", "n/a", "na")
IN_PER_CENT = ("accuracy", "best_accuracy")

_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WRITTEN_WITH = {
    point: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{point}]\d*)?|[{point}]\d+)(e[+-]?\d\d?)?"
    )
    for point, group in (".,", ",.")
}


@dataclass(frozen=True)
class Printed:
    value: float
    decimals: int

    def __str__(self) -> str:
        return f"{self.value:.{max(self.decimals, 0)}f}"


@dataclass(frozen=True)
class Record:
    """One row of the file."""

    key: tuple[str, ...]
    """As typed, but for a decimal comma."""
    values: dict[str, Printed]


def _name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", fold(heading))


def _readings(text: str) -> Iterator[tuple[str, list[list[str]]]]:
    """The file split by each delimiter in turn. The header, not a guess, then tells which is right."""
    lines = unicodedata.normalize("NFKC", text).splitlines()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "reference.csv"
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        connection = duckdb.connect(config=SEALED | {"enable_external_access": True})
        for delimiter in DELIMITERS:
            width = min(max(line.count(delimiter) for line in ["", *lines]) + 1, MAX_COLUMNS + 1)
            columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
            rows = connection.execute(
                f"""FROM read_csv(?, delim = ?, columns = {{{columns}}}, auto_detect = false, header = false,
                    quote = '"', escape = '"', null_padding = true, strict_mode = false, parallel = false)""",
                [str(path), delimiter],
            ).fetchall()
            stripped = ([(field or "").strip() for field in row] for row in rows)
            yield delimiter, [row for row in stripped if any(row)]


def _table(text: str, keys: Sequence[str], columns: Collection[str]) -> tuple[str, list[dict[str, str]]]:
    """The delimiter, and the rows under the first one that names every key and a column."""
    for delimiter, rows in _readings(text):
        for index, row in enumerate(rows):
            header = [_name(field) for field in row]
            if set(keys) <= set(header) and any(name in columns for name in header):
                return delimiter, [_fields(header, row) for row in rows[index + 1 :]]
    raise InputError(
        f"has no header row that names {' and '.join(filter(None, [', '.join(keys), 'a measured column']))}. "
        f"The table's columns are: {', '.join(columns)}."
    )


def _fields(header: list[str], row: list[str]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, field in zip(header, row, strict=True):
        if name in fields:
            raise InputError(f"has the column '{name}' twice.")
        if name:
            fields[name] = field
        elif field:
            raise InputError(
                f"has '{field}' under no heading, in the row '{' '.join(row).strip()}'. "
                "A decimal comma needs quotes, or semicolons between the columns."
            )
    return fields


def _bare(field: str) -> str:
    return _SPACED_THOUSANDS.sub("", field.lower().replace("−", "-").removesuffix("%").strip())


def _decimal_mark(fields: list[str], delimiter: str) -> str:
    """One mark for the whole file, taken from the numbers that can be read in only one way."""
    proof = {}
    for field in fields:
        marks = [mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(field)]
        if len(marks) == 1:
            proof[marks[0]] = field
    if len(proof) == 2:
        raise InputError(f"mixes decimal points ({proof['.']}) and commas ({proof[',']}). Use one of them.")
    usual = "," if delimiter == ";" else "."
    for field in fields:
        if not proof and _EITHER.fullmatch(field) and usual not in field:
            raise InputError(
                f"has {field}, which may be a decimal or thousands. Add a decimal, or drop the mark."
            )
    return next(iter(proof), usual)


def _number(field: str, mark: str) -> Decimal | None:
    if not _WRITTEN_WITH[mark].fullmatch(bare := _bare(field)):
        return None
    return Decimal(bare.replace("," if mark == "." else ".", "").replace(",", "."))


def _printed(field: str, column: str, mark: str) -> Printed:
    if (number := _number(field, mark)) is None:
        raise InputError(f"has '{field}' under '{column}', which is not a number.")
    if field.endswith("%") and column not in IN_PER_CENT:
        raise InputError(
            f"has '{field}' under '{column}'. Write it without %, in the measured column's unit."
        )
    return Printed(float(number), -int(number.as_tuple().exponent))


def _key(field: str, mark: str) -> str:
    number = _number(field, mark)
    return field if number is None else f"{number}{'%' * field.endswith('%')}"


def read_reference(text: str, keys: Sequence[str], columns: Collection[str]) -> list[Record]:
    """An InputError's message continues a sentence that begins with the file's name."""
    try:
        delimiter, rows = _table(text, keys, columns)
    except duckdb.Error as error:
        raise InputError(f"is not valid CSV: {str(error).splitlines()[0]}") from None
    for name in [name for name in (rows[0] if rows else ()) if name not in keys and name not in columns]:
        # A column of remarks holds nothing to check. One of numbers may be a misspelt name.
        fields = [row.pop(name) for row in rows]
        if any(_number(field, mark) is not None for field in fields for mark in _WRITTEN_WITH):
            raise InputError(
                f"has the column '{name}', which the SQL does not give. {nearest(name, columns)}"
            )
    mark = _decimal_mark([_bare(field) for row in rows for field in row.values()], delimiter)
    records = []
    for row in rows:
        values = {
            name: _printed(field, name, mark)
            for name, field in row.items()
            if name not in keys and field.lower() not in NOT_PRINTED
        }
        if values:  # or it is a footnote, or a heading within the table
            records.append(Record(tuple(_key(row[key], mark) for key in keys), values))
    if not records:
        raise InputError("has no rows of numbers under its header.")
    return records
