"""LaTeX's tables, read as they are typeset."""

import re
from collections.abc import Iterable, Iterator

from pylatexenc import latex2text, latexwalker, macrospec
from pylatexenc.latexwalker import LatexNode

from repro.errors import InputError
from repro.references.cells import BREAK, Cell, Row, tidy, unmerged

MAX_CHARACTERS = 100_000
# The arguments of each macro that are not printed. A group that follows them is printed as any group is.
UNPRINTED = {
    "": "textbf textit textrm textsc textsf texttt textnormal text emph underline uline mathbf mathit mathrm "
    "mathsf boldsymbol bm pmb ensuremath mbox num bf it em rm sc tt bfseries itshape boldmath tiny "
    "scriptsize footnotesize small normalsize large scriptstyle scriptscriptstyle centering xspace hline "
    "shline textsubscript endfirsthead endhead endfoot endlastfoot",
    "[": "toprule midrule bottomrule addlinespace hdashline makecell thead shortstack footnotemark",
    "{": "cline cdashline hhline Xhline noalign label phantom hphantom vphantom href scalebox raisebox tnote",
    "{{": "multicolumn resizebox fontsize",
    "{{{": "specialrule",
    "[{": "color textcolor cellcolor rowcolor colorbox arrayrulecolor cmidrule rotatebox parbox footnote",
    "[{{": "rule",
    "[{[{[": "multirow",
    "*[[{": "cite citep citet caption hspace vspace",
}
TABULARS = {"[{": "tabular longtable array NiceTabular tblr", "{[{": "tabular* tabularx tabulary"}

_ARGUMENTS = {name: arguments for arguments, names in UNPRINTED.items() for name in names.split()}
_TABULARS = {name: arguments for arguments, names in TABULARS.items() for name in names.split()}
_BEGIN = re.compile(rf"(?<!\\)%.*|(\\begin\{{({'|'.join(map(re.escape, _TABULARS))})\}})")
_MALFORMED = (latexwalker.LatexWalkerError, RuntimeError, LookupError, AttributeError)
_SYMBOLS = latex2text.LatexNodes2Text()
_CONTEXT = latexwalker.get_default_latex_context_db()
_CONTEXT.add_context_category(
    "tables",
    macros=[macrospec.MacroSpec(*pair) for pair in (_ARGUMENTS | {"textsuperscript": "{"}).items()],
    environments=[macrospec.EnvironmentSpec(*pair) for pair in _TABULARS.items()],
    specials=[macrospec.SpecialsSpec("^", macrospec.MacroStandardArgsParser("{"))],
    prepend=True,
)


def latex_tables(text: str) -> list[list[Row]]:
    """Each tabular of several columns that is in no other. Text with none is taken for the rows of one."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"has more than the limit of {MAX_CHARACTERS:,} characters of LaTeX.")
    # The parser knows no argument in round brackets, and people who type `67%` mean no comment.
    text = re.sub(r"(?<=[\d(])%", r"\\%", re.sub(r"(\\cmidrule(\[\S*?\])?) *\(\S*?\)", r"\1", text))
    walker = latexwalker.LatexWalker(text + "\n{}", _CONTEXT, tolerant_parsing=False)
    tables, end = [], 0
    try:
        for begin in _BEGIN.finditer(text):
            if begin[1] and begin.start() >= end:
                tabular, start, length = walker.get_latex_environment(begin.start())
                rows = _rows(tabular.nodelist, walker)
                if any(len(row.cells) > 1 for row in rows):
                    tables.append(rows)
                    end = start + length
        return tables or [_rows(walker.get_latex_nodes()[0], walker)]
    except latexwalker.LatexWalkerParseError as error:
        line = text.count("\n", 0, error.pos) + 1
        raise InputError(f"is not valid LaTeX on line {line}: {error.msg}.") from None
    except _MALFORMED:
        raise InputError("has a macro without its arguments, or groups that are nested too deeply.") from None


def latex_text(cell: str) -> str:
    """A cell of another format that has LaTeX in it. If it is not LaTeX after all, it stays as it is."""
    walker = latexwalker.LatexWalker(re.sub(r"(?<!\\)%", r"\\%", cell), _CONTEXT, tolerant_parsing=False)
    try:
        return tidy(_text(walker.get_latex_nodes()[0], Cell()))
    except _MALFORMED:
        return cell


def _rows(nodes: list[LatexNode], walker: latexwalker.LatexWalker) -> list[Row]:
    rows = []
    for row in _split(nodes, "\\\\", "\\tabularnewline"):
        cells = []
        for content in _split(row, "&"):
            cells.append(cell := Cell())
            cell.text = tidy(_text(content, cell))
        first = next((node for node in row if tidy(_text([node], Cell()))), None)
        start = first.pos + first.len - len(first.latex_verbatim().lstrip()) if first else 0
        rows.append((walker.pos_to_lineno_colno(start)[0], cells))
    return unmerged(rows, skips_covered=False)


def _split(nodes: list[LatexNode], *separators: str) -> Iterator[list[LatexNode]]:
    ends = [index for index, node in enumerate(nodes) if _name(node) in separators]
    return (nodes[start + 1 : end] for start, end in zip([-1, *ends], [*ends, len(nodes)], strict=True))


def _name(node: LatexNode) -> str:
    return f"\\{node.macroname}" if hasattr(node, "macroname") else getattr(node, "specials_chars", "")


def _text(nodes: Iterable[LatexNode], cell: Cell) -> str:
    """What some nodes print. A span among them is noted in their cell."""
    return "".join(_node_text(node, cell) for node in nodes)


def _node_text(node: LatexNode, cell: Cell) -> str:
    if isinstance(node, latexwalker.LatexCharsNode):
        return node.chars.replace("_", BREAK) if node.parsing_state.in_math_mode else node.chars
    if hasattr(node, "nodelist"):  # the spans of a tabular within the cell are its own
        return BREAK + _text(node.nodelist, Cell() if hasattr(node, "environmentname") else cell) + BREAK
    name = _name(node)
    arguments = list(filter(None, getattr(getattr(node, "nodeargd", None), "argnlist", ())))
    if name in ("^", "\\textsuperscript"):
        return f"^{{{tidy(_text(arguments, cell))}}}"
    if name in ("\\multicolumn", "\\multirow"):
        count = next(one for one in arguments if one.latex_verbatim()[0] != "[").latex_verbatim()
        if not (written := re.fullmatch(r"[{ ]*(-?[1-9]\d{0,2})(\.\d*)?[} ]*", count)):
            raise latexwalker.LatexWalkerParseError(f"{name} needs a number, not {count}", pos=node.pos)
        span = int(written[1])
        cell.columns, cell.rows = (abs(span), cell.rows) if name == "\\multicolumn" else (cell.columns, span)
    if name[1:] in _ARGUMENTS or not name:
        return BREAK
    if name in ("\\\\", "\\newline", "&"):
        return f"{BREAK} "
    # An author's own macro may print anything, even a minus sign, so it stays for the reader to refuse.
    return _SYMBOLS.node_to_text(node) or (f"{name} " if name[1:].isalpha() else BREAK)
