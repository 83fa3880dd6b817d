import math
import runpy
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from repro.evaluation import knn, metrics

seeds = st.integers(0, 2**16)


def clusters(seed, n=200, width=6, classes=4, spread=1.0):
    torch.manual_seed(seed)
    labels = torch.arange(n) % classes
    return (torch.randn(classes, width)[labels] + spread * torch.randn(n, width)).double(), labels


@pytest.mark.parametrize(("k", "block"), [(1, 7), (20, 7), (20, 1000), (150, 32)])
def test_knn_agrees_with_lightlys_whatever_the_blocks(k, block, monkeypatch):
    # By path, because importing lightly's benchmarking package loads Lightning.
    folder = find_spec("lightly").submodule_search_locations[0]
    theirs = runpy.run_path(f"{folder}/utils/benchmarking/knn.py")["knn_predict"]
    monkeypatch.setattr(knn, "BANK_BLOCK", block)
    monkeypatch.setattr(knn, "QUERY_BLOCK", block)
    features, labels = clusters(k, n=260, spread=2)
    queries, bank = features[:60], features[60:]
    expected = theirs(metrics.unit(queries), metrics.unit(bank).T, labels[60:], 4, k, 0.1)[:, 0]
    assert torch.equal(knn.knn_predict(queries, bank, labels[60:], 4, k, 0.1), expected)


def test_knn_clamps_k_to_a_small_bank():
    features, labels = clusters(0, n=12, spread=0.01)
    assert torch.equal(knn.knn_predict(features, features, labels, 4, 200, 0.001), labels)


def test_a_broken_network_predicts_one_class():
    features, labels = clusters(0)
    assert len(knn.knn_predict(features * math.nan, features * math.inf, labels, 4, 20, 0.1).unique()) == 1


@given(seeds)
def test_vci_is_its_equation_on_unbalanced_classes(seed):
    features, labels = clusters(seed)
    h, y = features.numpy(), labels.clamp(max=2).numpy()
    centres = np.stack([h[y == k].mean(0) for k in range(3)])[y]
    within, between = np.cov(h - centres, rowvar=False, bias=True), np.cov(centres, rowvar=False, bias=True)
    expected = 1 - np.trace(np.linalg.inv(within + between) @ between) / 2
    assert metrics.vci(features, labels.clamp(max=2)) == pytest.approx(expected)


@given(seeds)
def test_vci_is_zero_on_collapsed_classes(seed):
    assert metrics.vci(*clusters(seed, spread=0)) == pytest.approx(0, abs=1e-8)


@given(seeds)
def test_vci_is_unchanged_by_an_invertible_map_and_by_dead_units(seed):
    features, labels = clusters(seed)
    rotations = [torch.linalg.qr(torch.randn(6, 6).double()).Q for _ in range(2)]
    mapped = features @ rotations[0] @ torch.logspace(-1, 2, 6).double().diag() @ rotations[1]
    padded = torch.cat([features, torch.zeros(200, 3), torch.full((200, 1), 0.1), features[:, :1]], dim=1)
    for changed in (mapped, padded, features * 1e-20):
        assert metrics.vci(changed, labels) == pytest.approx(metrics.vci(features, labels), abs=1e-6)


def test_vci_of_constant_features_is_one():
    assert metrics.vci(torch.ones(40, 8), torch.arange(40) % 4) == 1


def test_leading_components_keep_noise_from_looking_collapsed():
    torch.manual_seed(0)
    features, labels = torch.randn(200, 512), torch.arange(200) % 10
    assert metrics.vci(features, labels) == pytest.approx(0, abs=1e-6)
    assert metrics.vci(metrics.leading_components(features, 50), labels) > 0.7


def test_uniformity_and_alignment_are_their_equations(monkeypatch):
    monkeypatch.setattr(metrics, "QUERY_BLOCK", 16)
    features, _ = clusters(0, n=50)
    z = features / features.norm(dim=1, keepdim=True)
    assert metrics.uniformity(features) == pytest.approx((-2 * torch.pdist(z) ** 2).exp().mean().log().item())
    assert metrics.uniformity(torch.ones(9, 3)) == pytest.approx(0, abs=1e-5)
    torch.testing.assert_close(
        metrics.view_distances(features, 3 * features.flip(0)), 2 - 2 * (z * z.flip(0)).sum(1)
    )


def test_a_dead_network_reads_as_collapsed():
    dead = torch.zeros(12, 8)
    assert metrics.uniformity(dead) == pytest.approx(0, abs=1e-5)
    assert metrics.class_geometry(dead, torch.arange(12) % 3)["divergence_mean"] == pytest.approx(1)


def test_class_geometry_by_hand():
    features = torch.tensor([[2.0, 0], [0, 3], [5, 0], [-1, 0]])
    figures = metrics.class_geometry(features, torch.tensor([0, 0, 1, 2]))
    expected = {"divergence_mean": -1 / 3, "divergence_max": 0.5, "intra_class_distance": 0.25}
    assert figures == pytest.approx(expected)
