"""Keeping BLAS to one thread. On our small matrices, its own threads only fight ours for cores."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

_lock, _limit = Lock(), ExitStack()
_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last thread to leave is the one that lifts it."""
    from threadpoolctl import threadpool_limits

    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()
