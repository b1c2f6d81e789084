"""Decoding an image to what a viewer shows."""

import io
import warnings
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

MAX_PIXELS = 150_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM", "AVIF", "JPEG2000")
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".avif", ".jp2"}
SUFFIXES |= {".pbm", ".pgm", ".ppm", ".pnm", ".heic", ".heif", ".hif"}

Photo = bytes | np.ndarray  # a file's content, or 8-bit grey or RGB pixels

# MAX_PIXELS takes the place of Pillow's lower warning threshold.
warnings.simplefilter("ignore", Image.DecompressionBombWarning)


class UnreadableImage(Exception):
    """The message is the cause alone, without the file's name."""


def decode(photo: Photo) -> np.ndarray:
    """Upright 8-bit RGB pixels, with anything transparent shown on white."""
    if isinstance(photo, np.ndarray):
        if photo.dtype != np.uint8 or photo.ndim < 2 or photo.shape[2:] not in ((), (3,)):
            raise UnreadableImage(f"an array must hold 8-bit grey or RGB pixels, not {photo.dtype} of {photo.shape}")
        return photo if photo.ndim == 3 else np.repeat(photo[..., None], 3, axis=2)
    too_large = UnreadableImage(f"over the limit of {MAX_PIXELS // 10**6} megapixels")
    try:
        image = _open(io.BytesIO(photo))
        if image.width * image.height > MAX_PIXELS:
            raise too_large
        return np.asarray(_as_rgb(ImageOps.exif_transpose(image)))
    except Image.DecompressionBombError:
        raise too_large from None
    except Image.UnidentifiedImageError:
        raise UnreadableImage("not an image in a known format" if photo else "the file is empty") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise UnreadableImage(f"damaged ({str(error).strip()})") from None


def starts_as_image(path: Path) -> bool:
    """Whether a file's first bytes are an image's, whatever it is called and whether or not the rest is whole."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            _open(file)
    except (Image.UnidentifiedImageError, ValueError):
        return False
    except (OSError, Image.DecompressionBombError):
        pass  # an image, for `decode` to find fault with
    return True


def _open(file: IO[bytes]) -> Image.Image:
    may_be_heif = file.read(8)[4:] == b"ftyp"
    return Image.open(file, formats=(*FORMATS, _heif()) if may_be_heif else FORMATS)


@cache
def _heif() -> str:
    import pillow_heif

    pillow_heif.register_heif_opener()
    return "HEIF"


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image, np.float32)
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
