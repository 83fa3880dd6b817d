"""A reference's text as one grid of cells, whether it is LaTeX, Markdown, HTML or CSV."""

import csv
import itertools
import re
import unicodedata

from repro.errors import InputError
from repro.references.cells import MAX_COLUMNS, RULE, Row, check_width, tidy
from repro.references.names import Names
from repro.study.tables import Table
from repro.study.values import fold

DELIMITERS = "\t|;,&"
MAX_TITLE_LINES = 50
MAX_LINE = 10_000

_END = "\ue000"  # a last line that only an unclosed quote can take into a field
_MARKUP = re.compile(r"[<`&$\\*]|\]\(|\b_")


def read_grid(text: str, table: Table) -> tuple[list[Row], str]:
    """The rows that are not empty, and the delimiter if there is one. A parser is imported only if needed."""
    lines = re.sub(r"[^\x00-\x7f]", _compatible, re.sub(r"\x1b\[[\d;]*m", "", text)).splitlines()
    if any(len(line) > MAX_LINE for line in lines):
        raise InputError(f"has a line of more than the limit of {MAX_LINE:,} characters.")
    lines, is_caption = _section(lines, named) if (named := table.reference_heading) else (lines, False)
    text, tables, delimiter = "\n".join(lines), [], ""
    if any("|" in line and RULE.fullmatch(line.lstrip(">")) for line in lines) or "<table" in text.lower():
        from repro.references.markdown import markdown_tables

        tables = markdown_tables(text)
    if not tables and "&" in text and re.search(r"\\\\|\\tabularnewline", text):
        from repro.references.latex import latex_tables

        tables = latex_tables(text)
    if not tables:
        delimiter = _delimiter(lines, Names(table))
        tables = [_delimited(lines, delimiter)]
    tables = [[row for row in rows if any(row.cells)] for rows in tables[: 1 if is_caption else None]]
    first, *others = [rows for rows in tables if re.search(r"\d", str([row.cells for row in rows]))] or tables
    if any(others):  # even under the same header, it may be about another data set
        raise InputError(
            f"has a second table, on line {next(filter(None, others))[0].line}. "
            "Name the heading or the line above yours as `reference_heading`, or give it a file of its own."
        )
    for row in first:
        check_width(len(row.cells) if any(row.cells[MAX_COLUMNS:]) else 0, row.line)
    return first, delimiter


def _section(lines: list[str], heading: str) -> tuple[list[str], bool]:
    """The lines up to the next heading, and whether the named line is the caption of only one table."""
    found = [i for i, line in enumerate(lines) if fold(line.strip("#*: ")) == fold(heading.strip("#*: "))]
    if len(found) != 1:
        raise InputError(
            f"must have the heading '{heading}' on one line of its own, and has it on {len(found)}."
        )
    section = itertools.takewhile(lambda line: not re.match("#+ ", line), lines[found[0] + 1 :])
    # The lines before are left blank, so that none is renumbered.
    return [""] * (found[0] + 1) + list(section), not lines[found[0]].startswith("#")


def _compatible(match: re.Match[str]) -> str:
    """A full-width or bold digit as a plain one. A raised, lowered or circled digit is no such thing."""
    kind = unicodedata.category(match[0])
    if kind == "Cf":  # unseen, as a zero-width space is
        return ""
    return match[0] if kind in ("No", "Lm") or match[0] in "⁺⁻" else unicodedata.normalize("NFKC", match[0])


def _delimiter(lines: list[str], names: Names) -> str:
    """The one with which some line names the most keys and columns, or else has the most cells."""
    top = [line.replace('"', "") for line in lines if line][:MAX_TITLE_LINES]
    splits = [(d, line.split(d)) for line in top for d in DELIMITERS]
    ranked = [(d, names.count_in(cells[:MAX_COLUMNS]), len(cells)) for d, cells in splits]
    return max(ranked, key=lambda rank: rank[1:])[0] if ranked else ","


def _delimited(lines: list[str], delimiter: str) -> list[Row]:
    if delimiter == "|":  # as a terminal draws a table
        lines = ["" if RULE.fullmatch(line) else line.strip().removeprefix("|") for line in lines]
    reader = csv.reader([f"{line}\n" for line in [*lines, _END]], delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            if cells != [_END]:
                rows.append(Row(line, [_cell_text(cell, line, delimiter) for cell in cells]))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"is not valid CSV from line {line}: {error}. Check its quotes.") from None
    return rows


def _cell_text(cell: str, line: int, delimiter: str) -> str:
    # A spreadsheet quotes a cell of several lines. If one of them reads as a row, the quote is a stray.
    later = [line.split(delimiter) for line in cell.split("\n")[1:]]
    if _END in cell or any(re.match(r"\W*\d", part) for parts in later if len(parts) > 1 for part in parts):
        raise InputError(
            f"has a quote on line {line} that is not closed there, and would hide what follows it. "
            "Close or remove it."
        )
    if _MARKUP.search(cell):
        from repro.references.markdown import markdown_text

        return markdown_text(cell)
    return tidy(cell)
