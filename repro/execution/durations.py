"""Lengths of time, as typed and as shown."""

import re

from repro.errors import InputError

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
PART = r"(\d+(?:\.\d+)?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"


def parse_seconds(text: str) -> float:
    typed = text.strip().lower()
    seconds = sum(float(number) * UNITS[unit[0]] for number, unit in re.findall(PART, typed))
    if not re.fullmatch(f"(?:{PART})+", typed) or not seconds:
        raise InputError(f"'{text}' is not a length of time. Write it as 4h, 90m, 1h30m or 45s.")
    return seconds


def show_seconds(seconds: float) -> str:
    whole = round(seconds)
    if whole < 60:
        return f"{whole}s"
    return f"{whole // 60}m{whole % 60:02}s" if whole < 3600 else f"{whole // 3600}h{whole % 3600 // 60:02}m"
