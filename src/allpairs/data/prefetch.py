"""Preparing batches ahead of their use, in threads."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Prefetcher(Generic[Item]):
    """A queue of jobs whose results come back in order. With no threads, a job runs when it is popped."""

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="allpairs") if threads else None
        self._results: deque[Callable[[], Item]] = deque()

    def __len__(self) -> int:
        return len(self._results)

    def submit(self, job: Callable[[], Item]) -> None:
        self._results.append(job if self._pool is None else self._pool.submit(job).result)

    def pop(self) -> Item:
        return self._results.popleft()()

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
