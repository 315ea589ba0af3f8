"""Scenes and symbols as pictures. Pillow only."""

import base64
import io
import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from allpairs.tasks import Batch, Symbols, Task, Variant, alphabet_of
from allpairs.tasks.pairs.alphabets import Alphabet
from allpairs.tasks.pairs.examples import SIDE, Examples
from allpairs.tasks.pairs.symbols import SYMBOL_NAMES

_OUTLINE, _TRUE, _FALSE = "#ffa726", "#1b7f3b", "#b3261e"
_GUTTER, _CAPTION = 10, 24
_TYPES_SHOWN, _EXAMPLES_SHOWN, _FIGURES_SHOWN = 200, 6, 24


def png(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "png")
    return content.getvalue()


def data_url(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _enlarged(image: np.ndarray, zoom: int) -> Image.Image:
    picture = Image.fromarray(image if image.ndim == 2 else np.moveaxis(image, 0, -1)).convert("RGB")
    return picture.resize((zoom * picture.width, zoom * picture.height), Image.Resampling.NEAREST)


def scene_picture(task: Task, batch: Batch, row: int) -> Image.Image:
    """Enlarged, with the symbols whose types have odd counts outlined."""
    zoom = max(round(190 / task.size), 1)
    picture = _enlarged(batch.images[row], zoom)
    if task.pairs_up:
        odd = task.type_counts(batch.types[row, None])[0] % 2 == 1
        for top, left, bottom, right in zoom * batch.boxes[row, odd[batch.types[row]]].astype(int):
            ImageDraw.Draw(picture).rectangle((left - 2, top - 2, right + 1, bottom + 1), outline=_OUTLINE)
    return picture


@cache
def _examples() -> Batch:
    return Symbols().batch(1000)


def symbol_forms(name: str, count: int) -> list[np.ndarray]:
    examples = _examples()
    return list(np.roll(examples.images[examples.labels == SYMBOL_NAMES.index(name)][:count], 1, (1, 2)))


def symbol_icon(name: str) -> Image.Image:
    return _enlarged(symbol_forms(name, 1)[0], 2)


def _by_type(examples: Examples) -> list[np.ndarray]:
    return np.split(examples.images.reshape(-1, SIDE, SIDE), examples.starts[1:-1])


def type_examples(task: Task, zoom: int = 1) -> dict[str, Image.Image]:
    """A strip of training examples for each of an N-K task's first types. Empty if each scene has new types."""
    symbols, names = alphabet_of(task), task.type_names[:_TYPES_SHOWN]
    if not symbols.fixed:
        return {}
    examples = symbols.examples("train")
    forms = [symbol_forms(name, _EXAMPLES_SHOWN) for name in names] if examples is None else _by_type(examples)
    return {name: _enlarged(np.hstack(list(forms[n][:_EXAMPLES_SHOWN])), zoom) for n, name in enumerate(names)}


def legend(task: Task) -> Image.Image | None:
    tiles = [(strip, " ".join(name.split()), "black") for name, strip in type_examples(task, 3).items()]
    return _sheet(tiles, max(math.isqrt(len(tiles) // 2), 1)) if tiles else None


def _sheet(tiles: Sequence[tuple[Image.Image, str, str]], across: int) -> Image.Image:
    width, height = max(tile.width for tile, _, _ in tiles) + _GUTTER, tiles[0][0].height + _CAPTION + _GUTTER
    sheet = Image.new("RGB", (across * width + _GUTTER, -(-len(tiles) // across) * height + _GUTTER), "white")
    font = ImageFont.load_default(17)
    for n, (tile, caption, colour) in enumerate(tiles):
        left, top = n % across * width + _GUTTER, n // across * height + _GUTTER
        while font.getlength(caption) > width:
            caption = caption[:-1]
        ImageDraw.Draw(sheet).text((left, top), caption, colour, font)
        sheet.paste(tile, (left, top + _CAPTION))
    return sheet


def gallery(task: Task, seed: int = 0, across: int = 4) -> Image.Image:
    """A row of true scenes above a row of false ones; for other tasks, examples of each class."""
    if isinstance(task, Symbols) and not Variant.of(task).corruption:
        strips = [_enlarged(np.hstack(symbol_forms(name, 6)), 3) for name in SYMBOL_NAMES]
        return _sheet([(strips[n], f"{n}  {name}", "black") for n, name in enumerate(SYMBOL_NAMES)], 3)
    batch = task.batch(min(32 * across, task.length("train") or 32 * across), seed=seed)
    if task.classes == 2:
        kinds = ((1, task.class_names[1], _TRUE), (0, task.class_names[0], _FALSE))
        captioned = [(row, *kind[1:]) for kind in kinds for row in np.flatnonzero(batch.labels == kind[0])[:across]]
    else:
        captioned = [(row, f"class {label}", "black") for row, label in enumerate(batch.labels[: 2 * across])]
    scenes = _sheet([(scene_picture(task, batch, int(row)), text, colour) for row, text, colour in captioned], across)
    if (examples := alphabet_of(task).examples("train")) is None:
        return scenes
    below = _examples_sheet(alphabet_of(task), examples, len(task.type_names), scenes.width)
    both = Image.new("RGB", (scenes.width, scenes.height + below.height), "white")
    both.paste(scenes)
    both.paste(below, (0, scenes.height))
    return both


def _examples_sheet(symbols: Alphabet, examples: Examples, used: int, width: int) -> Image.Image:
    """The first training examples of each type, as they were read. Types that the task leaves out have grey names."""
    shown = _TYPES_SHOWN if symbols.fixed else _FIGURES_SHOWN
    types = _by_type(examples)[:shown]
    most, tiles = min(max(map(len, types)), _EXAMPLES_SHOWN), []
    for n, images in enumerate(types):
        strip = np.hstack([*images[:most], *np.zeros((max(most - len(images), 0), SIDE, SIDE), np.uint8)])
        caption = " ".join(symbols.type_names[n].split()) + f" ({len(images):,})" * (most > 1) if symbols.fixed else ""
        tiles.append((_enlarged(strip, 2 if most <= 2 else 1), caption, "black" if n < used else "grey"))
    return _sheet(tiles, max((width - _GUTTER) // (tiles[0][0].width + _GUTTER), 1))
