"""Endless, prefetched batches of a task, shared out between ranks and DataLoader workers."""

import itertools
import math
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed
from torch.utils.data import IterableDataset, get_worker_info

from allpairs import tasks
from allpairs.cores import usable_cores
from allpairs.data.recycling import Recycler
from allpairs.data.tensors import model_input, moved, pick_device, staged
from allpairs.errors import AllPairsError, whole_number
from allpairs.kernels.floats import as_floats, with_channels
from allpairs.kernels.shuffle import shuffled
from allpairs.limits import MAX_COUNT, MAX_INDEX, MAX_THREADS
from allpairs.quantities import parse_count

_BYTES_WORTH_A_JOB = 2**22
_MOST_DEFAULT_THREADS = 16  # each holds a batch ready


def rank_and_ranks() -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class Stream(IterableDataset[tuple[Tensor, Tensor]]):
    """Batches of (float images (batch, channels, size, size) in [0, 1], int64 labels), on `device`.

    Of R ranks, rank r gets batches r, r + R, … of the one-process stream. A second loop goes on where the first
    stopped. `start` is the first scene's index; `length` repeats that many scenes, reshuffled on each pass;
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
    ) -> None:
        self.task, self.seed, self.split = tasks.task(task, size, data_dir), seed, split
        self.task.batch(0, seed=seed, split=split)  # a bad seed or split shows here, not in a thread
        self.batch_size = self.task.checked_count(parse_count(batch_size, "the batch size"))
        self.start = whole_number("the first index", start, 0, MAX_INDEX - MAX_COUNT)
        whole = self.task.length(split)
        self.length = whole if length is None else parse_count(length, "the length", high=whole or MAX_COUNT)
        self.threads = threads if threads is None else whole_number("the number of threads", threads, 1, MAX_THREADS)
        if dtype not in (torch.float32, torch.uint8):
            raise AllPairsError(f"dtype must be torch.float32 or torch.uint8, not {dtype}")
        self.device, self.floats = pick_device(device), dtype == torch.float32
        self._batches: Iterator[tuple[Tensor, Tensor]] | None = None
        self._process = os.getpid()
        self._delivered = 0

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_batches": None}

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> tuple[Tensor, Tensor]:
        if self._batches is None or self._process != os.getpid():
            self._batches, self._process = _prefetched(copy(self)), os.getpid()
        try:
            batch = next(self._batches)
        except BaseException:
            self._batches = None  # so that a loop cut short by Ctrl-C can be run again
            raise
        self._delivered += 1
        return batch

    def _render(self, numbers: np.ndarray, memory: Recycler) -> list[tuple[Tensor, Tensor]]:
        offsets = numbers[:, None] * self.batch_size + np.arange(self.batch_size)
        positions = np.uint64(self.start) + offsets.astype(np.uint64)
        batch = self.task.take(shuffled(positions.ravel(), self.length, self.seed), self.seed, self.split, threads=1)
        converts = self.floats and self.device.type == "cpu"
        images = as_floats(batch.images, memory.empty()) if converts else with_channels(batch.images)
        parts = (staged(array, self.device).split(self.batch_size) for array in (images, batch.labels))
        return list(zip(*parts, strict=True))


def _prefetched(stream: Stream) -> Iterator[tuple[Tensor, Tensor]]:
    (rank, ranks), worker = rank_and_ranks(), get_worker_info()
    turn, turns = (0, 1) if worker is None else (worker.id, worker.num_workers)
    threads = stream.threads or min(max(usable_cores() // turns, 1), _MOST_DEFAULT_THREADS)
    per_job = max(_BYTES_WORTH_A_JOB // (stream.batch_size * math.prod(stream.task.image_shape)), 1)
    memory = Recycler((per_job * stream.batch_size, stream.task.channels, stream.task.size, stream.task.size))
    jobs: deque[Future[list[tuple[Tensor, Tensor]]]] = deque()
    with ThreadPoolExecutor(threads, thread_name_prefix="allpairs") as pool:
        for first in itertools.count(0, per_job):
            own = stream._delivered + turn + turns * np.arange(first, first + per_job)
            jobs.append(pool.submit(stream._render, own * ranks + rank, memory))
            for images, labels in jobs.popleft().result() if len(jobs) > threads else ():
                images = moved(images, stream.device)
                yield (
                    model_input(images) if stream.floats and images.dtype == torch.uint8 else images,
                    moved(labels, stream.device),
                )
