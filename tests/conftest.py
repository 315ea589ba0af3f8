import gzip
import signal
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image, ImageDraw, ImageFont

import allpairs
from allpairs.cli import main
from allpairs.studies import launcher
from allpairs.training.callbacks import Callback

ROOT = Path(__file__).parent.parent
MY_MODEL = ROOT / "examples" / "my_model.py"
# A run of a second or less.
TINY_MODEL = {"widths": [4, 12, 16], "depths": [0, 1], "types": 12}
TINY = {"samples": 400, "batch_size": 16, "eval_samples": 50, "model_options": TINY_MODEL, "device": "cpu"}
TINY_FLAGS = [
    "--batch-size=16", "--eval-samples=50", "--device=cpu",
    "--model-option=widths=4,12,16", "--model-option=depths=0,1", "--model-option=types=12",
]  # fmt: skip

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a CUDA device")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and checks that it succeeds or else fails with one line."""

    def run(*arguments, fails=None):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        if fails is None:
            assert ended.value.code == 0, err
        else:
            assert ended.value.code == 1 and fails in err.splitlines()[-1], err
            assert err.splitlines()[-1].startswith("error: ")
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def in_this_process(monkeypatch):
    """Spares each study the start of a worker. The launcher's own tests use real ones."""
    monkeypatch.setattr(launcher._Worker, "_start", lambda self: None)
    monkeypatch.setattr(launcher._Worker, "stop", lambda self: None)
    monkeypatch.setattr(launcher._Worker, "run", lambda self, job: job(self.device))


class StopAfter(Callback):
    def __init__(self, steps, number=signal.SIGINT):
        self.left, self.number = steps, number

    def stepped(self, *state):
        self.left -= 1
        if not self.left:
            signal.raise_signal(self.number)


def python(*arguments, stderr_too=False, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + stderr_too * done.stderr


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    return allpairs.train("4-4", **TINY, out=tmp_path_factory.mktemp("runs") / "tiny").folder


def reference(name):
    path = ROOT.parent / "shared" / "reference" / f"{name}.npz"
    if not path.exists():
        pytest.skip("the samples of the authors' generator are not part of the project, and are absent here")
    return path, dict(np.load(path))


def write_symbols(folder, types=4, examples=1):
    """Dark letters on white, with a subfolder for each. Examples of a type differ in their width."""
    for letter in "AKTZQRWY"[:types]:
        (Path(folder) / letter).mkdir(parents=True)
        for n in range(examples):
            picture = Image.new("L", (60, 60), "white")
            ImageDraw.Draw(picture).text((10, 5), letter, "black", ImageFont.load_default(40))
            picture.resize((60 + 3 * n, 60)).save(Path(folder) / letter / f"{n}.png")
    return Path(folder)


def write_natural_sets(folder):
    """Small sets in the published formats, in which image n is all of value n and has the label n % 10."""
    for name, pack, suffix in (("mnist", bytes, ""), ("fashion-mnist", gzip.compress, ".gz")):
        (folder / name).mkdir(parents=True)
        for prefix, count in (("train", 100), ("t10k", 20)):
            numbers = np.arange(count, dtype=np.uint8)
            images = struct.pack(">4I", 0x803, count, 28, 28) + numbers.repeat(784).tobytes()
            labels = struct.pack(">2I", 0x801, count) + (numbers % 10).tobytes()
            (folder / name / f"{prefix}-images-idx3-ubyte{suffix}").write_bytes(pack(images))
            (folder / name / f"{prefix}-labels-idx1-ubyte{suffix}").write_bytes(pack(labels))
    (folder / "cifar10").mkdir()
    for n, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        records = np.arange(20 * n, 20 * n + 20, dtype=np.uint8).repeat(3073).reshape(20, 3073)
        records[:, 0] %= 10
        records.tofile(folder / "cifar10" / f"{name}.bin")
