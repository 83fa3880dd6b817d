"""An attempt's numbers. A script's are read from its logs each time, so mending `metrics` runs nothing."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from typing import Any, Literal

from repro.english import listed
from repro.redaction import without_home
from repro.store import logs
from repro.store.attempts import Attempt, metric_rows
from repro.store.logs import SPLITS, STEPS, WORKERS, Row
from repro.study.commands import OUTPUT
from repro.study.metrics import Metric
from repro.study.plan import Cell
from repro.study.values import matches, nearest, show

_PREFIXED = re.compile(rf"({'|'.join(SPLITS)})[_/.](.+)", re.IGNORECASE)
_ACCURACY = re.compile(r"(^|[_/.])(accuracy|acc|top_?[15])(?![a-z])", re.IGNORECASE)
_TAKES: dict[str, Callable[[list[float]], float]] = {
    "last": lambda values: values[-1],
    "max": max,
    "min": min,
    "mean": statistics.fmean,
}


@dataclass(frozen=True)
class Curve:
    axis: Literal["epoch", "step", "report"]
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class Numbers:
    """Each mapping is by a metric's name. One that was reported as `val_f1` is also `validation_f1`."""

    values: dict[str, float] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)
    """Of the metrics that repeat."""
    withheld: dict[str, str] = field(default_factory=dict)
    """For a metric that has no value, why, and what to declare."""

    def rows(self) -> list[dict[str, Any]]:
        """The values as rows of split, metric and value. Only `validation_` is taken off a name."""
        aliases = {usual_name(name) for name in self.values if usual_name(name) != name}
        names = [name for name in self.values if name not in aliases or _split(name)[0] == "test"]
        return metric_rows({(_split(n)[0], n.removeprefix("validation_")): self.values[n] for n in names})


def numbers_of(attempt: Attempt, cell: Cell) -> Numbers:
    """The numbers of a finished attempt, as the study declares them today."""
    if not cell.command:
        return Numbers(_stored(attempt))
    numbers, path = Numbers(), attempt.folder / logs.REPORTED
    try:
        raw: list[Row] = logs.json_lines(logs.read_log(path)) if path.exists() else [Row(_stored(attempt))]
    except (OSError, ValueError) as error:
        raw = []
        numbers.withheld["accuracy"] = f"The file of REPRO_METRICS cannot be read: {error}."
    filed, unsure = filed_by_split(raw)
    reported = {key for row in filed for key, value in row.items() if _is_metric(key, value)}
    for name in sorted({*reported, *cell.metrics, *unsure}):
        metric = cell.metrics.get(name, Metric())
        try:
            if metric.pattern or metric.column or metric.where:
                rows = _declared_rows(attempt, metric) if metric.pattern or metric.file else raw
            elif metric.file:
                _check_split(name, *filed_by_split(rows := _declared_rows(attempt, metric)))
            else:
                _check_split(name, rows := filed, unsure)
            column = "" if metric.pattern else metric.column or name
            _read(numbers, name, metric, rows, column, bool(attempt.script_workers))
        except ValueError as error:
            numbers.values.pop(name, None)  # a best accuracy that was derived
            numbers.withheld[name] = without_home(f"{name} is withheld: {error}")
    for name in [*numbers.values, *numbers.withheld]:
        if (usual := usual_name(name)) in numbers.values or usual in numbers.withheld:
            continue
        if name in numbers.values:
            numbers.values[usual] = numbers.values[name]
        else:
            numbers.withheld[usual] = numbers.withheld[name]
    return numbers


def _stored(attempt: Attempt) -> dict[str, float]:
    return {
        _name(row["split"], row["metric"]): math.nan if row["value"] is None else row["value"]
        for row in attempt.metrics()
    }


@cache
def _split(name: str) -> tuple[str, str]:
    prefixed = _PREFIXED.fullmatch(name)
    return (SPLITS[prefixed[1].lower()], prefixed[2]) if prefixed else ("test", name)


def _name(split: str, metric: str) -> str:
    return metric if split == "test" else f"{split}_{metric.removeprefix(f'{split}_')}"


def usual_name(name: str) -> str:
    """`validation_f1` for `val_f1`, and `f1` for `test_f1`."""
    return _name(*_split(name))


def _is_metric(key: str, value: float | str) -> bool:
    return isinstance(value, float) and key != "epoch" and not _is_worker(key, value)


def _is_worker(key: str, value: float | str) -> bool:
    return key in WORKERS and isinstance(value, float) and value.is_integer()


def _is_split(key: str, value: float | str) -> bool:
    return isinstance(value, str) and (key == "split" or value.lower() in SPLITS)


def filed_by_split(rows: Sequence[Row]) -> tuple[list[Row], dict[str, str]]:
    """Rows in which each number's name says its split, and for each plain name in doubt, the other name.

    A plain name is the test split's. Where a script writes `val_NAME` or `test_NAME` too as it goes, it is
    taken for the training split's. Only `validation_NAME` is known to stand beside a test result.
    """
    keys = sorted({key for row in rows for key in row})
    others = {_split(key)[1]: key for key in keys if _split(key)[0] != "train" and key != usual_name(key)}
    others.pop("loss", None)  # a plain loss is the training loss in any case
    filed, unsure = [], {}
    for row in rows:
        said = next((str(row[k]).lower() for k in ("split", *row) if k in row and _is_split(k, row[k])), None)
        placed, new = _place(row) != (None, None), {}
        for key, value in row.items():
            if _is_split(key, value):
                continue
            is_label = key in ("epoch", *STEPS, logs.UNREADABLE) or _is_worker(key, value)
            if is_label or _PREFIXED.fullmatch(key):
                new[key] = value
            elif said:
                new[_name(SPLITS.get(said, said), key)] = value
            elif key in others and (placed or others[key] in row):
                new[_name("train", key)] = value
                unsure[key] = others[key]
            else:
                new[key] = value
        filed.append(new)
    return filed, unsure


def _check_split(name: str, filed: Sequence[Row], unsure: dict[str, str]) -> None:
    if name in unsure and not any(name in row for row in filed):
        raise ValueError(
            f"the script also reports {unsure[name]}, as Keras does beside its training figures. "
            f"Say which is the result, by adding `column: {unsure[name]}` to `{name}` under `metrics`."
        )


def _declared_rows(attempt: Attempt, metric: Metric) -> list[Row]:
    path = logs.copy_of(attempt.folder, metric.file) if metric.file else attempt.folder / logs.LOG
    name = metric.file or f"{path.relative_to(attempt.folder.parents[2])} in the results folder"
    if not path.is_file() or not path.resolve().is_relative_to(attempt.folder.resolve()):
        again = ", which repeats no cell" if name.startswith(OUTPUT) else " with --rerun"
        hint = f"The attempt has no copy of {name}. If the command writes it, run the study again{again}."
        why = next((note for note in attempt.notes if note.endswith(f" {without_home(name)}.")), hint)
        raise ValueError(why[0].lower() + why[1:])
    try:
        text = logs.read_log(path)
        if not metric.pattern:
            return logs.table_rows(text, path.suffix)
    except (OSError, ValueError) as error:
        raise ValueError(f"{name} cannot be read: {getattr(error, 'strerror', error)}.") from None
    if rows := logs.pattern_rows(text, metric.pattern):
        return rows
    raise ValueError(f"the pattern '{metric.pattern}' matches nothing in {name}. {logs.end_of(path)}")


def _read(
    numbers: Numbers, name: str, metric: Metric, rows: Sequence[Row], column: str, workers: bool
) -> None:
    """Add a metric's curve and value to `numbers`. A ValueError says why it has no value."""
    rows = _rows_of(column, metric, rows)
    if logs.UNREADABLE in rows[-1]:
        raise ValueError(f"its last line is not JSON: {str(rows[-1][logs.UNREADABLE])[:120]!r}.")
    if isinstance(last := rows[-1][column], str):
        hint = " Write all of it in the pattern, with the group around the number." if metric.pattern else ""
        raise ValueError(f"its last value, {last[:60]!r}, is not a number.{hint}")
    if metric.take not in (None, "last") and any(logs.REDRAWN in row for row in rows):
        raise ValueError("`take` would count each state of a progress bar. Match only its finished state.")
    if rows[-1].get("split") == "train" != _split(name)[0] and _ACCURACY.search(name) and not metric.where:
        raise ValueError("its last line names the training split. If it counts, add `where: {split: train}`.")
    rows = [row for row in rows if isinstance(row.get(column), float)]
    scale, rivals = 1 if metric.scale is None else metric.scale, _last_rows(rows, workers)
    values = [float(row[column]) * scale for row in rows]
    if len(values) > 1:
        numbers.curves[name] = curve(rows, values)
    finite = [value for value in values if math.isfinite(value)]
    if math.isfinite(last) and not metric.take:
        _check_agreement(name, rivals, column)
    if metric.scale is None and _ACCURACY.search(name) and 0 < max(finite, default=0) <= 1:
        raise ValueError(
            f"{last:g} could be a fraction or per cent. Add `scale: 100` to `{name}` under `metrics` to turn "
            "a fraction into per cent, or `scale: 1` to keep it."
        )
    among = finite
    if metric.take == "mean" and len(rivals) > 1:
        among = [float(row[column]) * scale for row in rivals]
    numbers.values[name] = _TAKES[metric.take or "last"](among) if math.isfinite(last) else last
    # A pattern may also match batches, and the luckiest batch is not the best accuracy.
    is_accuracy = usual_name(name) == "accuracy" and "accuracy" not in numbers.withheld
    if is_accuracy and finite and not metric.pattern:
        numbers.values.setdefault("best_accuracy", max(finite))


def _rows_of(column: str, metric: Metric, rows: Sequence[Row]) -> list[Row]:
    """The rows that give a metric, with any unreadable line that names it."""
    named = re.compile(rf"""['"]{re.escape(column)}['"]""")
    kept = [
        row
        for row in rows
        if (column in row and all(matches(row.get(key), value) for key, value in metric.where.items()))
        or (logs.UNREADABLE in row and named.search(str(row[logs.UNREADABLE])))
    ]
    if kept:
        return kept
    source, known = metric.file or "REPRO_METRICS", {key for row in rows for key in row} - {logs.UNREADABLE}
    if column in known:
        raise ValueError("no line that has it fits its `where`.")
    raise ValueError(f"{source} has no '{column}'. {nearest(column, known)}")


def _last_rows(rows: Sequence[Row], workers: bool) -> list[Row]:
    """The rows that could each be the result: those of the last epoch and step, and each worker's last."""
    place = _place(rows[-1])
    found = list(takewhile(lambda row: _place(row) == place, reversed(rows)))
    # One process reports one thing after another, unless a word tells them apart. Several may be ranks.
    if place == (None, None) and not workers:
        found = list({_labels(row, words=True): row for row in reversed(found)}.values())
    found += {_labels(row, words=False): row for row in rows}.values()
    chosen = set(map(id, found))
    return [row for row in rows if id(row) in chosen]


def _labels(row: Row, words: bool) -> tuple[tuple[str, float | str], ...]:
    """A row's worker and split and, with `words`, its other texts."""
    return tuple(
        (key, value)
        for key, value in row.items()
        if _is_worker(key, value) or _is_split(key, value) or (words and isinstance(value, str))
    )


def _check_agreement(name: str, rivals: Sequence[Row], column: str) -> None:
    if len(different := list(dict.fromkeys(f"{row[column]:g}" for row in rivals))) == 1:
        return
    labels = Counter(label for row in rivals for label in _labels(row, words=True))
    apart = sorted((label for label in labels if labels[label] == 1), key=lambda label: label[1] != "test")
    choices = [f"`where: {{{key}: {show(value).removesuffix('.0')}}}`" for key, value in apart[:1]]
    shown = listed(different if len(different) < 5 else [*different[:3], "others"])
    raise ValueError(
        f"it ends with several values ({shown}), as when ranks, splits, folds or batches each report one. "
        f"Say which counts, by adding {listed([*choices, '`take: last`', '`take: mean`'], 'or')} to `{name}` "
        "under `metrics`."
    )


def _place(row: Row) -> tuple[float | None, float | None]:
    """A row's epoch and step."""
    found: dict[bool, float] = {}
    for key, value in row.items():
        if (word := key.rpartition(".")[2].lower()) == "epoch" or word in STEPS:
            number = logs.as_number(value.partition("/")[0]) if isinstance(value, str) else value  # "3/10"
            if isinstance(number, float) and 0 <= number < math.inf:
                found.setdefault(word == "epoch", number)
    return found.get(True), found.get(False)


def epoch_of(row: Row) -> float | None:
    return _place(row)[0]


def curve(rows: Iterable[Row], values: Sequence[float]) -> Curve:
    """Values against their epochs or else their steps, if those only go forward, and else in order."""
    places = [_place(row) for row in rows]
    for index, axis in enumerate(("epoch", "step")):
        points = [(x, y) for place, y in zip(places, values, strict=True) if (x := place[index]) is not None]
        if len(points) > 1 and (xs := [x for x, _ in points]) == sorted(xs) and xs[0] < xs[-1]:
            return Curve(axis, points)  # type: ignore[arg-type]
    return Curve("report", [(float(number), value) for number, value in enumerate(values, 1)])
