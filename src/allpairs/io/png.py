"""Many small PNG files of one shape. Pillow holds the GIL for most of each, so it would use one core."""

import struct
import zlib
from pathlib import Path

import numpy as np

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 3: 2}  # by channels


def _chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def starts_with_text(path: Path, key: str) -> bool:
    """Whether the file has a text under `key` just where `PngEncoder` puts it."""
    expected = f"tEXt{key}\0".encode()
    with path.open("rb") as file:
        file.seek(len(_SIGNATURE) + len(_chunk(b"IHDR", bytes(13))) + 4)
        return file.read(len(expected)) == expected


class PngEncoder:
    def __init__(self, images: np.ndarray, key: str, text: str) -> None:
        """`images` is as in a Batch. Each file carries `text` under `key`."""
        pictures = images[..., None] if images.ndim == 3 else np.moveaxis(images, 1, -1)
        count, height, width, channels = pictures.shape
        self._scanlines = np.pad(pictures.reshape(count, height, -1), ((0, 0), (0, 0), (1, 0)))  # filter 0 on each
        header = struct.pack(">2I5B", width, height, 8, _COLOUR_TYPES[channels], 0, 0, 0)
        self._start = _SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"tEXt", f"{key}\0{text}".encode("latin-1"))
        self._end = _chunk(b"IEND", b"")

    def encode(self, row: int) -> bytes:
        # On thin strokes over black, run lengths are both quicker and smaller than a search for matches.
        compressor = zlib.compressobj(1, strategy=zlib.Z_RLE)
        content = compressor.compress(self._scanlines[row].data) + compressor.flush()
        return self._start + _chunk(b"IDAT", content) + self._end
