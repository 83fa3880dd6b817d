"""Every random stream is a function of the seed and the epoch, so a checkpoint has none to store."""

import random

import numpy as np
import torch

NETWORK, ORDER, AUGMENTATION, ALIGNMENT = range(4)


def generator(seed: int, epoch: int, purpose: int, stream: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, epoch, purpose, stream])


def seed_network(seed: int, epoch: int) -> None:
    """Seed the global generators: first weights, stochastic depth, MoCo's shuffle, and a plugin's draws."""
    derived = int(generator(seed, epoch, NETWORK).integers(2**32))
    torch.manual_seed(derived)
    np.random.seed(derived)
    random.seed(derived)


def shuffled(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` positions below `size`, in which none comes again until all have come."""
    return np.concatenate([rng.permutation(size) for _ in range(-(-count // size))])[:count]
