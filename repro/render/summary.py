"""What `verify`, `audit` and `tables` print, and `run` when it ends: findings first, and the rest folded."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from repro.english import count, listed
from repro.render.grid import Field, Grid
from repro.render.hints import command, run_commands
from repro.render.layout import is_unrun, lay_out, without_unrun
from repro.render.listing import (
    FINDINGS,
    KIND_NAMES,
    Judged,
    alternatives_grid,
    claim_grids,
    headline,
    open_choices,
    scorecard_grid,
    uncounted,
    value_grids,
    verified_scorecard,
)
from repro.render.terminal import Block, Paragraph, show
from repro.render.wording import brief
from repro.results import Results
from repro.tables.records import selected_rows
from repro.tables.values import TableValues
from repro.verdicts.checks import JUDGED, Check, Verdict
from repro.verdicts.scorecard import Scorecard, combined, counted, scorecard

FEW_CHECKS = 10
FEW_ROWS = 10
MOST_REASONS = 4


@dataclass(frozen=True)
class Verified:
    """A study's checks, with their count and what is printed of them."""

    checks: list[Check]
    card: Scorecard
    blocks: list[Block]


def verified(results: Results, checks: list[Check], only: Sequence[str], everything: bool) -> Verified:
    """What failed, and then a line for each other verdict."""
    findings = [check for check in checks if check.verdict in FINDINGS and not check.repeats]
    findings.sort(key=lambda check: (not check.decides, check.verdict))
    study, shown = results.plan.study, checks if everything else findings
    blocks: list[Block] = [Field(results.plan.heading, "title")]
    for grid in (*value_grids(study, shown), *claim_grids(study, shown, "measured")):
        blocks += [grid, ""]
    blocks += [*_folded(results, counted(checks), only), *notices(results)]
    if not results.plan.cells:
        blocks.append(
            Paragraph(f"This study has no experiments. `{command(results, 'audit')}` checks its claims.")
        )
    elif everything or any(table.out_of_scope for table in results.lineage.tables.values()):
        blocks += (Paragraph(sentence, "note") for sentence in results.unchecked())
    return Verified(checks, verified_scorecard(results, checks, bool(only)), [*blocks, ""])


def verification(studies: Sequence[Verified], everything: bool, lists_all: str = "--all") -> Iterator[Block]:
    """Each study's findings, with those that have a failure first, and then one scorecard."""
    for study in sorted(studies, key=lambda study: not study.card.total[Verdict.FAIL]):
        yield from study.blocks
    card = combined(study.card for study in studies)
    if card.total:
        yield scorecard_grid(card)
    else:
        yield from (Paragraph(sentence, "note") for sentence in uncounted(card))
    more = f" Use {lists_all} to list them." if card.total and not everything else ""
    yield from map(Paragraph, open_choices([check for study in studies for check in study.checks]))
    yield Paragraph(f"{headline(card)}.{more}", "title")


def withheld_logs(results: Results) -> list[list[str]]:
    """The lines of each withheld metric's message that ends with a log, for the first cell that has it."""
    found: dict[tuple[str, str], list[str]] = {}
    for cell in results.plan.cells:
        if cell.command and cell.id in results.attempts:
            for message in set(results.tables.measurements.numbers(cell.id).withheld.values()):
                if "\n" in message:
                    found.setdefault((cell.experiments[0], brief(message)), []).append(message)
    return [
        (f"In {count(len(messages), 'cell')}, " * (len(messages) > 1) + messages[0]).splitlines()
        for _, messages in sorted(found.items())
    ]


def notices(results: Results) -> Iterator[Block]:
    """Those of the plan were logged when it was opened."""
    for sentence, *log in withheld_logs(results):
        yield from (Paragraph(sentence), *(Paragraph(line, "note", 4) for line in log))
    yield from (Paragraph(text, "note") for text in results.notices if text not in results.plan.notices)


def _folded(results: Results, checks: Sequence[Check], only: Sequence[str]) -> Iterator[Block]:
    """A line for each verdict that is no finding, with the reason why, and the command that settles it."""
    rows: list[list[str | Field]] = []
    if passed := Counter(check.kind for check in checks if check.verdict == Verdict.PASS):
        names = {KIND_NAMES.get(kind, kind): number for kind, number in passed.most_common()}
        kinds = listed(f"{name} ({number})" if len(names) > 1 else name for name, number in names.items())
        rows.append([Field("pass", "pass"), f"{count(passed.total(), 'check')} of {kinds}"])
    for verdict in (Verdict.STALE, Verdict.NOT_COMPARABLE, Verdict.NOT_RUN):
        own = [check for check in checks if check.verdict == verdict]
        rows += [[Field(verdict, verdict), line] for line in _reasons(results, own)]
    if rows:
        yield Grid("", ["", ""], rows, 1, prose=True, fit=True)
    yield from (Field(hint, "command") for hint in run_commands(results, checks, only))


def _reasons(results: Results, checks: Sequence[Check]) -> list[str]:
    """The checks that wait for training in one line, and the others in a line for each reason."""
    finished = results.attempts.keys()
    waiting = [c for c in checks if c.verdict == Verdict.NOT_RUN and not c.cells <= finished]
    lines = []
    if waiting:
        cells = frozenset().union(*(check.cells for check in waiting)) - finished
        lines.append(f"{count(len(waiting), 'check')}, waiting for {count(len(cells), 'cell')}")
    skipped = set(map(id, waiting))
    reasons = Counter(
        brief(c.reason).partition("; ")[0] for c in checks if id(c) not in skipped
    ).most_common()
    lines += [f"{count(number, 'check')}: {reason}" for reason, number in reasons[:MOST_REASONS]]
    if rest := sum(number for _, number in reasons[MOST_REASONS:]):
        lines.append(f"{count(rest, 'check')}, for other reasons")
    return lines


def audit_findings(judged: Judged, everything: bool = False) -> Iterator[Block]:
    """Each paper's contradictions, then its observations, then its count."""
    for results, checks in judged:
        card = scorecard(checks)
        findings = [check for check in checks if check.verdict in FINDINGS]
        yield Field(results.plan.heading, "title")
        yield from claim_grids(
            results.plan.study,
            [c for c in checks if not c.observation] if everything else findings,
            "recomputed",
        )
        if observations := [check for check in checks if check.observation]:
            yield Paragraph(
                "These try a claim on numbers that it was not made about, so they are not counted:"
            )
            yield from claim_grids(results.plan.study, observations, "recomputed")
        yield from (Paragraph(f"{headline(card, audit=True)}.", "title"), "")
    card = scorecard(check for _, checks in judged for check in checks)
    more = "Use --all to list them." if card.total and not everything else ""
    if len(judged) > 1:
        yield Paragraph(
            f"{count(len(judged), 'study', 'studies')}. {headline(card, audit=True)}. {more}", "title"
        )
    else:
        yield Paragraph(more, "note")


def chosen_tables(results: Results, names: Sequence[str] = (), only: Sequence[str] = ()) -> list[TableValues]:
    """The named tables, or else those that are shown unasked, with the rows that the selected cells feed."""
    selected = {cell.id for cell in results.plan.select(only)} if only else None
    wanted = [
        name
        for name in results.lineage.tables
        if (name in names if names else results.listed(name, selected))
    ]
    return [
        replace(values, rows=rows)
        for values in map(results.shown, wanted)
        if (rows := selected_rows(values, selected))
    ]


def table_grid(
    results: Results, values: TableValues, for_paper: bool = False, measured_only: bool = False
) -> Grid:
    """Its title begins with the study's, but in a paper only where options changed the study."""
    plan = results.plan
    grid = lay_out(values, measured_only=measured_only, for_paper=for_paper)
    title = grid.title if for_paper and plan.heading == plan.study.name else f"{plan.heading}: {grid.title}"
    return replace(grid, title=title, label=f"{plan.heading} {grid.label}")


def alternatives_grids(results: Results) -> list[Grid]:
    """What each open choice does, once some value has been measured both ways."""
    found = results.alternatives()
    title = f"{results.plan.heading}: Other readings of what the paper leaves open"
    return [alternatives_grid(title, found)] if any(one.values for one in found) else []


def tidy_tables(
    results: Results, tables: Sequence[TableValues], measured_only: bool = False
) -> Iterator[Block]:
    """The tables in which something has been run, the notes that they all share, and a line for the rest."""
    waiting = [values.table.name for values in tables if is_unrun(values)]
    grids, left_out = [], f"Not run (see `{command(results, 'tables', '--all')}`)"
    for values in (values for values in tables if values.table.name not in waiting):
        grid = table_grid(results, values, measured_only=measured_only)
        is_long = len(values.rows) > FEW_ROWS and results.plan.cells
        grids.append(without_unrun(grid, left_out) if is_long else grid)
    shared = (
        [note for note in grids[0].notes if all(note in grid.notes for grid in grids)] if grids[1:] else []
    )
    for grid in grids:
        yield from (replace(grid, notes=[note for note in grid.notes if note not in shared]), "")
    yield from (Paragraph(note, "note") for note in shared)
    if waiting:
        yield Paragraph(f"{left_out}: {', '.join(waiting)}.", "note")


def show_results(results: Results, only: Sequence[str] = ()) -> None:
    """Print the tables that the selected cells feed, the verdicts on them, and what to try next."""
    blocks = list(tidy_tables(results, chosen_tables(results, only=only)))
    if checks := results.verify(only):
        if blocks and blocks[-1]:
            blocks.append("")
        few = len(checks) <= FEW_CHECKS and any(check.verdict in JUDGED for check in checks)
        blocks += verification(
            [verified(results, checks, only, few)], few, f"`{command(results, 'verify', '--all', only=only)}`"
        )
    else:
        blocks += notices(results)
    if steps := results.plan.study.next_steps:
        rows = [[Field(command, "command"), Field(purpose)] for command, purpose in steps.items()]
        blocks += ["", Grid("What to try next", ["", ""], rows, 2)]
    show(*blocks)
