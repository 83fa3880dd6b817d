"""Devices that cannot be used, on fakes of what torch and NVML present."""

from dataclasses import replace

import pynvml
import pytest
import torch

from repro.data import catalog
from repro.errors import InputError
from repro.execution import devices, launch
from repro.execution.devices import Card, check_gpus, choose_devices
from repro.execution.memory import GIB, check_memory
from repro.machine import driver
from repro.study.load import load_plan
from tests.support import plan_of, write_study

LONG = "name: long\nrequires: gpu\nexperiments: {main: }"
CARD = Card("cuda:0", "GeForce GTX 1660 Ti", "aa", 6 * GIB, native_bf16=False)

# The child that tries a kernel imports this in place of torch. cuda:1 is a V100.
FAKE_TORCH = """
from types import SimpleNamespace as Fake
def properties(device):
    return Fake(name="Tesla " + device, uuid=device[-1], total_memory=16 << 30, major=7)
cuda = Fake(get_device_properties=properties, mem_get_info=lambda device: (9 << 30, 16 << 30))
def ones(size, device):
    if device == "cuda:1":
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\\nSearch...")
    return Fake(sum=lambda: Fake(item=lambda: size))
"""


@pytest.fixture
def gpus(monkeypatch):
    def pretend(seen_by_torch, installed):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(seen_by_torch))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: seen_by_torch)
        monkeypatch.setattr(devices, "gpu_is_installed", lambda: installed)

    return pretend


def test_a_long_study_never_starts_on_the_cpu_by_accident(tmp_path, gpus):
    gpus(0, installed=False)
    with pytest.raises(InputError) as refusal:
        choose_devices(None, plan_of(tmp_path, LONG))
    assert all(hint in str(refusal.value) for hint in ("--gpus all", "driver", "--smoke", "--device cpu"))
    assert choose_devices("cpu", plan_of(tmp_path, LONG)) == ["cpu"]
    assert choose_devices(None, plan_of(tmp_path, LONG, smoke=True)) == ["cpu"]


def test_a_gpu_that_torch_cannot_use_stops_any_study(tmp_path, gpus):
    plan = load_plan(write_study(tmp_path))
    gpus(0, installed=True)
    with pytest.raises(InputError, match="torch sees none"):
        choose_devices(None, plan)
    gpus(0, installed=False)
    assert choose_devices(None, plan) == ["cpu"]


def test_devices_as_typed(tmp_path, gpus):
    plan = plan_of(tmp_path, LONG)
    gpus(2, installed=True)
    assert choose_devices(None, plan) == ["cuda:0"]
    assert choose_devices("cuda, CUDA:1,cuda:0", plan) == ["cuda:0", "cuda:1"]
    for typed in ("cuda:2", "gpu", "cpu,cuda:0", ""):
        with pytest.raises(InputError, match="--device"):
            choose_devices(typed, plan)


def test_a_card_with_no_kernels_is_refused(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text(FAKE_TORCH)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert check_gpus(["cuda:0"]) == [Card("cuda:0", "Tesla cuda:0", "0", 16 * GIB, False, None, 9 * GIB)]
    with pytest.raises(InputError, match=r"(?s)cuda:1 .* no kernel image.*CUDA 12\.6"):
        check_gpus(["cuda:0", "cuda:1"])


@pytest.mark.parametrize("reported_cuda", [12, 13])  # 13 is by the image's compatibility library
def test_an_old_driver_in_a_container_gets_our_advice(monkeypatch, reported_cuda):
    monkeypatch.setattr(driver, "installed_driver", lambda: driver.Driver("550.54.14", reported_cuda, 1))
    monkeypatch.setattr(driver, "torch_cuda", lambda: "13.0")
    monkeypatch.setattr(driver, "in_container", lambda: True)
    assert "580.65.06 or newer on the host, or a torch built for CUDA 12" in driver.no_gpu_cause()


@pytest.mark.parametrize(
    ("code", "container", "remedy"),
    [
        (pynvml.NVML_ERROR_UNKNOWN, True, "Only a new container"),
        (pynvml.NVML_ERROR_UNKNOWN, False, "reboot the host"),
        (pynvml.NVML_ERROR_GPU_IS_LOST, True, "reboot the host"),
        (pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, False, "was updated"),
    ],
)
def test_a_lost_gpu_gets_its_remedy(monkeypatch, code, container, remedy):
    def refuse():
        raise pynvml.NVMLError(code)

    monkeypatch.setattr(pynvml, "nvmlInit", refuse)
    monkeypatch.setattr(driver, "in_container", lambda: container)
    assert remedy in devices.why_lost(CARD, try_kernel=False)


def test_cells_that_cannot_fit_are_named_with_a_filter_that_avoids_them(tmp_path):
    plan = load_plan(write_study(tmp_path, {"method": ["simclr", "moco", "ccssl"], "seed": [0, 1]}))
    gib = {"simclr": 2, "moco": 2.5, "ccssl": 6.2}
    needed = {cell.id: int(gib[cell.settings["method"]] * GIB) for cell in plan.cells}
    with pytest.raises(InputError, match=r"(?s)2 cells cannot fit .* 6\.0 GiB.*ccssl .* 6\.2 GiB") as refusal:
        check_memory(plan.cells, needed, [CARD], 1)
    assert "add --only method=simclr,moco." in str(refusal.value)
    fitting = plan.select(["method=simclr,moco"])
    check_memory(fitting, needed, [CARD], 2)
    with pytest.raises(InputError, match=r"Use --jobs 2\."):
        check_memory(fitting, needed, [CARD], 4)


def test_a_run_refuses_what_cannot_fit_before_any_download(tmp_path, gpus, monkeypatch):
    gpus(1, installed=True)
    monkeypatch.setattr(devices, "try_kernels", lambda _: [replace(CARD, memory_bytes=4 * GIB)])
    monkeypatch.setattr(catalog, "load", lambda *_: pytest.fail("the data was fetched"))
    study = write_study(tmp_path, {"batch_size": [16, 8192]}, dataset="cifar10")
    chosen = launch.ChosenCells.load(str(study), tmp_path / "runs", tmp_path / "data")
    with pytest.raises(InputError, match=r"(?s)1 cell cannot fit.* 8192 images.*add --only batch_size=16\."):
        launch.run_here(chosen, launch.Options(), print)
