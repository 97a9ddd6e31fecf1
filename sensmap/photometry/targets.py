"""The positions that limits are asked at."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.catalogues.names import X
from sensmap.catalogues.reading import Catalogue, read_catalogue
from sensmap.errors import SensmapError
from sensmap.io.fitsfiles import split_extension
from sensmap.sky.frames import radec_to_pixel


@dataclass(frozen=True, eq=False)
class Targets:
    """A table of positions, and the file that it came from, if any."""

    catalogue: Catalogue
    paths: tuple[Path, ...]

    @classmethod
    def read(cls, at: Any, position_columns: Sequence[str] | None = None) -> "Targets":
        """From a table, its file, ``"RA,DEC"``, or RA and Dec in degrees."""
        is_name = isinstance(at, str | os.PathLike)
        path = split_extension(at)[0] if is_name else None
        if path and not path.exists() and re.fullmatch(r"[-+.:\d\s]+", str(at)):
            raise SensmapError(
                f"at {str(at)!r}: is no file; write a position as RA,DEC with a comma"
            )
        if isinstance(at, str) and at.count(",") == 1 and not (path and path.exists()):
            at, path = _one_position(at), None
        elif not is_name and not isinstance(at, Table):
            at = _from_pairs(at)
        catalogue = read_catalogue(at, expect=X, position_columns=position_columns)
        if not len(catalogue):
            raise SensmapError(f"{catalogue.name}: has no positions")
        return cls(catalogue, (path,) if path else ())

    def __len__(self) -> int:
        return len(self.catalogue)

    def pixels(self, wcs: WCS, *, allow_pixels: bool = True) -> NDArray[np.float64]:
        """Zero-based (x, y), shape (n, 2). A table without RA and Dec may give X_IMA and Y_IMA."""
        given = self.catalogue.pixel_positions() if allow_pixels else None
        if given is not None and not (wcs.has_celestial and self.catalogue.has_positions):
            return np.column_stack(given)
        if not wcs.has_celestial:
            raise SensmapError(
                f"{self.catalogue.name}: the image has no sky coordinates, so positions need the "
                "columns X_IMA and Y_IMA"
            )
        return np.column_stack(radec_to_pixel(wcs, *self.catalogue.positions()))


def _one_position(text: str) -> Table:
    """Degrees, or hours and degrees in sexagesimal."""
    parts = [part.strip() for part in text.split(",")]
    table = Table({"RA": parts[:1], "DEC": parts[1:]})
    try:
        is_decimal = all(re.fullmatch(r"[-+.\deE]+", part) for part in parts)
        pair = parts if is_decimal else np.ravel(read_catalogue(table).positions())
        degrees = [float(part) for part in pair]
    except ValueError:
        raise SensmapError(f"at {text!r}: is no file, and no RA,DEC such as 150.1,2.2") from None
    return _from_pairs(degrees)


def _from_pairs(pairs: Any) -> Table:
    try:
        degrees = np.array(pairs, float)
    except (TypeError, ValueError):
        degrees = np.empty(0)
    # Two by two could be two positions, or their RAs and their Decs.
    if degrees.ndim not in (1, 2) or degrees.shape.count(2) != 1:
        raise SensmapError("at is one (RA, Dec) in degrees; for several, give a table or SkyCoord")
    ra, dec = degrees.reshape(2, -1) if len(degrees) == 2 else degrees.T
    if not np.all((abs(ra) <= 360) & (abs(dec) <= 90)):
        raise SensmapError("at: RA runs to 360 degrees, and Dec from -90 to 90")
    return Table({"RA": ra, "DEC": dec}, units=["deg", "deg"])
