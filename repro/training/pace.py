"""How fast a kind of cell runs on this machine. Imports no torch, so that a parent process can read it."""

from dataclasses import dataclass

from repro.study.settings import Settings


@dataclass(frozen=True)
class Pace:
    startup_seconds: float
    train_seconds_per_image: float
    eval_seconds_per_image: float
    test_images: int
    watts: float | None
    measured: bool  # whether every component's watts came from a sensor

    def seconds(self, settings: Settings, available: int, epochs_left: int) -> float:
        """What is left of a cell of this kind, whose training split has `available` images."""
        subset = settings.subset_size(available)
        bank = subset if settings.knn_bank == "subset" else min(available, settings.max_images or available)
        left = range(settings.epochs - epochs_left + 1, settings.epochs)
        evaluations = 1 + sum(epoch % settings.eval_every == 0 for epoch in left if settings.eval_every)
        # The final metrics take the test set once more, and two views of the subset.
        evaluated = evaluations * (bank + self.test_images) + self.test_images + 2 * subset
        trained = epochs_left * sum(settings.batch_sizes(subset))
        return (
            self.startup_seconds
            + trained * self.train_seconds_per_image
            + evaluated * self.eval_seconds_per_image
        )
