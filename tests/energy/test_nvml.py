import time
from contextlib import ExitStack

import pynvml
import pytest
from pytest import approx

from repro.energy.meter import Meter
from repro.energy.nvml import Gpu
from repro.energy.sensors import PolledPower
from tests.energy.rig import UUID, by_component, curve_joules

COUNTER, POWER = "nvmlDeviceGetTotalEnergyConsumption", "nvmlDeviceGetPowerUsage"


@pytest.fixture
def make(rig):
    rig.add_host()
    return lambda uuid=UUID: Meter(uuid, lambda: None)


@pytest.mark.parametrize("uuid", [UUID, f"GPU-{UUID}"])
def test_only_the_training_device_is_charged(rig, make, monkeypatch, uuid):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"GPU-{UUID}")
    gpu = rig.window(make(uuid), 10)["gpu"]
    assert (gpu.joules, gpu.seconds) == approx((curve_joules(0, 10), 10), rel=1e-5)
    assert (gpu.source, gpu.measured, gpu.note) == ("nvml_counter", True, None)
    assert not gpu.short and not gpu.shared


def test_each_window_owns_its_first_reading(rig, make):
    meter = make()
    for start in (0, 8, 16):
        assert rig.window(meter, 5)["gpu"].joules == approx(curve_joules(start, start + 5), rel=1e-5)
        rig.wait(3)


@pytest.mark.parametrize("polled", [False, True])
def test_short_windows_are_flagged_and_pool_to_the_right_total(rig, make, polled):
    if polled:
        rig.refuse(COUNTER)
    meter = make()
    readings = [rig.window(meter, seconds)["gpu"] for seconds in [0.13, 0.02, 0.31, 0.04] * 20]
    assert all(reading.short for reading in readings)
    assert all(reading.joules > 0 or "between two updates" in reading.note for reading in readings)
    assert sum(reading.seconds for reading in readings) == approx(10)
    assert sum(reading.joules for reading in readings) == approx(curve_joules(0, 10), rel=1e-3)


def test_without_a_counter_power_is_polled_and_labelled(rig, make):
    rig.refuse(COUNTER)
    gpu = rig.window(make(), 10)["gpu"]
    assert (gpu.source, gpu.measured) == ("nvml_polled", True)
    assert gpu.joules == approx(curve_joules(0, 10), rel=1e-3)


def test_a_counter_that_reads_zero_is_not_believed(rig, make):
    getattr(pynvml, COUNTER).side_effect = lambda card: 0
    assert rig.window(make(), 1)["gpu"].source == "nvml_polled"


@pytest.mark.parametrize(
    ("refused", "reason"),
    [
        ((COUNTER, POWER), "neither energy nor power"),
        (("nvmlInit",), "NVML did not start"),
        (("nvmlDeviceGetHandleByUUID",), UUID),
    ],
)
def test_a_gpu_with_nothing_to_read_is_unknown_with_a_reason(rig, make, refused, reason):
    for function in refused:
        rig.refuse(function)
    meter = make()
    readings = rig.window(meter, 1)
    gpu = readings["gpu"]
    assert (gpu.joules, gpu.source, gpu.measured, gpu.seconds) == (None, "none", False, approx(1))
    assert reason in gpu.note
    assert readings["cpu"].joules == approx(60)
    assert meter.facts()["idle_watts"] is None


@pytest.mark.parametrize("names", ["instance", "parent"])
def test_mig_has_no_energy_and_says_so(rig, make, names):
    if names == "instance":
        rig.cards = {f"MIG-{UUID}": rig.card}
    else:
        pynvml.nvmlDeviceGetMigMode.side_effect = lambda card: [1, 1]
    gpu = rig.window(make(), 1)["gpu"]
    assert gpu.joules is None and "MIG" in gpu.note


def test_a_reset_voids_its_window_alone_even_if_the_counter_climbs_past_its_start(rig, make):
    rig.card.offset_joules = 1
    meter = make()
    meter.start()
    rig.wait(2, meter)
    rig.card.offset_joules = -curve_joules(0, 2)
    rig.wait(8, meter)
    gpu = by_component(meter.stop())["gpu"]
    assert gpu.joules is None and "reset" in gpu.note
    assert rig.window(meter, 5)["gpu"].joules == approx(curve_joules(10, 15), rel=1e-5)


def test_a_stuck_counter_is_unknown_not_zero(rig, make):
    rig.card.scale = 0
    gpu = rig.window(make(), 3)["gpu"]
    assert gpu.joules is None and "stuck" in gpu.note


def test_a_gpu_lost_in_mid_window_raises_nothing(rig, make):
    meter = make()
    meter.start()
    rig.refuse(COUNTER, "GPU_IS_LOST")
    rig.wait(1, meter)
    gpu = by_component(meter.stop())["gpu"]
    assert gpu.joules is None and "lost" in gpu.note


def test_a_gap_in_polling_is_noted(rig, make):
    rig.refuse(COUNTER)
    assert "interpolated" in rig.window(make(), 30, step=30)["gpu"].note


@pytest.mark.gpu
def test_a_real_counter_agrees_with_polled_power():
    import torch

    uuid = str(torch.cuda.get_device_properties(0).uuid)
    matrix = torch.randn(2048, 2048, device="cuda")

    def work(seconds, polled):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for _ in range(10):
                matrix @ matrix
            torch.cuda.synchronize()
            polled.poll(time.monotonic())

    with ExitStack() as cleanup, Meter(uuid, torch.cuda.synchronize) as meter:
        gpu = Gpu(uuid, cleanup)
        if gpu.sensor().source != "nvml_counter":
            pytest.skip("this GPU has no energy counter")
        polled = PolledPower("gpu", "nvml_polled", gpu.read_watts)
        polled.open(time.monotonic())
        work(2, polled)  # reported power is a mean over the last second, so let it settle
        meter.start()
        polled.open(time.monotonic())
        work(6, polled)
        integrated = polled.close(time.monotonic(), shared=False)
        counted = by_component(meter.stop())["gpu"]
        assert counted.joules == approx(integrated.joules, rel=0.1)
        assert counted.joules / counted.seconds < 1.2 * meter.facts()["power_limit_watts"]
