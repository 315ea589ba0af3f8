"""Reading a folder of symbols, with a subfolder of images for each type, as white ink on black."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.files import number_order
from allpairs.io.images import image_paths, read_with_alpha
from allpairs.limits import MAX_CLASSES, MAX_SYMBOL_IMAGES

_LEAST_CONTRAST = 32
_MOST_HALF_TONES = 1 / 3  # of the pixels of an image with no plain border
_DUST_SHARE = 0.001  # of the ink
_PLAIN_SHARE = 0.9  # of a border's pixels that have one colour, if it shows the background


def type_folders(folder: Path) -> list[Path]:
    """In the order of their names, with 2 before 10."""
    found = [each for each in folder.iterdir() if each.is_dir() and not each.name.startswith((".", "__MACOSX"))]
    return sorted(found, key=lambda path: (number_order(path.name.lower()), path.name))


def read_symbols(folder: Path, shrink: Callable[[np.ndarray], np.ndarray]) -> dict[Path, dict[Path, np.ndarray]]:
    """For each type's folder and each of its files, what `shrink` makes of its ink, which has a black border."""
    files = _listed(folder)
    found, lights = dict[Path, np.ndarray](), set[bool]()
    everything = [path for paths in files.values() for path in paths]
    for path in everything:
        colours, alpha = read_with_alpha(path)
        if (background := _background(colours, alpha)) is not None:
            found[path] = shrink(_ink(colours, alpha, background, path))
            lights.add(bool(background.mean() > 127))
    for path in (path for path in everything if path not in found):  # these follow the others, if those agree
        if len(lights) != 1:
            raise AllPairsError(
                f"{path} has no plain border, so its ink cannot be told from its background; leave a margin around it"
            )
        colours, alpha = read_with_alpha(path)
        pixels = colours[alpha > 127]
        background = pixels.max(0) if True in lights else pixels.min(0)
        ink = _ink(colours, alpha, background, path)
        if np.mean((ink > 0.2 * ink.max()) & (ink < 0.6 * ink.max())) > _MOST_HALF_TONES:
            raise AllPairsError(f"{path} has an uneven background, as from a shadow; make it of one colour")
        found[path] = shrink(ink)
    return {each: {path: found[path] for path in paths} for each, paths in files.items()}


def _listed(folder: Path) -> dict[Path, list[Path]]:
    if not 2 <= len(types := type_folders(folder)) <= MAX_CLASSES:
        raise AllPairsError(
            f"a folder of symbols needs a subfolder of images for each of 2 to {MAX_CLASSES:,} types, "
            f"but {folder} has {len(types):,}"
        )
    files = {each: image_paths(each) for each in types}
    if empty := [each for each, paths in files.items() if not paths]:
        raise AllPairsError(
            f"{empty[0]} holds no images of its type; they must lie in that folder itself, as PNG, JPEG or the like"
        )
    if sum(map(len, files.values())) > MAX_SYMBOL_IMAGES:
        raise AllPairsError(f"{folder} holds more than the limit of {MAX_SYMBOL_IMAGES:,} images of symbols")
    return files


def _border(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _background(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray | None:
    """Its colour, or None if the border does not show it."""
    visible = alpha > alpha.max() // 2
    if not visible.any():
        return np.zeros(3, np.int16)
    if not visible.all() and (_border(visible).mean() < 0.5 or np.ptp(colours[visible], 0).max() < _LEAST_CONTRAST):
        # A cut-out lies on black or white, whichever sets off its outline.
        around = np.pad(visible, 1)
        outline = visible & ~(around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:])
        return np.full(3, 255 * (colours[outline].mean() < 128), np.int16)
    border = _border(colours)[_border(visible)].astype(np.int16)
    colour = np.sort(border, 0)[len(border) // 2]
    plain = np.abs(border - colour).max(1) <= np.abs(colours[visible] - colour).max() // 4
    return colour if plain.mean() >= _PLAIN_SHARE else None


def _ink(colours: np.ndarray, alpha: np.ndarray, background: np.ndarray, path: Path) -> np.ndarray:
    ink = np.abs(colours - background.astype(np.int16)).max(2) * alpha.astype(np.int32) // 255
    if ink.max() < _LEAST_CONTRAST:
        raise AllPairsError(f"{path} is blank, or too faint to be a symbol")
    return _without_dust(np.pad(ink.astype(np.uint8), 1))


def _without_dust(ink: np.ndarray) -> np.ndarray:
    """A speck that lies apart, as on a scan, would make the symbol shrink to fit both."""
    for turned in (ink, ink[::-1], ink.T, ink.T[::-1]):
        dots = np.count_nonzero(turned > ink.max() // 5, axis=1)
        gaps = np.flatnonzero((dots == 0) & (dots.cumsum() <= _DUST_SHARE * dots.sum()))
        turned[: gaps[-1]] = 0
    return ink
