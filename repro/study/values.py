"""Values as people type them."""

import difflib
import json
import unicodedata
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from typing import Any

from pydantic import BaseModel, ConfigDict

NEAR = 0.74  # of difflib's similarity: two letters of four swapped give 0.75
MAX_LISTED = 100


class Strict(BaseModel):
    """A part of a study. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        serialize_by_alias=True,
        defer_build=True,
    )


def fold(value: Any) -> Any:
    """A name without the differences that a reader would not see or mean."""
    return unicodedata.normalize("NFC", value).strip().lower() if isinstance(value, str) else value


def percent(value: Any) -> Any:
    """`20%` as 0.2. Anything else is returned as it is."""
    if isinstance(value, str) and value.strip().endswith("%"):
        try:
            return float(Decimal(value.strip()[:-1].strip()) / 100)
        except InvalidOperation:
            pass
    return value


def matches(setting: Any, typed: Any) -> bool:
    """Whether a typed value (`20%`, `SimCLR`, `1`) names a resolved setting (0.2, `simclr`, 1.0)."""
    if isinstance(setting, int | float) and not isinstance(setting, bool):
        try:
            return float(percent(typed)) == setting
        except (TypeError, ValueError):
            return False
    return bool(fold(show(setting)) == fold(show(typed)))


def show(value: Any) -> str:
    """A setting as it would be typed in a study."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(show, value))}]"
    if isinstance(value, dict):
        pairs = [f"{key}: {_show_inside(one)}" for key, one in value.items() if one is not None]
        return f"{{{', '.join(pairs)}}}"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _show_inside(value: Any) -> str:
    """A mapping's value. Text is quoted, since a path may hold a comma or a brace."""
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return show(value).removesuffix(".0")


def nearest(name: object, valid: Iterable[str]) -> str:
    """A sentence that offers a valid name that is a slip of the pen away, or else lists them."""
    names = sorted(set(valid))
    typed, folded = str(name).lower(), {valid.lower(): valid for valid in names}
    if close := difflib.get_close_matches(typed, folded, n=1, cutoff=NEAR):
        return f"Did you mean '{folded[close[0]]}'?"
    if not names:
        return "There is none to choose from."
    more = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return f"Choose from: {', '.join(names[:MAX_LISTED])}{more}."
