import io
import random
import re
import shutil
import subprocess
import sys

import pytest
from rich.cells import cell_len

from repro.render import formats
from repro.render.grid import Field, Grid
from repro.render.summary import chosen_tables, table_grid
from repro.render.terminal import as_text, show
from repro.results import Results
from repro.study.bundled import find_study
from repro.study.load import load_plan
from tests.tables.fabricate import fabricate

ODD = r"\input{x} 5% <b>|* [a] ~^_#$& --smoke -1.5 ≤ α Δ ↓ ± × Famá “quoted”"


def test_text_stays_text():
    grid = Grid("a\x1b[2J\nb", [("[bold]",)], [[r"\input{x} 5% <b>|*"]], 1)
    assert "\x1b" not in as_text(grid) and "[bold]" in as_text(grid)
    assert r"| \\input{x} 5% \<b\>\|\* |" in formats.as_markdown(grid)
    assert r"\textbackslash{}input\{x\} 5\% \textless{}" in formats.as_latex(grid)
    assert formats.as_csv(["a", "b"], [["=1+1", -2.5]]) == "a,b\n'=1+1,-2.5"


def test_a_terminal_gets_colour_and_a_pipe_the_same_text_without(monkeypatch):
    grid = Grid("Checks", ["verdict", "value"], [[Field("fail", "fail"), "[red]1.5"]], 1)
    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    printed = []
    for is_terminal in (False, True):
        monkeypatch.setattr(sys, "stdout", stream := io.StringIO())
        stream.isatty = lambda answer=is_terminal: answer
        show(grid)
        printed.append(stream.getvalue())
    piped, coloured = printed
    assert piped == "Checks\nverdict     value\n───────  ────────\nfail     [red]1.5\n"
    assert "\x1b[1;31mfail" in coloured
    assert re.sub("\x1b\\[[0-9;]*m", "", coloured) == piped


@pytest.mark.parametrize("seed", range(20))
def test_a_fitted_grid_keeps_to_100_columns_and_loses_no_word(seed):
    rng, words = random.Random(seed), []

    def text(most):
        new = [f"{rng.choice('a語')}{len(words) + i}x" for i in range(rng.randint(1, most))]
        words.extend(new)
        return " ".join(new)

    keys, prose = rng.randint(0, 2), rng.random() < 0.5
    numbers = rng.randint(1, 3 if prose else 20)
    sizes = [12] * keys + [2] * numbers + [40] * prose
    headings = [(f"group{column // 3}", f"column{column}") for column in range(len(sizes))]
    rows = [[text(most) for most in sizes] for _ in range(4)]
    printed = as_text(Grid(text(40), headings, rows, keys, [text(40)], prose=prose, fit=True))
    assert max(map(cell_len, printed.splitlines())) <= 100
    assert set(words) <= set(printed.split())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_latex_compiles_with_booktabs_alone_and_fits_the_page(tmp_path):
    grids = [Grid(ODD, [ODD[:20], "b"], [[ODD, Field("1", "best", "[0, 2] n=3")]], 1, [ODD], label=ODD)]
    for study, only in (
        ("fama2025", "experiment=untrained,accuracy,energy"),
        ("pereira2025", "fraction=0.5"),
    ):
        plan = load_plan(find_study(study), ["epochs=7"])
        results = Results(fabricate(tmp_path / "runs", plan, plan.select([only])[:60]), tmp_path / "runs")
        grids += [table_grid(results, values) for values in chosen_tables(results)]
    floats = "\n\\clearpage\n".join(map(formats.as_latex, grids))
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{floats}\n\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-no-shell-escape", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False
    )
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout and "too large" not in done.stdout
    assert (tmp_path / "paper.aux").read_text(errors="replace").count(r"\newlabel{tab:") == len(grids)
