import dataclasses
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from repro.data.dataset import Dataset, Split
from repro.data.subsets import stratified_order
from repro.errors import InputError
from repro.study.settings import Settings
from repro.training.selection import draw_labels, select
from repro.training.sizes import DataSizes, expected_sizes
from repro.training.views import view_of
from tests.training.support import noise, same_state, settings_for, trainer_for

PIPELINES = ["fast", "reference"]
PLAIN = {"transforms": "", "pixel_mean": (0, 0, 0), "pixel_std": (1, 1, 1), "drop_last": False}


def numbered(train=36, unlabelled=20):
    """An image's pixels are its number: training from 0, unlabelled from 100, validation from 200."""

    def images(start, count):
        return np.arange(start, start + count, dtype=np.uint8).repeat(32 * 32 * 3).reshape(-1, 32, 32, 3)

    def split(start, count):
        return Split(images(start, count), np.arange(count) % 4)

    extra = {"validation": split(200, 8) if train else None, "unlabelled": images(100, unlabelled)}
    return Dataset(tuple("abcd") if train else (), split(0, train), split(0, train // 3), "numbered", **extra)


def numbers(view):
    return (view[:, 0, 16, 16] * 255).round().long().tolist()


def seen(trainer, stream=0):
    shown = []
    for inputs in trainer.inputs(1):
        loaded = inputs[: len(inputs) - sum(own.labelled for own in trainer.streams)]
        shown += numbers(trainer.pipeline.finish(trainer.views, loaded)[stream][0])
    return shown


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60), st.integers(1, 8), st.integers(0, 3))
def test_a_draw_of_labels_is_balanced_and_nested(labels, per_class, seed):
    labels = np.array(labels)
    order = stratified_order(labels, seed)
    few, more = (draw_labels(labels, order, per_class=count) for count in (per_class, per_class + 1))
    assert np.array_equal(np.bincount(labels[few]), np.minimum(np.bincount(labels), per_class))
    assert np.array_equal(few, more[: len(few)]) and len(set(few)) == len(few)


def test_a_budget_names_the_same_labels_for_every_method_and_share_of_the_data():
    def labelled(method, **changes):
        return select(noise(), settings_for(method, labels_per_class=2, **changes)).labelled.tolist()

    assert labelled("supervised") == labelled("ccssl") == labelled("simclr", fraction=0.5)
    assert labelled("supervised") != labelled("supervised", seed=1)


def test_ccssl_keeps_its_subsets():
    trainer = trainer_for("ccssl", label_fraction=0.25)
    order = stratified_order(noise().train.labels, 0)
    assert np.array_equal(trainer.rows, order) and np.array_equal(trainer.selection.bank, order[:9])
    assert [(stream.start, stream.stop) for stream in trainer.streams] == [(9, 36), (0, 9)]


@pytest.mark.parametrize("method", ["supervised", "supcon", "simclr", "ccssl"])
@pytest.mark.parametrize("budget", [{"labels_per_class": 2}, {"label_fraction": 2 / 9}], ids=str)
def test_no_label_outside_the_budget_is_used(method, budget):
    dataset = noise()
    honest = trainer_for(method, **budget)
    selection, labels = honest.selection, dataset.train.labels.copy()
    labels[np.setdiff1d(selection.subset, selection.labelled)] = -1
    altered = dataclasses.replace(dataset, train=Split(dataset.train.images, labels))
    blind = trainer_for(method, dataset=altered, selection=selection, **budget)
    assert honest.train_epoch(1) == blind.train_epoch(1) and same_state(honest, blind)
    assert len(selection.labelled) == 8
    assert np.array_equal(selection.bank, selection.labelled)


def test_a_budget_leaves_training_without_labels_as_it_was():
    assert trainer_for("simclr", labels_per_class=1).train_epoch(1) == trainer_for("simclr").train_epoch(1)


def test_fewer_labels_than_a_batch_make_one_step_and_say_so():
    trainer = trainer_for("supervised", labels_per_class=2, batch_size=256)
    assert trainer.batch_sizes == [8] and math.isfinite(trainer.train_epoch(1))
    assert "8 labels fill no batch of 256" in trainer.sizes.cautions(4)[0]
    assert "has 36 labels" in trainer_for("simclr", labels_per_class=10).sizes.cautions(4)[0]


def test_two_budgets_are_refused():
    with pytest.raises(ValidationError, match="not both"):
        Settings(label_fraction=0.1, labels_per_class=10)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_each_method_trains_on_the_images_that_it_can_use(pipeline):
    def trainer(method, **changes):
        return trainer_for(method, dataset=numbered(), pipeline=pipeline, **PLAIN, **changes)

    everything = {*range(36), *range(100, 120)}
    assert sorted(seen(trainer("simclr"))) == sorted(everything)
    assert sorted(seen(trainer("supervised"))) == list(range(36))
    ccssl = trainer("ccssl", labels_per_class=2)
    labelled = set(ccssl.selection.labelled.tolist())
    assert (set(seen(ccssl, 0)), set(seen(ccssl, 1))) == (everything - labelled, labelled)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_features_are_served_from_every_split(pipeline):
    trainer = trainer_for("simclr", dataset=numbered(), pipeline=pipeline, precision="fp32", **PLAIN)
    for split, first in (("train", 0), ("unlabelled", 100), ("validation", 200)):
        ((view,),) = trainer.features(
            torch.nn.Identity(), split, np.array([3, 1]), [view_of(trainer.settings)]
        )
        assert numbers(view) == [first + 3, first + 1]


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_with_no_labels_a_method_that_needs_none_trains(pipeline):
    dataset = numbered(train=0)
    assert math.isfinite(trainer_for("simclr", dataset=dataset, pipeline=pipeline).train_epoch(1))
    for method in ("supervised", "ccssl"):
        with pytest.raises(InputError, match="needs labels"):
            expected_sizes(settings_for(method), DataSizes.of(dataset)).check("photos")


def test_held_out_images_are_the_same_for_every_seed_and_never_trained_on():
    first, second = (
        select(numbered(), Settings(validation_fraction="10%", seed=seed, knn_bank="full")) for seed in (0, 1)
    )
    assert first.validation_split == "train" and np.array_equal(first.validation, second.validation)
    assert sorted(first.validation % 4) == [0, 1, 2, 3]
    assert not np.isin(first.validation, np.concatenate([first.pool, first.bank, first.train])).any()
    own = select(numbered(), Settings())
    assert (own.validation_split, len(own.validation), len(own.subset)) == ("validation", 8, 36)


@given(
    method=st.sampled_from(["simclr", "supervised", "ccssl"]),
    fraction=st.sampled_from([0.5, 0.77, 1]),
    validation_fraction=st.sampled_from([0, 0.1]),
    budget=st.sampled_from([{}, {"labels_per_class": 2}, {"label_fraction": 0.3}, {"max_images": 17}]),
    unlabelled=st.sampled_from([0, 7]),
)
def test_preflight_expects_the_sizes_that_training_has(
    method, fraction, validation_fraction, budget, unlabelled
):
    dataset = numbered(unlabelled=unlabelled)
    trainer = trainer_for(
        method, dataset=dataset, fraction=fraction, validation_fraction=validation_fraction, **budget
    )
    assert expected_sizes(trainer.settings, DataSizes.of(dataset)) == trainer.sizes
