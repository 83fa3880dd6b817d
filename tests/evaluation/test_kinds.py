from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from repro.data import catalog
from repro.data.dataset import Split
from repro.evaluation.final import FinalScorer
from repro.evaluation.linear import fit_logistic, labelled_features
from repro.evaluation.network import CannotScoreError, Images, TrainedNetwork
from repro.evaluation.stored import SCORERS
from repro.study.evaluations import Evaluation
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


@pytest.mark.parametrize(("labels", "penalty"), [(None, 1), (10, 1), (10, 0.01), (None, 100)])
def test_a_linear_probe_is_scikit_learns_logistic_regression(digits, labels, penalty):
    trainer = trainer_for("simclr", dataset=digits, batch_size=256)
    scores = score(trainer, kind="linear", labels_per_class=labels, penalty=penalty)
    network = TrainedNetwork(trainer)
    train, known = map(
        torch.Tensor.numpy,
        labelled_features(network, trainer.method.encoder, Images("train", scores.labelled)),
    )
    test, answers = map(
        torch.Tensor.numpy, labelled_features(network, trainer.method.encoder, network.held_out["test"])
    )
    scaler = StandardScaler().fit(train.astype(float))
    theirs = LogisticRegression(C=1 / penalty, tol=1e-7, max_iter=5000)
    theirs.fit(scaler.transform(train.astype(float)), known)
    expected = 100 * theirs.score(scaler.transform(test.astype(float)), answers)
    assert expected > 70
    assert scores.values["test", "accuracy"] == pytest.approx(expected, abs=0.5)


def test_a_class_without_labels_is_never_predicted_and_dead_features_do_no_harm():
    features = torch.tensor([[0.0, 5, 0], [1, 5, 0], [0.1, 5, 0], [0.9, 5, 0]])
    layer = fit_logistic(features, torch.tensor([0, 2, 0, 2]), classes=3, penalty=1)
    assert layer(torch.tensor([[-3.0, 5, 0], [3, 90, 7], [0.45, 5, 0]])).argmax(1).tolist() == [0, 2, 0]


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
    scores = score(trainer, kind="finetune", labels_per_class=10, epochs=3, transforms="")
    torch.testing.assert_close(trainer.method.state_dict(), before, rtol=0, atol=0)
    assert not torch.equal(scores.fitted["encoder.backbone.0.weight"], before["average.0.backbone.0.weight"])
    assert scores.values["test", "accuracy"] > 50


def test_fine_tuning_survives_features_that_vary_little(digits):
    trainer = trainer_for("simclr", dataset=digits, batch_size=64, max_images=200)
    with torch.no_grad():
        trainer.method.encoder.backbone[1].bias += 30  # far more than the images differ by
    tuned = score(trainer, kind="finetune", labels_per_class=5, epochs=3, transforms="")
    assert tuned.values["test", "accuracy"] > 50


def test_validation_labels_count_only_where_they_chose_an_epoch():
    for epochs, expected in ((0, 3), (1, 3 + 9)):
        trainer = trainer_for("simclr", epochs=epochs, validation_fraction=0.25, stop_at={"accuracy": 50})
        assert TrainedNetwork(trainer).total_labels(trainer.selection.subset[:3]) == expected


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        ({"kind": "classifier"}, "vicreg has no head named `classifier`"),
        ({"kind": "linear", "penalty": [1, 2]}, "no validation images"),
        ({"kind": "linear", "label_fraction": 0.001}, "no labelled images"),
        ({"kind": "finetune", "lr": 1e30}, "stopped being finite"),
    ],
)
def test_what_cannot_be_scored_says_why(asked, why):
    with pytest.raises(CannotScoreError, match=why):
        score(trainer_for("vicreg"), **asked)
