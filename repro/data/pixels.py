"""Any image file as upright 8-bit RGB."""

import io
import logging
import re
import struct
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin, UnidentifiedImageError

# Left to itself Pillow would also try EPS, which runs Ghostscript on the file.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
JPEG_SIGNATURE = b"\xff\xd8"
PNG_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"eXIf", b"IEND")
TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
UNOPENED = {  # how a file that Pillow cannot open begins, and why it cannot
    rb"\Z": "the file is empty",
    rb"version https://git-lfs": "it is a Git LFS pointer, so the image was never fetched",
    rb"\s*<": "it is a web page or other markup, not an image",
    rb"....ftyp(hei|hev|mif1)": "it is HEIC, which is not supported",
    rb"\xff\xd8\xff": "it is a JPEG with a damaged header, or with more than 8 bits a channel",
    rb"\x89PNG": "it is a PNG with a damaged header",
}
DARK = 16  # of 255: a picture with no value as bright as this looks black

# It would log a line for each multispectral file, which is refused here with its name.
logging.getLogger(TiffImagePlugin.__name__).setLevel(logging.CRITICAL)


class BrokenImage(Exception):
    """An image that cannot be read. The message is the reason; the caller knows the name."""


def decode(file: Path | bytes, bit_depth: int = 16, fourth_channel: str | None = None) -> Image.Image:
    """An image file as 8-bit RGB. Of a 16-bit file's values, `bit_depth` bits are taken to be in use."""
    picture = read(file, fourth_channel)
    return to_eight_bits(picture, bit_depth) if isinstance(picture, np.ndarray) else picture


def square(image: Image.Image, size: int) -> bytes:
    """The central square, scaled to `size`."""
    return ImageOps.fit(image, (size, size), Image.Resampling.BICUBIC).tobytes()


def read(file: Path | bytes, fourth_channel: str | None = None) -> Image.Image | np.ndarray:
    """An upright RGB image or a 16-bit file's values: uint16 [H, W, 3], or [H, W, 4] with opacity."""
    try:
        content = file if isinstance(file, bytes) else file.read_bytes()
        try:
            return _read(content, fourth_channel)
        except Exception:
            # Pillow refuses a whole picture for a comment or a colour profile that is large or damaged.
            if content.startswith(PNG_SIGNATURE):
                return _read(_bare_png(content), fourth_channel)
            if content.startswith(JPEG_SIGNATURE):
                return _read(_bare_jpeg(content), fourth_channel)
            raise
    except UnidentifiedImageError as error:
        raise BrokenImage(_why_unopened(content)) from error
    except Exception as error:  # damaged files raise anything from SyntaxError to struct.error
        raise BrokenImage(getattr(error, "strerror", None) or str(error)) from error


def bits_used(values: np.ndarray) -> np.ndarray:
    """How many of a 16-bit picture's values need 0, 1, ... 16 bits. 65535 often means "no data", and is 0."""
    colours = values[..., :3]
    return np.bincount(np.frexp(colours[colours != 0xFFFF].astype(np.float32))[1], minlength=17)


def common_depth(counts: np.ndarray) -> int:
    """The fewest bits, 8 or more, that hold all but a thousandth of the values that `bits_used` counted."""
    lit = np.cumsum(counts[1:])  # a black background says nothing about the range
    return max(8, 1 + int(np.searchsorted(lit, 0.999 * lit[-1])))


def to_eight_bits(values: np.ndarray, bit_depth: int) -> Image.Image:
    """Keep the highest 8 of the `bit_depth` bits in use. Anything brighter is white."""
    colours = values[..., :3]
    scaled = np.minimum(colours >> (bit_depth - 8), 255).astype(np.uint8)
    brightest = int(colours.max())
    if brightest >= 128 and scaled.max() < DARK:
        raise BrokenImage(
            f"its brightest value, {brightest:,}, would be black beside images that use {bit_depth} bits"
        )
    opacity = (values[..., 3:] >> 8).astype(np.uint8)
    return _over_white(Image.fromarray(np.dstack([scaled, opacity])))


def _open(content: bytes) -> ImageFile.ImageFile:
    return Image.open(io.BytesIO(content), formats=FORMATS)


def _read(content: bytes, fourth_channel: str | None) -> Image.Image | np.ndarray:
    image = _open(content)
    kind = image.format
    if image.mode.startswith("I;16") or (image.mode, kind) == ("I", "PPM"):
        return np.dstack([np.asarray(_upright(image)).astype(np.uint16)] * 3)
    if image.mode in ("I", "F"):
        raise ValueError("signed, 32-bit and floating-point pixels have no agreed black and white")
    if image.mode not in ("RGB", "RGBA"):
        return _over_white(_upright(image))

    layout = _layout(image)
    if re.fullmatch(r"RGB[AaX]?;16[BLN]", layout):
        order = layout[-1].replace("N", "L" if sys.byteorder == "little" else "B")
        # Pillow keeps only each value's high byte. Told the opposite byte order, it keeps the low one.
        high, low = (
            _unpack(content, f"{layout[:-1].replace('a', 'A')}{one}")
            for one in (order, "BL".replace(order, ""))
        )
        values = high.astype(np.uint16) << 8 | low
        return values[..., :3] if _has_fourth_band(values, kind, fourth_channel) else values
    if _has_hidden_bits(image):
        picture = _over_white(_upright(image))
        if np.asarray(picture).max() <= DARK:  # Pillow may round 4,095 up to this
            raise ValueError(
                "it would be black: 16-bit colour is rescaled only in RGB PNG or interleaved TIFF"
            )
        return picture
    upright = _upright(image)
    if image.mode == "RGBA":
        values = _unpack(content, "RGBA") if layout == "RGBa" else np.asarray(upright)
        if _has_fourth_band(values, kind, fourth_channel):
            return Image.fromarray(values[..., :3])
    return _over_white(upright)


def _layout(image: ImageFile.ImageFile) -> str:
    """Pillow's "raw mode" for a PNG or TIFF whose pixels each hold all their channels, such as RGB;16B."""
    if (
        image.format not in ("PNG", "TIFF")
        or getattr(image, "tag_v2", {}).get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2
    ):
        return ""
    arguments = image.tile[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _has_hidden_bits(image: ImageFile.ImageFile) -> bool:
    """Whether the file has 16-bit colour of which Pillow can give only the high bytes."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        deep = image.tag_v2[TiffImagePlugin.BITSPERSAMPLE][0] == 16
        if deep and image.info["compression"] == "raw":  # Pillow would take each byte for a pixel
            raise ValueError("its 16-bit bands are stored one after another, not interleaved")
        return deep
    if image.format == "PPM":
        return "65535" in str(image.tile[0].args)
    return _layout(image) == "LA;16B"


def _unpack(content: bytes, layout: str) -> np.ndarray:
    """The file's upright pixels, as Pillow reads them when told that they have this layout."""
    image = _open(content)
    image.tile = [
        tile._replace(args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout)
        for tile in image.tile
    ]
    return np.asarray(_upright(image))


def _upright(image: ImageFile.ImageFile) -> Image.Image:
    image.load()
    turn = None
    # Not ImageOps.exif_transpose, which writes all the tags again and fails on any odd one.
    if image.format != "TIFF":  # which Pillow turns as it loads
        with suppress(Exception):
            turn = TURNS.get(image.getexif()[ExifTags.Base.Orientation])
    return image if turn is None else image.transpose(turn)


def _has_fourth_band(values: np.ndarray, kind: str | None, declared: str | None) -> bool:
    """Whether a fourth channel is a measurement, such as near infrared, though marked as opacity."""
    if declared or values.shape[2] < 4:
        return declared == "band"
    fourth = values[..., 3]
    opaque = np.count_nonzero(fourth == np.iinfo(values.dtype).max)
    if np.count_nonzero(fourth) - opaque <= opaque:
        return False
    # Other formats define the channel as opacity, so there a clear pixel or an even tint settles it.
    return kind == "TIFF" or 0 < fourth.min() < fourth.max()


def _over_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _bare_png(png: bytes) -> bytes:
    chunks, start = [PNG_SIGNATURE], len(PNG_SIGNATURE)
    while start + 8 <= len(png):
        length, name = struct.unpack_from(">I4s", png, start)
        if name in PNG_PICTURE_CHUNKS:
            chunks.append(png[start : start + length + 12])
        start += length + 12
    return b"".join(chunks)


def _bare_jpeg(jpeg: bytes) -> bytes:
    """Without its application segments, but for the orientation's and a whole one that names the colours."""
    segments, start = [JPEG_SIGNATURE], len(JPEG_SIGNATURE)
    while re.match(rb"\xff[\xe0-\xef\xfe]", jpeg[start : start + 2]):
        segment = jpeg[start : start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])]
        if re.match(rb"Exif|Adobe.{7}", segment[4:], re.DOTALL):
            segments.append(segment)
        start += len(segment)
    return b"".join(segments) + jpeg[start:]


def _why_unopened(content: bytes) -> str:
    for start, reason in UNOPENED.items():
        if re.match(start, content, re.DOTALL):
            return reason
    if not content.startswith(tuple(TiffImagePlugin.PREFIXES)):
        return "it is not an image in a supported format"
    with suppress(Exception):
        tags = TiffImagePlugin.ImageFileDirectory_v2(content[: 16 if content[2] == 43 else 8])
        file = io.BytesIO(content)
        file.seek(tags.next)
        tags.load(file)
        bands, bits = tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1), tags[TiffImagePlugin.BITSPERSAMPLE][0]
        if bits > 16 or set(tags.get(TiffImagePlugin.SAMPLEFORMAT, [1])) != {1}:
            return "signed, 32-bit and floating-point pixels have no agreed black and white"
        if bands > 1:
            return f"it has {bands} bands of {bits} bits, and does not say which are red, green and blue"
    return "it is a TIFF that is damaged, or whose compression or pixel layout is not supported"
