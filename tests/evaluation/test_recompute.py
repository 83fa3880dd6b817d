import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import recompute
from repro.errors import InputError
from repro.evaluation import metrics
from tests.support import CHECKOUT, repro, write_study


@given(st.integers(0, 2**16), st.integers(2, 6))
def test_the_regression_form_of_vci_agrees_with_the_covariance_form(seed, classes):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=300)  # so the classes are unequal
    features = rng.normal(size=(classes, 12))[labels] + 2 * rng.normal(size=(300, 12))
    features[:, 0], features[:, 1] = 0, features[:, 2]  # a dead unit and a repeated one
    expected = metrics.vci(torch.from_numpy(features), torch.from_numpy(labels))
    assert recompute.vci(features, labels) == pytest.approx(expected)


@pytest.mark.real_data
def test_exported_weights_give_the_stored_metrics_again(real_data, tmp_path):
    study = write_study(
        tmp_path,
        dataset="cifar10",
        backbone="squeezenet",
        fraction=0.02,
        max_images=2100,  # enough for VCI on every feature
        knn_bank="full",
        epochs=1,
        batch_size=128,
    )
    runs, weights = ("--artifacts", tmp_path / "runs"), tmp_path / "backbone.safetensors"
    assert repro("run", study, *runs, "--data", real_data, "--device", "cpu").returncode == 0
    assert repro("export", study, *runs, "--out", weights).returncode == 0
    sql = "SELECT accuracy, alignment, vci FROM results"
    (stored,) = json.loads(repro("query", sql, *runs, "--format", "json").stdout)

    command = [sys.executable, "-m", "benchmarks.recompute", weights, "--data", real_data]
    lines = subprocess.check_output(command, cwd=CHECKOUT, text=True).splitlines()
    found = {name: float(value) for name, value in (line.rsplit(None, 1) for line in lines)}
    assert found["accuracy, full bank"] == pytest.approx(
        stored["accuracy"], abs=1
    )  # the cell may have used bf16
    assert found["vci, test set"] == pytest.approx(stored["vci"], abs=1e-3)
    assert found["alignment"] == pytest.approx(stored["alignment"], rel=0.15)  # other draws


@pytest.mark.parametrize(
    ("metadata", "why"),
    [(None, "repro export"), ({"settings": json.dumps({"dataset": "digits"})}, "on cifar10")],
)
def test_weights_from_elsewhere_are_refused(tmp_path, metadata, why):
    safetensors.numpy.save_file({"weight": np.zeros(1)}, tmp_path / "other.safetensors", metadata)
    with pytest.raises(InputError, match=why):
        recompute.read_export(tmp_path / "other.safetensors")
