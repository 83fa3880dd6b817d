import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.errors import InputError
from repro.study.commands import filled, named_files
from repro.study.digests import code_digest, files_digest
from tests.support import plan_of

STUDY = """\
name: mine
defaults: {epochs: 90}
rules: [{when: {model: big}, set: {epochs: 300}}]
experiments:
  main:
    command: [python, train.py, "--model={model}", --epochs, "{epochs}", --seed, "{seed}", 3.10, 007]
    inputs: [train.py]
    set: {dataset: CIFAR-100}
    smoke: {epochs: 1}
    grid: {model: [small, big], seed: [0, 1]}
"""


def test_a_command_cell_has_its_arguments_and_only_its_own_keys(tmp_path):
    first, *_, last = cells = plan_of(tmp_path, STUDY).cells
    assert len({cell.id for cell in cells}) == 4
    assert " ".join(first.command) == "python train.py --model=small --epochs 90 --seed 0 3.10 007"
    assert last.settings == {"epochs": 300, "dataset": "CIFAR-100", "model": "big", "seed": 1}
    assert first.id != plan_of(tmp_path, STUDY.replace("mine", "yours")).cells[0].id
    assert len(plan_of(tmp_path, STUDY).select(["model=BIG", "seed=1"])) == 1


def test_set_and_smoke_reach_the_keys_that_the_command_names(tmp_path):
    assert [cell.overrides for cell in plan_of(tmp_path, STUDY, ["epochs=90"]).cells][1:3] == [
        {},
        {"epochs": 90},
    ]
    assert [cell.overrides for cell in plan_of(tmp_path, STUDY, smoke=True).cells] == [
        {"epochs": 1, "seed": 0}
    ] * 2
    with pytest.raises(InputError, match=r"--set: no command names \{dataset\}"):
        plan_of(tmp_path, STUDY, ["dataset=mnist"])
    with pytest.raises(InputError, match="--smoke cannot shrink a command"):
        plan_of(tmp_path, STUDY.replace("smoke: {epochs: 1}", ""), smoke=True)


def test_the_defaults_of_trained_cells_do_not_label_a_script(tmp_path):
    text = STUDY.replace("{epochs: 90}", "{epochs: 90, method: moco}") + "  ours: {}\n"
    script, *_, trained = plan_of(tmp_path, text).cells
    assert "method" not in script.settings
    assert (trained.settings["method"], trained.settings["epochs"], trained.command) == ("moco", 90, ())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3.10", '"{sed}"', "6: nothing gives a value to {sed}. Did you mean 'seed'?"),
        ('"{seed}"', "{seed}", 'write "{seed}" in quotes'),
        ('"{seed}"', "0", '10: the command never names "{seed}"'),
        ("command: [", "command: python train.py #", "must be a list of arguments"),
        ("command: [", "command: [] #", "6: command: needs a program"),
        ("command: [", "# [", "`inputs` and `smoke` need a `command`"),
        ("smoke:", "metrics: {f1: {pattern: 'F1 .*'}}\n    smoke:", "needs exactly one group"),
        ("smoke:", "metrics: {f1: {pattern: '(.) (.)'}}\n    smoke:", "needs exactly one group"),
        ("smoke:", "metrics: {f1: {pattern: '(?<=F1)(.)'}}\n    smoke:", "not a regular expression"),
        ("smoke:", "metrics: {f1: {pattern: '(.)', column: a}}\n    smoke:", "takes no `column`"),
        ("smoke:", "metrics: {f1: {file: '{sed}.csv'}}\n    smoke:", "nothing gives a value to {sed}"),
        ("[train.py]", "[.]", "holds the study itself"),
        ("{epochs: 90}", "{epochs: 90, lr: 1}", "2: no command names {lr}"),
        ("{model: big}", "{model: bigg}", "3: no cell has model=bigg. Did you mean 'big'?"),
        ("{epochs: 1}", "{epoch: 1}", "9: the command never names {epoch}"),
        ("CIFAR-100", "[1, 2]", "8: dataset: [1, 2] must be one number"),
        ("dataset:", "cell_id:", "8: 'cell_id' cannot be a key"),
        ("dataset:", "Data-Set:", "8: write the key 'Data-Set' in lower-case"),
        ("smoke:", "evaluations: {a: {kind: knn}}\n    smoke:", "takes no `evaluations`"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan_of(tmp_path, STUDY.replace(old, new))


def test_ids_are_those_of_earlier_releases_and_ignore_metrics_and_home_folders(tmp_path):
    def first_id(text):
        return plan_of(tmp_path, text).cells[0].id

    assert first_id(STUDY) == "mine-dataset_cifar_100-epochs_90-model_small-seed_0-62bb91df42eb"
    assert first_id(STUDY + "    metrics: {f1: {pattern: 'F1 (.*)'}}") == first_id(STUDY)
    assert first_id(STUDY + "    cwd: theirs") != first_id(STUDY)
    assert first_id(STUDY.replace("CIFAR-100", "/home/al/x")) == first_id(STUDY.replace("CIFAR-100", "~/x"))


def test_the_files_that_arguments_name_are_found(tmp_path):
    names = ["a.py", "b.json", "c d.txt", "e.sh", "pkg/fit.py", ".venv/bin/python"]
    for name in names:
        (tmp_path / "theirs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "theirs" / name).touch()
    command = [
        ".venv/bin/python",
        "a.py",
        "--config=b.json",
        "c d.txt",
        "sh e.sh; python -m pkg.fit",
        "x" * 999,
    ]
    assert named_files(command, tmp_path, "theirs") == [f"theirs/{name}" for name in names[:-1]]


def test_a_missing_input_is_named(tmp_path):
    plan = plan_of(tmp_path, STUDY)
    with pytest.raises(InputError, match=r"train\.py, which is not there"):
        plan.check_files(plan.cells)


@given(st.text() | st.sampled_from(["{other}", "a b; rm x", "$(id)", "{{", "\\1"]))
def test_a_value_is_always_one_argument(value):
    arguments = filled(["{key}", "--x={key}", "{{key}}", '{"a": 1}'], {"key": value, "other": 1})
    assert arguments == (value, f"--x={value}", "{key}", '{"a": 1}')


@pytest.mark.parametrize("name", ["src", "src/**/*.py"])
def test_a_digest_follows_the_contents_and_nothing_else(tmp_path, name, monkeypatch):
    (tmp_path / "src" / "__pycache__").mkdir(parents=True)
    (tmp_path / "src" / "a.py").write_text("1")
    before = files_digest(tmp_path, name)
    for unrelated in ("src/__pycache__/a.py", "src/.a.py", "b.py"):
        (tmp_path / unrelated).write_text("2")
    monkeypatch.setattr("repro.study.digests.CACHED_FROM_BYTES", 0)
    assert files_digest(tmp_path, name) == files_digest(tmp_path, name) == before
    (tmp_path / "src" / "a.py").write_text("22")
    assert files_digest(tmp_path, name) not in (before, None)
    assert files_digest(tmp_path, "nothing") is None


def test_a_plugins_digest_is_of_what_it_does():
    """The pinned digest must hold on every version of Python, or an upgrade would retrain cells."""
    code = b"def f(x=None):\n    return x + 1\n"
    assert code_digest(code) == code_digest(
        b'"""Why."""\n\ndef f( x = None ):  # how\n  "It."\n  return (x + 1)'
    )
    assert code_digest(code) == "78949e841d5e255d"
    edits = [(b"1", b"1.0"), (b"1", b"True"), (b"1", b"'1'"), (b"+", b"-"), (b"None", b"0"), (b"None", b"[]")]
    assert len({code_digest(code), *(code_digest(code.replace(*edit)) for edit in edits)}) == len(edits) + 1
