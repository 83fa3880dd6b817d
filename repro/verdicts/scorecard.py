"""The one count of verdicts, which the terminal, the JSON and the report all give."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from repro.verdicts.checks import JUDGED, Check, Verdict

KINDS = ("accuracy", "energy", "geometry", "parameters", "claims", "other")
COUNTED = (*JUDGED, Verdict.STALE, Verdict.NOT_COMPARABLE, Verdict.NOT_RUN)


@dataclass(frozen=True)
class Scorecard:
    """Verdicts by kind of evidence.

    card = scorecard(repro.load("fama2025", published=True).verify())
    card.total["pass"], card.kinds["accuracy"]["fail"]
    """

    kinds: dict[str, Counter[Verdict]]
    repeats: int
    """Checks of a value that an earlier table prints too. They are not counted again."""
    contradicted: int
    """Claims that the paper's own tables contradict. A faithful run fails them, so they are not counted."""
    observations: int

    @property
    def total(self) -> Counter[Verdict]:
        return sum(self.kinds.values(), Counter())

    @property
    def energy_unchecked(self) -> bool:
        """Whether there are printed energy values, and none has been judged."""
        return "energy" in self.kinds and not any(self.kinds["energy"][verdict] for verdict in JUDGED)

    def record(self) -> dict[str, Any]:
        def filled(counts: Counter[Verdict]) -> dict[str, int]:
            return {verdict.value: counts[verdict] for verdict in COUNTED}

        return {
            "total": filled(self.total),
            "kinds": {kind: filled(counts) for kind, counts in self.kinds.items()},
            "repeats": self.repeats,
            "contradicted": self.contradicted,
            "observations": self.observations,
        }


def combined(cards: Iterable[Scorecard]) -> Scorecard:
    cards = list(cards)
    kinds = {
        kind: sum((card.kinds.get(kind, Counter()) for card in cards), Counter[Verdict]()) for kind in KINDS
    }
    return Scorecard(
        {kind: counts for kind, counts in kinds.items() if counts},
        repeats=sum(card.repeats for card in cards),
        contradicted=sum(card.contradicted for card in cards),
        observations=sum(card.observations for card in cards),
    )


def counted(checks: Iterable[Check]) -> list[Check]:
    """The checks that are each one piece of evidence."""
    return [check for check in checks if check.decides and not check.repeats]


def scorecard(checks: Iterable[Check]) -> Scorecard:
    checks = list(checks)
    kinds: dict[str, Counter[Verdict]] = {}
    for check in sorted(counted(checks), key=lambda check: KINDS.index(check.kind)):
        kinds.setdefault(check.kind, Counter())[check.verdict] += 1
    return Scorecard(
        kinds,
        repeats=sum(check.decides and check.repeats for check in checks),
        contradicted=sum(not check.decides and not check.observation for check in checks),
        observations=sum(check.observation for check in checks),
    )
