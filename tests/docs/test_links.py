import re
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, name_of, tokens_of


def anchors_of(page):
    """As GitHub makes them from the headings."""
    seen = Counter()
    for opening, heading in pairwise(tokens_of(page)):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children if part.type in ("text", "code_inline"))
            anchor = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def broken_links(page):
    for part in (part for token in tokens_of(page) for part in token.children or ()):
        link = urlsplit(part.attrs.get("href") or part.attrs.get("src") or "")
        if link.scheme or not (link.path or link.fragment):
            continue
        target = page.parent / unquote(link.path) if link.path else page
        has_anchor = link.fragment and target.suffix == ".md"
        if not target.exists() or (has_anchor and unquote(link.fragment) not in anchors_of(target)):
            yield link.geturl()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_relative_link_and_anchor_resolves(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# `repro doctor`, on Famá's card\n## Rows\n## Rows\n```sh\n# comment\n[code](no.md)\n```\n"
        "[a](#repro-doctor-on-famás-card) [b](page.md#rows-1) [c](#comment) ![d](gone.png)\n\n"
        "| table |\n| --- |\n| [e](page.md#rows-2) |\n",
        encoding="utf-8",
    )
    assert list(broken_links(page)) == ["#comment", "gone.png", "page.md#rows-2"]
