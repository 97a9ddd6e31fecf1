"""Writing a file so that it appears whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sensmap.errors import SensmapError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse an output that must not or cannot be written. Call it before the work starts.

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
        if any(Path(source).exists() and path.samefile(source) for source in inputs):
            raise SensmapError(f"{path}: the output is also an input; choose another name")
        if not overwrite:
            raise SensmapError(f"{path}: the output exists; use --overwrite to replace it")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise SensmapError(f"{path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise SensmapError(f"{path}: no permission to write in {folder}")
    return path


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path of the same name, and move what is written there to `path`.

    If the block fails or is interrupted, `path` is untouched and nothing is left behind.
    """
    target = Path(path).resolve()
    try:
        with TemporaryDirectory(prefix=".sensmap-", dir=target.parent) as folder:
            temporary = Path(folder, Path(path).name)
            yield temporary
            temporary.replace(target)
    except OSError as error:
        # numpy reports a short write as a count of bytes, with no errno.
        cause = error.strerror or f"the disk may be full ({error})"
        raise SensmapError(f"{path}: could not be written: {cause}") from error
