"""The arrays of one fit: everything that the maps and the simulations see of the files."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sensmap.psf.base import Psf
from sensmap.psf.geometry import Geometry
from sensmap.sky.pixels import EVERYWHERE, Window, has_data

DEFAULT_ECUT = 15.0
MAX_ECUT = 100.0


@dataclass(frozen=True, eq=False)
class Image:
    """One camera in one band. The arrays may be of any real dtype and byte order, and hold NaN.

    Attributes
    ----------
    background
        Counts per pixel.
    psf, geometry
        The camera's PSF in this band, and where it looks.
    exposure
        Seconds. Without it, the exposure is 1 and a rate is a number of counts.
    mask
        Zero where a pixel is left out of the fit.
    share
        This image's part of the source's total rate. The shares of a field add up to 1.
    """

    background: NDArray[np.floating]
    psf: Psf
    geometry: Geometry
    exposure: NDArray[np.floating] | None = None
    mask: NDArray | None = None
    share: float = 1.0

    def exposed(self, window: Window = EVERYWHERE) -> NDArray[np.bool_]:
        """Pixels that the exposure and the mask let through, whatever their background."""
        exposed = np.ones(self.background[window].shape, bool)
        if self.exposure is not None:
            exposed &= (self.exposure[window] > 0) & (self.exposure[window] < np.inf)
        if self.mask is not None:
            exposed &= (self.mask[window] > 0) | (self.mask[window] < 0)
        return exposed

    def usable(self, window: Window = EVERYWHERE) -> NDArray[np.bool_]:
        """Pixels that enter the fit."""
        return has_data(self.background[window]) & self.exposed(window)


@dataclass(frozen=True, eq=False)
class Neighbours:
    """A field's own sources.

    Attributes
    ----------
    backgrounds
        Each image's background with their light.
    rivals
        At each pixel, the rate that a source must outshine to get an entry of its own; mostly zero.
    """

    backgrounds: tuple[NDArray[np.floating], ...]
    rivals: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Field:
    """Images on one pixel grid that are fitted together, within `ecut` pixels of a source.

    `neighbours` change what happens to a source of a true amplitude, and nothing else.
    """

    images: tuple[Image, ...]
    ecut: float = DEFAULT_ECUT
    neighbours: Neighbours | None = None

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.images[0].background.shape
        return rows, columns

    @property
    def has_exposure(self) -> bool:
        return self.images[0].exposure is not None

    def covered(self, window: Window = EVERYWHERE) -> NDArray[np.bool_]:
        """Pixels that are usable in some image."""
        covered = self.images[0].usable(window)
        for image in self.images[1:]:
            covered |= image.usable(window)
        return covered

    @property
    def lit(self) -> "Field":
        """The field whose backgrounds hold its neighbours' light."""
        if self.neighbours is None:
            return self
        pairs = zip(self.images, self.neighbours.backgrounds, strict=True)
        return Field(tuple(replace(image, background=lit) for image, lit in pairs), self.ecut)

    @property
    def psf_label(self) -> str:
        return " + ".join(image.psf.label for image in self.images)


@lru_cache(maxsize=8)
def disc_offsets(ecut: float) -> NDArray[np.int64]:
    """The offsets ``(dx, dy)`` with dx² + dy² ≤ ecut², shape (m, 2).

    They run in from the rim to the centre and out again, so that reversing them negates them.
    """
    reach = int(ecut)
    square = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T[:, ::-1]
    half = square[len(square) // 2 :]
    radius_squared = np.sum(half**2, axis=1)
    outward = half[np.argsort(radius_squared, kind="stable")[: np.sum(radius_squared <= ecut**2)]]
    offsets = np.vstack([-outward[:0:-1], outward])
    offsets.flags.writeable = False
    return offsets
