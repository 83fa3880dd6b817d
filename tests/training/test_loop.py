import errno
import gc
import itertools
import json
import math
from collections import Counter
from pathlib import Path

import pytest
import safetensors.torch
import torch
import torchvision

from repro.data import catalog
from repro.deploy.parts import read_parts, write_safetensors
from repro.energy.meter import Meter
from repro.energy.reading import Reading
from repro.errors import InputError
from repro.evaluation.final import FinalScorer
from repro.files import WriteError
from repro.store.attempts import CHECKPOINT, HEADS, WEIGHTS, Attempt, read_attempts
from repro.training import steps
from repro.training.compilation import CACHE_VARIABLE
from repro.training.loop import Conditions, Loop, StoppedError
from repro.training.metering import Metering
from repro.training.trainer import Trainer
from tests.gpu import stand_in
from tests.training.support import METHODS, trainer_for


@pytest.fixture(scope="module")
def meter():
    with Meter(None, lambda: None) as opened:
        yield opened


@pytest.fixture
def train(tmp_path, meter):
    def run(name, method="simclr", stop_at=math.inf, target=None, exclusive=False, shared=(), **changes):
        def tick(epochs_done):
            if epochs_done >= stop_at:
                raise StoppedError

        attempt = Attempt(tmp_path / "cells" / name / "attempt", name, "{}", "d", "1", "")
        loop = Loop(
            attempt, Metering(meter, "this machine", lambda: frozenset(shared)), Conditions(exclusive, tick)
        )
        run.trainer = trainer_for(method, stop_at=target, **changes)
        loop.run(lambda: run.trainer, FinalScorer)
        return loop.attempt

    return run


def outcome(attempt):
    epochs = attempt.table("epochs").drop_columns(["seconds", "cell_id"]).to_pylist()
    return epochs, attempt.accuracy, attempt.alignment, attempt.vci, (attempt.folder / WEIGHTS).read_bytes()


@pytest.mark.parametrize("pipeline", ["fast", "reference"])
@pytest.mark.parametrize("method", METHODS)
def test_resumed_equals_unbroken(method, pipeline, train):
    for stop_at in (1.5, 2.2):
        with pytest.raises(StoppedError):
            train("broken", method, stop_at, pipeline=pipeline)
    resumed = train("broken", method, pipeline=pipeline)
    assert outcome(resumed) == outcome(train("whole", method, pipeline=pipeline))
    rows = Counter(
        (row["epoch"], row["phase"], row["component"]) for row in resumed.table("energy").to_pylist()
    )
    assert set(rows.values()) == {1}
    assert {epoch for epoch, phase, _ in rows if phase == "train"} == {1, 2, 3}


def test_warm_up_is_marked_again_after_a_resume(train):
    with pytest.raises(StoppedError):
        train("cell", stop_at=3.5, epochs=6, meter_warmup_epochs=2)
    energy = train("cell", epochs=6, meter_warmup_epochs=2, shared=["ram"]).table("energy").to_pylist()
    assert {row["epoch"] for row in energy if row["phase"] == "train" and not row["warmup"]} == {3, 6}
    assert {row["phase"] for row in energy} == {"startup", "train", "eval", "checkpoint", "metrics"}
    assert all(row["shared"] for row in energy if row["component"] == "ram" and row["epoch"] > 3)


def test_a_finished_cell_records_what_it_did_and_keeps_only_its_weights(train):
    attempt = train("cell", "moco", checkpoint_seconds=0, queue_size=64, eval_every=2, embeddings=8)
    names = {path.name for path in attempt.folder.iterdir()}
    assert names == {
        WEIGHTS,
        HEADS,
        *(f"{name}.parquet" for name in ("attempt", "progress", "epochs", "energy", "embeddings", "metrics")),
    }
    assert [row["accuracy"] is not None for row in attempt.table("epochs").to_pylist()] == [False, True, True]
    assert (attempt.train_images, attempt.labelled_images, attempt.steps_per_epoch) == (36, 0, 4)
    assert attempt.knn_k_used == 36
    assert "queue of 64" in attempt.notes[0]
    assert json.loads(attempt.packages)["torch"] == torch.__version__.partition("+")[0]
    assert Counter(attempt.table("embeddings")["class_name"].to_pylist()) == dict.fromkeys("abcd", 2)


def test_an_untrained_cell_has_an_accuracy_and_no_epoch(train):
    attempt = train("cell", epochs=0)
    assert (attempt.status, len(attempt.table("epochs"))) == ("finished", 0)
    assert attempt.accuracy == FinalScorer(trainer_for("simclr")).accuracies(["test"])["test", "accuracy"]


@pytest.mark.parametrize(("exclusive", "epochs"), [(False, 1), (True, 3)])
def test_divergence_is_a_result(exclusive, epochs, train):
    attempt = train("cell", "barlow_twins", exclusive=exclusive, lr=1e30, eval_every=0)
    assert (attempt.status, attempt.epochs_done, attempt.accuracy, attempt.vci) == (
        "diverged",
        epochs,
        25,
        None,
    )
    assert len(attempt.table("epochs")) == epochs


@pytest.mark.parametrize("damage", ["truncate", "empty", "flip"])
def test_a_damaged_checkpoint_is_named_and_never_trusted(damage, train, tmp_path, caplog):
    with pytest.raises(StoppedError):
        train("broken", stop_at=2.5)
    path = tmp_path / "cells" / "broken" / "attempt" / CHECKPOINT
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content[: {"truncate": len(content) // 2, "empty": 0, "flip": None}[damage]])
    assert outcome(train("broken")) == outcome(train("whole"))
    assert f"{path} is damaged" in caplog.text


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_full_disk_names_the_file_and_keeps_the_last_checkpoint(train, tmp_path, monkeypatch):
    write, calls = Path.write_bytes, itertools.count()

    def fill_up(path, content):
        if next(calls):
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(WriteError, match=r"checkpoint\.pt: No space left"):
            train("broken", checkpoint_seconds=0)
    gc.collect()  # the failed write must leave nothing that the collector trips over
    folder = tmp_path / "cells" / "broken" / "attempt"
    assert {path.name for path in folder.iterdir()} == {CHECKPOINT, "progress.parquet"}
    assert len(json.loads(torch.load(folder / CHECKPOINT, weights_only=True)["history"])["epochs"]) == 1
    assert outcome(train("broken")) == outcome(train("whole"))


@pytest.mark.parametrize(
    ("backbone", "plain"),
    [("resnet18", "resnet18"), ("squeezenet", "squeezenet1_0"), ("mobilenet", "mobilenet_v3_large")],
)
def test_exported_weights_load_into_the_plain_torchvision_model(backbone, plain, train, tmp_path):
    attempt = train("cell", "moco", backbone=backbone, epochs=1, precision="fp32", max_images=16)
    files = write_safetensors(read_parts(attempt), tmp_path / "out.safetensors")
    assert len(files) == (2 if backbone == "mobilenet" else 1)
    model = torchvision.models.get_model(plain).eval()
    missing, unexpected = model.load_state_dict(safetensors.torch.load_file(files[0]), strict=False)
    assert not unexpected
    assert all(name.startswith(("fc.", "classifier.")) for name in missing)
    model.fc, images = torch.nn.Identity(), torch.randn(4, 3, 32, 32)
    expected = train.trainer.method.evaluated().backbone.eval()(images)
    torch.testing.assert_close(getattr(model, "features", model)(images), expected, rtol=1e-3, atol=1e-4)


@pytest.fixture
def ten_joules_a_window(meter, monkeypatch):
    def stop():
        return [Reading("cpu", stop.joules, 1.0, "fake", True, False, False, None)]

    stop.joules = 10.0
    monkeypatch.setattr(meter, "stop", stop)
    return stop


def test_training_ends_when_validation_accuracy_first_reaches_its_target(
    train, ten_joules_a_window, tmp_path
):
    dataset = catalog.load("digits", tmp_path, 32)
    common = {"dataset": dataset, "max_images": 200, "validation_fraction": 0.2, "epochs": 4, "eval_every": 0}
    common |= {"transforms": "", "batch_size": 50}
    missed = train("missed", "supervised", target={"accuracy": 100}, **common)
    assert (missed.epochs_done, missed.stopped_by, missed.joules_to_target) == (4, None, None)

    curve = missed.table("epochs")["validation_accuracy"].to_pylist()
    target = max(curve[:3])
    epoch = curve.index(target) + 1
    with pytest.raises(StoppedError):
        train("resumed", "supervised", epoch - 0.5, {"accuracy": target}, **common)
    for name in ("unbroken", "resumed"):
        reached = train(name, "supervised", target={"accuracy": target}, **common)
        assert (reached.epochs_done, reached.epochs_to_target, reached.stopped_by) == (
            epoch,
            epoch,
            "accuracy",
        )
        assert reached.validation_accuracy == target
        spent = [row["joules"] for row in reached.table("energy").to_pylist() if row["phase"] != "metrics"]
        assert reached.joules_to_target == sum(spent) >= 10 + 30 * epoch


@pytest.mark.parametrize(
    ("energy", "epochs", "by"), [("89J", 3, "energy"), (90, 4, "energy"), ("1Wh", 6, None)]
)
def test_training_ends_before_it_passes_an_energy(train, ten_joules_a_window, energy, epochs, by):
    attempt = train("cell", target={"energy": energy}, epochs=6, eval_every=0)  # 10 J, and 20 J an epoch
    assert (attempt.epochs_done, attempt.stopped_by) == (epochs, by)
    assert attempt.accuracy == attempt.table("epochs")["accuracy"][-1].as_py()


def test_a_target_that_cannot_be_judged_is_an_error(train, ten_joules_a_window):
    with pytest.raises(InputError, match="no validation images"):
        train("accuracy", target={"accuracy": 50})
    ten_joules_a_window.joules = None
    with pytest.raises(InputError, match="is unknown"):
        train("energy", target={"energy": 50})


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Cells of three epochs, which have twelve steps, count as long."""
    stand_in.install(monkeypatch)
    monkeypatch.setattr(steps, "LONG_CELL_STEPS", 12)
    monkeypatch.setenv(CACHE_VARIABLE, "chosen")
    monkeypatch.setattr(Trainer, "fastest", property(lambda _: "compiled", lambda *_: None), raising=False)


@pytest.mark.parametrize(
    ("changes", "compiled"),
    [
        ({}, True),
        ({"epochs": 2}, False),
        ({"epochs": 2, "torch_compile": True}, True),
        ({"torch_compile": False}, False),
        ({"exclusive": True}, False),
        ({"exclusive": True, "torch_compile": True}, True),
        ({"target": {"energy": "1kWh"}}, False),
    ],
)
def test_a_long_cell_compiles_unless_its_energy_is_the_point(changes, compiled, train, as_on_a_gpu):
    attempt = train("cell", "supervised", **changes)
    assert (attempt.compiled, attempt.cuda_graph) == (compiled, True)


def test_a_cpu_never_compiles(train):
    asked = train("asked", torch_compile=True)
    assert asked.compiled is False and outcome(asked) == outcome(train("plain"))


@pytest.mark.parametrize(
    ("works_first", "works_later", "asked", "compiled", "mixed"),
    [
        (True, True, None, True, False),
        (False, True, None, False, False),
        (True, False, None, True, True),
        (False, True, True, True, True),
    ],
)
def test_a_resumed_cell_keeps_its_step_or_says_that_it_could_not(
    works_first, works_later, asked, compiled, mixed, tmp_path, meter, as_on_a_gpu, monkeypatch
):
    attempt = Attempt(tmp_path / "cells" / "cell" / "attempt", "cell", "{}", "d", "1", "")
    working = torch.compile

    def run(works, stop_at):
        def tick(epochs_done):
            if epochs_done >= stop_at:
                raise StoppedError

        monkeypatch.setattr(torch, "compile", working if works else None)
        (stored,) = read_attempts(tmp_path, "cell") or [attempt]
        loop = Loop(stored, Metering(meter, "this machine", frozenset), Conditions(False, tick))
        loop.run(lambda: trainer_for("supervised", torch_compile=asked), FinalScorer)
        return loop.attempt

    with pytest.raises(StoppedError):
        run(works_first, 1.5)
    finished = run(works_later, math.inf)
    assert finished.compiled == compiled
    assert finished.spoiled == ("only some of its epochs were compiled" if mixed else None)
