"""Results are stored with the digests that `run` would record, and then read as the commands read them."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import repro
from repro.errors import InputError
from repro.execution.preflight import prepare_jobs
from repro.results import Studies
from repro.store.cells import StoredCells
from repro.store.plans import all_runs
from repro.store.snapshots import located, save_snapshot
from repro.study.load import load_with_plugins
from repro.study.methods import METHODS

STUDY = """\
name: mine
defaults: {dataset: {folder: photos}, epochs: 0}
experiments:
  plugin: {set: {backbone: mine}}
  weights: {set: {backbone: timm/resnet18, weights: start.pt}}
  script: {command: [python, trainer], inputs: [trainer, data]}
tables:
  t: {sql: SELECT min(accuracy) AS accuracy FROM results, reference: t.csv, tolerance: {accuracy: {abs: 1}}}
"""
PLUGIN = """\
from pathlib import Path
Path(__file__).with_name("ran").touch()
FILES = [Path(__file__).with_name("declared.pt")]
BACKBONES = {"mine": lambda: 1}
"""
ALL = {"plugin", "weights", "script"}


def open_plans(spec, root, plugins=None):
    return [results.plan for results in Studies(spec, artifacts=root, plugins=plugins).load()]


def finish(study, root, plugins=()):
    """What `run` does, but for the training. Returns how many cells it would have run."""
    plan, registry = load_with_plugins(study, (), False, plugins)
    plan, jobs = prepare_jobs(located(plan, root), plan.cells, root, root, plugins, registry)
    save_snapshot(root, plan)
    pending = [job for job in jobs if not job.trained()]
    for job in pending:
        attempt = job.new_attempt()
        attempt.status, attempt.accuracy = "finished", 68.0
        attempt.save()
    return len(pending)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr("repro.execution.preflight._fetch_pretrained", lambda cells: None)
    folder = tmp_path / "project"
    for shade in range(8):
        (folder / "photos" / "ab"[shade % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (shade, 0, 0)).save(folder / "photos" / "ab"[shade % 2] / f"{shade}.png")
    files = {"study.yaml": STUDY, "p.py": PLUGIN, "t.csv": "accuracy\n68.0\n"}
    for name, text in (files | dict.fromkeys(["start.pt", "declared.pt", "trainer", "data"], "1")).items():
        (folder / name).write_text(text)
    assert finish(folder / "study.yaml", folder / "runs", [folder / "p.py"]) == 3
    (folder / "ran").unlink()
    return folder


def current(plan, root):
    counted = StoredCells(plan, root).attempts
    return {name for cell in plan.cells if cell.id in counted for name in cell.experiments}


def readings(project, root=None):
    """The experiments that count, which must be the same with a STUDY, without one and over all runs."""
    root = root or project / "runs"
    plans = [open_plans(spec, root)[0] for spec in (str(project / "study.yaml"), None)]
    first, *others = (current(plan, root) for plan in [*plans, all_runs(root)])
    assert all(other == first for other in others)
    assert not (project / "ran").exists()
    return first


def verdicts(project):
    return [
        check.verdict for check in repro.load(project / "study.yaml", artifacts=project / "runs").verify()
    ]


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("name", "stale"),
    [("p.py", "plugin"), ("declared.pt", "plugin"), ("start.pt", "weights"), ("trainer", "script")],
)
def test_a_changed_file_makes_just_its_cells_stale(project, name, stale):
    assert (readings(project), verdicts(project)) == (ALL, ["pass"])
    edit(project / name, "1", "2")
    assert (readings(project), verdicts(project)) == (ALL - {stale}, ["stale"])
    assert finish(project / "study.yaml", project / "runs", [project / "p.py"]) == 1
    (project / "ran").unlink()
    assert readings(project) == ALL


def test_relabelled_or_broken_images_are_stale_and_touched_ones_are_not(project):
    image = project / "photos" / "a" / "0.png"
    image.write_bytes(image.read_bytes())
    assert readings(project) == ALL
    image = image.rename(project / "photos" / "b" / "0.png")
    assert readings(project) == {"script"}
    image.write_bytes(b"broken")
    assert readings(project) == {"script"}


def test_a_revised_method_is_stale(project, monkeypatch):
    monkeypatch.setattr(METHODS["simclr"], "revision", 99)
    assert readings(project) == {"script"}


def test_a_comment_in_a_plugin_retrains_nothing(project):
    edit(project / "p.py", "FILES", '"""What it is."""\n# why\nFILES')
    assert readings(project) == ALL
    assert finish(project / "study.yaml", project / "runs", [project / "p.py"]) == 0


def test_the_first_formats_plugin_results_open_and_are_stale_beside_the_plugin(tmp_path):
    frozen = shutil.copytree(Path(__file__).parents[1] / "store" / "format1", tmp_path / "frozen")
    study, root, plugin = frozen / "study.yaml", frozen / "runs", frozen / "plugin.py"

    def counted(plugins=None, spec=None):
        (plan,) = open_plans(spec, root, plugins)
        return [attempt.plugin_digest for attempt in StoredCells(plan, root).attempts.values()]

    old = hashlib.sha256(plugin.read_bytes()).hexdigest()[:16]
    assert counted() == [old]
    assert counted([plugin]) == []
    assert finish(study, root, [plugin]) == 2
    assert len(now := counted(spec=str(study))) == 2 and old not in now


def test_a_command_with_no_spec_reads_the_files_again(project):
    edit(project / "t.csv", "68.0", "86.0")
    (plan,) = open_plans(None, project / "runs")
    assert (plan.references, plan.notices) == ({"t": "accuracy\n86.0\n"}, ())
    edit(project / "study.yaml", "epochs: 0", "epochs: 1")
    assert current(open_plans(None, project / "runs")[0], project / "runs") == {"script"}
    edit(project / "study.yaml", "epochs", "epocs")
    with pytest.raises(InputError, match=r"(?s)unknown key 'epocs'.*stored study mine"):
        open_plans(None, project / "runs")


def test_results_alone_open_and_say_what_was_not_checked(project, tmp_path):
    root = shutil.copytree(project / "runs", tmp_path / "sent" / "runs")
    (plan,) = open_plans(None, root)
    assert current(plan, root) == ALL
    said = " ".join(plan.notices)
    assert all(word in said for word in ("from its snapshot", "p.py", "start.pt", "trainer", "photos"))


def test_a_missing_input_does_not_hide_a_changed_one(project):
    (project / "data").unlink()
    assert readings(project) == ALL
    edit(project / "trainer", "1", "2")
    assert readings(project) == ALL - {"script"}


def test_a_copy_of_the_project_is_held_to_its_own_files(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    edit(copy / "p.py", "1", "2")
    assert (readings(project), readings(copy)) == (ALL, ALL - {"plugin"})
    (plan,) = open_plans(str(copy / "study.yaml"), project / "runs")
    assert current(plan, project / "runs") == ALL - {"plugin"}


def test_a_plugin_that_is_named_is_never_ignored(project, caplog):
    moved = (project / "p.py").rename(project / "moved.py")
    edit(moved, "1", "2")
    (plan,) = open_plans(None, project / "runs", [moved])
    assert current(plan, project / "runs") == ALL - {"plugin"}
    edit(moved, "mine", "other")
    open_plans(None, project / "runs", [moved])
    assert "moved.py changes nothing" in caplog.text
    with pytest.raises(InputError, match="not a Python file"):
        open_plans(None, project / "runs", [project / "nothing.py"])


def test_results_outside_the_home_folder_do_not_name_it(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    root = tmp_path / "scratch"
    finish(project / "study.yaml", root, [project / "p.py"])
    (project / "ran").unlink()
    for folder in (root, project / "runs"):
        (snapshot,) = (folder / "studies").iterdir()
        assert "project/" not in snapshot.read_text() and tmp_path.name not in snapshot.read_text()
    assert json.loads(snapshot.read_text())["plan"]["location"] == "../study.yaml"
    edit(project / "p.py", "1", "2")
    assert readings(project, root) == ALL - {"plugin"}


def test_a_plugins_file_in_the_home_folder_is_watched_but_not_named(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "alice"))
    (tmp_path / "alice").mkdir()
    declared = (project / "declared.pt").rename(tmp_path / "alice" / "declared.pt")
    edit(project / "p.py", 'Path(__file__).with_name("declared.pt")', '"~/declared.pt"')
    finish(project / "study.yaml", project / "runs", [project / "p.py"])
    (project / "ran").unlink()
    assert not any("alice" in file.read_text() for file in (project / "runs" / "studies").iterdir())
    assert readings(project) == ALL
    edit(declared, "1", "2")
    assert readings(project) == ALL - {"plugin"}


def test_reading_imports_no_torch(project):
    code = "import sys, repro.store.plans as p; p.all_runs(p.Path('runs')); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=project, capture_output=True, text=True, check=True
    )
    assert "repro.data.catalog" in done.stdout.split() and "torch" not in done.stdout.split()
