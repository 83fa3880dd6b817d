"""How fast a kind of cell runs on this machine. Imports no torch, so that a parent process can read it."""

from dataclasses import dataclass

from repro.study.settings import Settings
from repro.training.sizes import DataSizes, expected_sizes
from repro.training.steps import should_compile

# The longest that was seen. What compiling then saves is not counted on, so that a budget holds.
COMPILE_SECONDS = 85


@dataclass(frozen=True)
class Pace:
    startup_seconds: float
    train_seconds_per_image: float
    eval_seconds_per_image: float
    test_images: int
    watts: float | None
    measured: bool  # whether every component's watts came from a sensor
    compilable: bool = False  # it was timed as a graph of the ordinary step, which a long cell will compile

    def seconds(
        self, settings: Settings, data: DataSizes, epochs_left: int, exclusive: bool = False
    ) -> float:
        """How long what is left of a cell of this kind will take."""
        sizes = expected_sizes(settings, data)
        available = data.train - settings.validation_size(data.train)
        if settings.knn_bank == "full":
            bank = min(available, settings.max_images or available)
        else:
            bank = sizes.labelled
        left = range(settings.epochs - epochs_left + 1, settings.epochs)
        evaluations = 1 + sum(epoch % settings.eval_every == 0 for epoch in left if settings.eval_every)
        # The final metrics take the test set once more, and two views of the cell's images.
        geometry = self.test_images + 2 * sizes.images if settings.geometry else 0
        evaluated = evaluations * (bank + self.test_images) + geometry
        trained = epochs_left * sum(sizes.batches)
        compiles = (
            self.compilable and epochs_left and should_compile(settings, len(sizes.batches), exclusive, None)
        )
        return (
            self.startup_seconds
            + (COMPILE_SECONDS if compiles else 0)
            + trained * self.train_seconds_per_image
            + evaluated * self.eval_seconds_per_image
        )
