"""A method, its optimiser and its pipeline: one step, one epoch, and the features of any images."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from repro.data.dataset import Dataset
from repro.training import graph, randomness
from repro.training.augment.recipe import View
from repro.training.backbones import Encoder
from repro.training.methods.base import Batch, Method
from repro.training.optimiser import build_optimiser, learning_rate, set_learning_rate
from repro.training.pipelines.base import Feed, Pipeline
from repro.training.pipelines.fast import FastPipeline
from repro.training.pipelines.images import stored_images
from repro.training.pipelines.reference import ReferencePipeline
from repro.training.precision import resolve_precision
from repro.training.rewrites import speed_up
from repro.training.selection import Selection
from repro.training.sizes import sizes_of


class Trainer:
    def __init__(self, method: Method, dataset: Dataset, selection: Selection, device: torch.device):
        self.settings = settings = method.options
        self.dataset, self.selection, self.device = dataset, selection, device
        self.method = method.to(device)
        self.precision = resolve_precision(settings, device)
        self.sizes = sizes_of(settings, len(selection.pool), len(selection.labelled))
        self.streams, self.batch_sizes = self.sizes.streams, self.sizes.batches
        self.rows = selection.labelled_first() if self.sizes.labels_trained else selection.pool
        self.views = method.views()

        fast = settings.pipeline == "fast"
        tuned = fast or settings.cudnn_benchmark
        torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = tuned, not tuned
        images = stored_images(dataset)
        self.pipeline: Pipeline
        if fast:
            self.pipeline = FastPipeline(images, device)
            for encoder in [module for module in method.modules() if isinstance(module, Encoder)]:
                speed_up(encoder.backbone, device)
                encoder.to(memory_format=torch.channels_last)
        else:
            self.pipeline = ReferencePipeline(images, device, settings.workers, settings.pin_memory)
        self.optimiser = build_optimiser(method, settings, device)
        self.step: graph.Step = self.eager_step
        self.wants_graph = fast and device.type == "cuda"

    def state(self) -> dict[str, Tensor]:
        """Every tensor that training changes, not copied."""
        momenta = {
            f"momentum.{name}": self.optimiser.state[parameter]["momentum_buffer"]
            for name, parameter in self.method.named_parameters()
            if parameter.requires_grad
        }
        return self.method.state_dict() | momenta

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16) if self.precision == "bf16" else nullcontext()

    def inputs(self, epoch: int) -> Iterator[list[Tensor]]:
        """For each step, the pipeline's tensors and then the labels of each labelled stream."""
        feeds, labels = [], []
        for index, (stream, views) in enumerate(zip(self.streams, self.views, strict=True)):
            sizes = [stream.batch_size] * len(self.batch_sizes) if index else self.batch_sizes
            order, augmentation = (
                randomness.generator(self.settings.seed, epoch, purpose, index)
                for purpose in (randomness.ORDER, randomness.AUGMENTATION)
            )
            members = self.rows[stream.start : stream.stop]
            rows = members[randomness.shuffled(len(members), sum(sizes), order)]
            feeds.append(Feed("train", rows, sizes, views, augmentation))
            if stream.labelled:
                labels.append(torch.from_numpy(self.dataset.train.labels[rows]).to(self.device).split(sizes))
        for loaded, *known in zip(self.pipeline.load(feeds), *labels, strict=True):
            yield loaded + known

    def eager_step(self, inputs: Sequence[Tensor]) -> Tensor:
        first_label = len(inputs) - sum(stream.labelled for stream in self.streams)
        labels = iter(inputs[first_label:])
        views = self.pipeline.finish(self.views, inputs[:first_label])
        batches = [
            Batch(own, next(labels) if stream.labelled else None)
            for stream, own in zip(self.streams, views, strict=True)
        ]
        self.optimiser.zero_grad()
        with self.autocast():
            loss = self.method(*batches)
        loss.backward()
        self.optimiser.step()
        with torch.no_grad():
            self.method.after_step()
        return loss.detach()

    def capture(self, record: graph.Recorder = graph.record_cuda) -> None:
        """Replace the step by a CUDA graph. Raises CaptureError, with the step still eager, if it cannot."""
        batches = [next(self.inputs(epoch)) for epoch in (1, 2)]
        self.method.train()
        self.step = graph.capture(self.eager_step, batches, list(self.state().values()), record)

    def train_epoch(
        self, epoch: int, after_step: Callable[[], None] = lambda: None, steps: int | None = None
    ) -> float:
        """The mean loss of an epoch, or of its first `steps`. Only this mean waits for the device."""
        self.method.train()
        set_learning_rate(self.optimiser, learning_rate(self.settings, epoch))
        randomness.seed_network(self.settings.seed, epoch)
        total, count = torch.zeros((), device=self.device), 0
        for inputs in itertools.islice(self.inputs(epoch), steps):
            total += self.step(inputs)
            count += 1
            after_step()
        return total.item() / count

    @torch.no_grad()
    def features(
        self, network: nn.Module, split: str, rows: np.ndarray, views: Sequence[View], fp32: bool = False
    ) -> Iterator[list[Tensor]]:
        """Batch by batch, what a part of the method makes of each view of these images.

        `split` is train, test, validation or unlabelled. The rows of `Selection.pool` are of "train".
        """
        self.method.eval()
        if split == "unlabelled":
            split, rows = "train", rows + len(self.dataset.train.labels)
        size = self.sizes.evaluation_batch
        sizes = [min(size, len(rows) - start) for start in range(0, len(rows), size)]
        rng = randomness.generator(self.settings.seed, 0, randomness.ALIGNMENT)
        for loaded in self.pipeline.load([Feed(split, rows, sizes, views, rng)]):
            (images,) = self.pipeline.finish([views], loaded)
            with nullcontext() if fp32 else self.autocast():
                features = [network(view).float() for view in images]
            yield features
