"""What an attempt's energy rows add up to, and how they were metered."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from repro.store.attempts import Attempt
from repro.store.parquet import SCHEMAS, DamagedError
from repro.study.digests import digest_of
from repro.tables.database import ROWS_IN_A_BATCH, Database

# 50 updates of the slowest counter, which keeps the error at the windows' ends within 2%.
LEAST_POOLED_SECONDS = 5.0
# A `board` row already contains the GPU, CPU and RAM.
_BOARDS = "SELECT cell_id FROM incoming WHERE component = 'board'"
WITH_IN_TOTAL = f"SELECT *, component = 'board' OR cell_id NOT IN ({_BOARDS}) AS in_total FROM incoming"
METERED = "phase IN ('train', 'eval')"
_STEADY = "phase = 'train' AND NOT warmup"
_STEADY_EVAL = "phase = 'eval' AND NOT warmup"
_STEADY_EPOCHS = f"nullif(count(DISTINCT epoch) FILTER ({_STEADY}), 0)"


def _joules(rows: str, if_none: str = "NULL") -> str:
    """NULL if a part is unknown, or if the cell was resumed on other hardware."""
    known = f"count(*) FILTER (({rows}) AND joules IS NULL) = 0 AND count(DISTINCT hardware) <= 1"
    return f"if({known}, coalesce(sum(joules) FILTER ({rows}), {if_none}), NULL)"


def _an_epoch(rows: str) -> str:
    return f"{_joules(rows, '0')} / {_STEADY_EPOCHS}"


def _seconds_an_epoch(rows: str) -> str:
    return f"coalesce(sum(seconds) FILTER ({rows} AND component = 'cpu'), 0) / {_STEADY_EPOCHS}"


# Means over the epochs that follow the warm-up.
STEADY_TOTALS = {
    "epoch_joules": _an_epoch(f"{_STEADY} AND in_total"),
    **{
        f"epoch_{part}_joules": _an_epoch(f"{_STEADY} AND component = '{part}'")
        for part in ("gpu", "cpu", "ram")
    },
    "epoch_seconds": _seconds_an_epoch(_STEADY),
    "epoch_eval_joules": _an_epoch(f"{_STEADY_EVAL} AND in_total"),
    "epoch_eval_gpu_joules": _an_epoch(f"{_STEADY_EVAL} AND component = 'gpu'"),
    "epoch_eval_seconds": _seconds_an_epoch(_STEADY_EVAL),
}
TOTALS = STEADY_TOTALS | {
    "total_joules": _joules("in_total"),
    "train_joules": _joules("in_total AND phase = 'train'"),
    "eval_joules": _joules("in_total AND phase = 'eval'"),
    "last_eval_joules": _joules("in_total AND phase = 'eval' AND epoch = last_epoch"),
    "gpu_joules": _joules("component = 'gpu'"),
    "total_seconds": "sum(seconds) FILTER (component = 'cpu')",
}
FLAGS = {"energy_measured": "bool_and(measured) FILTER (in_total)", "energy_shared": "bool_or(shared)"}

_COUNTED = f"{METERED} AND (in_total OR component = 'gpu')"
_METERING = {
    "hardware": f"list(DISTINCT coalesce(hardware, 'unknown hardware')) FILTER ({_COUNTED})",
    "sources": f"list(DISTINCT (component, source, measured)) FILTER ({_COUNTED})",
    "shared": f"bool_or(shared AND NOT warmup) FILTER ({_COUNTED})",
    "shared_warmup": f"bool_or(shared AND warmup) FILTER ({_COUNTED})",
    "unknown": "bool_or(joules IS NULL)",
    "steady": f"bool_or({_STEADY})",
    # A study pools the steady epochs where there are any.
    "short": "coalesce({}, {})".format(
        *(
            f"bool_or(short) FILTER ({_COUNTED} AND {rows}) "
            f"AND sum(seconds) FILTER ({rows} AND component = 'cpu') < {LEAST_POOLED_SECONDS}"
            for rows in (_STEADY, METERED)
        )
    ),
}
_SUMMARY = TOTALS | FLAGS | _METERING
# A window function would reorder the rows, and the last digits of their sums would then vary.
_SUMMARY_SQL = (
    f"SELECT cell_id, {', '.join(_SUMMARY.values())} FROM ({WITH_IN_TOTAL}) "
    "LEFT JOIN (SELECT cell_id, max(epoch) AS last_epoch FROM incoming GROUP BY ALL) USING (cell_id) "
    "GROUP BY cell_id"
)
VERSION = digest_of(_SUMMARY_SQL)


def batches(attempts: Sequence[Attempt], view: str) -> Iterator[tuple[dict[str, Attempt], pa.Table]]:
    """The attempts' rows of a view, many attempts at a time, and no two of one cell."""
    members: dict[str, Attempt] = {}
    tables, rows = [], 0
    for attempt, following in zip(attempts, [*attempts[1:], None], strict=False):
        table = attempt.table(view)
        if not table.schema.equals(SCHEMAS[view]):
            raise DamagedError(attempt.folder / f"{view}.parquet", "it has other columns")
        members[attempt.cell_id], rows = attempt, rows + len(table)
        tables.append(table)
        if rows >= ROWS_IN_A_BATCH or following is None or following.cell_id in members:
            yield members, pa.concat_tables(tables).combine_chunks()
            members, tables, rows = {}, [], 0


def summarise(
    database: Database, attempts: Iterable[Attempt], known: Mapping[Path, dict[str, Any]]
) -> dict[Path, dict[str, Any]]:
    """The totals and the facts of the metering of each attempt that is not `known`, by its folder."""
    unread = [attempt for attempt in attempts if known.get(attempt.folder, {}).get("version") != VERSION]
    summaries = {}
    for members, table in batches(unread, "energy"):
        rows = {cell: values for cell, *values in database.run_on(table, _SUMMARY_SQL)}
        for cell, attempt in members.items():
            values = rows.get(cell, [None] * len(_SUMMARY))
            summaries[attempt.folder] = dict(zip(_SUMMARY, values, strict=True)) | {"version": VERSION}
    return summaries
