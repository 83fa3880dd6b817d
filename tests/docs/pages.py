"""The manual's Markdown, parsed."""

import re
import shlex

from markdown_it import MarkdownIt

from tests.support import CHECKOUT

PAGES = [
    *sorted(CHECKOUT.glob("*.md")),
    *sorted(CHECKOUT.glob("docs/*.md")),
    CHECKOUT / "benchmarks" / "README.md",
    *sorted(CHECKOUT.glob("examples/**/*.md")),
]


def name_of(page):
    return str(page.relative_to(CHECKOUT))


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks_of(page):
    """The language and the text of each fenced block."""
    return [(token.info.strip(), token.content) for token in tokens_of(page) if token.type == "fence"]


def commands_in(text):
    """A shell block's commands, each whole even if a backslash or a quotation runs over several lines."""
    command = ""
    for line in text.replace("\\\n", " ").splitlines():
        command = f"{command}\n{line}".strip()
        try:
            words = shlex.split(command, comments=True)
        except ValueError:
            continue
        if words:
            yield command, words
        command = ""
    assert not command, f"an open quotation: {command}"


def comment_of(command):
    return "".join(re.findall(r"\s#\s(.*)$", command))
