"""How a study names its images: a built-in data set, a folder, or a repository on the Hugging Face hub."""

import os
import unicodedata
from pathlib import Path, PurePath
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from repro.study.values import Strict, fold, nearest

DATASETS = ("cifar10", "eurosat", "digits")

Text = Annotated[str, Field(min_length=1)]


class Folder(Strict):
    folder: Text
    """A folder of class subfolders, relative to the study file."""
    name: str | None = None
    """What tables call it. The folder's own name if left out."""
    unlabelled: Text | None = None
    """A folder of further images that have no labels, relative to the study file."""

    def within(self, study_folder: Path) -> Self:
        """With paths that no longer depend on where the study file is."""
        paths = self.model_dump(include={"folder", "unlabelled"}, exclude_none=True)
        full = {key: str(study_folder / os.path.expanduser(path)) for key, path in paths.items()}  # noqa: PTH111
        return self.model_copy(update=full)


def dataset_name(dataset: str | Folder) -> str:
    if isinstance(dataset, str):
        return dataset
    return unicodedata.normalize("NFC", dataset.name or PurePath(dataset.folder).name or "images")


def _known(value: Any) -> Any:
    if isinstance(value, dict | Folder):
        return Folder.model_validate(value)
    if fold(value) not in DATASETS:
        raise ValueError(f"is not a data set. {nearest(value, [*DATASETS, '{folder: PATH}'])}")
    return fold(value)


DatasetChoice = Annotated[str | Folder, BeforeValidator(_known)]
