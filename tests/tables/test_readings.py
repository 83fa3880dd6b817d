"""Judging again: under a paper's other readings, on earlier attempts, and beside the published results."""

import pytest

import repro
from repro.errors import InputError
from repro.results import Results, Studies, write_index
from repro.store import index
from tests.tables.fabricate import fabricate
from tests.tables.studies import APART, MEANS, column, leads, scored_study, verdicts

METHODS = ("simclr", "moco", "byol")
JUDGED = MEANS | {"reference": "t.csv", "tolerance": {"accuracy": {"abs": 2}}}


def with_subset(folder, own, other, table=JUDGED, otherwise=None):
    """Each method's accuracy as judged, and with the subset as bank if it has one. The paper has 70."""

    def change(cell, outcome):
        if (score := other[METHODS.index(cell.settings["method"])]) is None:
            outcome.evaluations.clear()
        else:
            outcome.evaluations["subset"].metrics[0]["value"] = score

    inferred = {
        "setting": "kNN bank",
        "value": "All",
        "reason": "r",
        "otherwise": {"The subset": otherwise or {"accuracy": "subset"}},
    }
    return scored_study(
        folder,
        {method: [score] for method, score in zip(METHODS, own, strict=True)},
        {"t": table},
        {"low": "SELECT max(accuracy) < 72 AS holds FROM t"},
        change,
        references={"t": "method,accuracy\n" + "".join(f"{method},70\n" for method in METHODS)},
        evaluations={"subset": {"kind": "knn", "bank": "subset"}},
        inferred=[inferred],
    )


@pytest.mark.parametrize(
    "table", [JUDGED, JUDGED | {"columns": {}, "sql": "SELECT method, accuracy FROM results"}]
)
def test_a_reading_that_fits_no_worse_takes_away_a_failure_and_makes_no_pass(tmp_path, table):
    results = with_subset(tmp_path, (73, 71, 60), (70.5, 69, 59), table)
    assert list(verdicts(results).values()) == ["inconclusive", "pass", "fail", "inconclusive"]
    check = results.verify()[0]
    assert (check.measured, check.alternative) == (73, "The subset")
    assert "it passes with “The subset” for “kNN bank” (70.5)" in check.reason
    (found,) = results.alternatives()
    assert (found.values, found.within_as_judged, found.within) == (3, 1, 2)
    assert (found.mean_miss_as_judged, found.mean_miss) == pytest.approx((14 / 6, 12.5 / 6))


def test_a_reading_that_mends_one_row_and_breaks_others_excuses_nothing(tmp_path):
    assert list(verdicts(with_subset(tmp_path, (73, 70, 70), (70, 67, 67))).values()) == [
        "fail",
        "pass",
        "pass",
        "fail",
    ]


def test_a_reading_that_was_not_measured_excuses_nothing_and_holds_up_nothing(tmp_path):
    results = with_subset(tmp_path, (73, 73, 70), (70, None, None))
    assert list(verdicts(results).values()) == ["inconclusive", "fail", "pass", "fail"]
    assert "“The subset” for “kNN bank”, which was not measured" in results.verify()[1].reason


@pytest.mark.parametrize(
    ("otherwise", "message"),
    [({"accuracy": "subst"}, "Did you mean 'subset'"), ({"vci": "subset"}, "a metric of both")],
)
def test_a_reading_that_could_never_take_effect_is_refused(tmp_path, otherwise, message):
    with pytest.raises(InputError, match=message):
        with_subset(tmp_path, (70,) * 3, (70,) * 3, otherwise=otherwise)


def repeated(folder, first, second, **more):
    """MoCo's one cell, run twice. `first` changes the earlier outcome, and the printed accuracy is 70."""
    results = scored_study(
        folder,
        {"moco": [70]},
        {"t": JUDGED},
        {"high": "SELECT accuracy > 5 AS holds FROM t"},
        lambda c, o: first(o),
        references={"t": "method,accuracy\nmoco,70\n"},
        **more,
    )
    fabricate(results.root, results.plan, adjust=lambda cell, outcome: outcome.record.update(accuracy=second))
    return Results(results.plan, results.root)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"accuracy": 60}, 70, ["inconclusive", "pass"]),
        ({"accuracy": 70}, 60, ["inconclusive", "pass"]),
        ({"accuracy": 71}, 70, ["pass", "pass"]),
        ({"accuracy": 60}, 61, ["fail", "pass"]),
        ({"accuracy": 10, "status": "diverged"}, 70, ["inconclusive", "inconclusive"]),
        ({"accuracy": 60, "method_revision": "0"}, 70, ["pass", "pass"]),
    ],
)
def test_a_miss_cannot_be_rolled_again(tmp_path, first, second, expected):
    results = repeated(tmp_path, lambda outcome: outcome.record.update(first), second)
    assert list(verdicts(results).values()) == expected
    assert results.verify()[0].measured == second
    assert ("a cell was repeated" in results.verify()[0].reason) == ("method_revision" not in first)


@pytest.mark.parametrize(("exclusive", "verdict"), [(True, "pass"), (False, "inconclusive")])
def test_only_an_exclusive_cells_attempt_is_unsound_for_being_disturbed(tmp_path, exclusive, verdict):
    def disturbed(outcome):
        outcome.record["accuracy"], outcome.edit_energy = 60, lambda row: row.update(shared=True)

    experiments = {"main": {"set": {"method": "moco"}, "exclusive": exclusive}}
    assert verdicts(repeated(tmp_path, disturbed, 70, experiments=experiments))["t moco"] == verdict


def test_a_result_on_other_images_is_named(tmp_path):
    results = repeated(tmp_path, lambda outcome: outcome.record.update(data_digest="theirs"), 70)
    assert "also has a result on other images" in results.notices[0]


def test_published_cells_count_only_when_asked_for_and_are_marked(tmp_path):
    def passed(**options):
        return [
            c for c in repro.load("fama2025", artifacts=tmp_path, **options).verify() if c.verdict == "pass"
        ]

    beside = passed(with_published=True)
    assert passed() == [] and len(beside) > 18
    assert all("from the published results" in check.reason for check in beside)
    assert list(tmp_path.iterdir()) == []


def test_the_index_changes_no_value_and_yields_to_the_files(tmp_path, monkeypatch):
    tables = {"t": {"keys": "method", "columns": {"accuracy": None, "joules": "train_joules"}}}
    results = scored_study(tmp_path, APART, tables, {"leads": leads("t")})
    expected = results.table("t").to_pylist()
    monkeypatch.setattr(index, "FEWEST_CELLS", 0)
    write_index(results.root)
    with monkeypatch.context() as patch:
        patch.setattr("repro.store.attempts.read_table", None)
        assert Results(results.plan, results.root).table("t").to_pylist() == expected
    fabricate(results.root, results.plan, results.plan.cells[:3], lambda c, o: o.record.update(accuracy=1))
    assert column(Results(results.plan, results.root), "t", "accuracy")[0] == 1
    (results.root / index.INDEX).write_bytes(b"damaged")
    assert column(Results(results.plan, results.root), "t", "accuracy") == [1, expected[1]["accuracy"]]


def test_the_index_holds_evaluations_and_yields_to_their_files(tmp_path, monkeypatch):
    tables = {"t": {"columns": {"probe": {"value": "accuracy", "evaluation": "probe"}}}}
    results = scored_study(tmp_path, {"moco": [70, 71]}, tables, evaluations={"probe": {"kind": "linear"}})
    expected = results.table("t").to_pylist()
    monkeypatch.setattr(index, "FEWEST_CELLS", 0)
    monkeypatch.setattr(index, "CELLS_IN_A_PART", 1)
    write_index(results.root)
    with monkeypatch.context() as patch:
        patch.setattr("repro.store.evaluations.read_table", None)
        assert Results(results.plan, results.root).table("t").to_pylist() == expected
    record = next(results.root.glob("cells/*/*/evaluations/*.parquet"))
    record.write_bytes(b"changed in place")
    with pytest.raises(InputError, match="not a whole evaluation"):
        Results(results.plan, results.root).table("t")
    record.unlink()
    assert column(Results(results.plan, results.root), "t", "probe") == [None]


def test_a_first_attempt_that_lacks_an_evaluation_still_counts(tmp_path):
    def first(cell, outcome):
        outcome.record["accuracy"] = 50
        outcome.evaluations.clear()

    tables = {"t": {"columns": {"accuracy": None, "probe": {"value": "accuracy", "evaluation": "probe"}}}}
    claims = {
        "both": "SELECT accuracy > 60 AND probe > 0 AS holds FROM t",
        "probe": "SELECT probe > 0 AS holds FROM t",
    }
    results = scored_study(
        tmp_path, {"moco": [70]}, tables, claims, first, evaluations={"probe": {"kind": "linear"}}
    )
    fabricate(results.root, results.plan, adjust=lambda cell, outcome: outcome.record.update(accuracy=70))
    assert verdicts(Results(results.plan, results.root)) == {"both": "inconclusive", "probe": "pass"}


@pytest.mark.parametrize(("digests", "verdict"), [("aa", "pass"), ("ab", "not_comparable")])
def test_seeds_that_began_from_different_downloads_are_not_pooled(tmp_path, digests, verdict):
    def downloaded(cell, outcome):
        outcome.record["weights_digest"] = digests[cell.settings["seed"]]

    claims = {"good": "SELECT accuracy > 0 AS holds FROM t"}
    results = scored_study(tmp_path, {"moco": [70, 71]}, {"t": MEANS}, claims, downloaded)
    assert verdicts(results) == {"good": verdict}


def test_studies_that_are_judged_side_by_side_give_their_own_checks(monkeypatch):
    monkeypatch.setattr("repro.processes.allowed_cores", lambda: 2)
    studies = Studies(published=True)
    expected = [results.verify() for results in studies.load()]
    assert len(expected) > 1 and studies.map(Results.verify) == expected
