"""The yardsticks: training as lightly's examples write it, and the same script as a careful user tunes it.

Both have PIL transforms in loader workers. The tuned one adds channels-last, fused SGD, a persistent worker
for each core, the fast pipeline's precision and, on a GPU, pinned batches and cuDNN's benchmark mode.

The script takes the unmodified backbones and the settings from `repro`, so that the mathematics is the same.
lightly has no SupCon loss and nothing of CCSSL, so those parts are `repro`'s own. Its Barlow Twins loss
standardises with the biased deviation, which costs the same.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from lightly.loss import BarlowTwinsLoss, NTXentLoss
from lightly.models.modules.heads import ProjectionHead
from lightly.models.utils import deactivate_requires_grad, update_momentum
from lightly.transforms import SimCLRTransform
from lightly.transforms.multi_view_transform import MultiViewTransform
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from repro.data.dataset import Split
from repro.machine.host import allowed_cores
from repro.training.augment.pil import pil_transform
from repro.training.backbones import BACKBONES, Encoder
from repro.training.catalog import build_method
from repro.training.losses import weighted_contrast
from repro.training.methods.base import Batch
from repro.training.precision import resolve_precision

Loaded = tuple[list[Tensor], Tensor]  # views and labels


class Images(Dataset):
    def __init__(self, split: Split, rows: np.ndarray, transform: Callable[[Image.Image], Any]):
        self.images, self.labels, self.transform = split.images[rows], split.labels[rows], transform

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> tuple[Any, int]:
        return self.transform(Image.fromarray(self.images[row])), int(self.labels[row])


class TwoViews(nn.Module):
    def __init__(self, settings: Any):
        super().__init__()
        self.settings = settings
        self.encoder = Encoder(BACKBONES[settings.backbone](), settings.image_size)
        hidden, dim = settings.projector_hidden, settings.projector_dim
        self.head = ProjectionHead([(Encoder.width, hidden, None, nn.ReLU()), (hidden, dim, None, None)])

    def transforms(self) -> list[MultiViewTransform]:
        settings = self.settings
        transform = SimCLRTransform(
            input_size=settings.image_size,
            min_scale=settings.crop_min_area,
            cj_prob=settings.jitter_probability,
            cj_bright=settings.jitter_strength,
            cj_contrast=settings.jitter_strength,
            cj_sat=settings.jitter_strength,
            cj_hue=settings.jitter_hue,
            random_gray_scale=settings.grey_probability,
            gaussian_blur=settings.blur_probability if "b" in settings.transforms else 0,
            sigmas=settings.blur_radius,
            normalize={"mean": list(settings.pixel_mean), "std": list(settings.pixel_std)},
        )
        return [transform]

    def after_step(self) -> None:
        pass


class SimCLR(TwoViews):
    def forward(self, batch: Loaded) -> Tensor:
        z0, z1 = (self.head(self.encoder(view)) for view in batch[0])
        return NTXentLoss(self.settings.temperature)(z0, z1)


class MoCo(TwoViews):
    def __init__(self, settings: Any):
        super().__init__(settings)
        self.key_network = copy.deepcopy(nn.Sequential(self.encoder, self.head))
        deactivate_requires_grad(self.key_network)
        self.loss = NTXentLoss(settings.temperature, (settings.queue_size, settings.projector_dim))

    def forward(self, batch: Loaded) -> Tensor:
        x0, x1 = batch[0]
        return (self.direction(x0, x1) + self.direction(x1, x0)) / 2

    def direction(self, query_view: Tensor, key_view: Tensor) -> Tensor:
        network = nn.Sequential(self.encoder, self.head)
        update_momentum(network, self.key_network, self.settings.encoder_momentum)
        return self.loss(network(query_view), self.key_network(key_view).detach())


class BarlowTwins(TwoViews):
    def __init__(self, settings: Any):
        super().__init__(settings)
        hidden, dim = settings.projector_hidden, settings.projector_dim
        self.head = ProjectionHead(
            [
                (Encoder.width, hidden, nn.BatchNorm1d(hidden), nn.ReLU(), True),
                (hidden, hidden, nn.BatchNorm1d(hidden), nn.ReLU(), True),
                (hidden, dim, nn.BatchNorm1d(dim), None, True),
            ]
        )

    def forward(self, batch: Loaded) -> Tensor:
        z0, z1 = (self.head(self.encoder(view)) for view in batch[0])
        return BarlowTwinsLoss(self.settings.off_diagonal_weight)(z0, z1)


class SupCon(TwoViews):
    def forward(self, batch: Loaded) -> Tensor:
        views, labels = batch
        z, labels = self.head(self.encoder(torch.cat(views))), labels.repeat(2)
        temperature = self.settings.temperature
        contrast = weighted_contrast(z, labels[:, None] == labels, temperature)
        return temperature / self.settings.base_temperature * contrast


class CCSSL(nn.Module):
    def __init__(self, settings: Any):
        super().__init__()
        self.method = build_method(settings, classes=10)

    def transforms(self) -> list[MultiViewTransform]:
        return [MultiViewTransform([pil_transform(view) for view in views]) for views in self.method.views()]

    def forward(self, unlabelled: Loaded, labelled: Loaded) -> Tensor:
        return self.method(Batch(unlabelled[0], None), Batch(*labelled))

    @torch.no_grad()
    def after_step(self) -> None:
        self.method.after_step()


MODELS: dict[str, Callable[[Any], TwoViews | CCSSL]] = {
    "simclr": SimCLR,
    "moco": MoCo,
    "barlow_twins": BarlowTwins,
    "supcon": SupCon,
    "ccssl": CCSSL,
}


class Script:
    def __init__(self, settings: Any, split: Split, rows: np.ndarray, device: torch.device, tuned: bool):
        self.device, self.pinned = device, tuned and device.type == "cuda"
        self.precision = resolve_precision(settings, device) if tuned else "fp32"
        self.layout = torch.channels_last if tuned else torch.contiguous_format
        torch.backends.cudnn.benchmark = tuned
        self.model = MODELS[settings.method](settings).to(device).to(memory_format=self.layout)
        self.optimiser = torch.optim.SGD(
            [parameter for parameter in self.model.parameters() if parameter.requires_grad],
            lr=settings.lr,
            momentum=settings.momentum,
            nesterov=settings.nesterov,
            weight_decay=settings.weight_decay,
            fused=tuned or None,
        )
        steps = len(settings.batch_sizes(len(rows)))
        self.loaders = [
            DataLoader(
                Images(split, rows[stream.start :][: steps * stream.batch_size], transform),
                batch_size=stream.batch_size,
                shuffle=True,
                drop_last=True,
                num_workers=allowed_cores() if tuned else min(settings.workers, allowed_cores()),
                multiprocessing_context="fork",
                persistent_workers=tuned,
                pin_memory=self.pinned,
            )
            for stream, transform in zip(settings.streams(len(rows)), self.model.transforms(), strict=True)
        ]

    def batches(self) -> Iterator[list[Loaded]]:
        for streams in zip(*self.loaders, strict=True):
            yield [([self.moved(x) for x in views], self.moved(labels)) for views, labels in streams]

    def moved(self, tensor: Tensor) -> Tensor:
        tensor = tensor.to(self.device, non_blocking=self.pinned)
        return tensor.contiguous(memory_format=self.layout) if tensor.dim() == 4 else tensor

    def step(self, batches: list[Loaded]) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
            loss = self.model(*batches)
        loss.backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.model.after_step()
        return loss.detach()
