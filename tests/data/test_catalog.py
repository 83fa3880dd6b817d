import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_digits

from repro.data.catalog import TRAIN_IMAGES, find, load
from repro.errors import InputError
from tests.data.samples import pairs


def test_the_sizes_need_no_heavy_import():
    code = "import sys, repro.data.catalog; print({'numpy', 'PIL', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_digits_are_scikit_learns_with_a_fixed_fifth_held_out(tmp_path):
    digits, original = load("digits", tmp_path, 96), load_digits()
    assert digits.train.images.shape == (TRAIN_IMAGES["digits"], 32, 32, 3)
    assert (digits.train.images.dtype, digits.train.labels.dtype) == (np.uint8, np.int64)
    assert not digits.train.images.flags.writeable
    assert digits.digest == "6c20dbd02a1d544e8a2b8c71ca3fb1c190aae6b02b30a51c63e192863628110d"
    assert not pairs(digits.train) & pairs(digits.test)
    assert abs(np.bincount(digits.test.labels) - np.bincount(original.target) / 5).max() <= 0.5

    small = digits.test.images.reshape(-1, 8, 4, 8, 4, 3).mean((2, 4, 5)).reshape(-1, 64) * 16 / 255
    nearest = ((original.data**2).sum(1) - 2 * small @ original.data.T).argmin(1)
    np.testing.assert_array_equal(original.target[nearest], digits.test.labels)


def test_find_changes_nothing(tmp_path, cache_dir):
    assert [find(name, tmp_path / "data") for name in ("cifar10", "eurosat")] == [None, None]
    assert find("digits", tmp_path).is_file()
    assert not list(tmp_path.iterdir()) and not cache_dir.exists()


def test_an_unknown_name_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"'mnist'.*cifar10"):
        load("mnist", tmp_path, 32)
