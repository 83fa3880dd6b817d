"""A finished cell's weights by part: backbone, adapter and classifier. Needs no torch."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from repro.english import listed
from repro.errors import InputError
from repro.files import atomic
from repro.store.attempts import HEADS, WEIGHTS, Attempt
from repro.store.evaluations import Missing, StoredEvaluation, evaluation_of, weights_path
from repro.store.parquet import DamagedError
from repro.study.evaluations import Classifier, Kind
from repro.study.plan import Cell
from repro.study.values import nearest

log = logging.getLogger(__name__)

WITH_CLASSIFIER = ("classifier", "linear", "finetune")
ADD_A_PROBE = (
    "Add `evaluations: {probe: {kind: linear}}` to the study, and `repro run` fits one with no new training."
)

Tensors = dict[str, np.ndarray]


@dataclass(frozen=True)
class Parts:
    tensors: Tensors  # named backbone.*, adapter.* and classifier.*
    metadata: dict[str, str]
    own_classifier: bool = False  # the method's, which a plugin may have built in any way


def _read(path: Path, alone: bool = False) -> tuple[Tensors, dict[str, str]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise DamagedError(path, error, alone) from error


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def read_parts(attempt: Attempt, evaluation: Kind | None = None) -> Parts:
    """The cell's encoder or, with an evaluation, the encoder and classifier that it scored."""
    if not (attempt.folder / WEIGHTS).exists():
        raise InputError("This cell kept no weights. Train it with --rerun --set keep_weights=true.")
    tensors, _ = _read(attempt.folder / WEIGHTS)
    settings = json.loads(attempt.settings)
    settings["image_size"] = attempt.image_size_used or settings["image_size"]
    metadata = {"cell_id": attempt.cell_id, "settings": json.dumps(settings)}
    if attempt.pixel_mean_used:
        metadata["pixel_mean"] = json.dumps(attempt.pixel_mean_used)
        metadata["pixel_std"] = json.dumps(attempt.pixel_std_used)
    if evaluation is None:
        return Parts(tensors, metadata)
    own = isinstance(evaluation, Classifier)
    path = attempt.folder / HEADS if own else weights_path(attempt, evaluation)
    more, about_images = _read(path, alone=not own)
    classifier = {name: tensor for name, tensor in more.items() if name.startswith("classifier.")}
    metadata |= about_images | {"evaluation": evaluation.model_dump_json()}
    return Parts(tensors | _under("encoder.", more) | classifier, metadata, own)


def named_classifier(attempt: Attempt, cell: Cell, digests: Mapping[str, str], name: str) -> Kind:
    """The evaluation of this name, which must have a classifier and be current."""
    if name not in cell.evaluations:
        raise InputError(
            f"--evaluation: {cell.name} has none called '{name}'. {nearest(name, cell.evaluations)}"
        )
    evaluation = cell.evaluations[name]
    if evaluation.kind not in WITH_CLASSIFIER:
        raise InputError(
            f"'{name}' is of the kind {evaluation.kind}, which fits no classifier. {ADD_A_PROBE}"
        )
    if isinstance(found := evaluation_of(attempt, cell, name, digests), Missing):
        raise InputError(f"{cell.name} cannot be exported, since {found.reason}. See `repro run`.")
    return evaluation


def default_classifier(attempt: Attempt, cell: Cell, digests: Mapping[str, str]) -> tuple[str | None, Kind]:
    """The cell's only classifier or, of several, the most accurate on validation. Test is never asked.

    The name is None for the method's own, if no evaluation scores it.
    """
    names = [name for name, evaluation in cell.evaluations.items() if evaluation.kind in WITH_CLASSIFIER]
    if len(names) > 1 and any(cell.evaluations[name].dataset for name in names):
        raise InputError(f"The classifiers {listed(names)} name data sets. Pick one with --evaluation.")
    if not names:
        heads = attempt.folder / HEADS
        if heads.exists() and _under("classifier.", _read(heads)[0]):
            return None, Classifier()
        raise InputError(f"{cell.name} has no classifier to put in a model. {ADD_A_PROBE}")
    # One that can never be computed, such as fine-tuning that diverged, is no rival to wait for.
    found = {name: evaluation_of(attempt, cell, name, digests) for name in names}
    names = [name for name in names if getattr(found[name], "state", None) != "impossible"] or names
    evaluations = {name: named_classifier(attempt, cell, digests, name) for name in names}
    if len(names) == 1:
        return names[0], evaluations[names[0]]
    accuracies = {
        name: row["value"]
        for name, stored in found.items()
        if isinstance(stored, StoredEvaluation)
        for row in stored.metrics
        if (row["split"], row["metric"]) == ("validation", "accuracy")
    }
    if not accuracies:
        raise InputError(
            f"{cell.name} has the classifiers {listed(names)}, and no validation images to choose on. "
            "Name one with --evaluation."
        )
    best = max(accuracies, key=accuracies.__getitem__)
    return best, evaluations[best]


def write_safetensors(parts: Parts, out: Path) -> list[Path]:
    """Write the backbone under its plain model's names, and any adapter and classifier beside it.

    An earlier export's adapter or classifier would load beside the new backbone, so it is removed.
    """
    written = []
    for part in ("backbone", "adapter", "classifier"):
        path = out if part == "backbone" else out.with_suffix(f".{part}{out.suffix}")
        if tensors := _under(f"{part}.", parts.tensors):
            with atomic(path) as scratch:
                scratch.write_bytes(safetensors.numpy.save(tensors, parts.metadata | {"format": "pt"}))
            written.append(path)
        elif path.exists() and "cell_id" in _read(path, alone=True)[1]:
            path.unlink()
            log.warning("Removed %s, which belonged to the earlier export.", path)
    return written
