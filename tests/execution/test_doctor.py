import json
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pynvml
import pytest
import typer
from typer.testing import CliRunner

from repro import doctor
from repro.cli.doctor import doctor as command
from repro.energy.meter import Meter
from repro.execution.devices import Card
from repro.machine import driver
from tests.energy.rig import UUID, Rig, deny_rapl

CARD = Card("cuda:0", "GeForce GTX 1660 Ti", UUID, 6 * 2**30, native_bf16=False)


@pytest.fixture
def rig(monkeypatch, tmp_path):
    rig = Rig(monkeypatch, tmp_path)
    rig.card.listed, rig.container = {}, False
    rig.probe = {"torch": "2.14.1", "torchvision": "0.29.1", "gpus": 1}
    monkeypatch.setattr(doctor, "try_kernels", lambda devices: [CARD])
    monkeypatch.setattr(doctor, "probe_torch", lambda: rig.probe)
    monkeypatch.setattr(doctor, "vanishes", lambda folder: rig.container)
    monkeypatch.setattr(doctor, "in_container", lambda: rig.container)
    monkeypatch.setattr(driver, "in_container", lambda: rig.container)
    monkeypatch.setattr(driver, "torch_cuda", lambda: "13.0")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return rig


def examine(rig):
    return {finding.check: finding for finding in doctor.examine(rig.root / "runs", rig.root / "data")}


def invoke(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def cause():
    first, rest = driver.no_gpu_advice().split("\n")
    assert all(hint in rest for hint in ("--gpus all", "driver", "--smoke", "--device cpu"))
    return first


def test_advice_tells_a_missing_driver_from_a_container_without_gpus(rig):
    rig.refuse("nvmlInit", "LIBRARY_NOT_FOUND")
    assert "No NVIDIA driver" in cause() and "580.65.06" in cause()
    rig.container = True
    assert "container was given no GPU" in cause()


def test_advice_names_the_driver_that_this_torch_needs(rig):
    pynvml.nvmlSystemGetDriverVersion.side_effect = lambda: "550.54.14"
    pynvml.nvmlSystemGetCudaDriverVersion.side_effect = lambda: 12040
    assert "550.54.14 is too old" in cause() and "580.65.06" in cause()


def test_advice_for_the_other_causes(rig, monkeypatch):
    assert "CUDA did not start" in cause()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES is empty" in cause()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    assert "'7'" in cause()
    rig.cards = {}
    assert "finds no GPU" in cause()
    rig.refuse("nvmlInit", "LIB_RM_VERSION_MISMATCH")
    assert "Reboot" in cause()
    monkeypatch.setattr(driver, "torch_cuda", lambda: None)
    assert "built without CUDA" in cause()


def test_the_real_torch_is_probed():
    import torch

    probe = doctor.probe_torch()
    assert probe["torch"].startswith(version("torch"))
    assert bool(probe["gpus"]) == torch.cuda.is_available()
    assert driver.torch_cuda() == torch.version.cuda


def test_a_broken_torch_is_a_problem_with_its_own_message(monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "TORCH_PROBE", "raise RuntimeError('torchvision::nms does not exist')")
    monkeypatch.setattr(doctor, "why_not_quiet", list)
    first = doctor.examine(tmp_path, tmp_path)[0]
    assert (first.check, first.status) == ("torch", "problem") and "nms does not exist" in first.detail


def test_a_sound_machine_lacks_only_data_and_is_left_untouched(rig):
    rig.add_host()
    found = examine(rig)
    assert {check for check in found if found[check].status != "ok"} == {"cifar10", "eurosat"}
    assert found["cuda:0 energy"].detail == "measured (nvml_counter); power limit 250 W"
    assert found["cpu energy"].detail == "measured (rapl)"
    assert [path.name for path in rig.root.iterdir()] == ["sys"]


def test_each_rapl_fault_has_its_own_remedy(rig, monkeypatch):
    assert "modprobe" in examine(rig)["cpu energy"].remedy
    rig.container = True
    assert "-v /sys/devices/virtual/powercap:/powercap:ro" in examine(rig)["cpu energy"].remedy
    rig.add_host()
    deny_rapl(monkeypatch)
    cpu = examine(rig)["cpu energy"]
    assert "modelled" in cpu.detail and "chmod" in cpu.remedy


def test_gpu_faults(rig, monkeypatch):
    rig.card.listed = {4242: 900}
    rig.refuse("nvmlDeviceGetTotalEnergyConsumption")
    found = examine(rig)
    assert "4242" in found["cuda:0 sharing"].detail and "nvml_polled" in found["cuda:0 energy"].detail
    rig.refuse("nvmlInit", "LIBRARY_NOT_FOUND")
    monkeypatch.setattr(doctor, "try_kernels", lambda devices: [replace(CARD, error="no kernel image")])
    found = examine(rig)
    assert found["cuda:0"].status == "problem" and found["cuda:0 energy"].detail.startswith("unknown")
    assert "utility" in found["driver"].remedy


def test_a_busy_host_and_a_job_outside_the_container_are_warnings(rig):
    rig.foreign_cores, rig.card.unlisted_mib = 3, 5000
    found = examine(rig)
    assert found["host load"].status == found["cuda:0 sharing"].status == "warning"
    assert "3.0 of the host's 8 cores" in found["host load"].detail
    assert "5,001 MiB" in found["cuda:0 sharing"].detail


def test_a_counter_that_was_found_wrong_is_named_with_its_figures(rig):
    rig.card.counter_error = 0.5
    rig.window(Meter(UUID, lambda: None), 10)
    finding = examine(rig)["cuda:0 energy"]
    assert finding.status == "warning" and "the energy counter gave 79.6 W" in finding.detail
    Path(finding.remedy.split("delete ")[1].removesuffix(".")).unlink()
    assert examine(rig)["cuda:0 energy"].status == "ok"


def test_a_jetson_needs_no_rapl(rig):
    rig.add_rails("1-0040", VDD_IN=0.1)
    found = examine(rig)
    assert found["board energy"].status == found["cpu energy"].status == "ok"


def test_warnings_exit_0_and_print_their_remedies(rig):
    rig.probe["gpus"], rig.container = 0, True
    rig.refuse("nvmlInit", "LIBRARY_NOT_FOUND")
    result = invoke("--artifacts", rig.root / "runs")
    assert result.exit_code == 0
    assert "docker run --gpus all" in result.stdout and "would vanish" in result.stdout


def test_an_unwritable_results_folder_exits_2(rig):
    (rig.root / "file").touch()
    result = invoke("--artifacts", rig.root / "file/runs", "--json")
    checks = json.loads(result.stdout)["checks"]
    assert result.exit_code == 2
    assert [check["check"] for check in checks if check["status"] == "problem"] == ["results"]
    assert all(check["remedy"] for check in checks if check["status"] != "ok")
