"""The commands, end to end, as a user types them."""

import json
import os
import pty
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from repro.cli.app import app
from repro.errors import InputError
from repro.store.attempts import read_attempts, stored_cells
from tests.support import CHECKOUT, REPRO, TINY, VICREG, repro, write_study

STUDY = """\
name: mini
defaults: {dataset: digits, backbone: resnet18, epochs: 1, batch_size: 16, max_images: 32}
experiments:
  main:
    set: {fraction: 0.2}
    grid:
      method: [simclr, moco]
      seed: [0, 1]
tables:
  accuracy:
    keys: [method]
    reference: accuracy.csv
    tolerance:
      accuracy: {abs: 2.0}
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("REPRO_ARTIFACTS")
    (tmp_path / "mini.yaml").write_text(STUDY)
    (tmp_path / "accuracy.csv").write_text("method,accuracy\nsimclr,50\nmoco,50\n")


def rows(sql, *options):
    done = repro("query", sql, "--format", "json", *options)
    assert done.returncode == 0, done.output
    return json.loads(done.stdout)


def without_torch(*arguments):
    code = "import sys; sys.modules['torch'] = None; from repro.cli.app import main; main()"
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


def test_a_study_from_start_to_verdict(tmp_path):
    def printed(offset):
        means = rows("SELECT method, avg(accuracy) AS mean FROM results GROUP BY method")
        lines = [f"{row['method']},{row['mean'] + offset}" for row in means]
        (tmp_path / "accuracy.csv").write_text("\n".join(["method,accuracy", *lines]))

    assert repro("run", "mini.yaml", "--only", "method=simclr", "--device", "cpu").returncode == 0
    printed(0)
    with (tmp_path / "accuracy.csv").open("a") as reference:
        reference.write("\nmoco,50")
    assert repro("verify", "mini.yaml").returncode == repro("status", "mini.yaml").returncode == 3
    assert repro("verify", "mini.yaml", "--only", "method=simclr").returncode == 0

    assert "2 of 4 cells to run" in repro("run", "mini.yaml", "--device", "cpu").stderr
    for offset, status in ((1.9, 0), (2.1, 1)):
        printed(offset)
        assert without_torch("verify", "mini.yaml").returncode == status
    for arguments in (["--help"], ["validate", "mini.yaml"], ["status", "mini.yaml"], ["tables"], ["schema"]):
        assert without_torch(*arguments).returncode == 0

    assert "method=simclr|moco" in without_torch("export", "mini.yaml").stderr
    one = ["--only", "method=moco", "--only", "seed=1"]
    assert (tmp_path / without_torch("export", "mini.yaml", *one).stdout.strip()).stat().st_size > 4e7
    assert repro("run", "mini.yaml", *one, "--rerun", "--device", "cpu").returncode == 0
    root = tmp_path / "artifacts" / "runs"
    assert sorted(len(read_attempts(root, cell)) for cell in stored_cells(root)) == [1, 1, 1, 2]
    assert rows("SELECT count(*) AS n FROM results", "--study", "mini.yaml") == [{"n": 4}]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs", "epocs", "mini.yaml:2: unknown key 'epocs'"),
        ("seed:", "method:", "mini.yaml:8: the key 'method' is repeated"),
        ("0.2", "20", "mini.yaml:5: fraction: 20"),
        ("keys: [method]", "keys: [method]\n    columns: {accuracy: acuracy}", "acuracy"),
        ("keys: [method]", "keys: [method]\n    sql: FROM read_csv('accuracy.csv')", "mini.yaml:"),
        ("name: mini", "name: mini\nrequires: gpu", "--gpus all"),
    ],
)
def test_a_bad_study_stops_with_one_message_before_any_training(tmp_path, old, new, message):
    (tmp_path / "mini.yaml").write_text(STUDY.replace(old, new))
    done = repro("run", "mini.yaml", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "artifacts").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --partition gpu", "--partition needs --slurm"),
        ("run --slurm --jobs 2", "leave out"),
        ("run --slurm --device CPU --gpus a100:1", "contradict"),
        ("run --jobs 0", "--jobs takes"),
        ("run --budget=", "not a length of time"),
        ("status --device cpu", "--device needs --estimate"),
        ("status --data elsewhere", "--data needs --estimate"),
        ("status --published --artifacts elsewhere", "--published and --artifacts"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        CliRunner().invoke(app, [*arguments.split(), "mini.yaml"], catch_exceptions=False)


@pytest.mark.parametrize("utf8_mode", ["1", "0"])
def test_the_accented_study_opens_in_the_c_locale(utf8_mode):
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": utf8_mode}
    done = repro("validate", CHECKOUT / "spec" / "fama\u03012025.yaml", "fama2025", env=environment)
    assert done.stdout.count("is valid") == 2, done.output


@pytest.mark.parametrize("spec", [[], ["smoke"], ["pereira2025"]])
def test_init_writes_a_valid_study_and_overwrites_nothing(tmp_path, spec):
    assert repro("init", *spec, "--out", "mine").returncode == 0
    (study,) = (tmp_path / "mine").glob("*.yaml")
    assert repro("validate", study).returncode == 0
    assert "$defs" in json.loads((tmp_path / "mine" / "study.schema.json").read_text())
    study.write_text("edited")
    assert repro("init", *spec, "--out", "mine").returncode == 2
    assert study.read_text() == "edited"


def test_a_plugin_gets_both_pipelines_and_its_results_open_without_it(tmp_path):
    plugin = shutil.copy(VICREG, tmp_path)
    small = {"backbone": "tiny", "max_images": 32, "batch_size": 16, "epochs": 1, "projector_dim": 16}
    study = write_study(tmp_path, {"pipeline": ["fast", "reference"]}, method="vicreg", **small)
    run = ["run", study, "--plugin", plugin, "--plugin", TINY, "--device", "cpu"]
    assert repro(*run).returncode == 0
    assert without_torch("status", study).returncode == 0
    assert rows("SELECT sum(variance_weight) AS w FROM results", "--study", study) == [{"w": 50}]
    assert "0 of 2 cells to run" in repro(*run).stderr
    (tmp_path / "vicreg.py").write_text(VICREG.read_text().replace("1e-4", "1e-3"))
    assert json.loads(repro("status", *run[1:6], "--json").stdout)["counts"] == {"stale": 2}
    assert "1 of 1 cell to run" in repro(*run, "--only", "pipeline=fast").stderr
    assert json.loads(repro("status", study, "--json").stdout)["counts"] == {"finished": 1, "stale": 1}


@pytest.mark.slow
def test_changed_images_never_reuse_old_results(tmp_path):
    rng = np.random.default_rng(0)

    def draw(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(20, 24, 3), dtype=np.uint8)).save(path)

    for number in range(20):
        draw(tmp_path / "my pics" / "ab"[number % 2] / f"{number}.png")
    study = write_study(tmp_path, dataset={"folder": "my pics"}, backbone="tiny", batch_size=8, epochs=1)
    run = ["run", study, "--plugin", TINY, "--device", "cpu"]
    assert "1 of 1 cell to run" in repro(*run).stderr
    assert rows("SELECT dataset, train_images FROM results") == [{"dataset": "my pics", "train_images": 16}]
    assert "0 of 1 cell to run" in repro(*run).stderr
    draw(tmp_path / "my pics" / "a" / "0.png")
    assert "1 of 1 cell to run" in repro(*run).stderr


def test_a_terminal_gets_bars_and_an_estimate_stores_nothing(tmp_path):
    study = write_study(tmp_path, backbone="tiny", batch_size=16, epochs=2)
    options = [study, "--plugin", TINY, "--device", "cpu"]
    estimate = json.loads(repro("status", *options, "--estimate", "--json").stdout)["estimate"]
    assert estimate["seconds"] > 0 and estimate["joules"] > 0 and not estimate["cells_without_estimate"]
    assert not (tmp_path / "artifacts").exists()
    ours, theirs = pty.openpty()
    process = subprocess.Popen([*REPRO, "run", *options], stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):  # how a terminal says that its other end has closed
        while chunk := os.read(ours, 4096):
            shown += chunk
    assert process.wait() == 0
    assert b"All cells" in shown and b"Starting" not in shown


@pytest.mark.real_data
@pytest.mark.slow
def test_a_shortened_table_i_on_real_cifar10_is_not_comparable(real_data):
    options = ["fama2025", "--smoke", "--only", "backbone=resnet18", "--only", "method=simclr"]
    options += ["--only", "experiment=accuracy", "--only", "fraction=0.2"]
    assert repro("run", *options, "--data", real_data, "--device", "cpu").returncode == 0
    assert "67.32" in repro("tables", *options).stdout
    done = repro("verify", *options, "--json")
    assert done.returncode == 3
    assert {check["verdict"] for check in json.loads(done.stdout)["checks"]} == {"not_comparable"}
