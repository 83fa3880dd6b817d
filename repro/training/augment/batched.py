"""A view made for a whole batch on the device, with separate random parameters for each image."""

import torch
from torch import Tensor, nn

from repro.errors import InputError
from repro.training.augment import colour, geometry, randaugment, recipe
from repro.training.augment.stage import Stage

CPU_CHUNK_PIXELS = 256 * 32 * 32  # few enough that a stage's temporaries stay in cache


class BatchedView(nn.Module):
    """A pure function of the images and `draws` uniform numbers for each, which a CUDA graph can capture."""

    scale: Tensor
    shift: Tensor

    def __init__(self, view: recipe.View, source_size: int):
        super().__init__()
        stages = [_stage(op, source_size, view.size) for op in view.ops]
        if not view.crops and source_size != view.size:
            stages.insert(0, geometry.Resize(source_size, view.size))
        self.stages = nn.ModuleList(stages)
        self.stage_draws = [stage.draws for stage in stages]
        self.draws: int = sum(self.stage_draws)
        self.size, self.source_size = view.size, source_size
        mean, std = (torch.tensor(values).view(3, 1, 1) for values in (view.mean, view.std))
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)

    def forward(self, images: Tensor, uniforms: Tensor) -> Tensor:
        """uint8 [B, S, S, 3] and float32 [B, draws] in [0, 1) to channels-last float32 [B, 3, size, size]."""
        batch, side = len(images), self.source_size
        if images.shape[1:] != (side, side, 3) or uniforms.shape != (batch, self.draws):
            raise ValueError(
                f"Expected images [B, {side}, {side}, 3] and uniforms [B, {self.draws}], "
                f"got {list(images.shape)} and {list(uniforms.shape)}."
            )
        result = uniforms.new_empty(batch, self.size, self.size, 3)
        rows = max(1, CPU_CHUNK_PIXELS // side**2 if images.device.type == "cpu" else batch)
        for start in range(0, batch, rows):
            chunk = slice(start, start + rows)
            planes = self._augment(images[chunk], uniforms[chunk]).mul_(self.scale).add_(self.shift)
            torch.stack(planes.unbind(1), dim=3, out=result[chunk])
        return result.permute(0, 3, 1, 2)

    def _augment(self, images: Tensor, uniforms: Tensor) -> Tensor:
        planes = images.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
        for stage, draws in zip(self.stages, uniforms.split_with_sizes(self.stage_draws, 1), strict=True):
            planes = stage(planes, draws)
        return planes


def _stage(op: recipe.Op, source_size: int, size: int) -> Stage:
    match op:
        case recipe.ResizedCrop():
            return geometry.ResizedCrop(op, source_size, size)
        case recipe.Flip():
            return geometry.Flip(axis=3)
        case recipe.VerticalFlip():
            return geometry.Flip(axis=2)
        case recipe.QuarterTurns():
            return geometry.QuarterTurns()
        case recipe.PadCrop():
            return geometry.PadCrop(op, size)
        case recipe.Jitter():
            return colour.Jitter(op)
        case recipe.Grey():
            return colour.Grey(op)
        case recipe.Blur():
            return geometry.Blur(op, size)
        case recipe.Solarise():
            return colour.Solarise(op)
        case recipe.RandAugment():
            return randaugment.RandAugment(size)
        case recipe.Cutout():
            return geometry.Cutout(op, size)
    name = getattr(op, "__name__", type(op).__name__)
    raise InputError(
        f"A view holds {name}, and the fast pipeline runs only the operations of repro.plugin.recipe. "
        "Use those, or set `pipeline: reference`."
    )
