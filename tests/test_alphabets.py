"""Symbols other than the paper's: novel figures, digits and a user's folder."""

import itertools
import pickle
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from conftest import write_symbols
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

import allpairs
from allpairs import AllPairsError
from allpairs.tasks import alphabet_of
from allpairs.tasks.base import SPLITS
from allpairs.tasks.pairs.examples import SIDE, Examples, as_example
from allpairs.tasks.pairs.figures import STROKES, figure_examples, figures
from allpairs.tasks.pairs.placing import fill_scenes
from allpairs.tasks.pairs.task import smallest_side


def read(folder):
    return alphabet_of(allpairs.task("2-2", symbols=folder))


def filled(task, examples, count):
    """Scenes from other examples than the task's own, and the attempts that each took."""
    batch = task.empty_batch(count)
    arrays = batch.images, batch.labels, batch.types, batch.boxes
    return batch, fill_scenes(np.uint64(1), np.arange(count, dtype=np.uint64), *arrays, task.alphabet, examples) / count


@given(st.integers(1, 12), st.integers(2, 500), st.sampled_from(SPLITS), st.integers(0, 2**63))
def test_novel_scenes_follow_the_rule_and_the_placing(pairs, types, split, start):
    task = allpairs.task(f"{pairs}-{types}", symbols="novel")
    batch = task.batch(4, start, split=split)
    assert ((task.type_counts(batch.types) % 2).sum(1) == 2 - 2 * batch.labels).all()
    assert 0 <= batch.types.min() <= batch.types.max() < types
    assert np.array_equal(task.take([start + 2], split=split).images[0], batch.images[2])
    for image, boxes in zip(batch.images, batch.boxes, strict=True):
        covered = np.zeros(image.shape, bool)
        for top, left, bottom, right in boxes:
            covered[top:bottom, left:right] = True
        assert not image[~covered].any() and 2 <= boxes.min() <= boxes.max() <= task.size - 2
        within_two_pixels = ndimage.binary_dilation(image, np.ones((2, 2)))
        assert ndimage.label(within_two_pixels, np.ones((3, 3)))[1] == 2 * pairs


def test_no_two_figures_are_alike_under_turning_mirroring_or_scaling():
    def form(figure):
        """Its straight lines, centred and scaled, in the least of all eighths of a turn and mirrorings."""
        lines = {complex(*a) + complex(*b): complex(*b) - complex(*a) for a, b in itertools.compress(STROKES, figure)}
        for middle, along in list(lines.items()):  # middles are doubled; two strokes in a row become one line
            if middle in lines and lines.get(middle + 2 * along) == along:
                del lines[middle], lines[middle + 2 * along]
                lines[middle + along + 1e-9 * along] = 2 * along
        middles, alongs = np.array(list(lines.items())).T
        parts = np.stack([middles - middles.mean(), alongs], 1) / np.abs(alongs).sum()
        turned = np.exp(0.25j * np.pi * np.arange(8))[:, None, None] * parts
        forms = np.vstack([turned, turned.conj()]) ** [1, 2]  # squared, since a line has no direction
        return min(map(sorted, np.rint(997 * forms.view(float)).astype(int).tolist()))

    def figure(*strokes):
        return [stroke in strokes for stroke in STROKES]

    plus = figure(*(stroke for stroke in STROKES if (0, 0) in stroke and np.abs(stroke).sum() == 1))
    cross = figure(*(stroke for stroke in STROKES if (0, 0) in stroke and np.abs(stroke).sum() == 2))
    assert form(plus) == form(cross)
    assert [len(figures(split)) for split in SPLITS] == [5011, 500, 500]
    assert len({str(form(each)) for split in SPLITS for each in figures(split)}) == 6011


def test_each_scene_draws_distinct_types_from_the_whole_pool():
    pool = Examples(np.arange(10, 70, 10, np.uint8)[:, None].repeat(SIDE**2, 1), np.arange(7), 1, True)
    batch, _ = filled(allpairs.task("4-4", 120, symbols="novel"), pool, 300)
    centres = (batch.boxes[..., :2] + batch.boxes[..., 2:]) // 2
    greys = batch.images[np.arange(300)[:, None], centres[..., 0], centres[..., 1]]
    assert np.array_equal(greys[:, :, None] == greys[:, None], batch.types[:, :, None] == batch.types[:, None])
    assert set(greys[batch.types == 0].tolist()) == set(range(10, 70, 10))


@pytest.mark.parametrize("split", SPLITS)
def test_a_split_draws_from_its_own_pool(split):
    symbols = alphabet_of(allpairs.task("4-4", symbols="novel"))
    others = {bytes(image) for other in SPLITS if other != split for image in symbols.examples(other).images}
    assert not others & set(map(bytes, symbols.examples(split).images))


def test_a_patch_is_its_example_turned_and_scaled():
    example = figure_examples("test").images[:1]
    batch, _ = filled(allpairs.task("1-2", 400), Examples(example.repeat(2, 0), np.arange(3), 2**31, False), 5)
    angles = []
    for image, (top, left, bottom, right) in zip(batch.images, batch.boxes[:, 0], strict=True):
        side, errors = bottom - top, []
        places = (np.mgrid[:side, :side] - (side - 1) / 2) * 30 / side
        for angle in np.radians(np.arange(360)):
            turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            wanted = ndimage.map_coordinates(example.reshape(SIDE, SIDE), np.tensordot(turn, places, 1) + 15.5, order=1)
            errors.append(np.abs(wanted - image[top:bottom, left:right].astype(int)).max())
        assert min(errors) < 25
        angles.append(np.argmin(errors))
    assert np.ptp(angles) > 90


ROWS, COLUMNS = np.mgrid[-50:50, -50:50]
SOLIDS = {
    "disc": ROWS**2 + COLUMNS**2 < 45**2,
    "square": np.pad(np.ones((40, 40)), 1),
    "oblong": np.pad(np.ones((80, 50)), 1),
    "one pixel": np.pad([[1]], 1),
    "faint halo": np.where(ROWS**2 + COLUMNS**2 < 9, 1, 0.25 * (ROWS**2 + COLUMNS**2 < 45**2)),
}


@pytest.mark.parametrize("shape", SOLIDS)
def test_solid_symbols_fit_the_smallest_canvases(shape):
    examples = Examples.upright([as_example((255 * SOLIDS[shape]).astype(np.uint8))[None]] * 2)
    symbols = alphabet_of(allpairs.task("2-2", symbols="novel"))
    for pairs in (1, 2, 3, 4, 5, 8, 13, 16, 20, 60, 250):
        task = allpairs.task(f"{pairs}-2", smallest_side(pairs, symbols), symbols="novel")
        assert filled(task, examples, 3)[1] < 2000
    with pytest.raises(AllPairsError, match="the least is 36"):
        allpairs.task("1-2", 32, symbols="novel")


def test_other_symbols_get_more_room_beyond_the_papers_canvases():
    assert [allpairs.task(f"{pairs}-4", symbols="novel").size for pairs in (4, 8, 9, 18)] == [76, 96, 128, 176]
    assert [allpairs.task(allpairs.task("18-4", size), symbols="novel").size for size in (160, 200)] == [176, 200]


def test_test_scenes_are_made_of_test_digits():
    """Training digits are bars, and test digits are blocks."""
    Path("mnist").mkdir()
    for prefix, width in (("train", 2), ("t10k", 20)):
        images = np.zeros((100, 28, 28), np.uint8)
        images[:, 4:24, 4 : 4 + width] = 255
        Path(f"mnist/{prefix}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 100, 28, 28) + bytes(images))
        Path(f"mnist/{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 100) + bytes(range(10)) * 10)
    task = allpairs.task("1-10", symbols="digits", data_dir=".")
    ink = {split: task.batch(50, split=split).images.sum((1, 2)) for split in SPLITS}
    assert ink["test"].min() > 2 * max(ink["train"].max(), ink["validation"].max())
    with pytest.raises(AllPairsError, match="between 2 and 10"):
        allpairs.task("4-11", symbols="digits", data_dir=".")


def over_nothing(picture, colour):
    cut_out = Image.new("RGBA", picture.size, colour)
    cut_out.putalpha(ImageOps.invert(picture))
    return cut_out


def with_clear_corner(picture):
    picture = picture.convert("RGBA")
    ImageDraw.Draw(picture).rectangle((0, 0, 4, 4), (0, 0, 0, 0))
    return picture


def with_dust(picture):
    picture = picture.resize((600, 600))
    picture.putpixel((590, 580), 0)
    return picture


def cast_shadow():
    shaded = np.asarray(Image.open("letters/K/0.png")) * np.linspace(0.4, 1, 60)
    Image.fromarray(shaded.astype(np.uint8)).save("letters/K/0.png")


SAME = {
    "white on black": ImageOps.invert,
    "in colour": lambda picture: picture.convert("RGB"),
    "black on nothing": lambda picture: over_nothing(picture, "black"),
    "white on nothing": lambda picture: over_nothing(picture, "white"),
    "with a clear corner": with_clear_corner,
    "off centre": lambda picture: ImageOps.expand(picture, (3, 90, 41, 0), "white"),
    "in 16 bits": lambda picture: Image.fromarray(np.asarray(picture).astype(np.uint16) * 257),
}
SIMILAR = {
    "photo.jpg": lambda picture: picture.resize((3000, 3000), Image.Resampling.BILINEAR),
    "scan.png": with_dust,
    "lossy.jpg": lambda picture: picture,
    "blue on cream.png": lambda picture: ImageOps.colorize(picture, "navy", "cornsilk"),
    "red on green.png": lambda picture: ImageOps.colorize(picture, "#ff0000", "#008200"),
    "pale.png": lambda picture: ImageOps.colorize(picture, "#999", "#ddd"),
    "cropped tightly.png": lambda picture: picture.crop(ImageOps.invert(picture).getbbox()),
}


@pytest.mark.parametrize("form", SAME)
def test_a_symbol_is_the_same_however_it_was_saved(form):
    clean = read(write_symbols("letters"))
    SAME[form](Image.open("letters/K/0.png")).save("letters/K/0.png")
    assert read("letters") == clean


@pytest.mark.parametrize("file", SIMILAR)
def test_a_symbol_is_much_the_same_in_other_colours_and_sizes(file):
    clean = read(write_symbols("letters")).examples("train").images[1].astype(int)
    SIMILAR[file](Image.open("letters/K/0.png")).save(f"letters/K/{file}")
    Path("letters/K/0.png").unlink()
    assert np.corrcoef(read("letters").examples("train").images[1], clean)[0, 1] > 0.93


def test_names_copies_and_other_files_do_not_matter_and_types_go_by_number():
    clean = read(write_symbols("letters", 2, 3))
    Path("letters/A/0.png").rename("letters/A/z.PNG")
    shutil.copy("letters/A/1.png", "letters/A/1 copy.png")
    for junk in ("A/Thumbs.db", "A/._1.png", "__MACOSX/A/._1.png", ".git/config", "README.txt"):
        Path("letters", junk).parent.mkdir(parents=True, exist_ok=True)
        Path("letters", junk).write_text("junk")
    Path("letters/A").rename("letters/type 2")
    Path("letters/K").rename("letters/Type 10")
    assert read("letters") == clean and read("letters").type_names == ("type 2", "Type 10")


def test_a_type_with_ten_examples_holds_some_out():
    write_symbols("letters", 2, 10)
    Path("letters/K/9.png").unlink()
    splits = [read("letters").examples(split) for split in SPLITS]
    many, few = ([set(map(bytes, each.images[slice(*each.starts[n : n + 2])])) for each in splits] for n in range(2))
    assert list(map(len, many)) == [8, 1, 1] and len(set.union(*many)) == 10
    assert few[0] == few[1] == few[2] and len(few[0]) == 9


def test_a_folder_may_have_more_types_than_a_byte_holds():
    for n, pattern in enumerate(np.random.default_rng(0).random((200, 6, 6)) < 0.5):
        Path(f"many/{n}").mkdir(parents=True)
        Image.fromarray(np.pad(pattern, 2)).save(f"many/{n}/0.png")
    task = allpairs.task("4-200", symbols="many")
    batch = task.batch(300)
    assert batch.types.max() == 199 and ((task.type_counts(batch.types) % 2).sum(1) == 2 - 2 * batch.labels).all()
    shutil.rmtree("many")
    assert np.array_equal(pickle.loads(pickle.dumps(task)).batch(300, threads=3).images, batch.images)


def crop_all_tightly():
    for path in Path("letters").glob("*/0.png"):
        SIMILAR["cropped tightly.png"](Image.open(path)).save(path)


FAULTS = {
    "K holds no images": lambda: Path("letters/K/0.png").unlink(),
    r"cannot read .*K.0\.png": lambda: Path("letters/K/0.png").write_text("not an image"),
    r"K.0\.png is blank": lambda: Image.new("L", (9, 9), 200).save("letters/K/0.png"),
    r"0\.png is blank": lambda: Image.new("RGBA", (9, 9)).save("letters/K/0.png"),
    "are of two types": lambda: shutil.copy("letters/A/0.png", "letters/K/1.png"),
    "needs a subfolder of images for each": lambda: shutil.rmtree("letters/K"),
    "leave a margin": crop_all_tightly,
    "uneven background": cast_shadow,
    "at most 8192": lambda: Image.new("1", (9000, 9)).save("letters/K/0.png"),
    "unknown symbols 'letters'": lambda: shutil.rmtree("letters"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_folder_gets_a_message(message):
    write_symbols("letters", 2)
    FAULTS[message]()
    with pytest.raises(AllPairsError, match=message):
        read("letters")


def test_symbols_are_refused_where_they_are_ambiguous_or_have_no_effect(cli):
    write_symbols("digits")
    cli("show", "4-4", "--symbols=digits", fails="write ./digits")
    cli("show", "4-5", "--symbols=./digits", fails="between 2 and 4")
    for task in ("pentomino", "histogram-4-4", "symbols"):
        cli("generate", task, "--symbols=novel", "--dest=out.npz", fails="--symbols is for N-K tasks")
    cli("show", "4-4", "--symbols=novel", "--data-dir=.", fails="--data-dir is for")


def test_show_displays_what_was_read(cli):
    cli("show", "2-2", f"--symbols={write_symbols('letters', 4, 3)}", "--out=shown.png")
    shown = np.asarray(Image.open("shown.png").convert("L"))
    windows = np.lib.stride_tricks.sliding_window_view(shown, SIDE, 1)
    for example in read("letters").examples("train").images.reshape(-1, SIDE, SIDE)[::4]:
        assert (windows == example[SIDE // 2]).all(2).any()


def test_replayed_scenes_are_never_mirrored_where_b_could_become_d():
    def moved_only(task, choice):
        images = task.batch(1).images
        before = images[0][ndimage.find_objects(np.sign(images[0]))[0]].copy()
        task.augment(images, choice)
        return np.array_equal(images[0][ndimage.find_objects(np.sign(images[0]))[0]], before)

    letters = allpairs.task("2-4", symbols=write_symbols("letters"))
    assert all(moved_only(letters, choice) for choice in range(100))
    assert sum(moved_only(allpairs.task("2-4"), choice) for choice in range(100)) == 25
