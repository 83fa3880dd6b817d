import pytest
import torch

from repro.errors import InputError
from repro.execution import preflight
from repro.execution.durations import parse_seconds
from repro.study.load import load_plan
from repro.study.methods import SimCLRSettings
from repro.study.registry import Registry
from tests.support import plan_of, write_study

LONG = "name: long\nrequires: gpu\nexperiments: {main: }"


def check(folder, **settings):
    return preflight.check_known_sizes(load_plan(write_study(folder, **settings)).cells, Registry())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fraction": 0.1}, "an epoch would have no step, since a step takes 512 of the 144"),
        ({"fraction": 0.0001, "epochs": 0}, "at least two"),
        ({"method": "ccssl", "label_fraction": 1}, "its unlabelled part would be empty"),
        ({"method": "ccssl", "label_fraction": 0.0001}, "its labelled part would be empty"),
    ],
)
def test_a_cell_with_nothing_to_train_on_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        check(tmp_path, **settings)


def test_a_queue_longer_than_the_data_is_pointed_out(tmp_path):
    assert "queue of 4096 is longer than the 1438" in check(tmp_path, method="moco")[0]
    assert check(tmp_path, method="moco", queue_size=1024) == []


@pytest.mark.parametrize(
    ("images", "drop_last", "sizes"), [(9, False, [4, 4]), (10, False, [4, 4, 2]), (11, True, [4, 4])]
)
def test_a_last_batch_of_one_is_always_skipped(images, drop_last, sizes):
    assert SimCLRSettings(batch_size=4, drop_last=drop_last).batch_sizes(images) == sizes


@pytest.fixture
def gpus(monkeypatch):
    def pretend(seen_by_torch, installed):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(seen_by_torch))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: seen_by_torch)
        monkeypatch.setattr(preflight, "_gpu_is_installed", lambda: installed)

    return pretend


def test_a_long_study_never_starts_on_the_cpu_by_accident(tmp_path, gpus):
    gpus(0, installed=False)
    with pytest.raises(InputError) as refusal:
        preflight.choose_devices(None, plan_of(tmp_path, LONG))
    assert all(hint in str(refusal.value) for hint in ("--gpus all", "driver", "--smoke", "--device cpu"))
    assert preflight.choose_devices("cpu", plan_of(tmp_path, LONG)) == ["cpu"]
    assert preflight.choose_devices(None, plan_of(tmp_path, LONG, smoke=True)) == ["cpu"]


def test_a_gpu_that_torch_cannot_use_stops_any_study(tmp_path, gpus):
    plan = load_plan(write_study(tmp_path))
    gpus(0, installed=True)
    with pytest.raises(InputError, match="torch sees none"):
        preflight.choose_devices(None, plan)
    gpus(0, installed=False)
    assert preflight.choose_devices(None, plan) == ["cpu"]


def test_devices(tmp_path, gpus):
    plan = plan_of(tmp_path, LONG)
    gpus(2, installed=True)
    assert preflight.choose_devices(None, plan) == ["cuda:0"]
    assert preflight.choose_devices("cuda, CUDA:1,cuda:0", plan) == ["cuda:0", "cuda:1"]
    for typed in ("cuda:2", "gpu", "cpu,cuda:0"):
        with pytest.raises(InputError, match="--device"):
            preflight.choose_devices(typed, plan)


def test_the_results_folder_must_be_writable_and_last(tmp_path, monkeypatch):
    plan = plan_of(tmp_path, LONG)
    with pytest.raises(InputError, match="Cannot write results"):
        preflight.check_results_folder(tmp_path / "study.yaml" / "runs", plan)
    monkeypatch.setattr(preflight, "vanishes", lambda _: True)
    preflight.check_results_folder(tmp_path, plan_of(tmp_path, LONG, smoke=True))
    with pytest.raises(InputError, match="would vanish"):
        preflight.check_results_folder(tmp_path, plan)


def test_durations():
    assert [parse_seconds(text) for text in ("4h", "1.5 hours", "1h30m", "90 min", "45S")] == [
        14400,
        *[5400] * 3,
        45,
    ]
    for text in ("4", "h", "0s", "-1h", "4h later"):
        with pytest.raises(InputError, match="not a length of time"):
            parse_seconds(text)
