"""How numbers, their intervals, the values of keys and remarks are written."""

from collections.abc import Collection, Iterable, Mapping
from fractions import Fraction
from typing import Any

from repro.english import count, listed
from repro.study.settings import JOULES
from repro.study.values import show

SHARES = ("fraction", "label_fraction")
NAMES = {
    "fraction": "Share of the data",
    "label_fraction": "Share of labels",
    "dataset": "Data set",
    "lr": "Learning rate",
}
CAPITALS = {word.lower(): word for word in ("CPU", "GPU", "RAM", "VCI", "kNN", "kJ", "Wh", "kWh", "AUC")}


def number(value: Any, decimals: int | None = None) -> str:
    if not isinstance(value, float):
        return show(value)
    if decimals is not None:
        return f"{value:.{decimals}f}"
    return f"{value:.2f}" if 10 <= abs(value) < 1e15 else f"{value:.4g}"


def unit_for(joules: float | Fraction) -> str:
    """The unit in which to show so much energy."""
    if joules >= JOULES["kWh"] / 10:
        return "kWh"
    return "Wh" if joules >= JOULES["Wh"] else "J"


def noise(seeds: int | None, interval: tuple[float, float] | None, decimals: int | None = None) -> str:
    """What follows a value: its 95% interval and its number of seeds, as in "[57.93, 66.87] n=3"."""
    parts = []
    if interval and interval[0] != interval[1]:
        parts.append(f"[{number(interval[0], decimals)}, {number(interval[1], decimals)}]")
    if seeds:
        parts.append(f"n={seeds}")
    return " ".join(parts)


def how_many_seeds(numbers: Collection[int]) -> str:
    """Such as "3 seeds" or "2 to 5 seeds"."""
    return f"{min(numbers)} to " * (min(numbers) < max(numbers)) + count(max(numbers), "seed")


def seeds_note(seeds: Iterable[int | None], interval: str = "Brackets hold") -> list[str]:
    """The sentence that explains the intervals of values with these numbers of seeds, if any has one."""
    if not (known := set(filter(None, seeds))):
        return []
    if known == {1}:
        return ["Each value is from one seed, so it has no interval."]
    return [f"{interval} the 95% confidence interval over n = {how_many_seeds(known - {1})}."]


def assumptions(columns: Iterable[tuple[str, str | None]]) -> list[str]:
    """Given each column's label and what it assumes, a sentence for each assumption."""
    assuming: dict[str, list[str]] = {}
    for label, text in columns:
        if text:
            assuming.setdefault(text, []).append(label)
    return [f"{listed(own)} {'assume' if own[1:] else 'assumes'} {text}." for text, own in assuming.items()]


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def brief(reason: str) -> str:
    """A withheld metric's reason may end with lines of a log. Those are shown once, and not by each value."""
    return reason.partition(": ")[0] if "\n" in reason else reason


def in_words(name: str) -> str:
    return " ".join(CAPITALS.get(word, word) for word in name.removeprefix("params.").split("_"))


def name_label(labels: Mapping[str, str], name: str) -> str:
    """A key or column as a reader would write it, such as "CPU watts" for `params.cpu_watts`."""
    first, space, rest = in_words(name).partition(" ")
    return (
        labels.get(name)
        or NAMES.get(name)
        or (first.capitalize() if first.islower() else first) + space + rest
    )


def key_label(labels: Mapping[str, str], name: str, value: Any) -> str:
    """A key's value in the study's own words, such as "SimCLR" or "20%"."""
    if value is None:
        return ""
    if name in SHARES and isinstance(value, float):
        return f"{value * 100:g}%"
    return labels.get(show(value), show(value))


def phrase(labels: Mapping[str, str], settings: Iterable[tuple[str, Any]]) -> str:
    """Values that can be understood without a heading, such as "SimCLR, 20% data, lr 0.1"."""
    parts = []
    for name, value in settings:
        text = key_label(labels, name, value)
        if name in SHARES:
            text += " data" if name == "fraction" else " labels"
        elif not isinstance(value, str):
            text = f"{labels.get(name) or in_words(name)} {text}"
        if value is not None:
            parts.append(text)
    return ", ".join(parts)
