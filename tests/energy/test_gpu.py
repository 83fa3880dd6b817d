"""Acceptance tests of the meter on a real GPU, which nothing else may be using."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pynvml
import pytest
from pytest import approx

from repro.energy.meter import Meter
from repro.energy.nvml import Gpu
from repro.energy.sensors import PolledPower
from tests.energy.rig import by_component

pytestmark = pytest.mark.gpu

NEIGHBOUR = """
import select, sys, torch
matrix = torch.randn(8192, 8192, device="cuda")
print(flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    (matrix[:2048] @ matrix).sum().item()
"""
# The shell ends at once, so that the neighbour is no descendant of the test. It ends when its input closes.
DETACHED = ["sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh", sys.executable, "-c", NEIGHBOUR]


@pytest.fixture
def torch(monkeypatch, tmp_path):
    import torch

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # so that no verdict on the counter is recalled
    return torch


@pytest.fixture
def uuid(torch):
    return str(torch.cuda.get_device_properties(0).uuid)


def work(torch, seconds, between=lambda: None):
    matrix = torch.randn(2048, 2048, device="cuda")
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for _ in range(10):
            matrix @ matrix
        torch.cuda.synchronize()
        between()


@contextmanager
def neighbour():
    with subprocess.Popen(DETACHED, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.wait()
        assert shell.stdout.readline(), "the second process did not start"
        yield
        shell.stdin.close()
        shell.stdout.read()


def test_the_counter_agrees_with_polled_power(torch, uuid):
    with ExitStack() as cleanup, Meter(uuid, torch.cuda.synchronize) as meter:
        gpu = Gpu(uuid, cleanup)
        if gpu.sensor().source != "nvml_counter":
            pytest.skip("this GPU has no energy counter")
        polled = PolledPower("gpu", "nvml_polled", gpu.read_watts)
        work(torch, 2)  # reported power is a mean over the last second, so let it settle
        meter.start()
        polled.open(time.monotonic())
        work(torch, 6, lambda: polled.poll(time.monotonic()))
        integrated = polled.close(time.monotonic(), shared=False)
        counted = by_component(meter.stop())["gpu"]
        print(f"counter {counted.joules} J, polled power {integrated.joules} J, in {counted.seconds:.1f} s")
        assert (counted.source, counted.note) == ("nvml_counter", None)
        assert counted.joules == approx(integrated.joules, rel=0.1)
        if limit_watts := meter.facts()["power_limit_watts"]:
            assert counted.joules / counted.seconds < 1.2 * limit_watts


@pytest.mark.parametrize("listed", [True, False], ids=["listed", "as if outside the container"])
def test_a_second_process_on_the_card_is_noticed_and_our_own_work_is_not(torch, uuid, monkeypatch, listed):
    def shared():
        work(torch, 1.5)
        meter.start()
        work(torch, 2.5)
        torch.cuda.empty_cache()
        return by_component(meter.stop())["gpu"].shared

    with ExitStack() as cleanup, Meter(uuid, torch.cuda.synchronize) as meter:
        assert not shared(), "a false alarm, unless something else is using this GPU"
        if not listed:
            ours, query = Gpu(uuid, cleanup).occupancy().pids, pynvml.nvmlDeviceGetComputeRunningProcesses
            monkeypatch.setattr(
                pynvml,
                query.__name__,
                lambda card: [process for process in query(card) if process.pid in ours],
            )
        with neighbour():
            assert shared()
        shared()  # while the second process's memory is being freed
        assert not shared()


def test_a_command_is_charged_for_the_gpu_only_if_it_uses_it():
    def components(code):
        command = [sys.executable, "-m", "repro", "measure", "--json", "--", sys.executable, "-c", code]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["runs"][0][
            "components"
        ]

    assert "gpu" not in components("import time, torch; torch.cuda.is_available(); time.sleep(2)")
    assert components("import time, torch; x = torch.ones(9, device=0); time.sleep(3)")["gpu"]["joules"] > 0
