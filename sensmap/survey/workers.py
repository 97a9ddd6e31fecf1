"""Running the same tasks on this machine's cores, or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from sensmap.compiled.threads import thread_count
from sensmap.errors import SensmapError
from sensmap.io.progress import progress_bar

CONNECT_SECONDS = 10
# Tasks are handed out this far ahead, so that waiting ones do not fill the memory.
_AHEAD_ON_CLUSTER = 2048
_AHEAD_PER_PROCESS = 8
_RESUME = "run again to resume"


@dataclass(frozen=True)
class Workers:
    """A number of local `cores`, or a Dask `client`."""

    cores: int
    client: Any
    progress: bool

    def run(self, task: Callable[..., Any], jobs: Sequence[Any], label: str, **shared: Any) -> list:
        """``task(job, **shared, threads=...)`` for each job, in order. `label` names the bar."""
        start = self._locally if self.client is None else self._on_cluster
        results = []
        with (
            progress_bar(len(jobs), f" {label}", show=self.progress) as advance,
            closing(start(partial(task, **shared), jobs)) as finished,
        ):
            for result in finished:
                results.append(result)
                advance(1)
        return results

    def _locally(self, task: Callable[..., Any], jobs: Sequence[Any]) -> Any:
        processes = max(min(self.cores, len(jobs)), 1)
        task = partial(task, threads=self.cores // processes)
        if processes == 1:
            yield from map(task, jobs)
            return
        # A fork imports nothing anew, and needs no `if __name__` in the caller's script.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
        with ProcessPoolExecutor(processes, context, _follow_parent) as pool:
            try:
                yield from _in_order(
                    partial(pool.submit, task), jobs, _AHEAD_PER_PROCESS * processes
                )
            except BrokenProcessPool:
                raise SensmapError(
                    f"a worker was killed, perhaps for memory; {_RESUME}, with fewer --threads"
                ) from None

    def _on_cluster(self, task: Callable[..., Any], jobs: Sequence[Any]) -> Any:
        from distributed import KilledWorker

        def submit(job: Any) -> Any:
            # Dask already runs a task on each of a worker's threads.
            call = _Sealed(partial(task, job, threads=1))
            return self.client.submit(call, key=f"sensmap-{os.urandom(16).hex()}")

        try:
            for result in _in_order(submit, jobs, _AHEAD_ON_CLUSTER):
                if isinstance(result, SensmapError):
                    raise result
                yield result
        except KilledWorker:
            raise SensmapError(
                f"a task killed several workers, perhaps for memory; {_RESUME}"
            ) from None
        except Exception as error:
            # Which error a lost scheduler gives depends on the moment.
            if self.client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise SensmapError(f"the scheduler was lost; {_RESUME}") from None


class _Sealed:
    """A call whose arguments Dask does not search, and whose refusals it logs as no crash."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self._call = call

    def __call__(self) -> Any:
        try:
            return self._call()
        except SensmapError as error:
            return error


@contextmanager
def open_workers(scheduler: Any, threads: int | None, *, progress: bool) -> Iterator[Workers]:
    """`scheduler` is None, the address of a Dask scheduler, or a Dask cluster or client."""
    cores = thread_count(threads)
    with ExitStack() as stack:
        client = scheduler
        if scheduler is not None and not hasattr(scheduler, "submit"):
            client = stack.enter_context(closing(_connect(scheduler)))
        yield Workers(cores, client, progress)


def _connect(scheduler: Any) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise SensmapError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    if scheduler == "":  # Dask would start a cluster of its own.
        raise SensmapError("--scheduler needs an address, such as tcp://node1:8786")
    try:
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SensmapError(f"scheduler {scheduler}: cannot connect: {error}") from None


def _in_order(submit: Callable[[Any], Any], jobs: Iterable[Any], ahead: int) -> Iterator[Any]:
    pending: deque[Any] = deque()
    try:
        for job in jobs:
            pending.append(submit(job))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
