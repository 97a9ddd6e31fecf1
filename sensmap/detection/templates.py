"""The shapes of point and extended sources, tabulated at nodes across a field.

A source takes the PSF of its tile's node. Its core is the reference fitter's spline, and its wings
are a coarse table of p × (r² + c²)^1.5, which is nearly flat for a real mirror.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined
from sensmap.detection.canvas import TILE, Frame, core_radius
from sensmap.maps.field import Field, Image, disc_offsets
from sensmap.psf.base import Psf
from sensmap.psf.extended import ExtendedPsf
from sensmap.psf.profiles import FLUX_RADIUS_ARCSEC
from sensmap.simulation.extent import CORE_RADII
from sensmap.simulation.scene import SplineLayout, needed_oversampling

#: The rung of a point source. Rung k > 0 has the core radius ``CORE_RADII[k - 1]``.
POINT = 0
WING_STEP = 4
_LONGEST_WING = 256
_MOST_BYTES = 2e8
# Extended sources are wider than the change of the PSF over this many of a point's nodes.
_NODE_GROUPS = (1, 3, 3, 3, *[6] * (len(CORE_RADII) - 3))


class Templates(NamedTuple):
    """Arrays of shapes start with (template, image)."""

    spline: NDArray[np.float32]
    wings: NDArray[np.float32]
    outline: NDArray[np.float32]  # the largest p at and beyond each `WING_STEP` of radius
    numbers: NDArray[np.int64]  # of the templates, by (rung, tile row, tile column)
    offsets: NDArray[np.int64]  # the core's pixels, outwards
    cells: NDArray[np.int64]  # their places in the spline
    core_radius: float
    margin: int


class Shapes(NamedTuple):
    """`Templates`, and what Python alone needs of them."""

    templates: Templates
    layout: SplineLayout
    stamps: NDArray[np.float32]  # p of a centred point source: (node, image, core pixel)


@inlined
def template_at(templates: Templates, rung: int, x: int, y: int) -> int:
    return templates.numbers[rung, (y - templates.margin) // TILE, (x - templates.margin) // TILE]


@inlined
def wing_flattening(radius_squared: Any) -> Any:
    softened = radius_squared + np.float32(4)
    return softened * np.sqrt(softened)


def tabulate_shapes(field: Field, frame: Frame, covered: NDArray[np.bool_]) -> Shapes:
    """The templates for a canvas on which the pixels `covered` hold data."""
    radius, images = core_radius(field), field.images
    offsets = disc_offsets(radius)
    offsets = offsets[np.argsort(np.sum(offsets**2, axis=1), kind="stable")]
    arcsec = images[0].geometry.pixel_arcsec
    half = int(np.clip(FLUX_RADIUS_ARCSEC / arcsec, radius + 8, _LONGEST_WING) / WING_STEP) + 1
    steps = np.arange(-half, half + 1.0) * WING_STEP
    far = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)

    tile_nodes = _TileNodes(frame, covered)
    group = 1 if any(image.psf.varies for image in images) else max(frame.tiles)
    while True:
        places = tile_nodes.of(group)[0]
        stamps = np.stack([_fractions(im.psf, im, places, offsets) for im in images], axis=1)
        # Half the reference fitter's knots err by 0.1% of the peak, and stay in the cache.
        knots = needed_oversampling(stamps.reshape(-1, 3, len(offsets))) // 2
        layout = SplineLayout(int(radius), knots)
        each = len(images) * (layout.stride**2 + 4 * len(far))
        if len(places) == 1 or 2 * len(places) * each <= _MOST_BYTES:
            break
        group += 1

    nodes = [tile_nodes.of(group * coarser) for coarser in _NODE_GROUPS]
    starts = np.cumsum([0, *(len(places) for places, _ in nodes)])
    spline = np.empty((starts[-1], len(images), layout.stride * (layout.stride // 4 - 3)), "f4")
    wings = np.empty((starts[-1], len(images), len(far)), np.float32)
    for rung, (places, _) in enumerate(nodes):
        for number, image in enumerate(images):
            psf = image.psf
            if rung != POINT:
                psf = ExtendedPsf(psf, CORE_RADII[rung - 1] * arcsec, has_slopes=False)
            own = slice(starts[rung], starts[rung + 1]), number
            spline[own] = layout.coefficients(psf, image.geometry, places)
            wings[own] = _fractions(psf, image, places, far)[:, 0]

    outline = _outline(wings, far)
    wings *= wing_flattening(np.sum(far**2, axis=1)).astype(np.float32)
    templates = Templates(
        spline,
        wings.reshape(len(wings), len(images), len(steps), len(steps)),
        outline[..., : half - 1].copy(),
        np.array([start + index for start, (_, index) in zip(starts, nodes, strict=False)]),
        offsets,
        layout.cells(offsets),
        radius,
        frame.margin,
    )
    return Shapes(templates, layout, np.ascontiguousarray(stamps[:, :, 0]))


def _fractions(psf: Psf, image: Image, places: NDArray, offsets: NDArray) -> NDArray[np.float32]:
    return psf.pixel_fractions(image.geometry, places, offsets.astype(float))


def _outline(wings: NDArray[np.float32], far: NDArray) -> NDArray[np.float32]:
    rings = (np.hypot(*far.T) / WING_STEP).astype(int)
    order = np.argsort(rings, kind="stable")
    firsts = np.flatnonzero(np.diff(rings[order], prepend=-1))
    brightest = np.maximum.reduceat(wings[..., order], firsts, axis=-1)
    return np.maximum.accumulate(brightest[..., ::-1], axis=-1)[..., ::-1]


class _TileNodes:
    """Nodes at the middle of the data of each square of tiles, where the PSF is surely known."""

    def __init__(self, frame: Frame, covered: NDArray[np.bool_]) -> None:
        tiles, within = frame.inner(covered), np.arange(TILE)
        by_column, by_row = tiles.sum(axis=1), tiles.sum(axis=3).swapaxes(1, 2)
        self._pixels = by_column.sum(axis=2)
        corners = (
            np.indices(frame.tiles)[::-1] * TILE + (frame.corner + frame.margin)[:, None, None]
        )
        self._moments = corners * self._pixels + [by_column @ within, by_row @ within]

    def of(self, group: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The field's (x, y) of the nodes for squares of `group` tiles, and each tile's node."""
        from scipy.ndimage import distance_transform_edt

        nearest = distance_transform_edt(
            self._pixels == 0, return_distances=False, return_indices=True
        )
        squares = np.ravel_multi_index(tuple(nearest // group), self._pixels.shape)
        index = np.unique(squares, return_inverse=True)[1].reshape(squares.shape)
        pixels, x, y = (
            np.bincount(index.ravel(), s.ravel()) for s in (self._pixels, *self._moments)
        )
        return np.column_stack([x / pixels, y / pixels]), index
