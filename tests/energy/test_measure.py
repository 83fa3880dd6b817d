"""`repro measure`, run as a user runs it."""

import fcntl
import json
import os
import pty
import signal
import statistics
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from pytest import approx

from repro.energy.ratings import ratings

MEASURE = [sys.executable, "-m", "repro", "measure"]
COUNT_SIGNALS = """
import signal, sys
number = getattr(signal, sys.argv[1])
signal.pthread_sigmask(signal.SIG_BLOCK, [number])
print("ready", flush=True)
signal.sigwait([number])
sys.exit(41 if signal.sigtimedwait([number], 0.5) is None else 42)
"""


@pytest.fixture(autouse=True)
def rated(monkeypatch):
    ratings.__wrapped__()  # fills the cache folder once for all the commands
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))


def measure(*words, **options):
    return subprocess.run([*MEASURE, *map(str, words)], capture_output=True, timeout=120, **options)


def document(result):
    return json.loads(result.stdout.splitlines()[-1])


def test_streams_arguments_and_exit_status_pass_through():
    script = 'cat; printf "%s" "$1" >&2; exit 3'
    result = measure("sh", "-c", script, "sh", "--json $HOME", input=b"\xff\x00 no line break")
    assert (result.returncode, result.stdout) == (3, b"\xff\x00 no line break")
    first, *figures = result.stderr.decode().splitlines()
    assert first == "--json $HOME"
    assert all(word in "\n".join(figures) for word in ("cpu energy", "peak memory", "exited with status 3"))


def test_a_start_loads_neither_torch_nor_codecarbon():
    result = measure("--", "true", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.decode().splitlines()}
    assert result.returncode == 0 and "pynvml" in loaded
    assert not loaded & {"torch", "codecarbon", "numpy", "scipy", "pyarrow"}


def test_repeats_read_the_same_input_and_give_an_interval(tmp_path):
    (tmp_path / "input").write_text("line")
    with (tmp_path / "input").open() as file:
        result = measure("--json", "--repeat", 3, "--pause", 0.01, "--", "cat", stdin=file)
    assert result.stdout.startswith(b"linelineline\n")
    joules = [run["joules"] for run in document(result)["runs"]]
    mean, margin = statistics.mean(joules), 4.3027 * statistics.stdev(joules) / 3**0.5
    summary = document(result)["summary"]["joules"]
    assert (summary["mean"], summary["high"] - mean, mean - summary["low"]) == approx(
        (mean, margin, margin), rel=1e-4
    )


def test_a_failed_repeat_ends_the_series_and_is_left_out_of_the_means(tmp_path):
    script = "echo >> runs; [ $(wc -l < runs) -lt 3 ]"
    result = measure("--repeat", 9, "--output", "figures", "--", "sh", "-c", script, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (1, b"", b"")
    text = (tmp_path / "figures").read_text()
    assert "±" in text and "means of 2 runs" in text and "Run 3 exited with status 1" in text


def test_background_work_is_followed_and_an_idle_daemon_is_not_waited_for():
    spin = "import time\nwhile time.process_time() < 0.3: pass\nb'x' * int('120000000')"
    script = '"$0" -c "$1" & sleep 100 > /dev/null 2>&1 & echo $!'
    result = measure("--json", "--", "sh", "-c", script, sys.executable, spin)
    os.kill(int(result.stdout.split()[0]), signal.SIGKILL)
    [run] = document(result)["runs"]
    assert run["cpu_seconds"] >= 0.3 and run["left_running"] == 1
    assert 120e6 < run["peak_memory_bytes"] < 150e6


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGUSR1"])
def test_a_signal_reaches_the_command_once(name):
    command = [*MEASURE, "--", sys.executable, "-c", COUNT_SIGNALS, name]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=heed_sigint
    ) as process:
        process.stdout.readline()
        process.send_signal(getattr(signal, name))
        assert b"total energy" in process.communicate()[1]
    assert process.returncode == 41


def heed_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it ignored


def test_ctrl_c_at_a_terminal_reaches_the_command_once():
    def take_terminal():
        heed_sigint()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    keyboard, terminal = pty.openpty()
    command = [*MEASURE, "--", sys.executable, "-c", COUNT_SIGNALS, "SIGINT"]
    streams = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, start_new_session=True, preexec_fn=take_terminal, **streams) as process:
        process.stdout.readline()
        os.write(keyboard, b"\x03")
    os.close(keyboard)
    os.close(terminal)
    assert process.returncode == 41


def test_a_command_that_a_signal_ends_ends_us_likewise():
    result = measure("--", "sh", "-c", "kill -TERM $$")
    assert result.returncode == -signal.SIGTERM and b"ended by signal 15" in result.stderr


def test_an_ignored_signal_stays_ignored():
    command = ["nohup", *MEASURE, "--", "sh", "-c", "kill -HUP $$ $PPID"]
    assert subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--", "python train.py"], 127, "separate words"),
        (["--", "./train.py"], 126, "interpreter first"),
        (["--output", "no/such/folder", "--", "touch", "ran"], 2, "Cannot write"),
    ],
)
def test_what_cannot_be_run_or_kept_is_refused_clearly(tmp_path, words, status, message):
    (tmp_path / "train.py").touch()
    result = measure(*words, cwd=tmp_path)
    assert result.returncode == status and message in result.stderr.decode()
    assert not (tmp_path / "ran").exists()
