"""Many small PNG files of one shape. Pillow holds the GIL for most of each, and has a high cost for each file."""

import struct
import zlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from allpairs.limits import MAX_SIDE

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 3: 2}  # by channels
_MOST_BYTES = 2**16  # past this, Pillow's cost for each file no longer matters


def _chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


_END, _TEXT_AT = _chunk(b"IEND", b""), len(_SIGNATURE + _chunk(b"IHDR", bytes(13)))


@lru_cache(1)
def _start(width: int, height: int, channels: int, key: str, text: str) -> bytes:
    header = struct.pack(">2I5B", width, height, 8, _COLOUR_TYPES[channels], 0, 0, 0)
    return _SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"tEXt", f"{key}\0{text}".encode("latin-1"))


def starts_with_text(path: Path, key: str) -> bool:
    """Whether the file has a text under `key` just where `PngEncoder` puts it."""
    expected = f"tEXt{key}\0".encode()
    with path.open("rb") as file:
        file.seek(_TEXT_AT + 4)
        return file.read(len(expected)) == expected


def decode_own(path: Path, key: str) -> tuple[np.ndarray, str] | None:
    """The pixels and text of a grey file that is byte for byte in the form of `PngEncoder`. None for any other."""
    with path.open("rb", buffering=0) as file:
        content = file.read(_MOST_BYTES)
    if not content.startswith(f"tEXt{key}\0".encode(), _TEXT_AT + 4):
        return None
    width, height = struct.unpack_from(">2I", content, len(_SIGNATURE) + 8)
    text_end = _TEXT_AT + 8 + int.from_bytes(content[_TEXT_AT : _TEXT_AT + 4])
    text = content[_TEXT_AT + 9 + len(key) : text_end].decode("latin-1")
    packed = content[text_end + 12 : -len(_END) - 4]
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE:
        return None
    if content != _start(width, height, 1, key, text) + _chunk(b"IDAT", packed) + _END:  # with every checksum
        return None
    try:
        unpacked = zlib.decompressobj().decompress(packed, height * (width + 1))
        scanlines = np.frombuffer(unpacked, np.uint8).reshape(height, width + 1)
    except (zlib.error, ValueError):
        return None
    return None if any(unpacked[:: width + 1]) else (scanlines[:, 1:].copy(), text)  # only filter 0 is undone here


class PngEncoder:
    def __init__(self, images: np.ndarray, key: str, text: str) -> None:
        """`images` is as in a Batch. Each file carries `text` under `key`."""
        pictures = images[..., None] if images.ndim == 3 else np.moveaxis(images, 1, -1)
        count, height, width, channels = pictures.shape
        self._scanlines = np.pad(pictures.reshape(count, height, -1), ((0, 0), (0, 0), (1, 0)))  # filter 0 on each
        self._start = _start(width, height, channels, key, text)

    def encode(self, row: int) -> bytes:
        # On thin strokes over black, run lengths are both quicker and smaller than a search for matches.
        compressor = zlib.compressobj(1, strategy=zlib.Z_RLE)
        content = compressor.compress(self._scanlines[row].data) + compressor.flush()
        return self._start + _chunk(b"IDAT", content) + _END
