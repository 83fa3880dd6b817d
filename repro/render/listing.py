"""Checks as grids to read, and as records for JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from repro.english import count, listed
from repro.render.grid import Field, Grid
from repro.render.layout import is_rank
from repro.render.wording import brief, noise, phrase, seeds_note
from repro.results import Results
from repro.study.model import Study
from repro.study.values import show
from repro.verdicts.checks import Check, Verdict
from repro.verdicts.readings import Alternative
from repro.verdicts.scorecard import COUNTED, Scorecard, counted, scorecard

Judged = Sequence[tuple[Results, Sequence[Check]]]

FINDINGS = (Verdict.FAIL, Verdict.INCONCLUSIVE)
SHORT_REMARK = 30
KIND_NAMES = {"parameters": "parameter counts", "other": "other values"}
# What is said of one check with each verdict, and of several.
OUTCOMES = {
    Verdict.PASS: ("passed", "passed"),
    Verdict.FAIL: ("failed", "failed"),
    Verdict.INCONCLUSIVE: ("is inconclusive", "are inconclusive"),
    Verdict.STALE: ("is stale", "are stale"),
    Verdict.NOT_COMPARABLE: ("is not comparable", "are not comparable"),
    Verdict.NOT_RUN: ("has not been run", "have not been run"),
}
AUDIT_OUTCOMES = {
    Verdict.PASS: ("follows from the printed numbers", "follow from the printed numbers"),
    Verdict.FAIL: ("is contradicted", "are contradicted"),
    Verdict.INCONCLUSIVE: ("is inconclusive", "are inconclusive"),
    Verdict.NOT_COMPARABLE: ("is not comparable", "are not comparable"),
    Verdict.NOT_RUN: ("cannot be recomputed", "cannot be recomputed"),
}
# The headings of the paper's number and of ours, for each quantity that a table's check compares.
HEADINGS = {
    "value": ("printed", "measured"),
    "ratio": ("paper's ratio", "our ratio"),
    "rank": ("needed", "rank correlation"),
}


def check_record(check: Check) -> dict[str, Any]:
    subject = {"table": check.table} if check.claim is None else {"claim": check.claim}
    names = ["key", "column", "reference", "measured", "tolerance", "verdict", "reason"]
    names += ["seeds", "interval", "kind", "repeats"]
    if check.claim is not None:
        names += ["text", "section"]
    if check.alternative:
        names.append("alternative")
    if check.audit:
        names += ["audit", "decides"]
    return {"study": check.study} | subject | {name: getattr(check, name) for name in names}


def as_record(checks: Sequence[Check], card: Scorecard) -> dict[str, Any]:
    return {"checks": list(map(check_record, checks)), "scorecard": card.record()}


def verified_scorecard(results: Results, checks: Sequence[Check], selection: bool = False) -> Scorecard:
    """A whole study has as many contradicted claims as `audit` finds, though `verify` skips some of them."""
    card, claims = scorecard(checks), results.plan.study.claims
    audit = results.audit() if checks and not selection else []
    skipped = sum(check.verdict == Verdict.FAIL and claims[str(check.claim)].audit_only for check in audit)
    return replace(card, contradicted=card.contradicted + skipped)


def open_choices(checks: Sequence[Check]) -> list[str]:
    """Sentences on the misses that may be no fault of the paper's."""
    sentences, checks = [], counted(checks)
    if failures := sum(c.verdict == Verdict.FAIL and c.unmeasured_reading for c in checks):
        sentences.append(
            f"{count(failures, 'failure')} may come from a choice that the paper leaves open, "
            "whose other reading was not measured."
        )
    if excused := sum(bool(check.alternative) for check in checks):
        sentences.append(
            f"{count(excused, 'inconclusive check')} would pass under another reading of the paper."
        )
    return sentences


def alternative_records(alternatives: Sequence[Alternative]) -> list[dict[str, Any]]:
    return list(map(asdict, alternatives))


def alternatives_grid(title: str, alternatives: Sequence[Alternative]) -> Grid:
    """A row for each other reading of a choice, beside the one that is judged."""
    rows = [
        [one.choice, one.name, f"{one.values}"]
        + [f"{within}" if one.values else "" for within in (one.within_as_judged, one.within)]
        + ["" if miss is None else f"{miss:.2f}" for miss in (one.mean_miss_as_judged, one.mean_miss)]
        for one in alternatives
    ]
    headings = [("", "choice"), ("", "other reading"), ("", "values")]
    headings += [(over, side) for over in ("within tolerance", "mean miss") for side in ("judged", "other")]
    notes = [
        "The values are those that were measured both ways. A miss is a value's distance from the printed "
        "one, as a multiple of its tolerance.",
        *dict.fromkeys(f"{one.choice}, as judged: {one.judged.rstrip('.')}." for one in alternatives),
    ]
    return Grid(title, headings, rows, 2, notes, fit=True, label="alternatives")


def figure(value: float | bool | None) -> str:
    if not isinstance(value, float):
        return "" if value is None else show(value)
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"  # 5 digits would hide a count


def quantity(check: Check) -> str:
    if is_rank(check):
        return "rank"
    return "ratio" if "ratio_to" in (check.tolerance or {}) else "value"


def subject(study: Study, check: Check) -> str:
    """What a table's check is about, such as "accuracy of SimCLR, ResNet-18, 20% data"."""
    row = phrase(study.tables[str(check.table)].labels, check.key.items())
    return f"{check.column} of {row}" if row else str(check.column)


class Footnotes:
    """What a reason says after its first clause is the same for many checks, so it is said once."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def shorten(self, reason: str) -> str:
        first, _, rest = brief(reason).partition("; ")
        if len(rest) <= SHORT_REMARK:
            return brief(reason)
        return f"{first} [{self._numbers.setdefault(rest, len(self._numbers) + 1)}]"

    def lines(self) -> list[str]:
        return [f"[{number}] {text}" for text, number in self._numbers.items()]


def value_grids(study: Study, checks: Sequence[Check]) -> Iterator[Grid]:
    """The checks of printed values. Ratios and ranks have grids of their own, as neither is printed."""
    for name, (theirs, ours) in HEADINGS.items():
        own = [check for check in checks if check.table and quantity(check) == name]
        if not own:
            continue
        footnotes, several_seeds = Footnotes(), any((check.seeds or 0) > 1 for check in own)
        rows: list[list[str | Field]] = [
            [
                Field(check.verdict, check.verdict),
                f"{check.table}: {subject(study, check)}" + (" (repeated)" if check.repeats else ""),
                figure(check.tolerance["rank"] if check.tolerance and name == "rank" else check.reference),
                Field(
                    figure(check.measured), aside=noise(check.seeds, check.interval) if several_seeds else ""
                ),
                footnotes.shorten(check.reason.replace("; one seed", "")),  # the grid says that
            ]
            for check in own
        ]
        notes = [*footnotes.lines(), *seeds_note(check.seeds for check in own)]
        yield Grid("", ["verdict", "value", theirs, ours, "reason"], rows, 2, notes, prose=True, fit=True)


def finding(check: Check, found: str) -> str:
    """A claim's numbers. `found` is the word for ours: measured, or recomputed."""
    if check.column != "value":
        return ""
    spread = noise(check.seeds, check.interval) if (check.seeds or 0) > 1 else ""
    if check.measured is None:
        return f"claimed {figure(check.reference)}"
    return f"claimed {figure(check.reference)}, {found} {figure(check.measured)} {spread}".strip()


def likely_cause(study: Study, check: Check) -> str | None:
    """What the study says may explain a claim's miss."""
    return study.claims[str(check.claim)].if_missed if check.verdict in FINDINGS else None


def claim_grids(study: Study, checks: Sequence[Check], found: str) -> Iterator[Grid]:
    rows, footnotes = list[list[str | Field]](), Footnotes()
    for check in checks:
        if check.claim is not None:
            section = f" ({check.section})" if check.section else ""
            rows.append([Field(check.verdict, check.verdict), f"{check.claim}{section}: {check.text}"])
            outcome = ": ".join(filter(None, [finding(check, found), footnotes.shorten(check.reason)]))
            if check.column != "value" and (check.seeds or 0) > 1:
                outcome += f"; {check.seeds} seeds"
            if check.audit == Verdict.FAIL:
                outcome += ". Not counted: the paper's own tables contradict it."
            if outcome != "holds":
                rows.append(["", Field(outcome, "note")])
            if cause := likely_cause(study, check):
                rows.append(["", Field(f"What may explain it: {cause}", "note")])
    if rows:
        yield Grid("", ["", ""], rows, 1, footnotes.lines(), prose=True, fit=True)


def headline(card: Scorecard, audit: bool = False) -> str:
    """The whole count in one sentence, such as "Of 9 checks, 6 passed, 1 failed and 2 have not been run"."""
    total, (noun, outcomes) = card.total, ("claim", AUDIT_OUTCOMES) if audit else ("check", OUTCOMES)
    if not total:
        return "There is no claim to judge" if audit else "There is no check to make"
    parts = [(total[v], one if total[v] == 1 else many) for v, (one, many) in outcomes.items() if total[v]]
    if len(parts) == 1:
        number, outcome = parts[0]
        whole = {1: f"The one {noun}", 2: f"Both {noun}s"}.get(number, f"All {count(number, noun)}")
        return f"{whole} {outcome}"
    return f"Of {count(total.total(), noun)}, {listed(f'{n:,} {outcome}' for n, outcome in parts)}"


def uncounted(card: Scorecard) -> list[str]:
    """Sentences on what the count leaves out."""
    sentences = ["No energy value has been checked."] if card.energy_unchecked else []
    left_out = []
    if card.repeats:
        left_out.append(f"{count(card.repeats, 'value')} printed a second time")
    if card.contradicted:
        left_out.append(f"{count(card.contradicted, 'claim')} that the paper's own tables contradict")
    if card.observations:
        left_out.append(count(card.observations, "observation"))
    return [*sentences, f"Not counted: {listed(left_out)}."] if left_out else sentences


def scorecard_grid(card: Scorecard) -> Grid:
    verdicts = [v for v in COUNTED if card.total[v] or v in (Verdict.PASS, Verdict.FAIL)]
    lines = {KIND_NAMES.get(kind, kind): counts for kind, counts in card.kinds.items()}
    if len(lines) > 1:
        lines["all"] = card.total
    rows: list[list[str | Field]] = [
        [name, *(Field(f"{counts[v]:,}", v if counts[v] else "absent") for v in verdicts)]
        for name, counts in lines.items()
    ]
    return Grid("Scorecard", ["evidence", *verdicts], rows, 1, uncounted(card))
