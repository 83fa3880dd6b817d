"""How a study names its images: a built-in data set, a folder, or a repository on the Hugging Face hub."""

import os
import re
import unicodedata
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from repro.study.values import Strict, fold, nearest

DATASETS = ("cifar10", "eurosat", "digits")


def _repository(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)+(@\w[\w./-]*)?", name):
        raise ValueError("must be OWNER/NAME, as in uoft-cs/cifar100")
    return name


def _inside(name: str) -> str:
    if PurePath(name).is_absolute() or ".." in PurePath(name).parts:
        raise ValueError("must lie inside the data set's folder")
    return name


Text = Annotated[str, Field(min_length=1)]
Inside = Annotated[Text, AfterValidator(_inside)]


class Folder(Strict):
    """Images that are not built in."""

    folder: Text | None = None
    """A folder of images or of Parquet files, relative to the study file."""
    hub: Annotated[str, AfterValidator(_repository)] | None = None
    """Parquet files on the Hugging Face hub, in place of `folder`: OWNER/NAME[/SUBFOLDER][@REVISION]."""
    name: str | None = None
    """What tables call the data set. If left out, it is the folder's or the repository's own name."""
    unlabelled: Text | None = None
    """A folder of further images that have no labels, relative to the study file."""
    train: Inside | None = None
    """The subfolder or the Parquet split of the training images. With it, no split is found by its name. `.`
    says that the folder's own subfolders are the classes."""
    test: Inside | None = None
    """The subfolder or the Parquet split of the test images. If `train` is named without it, a fifth of each
    class is held out."""
    validation: Inside | None = None
    """The subfolder or the Parquet split of the validation images."""
    labels: Inside | None = None
    """The name of the CSV files, at any depth in the folder, that give the labels in place of subfolders."""
    image_column: Text | None = None
    """The CSV or Parquet column of the images. If left out, it is a CSV file's first column."""
    label_column: Text | None = None
    """The CSV or Parquet column of the labels. It is needed if there are several other columns and none is
    called `label`."""
    fourth_channel: Annotated[Literal["opacity", "band"] | None, BeforeValidator(fold)] = None
    """What the images' fourth channel is. With `opacity` they are laid over white. With `band`, as for
    infrared, the channel is dropped."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.folder) == bool(self.hub):
            raise ValueError("needs one of `folder` and `hub`")
        splits = [PurePath(name) for name in (self.train, self.test, self.validation) if name]
        if splits and not self.train:
            raise ValueError("names a split, and so must name `train` too")
        if len(set(splits)) < len(splits):
            raise ValueError("names one folder as two splits")
        return self

    def within(self, study_folder: Path) -> Self:
        """With paths that no longer depend on where the study file is."""
        paths = self.model_dump(include={"folder", "unlabelled"}, exclude_none=True)
        full = {key: str(study_folder / os.path.expanduser(path)) for key, path in paths.items()}  # noqa: PTH111
        return self.model_copy(update=full)


def dataset_name(dataset: str | Folder) -> str:
    if isinstance(dataset, str):
        return dataset
    own = re.split("[/@]", dataset.hub)[1] if dataset.hub else PurePath(str(dataset.folder)).name
    return unicodedata.normalize("NFC", dataset.name or own or "images")


def _known(value: Any) -> Any:
    if isinstance(value, dict | Folder):
        return Folder.model_validate(value)
    if fold(value) not in DATASETS:
        raise ValueError(
            f"is not a data set. {nearest(value, [*DATASETS, '{folder: PATH}', '{hub: OWNER/NAME}'])}"
        )
    return fold(value)


DatasetChoice = Annotated[str | Folder, BeforeValidator(_known)]
