"""Checks as a listing to read, and as records for JSON."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from repro.analysis.tables.schema import describe
from repro.analysis.verdicts.checks import Check, Verdict
from repro.render.grid import Grid, one_line
from repro.render.terminal import as_text
from repro.study.values import show

CONTRADICTED = "audit: fail. The paper's own tables contradict it, so it does not decide the exit status."


def check_record(check: Check) -> dict[str, Any]:
    subject = {"table": check.table} if check.claim is None else {"claim": check.claim}
    names = ["key", "column", "reference", "measured", "tolerance", "verdict", "reason"]
    names += ["text", "section"] if check.claim is not None else []
    names += ["audit", "decides"] if check.audit else []
    return {"study": check.study} | subject | {name: getattr(check, name) for name in names}


def tally(checks: Sequence[Check]) -> str:
    if not checks:
        return "No checks: nothing here has a reference or a claim."
    counts = Counter(check.verdict for check in checks if check.decides)
    text = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict)
    if aside := sum(not check.decides for check in checks):
        text += f"; and {aside} that the paper's own tables contradict"
    return f"{len(checks)} checks: {text}."


def _value(value: float | bool | None) -> str:
    if isinstance(value, float) and 1e5 <= abs(value) < 1e15:  # a count, which 5 digits would hide
        return f"{value:.0f}"
    return "-" if value is None else f"{value:.5g}" if isinstance(value, float) else show(value)


def _table(name: str, checks: list[Check]) -> str:
    """What a reason says after its first clause is the same for most rows, so it becomes a numbered note."""
    notes: dict[str, int] = {}
    rows = []
    for check in checks:
        reason, _, rest = check.reason.partition("; ")
        if rest:
            reason += f" [{notes.setdefault(rest, len(notes) + 1)}]"
        row = describe(check.key) or "all rows"
        rows.append(
            [check.verdict, row, str(check.column), _value(check.reference), _value(check.measured), reason]
        )
    headings = [(word,) for word in ("verdict", "row", "column", "printed", "measured", "reason")]
    return as_text(
        Grid(f"Table {name}", list(headings), rows, 6, [f"[{n}] {text}" for text, n in notes.items()])
    )


def _claim(check: Check, found: str) -> str:
    section = f" ({check.section})" if check.section else ""
    numbers = f"claimed {_value(check.reference)}, {found} {_value(check.measured)}: "
    details = [str(check.text), (numbers if check.column == "value" else "") + check.reason]
    details += [] if check.decides else [CONTRADICTED]
    head = f"{check.verdict:<16}{one_line(f'{check.claim}{section}')}"
    return "\n".join([head, *(" " * 16 + one_line(line) for line in details)])


def listing(heading: str, checks: Sequence[Check], found: str) -> str:
    """`found` is the word for the numbers that a claim's are set beside: measured, or recomputed."""
    blocks = [f"# {one_line(heading)}"]
    for table, group in groupby(checks, lambda check: check.table):
        if table is None:
            blocks.append("\n".join(["Claims", *(_claim(check, found) for check in group)]))
        else:
            blocks.append(_table(table, list(group)))
    return "\n\n".join([*blocks, tally(checks)])
