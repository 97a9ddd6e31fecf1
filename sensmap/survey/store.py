"""The folder of finished work, from which a run resumes."""

import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from shutil import rmtree
from typing import Any

import numpy as np

from sensmap.errors import SensmapError
from sensmap.io.atomic import atomic_write
from sensmap.io.outputs import FORMAT_VERSION

FOLDER = ".sensmap-work"
#: The file in it that a running survey holds.
LOCK = "lock"


@dataclass(frozen=True)
class Store:
    """Arrays under keys. A key is a digest of all that the arrays depend on, so none is stale."""

    folder: Path

    def path(self, key: str) -> Path:
        return self.folder / key

    def has(self, key: str) -> bool:
        # A power cut can leave even a renamed file short.
        return zipfile.is_zipfile(self.path(key))

    def save(self, key: str, arrays: Mapping[str, Any]) -> None:
        if not self.folder.is_dir():
            raise SensmapError(f"{self.folder}: is not there; workers must share the output folder")
        # On a full disk, an older numpy would leave its archive open and print a traceback.
        archive = BytesIO()
        np.savez(archive, format=FORMAT_VERSION, **arrays)
        with atomic_write(self.path(key)) as temporary:
            temporary.write_bytes(archive.getvalue())

    @contextmanager
    def open(self, key: str) -> Iterator[Mapping[str, Any]]:
        """Yield the arrays, each of which is read when it is asked for."""
        try:
            with self.path(key).open("rb") as file, np.load(file) as arrays:
                yield arrays
        except (zipfile.BadZipFile, FileNotFoundError):
            self.path(key).unlink(missing_ok=True)
            raise SensmapError(f"{self.path(key)}: this work was damaged; run again") from None

    def keep_only(self, keys: Collection[str]) -> None:
        """Free the room that other inputs' work and half-written files take."""
        for path in self.folder.iterdir():
            if path.is_dir():
                rmtree(path)
            elif path.name not in keys and path.name != LOCK:
                path.unlink()
