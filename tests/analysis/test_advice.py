from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repro.advice.choices import Choice, Ground
from repro.advice.ranking import Question, flip, pareto_front
from tests.analysis.fabricate import CPU_HOST, fabricate
from tests.analysis.studies import repro, write_study

OWN = """
name: own
defaults: {dataset: cifar10, epochs: 2, meter_warmup_epochs: 0}
experiments:
  main:
    grid: {method: [simclr, supervised], fraction: [0.2, 1.0], seed: [0, 1]}
"""
# Accuracy of seed 0, and seconds an epoch at 200 W. Seed 1 scores 2 points more and takes 10 s longer.
RUNS = {
    ("simclr", 0.2): (69, 45),
    ("simclr", 1.0): (84, 245),
    ("supervised", 0.2): (81, 20),
    ("supervised", 1.0): (92, 95),
}


def as_listed(cell, outcome):
    accuracy, seconds = RUNS[cell.settings["method"], cell.settings["fraction"]]
    outcome.record["accuracy"] = accuracy + 2 * cell.settings["seed"]
    outcome.train_seconds = seconds + 10 * cell.settings["seed"]


@pytest.fixture
def ask(tmp_path, capsys):
    """Fabricate a study's results, and return a function that runs `advise` on them."""

    def prepare(adjust=lambda cell, outcome: None, keep=lambda settings: True, text=OWN):
        plan = write_study(tmp_path, text)
        cells = [cell for cell in plan.cells if keep(cell.settings)]
        fabricate(tmp_path / "runs", plan, cells, lambda *pair: (as_listed(*pair), adjust(*pair)))
        return lambda *arguments: repro(capsys, "advise", "--artifacts", tmp_path / "runs", *arguments)

    return prepare


def named(choice):
    return choice and (choice["method"], choice["fraction"])


def choices_of(rows):
    ground = Ground("data", "machine", "fast", "meters")
    return [
        Choice(ground, {}, accuracy, Fraction(joules), labels, 5, 0.0) for accuracy, joules, labels in rows
    ]


# Small whole numbers make ties common, and put every meeting of two lines on a multiple of 1/12.
MENUS = st.lists(st.tuples(st.integers(1, 4), st.integers(0, 12), st.integers(0, 4)), min_size=1, max_size=6)


@settings(max_examples=300)
@given(
    MENUS,
    st.tuples(st.none() | st.integers(0, 20), st.none() | st.integers(1, 5)).filter(
        lambda c: c != (None, None)
    ),
    st.integers(0, 30),
    st.booleans(),
)
def test_a_flip_is_where_brute_force_first_finds_another_answer(rows, constraint, sixths, upwards):
    budget, target = constraint

    def best_at(step):  # of 1/24 J
        merits = []
        for index, (accuracy, joules, labels) in enumerate(rows):
            total = 24 * joules + labels * step
            if (budget is None or total <= 24 * budget) and accuracy >= (target or 0):
                merits.append((*((total, -accuracy) if target else (-accuracy, total)), labels, index))
        return min(merits)[-1] if merits else None

    now, choices = 4 * sixths, choices_of(rows)
    steps = range(now, 24 * 22) if upwards else range(now, -1, -1)
    first = next((step for step in steps if best_at(step) != best_at(now)), None)
    found = flip(choices, Question(budget and Fraction(budget), target, Fraction(sixths, 6)), upwards)
    if first is None:
        assert found is None
        return
    onwards = 1 if upwards else -1
    edge = first - onwards * (first % 2)
    beyond = best_at(max(edge + onwards, 0))
    assert found.label_joules == Fraction(edge, 24)
    assert found.to is (None if beyond is None else choices[beyond])


@given(MENUS)
def test_the_front_is_what_nothing_dominates(rows):
    points = {(joules + 2 * labels, accuracy) for accuracy, joules, labels in rows}
    free = {p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)}
    question = replace(Question(None, None), label_joules=Fraction(2))
    assert [(question.total(c), c.accuracy) for c in pareto_front(choices_of(rows), question)] == sorted(free)


def test_runs_need_no_advice_block(ask):
    advise = ask()
    done = advise("--accuracy", "80%", "--label-watts", "2", "--label-seconds", "2.5", "--json")
    (answer,) = done.json()["answers"]
    best = answer["best"]
    assert done.status == 0
    assert (named(best), best["accuracy"], best["labels"]) == (("supervised", 0.2), 82, 10_000)
    assert (best["training_energy"], best["total_energy"]) == (10_000, 60_000)
    assert list(map(named, answer["runners_up"])) == [("simclr", 1.0), ("supervised", 1.0)]
    dearer = answer["flips"]["dearer"]
    assert (dearer["label_joules"], named(dearer["to"])) == (9, ("simclr", 1.0))
    assert answer["flips"]["cheaper"] is None
    assert (answer["hardware"], answer["pipeline"]) == ("Made-up GPU, made-up CPU", "fast")
    assert best["energy_basis"] == ["part modelled"]

    charged = advise("--accuracy=80", "--label-watts=20", "--label-seconds=1", "--count-knn-labels", "--json")
    assert charged.json()["answers"][0]["runners_up"][1]["total_energy"] == 100_000 + 50_000 * 20
    only = advise("--accuracy=80", "--only=method=simclr", "--only=seed=1", "--json").json()["answers"][0]
    assert (named(only["best"]), only["best"]["accuracy"]) == (("simclr", 1.0), 86)


def test_a_budget_is_the_same_in_any_unit_and_includes_its_edge(ask):
    advise = ask(lambda cell, outcome: setattr(outcome, "train_seconds", outcome.train_seconds * 0.9))
    for budget in ("36000J", "36 kJ", "10wh", "1e-2 kWh"):
        assert named(advise("--budget", budget, "--json").json()["answers"][0]["best"]) == ("supervised", 1.0)
    assert named(advise("--budget=35999J", "--json").json()["answers"][0]["best"]) == ("supervised", 0.2)


def test_bad_questions_name_their_fault(ask):
    advise = ask()
    for arguments, message in [
        ((), "--budget"),
        (("--budget=5",), "needs a unit"),
        (("--budget=1,500kJ",), "commas"),
        (("--budget=5kW",), "kWh"),
        (("--accuracy=0.9",), "Write 90"),
        (("--accuracy=nan",), "such as 90"),
        (("--accuracy=90", "--label-watts=30"), "both"),
        (("--accuracy=90", "--printed"), "needs a SPEC"),
    ]:
        done = advise(*arguments)
        assert (done.status, message in done.err) == (2, True), done.err


def test_when_nothing_fits_it_names_the_closest(ask):
    done = ask()("--accuracy=90", "--budget=1kJ")
    assert done.status == 1
    assert "Nothing reaches 90% and fits 1,000 J" in done.out
    assert "The closest is\nsupervised on resnet18, 100% of the data" in done.out


def test_nothing_measured_is_incomplete(ask):
    assert ask(keep=lambda settings: settings["seed"] == 0)("--accuracy=50").status == 3


def test_machines_and_meters_get_their_own_answers(ask):
    def elsewhere(cell, outcome):
        if cell.settings["method"] == "simclr":
            outcome.record["hardware"], outcome.components = "A laptop", CPU_HOST

    advise = ask(elsewhere)
    answers = advise("--accuracy=60", "--json").json()["answers"]
    assert [(a["hardware"], a["compared"], *a["best"]["energy_basis"]) for a in answers] == [
        ("A laptop", 2, "modelled"),
        ("Made-up GPU, made-up CPU", 2, "part modelled"),
    ]
    assert "not compared with each other" in advise("--accuracy=60").out


@pytest.mark.parametrize("setting", ["pipeline: [fast, reference]", "dataset: [cifar10, digits]"])
def test_pipelines_and_data_sets_get_their_own_answers(ask, setting):
    answers = ask(text=OWN.replace("seed: [0, 1]", setting))("--accuracy=60", "--json").json()["answers"]
    assert [answer["compared"] for answer in answers] == [4, 4]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda outcome: outcome.components.update(gpu=(None, "none", False)), "unknown energy"),
        (lambda outcome: outcome.record.update(hardware="A laptop"), "more than one kind of hardware"),
    ],
)
def test_one_spoilt_seed_leaves_its_choice_out(ask, spoil, reason):
    def adjust(cell, outcome):
        if [cell.settings[name] for name in ("method", "fraction", "seed")] == ["supervised", 0.2, 1]:
            spoil(outcome)

    reply = ask(adjust)("--accuracy=80", "--json").json()
    assert named(reply["answers"][0]["best"]) == ("supervised", 1.0)
    assert reason in reply["left_out"][0]["reason"]


SPLIT = """
name: split
params: {label_watts: 1, label_seconds: 1}
defaults: {dataset: cifar10, meter_warmup_epochs: 0}
experiments:
  long: {set: {epochs: 10}, grid: &grid {method: [simclr, supervised], fraction: [1.0]}}
  brief: {set: {epochs: 2, pipeline: reference}, grid: *grid}
tables:
  both:
    sql: |
      SELECT method, avg(accuracy) FILTER (epochs = 10) AS accuracy,
             avg(epoch_joules) FILTER (epochs = 2) / 1000 AS energy
      FROM results GROUP BY method
    keys: [method]
    columns:
      accuracy: {from: [long]}
      energy: {from: [brief], unit: kJ}
advice:
  tables:
    both: {energy: energy, unit: kJ, epochs: 1}
"""


def test_declared_advice_joins_experiments_and_says_extrapolated(ask):
    (answer,) = ask(text=SPLIT)("--budget=1kWh", "--json").json()["answers"]
    assert answer["best"]["total_energy"] == 10 * 95 * 200 + 50_000
    assert (answer["pipeline"], answer["best"]["energy_basis"][-1]) == ("reference", "extrapolated")


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("both: {energy", "bath: {energy", "Did you mean 'both'"),
        ("energy: energy,", "energy: enrgy,", "Did you mean 'energy'"),
        ("energy: energy,", "energy: accuracy,", "does not come from the meter"),
        ("kJ, epochs: 1", "Wh, epochs: 1", "is in kJ, not Wh"),
        ("epochs: 1}", "epochs: many}", "a param above 0"),
        ("accuracy: {from: [long]}", "accuracy: {}", "differ in 'epochs'"),
    ],
)
def test_validate_places_a_fault_in_advice(tmp_path, capsys, right, wrong, message):
    write_study(tmp_path, SPLIT.replace(right, wrong))
    done = repro(capsys, "validate", tmp_path / "study.yaml")
    assert done.status == 2
    assert "study.yaml:18: advice" in done.err
    assert message in done.err


def test_a_printed_table_with_a_unit(capsys):
    done = repro(capsys, "advise", "pereira2025", "--printed", "--budget=3kWh", "--json")
    cifar, eurosat = done.json()["answers"]
    assert (cifar["source"], cifar["dataset"], eurosat["dataset"]) == ("printed", "cifar10", "eurosat")
    assert (named(cifar["best"]), cifar["best"]["label_fraction"]) == (("ccssl", 0.5), 0.5)
    assert cifar["best"]["total_energy"] == 1.08 * 3_600_000 + 12_500 * 300
    # SupCon on half of the data fits once 1.25 kWh and 25,000 labels make 3 kWh.
    assert cifar["flips"]["cheaper"]["label_joules"] == 252
    assert named(cifar["flips"]["cheaper"]["to"]) == ("supcon", 0.5)


def test_a_printed_table_with_no_unit_is_never_read_as_joules(capsys):
    refused = repro(capsys, "advise", "fama2025", "--printed", "--budget=22kJ")
    assert (refused.status, "no unit" in refused.err) == (2, True)
    done = repro(capsys, "advise", "fama2025", "--printed", "--budget=22")
    assert "79.36% for 21.4 (no unit)" in done.out
    assert "printed numbers" in done.out
