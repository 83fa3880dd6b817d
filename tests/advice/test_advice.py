import json
import math
import re
import shlex
from dataclasses import asdict
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repro.advice.candidates import Candidate, Grounds
from repro.advice.constraints import Constraints, read_constraints
from repro.advice.ranking import break_even, pareto_front
from repro.energy.reading import Reading
from repro.errors import InputError
from repro.store.attempts import WEIGHTS
from repro.study.load import load_plan
from repro.study.registry import load_registry
from tests.support import TINY
from tests.tables.fabricate import CPU_HOST, fabricate
from tests.tables.studies import repro, write_study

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
    accuracy, seconds = RUNS.get((cell.settings["method"], cell.settings["fraction"]), (50, 10))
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
    grounds = Grounds("data", "machine", "fast", "meters")
    return [
        Candidate(
            grounds,
            {},
            accuracy,
            Fraction(joules - joules // 2),
            0,
            labels,
            0.0,
            adaptation=Fraction(joules // 2),
        )
        for accuracy, joules, labels in rows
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
def test_a_break_even_is_where_brute_force_first_finds_another_answer(rows, constraint, sixths, upwards):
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
    found = break_even(
        choices,
        Constraints(budget and Fraction(budget), target, Fraction(sixths, 6)),
        "label_joules",
        upwards,
    )
    if first is None:
        assert found is None
        return
    onwards = 1 if upwards else -1
    edge = first - onwards * (first % 2)
    beyond = best_at(max(edge + onwards, 0))
    assert found.at == Fraction(edge, 24)
    assert found.to is (None if beyond is None else choices[beyond])


@given(MENUS)
def test_the_front_is_what_nothing_dominates(rows):
    points = {(joules + 2 * labels, accuracy) for accuracy, joules, labels in rows}
    free = {p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)}
    question = Constraints(label_joules=Fraction(2))
    assert [(question.total(c), c.accuracy) for c in pareto_front(choices_of(rows), question)] == sorted(free)


def test_runs_need_no_advice_block(ask):
    advise = ask()
    done = advise("--accuracy", "80%", "--label-watts", "2", "--label-seconds", "2.5", "--json")
    (answer,) = done.json()["answers"]
    best = answer["best"]
    assert done.status == 0
    assert (named(best), best["accuracy"], best["labels"]) == (("supervised", 0.2), 82, 10_000)
    assert (best["training_energy"], best["total_energy"]) == (10_000, 60_200)
    assert (best["adaptation_energy"], answer["chosen_on"], answer["export"]) == (200, "test", None)
    # SimCLR pays for the 50,000 labels that its kNN votes with, so no cost of a label makes it the cheapest.
    runners_up = [(named(one), one["labels"]) for one in answer["runners_up"]]
    assert runners_up == [(("supervised", 1.0), 50_000), (("simclr", 1.0), 50_000)]
    assert answer["flips"] == {"cheaper": None, "dearer": None}
    assert (answer["hardware"], answer["pipeline"]) == ("Made-up GPU, made-up CPU", "fast")
    assert best["energy_basis"] == ["partly modelled"]

    charged = advise("--accuracy=80", "--label-watts=20", "--label-seconds=1", "--count-knn-labels", "--json")
    assert charged.json()["answers"][0]["runners_up"][1]["total_energy"] == 100_200 + 50_000 * 20
    only = advise("--accuracy=80", "--only=method=simclr", "--only=seed=1", "--json").json()["answers"][0]
    assert (named(only["best"]), only["best"]["accuracy"]) == (("simclr", 1.0), 85)  # the mean of both seeds


def test_a_budget_is_the_same_in_any_unit_and_includes_its_edge(ask):
    advise = ask(lambda cell, outcome: vars(outcome).update(train_seconds=outcome.train_seconds * 0.9 - 0.5))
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
        (("--memory=512",), "needs a unit: MB"),
        (("--accuracy=0.9",), "Write 90"),
        (("--accuracy=nan",), "such as 90"),
        (("--accuracy=90", "--label-watts=30"), "both"),
        (("--accuracy=90", "--printed"), "needs a study"),
        (("--accuracy=90", "--inference-cost=pi.json"), "needs --inferences"),
        (("--accuracy=90", "--inferences=1M"), "resnet18 at 32 pixels, since its cells kept no weights"),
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
        ("Made-up GPU, made-up CPU", 2, "partly modelled"),
    ]
    assert "These 2 answers differ" in advise("--accuracy=60").out


@pytest.mark.parametrize("setting", ["pipeline: [fast, reference]", "dataset: [cifar10, digits]"])
def test_pipelines_and_data_sets_get_their_own_answers(ask, setting):
    answers = ask(text=OWN.replace("seed: [0, 1]", setting))("--accuracy=60", "--json").json()["answers"]
    assert [answer["compared"] for answer in answers] == [4, 4]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda outcome: outcome.components.update(gpu=(None, "none", False)), "unknown energy"),
        (lambda outcome: outcome.record.update(hardware="A laptop"), "more than one kind of hardware"),
        (lambda outcome: outcome.record.update(status="diverged"), "diverged"),
        (lambda outcome: outcome.record.update(accuracy=math.nan), "unknown energy or accuracy"),
        (lambda outcome: outcome.record.update(validation_accuracy=math.nan), "unknown energy or accuracy"),
        (lambda outcome: outcome.record.update(method_revision="0"), "stale"),
        (lambda outcome: outcome.record.update(metric_revisions="{}"), "stale"),
        (lambda outcome: outcome.record.update(power_limit_watts=100), "different power limits"),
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
    keys: [method]
    columns:
      accuracy: {from: [long]}
      energy: {value: epoch_joules / 1000, from: [brief], unit: kJ}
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
        (
            "columns:\n      accuracy: {from: [long]}",
            "mean_over: epochs\n    columns:\n      accuracy: {}",
            "differ in 'epochs'",
        ),
    ],
)
def test_validate_places_a_fault_in_advice(tmp_path, capsys, right, wrong, message):
    write_study(tmp_path, SPLIT.replace(right, wrong))
    done = repro(capsys, "validate", tmp_path / "study.yaml")
    assert done.status == 2
    assert re.search(r"study.yaml:1[45]: advice", done.err)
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


@pytest.mark.parametrize("text", [OWN, SPLIT], ids=["runs", "declared"])
def test_a_run_that_diverged_is_not_the_cheapest(ask, text):
    def diverge(cell, outcome):
        if cell.settings["method"] == "supervised":
            outcome.record.update(status="diverged", epochs_done=1)

    reply = ask(diverge, text=text)("--accuracy=5", "--json").json()
    (answer,) = reply["answers"]
    assert {one["method"] for one in (answer["best"], *answer["runners_up"])} == {"simclr"}
    assert "diverged" in reply["left_out"][0]["reason"]


def test_printed_advice_charges_the_knn_bank_only_when_asked(capsys):
    question = (
        "advise",
        "pereira2025",
        "--printed",
        "--accuracy=90",
        "--only=dataset=cifar10",
        "--only=method=simclr",
    )
    for more, labels in (((), 0), (("--count-knn-labels",), 50_000)):
        assert repro(capsys, *question, *more, "--json").json()["answers"][0]["best"]["labels"] == labels


ROUTES = """
name: routes
params: {label_watts: 2, label_seconds: 5}
defaults: {dataset: eurosat, labels_per_class: 10, epochs: 2, meter_warmup_epochs: 0}
experiments:
  scratch:
    set: {method: supervised}
    grid: &seeds {seed: [0, 1, 2]}
    evaluations: {head: {kind: classifier}}
  self:
    set: {method: simclr}
    grid: *seeds
    evaluations: {probe: {kind: linear}, shape: {kind: geometry}}
  pretrained:
    set: {backbone: timm/resnet18.a1_in1k, pretrained: true, epochs: 0}
    grid: *seeds
    evaluations: {probe: {kind: linear}, tuned: {kind: finetune}}
"""
# Validation and test accuracy of the middle seed, and the evaluation's joules. Seeds are a point apart.
SCORES = {
    ("scratch", "head"): (50, 51, 100),
    ("self", "probe"): (60, 99, 300),
    ("pretrained", "probe"): (79.5, 78, 400),
    ("pretrained", "tuned"): (80, 77, 5000),
}


def routes(cell, outcome):
    outcome.record.update(validation_accuracy=40.0, total_labels=100, peak_training_bytes=50 * 10**6)
    outcome.record["labelled_images"] = 100 * (cell.settings["method"] == "supervised")
    for name, stored in outcome.evaluations.items():
        if name != "shape":
            validation, test, stored.joules = SCORES[cell.experiments[0], name]
            stored.total_labels, stored.peak_training_bytes = 100, 200 * 10**6 if name == "tuned" else None
            stored.metrics = [
                {
                    "split": split,
                    "metric": "accuracy",
                    "value": value + (cell.settings["seed"] - 1) * (-1 if name == "tuned" else 1),
                }
                for split, value in (("validation", validation), ("test", test))
            ]


def test_validation_chooses_among_evaluations_and_test_is_reported(ask):
    advise = ask(routes, text=ROUTES)
    (answer,) = advise("--budget=1kWh", "--json").json()["answers"]
    best, second, third, *_ = answer["best"], *answer["runners_up"]
    assert (answer["compared"], answer["chosen_on"]) == (7, "validation")
    assert (best["evaluation"], best["validation_accuracy"], best["accuracy"]) == ("tuned", 80, 77)
    assert (best["training_energy"], best["adaptation_energy"], best["total_energy"]) == (0, 5000, 6000)
    assert best["interval"] == pytest.approx([80 - 2.484, 80 + 2.484], abs=1e-3)
    assert (second["within_noise"], third["within_noise"]) == (True, False)
    assert (third["method"], third["total_energy"]) == ("simclr", 2 * 255 * 200 + 300 + 100 * 10)
    assert "1 runner-up is within the seeds' noise" in advise("--budget=1kWh").out
    assert advise("--accuracy=90").status == 1  # which only a test score reaches


@pytest.mark.parametrize("constraint", ["--accuracy=79", "--budget=5999J", "--memory=199MB"])
def test_a_frozen_pretrained_network_can_be_the_answer(ask, constraint):
    best = ask(routes, text=ROUTES)(constraint, "--json").json()["answers"][0]["best"]
    assert (best["epochs"], best["evaluation"], best["total_energy"]) == (0, "probe", 1400)
    assert best["method"] == "none"


def test_memory_that_was_not_recorded_never_fits(ask):
    assert ask()("--memory=100GiB").status == 1


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda stored: stored.pop("tuned"), "not run"),
        (lambda stored: setattr(stored["tuned"], "revisions", "{}"), "stale"),
        (lambda stored: setattr(stored["tuned"], "joules", None), "unknown"),
        (lambda stored: setattr(stored["tuned"], "problem", "it diverged"), "cannot be computed"),
        (lambda stored: stored["tuned"].metrics[0].update(value=math.nan), "unknown"),
        (lambda stored: stored["tuned"].energy[0].update(hardware="A laptop"), "hardware"),
    ],
)
def test_one_unsound_evaluation_leaves_out_only_its_candidate(ask, spoil, reason):
    def adjust(cell, outcome):
        routes(cell, outcome)
        if "tuned" in outcome.evaluations and cell.settings["seed"] == 2:
            spoil(outcome.evaluations)

    reply = ask(adjust, text=ROUTES)("--budget=1kWh", "--json").json()
    assert (reply["answers"][0]["compared"], reply["answers"][0]["best"]["evaluation"]) == (6, "probe")
    assert reason in reply["left_out"][0]["reason"]


def test_the_export_command_names_the_first_seed_of_the_best_that_can_be_shipped(ask, tmp_path):
    advise = ask(routes, text=ROUTES)
    done = advise("--accuracy=30")  # the frozen network's kNN is the cheapest
    assert "A kNN vote cannot be exported" in done.out
    command = advise("--accuracy=30", "--json").json()["answers"][0]["export"]
    assert command in done.out
    _, verb, spec, *options = shlex.split(command)
    given = dict(zip(options[::2], options[1::2], strict=True))
    (cell,) = load_plan(Path(spec)).select([given.pop("--only")])
    assert (verb, cell.experiments, cell.settings["seed"]) == ("export", ("pretrained",), 0)
    assert given == {"--artifacts": str(tmp_path / "runs"), "--evaluation": "probe", "--out": "model.onnx"}


def test_the_edge_example_is_valid(capsys):
    assert repro(capsys, "validate", Path(__file__).parents[2] / "examples/edge/study.yaml").status == 0


def test_energy_that_others_may_have_added_to_is_ranked_as_an_upper_bound(ask):
    def share(cell, outcome):
        outcome.edit_energy = lambda row: row.update(shared=cell.settings["method"] == "supervised")

    advise = ask(share)
    reply = advise("--accuracy=80", "--json").json()
    (answer,) = reply["answers"]
    assert (named(answer["best"]), answer["compared"], reply["left_out"]) == (("supervised", 0.2), 4, [])
    assert [one["energy_at_most"] for one in (answer["best"], *answer["runners_up"])] == [True, True, False]
    assert list(map(named, answer["may_be_better"])) == [("supervised", 1.0)]

    text = words(advise("--budget=30kJ"))  # which 93% exceeds only by its upper bound
    assert "by upper bounds on their energy, the most accurate" in text
    assert "82.00% for at most 2.833 Wh" in text
    assert " at most 2.833 [1]" in text
    assert "rules it out: supervised on resnet18, 100% of the data" in text
    # The most accurate of all fits even by its upper bound, so the answer is certain.
    assert "Of 4 compared, the most accurate" in advise("--budget=1kWh").out


def words(done):
    return " ".join(done.out.split())


STOPPING = """
name: stopping
defaults: {dataset: eurosat, labels_per_class: 10, epochs: 4, eval_every: 1, meter_warmup_epochs: 0}
evaluations: {probe: {kind: linear}}
experiments:
  main: {set: {method: ccssl, stop_at: {accuracy: 50}}}
"""


def test_stopping_at_an_accuracy_pays_for_each_scoring_and_shows_the_epochs_done(ask, tmp_path):
    def stop_early(cell, outcome):
        cell.settings["epochs"] = 3  # for the rows that are written
        outcome.train_seconds, outcome.eval_seconds = 10, 2
        outcome.record.update(stopped_by="accuracy", train_images=1000, labelled_images=100)

    advise = ask(stop_early, text=STOPPING)
    (answer,) = advise(tmp_path / "study.yaml", "--budget=1kWh", "--json").json()["answers"]
    found = {one["evaluation"]: one for one in (answer["best"], *answer["runners_up"])}
    assert found["final"]["total_energy"] == 3 * 12 * 200
    assert (found["probe"]["training_energy"], found["probe"]["adaptation_energy"]) == (3 * 12 * 200, 2000)
    assert (found["probe"]["epochs"], found["probe"]["label_fraction"]) == (3, 0.1)
    assert "10 labels a class" in advise("--budget=1kWh").out


CHOOSING = """
name: choosing
defaults: {dataset: eurosat, labels_per_class: 10, epochs: 2, meter_warmup_epochs: 0}
experiments:
  plain: {set: {method: supervised}}
  stopped: {set: {method: ccssl, eval_every: 1, stop_at: {accuracy: 50}}}
"""


def test_the_labels_that_choose_are_charged_once(ask):
    def sizes(cell, outcome):
        outcome.metrics = {"images": 5000, "validation_images": 200}
        outcome.record.update(
            validation_accuracy=60.0, total_labels=300 if cell.settings.get("stop_at") else 100
        )

    advise = ask(sizes, text=CHOOSING)
    (answer,) = advise("--budget=1kWh", "--label-watts=2", "--label-seconds=5", "--json").json()["answers"]
    charged = [(one["labels"], one["labelling_energy"]) for one in (answer["best"], *answer["runners_up"])]
    assert (answer["choice_labels"], charged) == (200, [(300, 3000)] * 2)
    alone = advise("--budget=1kWh", "--only=method=supervised", "--json").json()["answers"][0]
    assert alone["best"]["labels"] == 100


def test_test_labels_are_charged_if_they_choose(ask):
    advise = ask(lambda cell, outcome: outcome.metrics.update(images=500))
    assert advise("--accuracy=80", "--json").json()["answers"][0]["best"]["labels"] == 10_500


BANKS = """
name: banks
defaults: {dataset: cifar10, epochs: 2, meter_warmup_epochs: 0}
evaluations: {own: {kind: knn}, wide: {kind: knn, bank: subset, label_fraction: 1}}
experiments: {main: {set: {method: ccssl, fraction: 0.2, label_fraction: 0.5}}}
tables:
  scores:
    keys: [evaluation]
    reference: paper.csv
    columns: {accuracy: accuracy, energy: {value: train_joules, unit: J}}
    tolerance: {accuracy: {abs: 1}, energy: {abs: 1}}
advice:
  tables: {scores: {energy: energy, unit: J}}
  printed: {unit: J, hardware: theirs, train_images: {cifar10: 50000}}
"""


def test_a_declared_candidate_has_the_labels_of_its_evaluation(ask, tmp_path):
    def wide(cell, outcome):
        outcome.evaluations["wide"].total_labels = 10_000

    (tmp_path / "paper.csv").write_text("evaluation,accuracy,energy\nown,80,5\nwide,70,5\n")
    advise = ask(wide, text=BANKS)
    for source in ((), ("--printed", "--count-knn-labels")):
        (answer,) = advise(tmp_path / "study.yaml", "--budget=1kWh", *source, "--json").json()["answers"]
        assert sorted(one["labels"] for one in (answer["best"], *answer["runners_up"])) == [5000, 10_000]
    assert "The energy of 'wide' is not counted" in words(advise("--budget=1kWh"))


def inferences(text):
    return read_constraints(None, "90", None, text, Fraction(0), True, True).inferences


def test_inferences_are_read_as_people_type_them():
    for text in (
        "1000000",
        "1e6",
        "1,000,000",
        "1 000 000",
        "1_000_000",
        "1M",
        "1000k",
        " 1 Million",
        "1.0e+6",
    ):
        assert inferences(text) == 10**6
    assert inferences("2.5k") == 2500
    for text in ("", "0", "-5", "1.5", "1,5M", "1,00", "1.000", "1.000.000", "1Wh", "inf", "1e999"):
        with pytest.raises(InputError, match="whole number"):
            inferences(text)


NETWORKS = """
name: networks
defaults: {dataset: cifar10, method: supervised, epochs: 2, meter_warmup_epochs: 0}
evaluations: {probe: {kind: linear}}
experiments:
  main: {grid: {backbone: [resnet18, squeezenet], seed: [0]}}
"""


def networks(cell, outcome):
    """With its kNN, ResNet costs 4,200 J before it is used, and SqueezeNet 8,200 J."""
    outcome.train_seconds = 10 if cell.settings["backbone"] == "resnet18" else 20


def reading(**changes):
    return Reading(**asdict(Reading("board", 5.0, 1.0, "command", True, False, False, None)) | changes)


@pytest.fixture
def predicted(tmp_path):
    """Write what `predict --json` gives on a device, and return the option that names it."""

    def write(name, backbone, joules, int8=False, encoding="utf-8", **changes):
        window = {"components": {"board": asdict(reading(**changes))}}
        model = {"backbone": backbone, "image_size": 32, "int8": int8}
        record = {"model": model, "predictions": [], "cost": {"joules_per_image": joules, "window": window}}
        (tmp_path / name).write_text(json.dumps(record), encoding)
        return f"--inference-cost={tmp_path / name}"

    return write


def test_inference_on_the_target_device_changes_the_answer(ask, predicted):
    advise = ask(networks, text=NETWORKS)
    files = predicted("a.json", "resnet18", 0.5), predicted("b.json", "squeezenet", 0.1, False, "utf-16")
    (few,) = advise("--accuracy=50", "--inferences=1000", *files, "--json").json()["answers"]
    assert (few["best"]["backbone"], few["best"]["inference_energy"]) == ("resnet18", 500)
    flip = few["inference_flips"]["more"]
    assert (flip["inferences"], flip["to"]["total_energy"]) == (10_000, 8200 + 1000)

    (many,) = advise("--accuracy=50", "--inferences=1M", *files, "--json").json()["answers"]
    assert (many["best"]["backbone"], many["best"]["total_energy"]) == ("squeezenet", 108_200)
    text = words(advise("--accuracy=50", "--inferences=1M", *files))
    assert "Below 10,000 inferences, the answer is supervised on resnet18" in text
    assert "measured on the device that ran `repro predict`" in text
    assert advise("--budget=100kJ", "--inferences=1M", *files).status == 1

    reply = advise("--accuracy=50", "--inferences=1M", files[0], "--json").json()
    assert reply["answers"][0]["compared"] == 2
    assert reply["left_out"][0]["reason"] == "with no --inference-cost for squeezenet at 32 pixels"


def test_cost_files_that_cannot_be_ranked_are_refused(ask, predicted, tmp_path):
    advise, first = ask(keep=lambda settings: False), predicted("a.json", "resnet18", 0.5)
    for second, message in [
        (predicted("b.json", "resnet18", 0.2), "both of resnet18 at 32 pixels"),
        (predicted("c.json", "squeezenet", 0.2, source="rapl"), "different devices or meters"),
        (predicted("q.json", "squeezenet", 0.1, int8=True), "is of an int8 model"),
        (predicted("d.json", "squeezenet", None), "unknown in"),
        (predicted("e.json", "squeezenet", -1), "is not what `repro predict --json` prints"),
        (f"--inference-cost={tmp_path / 'study.yaml'}", "is not what"),
        (f"--inference-cost={tmp_path / 'absent.json'}", "cannot read"),
    ]:
        done = advise("--accuracy=50", "--inferences=1M", first, second)
        assert (done.status, message in done.err) == (2, True), done.err


def keep_weights(runs):
    for attempt in runs.glob("cells/*/*/"):
        (attempt / WEIGHTS).touch()


def test_each_network_is_metered_here_once_with_a_classifier(ask, tmp_path, monkeypatch):
    advise, calls = ask(networks, text=NETWORKS), []
    keep_weights(tmp_path / "runs")

    def meter(attempt, cell, digests, evaluation, load_registry, seconds):
        calls.append((cell.settings["backbone"], evaluation))
        window = SimpleNamespace(components={"cpu": reading(component="cpu", measured=False, shared=True)})
        return SimpleNamespace(joules_per_image=0.25, window=window)

    monkeypatch.setattr("repro.deploy.cost.inference_cost", meter)
    best = advise("--accuracy=50", "--inferences=1k", "--json").json()["answers"][0]["best"]
    assert calls == [("resnet18", "probe"), ("squeezenet", "probe")]
    assert (best["total_energy"], best["energy_at_most"]) == (4200 + 250, True)
    assert (best["inference"]["basis"], best["inference"]["file"]) == ("modelled", None)


def test_metering_runs_no_plugin_that_was_not_named(tmp_path, capsys):
    study, runs = tmp_path / "study.yaml", tmp_path / "runs"
    study.write_text(NETWORKS.replace("resnet18, squeezenet", "tiny"))
    registry = load_registry([TINY])
    digest = registry.plugin_digest("supervised", "tiny")
    plan = load_plan(study, registry=registry)
    fabricate(runs, plan, adjust=lambda cell, outcome: outcome.record.update(plugin_digest=digest))
    keep_weights(runs)
    done = repro(capsys, "advise", "--artifacts", runs, "--accuracy=5", "--inferences=1k")
    assert (done.status, "--plugin" in done.err) == (2, True), done.err
