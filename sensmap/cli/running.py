"""How every command parses, waits and fails: one line on stderr, and no traceback."""

import argparse
import gc
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TextIO

from sensmap.cli.interrupts import interruptible
from sensmap.errors import SensmapError


class UsageError(SensmapError):
    """A command line that cannot be understood."""


class Parser(argparse.ArgumentParser):
    """A parser whose errors are one line, and whose help ends with the example.

    Options cannot be abbreviated, so that a new option never breaks a script.
    """

    def __init__(self, program: str, documentation: str | None) -> None:
        description, heading, example = (documentation or "").partition("\nexample")
        super().__init__(
            program,
            description=description,
            epilog=heading.lstrip() + example,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def run_command(
    program: str,
    work: Callable[[], int | None],
    error_line: str = "{program}: error: {text}",
) -> int:
    """Do a command's work, and turn whatever a user can cause into a line and an exit status.

    `error_line` may use the fields `program`, `code` (a word for the kind of error) and `text`.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with interruptible():
            return work() or 0
    except SystemExit as stop:  # --help and --version
        return int(stop.code or 0)
    except UsageError as error:
        status, code, text = 2, "ParameterError", str(error)
    except SensmapError as error:
        status, code, text = 1, "BadInput", str(error)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        status, code, text = 1, "FileError", f"{where}{error.strerror or error}"
    except MemoryError:
        status, code, text = 1, "OutOfMemory", "not enough memory for this job"
    except KeyboardInterrupt:
        status, code, text = 130, "Interrupted", "interrupted"
    line = error_line.format(program=program, code=code, text=" ".join(text.splitlines()))
    print(line, file=sys.stderr)
    return status


@contextmanager
def importing() -> Iterator[None]:
    """Import heavy libraries inside this block, which hides them from the garbage collector.

    Their many objects live as long as the process does. Searching them for cycles, again and
    again and once more at exit, would take longer than a field's map.
    """
    if "numba" in sys.modules or not gc.isenabled():  # The process is somebody else's program.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def announce_compilation(*, quiet: bool, stream: TextIO | None = None) -> Iterator[None]:
    """Say why the command waits, if numba has to compile inside this block. It imports numba."""
    from sensmap.compiled.jit import on_first_compilation

    def announce() -> None:
        if not quiet:
            notice = "Compiling for this machine; later runs skip this wait."
            print(notice, file=stream or sys.stderr, flush=True)

    with on_first_compilation(announce):
        yield
