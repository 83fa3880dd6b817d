"""The formulas that describe a representation's geometry."""

import math

import torch
from torch import Tensor

QUERY_BLOCK = 1024
BANK_BLOCK = 16384
PINV_CUTOFF = 1e-10  # of the largest eigenvalue, once every live unit has variance 1


def unit(features: Tensor) -> Tensor:
    """Rows of length 1. Rows of zeros all get one direction, so that a dead network reads as collapsed."""
    lengths = features.norm(dim=1, keepdim=True)
    return (features / lengths).masked_fill(lengths == 0, features.shape[1] ** -0.5)


def view_distances(first: Tensor, second: Tensor) -> Tensor:
    """Each image's squared distance between its two views, on the unit sphere. Their mean is alignment."""
    return (unit(first) - unit(second)).square().sum(1)


def uniformity(features: Tensor) -> float:
    """The log of the mean of exp(-2 |z_i - z_j|^2) over distinct pairs of unit vectors."""
    z, n = unit(features), len(features)
    total = sum(
        (4 * block @ part.T - 4).exp().sum().item()
        for block in z.split(QUERY_BLOCK)
        for part in z.split(BANK_BLOCK)
    )
    itself = (4 * z.square().sum(1) - 4).exp().sum().item()
    return math.log((total - itself) / (n * (n - 1))) if total > itself else math.nan


def _centres(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each class's mean, each image's index into them, and each class's share."""
    _, members, counts = labels.unique(return_inverse=True, return_counts=True)
    sums = features.new_zeros(len(counts), features.shape[1]).index_add_(0, members, features)
    return sums / counts[:, None], members, counts.to(features.dtype) / len(labels)


def vci(features: Tensor, labels: Tensor) -> float:
    """1 - Tr(pinv(S_T) S_B) / min(p, K - 1): 0 if each class is a point, 1 if no line tells them apart."""
    h = features.double()
    width = h.shape[1]
    h = h[:, h.amax(0) > h.amin(0)]  # dead units
    h = (h - h.mean(0)) / h.std(0) if h.numel() else h
    centres, _, shares = _centres(h, labels)
    total, between = h.T @ h / len(h), centres.T @ (centres * shares[:, None])
    explained = (torch.linalg.pinv(total, rtol=PINV_CUTOFF, hermitian=True) * between).sum().item()
    return 1 - explained / min(width, len(centres) - 1) if len(centres) > 1 else math.nan


def leading_components(features: Tensor, count: int) -> Tensor:
    centred = features.double() - features.double().mean(0)
    u, lengths, _ = torch.linalg.svd(centred, full_matrices=False)
    return (u * lengths.where(lengths > lengths[0] * PINV_CUTOFF**0.5, 0))[:, :count]


def class_geometry(features: Tensor, labels: Tensor) -> dict[str, float]:
    """Inner products between the class centres of unit features, and the mean squared distance to them."""
    z = unit(features.double())
    centres, members, _ = _centres(z, labels)
    products = (centres @ centres.T)[~torch.eye(len(centres), dtype=torch.bool)]
    return {
        "divergence_mean": products.mean().item(),
        "divergence_max": products.max().item() if len(products) else math.nan,
        "intra_class_distance": (z - centres[members]).square().sum(1).mean().item(),
    }
