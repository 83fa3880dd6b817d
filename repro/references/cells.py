"""Rows of plain text, which is what every format is parsed into. Raised type is written `^{so}`."""

import itertools
import re
from dataclasses import dataclass

from repro.errors import InputError

MAX_COLUMNS = 200
# A parser puts this wherever the type changes, so that `67<sub>2</sub>` is never read as 672.
BREAK = "\0"
RULE = re.compile(r"[\s|:+=-]*")  # a line that is drawn between rows


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    can_merge: bool = False
    """Whether its format can merge cells, so that an empty one is truly empty."""


@dataclass
class Cell:
    """A cell as LaTeX or HTML writes it. A negative number of `rows` reaches upwards."""

    text: str = ""
    columns: int = 1
    rows: int = 1


def tidy(text: str) -> str:
    """Text with single spaces, and a slash between two numbers that only a change of type had parted."""
    text = re.sub(rf"(?<=\d) ?{BREAK}[{BREAK} ]*(?=\.?\d)", " / ", " ".join(text.split()))
    return " ".join(text.replace(BREAK, "").split())


def check_width(columns: int, line: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"has more than the limit of {MAX_COLUMNS} columns on line {line}.")


def unmerged(rows: list[tuple[int, list[Cell]]], skips_covered: bool) -> list[Row]:
    """Repeat each merged cell in every place that it covers. A title across the table is kept once.

    HTML skips the places that a cell from above covers, where LaTeX writes empty cells.
    """
    grid: list[dict[int, str]] = [{} for _ in rows]
    for index, (line, cells) in enumerate(rows):
        start = 0
        for cell in cells:
            while skips_covered and start in grid[index]:
                start += 1
            is_title = start == 0 and not any(other.text for other in cells[1:])
            places = range(start, start + (1 if is_title else cell.columns))
            check_width(start := start + cell.columns, line)
            first = index if cell.rows > 0 else max(index + cell.rows + 1, 0)
            for row, place in itertools.product(grid[first : max(index + cell.rows, index + 1)], places):
                row[place] = (row is grid[index] and cell.text) or row.get(place) or cell.text
    return [
        Row(line, [row.get(place, "") for place in range(max(row, default=-1) + 1)], can_merge=True)
        for (line, _), row in zip(rows, grid, strict=True)
    ]
