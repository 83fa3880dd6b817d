"""Grids and records as Markdown, LaTeX, CSV and JSON. In each, a study's text stays text."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from repro.render import terminal
from repro.render.grid import KEY_WIDTH, Field, Grid, joined, one_line
from repro.render.terminal import as_text
from repro.study.values import show

# The characters that a line of a paper holds, at the text's size in 12 cm and at the smallest in 14 cm.
LATEX_WIDTH, LATEX_SMALL_WIDTH = 65, 110
LATEX_ROWS = 40
_LATEX_STYLES = {"best": "textbf", "below": "textit"}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_MATHS = {"±": "pm", "≤": "leq", "≥": "geq", "≈": "approx", "≠": "neq", "∞": "infty", "×": "times"}
_MATHS |= {"↑": "uparrow", "↓": "downarrow", "→": "rightarrow", "✓": "surd", "✗": "times"}
for _letter in _GREEK:
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    _MATHS[_letter] = _name.title() if _letter.isupper() else _name.lower()
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after \\, a bracket or a star would be read as its argument
    "*": "{*}",
    "−": "$-$",
    **{character: f"$\\{name}$" for character, name in _MATHS.items()},
}


def _markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, and is left readable.
    return re.sub(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])|^[-+](?= )", r"\\\g<0>", one_line(text))


def as_markdown(grid: Grid) -> str:
    header = [_markdown(", ".join(filter(None, path))) for path in grid.paths]
    rule = ["---" if grid.is_left(column) else "---:" for column in range(len(header))]
    lines = [header, rule, *([_markdown(str(field)) for field in row] for row in grid.fields)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    title = [f"### {_markdown(grid.title)}"] if grid.title else []
    return "\n\n".join([*title, table, *map(_markdown, grid.notes)])


def latex(text: str) -> str:
    """Text that LaTeX prints as it is."""
    text = "".join(_LATEX.get(character, character) for character in one_line(text))
    text = re.sub(r"(?<![\w.-])-(?=\d)", "$-$", text)
    return re.sub("-(?=-)", "-{}", text)  # or `--smoke` would begin with a dash


def _latex_field(field: Field, left: bool) -> str:
    text = latex(field.text)
    if left and len(field.text) > KEY_WIDTH:
        return rf"\parbox[t]{{{KEY_WIDTH / 2:g}em}}{{\raggedright {text}\strut}}"
    if text and field.style in _LATEX_STYLES:
        text = rf"\{_LATEX_STYLES[field.style]}{{{text}}}"
    return rf"{text} {{\scriptsize {latex(field.aside)}}}" if field.aside else text


def _tabular(grid: Grid) -> Iterator[str]:
    alignment = "".join("l" if grid.is_left(column) else "r" for column in range(len(grid.headings)))
    yield rf"\centerline{{\begin{{tabular}}{{@{{}}{alignment}@{{}}}}"
    yield r"\toprule"
    for spans in (header := grid.header()):
        anchor = "t" if spans is header[-1] and header[1:] else "b"
        texts, rules = [], ""
        for span in spans:
            count, text = span.stop - span.start, latex(span.text)
            if count == 1 and grid.wrap_headings and " " in text:
                words = text.replace(" ", r"\\")
                text = rf"\begin{{tabular}}[{anchor}]{{@{{}}r@{{}}}}{words}\end{{tabular}}"
            texts.append(text if count == 1 else rf"\multicolumn{{{count}}}{{c}}{{{text}}}")
            if count > 1 and text:
                rules += rf" \cmidrule(lr){{{span.start + 1}-{span.stop}}}"
        yield " & ".join(texts) + r" \\" + rules
    # Rows that share the first of several keys are a block, which names it once.
    firsts = [row[0].text for row in grid.fields if grid.key_columns > 1 and row[0].text]
    in_blocks, block = len(set(firsts)) < len(firsts), None
    for number, row in enumerate(grid.fields):
        texts = [_latex_field(field, grid.is_left(column)) for column, field in enumerate(row)]
        if not number or (in_blocks and texts[0] not in ("", block)):
            block = texts[0]
            yield r"\midrule"
        elif in_blocks:
            texts[0] = ""
        yield " & ".join(texts) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}}\par\smallskip"


def _printed_below(grid: Grid) -> Grid:
    """With each printed value under the measured one, so that it has the paper's own columns."""
    paths = grid.paths
    under = {c - 1: c for c in range(1, len(paths)) if paths[c] == (*paths[c - 1][:-1], "printed")}
    rows: list[Sequence[Field]] = []
    for row in grid.fields:
        printed = [Field(row[under[c]].text if c in under else "", "below") for c in range(len(row))]
        rows += [row, printed] if any(field.text for field in printed) else [row]
    notes = ["Each line in italics is what the paper prints."] if under else []
    headings = [(*path[:-1], "") if path[-1] == "measured" else path for path in paths]
    stacked = replace(grid, headings=headings, rows=rows, notes=[*notes, *grid.notes])
    return stacked.with_columns([column for column in range(len(paths)) if column not in under.values()])


def as_latex(grid: Grid) -> str:
    """A float that needs only the package booktabs.

    A table that is too wide has its printed values under the measured ones. Columns that still do not fit
    go on below it or, under a long table, in floats of their own.
    """
    small = joined(grid.widths()) > LATEX_WIDTH
    if grid.split(LATEX_SMALL_WIDTH)[1:]:
        grid = replace(grid, wrap_headings=True)
        if grid.split(LATEX_SMALL_WIDTH)[1:] and 2 * len(grid.rows) <= LATEX_ROWS:
            grid = _printed_below(grid)
    parts = grid.split(LATEX_SMALL_WIDTH)
    floats = [parts] if len(grid.rows) * len(parts) <= LATEX_ROWS else [[part] for part in parts]
    lines = [r"% Needs \usepackage{booktabs}."]
    for index, members in enumerate(floats):
        lines += [r"\begin{table*}", r"\centering"]
        if grid.title:
            lines.append(rf"\caption{{{latex(grid.title)}{' (continued)' if index else ''}}}")
        if grid.label and not index:
            lines.append(rf"\label{{tab:{re.sub('[^A-Za-z0-9_]+', '-', grid.label).strip('-')}}}")
        lines.append(r"\smallskip" + r"\scriptsize\setlength{\tabcolsep}{3pt}" * small)
        notes = list(grid.notes)
        for part in members:
            lines += _tabular(part)
        if any(field.style == "best" for part in members for row in part.fields for field in row):
            notes.append("Bold marks the best comparable value, unless its lead is within the seeds' noise.")
        if notes:
            lines.append(rf"\parbox{{\linewidth}}{{\scriptsize {' '.join(map(latex, notes))}}}")
        lines.append(r"\end{table*}")
    return "\n".join(lines)


GRID_FORMATS: dict[str, Callable[[Grid], str]] = {"text": as_text, "markdown": as_markdown, "latex": as_latex}


def print_grids(form: str, *grids: Grid) -> None:
    """Print grids as `text`, `markdown` or `latex`, with a blank line between them."""
    for index, grid in enumerate(grids):
        if index:
            print()
        if form == "text":
            terminal.show(grid)
        else:
            print(GRID_FORMATS[form](grid))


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
