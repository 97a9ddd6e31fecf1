"""The JIT options, set in one place."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}
# Without reference counts, handing arrays down a chain of calls costs nothing.
_CALLEE_OPTIONS = {"_nrt": False, **_OPTIONS}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    # numba checks only the kernel's own file, and would serve stale code after a callee changed.
    function.__qualname__ += f"_{_source_digest()}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # Where no folder is writable, every run compiles.
        compiled.enable_caching()
    return cast(Function, compiled)


def shared(function: Function) -> Function:
    """Let kernels call a function, which stays plain Python for everyone else.

    It must neither allocate nor return an array.
    """
    return cast(Function, register_jitable(**_CALLEE_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """As `shared`, for a small function whose call would cost more than its body."""
    return cast(Function, register_jitable(forceinline=True, **_CALLEE_OPTIONS)(function))


@cache
def _source_digest() -> str:
    package = Path(__file__).parents[1]
    sources = (path.read_bytes() for path in sorted(package.rglob("*.py")))
    compiled = b"".join(source for source in sources if b"sensmap.compiled" in source)
    laws = (package / "calibration" / "laws.json").read_bytes()
    return hashlib.sha256(compiled + laws).hexdigest()[:8]
