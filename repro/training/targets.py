"""`stop_at`: ending a cell once it reaches an accuracy, or before it passes an energy."""

from collections.abc import Collection
from typing import Any

from repro.errors import InputError
from repro.study.settings import Settings, StopAt
from repro.training.checkpoint import History
from repro.training.metering import total_joules


def check(target: StopAt | None, splits: Collection[str]) -> None:
    if target and target.accuracy and "validation" not in splits:
        raise InputError(
            "stop_at chooses on validation accuracy, and this cell has no validation images. "
            "Set validation_fraction, or give the folder a val/ beside its test/."
        )


def met(target: StopAt | None, history: History) -> str | None:
    """Which target ends the training after the epochs so far: "accuracy", "energy" or neither."""
    if not target or not history.epochs:
        return None
    last = history.epochs[-1]
    if target.accuracy and last["validation_accuracy"] >= target.accuracy:
        return "accuracy"
    if target.energy:
        spent = total_joules(history.energy)
        if spent is None:
            raise InputError(
                "stop_at cannot keep to an energy, since part of this cell's is unknown. See `repro doctor`."
            )
        latest = [
            row for row in history.energy if row["epoch"] == last["epoch"] and row["phase"] != "startup"
        ]
        if spent + (total_joules(latest) or 0) > target.energy:
            return "energy"
    return None


def outcome(settings: Settings, history: History) -> dict[str, Any]:
    """What an attempt records of its target, once training has ended."""
    reached, epochs = met(settings.stop_at, history), len(history.epochs)
    if reached == "accuracy":
        joules = total_joules(history.energy)
        return {"stopped_by": reached, "epochs_to_target": epochs, "joules_to_target": joules}
    return {"stopped_by": reached if epochs < settings.epochs else None}
