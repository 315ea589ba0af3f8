"""An image file is read whole and as a viewer shows it, or gets a message."""

import io
import struct
import warnings
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from allpairs import AllPairsError
from allpairs.io.archives import read_archive
from allpairs.io.images import read_image

PIXELS = np.random.default_rng(0).choice(np.array([0, 170, 255], np.uint8), (16, 24))
PICTURE = Image.fromarray(PIXELS)


@pytest.mark.parametrize("name", ["a.tiff", "a.gif", "a.png", "a.webp"])
def test_several_pages_or_frames(name):
    PICTURE.save(name, save_all=True, append_images=[Image.fromarray(255 - PIXELS)])
    with pytest.raises(AllPairsError, match="2 pages or frames"):
        read_image(Path(name))


def test_two_images_in_one_pgm():
    PICTURE.save(path := Path("a.pgm"))
    assert np.array_equal(read_image(path)[0], PIXELS)
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(AllPairsError, match="2 pages or frames"):
        read_image(path)


@pytest.mark.parametrize("name", ["a.tiff", "a.png", "a.webp"])
def test_exif_orientation(name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # to be shown a quarter turn clockwise
    Image.fromarray(np.rot90(PIXELS)).save(name, exif=exif, lossless=True)
    assert np.array_equal(read_image(Path(name))[0], PIXELS)


@pytest.mark.parametrize(("bits", "channels"), [(2, 1), (4, 1), (8, 1), (16, 1), (8, 3), (16, 3)])
def test_a_transparent_colour_is_black_at_every_depth(bits, channels):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    white = 2**bits - 1
    key = white // 3 - (bits == 16)  # so that its two bytes differ
    values = np.where(PIXELS == 0, key, PIXELS.astype(int) * white // 255).repeat(channels, axis=1)
    rows = np.packbits((values[..., None] >> np.arange(bits)[::-1] & 1).reshape(len(values), -1), axis=1)
    Path("a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">2I5B", *PICTURE.size, bits, channels - 1, 0, 0, 0))
        + chunk(b"tRNS", struct.pack(">H", key) * channels)
        + chunk(b"IDAT", zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()))
        + chunk(b"IEND", b"")
    )
    assert np.array_equal(read_image(Path("a.png"))[0], PIXELS)


@pytest.mark.parametrize("values", [PIXELS.astype("u2"), PIXELS.astype("i4") << 16, PIXELS.astype("i4") * 200 - 999])
def test_deep_images_whose_white_is_not_certain(values):
    Image.fromarray(values).save("a.tiff")
    with pytest.raises(AllPairsError, match="save it with 8 bits"):
        read_image(Path("a.tiff"))


@pytest.mark.parametrize("content", [b"P5\nab cd\n255\n", b"P5 9 9 0\n", b"P2 2 2 255 1 2 x", b"P5\n9", b""])
def test_malformed_pgm(content):
    Path("a.pgm").write_bytes(content)
    with pytest.raises(AllPairsError, match=r"cannot read a\.pgm"):
        read_image(Path("a.pgm"))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.sampled_from(["png", "tiff", "gif", "bmp", "ppm", "jpeg", "webp", "npz"]), st.randoms())
def test_a_damaged_file_gives_bytes_or_a_message(kind, random):
    file = io.BytesIO()
    np.savez_compressed(file, images=PIXELS[None], labels=[0]) if kind == "npz" else PICTURE.save(file, kind)
    content = bytearray(file.getvalue())
    for _ in range(3):
        content[random.randrange(-60, 60)] = random.randrange(256)
    Path("damaged").write_bytes(content)
    with suppress(AllPairsError), warnings.catch_warnings(action="ignore"):
        assert (read_archive if kind == "npz" else read_image)(Path("damaged"))[0].dtype == np.uint8
