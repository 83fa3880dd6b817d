import shlex

import pytest

import repro as package
from repro.render.formats import as_latex
from repro.render.summary import show_results, table_grid
from repro.study.bundled import find_study
from repro.study.load import load_plan
from tests.report.pages import PRINTED, STUDY, by_share, read_page
from tests.tables.fabricate import fabricate
from tests.tables.studies import (
    APART,
    AS_PRINTED,
    CLOSE,
    MEANS,
    MINI,
    repro,
    scored_study,
    scoring,
    write_study,
)

THREE_SEEDS = MINI.replace("seed: [0, 1]", "seed: [0, 1, 2]")


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REPRO_ARTIFACTS", str(tmp_path / "runs"))
    return tmp_path / "runs"


def noisy(**means):
    def adjust(cell, outcome):
        outcome.record["accuracy"] = means[cell.settings["method"]] + cell.settings["seed"] - 1

    return adjust


def squeezed(text):
    return " ".join(text.split())


def test_the_published_verdicts_fit_a_screen_and_have_one_count(capsys, runs):
    lines = repro(capsys, "verify", "--published").out.splitlines()
    assert len(lines) <= 60
    assert max(map(len, lines)) <= 100
    assert next(line for line in lines if line.startswith(("pass", "fail", "not_run"))).startswith("fail")
    assert "No energy value has been checked." not in lines
    assert "No energy value has been checked." in repro(capsys, "verify", "pereira2025", "--published").out

    record = repro(capsys, "verify", "--published", "--json").json()
    evidence = [c["verdict"] for c in record["checks"] if c.get("decides", True) and not c["repeats"]]
    counts = {verdict: n for verdict, n in record["scorecard"]["total"].items() if n}
    assert counts == {verdict: evidence.count(verdict) for verdict in evidence}
    assert ["all", *map(str, counts.values())] in map(str.split, lines)
    assert record["scorecard"]["repeats"] == 12  # Table II prints SimCLR's accuracies again


@pytest.mark.parametrize("command", [["tables"], ["tables", "--all"], ["audit"], ["verify", "--all"]])
def test_the_other_listings_keep_to_100_columns(capsys, command):
    lines = repro(capsys, *command, "fama2025", "--published").out.splitlines()
    assert len(lines) > 15
    assert max(map(len, lines)) <= 100


def test_passes_are_folded_and_all_lists_them(capsys, tmp_path, runs):
    fabricate(runs, write_study(tmp_path), adjust=scoring(simclr=50, moco=70))
    folded, whole = (squeezed(repro(capsys, "verify", *more).out) for more in ([], ["--all"]))
    assert "fail accuracy: accuracy of simclr 62.4 50" in folded
    assert "pass 2 checks" in folded
    assert "moco" not in folded
    assert "pass accuracy: accuracy of moco 70 70" in whole
    assert "MoCo is more accurate" in whole
    assert repro(capsys, "report").status == 0
    assert "Of 3 checks, 2 passed and 1 failed" in folded
    assert "Of 3 checks, 2 passed and 1 failed" in read_page(tmp_path / "report.html").text


def test_the_suggested_command_selects_the_same_cells(capsys, tmp_path, runs):
    folder = tmp_path / "my paper"
    folder.mkdir()
    write_study(folder)
    options = [
        "--set",
        "milestones=[1]",
        "--set",
        "schedule=step",
        "--artifacts",
        "other",
        "--only",
        "method=moco",
    ]
    (line,) = (
        x
        for x in repro(capsys, "verify", "my paper/study.yaml", *options).out.splitlines()
        if "repro run" in x
    )
    assert shlex.split(line.partition(": ")[2]) == ["repro", "run", "my paper/study.yaml", *options]


def test_a_ratio_is_never_headed_printed(capsys, tmp_path, runs):
    fabricate(runs, write_study(tmp_path, STUDY, accuracy=PRINTED), adjust=by_share)
    values, ratios, *_ = map(squeezed, repro(capsys, "verify").out.split("\n\n"))
    assert "printed measured" in values and "train" not in values
    assert "paper's ratio our ratio" in ratios and "0.4 0.2" in ratios and "printed" not in ratios


def test_values_have_their_seeds_intervals_and_printed_spread(capsys, tmp_path, runs):
    printed = "method,accuracy\nsimclr,62.4 ± 0.20\nmoco,80.0\n"
    fabricate(runs, write_study(tmp_path, THREE_SEEDS, accuracy=printed), adjust=noisy(simclr=65, moco=80))
    assert "simclr 65.00 [62.52, 67.48] n=3 62.4 ± 0.20" in squeezed(repro(capsys, "tables").out)
    done = repro(capsys, "verify")
    assert done.status == 3
    (line,) = (squeezed(line) for line in done.out.splitlines() if line.startswith("inconclusive"))
    assert "62.4 65 [62.52, 67.48] n=3" in line
    assert "2 passed and 1 is inconclusive" in done.out


def test_what_is_stale_says_so_everywhere(capsys, tmp_path, runs):
    def older_moco(cell, outcome):
        AS_PRINTED(cell, outcome)
        if cell.settings["method"] == "moco":
            outcome.record["method_revision"] = "0"

    fabricate(runs, write_study(tmp_path), adjust=older_moco)
    assert "moco stale 70.0" in squeezed(repro(capsys, "tables").out)
    listed = squeezed(repro(capsys, "verify").out)
    assert "1 passed and 2 are stale" in listed
    assert "has been revised" in listed
    assert "repro run study.yaml" in listed
    repro(capsys, "report")
    assert ["moco", "stale", "70.0", ""] in read_page(tmp_path / "report.html").rows


def test_a_remark_names_its_rows(capsys):
    out = repro(capsys, "tables", "fama2025", "--published", "--table", "table1").out
    assert "Training diverged for Barlow Twins, SqueezeNet." in out


def test_observations_stand_outside_the_audit_s_count(capsys):
    record = repro(capsys, "audit", "pereira2025", "--json").json()
    verdicts = [check["verdict"] for check in record["checks"]]
    assert record["scorecard"]["observations"] == verdicts.count("observation") >= 3
    out = repro(capsys, "audit", "pereira2025").out
    assert f"{verdicts.count('fail')} are contradicted" in out
    assert f"Of {len(verdicts) - verdicts.count('observation')} claims" in out


def test_latex_sets_the_best_of_comparable_values_in_bold(capsys, tmp_path, runs):
    def moco_diverges_on_half(cell, outcome):
        by_share(cell, outcome)
        if (cell.settings["method"], cell.settings["fraction"]) == ("moco", 0.5):
            outcome.record["status"] = "diverged"

    fabricate(runs, write_study(tmp_path, STUDY, accuracy=PRINTED), adjust=moco_diverges_on_half)
    latex = repro(capsys, "tables", "--format", "latex").out
    assert r"\label{tab:mini-scores}" in latex
    assert [part.partition("}")[0] for part in latex.split(r"\textbf{")[1:]] == ["62.00", "82.00"]


def test_no_option_is_ignored_in_silence(capsys, tmp_path, runs):
    fabricate(runs, write_study(tmp_path))
    assert repro(capsys, "verify", "--published", "--artifacts", "other").status == 2
    assert repro(capsys, "report", "--smoke").status == 2
    assert "reads no run" in repro(capsys, "audit", "study.yaml", "--set", "epochs=1").err


@pytest.mark.parametrize(("gain", "verdict"), [(20, "pass"), (0, "fail")])
def test_the_demo_needs_a_gain_and_ends_with_what_to_try_next(capsys, runs, gain, verdict):
    def trained(cell, outcome):
        outcome.record["accuracy"] = 50 + 5 * cell.settings["seed"] + (gain if cell.settings["epochs"] else 0)

    fabricate(runs, load_plan(find_study("smoke")), adjust=trained)
    show_results(package.load("smoke"))
    out = capsys.readouterr().out
    assert f"{verdict} self_supervision_helps" in squeezed(out)
    assert out.splitlines()[-1].startswith("repro init")


@pytest.mark.parametrize(("scores", "bold"), [(CLOSE, False), (APART, True)])
def test_measured_values_alone_have_their_deviation_and_a_lead_within_noise_is_not_bold(
    tmp_path, scores, bold
):
    table = MEANS | {"reference": "accuracy.csv", "tolerance": {"accuracy": {"abs": 2}}}
    results = scored_study(tmp_path, scores, {"means": table})
    grid = table_grid(results, results.shown("means"), for_paper=True, measured_only=True)
    assert list(map(str, grid.fields[0])) == ["simclr", "58.50 ± 0.56" if bold else "61.10 ± 2.70"]
    assert "Each value: 3 seeds." in grid.notes
    assert (r"\textbf" in as_latex(grid)) == bold


def test_fama_s_first_table_is_one_float_in_the_paper_s_layout(capsys):
    latex = repro(capsys, "tables", "fama2025", "--published", "--table", "table1", "--format", "latex").out
    assert latex.count(r"\begin{table*}") == latex.count(r"\toprule") == 1
    assert latex.count(r"\midrule") == 3 and latex.count("\nMoCo &") == 1
    assert r"\textit{67.32}" in latex
    assert r"\textbf" not in latex  # a cell that has not run may be the best


def hints(capsys, *arguments):
    lines = repro(capsys, "verify", *arguments).out.splitlines()
    return [line.partition(": ")[2] for line in lines if line.startswith("To ")]


def test_a_hint_reaches_the_cells_that_the_checks_wait_for(capsys, tmp_path, runs):
    plan = write_study(tmp_path)
    fabricate(runs, plan, plan.select(["seed=0"]))
    assert hints(capsys, "--only", "seed=0") == ["repro run study.yaml"]
    extra = "  extra: {optional: true, set: {method: supcon}}\ntables:"
    write_study(tmp_path, MINI.replace("tables:", extra).replace("[main]", "[main, extra]"))
    assert hints(capsys, "study.yaml") == ["repro run study.yaml --only experiment=extra,main"]


def test_a_hint_trains_a_cell_again_only_if_its_weights_are_gone(capsys, tmp_path, runs):
    text = MINI.replace("accuracy: accuracy}", "accuracy: {evaluation: probe}}")
    plan = write_study(tmp_path, text + "evaluations: {probe: {kind: linear}}")
    lacking = plan.cells[0]
    fabricate(runs, plan, adjust=lambda cell, outcome: cell.id == lacking.id and outcome.evaluations.clear())
    assert hints(capsys) == [f"repro run study.yaml --only cell_id={lacking.id} --rerun"]
    (package.load("study.yaml").attempts[lacking.id].folder / "backbone.safetensors").touch()
    assert hints(capsys) == ["repro run study.yaml"]


def test_a_failure_says_when_an_open_choice_was_not_measured(capsys, tmp_path, runs):
    more = """evaluations: {subset: {kind: linear}}
inferred: [{setting: Bank, value: All, reason: Unsaid, otherwise: {The subset: {accuracy: subset}}}]"""

    def unmeasured(cell, outcome):
        scoring(simclr=50, moco=70)(cell, outcome)
        outcome.evaluations.clear()

    fabricate(runs, write_study(tmp_path, MINI + more), adjust=unmeasured)
    out = squeezed(repro(capsys, "verify").out)
    assert "the paper also allows “The subset” for “Bank”" in out
    assert "1 failure may come from a choice that the paper leaves open" in out
