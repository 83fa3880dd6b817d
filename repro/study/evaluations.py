"""The ways to score a trained network, as a study declares them. They are no part of a cell's hash."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from repro.study.datasets import DatasetChoice
from repro.study.methods import METHODS
from repro.study.settings import BatchSize, Folded, Letters, NonNegative, Positive, Share, Size
from repro.study.values import Strict, fold, nearest

FINAL = "final"
"""What the `metrics` view calls the numbers that a cell records itself. No evaluation may take this name."""

# Raise a number when that computation changes. What was stored with an earlier one is then stale, and
# `repro run` computes it again from the stored weights.
REVISIONS = {
    "knn": 2,  # see `is_current`
    "alignment": 1,
    "uniformity": 1,
    "vci": 2,  # 1 took bf16 features, whose rounding lowers it
    "class_geometry": 1,
    "classifier": 1,
    "linear": 1,
    "cross_validation": 1,  # before it, validation images chose among a probe's penalties
    "finetune": 3,  # 2 began from a probe, with no warm-up or label smoothing
}

# A probe's penalties, with the best guess first. Standardised vectors are some twenty times longer than 1.
PENALTIES = {"root": (0.01, 0.1, 0.001), "unit": (0.01, 0.1, 0.001), "standardised": (10.0, 100.0, 1.0)}

WITHOUT_PROJECTOR = ("supervised",)
WITHOUT_CLASSIFIER = ("simclr", "moco", "simsiam", "barlow_twins", "byol", "supcon", "nnclr", "swav", "dino")


def is_current(computation: str, revision: int | None, settings: Mapping[str, Any]) -> bool:
    """Whether a revision of a computation gave a cell with these settings what today's would."""
    if (computation, revision) == ("knn", 1):
        # It let the labels vote that label_fraction hid from a semi-supervised method. Any plugin may be one.
        method = METHODS.get(settings.get("method", ""))
        hidden = (settings.get("label_fraction") or 1) < 1 and not settings.get("labels_per_class")
        return not hidden or bool(method and not method.semi_supervised)
    return revision == REVISIONS[computation]


def _listed(value: Any) -> Any:
    values = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(one, bool) for one in values):
        raise ValueError("must not be true or false")
    return values


def _flips_and_turns(letters: str) -> str:
    if set(letters) - set("efg"):
        raise ValueError("must be letters from 'efg': a probe takes flips and quarter turns alone")
    return letters


class Kind(Strict):
    """What all kinds of evaluation have in common."""

    computes: ClassVar[tuple[str, ...]]
    """Its keys in REVISIONS."""

    kind: str
    dataset: DatasetChoice | None = None
    """Another data set to score on. The cell's fraction and its limit on labels do not apply to it."""

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool):
            raise ValueError("must not be true or false")
        return value

    @property
    def key(self) -> str:
        """A file name that stands for all that it asks for. What the study calls it is no part of that."""
        return _key(self)

    @property
    def revisions(self) -> dict[str, int]:
        return {name: REVISIONS[name] for name in self.computes}

    @property
    def needs_heads(self) -> bool:
        return False

    def problem(self, settings: Mapping[str, Any]) -> str | None:
        """Why it cannot score a cell with these settings, if it cannot."""
        if not settings.get("keep_weights", True):
            return "it needs the trained weights, and keep_weights is false."
        return None

    def applies_to(self, settings: Mapping[str, Any]) -> bool:
        """Whether the cell's method has the head that it reads. A plugin's method is taken to have it."""
        return True

    def shrunk(self) -> Self:
        """What `--smoke` leaves of it."""
        return self


@cache  # thousands of cells may have the same evaluation
def _key(evaluation: Kind) -> str:
    asked = json.dumps(evaluation.model_dump(mode="json", exclude_none=True), sort_keys=True)
    return f"{evaluation.kind}-{hashlib.sha256(asked.encode()).hexdigest()[:12]}"


class Labelled(Kind):
    """An evaluation that fits a classifier to labelled training images."""

    labels_per_class: Size | None = None
    """How many labels of each class it may use. If neither this nor `label_fraction` is given, it has the
    cell's own labels."""
    label_fraction: Share | None = None
    """The stratified share of the cell's subset whose labels it may use."""

    @model_validator(mode="after")
    def _one_draw(self) -> Self:
        if self.labels_per_class and self.label_fraction:
            raise ValueError("give labels_per_class or label_fraction, not both")
        return self

    def shrunk(self) -> Self:
        return self.model_copy(update={"labels_per_class": 1}) if self.labels_per_class else self


class Knn(Labelled):
    """A weighted vote of the nearest labelled images, by cosine."""

    computes = ("knn",)
    kind: Literal["knn"] = "knn"
    bank: Annotated[Literal["subset", "full"] | None, Folded] = None
    """Whose labels vote: the `subset`'s, or the `full` training set's. If left out, it is the cell's
    `knn_bank`."""
    k: Size | None = None
    """The number of neighbours that vote, up to the size of the bank. If left out, it is the cell's
    `knn_k`."""
    temperature: Positive | None = None
    """A vote weighs exp(similarity / temperature). If left out, it is the cell's `knn_temperature`."""


class Geometry(Kind):
    """Alignment, uniformity, VCI and the geometry of the classes."""

    computes = ("alignment", "uniformity", "vci", "class_geometry")
    kind: Literal["geometry"] = "geometry"
    layer: Annotated[Literal["backbone", "projector"], Folded] = "backbone"
    """Whether it describes the output of the `backbone` or of the `projector`."""
    images: Annotated[Literal["test", "subset", "train", "views"], Folded] = "test"
    """The images that it describes: the `test` set, the cell's `subset`, the whole training set (`train`), or
    two augmented `views` of the subset."""

    @property
    def needs_heads(self) -> bool:
        return self.layer == "projector"

    def applies_to(self, settings: Mapping[str, Any]) -> bool:
        return not self.needs_heads or settings["method"] not in WITHOUT_PROJECTOR


class Classifier(Kind):
    """The accuracy of the classifier that the method trained itself."""

    computes = ("classifier",)
    kind: Literal["classifier"] = "classifier"

    @model_validator(mode="after")
    def _own_classes(self) -> Self:
        if self.dataset:
            raise ValueError("a method's classifier knows its own data set alone. Use `kind: linear`")
        return self

    @property
    def needs_heads(self) -> bool:
        return True

    def applies_to(self, settings: Mapping[str, Any]) -> bool:
        return settings["method"] not in WITHOUT_CLASSIFIER


class Linear(Labelled):
    """Logistic regression on the frozen backbone's features. Cross-validation chooses what is left open."""

    kind: Literal["linear"] = "linear"
    normalisation: Annotated[Literal["root", "unit", "standardised"] | None, Folded] = None
    """How the features are scaled. `unit` gives vectors of length 1, `root` does so after taking each
    feature's square root, and `standardised` gives each feature a variance of 1. If neither this nor
    `penalty` is given, all three are tried."""
    penalty: Annotated[tuple[Positive, ...], BeforeValidator(_listed), Field(min_length=1)] | None = None
    """The L2 penalty, which is scikit-learn's 1 / C, or a list to choose from. If it is given without
    `normalisation`, the features are standardised."""
    transforms: Annotated[Letters, AfterValidator(_flips_and_turns)] | None = None
    """Any of the letters e (mirror), f (vertical flip) and g (quarter turns). The probe is fitted to every
    flip and turn of the labelled images that they make."""

    @property
    def penalties(self) -> dict[str, tuple[float, ...]]:
        """The penalties to try with each normalisation."""
        if self.penalty:
            return {self.normalisation or "standardised": tuple(sorted(self.penalty, reverse=True))}
        return {name: own for name, own in PENALTIES.items() if self.normalisation in (None, name)}

    @property
    def computes(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("linear",) if len(self.penalty or ()) == 1 else ("linear", "cross_validation")


class Finetune(Labelled):
    """Supervised training of the whole backbone and a new linear classifier, by AdamW."""

    computes = ("finetune",)
    kind: Literal["finetune"] = "finetune"
    epochs: Size = 40
    """The number of passes over the labelled images. The network after the last is scored."""
    lr: Positive | None = None
    """The peak learning rate, which follows a warm-up and then falls along a cosine. If left out, it is
    0.001, or 0.00005 for a network with layer norms, such as a transformer."""
    weight_decay: NonNegative = 0.01
    """AdamW's weight decay."""
    batch_size: BatchSize = 25
    """The number of images in a step, up to the number of labelled ones."""
    transforms: Letters = "ae"
    """The augmentation, in the letters of the setting of that name. `aefg` suits pictures from above."""
    crop_min_area: Share = 0.6
    """The smallest share of the image that a crop keeps."""

    def shrunk(self) -> Self:
        return super().shrunk().model_copy(update={"epochs": 1})


KINDS: dict[str, type[Kind]] = {
    model.model_fields["kind"].default: model for model in (Knn, Geometry, Classifier, Linear, Finetune)
}


def _by_kind(value: Any) -> Any:
    """Validated here, so that a mistake is reported once and not for each kind that it is not."""
    if isinstance(value, Kind):
        return value
    if not isinstance(value, dict) or "kind" not in value:
        raise ValueError(f"needs a kind, as in {{kind: linear}}. Choose from: {', '.join(KINDS)}.")
    kind = fold(value["kind"])
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"has the unknown kind '{value['kind']}'. {nearest(kind, KINDS)}")
    return KINDS[kind].model_validate(value | {"kind": kind})


Evaluation = Annotated[Knn | Geometry | Classifier | Linear | Finetune, BeforeValidator(_by_kind)]
