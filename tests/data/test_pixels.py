import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from repro.data.pixels import BrokenImage, decode, square
from tests.data.samples import chunk, deep_png, noise, png, tiff

COLOUR = noise(0, 6, 10)
GREY = COLOUR[..., 0]


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", "BMP"), ("RGB", "TIFF"), ("RGB", "PPM"), ("RGBA", "PNG"), ("CMYK", "TIFF"), ("RGB", "WEBP")],
)
def test_colour(mode, kind):
    np.testing.assert_array_equal(
        decode(saved(Image.fromarray(COLOUR).convert(mode), kind, lossless=True)), COLOUR
    )


@pytest.mark.parametrize(("mode", "kind"), [("L", "PNG"), ("LA", "PNG"), ("P", "PNG"), ("P", "GIF")])
def test_grey_and_palette(mode, kind):
    np.testing.assert_array_equal(
        decode(saved(Image.fromarray(GREY).convert(mode), kind)), np.dstack([GREY] * 3)
    )


@pytest.mark.parametrize(
    ("dtype", "kind"), [("<u2", "PNG"), ("<u2", "TIFF"), (">u2", "TIFF"), ("<u2", "PPM")]
)
@pytest.mark.parametrize("scale", [256, 257])
def test_sixteen_bits_are_scaled_not_clipped(dtype, kind, scale):
    deep = Image.fromarray((GREY.astype(int) * scale).astype(dtype))
    np.testing.assert_array_equal(decode(saved(deep, kind)), np.dstack([GREY] * 3))


def test_what_is_transparent_becomes_white():
    alpha = np.where(GREY > 127, 255, 0).astype(np.uint8)
    image = decode(saved(Image.fromarray(np.dstack([COLOUR, alpha])), "PNG"))
    np.testing.assert_array_equal(image, np.where(alpha[..., None], COLOUR, 255))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_rotation_is_applied_once(kind):
    image, exif = Image.fromarray(COLOUR), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    np.testing.assert_array_equal(
        decode(saved(image, kind, exif=exif)), np.rot90(decode(saved(image, kind)), -1)
    )


def test_a_wide_image_keeps_its_centre():
    assert square(Image.fromarray(COLOUR), 6) == COLOUR[:, 2:8].tobytes()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"<html>Not found</html>",
        saved(Image.fromarray(noise(0, 64, 64)), "JPEG")[:-500],
        saved(Image.fromarray(noise(0, 64, 64)), "PNG")[:-500],
        saved(Image.fromarray(GREY.astype(np.float32)), "TIFF"),
        saved(Image.fromarray(COLOUR), "EPS"),
    ],
    ids=["empty", "page", "short JPEG", "short PNG", "float", "EPS"],
)
def test_what_is_no_whole_picture_is_refused(content):
    with pytest.raises(BrokenImage):
        decode(content)


DEEP = COLOUR.astype(np.uint16) << 4
INFRARED = np.dstack([COLOUR, GREY // 2 + 20])


@pytest.mark.parametrize(
    "content",
    [
        deep_png(DEEP),
        deep_png(np.dstack([DEEP, np.full_like(DEEP[..., 0], 65535)])),
        *(tiff(DEEP, order, deflate) for order in "<>" for deflate in (False, True)),
        *(tiff(INFRARED.astype(np.uint16) << 4, tags={338: marked}) for marked in (0, 1, 2)),
        tiff(np.rot90(DEEP), tags={274: 6}),
    ],
    ids=range(10),
)
def test_twelve_bit_colour_keeps_its_low_bits(content):
    np.testing.assert_array_equal(decode(content, bit_depth=12), COLOUR)


@pytest.mark.parametrize(
    "content",
    [tiff(INFRARED), *(tiff(INFRARED, tags={338: marked}) for marked in (0, 1, 2)), png(INFRARED)],
    ids=["unmarked", "unspecified", "premultiplied", "alpha", "PNG"],
)
def test_an_infrared_band_is_not_transparency(content):
    np.testing.assert_array_equal(decode(content), COLOUR)


@pytest.mark.parametrize(
    ("kind", "opacity"),
    [("TIFF", [0, 0, 0, 0, 0, 0, 128, 255, 255, 255]), ("PNG", range(0, 250, 25)), ("PNG", [128] * 10)],
)
def test_soft_edges_and_tints_are_still_transparency(kind, opacity):
    black = np.dstack([0 * COLOUR, np.tile(opacity, (6, 1))]).astype(np.uint8)
    assert np.asarray(decode(saved(Image.fromarray(black), kind)))[0, :, 0].tolist() == [
        255 - a for a in opacity
    ]


def exif(*tags):
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("odd", [(282, 2, 3, b"72"), (34665, 4, 1, b"\xff\xff"), (305, 5, 9, b"\xff\xff")])
def test_an_odd_exif_tag_changes_nothing(kind, odd):
    image, turned = Image.fromarray(COLOUR), (274, 3, 1, b"\6")
    upright = np.rot90(decode(saved(image, kind)), -1)
    np.testing.assert_array_equal(decode(saved(image, kind, exif=exif(turned, odd))), upright)
    assert decode(saved(image, kind, exif=b"Exif\0\0nonsense")).size == image.size


@pytest.mark.parametrize(
    "metadata",
    [
        chunk(b"zTXt", b"XML\0\0" + zlib.compress(bytes(2_000_000))),
        chunk(b"iCCP", b"profile\0\0" + zlib.compress(bytes(2_000_000))),
        chunk(b"tEXt", b"Comment\0edited")[:-1] + b"?",
        chunk(b"pHYs", b"short"),
    ],
    ids=["large text", "large profile", "wrong checksum", "short"],
)
def test_large_or_damaged_png_metadata_changes_nothing(metadata):
    content = png(COLOUR)
    np.testing.assert_array_equal(decode(content[:33] + metadata + content[33:]), COLOUR)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"\0\0\0\x18ftypheic", "HEIC"),
        (tiff(np.zeros((4, 4, 13), np.uint16), tags={262: 1}), "13 bands of 16 bits"),
        (tiff(np.zeros((4, 4, 3), np.float32), tags={339: 3}), "floating-point"),
        (tiff(DEEP)[:20], "TIFF that is damaged"),
        (tiff(DEEP, tags={284: 2}), "not interleaved"),
        (b"P6 10 6 65535 " + (DEEP >> 1).astype(">u2").tobytes(), "would be black"),
        (b"P6 1 1 65535 " + b"\x0f\xff" * 3, "would be black"),
    ],
    ids=range(10),
)
@pytest.mark.filterwarnings("ignore")
def test_a_refusal_names_the_true_cause(content, cause):
    with pytest.raises(BrokenImage, match=cause):
        decode(content)


@pytest.mark.parametrize(("marker", "content"), [(0xE0, b"JFIF"), (0xE2, b"ICC_PROFILE\0"), (0xEE, b"Adobe")])
def test_a_cut_jpeg_metadata_segment_changes_nothing(marker, content):
    sound = saved(Image.fromarray(COLOUR), "JPEG", exif=exif((274, 3, 1, b"\6")))
    odd = sound[:2] + struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content + sound[2:]
    np.testing.assert_array_equal(decode(odd), decode(sound))
