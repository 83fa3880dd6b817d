import pytest
import torch
from lightly.utils.lars import LARS

from repro.study.methods import METHODS
from repro.training.optimiser import learning_rate
from tests.support import cell_id
from tests.training.support import same_state, trainer_for

PLAIN = {
    "adamw": lambda groups, lr: torch.optim.AdamW(groups, lr, betas=(0.8, 0.99)),
    "lars": lambda groups, lr: LARS(groups, lr, momentum=0.9, nesterov=True, trust_coefficient=0.02),
}


@pytest.mark.parametrize("pipeline", ["fast", "reference"])
@pytest.mark.parametrize("name", PLAIN)
def test_the_steps_are_torchs_adamw_and_lightlys_lars(name, pipeline):
    options = {"adam_betas": (0.8, 0.99), "nesterov": True, "lars_trust": 0.02, "weight_decay": 0.1}
    trainer = trainer_for("supervised", pipeline=pipeline, optimiser=name, **options)
    trainer.method.classifier.weight.data.zero_()  # so one norm is 0, and the backbone's first gradients are
    own = list(trainer.method.parameters())
    copies = [torch.nn.Parameter(parameter.detach().clone()) for parameter in own]
    groups = [
        {"params": [copy for copy in copies if copy.dim() > 1], "weight_decay": 0.1},
        {"params": [copy for copy in copies if copy.dim() == 1], "weight_decay": 0},
    ]
    plain = PLAIN[name](groups, learning_rate(trainer.settings, 2))

    def mirror():
        for copy, parameter in zip(copies, own, strict=True):
            copy.grad = parameter.grad.clone()
        plain.step()

    trainer.train_epoch(2, mirror)
    torch.testing.assert_close(own, copies, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("pipeline", ["fast", "reference"])
@pytest.mark.parametrize("name", ["sgd", "adamw", "lars"])
def test_the_state_is_all_that_a_resume_needs(name, pipeline):
    unbroken, resumed = (trainer_for("simclr", pipeline=pipeline, optimiser=name) for _ in range(2))
    held = unbroken.state()  # as a checkpoint holds it, from before the first step
    unbroken.train_epoch(1)
    for key, tensor in resumed.state().items():
        tensor.copy_(held[key])
    assert resumed.train_epoch(2) == unbroken.train_epoch(2)
    assert same_state(resumed, unbroken)


def test_sgds_state_has_the_names_in_stored_checkpoints():
    trainer = trainer_for("supervised")
    extra = trainer.state().keys() - trainer.method.state_dict().keys()
    assert extra == {f"momentum.{name}" for name, _ in trainer.method.named_parameters()}


def test_another_optimiser_brings_defaults_that_suit_it():
    model = METHODS["supervised"]
    assert (model().lr, model(optimiser="AdamW").lr, model(optimiser="adamw", lr=0.5).lr) == (0.2, 1e-3, 0.5)
    assert cell_id(model(optimiser="sgd")) == cell_id(model()) != cell_id(model(optimiser="lars"))
