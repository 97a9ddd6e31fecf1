"""A progress bar that appears only when work turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

DELAY_SECONDS = 1.0


@contextmanager
def progress_bar(total: int, unit: str, *, show: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the number of units just finished.

    The bar goes to stderr, if that is a terminal. The clock starts at the first call, so that
    compiling does not count as slow work, and short work never pays for importing tqdm.
    """
    show = show and sys.stderr.isatty()
    done, started, bar = 0, None, None

    def advance(finished: int) -> None:
        nonlocal done, started, bar
        done += finished
        started = started or time.monotonic()
        if bar is not None:
            bar.update(finished)
        elif show and time.monotonic() - started >= DELAY_SECONDS:
            from tqdm import tqdm

            bar = bars.enter_context(tqdm(total=total, initial=done, unit=unit, leave=False))

    with ExitStack() as bars:
        yield advance
