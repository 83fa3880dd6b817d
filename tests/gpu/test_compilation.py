"""`torch_compile` against the same cell without it."""

import pytest
import torch
from torch._dynamo.utils import counters

from repro.training.memory import step_bytes
from repro.training.views import view_of
from tests.training.support import noise, same_state, trainer_for


def test_it_changes_nothing_on_a_cpu():
    asked, plain = (trainer_for("simclr", torch_compile=choice) for choice in (True, False))
    assert asked.train_epoch(1) == plain.train_epoch(1)
    assert same_state(asked, plain)


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["simclr", "moco", "ccssl"])
def test_a_compiled_step_is_captured_and_follows_the_plain_one(method):
    common = {"backbone": "squeezenet" if method == "simclr" else "tiny", "precision": "fp32", "lr": 1e-4}
    common |= {"dataset": noise(sizes=(128, 12)), "batch_size": 32}
    plain, compiled = (trainer_for(method, "cuda", torch_compile=one, **common) for one in (False, True))
    counters.clear()
    compiled.capture()
    graphs = counters["stats"]["unique_graphs"]
    assert graphs >= 2
    for epoch in (1, 2):
        assert compiled.train_epoch(epoch) == pytest.approx(plain.train_epoch(epoch), rel=0.05)
    assert compiled.graphed and compiled.state().keys() == plain.state().keys()

    # Fused arithmetic may round a pixel the other way, and later stages spread that.
    inputs = next(plain.inputs(1))[: 2 * len(plain.views)]
    with torch.no_grad():
        views = [trainer.pipeline.finish(trainer.views, inputs) for trainer in (plain, compiled)]
    for recipes, expected, found in zip(plain.views, *views, strict=True):
        for recipe, one, other in zip(recipes, expected, found, strict=True):
            levels = (one - other).abs().mean().item() * 255 * max(recipe.std)
            print(levels)
            assert levels < 0.1

    graphs = counters["stats"]["unique_graphs"]
    rows, view = compiled.selection.test, view_of(compiled.settings)
    assert list(compiled.features(compiled.method.evaluated(), "test", rows, [view]))
    assert step_bytes(compiled) == step_bytes(plain)
    assert counters["stats"]["unique_graphs"] == graphs
