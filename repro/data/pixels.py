"""Any image file as upright 8-bit RGB."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

# Left to itself Pillow would also try EPS, which runs Ghostscript on the file.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")


class BrokenImage(Exception):
    """The message is the reason; the caller knows the name."""


def decode(file: Path | bytes) -> Image.Image:
    try:
        with Image.open(io.BytesIO(file) if isinstance(file, bytes) else file, formats=FORMATS) as image:
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _rgb(image)
    except UnidentifiedImageError as error:
        raise BrokenImage("not an image in a supported format") from error
    except Exception as error:  # damaged files raise anything from SyntaxError to struct.error
        raise BrokenImage(getattr(error, "strerror", None) or str(error)) from error


def square(image: Image.Image, size: int) -> bytes:
    """The central square, scaled to `size`."""
    return ImageOps.fit(image, (size, size), Image.Resampling.BICUBIC).tobytes()


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        # convert() would clip at 255. The high byte is also what Pillow keeps of 16-bit colour.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("signed, 32-bit and floating-point pixels have no agreed black and white")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
