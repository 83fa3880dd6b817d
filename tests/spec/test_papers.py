from collections import Counter
from functools import cache
from itertools import product
from pathlib import Path

import pytest

from repro.render.layout import lay_out
from repro.render.terminal import as_text
from repro.results import Results
from repro.study.bundled import find_study
from repro.study.load import load_plan
from repro.tables.lineage import required
from repro.verdicts.checks import exit_status
from tests.spec.reproductions import like_fama, like_pereira
from tests.tables.fabricate import CPU_HOST, fabricate

# What the printed tables give. None stands for a claim that gives `holds`.
CONTRADICTED = {
    "fama2025": {
        "saving_in_table1": 67.7,
        "loss_in_table1": 12.375,
        "barlow_loss_in_table1": 14.16,
        "barlow_extra_parameters": 11.225,
    },
    "pereira2025": {
        "supcon_is_most_accurate": 5,
        "supcon_doubles_the_baseline_on_eurosat": 0.556,
        "baseline_is_competitive_on_eurosat": None,
        "half_of_eurosat_loses_little": 1.19,
        "labelling_doubles_supcon": None,
        "supcon_over_simclr": 2.646,
        "ccssl_over_simclr": 1.684,
        "supcon_over_ccssl": 1.571,
    },
}
OBSERVATIONS = {
    "saving_in_table1",
    "loss_in_table1",
    "barlow_loss_in_table1",
    "supcon_doubles_the_baseline_on_eurosat",
    "baseline_is_competitive_on_eurosat",
    "supcon_over_ccssl",
}
ONLY_IN_FIGURES = {"figure2", "figure3", "figure4", "training"}
PAPERS = list(CONTRADICTED)


@cache
def study(name, smoke=False):
    return load_plan(find_study(name), smoke=smoke)


@cache
def unrun(name):
    return Results(study(name), Path("no results"))


@pytest.mark.parametrize("name", PAPERS)
def test_audit_finds_the_arithmetic_and_upholds_the_rest(name):
    results = unrun(name)
    for check in results.audit():
        tables = {selection.table.name for selection in results.lineage.claims[check.claim].selections}
        if check.claim in CONTRADICTED[name]:
            expected = CONTRADICTED[name][check.claim]
            assert check.verdict == ("observation" if check.claim in OBSERVATIONS else "fail"), check
            assert check.measured == (False if expected is None else pytest.approx(expected, rel=1e-3)), check
            # Each contradiction is explained, and `verify` counts it as `audit` does.
            declared = results.plan.study.claims[check.claim]
            assert declared.observation or (declared.if_missed and not declared.audit_only), check
        else:
            assert check.verdict == ("not_run" if tables & ONLY_IN_FIGURES else "pass"), check
    assert CONTRADICTED[name].keys() <= results.lineage.claims.keys()


@pytest.mark.parametrize(
    ("name", "like", "counts"),
    [
        (
            "fama2025",
            like_fama,
            {"parameters_m": 18, "accuracy": 48, "energy": 36, "alignment": 12, "vci": 12},
        ),
        ("pereira2025", like_pereira, {"accuracy": 24, "energy_kwh": 24}),
    ],
)
def test_a_perfect_reproduction_exits_0(tmp_path, name, like, counts):
    plan = study(name)
    # No verdict reads a learning curve, so the long cells get none.
    brief = [
        c.model_copy(
            update={"settings": c.settings | {"epochs": min(c.settings["epochs"], 7), "embeddings": 0}}
        )
        for c in plan.select()
    ]
    checks = Results(fabricate(tmp_path, plan, brief, like(plan)), tmp_path).verify()
    assert [check for check in checks if check.decides and check.verdict != "pass"] == []
    assert exit_status(checks) == 0
    assert Counter(check.column for check in checks if check.table) == counts
    assert any(check.verdict == "fail" for check in checks)


@pytest.mark.parametrize("name", PAPERS)
def test_under_smoke_on_a_cpu_everything_evaluates_and_nothing_is_comparable(tmp_path, name):
    def on_a_cpu(cell, outcome):
        outcome.components = CPU_HOST

    results = Results(fabricate(tmp_path, study(name, smoke=True), adjust=on_a_cpu), tmp_path)
    for check in results.verify():
        assert check.verdict == "not_comparable", check
        # --smoke leaves one seed, which has no deviation.
        assert check.measured is not None or check.claim == "energy_is_steady_over_seeds", check
    for values in map(results.tables.get, results.lineage.tables):
        text = as_text(lay_out(values))
        assert "shortened by --smoke" in text and "not run" not in text and "unknown" not in text, text


def test_the_untrained_cells_settle_every_parameter_count(tmp_path):
    plan, only = study("fama2025"), ["experiment=untrained"]
    results = Results(fabricate(tmp_path, plan, plan.select(only), like_fama(plan)), tmp_path)
    checks = results.verify(only)
    assert [check.column for check in checks if check.table] == ["parameters_m"] * 18
    assert exit_status(checks) == 0
    grid = lay_out(results.tables.get("table1"))
    assert list(map(str, grid.rows[0][:8])) == [
        "SimCLR",
        "ResNet-18",
        "11.50",
        "11.5",
        "not run",
        "67.32",
        "not run",
        "7.8 ± 0.28",
    ]
    assert len(grid.rows) == 18 and [heading[0] for heading in grid.headings].count("100% data") == 5


@pytest.mark.parametrize(
    ("claim", "methods", "fractions"),
    [
        ("supcon_over_simclr", {"simclr", "supcon"}, {0.5}),
        ("ccssl_over_simclr", {"simclr", "ccssl"}, {0.5}),
        ("labelling_doubles_supcon", {"supcon"}, {0.2, 0.5, 1.0}),
        ("full_labels_are_dearest", {"supervised", "simclr", "supcon", "ccssl"}, {0.5}),
    ],
)
def test_a_claim_with_labelling_waits_only_for_its_own_rows(claim, methods, fractions):
    needed = required(unrun("pereira2025").lineage.claims[claim])
    rows = {
        tuple(cell.settings[key] for key in ("dataset", "method", "fraction"))
        for cell in study("pereira2025").cells
        if cell.id in needed
    }
    assert rows == set(product(["cifar10"], methods, fractions))


def test_each_of_famas_cells_has_the_alternatives_to_the_metrics_that_are_judged_on_it():
    results = unrun("fama2025")
    stand_ins = [
        pair
        for inferred in results.plan.study.inferred
        for alternative in inferred.otherwise.values()
        for pair in alternative.items()
    ]
    assert {evaluation for _, evaluation in stand_ins} == {"subset_bank", "projector", "views"}
    cells = {cell.id: cell for cell in results.plan.cells}
    for check in (*results.lineage.comparisons(), *results.lineage.verified_claims()):
        for (column, key), (metric, evaluation) in product(check.needed, stand_ins):
            if metric in column.names:
                assert all(evaluation in cells[cell].evaluations for cell in column.cells(key))


def test_experiments_that_name_existing_cells_add_none():
    fama, pereira = study("fama2025"), study("pereira2025")
    assert all("accuracy" in cell.experiments for cell in fama.select(["experiment=representations"]))
    tsne = pereira.select(["experiment=tsne"])
    assert len(tsne) == 4 and all(
        "accuracy" in cell.experiments and cell.settings["embeddings"] for cell in tsne
    )


@pytest.mark.parametrize("name", PAPERS)
def test_another_pipeline_or_seed_changes_no_other_setting(name):
    plan = load_plan(find_study(name), ["pipeline=reference", "seed=9"])
    assert {key for cell in plan.cells for key in cell.overrides} == {"pipeline", "seed"}
