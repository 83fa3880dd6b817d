import json
import re
import shutil

import pyarrow.parquet as pq
import pytest

from repro.errors import InputError
from repro.execution.states import cell_states
from repro.store.attempts import CHECKPOINT, RECORD, read_attempts
from repro.store.cells import StoredCells
from repro.store.plans import all_runs
from repro.store.snapshots import located, read_snapshots, save_snapshot, stored_variants, with_stored_digests
from repro.study.load import load_plan
from tests.support import stored_attempt, write_study


@pytest.fixture
def plan(tmp_path):
    return load_plan(write_study(tmp_path, {"seed": [0, 1]}))


def accuracies(root, plan):
    return [attempt.accuracy for attempt in StoredCells(plan, root).attempts.values()]


def test_an_attempt_reads_back_whole(tmp_path, plan):
    attempt = stored_attempt(
        tmp_path, plan.cells[0], accuracy=1.5, notes=["é"], cuda_graph=True, parameters=2**40
    )
    assert read_attempts(tmp_path, attempt.cell_id) == [attempt]


def test_folders_merge_by_copying_and_the_last_to_finish_counts(tmp_path, plan):
    here, there, (first, second) = tmp_path / "here", tmp_path / "there", plan.cells
    stored_attempt(here, first, accuracy=90)
    stored_attempt(there, first, accuracy=50)
    stored_attempt(there, second, accuracy=60)
    stored_attempt(here, second, status="failed")
    stored_attempt(here, second, status="running")
    shutil.copytree(there, here, dirs_exist_ok=True)
    assert len(read_attempts(here, first.id)) == 2
    assert accuracies(here, plan) == [50, 60]


@pytest.mark.parametrize("digest", ["data_digest", "method_revision", "plugin_digest"])
def test_digests_are_never_mixed(tmp_path, plan, digest):
    old = [stored_attempt(tmp_path, cell, accuracy=1) for cell in plan.cells]
    stored_attempt(tmp_path, plan.cells[1], accuracy=2, **{digest: "new"})
    assert accuracies(tmp_path, plan) == [2]
    assert [state.state for state in cell_states(plan, plan.cells, tmp_path)] == ["stale", "finished"]
    seen = {plan.cells[0].subjects()[digest]: getattr(old[0], digest)}
    assert accuracies(tmp_path, plan.model_copy(update={"digests": seen})) == [1, 1]


def test_a_folder_never_borrows_the_results_of_its_namesake(tmp_path):
    cats, dogs = (load_plan(write_study(tmp_path, dataset={"folder": f"{kind}/images"})) for kind in "cd")
    assert cats.cells[0].id == dogs.cells[0].id
    stored_attempt(tmp_path, cats.cells[0], accuracy=1)
    save_snapshot(tmp_path, cats.model_copy(update={"digests": {"folder:c/images": "d"}}))
    snapshots = read_snapshots(tmp_path)
    assert [accuracies(tmp_path, with_stored_digests(plan, snapshots)) for plan in (cats, dogs)] == [[1], []]


def test_studies_of_one_name_keep_their_own_images(tmp_path):
    root, plans = tmp_path / "runs", {}
    for kind in ("birds", "cars", "unrun", "elsewhere"):
        (tmp_path / kind / ("nothing" if kind == "elsewhere" else "images")).mkdir(parents=True)
        plans[kind] = located(load_plan(write_study(tmp_path / kind, dataset={"folder": "images"})), root)
    for kind, accuracy in (("birds", 1), ("cars", 2)):
        stored_attempt(root, plans[kind].cells[0], accuracy=accuracy, data_digest=kind)
        save_snapshot(root, plans[kind].model_copy(update={"digests": {"folder:images": kind}}))
    snapshots = read_snapshots(root)
    found = [accuracies(root, with_stored_digests(plan, snapshots)) for plan in (*plans.values(), *snapshots)]
    assert found == [[1], [2], [], [2], [1], [2]]


def ran(root, plan, cell, digest, accuracy):
    """What `run` leaves after training one cell on images with this digest."""
    stored_attempt(root, cell, accuracy=accuracy, data_digest=digest)
    save_snapshot(root, plan.model_copy(update={"digests": {cell.subjects()["data_digest"]: digest}}))


def stored_accuracies(root):
    return [accuracies(root, plan) for plan in stored_variants(read_snapshots(root))]


def test_a_merge_keeps_each_machines_images_and_never_brings_back_old_ones(tmp_path):
    plan = load_plan(write_study(tmp_path, {"dataset": [{"folder": "a"}, {"folder": "b"}]}))
    here, there, (a, b) = tmp_path / "here", tmp_path / "there", plan.cells
    ran(here, plan, a, "old", 1)
    shutil.copytree(here, tmp_path / "backup")
    ran(there, plan, b, "other", 2)
    ran(here, plan, a, "new", 3)
    for copied in (there, tmp_path / "backup"):
        shutil.copytree(copied, here, dirs_exist_ok=True)
        assert stored_accuracies(here) == [[3, 2]]
    save_snapshot(here, plan.model_copy(update={"digests": {"folder:a": "old"}}))
    assert stored_accuracies(here) == [[1, 2]]


def test_an_edit_replaces_a_study_a_move_does_not_double_it_and_a_namesake_does_not_hide_it(tmp_path):
    def headings_after(folder, **settings):
        (tmp_path / folder).mkdir(exist_ok=True)
        save_snapshot(tmp_path, located(load_plan(write_study(tmp_path / folder, **settings)), tmp_path))
        return [plan.heading for plan in stored_variants(read_snapshots(tmp_path))]

    assert headings_after("first") == ["small"]
    assert headings_after("first", dataset={"folder": "images"}) == ["small"]
    assert headings_after("moved", dataset={"folder": "images"}) == ["small"]
    headings = headings_after("namesake", seed=7)
    assert len(set(headings)) == len(headings) == 2
    for heading in headings:
        stem = re.fullmatch(r"small \(study.yaml, stored as (.+)\)", heading)[1]
        assert list((tmp_path / "studies").glob(f"{stem}-*.json"))


def test_all_runs_holds_the_cells_of_studies_that_mean_other_images_by_one_path(tmp_path):
    for accuracy, name in enumerate(("birds", "cars")):
        (tmp_path / name).mkdir()
        study = write_study(tmp_path / name, dataset={"folder": "images", "name": name})
        plan = located(load_plan(study), tmp_path)
        ran(tmp_path, plan, plan.cells[0], name, accuracy)
    assert accuracies(tmp_path, all_runs(tmp_path)) == [0, 1]


def test_copying_an_older_folder_back_undoes_no_result(tmp_path, plan):
    attempt = stored_attempt(tmp_path / "here", plan.cells[0], status="running")
    shutil.copytree(tmp_path / "here", tmp_path / "backup")
    attempt.status, attempt.accuracy = "finished", 70
    attempt.save()
    shutil.copytree(tmp_path / "backup", tmp_path / "here", dirs_exist_ok=True)
    assert accuracies(tmp_path / "here", plan) == [70]


def test_work_remains_after_an_interrupted_rerun_or_a_divergence_whose_energy_is_now_needed(tmp_path, plan):
    def state(exclusive=False):
        cell = plan.cells[0].model_copy(update={"exclusive": exclusive})
        return cell_states(plan.model_copy(update={"cells": (cell,)}), [cell], tmp_path)[0].state

    stored_attempt(tmp_path, plan.cells[0], status="diverged", epochs_done=1)
    assert (state(), state(exclusive=True)) == ("diverged", "interrupted")
    (stored_attempt(tmp_path, plan.cells[0], status="running").folder / CHECKPOINT).touch()
    assert state() == "interrupted"


def test_each_variant_has_a_snapshot_that_names_no_private_path(tmp_path):
    path = write_study(tmp_path)
    for overrides, smoke in (([], False), ([], True), (["epochs=1"], False), ([], False)):
        save_snapshot(tmp_path, load_plan(path, overrides, smoke))
    snapshots = read_snapshots(tmp_path)
    assert [plan.heading for plan in snapshots] == ["small", "small --smoke", "small --set epochs=1"]
    assert len(list((tmp_path / "studies").iterdir())) == 3
    assert snapshots[0].cells == load_plan(path).cells
    assert not any(str(tmp_path) in file.read_text() for file in (tmp_path / "studies").iterdir())


@pytest.mark.parametrize("keep", [0, 100, -20])
def test_a_damaged_file_is_named(tmp_path, plan, keep):
    path = stored_attempt(tmp_path, plan.cells[0]).folder / RECORD
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=re.escape(f"{path} is damaged")):
        StoredCells(plan, tmp_path)


def test_a_later_format_asks_for_an_upgrade(tmp_path, plan):
    path = stored_attempt(tmp_path, plan.cells[0]).folder / RECORD
    pq.write_table(pq.read_table(path).replace_schema_metadata({"format_version": "99"}), path)
    with pytest.raises(InputError, match="Upgrade repro"):
        StoredCells(plan, tmp_path)
    (tmp_path / "studies").mkdir()
    (tmp_path / "studies" / "x.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade repro"):
        read_snapshots(tmp_path)
