"""Shared by the benchmarks."""

import time


def best_rate(work, items, seconds=1.0, clock=time.perf_counter):
    """Items a second in the quickest of as many calls as fit in `seconds`, after one to warm up."""
    work()
    best, deadline = float("inf"), time.perf_counter() + seconds
    while best == float("inf") or time.perf_counter() < deadline:
        began = clock()
        work()
        best = min(best, clock() - began)
    return items / best
