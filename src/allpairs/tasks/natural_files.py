"""Finding, downloading and reading the files of the natural-image sets. No code in a pickle is ever run."""

import gzip
import io
import math
import os
import pickle
import re
import struct
import tarfile
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from allpairs.errors import AllPairsError

TEST_IMAGES = 10_000
_CIFAR_ARCHIVE = "cifar-10-binary.tar.gz"
_CIFAR_ARCHIVES = (_CIFAR_ARCHIVE, "cifar-10-python.tar.gz")
_CIFAR_RECORD = 1 + 3 * 32 * 32
# Where we, torchvision and the archives themselves put the files.
_SUBFOLDERS = {
    "mnist": ("mnist", "MNIST"),
    "fashion-mnist": ("fashion-mnist", "FashionMNIST"),
    "cifar10": ("cifar10", "CIFAR10"),
}
_INNER_FOLDERS = ("", "raw", "cifar-10-batches-bin", "cifar-10-batches-py")
# The two sets' files have the same names and sizes, so the first labels of their splits tell them apart.
_FIRST_LABELS = {"50419213": "mnist", "72104149": "mnist", "90030272": "fashion-mnist", "92116146": "fashion-mnist"}
_ARRAY_PARTS = {
    "numpy.ndarray", "numpy.dtype", "numpy._core.multiarray._reconstruct", "numpy._core.numeric._frombuffer",
    "_codecs.encode",
}  # fmt: skip


@dataclass(frozen=True)
class Source:
    side: int
    channels: int
    training_images: int
    url: str
    checksums: dict[str, str]


SOURCES = {
    # LeCun's own site no longer serves MNIST; this is the mirror that PyTorch keeps.
    "mnist": Source(28, 1, 60_000, "https://ossci-datasets.s3.amazonaws.com/mnist/", {
        "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
    }),
    "fashion-mnist": Source(28, 1, 60_000, "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/", {
        "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
    }),
    "cifar10": Source(32, 3, 50_000, "https://www.cs.toronto.edu/~kriz/", {
        _CIFAR_ARCHIVE: "md5:c32a1d4ab5d03f1284b67883e8d87530",
    }),
}  # fmt: skip


def download(name: str) -> Path:
    """The folder that holds the set's checked files, fetched if need be. ALLPAIRS_CACHE moves it."""
    import pooch  # slow to import, and rarely needed

    source = SOURCES[name]
    store = pooch.create(pooch.os_cache("allpairs"), source.url, env="ALLPAIRS_CACHE")
    folder = store.abspath / name
    for file, checksum in source.checksums.items():
        try:
            pooch.retrieve(source.url + file, checksum, file, folder)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if "hash of downloaded file" in str(error) else error
            raise AllPairsError(f"cannot download {source.url}{file}: {cause}; --data-dir takes a local copy") from None
    return folder


def _find(folder: Path, name: str, *files: str) -> Path:
    places = [folder / outer / inner for outer in (*_SUBFOLDERS[name], "") for inner in _INNER_FOLDERS]
    for path in (place / file for place in places for file in files):
        if path.is_file():
            return path
    raise AllPairsError(f"{folder} holds no {files[0]} for {name}")


def _read_idx(folder: Path, name: str, file: str, item_shape: tuple[int, ...]) -> np.ndarray:
    path = _find(folder, name, file, f"{file}.gz", file.replace("-idx", ".idx"))
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    header = struct.Struct(f">{2 + len(item_shape)}I")
    count, rest = divmod(len(content) - header.size, math.prod(item_shape))
    if count < 1 or rest or header.unpack_from(content) != (0x801 + len(item_shape), count, *item_shape):
        raise AllPairsError(f"{path} is cut short, or is not an IDX file of {name}")
    return np.frombuffer(content, np.uint8, offset=header.size).reshape(count, *item_shape)


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        place = re.sub(r"^numpy\._?core\.", "numpy._core.", module)
        if f"{place}.{name}" not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return super().find_class(place, name)


def _cifar_batch(content: bytes, source: str) -> tuple[np.ndarray, np.ndarray]:
    """From the binary version, or from the Python version that torchvision downloads."""
    try:
        if content.startswith(pickle.PROTO):  # no label is that high
            batch = {
                os.fsdecode(key): value
                for key, value in _ArraysOnly(io.BytesIO(content), encoding="bytes").load().items()
            }
            content = np.column_stack([np.array(batch["labels"], np.uint8), batch["data"]]).tobytes()
        records = np.frombuffer(content, np.uint8).reshape(max(len(content) // _CIFAR_RECORD, 1), _CIFAR_RECORD)
    except Exception as error:
        raise AllPairsError(f"{source} is cut short, or is not a batch of CIFAR-10 ({error})") from None
    return records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0]


def _read_cifar(folder: Path, test: bool) -> tuple[np.ndarray, np.ndarray]:
    stems = ["test_batch"] if test else [f"data_batch_{n}" for n in range(1, 6)]
    first = _find(folder, "cifar10", f"{stems[0]}.bin", stems[0], *_CIFAR_ARCHIVES)
    if first.name in _CIFAR_ARCHIVES:
        with tarfile.open(first) as archive:
            found = {Path(member.name).stem: data.read() for member in archive if (data := archive.extractfile(member))}
    else:
        found = {stem: _find(folder, "cifar10", stem + first.suffix).read_bytes() for stem in stems}
    images, labels = zip(*(_cifar_batch(found.get(stem, b""), f"{stem} in {folder}") for stem in stems), strict=True)
    return np.concatenate(images), np.concatenate(labels)


@cache
def read_images(name: str, data_dir: Path | None, test: bool) -> tuple[np.ndarray, np.ndarray]:
    """The images and labels of the official training or test set."""
    folder, side, prefix = data_dir or download(name), SOURCES[name].side, "t10k" if test else "train"
    try:
        if name == "cifar10":
            images, labels = _read_cifar(folder, test)
        else:
            images = _read_idx(folder, name, f"{prefix}-images-idx3-ubyte", (side, side))
            labels = _read_idx(folder, name, f"{prefix}-labels-idx1-ubyte", ())
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError) as error:
        raise AllPairsError(f"a compressed file of {name} in {folder} is damaged: {error}") from None
    if len(images) != len(labels) or labels.max() > 9:
        raise AllPairsError(f"the labels of {name} in {folder} do not fit its images")
    if (found := _FIRST_LABELS.get("".join(map(str, labels[:8])), name)) != name:
        raise AllPairsError(f"the files in {folder} are those of {found}, not {name}")
    return images, labels
