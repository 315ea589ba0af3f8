"""Finding, downloading and reading the files of the natural-image sets. No pickle is ever opened."""

import gzip
import math
import struct
import tarfile
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from allpairs.errors import AllPairsError

_CIFAR_ARCHIVE = "cifar-10-binary.tar.gz"
_CIFAR_FOLDER = "cifar-10-batches-bin"
_CIFAR_RECORD = 1 + 3 * 32 * 32


@dataclass(frozen=True)
class Source:
    side: int
    channels: int
    url: str
    checksums: dict[str, str]


SOURCES = {
    # LeCun's own site no longer serves MNIST; this is the mirror that PyTorch keeps.
    "mnist": Source(28, 1, "https://ossci-datasets.s3.amazonaws.com/mnist/", {
        "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
    }),
    "fashion-mnist": Source(28, 1, "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/", {
        "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
    }),
    "cifar10": Source(32, 3, "https://www.cs.toronto.edu/~kriz/", {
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
    places = (folder / name, folder / name / _CIFAR_FOLDER, folder, folder / _CIFAR_FOLDER, folder / "raw")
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


def _read_cifar(folder: Path, test: bool) -> tuple[np.ndarray, np.ndarray]:
    files = ["test_batch.bin"] if test else [f"data_batch_{n}.bin" for n in range(1, 6)]
    first = _find(folder, "cifar10", files[0], _CIFAR_ARCHIVE)
    if first.name == _CIFAR_ARCHIVE:
        with tarfile.open(first) as archive:
            found = {Path(member.name).name: data.read() for member in archive if (data := archive.extractfile(member))}
        contents = [found.get(file, b"") for file in files]
    else:
        contents = [_find(folder, "cifar10", file).read_bytes() for file in files]
    for file, content in zip(files, contents, strict=True):
        if not content or len(content) % _CIFAR_RECORD:
            raise AllPairsError(f"{file} in {folder} is cut short, or is not of CIFAR-10's binary version")
    records = np.frombuffer(b"".join(contents), np.uint8).reshape(-1, _CIFAR_RECORD)
    return records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0]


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
    return images, labels
