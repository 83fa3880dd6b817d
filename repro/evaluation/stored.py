"""Scoring a finished attempt from its stored weights, so that it does not matter when that is done."""

import copy
import json
import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from repro.data.dataset import Dataset
from repro.evaluation import classifier, finetune, geometry, knn, linear
from repro.evaluation.final import FinalScorer
from repro.evaluation.network import CannotScoreError, TrainedNetwork
from repro.evaluation.scores import Scores
from repro.store.attempts import FINAL_METRICS, Attempt, current_revisions, metric_rows, split_of
from repro.store.evaluations import (
    PHASE,
    StoredEvaluation,
    accuracy_in_words,
    to_evaluate,
    to_rescore,
    weights_path,
)
from repro.study.evaluations import Kind
from repro.study.plan import Cell
from repro.training import machine, provenance
from repro.training.metering import Metering
from repro.training.randomness import seed_network
from repro.training.weights import load_network, write_tensors

log = logging.getLogger(__name__)

SCORERS: dict[str, Callable[[TrainedNetwork, Any], Scores]] = {
    "knn": knn.score,
    "geometry": geometry.score,
    "classifier": classifier.score,
    "linear": linear.score,
    "finetune": finetune.score,
}


def score_attempt(
    attempt: Attempt,
    cell: Cell,
    digests: Mapping[str, str],
    network: TrainedNetwork,
    metering: Metering,
    load_data: Callable[[Cell], Dataset],
) -> Attempt:
    """Compute what is missing or stale. `network` is the cell's, newly built; its weights are loaded here."""
    load_network(network.trainer.method, attempt.folder)
    last = [row for row in attempt.table("energy").to_pylist() if row["epoch"] == attempt.epochs_done]
    network.cache.cost_alone([row for row in last if row["phase"] in ("eval", "metrics")])
    if stale := to_rescore(attempt, cell, digests):
        log.info("%s: computing %s again from its weights.", cell.name, ", ".join(sorted(stale)))
        attempt = _rescore(attempt, stale, network)
    waiting = {cell.evaluations[name].key: name for name in to_evaluate(attempt, cell, digests)}
    for name in waiting.values():
        asked = cell.evaluations[name]
        scored = network.on(load_data(cell.on(asked.dataset))) if asked.dataset else network
        stored = evaluate(attempt, asked, network, scored, metering)
        log.info("%s: %s", cell.name, _summary(name, stored))
        if cell.exclusive and stored.spoiled:
            log.warning(
                "%s: the energy of '%s' is spoiled, because %s. A run on a quiet machine measures it again.",
                *(cell.name, name, stored.spoiled),
            )
    return attempt


def evaluate(
    attempt: Attempt, asked: Kind, trained: TrainedNetwork, network: TrainedNetwork, metering: Metering
) -> StoredEvaluation:
    """Compute, meter and store one evaluation. `network` is `trained` with the data that it is scored on."""
    trainer, problem = network.trainer, None
    seed_network(trainer.settings.seed, epoch=0)
    with metering.window(PHASE) as energy:
        try:
            if asked.kind != "geometry" and not network.held_out:
                raise CannotScoreError("the data set has no labels")
            scores = SCORERS[asked.kind](network, asked)
        except CannotScoreError as error:
            scores, problem = Scores(), str(error)
    if scores.fitted:
        write_tensors(weights_path(attempt, asked), scores.fitted, trainer.dataset)

    seconds, joules = network.cache.cost_alone(energy)
    total_labels = trained.total_labels(scores.labelled)
    if trainer.dataset.digest != trained.trainer.dataset.digest:
        total_labels = trained.total_labels(scores.labelled[:0]) + len(scores.labelled)
    stored = StoredEvaluation(
        kind=asked.kind,
        settings=asked.model_dump_json(),
        revisions=json.dumps(asked.revisions),
        data_digest=trainer.dataset.digest,
        validation_digest=trainer.dataset.validation_digest,
        metrics=metric_rows(scores.values),
        energy=[
            row | {"cell_id": attempt.cell_id, "epoch": attempt.epochs_done, "warmup": False}
            for row in energy
        ],
        labels=len(scores.labelled),
        total_labels=total_labels,
        seconds=seconds,
        joules=joules,
        peak_training_bytes=scores.peak_training_bytes(),
        hardware=metering.hardware,
        precision_used=trainer.precision,
        code_version=machine.code_version(),
        packages=provenance.packages(trainer),
        power_limit_watts=metering.meter.facts()["power_limit_watts"],  # type: ignore[arg-type]
        notes=scores.notes,
        problem=problem,
    )
    stored.save(attempt, asked)
    return stored


def _rescore(attempt: Attempt, stale: Collection[str], network: TrainedNetwork) -> Attempt:
    """The attempt with these final numbers computed again, and all its others as they were."""
    scorer, fresh = FinalScorer(network.trainer, network.after_batch), copy.copy(attempt)
    for metric in stale:
        setattr(fresh, metric, None)
    voted = [metric for metric in stale if metric.endswith("accuracy")]
    if voted:
        splits = set(map(split_of, voted))
        values = scorer.accuracies(sorted(splits)) if splits <= set(scorer.splits) else {}
        others = [row for row in attempt.metrics() if row["metric"] not in FINAL_METRICS]
        attempt.save_metrics([row for row in others if row["split"] not in splits] + metric_rows(values))
        fresh.accuracy = values.get(("test", "accuracy"))
        fresh.validation_accuracy = values.get(("validation", "accuracy"))
    if len(voted) < len(stale):
        scorer.describe(fresh)

    current = json.loads(current_revisions())
    revisions = json.loads(attempt.metric_revisions) | {metric: current[metric] for metric in stale}
    rescored = replace(attempt, metric_revisions=json.dumps(revisions))
    for metric in stale:
        setattr(rescored, metric, getattr(fresh, metric))
    if "accuracy" in stale:
        bank = network.trainer.selection.bank
        rescored.total_labels = network.total_labels(bank)
        rescored.knn_k_used = min(network.trainer.settings.knn_k, len(bank))
    if "validation_accuracy" in stale:
        rescored.validation_digest = network.trainer.dataset.validation_digest
    rescored.save_rescored()
    return rescored


def _summary(name: str, stored: StoredEvaluation) -> str:
    if stored.problem:
        return f"the evaluation '{name}' cannot be computed: {stored.problem}."
    shown = [row for row in stored.metrics if row["metric"] in ("alignment", "vci")]
    figures = accuracy_in_words(stored.metrics) or ", ".join(f"{r['metric']} {r['value']:.4f}" for r in shown)
    return " ".join([f"'{name}' gives {figures or 'no finite number'}.", *stored.notes])
