"""MoCo: tell an EMA encoder's key for the other view from a queue of earlier keys.

He et al., "Momentum Contrast for Unsupervised Visual Representation Learning", CVPR 2020, arXiv:1911.05722.
"""

import torch
from lightly.models.modules import MoCoProjectionHead
from torch import Tensor
from torch.nn import functional

from repro.study.methods import MoCoSettings
from repro.training.layers import frozen_copy, group_batch_norms, update_ema
from repro.training.methods.base import Batch, Method
from repro.training.precision import full_precision


@full_precision
def info_nce(queries: Tensor, keys: Tensor, queue: Tensor, temperature: float) -> Tensor:
    """The mean of -log softmax([q . k, q . queue] / t) at the key. The queue holds unit vectors."""
    queries, keys = functional.normalize(queries, dim=1), functional.normalize(keys, dim=1)
    logits = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ queue.T], dim=1) / temperature
    return -logits.log_softmax(1)[:, 0].mean()


class MoCo(Method):
    Options = MoCoSettings
    options: MoCoSettings
    queue: Tensor
    oldest: Tensor

    def build(self) -> None:
        options = self.options
        if options.norm_groups > 1:
            group_batch_norms(self.encoder, options.norm_groups)
        widths = self.encoder.width, options.projector_hidden, options.projector_dim
        self.projector = MoCoProjectionHead(*widths).layers
        self.key_network = frozen_copy(self.encoder, self.projector)
        # lightly's queue, inside its NTXentLoss, reads its position on the host, which no graph can do.
        queue = functional.normalize(torch.randn(options.queue_size, options.projector_dim), dim=1)
        self.register_buffer("queue", queue)
        self.register_buffer("oldest", torch.zeros((), dtype=torch.long))

    def forward(self, batch: Batch) -> Tensor:
        first, second = batch.views
        # The keys take a pass for each view, because the key network changes between them.
        queries = self.each_view(batch.views, self.encoder, self.projector)
        one_way = self.direction(next(queries), second, update=True)
        return (one_way + self.direction(next(queries), first, update=self.options.update_per_view)) / 2

    def direction(self, queries: Tensor, key_view: Tensor, update: bool) -> Tensor:
        if update:
            update_ema(self.key_network, [self.encoder, self.projector], self.options.encoder_momentum)
        keys = self.keys(key_view)
        loss = info_nce(queries, keys, self.queue, self.options.temperature)
        self.enqueue(keys)
        return loss

    @torch.no_grad()
    def keys(self, images: Tensor) -> Tensor:
        if self.options.norm_groups == 1:
            return self.key_network(images)
        # Shuffled, so that batch statistics do not give away which key belongs to a query. lightly's
        # batch_shuffle draws another order, with which a stored checkpoint would resume to other losses.
        order = torch.rand(len(images), device=images.device).argsort()
        return self.key_network(images[order])[order.argsort()]

    def enqueue(self, keys: Tensor) -> None:
        slots = (self.oldest + torch.arange(len(keys), device=keys.device)) % len(self.queue)
        # Not in place, because the backward pass needs the queue as it was before these keys joined it.
        self.queue = self.queue.index_copy(0, slots, functional.normalize(keys.to(self.queue.dtype), dim=1))
        self.oldest.add_(len(keys)).remainder_(len(self.queue))
