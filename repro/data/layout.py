"""The class and the split of each image in a user's folder."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path, PurePath
from typing import NamedTuple

from repro.data import splits
from repro.data.label_file import read_labels
from repro.data.raw import NO_LABEL
from repro.data.splits import NAME_THEM, split_called
from repro.data.summary import some
from repro.data.tree import Tree, scan
from repro.errors import InputError
from repro.study.datasets import Folder

# Each pattern is matched against a folder's name in lower case.
UNLABELLED = re.compile(r"(un|non|not)[-_ ]?lab(el+(ed)?|led)|unannotated|unsupervised")
MASK = r"((seg|segmentation|binary)[-_ ]?)?(masks?|annotations?|segmentations?|ground[-_ ]?truth|gt|labels)"
MASK_FILE = re.compile(r"(.*)[-_ .](mask|segmentation|gt)([-_ ]?\d+)?", re.IGNORECASE)
IMAGES = r"images?|imgs?"
RARELY_A_CLASS = rf"{MASK}|(no|without)[-_ ]?labels?|(fold|split)[-_ ]?\d+"
EXPECTED = (
    "Expected CLASS/image.jpg, train/CLASS/image.jpg and test/CLASS/image.jpg, Parquet files, "
    "or a CSV file that the data set names as `labels`."
)
SAY_SO = "If the folders are classes, name the one that holds them, as in {folder: PATH, train: .}."

Labels = dict[str, str]  # the class of each image


class ImageFile(NamedTuple):
    path: str
    label: int
    split: str


@dataclass
class Layout:
    classes: tuple[str, ...] = ()
    images: list[ImageFile] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # paths, by reason
    test_place: str | None = None  # for the summary; None if the test images are to be held out
    tables: list[Path] = field(default_factory=list)  # the CSV or Parquet files that were read
    content: Callable[[str], Path | bytes] = Path  # of an image, by its path

    def below(self, folder: Tree) -> list[str]:
        """The images below a folder, but for masks."""
        images = list(folder.images)
        self.left_out["not images"] += folder.others
        for child in folder.children:
            if re.fullmatch(MASK, child.key) and (folder.images or len(folder.children) > 1):
                self.left_out["masks"].append(str(child.path))
            else:
                images += self.below(child)
        return images

    def add_unlabelled(self, images: Iterable[str]) -> None:
        self.images += [ImageFile(image, NO_LABEL, "unlabelled") for image in images]

    def add_labelled(self, by_split: Mapping[str, Labels], root: Path) -> None:
        """Number the classes in order of name. Between splits, a name may differ in case."""
        names = {split: _class_names(labels, root) for split, labels in by_split.items()}
        train = names["train"]
        if len(train) < 2:
            raise InputError(
                f"{root} has training images of only one class. {EXPECTED} "
                "To train with no labels, name the folder that holds the images."
            )
        numbers = {key: number for number, key in enumerate(sorted(train))}
        self.classes = tuple(train[key] for key in numbers)
        for split, own in names.items():
            if odd := own.keys() - train.keys() if split == "validation" else own.keys() ^ train.keys():
                raise InputError(
                    f"In {root}, the training and {split} images must be of the same classes, but only one "
                    f"split has {some([(train | own)[key] for key in sorted(odd)])}."
                )
            self.images += [
                ImageFile(im, numbers[name.casefold()], split) for im, name in by_split[split].items()
            ]


def _class_names(labels: Labels, root: Path) -> dict[str, str]:
    names: dict[str, str] = {}
    for name in dict.fromkeys(labels.values()):
        if (twin := names.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f"In {root}, the classes {twin} and {name} differ only in case. Merge or rename them."
            )
    return names


def layout(dataset: Folder, root: Path, unlabelled: Path | None = None) -> Layout:
    """Sort the files of `root`, and add all the images in `unlabelled`. Either may lie inside the other."""
    found = Layout()
    top = scan(root, skip=unlabelled and unlabelled.resolve())
    if not top.images and not top.children and (tables := _files(root, "*.parquet")):
        _add_parquet(tables, dataset, root, found)
    else:
        _add_files(top, dataset, found)
    if unlabelled:
        same = unlabelled.resolve() == root.resolve()
        pool = scan(unlabelled, skip=None if same else root.resolve())
        if not pool.images and not pool.children:
            raise InputError(f"{unlabelled} is named for its unlabelled images, but has no images.")
        if not same and not found.images:
            raise InputError(
                f"{root} has no labelled images. To train with none, name {unlabelled} as `folder` too."
            )
        _set_aside(pool, found)
        found.add_unlabelled(found.below(pool))
    if not found.images:
        raise InputError(f"{root} has no images. {EXPECTED}")
    return found


def _files(root: Path, pattern: str) -> list[Path]:
    """Those at any depth that match, and are not hidden."""
    found = (path for path in sorted(root.rglob(pattern)) if path.is_file())
    return [path for path in found if not any(part.startswith(".") for part in path.relative_to(root).parts)]


def _add_parquet(tables: list[Path], dataset: Folder, root: Path, found: Layout) -> None:
    from repro.data.parquet_images import ParquetImages

    rows = ParquetImages(tables, dataset)
    found.tables, found.content, named = tables, rows.content, rows.split_names(dataset, root)
    for part, images in rows.parts.items():
        if not named or part == named["train"] or UNLABELLED.search(part.casefold()):
            found.add_unlabelled(
                image for image in images if part not in named.values() or image not in rows.labels
            )
        elif part not in named.values():
            found.left_out["not a split with labels"].append(str(root / part))
    if named:
        found.test_place = f"the Parquet files of {named['test']}" if "test" in named else None
        found.add_labelled({s: _among(rows.parts[part], rows.labels) for s, part in named.items()}, root)


def _among(images: Iterable[str], labels: Labels) -> Labels:
    return {image: labels[image] for image in images if image in labels}


def _add_files(top: Tree, dataset: Folder, found: Layout) -> None:
    root, labels = top.path, Labels()
    if dataset.labels:
        found.tables, images = _files(root, dataset.labels), top.flatten()[0]
        for table in found.tables:
            labels |= read_labels(table, images, dataset)
        if not labels:
            raise InputError(f"{root} has no file {dataset.labels} with labels in it.")
    _set_aside(top, found)
    if not top.children and not labels and not dataset.train:
        if top.images and found.images:
            raise InputError(
                f"{root} has unlabelled images in a subfolder, and others in no class. {EXPECTED}"
            )
        found.add_unlabelled(found.below(top))
        return

    if dataset.train:
        # A split that lies inside another is taken out of it first.
        named = sorted(splits.declared(dataset).items(), key=lambda pair: -len(PurePath(pair[1]).parts))
        folders = {split: _take(top, name) for split, name in named}
    else:
        top = top if labels and top.images else _unwrapped(top, found)
        folders = _usual_splits(top, labels)
    if top not in folders.values():
        found.left_out["not a split with labels"] += [
            str(c.path) for c in top.children if c not in folders.values()
        ]
    if "test" in folders:
        found.test_place = f"the folder {folders['test'].path.relative_to(root)}"
    by_split = {}
    for split, folder in folders.items():
        if labels:
            images = found.below(folder)
            by_split[split] = _among(images, labels)
            found.left_out[f"not in {dataset.labels}"] += [image for image in images if image not in labels]
        else:
            by_split[split] = _by_folder(_unwrapped(folder, found), found, declared=bool(dataset.train))
    found.add_labelled(by_split, root)


def _take(top: Tree, name: str) -> Tree:
    """Remove from the tree the folder that the study names as a split."""
    parent, folder = None, top
    for part in PurePath(name).parts:
        parent, found = folder, [child for child in folder.children if part in (child.name, child.path.name)]
        if not found:
            raise InputError(f"{top.path / name} is named as a split, and is no folder of images.")
        folder = found[0]
    if parent:
        parent.children.remove(folder)
    return folder


def _unwrapped(folder: Tree, found: Layout) -> Tree:
    """Pass the levels that unzipping adds, noting what lies outside any class."""
    found.left_out["outside any class"] += folder.images
    found.left_out["not images"] += folder.others
    only = folder.children[0] if len(folder.children) == 1 else None
    return _unwrapped(only, found) if only and only.children else folder


def _usual_splits(top: Tree, labels: Labels) -> dict[str, Tree]:
    """The folder of each split. With none, `top` is that of the training images."""

    def has_labels(folder: Tree) -> bool:
        return bool(_among(folder.flatten()[0], labels)) if labels else len(_subfolders(folder)) > 1

    children = {child.path.name: child for child in top.children}
    named = splits.by_usual_names([name for name, child in children.items() if has_labels(child)], top.path)
    if "train" in named and "test" in named:
        return {split: children[name] for split, name in named.items()}
    if not labels:
        _refuse_splits_as_classes(top)
    elif "test" in named:
        raise InputError(f"{top.path} has {named['test']}, and no labelled train/ beside it. {NAME_THEM}")
    return {"train": top}


def _subfolders(folder: Tree) -> set[str]:
    if len(folder.children) == 1 and folder.children[0].children:
        return _subfolders(folder.children[0])
    return {child.key for child in folder.children}


def _splits_in_name(folder: Tree) -> set[str]:
    return set(filter(None, map(split_called, re.findall("[a-z]+", folder.key))))


def _refuse_splits_as_classes(top: Tree) -> None:
    all_named = len(top.children) > 1 and all(map(_splits_in_name, top.children))
    for child in top.children:
        if split_called(child.key) in ("test", "validation") and child.key != "dev":
            raise InputError(
                f"{child.path} has no class folders, or there is no train/ with any. "
                f"{EXPECTED} {NAME_THEM} {SAY_SO}"
            )
    for child in top.children:
        # Beside bus/ and car/, a train/ that holds images and no folders is a class.
        if (split_called(child.key) and child.children) or all_named:
            raise InputError(f"Cannot tell whether {child.path} is a class or a split. {NAME_THEM} {SAY_SO}")
        if sum(bool(split_called(inner.key)) for inner in child.children) > 1:
            raise InputError(f"{child.path} has splits inside what would be a class. {EXPECTED}")
    nested = [(child, _subfolders(child)) for child in top.children if child.children]
    for (one, inside), (other, its) in combinations(nested, 2):
        if len(inside & its) > 1:
            raise InputError(
                f"Cannot tell whether {one.name} and {other.name} in {top.path} are classes or splits, since "
                f"they have the same subfolders. {NAME_THEM} {SAY_SO}"
            )


def _by_folder(split: Tree, found: Layout, declared: bool) -> Labels:
    if not split.children:
        raise InputError(f"{split.path} has no class folders with images in them. {EXPECTED}")
    for child in split.children if not declared else ():
        if re.fullmatch(RARELY_A_CLASS, child.key):
            raise InputError(
                f"{child.path} has the name of a folder of masks, folds or unlabelled images. If it is "
                f"one, move it away. {SAY_SO}"
            )
    return {image: child.name for child in split.children for image in found.below(child)}


def _set_aside(folder: Tree, found: Layout, held_out: bool = False) -> None:
    """Take masks and unlabelled folders out of the tree, wherever they are."""
    if masks := _mask_files(folder.images):
        found.left_out["masks"] += sorted(masks)
        folder.images = [image for image in folder.images if image not in masks]
    kept = []
    for child in folder.children:
        # A folder that is alone only wraps the others, whatever its name.
        scored = held_out or (len(folder.children) > 1 and bool(_splits_in_name(child) - {"train"}))
        if _holds_masks(child, folder):
            found.left_out["masks"].append(str(child.path))
        elif UNLABELLED.search(child.key) and scored:
            found.left_out["test or validation images with no labels"].append(str(child.path))
        else:
            _set_aside(child, found, scored)
            if UNLABELLED.search(child.key):
                found.add_unlabelled(found.below(child))
            elif child.images or child.children:
                kept.append(child)
            else:
                folder.others += child.others
    folder.children = kept


def _mask_files(images: list[str]) -> set[str]:
    """The files that are named after another image, as scan_mask.png is after scan.jpg."""
    stems = {image: image.rpartition(".")[0] for image in images}
    known = set(stems.values())
    return {
        image for image, stem in stems.items() if (match := MASK_FILE.fullmatch(stem)) and match[1] in known
    }


def _holds_masks(folder: Tree, parent: Tree) -> bool:
    """Whether a folder is named for masks, and what they would be masks of lies beside it."""
    beside = [child.key for child in parent.children if child is not folder]
    if match := re.fullmatch(r"(.+)[-_ ](masks|annotations|segmentations|labels)", folder.key):
        return any(re.fullmatch(rf"{re.escape(match[1])}([-_ ]({IMAGES}))?", key) for key in beside)
    if not re.fullmatch(MASK, folder.key):
        return False
    return any(re.fullmatch(IMAGES, key) for key in beside) or bool(parent.images and not beside)
