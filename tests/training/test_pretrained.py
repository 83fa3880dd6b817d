"""timm's networks as backbones. The `test_` architectures are timm's own tiny ones."""

import argparse
import collections
import hashlib
import math
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from repro.errors import InputError
from repro.study.load import load_with_plugins
from repro.training import pretrained
from repro.training.catalog import build_method
from repro.training.layers import group_batch_norms
from repro.training.views import view_of
from tests.training.support import noise, registry, settings_for, trainer_for

timm = pytest.importorskip("timm")


def features(trainer):
    rows, views = np.arange(len(trainer.dataset.train.labels)), [view_of(trainer.method.options)]
    return torch.cat([own for (own,) in trainer.features(trainer.method.evaluated(), "train", rows, views)])


@torch.no_grad()
def timms_features(network, images):
    mean, std = (torch.tensor(network.pretrained_cfg[name]) for name in ("mean", "std"))
    return network.eval()(((torch.from_numpy(images) / 255 - mean) / std).permute(0, 3, 1, 2))


def built(backbone="timm/test_resnet", load_weights=True, **changes):
    settings = settings_for("simclr", backbone=backbone, **changes)
    return build_method(settings, 4, registry(), load_weights=load_weights)


@pytest.mark.parametrize("pipeline", ["fast", "reference"])
def test_a_published_networks_features_are_timms_own(pipeline):
    backbone, dataset = "timm/resnet18.a1_in1k", noise(64)
    try:
        path = pretrained.fetch(backbone, True)
    except InputError:
        pytest.skip("Hugging Face cannot be reached")
    # A batch this large takes the fast pipeline's Winograd convolutions.
    common = {"image_size": 64, "precision": "fp32", "batch_size": 36, "pipeline": pipeline}
    trainer = trainer_for("simclr", dataset=dataset, backbone=backbone, pretrained=True, **common)
    theirs = timm.create_model("resnet18.a1_in1k", num_classes=0, checkpoint_path=None)
    theirs.load_state_dict({k: v for k, v in safetensors.torch.load_file(path).items() if k[:3] != "fc."})
    expected = timms_features(theirs, dataset.train.images)
    torch.testing.assert_close(features(trainer), expected, rtol=1e-4, atol=1e-4)
    assert trainer.method.encoder.weights_digest == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("name", ["test_vit", "test_efficientnet", "test_convnext"])
def test_a_file_gives_timms_features_at_the_networks_own_width_and_normalisation(name, tmp_path):
    path, dataset = tmp_path / "weights.safetensors", noise()
    safetensors.torch.save_file(timm.create_model(name).state_dict(), path)
    size = {"img_size": 32} if name == "test_vit" else {}  # the file's position embedding is for 160 pixels
    theirs = timm.create_model(name, True, pretrained_cfg_overlay={"file": path}, num_classes=0, **size)
    trainer = trainer_for(
        "simclr", backbone=f"timm/{name}", weights=str(path), precision="fp32", image_size=32
    )
    expected = timms_features(theirs, dataset.train.images)
    torch.testing.assert_close(features(trainer), expected, rtol=1e-4, atol=1e-5)
    assert trainer.method.encoder.width == expected.shape[1] != 512
    assert trainer.method.encoder.weights_digest == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize(
    ("stated", "size", "std"),
    [
        ("", 160, 0.5),
        (", image_size: 32, pixel_std: [1, 1, 1]", 32, 1),
        (", pixel_std: [0.229, 0.224, 0.225]", 160, 0.229),  # which are the defaults
    ],
)
def test_a_network_has_its_own_size_and_normalisation_unless_others_are_stated(stated, size, std, tmp_path):
    text = (
        f"name: s\ndefaults: {{backbone: timm/test_vit, pretrained: true{stated}}}\nexperiments: {{a: {{}}}}"
    )
    (tmp_path / "study.yaml").write_text(text)
    plan, known = load_with_plugins(tmp_path / "study.yaml", (), False, [])
    used = pretrained.resolved(known.settings(plan.cells[0].settings))
    assert (used.image_size, used.pixel_std[0]) == (size, std)


@pytest.mark.parametrize("pipeline", ["fast", "reference"])
def test_a_transformer_trains_on_views_of_two_sizes(pipeline):
    trainer = trainer_for("dino", backbone="timm/test_vit", pipeline=pipeline)
    assert [view.size for view in trainer.views[0]] == [32, 32, 16, 16]
    assert math.isfinite(trainer.train_epoch(1, steps=1))


def test_an_ema_copy_starts_from_the_file_too(tmp_path):
    weights = timm.create_model("test_resnet").state_dict()
    torch.save(weights, tmp_path / "weights.pt")
    dino = trainer_for("dino", backbone="timm/test_resnet", weights=str(tmp_path / "weights.pt")).method
    assert torch.equal(dino.evaluated().backbone.conv1[0].weight, weights["conv1.0.weight"])


def test_grouping_batch_norms_keeps_the_activations_inside_them():
    encoder, images = built("timm/test_efficientnet").encoder.eval(), torch.randn(2, 3, 32, 32)
    expected, names = encoder(images), list(encoder.state_dict())
    group_batch_norms(encoder, 2)
    assert torch.equal(encoder.eval()(images), expected)
    assert list(encoder.state_dict()) == names


def under(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


def zeros(state):
    return {name: torch.zeros_like(tensor) for name, tensor in state.items()}


OTHER_STATE = {
    "arguments": argparse.Namespace(lr=0.1, out=Path("runs")),
    "best": np.float64(0.9),
    "random": np.random.get_state(),
    "history": collections.defaultdict(list, loss=[1.0]),
    "optimiser": {"state": {0: {"step": torch.ones(())}}},
}
SAVED = {
    "alone": lambda state: state,
    "with other state": lambda state: {"net": state} | OTHER_STATE,
    "with an average": lambda state: {"state_dict": state, "state_dict_ema": zeros(state)},
    "compiled": lambda state: {"model": under("_orig_mod.module.", state)},
    "with a projector": lambda state: under("backbone.", state) | {"projector.0.weight": torch.zeros(1)},
    "with a deeper head": lambda state: {k.replace("fc.", "fc.1."): v for k, v in state.items()},
}


@pytest.mark.parametrize("how", [*SAVED, "in the old format", "as safetensors"])
@pytest.mark.parametrize("backbone", ["timm/test_resnet", "tiny"])
def test_weights_load_as_people_save_them(how, backbone, tmp_path):
    path, expected = tmp_path / "weights.bin", built(backbone, seed=1).encoder.backbone.state_dict()
    state = expected | {"fc.weight": torch.zeros(7, 3)}
    if how == "as safetensors":
        safetensors.torch.save_file(state, path)
    else:
        torch.save(SAVED.get(how, dict)(state), path, _use_new_zipfile_serialization=how in SAVED)
    loaded = built(backbone, weights=str(path), image_size=32).encoder.backbone.state_dict()
    torch.testing.assert_close(loaded, expected)


def test_one_of_two_backbones_in_a_file_must_be_named(tmp_path):
    state, path = built("tiny", seed=1).encoder.backbone.state_dict(), tmp_path / "moco.pt"
    torch.save({"state_dict": under("key.", zeros(state)) | under("query.", state)}, path)
    with pytest.raises(InputError, match=r"'state_dict\.key' and 'state_dict\.query'.*weights_prefix"):
        built("tiny", weights=str(path), image_size=32)
    method = built("tiny", weights=str(path), image_size=32, weights_prefix="state_dict.query")
    torch.testing.assert_close(method.encoder.backbone.state_dict(), state)
    with pytest.raises(InputError, match="Set image_size"):
        built("tiny", weights=str(path))


def test_a_weights_file_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"state_dict": Trap()}, tmp_path / "weights.pt")
    with pytest.raises(InputError, match="does not hold a state_dict"):
        built(weights=str(tmp_path / "weights.pt"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda state: {k: v for k, v in state.items() if k != "bn1.bias"},
            "lacks 1 tensor, such as bn1.bias",
        ),
        (lambda state: state | {"layer1.1.conv1.weight": torch.zeros(1)}, "1 tensor too many"),
        (lambda state: state | {"bn1.bias": torch.zeros(1)}, "size mismatch for bn1.bias"),
        (
            lambda state: timm.create_model("test_vit").state_dict(),
            "does not hold weights of timm/test_resnet",
        ),
        (lambda state: list(state.values()), "does not hold a state_dict"),
    ],
)
def test_another_networks_weights_are_refused(spoil, message, tmp_path):
    torch.save(spoil(timm.create_model("test_resnet").state_dict()), tmp_path / "weights.pt")
    with pytest.raises(InputError, match=message):
        built(weights=str(tmp_path / "weights.pt"))


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs", b"PK\3\4", b"\x10\0\0\0\0\0\0\0{"])
def test_a_damaged_file_is_named(content, tmp_path):
    (tmp_path / "weights.pt").write_bytes(content)
    with pytest.raises(InputError, match=r"weights\.pt is damaged"):
        built(weights=str(tmp_path / "weights.pt"))


def test_a_network_is_rebuilt_without_its_weights(monkeypatch):
    monkeypatch.setattr(pretrained, "fetch", None)
    for source in ({"pretrained": True}, {"weights": "gone.pt", "image_size": 32, "pixel_mean": (0.5,) * 3}):
        method = built("timm/test_vit", load_weights=False, **source)
        assert (method.encoder.weights_digest, method.options.pixel_mean) == (None, (0.5, 0.5, 0.5))


@pytest.mark.parametrize(
    ("backbone", "changes", "message"),
    [
        ("timm/resnet_18", {}, "no model called 'resnet_18'. Did you mean 'resnet18'"),
        ("timm/resnet18.a1_in1", {}, "no weights 'a1_in1' for resnet18. Did you mean 'a1_in1k'"),
        ("timm/test_vit", {"image_size": 40}, "cannot take images of 40 pixels"),
        ("timm/resnet200", {"pretrained": True}, "no weights for timm/resnet200 on Hugging Face"),
        ("timm/test_resnet", {"weights": "gone.pt"}, "gone.pt cannot be read"),
    ],
)
def test_what_timm_cannot_give_is_named(backbone, changes, message):
    with pytest.raises(InputError, match=message):
        built(backbone, **changes)


def test_a_failed_download_says_what_to_do(monkeypatch):
    def refuse(*_):
        raise ConnectionError("No route.")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"could not be downloaded: No route\..*give it as `weights`"):
        built("timm/resnet18", pretrained=True)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match=r"pip install 'edge-ssl-repro\[timm\]'"):
        built()
