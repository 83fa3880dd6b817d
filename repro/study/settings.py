"""The settings that every method has. A method's own model extends these."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from repro.study.backbones import timm_name
from repro.study.datasets import DatasetChoice
from repro.study.values import Strict, fold, percent

# The defaults of a method that is given another optimiser than its own, whose rate would not suit.
OPTIMISER_DEFAULTS = {
    "sgd": {"lr": 0.06, "weight_decay": 5e-4, "decay_bias_and_norm": True},
    "adamw": {"lr": 1e-3, "weight_decay": 0.01, "decay_bias_and_norm": False},
    "lars": {"lr": 1.0, "weight_decay": 1e-4, "decay_bias_and_norm": False},
}
NORMALISATION = ("pixel_mean", "pixel_std")
JOULES = {"J": 1, "kJ": 1000, "Wh": 3600, "kWh": 3_600_000}

# Marks for a field's `Annotated` list. A setting added after cells were stored must be NEUTRAL,
# with the default that gives the old behaviour, so that those cells keep their hash.
NEUTRAL = "left out of a cell's hash while it has its default"
RUN_ONLY = "never part of a cell's hash"


def _share(value: float) -> float:
    if not 0 < value <= 1:
        hint = f" For {value:g} per cent, write {value / 100:g} or {value:g}%." if 1 < value <= 100 else ""
        raise ValueError(f"must be above 0 and at most 1.{hint}")
    return value


def _letters(value: str) -> str:
    if set(value) - set("abcdefg") or len(set(value)) != len(value):
        raise ValueError("must be letters from 'abcdefg', each at most once")
    return "".join(sorted(value))


def _per_cent(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value.strip().removesuffix("%").strip() if isinstance(value, str) else value


def _accuracy(value: float) -> float:
    if value < 1:
        raise ValueError(f"is in per cent. For a share of {value:g}, write {100 * value:g}")
    return value


def _joules(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    if not isinstance(value, str):
        return value
    typed = re.fullmatch(r"(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*(k?(?:j|wh))?", fold(value))
    if not typed:
        raise ValueError("must be a number with a unit of J, kJ, Wh or kWh, such as 5Wh")
    units = {fold(unit): joules for unit, joules in JOULES.items()}
    return float(typed[1]) * units[typed[2] or "j"]


Folded = BeforeValidator(fold)
Share = Annotated[float, BeforeValidator(percent), AfterValidator(_share)]
Probability = Annotated[float, Field(ge=0, le=1), BeforeValidator(percent)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Size = Annotated[int, Field(ge=1, lt=2**31)]
BatchSize = Annotated[int, Field(ge=2, lt=2**31)]
Letters = Annotated[str, Folded, AfterValidator(_letters)]


class StopAt(Strict):
    """A target that ends training early. With both, the first to be met ends it."""

    accuracy: (
        Annotated[float, Field(gt=0, le=100), BeforeValidator(_per_cent), AfterValidator(_accuracy)] | None
    ) = None
    """The validation accuracy to reach, in per cent."""
    energy: Annotated[float, Field(gt=0), BeforeValidator(_joules)] | None = None
    """The energy that training must not exceed, such as 5Wh. The units are J, kJ, Wh and kWh, and a bare
    number is joules."""

    @model_validator(mode="after")
    def _names_a_target(self) -> Self:
        if self.accuracy is None and self.energy is None:
            raise ValueError("needs an accuracy or an energy")
        return self


@dataclass(frozen=True)
class Stream:
    """A run of a cell's images that is batched together. Labels are withheld unless `labelled`."""

    start: int
    stop: int
    batch_size: int
    labelled: bool


class Settings(Strict):
    revision: ClassVar[int] = 1
    """Raise this when the mathematics changes: stored cells of the method are then run again."""
    uses_labels: ClassVar[bool] = False
    semi_supervised: ClassVar[bool] = False
    """Whether the method learns from labelled and unlabelled images together."""

    dataset: DatasetChoice = "cifar10"
    """cifar10, eurosat, digits, {folder: PATH} or {hub: OWNER/NAME}. See [data.md](data.md)."""
    method: Annotated[str, Folded] = "simclr"
    """The training method."""
    backbone: Annotated[str, Folded] = "resnet18"
    """The network that is trained and evaluated: a built-in name, a plugin's, or timm/NAME."""
    pretrained: Annotated[bool, NEUTRAL] = False
    """Start a timm backbone from the weights that timm publishes for it."""
    weights: Annotated[Annotated[str, Field(min_length=1)] | None, NEUTRAL] = None
    """Start the backbone from this file, relative to the study file."""
    weights_prefix: Annotated[str | None, NEUTRAL] = None
    """Which backbone to take from a file that holds several, such as `state_dict.encoder_q`."""
    fraction: Share = 1.0
    """The stratified share of the training set, and of any unlabelled images, to use."""
    label_fraction: Annotated[Share | None, NEUTRAL] = None
    """The stratified share of the subset whose labels training and kNN may use. All, if left out."""
    labels_per_class: Annotated[Size | None, NEUTRAL] = None
    """How many labels of each class training and kNN may use, in place of `label_fraction`."""
    validation_fraction: Annotated[BelowOne, BeforeValidator(percent), NEUTRAL] = 0.0
    """The stratified share of the training set to hold out for validation. 0 uses the data set's own."""
    seed: Count = 0
    """Decides the subset, the first weights, the order and the augmentation."""
    epochs: Count = 100
    """The number of passes over the subset. With 0 no method runs, and the network is evaluated as it starts.
    Messages then call the cell `pretrained` or `untrained`, though its `method` and its folder's name
    stay."""
    stop_at: Annotated[StopAt | None, NEUTRAL] = None
    """A validation accuracy or an energy at which training ends early, as in `{accuracy: 90}` or `{energy:
    5Wh}`. With both, the first to be met ends it."""
    batch_size: BatchSize = 512
    """The number of images in a step, before they are made into views."""
    drop_last: bool = True
    """Skip an epoch's last batch if it is not full. A last batch of one image is always skipped."""
    image_size: Annotated[int, Field(le=1024)] = 32
    """The side, in pixels, of what the network sees. With `pretrained` or `weights` the default is 0, which
    stands for the size that those weights were trained at."""
    max_images: Annotated[Annotated[int, Field(ge=2)] | None, NEUTRAL] = None
    """Caps the subset, the unlabelled images, the kNN bank, and the validation and test sets."""

    pipeline: Annotated[Literal["fast", "reference"], Folded] = "fast"
    """`fast` augments whole batches on the device. `reference` augments each image with PIL in loader
    workers, and runs the step eagerly."""
    precision: Annotated[Literal["auto", "fp32", "bf16"], Folded] = "auto"
    """`fp32`, `bf16` or `auto`. `auto` is bf16 in the fast pipeline where the device has it natively, and
    otherwise fp32."""
    torch_compile: Annotated[bool | None, NEUTRAL] = None
    """Compile the fast pipeline's step on a GPU. If left out, a cell is compiled when it is long and not
    exclusive."""
    workers: Count = 8
    """The reference pipeline's loader workers, up to the cores that the process is allowed."""
    cudnn_benchmark: Annotated[bool, NEUTRAL] = False
    """Let cuDNN time its kernels in the reference pipeline, as it does in the fast one. Otherwise it is
    deterministic."""
    pin_memory: Annotated[bool, NEUTRAL] = False
    """The reference pipeline's loader pins its batches, and copies them to a GPU without waiting."""

    optimiser: Annotated[Literal["sgd", "adamw", "lars"], Folded, NEUTRAL] = "sgd"
    """sgd, adamw or lars. Changing it changes the defaults of lr, weight_decay and decay_bias_and_norm."""
    lr: Positive = 0.06
    """The learning rate. It is not scaled by the batch size."""
    momentum: BelowOne = 0.9
    """The momentum of SGD and LARS."""
    nesterov: bool = False
    """Use Nesterov's momentum in SGD and LARS."""
    adam_betas: Annotated[tuple[BelowOne, BelowOne], NEUTRAL] = (0.9, 0.999)
    """How much of themselves AdamW's averages of the gradient and of its square keep at a step."""
    lars_trust: Annotated[Positive, NEUTRAL] = 0.001
    """LARS's trust coefficient: at a learning rate of 1, a tensor's step as a share of its norm."""
    weight_decay: NonNegative = 5e-4
    """The weight decay. AdamW applies it to the weights, and the others add it to the gradient."""
    decay_bias_and_norm: bool = True
    """Apply weight decay, and LARS's scaling, to biases and normalisation layers too."""
    schedule: Annotated[Literal["cosine", "step", "constant"], Folded] = "cosine"
    """How the learning rate changes from one epoch to the next: `cosine`, `step` or `constant`."""
    milestones: tuple[Size, ...] = ()
    """The epochs after which the step schedule decays."""
    lr_decay: Positive = 0.1
    """The factor by which the step schedule multiplies the learning rate at each milestone."""
    warmup_epochs: Annotated[Count, NEUTRAL] = 0
    """Epochs over which the learning rate rises linearly."""

    transforms: Letters = "abcde"
    """The augmentation, as letters: a is a crop, e a mirror, f a vertical flip, g quarter turns, d colour
    jitter, c grey and b blur."""
    crop_min_area: Share = 0.08
    """The smallest share of the image that a crop keeps."""
    jitter_probability: Probability = 0.8
    """How often colour jitter is applied."""
    jitter_strength: Probability = 0.4
    """The jitter of brightness, contrast and saturation."""
    jitter_hue: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """The jitter of hue."""
    grey_probability: Probability = 0.2
    """How often a view is made grey."""
    blur_probability: Probability = 0.5
    """How often a view is blurred."""
    blur_radius: tuple[Positive, Positive] = (1.0, 1.0)
    """The range of the Gaussian blur's radius, in pixels."""
    pixel_mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    """The value that is subtracted from each channel. A network's own is used, unless this or `pixel_std` is
    stated."""
    pixel_std: tuple[Positive, Positive, Positive] = (0.229, 0.224, 0.225)
    """The value by which each channel is then divided."""
    stated_normalisation: Annotated[bool, NEUTRAL] = False
    """Use the default pixel_mean and pixel_std in place of a network's own. Stating them sets this."""

    knn_k: Size = 200
    """The number of neighbours that vote in the cell's own kNN evaluation, up to the size of the bank."""
    knn_temperature: Positive = 0.1
    """A vote weighs exp(similarity / temperature)."""
    knn_bank: Annotated[Literal["subset", "full"], Folded] = "subset"
    """The bank is the labelled images that may vote. `subset` is those whose labels the cell may use, and
    `full` is the whole training set."""
    eval_every: Count = 10
    """Epochs between kNN evaluations. The last epoch is always evaluated; 0 evaluates no other."""
    geometry: Annotated[bool, NEUTRAL] = True
    """Record alignment, uniformity, VCI and the classes' geometry. Alignment passes twice over the subset."""
    embeddings: Annotated[Count, NEUTRAL] = 0
    """Test images whose final features and t-SNE coordinates are stored."""
    meter_warmup_epochs: Count = 1
    """The number of epochs after each start or resume that count as warm-up, and so are left out of a mean
    epoch's energy."""

    checkpoint_seconds: Annotated[NonNegative, RUN_ONLY] = 300
    """Seconds between checkpoints."""
    keep_weights: Annotated[bool, RUN_ONLY] = True
    """Keep the finished backbone for `repro export`."""

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool):
            kind = cls.model_fields[str(info.field_name)].annotation
            if kind in (int, float) or any(get_origin(one) is Annotated for one in get_args(kind)):
                raise ValueError("must be a number")
        return value

    @model_validator(mode="before")
    @classmethod
    def _own_image_size(cls, values: Any) -> Any:
        if isinstance(values, dict) and (values.get("pretrained") or values.get("weights")):
            return {"image_size": 0} | values
        return values

    @model_validator(mode="before")
    @classmethod
    def _optimiser_defaults(cls, values: Any) -> Any:
        name = fold(values.get("optimiser")) if isinstance(values, dict) else None
        if isinstance(name, str) and name != cls.model_fields["optimiser"].default:
            return OPTIMISER_DEFAULTS.get(name, {}) | values
        return values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov needs a momentum above 0")
        if (self.schedule == "step") != bool(self.milestones):
            raise ValueError("`schedule: step` and `milestones` go together: give both or neither")
        if self.blur_radius[0] > self.blur_radius[1]:
            raise ValueError("blur_radius is [smallest, largest]")
        if self.image_size < 8 and (self.image_size or not (self.pretrained or self.weights)):
            raise ValueError("image_size must be at least 8, or 0 for the size of the first weights")
        if self.pretrained and not self.backbone.startswith("timm/"):
            raise ValueError("`pretrained` needs a backbone named timm/NAME. Any other takes `weights`")
        if self.weights_prefix is not None and not self.weights:
            raise ValueError("weights_prefix needs `weights`")
        if self.pretrained and self.weights:
            raise ValueError("give `pretrained` or `weights`, not both")
        if self.labels_per_class and self.label_fraction != type(self).model_fields["label_fraction"].default:
            raise ValueError("give label_fraction or labels_per_class, not both")
        return self

    @property
    def takes_own_normalisation(self) -> bool:
        """Whether the network may bring a mean and deviation of its own, with nothing to overrule them."""
        usual = all(getattr(self, name) == Settings.model_fields[name].default for name in NORMALISATION)
        return usual and not self.stated_normalisation and bool(self.weights or timm_name(self.backbone))

    def validation_size(self, available: int) -> int:
        """How many of the training set's images are held out."""
        if not self.validation_fraction:
            return 0
        return min(available, max(1, round(self.validation_fraction * available)))

    def subset_size(self, available: int) -> int:
        """How many of `available` images the cell uses, once any for validation have been taken away."""
        return min(round(self.fraction * available), self.max_images or available)

    def streams(self, images: int) -> tuple[Stream, ...]:
        """How a cell's images are batched. The first `label_fraction` of them are those with labels.

        One pass over the first stream is an epoch. Any other is cycled to keep up with it.
        """
        if self.uses_labels:
            labelled = images if self.label_fraction is None else round(self.label_fraction * images)
            # A few labels would fill no batch, and so give an epoch with no step.
            return (Stream(0, labelled, max(2, min(self.batch_size, labelled)), labelled=True),)
        return (Stream(0, images, self.batch_size, labelled=False),)

    def batch_sizes(self, images: int) -> list[int]:
        """The first stream's batch size at each step of an epoch."""
        stream = self.streams(images)[0]
        full, rest = divmod(stream.stop - stream.start, stream.batch_size)
        return [stream.batch_size] * full + ([rest] if rest > 1 and not self.drop_last else [])

    def cautions(self, images: int) -> list[str]:
        """What may surprise with this many images. `validate` prints it, and the cell records it."""
        return []

    def smoke_limits(self) -> dict[str, int]:
        """The most that `--smoke` leaves of each setting."""
        return {
            "max_images": 40,
            "batch_size": 16,
            "epochs": 2,
            "warmup_epochs": 1,
            "meter_warmup_epochs": 1,
        }

    def identity(self) -> dict[str, Any]:
        """What the cell is, as opposed to how or where it runs."""
        values = self.model_dump(mode="json")
        for name, field in type(self).model_fields.items():
            if RUN_ONLY in field.metadata or (
                NEUTRAL in field.metadata and getattr(self, name) == field.default
            ):
                del values[name]
        # Compiling changes only rounding, so a cell that forbids it is the cell that leaves it open.
        if not self.torch_compile:
            values.pop("torch_compile", None)
        return values
