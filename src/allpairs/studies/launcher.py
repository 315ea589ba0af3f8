"""Spreading runs over local GPUs or cores, or over Slurm. A run that fails does not stop the others."""

import os
import queue
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import get_context, parent_process
from pathlib import Path
from typing import Any

import torch

from allpairs.data.tensors import pick_device
from allpairs.errors import AllPairsError, whole_number
from allpairs.files import write_text
from allpairs.limits import MAX_THREADS
from allpairs.reporting.runs import Run
from allpairs.runs.folder import FAILURE, RESULT, RunFolder
from allpairs.training.train import train
from allpairs.user_code import describe_failure

_MOST_REQUEUES = 1000


@dataclass(frozen=True)
class Job:
    out: Path
    options: dict[str, Any]  # of `allpairs.train`

    def __call__(self, device: str, threads: int | None = None) -> str | None:
        """Returns the cause of a failure."""
        if threads:
            torch.set_num_threads(threads)
        options: dict[str, Any] = self.options | {"out": self.out, "device": device}
        try:
            train(**options)
        except Exception as error:
            return str(error) if isinstance(error, AllPairsError) else describe_failure(error)
        return None

    def checkpoint(self, *arguments: Any) -> Any:
        """submitit calls this on pre-emption or time-out. The same job resumes from its folder."""
        import submitit

        return submitit.helpers.DelayedSubmission(self, *arguments)


@dataclass(frozen=True)
class Launcher:
    device: str = "auto"
    jobs: int | None = None  # runs at once: by default one for each GPU, or for every two cores
    cluster: str | None = None  # submitit's "slurm", or its "local" to try that path without a cluster
    cluster_options: dict[str, Any] = field(default_factory=dict)  # submitit's parameters
    on_end: Callable[[Run], None] = lambda run: None

    def __post_init__(self) -> None:
        if self.jobs is not None:
            whole_number("the number of jobs", self.jobs, 1, MAX_THREADS)
        if self.cluster not in (None, "slurm", "local"):
            raise AllPairsError(f"the cluster must be slurm or local, not {self.cluster!r}")

    def run(self, jobs: Sequence[Job], logs: Path) -> list[Run]:
        """The runs, in the order of their jobs."""
        return self._on_cluster(jobs, logs) if self.cluster else self._locally(jobs)

    def _ended(self, job: Job, failure: str | None) -> Run:
        folder = RunFolder(job.out)
        if failure and not folder.has(RESULT):
            with suppress(AllPairsError, OSError):  # the failure may well be a full disk
                write_text(job.out / FAILURE, f"{failure}\n")
        run = Run(folder, failure=failure) if failure else Run.read(job.out)
        self.on_end(run)
        return run

    def _locally(self, jobs: Sequence[Job]) -> list[Run]:
        device = pick_device(self.device)
        gpus = [f"cuda:{n}" for n in range(torch.cuda.device_count())] if str(device) == "cuda" else [str(device)]
        cores = torch.get_num_threads()  # which heeds OMP_NUM_THREADS; threads that share a core all but stop
        slots = min(self.jobs or (max(cores // 2, 1) if device.type == "cpu" else len(gpus)), len(jobs))
        idle: queue.Queue[_Worker] = queue.Queue()
        for slot in range(slots):
            idle.put(_Worker(gpus[slot % len(gpus)], max(cores // slots, 1)))
        workers = list(idle.queue)

        def work(job: Job) -> Run:
            worker = idle.get()
            try:
                return self._ended(job, worker.run(job))
            finally:
                idle.put(worker)

        with ThreadPoolExecutor(slots) as threads:
            try:
                return list(threads.map(work, jobs))
            finally:
                for worker in workers:
                    worker.stop()

    def _on_cluster(self, jobs: Sequence[Job], logs: Path) -> list[Run]:
        import submitit

        try:
            executor = submitit.AutoExecutor(logs, self.cluster, slurm_max_num_timeout=_MOST_REQUEUES)
            gpus = int(self.cluster == "slurm" and self.device != "cpu")
            defaults = {
                "name": "allpairs",
                "timeout_min": 240,
                "cpus_per_task": 8 if gpus else 2,
                "gpus_per_node": gpus,
            }
            executor.update_parameters(
                **defaults | {"slurm_array_parallelism": self.jobs or 256} | self.cluster_options
            )
            with executor.batch():
                submitted = [executor.submit(job, self.device) for job in jobs]
        except (RuntimeError, NameError, ValueError, AssertionError) as error:
            raise AllPairsError(f"cannot submit to {self.cluster}: {' '.join(str(error).split())[:400]}") from None
        runs = []
        for job, handle in zip(jobs, submitted, strict=True):
            try:
                failure = handle.result()
            except RuntimeError as error:  # which submitit's errors are
                failure = f"{describe_failure(error)}; see {handle.paths.stderr}"
            runs.append(self._ended(job, failure))
        return runs


class _Worker:
    """A process that takes one job after another, and is replaced if one kills it."""

    def __init__(self, device: str, threads: int) -> None:
        self.device, self.threads, self.stopped = device, threads, False
        self._start()

    def _start(self) -> None:
        self._process = ProcessPoolExecutor(1, get_context("spawn"), _end_with_parent)
        self._process_id = self._process.submit(os.getpid)

    def run(self, job: Job) -> str | None:
        try:
            return self._process.submit(job, self.device, self.threads).result()
        except BrokenProcessPool:
            if self.stopped:
                raise KeyboardInterrupt from None
            self._start()
            return "its process died, perhaps for lack of memory"

    def stop(self) -> None:
        """A run under way takes SIGTERM as the cue to save a checkpoint."""
        self.stopped = True
        with suppress(BrokenProcessPool, ProcessLookupError):
            os.kill(self._process_id.result(), signal.SIGTERM)
        self._process.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    """Else a worker whose launcher was killed would go on for ever, and keep its folder locked."""

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
