import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from repro.energy.meter import Meter
from repro.energy.neighbours import Family, gpu_is_shared
from tests.energy.rig import UUID, by_component

STRANGER = 2**22 + 1  # above any real PID
SPIN = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\ninput()"


def test_a_workers_time_counts_once_while_it_lives_and_after_it_ends():
    family = Family()
    before = family.cpu_seconds()
    with subprocess.Popen(
        [sys.executable, "-c", SPIN], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as worker:
        worker.stdout.readline()
        alive = family.cpu_seconds() - before
        assert not gpu_is_shared([os.getpid(), worker.pid, os.getppid()], family)
        worker.communicate(b"\n")
    assert worker.pid not in family.pids()
    assert 0.25 < alive <= family.cpu_seconds() - before < alive + 0.25


@pytest.mark.parametrize(
    ("pids", "shared"),
    [
        ([os.getpid()], False),
        ([os.getpid(), STRANGER], True),
        ([STRANGER], False),  # in a container, this process under the host's number
        ([STRANGER, STRANGER + 1], True),
        ([0, 0], True),
        ([], False),
    ],
    ids=["alone", "company", "alone in a container", "company in a container", "hidden pids", "unlisted"],
)
def test_gpu_processes_are_counted_across_pid_namespaces(pids, shared):
    assert gpu_is_shared(pids, Family()) is shared


def test_a_visitor_that_leaves_before_the_end_still_marks_the_window(rig):
    rig.add_host()
    meter = Meter(UUID, lambda: None)
    meter.start()
    rig.card.pids.append(STRANGER)
    rig.wait(2, meter)
    rig.card.pids.remove(STRANGER)
    rig.wait(2, meter)
    assert by_component(meter.stop())["gpu"].shared
    rig.cards["GPU-another"].pids.append(STRANGER)
    assert not rig.window(meter, 2)["gpu"].shared


def test_a_busy_gpu_has_no_idle_power(rig):
    rig.add_host()
    rig.card.pids.append(STRANGER)
    assert Meter(UUID, lambda: None).facts()["idle_watts"] is None


@pytest.mark.parametrize(("foreign_cores", "shared"), [(0, False), (0.3, False), (1, True)])
@pytest.mark.parametrize("seconds", [0.1, 3])
def test_only_other_peoples_cpu_time_marks_the_host_shared(rig, monkeypatch, foreign_cores, shared, seconds):
    rig.add_host()
    monkeypatch.setattr(psutil, "cpu_count", lambda: 8)
    monkeypatch.setattr(Family, "cpu_seconds", lambda self: 6 * rig.now)
    monkeypatch.setattr(
        psutil, "cpu_times", lambda: SimpleNamespace(user=(6 + foreign_cores) * rig.now, nice=0, system=0)
    )
    meter = Meter(UUID, lambda: None)
    last = [rig.window(meter, seconds) for _ in range(round(3 / seconds))][-1]
    assert (last["cpu"].shared, last["ram"].shared, last["gpu"].shared) == (shared, shared, False)
