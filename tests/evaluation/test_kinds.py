from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler

from repro.data import catalog
from repro.data.dataset import Split
from repro.evaluation import logistic
from repro.evaluation.final import FinalScorer
from repro.evaluation.network import CannotScoreError, Images, TrainedNetwork
from repro.evaluation.scores import accuracies
from repro.evaluation.stored import SCORERS
from repro.store.attempts import metric_rows
from repro.store.evaluations import accuracy_in_words
from repro.study.evaluations import Evaluation, Linear
from repro.training.randomness import seed_network
from tests.training.support import noise, trainer_for

FITTING = [
    {"kind": "knn"},
    {"kind": "knn", "bank": "full", "labels_per_class": 2},
    {"kind": "classifier"},
    {"kind": "linear", "penalty": [0.01, 1, 100], "labels_per_class": 4},
    {"kind": "finetune", "epochs": 2, "label_fraction": "50%"},
]


def score(trainer, **asked):
    seed_network(0, 0)
    return SCORERS[asked["kind"]](TrainedNetwork(trainer), TypeAdapter(Evaluation).validate_python(asked))


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return catalog.load("digits", tmp_path_factory.mktemp("data"), 32)


SCALERS = {
    None: StandardScaler(),
    "unit": Normalizer(),
    "root": make_pipeline(FunctionTransformer(lambda x: np.sign(x) * np.sqrt(abs(x))), Normalizer()),
}


@pytest.mark.parametrize(
    ("labels", "normalisation", "penalty"),
    [(None, None, 1), (10, None, 0.01), (None, None, 100), (10, "unit", 0.01), (10, "root", 0.1)],
)
def test_a_linear_probe_is_scikit_learns_logistic_regression(digits, labels, normalisation, penalty):
    trainer = trainer_for("simclr", dataset=digits, batch_size=256)
    scores = score(
        trainer, kind="linear", labels_per_class=labels, penalty=penalty, normalisation=normalisation
    )
    network = TrainedNetwork(trainer)
    train, test = (
        (network.features(images, fp32=True).double().numpy(), network.labels(images))
        for images in (Images("train", scores.labelled), network.held_out["test"])
    )
    theirs = make_pipeline(SCALERS[normalisation], LogisticRegression(C=1 / penalty, tol=1e-7, max_iter=5000))
    expected = 100 * theirs.fit(*train).score(*test)
    assert expected > 70
    assert scores.values["test", "accuracy"] == pytest.approx(expected, abs=0.5)


def test_a_class_without_labels_is_never_predicted_and_dead_features_do_no_harm():
    features = torch.tensor([[0.0, 5, 0], [1, 5, 0], [0.1, 5, 0], [0.9, 5, 0]])
    (layer,) = logistic.fit(features, torch.tensor([0, 2, 0, 2]), 3, "standardised", [1])
    assert layer(torch.tensor([[-3.0, 5, 0], [3, 90, 7], [0.45, 5, 0]])).argmax(1).tolist() == [0, 2, 0]


def test_cross_validation_finds_the_normalisation_that_shows_the_classes():
    torch.manual_seed(0)
    labels, penalties = torch.arange(40) % 2, Linear().penalties
    in_length = (1 + labels[:, None]) * (1 + 0.05 * torch.randn(40, 6))
    in_angle = (1 + 0.1 * torch.eye(6)[labels] + 0.01 * torch.randn(40, 6)) * (3 * torch.randn(40, 1)).exp()
    assert logistic.choose(in_length, labels, 2, penalties)[0] == "standardised"
    assert logistic.choose(in_angle, labels, 2, penalties)[0] != "standardised"
    assert logistic.choose(in_length[:2], labels[:2], 2, penalties) == ("root", 0.01)  # none can be left out


def test_a_probe_with_turns_labels_turned_images_as_well_as_upright_ones(digits):
    turned = replace(digits, test=Split(np.rot90(digits.test.images, 1, (1, 2)).copy(), digits.test.labels))
    plain, upright, sideways = (
        score(trainer_for("simclr", dataset=data, batch_size=256), **asked).values["test", "accuracy"]
        for data, transforms in ((turned, None), (digits, "g"), (turned, "g"))
        for asked in [{"kind": "linear", "labels_per_class": 10, "penalty": 10, "transforms": transforms}]
    )
    assert plain + 20 < sideways == pytest.approx(upright, abs=8)


def test_naming_the_commonest_class_is_called_that():
    dataset = noise(sizes=(36, 10))
    dataset = replace(dataset, test=Split(dataset.test.images, np.array([0] * 8 + [1, 2])))
    network = TrainedNetwork(trainer_for("simclr", dataset=dataset))
    truth = torch.from_numpy(network.labels(network.held_out["test"]))
    lazy, right = (accuracies(network, "test", predicted) for predicted in (0 * truth, truth))
    confusion = {metric: value for (_, metric), value in lazy.items() if metric.startswith("confusion")}
    assert confusion == {"confusion/a/a": 8, "confusion/b/a": 1, "confusion/c/a": 1}
    assert [accuracy_in_words(metric_rows(values)) for values in (lazy, right)] == [
        "test accuracy 80.00% (balanced 33.33%), which naming the commonest class would reach",
        "test accuracy 100.00% (balanced 100.00%)",
    ]


@pytest.mark.parametrize("asked", FITTING, ids=str)
def test_nothing_is_fitted_to_or_chosen_on_the_test_set(asked):
    """Other test labels, and other test images too, leave all but the test scores as they were."""
    dataset = noise(sizes=(48, 12))
    relabelled = replace(dataset, test=Split(dataset.test.images, (dataset.test.labels + 1) % 4))
    inverted = replace(dataset, test=Split(255 - dataset.test.images, dataset.test.labels))
    first, *others = (
        score(trainer_for("supervised", dataset=data, validation_fraction=0.25), **asked)
        for data in (dataset, relabelled, inverted)
    )
    assert ("validation", "accuracy") in first.values
    for other in others:
        assert other.labelled.tolist() == first.labelled.tolist()
        assert all(other.values[key] == value for key, value in first.values.items() if key[0] != "test")
        torch.testing.assert_close(other.fitted, first.fitted, rtol=0, atol=0)
    # If the predictions ignore the labels, each image is right under exactly one of their four rotations.
    rotations = (
        replace(dataset, test=Split(dataset.test.images, (dataset.test.labels + n) % 4)) for n in (2, 3)
    )
    rest = [score(trainer_for("supervised", dataset=d, validation_fraction=0.25), **asked) for d in rotations]
    assert sum(s.values["test", "accuracy"] for s in (first, others[0], *rest)) == pytest.approx(100)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 4))
def test_the_labels_are_a_stratified_nested_draw_that_avoids_validation(seed, fewer, more):
    trainer = trainer_for("simclr", dataset=noise(sizes=(48, 12)), seed=seed, validation_fraction=0.25)
    small, large = (score(trainer, kind="knn", labels_per_class=n).labelled for n in (fewer, fewer + more))
    assert np.bincount(trainer.dataset.train.labels[small]).tolist() == [fewer] * 4
    assert set(small) < set(large)
    assert not set(large) & set(trainer.selection.validation)
    assert score(trainer, kind="linear", labels_per_class=fewer).labelled.tolist() == small.tolist()


@pytest.mark.parametrize("bank", ["subset", "full"])
def test_an_evaluation_gives_what_a_cell_with_that_setting_records(digits, bank):
    plain, own = (
        trainer_for("simclr", dataset=digits, fraction=0.1, batch_size=64, knn_bank=b)
        for b in ("subset", bank)
    )
    values = score(plain, kind="knn", bank=bank).values
    assert values == FinalScorer(own).accuracies(["test"])
    shares = np.bincount(digits.test.labels) / len(digits.test.labels)
    by_class = [values["test", f"accuracy/{name}"] for name in digits.classes]
    assert shares @ by_class == pytest.approx(values["test", "accuracy"])


def test_each_set_of_images_has_its_own_geometry_and_one_alignment():
    trainer = trainer_for("simclr", fraction=0.5)
    found = [score(trainer, kind="geometry", images=i).values for i in ("test", "subset", "train", "views")]
    assert len({values["test", "vci"] for values in found}) == 4
    assert len({values["test", "alignment"] for values in found}) == 1


def test_fine_tuning_trains_a_copy_of_the_backbone(digits):
    trainer = trainer_for("ccssl", dataset=digits, batch_size=64)
    before = {name: tensor.clone() for name, tensor in trainer.method.state_dict().items()}
    scores = score(trainer, kind="finetune", labels_per_class=10, epochs=10, transforms="")
    torch.testing.assert_close(trainer.method.state_dict(), before, rtol=0, atol=0)
    assert not torch.equal(scores.fitted["encoder.backbone.0.weight"], before["average.0.backbone.0.weight"])
    assert scores.values["test", "accuracy"] > 50


def test_validation_labels_count_only_where_they_chose_an_epoch():
    for epochs, expected in ((0, 3), (1, 3 + 9)):
        trainer = trainer_for("simclr", epochs=epochs, validation_fraction=0.25, stop_at={"accuracy": 50})
        assert TrainedNetwork(trainer).total_labels(trainer.selection.subset[:3]) == expected


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        ({"kind": "classifier"}, "vicreg has no head named `classifier`"),
        ({"kind": "linear", "label_fraction": 0.001}, "no labelled images"),
        ({"kind": "finetune", "lr": 1e30}, "stopped being finite"),
    ],
)
def test_what_cannot_be_scored_says_why(asked, why):
    with pytest.raises(CannotScoreError, match=why):
        score(trainer_for("vicreg"), **asked)
