"""Writing a file so that it appears whole or not at all."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sensmap.errors import SensmapError

PathLike = str | os.PathLike[str]

_EXTENSION = re.compile(r"(\[[^\[\]]+\]|:[^:/]+)$")
#: Outputs that were last checked without `overwrite`. Another run may yet get there first.
_must_be_new: set[Path] = set()


def check_output(path: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse an output that must not or cannot be written. Call it before the work starts.

    Without `overwrite`, `atomic_write` also refuses the file if it has appeared by then.

    Parameters
    ----------
    path
        The file to be written.
    overwrite
        Whether an existing file may be replaced.
    inputs
        Files that are never replaced, under whatever name or link they are reached.
    """
    path = Path(path)
    if path.exists():
        if not path.is_file():
            what = "a folder" if path.is_dir() else "not a plain file"
            raise SensmapError(f"{path}: the output is {what}; give a file name")
        given = [os.fspath(each) for each in inputs]
        names = (name for each in given for name in (each, _EXTENSION.sub("", each)))
        if any(Path(name).exists() and path.samefile(name) for name in names):
            raise SensmapError(f"{path}: the output is also an input; choose another name")
        if not overwrite:
            raise SensmapError(f"{path}: the output exists; use --overwrite to replace it")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise SensmapError(f"{path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise SensmapError(f"{path}: no permission to write in {folder}")
    (_must_be_new.discard if overwrite else _must_be_new.add)(path.resolve())
    return path


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path of the same name, and move what is written there to `path`.

    If the block fails or is interrupted, `path` is untouched and nothing is left behind.
    """
    target = Path(path).resolve()
    # Named before it is made, so that Ctrl-C cannot fall between making it and removing it.
    folder = target.with_name(f".sensmap-{os.urandom(8).hex()}")
    try:
        folder.mkdir()
        temporary = folder / Path(path).name
        yield temporary
        (_move_to_new if target in _must_be_new else Path.replace)(temporary, target)
    except (SensmapError, MemoryError):
        raise
    except Exception as error:
        if (failure := _failed_write(error)) is None:
            raise
        # numpy reports a short write as a count with no errno, and astropy adds a preamble.
        cause = failure.strerror or f"the disk may be full ({str(failure).rpartition('. ')[2]})"
        raise SensmapError(f"{path}: could not be written: {cause}") from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _move_to_new(temporary: Path, target: Path) -> None:
    try:
        target.touch(exist_ok=False)  # Of several runs that do this, exactly one succeeds.
    except FileExistsError:
        raise SensmapError(
            f"{target}: another run has just written it; use another name, or --overwrite"
        ) from None
    try:
        temporary.replace(target)
    finally:
        if temporary.exists():
            target.unlink()


def _failed_write(error: BaseException | None) -> OSError | None:
    """The OSError behind an error. matplotlib buries it under another as it closes a PDF."""
    while error is not None and not isinstance(error, OSError):
        error = error.__context__
    return error
