import json
import signal
from unittest.mock import Mock

import pytest

from repro.errors import InputError
from repro.execution import launch, memory, preflight, runner
from repro.execution.durations import parse_seconds
from repro.execution.locks import lock_host
from repro.execution.states import cell_states
from repro.execution.summary import Summary
from repro.store.attempts import WEIGHTS, metric_rows
from repro.store.evaluations import StoredEvaluation
from repro.store.parquet import ENERGY, write_rows
from repro.study.load import load_plan
from repro.study.methods import SimCLRSettings
from repro.study.registry import Registry
from tests.execution.jobs import job_of
from tests.support import plan_of, stored_attempt, write_study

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


def test_the_results_folder_must_be_writable_and_last(tmp_path, monkeypatch):
    plan = plan_of(tmp_path, LONG)
    with pytest.raises(InputError, match="Cannot write results"):
        preflight.check_folders(tmp_path / "study.yaml" / "runs", plan)
    monkeypatch.setattr(preflight, "vanishes", lambda _: True)
    preflight.check_folders(tmp_path, plan_of(tmp_path, LONG, smoke=True))
    with pytest.raises(InputError, match="would vanish"):
        preflight.check_folders(tmp_path, plan)


def test_a_home_folder_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    plan = plan_of(tmp_path, LONG)
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path / "study.yaml" / "home"))
    monkeypatch.setattr(preflight, "vanishes", lambda _: False)
    with pytest.raises(InputError, match="no home folder, set XDG_CACHE_HOME"):
        preflight.check_folders(tmp_path, plan)


def test_nothing_is_chosen_without_validation_images(tmp_path):
    with pytest.raises(InputError, match=r"stop_at judges accuracy .* digits has none"):
        check(tmp_path, stop_at={"accuracy": 90})
    check(tmp_path, stop_at={"accuracy": 90}, validation_fraction=0.1)


def test_a_spoiled_evaluation_is_redone_on_a_quiet_machine_without_training(tmp_path):
    text = "name: x\nevaluations: {probe: {kind: linear}}\nexperiments: {main: {exclusive: true}}"
    plan = plan_of(tmp_path, text)
    (cell,) = plan.cells
    attempt = stored_attempt(tmp_path, cell)
    (attempt.folder / WEIGHTS).touch()
    write_rows(attempt.folder / "energy.parquet", [], ENERGY)
    probe = cell.evaluations["probe"]
    energy = [{"phase": "evaluation", "component": "gpu", "shared": True, "warmup": False}]
    StoredEvaluation("linear", "{}", json.dumps(probe.revisions), energy=energy).save(attempt, probe)
    digests = {subject: getattr(attempt, name) for name, subject in cell.subjects().items()}
    job = job_of(cell, tmp_path, digests)

    chosen = launch.ChosenCells.load(plan.path, tmp_path, tmp_path)
    assert launch._pending(chosen, [job], lambda: ["it is loaded"]) == []
    assert list(Summary.of(tmp_path, [job], {}).spoiled) == [cell.id]
    (again,) = launch._pending(chosen, [job], lambda: [])
    assert (again.trained().folder, again.epochs_left()) == (attempt.folder, 0)
    assert cell_states(plan, [cell], tmp_path)[0].state == "trained"


def test_ctrl_c_ends_an_estimate_that_waits_for_an_exclusive_cell(tmp_path, monkeypatch):
    chosen = launch.ChosenCells.load(write_study(tmp_path), tmp_path, tmp_path)
    monkeypatch.setattr(launch, "time", Mock(sleep=lambda _: signal.raise_signal(signal.SIGINT)))
    monkeypatch.setattr(launch, "_devices", lambda *_: pytest.fail("It went on beside the exclusive cell."))
    # A shell's background job inherits SIGINT as ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with lock_host(tmp_path, exclusive=True), pytest.raises(KeyboardInterrupt):
            launch.estimate_here(chosen, launch.Options("cpu"))
    finally:
        signal.signal(signal.SIGINT, earlier)


def test_the_closing_line_says_whose_accuracy_it_gives(tmp_path):
    (cell,) = plan_of(tmp_path, "name: x\nevaluations: {probe: {kind: linear}}\nexperiments: {main: }").cells
    attempt, probe = stored_attempt(tmp_path, cell, accuracy=41.5), cell.evaluations["probe"]
    metrics = metric_rows({("test", "accuracy"): 96.0, ("test", "majority_accuracy"): 96.0})
    StoredEvaluation("linear", "{}", json.dumps(probe.revisions), metrics=metrics).save(attempt, probe)
    assert runner._describe(job_of(cell, tmp_path), attempt, "9s") == (
        "finished in 9s; kNN test accuracy 41.50%; "
        "probe test accuracy 96.00%, which naming the commonest class would reach"
    )


def test_a_kinds_memory_is_worked_out_once_for_each_version_of_the_code(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("repro.training.memory.needed_bytes", needed := Mock(side_effect=[1, 2, 3, 4]))
    cells = load_plan(write_study(tmp_path, {"batch_size": [16, 32], "seed": [0, 1]})).cells

    def in_a_new_run():
        needs = memory.MemoryNeeds(Registry(), [])
        return [needs.of(cell, data) for cell, data in preflight.known_sizes(cells)]

    assert in_a_new_run() == in_a_new_run() == [1, 1, 2, 2] and needed.call_count == 2
    monkeypatch.setattr(memory, "code_version", lambda: "later")
    assert in_a_new_run() == [3, 3, 4, 4]


def test_durations():
    assert [parse_seconds(text) for text in ("4h", "1.5 hours", "1h30m", "90 min", "45S")] == [
        14400,
        *[5400] * 3,
        45,
    ]
    for text in ("4", "h", "0s", "-1h", "4h later"):
        with pytest.raises(InputError, match="not a length of time"):
            parse_seconds(text)
