"""The batched views against torchvision and PIL. Differences are in grey levels, 0 to 255."""

import pickle
import random
from itertools import product

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from torchvision import transforms
from torchvision.transforms import RandomResizedCrop, v2
from torchvision.transforms import functional as TF

from repro.errors import InputError
from repro.training.augment import batched, stage
from repro.training.augment.batched import BatchedView
from repro.training.augment.colour import ORDERS
from repro.training.augment.pil import OPERATIONS, operate, pil_transform
from repro.training.augment.randaugment import SETTINGS
from repro.training.augment.recipe import (
    Blur,
    Cutout,
    Flip,
    Grey,
    Jitter,
    PadCrop,
    QuarterTurns,
    RandAugment,
    ResizedCrop,
    Solarise,
    VerticalFlip,
    View,
)

JITTER = Jitter(0.8, 0.4, 0.3, 0.2, 0.1)
OPS = (
    ResizedCrop(0.08),
    Flip(),
    VerticalFlip(),
    QuarterTurns(),
    PadCrop(4),
    JITTER,
    Grey(0.2),
    Blur(0.5, 1, 1),
    Blur(0.3, 0.1, 2),
    Solarise(0.2),
    RandAugment(),
    Cutout(16),
)
EVERYTHING = View(32, OPS, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def in_levels(*ops, size=32):
    return View(size, ops, (0.0,) * 3, (1 / 255,) * 3)


def pictures(count, size=32):
    """Smooth colours with noise, each channel with its own range."""
    smooth = torch.nn.functional.interpolate(torch.rand(count, 3, 4, 4), size, mode="bicubic")
    noisy = smooth + 0.1 * torch.randn(count, 3, size, size)
    ranged = 0.3 * torch.rand(count, 3, 1, 1) + noisy * (0.3 + 0.7 * torch.rand(count, 3, 1, 1))
    return (255 * ranged).clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous()


def differences(view, images, uniforms, expected):
    """Batched minus `expected(PIL image, row number)`."""
    got = BatchedView(view, images.shape[1])(images, uniforms).round()
    wanted = [expected(Image.fromarray(image.numpy()), row) for row, image in enumerate(images)]
    return got - torch.stack([TF.pil_to_tensor(image) for image in wanted])


def assert_within(difference, largest, mean):
    assert difference.abs().max() <= largest
    assert difference.abs().mean() <= mean


def assert_same_distribution(first, second):
    """Two-sample Kolmogorov-Smirnov on each column, at a level of 1e-5."""
    for column, (a, b) in enumerate(zip(first.T.contiguous(), second.T.contiguous(), strict=True)):
        points = torch.cat([a, b])
        below = [torch.searchsorted(x.sort().values, points, right=True) / len(x) for x in (a, b)]
        assert (below[0] - below[1]).abs().max() < 2.47 * (1 / len(a) + 1 / len(b)) ** 0.5, column


@pytest.mark.parametrize(("source", "size"), [(32, 32), (64, 32), (8, 32), (50, 24)])
def test_resized_crop_matches_torchvision(source, size):
    view = in_levels(ResizedCrop(0.08), size=size)
    crop = BatchedView(view, source).stages[0]
    uniforms = torch.rand(64, crop.draws)
    boxes = torch.cat(crop.boxes(uniforms), dim=1).long().tolist()
    difference = differences(
        view, pictures(64, source), uniforms, lambda image, i: TF.resized_crop(image, *boxes[i], [size, size])
    )
    # In each of the two passes, a sum that ends in exactly .5 may round either way.
    assert_within(difference, 2, 0.05)
    assert difference.mean().abs() < 0.02


@pytest.mark.parametrize("area", [(0.08, 1), (0.05, 0.4), (0.97, 1)])  # at 0.97 all ten attempts often fail
def test_crop_boxes_are_distributed_as_torchvisions(area):
    crop = BatchedView(in_levels(ResizedCrop(*area)), 32).stages[0]
    ours = torch.cat(crop.boxes(torch.rand(50_000, crop.draws)), dim=1)
    image = Image.new("RGB", (32, 32))
    theirs = torch.tensor([RandomResizedCrop.get_params(image, area, (3 / 4, 4 / 3)) for _ in range(4000)])

    def measures(boxes):
        top, left, height, width = boxes.float().T
        return torch.stack(
            [top, left, height, width, height * width, height / width, top + height, top - left], 1
        )

    assert_same_distribution(measures(ours), measures(theirs))


@pytest.mark.parametrize("source", [8, 32, 45, 64])
def test_a_view_without_operations_resizes_and_normalises(source):
    view = View(32, (), EVERYTHING.mean, EVERYTHING.std)
    images = pictures(8, source)
    got = BatchedView(view, source)(images, torch.empty(8, 0))
    wanted = torch.stack([pil_transform(view)(Image.fromarray(image.numpy())) for image in images])
    assert got.is_contiguous(memory_format=torch.channels_last)
    levels = (got - wanted) * 255 * torch.tensor(view.std).view(3, 1, 1)
    assert_within(levels, 1e-3 if source == 32 else 2.001, 0.02)


@pytest.mark.parametrize(
    ("op", "p", "change"),
    [
        (Flip(), 0.5, TF.hflip),
        (VerticalFlip(), 0.5, TF.vflip),
        (Grey(0.3), 0.3, lambda image: TF.to_grayscale(image, 3)),
        (Solarise(0.7), 0.7, ImageOps.solarize),
    ],
)
def test_switches_match_exactly(op, p, change):
    uniforms = torch.rand(32, 1)
    difference = differences(
        in_levels(op), pictures(32), uniforms, lambda image, i: change(image) if uniforms[i] < p else image
    )
    assert_within(difference, 0, 0)


def test_quarter_turns_match_exactly():
    uniforms = torch.tensor([[0.0], [0.3], [0.6], [0.99]])
    view = in_levels(QuarterTurns())
    assert_within(differences(view, pictures(4), uniforms, lambda image, i: image.rotate(90 * i)), 0, 0)


@pytest.mark.parametrize(
    "ops",
    [
        (v2.RandomRotation(30), Flip()),
        (transforms.AutoAugment(), transforms.RandomErasing(p=1)),
        (transforms.Grayscale(), transforms.ToTensor()),
        (v2.ToImage(), v2.GaussianNoise()),
    ],
    ids=lambda ops: type(ops[0]).__name__,
)
def test_torchvisions_transforms_run_in_the_reference_pipeline_and_the_fast_one_names_them(ops):
    image = Image.fromarray(pictures(1)[0].numpy())
    plain, changed = (pil_transform(in_levels(*own))(image) for own in ((), ops))
    assert changed.shape == plain.shape and not torch.equal(changed, plain)
    assert changed.mean() == pytest.approx(plain.mean(), rel=0.5)
    with pytest.raises(InputError, match=f"{type(ops[0]).__name__}.*pipeline: reference"):
        BatchedView(in_levels(*ops), 32)


def test_pad_crop_matches_at_every_offset():
    offsets = list(product(range(9), repeat=2))
    difference = differences(
        in_levels(PadCrop(4)),
        pictures(81),
        (torch.tensor(offsets) + 0.5) / 9,
        lambda image, i: TF.crop(TF.pad(image, 4, padding_mode="reflect"), *offsets[i], 32, 32),
    )
    assert_within(difference, 0, 0)


def jitter_differences(op, count):
    uniforms = torch.rand(count, 6)
    uniforms[:, 1] = (torch.arange(count) % 24 + 0.5) / 24
    adjust = (TF.adjust_brightness, TF.adjust_contrast, TF.adjust_saturation, TF.adjust_hue)
    strengths = torch.tensor([op.brightness, op.contrast, op.saturation, op.hue])
    low = torch.cat([(1 - strengths[:3]).clamp(min=0), -strengths[3:]])
    high = torch.cat([1 + strengths[:3], strengths[3:]])
    amounts = (low + (high - low) * uniforms[:, 2:]).tolist()

    def expected(image, i):
        for kind in ORDERS[i % 24]:
            if uniforms[i, 0] < op.p and strengths[kind]:
                image = adjust[kind](image, amounts[i][kind])
        return image

    return differences(in_levels(op), pictures(count), uniforms, expected)


@pytest.mark.parametrize("strength", [0.5, 1.5])
def test_jitter_without_hue_matches_exactly_in_every_order(strength):
    assert_within(jitter_differences(Jitter(0.8, strength, 0.25, 0.75, 0), 96), 0, 0)


@pytest.mark.parametrize(("op", "gain"), [(Jitter(1, 0, 0, 0, 0.5), 1), (JITTER, 1.4 * 1.3 * 1.2)])
def test_jitter_with_hue_matches_in_every_order(op, gain):
    difference = jitter_differences(op, 96)
    # A hue on the line between two of PIL's 255 steps may fall either way: up to 6 levels, plus rounding.
    assert_within(difference, 7 * gain, 0.02)
    assert (difference != 0).float().mean() < 0.01


@pytest.mark.parametrize(("low", "high"), [(1, 1), (0.1, 2), (0, 12)])
def test_blur_matches_pil(low, high):
    uniforms = torch.rand(64, 2)

    def expected(image, i):
        radius = low + (high - low) * uniforms[i, 1].item()
        return image.filter(ImageFilter.GaussianBlur(radius)) if uniforms[i, 0] < 0.9 else image

    difference = differences(in_levels(Blur(0.9, low, high)), pictures(64), uniforms, expected)
    assert_within(difference, 1, 0.01)


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("size", [32, 21])
def test_randaugment_matches_exactly_at_every_setting(name, size):
    images = pictures(36, size)
    images[0], images[1, 2:] = 77, 255  # flat and nearly flat: nothing to stretch or equalise
    uniforms = torch.rand(36, 6)
    uniforms[:, 0] = 0
    uniforms[:, 1] = (OPERATIONS.index(name) + 0.5) / 14
    uniforms[:, 2] = (torch.arange(36) % 18 + 0.5) / 18

    def expected(image, i):
        image = operate(image, name, *SETTINGS[i % 18])
        chance, second, setting = uniforms[i, 3:].tolist()
        return (
            operate(image, OPERATIONS[int(second * 14)], *SETTINGS[int(setting * 18)])
            if chance < 0.5
            else image
        )

    assert_within(differences(in_levels(RandAugment(), size=size), images, uniforms, expected), 0, 0)


def test_randaugment_strengths_are_fixmatchs():
    ramp = Image.fromarray(np.arange(256, dtype=np.uint8)[None])
    assert [len(operate(ramp, "posterise", level, 1).getcolors()) for level in (1, 3, 5, 9)] == [
        16,
        32,
        64,
        128,
    ]
    assert operate(ramp, "solarise", 1, 1).getextrema() == (0, 230)
    assert operate(ramp, "brightness", 5, 1).getextrema() == (0, 127)
    assert operate(ramp, "translate_x", 9, 1).getpixel((0, 0)) == 69


def test_cutout_is_moved_inside_at_the_top_left_and_clipped_at_the_bottom_right():
    uniforms = torch.tensor([[0.0, 0.1], [0.5, 0.4], [0.99, 0.99]])
    got = BatchedView(in_levels(Cutout(16)), 32)(torch.zeros(3, 32, 32, 3, dtype=torch.uint8), uniforms)
    wanted = torch.zeros(3, 3, 32, 32)
    wanted[0, :, :16, :16] = wanted[1, :, 8:24, 4:20] = wanted[2, :, 23:, 23:] = 127
    assert torch.equal(got.round(), wanted)


def test_an_inclusive_cutout_is_pils_rectangle():
    view, corner = in_levels(Cutout(16, inclusive=True)), (8, 4)
    wanted = Image.new("RGB", (32, 32))
    ImageDraw.Draw(wanted).rectangle((*corner, corner[0] + 16, corner[1] + 16), (127,) * 3)
    got = BatchedView(view, 32)(torch.zeros(1, 32, 32, 3, dtype=torch.uint8), torch.tensor([[0.38, 0.5]]))
    assert torch.equal(got[0].round(), TF.pil_to_tensor(wanted).float())
    filled = [(pil_transform(view)(Image.new("RGB", (32, 32)))[0] > 0).sum() for _ in range(20)]
    assert max(filled) == 17 * 17


@pytest.mark.parametrize("op", OPS, ids=str)
def test_both_pipelines_draw_from_the_same_distribution(op):
    view, image = in_levels(op), pictures(1)
    fast, transform, source = BatchedView(view, 32), pil_transform(view), Image.fromarray(image[0].numpy())
    ours = fast(image.expand(3000, -1, -1, -1), torch.rand(3000, fast.draws)).round()
    theirs = torch.stack([transform(source) for _ in range(1500)]).round()

    def measures(views):
        patches = torch.nn.functional.avg_pool2d(views.contiguous(), 16).flatten(1)
        change = (views - image.permute(0, 3, 1, 2)).abs().mean((1, 2, 3))
        roughness = views.diff(dim=3).abs().mean((1, 2, 3))
        colourfulness = views.diff(dim=1).abs().mean((1, 2, 3))
        # In bins, so that the rounding of a tie does not count as another outcome.
        return torch.column_stack([patches, change, roughness, colourfulness]).div(2).round()

    assert_same_distribution(measures(ours), measures(theirs))


def test_an_images_view_depends_on_nothing_else(monkeypatch):
    view, images = BatchedView(EVERYTHING, 40), pictures(48, 40)
    uniforms = torch.rand(48, view.draws)
    before = images.clone(), uniforms.clone()
    together = view(images, uniforms)
    assert torch.equal(images, before[0]) and torch.equal(uniforms, before[1])
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(view(images, uniforms), together)
    monkeypatch.setattr(batched, "CPU_CHUNK_PIXELS", 1)
    assert torch.equal(view(images, uniforms), together)


def test_the_cpu_shortcut_equals_the_general_path(monkeypatch):
    view, images = BatchedView(EVERYTHING, 32), pictures(200)
    uniforms = torch.rand(200, view.draws)
    uniforms[0], uniforms[1] = 0, 1 - 2**-24  # the ends of the range must index inside every table
    shortcut = view(images, uniforms)
    monkeypatch.setattr(stage, "gathers", lambda images: False)
    assert torch.equal(view(images, uniforms), shortcut)


@pytest.mark.parametrize("ops", [OPS, OPS[1:], ()])
def test_it_runs_without_reading_any_value(ops):
    view = BatchedView(in_levels(*ops), 64).to("meta")
    images = torch.empty(5, 64, 64, 3, dtype=torch.uint8, device="meta")
    result = view(images, torch.empty(5, view.draws, device="meta"))
    assert (result.shape, result.dtype) == ((5, 3, 32, 32), torch.float32)
    assert not view.state_dict()


@pytest.mark.gpu
def test_a_cuda_graph_replays_it_with_new_draws():
    view, images = BatchedView(EVERYTHING, 32), pictures(64)
    uniforms = torch.rand(64, view.draws)
    on_cpu = view(images, uniforms)
    view, images, captured = view.cuda(), images.cuda(), torch.zeros_like(uniforms).cuda()
    view(images, captured)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = view(images, captured)
    captured.copy_(uniforms)
    graph.replay()
    assert torch.equal(result, view(images, captured))
    assert (result.cpu() - on_cpu).abs().mean() < 0.01  # about half a level


def test_the_pil_transform_pickles_and_follows_torchs_seed_alone():
    transform = pickle.loads(pickle.dumps(pil_transform(EVERYTHING)))
    image = Image.fromarray(pictures(1)[0].numpy())

    def views(torch_seed, other_seed):
        torch.manual_seed(torch_seed)
        random.seed(other_seed)
        np.random.seed(other_seed)
        return torch.stack([transform(image) for _ in range(20)])

    assert torch.equal(views(1, 1), views(1, 2))
    assert not torch.equal(views(1, 1), views(2, 1))


def test_misuse_is_refused():
    with pytest.raises(ValueError, match="first operation"):
        in_levels(Flip(), ResizedCrop(0.2))
    with pytest.raises(ValueError, match="cannot be reflected"):
        BatchedView(in_levels(PadCrop(4), size=4), 4)
    with pytest.raises(ValueError, match="Expected images"):
        BatchedView(in_levels(Flip()), 32)(pictures(2, 64), torch.rand(2, 1))
