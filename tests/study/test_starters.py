"""What a new user is handed must work as it stands."""

import os
import re
import shutil
import sysconfig

import pytest

import repro as package
from repro.study.load import load_plan
from repro.validation import check_study
from tests.support import CHECKOUT
from tests.tables.studies import repro

EXAMPLE = CHECKOUT / "examples" / "script"


def blocks(page, language):
    text = (CHECKOUT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("kind", ["training", "script", "audit"])
def test_each_starter_is_valid(capsys, tmp_path, kind):
    assert repro(capsys, "init", "--kind", kind, "--out", tmp_path).status == 0
    done = repro(capsys, "validate", tmp_path / "study.yaml")
    assert (done.status, done.err) == (0, "")


def test_the_audit_starter_judges_its_claims(capsys, tmp_path):
    repro(capsys, "init", "--kind", "audit", "--out", tmp_path)
    assert [check.verdict for check in package.load(tmp_path / "study.yaml").audit()] == ["pass", "pass"]
    paper = tmp_path / "paper.md"
    paper.write_text(paper.read_text().replace("8.4", "9.9"))
    assert [check.verdict for check in package.load(tmp_path / "study.yaml").audit()] == ["pass", "fail"]


def test_the_manuals_studies_read_every_row_of_its_tables(tmp_path):
    studies = [block for block in blocks("tables.md", "yaml") if block.startswith("name:")]
    for table, study in zip(blocks("tables.md", "text"), studies, strict=True):
        for name, text in {"paper.md": table, "paper.csv": table, "study.yaml": study}.items():
            (tmp_path / name).write_text(text, encoding="utf-8")
        assert check_study(load_plan(tmp_path / "study.yaml")).unmatched_rows() == []
        assert len(study.splitlines()) < 25


def test_the_example_goes_from_a_script_to_its_verdicts(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    study, root = shutil.copytree(EXAMPLE, tmp_path / "example") / "study.yaml", tmp_path / "runs"
    assert repro(capsys, "run", study, "--allow-commands", "--device=cpu", "--artifacts", root).status == 0
    checks = package.load(study, artifacts=root).verify()
    assert [(check.verdict, check.seeds) for check in checks] == [("pass", 3)] * 2
    assert blocks("replicator.md", "yaml") == [study.read_text()]
