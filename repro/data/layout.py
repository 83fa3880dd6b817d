"""The class and the split of each image in a user's folder, from the names of its subfolders."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from repro.data.raw import NO_LABEL
from repro.data.summary import some
from repro.data.tree import Tree, scan
from repro.english import listed
from repro.errors import InputError

# Each pattern is matched against a folder's name in lower case.
SPLIT_WORDS = {"train": "train(ing)?", "test": "test(ing)?", "validation": "val(id(ation)?)?"}
# These name a split only where no folder has its usual word, since a class could have one of them.
RARER_WORDS = {"train": "labell?ed", "test": "tests", "validation": "dev|eval(uation)?"}
# How other names for a training split and for a held-out one begin, in a few languages.
TRAINING_HINT = r"tr$|trn|train|trein|learn|lern|fit|apprenti|entra[iî]n|entren|addestr|训练|学習|학습|обуч"
HELD_OUT_HINT = r"te$|tst|test|val|dev|eval|h[oe]ld|check|essai|prueba|prova|测试|验证|テスト|테스트|тест"
SUFFIX = "(set|data|dataset|images|imgs)"
UNLABELLED = re.compile(
    r"(?<![a-z])(train(ing)?)?((un|non|not)[-_ ]?lab(el+(ed)?|led)|unannotated|unsupervised)"
    rf"(train(ing)?)?{SUFFIX}?(?![a-z])"
)
MASK = r"((seg|segmentation|binary)[-_ ]?)?(masks?|annotations?|segmentations?|ground[-_ ]?truth|gt|labels)"
MASK_FILE = re.compile(r"(.*)[-_ .](mask|segmentation|gt)([-_ ]?\d+)?", re.IGNORECASE)
IMAGES = r"images?|imgs?"
NEVER_A_CLASS = rf"{MASK}|(no|without)[-_ ]?labels?|(fold|split)[-_ ]?\d+"
EXPECTED = "Expected CLASS/image.jpg, or train/CLASS/image.jpg and test/CLASS/image.jpg."


class ImageFile(NamedTuple):
    path: str
    label: int
    split: str


@dataclass
class Layout:
    classes: tuple[str, ...] = ()
    images: list[ImageFile] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # paths, by reason
    test_folder: Path | None = None
    same_subfolders: bool = False  # every class has them, as splits would

    def add(self, folder: Tree, label: int, split: str) -> None:
        """Take all that is below the folder, but for masks."""
        self.images += [ImageFile(image, label, split) for image in folder.images]
        self.left_out["not images"] += folder.others
        for child in folder.children:
            if re.fullmatch(MASK, child.key) and (folder.images or len(folder.children) > 1):
                self.left_out["masks"].append(str(child.path))
            else:
                self.add(child, label, split)


def layout(root: Path, unlabelled: Path | None = None) -> Layout:
    """Sort the files of `root`, and add all the images in `unlabelled`. Either may lie inside the other."""
    found = Layout()
    top = scan(root, skip=unlabelled and unlabelled.resolve())
    _set_aside(top, found)
    if top.children:
        _add_labelled(top, found)
    elif top.images and found.images:
        raise InputError(f"{root} has unlabelled images in a subfolder, and others in no class. {EXPECTED}")
    else:
        found.add(top, NO_LABEL, "unlabelled")

    if unlabelled:
        same = unlabelled.resolve() == root.resolve()
        pool = scan(unlabelled, skip=None if same else root.resolve())
        if not pool.images and not pool.children:
            raise InputError(f"{unlabelled} is named for its unlabelled images, but has no images.")
        if not same and not top.images and not top.children:
            raise InputError(
                f"{root} has no labelled images. To train with none, name {unlabelled} as `folder` too."
            )
        _set_aside(pool, found)
        found.add(pool, NO_LABEL, "unlabelled")
    if not found.images:
        raise InputError(f"{root} has no images. {EXPECTED}")
    return found


def _set_aside(folder: Tree, found: Layout, held_out: bool = False) -> None:
    """Take masks and unlabelled folders out of the tree, wherever they are."""
    if masks := _mask_files(folder.images):
        found.left_out["masks"] += sorted(masks)
        folder.images = [image for image in folder.images if image not in masks]
    kept = []
    for child in folder.children:
        # A folder that is alone only wraps the others, whatever its name.
        scored = held_out or (len(folder.children) > 1 and bool(_splits_named(child) - {"train"}))
        if _holds_masks(child, folder):
            found.left_out["masks"].append(str(child.path))
        elif UNLABELLED.search(child.key) and scored:
            found.left_out["test or validation images with no labels"].append(str(child.path))
        else:
            _set_aside(child, found, scored)
            if UNLABELLED.search(child.key):
                found.add(child, NO_LABEL, "unlabelled")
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


def _add_labelled(top: Tree, found: Layout) -> None:
    def unwrap(folder: Tree) -> Tree:
        """Pass the levels that unzipping adds, noting what lies outside any class."""
        found.left_out["outside any class"] += folder.images
        found.left_out["not images"] += folder.others
        only = folder.children[0] if len(folder.children) == 1 else None
        return unwrap(only) if only and only.children else folder

    top = unwrap(top)
    folders = _split_folders(top)
    if folders:
        unused = [str(child.path) for child in top.children if child not in folders.values()]
        found.left_out["not a split with class folders"] += unused
        found.test_folder = folders["test"].path
        folders = {split: unwrap(folder) for split, folder in folders.items()}
    else:
        _refuse_splits_as_classes(top)
        found.same_subfolders = _have_same_subfolders(top)
        folders = {"train": top}

    classes = {split: _classes(folder) for split, folder in folders.items()}
    train = classes["train"]
    if len(train) < 2:
        (only,) = train.values()
        raise InputError(
            f"{folders['train'].path} has images of only one class. {EXPECTED} "
            f"To train with no labels, name {only[0].path} itself."
        )
    keys = sorted(train)
    found.classes = tuple(train[key][0].name for key in keys)
    for split, own in classes.items():
        odd = own.keys() - train.keys() if split == "validation" else own.keys() ^ train.keys()
        if odd:
            raise InputError(
                f"{folders['train'].path} and {folders[split].path} must have images of the same classes, "
                f"but only one has {some([str((train | own)[key][0].path) for key in sorted(odd)])}. "
                "Rename, fill or remove those folders."
            )
        for label, key in enumerate(keys):
            for folder in own.get(key, ()):
                found.add(folder, label, split)


def _splits_named(folder: Tree, rarer: bool = False) -> set[str]:
    """The splits that a word of the folder's name stands for."""
    words = re.findall("[a-z]+", folder.key)
    patterns = SPLIT_WORDS
    if rarer:
        patterns = {split: f"({word}){SUFFIX}|{RARER_WORDS[split]}" for split, word in SPLIT_WORDS.items()}
    return {split for split, pattern in patterns.items() for word in words if re.fullmatch(pattern, word)}


def _split_folders(top: Tree) -> dict[str, Tree]:
    """The folder of each split, or nothing if `top` holds classes."""
    named = {
        split: [child for child in top.children if split in _splits_named(child)]
        or [child for child in top.children if child.children and _splits_named(child, rarer=True) == {split}]
        for split in SPLIT_WORDS
    }
    train, test, validation = named.values()
    # seg_train/ and seg_test/ are splits; bullet_train/ and test_tube/, among other classes, are not.
    alone = sum(map(len, named.values())) >= len(top.children)
    if not train or not (test or validation):
        return {}
    if not alone and not any(folder.children for folder in train + (test or validation)):
        return {}

    validation = [folder for folder in validation if folder not in train + test]
    if labelled := [folder for folder in validation if _has_classes(folder)]:
        test = [folder for folder in test if _has_classes(folder)]
    if not test:
        test, labelled = labelled or named["validation"], []
    if len(train + test) > 2 or train == test:
        paths = [str(folder.path) for folder in train + test]
        raise InputError(f"Cannot tell which two of {some(paths)} to train and test on. {EXPECTED}")
    if _has_classes(train[0]) and not _has_classes(test[0]):
        raise InputError(
            f"{test[0].path} has no class folders, or only one, so it cannot be scored. Sort it into "
            f"classes, or move it away to have a fifth of {train[0].path} held out."
        )
    folders = {"train": train[0], "test": test[0]}
    if len(labelled) == 1:
        folders["validation"] = labelled[0]
    return folders


def _has_classes(split: Tree) -> bool:
    return len(split.children) > 1 or any(map(_has_classes, split.children))


def _refuse_splits_as_classes(top: Tree) -> None:
    for child in top.children:
        # Beside bus/ and car/, a train/ that holds images and no folders is a class.
        if _is_split(child) and (child.children or child.key != "train"):
            raise InputError(
                f"Cannot tell whether {child.path} is a class or a split. Rename it if a class. {EXPECTED}"
            )
        if sum(map(_is_split, child.children)) > 1:
            raise InputError(f"{child.path} has splits inside what would be a class. {EXPECTED}")
    hints = TRAINING_HINT, HELD_OUT_HINT
    hinted = all(any(re.match(hint, child.key) for child in top.children) for hint in hints)
    if hinted and _have_same_subfolders(top):
        raise InputError(
            f"Cannot tell whether {listed(child.name for child in top.children)} in {top.path} are classes "
            "or splits, since each has the same subfolders. If they are splits, name them train, val and "
            f"test. If they are classes, move them into {top.path / 'train'}."
        )


def _have_same_subfolders(top: Tree) -> bool:
    """Whether its two or three folders hold only the same subfolders, and it is no split itself."""
    inside = {frozenset(folder.key for folder in child.children) for child in top.children}
    alike = len(inside) == 1 and all(len(child.children) > 1 and not child.images for child in top.children)
    return alike and len(top.children) in (2, 3) and not _is_split(top)


def _is_split(folder: Tree) -> bool:
    return any(re.fullmatch(f"({word})[-_ ]?{SUFFIX}?", folder.key) for word in SPLIT_WORDS.values())


def _classes(split: Tree) -> dict[str, list[Tree]]:
    if not split.children:
        raise InputError(
            f"{split.path} has no class folders with images in them. {EXPECTED} "
            "To train with no labels, name that folder itself."
        )
    classes: dict[str, list[Tree]] = {}
    for child in split.children:
        if re.fullmatch(NEVER_A_CLASS, child.key) and not _has_opposite(child, split):
            raise InputError(
                f"{child.path} has the name of a folder of masks, folds or unlabelled images. Move it away "
                f"or, if it is a class, rename it, as to {child.name}_class."
            )
        twins = classes.setdefault(child.key, [])
        if twins and twins[0].name != child.name:
            raise InputError(f"{twins[0].path} and {child.path} differ only in case. Merge or rename them.")
        twins.append(child)
    return classes


def _has_opposite(folder: Tree, parent: Tree) -> bool:
    """Beside no_mask/, mask/ is a class, and so is no_label/ beside label/."""
    negation, word = r"(no|non|not|without|un)[-_ ]?", folder.key.removesuffix("s")
    opposite = rf"{negation}{re.escape(word)}.*"
    if negated := re.match(negation, word):
        opposite = rf"(with[-_ ]?)?{re.escape(word[negated.end() :])}"
    return any(re.fullmatch(opposite, other.key) for other in parent.children)
