"""Spreading kernels over the cores. They release the GIL, so plain threads serve."""

import os
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba
import numpy as np

from sensmap.errors import SensmapError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Beyond this many threads, tasks that mix numpy and kernels only queue for the GIL.
_MOST_MIXED = 8

# Tasks take and free a few megabytes each. glibc would hand those back to the system every time,
# and faulting them in again costs a tenth of a map's time. Once it has freed a larger block, of up
# to 32 MB, it keeps them (mallopt(3), "dynamic mmap threshold").
np.empty(8 * 2**20, np.uint8)


def thread_count(threads: int | None) -> int:
    """The number asked for, or else numba's default: ``NUMBA_NUM_THREADS``, or every core."""
    if threads is None:
        return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if threads < 1:
        raise SensmapError(f"threads must be at least 1; got {threads}")
    return min(threads, 4 * (os.cpu_count() or 1))


def mixed_thread_count(threads: int | None) -> int:
    """`thread_count`, for tasks that spend much of their time outside kernels."""
    return min(thread_count(threads), _MOST_MIXED)


def run_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None
) -> Iterator[Result]:
    """`function` of each item, in order. An error or Ctrl-C drops the work not yet begun."""
    count = thread_count(threads)
    if count == 1 or (isinstance(items, Sized) and len(items) == 1):
        yield from map(function, items)
    else:
        with ThreadPoolExecutor(count) as pool:
            yield from pool.map(function, items)
