"""Opening FITS files by the names that users give them, with faults told in one line."""

import gzip
import io
import os
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from sensmap.errors import SensmapError

_WITH_EXTENSION = re.compile(r"(.+)\[([^\[\]]+)\]|(.+):([^:/]+)", re.DOTALL)
_GZIP = b"\x1f\x8b"
_MOST_UNZIPPED = 2**26
# The first bytes of a FITS file, plain or packed by gzip, bzip2, zip or Unix compress.
_SIGNATURES = (b"SIMPLE", _GZIP, b"BZh", b"PK", b"\x1f\x9d")


def split_extension(spec: str | os.PathLike) -> tuple[Path, str | None]:
    """The file and the extension in ``file``, ``file:HDU`` or ``file[HDU]``.

    A file whose whole name matches wins, so names may hold colons and brackets.
    """
    text = os.fspath(spec)
    match = _WITH_EXTENSION.fullmatch(text)
    # os.path, unlike pathlib, takes any text without raising.
    whole = os.path.expanduser(text)  # noqa: PTH111
    if match is None or os.path.exists(whole):  # noqa: PTH110
        return Path(whole), None
    file, extension = (part for part in match.groups() if part)
    file = os.path.expanduser(file)  # noqa: PTH111
    return (Path(file), extension.strip()) if os.path.exists(file) else (Path(whole), None)  # noqa: PTH110


@contextmanager
def open_fits(path: Path) -> Iterator[fits.HDUList]:
    """Open a file whose HDUs are read inside the block. Damage there becomes a SensmapError."""
    try:
        with path.open("rb") as file:
            start = file.read(6)
    except FileNotFoundError:
        raise SensmapError(f"{path}: no such file") from None
    except IsADirectoryError:
        raise SensmapError(f"{path}: is a folder, where a FITS file belongs") from None
    except (OSError, ValueError) as error:
        raise SensmapError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from None
    if not start.startswith(_SIGNATURES):
        raise SensmapError(f"{path}: not a FITS file" + ("" if start else " (it is empty)"))

    try:
        with warnings.catch_warnings():
            # Real headers break the standard in harmless ways, and missing data raise below.
            warnings.simplefilter("ignore", AstropyWarning)
            opened = _unzipped(path) if start.startswith(_GZIP) else path.open("rb")
            with opened as stream, fits.open(stream, memmap=False) as hdus:
                yield hdus
                stream.seek(0, os.SEEK_END)  # Only there does gzip test its checksum.
    except SensmapError:
        raise
    except (OSError, EOFError, ValueError, TypeError, KeyError, zlib.error, fits.VerifyError) as e:
        raise SensmapError(f"{path}: truncated or damaged, not a whole FITS file") from e


def _unzipped(path: Path) -> io.BufferedIOBase:
    """In memory if it is small: astropy steps back to the data, which would unzip it all again."""
    with gzip.open(path) as stream:
        start = stream.read(_MOST_UNZIPPED)
    return io.BytesIO(start) if len(start) < _MOST_UNZIPPED else gzip.open(path)


def find_extension(hdus: fits.HDUList, extension: str, name: str) -> int:
    """The index of the HDU named by a number (0 is the primary), ``NAME`` or ``NAME,VERSION``."""
    label, _, version = (part.strip() for part in extension.partition(","))
    for index, hdu in enumerate(hdus):
        if label.upper() in (str(index), hdu.name.upper()) and version in ("", str(hdu.ver)):
            return index
    present = ", ".join(hdu.name or str(index) for index, hdu in enumerate(hdus[:12]))
    raise SensmapError(f"{name}: no extension {extension!r}; the file has {present}")
