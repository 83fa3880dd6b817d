"""The losses that more than one method uses. None of them waits for the host."""

import torch
from torch import Tensor
from torch.nn import functional

from repro.training.precision import full_precision


def _logits_without_self(z: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    z = functional.normalize(z, dim=1)
    itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
    return (z @ z.T / temperature).masked_fill(itself, -torch.inf), itself


@full_precision
def nt_xent(z: Tensor, temperature: float) -> Tensor:
    """The mean over 2N anchors of -log softmax(z_i . z_k / t) at the other view. `z` stacks the two views."""
    # lightly's NTXentLoss gives the same, but indexes by a mask, which a CUDA graph cannot capture.
    logits, _ = _logits_without_self(z, temperature)
    other_view = torch.arange(len(z), device=z.device).roll(len(z) // 2)
    return functional.cross_entropy(logits, other_view)


@full_precision
def weighted_contrast(z: Tensor, weights: Tensor, temperature: float) -> Tensor:
    """The mean over anchors a of sum_b w_ab l_ab / sum_b w_ab, with l_ab = -log softmax_b(z_a . z_b / t).

    An anchor is never its own positive, and one with no positive is left out.
    """
    logits, itself = _logits_without_self(z, temperature)
    log_probability = logits.log_softmax(1).masked_fill(itself, 0)
    weights = weights.to(z.dtype).masked_fill(itself, 0)
    total = weights.sum(1)
    counted = total > 0
    per_anchor = -(weights * log_probability).sum(1) / total.where(counted, 1)
    return per_anchor.sum() / counted.sum().clamp(min=1)


def loss_scale(temperature: float, base_temperature: float | None) -> float:
    """The factor by which SupCon's code multiplies a contrastive loss."""
    return temperature / base_temperature if base_temperature else 1.0
