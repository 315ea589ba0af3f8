"""Scenes a second: python benchmarks/generator.py [CHECKOUT], where CHECKOUT is a copy of apple/ml-all-pairs.

With other symbols and with corruptions: python benchmarks/generator.py --variants DATA_DIR, where that holds MNIST.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from timing import best_rate

import allpairs
from allpairs.cores import usable_cores
from allpairs.hardware import processor_name
from allpairs.io.export import Export
from allpairs.reporting.tables import Table
from allpairs.tasks.corruptions import CORRUPTIONS

# Their package is called allpairs too, so it runs in a process of its own, from its own folder.
TIME_THE_AUTHORS = """
import sys; sys.path.append({here!r})
from timing import best_rate
from allpairs.grid_generator import SampleSpec
spec = SampleSpec({task.pairs}, {task.alphabet}, im_dim={task.size}, min_cell=15, max_cell=18)
print(best_rate(lambda: spec.blocking_generate(100), 100, seconds=3))
"""
PNG_FILES, MANY_TYPES = 5000, 5000


def ours(task, threads, batch_size, **timing):
    starts = itertools.count(0, batch_size)
    return best_rate(lambda: task.batch(batch_size, next(starts), threads=threads), batch_size, **timing)


def the_authors(task, checkout):
    code = TIME_THE_AUTHORS.format(here=str(Path(__file__).resolve().parent), task=task)
    return float(subprocess.check_output([sys.executable, "-W", "ignore", "-c", code], cwd=checkout))


def to_png(task):
    with tempfile.TemporaryDirectory() as out:
        folders = (Path(out, str(n)) for n in itertools.count())
        return best_rate(lambda: Export(task, PNG_FILES).to_pngs(next(folders)), PNG_FILES)


def first_scene_seconds():
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import allpairs; allpairs.task('7-7').batch(1)"], check=True)
    return time.perf_counter() - began


def written(folder, types):
    for n, examples in enumerate(types):
        (folder / str(n)).mkdir(parents=True)
        for m, picture in enumerate(examples):
            picture.save(folder / str(n) / f"{m}.png")
    return folder


def glyphs(letter):
    for font in sorted(Path(matplotlib.get_data_path(), "fonts/ttf").glob("DejaVu*")):
        if "Display" not in font.name:  # which has no letters
            picture = Image.new("L", (96, 96), "white")
            ImageDraw.Draw(picture).text((48, 48), letter, "black", ImageFont.truetype(font, 64), anchor="mm")
            yield picture


def polygon(corners):
    picture = Image.new("L", (96, 96))
    ImageDraw.Draw(picture).regular_polygon((48, 48, 40), corners, fill="white")
    return picture


def variants(data_dir):
    """Rows of a table, by CPU time on one thread."""
    blocks = np.pad(np.random.default_rng(0).random((MANY_TYPES, 7, 7)) < 0.5, ((0, 0), (1, 1), (1, 1)))
    with tempfile.TemporaryDirectory() as scratch:
        many = written(Path(scratch, "c"), ([Image.fromarray(each.repeat(4, 0).repeat(4, 1))] for each in blocks))
        for name, types, options in (
            ("paper", 4, {}),
            ("novel", 4, {"symbols": "novel"}),
            ("novel", 500, {"symbols": "novel"}),
            ("digits", 4, {"symbols": "digits", "data_dir": data_dir}),
            ("a folder of letters in 12 fonts", 4, {"symbols": written(Path(scratch, "a"), map(glyphs, "ABCD"))}),
            (
                "a folder of solid polygons",
                4,
                {"symbols": written(Path(scratch, "b"), ([polygon(n)] for n in (4, 5, 6, 40)))},
            ),
            ("a folder of random blocks", MANY_TYPES, {"symbols": many}),
            *((f"paper, {corruption}", 4, {"corruption": corruption}) for corruption in CORRUPTIONS),
        ):
            began = time.process_time()
            (task := allpairs.task(f"4-{types}", **options)).batch(1)
            first = time.process_time() - began
            yield [name, task.name, f"{first:.2f} s", f"{ours(task, 1, 512, clock=time.process_time):,.0f}"]


if __name__ == "__main__" and sys.argv[1:2] == ["--variants"]:
    header = ["symbols", "task", "first scene", "scenes a second"]
    print(Table(header, list(variants(sys.argv[2])), f"{processor_name()}.").markdown())
elif __name__ == "__main__":
    rows, cores = [], usable_cores()
    for name in ("4-4", "7-7", "8-8", "18-18", "pentomino"):
        task = allpairs.task(name)
        one, every = ours(task, 1, 512), ours(task, cores, 512 * cores)
        theirs = the_authors(task, sys.argv[1]) if sys.argv[1:] and name in ("4-4", "7-7", "8-8") else None
        files = to_png(task)
        compared = [f"{theirs:,.0f}", f"{one / theirs:,.0f}×", f"{files / theirs:,.0f}×"] if theirs else ["", "", ""]
        rows.append([name, f"{one:,.0f}", f"{every:,.0f}", f"{files:,.0f}", *compared])
    first = min(first_scene_seconds() for _ in range(5))
    note = f"{processor_name()}. A new process has its first scene after {first:.2f} s."
    header = ["task", "one thread", f"{cores} threads", "to PNG", "the authors'", "ratio, one core", "ratio, our PNG"]
    print(Table(header, rows, note).markdown())
