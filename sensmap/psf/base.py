"""What the maps and the reference fitter ask of a PSF."""

import hashlib
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from sensmap.psf.geometry import Geometry


class Psf(Protocol):
    """A point-spread function with unit total flux.

    One that is the same at opposite offsets may also have ``is_even = True``, which saves time.
    """

    @property
    def label(self) -> str:
        """A short ASCII name that identifies the PSF in headers and grid files."""

    @property
    def varies(self) -> bool:
        """Whether the shape depends on the source's position. It must do so smoothly."""

    def pixel_fractions(
        self, geometry: Geometry, sources: NDArray[np.float64], offsets: NDArray[np.float64]
    ) -> NDArray[np.float32]:
        """The share of a source's flux in each pixel, and how it changes as the source moves.

        Parameters
        ----------
        geometry
            The image's frame.
        sources
            Pixel positions ``(x, y)`` of n sources, shape (n, 2).
        offsets
            Centres of m pixels relative to a source, in pixels, shape (m, 2). They need not be
            whole numbers.

        Returns
        -------
        Shape (n, 3, m): p, and its derivatives in the source's x and y, per pixel of shift.
        """


def digest(*arrays: NDArray) -> str:
    """A few characters for a label, which tell one PSF's numbers from another's."""
    contents = b"".join(np.asarray(array, "<f4").tobytes() for array in arrays)
    return hashlib.sha256(contents).hexdigest()[:12]
