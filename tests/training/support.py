import functools

import numpy as np
import torch
from torchvision.ops import StochasticDepth

from repro.data.dataset import Dataset, Split
from repro.study import methods
from repro.study.registry import load_registry
from repro.training.catalog import build_method
from repro.training.selection import select
from repro.training.trainer import Trainer
from tests.support import TINY, VICREG

METHODS = [*methods.METHODS, "vicreg"]
SMALL = {
    "backbone": "tiny",
    "batch_size": 8,
    "epochs": 3,
    "workers": 0,
    "lr": 0.01,
    "projector_hidden": 16,
    "projector_dim": 16,
    "predictor_hidden": 8,
    "queue_size": 36,
    "norm_groups": 2,
    "unlabelled_ratio": 1,
    "prototypes": 12,
    "bottleneck_dim": 8,
    "local_crops": 2,
    "eval_every": 1,
}


@functools.cache
def registry():
    return load_registry([TINY, VICREG], installed=False)


def noise(side=32, sizes=(36, 12)):
    rng = np.random.default_rng(0)
    splits = [
        Split(rng.integers(256, size=(n, side, side, 3), dtype=np.uint8), np.arange(n) % 4) for n in sizes
    ]
    return Dataset(tuple("abcd"), *splits, digest="noise")


def settings_for(method, **changes):
    model = registry().methods[method]
    return model(**{k: v for k, v in SMALL.items() if k in model.model_fields} | {"method": method} | changes)


def trainer_for(method, device="cpu", dataset=None, selection=None, **changes):
    settings, dataset = settings_for(method, **changes), dataset or noise()
    network = build_method(settings, len(dataset.classes), registry())
    return Trainer(network, dataset, selection or select(dataset, settings), torch.device(device))


def same_state(first, second):
    return all(
        torch.equal(a, b) for a, b in zip(first.state().values(), second.state().values(), strict=True)
    )


def snapshot(trainer):
    return [parameter.detach().clone() for parameter in trainer.method.parameters()]


def distance_moved(trainer, earlier):
    changes = [(now - then).flatten() for now, then in zip(snapshot(trainer), earlier, strict=True)]
    return torch.cat(changes).norm().item()


def in_float64(trainer):
    trainer.method.double()
    for state in trainer.optimiser.state.values():
        state.update({name: tensor.double() for name, tensor in state.items() if name != "step"})
    for module in trainer.method.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0  # its draws follow the memory format


def steps_in_float64(trainer, steps=2):
    """The losses and the state after some steps of the second epoch, when no layer is frozen."""
    in_float64(trainer)
    for module in trainer.method.modules():
        if isinstance(module, StochasticDepth):
            module.p = 0
    augmenter = trainer.pipeline.finish
    trainer.pipeline.finish = lambda *given: [[view.double() for view in own] for own in augmenter(*given)]
    losses = [trainer.train_epoch(epoch, steps=1) for epoch in range(2, 2 + steps)]
    return losses, trainer.state()
