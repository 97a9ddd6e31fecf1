"""A scheduler's SIGTERM as Ctrl-C, so that either removes half-written files as it unwinds."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def interruptible() -> Iterator[None]:
    """Let SIGTERM raise KeyboardInterrupt in this block, unless the caller has taken charge."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def stop(number: int, _: Any) -> None:
        if os.getpid() != process:  # A forked worker, which its parent expects to die.
            os._exit(128 + number)
        raise KeyboardInterrupt

    def retry(error: Any) -> None:  # An interrupt cannot leave a callback, such as llvmlite's.
        if error.exc_type is KeyboardInterrupt:
            threading.Timer(0.002, os.kill, (process, signal.SIGTERM)).start()
        else:
            usual_hook(error)

    process, usual_hook, sys.unraisablehook = os.getpid(), sys.unraisablehook, retry
    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except Exception as error:  # An import may report the interrupt as a fault of its own.
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from error
        raise
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        sys.unraisablehook = usual_hook
