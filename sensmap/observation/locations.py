"""Options in a form that outlives the call: files by absolute path, and as JSON."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sensmap.io.fitsfiles import split_extension
from sensmap.io.images import is_one_image
from sensmap.missions.bands import Band

FILE_OPTIONS = (
    "background",
    "exposure",
    "mask",
    "psf",
    "calibration",
    "include",
    "exclude",
    "sources",
    "counts",
    "prior",
)
_WORDS = {"calibration": ("measured", "none", "closed-form"), "sources": ("none",)}
_WILDCARD = re.compile(r"[*?[]")
# FITS cuts long strings into pieces, and readers disagree on these characters at a cut.
_HEADER_SAFE = {ord(character): f"\\u{ord(character):04x}" for character in " '&\x7f"}


@dataclass(frozen=True)
class Location:
    """A file or folder: its absolute `path` as named, and its `real` one behind any links.

    `suffix` is what the option adds to it: a file's ``[HDU]``, or a pattern of names in a folder.
    """

    path: Path
    real: Path
    suffix: str = ""


class InMemory:
    """Stands for an object that the caller passed, of which no file can keep a record."""


def located(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are not None, as numbers, text, lists, `Location` and `InMemory`."""
    return {name: _located(name, value) for name, value in options.items() if value is not None}


def _located(option: str, value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return _located_text(option, os.fspath(value))
    if not is_one_image(value):
        return [_located(option, item) for item in value]
    if isinstance(value, Band):
        return str(value)
    if isinstance(value, np.generic) or (type(value) is np.ndarray and option not in FILE_OPTIONS):
        return value.tolist()
    return value if value is None or isinstance(value, int | float) else InMemory()


def _located_text(option: str, text: str) -> Location | str:
    if option not in FILE_OPTIONS or text.lower() in _WORDS.get(option, ()):
        return text
    path, extension = split_extension(text)
    if os.path.exists(path):  # noqa: PTH110
        return Location(path.absolute(), path.resolve(), f"[{extension}]" if extension else "")
    if option == "psf" and _WILDCARD.search(text):
        folder = next(parent for parent in path.parents if not _WILDCARD.search(str(parent)))
        return Location(folder.absolute(), folder.resolve(), f"/{path.relative_to(folder)}")
    return text


def leaves(value: Any) -> Iterator[Any]:
    """Every single value in located options."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def locations(options: dict[str, Any]) -> list[Location]:
    return [leaf for leaf in leaves(options) if isinstance(leaf, Location)]


def file_state(path: Path) -> tuple[int, int] | None:
    """Size and time of last change, which tell cheaply whether a file was touched."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def options_to_json(options: dict[str, Any]) -> str:
    """Located options as JSON that any FITS library can carry in a header."""

    def encode(value: Location | InMemory) -> dict[str, Any]:
        if isinstance(value, InMemory):
            return {"in_memory": True}
        real = None if value.real == value.path else str(value.real)
        fields = {"path": str(value.path), "real": real, "suffix": value.suffix}
        return {key: text for key, text in fields.items() if text}

    return json.dumps(options, default=encode, separators=(",", ":")).translate(_HEADER_SAFE)


def options_from_json(text: str, find: Callable[[Location], Path]) -> dict[str, Any]:
    """Options to call with, each file named where `find` says that it now lies."""

    def decode(fields: dict[str, Any]) -> Any:
        if "path" not in fields:
            return InMemory() if "in_memory" in fields else fields
        path, real = Path(fields["path"]), Path(fields.get("real", fields["path"]))
        place = Location(path, real, fields.get("suffix", ""))
        return f"{find(place)}{place.suffix}"

    return json.loads(text, object_hook=decode)
