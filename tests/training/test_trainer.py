import copy
import dataclasses
import inspect
import math
from collections import namedtuple

import numpy as np
import pytest
import torch

from repro.training.backbones import BACKBONES
from repro.training.methods.base import Batch
from repro.training.methods.moco import info_nce
from repro.training.optimiser import learning_rate
from repro.training.pipelines import reference
from repro.training.pipelines.fast import FastPipeline
from repro.training.selection import select
from repro.training.views import augmented_view, view_of
from tests.training.support import METHODS, in_float64, noise, same_state, settings_for, trainer_for

PIPELINES = ["fast", "reference"]


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_its_backbone_repeatably(method, pipeline):
    trainer, twin = (trainer_for(method, pipeline=pipeline, weight_decay=0) for _ in range(2))
    before = trainer.method.evaluated().backbone[0].weight.clone()
    loss = trainer.train_epoch(1)
    assert math.isfinite(loss)
    assert not torch.equal(trainer.method.evaluated().backbone[0].weight, before)
    assert twin.train_epoch(1) == loss
    assert same_state(trainer, twin)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_in_bf16(method):
    low, full = (trainer_for(method, precision=name).train_epoch(1, steps=1) for name in ("bf16", "fp32"))
    assert low != full
    assert low == pytest.approx(full, rel=0.05, abs=0.02)


@pytest.mark.parametrize(
    ("method", "backbone"), [(m, "tiny") for m in METHODS] + [("moco", "resnet18"), ("simclr", "squeezenet")]
)
def test_the_pipelines_take_the_same_steps_on_the_same_views(method, backbone):
    """The fused optimiser, the memory format and the rewrites change no mathematics, as float64 shows."""
    common = {"backbone": backbone, "precision": "fp32", "batch_size": 16 if method == "ccssl" else 32}
    fast, plain = (trainer_for(method, pipeline=name, **common) for name in PIPELINES)
    inputs = [tensor.double() if tensor.is_floating_point() else tensor for tensor in next(plain.inputs(1))]
    fast.pipeline = plain.pipeline
    for trainer in (fast, plain):
        in_float64(trainer)
        torch.manual_seed(0)
        trainer.step(inputs)
    ours, theirs = ({k: v for k, v in t.state().items() if "predictor" not in k} for t in (fast, plain))
    torch.testing.assert_close(ours, theirs, rtol=1e-6, atol=1e-7)


@pytest.fixture
def meta_sgd(monkeypatch):
    """torch's fused SGD has no meta kernel. This stands in, and checks that the rate stays on the device."""

    def fused(parameters, gradients, buffers, *, lr, **_):
        assert all(tensor.is_meta for tensor in (lr, *parameters, *gradients, *buffers))

    monkeypatch.setattr(torch, "_fused_sgd_", fused)
    monkeypatch.setattr(inspect.getmodule(torch.optim.SGD), "_device_dtype_check_for_fused", id)


@pytest.mark.parametrize(
    ("method", "backbone"),
    [(m, "tiny") for m in METHODS] + [("simclr", b) for b in BACKBONES if b[-1] not in "12"],
)
def test_a_fast_step_never_waits_for_the_host(method, backbone, meta_sgd):
    """The meta device has no values, so reading one raises, as does mixing in a CPU tensor."""
    trainer = trainer_for(method, "meta", backbone=backbone, precision="fp32")
    assert trainer.step(next(trainer.inputs(1))).is_meta


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("method", ["ccssl", "simclr"])
def test_training_never_sees_a_hidden_label(method, pipeline):
    dataset, changes = noise(), {"label_fraction": 0.25} if method == "ccssl" else {}
    selection = select(dataset, settings_for(method, **changes))
    shown, hidden = np.split(selection.subset, [9 if changes else 0])

    def trained(scrambled):
        labels = dataset.train.labels.copy()
        labels[scrambled] = np.random.default_rng(0).integers(4, size=len(scrambled))
        altered = dataclasses.replace(dataset, train=dataclasses.replace(dataset.train, labels=labels))
        trainer = trainer_for(method, dataset=altered, selection=selection, pipeline=pipeline, **changes)
        for epoch in (1, 2):
            trainer.train_epoch(epoch)
        return trainer

    honest = trained([])
    assert same_state(honest, trained(hidden))
    assert same_state(honest, trained(shown)) == (method == "simclr")


def test_labels_stay_with_their_images_and_an_epoch_sees_each_once():
    dataset = noise()
    dataset.train.images[:] = np.arange(36, dtype=np.uint8)[:, None, None, None]
    plain = {"transforms": "", "pixel_mean": (0, 0, 0), "pixel_std": (1, 1, 1), "drop_last": False}
    orders = []
    for pipeline in PIPELINES:
        trainer, order = trainer_for("supervised", dataset=dataset, pipeline=pipeline, **plain), []
        for *loaded, labels in trainer.inputs(1):
            ((images,),) = trainer.pipeline.finish(trainer.views, loaded)
            rows = (images[:, 0, 0, 0] * 255).round().long()
            assert torch.equal(rows % 4, labels)
            order += rows.tolist()
        orders.append(order)
    assert orders[0] == orders[1] != sorted(orders[0]) == list(range(36))


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_views_differ_between_themselves_epochs_and_seeds(pipeline):
    dataset = noise()
    dataset.train.images[:] = dataset.train.images[0]
    seen = []
    for seed, epoch in ((0, 1), (0, 2), (1, 1)):
        trainer = trainer_for("simclr", dataset=dataset, pipeline=pipeline, seed=seed)
        seen += trainer.pipeline.finish(trainer.views, next(trainer.inputs(epoch)))[0]
    assert len(torch.cat(seen).flatten(1).unique(dim=0)) == 48


@pytest.mark.parametrize("free_bytes", [0, 2**40])
def test_loader_workers_change_nothing_even_without_shared_memory(free_bytes, monkeypatch):
    monkeypatch.setattr(reference.shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(free_bytes))
    alone, helped = (trainer_for("ccssl", pipeline="reference", workers=workers) for workers in (0, 2))
    assert helped.pipeline.transport == ("shared memory" if free_bytes else "pipe")
    assert all(view.is_shared() == bool(free_bytes) for view in next(helped.inputs(1))[:-1])
    assert alone.train_epoch(1) == helped.train_epoch(1)
    assert same_state(alone, helped)


@pytest.mark.parametrize(
    ("pipeline", "asked", "tuned"),
    [("fast", False, True), ("reference", False, False), ("reference", True, True)],
)
def test_cudnn_is_deterministic_in_the_reference_pipeline_unless_asked(pipeline, asked, tuned):
    trainer_for("simclr", pipeline=pipeline, cudnn_benchmark=asked)
    assert (torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic) == (tuned, not tuned)


def test_pinning_is_off_without_a_gpu():
    assert not trainer_for("simclr", pipeline="reference", pin_memory=True).pipeline.pin_memory


@pytest.mark.parametrize(("allowed", "workers"), [(1, 1), (3, 3), (64, 8)])
def test_loader_workers_follow_the_allowed_cores(allowed, workers, monkeypatch):
    monkeypatch.setattr(reference, "allowed_cores", lambda: allowed)
    assert trainer_for("simclr", pipeline="reference", workers=8).pipeline.workers == workers


def test_streaming_from_the_host_equals_resident_data(monkeypatch):
    streamed = trainer_for("simclr")
    monkeypatch.setattr(FastPipeline, "room", lambda _: math.inf)
    resident = trainer_for("simclr")
    assert resident.pipeline.resident and not streamed.pipeline.resident
    assert streamed.train_epoch(1) == resident.train_epoch(1)


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("image_size", [32, 64])
def test_larger_sources_are_brought_to_the_image_size(pipeline, image_size):
    trainer = trainer_for("ccssl", dataset=noise(64), pipeline=pipeline, image_size=image_size)
    assert math.isfinite(trainer.train_epoch(1, steps=1))
    ((view,),) = trainer.features(torch.nn.Identity(), "test", np.arange(2), [view_of(trainer.settings)])
    assert view.shape == (2, 3, image_size, image_size)


def test_evaluation_leaves_training_as_it_was():
    watched, unwatched = (trainer_for("moco") for _ in range(2))
    for epoch in (1, 2):
        assert watched.train_epoch(epoch) == unwatched.train_epoch(epoch)
        list(
            watched.features(
                watched.method.encoder, "test", np.arange(12), [augmented_view(watched.settings)]
            )
        )
    assert same_state(watched, unwatched)


def test_moco_reads_its_queue_before_writing_and_updates_twice_a_step():
    moco = trainer_for("moco", norm_groups=1, encoder_momentum=0.5, queue_size=12).method.eval()
    moco.projector[0].bias.data += 1
    before, views = copy.deepcopy(moco), [torch.randn(8, 3, 32, 32) for _ in range(2)]
    loss = moco.direction(moco.projector(moco.encoder(views[0])), views[1], update=False)
    keys = before.key_network(views[1])
    torch.testing.assert_close(
        loss, info_nce(before.projector(before.encoder(views[0])), keys, before.queue, 0.1)
    )
    torch.testing.assert_close(moco.queue[:8], torch.nn.functional.normalize(keys, dim=1))
    moco(Batch(views, None))
    assert moco.oldest == 24 % 12
    assert not torch.equal(moco.queue[:4], before.queue[:4])
    torch.testing.assert_close(moco.key_network[1][0].bias, moco.projector[0].bias - 0.25)


def test_schedules_are_torchs():
    cases = {
        "cosine": (lambda sgd: torch.optim.lr_scheduler.CosineAnnealingLR(sgd, 10), ()),
        "step": (lambda sgd: torch.optim.lr_scheduler.MultiStepLR(sgd, [7, 9], 0.1), (7, 9)),
    }
    for name, (build, milestones) in cases.items():
        settings = settings_for("simclr", schedule=name, milestones=milestones, epochs=10)
        sgd = torch.optim.SGD([torch.zeros(1, requires_grad=True)], settings.lr)
        schedule = build(sgd)
        for epoch in range(1, 11):
            assert learning_rate(settings, epoch) == pytest.approx(schedule.get_last_lr()[0])
            sgd.step()
            schedule.step()


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_the_optimiser_is_plain_sgd_at_the_scheduled_rate(pipeline):
    trainer = trainer_for(
        "supervised", pipeline=pipeline, nesterov=True, decay_bias_and_norm=False, weight_decay=0.1
    )
    weight, bias = trainer.method.classifier.parameters()
    copies = [torch.nn.Parameter(parameter.detach().clone()) for parameter in (weight, bias)]
    groups = [{"params": copies[:1], "weight_decay": 0.1}, {"params": copies[1:]}]
    plain = torch.optim.SGD(groups, learning_rate(trainer.settings, 2), momentum=0.9, nesterov=True)

    def mirror():
        copies[0].grad, copies[1].grad = weight.grad.clone(), bias.grad.clone()
        plain.step()

    trainer.train_epoch(2, mirror)
    torch.testing.assert_close([weight, bias], copies)
