"""Each loss against its equation, written out term by term in float64, and against lightly's."""

import lightly.loss
import pytest
import torch

from repro.study.methods import CCSSLSettings
from repro.training.losses import nt_xent, weighted_contrast
from repro.training.methods.barlow_twins import barlow_twins_loss
from repro.training.methods.ccssl import ccssl_loss
from repro.training.methods.moco import info_nce
from tests.training.support import registry


@pytest.fixture(params=range(3), autouse=True)
def seed(request):
    torch.manual_seed(request.param)


def draw(*shape, scale=1):
    return (scale * torch.randn(*shape, dtype=torch.float64)).requires_grad_()


def agree(ours, theirs, *inputs, tolerance=1e-9):
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)
    gradients = [
        torch.autograd.grad(loss, inputs, retain_graph=True, materialize_grads=True)
        for loss in (ours, theirs)
    ]
    assert any(gradient.abs().max() > 0 for gradient in gradients[0])
    torch.testing.assert_close(*gradients, rtol=tolerance, atol=tolerance)


def cosine(a, b):
    return (a * b).sum() / (a.square().sum() * b.square().sum()).sqrt()


def pair_loss(z, a, b, temperature):
    others = sum((cosine(z[a], z[k]) / temperature).exp() for k in range(len(z)) if k != a)
    return -((cosine(z[a], z[b]) / temperature).exp() / others).log()


def cross_entropy(logits, label):
    return -(logits[label].exp() / logits.exp().sum()).log()


def mean(terms):
    return torch.stack(list(terms)).mean()


def test_nt_xent():
    z = draw(8, 5)
    agree(nt_xent(z, 0.5), mean(pair_loss(z, a, (a + 4) % 8, 0.5) for a in range(8)), z)
    agree(nt_xent(z, 0.5), lightly.loss.NTXentLoss(0.5)(z[:4], z[4:]), z)


def test_info_nce():
    queries, keys = draw(4, 5), draw(4, 5).detach()
    queue = torch.nn.functional.normalize(draw(12, 5).detach(), dim=1)
    equation = mean(
        cross_entropy(torch.stack([cosine(q, other) for other in (k, *queue)]) / 0.1, 0)
        for q, k in zip(queries, keys, strict=True)
    )
    agree(info_nce(queries, keys, queue, 0.1), equation, queries)
    theirs = lightly.loss.NTXentLoss(0.1, memory_bank_size=(12, 5)).double()
    theirs.memory_bank.bank.copy_(queue)
    agree(info_nce(queries, keys, queue, 0.1), theirs(queries, keys), queries)


@pytest.mark.parametrize("host_mask", [False, True])
def test_barlow_twins(host_mask):
    n, a, b = 16, draw(16, 4), draw(16, 4)

    def standard(column):
        centred = column - column.sum() / n
        return centred / (centred.square().sum() / (n - 1)).sqrt()

    c = [[(standard(a[:, i]) * standard(b[:, j])).sum() / n for j in range(4)] for i in range(4)]
    equation = sum((1 - c[i][j]) ** 2 if i == j else 0.005 * c[i][j] ** 2 for i in range(4) for j in range(4))
    agree(barlow_twins_loss(a, b, 0.005, host_mask), equation, a, b)


def test_barlow_twins_is_lightlys_but_for_bessels_correction():
    """lightly now divides by the biased deviation, which scales C by N / (N - 1), and adds an epsilon."""
    a, b = draw(100_000, 3, scale=100), draw(100_000, 3, scale=100)
    mixed = a + b
    agree(
        barlow_twins_loss(a, mixed, 0.005),
        lightly.loss.BarlowTwinsLoss(0.005)(a, mixed),
        a,
        b,
        tolerance=3e-5,
    )


def test_supcon_leaves_out_an_anchor_with_no_positive():
    z, labels = draw(7, 5), torch.tensor([0, 0, 1, 1, 1, 2, 0])
    positives = [[b for b in range(7) if b != a and labels[a] == labels[b]] for a in range(7)]
    equation = mean(mean(pair_loss(z, a, b, 0.1) for b in own) for a, own in enumerate(positives) if own)
    agree(weighted_contrast(z, labels[:, None] == labels, 0.1), equation, z)
    assert weighted_contrast(z, torch.eye(7), 0.1) == 0


def test_ccssl():
    m, options = 5, CCSSLSettings(confidence_threshold=0.8, unlabelled_weight=0.7, contrastive_weight=0.3)
    logits, labels, strong, z = draw(2, 3), torch.tensor([2, 0]), draw(m, 3), draw(2 * m, 4)
    weak = torch.tensor([[5, 0, 0], [1, 0, 0], [0, 4, 0], [0, 0.5, 0], [0, 0, 6]]) + 0.1 * draw(m, 3)
    p = weak.detach().exp() / weak.detach().exp().sum(1, keepdim=True)
    q, y = p.amax(1), p.argmax(1)

    def weight(a, b):
        i, j = a % m, b % m
        return 0 if a == b else 1 if i == j else q[i] * q[j] if y[i] == y[j] else 0

    views = range(2 * m)
    supervised = mean(cross_entropy(logits[i], labels[i]) for i in range(2))
    consistency = sum(cross_entropy(strong[i], y[i]) for i in range(m) if q[i] >= 0.8) / m
    contrast = mean(
        sum(weight(a, b) * pair_loss(z, a, b, 0.1) for b in views) / sum(weight(a, b) for b in views)
        for a in views
    )
    equation = supervised + 0.7 * consistency + 0.3 * (0.1 / 0.07) * contrast
    agree(ccssl_loss(logits, labels, weak, strong, z, options), equation, logits, weak, strong, z)


def test_vicreg_example():
    plugin = registry().method_plugins["vicreg"]
    a, b = draw(16, 6, scale=0.5), draw(16, 6)
    agree(plugin.vicreg_loss(a, b, plugin.VICRegOptions()), lightly.loss.VICRegLoss()(a, b), a, b)


def test_a_loss_is_fp32_under_autocast_and_survives_a_low_temperature():
    z, labels = torch.randn(16, 8).bfloat16(), torch.arange(16) % 4
    with torch.autocast("cpu", torch.bfloat16):
        loss = weighted_contrast(z, labels[:, None] == labels, 0.001)
    assert loss.dtype == torch.float32
    torch.testing.assert_close(loss, weighted_contrast(z.double(), labels[:, None] == labels, 0.001).float())
