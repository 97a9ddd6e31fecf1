"""The JIT options, set in one place."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from sensmap.compiled.cache_key import source_digest
from sensmap.compiled.compilers import (
    CalleeCompiler,
    CountingCompiler,
    InlinedCompiler,
    KernelCompiler,
)

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    # Without reference counts, handing arrays down a chain of calls costs nothing.
    "_nrt": False,
}


class _QuickCache(FunctionCache):
    """Loads a kernel without first importing all that numba could compile, scipy.linalg included.

    That takes longer than a field's map.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if numba.types.NumPyRandomGeneratorType in map(type, sig):
            rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the GIL.

    It cannot allocate or hold a closure, so its caller gives it any working memory.
    """
    return _compiled(function, pipeline_class=KernelCompiler)


def random_kernel(function: Function) -> Function:
    """A `kernel` that takes a numpy `Generator`, for which numba must count references."""
    return _compiled(function, pipeline_class=CountingCompiler, _nrt=True)


def _compiled(function: Function, **options: Any) -> Function:
    function.__qualname__ += f"_{source_digest(function.__module__)}"  # names the cache's files
    compiled = numba.njit(nogil=True, **_OPTIONS | options)(function)
    with suppress(RuntimeError):  # Where no folder is writable, every run compiles.
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def shared(function: Function) -> Function:
    """Let kernels call a function, which stays plain Python for everyone else."""
    return cast(Function, register_jitable(pipeline_class=CalleeCompiler, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """As `shared`, for a small function whose call would cost more than its body."""
    return cast(Function, register_jitable(pipeline_class=InlinedCompiler, **_OPTIONS)(function))


@contextmanager
def on_first_compilation(notify: Callable[[], object]) -> Iterator[None]:
    """Call `notify` once, if numba has to compile inside this block."""

    class Listener(event.Listener):
        notified = False

        def on_start(self, _: Any) -> None:
            if not self.notified:
                self.notified = True
                notify()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
