"""From a folder of images to a model and its predictions, through the commands."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import onnx
import pytest
import safetensors.numpy
from PIL import Image

from repro.data import catalog
from repro.data.subsets import stratified_order
from repro.deploy.cost import inference_cost
from repro.deploy.export import export_model
from repro.deploy.parts import default_classifier
from repro.deploy.predict import Classifier, find_images
from repro.errors import InputError
from repro.store.attempts import WEIGHTS
from repro.store.cells import StoredCells
from repro.store.evaluations import evaluations_of
from repro.store.plans import open_plan
from repro.study.evaluations import Finetune
from repro.study.registry import load_registry
from repro.training.catalog import build_method
from tests.data.samples import deep_png
from tests.support import TINY, repro
from tests.tables.studies import repro as repro_here
from tests.training.support import settings_for

CLASSES = ["café", "two words", "z"]
STUDY = """
name: ship
defaults: {dataset: {folder: images}, backbone: tiny, image_size: 16, epochs: 2, batch_size: 8,
           unlabelled_ratio: 1, projector_hidden: 8, projector_dim: 8}
evaluations:
  vote: {kind: knn}
  head: {kind: classifier}
  probe: {kind: linear, labels_per_class: 5}
  tuned: {kind: finetune, labels_per_class: 5, epochs: 2}
experiments:
  main: {set: {method: ccssl}}
  bare: {set: {method: supervised, dataset: digits, max_images: 200}}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A finished study, whose classes overlap so that a wrong model would get other images wrong."""
    folder, rng = tmp_path_factory.mktemp("ship"), np.random.default_rng(0)
    for split, images in (("train", 16), ("val", 6), ("test", 40)):
        for channel, name in enumerate(CLASSES):
            (folder / "images" / split / name).mkdir(parents=True)
            for number in range(images):
                pixels = rng.integers(100, size=(20, 27, 3)) + rng.integers(90, size=3)
                pixels[..., channel] += 45
                Image.fromarray(pixels.astype(np.uint8)).save(folder / f"images/{split}/{name}/{number}.png")
    (folder / "study.yaml").write_text(STUDY)
    done = repro("run", "study.yaml", "--plugin", TINY, "--device=cpu", "--artifacts=runs", cwd=folder)
    assert done.returncode == 0, done.output
    return folder


def finished(folder, method):
    plan = open_plan(str(folder / "study.yaml"), folder / "runs", (), False, ())
    (cell,) = plan.select([f"method={method}"])
    return StoredCells(plan, folder / "runs").attempts[cell.id], cell, plan.digests


def export(folder, out, evaluation=None, method="ccssl", plugins=(TINY,), **changes):
    attempt, cell, digests = finished(folder, method)
    cell = cell.model_copy(update=changes)
    return export_model(attempt, cell, digests, out, evaluation, lambda: load_registry(plugins))


def scored(folder, name, method="ccssl", split="test"):
    rows = evaluations_of(*finished(folder, method))[name].metrics
    return {row["metric"]: row["value"] for row in rows if row["split"] == split}


@pytest.mark.parametrize("name", ["head", "probe", "tuned"])
def test_the_model_labels_files_as_its_evaluation_did(folder, name, tmp_path):
    (path,) = export(folder, tmp_path / "model.onnx", name)
    model, expected = Classifier(path), scored(folder, name)
    assert model.classes == CLASSES
    for label in CLASSES:
        found = [p.label for p in model.predict(list(map(str, (folder / "images/test" / label).iterdir())))]
        assert 100 * found.count(label) / len(found) == pytest.approx(expected[f"accuracy/{label}"])
    assert os.fsencode(sys.prefix) not in path.read_bytes()
    assert b"onnx_model.py" not in path.read_bytes()


def test_a_methods_own_classifier_needs_no_evaluation_and_scales_images_as_training_did(folder, tmp_path):
    model = Classifier(*export(folder, tmp_path / "model.onnx", method="supervised", evaluations={}))
    test = catalog.load("digits", tmp_path, 16).test
    assert model.side == test.images.shape[1] != 16
    rows = stratified_order(test.labels, seed=0)[:200]
    for row in rows:
        Image.fromarray(test.images[row]).save(tmp_path / f"{row}.png")
    found = [p.label for p in model.predict([str(tmp_path / f"{row}.png") for row in rows])]
    right = np.array(found) == test.labels[rows].astype(str)
    assert 100 * right.mean() == pytest.approx(scored(folder, "head", "supervised")["accuracy"])


def test_export_chooses_on_validation_and_predict_needs_no_torch(folder, tmp_path):
    model, options = tmp_path / "model.onnx", ["--plugin", TINY, "--artifacts=runs", "--only=method=ccssl"]
    done = repro("export", "study.yaml", *options, "--out", model, cwd=folder)
    names = ["head", "probe", "tuned"]
    best = max(names, key=lambda name: scored(folder, name, split="validation")["accuracy"])
    assert (done.returncode, done.stderr) == (0, f"The classifier is '{best}'.\n")

    (tmp_path / "broken.png").write_text("not an image")
    without_torch = "import sys; sys.modules['torch'] = None; from repro.cli.app import main; main()"
    images = [folder / "images/val", tmp_path / "broken.png"]
    command = [sys.executable, "-c", without_torch, "predict", model, *images, "--json"]
    done = subprocess.run([*command, "--meter-seconds=0.2"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "Cannot label" in done.stderr and "broken.png" in done.stderr
    answer = json.loads(done.stdout)
    assert [bool(p["label"]) for p in answer["predictions"]] == [True] * 18 + [False]
    assert answer["scores"]["accuracy"] == pytest.approx(scored(folder, best, split="validation")["accuracy"])
    assert answer["model"]["backbone"] == "tiny"
    cost = answer["cost"]
    assert cost["joules_per_image"] * cost["images"] == pytest.approx(cost["window"]["joules"])
    assert 0 < cost["latency_seconds"] <= cost["window"]["seconds"]


def test_a_classifier_that_cannot_be_computed_does_not_hold_up_the_others(folder):
    attempt, cell, digests = finished(folder, "ccssl")
    wild, probe = Finetune(lr=1e30), cell.evaluations["probe"]
    stored = evaluations_of(attempt, cell, digests)["tuned"]
    replace(stored, metrics=[], problem="its loss stopped being finite").save(attempt, wild)
    cell = cell.model_copy(update={"evaluations": {"wild": wild, "probe": probe}})
    assert default_classifier(attempt, cell, digests) == ("probe", probe)


@pytest.fixture
def brightest_channel(tmp_path):
    """A model of 12-bit images that names their brightest channel."""
    images = onnx.helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ["batch", 3, 1, 1])
    logits = onnx.helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 3])
    flatten = onnx.helper.make_node("Flatten", ["images"], ["logits"])
    graph = onnx.helper.make_graph([flatten], "brightest channel", [images], [logits])
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])
    onnx.helper.set_model_props(model, {"classes": '["r", "g", "b"]', "side": "1", "bit_depth": "12"})
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_a_deeper_image_than_the_model_knows_is_not_labelled_as_a_white_one(brightest_channel, tmp_path):
    green = np.full((4, 4, 3), (1000, 3000, 1000), np.uint16)
    for name, values in (("12.png", green), ("16.png", green << 4)):
        (tmp_path / name).write_bytes(deep_png(values))
    right, deeper = Classifier(brightest_channel).predict([f"{tmp_path}/{n}.png" for n in (12, 16)])
    assert (right.label, deeper.label) == ("g", None)
    assert "white beside images that use 12 bits" in deeper.problem


def test_predict_reads_a_pipe_and_names_what_it_leaves_out(brightest_channel, tmp_path, capsys):
    Image.new("RGB", (4, 4), "blue").save(tmp_path / "blue.png")
    source, sink = os.pipe()
    with os.fdopen(source, "rb"):
        with os.fdopen(sink, "wb") as pipe:
            Image.new("RGB", (4, 4), "red").save(pipe, "PNG")
        done = repro_here(capsys, "predict", brightest_channel, f"/dev/fd/{source}", "--format=json")
    assert (done.status, done.json()["predictions"][0]["label"], done.json()["cost"]) == (0, "r", None)
    with patch("repro.deploy.predict.log") as log:
        assert find_images([tmp_path]) == {str(tmp_path / "blue.png"): None}
    assert str(brightest_channel) in log.warning.call_args.args


def test_predict_lists_the_mistakes_in_class_folders(brightest_channel, tmp_path, capsys, caplog):
    caplog.set_level("INFO")
    for name, colour in {"R/day/a": "red", "R/b": "blue", "g/c": "green", "unsorted/d": "red"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), colour).save(tmp_path / f"{name}.png")
    done = repro_here(
        capsys, "predict", brightest_channel, tmp_path, "--format=markdown", "--meter-seconds=0"
    )
    mistakes = done.out.partition("Mistakes")[2]
    assert mistakes.count(".png") == 1 and "b.png | r | b |" in " ".join(mistakes.split())
    assert "3 images in class folders, the model has accuracy 66.67% (balanced 75.00%)" in caplog.text


def test_a_quantised_model_says_what_it_scores_itself(folder, tmp_path):
    attempt, cell, digests = finished(folder, "ccssl")
    path, registry = tmp_path / "model.onnx", lambda: load_registry([TINY])

    def load_data(cell, side):
        return catalog.load(cell.dataset(folder), tmp_path, side)

    export_model(attempt, cell, digests, path, "probe", registry, load_data)
    stored, model = onnx.load(path), Classifier(path)
    assert onnx.TensorProto.INT8 in {tensor.data_type for tensor in stored.graph.initializer}
    expected = find_images([folder / "images/test"], CLASSES)
    right = [one.label == expected[one.image] for one in model.predict(list(expected))]
    scores = json.loads(next(entry.value for entry in stored.metadata_props if entry.key == "scores"))
    assert model.about["int8"] and 50 < scores["test"]["accuracy"] == pytest.approx(100 * np.mean(right))


def test_a_knns_cost_is_its_backbones(folder):
    cost = inference_cost(*finished(folder, "ccssl"), "vote", lambda: load_registry([TINY]), seconds=0.05)
    assert cost.images > 1 and cost.joules_per_image == pytest.approx(cost.window.joules / cost.images)


def test_an_export_gives_another_cell_its_encoder_and_takes_an_earlier_ones_parts_away(folder, tmp_path):
    export(folder, tmp_path / "model.safetensors", "probe", method="supervised")
    path, adapter = export(folder, tmp_path / "model.safetensors")
    assert sorted(tmp_path.iterdir()) == [adapter, path]
    settings = settings_for("simclr", weights=str(path), seed=5)
    encoder = build_method(settings, 2, load_registry([TINY])).encoder
    stored = safetensors.numpy.load_file(finished(folder, "ccssl")[0].folder / WEIGHTS)
    np.testing.assert_equal({name: tensor.numpy() for name, tensor in encoder.state_dict().items()}, stored)
    adapter.unlink()
    with pytest.raises(InputError, match=r"needs the model\.adapter"):
        build_method(settings, 2, load_registry([TINY]))


def test_safetensors_hold_the_backbone_that_an_evaluation_scored(folder, tmp_path):
    plain, tuned = (export(folder, tmp_path / f"{name}.safetensors", name) for name in (None, "tuned"))
    assert [path.name for path in tuned] == [
        f"tuned{part}.safetensors" for part in ("", ".adapter", ".classifier")
    ]
    before, after = (safetensors.numpy.load_file(files[0]) for files in (plain, tuned))
    assert before.keys() == after.keys()
    assert not np.array_equal(before["0.weight"], after["0.weight"])


@pytest.mark.parametrize(
    ("out", "options", "why"),
    [
        ("model.pt", {}, "the extension names the format"),
        ("model", {}, "the extension names the format"),
        ("model.onnx", {"evaluation": "vote"}, "fits no classifier"),
        ("model.onnx", {"evaluation": "probes"}, "Did you mean 'probe'"),
        ("model.onnx", {"plugins": ()}, "--plugin"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_writes_nothing(folder, out, options, why, tmp_path):
    with pytest.raises(InputError, match=why):
        export(folder, tmp_path / out, **options)
    assert not list(tmp_path.iterdir())


def test_a_file_that_is_no_model_is_named(tmp_path):
    (tmp_path / "model.onnx").write_text("weights")
    with pytest.raises(InputError, match="is not a model that `repro export"):
        Classifier(tmp_path / "model.onnx")
