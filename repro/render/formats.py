"""Grids and records as text, Markdown, LaTeX, CSV and JSON. In each, a study's text stays text."""

import csv
import io
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from repro.render.layout import Grid
from repro.study.values import show

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after \\, a bracket or a star would be read as its argument
    "*": "{*}",
    "±": r"$\pm$",
}


def one_line(text: str) -> str:
    """Without line breaks, or the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+", " ", text).strip()


def _spans(grid: Grid, level: int) -> Iterator[tuple[str, int]]:
    """Each heading of one level, and how many neighbouring columns it covers."""
    for path, columns in itertools.groupby(grid.headings, lambda heading: heading[: level + 1]):
        yield path[-1], len(list(columns))


def _levels(grid: Grid) -> range:
    return range(len(grid.headings[0]) if grid.headings else 0)


def as_text(grid: Grid) -> str:
    rows = [[one_line(text) for text in row] for row in grid.rows]
    widths = [max((len(row[index]) for row in rows), default=0) for index in range(len(grid.headings))]
    header: list[list[tuple[str, int, int]]] = []
    for level in reversed(_levels(grid)):
        header.insert(0, [])
        start = 0
        for text, count in _spans(grid, level):
            stop = start + count
            widths[stop - 1] += max(0, len(one_line(text)) - sum(widths[start:stop]) - 2 * (count - 1))
            header[0].append((one_line(text), start, stop))
            start = stop

    def pad(text: str, start: int, stop: int) -> str:
        width = sum(widths[start:stop]) + 2 * (stop - start - 1)
        if stop - start > 1:
            return (f" {text} " if 0 < len(text) < width - 1 else text).center(width, "-" if text else " ")
        return text.ljust(width) if start < grid.key_columns else text.rjust(width)

    lines = [[pad(*span) for span in spans] for spans in header] + [["=" * width for width in widths]]
    lines += [[pad(text, index, index + 1) for index, text in enumerate(row)] for row in rows]
    body = ["  ".join(line).rstrip() for line in lines]
    return "\n".join([*filter(None, [one_line(grid.title)]), *body, *map(one_line, grid.notes)])


def _markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, and is left readable.
    return re.sub(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])|^[-+](?= )", r"\\\g<0>", one_line(text))


def as_markdown(grid: Grid) -> str:
    header = [", ".join(filter(None, heading)) for heading in grid.headings]
    rule = ["---" if index < grid.key_columns else "---:" for index in range(len(header))]
    lines = [map(_markdown, header), rule, *(map(_markdown, row) for row in grid.rows)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    title = [f"### {_markdown(grid.title)}"] if grid.title else []
    return "\n\n".join([*title, table, *map(_markdown, grid.notes)])


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in one_line(text))


def as_latex(grid: Grid) -> str:
    header = [
        [_latex(t) if n == 1 else rf"\multicolumn{{{n}}}{{c}}{{{_latex(t)}}}" for t, n in _spans(grid, level)]
        for level in _levels(grid)
    ]
    alignment = "l" * grid.key_columns + "r" * (len(grid.headings) - grid.key_columns)
    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering",
            *([rf"\caption{{{_latex(grid.title)}}}"] if grid.title else []),
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\hline",
            *(" & ".join(line) + r" \\" for line in header),
            r"\hline",
            *(" & ".join(map(_latex, row)) + r" \\" for row in grid.rows),
            r"\hline",
            r"\end{tabular}",
            *(rf"\par{{\footnotesize {_latex(note)}}}" for note in grid.notes),
            r"\end{table*}",
        ]
    )


GRID_FORMATS = {"text": as_text, "markdown": as_markdown, "latex": as_latex}


def _csv_field(value: Any) -> Any:
    if value is None or (isinstance(value, int | float | Decimal) and not isinstance(value, bool)):
        return value
    text = one_line(show(value))
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text  # a spreadsheet would run a formula


def as_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_field, row) for row in [header, *rows])
    return text.getvalue().removesuffix("\n")


def _json_ready(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_json_ready, value))
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value


def as_json(value: Any) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    return json.dumps(_json_ready(value), indent=2, default=str)
