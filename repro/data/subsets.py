"""Stratified, nested subsets."""

import hashlib
import heapq

import numpy as np


def stratified_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """A permutation in which every prefix holds each class's share, rounded down or up.

    Of a class with n of the N images, the j-th may stand anywhere after position (j - 1) N / n and up to
    ceil(j N / n). Positions are filled from the back, each with the waiting image whose window opens last.
    That is earliest-deadline-first, so it misses no window. A class's first image yields to all others,
    which brings it as far forward as the windows allow.
    """
    total = len(labels)
    shuffled = _permutation(total, f"images {seed}")
    _, classes, counts = np.unique(labels[shuffled], return_inverse=True, return_counts=True)
    grouped = np.split(shuffled[np.argsort(classes, kind="stable")], np.cumsum(counts)[:-1])
    ties = _permutation(len(counts), f"classes {seed}").tolist()

    closing: list[list[tuple[float, int, int]]] = [[] for _ in range(total)]
    for tie, members in zip(ties, grouped, strict=False):
        size = len(members)
        for rank, image in enumerate(members.tolist()):
            closing[((rank + 1) * total - 1) // size].append((-rank / size, tie, image))

    order = np.empty(total, np.int64)
    waiting: list[tuple[float, int, int]] = []
    for position in reversed(range(total)):
        for entry in closing[position]:
            heapq.heappush(waiting, entry)
        order[position] = heapq.heappop(waiting)[2]
    return order


def _permutation(size: int, seed: str) -> np.ndarray:
    # SHAKE-256 is a standard, whereas numpy may change its generators' streams between versions.
    draws = np.frombuffer(hashlib.shake_256(seed.encode()).digest(8 * size), "<u8")
    return np.argsort(draws, kind="stable")
