"""Ctrl-C, and a scheduler's SIGTERM, as one KeyboardInterrupt that is never lost."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_DEFAULTS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}
_RETRY_SECONDS = 0.002


@contextmanager
def interruptible() -> Iterator[None]:
    """Let either signal unwind the block, so that half-written files are removed.

    Unwinding waits for any thread that is compiling. A second signal ends the process at once.
    Signals that the caller ignores or handles are left alone.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    stopper = _Stopper()
    try:
        sys.unraisablehook = stopper.retry
        stopper.handle_with(stopper.stop)
        yield
    except Exception as error:
        # Compiled libraries report an interrupt as a fault of their own, such as an ImportError.
        if stopper.received:
            raise KeyboardInterrupt from error
        raise
    finally:
        stopper.restore()


class _Stopper:
    def __init__(self) -> None:
        self.signals = [key for key, usual in _DEFAULTS.items() if signal.getsignal(key) == usual]
        self.received = 0
        self.process, self.usual_hook = os.getpid(), sys.unraisablehook

    def handle_with(self, handler: Any) -> None:
        for number in self.signals:
            signal.signal(number, handler)

    def stop(self, number: int, _: Any) -> None:
        self.received = number
        self.handle_with(signal.SIG_DFL)
        if os.getpid() != self.process:  # A forked worker, which its parent expects to die.
            signal.raise_signal(number)
        raise KeyboardInterrupt

    def retry(self, unraisable: Any) -> None:
        """Signal again if the interrupt fell in a callback, as llvmlite's, that cannot raise."""
        if not (self.received and unraisable.exc_type is KeyboardInterrupt):
            self.usual_hook(unraisable)
            return
        self.handle_with(self.stop)
        threading.Timer(_RETRY_SECONDS, os.kill, (self.process, self.received)).start()

    def restore(self) -> None:
        sys.unraisablehook = self.usual_hook
        for number in self.signals:
            signal.signal(number, _DEFAULTS[number])
