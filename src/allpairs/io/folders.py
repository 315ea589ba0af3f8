"""Reading a folder of images with their labels."""

from pathlib import Path

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.io.images import LABELS_FILE, image_paths, read_image
from allpairs.io.labels import read_labels
from allpairs.io.pixels import check_total


def labelled_paths(
    folder: Path, csv: Path | None = None, classes: int | None = None, column: str | int | None = None
) -> tuple[list[Path], np.ndarray]:
    """The image files of a folder, and a label for each."""
    if not (paths := image_paths(folder)):
        raise AllPairsError(f"{folder} holds no images; they must lie in the folder itself, not in folders within it")
    if csv is None and not (folder / LABELS_FILE).exists():
        raise AllPairsError(f"{folder} has no {LABELS_FILE}; name the file of labels with --csv")
    if csv is not None and not csv.exists():
        raise AllPairsError(f"{csv} does not exist")
    return paths, read_labels(csv or folder / LABELS_FILE, paths, classes, column)


def refuse_label_options(csv: Path | None, column: str | int | None) -> None:
    if (csv, column) != (None, None):
        raise AllPairsError("--csv and --label-column go with a folder of images; an .npz holds its own labels")


def stacked_images(paths: list[Path]) -> np.ndarray:
    """uint8 (count, height, width), or (count, 3, height, width) if any has colour.

    Smaller images are padded with black, below and to the right.
    """
    images = np.zeros((len(paths), 1, 0, 0), np.uint8)
    for row, path in enumerate(paths):
        image, _ = read_image(path)
        shape = (len(paths), *map(max, images.shape[1:], image.shape if image.ndim == 3 else (1, *image.shape)))
        if shape != images.shape:
            check_total(shape, path.parent)
            images, earlier = np.zeros(shape, np.uint8), images
            images[:row, :, : earlier.shape[2], : earlier.shape[3]] = earlier[:row]
            del earlier
        images[row, :, : image.shape[-2], : image.shape[-1]] = image
    return images[:, 0] if images.shape[1] == 1 else images
