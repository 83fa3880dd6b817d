"""Each built-in method's options and defaults."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from repro.study.settings import (
    NEUTRAL,
    BatchSize,
    Folded,
    Letters,
    NonNegative,
    Positive,
    Probability,
    Settings,
    Share,
    Size,
    Stream,
)


class Projected(Settings):
    projector_hidden: Size = 512
    """The width of the projection head's hidden layers."""
    projector_dim: Size = 128
    """The width of the projection head's output."""
    geometry_layer: Annotated[Literal["backbone", "projector"], Folded, NEUTRAL] = "backbone"
    """Whose output alignment, VCI and the other geometry describe. Accuracy is always the backbone's."""


class SimCLRSettings(Projected):
    temperature: Positive = 0.5
    """Divides the similarities in the contrastive loss."""
    base_temperature: Positive | None = None
    """If given, the contrastive loss is multiplied by temperature / base_temperature."""
    joint_views: bool = False
    """Send both views through one forward pass, so that they share batch statistics."""


class MoCoSettings(Projected):
    lr: Positive = 0.08
    temperature: Positive = 0.1
    queue_size: Size = 4096
    """Keys kept as negatives."""
    encoder_momentum: Probability = 0.99
    """How much of itself the momentum encoder keeps at an update."""
    update_per_view: bool = True
    """Update the momentum encoder before each of the two directions, not once a step."""
    norm_groups: Size = 1
    """Groups with separate batch statistics, as on that many GPUs. Above 1, keys are shuffled among them."""

    @model_validator(mode="after")
    def _batch_fits(self) -> Self:
        if self.queue_size < self.batch_size:
            raise ValueError(f"queue_size {self.queue_size} is less than batch_size {self.batch_size}")
        if self.norm_groups > 1 and (
            self.batch_size % self.norm_groups or self.batch_size == self.norm_groups or not self.drop_last
        ):
            raise ValueError(
                "norm_groups needs drop_last, and batch_size to be a multiple of it, twice or more"
            )
        return self

    def cautions(self, images: int) -> list[str]:
        if self.queue_size <= images:
            return []
        return [
            f"MoCo's queue of {self.queue_size} is longer than the {images} training images, "
            "so an image meets its own earlier keys as negatives."
        ]

    def smoke_limits(self) -> dict[str, int]:
        limits = super().smoke_limits()
        batch_size = max(2, limits["batch_size"] // self.norm_groups) * self.norm_groups
        return limits | {"batch_size": batch_size, "max_images": max(limits["max_images"], batch_size)}


class SimSiamSettings(Projected):
    lr: Positive = 0.05
    projector_hidden: Size = 2048
    projector_dim: Size = 2048
    predictor_hidden: Size = 512
    """The width of the prediction head's hidden layer."""


class BarlowTwinsSettings(SimSiamSettings):
    lr: Positive = 0.11
    off_diagonal_weight: NonNegative = 0.005
    """The weight of the redundancy term."""
    unused_predictor: bool = True
    """Build a prediction head whose output is unused. It is counted, and the reference pipeline runs it."""
    host_mask: bool = False
    """In the reference pipeline, build the off-diagonal mask on the CPU at each step. Same loss."""


class BYOLSettings(Projected):
    projector_hidden: Size = 1024
    projector_dim: Size = 256
    predictor_hidden: Size = 1024
    encoder_momentum: Probability = 0.99


class SupervisedSettings(Settings):
    uses_labels = True

    lr: Positive = 0.2
    weight_decay: NonNegative = 1e-4
    batch_size: BatchSize = 256
    transforms: Letters = "ae"
    crop_min_area: Share = 0.2


class SupConSettings(SimCLRSettings):
    uses_labels = True

    lr: Positive = 0.05
    weight_decay: NonNegative = 1e-4
    batch_size: BatchSize = 256
    transforms: Letters = "acde"
    crop_min_area: Share = 0.2
    temperature: Positive = 0.1
    base_temperature: Positive | None = 0.07
    joint_views: bool = True


class CCSSLSettings(Projected):
    """`batch_size` counts the labelled images of a step, and `transforms` makes the colour view."""

    revision = 2

    lr: Positive = 0.03
    nesterov: bool = True
    weight_decay: NonNegative = 1e-3
    decay_bias_and_norm: bool = False
    batch_size: BatchSize = 64
    transforms: Letters = "acde"
    temperature: Positive = 0.1
    base_temperature: Positive | None = 0.07
    label_fraction: Share = 0.5
    """The stratified share of the subset whose labels training sees."""
    unlabelled_ratio: Size = 7
    """Unlabelled images for each labelled one in a step."""
    confidence_threshold: Probability = 0.95
    """The confidence from which a pseudo-label enters the consistency loss."""
    unlabelled_weight: NonNegative = 1.0
    """The weight of the consistency loss."""
    contrastive_weight: NonNegative = 1.0
    """The weight of the class-aware contrastive loss."""
    ema_decay: Probability = 0.999
    """The decay of the weight average that is evaluated. 0 evaluates the trained weights."""
    normalise_colour_view: bool = False
    """Normalise the colour view like the other two."""

    def streams(self, images: int) -> tuple[Stream, ...]:
        labelled = round(self.label_fraction * images)
        return (
            Stream(labelled, images, self.batch_size * self.unlabelled_ratio, labelled=False),
            Stream(0, labelled, self.batch_size, labelled=True),
        )

    def smoke_limits(self) -> dict[str, int]:
        unlabelled = max(1 - self.label_fraction, 0.01)
        needed = round((2 * self.unlabelled_ratio + 1) / unlabelled)
        return super().smoke_limits() | {"batch_size": 2, "max_images": max(40, needed)}


METHODS: dict[str, type[Settings]] = {
    "simclr": SimCLRSettings,
    "moco": MoCoSettings,
    "simsiam": SimSiamSettings,
    "barlow_twins": BarlowTwinsSettings,
    "byol": BYOLSettings,
    "supervised": SupervisedSettings,
    "supcon": SupConSettings,
    "ccssl": CCSSLSettings,
}
