import subprocess
import sys

from repro.energy import family as module
from repro.energy.family import Family

SPIN = "import time\nwhile time.process_time() < 0.2: pass\nprint(flush=True)\ninput()"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def test_a_workers_time_counts_once_while_it_lives_and_after_it_ends():
    family = Family(with_self=False)
    before = family.cpu_seconds()
    with subprocess.Popen([sys.executable, "-c", SPIN], **PIPES) as worker:
        worker.stdout.readline()
        alive = family.cpu_seconds() - before
        assert worker.pid in family.pids()
        worker.communicate(b"\n")
    assert worker.pid not in family.pids()
    assert 0.17 < alive <= family.cpu_seconds() - before < alive + 0.15


def test_time_that_no_member_inherits_is_not_taken_back():
    careless = f"""
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
if not os.fork():
    exec({SPIN!r})
    os._exit(0)
try:
    os.wait()
except ChildProcessError:
    print(flush=True)
input()
"""
    family = Family(with_self=False)
    with subprocess.Popen([sys.executable, "-c", careless], bufsize=0, **PIPES) as parent:
        parent.stdout.readline()
        alive = family.cpu_seconds()
        parent.stdin.write(b"\n")
        parent.stdout.readline()
        assert family.cpu_seconds() >= alive
        parent.communicate(b"\n")


def test_an_open_cuda_driver_is_seen(monkeypatch, tmp_path):
    monkeypatch.setattr(module, "CUDA_DEVICES", [str(tmp_path / "nvidia-uvm")])
    assert not Family().has_started_cuda()
    with (tmp_path / "nvidia-uvm").open("w"):
        assert Family().has_started_cuda()
