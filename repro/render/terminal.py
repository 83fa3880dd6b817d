"""Grids and sentences for the terminal: in colour there, and as plain text in a pipe."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from repro.render.grid import GAP, Field, Grid, Span, as_field, joined, one_line

WIDTH = 100
NARROWEST = 12
_MEASURER = Console()
_LOOKS = {
    "bold": ("title", "best"),
    "dim": ("absent", "not_run", "printed", "note"),
    "green": ("pass", "ok", "finished"),
    "bold red": ("fail", "failed", "problem"),
    "yellow": ("inconclusive", "not_comparable", "warning", "diverged"),
    "magenta": ("stale",),
    "cyan": ("command", "running", "observation"),
}
STYLES = {name: Style.parse(look) for look, names in _LOOKS.items() for name in names}


@dataclass(frozen=True)
class Paragraph:
    """Sentences that are wrapped to the terminal's width. A command is never wrapped, so it can be copied."""

    text: str
    style: str = ""
    indent: int = 0


# A string is printed as one line, however long, so "" is a blank line.
Block = Grid | Paragraph | Field | str
Line = list[tuple[str, str]]


def show(*blocks: Block) -> None:
    """Print blocks one under another.

    show(Grid("Cells", ["cell", "state"], [["simclr-1a2b", Field("failed", "failed")]], 2), "", "1 failed")
    """
    console = Console()
    if not console.is_terminal:
        print("".join(f"{line}\n" for line in _plain_lines(blocks)), end="")
        return
    segments = []
    for line in _lines(blocks, console.width):
        segments += [*(Segment(text, STYLES.get(style)) for text, style in line), Segment.line()]
    # Rich would exit 1 on a closed pipe, which means a failed check here.
    with console.capture() as captured:
        console.print(Segments(segments), crop=False)
    print(captured.get(), end="")


def as_text(*blocks: Block) -> str:
    """What `show` prints in a pipe, without the last line break."""
    return "\n".join(_plain_lines(blocks))


def _plain_lines(blocks: tuple[Block, ...]) -> Iterator[str]:
    return ("".join(text for text, _ in line) for line in _lines(blocks, WIDTH))


def _lines(blocks: tuple[Block, ...], width: int) -> Iterator[Line]:
    for block in blocks:
        if isinstance(block, Grid):
            yield from _grid(block, width)
        elif isinstance(block, Paragraph):
            yield from _paragraph(block, width)
        else:
            yield [(str(as_field(block)), as_field(block).style)]


def _wrap(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    return [line.plain.rstrip() for line in Text(text).wrap(_MEASURER, width)]


def _paragraph(paragraph: Paragraph, width: int) -> Iterator[Line]:
    room = max(min(width, WIDTH) - paragraph.indent, NARROWEST)
    text = one_line(paragraph.text)
    for line in [text] if paragraph.style == "command" else _wrap(text, room):
        if line:
            yield [(" " * paragraph.indent + line, paragraph.style)]


def _grid(grid: Grid, width: int) -> Iterator[Line]:
    yield from _paragraph(Paragraph(grid.title, "title"), width)
    for index, part in enumerate(grid.split(width) if grid.fit and not grid.prose else [grid]):
        if index:
            yield []
        yield from _body(part, width)
    for note in grid.notes:
        yield from _paragraph(Paragraph(note, "note"), width)


def _fitted(grid: Grid, width: int) -> list[int]:
    """The columns' widths, with the widest columns of text narrowed until the grid fits."""
    widths = grid.widths()
    least = {
        column: max(NARROWEST, *map(cell_len, path))
        for column, path in enumerate(grid.paths)
        if grid.fit and grid.is_left(column)
    }
    while joined(widths) > width and (wide := [c for c in least if widths[c] > least[c]]):
        widths[max(wide, key=widths.__getitem__)] -= 1
    return widths


def _body(grid: Grid, width: int) -> Iterator[Line]:
    """Rich's own Table has no headings that span columns, and takes seconds over thousands of rows."""
    widths = _fitted(grid, width)

    def padded(text: str, column: int) -> str:
        spaces = " " * (widths[column] - cell_len(text))
        return text + spaces if grid.is_left(column) else spaces + text

    def heading(span: Span) -> str:
        if span.stop - span.start == 1:
            return padded(span.text, span.start)
        room = joined(widths[span.start : span.stop])
        text = f" {span.text} " if 0 < len(span.text) < room - 1 else span.text
        return text.center(room - cell_len(text) + len(text), "─" if text else " ")

    for spans in (header := grid.header()):
        yield _spaced([(heading(span), "title") for span in spans])
    if header:
        yield _spaced([("─" * room, "note") for room in widths])
    for row in grid.fields:
        wrapped = [_wrap(str(field), room) for field, room in zip(row, widths, strict=True)]
        for texts in zip_longest(*wrapped, fillvalue=""):
            yield _spaced([(padded(text, column), row[column].style) for column, text in enumerate(texts)])


def _spaced(line: Line) -> Line:
    """The pieces with a gap between them, and no spaces at the end."""
    while line and not line[-1][0].strip():
        line.pop()
    gaps = [(text + " " * GAP, style) for text, style in line[:-1]]
    return gaps + [(text.rstrip(), style) for text, style in line[-1:]]
