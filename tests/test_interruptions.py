import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from conftest import MY_MODEL, TINY, TINY_FLAGS, StopAfter, python

import allpairs
from allpairs import AllPairsError
from allpairs.runs import recorder
from allpairs.runs.folder import RunFolder
from allpairs.training import monitor
from allpairs.training.signals import Interrupted


def weights(folder):
    return Path(folder, "model.safetensors").read_bytes()


GATED = [{"tasks": ["1-4"], "size": 32, "until": 0.9, "gate": 0.3}, {"tasks": ["1-4", "2-4"], "size": 40}]
OWN = {"model_options": None, "recipe_options": {"lr": 0.01}}


@pytest.mark.parametrize(
    "options",
    [
        {"recipe_options": {"stages": GATED}},
        {"recipe": "strict"},
        {"model": f"{MY_MODEL}:dense", "train_set": 100, **OWN},
        {"model": f"{MY_MODEL}:convolutional", "size": 56, **OWN},
    ],
    ids=["curriculum and replay", "agreement", "dropout and a fixed set", "batch norm"],
)
def test_stopped_and_resumed_equals_uninterrupted(monkeypatch, options):
    options = TINY | {"samples": 1400} | options
    whole = allpairs.train("4-4", **options, out="whole")
    monkeypatch.setattr(recorder, "_FIRST_POINT", 200)  # so this also shows that validation changes no training state
    for steps, number in ((5, signal.SIGINT), (15, signal.SIGTERM), (51, signal.SIGINT)):
        with pytest.raises(Interrupted, match="run the same command again"):
            allpairs.train("4-4", **options, out="parts", callbacks=[StopAfter(steps, number)])
    assert allpairs.train("4-4", **options, out="parts").test_errors == whole.test_errors
    assert weights("parts") == weights("whole")
    samples = [point["samples"] for point in RunFolder(Path("parts")).metrics()]
    assert samples == sorted(set(samples)) and len(samples) == 8


def test_a_full_disk_keeps_the_last_checkpoint(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(Interrupted):
        allpairs.train("4-4", **TINY, out="run", callbacks=[StopAfter(5)])
    assert not allpairs.load("run").training
    before = Path("run/state.pt").read_bytes()
    with monkeypatch.context() as patch, pytest.raises(AllPairsError, match="No space left"):
        patch.setattr(os, "fsync", full)
        allpairs.train("4-4", **TINY, out="run")
    assert Path("run/state.pt").read_bytes() == before and not list(Path("run").glob(".*partial"))
    assert allpairs.train("4-4", **TINY, out="run").samples == 400


def test_weights_that_turn_bad_never_replace_a_good_checkpoint(monkeypatch):
    def spoil(model, images, labels, logits):
        model.calls = getattr(model, "calls", 0) + 1
        return logits.sum() * (float("nan") if model.calls > 6 else 0)

    monkeypatch.setattr(monitor, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(AllPairsError, match="not finite"):
        allpairs.train("4-4", **TINY, out="run", extra_loss=spoil)
    state = torch.load("run/state.pt", weights_only=True)
    assert state["counters"][0] == 96 and all(each.isfinite().all() for each in state["model"].values())


def start_saving_at_every_step():
    code = "import allpairs.cli, allpairs.training.monitor as m; m.CHECKPOINT_SECONDS = 0; allpairs.cli.main()"
    state = Path("run/state.pt")
    before = state.stat().st_mtime_ns if state.exists() else None
    command = [sys.executable, "-c", code, "train", "4-4", "--samples=10M", "--out=run", *TINY_FLAGS]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    while not state.exists() or state.stat().st_mtime_ns == before:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    return process


def test_kills_signals_and_a_second_process(cli):
    moments, reached = random.Random(0), 0
    for number in (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM):
        with start_saving_at_every_step() as process:
            try:
                cli("train", "4-4", "--samples=10M", "--out=run", *TINY_FLAGS, fails="in use by another process")
                time.sleep(0.2 * moments.random())
            finally:
                process.send_signal(number)
            message = process.stderr.read()
        assert reached <= (reached := torch.load("run/state.pt", weights_only=True)["counters"][0])
    assert (
        reached > 0
        and process.returncode == 143
        and "run the same command again" in message
        and "Traceback" not in message
    )


def torchrun(*arguments):
    return python(
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--local-addr=127.0.0.1",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "-m",
        "allpairs",
        *arguments,
    )


def test_two_ranks_learn_counts_as_one_process_does():
    losses = [{"loss": loss, "samples": 85} for loss in ("distant-agreement", "periodicity")]
    options = {"labels": 20, "optimizer": "adadelta", "lr": 0.5, "samples": 170, "recipe_options": {"phases": losses}}
    allpairs.train("4-4", **TINY | options, out="one")
    flags = [f"--{name}={options[name]}" for name in ("labels", "optimizer", "lr", "samples")]
    torchrun("train", "4-4", *flags, f"--recipe-option=phases={json.dumps(losses)}", "--out=two", *TINY_FLAGS)
    torch.testing.assert_close(allpairs.load("one").state_dict(), allpairs.load("two").state_dict(), atol=2e-4, rtol=0)


@pytest.mark.parametrize("recipe", ["strict", "fast"])
def test_two_ranks_match_one_process_and_can_take_over_its_run(cli, recipe):
    stages = {"stages": GATED} if recipe == "fast" else {}
    options = TINY | {"samples": 801, "recipe": recipe, "optimizer": "adadelta", "lr": 0.5, "recipe_options": stages}
    allpairs.train("4-4", **options, out="one")
    if recipe == "fast":
        with pytest.raises(Interrupted):
            allpairs.train("4-4", **options, out="two", callbacks=[StopAfter(3)])
    flags = [f"--recipe-option=stages={json.dumps(GATED)}"] if stages else []
    out = torchrun(
        "train",
        "4-4",
        "--samples=801",
        f"--recipe={recipe}",
        "--optimizer=adadelta",
        "--lr=0.5",
        "--out=two",
        *TINY_FLAGS,
        *flags,
    )
    assert out.count("test accuracy") == 1 and RunFolder(Path("two")).result()["ranks"] == 2
    one, two = (torch.load(f"{name}/state.pt", weights_only=True) for name in ("one", "two"))
    assert one["loader"]["sampler"]["counters"] == two["loader"]["sampler"]["counters"]
    torch.testing.assert_close(allpairs.load("one").state_dict(), allpairs.load("two").state_dict(), atol=2e-3, rtol=0)


SYNCED = """
import torch
from torch import distributed, nn

class Synced(nn.BatchNorm1d):
    "Like SyncBatchNorm, which needs a GPU: in training mode it waits for every rank."
    def forward(self, features):
        if self.training and distributed.is_initialized():
            distributed.all_reduce(torch.zeros(1))
        return super().forward(features)

def make(channels, size, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(size**2, classes), Synced(classes))
"""


def test_all_ranks_refit_a_synchronised_batch_norm():
    Path("synced.py").write_text(SYNCED)
    flags = "--model=synced.py:make", "--samples=12k", "--batch-size=500", "--eval-samples=20", "--device=cpu"
    torchrun("train", "2-2", *flags, "--out=run")
    assert [point["samples"] for point in RunFolder(Path("run")).metrics()] == [10_000, 12_000]


STORED = Path(__file__).parent / "stored" / "version-1"


def test_what_version_1_stored_still_opens(cli):
    assert "verified" in cli("verify", STORED / "finished", "--device=cpu").out
    assert json.loads(cli("evaluate", STORED / "finished", "--data", STORED / "scenes.npz", "--json").out)["count"] == 4
    cli("report", STORED)
    shutil.copytree(STORED / "stopped", "run")
    assert "Resuming after 80 samples" in cli("train", "4-4", "--samples=400", *TINY_FLAGS, "--out=run").err
    torch.testing.assert_close(
        allpairs.load("run").state_dict(), allpairs.load(STORED / "finished").state_dict(), atol=0.02, rtol=0
    )


@pytest.mark.parametrize("file", ["config.json", "result.json", "metrics.jsonl", "model.safetensors", "state.pt"])
def test_a_damaged_file_is_named(cli, file):
    shutil.copytree(STORED / ("stopped" if file == "state.pt" else "finished"), "run")
    Path("run", file).write_bytes(Path("run", file).read_bytes()[:50])
    command = ["train", "4-4", "--samples=400", *TINY_FLAGS, "--out"] if file == "state.pt" else ["verify"]
    cli(*command, "run", fails=f"{file} is damaged")


def test_a_newer_format_is_refused(cli):
    config = shutil.copytree(STORED / "finished", Path("run")) / "config.json"
    config.write_text(json.dumps({"format_version": 3}))
    cli("evaluate", "run", fails="needs a newer allpairs")
