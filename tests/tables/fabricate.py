"""Made-up finished attempts for any plan, written through the real store. No number here is a measurement."""

import json
import math
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from repro.data.catalog import TRAIN_IMAGES
from repro.store.attempts import Attempt, new_folder
from repro.store.evaluations import PHASE, StoredEvaluation
from repro.store.parquet import SCHEMAS, write_rows
from repro.store.snapshots import located, save_snapshot
from repro.study.plan import Cell, Plan
from repro.study.registry import Registry

DIGESTS = {"data_digest": "data", "method_revision": "1", "plugin_digest": ""}
# Each component's watts, source, and whether that source is a sensor.
GPU_HOST = {
    "gpu": (150.0, "nvml_counter", True),
    "cpu": (40.0, "rapl", True),
    "ram": (10.0, "codecarbon_ram", False),
}
CPU_HOST = {"cpu": (40.0, "codecarbon_cpu_load", False), "ram": (10.0, "codecarbon_ram", False)}


@dataclass
class Outcome:
    record: dict[str, Any]
    """Fields of the Attempt."""
    train_seconds: float
    eval_seconds: float = 1.0
    components: dict[str, tuple[float | None, str, bool]] = field(default_factory=lambda: dict(GPU_HOST))
    edit_energy: Callable[[dict[str, Any]], Any] = lambda row: None
    """Called on each energy row, to change it in place."""
    evaluations: dict[str, StoredEvaluation] = field(default_factory=dict)
    """Those to store, by name."""
    metrics: dict[str, float] = field(default_factory=dict)
    """What a command reported."""


# What the made-up rows of a command's cell are shaped by.
SCRIPT = {
    "epochs": 2,
    "eval_every": 0,
    "lr": 0.1,
    "meter_warmup_epochs": 1,
    "embeddings": 0,
    "max_images": None,
}


def evaluated(cell: Cell, name: str, record: dict[str, Any]) -> StoredEvaluation:
    """An evaluation that took 10 seconds and scored as the cell itself did."""
    declared = cell.evaluations[name]
    metrics = ("alignment", "uniformity", "vci") if declared.kind == "geometry" else ("accuracy",)
    window = {"cell_id": cell.id, "phase": PHASE, "seconds": 10.0, "hardware": record["hardware"]}
    window |= dict.fromkeys(("short", "shared", "warmup"), False)
    energy = [
        window | {"component": component, "joules": 10 * watts, "source": source, "measured": measured}
        for component, (watts, source, measured) in GPU_HOST.items()
    ]
    return StoredEvaluation(
        kind=declared.kind,
        settings=declared.model_dump_json(),
        revisions=json.dumps(declared.revisions),
        metrics=[{"split": "test", "metric": metric, "value": record[metric]} for metric in metrics],
        energy=energy,
        labels=100,
        total_labels=max(100, record["labelled_images"]),
        seconds=10.0,
        joules=sum(row["joules"] for row in energy),
        hardware=record["hardware"],
    )


def plausible(cell: Cell) -> Outcome:
    if cell.command:
        return Outcome({"status": "finished", "hardware": "Made-up GPU, made-up CPU"}, train_seconds=10.0)
    settings = cell.settings
    noise = random.Random(cell.id)
    kind = random.Random(f"{settings['method']} {settings['backbone']}")
    available = TRAIN_IMAGES.get(settings["dataset"], 1000)
    images = min(round(settings["fraction"] * available), settings["max_images"] or available)
    learnt = settings["fraction"] ** 0.2 * kind.uniform(0.7, 1) if settings["epochs"] else 0.0
    accuracy = 30 + 60 * learnt + noise.uniform(-0.5, 0.5)
    labelled = 1.0 if settings["method"] in ("supervised", "supcon") else settings["label_fraction"] or 0
    record = {
        "status": "finished",
        "hardware": "Made-up GPU, made-up CPU",
        "device": "cuda:0",
        "precision_used": "fp32",
        "code_version": "0.0",
        "packages": "{}",
        "train_images": images,
        "labelled_images": round(labelled * images),
        "steps_per_epoch": max(1, images // settings["batch_size"]),
        "parameters": kind.randrange(1_000_000, 23_000_000),
        "accuracy": accuracy,
        "best_accuracy": accuracy + 0.3,
        "alignment": 0.7 - 0.4 * learnt,
        "uniformity": -1 - 2 * learnt,
        "vci": 0.9 - 0.4 * learnt,
        "divergence_mean": 0.6 - 0.3 * learnt,
        "divergence_max": 0.8 - 0.3 * learnt,
        "intra_class_distance": 0.8 - 0.3 * learnt,
        "peak_device_bytes": 2**30,
        "peak_host_bytes": 2**31,
    }
    evaluations = {name: evaluated(cell, name, record) for name in cell.evaluations}
    return Outcome(record, train_seconds=6 + images / 2000 * kind.uniform(1, 2), evaluations=evaluations)


def fabricate(
    root: Path,
    plan: Plan,
    cells: Iterable[Cell] | None = None,
    adjust: Callable[[Cell, Outcome], Any] = lambda cell, outcome: None,
) -> Plan:
    """Finish `cells` (all by default) and save the snapshot. `adjust` may change each outcome in place."""
    digests = {subject: DIGESTS[name] for cell in plan.cells for name, subject in cell.subjects().items()}
    plan = located(plan.model_copy(update={"digests": digests}), root).with_code_digests(
        plan.cells, Registry()
    )
    for cell in plan.cells if cells is None else cells:
        outcome = plausible(cell)
        adjust(cell, outcome)
        _write(root, cell, outcome, {name: plan.digests[s] for name, s in cell.subjects().items()})
    save_snapshot(root, plan)
    return plan


def _write(root: Path, cell: Cell, outcome: Outcome, digests: dict[str, str]) -> None:
    settings, folder = SCRIPT if cell.command else cell.settings, new_folder(root, cell.id)
    folder.mkdir(parents=True)
    last, every = settings["epochs"], settings["eval_every"]
    accuracy = outcome.record.get("accuracy")
    epochs, windows = [], [(0, "startup", 2.0)]
    for epoch in range(1, last + 1):
        scored = epoch == last or (every and epoch % every == 0)
        progress = (epoch / last) ** 0.25
        epochs.append(
            {
                "cell_id": cell.id,
                "epoch": epoch,
                "loss": 7 - 2 * progress,
                "lr": settings["lr"] * (1 + math.cos(math.pi * (epoch - 1) / last)) / 2,
                "seconds": outcome.train_seconds,
                "accuracy": accuracy * progress if scored and accuracy is not None else None,
            }
        )
        windows.append((epoch, "train", outcome.train_seconds))
        windows += [(epoch, "eval", outcome.eval_seconds)] if scored else []
    windows += [] if last else [(0, "eval", outcome.eval_seconds)]
    energy = []
    for epoch, phase, seconds in [*windows, (last, "metrics", 3.0)]:
        warmup = 0 < epoch <= settings["meter_warmup_epochs"]
        seconds *= 1.5 if warmup else 1
        for component, (watts, source, measured) in outcome.components.items():
            row = {
                "cell_id": cell.id,
                "epoch": epoch,
                "phase": phase,
                "component": component,
                "joules": None if watts is None else watts * seconds,
                "seconds": seconds,
                "source": source,
                "measured": measured,
                "short": seconds < 5,
                "shared": False,
                "warmup": warmup,
                "hardware": outcome.record["hardware"],
            }
            outcome.edit_energy(row)
            energy.append(row)
    write_rows(folder / "epochs.parquet", epochs, SCHEMAS["epochs"])
    write_rows(folder / "energy.parquet", energy, SCHEMAS["energy"])
    if count := min(settings["embeddings"], settings["max_images"] or math.inf):
        write_rows(folder / "embeddings.parquet", _embeddings(cell, count), SCHEMAS["embeddings"])
    fields = digests | {"epochs_done": last} | outcome.record
    attempt = Attempt(folder, cell.id, json.dumps(cell.settings), **fields)
    if outcome.metrics:
        attempt.save_metrics([{"split": "test", "metric": k, "value": v} for k, v in outcome.metrics.items()])
    attempt.save()
    for name, evaluation in outcome.evaluations.items():
        evaluation.save(attempt, cell.evaluations[name])


def _embeddings(cell: Cell, count: int) -> list[dict[str, Any]]:
    noise, rows = random.Random(cell.id), []
    for image in range(count):
        label = image % 10
        x, y = (30 * turn(label * math.tau / 10) + noise.gauss(0, 5) for turn in (math.cos, math.sin))
        names = {"cell_id": cell.id, "image": image, "label": label, "class_name": f"class {label}"}
        rows.append(names | {"x": x, "y": y, "features": [x, y] * 4})
    return rows
