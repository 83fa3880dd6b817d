"""Train once, and evaluate many times."""

import json
import math
import time

import numpy as np
import pytest
from PIL import Image

import repro
from repro.errors import InputError
from repro.store.attempts import HEADS, WEIGHTS, read_attempts
from repro.store.evaluations import evaluations_of
from repro.study import evaluations
from repro.training.trainer import Trainer
from tests.evaluation.running import jobs_of, run_here

ALL = {
    "vote": {"kind": "knn", "bank": "full"},
    "shape": {"kind": "geometry", "layer": "projector", "images": "views"},
    "head": {"kind": "classifier"},
    "probe": {"kind": "linear", "labels_per_class": 2, "penalty": [1, 10]},
    "tuned": {"kind": "finetune", "labels_per_class": 2, "epochs": 2},
}
DEFAULTS = {
    "dataset": "digits",
    "method": "ccssl",
    "backbone": "tiny",
    "max_images": 60,
    "batch_size": 8,
    "unlabelled_ratio": 1,
    "epochs": 2,
    "validation_fraction": 0.1,
}


@pytest.fixture
def study(tmp_path):
    def write(evaluations, **settings):
        content = {"defaults": DEFAULTS | settings, "evaluations": evaluations, "experiments": {"main": {}}}
        (tmp_path / "study.yaml").write_text(json.dumps({"name": "s"} | content))
        return tmp_path / "study.yaml"

    return write


@pytest.fixture
def trained(monkeypatch):
    """The method of each epoch that is trained."""
    methods, train_epoch = [], Trainer.train_epoch

    def recording(self, *arguments):
        methods.append(self.settings.method)
        return train_epoch(self, *arguments)

    monkeypatch.setattr(Trainer, "train_epoch", recording)
    return methods


def rows(path, root, sql="SELECT * FROM metrics ORDER BY ALL"):
    return repro.load(path, artifacts=root).query(sql).to_pylist()


def files(root):
    return {path: path.read_bytes() for path in (root / "cells").rglob("*.*")}


def states(path, root):
    (job,) = jobs_of(path, root)
    found = evaluations_of(job.trained(), job.cell, job.digests)
    return {name: getattr(evaluation, "state", "stored") for name, evaluation in found.items()}


def test_evaluations_added_later_train_nothing_and_equal_a_fresh_runs(study, tmp_path, trained):
    late, fresh = tmp_path / "late", tmp_path / "fresh"
    run_here(study({}), late)
    before, path = files(late), study(ALL)
    assert states(path, late) == dict.fromkeys(ALL, "pending")
    run_here(path, late)
    assert trained == ["ccssl", "ccssl", "supervised", "supervised"]
    assert before.items() < files(late).items()

    run_here(study(dict(reversed(ALL.items()))), fresh)
    assert rows(path, late) == rows(path, fresh)
    assert {row["evaluation"] for row in rows(path, late)} == {"final", *ALL}
    costs = {row["evaluation"]: row for row in rows(path, late, "FROM evaluations")}
    (training,) = rows(path, late, "SELECT total_joules FROM results")
    for cost in (costs[name] for name in ALL):
        assert cost["joules_with_training"] == pytest.approx(cost["joules"] + training["total_joules"])
    # CCSSL trained on 30 labels, which hold the 20 of the draw.
    labels = {name: (costs[name]["labels"], costs[name]["total_labels"]) for name in ALL}
    assert labels == {
        "vote": (60, 60),
        "shape": (0, 30),
        "head": (0, 30),
        "probe": (20, 30),
        "tuned": (20, 30),
    }


def test_a_changed_renamed_or_mended_evaluation_leaves_the_rest_alone(study, tmp_path, monkeypatch, trained):
    root, asked = tmp_path / "runs", {name: ALL[name] for name in ("vote", "probe")}
    run_here(study(asked), root)
    before = files(root)
    path = study({"renamed": asked["vote"], "probe": asked["probe"] | {"labels_per_class": 3}})
    assert states(path, root) == {"renamed": "stored", "probe": "pending"}
    run_here(path, root)
    assert before.items() < files(root).items()

    before = files(root)
    monkeypatch.setitem(evaluations.REVISIONS, "linear", 99)
    assert states(path, root) == {"renamed": "stored", "probe": "stale"}
    run_here(path, root)
    assert {p.name.partition("-")[0] for p, content in files(root).items() - before.items()} == {"linear"}
    assert trained == ["ccssl", "ccssl"]


def test_a_mended_final_metric_is_computed_again_from_the_weights(study, tmp_path, monkeypatch, trained):
    root, path = tmp_path / "runs", study({})
    (first,) = run_here(path, root)
    right, first.vci = first.vci, 0.123
    first.save()
    monkeypatch.setitem(evaluations.REVISIONS, "vci", 99)
    assert read_attempts(root, first.cell_id)[0].stale_metrics == {"vci"}
    (second,) = run_here(path, root)
    assert vars(second) == vars(first) | {"vci": right, "metric_revisions": second.metric_revisions}
    assert not second.stale_metrics
    assert trained == ["ccssl", "ccssl"]


def test_weights_that_were_not_kept_are_named_and_nothing_is_trained_unasked(study, tmp_path, trained):
    root = tmp_path / "runs"
    (attempt,) = run_here(study({}), root)
    (attempt.folder / HEADS).unlink()  # as in format 1
    path = study({name: ALL[name] for name in ("vote", "shape", "head")})
    run_here(path, root)
    assert states(path, root) == {"vote": "stored", "shape": "no_weights", "head": "no_weights"}
    (attempt.folder / WEIGHTS).unlink()
    path = study({"probe": ALL["probe"]})
    assert run_here(path, root) == [attempt]
    assert states(path, root) == {"probe": "no_weights"}
    assert trained == ["ccssl", "ccssl"]


def test_a_damaged_evaluation_is_named_without_blaming_the_training(study, tmp_path):
    root, path = tmp_path / "runs", study({"vote": ALL["vote"]})
    (attempt,) = run_here(path, root)
    (record,) = attempt.folder.glob("evaluations/*.parquet")
    record.write_bytes(record.read_bytes()[:100])
    with pytest.raises(InputError, match=f"{record.name} is damaged .* delete it and"):
        rows(path, root)


def write_images(folder, number, seed):
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(number):
        Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(
            folder / f"{seed}-{index}.png"
        )


FOLDER = {"dataset": {"folder": "images"}, "method": "simclr", "validation_fraction": 0, "image_size": 8}


@pytest.fixture
def simclr(study, monkeypatch):
    monkeypatch.delitem(DEFAULTS, "unlabelled_ratio")
    return lambda evaluations: study(evaluations, **FOLDER)


def test_new_validation_images_are_scored_again_and_train_nothing(simclr, tmp_path, trained):
    for seed, place in enumerate(f"{split}/{name}" for split in ("train", "val", "test") for name in "ab"):
        write_images(tmp_path / "images" / place, 5, seed)
    root, path = tmp_path / "runs", simclr({"probe": {"kind": "linear"}})
    run_here(path, root)
    write_images(tmp_path / "images/val/a", 7, seed=9)
    assert states(path, root) == {"probe": "stale"}
    run_here(path, root)
    assert trained == ["simclr", "simclr"]
    run_here(path, tmp_path / "fresh")
    assert rows(path, root) == rows(path, tmp_path / "fresh")


def test_an_evaluation_on_another_data_set_follows_its_images(study, tmp_path, trained):
    for seed, place in enumerate(f"{split}/{name}" for split in ("train", "test") for name in "ab"):
        write_images(tmp_path / "other" / place, 5, seed)
    asked = {"probe": {"kind": "linear", "dataset": {"folder": "other"}}, "own": {"kind": "knn"}}
    root, path = tmp_path / "runs", study(asked)
    run_here(path, root)
    sql = "SELECT DISTINCT metric FROM metrics WHERE metric SIMILAR TO 'accuracy/[a-z]' ORDER BY 1"
    assert [row["metric"] for row in rows(path, root, sql)] == ["accuracy/a", "accuracy/b"]
    (cost,) = rows(path, root, "SELECT labels, total_labels FROM evaluations WHERE evaluation = 'probe'")
    assert cost == {"labels": 9, "total_labels": 9 + 30}  # the tenth is held out for validation
    write_images(tmp_path / "other/train/a", 1, seed=9)
    assert not rows(path, root, sql)
    assert states(path, root) == {"probe": "stale", "own": "stored"}
    run_here(path, root)
    assert rows(path, root, sql) and trained == ["ccssl", "ccssl"]


def test_features_are_computed_once_and_charged_to_each_evaluation(study, tmp_path, monkeypatch):
    passes, features = [], Trainer.features

    def slowly(self, network, split, rows, views, fp32):
        passes.append((split, len(rows)))
        time.sleep(0.1)
        return features(self, network, split, rows, views, fp32)

    monkeypatch.setattr(Trainer, "features", slowly)
    asked = {"vote": {"kind": "knn", "k": 1}, "probe": {"kind": "linear", "penalty": 1}}
    root, path = tmp_path / "runs", study(asked, geometry=False, precision="fp32")
    (attempt,) = run_here(path, root)
    assert sorted(passes) == [("test", 60), ("train", 30), ("train", 60)]  # the last are for validation
    assert attempt.accuracy and attempt.alignment is None
    assert all(row["seconds"] > 0.3 for row in rows(path, root, "FROM evaluations"))


@pytest.mark.parametrize("method", ["ccssl", "simclr"])
def test_only_a_score_from_hidden_labels_is_stale(study, tmp_path, monkeypatch, method):
    monkeypatch.delitem(DEFAULTS, "unlabelled_ratio")
    root, path = (
        tmp_path / "runs",
        study({"vote": {"kind": "knn"}}, method=method, label_fraction=0.5, epochs=0),
    )
    with monkeypatch.context() as earlier:
        earlier.setitem(evaluations.REVISIONS, "knn", 1)
        earlier.setattr("repro.store.evaluations.is_current", lambda *_: True)
        (attempt,) = run_here(path, root)
    assert ("accuracy" in attempt.stale_metrics) == (method == "ccssl")
    assert states(path, root) == {"vote": "stale" if method == "ccssl" else "stored"}
    (attempt,) = run_here(path, root)
    assert ("accuracy" in attempt.stale_metrics, attempt.total_labels) == (False, 30)


def test_a_cell_with_no_labels_is_scored_by_what_needs_none(simclr, tmp_path):
    write_images(tmp_path / "images", 20, seed=0)
    root, path = tmp_path / "runs", simclr({"probe": {"kind": "linear"}, "shape": {"kind": "geometry"}})
    (attempt,) = run_here(path, root)
    assert (attempt.accuracy, attempt.vci, attempt.total_labels) == (None, None, 0)
    assert math.isfinite(attempt.alignment) and math.isfinite(attempt.uniformity)
    assert states(path, root) == {"probe": "impossible", "shape": "stored"}
