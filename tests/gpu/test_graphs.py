"""Every method's CUDA graph against its eager step."""

import pytest
import torch
from torch.autograd.graph import get_gradient_edge

from tests.training.support import METHODS, distance_moved, snapshot

CASES = [(method, {}) for method in METHODS]
CASES += [("simclr", {"optimiser": name}) for name in ("adamw", "lars")]
CASES += [("simclr", {"backbone": name}) for name in ("squeezenet", "efficientnet_b0", "mobilenet")]


def case_name(value):
    return "-".join(value.values()) if isinstance(value, dict) else value


@pytest.mark.parametrize(("method", "changes"), CASES, ids=case_name)
def test_a_graph_follows_the_eager_losses(card, method, changes):
    common = {"lr": 1e-4, "batch_size": 16} | changes
    captured, eager = (card.trainer(method, **common) for _ in range(2))
    captured.capture()
    tolerance = 0.05 if card.real else 0  # a GPU's kernels may add in any order
    for epoch in (1, 2, 3):
        expected = eager.train_epoch(epoch)
        assert captured.train_epoch(epoch) == pytest.approx(expected, rel=tolerance, abs=tolerance)
    assert captured.graphed


@pytest.mark.parametrize("optimiser", ["sgd", "adamw", "lars"])
def test_a_graph_follows_the_schedule(card, optimiser):
    """The rate falls a thousandfold after the first epoch. A graph that froze it would move as before."""
    schedule = {"schedule": "step", "milestones": (1,), "lr_decay": 1e-3}
    trainer = card.trainer("supervised", optimiser=optimiser, **schedule)
    trainer.capture()
    moved = []
    for epoch in (1, 2):
        before = snapshot(trainer)
        trainer.train_epoch(epoch)
        moved.append(distance_moved(trainer, before))
    assert 0 < moved[1] < moved[0] / 20


@pytest.mark.parametrize("method", ["moco", "ccssl"])
def test_a_short_last_batch_is_replayed_too(card, method):
    changes = {"drop_last": False, "batch_size": 14, "lr": 1e-4} | (
        {"norm_groups": 1} if method == "moco" else {}
    )
    captured, eager = (card.trainer(method, **changes) for _ in range(2))
    assert len(set(captured.batch_sizes)) == 2
    captured.capture()
    eager_passes = []
    captured.method.register_forward_pre_hook(lambda *_: eager_passes.append(1))
    assert captured.train_epoch(1) == pytest.approx(eager.train_epoch(1), rel=0.05)
    assert not eager_passes
    if not card.real:
        full, short = card.graphs
        assert full.pool is short.pool


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_no_earlier_steps_autograd_graph_reaches_into_a_capture(card):
    """`weight_norm`, as in lightly's DINO head, keeps one, whose nodes belong to another stream."""
    trainer, visits = card.trainer("supervised"), []
    layer = torch.nn.utils.weight_norm(trainer.method.classifier)

    def visit(*_):
        notes = get_gradient_edge(layer.weight_v).node.metadata
        notes["visits"] = notes.get("visits", 0) + 1
        visits.append(notes["visits"])

    trainer.method.register_forward_hook(visit)
    trainer.capture()
    assert set(visits) == {1}
