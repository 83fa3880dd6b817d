"""Labels in CSV and Parquet files give the data set that class folders would."""

import hashlib
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from repro.data.catalog import folder_digests, load
from repro.errors import InputError
from repro.study.datasets import Folder
from tests.data.samples import assert_same, fill, folder, load_folder, noise, png, put

pytestmark = pytest.mark.usefixtures("cache_dir")

SEEDS = {"train": range(6), "test": range(6, 9)}
NAMES = ["dog", "café"]  # an image's class is that of its seed's parity


@pytest.fixture
def expected(tmp_path_factory):
    root = tmp_path_factory.mktemp("folders")
    for split, seeds in SEEDS.items():
        for seed in seeds:
            fill(root, {f"{split}/{NAMES[seed % 2]}": [seed]})
    return load_folder(root)


def labels(header, row, seeds):
    lines = [header, *(row.format(n=n, name=NAMES[n % 2], even=1 - n % 2, odd=n % 2) for n in seeds)]
    return "\r\n".join([*lines, "", ""]).encode()


@pytest.mark.parametrize(
    ("header", "row", "named"),
    [
        ("filename, dog, café", "{n}.png, {even}, {odd}", {}),
        ("\ufeffid;breed", "{n};{name} ", {}),
        (",file_name,camera,Label", "0,./{n}.png,left,{name}", {}),
        ("kind,size,file", '"{name}",3,{n}.png', {"image_column": "file", "label_column": "kind"}),
    ],
)
def test_each_split_may_have_a_csv_file(tmp_path, expected, header, row, named):
    for split, seeds in SEEDS.items():
        put(fill(tmp_path, {split: seeds}) / split / "_classes.csv", labels(header, row, seeds))
    assert_same(load_folder(tmp_path, labels="_classes.csv", **named), expected)
    with pytest.raises(InputError, match="CSV file"):
        load_folder(tmp_path)


def test_one_csv_file_may_label_some_images_and_an_edit_changes_the_digest(tmp_path):
    fill(tmp_path, {"train": range(7), "test": [20]})
    table = put(tmp_path / "train.csv", labels("id,label", "train\\{n}.png,{name}", range(6)))
    data = load_folder(tmp_path, labels="train.csv")
    assert (len(data.train.labels), len(data.test.labels)) == (4, 2)
    assert data.summary[-1] == "Left out as not in train.csv: test/20.png, train/6.png."
    table.write_bytes(table.read_bytes().replace(b"0.png,dog", "0.png,café".encode()))
    assert folder_digests(folder(tmp_path, labels="train.csv")).dataset != data.digest


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "needs a header"),
        (b"a/0.png,dog\na/1.png,cat", "Add a header"),
        (b"image,label\n9.png,dog", "csv:2: '9.png' names no image"),
        (b"image,label\n0.png,dog", r"names .*a/0\.png, .*b/0\.png"),
        (b"image,label\n1.png,dog\n1.png,cat", "both dog and cat"),
        (b"image,dog,cat\n1.png,1,1", "both dog and cat"),
        (b"image,genus,species\n1.png,a,b", "genus, species. Name one"),
        (b"image,label\n1.png,caf\xe9", "UTF-8"),
    ],
)
def test_an_unclear_csv_file_is_refused(tmp_path, content, message):
    put(fill(tmp_path, {"a": [0, 1], "b": [0]}) / "labels.csv", content)
    with pytest.raises(InputError, match=message):
        load_folder(tmp_path, labels="labels.csv")


def test_labelled_test_images_are_never_taken_for_training_ones(tmp_path):
    put(
        fill(tmp_path, {"photos": range(4), "test": [4, 5]}) / "a.csv", labels("id,y", "{n},{name}", range(6))
    )
    with pytest.raises(InputError, match="no labelled train/"):
        load_folder(tmp_path, labels="a.csv")
    assert len(load_folder(tmp_path, labels="a.csv", train="photos", test="test").train.labels) == 4


def parquet(seeds, label=lambda seed: seed % 2):
    images = [{"bytes": png(noise(seed)), "path": None} for seed in seeds]
    table = pa.table({"img": images, "fine": list(map(label, seeds)), "coarse": [0] * len(images)})
    about = {"info": {"features": {"fine": {"names": NAMES, "_type": "ClassLabel"}}}}
    file = pa.BufferOutputStream()
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(about)}), file, row_group_size=2)
    return file.getvalue().to_pybytes()


FILES = {
    "data/train-00000-of-00002.parquet": parquet(range(3)),
    "data/train-00001-of-00002.parquet": parquet(range(3, 6)),
    "data/test-00000-of-00001.parquet": parquet(SEEDS["test"]),
}


def test_parquet_files_hold_a_data_set(tmp_path, expected):
    for name, content in FILES.items():
        put(tmp_path / name, content)
    assert_same(load_folder(tmp_path, label_column="fine"), expected)
    with pytest.raises(InputError, match=r"fine, coarse\. Name one as the data set's label_column"):
        load_folder(tmp_path)

    (tmp_path / "data/test-00000-of-00001.parquet").rename(tmp_path / "data/validation.parquet")
    put(tmp_path / "data/test/0000.parquet", parquet([20], lambda _: -1))
    put(tmp_path / "data/unlabeled.parquet", parquet([30, 31], lambda _: -1))
    data = load_folder(tmp_path, label_column="fine")
    assert (data.test.images == expected.test.images).all() and len(data.unlabelled) == 2
    put(tmp_path / "data/unlabeled.parquet", b"PAR1")
    with pytest.raises(InputError, match=r"Cannot read the Parquet file .*unlabeled"):
        load_folder(tmp_path, label_column="fine")


def test_a_data_set_on_the_hub_is_downloaded_once_and_whole(tmp_path, expected, server, monkeypatch):
    pytest.importorskip("huggingface_hub")
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    commit, files = hashlib.sha1(b"").hexdigest(), FILES | {"other/train.parquet": b""}
    about = {"id": "lab/pets", "sha": commit, "siblings": [{"rfilename": name} for name in files]}
    server.offer("/api/datasets/lab/pets", json.dumps(about).encode())
    *first, last = (
        (f"/datasets/lab/pets/resolve/{commit}/{name}", content) for name, content in FILES.items()
    )
    server.missing, server.headers = 404, {"X-Repo-Commit": commit}
    dataset = Folder(hub="lab/pets/data", label_column="fine")
    for path, content in first:
        server.offer(path, content)
    with pytest.raises(InputError, match=r"could not be downloaded.*lab--pets--data"):
        load(dataset, tmp_path, 8)
    server.offer(*last)
    assert_same(load(dataset, tmp_path, 8), expected)
    server.requests.clear()
    assert_same(load(dataset, tmp_path, 8), expected)
    assert not server.requests
