"""The meter of a command's process tree. The commands are real, and the sensors follow the rig's clock."""

import os
import signal
import subprocess
import sys
import time

import pynvml
import pytest
from pytest import approx

from repro.energy import family
from repro.energy.command import CommandMeter
from repro.energy.task_clock import TaskClock
from tests.energy.rig import MIB, STRANGER, UUID, curve_joules

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
SPIN = "import time\nwhile time.process_time() < 0.2: pass"


@pytest.fixture
def meter(rig, monkeypatch):
    rig.add_host()
    rig.card.listed = {}
    monkeypatch.setattr(CommandMeter, "_poll_until", lambda self, finished: None)  # the rig polls
    with CommandMeter() as meter:
        yield meter
        meter.kill()


def finish(meter):
    deadline = time.monotonic() + 60
    while meter.reap() is None or meter.running():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    meter.reap()
    return meter.stop()


@pytest.mark.parametrize("counter", [True, False])
def test_a_commands_joules_are_right_within_one_percent(rig, meter, counter):
    if not counter:
        rig.refuse("nvmlDeviceGetTotalEnergyConsumption")
    rig.wait(3.33)
    with CommandMeter() as meter, meter.launch(["cat"], **PIPES) as process:
        rig.wait(2, meter)
        rig.card.listed = {process.pid: 700}
        rig.wait(27.77, meter)
        process.stdin.close()
        usage = finish(meter)
    expected = {"gpu": curve_joules(3.33, 33.1), "cpu": 60 * 29.77, "ram": 8 * 29.77}
    assert {name: part.joules for name, part in usage.components.items()} == approx(expected, rel=0.01)
    assert (usage.joules, usage.seconds) == approx((sum(expected.values()), 29.77), rel=0.01)
    assert (usage.gpus, usage.peak_gpu_memory_bytes) == (["RTX 3090"], 700 * MIB)
    assert not any(part.shared or part.short for part in usage.readings)


def test_split_windows_add_up_even_if_the_gpu_is_first_used_in_a_later_one(rig, meter):
    process = meter.launch(["sleep", "60"])
    rig.wait(2.04, meter)
    parts = [meter.split()]
    rig.card.listed = {process.pid: 700}
    for seconds in (0.02, 3.1, 0.84):
        rig.wait(seconds, meter)
        parts.append(meter.split())
    assert ["gpu" in part.components for part in parts] == [False, True, True, True]
    gpu = sum(parts[1:], parts[0]).components["gpu"]
    assert (gpu.joules, gpu.short, gpu.note) == (approx(curve_joules(0, 6), rel=1e-4), False, None)


def test_only_the_gpus_that_the_tree_uses_are_charged(rig, meter):
    other = rig.cards["GPU-another"]
    other.listed = {STRANGER: 9000}
    process = meter.launch(["sh", "-c", "sleep 60 & echo $!; wait"], stdout=subprocess.PIPE)
    with process.stdout:
        grandchild = int(process.stdout.readline())
    rig.wait(10, meter)
    assert set(meter.split().components) == {"cpu", "ram"}
    rig.card.listed = {grandchild: 500}
    rig.wait(10, meter)
    gpu = meter.split().components["gpu"]
    assert (gpu.joules, gpu.shared) == (approx(curve_joules(10, 20), rel=1e-3), False)
    other.listed[process.pid] = 200
    rig.wait(10, meter)
    usage = meter.split()
    assert usage.components["gpu"].joules == approx(4 * curve_joules(20, 30), rel=1e-3)
    assert usage.components["gpu"].shared and usage.peak_gpu_memory_bytes == 700 * MIB


@pytest.mark.parametrize("state", [{"listed": {STRANGER: 900}}, {"unlisted_mib": 900}])
@pytest.mark.parametrize("started_cuda", [True, False])
def test_an_unlisted_commands_gpu_is_the_one_whose_memory_grew(rig, meter, monkeypatch, state, started_cuda):
    monkeypatch.setattr(family, "CUDA_DEVICES", [os.devnull] if started_cuda else [])
    meter.launch(["sleep", "60"], stdin=subprocess.DEVNULL)
    vars(rig.card).update(state)
    rig.wait(10, meter)
    gpu = meter.stop().components.get("gpu")
    if started_cuda:
        assert (gpu.joules, gpu.shared) == (approx(curve_joules(0, 10), rel=1e-3), False)
        assert "memory grew" in gpu.note
    else:
        assert gpu is None


@pytest.mark.parametrize("reason", ["MIG", "NVML did not start"])
def test_a_gpu_that_cannot_be_read_makes_the_total_unknown(rig, monkeypatch, reason):
    if reason == "MIG":
        pynvml.nvmlDeviceGetMigMode.side_effect = lambda card: [1, 1]
    else:
        rig.refuse("nvmlInit", "LIBRARY_NOT_FOUND")
    with CommandMeter() as meter:
        meter.launch(["sleep", "60"], stdin=subprocess.DEVNULL)
        rig.wait(1, meter)
        assert meter.split().joules > 0
        monkeypatch.setattr(family, "CUDA_DEVICES", [os.devnull])
        usage = meter.stop()
        meter.kill()
    assert usage.joules is None and reason in usage.components["gpu"].note


def test_an_orphans_time_is_the_commands_and_an_earlier_childs_is_not(meter):
    with subprocess.Popen(
        [sys.executable, "-c", f"input()\n{SPIN}\nprint(flush=True)\ninput()"], **PIPES
    ) as earlier:
        meter.launch(["sh", "-c", '(setsid "$0" -c "$1" &); exit 7', sys.executable, SPIN])
        earlier.stdin.write(b"\n")
        earlier.stdin.flush()
        earlier.stdout.readline()
        usage = finish(meter)
        earlier.communicate(b"\n")
    assert meter.reap() == 7
    assert 0.2 <= usage.cpu_seconds < 0.38


def test_what_an_earlier_command_left_is_collected_and_not_charged_to_the_next(meter):
    script = (
        f"import os\nif not os.fork():\n    exec({SPIN!r})\n    print(os.getpid(), flush=True)\n    input()"
    )
    with meter.launch([sys.executable, "-c", script], **PIPES) as first:
        daemon = int(first.stdout.readline())
        while meter.reap() is None:
            time.sleep(0.01)
        meter.launch(["sh", "-c", f"kill {daemon}; while kill -0 {daemon}; do sleep 0.05; done"])
        assert finish(meter).cpu_seconds < 0.1


def test_kill_leaves_nothing_behind(meter):
    script = "trap '' TERM; (setsid sleep 60 & echo $!); exec sleep 60"
    process = meter.launch(["sh", "-c", script], stdout=subprocess.PIPE)
    with process.stdout:
        orphan = int(process.stdout.readline())
    meter.send_signal(signal.SIGTERM)
    assert {orphan, process.pid} <= meter.running()
    meter.kill()
    assert meter.reap() == -signal.SIGKILL
    assert not family.exists(orphan)


def test_peak_memory_sums_the_tree_and_counts_shared_pages_once(meter):
    script = """
import os
shared = b"x" * 60 * 2**20
for _ in range(3):
    if not os.fork():
        break
own = b"y" * 20 * 2**20
os.write(1, b"\\n")
os.read(0, 1)
"""
    with meter.launch([sys.executable, "-c", script], **PIPES) as process:
        process.stdout.read(4)
        peak = meter.split().peak_memory_bytes
    assert 60 + 4 * 20 < peak / MIB < 60 + 4 * 20 + 30


def test_a_passing_peak_is_not_missed_between_samples(meter):
    script = "b'x' * int('80000000'); print(flush=True); input()"
    with meter.launch([sys.executable, "-c", script], **PIPES) as process:
        process.stdout.readline()
        first, second = meter.split(), meter.split()
        process.communicate(b"\n")
    assert first.peak_memory_bytes > 80e6 > 30e6 > second.peak_memory_bytes


def test_the_facts_are_those_of_the_gpu_in_use(rig, meter):
    meter.launch(["sleep", "60"])
    assert meter.facts()["driver"] is None
    meter.claim([UUID])
    assert meter.facts()["power_limit_watts"] == 250


@pytest.mark.parametrize("perf", [True, False])
def test_short_workers_that_nobody_waits_for_are_counted_or_else_unknown(monkeypatch, perf):
    script = """
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(20):
    if not os.fork():
        while time.process_time() < 0.02: pass
        os._exit(0)
    try: os.wait()
    except ChildProcessError: pass
"""
    if not perf:
        monkeypatch.setattr(TaskClock, "open", lambda: None)
    elif clock := TaskClock.open():
        clock.close()
    else:
        pytest.skip("this host does not allow perf")
    with CommandMeter() as meter:
        meter.launch([sys.executable, "-S", "-c", script])
        meter.follow(lambda: time.sleep(0.02), stopping=lambda: False)
        usage = meter.take()
    cpu = usage.components["cpu"]
    if perf:
        assert usage.cpu_seconds > 0.38 and usage.joules > 0
    else:
        assert cpu.measured or (usage.joules is None and "only perf can count" in cpu.note)
