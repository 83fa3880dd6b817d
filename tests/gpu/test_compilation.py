"""The compiled step against the ordinary one, and what happens when it cannot be had."""

import functools
import math
import os

import pytest
import torch
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.runtime.cache_dir_utils import cache_dir, default_cache_dir
from torch.utils._python_dispatch import _disable_current_modes

from repro.data import cache
from repro.training.compilation import CACHE_VARIABLE, Compilation
from repro.training.memory import step_bytes
from repro.training.views import view_of
from tests.gpu import stand_in
from tests.gpu.conftest import Card
from tests.training.support import METHODS, in_float64, noise, same_state, steps_in_float64, trainer_for

COMPILE = torch.compile


@pytest.fixture(autouse=True)
def own_cache_variable(monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, cache_dir())


@pytest.fixture
def cpu_card(monkeypatch):
    return Card("cpu", stand_in.install(monkeypatch))


@pytest.mark.parametrize(
    ("method", "device", "backend"),
    [
        ("moco", "cpu", "aot_eager"),
        *(pytest.param(method, "cuda", "inductor", marks=pytest.mark.gpu) for method in METHODS),
    ],
)
def test_the_compiled_step_is_the_ordinary_one_in_float64(method, device, backend, monkeypatch):
    monkeypatch.setattr(torch, "compile", functools.partial(COMPILE, backend=backend))
    compiled, plain = (trainer_for(method, device, precision="fp32") for _ in range(2))
    in_float64(compiled)
    counters.clear()
    with Compilation(compiled.method, []).in_use(), config.patch(fallback_random=True):
        found = steps_in_float64(compiled)
    assert counters["stats"]["unique_graphs"] == 1  # the heads and the loss too, with no break
    torch.testing.assert_close(found, steps_in_float64(plain), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("method", "backbone", "precision"),
    [("simclr", "resnet18", "auto"), ("moco", "tiny", "auto"), ("ccssl", "tiny", "fp32")],
)
def test_a_compiled_step_is_captured_and_follows_the_plain_one(card, method, backbone, precision):
    common = {"backbone": backbone, "precision": precision, "lr": 1e-4, "drop_last": method != "ccssl"}
    common |= {"dataset": noise(sizes=(112, 12)), "batch_size": 32}
    plain, compiled = (card.trainer(method, **common) for _ in range(2))
    compiled.capture(compiled=True)
    assert compiled.compiled and same_state(compiled, plain)
    graphs = counters["stats"]["unique_graphs"]
    for epoch in (1, 2):
        assert compiled.train_epoch(epoch) == pytest.approx(plain.train_epoch(epoch), rel=0.05)
    assert compiled.graphed and compiled.compiled

    # Fused arithmetic may round a pixel the other way, and later stages spread that.
    inputs = next(plain.inputs(1))[: 2 * len(plain.views)]
    with compiled.compilation.in_use():
        views = [trainer.pipeline.finish(trainer.views, inputs) for trainer in (plain, compiled)]
    for recipes, expected, found in zip(plain.views, *views, strict=True):
        for recipe, one, other in zip(recipes, expected, found, strict=True):
            assert (one - other).abs().mean().item() * 255 * max(recipe.std) < 0.1

    rows, view = compiled.selection.test, view_of(compiled.settings)
    assert list(compiled.features(compiled.method.evaluated(), "test", rows, [view]))
    assert step_bytes(compiled) == step_bytes(plain)
    assert counters["stats"]["unique_graphs"] == graphs


def fails_at_once(function, **options):
    raise RuntimeError("Dynamo is not supported on this Python")


def fails_when_called(function, **options):
    def no_compiler(graph, inputs):
        raise FileNotFoundError("Failed to find C compiler")

    return COMPILE(function, backend=no_compiler, **options)


def fails_in_the_backward_pass(function, **options):
    """That pass is compiled when it is first needed, after the forward pass has changed the buffers."""

    def refuse(gradient):
        raise AssertionError

    def call(*arguments):
        result = function(*arguments)
        if result.requires_grad:
            result.register_hook(refuse)
        return result

    return call


def loses_the_gradient(function, **options):
    """As torch 2.11 does, silently, for some functions whose backward pass is written out."""

    def call(*arguments):
        result = function(*arguments)
        return result.detach() + 0 * result

    return call


@pytest.mark.parametrize(
    ("method", "compiler", "cause"),
    [
        ("simclr", loses_the_gradient, "the length 0 in place of"),
        ("supervised", fails_at_once, "not supported"),
        ("simsiam", fails_when_called, "C compiler"),
        ("moco", fails_in_the_backward_pass, "AssertionError"),
        ("dino", fails_in_the_backward_pass, "AssertionError"),
    ],
)
def test_a_failure_of_the_compiler_leaves_the_ordinary_step(
    card, method, compiler, cause, monkeypatch, caplog
):
    monkeypatch.setattr(torch, "compile", compiler)
    trainer, plain = (card.trainer(method, backbone="tiny", lr=1e-4) for _ in range(2))
    checkpointed = trainer.state()
    trainer.capture(compiled=True)
    assert trainer.graphed and not trainer.compiled and cause in caplog.text
    assert same_state(trainer, plain)
    assert trainer.train_epoch(1) == pytest.approx(plain.train_epoch(1), rel=0.05 if card.real else 0)
    assert all(tensor.is_set_to(checkpointed[name]) for name, tensor in trainer.state().items())


def test_a_backward_pass_may_not_read_a_buffer_that_was_changed(card, caplog):
    """The stand-in has no compiler to drop the copy, so it makes none."""
    trainer = card.trainer("supervised", backbone="tiny")
    method, forward = trainer.method, trainer.method.forward
    method.register_buffer("bank", torch.ones(512, 4, device=card.device))

    def with_bank(batch):
        loss = (method.encoder(batch.views[0]) @ (method.bank.clone() if card.real else method.bank)).mean()
        method.bank.data.add_(1)
        return loss + forward(batch)

    method.forward = with_bank
    trainer.capture(compiled=True)
    if trainer.compiled:  # a compiler that keeps the copy is right too
        assert card.real
    else:
        assert "would read 'bank'" in caplog.text
    assert trainer.graphed and method.forward is with_bank


def test_a_number_that_changes_every_epoch_is_not_compiled_every_epoch(cpu_card, caplog):
    trainer = cpu_card.trainer("supervised")
    method, forward = trainer.method, trainer.method.forward
    weighted = COMPILE(lambda loss: loss * (2 if method.late else 1), backend="eager")

    def forward_that_reads_it(batch):
        with _disable_current_modes():  # the compiler cannot run under the stand-in's recording
            weighted(torch.ones(1))
        return forward(batch)

    method.before_epoch = lambda epoch: vars(method).update(unread=epoch, late=epoch > 2)
    method.forward = forward_that_reads_it
    trainer.capture(compiled=True)
    for epoch, compiled in ((1, True), (2, True), (3, False)):
        assert math.isfinite(trainer.train_epoch(epoch))
        assert trainer.graphed and trainer.compiled == compiled
    assert "recompile" in caplog.text


def test_a_worker_that_may_not_compile_does_not(cpu_card):
    trainer = cpu_card.trainer("supervised")
    trainer.fastest = "graph"
    trainer.capture(compiled=True)
    assert trainer.graphed and not trainer.compiled


@pytest.mark.parametrize("chosen", [False, True])
def test_the_cache_leaves_the_temporary_folder_unless_the_user_chose_one(chosen, cpu_card, tmp_path):
    os.environ[CACHE_VARIABLE] = str(tmp_path) if chosen else default_cache_dir()
    cpu_card.trainer("supervised").capture(compiled=True)
    assert cache_dir() == str(tmp_path if chosen else cache.root() / "compiled")
