import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from repro.data.subsets import stratified_order


def is_stratified(sequence):
    """Whether every prefix is less than one image from every class's share."""
    member = sequence[:, None] == np.unique(sequence)
    shares = np.arange(1, len(sequence) + 1)[:, None] * member.sum(0)
    return bool((abs(member.cumsum(0) * len(sequence) - shares) < len(sequence)).all())


@settings(max_examples=200)
@given(st.lists(st.integers(1, 200), max_size=12), st.integers(-(2**70), 2**70))
def test_every_prefix_is_stratified(sizes, seed):
    labels = np.random.RandomState(0).permutation(np.repeat(3 * np.arange(len(sizes)), sizes))
    order = stratified_order(labels, seed)
    assert sorted(order) == list(range(len(labels)))
    assert is_stratified(labels[order])


@given(st.lists(st.integers(1, 5), min_size=2, max_size=3).filter(lambda sizes: sum(sizes) <= 8))
def test_no_stratified_order_reaches_every_class_sooner(sizes):
    def reached(sequence):
        return np.unique(sequence, return_index=True)[1].max()

    labels = np.repeat(np.arange(len(sizes)), sizes)
    rivals = map(np.array, set(itertools.permutations(labels.tolist())))
    assert reached(labels[stratified_order(labels, 0)]) == min(map(reached, filter(is_stratified, rivals)))


def test_a_fifth_of_balanced_classes_is_exact_and_varies_with_the_seed():
    labels = np.arange(50_000) % 10
    first, second = (stratified_order(labels, seed)[:10_000] for seed in (0, 1))
    assert np.bincount(labels[first]).tolist() == [1000] * 10
    assert 1800 < len(np.intersect1d(first, second)) < 2200  # independent fifths share 2,000


def test_the_order_is_frozen():
    assert stratified_order(np.arange(12) % 3, 0).tolist() == [9, 10, 5, 3, 1, 8, 0, 4, 11, 6, 7, 2]
