"""Scenes a second: python benchmarks/generator.py [CHECKOUT], where CHECKOUT is a copy of apple/ml-all-pairs."""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import best_rate

import allpairs
from allpairs.cores import usable_cores
from allpairs.hardware import processor_name
from allpairs.io.export import Export
from allpairs.reporting.tables import Table

# Their package is called allpairs too, so it runs in a process of its own, from its own folder.
TIME_THE_AUTHORS = """
import sys; sys.path.append({here!r})
from timing import best_rate
from allpairs.grid_generator import SampleSpec
spec = SampleSpec({task.pairs}, {task.alphabet}, im_dim={task.size}, min_cell=15, max_cell=18)
print(best_rate(lambda: spec.blocking_generate(100), 100, seconds=3))
"""
PNG_FILES = 5000


def ours(task, threads, batch_size):
    starts = itertools.count(0, batch_size)
    return best_rate(lambda: task.batch(batch_size, next(starts), threads=threads), batch_size)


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


if __name__ == "__main__":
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
