import subprocess
import sys
import threading

import pynvml
import pytest
from pytest import approx

from repro.energy.meter import Meter
from tests.energy.rig import UUID, by_component, curve_joules


@pytest.fixture(autouse=True)
def host(rig):
    rig.add_host()


def test_queued_kernels_are_charged_to_the_window_that_launched_them(rig):
    queue = []
    meter = Meter(UUID, lambda: rig.wait(queue.pop() if queue else 0))
    queue.append(2)
    meter.start()
    queue.append(7)
    gpu = by_component(meter.stop())["gpu"]
    assert (gpu.seconds, gpu.joules) == approx((7, curve_joules(2, 9)), rel=1e-5)


def test_a_window_left_open_is_discarded(rig):
    meter = Meter(UUID, lambda: None)
    meter.start()
    rig.wait(4, meter)
    assert rig.window(meter, 6)["gpu"].joules == approx(curve_joules(4, 10), rel=1e-5)
    with pytest.raises(RuntimeError, match="no window"):
        meter.stop()


def test_quick_epochs_on_a_gpu_lose_no_energy_between_their_windows(rig):
    """As on an H100: epochs of 110 ms, with 10 ms between them, and a counter that moves every 100 ms."""
    meter, readings = Meter(UUID, lambda: None), []
    for _ in range(100):
        readings.append(rig.window(meter, 0.11)["gpu"])
        rig.wait(0.01)
    assert sum(reading.seconds for reading in readings) == approx(11.99)
    assert sum(reading.joules for reading in readings) == approx(curve_joules(0, 11.9), rel=1e-5)
    assert {reading.source for reading in readings} == {"nvml_counter"}
    assert pynvml.nvmlDeviceGetTotalEnergyConsumption.call_count <= 102


@pytest.mark.parametrize(("uuid", "pause"), [(UUID, 0.2), (None, 0.01)], ids=["gpu", "cpu"])
def test_a_pause_between_windows_is_in_neither(rig, uuid, pause):
    meter = Meter(uuid, lambda: None)
    rig.window(meter, 1)
    rig.wait(pause)
    cpu = rig.window(meter, 1)["cpu"]
    assert (cpu.seconds, cpu.joules) == approx((1, 60))


def test_facts(rig):
    facts = Meter(UUID, lambda: None).facts()
    assert facts == {"driver": "580.82.07", "power_limit_watts": 250, "idle_watts": 150}


def test_training_on_the_cpu_leaves_the_gpus_alone(rig):
    meter = Meter(None, lambda: None)
    assert set(rig.window(meter, 1)) == {"cpu", "ram"}
    assert set(meter.facts().values()) == {None}
    pynvml.nvmlInit.assert_not_called()


def test_the_thread_polls_until_the_meter_closes(rig, monkeypatch):
    rig.refuse("nvmlDeviceGetTotalEnergyConsumption")
    polled = threading.Event()
    monkeypatch.setattr(Meter, "poll", lambda self: polled.set())
    with Meter(UUID, lambda: None):
        assert polled.wait(30)
    assert "meter" not in [thread.name for thread in threading.enumerate()]
    pynvml.nvmlShutdown.assert_called_once()


def test_metering_and_the_doctor_need_no_torch():
    code = "import sys, repro.energy.meter, repro.doctor; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
