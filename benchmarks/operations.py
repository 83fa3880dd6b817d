"""Count the operations in a GPU's step, with a pass for each view and with the views joined. Needs no GPU.

An operation is a call of ATen that is not a view, in the forward and backward passes of the encoder, the
heads and the loss. They are counted on the meta device, before the compiler fuses any. A batch norm is one
operation each way in both columns: the compiler gets either kind as elementary operations, and fuses them.
"""

import argparse
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from repro.study.backbones import BACKBONES
from repro.study.methods import METHODS
from repro.training import joining
from repro.training.augment.batched import BatchedView
from repro.training.catalog import build_method
from repro.training.compilation import joined_views, replaced
from repro.training.meta import META, RememberedShapes
from repro.training.methods.base import Batch, Method
from repro.training.trainer import rewrite_encoders

# Those of Famá et al.'s Table I.
TABLE_METHODS = ("simclr", "moco", "barlow_twins")
TABLE_BACKBONES = ("resnet18", "squeezenet", "mobilenet", *(f"efficientnet_b{size}" for size in range(3)))
CLASSES = 10


class Operations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += not func.is_view
        return func(*args, **(kwargs or {}))


def as_one_operation(norm: Any, maps: Tensor, views: int) -> Tensor:
    """Has the shapes of `batch_norm_by_view`, which is all that the meta device knows of it."""
    return functional.batch_norm(maps, norm.running_mean, norm.running_var, norm.weight, norm.bias, True)


def counts(method: Method) -> tuple[int, int, int]:
    """The operations of the augmentation, and those of the rest with the views apart and joined."""
    size = method.options.batch_size
    augmenters = [[BatchedView(view, view.size).to(META) for view in own] for own in method.views()]

    def view(augmenter: BatchedView) -> Tensor:
        images = torch.empty(size, augmenter.size, augmenter.size, 3, dtype=torch.uint8, device=META)
        uniforms = torch.empty(size, augmenter.draws, device=META)
        with augmentation:
            return augmenter(images, uniforms)

    def step() -> int:
        method.zero_grad()
        with Operations() as operations:
            method(*batches).backward()
        return operations.count

    augmentation, labels = Operations(), torch.empty(size, dtype=torch.long, device=META)
    with RememberedShapes():
        batches = [Batch([view(augmenter) for augmenter in own], labels) for own in augmenters]
        apart = step()
        with replaced(joined_views(method)), patch.object(joining, "batch_norm_by_view", as_one_operation):
            return augmentation.count, apart, step()


def on_meta_device(method: str, backbone: str) -> Method:
    with META, RememberedShapes():
        network = build_method(METHODS[method](method=method, backbone=backbone), CLASSES).to(META)
    rewrite_encoders(network, META)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.operations", description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=TABLE_METHODS)
    parser.add_argument("--backbones", nargs="+", choices=BACKBONES, default=TABLE_BACKBONES)
    options = parser.parse_args()
    print("| Method | Backbone | Augmentation | Views apart | Views joined | Apart / joined |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for method in options.methods:
        for backbone in options.backbones:
            augmentation, apart, joined = counts(on_meta_device(method, backbone))
            figures = f"{augmentation:,} | {apart:,} | {joined:,} | {apart / joined:.2f}"
            print(f"| {method} | {backbone} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
