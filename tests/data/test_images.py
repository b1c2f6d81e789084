import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from fer_core.data.images import UnreadableImage, decode


def saved(image, kind="PNG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("tag", "stored"), [(6, Image.ROTATE_90), (8, Image.ROTATE_270), (3, Image.ROTATE_180), (2, Image.FLIP_LEFT_RIGHT)]
)
def test_exif_orientation_is_applied(portrait, tag, stored):
    exif = Image.Exif()
    exif[0x0112] = tag
    assert np.array_equal(decode(saved(portrait.transpose(stored), exif=exif)), portrait)


@pytest.mark.parametrize(
    ("mode", "kind", "slack"), [("RGBA", "PNG", 0), ("P", "GIF", 20), ("CMYK", "JPEG", 4), ("CMYK", "TIFF", 0)]
)
def test_colour_modes_look_the_same(portrait, mode, kind, slack):
    assert np.abs(decode(saved(portrait.convert(mode), kind)).astype(int) - portrait).mean() <= slack


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_not_clipped(portrait, kind):
    grey = np.asarray(portrait.convert("L"))
    assert np.array_equal(decode(saved(Image.fromarray(grey.astype(np.uint16) * 257), kind)), np.dstack([grey] * 3))


def test_transparency_shows_as_white():
    assert decode(saved(Image.new("LA", (2, 2), (0, 0)))).tolist() == [[[255] * 3] * 2] * 2


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_an_image_over_the_limit_is_refused_from_its_header(side):
    small = saved(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    with pytest.raises(UnreadableImage, match="150 megapixels"):
        decode(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])


def test_a_cut_file_is_unreadable(portrait):
    with pytest.raises(UnreadableImage, match="damaged"):
        decode(saved(portrait, "JPEG")[:5000])


def test_a_heic_photo_is_read_upright_and_a_cut_one_is_unreadable(portrait):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = portrait.transpose(Image.ROTATE_90)
    pillow_heif.from_pillow(sideways).save(buffer := io.BytesIO(), quality=90, exif=exif.tobytes())
    assert np.abs(decode(buffer.getvalue()).astype(int) - portrait).mean() < 4
    with pytest.raises(UnreadableImage):
        decode(buffer.getvalue()[:2000])
