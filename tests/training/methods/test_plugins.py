"""What a plugin may rely on: lightly's losses as they are, the hooks, and a message for each mistake."""

import math
from types import SimpleNamespace

import pytest
import torch
from lightly import loss as stock
from torch import nn

from repro import plugin
from repro.errors import InputError
from repro.study.registry import Registry
from repro.training.catalog import build_method
from repro.training.checkpoint import Checkpoint, History
from repro.training.methods import contract
from repro.training.selection import select
from repro.training.trainer import Trainer
from tests.training.support import noise, same_state


class Pair(plugin.Method):
    Options = plugin.Settings

    def build(self):
        self.projector = plugin.mlp(self.encoder.width, 16, 4)

    def project(self, batch):
        return [self.projector(self.encoder(view)) for view in batch.views]

    def forward(self, batch):
        return nn.functional.mse_loss(*self.project(batch))


def small():
    return nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.BatchNorm2d(8), nn.ReLU())


def trainer_of(method=Pair, backbone=small, **changes):
    module = SimpleNamespace(METHODS={"mine": method}, BACKBONES={"mine": backbone})
    registry = Registry(method_plugins={"mine": module}, backbone_plugins={"mine": module})
    settings = plugin.Settings(
        **{"method": "mine", "backbone": "mine", "batch_size": 16, "lr": 0.001, "precision": "fp32"} | changes
    )
    dataset = noise()
    network = build_method(settings, 4, registry)
    return Trainer(network, dataset, select(dataset, settings), torch.device("cpu"))


def pair(criterion, z):
    return criterion(*z)


STOCK = {
    "ntxent": (stock.NTXentLoss, pair),
    "ntxent_with_bank": (lambda: stock.NTXentLoss(memory_bank_size=(40, 4)), pair),
    "barlow_twins": (stock.BarlowTwinsLoss, pair),
    "vicreg": (stock.VICRegLoss, pair),
    "dcl": (stock.DCLLoss, pair),
    "tico": (stock.TiCoLoss, pair),
    "wmse": (
        lambda: stock.WMSELoss(embedding_dim=4, eps=0.01, w_size=16),
        lambda loss, z: loss(torch.cat(z)),
    ),
    "mmcr": (stock.MMCRLoss, lambda loss, z: loss(torch.stack(z, 1), torch.stack(z, 1).detach())),
    "swav": (stock.SwaVLoss, lambda loss, z: loss([nn.functional.normalize(one) for one in z], [])),
    "dino": (lambda: stock.DINOLoss(4), lambda loss, z: loss([one.detach() for one in z], z)),
}


def using(name):
    make, call = STOCK[name]

    class Stock(Pair):
        def build(self):
            super().build()
            self.criterion = make()

        def forward(self, batch):
            return call(self.criterion, self.project(batch))

    return Stock


@pytest.mark.parametrize("name", STOCK)
def test_a_stock_loss_is_fp32_in_a_bf16_network_and_resumes_exactly(name, tmp_path):
    unbroken, resumed = (trainer_of(using(name), precision="bf16") for _ in range(2))
    checkpoint = Checkpoint(tmp_path / "checkpoint.pt", unbroken.state())
    checkpoint.hold(History([{"loss": unbroken.train_epoch(1)}]))
    checkpoint.write()
    Checkpoint(checkpoint.path, resumed.state()).resume()
    loss = unbroken.train_epoch(2)
    assert math.isfinite(loss)
    assert resumed.train_epoch(2) == loss
    assert same_state(resumed, unbroken)

    z, call = [torch.randn(16, 4).bfloat16() for _ in range(2)], STOCK[name][1]
    if name != "swav":  # its caller normalises in bf16
        torch.manual_seed(0)
        with torch.autocast("cpu", torch.bfloat16):
            low = call(resumed.method.criterion, z)
        torch.manual_seed(0)
        assert low == call(unbroken.method.criterion, [one.float() for one in z])


@pytest.mark.parametrize("name", ["tico", "dino"])
def test_keeping_a_stock_losss_state_changes_no_loss(name):
    method, plain = trainer_of(using(name)).method, STOCK[name][0]()
    for _ in range(3):
        z = [torch.randn(16, 4) for _ in range(2)]
        with contract.buffers_in_place(method):
            ours = STOCK[name][1](method.criterion, z)
        assert ours == STOCK[name][1](plain, z)


def test_the_hooks_run_in_order_without_gradients():
    calls = []

    class Hooked(Pair):
        def before_epoch(self, epoch):
            calls.append((epoch, torch.is_grad_enabled()))

        def before_update(self):
            calls.append(("update", torch.is_grad_enabled()))
            assert self.projector[0].weight.grad.any()
            self.projector.zero_grad()

        def after_step(self):
            calls.append(("step", torch.is_grad_enabled()))

    trainer = trainer_of(Hooked)
    before = trainer.method.projector[0].weight.clone()
    trainer.train_epoch(3)
    assert calls == [(3, False), *[("update", False), ("step", False)] * 2]
    assert torch.equal(trainer.method.projector[0].weight, before)


def test_follow_is_an_exponential_moving_average():
    leader = nn.Linear(2, 2)
    for momentum in (0.75, torch.tensor(0.75)):
        follower = plugin.frozen_copy(leader)
        follower[0].weight.add_(1)
        plugin.follow(follower, [leader], momentum)
        torch.testing.assert_close(follower[0].weight, leader.weight + 0.75)


def growing(self, batch):
    self.projector[0].seen = torch.zeros(3)
    return Pair.forward(self, batch)


def with_buffer(self):
    Pair.build(self)
    self.projector[0].register_buffer("seen", torch.zeros(2))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"forward": nn.Module.forward}, "Mistaken has no forward"),
        ({"forward": lambda self, x0, x1: None}, "must take 1 argument after self"),
        ({"forward": lambda self, batch: None}, "one number, but it returned None"),
        ({"forward": lambda self, batch: self.project(batch)[0].sum(1)}, r"a tensor of shape \[16\]"),
        ({"forward": lambda self, batch: Pair.forward(self, batch).item()}, "of type float"),
        ({"forward": lambda self, batch: {"loss": Pair.forward(self, batch)}}, "of type dict"),
        ({"forward": lambda self, batch: Pair.forward(self, batch).detach()}, "depends on no trained weight"),
        ({"forward": lambda self, batch: batch.labels.sum()}, "uses_labels = True"),
        (
            {"views": lambda self: [plugin.augmented_view(self.options)] * 2},
            "a list of views for each stream",
        ),
        (
            {"views": lambda self: [[plugin.augmented_view(self.options)]] * 2},
            "2 lists of views for 1 stream",
        ),
        ({"views": lambda self: [[plugin.recipe.Flip()]]}, "of type Flip. Make each view with view_of"),
        ({"evaluated": lambda self: None}, r"evaluated\(\) must return a module"),
        ({"build": with_buffer, "forward": growing}, "'seen' of Linear was a tensor of shape"),
    ],
)
def test_a_methods_mistake_is_named(members, message):
    with pytest.raises(InputError, match=message):
        trainer_of(type("Mistaken", (Pair,), members)).train_epoch(1)


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        (
            nn.Identity(),
            "must be a function that returns a new nn.Module, but it is a value of type Identity",
        ),
        (lambda: None, "but it returned None"),
        (lambda: nn.Flatten(2), r"returned a tensor of shape \[1, 3, 1024\]"),
        (lambda: nn.MaxPool2d(2, return_indices=True), "of type tuple"),
    ],
)
def test_a_backbones_mistake_is_named(backbone, message):
    with pytest.raises(InputError, match=message):
        trainer_of(backbone=backbone)
