"""PSFs given as images: one for the whole field, or a set at several positions."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import RBFInterpolator, RectBivariateSpline

from sensmap.errors import SensmapError
from sensmap.psf.geometry import Geometry

_MIN_SIZE = 3
_ALIGNED = 1e-4
_ROUNDING = 1e-13
_SPLINE_ORDER = 5
# A pixel at an angle to the PSF image is cut into this many squares a side.
_ROTATED_CUTS = 3
_REMEMBERED = 16


class ImagePsf:
    """A PSF image of any pixel size, scaled to unit sum.

    The cumulative flux is splined through the corners of the image's pixels. The flux in any
    rectangle is then a difference of four values, which is smooth and loses nothing.

    Parameters
    ----------
    label
        Names the PSF in headers and messages.
    image
        The source is put at the centre of its core, wherever that lies.
    to_sky
        2 × 2 matrix that turns an offset in the image's pixels into (east, north), in arcsec.
    in_detector_frame
        Whether `to_sky` gives arcsec along (DETX, DETY) instead.
    """

    varies = False

    def __init__(
        self, label: str, image: NDArray, to_sky: NDArray, *, in_detector_frame: bool = False
    ) -> None:
        flux = np.nan_to_num(image.astype(float), posinf=0, neginf=0).clip(min=0)
        if min(flux.shape) < _MIN_SIZE or not flux.any():
            raise SensmapError(f"{label}: a PSF image needs 3 × 3 pixels and a positive sum")
        self.label = label
        self.total = float(flux.sum())
        self.centre = _core_centre(flux)
        self._from_sky = np.linalg.inv(to_sky)
        self._in_detector_frame = in_detector_frame
        self._known: dict[bytes, NDArray[np.float32]] = {}
        cumulative = np.pad(flux.T.cumsum(0).cumsum(1), ((1, 0), (1, 0))) / self.total
        self._corners = [
            np.arange(size) - 0.5 - centre
            for size, centre in zip(cumulative.shape, self.centre, strict=True)
        ]
        order = min(_SPLINE_ORDER, *flux.shape)
        spline = RectBivariateSpline(*self._corners, cumulative, kx=order, ky=order)
        self._splines = spline, spline.partial_derivative(1, 0), spline.partial_derivative(0, 1)

    def pixel_fractions(
        self, geometry: Geometry, sources: NDArray[np.float64], offsets: NDArray[np.float64]
    ) -> NDArray[np.float32]:
        """See `sensmap.psf.base.Psf`."""
        return np.repeat(self.fractions(geometry, offsets)[None], len(sources), axis=0)

    def fractions(self, geometry: Geometry, offsets: NDArray[np.float64]) -> NDArray[np.float32]:
        """p and its derivatives in the source's x and y, of shape (3, m)."""
        frame = geometry.to_detector if self._in_detector_frame else geometry.to_sky
        # Every block of a map asks for the same few sets of offsets, from any thread.
        key = frame.tobytes() + offsets.tobytes()
        if (known := self._known.get(key)) is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            known = self._known[key] = self._integrate(frame, offsets)
            known.flags.writeable = False
        return known

    def _integrate(self, frame: NDArray, offsets: NDArray[np.float64]) -> NDArray[np.float32]:
        to_image = self._from_sky @ frame
        sides = np.linalg.norm(to_image, axis=1)
        to_image[abs(to_image) < _ALIGNED * sides[:, None]] = 0
        is_aligned, area = np.count_nonzero(to_image) == 2, abs(np.linalg.det(to_image))
        # A square's second moments do not change as it turns, so small ones may stay upright.
        cuts = 1 if is_aligned else _ROTATED_CUTS
        half_sides = sides * np.sqrt(area / sides.prod()) / (2 * cuts)
        shifts = (np.arange(cuts) + 0.5) / cuts - 0.5
        fractions = np.zeros((3, len(offsets)))
        for shift in product(shifts, shifts):
            fractions += self._in_boxes((offsets + shift) @ to_image.T, half_sides)
        # Moving the source one way moves the pixel the other way.
        fractions[1:] = -to_image.T @ fractions[1:]
        return _without_negatives(fractions)

    def _in_boxes(self, centres: NDArray, half_sides: NDArray) -> NDArray[np.float64]:
        """The flux in upright boxes, and its gradient in their position."""
        boxes = np.zeros((3, len(centres)))
        for signs in product((1, -1), (1, -1)):
            boxes += np.prod(signs) * self._cumulative(*(centres + half_sides * signs).T)
        return boxes

    def _cumulative(self, x: NDArray, y: NDArray) -> NDArray[np.float64]:
        held_x, held_y = (
            np.clip(values, corners[0], corners[-1])
            for values, corners in zip((x, y), self._corners, strict=True)
        )
        (xs, column), (ys, row) = (np.unique(v, return_inverse=True) for v in (held_x, held_y))
        if xs.size * ys.size < 4 * x.size:  # Points on a lattice are far quicker to evaluate.
            values = np.array([spline(xs, ys)[column, row] for spline in self._splines])
        else:
            values = np.array([spline(held_x, held_y, grid=False) for spline in self._splines])
        values[1:] *= np.abs([x - held_x, y - held_y]) < 1e-3
        return values


class PsfSet:
    """PSF images at several positions, blended smoothly.

    The weights are those of multiquadric interpolation. They add up to 1, give each image
    unmixed at its own position, run nearly straight between neighbours, and level off outside.

    Parameters
    ----------
    positions
        Arcsec from the optical axis along (DETX, DETY), shape (k, 2).
    """

    varies = True

    def __init__(self, label: str, images: Sequence[ImagePsf], positions: NDArray) -> None:
        distances = np.linalg.norm(positions[:, None] - positions, axis=-1)
        np.fill_diagonal(distances, np.inf)
        if not distances.min() > 1:
            raise SensmapError(
                f"{label}: two PSF images of the set lie at one position, by their WCS"
            )
        self.label = label
        self._images = tuple(images)
        rounding = 0.3 * np.median(distances.min(axis=1))
        self._weights = RBFInterpolator(
            positions, np.eye(len(images)), kernel="multiquadric", epsilon=1 / rounding, degree=0
        )

    def pixel_fractions(
        self, geometry: Geometry, sources: NDArray[np.float64], offsets: NDArray[np.float64]
    ) -> NDArray[np.float32]:
        """See `sensmap.psf.base.Psf`."""
        weights = self._weights(geometry.detector_offsets(sources)).astype(np.float32)
        tables = np.array([image.fractions(geometry, offsets) for image in self._images])
        return _without_negatives(np.tensordot(weights, tables, axes=1))


def _without_negatives(fractions: NDArray) -> NDArray[np.float32]:
    """Zero p and its derivatives where interpolation rang below zero."""
    fractions *= fractions[..., :1, :] > _ROUNDING
    return fractions.astype(np.float32, copy=False)


def _core_centre(flux: NDArray[np.float64]) -> tuple[float, float]:
    """The centroid under a Gaussian window as wide as the core, which the wings cannot pull."""
    rows, columns = (np.arange(size) for size in flux.shape)
    y, x = map(float, np.unravel_index(flux.argmax(), flux.shape))
    width = max(1.5, np.sqrt(np.count_nonzero(flux > flux.max() / 2) / np.pi))
    for _ in range(60):
        along_y, along_x = (np.exp(-0.5 * (d / width) ** 2) for d in (rows - y, columns - x))
        by_row, by_column = along_y * (flux @ along_x), along_x * (along_y @ flux)
        x, y = columns @ by_column / by_column.sum(), rows @ by_row / by_row.sum()
    return x, y
