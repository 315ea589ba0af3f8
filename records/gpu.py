"""Runs the GPU tests and then the records that are missing, within a time limit: `make records-gpu MINUTES=8`.

All runs are packed into one archive, from which the next call goes on. To publish those that have finished, unpack it
in the checkout, copy their folders from `runs-gpu/` to `records/`, and run `make records`.
"""

import argparse
import hashlib
import shlex
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from allpairs.data.tensors import pick_device
from allpairs.errors import AllPairsError
from allpairs.files import replacing
from allpairs.runs.folder import RESULT, STATE, WEIGHTS


class Record(NamedTuple):
    name: str
    arguments: str  # of `allpairs train`
    seeds: int = 1
    keeps_weights: bool = False
    needs_data: bool = False


# In order of value.
RECORDS = [
    Record("7-7-strict-rerun", "7-7 --recipe strict", seeds=3),
    Record("typenet-published-4-4", "4-4 --model typenet --recipe typenet", keeps_weights=True),
    Record("typenet-paper-10M", "4-4 --recipe paper --samples 10M"),
    Record("equal-budget-resnet18-10M", "4-4 --recipe paper --model resnet18 --samples 10M"),
    Record("equal-budget-relational-10M", "4-4 --recipe paper --model relational --samples 10M"),
    Record("typenet-compiled", "4-4 --recipe paper --samples 1M --recipe-option compile=true"),
    *(Record(f"few-labels-{n}-{n}-gpu", f"{n}-{n} --labels 100", seeds=3) for n in (4, 7)),
    Record("few-labels-18-18-gpu", "18-18 --labels 1000", keeps_weights=True),
    Record("typenet-small-6-6", "6-6 --model typenet-small"),
    *(Record(f"{n}-{n}-strict", f"{n}-{n} --recipe strict", keeps_weights=True) for n in (8, 9)),
    *(Record(f"{name}-compact", name, needs_data=True) for name in ("cifar10", "fashion-mnist", "mnist")),
    *(Record(f"{n}-{n}-strict", f"{n}-{n} --recipe strict") for n in range(10, 19)),
]
CHECKOUT = Path(__file__).resolve().parent.parent
FOLDER = "runs-gpu"
SECONDS_TO_SAVE, SECONDS_TO_PACK = 10, 5


def run_until(deadline, *arguments):
    """The exit status, or None if time ran out. On SIGTERM a run saves its checkpoint."""
    if time.monotonic() >= deadline:
        return None
    with subprocess.Popen([sys.executable, *map(str, arguments)], cwd=CHECKOUT) as process:
        try:
            return process.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            return None
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(SECONDS_TO_SAVE)
            process.kill()


def pack(work, archive):
    with replacing(archive) as file, tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as packed:
        packed.add(work, FOLDER)


def commands(options, work):
    """Yields the name, the arguments and the folder of each run that has no result, and whether to keep its weights."""
    for record in RECORDS:
        for name in (f"{record.name}/seed-{seed}" for seed in range(record.seeds)):
            if any((root / name / RESULT).exists() for root in (CHECKOUT / "records", work)):
                continue
            if record.needs_data and options.data_dir is None:
                print(f"{name} is left out: it needs DATA_DIR", flush=True)
                continue
            words = [*record.arguments.split(), "--preset=gpu", f"--seed={name.rpartition('-')[2]}"]
            words += [f"--data-dir={options.data_dir}"] if record.needs_data else []
            words += [f"--device={options.device}", *shlex.split(options.extra), f"--out={work / name}"]
            yield name, words, record.keeps_weights


def work_through(options, work, deadline):
    """Returns what failed."""
    source = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(CHECKOUT.glob("src/**/*.py")))).hexdigest()
    passed, failed = work / "tests-passed.txt", []
    if not passed.exists() or passed.read_text() != source:
        status = run_until(deadline, "-m", "pytest", "-q", "-m", "gpu", "tests/test_gpu.py")
        if status == 0:
            passed.write_text(source)
        failed += ["the GPU tests"] if status else []
    for name, words, keeps_weights in commands(options, work):
        status = run_until(deadline, "-m", "allpairs", "train", *words)
        finished = (work / name / RESULT).exists()
        # What is not needed to resume or to publish would only swell the archive.
        for file in [STATE] * finished + [WEIGHTS] * (not (finished and keeps_weights)):
            (work / name / file).unlink(missing_ok=True)
        if status is None:
            print("Time is up. The same command goes on from the archive.")
            break
        failed += [name] if status else []
        pack(work, options.archive)
    return failed


def main(arguments=None):
    began, parser = time.monotonic(), argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--archive", type=Path, required=True, help="written, and gone on from if it exists")
    parser.add_argument("--data-dir", type=Path, help="the natural-image sets, relative to the checkout")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--extra", default="", help="more options for every run, such as a tiny budget")
    options = parser.parse_args(arguments)
    try:
        pick_device(options.device)
    except AllPairsError as error:
        sys.exit(f"error: {error}")
    with tempfile.TemporaryDirectory() as scratch:
        (work := Path(scratch, FOLDER)).mkdir()
        if options.archive.exists():
            with tarfile.open(options.archive) as packed:
                packed.extractall(scratch, filter="data")
        try:
            failed = work_through(options, work, began + 60 * options.minutes - SECONDS_TO_SAVE - SECONDS_TO_PACK)
        finally:
            pack(work, options.archive)
    print(f"Packed into {options.archive}.")
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
