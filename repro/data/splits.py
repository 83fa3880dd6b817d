"""Which of some folders or files is each split, from what the study says or from their usual names."""

import re
from collections.abc import Collection

from repro.data.summary import some
from repro.errors import InputError
from repro.study.datasets import Folder

WORDS = {"train": "train(ing)?", "test": "test(ing)?", "validation": "val(id(ation)?)?|dev"}
NAME_THEM = "Name the splits in the study, as in {folder: PATH, train: NAME, test: NAME}."


def split_called(name: str) -> str | None:
    """The split that this is a usual name of.

    >>> split_called("Training_set"), split_called("test_tube")
    ('train', None)
    """
    suffix = "[-_ ]?(set|data|dataset|images|imgs)?"
    return next((s for s, word in WORDS.items() if re.fullmatch(f"({word}){suffix}", name.casefold())), None)


def declared(dataset: Folder) -> dict[str, str]:
    return dataset.model_dump(include=set(WORDS), exclude_none=True)


def by_usual_names(names: Collection[str], place: object) -> dict[str, str]:
    """Each split's name, among those of what has labels. With no test split, the validation one is that."""
    found: dict[str, str] = {}
    for name in names:
        if (split := split_called(name)) and found.setdefault(split, name) != name:
            raise InputError(f"In {place}, {some([found[split], name])} both name one split. {NAME_THEM}")
    if "test" not in found and "validation" in found:
        found["test"] = found.pop("validation")
    return found
