"""Endless, prefetched batches of a task, shared out between ranks and DataLoader workers."""

import itertools
import math
import os
from collections.abc import Iterator
from contextlib import closing
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed
from torch.utils.data import IterableDataset, get_worker_info

from allpairs import tasks
from allpairs.cores import usable_cores
from allpairs.data.prefetch import Prefetcher
from allpairs.data.recycling import Recycler
from allpairs.data.tensors import model_input, moved, pick_device, staged
from allpairs.errors import AllPairsError, whole_number
from allpairs.kernels.floats import as_floats, with_channels
from allpairs.kernels.shuffle import shuffled
from allpairs.limits import MAX_COUNT, MAX_INDEX, MAX_SEED, MAX_THREADS
from allpairs.quantities import parse_count

_BYTES_WORTH_A_JOB = 2**22
_MOST_DEFAULT_THREADS = 16  # each holds a batch ready
_EPOCH_STRIDE = 2**40  # scenes between the starts of two epochs under DataLoader workers
_MOST_LOCAL_RANKS, _MOST_WORKERS = 64, 512


def _process_group() -> tuple[int, int] | None:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def rank_and_ranks() -> tuple[int, int]:
    return _process_group() or (int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))


class Stream(IterableDataset[tuple[Tensor, Tensor]]):
    """Batches of (float images (batch, channels, size, size) in [0, 1], int64 labels), on `device`.

    Of R ranks, rank r gets batches r, r + R, … of the one-process stream. A second loop goes on where the first
    stopped. DataLoader workers run ahead by an amount that depends on timing, so under them each further epoch
    jumps to a fresh stretch of the stream instead, which is the same in every run.

    `start` is the first scene's index; `length` repeats that many scenes, reshuffled on each pass;
    `dtype=torch.uint8` keeps the bytes.
    """

    def __init__(
        self,
        task: str | tasks.Task,
        batch_size: int = 512,
        device: str | torch.device = "cpu",
        seed: int = 0,
        split: str = "train",
        start: int = 0,
        length: int | str | None = None,
        size: int | None = None,
        data_dir: str | Path | None = None,
        threads: int | None = None,
        dtype: torch.dtype = torch.float32,
        *,
        symbols: str | Path | None = None,
        corruption: str | None = None,
    ) -> None:
        self.task, self.split = tasks.task(task, size, data_dir, symbols=symbols, corruption=corruption), split
        self.seed = whole_number("the seed", seed, 0, MAX_SEED)
        self.task.batch(0, split=split)  # a bad split or a missing file shows here, not in a thread
        self.batch_size = self.task.checked_count(parse_count(batch_size, "the batch size"))
        self.start = whole_number("the first index", start, 0, MAX_INDEX - MAX_COUNT)
        whole = self.task.length(split)
        self.length = whole if length is None else parse_count(length, "the length", high=whole or MAX_COUNT)
        self.threads = threads if threads is None else whole_number("the number of threads", threads, 1, MAX_THREADS)
        if dtype not in (torch.float32, torch.uint8):
            raise AllPairsError(f"dtype must be torch.float32 or torch.uint8, not {dtype}")
        self.device, self.floats = pick_device(device), dtype == torch.float32
        self._batches: Iterator[tuple[Tensor, Tensor]] | None = None
        self._process: int | None = None  # that the position below belongs to
        self._epoch = self._delivered = 0
        self._parents_group: tuple[int, int] | None = None
        # Workers get a copy of this object and die with their epoch, so they count epochs in shared memory.
        self._epochs_begun = torch.zeros(_MOST_LOCAL_RANKS, _MOST_WORKERS, dtype=torch.int32, device="cpu")
        self._epochs_begun.share_memory_()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_batches": None, "_process": None, "_parents_group": _process_group()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._epochs_begun.share_memory_()

    def __iter__(self) -> "Stream":
        worker, arrived = get_worker_info(), self._process != os.getpid()
        begun = self._epochs_begun.numpy()[self._rank_and_ranks()[0] % _MOST_LOCAL_RANKS]
        if worker is None:
            self._move_to(int(begun[0]))  # past whatever workers have delivered
        elif arrived or self._delivered:
            self._move_to(int(begun[worker.id]))
            # The last worker also counts for those that a later DataLoader may add.
            begun[worker.id : worker.id + 1 if worker.id + 1 < worker.num_workers else None] = self._epoch + 1
        if arrived:
            self._batches, self._process = None, os.getpid()
        return self

    def __next__(self) -> tuple[Tensor, Tensor]:
        if self._process != os.getpid():
            iter(self)
        if self._batches is None:
            self._batches = _prefetched(copy(self), *self._rank_and_ranks())
        try:
            batch = next(self._batches)
        except BaseException:
            self._batches = None  # so that a loop cut short by Ctrl-C can be run again
            raise
        self._delivered += 1
        return batch

    def _rank_and_ranks(self) -> tuple[int, int]:
        """A spawned worker is not in its parent's process group."""
        return (self._parents_group if get_worker_info() else None) or rank_and_ranks()

    def _move_to(self, epoch: int) -> None:
        if epoch != self._epoch:
            self._epoch, self._delivered, self._batches = epoch, 0, None

    def _render(self, numbers: np.ndarray, memory: Recycler) -> list[tuple[Tensor, Tensor]]:
        """Batches that share no memory, so that each can be changed, kept or saved alone."""
        stride = _EPOCH_STRIDE + -_EPOCH_STRIDE % (self.length or 1)  # whole passes over a fixed set
        offsets = numbers[:, None] * self.batch_size + np.arange(self.batch_size)
        positions = np.uint64((self.start + self._epoch * stride) % 2**64) + offsets.astype(np.uint64)
        scenes = self.task.take(shuffled(positions.ravel(), self.length, self.seed), self.seed, self.split, threads=1)
        batches = []
        for first in range(0, len(scenes), self.batch_size):
            images, labels = (array[first : first + self.batch_size] for array in (scenes.images, scenes.labels))
            if self.floats and self.device.type == "cpu":
                images = as_floats(images, memory.empty())
            elif len(numbers) > 1:
                images = images.copy()
            batches.append((staged(with_channels(images), self.device), staged(labels.copy(), self.device)))
        return batches


def _prefetched(stream: Stream, rank: int, ranks: int) -> Iterator[tuple[Tensor, Tensor]]:
    worker = get_worker_info()
    turn, turns = (0, 1) if worker is None else (worker.id, worker.num_workers)
    threads = stream.threads or min(max(usable_cores() // turns, 1), _MOST_DEFAULT_THREADS)
    per_job = max(_BYTES_WORTH_A_JOB // (stream.batch_size * math.prod(stream.task.image_shape)), 1)
    memory = Recycler((stream.batch_size, stream.task.channels, stream.task.size, stream.task.size), 4 * per_job)
    with closing(Prefetcher[list[tuple[Tensor, Tensor]]](threads)) as jobs:
        for first in itertools.count(0, per_job):
            own = stream._delivered + turn + turns * np.arange(first, first + per_job)
            jobs.submit(partial(stream._render, own * ranks + rank, memory))
            for images, labels in jobs.pop() if len(jobs) > threads else ():
                images = moved(images, stream.device)
                yield (
                    model_input(images) if stream.floats and images.dtype == torch.uint8 else images,
                    moved(labels, stream.device),
                )
