"""The ways to score a trained network, as a study declares them. They are no part of a cell's hash."""

import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from repro.study.settings import BatchSize, Folded, Letters, NonNegative, Positive, Share, Size
from repro.study.values import Strict, fold, nearest

FINAL = "final"
"""What the `metrics` view calls the numbers that a cell records itself. No evaluation may take this name."""

# Raise a number when that computation changes. What was stored with an earlier one is then stale, and
# `repro run` computes it again from the stored weights.
REVISIONS = {
    "knn": 1,
    "alignment": 1,
    "uniformity": 1,
    "vci": 2,  # 1 took bf16 features, whose rounding lowers it
    "class_geometry": 1,
    "classifier": 1,
    "linear": 1,
    "finetune": 2,  # 1 kept the probe's statistics fixed, which could wreck the network
}

WITHOUT_PROJECTOR = ("supervised",)
WITHOUT_CLASSIFIER = ("simclr", "moco", "simsiam", "barlow_twins", "byol", "supcon", "nnclr", "swav", "dino")


def _listed(value: Any) -> Any:
    values = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(one, bool) for one in values):
        raise ValueError("must not be true or false")
    return values


class Kind(Strict):
    """What all kinds of evaluation have in common."""

    computes: ClassVar[tuple[str, ...]]
    """Its keys in REVISIONS."""

    kind: str

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool):
            raise ValueError("must not be true or false")
        return value

    @property
    def key(self) -> str:
        """A file name that stands for all that it asks for. What the study calls it is no part of that."""
        asked = json.dumps(self.model_dump(mode="json", exclude_none=True), sort_keys=True)
        return f"{self.kind}-{hashlib.sha256(asked.encode()).hexdigest()[:12]}"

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


class Labelled(Kind):
    """An evaluation that fits a classifier to labelled training images."""

    labels_per_class: Size | None = None
    """The labels of each class that it may use. The cell's own if neither this nor label_fraction is set."""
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
    """Whose labels vote: the subset's, or the whole training set's. The cell's knn_bank if left out."""
    k: Size | None = None
    """Neighbours that vote, up to the size of the bank. The cell's knn_k if left out."""
    temperature: Positive | None = None
    """A vote weighs exp(similarity / temperature). The cell's knn_temperature if left out."""


class Geometry(Kind):
    """Alignment, uniformity, VCI and the geometry of the classes."""

    computes = ("alignment", "uniformity", "vci", "class_geometry")
    kind: Literal["geometry"] = "geometry"
    layer: Annotated[Literal["backbone", "projector"], Folded] = "backbone"
    """Whose output it describes."""
    images: Annotated[Literal["test", "subset", "train", "views"], Folded] = "test"
    """The test set, the cell's subset, the whole training set, or two augmented views of the subset."""

    @property
    def needs_heads(self) -> bool:
        return self.layer == "projector"

    def applies_to(self, settings: Mapping[str, Any]) -> bool:
        return not self.needs_heads or settings["method"] not in WITHOUT_PROJECTOR


class Classifier(Kind):
    """The accuracy of the classifier that the method trained itself."""

    computes = ("classifier",)
    kind: Literal["classifier"] = "classifier"

    @property
    def needs_heads(self) -> bool:
        return True

    def applies_to(self, settings: Mapping[str, Any]) -> bool:
        return settings["method"] not in WITHOUT_CLASSIFIER


class Linear(Labelled):
    """Logistic regression on the frozen backbone's standardised features."""

    computes = ("linear",)
    kind: Literal["linear"] = "linear"
    penalty: Annotated[tuple[Positive, ...], BeforeValidator(_listed), Field(min_length=1)] = (1.0,)
    """The weight of the L2 penalty, which is scikit-learn's 1 / C. Of several, validation chooses one."""


class Finetune(Labelled):
    """Supervised training of the whole backbone, from a linear probe's classifier."""

    computes = ("linear", "finetune")
    kind: Literal["finetune"] = "finetune"
    epochs: Size = 20
    """Passes over the labelled images. The last one's network is scored."""
    lr: Positive = 3e-4
    """AdamW's first learning rate, which falls on a cosine."""
    weight_decay: NonNegative = 0.01
    """AdamW's weight decay."""
    batch_size: BatchSize = 32
    """Images a step, up to the number of labelled ones."""
    transforms: Letters = "ae"
    """The augmentation, in the letters of the setting of that name."""
    crop_min_area: Share = 0.5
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
