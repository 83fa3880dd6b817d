"""Each built-in method's options and defaults."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from repro.study.settings import (
    NEUTRAL,
    BatchSize,
    Count,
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
    """The options of a method that has a projection head."""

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
    semi_supervised = True

    lr: Positive = 0.03
    nesterov: bool = True
    weight_decay: NonNegative = 1e-3
    decay_bias_and_norm: bool = False
    batch_size: BatchSize = 64
    transforms: Letters = "acde"
    temperature: Positive = 0.1
    base_temperature: Positive | None = 0.07
    label_fraction: Share = 0.5
    """The stratified share of the subset whose labels training and kNN may use."""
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


class NNCLRSettings(Projected):
    projector_hidden: Size = 2048
    projector_dim: Size = 256
    predictor_hidden: Size = 4096
    temperature: Positive = 0.1
    queue_size: Size = 4096

    @model_validator(mode="after")
    def _batch_fits(self) -> Self:
        if self.queue_size < self.batch_size:
            raise ValueError(f"queue_size {self.queue_size} is less than batch_size {self.batch_size}")
        return self

    def cautions(self, images: int) -> list[str]:
        if self.queue_size <= images:
            return []
        return [
            f"NNCLR's queue of {self.queue_size} is longer than the {images} training images, "
            "so an image's nearest neighbour may be its own earlier projection."
        ]


class MultiCrop(Settings):
    """The options of a method that sees two whole views of each image, and several small ones."""

    crop_min_area: Share = 0.14
    local_crops: Annotated[Count, Field(le=64)] = 6
    """Small views of each image, beside the two whole ones."""
    local_crop_size: Annotated[int, Field(ge=4, le=1024)] | None = None
    """Their side, in pixels. If left out, the smallest from half of image_size that the backbone takes."""
    local_crop_area: tuple[Share, Share] = (0.05, 0.14)
    """The smallest and the largest share of the image that a small view keeps."""

    @model_validator(mode="after")
    def _areas_in_order(self) -> Self:
        if self.local_crop_area[0] > self.local_crop_area[1]:
            raise ValueError("local_crop_area is [smallest, largest]")
        return self

    def smoke_limits(self) -> dict[str, int]:
        return super().smoke_limits() | {"local_crops": 2}


class SwAVSettings(MultiCrop, Projected):
    temperature: Positive = 0.1
    prototypes: Size = 512
    """Learned cluster centres, among which each batch is shared out evenly."""
    sinkhorn_iterations: Size = 3
    """Rounds of the Sinkhorn-Knopp algorithm, which shares a batch out."""
    sinkhorn_epsilon: Annotated[float, Field(ge=0.015)] = 0.05  # exp(1 / epsilon) must fit in fp32
    """How soft the assignments are."""
    frozen_epochs: Count = 1
    """First epochs in which the last layer, which holds the prototypes, is not trained."""


class DINOSettings(MultiCrop, Projected):
    projector_hidden: Size = 2048
    projector_dim: Size = 2048
    bottleneck_dim: Size = 256
    """The width of the unit vectors that the head's last layer takes."""
    crop_min_area: Share = 0.4
    local_crop_area: tuple[Share, Share] = (0.05, 0.4)
    temperature: Positive = 0.1
    teacher_temperature: Positive = 0.04
    """Divides the teacher's outputs, as `temperature` does the student's."""
    centre_momentum: Probability = 0.9
    """How much of itself the running mean of the teacher's outputs keeps at a step."""
    encoder_momentum: Probability = 0.99
    frozen_epochs: Count = 1


# Each is implemented in the file of its name in repro/training/methods.
METHODS: dict[str, type[Settings]] = {
    "simclr": SimCLRSettings,
    "moco": MoCoSettings,
    "simsiam": SimSiamSettings,
    "barlow_twins": BarlowTwinsSettings,
    "byol": BYOLSettings,
    "supervised": SupervisedSettings,
    "supcon": SupConSettings,
    "ccssl": CCSSLSettings,
    "nnclr": NNCLRSettings,
    "swav": SwAVSettings,
    "dino": DINOSettings,
}
