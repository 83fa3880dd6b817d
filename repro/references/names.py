"""What a reference's words name: a key, one of its values, or a column."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from repro.references.printed import Unit, is_number, is_printed, plain, with_decimal_point
from repro.study.tables import Table
from repro.study.values import fold, matches, show

MAX_WORDS = 12
# Words that a heading puts beside a key's value, as in "20% of the data".
FILLERS = {"of", "the", "data", "labels", "on", "with"}
BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")

_CREDIT = re.compile(r"\s*[(\[](ours?|[^()]*(al\.,?|[a-z],) (19|20)\d\d[a-z]?)[)\]]$", re.IGNORECASE)


@cache
def squashed(text: str) -> str:
    """A name without what papers and studies write differently: `ResNet-18` is `resnet18`."""
    return re.sub(r"[\s_()\[\]{},:#/%↑↓–^\\$-]|\.(?!\d)", "", fold(unicodedata.normalize("NFKC", text)))


def spellings(heading: str) -> list[str]:
    """From the most exact to the barest, which has no brackets."""
    texts = (heading, plain(heading), BRACKETED.sub("", plain(heading)))
    return [spelling for spelling in dict.fromkeys(map(squashed, texts)) if spelling]


class Names:
    """The names by which a reference may call a table's keys, their values and its columns.

    A table that is only printed has no columns of its own, so every heading over numbers then names one.
    """

    def __init__(
        self, table: Table, columns: Collection[str] = (), rows: Sequence[Sequence[Any]] = ()
    ) -> None:
        self.table, self.only_printed = table, not (table.sql or rows)
        declared = table.columns | table.tolerance
        self.columns = list(columns if columns and not self.only_printed else declared)
        self.planned = {key: list(dict.fromkeys(row[i] for row in rows)) for i, key in enumerate(table.keys)}
        self._keys = {squashed(name): key for key in table.keys for name in (table.labels.get(key, key), key)}
        self._columns: dict[str, set[str]] = {}
        for name, column in table.columns.items():
            # Only a unit may be left out of a label, or `Error (paper)` would pass for `Error (rerun)`.
            has_unit = Unit.of(*BRACKETED.findall(column.label or "")) != Unit()
            for spelling in spellings(column.label or "")[: None if has_unit else 1]:
                self._columns.setdefault(spelling, set()).add(name)
        self._columns |= {squashed(name): {name} for name in self.columns}
        self._labels = {squashed(label): value for value, label in table.labels.items()}
        self.ignored = {squashed(name) or name: name for name in table.ignore}
        self.value = cache(self._value)

    def key(self, heading: str) -> str | None:
        return next((self._keys[s] for s in spellings(heading) if s in self._keys), None)

    def column(self, heading: str) -> str | None:
        found = next((self._columns[s] for s in spellings(heading) if s in self._columns), set())
        return next(iter(found)) if len(found) == 1 else None

    def count_in(self, cells: list[str]) -> int:
        return sum(bool(self.key(cell) or self.column(cell)) for cell in cells if cell.strip())

    def _value(self, key: str, cell: str) -> str | None:
        """The planned value of a key that a cell names, as the study would write it."""
        planned = self.planned[key]
        for text in dict.fromkeys((cell, plain(cell), _CREDIT.sub("", plain(cell)).rstrip("."))):
            bare = squashed(text)
            named = [name for name, label in self.table.labels.items() if squashed(label) == bare]
            for found in (
                [v for v in planned if matches(v, text)],
                [v for v in planned if any(matches(v, name) for name in named)],
                [v for v in planned if isinstance(v, str) and not is_number(v) and squashed(v) == bare],
            ):
                if len(found) == 1 and bare:
                    return show(found[0])
        return None

    def row_name(self, key: str, cell: str, mark: str) -> str:
        """A key's value as the study would write it, planned or not."""
        cell = with_decimal_point(cell, mark)
        text = _CREDIT.sub("", plain(cell))
        return self.value(key, cell) or self._labels.get(squashed(text), text if is_printed(cell) else "")

    def is_value(self, cell: str, keys: Collection[str]) -> bool:
        return any(self.value(key, with_decimal_point(cell, mark)) for key in keys for mark in ".,")

    def values_in(self, heading: str, keys: Collection[str]) -> tuple[dict[str, str], str]:
        """The values of keys that a heading names, and the rest: `Accuracy, 20%` gives 0.2 and `Accuracy`."""
        found: dict[str, str] = {}
        for key in keys if squashed(plain(heading)) not in self._columns else ():
            words = list(re.finditer(r"(?:[^\s_,:=/()\[\]]|(?<=\d),(?=\d))+", heading))[:MAX_WORDS]
            spans = [(first.start(), last.end()) for i, first in enumerate(words) for last in words[i:]]
            for start, end in sorted([(0, len(heading)), *spans], key=lambda span: span[0] - span[1]):
                if value := self.value(key, with_decimal_point(heading[start:end], ",")):
                    found[key], heading = value, f"{heading[:start]} {heading[end:]}"
                    break
        if found and not self.column(heading):
            fillers = FILLERS | {word for key in found for word in key.split("_")}
            heading = " ".join(word for word in re.split(r"[\s_,:=]+", heading) if fold(word) not in fillers)
        return found, heading.strip() if squashed(heading) else ""

    def unit(self, name: str) -> Unit:
        """A column's unit: as declared, in its label's brackets, or at the end of its name."""
        declared = self.table.columns.get(name)
        written = [declared.unit, *BRACKETED.findall(declared.label or "")] if declared else []
        *stem, suffix = name.split("_")
        in_name = (suffix.upper() if suffix in ("m", "b", "g") else suffix) if stem else None
        return Unit.of(*written, in_name, "%" if "accuracy" in name else None)
