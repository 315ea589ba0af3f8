"""Each interface beside its limit, on tasks that were not tuned to: python benchmarks/interfaces.py [PART...]."""

import itertools
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from generator import glyphs, written
from PIL import Image
from timing import best_rate
from torch.utils.data import DataLoader

import allpairs
from allpairs.evaluation.answers import score_answers
from allpairs.evaluation.explain import explain
from allpairs.evaluation.predict import predict
from allpairs.evaluation.suite import run_suite
from allpairs.evaluation.trained import TrainedModel
from allpairs.hardware import processor_name
from allpairs.io.export import Export, file_names
from allpairs.io.images import image_paths, read_image
from allpairs.kernels.floats import as_floats
from allpairs.reporting.tables import Table
from allpairs.tasks import Variant
from allpairs.tasks.corruptions import CORRUPTIONS

TASKS = [allpairs.task(*each) for each in (("5-5", 83), ("16-16",), ("pentomino",))]
STORED_RUN = Path(__file__).parent.parent / "records" / "7-7-strict" / "seed-0"


def label(task):
    return f"{task.name} at {task.size}"


def bare(task, threads):
    return best_rate(lambda: task.batch(512, threads=threads), 512, seconds=0.3)


def drawing(batches, batch_size, count=100):  # many more than a stream holds ready
    return best_rate(lambda: all(True for _ in itertools.islice(batches, count)), count * batch_size, seconds=0.5)


def with_memset(task):
    """What bounds a float32 stream: drawing the scenes, and merely zeroing the memory that their floats would fill."""
    cores = allpairs.cores.usable_cores()
    floats = np.empty((cores, 3, 512 * 4 * task.size**2), np.uint8)

    def work(share):
        for batch in floats[share.start]:
            task.batch(512, threads=1)
            batch.fill(0)

    return best_rate(lambda: allpairs.cores.in_slices(work, cores, cores), 512 * 3 * cores, seconds=0.3)


def loaders(scratch):
    for task in TASKS:
        one, every = bare(task, 1), bare(task, None)
        torch.set_num_threads(1)
        yield "dataset, DataLoader", label(task), drawing(iter(DataLoader(allpairs.dataset(task), 128, True)), 128), one
        yield "stream, float32", label(task), drawing(allpairs.stream(task, 512), 512), every
        yield "generator and memset", label(task), with_memset(task), every
        yield "stream, uint8", label(task), drawing(allpairs.stream(task, 512, dtype=torch.uint8), 512), every
        yield "one scene", label(task), best_rate(lambda task=task: [task.take([n]) for n in range(200)], 200, 0.2), one


def timed(work, *arguments, clock=time.perf_counter):
    began = clock()
    work(*arguments)
    return clock() - began


def exports(scratch, count=20_000):
    for task in TASKS:
        export, name, limit = Export(task, count), f"{task.name}-{count}", bare(task, None)
        yield f"generate {count:,} PNG", label(task), count / timed(export.to_pngs, scratch / name), limit
        yield f"generate {count:,} to .npz", label(task), count / timed(export.to_npz, scratch / f"{name}.npz"), limit


def inference(scratch, count=1024):
    """On one thread and by CPU time, since these take too long to repeat often."""
    torch.set_num_threads(1)
    task = TASKS[0]
    Export(task, count).to_pngs(scratch / "files")
    batches, paths = torch.from_numpy(as_floats(task.batch(count).images)).split(64), image_paths(scratch / "files")

    def rate(work):
        return count / min(timed(work, clock=time.process_time) for _ in range(2))

    def drain(items):
        for _ in items():
            pass

    for name, run in (("7-7-strict", STORED_RUN), ("pretrained", "pretrained")):
        trained, on = TrainedModel(run, device="cpu"), f"{label(task)}, {name}"
        with torch.no_grad():
            forward = rate(partial(drain, partial(map, trained.module, batches)))
        yield "score on a task", on, rate(partial(trained.score_task, task, count)), forward
        yield "predict on files", on, rate(partial(drain, partial(predict, trained, paths))), forward


def commands(scratch):
    for n in range(100):
        shutil.copytree(STORED_RUN, scratch / "runs" / f"entry-{n // 5}" / f"seed-{n % 5}")
    for words in (
        ["--help"],
        ["train", "--nonsense"],
        ["train", "4-4", "--size=99999"],
        ["report", "runs", "--overwrite"],
    ):
        command = [sys.executable, "-m", "allpairs", *words]
        seconds = min(
            timed(lambda each: subprocess.run(each, capture_output=True, cwd=scratch), command) for _ in range(2)
        )
        yield f"allpairs {' '.join(words)}", "100 runs" * (words[0] == "report"), seconds, None


def own_data(scratch, count=1_000_000, rounds=4):
    """The same scenes from an .npz and from the generator, in short runs of the strict recipe that take turns."""
    generated, path, runs = allpairs.task("4-4"), scratch / "scenes.npz", itertools.count()

    def training_rate(task):
        options = {"recipe": "strict", "samples": 20_000, "eval_samples": 200, "device": "cpu"}
        result = allpairs.train(task, **options, out=scratch / f"own-{next(runs)}")
        return result["samples"] / result["train_seconds"]

    def taking(task):
        random = np.random.default_rng(0)
        return best_rate(lambda: task.take(random.integers(count // 2, size=512), threads=1), 512)

    def peak_bytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    Export(generated, count).to_npz(path)
    training_rate(generated)
    before, began, on = peak_bytes(), time.process_time(), f"{count:,} images of {label(generated)}"
    stored = allpairs.task(path)
    yield "load an .npz, CPU time", on, time.process_time() - began, None
    yield "take, one thread", on, taking(stored), taking(generated)
    yield "train", on, *np.max([[training_rate(stored), training_rate(generated)] for _ in range(rounds)], axis=0)
    yield "added peak memory", on, (peak_bytes() - before) / 1e6, count * generated.size**2 / 1e6, " MB"


def cpu_rate(work, count):
    return best_rate(work, count, seconds=0.2, clock=time.process_time)


def own_files(scratch, count=500):
    """This part and the next three are by CPU time, at one size and at ten times that."""
    task = TASKS[0]
    for scenes in (count, 10 * count):
        limit = cpu_rate(partial(task.batch, scenes, threads=1), scenes)
        for kind, name, zoom in (
            ("an .npz", "a.npz", 1),
            ("an .npz with zoom 4", "b.npz", 4),
            ("our PNG files", "c", 1),
        ):
            export, path = Export(task, scenes, zoom=zoom), scratch / f"{scenes}-{name}"
            (export.to_npz if path.suffix else export.to_pngs)(path)
            yield f"load {kind}", f"{scenes:,} scenes", cpu_rate(partial(allpairs.task, path), scenes), limit
        for file in image_paths(path):
            Image.fromarray(read_image(file)[0]).save(file)
        yield "load other PNG files", f"{scenes:,} scenes", cpu_rate(partial(allpairs.task, path), scenes), limit


def variants(scratch, count=500):
    """Digits need their files, so they are left to benchmarks/generator.py."""
    letters = written(scratch / "letters", map(glyphs, "ABCDE"))
    settings = [{"symbols": "novel"}, {"symbols": letters}, *({"corruption": name} for name in CORRUPTIONS)]
    for scenes, options in itertools.product((count, 10 * count), settings):
        task, name = allpairs.task(TASKS[0], **options), Path(*options.values()).name
        rates = (cpu_rate(partial(each.batch, scenes, threads=1), scenes) for each in (task, TASKS[0]))
        yield f"draw with {name}", f"{scenes:,} scenes", *rates


def answers(scratch, count=2000):
    task = TASKS[0]
    for scenes in (count, 10 * count):
        limit, sheet = cpu_rate(partial(task.batch, scenes, threads=1), scenes), scratch / "answers.csv"
        names, export = file_names(scenes), Export(task, scenes)
        order = np.random.default_rng(0).permutation(scenes)
        sheet.write_text("".join(f'{names[n]},"Scene {n} has lines. ANSWER: {n % 3 > 0}"\n' for n in order))
        for kind, path in (("an .npz", scratch / f"{scenes}.npz"), ("a folder", scratch / str(scenes))):
            (export.to_npz if path.suffix else export.to_pngs)(path)
            rate = cpu_rate(partial(score_answers, sheet, path), scenes)
            yield f"score against {kind}", f"{scenes:,} scenes", rate, limit


def diagnostics(scratch, count=20):
    """Beside the model's forward passes over the same ready scenes."""
    torch.set_num_threads(1)
    task, trained = TASKS[0], TrainedModel("pretrained", device="cpu")

    def forward(*batches):
        ready = [part for images in batches for part in torch.from_numpy(as_floats(images)).split(64)]
        with torch.no_grad():
            return cpu_rate(lambda: [trained.module(part) for part in ready], sum(map(len, batches)))

    for pairs in (2, 20):
        export = Export(allpairs.task(f"{pairs}-9"), 1)
        export.to_pngs(folder := scratch / f"explain-{pairs}")
        rate = cpu_rate(partial(explain, trained, *image_paths(folder)), 1)
        yield "explain", label(export.task), rate, forward(export.task.batch(1).images)
    for scenes in (count, 10 * count):
        suite = partial(run_suite, trained, task, scenes, trained.outside_training)
        scored = [row for row in suite() if "accuracy" in row]
        tasks = [allpairs.task(row["task"], row["size"], **Variant.noted(row).notes()) for row in scored]
        limit = forward(*(each.batch(scenes, split="test").images for each in tasks))
        yield "evaluate --suite", f"{scenes:,} scenes a row", cpu_rate(suite, scenes * len(tasks)), limit


def cells(what, on, value, baseline, unit="/s"):
    if baseline is None:
        return [what, on, f"{value:.2f} s", "", ""]
    return [
        what,
        on,
        f"{value:,.{0 if value > 10 else 1}f}{unit}",
        f"{baseline:,.0f}{unit}",
        f"{value / baseline:.{0 if value > baseline / 10 else 1}%}",
    ]


# Own data comes first, while the process's peak memory is still its own.
_PARTS = (own_data, loaders, exports, inference, commands, own_files, variants, answers, diagnostics)
PARTS = {part.__name__: part for part in _PARTS}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = [cells(*row) for name in sys.argv[1:] or PARTS for row in PARTS[name](Path(folder))]
    print(Table(["interface", "on", "measured", "baseline", "ratio"], rows, processor_name()).markdown())
