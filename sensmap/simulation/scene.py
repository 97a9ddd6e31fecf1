"""One target pixel's disc, with PSFs that can be moved by any fraction of a pixel.

The pixel-integrated PSF is a bicubic spline of the offset from the source. Its 4 × 4 coefficients
for one pixel lie side by side in memory, so that they fill one vector.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined, kernel
from sensmap.compiled.lanes import WIDTH, Lanes, load, padded, splat, store
from sensmap.errors import SensmapError
from sensmap.maps.field import Field, Image, disc_offsets
from sensmap.psf.base import Psf
from sensmap.psf.geometry import Geometry

#: The fit stays within this many pixels of the target pixel's centre, along each axis.
SEARCH_REACH = 3
# Room for the spline's outer taps, and for its filter to forget the edge.
_MARGIN = SEARCH_REACH + 2
#: For a scene that serves too few fits to repay tabulating its acceptance.
NO_ACCEPTANCE = np.empty((0, 0), np.float32)

# The cubic B-spline's four pieces, by power of t; then the same by lane, for x and for y.
_PIECES = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
BASIS = np.array([np.repeat(_PIECES, 4, axis=1), np.tile(_PIECES, 4)], np.float32, order="C")


class Scene(NamedTuple):
    """The images that cover a target pixel. Arrays start with the image, where they can."""

    background: NDArray[np.float32]  # (image, disc pixel); zero where unusable
    #: Counts per unit of p for a source of unit *total* counts: share × e / `counts_per_rate`.
    gain: NDArray[np.float32]
    counts_shares: NDArray[np.float64]  # each image's part of the total counts
    counts_per_rate: float
    spline: NDArray[np.float32]  # (image, flat index)
    acceptance: NDArray[np.float32]  # the spline of Σ gain × p, or `NO_ACCEPTANCE`
    cells: NDArray[np.int64]  # each disc pixel's offset in the flat index
    stride: int
    oversampling: int
    basis: NDArray[np.float32]

    @classmethod
    def at(cls, field: Field, x: int, y: int) -> "Scene":
        """The scene around pixel (x, y), counted from zero."""
        images = [image for image in field.images if covers(image, x, y)]
        if not images:
            raise SensmapError(f"no image covers pixel ({x}, {y})")
        offsets = disc_offsets(field.ecut)
        source = np.array([[x, y]], float)
        stamps = np.array(
            [im.psf.pixel_fractions(im.geometry, source, offsets.astype(float))[0] for im in images]
        )
        background, exposure = np.stack([cut_out(im, offsets + source) for im in images], axis=1)
        exposure *= np.array([image.share for image in images])[:, None]
        p = stamps[:, 0] * (background > 0)
        counts = np.sum(p * exposure, axis=1) / p.sum(axis=1)
        gain = (exposure / counts.sum()).astype(np.float32)

        layout = SplineLayout(int(field.ecut), needed_oversampling(stamps))
        spline = np.array([layout.coefficients(im.psf, im.geometry, source)[0] for im in images])
        cells, stride, oversampling = layout.cells(offsets), layout.stride, layout.oversampling
        span = 2 * _MARGIN * oversampling
        acceptance = np.zeros((len(images), span * stride), np.float32)
        _accumulate(spline, gain, cells, stride, span, acceptance)
        return cls(
            background.astype(np.float32),
            gain,
            counts / counts.sum(),
            float(counts.sum()),
            spline,
            acceptance,
            cells,
            stride,
            oversampling,
            BASIS,
        )

    @property
    def effort(self) -> float:
        """Roughly the microseconds that one fit takes, for sharing out a simulation's time."""
        return float(np.sum(3 + 0.085 * np.sum(-np.expm1(-self.background), axis=1)))


def covers(image: Image, x: int, y: int) -> bool:
    return x >= 0 and y >= 0 and bool(image.usable((slice(y, y + 1), slice(x, x + 1))).any())


def cut_out(image: Image, pixels: NDArray) -> NDArray[np.float64]:
    """Background and exposure at these pixels; zero where they are unusable or off the image."""
    x, y = pixels.astype(int).T
    height, width = image.background.shape
    left, top = max(x.min(), 0), max(y.min(), 0)
    usable = image.usable((slice(top, y.max() + 1), slice(left, x.max() + 1)))
    kept = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    kept[kept] = usable[y[kept] - top, x[kept] - left]
    values = np.zeros((2, len(pixels)))
    values[0, kept] = image.background[y[kept], x[kept]]
    values[1, kept] = 1 if image.exposure is None else image.exposure[y[kept], x[kept]]
    return values


def needed_oversampling(stamps: NDArray[np.float32]) -> int:
    """The knots per pixel that follow the sharpest of these `Psf.pixel_fractions` to 1e-4."""
    sharpness = np.sum(stamps[:, 1:] ** 2, axis=(1, 2)) / np.sum(stamps[:, 0] ** 2, axis=1)
    return 4 if sharpness.max() < 1.5 else 8


class SplineLayout(NamedTuple):
    """A spline for pixels within `reach` of the target, with `oversampling` knots per pixel."""

    reach: int
    oversampling: int

    @property
    def _knots(self) -> NDArray[np.float64]:
        half = (self.reach + _MARGIN) * self.oversampling
        return np.arange(-half, half + WIDTH // 4) / self.oversampling

    @property
    def stride(self) -> int:
        return 4 * len(self._knots)

    def cells(self, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
        return (offsets + self.reach) @ (4, self.stride) * self.oversampling

    def coefficients(self, psf: Psf, geometry: Geometry, sources: NDArray) -> NDArray[np.float32]:
        """For each source, the flat form of (y, x, 4), whose last axis is four successive rows."""
        from scipy.ndimage import spline_filter1d

        knots = self._knots
        offsets = np.stack(np.meshgrid(knots, knots), axis=-1).reshape(-1, 2)
        p = psf.pixel_fractions(geometry, sources, offsets)[:, 0].reshape(-1, *[len(knots)] * 2)
        for axis in (1, 2):
            p = spline_filter1d(p, axis=axis, output=np.float32)
        return np.lib.stride_tricks.sliding_window_view(p, 4, axis=1).reshape(len(sources), -1)


@kernel
def _accumulate(
    spline: NDArray, gain: NDArray, cells: NDArray, stride: int, span: int, acceptance: NDArray
) -> None:
    for image in range(len(spline)):
        for row in range(span):
            for index in range(row * stride, row * stride + 4 * span, WIDTH):
                store(acceptance, (image, index), _accepted(spline, gain, cells, image, index))


@inlined
def _accepted(spline: NDArray, gain: NDArray, cells: NDArray, image: int, start: int) -> Lanes:
    summed = splat(0)
    for cell in range(np.uint64(len(cells))):
        summed += gain[image, cell] * load(spline, (image, start + cells[cell]))
    return summed


@inlined
def acceptance_at(scene: Scene, image: int, start: int) -> Lanes:
    """The sixteen coefficients of Σ gain × p."""
    if len(scene.acceptance):
        return load(scene.acceptance, (image, start))
    return _accepted(scene.spline, scene.gain, scene.cells, image, start)


class Taps(NamedTuple):
    """The weights of the sixteen coefficients for p and its derivatives in the source's place."""

    value: Lanes
    x: Lanes
    y: Lanes
    xx: Lanes
    xy: Lanes
    yy: Lanes


@inlined
def _axis_taps(scene: Scene, axis: int, position: float) -> tuple[int, Lanes, Lanes, Lanes]:
    place = (_MARGIN - position) * scene.oversampling
    t, scale = place - int(place), -scene.oversampling
    c0, c1 = load(scene.basis, (axis, 0)), load(scene.basis, (axis, 1))
    c2, c3 = load(scene.basis, (axis, 2)), load(scene.basis, (axis, 3))
    return (
        int(place) - 1,
        c0 + t * (c1 + t * (c2 + t * c3)),
        scale * (c1 + t * (2 * c2 + 3 * t * c3)),
        scale * scale * (2 * c2 + 6 * t * c3),
    )


@inlined
def taps_at(scene: Scene, x: float, y: float) -> tuple[int, Taps]:
    """For a source at (x, y) from the target's centre: the flat index to add, and the weights."""
    column, wx, dx, ddx = _axis_taps(scene, 0, x)
    row, wy, dy, ddy = _axis_taps(scene, 1, y)
    taps = Taps(wx * wy, dx * wy, wx * dy, ddx * wy, dx * dy, wx * ddy)
    return row * scene.stride + 4 * column, taps


class Photons(NamedTuple):
    """The pixels that hold counts, and the fit's working memory for them."""

    filled: NDArray[np.int64]  # how many there are in each image
    cells: NDArray[np.int64]
    counts: NDArray[np.float32]
    leverage: NDArray[np.float32]  # gain / b
    ratios: NDArray[np.float32]  # (4, pixel): x = gain × p / b, its two derivatives, a weight
    amplitudes: NDArray[np.float64]  # (2, image): of the best position so far, and of the trial


def new_photons(scene: Scene) -> Photons:
    images, room = len(scene.gain), padded(len(scene.cells)) + WIDTH
    return Photons(
        np.zeros(images, np.int64),
        np.zeros((images, room), np.int64),
        np.zeros((images, room), np.float32),
        np.zeros((images, room), np.float32),
        np.zeros((4, room), np.float32),
        np.zeros((2, images)),
    )


@inlined
def add_counts(scene: Scene, photons: Photons, image: int, cell: int, counts: float) -> None:
    slot = photons.filled[image]
    photons.cells[image, slot], photons.counts[image, slot] = scene.cells[cell], counts
    photons.leverage[image, slot] = scene.gain[image, cell] / scene.background[image, cell]
    photons.filled[image] = slot + 1
