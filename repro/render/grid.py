"""The grid: a table of text that every command builds, and every format prints."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from rich.cells import cell_len

GAP = 2
KEY_WIDTH = 24  # a longer name of a row may be wrapped


def one_line(text: str) -> str:
    """Text without line breaks, or the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+", " ", text).strip()


@dataclass(frozen=True)
class Field:
    """One cell of a grid. It holds plain text, which a format must escape."""

    text: str
    style: str = ""
    """A verdict, or one of `best`, `printed`, `absent`, `title`, `ok`, `warning` and `problem`."""
    aside: str = ""
    """What follows the text less prominently, such as an interval."""
    hint: str = ""
    """What the report shows on hovering."""

    def __str__(self) -> str:
        return one_line(f"{self.text} {self.aside}" if self.aside else self.text)


def as_field(value: str | Field) -> Field:
    return value if isinstance(value, Field) else Field(value)


@dataclass(frozen=True)
class Span:
    """A heading over the columns from `start` to just before `stop`."""

    text: str
    start: int
    stop: int


@dataclass(frozen=True)
class Grid:
    """A table, apart from its format.

    Grid("Scores", ["method", "accuracy"], [["SimCLR", Field("68.26", "pass")]], key_columns=1)
    """

    title: str
    headings: Sequence[str | tuple[str, ...]]
    """For each column, its heading, or its heading's lines from the top: ("20%", "Accuracy", "printed")."""
    rows: Sequence[Sequence[str | Field]]
    key_columns: int = 0
    """How many columns name a row. They are aligned left, and the others right."""
    notes: Sequence[str] = ()
    prose: bool = False
    """The last column holds sentences, so it is aligned left."""
    fit: bool = False
    """Keep to the terminal's width: wrap columns of text, and go on with columns of numbers below."""
    label: str = ""
    """The name by which a LaTeX document refers to it."""
    wrap_headings: bool = False
    """A heading over one column takes a line for each word."""

    @cached_property
    def paths(self) -> list[tuple[str, ...]]:
        return [(heading,) if isinstance(heading, str) else heading for heading in self.headings]

    @cached_property
    def fields(self) -> list[list[Field]]:
        return [list(map(as_field, row)) for row in self.rows]

    def is_left(self, column: int) -> bool:
        return column < self.key_columns or (self.prose and column == len(self.headings) - 1)

    def header(self) -> list[list[Span]]:
        """The lines of headings, where neighbours with the same heading share it. Empty lines are dropped."""
        paths, lines = self.paths, []
        for level in range(len(paths[0]) if paths else 0):
            line: list[Span] = []
            for path, members in groupby(path[: level + 1] for path in paths):
                count = len(list(members))
                for width in [1] * count if level == len(paths[0]) - 1 else [count]:
                    start = line[-1].stop if line else 0
                    line.append(Span(one_line(path[-1]), start, start + width))
            if any(span.text for span in line):
                lines.append(line)
        return lines

    def widths(self) -> list[int]:
        """The characters that each column needs."""
        widths = [0] * len(self.headings)
        for row in self.fields:
            widths = [max(width, cell_len(str(field))) for width, field in zip(widths, row, strict=True)]
        for line in reversed(self.header()):
            for span in line:
                wrapped = self.wrap_headings and span.stop - span.start == 1
                needed = max(map(cell_len, span.text.split(" ") if wrapped else [span.text]))
                widths[span.stop - 1] += max(0, needed - joined(widths[span.start : span.stop]))
        return widths

    def split(self, width: int) -> list["Grid"]:
        """Grids of at most `width` characters that hold all its columns, and each repeat the key columns."""
        widths, keys = self.widths(), list(range(self.key_columns))
        widths[: len(keys)] = (min(widths[column], KEY_WIDTH) for column in keys)

        def fits(columns: list[int]) -> bool:
            return joined([widths[column] for column in keys + columns]) <= width

        def pieces(columns: list[int], level: int) -> Iterator[list[int]]:
            """Columns under one heading stay together if they can."""
            if fits(columns) or level >= len(self.paths[0]):
                yield columns
                return
            for _, members in groupby(columns, lambda column: self.paths[column][level]):
                yield from pieces(list(members), level + 1)

        parts: list[list[int]] = []
        for piece in pieces(list(range(self.key_columns, len(widths))), 0):
            if parts and fits(parts[-1] + piece):
                parts[-1] += piece
            else:
                parts.append(piece)
        return [self.with_columns(keys + part) for part in parts or [[]]]

    def with_columns(self, columns: Sequence[int]) -> "Grid":
        headings = [self.headings[column] for column in columns]
        return replace(self, headings=headings, rows=[[row[c] for c in columns] for row in self.rows])

    def without_empty_columns(self) -> "Grid":
        kept = [c for c in range(len(self.headings)) if any(row[c].text for row in self.fields)]
        return replace(self.with_columns(kept), key_columns=sum(c < self.key_columns for c in kept))


def joined(widths: Sequence[int]) -> int:
    """The width of columns side by side."""
    return sum(widths) + GAP * (len(widths) - 1)
