"""The text of a table, as CSV, Markdown or LaTeX, split into rows of cells without their typography."""

import csv
import html
import io
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from repro.errors import InputError

DELIMITERS = "\t|;,&"
MAX_COLUMNS = 200
MAX_TITLE_LINES = 50
MAX_LINE = 10_000

_END = "\ue000"  # a last line that only an unclosed quote can take into a field
_RULE = re.compile(r"[\s|:+=-]*")
_LATEX_FRAME = re.compile(
    r"(?<![\\\d])%.*|\\(begin|end|caption)\b.*|\\label\{[^}]*\}|\\\\(\[[^]]*\])?"
    r"|\\(toprule|midrule|bottomrule|hline|centering|addlinespace)\b|\\c(midrule|line)(\(\w*\))?\{[^}]*\}"
)
_LATEX_SPAN = re.compile(r"\\multicolumn\{(\d\d?)\}\{(?:[^{}]|\{[^{}]*\})*\}([^&\n]*)")
_SYMBOLS = {
    r"\pm": "±",
    "+/-": "±",
    "+-": "±",
    r"\times": "×",
    r"\uparrow": "↑",
    r"\downarrow": "↓",
    "−": "-",
}
_STYLE = re.compile(
    r"\\(multirow(\[\w\])?\{[^}]*\}(\{[^}]*\}|\*)|(text|cell|row)?color(\[\w+\])?\{[^}]*\}"
    r"|cite\w*\{[^}]*\}"
    r"|(text|math)(bf|it|rm|sc|tt)|text|underline|emph|boldsymbol|bm|bf|bfseries|small|scriptsize|tiny)(?![a-z])"
    r"|</?(b|strong|i|em|u|ins|sub)>|\*\*|`|\$|\\[,;! ]"
)
_SUPERSCRIPT = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"
_FOOTNOTE = re.compile(
    rf"[{_SUPERSCRIPT}ᵃᵇᶜᵈᵉᶠ†‡§¶*∗⋆↑↓]|<sup>[^<±]*</sup>|\[\^?\d+([,–-] ?\d+)*\]"
    r"|(\^|\\textsuperscript|\\footnotemark|\\tnote)(\{[^}±]*\}|\\\w+|[\w*†‡])|\\d?dag(ger)?"
)
# Type that changes between two digits, as in `67<sub>2</sub>`, parts two numbers. `\,` only groups thousands.
_PARTED_DIGITS = re.compile(r"(?<=\d)(?:[{}$`]|\*\*|</?(?!sup)\w+>|\\(?!pm|times)[a-zA-Z]+)+(?=\d)")
_POWER = re.compile(rf"\s*[×x·]\s*10(?:([{_SUPERSCRIPT}]+)|\^\{{?([+-]?\d+)\}}?)")


@dataclass(frozen=True)
class Line:
    number: int
    cells: list[str]


def rows_of(text: str, names_in: Callable[[list[str]], int]) -> tuple[str, list[Line]]:
    """The delimiter, and the rows that are not empty, each as long as it was written.

    The delimiter is that with which some line names the most keys and columns, as `names_in` counts them.
    """
    text = re.sub(r"&(\w{2,8}|#\d{2,6});", lambda entity: html.unescape(entity[0]), text)
    text = re.sub(r"[^\x00-\x7f]", _compatible, re.sub(r"\x1b\[[\d;]*m", "", text))
    lines = text.splitlines()
    if any(len(line) > MAX_LINE for line in lines):
        raise InputError(f"has a line of more than the limit of {MAX_LINE:,} characters.")
    splits = [(d, line.replace('"', "").split(d)) for line in lines[:MAX_TITLE_LINES] for d in DELIMITERS]
    splits = [(d, [_LATEX_FRAME.sub("", c) for c in cells] if d == "&" else cells) for d, cells in splits]
    delimiter, _ = max(
        splits or [(",", [])], key=lambda split: (names_in(split[1][:MAX_COLUMNS]), len(split[1]))
    )
    if delimiter == "&":
        lines = [_without_latex_frame(line) for line in lines]
    elif delimiter == "|":
        lines = [_without_markdown_frame(line) for line in lines]
    elif not any(delimiter in line for line in lines):
        delimiter = (
            ";" if any("," in line for line in lines) else ","
        )  # one column, perhaps of decimal commas
    reader = csv.reader(io.StringIO("\n".join([*lines, _END])), delimiter=delimiter, skipinitialspace=True)
    rows, number = [], 1
    try:
        for cells in reader:
            if cells != [_END]:
                _check_row(cells, number, delimiter)
                rows.append(Line(number, [" ".join(cell.split())[:MAX_LINE] for cell in cells]))
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"is not valid CSV from line {number}: {error}. Check its quotes.") from None
    return delimiter, [row for row in rows if any(row.cells)]


def _compatible(match: re.Match[str]) -> str:
    """A full-width or bold digit as a plain one. A raised, lowered or circled digit is no such thing."""
    character = match[0]
    if unicodedata.category(character) == "Cf":  # unseen, as a zero-width space is
        return ""
    if unicodedata.category(character) in ("No", "Lm") or character in _SUPERSCRIPT:
        return character
    return unicodedata.normalize("NFKC", character)


def _without_latex_frame(line: str) -> str:
    line = _LATEX_FRAME.sub("", line.replace(r"\&", "and"))
    return _LATEX_SPAN.sub(lambda span: span[2] + "&" * (int(span[1]) - 1), line)


def _without_markdown_frame(line: str) -> str:
    if _RULE.fullmatch(line):
        return ""
    line = line.strip().replace(r"\|", "/")
    return line[1:-1] if len(line) > 1 and line[0] == line[-1] == "|" else line


def _check_row(cells: list[str], number: int, delimiter: str) -> None:
    if len(cells) > MAX_COLUMNS and any(cells[MAX_COLUMNS:]):
        raise InputError(f"has more than the limit of {MAX_COLUMNS} columns on line {number}.")
    for cell in cells:
        # A spreadsheet quotes a cell of several lines. If one of them reads as a row, the quote is a stray.
        later = [line.split(delimiter) for line in cell.split("\n")[1:]]
        swallowed = any(re.match(r"\W*\d", part) for parts in later if len(parts) > 1 for part in parts)
        if swallowed or _END in cell:
            raise InputError(
                f"has a quote on line {number} that is not closed there, and would hide what follows it. "
                "Close or remove it."
            )


def unstyled(cell: str) -> str:
    """A cell without bold marks, links and LaTeX: `$\\mathbf{67.3} \\pm 0.2$` gives `{67.3} ± 0.2`."""
    for written, symbol in _SYMBOLS.items():
        cell = cell.replace(written, symbol)
    cell = _STYLE.sub("", re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", cell))
    return re.sub(r"\\([%#_])", r"\1", cell).replace("~\\", " \\")


def plain(cell: str) -> str:
    """A cell without typography or footnote marks: `**67.3**¹` gives `67.3`."""
    cell = _POWER.sub(
        lambda power: f"e{power[2] or _exponent(power[1])}", unstyled(_PARTED_DIGITS.sub("?", cell))
    )
    if re.fullmatch(rf"[{{\s]*10([{_SUPERSCRIPT}]+|\^.*\d.*|<sup>.*\d.*)", cell):
        return cell  # a power of ten as likely as a footnote, so it is no number
    # A space, so that a mark between digits never joins them.
    cell = re.sub(r"[_^](?=\{?\s*±)|</?sup>|[{}]", "", _FOOTNOTE.sub(" \0", cell))
    cell = re.sub(r"(?<=\d) *\0 *(?=\d)", "?", cell).replace("\0", "")
    return " ".join(cell.split()).strip("_~ " if not re.match(r"~\s*\d", cell) else "")


def _exponent(raised: str) -> str:
    return unicodedata.normalize("NFKC", raised).replace("−", "-")
