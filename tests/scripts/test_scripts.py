"""Cells that run a command, through the real runner, workers and store."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import repro
from repro.cli.status import _on_one_line
from repro.errors import InputError
from repro.execution import launch, runner, slurm
from repro.execution.devices import Card, command_environment
from repro.execution.states import cell_states
from repro.execution.stopping import Stop
from repro.quoting import as_typed
from repro.store.attempts import read_attempts
from tests.support import REPRO

SCRIPT = """
import json, os, signal, subprocess, sys, time
mode, value = sys.argv[1:]
def report(**numbers):
    with open(os.environ["REPRO_METRICS"], "a") as file:
        print(json.dumps(numbers), file=file)
with open("seen.jsonl", "a") as file:
    print(json.dumps([value, os.environ.get("CUDA_VISIBLE_DEVICES")]), file=file)
if mode == "crash":
    print("\\x1b[31mthe last words")
    sys.exit(7)
if mode == "malformed":
    open(os.environ["REPRO_METRICS"], "a").write("{'f1': \\n")
if mode == "edit":
    open("train.py", "a").write("#")
if mode in ("hang", "daemon"):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    child = subprocess.Popen(["sleep", "600"], start_new_session=value == "session")
    open("pids.tmp", "w").write(f"{os.getpid()} {child.pid}")
    os.rename("pids.tmp", "pids")
    time.sleep(600 * (mode == "hang"))
if mode == "launcher":
    report(epoch=0, accuracy=99)
    if os.fork():
        sys.exit()
    while time.process_time() < 0.3:
        pass
for epoch in (1, 2):
    report(epoch=epoch, loss=float("nan") if mode == "nan" else 1 / epoch, accuracy=40 + epoch)
report(f1=0.5)
"""


def write(folder, mode=("plain",), value=("x",), **experiment):
    (folder / "train.py").write_text(SCRIPT)
    command = [sys.executable, "-S", "train.py", "{mode}", "{value}"]
    main = {"command": command, "inputs": ["train.py"], "grid": {"mode": mode, "value": value}} | experiment
    (folder / "study.yaml").write_text(json.dumps({"name": "mine", "experiments": {"main": main}}))


def select(folder):
    return launch.ChosenCells.load(str(folder / "study.yaml"), folder / "runs", folder / "data")


def run(folder, **options):
    return launch.run_here(select(folder), launch.Options(allow_commands=True, **options), lambda _: None)


def seen(folder):
    return [json.loads(line) for line in (folder / "seen.jsonl").read_text().splitlines()]


def wait_until_gone(folder):
    for pid in map(int, (folder / "pids").read_text().split()):
        for _ in range(3000):
            try:
                if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                    break
            except psutil.NoSuchProcess:
                break
            time.sleep(0.01)
        else:
            os.kill(pid, signal.SIGKILL)
            pytest.fail("a process of the command was left behind")


def test_nothing_runs_without_the_users_word(tmp_path):
    write(tmp_path, value=["a b", "\x1b[2K\rharmless"])
    cluster = slurm.Cluster(None, "1", 1, None, 1, None)
    for start in (
        lambda: launch.run_here(select(tmp_path), launch.Options(), print),
        lambda: launch.run_on_slurm(select(tmp_path), cluster, launch.Options()),
    ):
        with pytest.raises(InputError, match="add --allow-commands") as refusal:
            start()
        assert "train.py plain 'a b'\n" in str(refusal.value) and r"$'\x1b[2K\x0dharmless'" in str(
            refusal.value
        )
    assert launch.estimate_here(select(tmp_path), launch.Options())[1]["cells_without_estimate"] == 2
    assert {path.name for path in tmp_path.iterdir()} == {"train.py", "study.yaml"}


def test_a_shown_command_is_the_one_that_a_shell_would_run():
    words = ["é", "a b", "$HOME; x", "it's\n\\", ""]
    printed = subprocess.run(["bash", "-c", as_typed(["printf", "%s|", *words])], capture_output=True).stdout
    assert printed.decode().split("|")[:-1] == words


def test_a_script_is_run_stored_and_run_again_only_when_its_inputs_change(tmp_path, monkeypatch):
    (tmp_path / "blocked").mkdir()
    (tmp_path / "blocked" / "torch.py").write_text("raise ImportError('a worker of commands needs no torch')")
    monkeypatch.syspath_prepend(tmp_path / "blocked")
    values = ["$(touch hacked); `touch hacked` *", "~/two words"]
    write(tmp_path, value=values)
    assert run(tmp_path, device="cpu", tensorboard=True).finished == 2
    assert seen(tmp_path) == [[os.path.expanduser(value), ""] for value in values]  # noqa: PTH111
    assert not (tmp_path / "hacked").exists()
    assert len(list(tmp_path.glob("runs/tensorboard/*/events.*"))) == 2

    def query(sql):
        return repro.load(tmp_path / "study.yaml", artifacts=tmp_path / "runs").select(sql).rows

    assert query("SELECT DISTINCT accuracy, epochs_done, total_joules > 0 AS metered FROM results") == [
        (42, 2, True)
    ]
    assert query("SELECT DISTINCT epoch, loss FROM epochs ORDER BY 1") == [(1, 1), (2, 0.5)]
    assert query("SELECT sum(value) AS f1 FROM metrics WHERE metric = 'f1'") == [(1,)]
    run(tmp_path)
    assert len(seen(tmp_path)) == 2
    (tmp_path / "train.py").write_text(SCRIPT.replace("40 +", "50 +"))
    assert query("FROM results") == []
    assert run(tmp_path, per_device=2).finished == 2
    assert query("SELECT DISTINCT accuracy, energy_shared FROM results") == [(52, True)]


def test_each_way_to_end_badly_is_named(tmp_path):
    write(tmp_path, mode=["crash", "malformed", "nan", "daemon", "edit"], value=["session"])
    summary = run(tmp_path)
    crash, edit = summary.failed.values()
    assert "exited with status 7" in crash and crash.endswith("\n    the last words")
    assert "train.py changed while the command ran" in edit
    assert summary.lines()[-1].startswith("2 finished, 1 diverged, 2 failed, 0 left.")
    assert summary.exit_status == 1
    assert _on_one_line(crash + "\n    the very last").endswith("ends: ... the very last")
    wait_until_gone(tmp_path)


def test_a_launchers_background_job_is_metered_to_its_end(tmp_path):
    write(tmp_path, mode=["launcher"])
    assert run(tmp_path).finished == 1
    results = repro.load(tmp_path / "study.yaml", artifacts=tmp_path / "runs")
    assert results.select("SELECT accuracy, epochs_done FROM results").rows == [(42, 3)]
    [(seconds,)] = results.select("SELECT sum(seconds) AS seconds FROM energy WHERE component = 'cpu'").rows
    assert seconds >= 0.3


@pytest.mark.parametrize("ended", ["run asked", "group killed", "worker killed", "terminal closed"])
def test_a_stopped_command_leaves_no_process_and_no_result(tmp_path, ended):
    write(tmp_path, mode=["hang"], value=["group" if ended == "worker killed" else "session"])
    command = [*REPRO, "run", tmp_path / "study.yaml", "--allow-commands", "--artifacts", tmp_path / "runs"]
    with subprocess.Popen(["env", "--default-signal=HUP", *command], start_new_session=True) as process:
        while not (tmp_path / "pids").exists():
            assert process.poll() is None
            time.sleep(0.01)
        if ended == "worker killed":
            psutil.Process(int((tmp_path / "pids").read_text().split()[0])).parent().kill()
        elif ended == "run asked":
            process.terminate()
        else:
            os.killpg(process.pid, signal.SIGHUP if ended == "terminal closed" else signal.SIGKILL)
    statuses = {"run asked": 3, "group killed": -9, "worker killed": 1, "terminal closed": -1}
    assert process.returncode == statuses[ended]
    wait_until_gone(tmp_path)
    plan, _ = select(tmp_path).prepare()
    (state,) = cell_states(plan, plan.cells, tmp_path / "runs")
    assert state.state == ("failed" if ended == "worker killed" else "interrupted")


def test_a_copy_that_outlived_its_run_is_ended_before_the_cell_runs_again(tmp_path):
    write(tmp_path)
    earlier = tmp_path / "runs" / "cells" / select(tmp_path).cells[0].id / "earlier" / "reported.jsonl"
    with subprocess.Popen(["sleep", "60"], env=os.environ | {"REPRO_METRICS": str(earlier)}) as survivor:
        assert run(tmp_path).finished == 1
    assert survivor.returncode == -signal.SIGKILL


def test_a_spoiled_cell_is_announced_and_redone_once_a_run_on_a_quiet_machine(tmp_path, monkeypatch, capsys):
    write(tmp_path, exclusive=True)
    (cell,) = select(tmp_path).cells
    monkeypatch.setattr("repro.execution.jobs.why_spoiled", lambda _: "another process used the GPU")
    assert list(run(tmp_path).spoiled) == [cell.id]
    printed = capsys.readouterr()
    assert "; its energy is spoiled" in printed.err and "another process" not in printed.err
    assert f"{cell.id}: another process used the GPU" in printed.out
    for busy, attempts in ((["it is loaded"], 1), ([], 2)):
        monkeypatch.setattr(launch, "why_not_quiet", lambda _, busy=busy: busy)
        assert run(tmp_path).exit_status == 0
        assert len(read_attempts(tmp_path / "runs", cell.id)) == attempts


def test_a_lost_gpu_stops_the_run_and_fails_no_cell(tmp_path, monkeypatch):
    write(tmp_path, mode=["crash", "plain"])
    plan, jobs = select(tmp_path).prepare()
    monkeypatch.setattr(runner.driver, "fault", lambda _: None)
    monkeypatch.setattr(runner, "why_lost", lambda card, try_kernel: "It was lost." if try_kernel else None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-aa,GPU-bb")
    card = Card("cuda:1", "GPU", "bb", 2**30, False)
    with pytest.raises(InputError, match=r"It was lost\. Finished cells are safe"):
        runner.Runner(jobs, runner.Packing(["cuda:1"]), Stop(), [card]).run()
    assert seen(tmp_path) == [["x", "GPU-bb"]]
    assert [s.state for s in cell_states(plan, plan.cells, tmp_path / "runs")] == ["interrupted", "pending"]
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert command_environment("cuda:1") == {"CUDA_VISIBLE_DEVICES": "1"}
