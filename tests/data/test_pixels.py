import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from repro.data.pixels import BrokenImage, decode, square
from tests.data.samples import noise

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
