"""A survey's output folder: what it holds, and how a new result takes the place of an old one."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sensmap.coverage.reading import COVERAGE, MOSAIC_NAMES, MOSAICS, RECORD
from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike, atomic_write, check_output
from sensmap.io.outputs import read_kind, stamp
from sensmap.observation.detection_folders import SOURCES
from sensmap.survey import store
from sensmap.survey.pointings import Pointing

TABLE, PICTURE, HEALPIX, MOC = "pointings.csv", "survey.png", "healpix.fits", "moc.fits"
FILES = COVERAGE, TABLE, PICTURE, RECORD, HEALPIX, MOC
#: Of the merged source list, which only a survey of `sensmap detect` folders has.
SOURCES_KIND = "SOURCES"
#: In the work folder, while the files are being moved into place.
PUBLISHING = "publishing"


def check_folder(path: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse an output folder that must not or cannot be written. Nothing is created."""
    folder, inputs = Path(path).expanduser(), list(inputs)
    for each in (folder, folder / MOSAICS):
        nearest = next(place for place in (each, *each.absolute().parents) if place.exists())
        if not nearest.is_dir():
            raise SensmapError(f"{nearest}: is a file, where the survey needs a folder")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise SensmapError(f"{folder}: no permission to write in {nearest}")
    if folder.is_dir():
        was_cut_short = (folder / store.FOLDER / PUBLISHING).exists()
        overwrite |= was_cut_short and not (folder / COVERAGE).exists()
        for name in FILES:
            check_output(folder / name, overwrite=overwrite, inputs=inputs)
        for path in _own_extras(folder):
            check_output(path, overwrite=overwrite, inputs=inputs)
    return folder.absolute()


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Keep other surveys out of a folder. The system lifts the lock if this one is killed.

    Folders that were made for the lock are removed again if nothing was put in them.
    """
    work = folder / store.FOLDER
    made = [place for place in (folder, *folder.parents) if not place.exists()]
    work.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(work / store.LOCK, blocking=False).acquire()
    except Timeout:
        raise SensmapError(
            f"{folder}: another survey is being written there; wait, or choose another folder"
        ) from None
    try:
        with held:
            try:
                yield
            finally:
                with suppress(OSError):
                    (work / store.LOCK).unlink()
    finally:
        with suppress(OSError):
            for place in (work, *made):
                place.rmdir()


def publish(staged: Path, folder: Path) -> None:
    """Move a whole result into the folder, and remove the work.

    The coverage file goes first and comes last: while it is there, all the rest belongs to it.
    """
    work = folder / store.FOLDER
    old = set(_own_extras(folder))
    new = [*sorted((staged / MOSAICS).glob("*.fits")), *staged.glob(SOURCES)]
    for path in new:
        if (taken := folder / path.relative_to(staged)).exists() and taken not in old:
            what = "the survey's source list" if path.name == SOURCES else "a mosaic"
            raise SensmapError(f"{taken}: is in the way of {what}; move it, and run again")
    (work / PUBLISHING).touch()
    (folder / MOSAICS).mkdir(exist_ok=True)
    for path in (folder / COVERAGE, *old):
        path.unlink(missing_ok=True)
    for path in (*new, *(staged / name for name in reversed(FILES))):
        path.replace(folder / path.relative_to(staged))
    with suppress(OSError):
        store.Store(work).keep_only(())


def write_record(path: Path, folder: Path, overlap: str, pointings: Sequence[Pointing]) -> None:
    """Write what `read_record` needs to load the pointings again."""
    record = stamp("INPUTS") | {"folder": str(folder.resolve()), "overlap": overlap}
    with atomic_write(path) as temporary, temporary.open("w") as file:
        json.dump(record | {"pointings": pointings}, file, default=Pointing.to_json)


def read_record(folder: Path) -> tuple[Path, str, list[Pointing]]:
    """Where a survey was written, its overlap rule, and its pointings in order of rank."""
    if (kind := read_kind(folder / COVERAGE)) != "SURVEY":
        raise SensmapError(f"{folder}: holds a result of kind {kind}, not a survey")
    try:
        record: dict[str, Any] = json.loads((folder / RECORD).read_bytes())
        pointings = [Pointing.from_json(fields) for fields in record["pointings"]]
        return Path(record["folder"]), record["overlap"], pointings
    except (OSError, ValueError, KeyError, TypeError):
        raise SensmapError(f"{folder / RECORD}: is missing or damaged") from None


def _own_extras(folder: Path) -> list[Path]:
    """The mosaics and the source list. Other files that users keep under such names stay."""

    def is_ours(path: Path) -> bool:
        try:
            return read_kind(path) == (SOURCES_KIND if path.name == SOURCES else "MOSAIC")
        except SensmapError:
            return False

    return list(filter(is_ours, [*(folder / MOSAICS).glob(MOSAIC_NAMES), folder / SOURCES]))
