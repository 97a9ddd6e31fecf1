"""Finding a result's inputs again, by their content, after either has moved."""

import hashlib
import os
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path

from sensmap.errors import SensmapError
from sensmap.observation.locations import Location


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's bytes, as `sha256sum` prints it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class InputFinder:
    """Looks where an input was, then at the same place relative to the result, then beside it.

    Parameters
    ----------
    folder, old_folder
        Where the result lies now, and where it was written.
    recorded
        The digest of each file by its old path, or the digests alone.
    """

    def __init__(
        self, folder: Path, old_folder: Path, recorded: Mapping[Path, str] | Collection[str]
    ) -> None:
        self.folder, self.old_folder, self.recorded = folder.resolve(), old_folder, recorded
        self.digest = cache(file_digest)

    def find(self, place: Location) -> Path:
        """The first candidate that is unchanged. The error does not name the result."""
        moved = [
            Path(os.path.normpath(self.folder / os.path.relpath(path, self.old_folder)))
            for path in (place.path, place.real)
        ]
        candidates = [place.path, place.real, *moved, self.folder / place.path.name]
        present = [candidate for candidate in candidates if candidate.exists()]
        for candidate in present:
            if not any(self._changed(place, candidate)):
                return candidate
        changed = next(self._changed(place, present[0])) if present else place.path
        what = "has changed since the map was made" if changed.exists() else "is no longer there"
        raise SensmapError(f"its input {changed} {what}")

    def _changed(self, place: Location, candidate: Path) -> Iterator[Path]:
        """Those of a file, or of a folder's files, that are not as they were."""
        if isinstance(self.recorded, Mapping):
            for path, digest in self.recorded.items():
                if path.is_relative_to(place.real):
                    now = candidate / path.relative_to(place.real)
                    if not now.is_file() or self.digest(now) != digest:
                        yield now
        elif candidate.is_file() and self.digest(candidate) not in self.recorded:
            yield candidate
