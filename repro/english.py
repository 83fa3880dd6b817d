"""Small pieces of grammar for messages."""

from collections.abc import Iterable


def count(number: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun: `count(1, "check")` is "1 check", and `count(1200, "cell")` "1,200 cells"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    """Words as a sentence lists them: "a, b and c"."""
    *first, last = list(words) or [""]
    return f"{', '.join(first)} {conjunction} {last}" if first else last
