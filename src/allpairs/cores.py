"""The cores that this process may use, and plain threads to run on them."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="allpairs")


def in_slices(work: Callable[[slice], None], count: int, parts: int) -> None:
    """Cover range(count) with `parts` calls of `work` side by side, the first in this thread."""
    first, *rest = (slice(count * part // parts, count * (part + 1) // parts) for part in range(parts))
    pending = [_pool(os.getpid()).submit(work, rows) for rows in rest]
    work(first)
    for future in pending:
        future.result()
