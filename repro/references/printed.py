"""A number as a paper prints it: `67.3 ± 0.2`, `11.5M†`, `1 234,5 kJ`, `Acc: ~81 %`, `↓0.8`."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from repro.errors import InputError
from repro.references.cells import BREAK, tidy

SCALES = {"k": 3, "K": 3, "M": 6, "million": 6, "millions": 6, "B": 9, "G": 9, "billion": 9}
UNITS = re.compile(r"%|[km]?(j|wh)|k?w|m?s|min|h|[kmg]b|k?g", re.IGNORECASE)

_NOT_PRINTED = re.compile(r"[-–—/]*|n/a|na|n\.a\.", re.IGNORECASE)
_FOOTNOTE = re.compile(
    r"[†‡§¶*∗⋆]|(?<=\d) ?:[a-z_]+:|\^\{(\d+(, ?\d+)*|[a-z]|[^\w±}]*)\}|\[\^?\d+([,–-] ?\d+)*\]"
)
_SPACED_THOUSANDS = re.compile(r"(?<![\d.,])\d{1,3}([ '’]\d{3})+(?!\d)")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WRITTEN_WITH = {
    point: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{point}]\d*)?|[{point}]\d+)(e[+-]?\d\d?)?", re.I
    )
    for point, group in (".,", ",.")
}
_DIGITS = r"[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d\d?)?"
_SUFFIX = r"%|[a-zA-Z][a-zA-Z/]*"
_CELL = re.compile(
    r"(?:(?P<label>[a-zA-Z][\w@-]*(?:\.? [a-zA-Z][\w@-]*)*)\.? ?[:=] ?)?(?:[~∼≈×x] ?)?"
    rf"(?P<value>{_DIGITS}) ?(?:[×x]|(?P<first>{_SUFFIX}))?"
    rf"(?: ?(?P<open>\()? ?± ?(?P<spread>{_DIGITS}) ?(?:[×x]|(?P<second>{_SUFFIX}))? ?(?(open)\)))?"
)


@dataclass(frozen=True)
class Printed:
    value: float
    decimals: int
    spread: float | None = None
    """What the paper prints after ±."""
    spread_decimals: int = 0

    def __str__(self) -> str:
        return f"{self.value:.{max(self.decimals, 0)}f}"


@dataclass(frozen=True)
class Unit:
    """What a column's numbers count: `kJ` has the name `kj`, and `M` the power of ten 6."""

    name: str | None = None
    power: int | None = None

    @classmethod
    def of(cls, *texts: str | None) -> "Unit":
        """The first of these that is a unit or a scale."""
        for text in filter(None, texts):
            if text in SCALES:
                return cls(power=SCALES[text])
            if power := re.fullmatch(r"e([+-]?\d\d?)", plain(text)):  # ×10⁶
                return cls(power=int(power[1]))
            if UNITS.fullmatch(text):
                return cls(name=text.lower())
        return cls()


@lru_cache
def plain(cell: str) -> str:
    """A cell without footnote marks, and with one spelling of each symbol: `67.3¹ +/- 2` gives `67.3 ± 2`."""
    cell = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ᵃᵇᶜᵈᵉᶠ]+", lambda run: f"^{{{unicodedata.normalize('NFKC', run[0])}}}", cell)
    cell = re.sub(r"\^(-?\d+|[a-z]\b)", r"^{\1}", re.sub(r"\+/?-", "±", cell.replace("−", "-")))
    cell = re.sub(r" ?[×x·] ?10\^\{([+-]?\d+)\}", r"e\1", cell)
    if re.match(r"10\^\{-?\d", cell):
        return cell  # a power of ten as likely as a footnote, so it is no number
    return tidy(re.sub(r"\^\{([^}]*)\}?", rf" {BREAK}\1", _FOOTNOTE.sub(BREAK, cell)))


@lru_cache
def _parts(cell: str) -> re.Match[str] | None:
    signed = re.sub(r"^↑ ?(?=[\d.])", "+", re.sub(r"^(–|↓ ?)(?=[\d.])", "-", plain(cell)))
    return _CELL.fullmatch(_SPACED_THOUSANDS.sub(lambda digits: re.sub(r"\D", "", digits[0]), signed))


def is_printed(cell: str) -> bool:
    return not _NOT_PRINTED.fullmatch(plain(cell))


def is_number(cell: str) -> bool:
    """Whether a cell can only be a number. `1NN`, `100 epochs` and `k = 5` may be names as well."""
    label, unit = words_of(cell)
    return bool(_parts(cell)) and not label and (not unit or bool(UNITS.fullmatch(unit)))


def holds_numbers(cell: str) -> bool:
    """Whether a cell has a number anywhere, readable or not. The digits of `ViT-B/16` belong to a name."""
    return bool(_parts(cell)) or any(map(str.isnumeric, re.sub(r"[a-zA-Z][\w/+-]*", "", plain(cell))))


def words_of(cell: str) -> tuple[str, str]:
    """The label and the unit that a number is printed with: `Acc: 81 %` gives `acc` and `%`."""
    parts = _parts(cell)
    label, first, second = parts.group("label", "first", "second") if parts else ("", "", "")
    unit = first or second or ""
    return (label or "").strip().lower(), "" if unit in SCALES else unit.lower()


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """One mark for the whole file, taken from the numbers that can be read in only one way."""
    numbers = filter(None, map(_parts, cells))
    numerals = [text for parts in numbers for text in parts.group("value", "spread") if text]
    proof = {}
    for numeral in numerals:
        marks = [mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(numeral)]
        if len(marks) == 1:
            proof[marks[0]] = numeral
    if len(proof) == 2:
        raise InputError(f"mixes decimal points ({proof['.']}) and commas ({proof[',']}). Use one of them.")
    usual = "," if delimiter == ";" else "."
    for numeral in numerals:
        if not proof and _EITHER.fullmatch(numeral) and usual not in numeral:
            raise InputError(
                f"has {numeral}, which may be a decimal or thousands. Add a decimal, or drop the mark."
            )
    return next(iter(proof), usual)


def _decimal(numeral: str, mark: str) -> Decimal:
    if not _WRITTEN_WITH[mark].fullmatch(numeral):
        raise ValueError("which is not a number.")
    return Decimal(numeral.replace("," if mark == "." else ".", "").replace(",", "."))


def with_decimal_point(cell: str, mark: str) -> str:
    """A key's value as a study would write it. Text stays as it is."""
    parts = re.fullmatch(rf"({_DIGITS}) ?(%?)", plain(cell))
    return (
        f"{_decimal(parts[1], mark)}{parts[2]}" if parts and _WRITTEN_WITH[mark].fullmatch(parts[1]) else cell
    )


def read_number(cell: str, mark: str, heading: Unit, column: Unit) -> Printed:
    """A cell's value in the column's unit. A ValueError's text says what is wrong with it."""
    if not (parts := _parts(cell)):
        raise ValueError(
            "which is not a number. Leave one number in the cell, with any spread after ±, "
            "or list the cell, its row or its heading under the table's `ignore`."
        )

    def scaled(numeral: str, suffix: str | None) -> tuple[float, int]:
        if suffix and suffix not in SCALES and suffix.lower() != (column.name or heading.name):
            raise ValueError(f'but the column is not in {suffix}. If it is, give it `unit: "{suffix}"`.')
        power = SCALES.get(suffix or "") or heading.power or column.power or 0
        number = _decimal(numeral, mark).scaleb(power - (column.power or 0))
        return float(number), -int(number.as_tuple().exponent)

    value = scaled(parts["value"], parts["first"] or parts["second"])
    if not parts["spread"]:
        return Printed(*value)
    spread = scaled(parts["spread"], parts["second"] or parts["first"])
    if spread[0] < 0:
        raise ValueError("whose spread is negative.")
    return Printed(*value, *spread)
