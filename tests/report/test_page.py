import json
import os
import shutil
import subprocess
import sys

import pytest

from repro.report.page import write_report
from repro.results import Results
from repro.study.bundled import find_study
from repro.study.load import load_plan
from tests.report.pages import PRINTED, STUDY, by_share, read_page
from tests.tables.fabricate import fabricate
from tests.tables.studies import repro, write_study

ODD = r'<script>alert(1)</script> $\frac{$ {{ 7*7 }} "&'
HEADLINE = "Of 8 checks, 6 passed and 2 failed"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """The command's own process, on a study whose every text is awkward."""
    folder = tmp_path_factory.mktemp("report")
    odd = json.dumps(ODD)
    text = STUDY.replace("name: mini", f"name: ../mini\ntitle: {odd}\ndescription: {odd}\ncitation: {odd}")
    text += f"inferred: [{{setting: {odd}, value: {odd}, reason: {odd}}}]\n"
    text = text.replace("accuracy: accuracy,", f"accuracy: {{if_missed: {odd}}},")
    text = text.replace("moco: MoCo", f"moco: {odd}").replace("MoCo is the more accurate.", odd)
    text = text.replace("lines: {", f"../../A: {{title: {odd}, x_label: {odd}, ").replace("bars:", "a:")
    fabricate(folder / "runs", write_study(folder, text, accuracy=PRINTED), adjust=by_share)
    out = folder / "out" / "page.html"
    command = ["-X", "importtime", "-m", "repro", "report", "--artifacts", folder / "runs", "--out", out]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    assert done.stdout == f"{out}\n"
    assert " torch\n" not in done.stderr
    return out


def test_a_killed_report_leaves_no_drawing_process():
    code = """
import multiprocessing, os
from repro.processes import forked_pool
with forked_pool():
    print(len(multiprocessing.active_children()), flush=True)
    os.kill(os.getpid(), 9)
"""
    # The output ends only when every process that inherited it has.
    assert int(subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120).stdout) > 0


def test_the_table_has_printed_measured_and_difference(written):
    page = read_page(written)
    (simclr,) = (row for row in page.rows if row[:1] == ["SimCLR"])
    assert simclr[1:7] == ["60.00", "61.5", "−1.5 ✓", "8000.00", "1", "0.0% ✓"]
    assert simclr[8:14] == ["80.00", "75.0", "+5.0 ✗", "40000.00", "5", "anchor"]
    assert HEADLINE in page.text
    sections = [attributes["id"] for tag, attributes in page.tags if tag == "section"]
    order = [
        "verdict",
        "misses",
        "tables",
        "claims",
        "audit",
        "inferred",
        "figures",
        "curves",
        "pareto",
        "cost",
        "provenance",
    ]
    assert sections == [f"s1-{name}" for name in order]


def test_each_miss_has_what_may_explain_it(written):
    misses = read_page(written).text.rpartition("Misses")[2].partition("Tables")[0]
    accuracy, energy = " ".join(misses.split()).split(f"What may explain it. {ODD}")
    assert "printed 75, measured 80" in accuracy
    assert "paper's ratio 0.4, our ratio 0.2" in energy
    assert "The study names no likely cause" in energy


def test_it_needs_no_other_file_and_names_no_local_path(written):
    page = read_page(written)
    links = [value for _, found in page.tags for name, value in found.items() if name in ("src", "href")]
    anchors = {f"#{found['id']}" for _, found in page.tags if "id" in found}
    assert all(link in anchors or link.startswith("data:") for link in links)
    assert str(written.parents[1]) not in written.read_text()


def test_a_study_s_text_stays_text(written):
    page = read_page(written)
    assert "script" not in dict(page.tags)
    assert page.text.count(ODD) >= 10
    assert r"$\frac{$" in page.drawings[0]
    files = sorted(path.relative_to(written.parent).as_posix() for path in written.parents[1].rglob("*.pdf"))
    names = ["a-2", "a", "curves", "pareto-cifar10-fast", "spending"]
    assert files == [f"page-figures/mini-{name}.pdf" for name in names]
    assert all((written.parent / file).read_bytes().startswith(b"%PDF") for file in files)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on PATH")
def test_a_pdf_s_title_and_notes_are_in_a_caption_beside_it(written):
    pdf = written.parent / "page-figures" / "mini-spending.pdf"
    drawn = subprocess.run(["pdftotext", pdf, "-"], capture_output=True, text=True, check=True).stdout
    assert "Energy spent" in drawn
    for words in ("Accuracy against energy spent", "Meters:"):
        assert words not in drawn and words in pdf.with_suffix(".txt").read_text()
    assert r"nvml\_counter" in pdf.with_suffix(".tex").read_text()


FRAMES = """<!DOCTYPE html><iframe src="page.html" width="1280"></iframe>
<iframe src="page.html" width="380"></iframe>
<pre></pre><script>onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    verdict: page.querySelector(".overview h2").innerText,
    styled: page.defaultView.getComputedStyle(page.querySelector(".overview")).borderLeftWidth,
    figures: [...page.images].filter(image => image.naturalWidth > 0).length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })))</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_a_browser_shows_it_in_a_wide_and_a_narrow_window(written, tmp_path):
    shutil.copy(written, tmp_path)
    (tmp_path / "frames.html").write_text(FRAMES)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update allow-file-access-from-files dump-dom" + " no-sandbox" * (
        os.geteuid() == 0
    )
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    shown = subprocess.run(
        [*command, (tmp_path / "frames.html").as_uri()],
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    )
    seen = json.loads(shown.stdout.partition("<pre>")[2].partition("</pre>")[0])
    assert seen == [{"verdict": HEADLINE, "styled": "6px", "figures": 5, "overflow": 0}] * 2


def test_with_no_results_a_paper_gets_its_audit_and_no_figure(tmp_path, capsys):
    out = tmp_path / "page.html"
    assert repro(capsys, "report", "--artifacts", tmp_path, "--out", out).status == 3
    assert not out.exists()
    assert repro(capsys, "report", "fama2025", "--artifacts", tmp_path, "--out", out).status == 0
    page = read_page(out)
    assert "Nothing has been run" in page.text
    assert "1 is contradicted" in page.text
    assert "Observations" in page.text
    assert "arXiv:2510.08374" in page.text
    assert "Fig. 3" in page.text
    assert (page.drawings, list(tmp_path.iterdir())) == ([], [out])


def test_by_default_only_an_earlier_report_is_replaced(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = tmp_path / "report.html"
    page.write_text("<p>My own page</p>")
    assert "repro did not write it" in repro(capsys, "report", "smoke").err
    assert page.read_text() == "<p>My own page</p>"
    page.unlink()
    assert [repro(capsys, "report", "smoke").status for _ in range(2)] == [0, 0]


def test_out_cannot_overwrite_a_study(tmp_path, capsys):
    write_study(tmp_path)
    assert repro(capsys, "report", "smoke", "--out", tmp_path / "study.yaml").status == 2


@pytest.mark.parametrize(
    ("study", "figures", "expected"),
    [
        ("fama2025", ["figure2", "figure3", "figure4"], "RAM"),
        ("pereira2025", ["figure1", "figure2"], "class 9"),
    ],
)
def test_each_paper_s_figures_are_drawn_and_shortened_runs_say_so(
    tmp_path, monkeypatch, study, figures, expected
):
    for slow in ("learning_curves", "energy_curves", "pareto_charts"):
        monkeypatch.setattr(f"repro.report.page.{slow}", lambda *_: [])
    plan = load_plan(find_study(study), (), True)
    cells = [c for c in plan.cells if c.settings["method"] == "simclr" and c.settings["fraction"] >= 0.4]
    cells += [c for c in plan.cells if "tsne" in c.experiments and c not in cells]
    pdfs = write_report([Results(fabricate(tmp_path, plan, cells), tmp_path)], tmp_path / "page.html")
    page = read_page(tmp_path / "page.html")
    assert [path.stem for path in pdfs[: len(figures)]] == [f"{study}_smoke-{name}" for name in figures]
    assert any(expected in text for text in page.drawings)
    assert "Shortened runs." in page.text
    assert not any(field.endswith(("✓", "✗")) for row in page.rows for field in row)
