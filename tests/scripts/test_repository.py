"""Somebody else's repository: what is watched, what is recorded, and what is kept out of the results."""

import json
import shutil
import subprocess
import sys

import pytest

from repro.errors import InputError
from repro.execution.scripts.packages import python_among, python_named
from repro.redaction import has_credential, redacted, without_home
from repro.store.cells import StoredCells
from repro.store.numbers import numbers_of
from repro.store.plans import open_plan
from tests.scripts.test_scripts import run, select
from tests.support import stored_attempt

TRAIN = """
import json, os, sys
from lib.model import BASE
seed, out, _, data = sys.argv[1:]
print("Test Accuracy:", BASE + int(seed) / 100, "on", data, "with", os.environ.get("MY_TOKEN"))
open(out + "/metrics.csv", "w").write(f"epoch,val_loss\\n1,2\\n2,{seed}\\n")
open("results.csv", "a").write(f"{seed},{10 - int(seed)}\\n")
open("last.json", "w").write(seed)
"""


def git(folder, *arguments):
    author = ["-c", "user.name=x", "-c", "user.email=x@example.org"]
    return subprocess.run(["git", *author, *arguments], cwd=folder, check=True, capture_output=True).stdout


def commit(folder):
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(folder, *arguments)


def write(folder, name="theirs", **experiment):
    main = {
        "cwd": "code",
        "command": [sys.executable, "-S", "train.py", "{seed}", "{output}", "last.json", "{data}"],
        "set": {"data": "/home/alice/data"},
        "grid": {"seed": [1, 2]},
        "metrics": {
            "accuracy": {"pattern": r"Accuracy: ([\d.]+)", "scale": 100},
            "score": {"file": "results.csv", "take": "max"},
        },
    }
    (folder / "study.yaml").write_text(json.dumps({"name": name, "experiments": {"main": main | experiment}}))


@pytest.fixture
def project(tmp_path):
    (tmp_path / "code" / "lib").mkdir(parents=True)
    files = {"train.py": TRAIN, "lib/model.py": "BASE = 0.5", "results.csv": "seed,score\n0,99\n"}
    for name, text in files.items():
        (tmp_path / "code" / name).write_text(text)
    write(tmp_path)
    return tmp_path


def stored(folder):
    plan = open_plan(str(folder / "study.yaml"), folder / "runs", (), False, ())
    return StoredCells(plan, folder / "runs")


def values(folder, name):
    cells = stored(folder)
    return [numbers_of(attempt, cells.cells[id_]).values.get(name) for id_, attempt in cells.attempts.items()]


def test_a_repository_is_run_as_it_is_and_read_again_without_running(project, monkeypatch, caplog):
    code = project / "code"
    commit(code)
    (code / "lib" / "model.py").write_text("BASE = 0.75")
    monkeypatch.setenv("MY_TOKEN", "not-for-sharing")
    assert run(project).finished == 2
    assert values(project, "accuracy") == pytest.approx([76, 77]) and values(project, "score") == [9, 8]
    attempt, _ = stored(project).attempts.values()
    assert attempt.script_commit == git(code, "rev-parse", "HEAD").decode().strip()
    assert attempt.script_edits == ["code/lib/model.py"]
    assert attempt.script_command.endswith("train.py 1 '{output}' last.json '~/data'")
    assert json.loads(attempt.packages)["pytest"] == pytest.__version__
    for path in (project / "runs").rglob("*"):
        content = bytes(path.relative_to(project)) + (path.read_bytes() if path.is_file() else b"")
        assert b"alice" not in content and b"not-for-sharing" not in content

    write(project, name="renamed", metrics={"loss": {"file": "{output}/metrics.csv", "column": "val_loss"}})
    assert run(project).finished == 2
    assert values(project, "loss") == [1, 2] and len(list(project.glob("runs/cells/*/*"))) == 2

    monkeypatch.setenv("PATH", "")  # reading needs no git
    (code / "lib" / "model.py").write_text("BASE = 0.1")
    assert len(stored(project).stale) == 2
    assert "code/lib/model.py changed after 2 cells of renamed ran." in caplog.text
    shutil.rmtree(code)  # as on another machine
    assert values(project, "loss") == [1, 2]


def test_a_folder_of_inputs_may_be_written_to_and_a_named_file_is_watched(project):
    command = [sys.executable, "-S", "train.py", "{seed}", "{output}", "../config.json", "{data}"]
    write(project, inputs=["code"], command=command)
    (project / "config.json").write_text("1")
    assert run(project, per_device=2).finished == 2
    assert values(project, "score") == [9, 8]
    for name in ("config.json", "code/lib/model.py"):
        before = (project / name).read_text()
        (project / name).write_text("2")
        assert not stored(project).attempts
        (project / name).write_text(before)
        assert len(stored(project).attempts) == 2


@pytest.mark.parametrize(("joiner", "expected"), [("&", None), (";", 90)])
def test_unnamed_ranks_are_not_taken_for_epochs(project, joiner, expected):
    code = "import sys, time; sum(range(10**7)); time.sleep(0.8); print(*sys.argv[1:])"
    rank = f"{sys.executable} -S -c '{code}' acc"
    command = ["sh", "-c", f"{rank} 70 {joiner} {rank} 90; wait"]
    write(project, command=command, set={}, grid={}, metrics={"accuracy": {"pattern": r"acc (\d+)"}})
    assert run(project).finished == 1
    assert values(project, "accuracy") == [expected]


def test_settings_that_change_during_a_run_fail_the_cell(project):
    code = project / "code"
    (code / "train.py").write_text(TRAIN.replace("last.json", "config.json"))
    (code / "config.json").write_text("{}")
    commit(code)
    (reason, _) = run(project).failed.values()
    assert reason.startswith("code/config.json changed while the command ran.")
    (code / "config.json").unlink()  # as it goes on to say, for a file that the command writes
    assert run(project).finished == 2
    write(project, grid={"seed": [1, 2, 3]})
    assert run(project).finished == 3


def test_a_file_that_changed_during_a_run_is_still_watched(project):
    last = project / "code" / "last.json"
    last.write_text("committed")
    commit(last.parent)
    assert run(project).finished == 2
    for text, current in (("2", 2), ("edited", 0), ("committed", 2)):
        last.write_text(text)
        assert len(stored(project).attempts) == current
    last.unlink()
    attempt, _ = stored(project).attempts.values()
    last.write_text("half written")
    killed = {"status": "running", "watched": attempt.watched}
    stored_attempt(project / "runs", select(project).cells[0], data_digest=attempt.data_digest, **killed)
    assert len(stored(project).attempts) == 2


def test_an_attempt_of_an_earlier_release_is_judged_on_its_inputs_alone(project):
    write(project, inputs=["code/train.py"])
    chosen = select(project)
    cell, digests = chosen.cells[0], chosen.plan.with_code_digests(chosen.cells, chosen.registry).digests
    stored_attempt(project / "runs", cell, data_digest=cell.inputs_digest(digests))
    (project / "code" / "helper.py").touch()
    assert [bool(job.result()) for job in chosen.prepare()[1]] == [True, False]
    assert list(stored(project).attempts) == [cell.id]
    (project / "code" / "train.py").write_text("")
    assert list(stored(project).stale) == [cell.id]


def test_git_is_not_run_without_the_users_word(project, monkeypatch):
    (project / "code" / ".git").mkdir()
    monkeypatch.setattr(subprocess, "run", lambda command, **_: pytest.fail(f"{command} was run"))
    assert len(select(project).prepare()[1]) == len(stored(project).cells)


def test_their_python_is_found_behind_env_and_behind_a_shell(tmp_path):
    (tmp_path / "Their_Net-1.2+cpu.dist-info").mkdir()
    named = python_named(["env", f"PYTHONPATH={tmp_path}", sys.executable, "a=1"], tmp_path, {})
    assert json.loads(named.packages())["their-net"] == "1.2+cpu"
    assert python_named(["bash", "run.sh", "python"], tmp_path, {}) is None
    shell = ["sh", "-c", f'PYTHONPATH=. exec "{sys.executable}" -c "input(1)"']
    with subprocess.Popen(shell, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        seen = python_among([process.pid])
        process.communicate(b"\n")
    assert json.loads(seen.packages())["their-net"] == "1.2+cpu"


def test_a_token_is_refused_before_anything_is_stored(project):
    write(project, set={"data": "x", "token": "hf_MadeUp42"})
    with pytest.raises(InputError, match="Export it in the environment"):
        run(project)
    assert not (project / "runs").exists()


@pytest.mark.parametrize(
    ("words", "secret"),
    [
        ("env WANDB_API_KEY=0123abcd python", True),
        ("--password hunter2", True),
        ("--auth hf_" + "aB" * 17, True),
        ("--db postgres://me:pw@host/db", True),
        ("--token cls --max_tokens 10000000 --pad_token <|endoftext|> --tokenizer gpt2-large", False),
        (
            '--token "$HF_TOKEN" --api-key "$KEY" --password none --model hf_bert-base-uncased-finetuned',
            False,
        ),
    ],
)
def test_a_credential_is_told_from_an_ordinary_argument(words, secret):
    assert has_credential(words.split()) == secret


def test_only_a_home_folder_is_hidden(monkeypatch):
    monkeypatch.setenv("HOME", "/scratch/al")
    texts = ["--a=/home/b.c/x", "/Users/d", "/scratch/al/y", "/scratch/also", "office/home/train", "/rooted"]
    assert without_home(texts) == ["--a=~/x", "~", "~/y", *texts[3:]]
    assert redacted(b"\xff 12345678 90", {"A_KEY": "12345678", "B_KEY": "90"}) == b"\xff *** 90"
