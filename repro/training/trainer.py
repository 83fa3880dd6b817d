"""A method, its optimiser and its pipeline: one step, one epoch, and the features of any images."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from repro.data.dataset import Dataset
from repro.training import graph, randomness
from repro.training.augment.recipe import View
from repro.training.backbones import Encoder
from repro.training.compilation import Compilation
from repro.training.methods import contract
from repro.training.methods.base import Batch, Method
from repro.training.optimiser import build_optimiser, learning_rate, optimiser_state, set_learning_rate
from repro.training.pipelines.base import Feed, Pipeline
from repro.training.pipelines.fast import FastPipeline
from repro.training.pipelines.images import stored_images
from repro.training.pipelines.reference import ReferencePipeline
from repro.training.precision import resolve_precision
from repro.training.rewrites import speed_up
from repro.training.selection import Selection
from repro.training.sizes import sizes_of
from repro.training.steps import CudaUnusableError, StepForm

log = logging.getLogger(__name__)

# A compiled step draws other random numbers, so only a gradient that is lost or far out can be told apart.
GRADIENT_FACTOR = 4


def encoders_of(method: Method) -> list[Encoder]:
    return [module for module in method.modules() if isinstance(module, Encoder)]


def rewrite_encoders(method: Method, device: torch.device) -> None:
    """Put the method's backbones into the form that the fast pipeline runs."""
    for encoder in encoders_of(method):
        speed_up(encoder.backbone, device)
        encoder.to(memory_format=torch.channels_last)


class Trainer:
    """Trains a method on the images that a selection names.

    For ten epochs on a CPU:

        trainer = Trainer(method, dataset, select(dataset, method.options), torch.device("cpu"))
        losses = [trainer.train_epoch(epoch) for epoch in range(1, 11)]
    """

    def __init__(
        self,
        method: Method,
        dataset: Dataset,
        selection: Selection,
        device: torch.device,
        fastest: StepForm = "compiled",
    ):
        self.settings = settings = method.options
        self.dataset, self.selection, self.device = dataset, selection, device
        self.method = method.to(device)
        self.precision = resolve_precision(settings, device)
        self.sizes = sizes_of(settings, len(selection.pool), len(selection.labelled))
        self.streams, self.batch_sizes = self.sizes.streams, self.sizes.batches
        self.rows = selection.labelled_first() if self.sizes.labels_trained else selection.pool
        self.views = contract.views_of(method, len(self.streams))

        fast = settings.pipeline == "fast"
        tuned = fast or settings.cudnn_benchmark
        torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = tuned, not tuned
        images = stored_images(dataset)
        self.fastest: StepForm = fastest if fast and device.type == "cuda" else "eager"  # that it may try
        self.pipeline: Pipeline
        if fast:
            self.pipeline = FastPipeline(images, device)
            rewrite_encoders(method, device)
        else:
            self.pipeline = ReferencePipeline(
                images, device, settings.workers, settings.pin_memory, self.largest_load()
            )
        self.optimiser = build_optimiser(method, settings, device)
        self.step: graph.Step = self.eager_step
        self.frozen_values: list[object] = []  # the Python values that the graph was captured with
        self.compilation: Compilation | None = None  # whose kernels the graph replays

    @property
    def wants_graph(self) -> bool:
        return self.fastest != "eager"

    @property
    def compiled(self) -> bool:
        return self.compilation is not None

    @property
    def graphed(self) -> bool:
        """Whether a step replays a CUDA graph."""
        return self.step != self.eager_step

    def largest_load(self) -> int:
        """The most pixels that are loaded at once: a step's views, or a pair of views for evaluation."""
        pairs = zip(self.streams, self.views, strict=True)
        step = sum(stream.batch_size * view.size**2 for stream, views in pairs for view in views)
        return max(step, 2 * self.sizes.evaluation_batch * self.settings.image_size**2)

    def state(self) -> dict[str, Tensor]:
        """Every tensor that training changes, not copied."""
        return self.method.state_dict() | optimiser_state(self.optimiser, self.method)

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16) if self.precision == "bf16" else nullcontext()

    def inputs(self, epoch: int, batch_sizes: list[int] | None = None) -> Iterator[list[Tensor]]:
        """For each step, the pipeline's tensors and then the labels of each labelled stream."""
        batch_sizes = batch_sizes or self.batch_sizes
        feeds, labels = [], []
        for index, (stream, views) in enumerate(zip(self.streams, self.views, strict=True)):
            sizes = [stream.batch_size] * len(batch_sizes) if index else batch_sizes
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
        """Make the views, update the weights and return the loss. This is what a graph records."""
        first_label = len(inputs) - sum(stream.labelled for stream in self.streams)
        labels = iter(inputs[first_label:])
        views = self.pipeline.finish(self.views, inputs[:first_label])
        batches = [
            Batch(own, next(labels) if stream.labelled else None)
            for stream, own in zip(self.streams, views, strict=True)
        ]
        self.optimiser.zero_grad()
        with contract.buffers_in_place(self.method):
            with self.autocast():
                loss = contract.loss_of(self.method, batches)
            loss.backward()
            with torch.no_grad():
                self.method.before_update()
                self.optimiser.step()
                self.method.after_step()
        return loss.detach()

    def begin_epoch(self, epoch: int) -> None:
        """Set the learning rate and the seeds, and let the method prepare."""
        self.method.train()
        set_learning_rate(self.optimiser, learning_rate(self.settings, epoch))
        randomness.seed_network(self.settings.seed, epoch)
        with torch.no_grad():
            self.method.before_epoch(epoch)

    def capture(self, epoch: int = 1, compiled: bool = False) -> None:
        """Replace the step by a CUDA graph. Raises CaptureError, with the step left eager, if it cannot.

        If the `compiled` step cannot be had, the graph is of the ordinary one. `epoch` is the next to be
        trained, and no outcome changes what that epoch starts from.
        """
        self._capture(compiled and self.fastest == "compiled", lambda: self.begin_epoch(epoch))

    def release_graph(self) -> None:
        """Go back to eager steps, and let go of any graph's memory."""
        self.step, self.compilation = self.eager_step, None
        self.method.zero_grad()

    def _capture(self, compiled: bool, prepare: Callable[[], None] = lambda: None) -> None:
        if compiled:
            try:
                with self._trying("graph"):
                    prepare()
                    self._record(self.compilation or self._compile())
                return
            except CudaUnusableError:
                raise
            except Exception as error:  # the compiler has errors of every kind
                log.warning("The step is not compiled: %s.", graph.first_cause(error).rstrip("."))
        with self._trying("eager"):
            prepare()
            self._record(None)

    def _compile(self) -> Compilation:
        assert isinstance(self.pipeline, FastPipeline)
        log.info("Compiling the step, which can take some minutes the first time.")
        augmenters = {self.pipeline.augmenter(view) for own in self.views for view in own}
        compilation, (inputs,) = Compilation(self.method, augmenters), self.inputs(1, self.batch_sizes[:1])
        ordinary = self._gradient_length(inputs)
        with compilation.in_use():
            compiled = self._gradient_length(inputs)
        if not ordinary / GRADIENT_FACTOR <= compiled <= ordinary * GRADIENT_FACTOR:
            raise graph.CaptureError(f"its gradient has the length {compiled:.3g} in place of {ordinary:.3g}")
        return compilation

    def _gradient_length(self, inputs: Sequence[Tensor]) -> float:
        with self.undone():
            self.eager_step(inputs)
            gradients = [
                weight.grad for weight in self.method.encoder.parameters() if weight.grad is not None
            ]
            return nn.utils.get_total_norm(gradients).item()

    def _record(self, compilation: Compilation | None) -> None:
        # A step is compiled once. A plugin may change a number every epoch, and each would take a minute.
        may_compile = compilation is not self.compilation
        self.release_graph()
        self.frozen_values = contract.plain_values(self.method)
        sizes = sorted(set(self.batch_sizes), reverse=True)
        recorded, checked = (list(self.inputs(epoch, sizes)) for epoch in (1, 2))
        with compilation.in_use(may_compile) if compilation else nullcontext():
            replayed = graph.capture(self.eager_step, recorded, checked, list(self.state().values()))
        if contract.plain_values(self.method) != self.frozen_values:
            raise graph.CaptureError("a step changes a Python attribute, which a graph would freeze")
        self.step, self.compilation = replayed, compilation

    @contextmanager
    def _trying(self, fallback: StepForm) -> Iterator[None]:
        """Steps that are undone, and whose failure is a CudaUnusableError if it has spoiled the device."""
        try:
            with self.undone():
                yield
        except Exception as error:
            if graph.is_usable(self.device):
                raise
            plan = "with no CUDA graph" if fallback == "eager" else "without compiling"
            raise CudaUnusableError(
                f"A failed capture left CUDA unusable ({graph.first_cause(error)}). "
                f"A new worker goes on {plan}.",
                fallback,
            ) from error

    def _capture_again(self, epoch: int) -> None:
        try:
            self._capture(self.compiled)
        except graph.CaptureError as error:
            log.warning("Training is eager from epoch %d, with no CUDA graph: %s.", epoch, error)

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Steps that are taken inside this leave no trace in the state or in the method's Python numbers."""
        # The copies stay on the host, or they would count in the cell's peak of GPU memory.
        tensors = [(tensor, tensor.to("cpu", copy=True)) for tensor in self.state().values()]
        numbers = [
            (module, {name: value for name, value in vars(module).items() if isinstance(value, int | float)})
            for module in self.method.modules()
        ]
        try:
            yield
        finally:
            self.method.zero_grad()  # after a failed capture, gradients would keep its pool of memory
            for tensor, kept in tensors:
                tensor.copy_(kept)
            for module, own in numbers:
                vars(module).update(own)

    def train_epoch(
        self, epoch: int, after_step: Callable[[], None] = lambda: None, steps: int | None = None
    ) -> float:
        """The mean loss of an epoch, or of its first `steps`. Only this mean waits for the device."""
        self.begin_epoch(epoch)
        if self.graphed and contract.plain_values(self.method) != self.frozen_values:
            self._capture_again(epoch)
        randomness.seed_network(self.settings.seed, epoch)  # again, since a capture draws from it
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
