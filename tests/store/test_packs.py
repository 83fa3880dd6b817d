import hashlib
import shutil
import zipfile
from pathlib import Path
from textwrap import indent

import pytest

import repro
from repro.cli.merge import merge
from repro.cli.pack import pack
from repro.errors import InputError
from repro.execution.shards import shard_of
from repro.report import page
from repro.store import packs
from repro.store.attempts import PROGRESS, WEIGHTS, read_attempts, stored_cells
from repro.store.index import INDEX
from repro.study.bundled import find_study
from repro.study.load import load_plan
from tests.support import stored_attempt
from tests.tables.fabricate import fabricate
from tests.tables.studies import write_study

TOKEN = "hf_" + "aB3" * 11


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != INDEX)
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, edit, sign=False):
    """Edit a pack's members in place and, if `sign`, make the checksums agree with them."""
    edit(content := members(path))
    if sign:
        del content["SHA256SUMS"]
        lines = (f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in content.items())
        content["SHA256SUMS"] = "".join(lines)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in content.items():
            archive.writestr(name, data)


def ending(content, end):
    return next(name for name in content if name.endswith(end))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A study with made-up results in `runs`, and a function that packs them without drawing a report."""
    monkeypatch.setattr(page, "write_report", lambda studies, out: out.write_text("<html>"))
    monkeypatch.chdir(tmp_path)
    plan = fabricate(Path("runs"), write_study(tmp_path))

    def packed(name="pack.zip", root="runs"):
        pack("study.yaml", Path(name), artifacts=Path(root))
        return Path(name)

    return plan, packed


def test_two_shards_of_the_smoke_study_give_the_verdicts_of_one_run(tmp_path):
    plan = load_plan(find_study("smoke"))
    fabricate(tmp_path / "whole", plan)
    for shard in "12":
        fabricate(tmp_path / shard, plan, shard_of(plan.cells, f"{shard}/2", ()))
        pack("smoke", tmp_path / f"{shard}.zip", artifacts=tmp_path / shard)
    merge([tmp_path / "1.zip", tmp_path / "2.zip"], tmp_path / "merged")

    whole, half, merged = (
        repro.load("smoke", artifacts=tmp_path / name) for name in ("whole", "1", "merged")
    )
    assert merged.verify() == whole.verify() != half.verify()
    names = members(tmp_path / "1.zip").keys()
    assert {"report.html", "study/smoke.yaml", "study/smoke/size.csv"} <= names
    assert any(name.endswith(".pdf") for name in names)


def test_a_pack_holds_every_attempt_of_its_study_and_no_weights(site):
    plan, packed = site
    (first,) = read_attempts(Path("runs"), plan.cells[0].id)
    for name in (WEIGHTS, "output/model.parquet", "command.log", "files/0a.csv"):
        (first.folder / name).parent.mkdir(exist_ok=True)
        (first.folder / name).write_text("1")
    stored_attempt(Path("runs"), plan.cells[0], status="failed")
    stored_attempt(Path("runs"), plan.cells[0], status="running")
    fabricate(Path("runs"), write_study(Path(), overrides=["epochs=1"]))
    before = files(Path("runs"))

    merge([packed()], Path("mine"))

    assert files(Path("runs")) == before
    assert stored_cells(Path("mine")) == sorted(cell.id for cell in plan.cells)
    finished, failed = read_attempts(Path("mine"), plan.cells[0].id)
    assert failed.status == "failed"
    kept = {"attempt.parquet", "epochs.parquet", "energy.parquet", "command.log", "files/0a.csv"}
    assert set(map(str, files(finished.folder))) == kept


def test_an_unzipped_pack_is_read_where_it_lies_and_can_be_merged(site):
    shutil.unpack_archive(site[1](), "opened")
    expected = repro.load("study.yaml", artifacts="runs").verify()
    assert repro.load("opened/study/study.yaml", artifacts="opened/results").verify() == expected
    merge([Path("opened")], Path("mine"))
    assert repro.load("study.yaml", artifacts="mine").verify() == expected


def test_no_token_or_home_folder_reaches_a_pack(site):
    plan, packed = site
    private = f"No such file:\n/home/ada/images, with {TOKEN}"
    attempt = stored_attempt(Path("runs"), plan.cells[0], status="failed", reason=private, notes=[private])
    (attempt.folder / "command.log").write_text(private)
    Path("study.yaml").write_text(Path("study.yaml").read_text() + f"title: |\n{indent(private, ' ')}")

    merge([packed()], Path("mine"))

    assert not any(b"/home/ada" in data or TOKEN.encode() in data for data in members("pack.zip").values())
    assert read_attempts(Path("mine"), attempt.cell_id)[-1].reason == "No such file:\n~/images, with ***"
    merge([Path("pack.zip")], Path("runs"))  # the sender's own files are known again
    assert (attempt.folder / "command.log").read_text() == private


def test_a_merge_keeps_both_of_two_repeats_and_adds_nothing_twice(site, capsys):
    plan, packed = site
    fabricate(Path("mine"), plan)
    (read_attempts(Path("runs"), plan.cells[0].id)[0].folder / WEIGHTS).write_text("weights")
    mine, theirs = files(Path("mine")), files(Path("runs"))

    merge([Path("runs")], Path("mine"))
    assert files(Path("mine")) == mine | theirs
    assert "More than one result is now stored for 4 cells" in capsys.readouterr().out
    merge([packed(), Path("pack.zip"), Path("runs")], Path("mine"))
    assert [name.parts[0] for name in files(Path("mine")).keys() - mine - theirs.keys()] == ["studies"]


def test_a_failed_attempt_that_finished_later_is_completed(site):
    plan, packed = site
    (attempt,) = read_attempts(Path("runs"), plan.cells[0].id)
    attempt.folder, attempt.status = "mine" / attempt.folder.relative_to("runs"), "failed"
    attempt.save()
    merge([packed()], Path("mine"))
    assert [one.status for one in read_attempts(Path("mine"), attempt.cell_id)] == ["finished"]
    assert (attempt.folder / PROGRESS).exists()


def test_a_file_that_differs_is_never_replaced(site):
    plan, packed = site
    shutil.copytree("runs", "mine")
    (attempt,) = read_attempts(Path("mine"), plan.cells[0].id)
    attempt.accuracy = 1.0
    attempt.save()
    before = files(Path("mine"))
    with pytest.raises(InputError, match=r"attempt\.parquet in pack\.zip differs from mine/"):
        merge([packed()], Path("mine"))
    assert files(Path("mine")) == before


@pytest.mark.parametrize(
    ("edit", "sign", "message"),
    [
        (lambda c: c.update({"study/accuracy.csv": "method,accuracy\n"}), False, "accuracy.csv was changed"),
        (lambda c: c.update({ending(c, "energy.parquet"): b"1"}), False, "energy.parquet was changed"),
        (lambda c: c.pop(ending(c, "attempt.parquet")), False, "attempt.parquet was removed"),
        (lambda c: c.update({"notes.txt": "1"}), False, "notes.txt was added"),
        (lambda c: c.pop("SHA256SUMS"), False, "has no SHA256SUMS"),
        (lambda c: c.update({"results/cells/../../away.parquet": b"1"}), True, "which no pack holds"),
        (lambda c: c.update({ending(c, "energy.parquet"): b"1"}), True, "damaged or incomplete"),
        (lambda c: c.pop(ending(c, "epochs.parquet")), True, "damaged or incomplete"),
        (lambda c: c.update({ending(c, ".json"): b"{}"}), True, "is damaged"),
    ],
)
def test_a_changed_pack_is_refused_and_nothing_is_merged(site, edit, sign, message):
    sound = site[1]()
    rewrite(shutil.copy(sound, "changed.zip"), edit, sign)
    before = files(Path())
    with pytest.raises(InputError, match=message):
        merge([sound, Path("changed.zip")], Path("mine"))
    assert files(Path()) == before


def test_what_is_no_pack_or_too_large_is_refused(site, monkeypatch):
    Path("cut.zip").write_bytes(site[1]().read_bytes()[:2000])
    Path("empty").mkdir()
    for name, message in {"cut.zip": "not a zip", "gone.zip": "No such file", "empty": "no results"}.items():
        with pytest.raises(InputError, match=message):
            merge([Path(name)], Path("mine"))
    monkeypatch.setattr(packs, "MAX_BYTES", Path("pack.zip").stat().st_size + 1)
    with pytest.raises(InputError, match="past the limit"):
        merge([Path("pack.zip")], Path("mine"))
    assert not Path("mine").exists()


@pytest.mark.parametrize("sample", ["format1", "format2"])
def test_results_of_earlier_formats_merge(sample, tmp_path):
    source = Path(__file__).parent / sample / "runs"
    merge([source], tmp_path)
    assert files(tmp_path).items() <= files(source).items()
    assert sorted(tmp_path.rglob("attempt.parquet")) == sorted(
        tmp_path / path.relative_to(source) for path in source.rglob("attempt.parquet")
    )
