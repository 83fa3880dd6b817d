"""What a script printed or wrote, as rows. Nothing in a log is an error."""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from repro.redaction import without_home
from repro.study.digests import digest_of
from repro.study.metrics import group_starts

LOG = "command.log"
REPORTED = "reported.jsonl"  # the file that REPRO_METRICS names
OUTPUT = "output"  # the folder that {output} names, which no reader opens
MAX_BYTES = 256 << 20
LOG_END_LINES, LOG_END_WIDTH = 15, 300
UNREADABLE = "\0"  # the key under which a row holds a line that is not JSON
REDRAWN = "\r"  # the key that marks a match which was drawn over the one before it

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("validation", "val", "valid", "dev", "eval"), "validation")
STEPS = ("step", "global_step", "iteration", "iter")
WORKERS = ("rank", "local_rank", "global_rank", "fold", "seed")  # each of which has a result of its own

_NUMBER = re.compile(r"(?:\B[-+])?\d*\.?\d+(?:[eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"(?!-?[1-9]\d{0,2},\d{3}\b)-?\d+,\d+(?:[eE][-+]?\d+)?%?")  # 1,234 may be either
# Two numbers that are printed as one: "80,5", "9903/10000", "0:04:31", or a batch's value and the mean.
_PAIR = re.compile(r"\d+(,\d+)+|[\d.]+([/:]\d[\d:.]*|(e[-+]\d+)? *\( *-?\d[\d.e+-]*\))")
_COUNTED = r"""[\s:=#'"\[(]*(\d*\.?\d+)(?!\.?\w)(?:/\d+)?"""  # the 15 of "Step: 15ms" counts nothing
_COUNTER = re.compile(rf"\b(epoch|{'|'.join(STEPS + WORKERS)}){_COUNTED}")
_PROGRESS = re.compile(r"[\[|][\s:,\]]*(\d+) */ *\d|batch\W*(\d+)")  # "[10/50]", or the count beside a bar
_SPLIT = re.compile(rf"(?<![a-z])({'|'.join(SPLITS)})(?![a-z])")
_REACH = 500  # how many characters of its line are read on each side of a match

Row = dict[str, float | str]


def copy_of(folder: Path, file: str) -> Path:
    """Where an attempt keeps its copy of a file that a metric names."""
    suffix = re.sub(r"[^.a-z]", "", Path(file).suffix.lower())[:8]
    return folder / "files" / f"{digest_of(without_home(file))}{suffix}"


def read_log(path: Path) -> str:
    """A file's text without a terminal's colours. A carriage return is kept only where it redraws a line."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    return _plain(path.read_bytes().decode("utf-8-sig", errors="replace")).replace("\r\n", "\n")


def _plain(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|[\0\b]", "", text)


def end_of(path: Path) -> str:
    """The last lines of a log, to follow a sentence that names it."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - LOG_END_LINES * LOG_END_WIDTH))
        text = _plain(file.read().decode(errors="replace"))
    lines = ["".join(filter(str.isprintable, line.expandtabs())) for line in text.splitlines()]
    if not (lines := [line for line in lines if line.strip()]):
        return "It is empty."
    return "It ends:" + "".join(f"\n    {line}" for line in lines[-LOG_END_LINES:])


def as_number(value: Any) -> float | str:
    """A value as a number if it is one, however it was written, and otherwise as text."""
    if value is None:  # which is how some languages write NaN
        return math.nan
    if isinstance(value, bool):
        return str(value).lower()
    try:
        return float(value.strip().rstrip(".%") if isinstance(value, str) else value)
    except ValueError:
        return str(value).strip()


def _printed_number(text: str) -> float | str:
    text = text.replace(",", "") if re.fullmatch(r"[1-9]\d{0,2}(,\d{3}){2,}", text) else text  # millions
    return as_number(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)


def pattern_rows(text: str, pattern: str) -> list[Row]:
    """A row for each match, with its number under "" and what its line says about it."""
    rows: list[Row] = []
    lines, end = text.replace("\r", "\n"), 0
    for whole, caught in _matches(lines, pattern):
        start = lines.index(whole, end)
        between, end = text[end:start], start + len(whole)
        before = lines[max(0, start - _REACH) : start].rpartition("\n")[2]
        after = lines[end : end + _REACH].partition("\n")[0]
        row = _labels(before + whole, after)
        redraws = rows and text.endswith("\r", 0, start - len(before))
        if redraws and row.keys() & {"epoch", *STEPS} and rows[-1] == row | {"": rows[-1][""]}:
            rows.pop()
        elif redraws and row.keys().isdisjoint(("epoch", *STEPS)) and "\n" not in between:
            row[REDRAWN] = 1.0
        rows.append(row | {"": _whole_number(caught, before, whole, after)})
    return rows


def _matches(text: str, pattern: str) -> list[tuple[str, str]]:
    """Each match, and what its group caught. Python's own expressions could take for ever."""
    import duckdb  # slow to import

    # The group also takes numbers that its author did not foresee, or an earlier one would stand in for them.
    (start,) = group_starts(pattern)
    widened = rf"(?m){pattern[:start]}(?i:-?\bnan\b|-?\binf\b|\B[-+]\d*\.?\d+|\b\d+e-\d+)|{pattern[start:]}"
    sql = "SELECT regexp_extract_all($1, $2, 0), regexp_extract_all($1, $2, 1)"
    with duckdb.connect() as database:
        (groups,) = database.execute(sql, [text, widened]).fetchall()
    return [(whole, caught) for whole, caught in zip(*groups, strict=True) if caught]


def _whole_number(caught: str, before: str, whole: str, after: str) -> float | str:
    """The number of which a group may have caught only a part, such as the 1.5 of -1.5e-3."""
    if whole.endswith(caught) and (pair := _PAIR.match(caught + after)) and pair.end() > len(caught):
        return pair[0]  # as text, since the pattern does not show that its author foresaw the rest
    before = before.rpartition(" ")[2]
    found = _NUMBER.finditer(before + whole + after.partition(" ")[0])
    numbers = [n[0] for n in found if n.end() > len(before) and n.start() < len(before + whole)]
    if (caught := caught.strip().rstrip(".,")) not in numbers:
        caught = next((number for number in reversed(numbers) if caught and caught in number), caught)
    return _printed_number(caught)


def _labels(through_match: str, after: str) -> Row:
    """The epoch, step, rank and fold that a line names, and the last split that it names before a number."""
    line = (through_match + after).lower()
    row: Row = {word: float(number) for word, number in reversed(_COUNTER.findall(line))}
    if "epoch" in row and (progress := _PROGRESS.search(_COUNTER.sub("[", through_match.lower()))):
        row.setdefault("step", float(progress[1] or progress[2]))
    if splits := _SPLIT.findall(through_match.lower()):
        row["split"] = SPLITS[splits[-1]]
    return row


def json_lines(text: str) -> list[Row]:
    """A row for each line. Lists are left out, since nothing says which of their numbers is meant."""
    rows: list[Row] = []
    for line in filter(str.strip, text.split("\n")):
        parsed = _parsed(line)
        rows.append(dict(_flat(parsed)) if isinstance(parsed, dict) else {UNREADABLE: line[:10_000]})
    return rows


def table_rows(text: str, suffix: str) -> list[Row]:
    """The rows of a CSV, JSON or JSON Lines file. An empty field of a CSV file is left out."""
    if isinstance(whole := _parsed(text), dict | list):
        return list(_json_rows(whole))
    if suffix not in (".csv", ".tsv") and text.lstrip().startswith("{"):
        return json_lines(text)
    delimiter = max(",\t;", key=text.partition("\n")[0].count)
    try:
        lines = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        header, *body = [[field.strip() for field in line] for line in lines if line] or [[]]
    except csv.Error as error:
        raise ValueError(f"it is not CSV or JSON ({error})") from None
    if twice := [name for name, times in Counter(header).items() if name and times > 1]:
        raise ValueError(f"it has two columns called '{twice[0]}'. Use a `pattern`")
    rows = [line for line in body if line != header]
    if any(len(line) != len(header) for line in rows):
        raise ValueError(f"not every line has the {len(header)} fields of its first. Use a `pattern`")
    return [{name: _printed_number(x) for name, x in zip(header, line, strict=True) if x} for line in rows]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text.lstrip("\ufeff"), parse_int=float)
    except (ValueError, RecursionError):
        return None


def _leaves(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    waiting = [(prefix, record)]
    for prefix, record in waiting:
        for key, value in record.items():
            if isinstance(value, dict):
                waiting.append((f"{prefix}{key}.", value))
            elif key and key.isprintable():
                yield prefix + key, value


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float | str]]:
    return ((key, as_number(value)) for key, value in _leaves(record, prefix) if not isinstance(value, list))


def _json_rows(document: dict[str, Any] | list[Any]) -> Iterator[Row]:
    """An object's lists give a row for each place in them, and its other values a last row."""
    lists = {"": document} if isinstance(document, list) else dict(_leaves(document))
    lists = {key: items for key, items in lists.items() if isinstance(items, list)}
    for place in range(max(map(len, lists.values()), default=0)):
        row: Row = {}
        for key, items in lists.items():
            for item in items[place : place + 1]:
                row |= _flat(item, key and f"{key}.") if isinstance(item, dict) else _flat({key: item})
        yield row
    if isinstance(document, dict):
        yield dict(_flat(document))
