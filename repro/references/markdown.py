"""A README's tables, in Markdown's bars or in HTML."""

import re
from html.parser import HTMLParser
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit

from repro.references.cells import BREAK, RULE, Cell, Row, tidy, unmerged

_PARSER = MarkdownIt("commonmark").enable("table")
_HOLD_ROWS = ("tr_open", "paragraph_open", "heading_open", "code_block", "html_block")
_TAGS = {"<sup>": "^{", "</sup>": "}", "<br>": f"{BREAK} "}


def markdown_tables(text: str) -> list[list[Row]]:
    """Each table. No row or cell is lost, though a browser would hide it or show it as prose."""
    links: dict[str, Any] = {}
    lines = text.split("\n")
    tables: list[list[Row]] = [[]]
    for token in _PARSER.parse(text, links):
        if token.type == "table_open":
            tables.append([])
        if not token.map or token.type not in _HOLD_ROWS or token.content.lstrip().startswith("<!--"):
            continue
        for index in range(*token.map):
            line = lines[index].strip().removeprefix("> ")
            cells = escapedSplit(line.removeprefix("|").removesuffix("|"))
            fits = bool(tables[-1]) and len(cells) == len(tables[-1][0].cells) > 1
            if (token.type == "tr_open" or line[:1] == "|" or fits) and not RULE.fullmatch(line):
                tables[-1].append(Row(index + 1, [markdown_text(cell, links) for cell in cells]))
    html = _HtmlTables()
    html.feed(text.replace("<![", "&lt;!["))  # which the parser would take for SGML
    for cell in (cell for table in html.tables for _, cells in table for cell in cells):
        cell.text = markdown_text(cell.text, links)
    tables += [unmerged(table, skips_covered=True) for table in html.tables]
    return sorted(filter(None, tables), key=lambda rows: rows[0].line)


def markdown_text(cell: str, links: dict[str, Any] | None = None) -> str:
    """What a cell shows, without its bold type, links, HTML or LaTeX."""
    if re.search(r"\\[a-zA-Z]|\$.*\$", cell):
        from repro.references.latex import latex_text

        cell = latex_text(cell.replace("&", r"\&"))
    text = ""
    for token in _PARSER.parseInline(" ".join(cell.split()), links)[0].children or ():
        if token.type == "html_inline":
            text += _TAGS.get(re.sub(r"\s[^>]*|/(?=>)", "", token.content.lower()), BREAK)
        else:
            text += token.content or BREAK
    return tidy(text)


class _HtmlTables(HTMLParser):
    """Collects the source of each cell. End tags may be left out, and so may the first `<tr>`."""

    def __init__(self) -> None:
        super().__init__()
        self.tables: list[list[tuple[int, list[Cell]]]] = []
        self.depth, self.cell = 0, Cell()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.depth += tag == "table"
        if self.depth != 1 or tag not in ("table", "tr", "td", "th"):
            self.cell.text += f"<{tag}>"
        elif tag == "table":
            self.tables.append([(self.getpos()[0], [])])
        elif tag == "tr":
            self.tables[-1].append((self.getpos()[0], []))
        else:
            spans = {name: int(text) for name, text in attrs if text and re.fullmatch(r"[1-9]\d{0,3}", text)}
            self.cell = Cell("", spans.get("colspan", 1), spans.get("rowspan", 1))
            self.tables[-1][-1][1].append(self.cell)

    def handle_endtag(self, tag: str) -> None:
        self.cell.text += f"</{tag}>"
        if self.depth == 1 and tag in ("table", "tr", "td", "th"):
            self.cell = Cell()  # which is in no table, and takes the text between cells
        self.depth -= tag == "table" and self.depth > 0

    def handle_data(self, data: str) -> None:
        self.cell.text += data
