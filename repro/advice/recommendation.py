"""The recommendation for one data set and machine, and its record for JSON."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

from repro.advice.candidates import Candidate, Grounds
from repro.advice.constraints import Constraints
from repro.advice.ranking import BreakEven, Quantity, break_even, closest, may_be_better, ranked, within_noise
from repro.errors import InputError
from repro.study.plan import Plan

RUNNERS_UP = 4


@dataclass
class Recommendation:
    """The ranking of candidates that share their grounds."""

    plan: Plan
    candidates: Sequence[Candidate]
    constraints: Constraints
    label_cost: tuple[Fraction, Fraction] | None  # watts and seconds
    study_arguments: Sequence[str]  # what names this study and its results in a command; none if it cannot

    def __post_init__(self) -> None:
        self.grounds: Grounds = self.candidates[0].grounds
        self.printed = "printed" in self.candidates[0].basis
        if len(self.candidates) > 1:
            # A smaller held-out split is part of a larger one.
            scored_images = max(one.scored_images or 0 for one in self.candidates)
            self.constraints = replace(self.constraints, choice_labels=scored_images)
        self.has_labels = any(map(self.constraints.labels, self.candidates))
        if not self.grounds.in_joules and self.constraints.label_joules and self.has_labels:
            raise InputError(
                "The paper prints its energy with no unit, so the joules of labels cannot be added to it. "
                "Give --label-watts 0, or leave out --printed."
            )
        self.ranking = ranked(self.candidates, self.constraints)
        self.shown = self.ranking[: 1 + RUNNERS_UP] or [closest(self.candidates, self.constraints)]
        self.exportable = next((one for one in self.ranking if one.kind != "knn"), None)
        self.may_be_better = may_be_better(self.candidates, self.constraints)

    @cached_property
    def label_break_evens(self) -> dict[str, BreakEven | None]:
        return self._break_evens("label_joules", "cheaper", "dearer", self.grounds.in_joules)

    @cached_property
    def inference_break_evens(self) -> dict[str, BreakEven | None]:
        points = self._break_evens("inferences", "fewer", "more", bool(self.constraints.inferences))
        return {side: point if point and point.at else None for side, point in points.items()}

    def _break_evens(
        self, quantity: Quantity, lower: str, higher: str, applies: bool
    ) -> dict[str, BreakEven | None]:
        return {
            side: break_even(self.candidates, self.constraints, quantity, side == higher) if applies else None
            for side in (lower, higher)
        }

    def within_noise(self, candidate: Candidate) -> bool | None:
        """Whether a runner-up is within the seeds' noise of the best."""
        if not any(candidate is one for one in self.shown[1:]):
            return None
        return within_noise(self.shown[0], candidate, self.constraints)

    @property
    def export_command(self) -> str | None:
        """For the best candidate that has a classifier to ship. It names the first seed, not the luckiest."""
        if not self.exportable or not self.study_arguments:
            return None
        cell = self.exportable.cells[0]
        words = ["repro", "export", *self.study_arguments, "--only", f"cell_id={cell.id}"]
        if all(self.plan.study.experiments[name].optional for name in cell.experiments):
            words += ["--only", f"experiment={cell.experiments[0]}"]
        return shlex.join([*words, "--evaluation", self.exportable.evaluation, "--out", "model.onnx"])


def as_record(found: Recommendation) -> dict[str, Any]:
    def described(one: Candidate | None, priced: Constraints = found.constraints) -> dict[str, Any] | None:
        if one is None:
            return None
        return {
            "method": one.settings["method"] if one.settings["epochs"] else "none",
            **{name: one.settings[name] for name in ("backbone", "fraction")},
            "epochs": one.epochs,
            "label_fraction": one.label_share,
            "other_settings": one.extras,
            "evaluation": one.evaluation,
            "kind": one.kind,
            "accuracy": one.accuracy,
            "validation_accuracy": one.validation,
            "seeds": one.seeds,
            "interval": one.interval,
            "within_noise": found.within_noise(one),
            "labels": priced.labels(one),
            "knn_labels": one.total_labels if one.kind == "knn" else 0,
            "training_energy": float(one.training),
            "adaptation_energy": float(one.adaptation),
            "labelling_energy": float(priced.labelling(one)),
            "inference_energy": float(priced.use(one)),
            "total_energy": float(priced.total(one)),
            "energy_at_most": one.upper_bound,
            "inference": one.inference and asdict(one.inference) | {"joules": float(one.inference.joules)},
            "peak_training_bytes": one.peak_bytes,
            "energy_basis": one.basis,
            "assumptions": one.assumptions,
            "caveats": one.caveats,
            "cells": [cell.id for cell in one.cells],
        }

    def flips(quantity: Quantity, points: dict[str, BreakEven | None]) -> dict[str, Any]:
        return {
            side: point and {quantity: float(point.at), "to": described(point.to, point.constraints)}
            for side, point in points.items()
        }

    grounds, constraints = found.grounds, found.constraints
    first, *others = map(described, found.shown)
    return {
        "study": found.plan.heading,
        "source": "printed" if found.printed else "runs",
        **{
            key: getattr(grounds, key)
            for key in ("dataset", "hardware", "pipeline", "meters", "conditions", "chosen_on")
        },
        "energy_unit": "J" if grounds.in_joules else None,
        "budget": None if constraints.budget is None else float(constraints.budget),
        "target_accuracy": constraints.target,
        "memory_bytes": constraints.memory,
        "label_joules": float(constraints.label_joules),
        "counts_knn_labels": constraints.all_labels,
        "choice_labels": constraints.choice_labels,
        "inferences": int(constraints.inferences),
        "compared": len(found.candidates),
        "best": first if found.ranking else None,
        "runners_up": others,
        "closest": None if found.ranking else first,
        "may_be_better": list(map(described, found.may_be_better)),
        "flips": flips("label_joules", found.label_break_evens),
        "inference_flips": flips("inferences", found.inference_break_evens),
        "export": found.export_command,
    }
