"""Shared by the benchmarks."""

import time


def best_rate(work, items, seconds=1.0):
    """Items a second in the quickest of as many calls as fit in `seconds`, after one to warm up."""
    work()
    best, deadline = float("inf"), time.perf_counter() + seconds
    while best == float("inf") or time.perf_counter() < deadline:
        began = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - began)
    return items / best
