"""A number as a paper prints it: `67.3 ± 0.2`, `**11.5M**`, `1 234,5 kJ`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from repro.errors import InputError
from repro.references.pasted import plain

NOT_PRINTED = ("", "-", "--", "---", "–", "—", "n/a", "na", "n.a.")
SCALES = {"k": 3, "K": 3, "M": 6, "million": 6, "millions": 6, "B": 9, "G": 9, "billion": 9}
UNITS = (
    "%",
    "j",
    "kj",
    "mj",
    "wh",
    "kwh",
    "mwh",
    "w",
    "kw",
    "ms",
    "s",
    "min",
    "h",
    "kb",
    "mb",
    "gb",
    "g",
    "kg",
)

_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WRITTEN_WITH = {
    point: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{point}]\d*)?|[{point}]\d+)(e[+-]?\d\d?)?"
    )
    for point, group in (".,", ",.")
}
_DIGITS = r"[+-]?[\d.,]+(?:[eE][+-]?\d\d?)?"
_SUFFIX = r"%|[a-zA-Z]{1,8}"
_QUALIFIED = re.compile(rf"[<>≤≥~≈] ?{_DIGITS}%?|{_DIGITS}%? ?(\({_DIGITS}%?\)|/ ?{_DIGITS}%?)")
_CELL = re.compile(
    rf"(?P<value>{_DIGITS}) ?(?P<first>{_SUFFIX})?"
    rf"(?: ?(?P<open>\()? ?± ?(?P<spread>{_DIGITS}) ?(?P<second>{_SUFFIX})? ?(?(open)\)))?"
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
            if text.lower() in UNITS:
                return cls(name=text.lower())
        return cls()


def _parts(cell: str) -> re.Match[str] | None:
    parts = _CELL.fullmatch(_SPACED_THOUSANDS.sub("", re.sub(r"^–(?=\d)", "-", plain(cell))))
    if not parts or any(suffix and Unit.of(suffix) == Unit() for suffix in (parts["first"], parts["second"])):
        return None
    return parts


def _numerals(cell: str) -> list[str]:
    parts = _parts(cell)
    return [text.lower() for text in (parts["value"], parts["spread"]) if text] if parts else []


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    numerals = _numerals(cell)
    return bool(numerals) and any(pattern.fullmatch(numerals[0]) for pattern in _WRITTEN_WITH.values())


def holds_numbers(cell: str) -> bool:
    """Whether a cell is a printed result and no remark, though perhaps unreadable, as `88.1 (0.2)` is."""
    return is_number(cell) or bool(_QUALIFIED.fullmatch(plain(cell)))


def is_printed(cell: str) -> bool:
    return plain(cell).lower() not in NOT_PRINTED


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """One mark for the whole file, taken from the numbers that can be read in only one way."""
    numerals = [numeral for cell in cells for numeral in _numerals(cell)]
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
    if not _WRITTEN_WITH[mark].fullmatch(numeral := numeral.lower()):
        raise ValueError("which is not a number.")
    return Decimal(numeral.replace("," if mark == "." else ".", "").replace(",", "."))


def with_decimal_point(cell: str, mark: str) -> str:
    """A key's value as a study would write it. Text stays as it is."""
    parts = _parts(cell)
    if not parts or parts["spread"] or parts["first"] not in (None, "%"):
        return cell
    if not _WRITTEN_WITH[mark].fullmatch(parts["value"].lower()):
        return cell
    return f"{_decimal(parts['value'], mark)}{parts['first'] or ''}"


def read_number(cell: str, mark: str, heading: Unit, column: Unit) -> Printed:
    """A cell's value in the column's unit. A ValueError's text says what is wrong with it."""
    if not (parts := _parts(cell)):
        hint = " Write a spread after ±, and leave out other additions." if re.match(r"\W*\d", cell) else ""
        raise ValueError(f"which is not a number.{hint}")

    def scaled(numeral: str, suffix: str | None) -> tuple[float, int]:
        own = Unit.of(suffix)
        if own.name and own.name != (column.name or heading.name):
            raise ValueError(f'but the column is not in {suffix}. If it is, give it `unit: "{suffix}"`.')
        power = own.power or heading.power or column.power or 0
        number = _decimal(numeral, mark).scaleb(power - (column.power or 0))
        return float(number), -int(number.as_tuple().exponent)

    value = scaled(parts["value"], parts["first"] or parts["second"])
    if not parts["spread"]:
        return Printed(*value)
    spread = scaled(parts["spread"], parts["second"] or parts["first"])
    if spread[0] < 0:
        raise ValueError("whose spread is negative.")
    return Printed(*value, *spread)
