"""NNCLR, SwAV and DINO against the same training written as a plain lightly script, on the same views."""

import copy
import math

import pytest
import torch
from lightly import loss as losses
from lightly.models import modules
from lightly.models.utils import deactivate_requires_grad, update_momentum
from torch import nn

from repro.errors import InputError
from repro.training.optimiser import learning_rate
from tests.training.support import trainer_for

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")


def like(ours, theirs):
    theirs.load_state_dict(ours.state_dict())
    return theirs


class Plain(nn.Module):
    def before_step(self, epoch):
        pass

    def after_step(self, epoch):
        pass


class PlainNNCLR(Plain):
    def __init__(self, ours):
        super().__init__()
        self.encoder = copy.deepcopy(ours.encoder)
        self.projector = like(ours.projector, modules.NNCLRProjectionHead(512, 16, 16))
        self.predictor = like(ours.predictor, modules.NNCLRPredictionHead(16, 8, 16))
        self.bank = modules.NNMemoryBankModule((36, 16))  # batches of 8 overrun its end
        self.bank.bank = ours.support.bank.clone()
        self.criterion = losses.NTXentLoss(0.1)

    def forward(self, views):
        z = [self.projector(self.encoder(view)) for view in views]
        p0, p1 = map(self.predictor, z)
        z0, z1 = self.bank(z[0].detach(), update=False), self.bank(z[1].detach(), update=True)
        return 0.5 * (self.criterion(z0, p1) + self.criterion(z1, p0))


class PlainSwAV(Plain):
    def __init__(self, ours):
        super().__init__()
        self.encoder = copy.deepcopy(ours.encoder)
        self.projector = like(ours.projector, modules.SwaVProjectionHead(512, 16, 16))
        self.prototypes = like(ours.prototypes, modules.SwaVPrototypes(16, 12, n_steps_frozen_prototypes=4))
        self.criterion, self.steps = losses.SwaVLoss(), 0

    def forward(self, views):
        self.prototypes.normalize()
        z = [nn.functional.normalize(self.projector(self.encoder(view)), dim=1) for view in views]
        scores = [self.prototypes(one, self.steps) for one in z]
        self.steps += 1
        return self.criterion(scores[:2], scores[2:])


class PlainDINO(Plain):
    def __init__(self, ours):
        super().__init__()
        self.encoder = copy.deepcopy(ours.encoder)
        self.projector = like(
            ours.projector, modules.DINOProjectionHead(512, 16, 8, 16, True, freeze_last_layer=1)
        )
        head = like(ours.projector, modules.DINOProjectionHead(512, 16, 8, 16, True))
        self.teacher = nn.Sequential(copy.deepcopy(self.encoder), head)
        deactivate_requires_grad(self.teacher)
        self.criterion = losses.DINOLoss(16)

    def forward(self, views):
        teacher = [self.teacher(view) for view in views[:2]]
        return self.criterion(teacher, [self.projector(self.encoder(view)) for view in views])

    def before_step(self, epoch):
        self.projector.cancel_last_layer_gradients(current_epoch=epoch - 1)

    def after_step(self, epoch):
        momentum = 1 - 0.01 * (1 + math.cos(math.pi * (epoch - 1) / 3)) / 2
        update_momentum(nn.Sequential(self.encoder, self.projector), self.teacher, momentum)


@pytest.mark.parametrize(
    ("method", "script", "sides"),
    [
        ("nnclr", PlainNNCLR, [32, 32]),
        ("swav", PlainSwAV, [32, 32, 16, 16]),
        ("dino", PlainDINO, [32, 32, 16, 16]),
    ],
)
def test_three_epochs_are_those_of_a_plain_script(method, script, sides, small_resnet18, float64):
    trainer = trainer_for(method, backbone="resnet18", pipeline="reference")
    plain = script(trainer.method.double())
    sgd = torch.optim.SGD(plain.parameters(), momentum=0.9, weight_decay=5e-4)
    for epoch in (1, 2, 3):
        sgd.param_groups[0]["lr"], seen = learning_rate(trainer.settings, epoch), []
        for views in trainer.inputs(epoch):
            assert [view.shape[-1] for view in views] == sides
            sgd.zero_grad()
            loss = plain(views)
            loss.backward()
            plain.before_step(epoch)
            sgd.step()
            plain.after_step(epoch)
            seen.append(loss.item())
        assert trainer.train_epoch(epoch) == pytest.approx(sum(seen) / len(seen), rel=1e-9)
    ours, theirs = trainer.method.state_dict(), plain.state_dict()
    torch.testing.assert_close({name: ours[name] for name in theirs}, theirs, rtol=1e-8, atol=1e-9)


def test_small_views_are_small_in_the_fast_pipeline(small_resnet18):
    trainer = trainer_for("swav", backbone="resnet18", local_crops=3, local_crop_size=12)
    (views,) = trainer.pipeline.finish(trainer.views, next(trainer.inputs(1)))
    assert [view.shape[-1] for view in views] == [32, 32, 12, 12, 12]
    assert not torch.equal(views[2], views[3])


def test_small_views_are_as_large_as_the_backbone_needs():
    assert trainer_for("swav", backbone="squeezenet").views[0][-1].size == 21
    with pytest.raises(InputError, match="squeezenet cannot take a local_crop_size of 16 pixels"):
        trainer_for("swav", backbone="squeezenet", local_crop_size=16)


def test_dino_keeps_no_autograd_node_between_steps():
    """One that survived would be tied to the stream of an eager step, and so break a CUDA capture."""
    trainer = trainer_for("dino")
    trainer.train_epoch(1, steps=1)
    assert trainer.method.projector.last_layer.weight.grad_fn is None
