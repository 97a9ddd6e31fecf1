"""Drawing regions on a map. Sky shapes become arrays, so that thousands take one step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray
from regions import PixCoord, PixelRegion, PolygonPixelRegion, RegionMeta, SkyRegion

from sensmap.errors import SensmapError
from sensmap.sky.physical import Affine, physical_axis, to_physical
from sensmap.sky.pixels import Window
from sensmap.sky.region_files import Intersection, Physical

_ROWS_AT_ONCE = 256
_MAX_POLYGON_DEG = 60
# Points this far from a centre give the map's local scale and direction.
_STEP_ARCSEC = 1.0
_IDENTITY = np.eye(3)


@dataclass(frozen=True, eq=False)
class Canvas:
    """A map's grid, with the header that gives its physical coordinates."""

    wcs: WCS
    shape: tuple[int, int]
    header: fits.Header

    def paint(self, image: NDArray[np.bool_], parts: Sequence[Any], value: bool) -> None:
        """Set the pixels whose centres lie in any of the `gathered` shapes."""
        for part in parts:
            if isinstance(part, Intersection):
                image[self._intersect(part)] = value
            elif isinstance(part, Physical):
                _paint_in_plane(image, part.region, value, self._to_physical(part.axis))
            elif isinstance(part, PixelRegion):
                _paint_in_plane(image, part, value)
            elif not self.wcs.has_celestial:
                raise SensmapError(
                    "a map with no sky coordinates needs regions in physical or image coordinates"
                )
            elif isinstance(part, SkyRegion):
                _paint_in_plane(image, part.to_pixel(self.wcs), value)
            else:
                part.paint(image, self.wcs, value)

    def _intersect(self, term: Intersection) -> NDArray[np.bool_]:
        common = np.ones(self.shape, bool)
        for shape in term.inside:
            own = np.zeros(self.shape, bool)
            self.paint(own, gathered([shape]), True)
            common &= own
        self.paint(common, gathered(term.outside), False)
        return common

    def _to_physical(self, axis: str | None) -> Affine:
        transform = to_physical(self.header)
        if transform is None:
            raise SensmapError(
                "is in physical coordinates, and no input has LTM and LTV to place them; "
                "load it in DS9 on the counts image, and save it in fk5"
            )
        if axis not in (None, own := physical_axis(self.header)):
            raise SensmapError(f"its shapes are along {axis}, but the map is along {own}")
        return transform


def is_on_sky(shape: Any) -> bool:
    """Whether a shape means the same on every map."""
    if isinstance(shape, Intersection):
        return all(map(is_on_sky, [*shape.inside, *shape.outside]))
    return isinstance(shape, SkyRegion)


def gathered(shapes: Sequence[Any]) -> list[Any]:
    """The shapes, with those on the sky joined into `Figures` and `Polygons` by their frame."""
    groups: dict[tuple, list[Any]] = defaultdict(list)
    others = []
    for shape in shapes:
        place = getattr(shape, "center", getattr(shape, "vertices", None))
        if isinstance(shape, SkyRegion) and place is not None:
            kind = Figures if hasattr(shape, "center") else Polygons
            attributes = (getattr(place.frame, name, None) for name in ("equinox", "obstime"))
            groups[kind, place.frame.name, *attributes].append(shape)
        else:
            others.append(shape)
    return [key[0].of(group) for key, group in groups.items()] + others


@dataclass(frozen=True, eq=False)
class Figures:
    """Circles, ellipses and boxes in one frame, each perhaps with a hole like itself.

    Attributes
    ----------
    places
        (3, figure): the centres, and the points a step away along the width and the height.
    outer, inner
        (figure, 2): half the width and half the height, in arcsec.
    """

    places: SkyCoord
    outer: NDArray[np.float64]
    inner: NDArray[np.float64]
    is_box: NDArray[np.bool_]

    @classmethod
    def of(cls, regions: Sequence[Any]) -> "Figures":
        centres = _joined([region.center for region in regions])
        # The angle turns the width from west towards north.
        angles = np.array([r.angle.to_value("rad") if hasattr(r, "angle") else 0 for r in regions])
        bearings = (angles - [[0], [np.pi / 2], [0]]) * units.rad
        steps = np.array([[0], [_STEP_ARCSEC], [_STEP_ARCSEC]]) * units.arcsec
        outer, inner = np.array([_half_sizes(region) for region in regions]).swapaxes(0, 1)
        is_box = np.array([type(region).__name__.startswith("Rectangle") for region in regions])
        return cls(centres.directional_offset_by(bearings, steps), outer, inner, is_box)

    def paint(self, image: NDArray[np.bool_], wcs: WCS, value: bool) -> None:
        """Set the pixels whose centres lie in a figure, drawn in the map's plane."""
        centres, *ends = np.stack(wcs.world_to_pixel(self.places), axis=-1)
        to_pixels = (np.stack(ends, axis=-1) - centres[..., None]) / _STEP_ARCSEC
        outside = (centres - centres.clip(-1, image.shape[::-1])) @ wcs.pixel_scale_matrix.T
        near = np.hypot(*outside.T) * 3600 <= 4 * self.outer.max(axis=1)
        for index in np.flatnonzero(near & np.isfinite(to_pixels).all(axis=(1, 2))):
            centre, outer, inner = centres[index], self.outer[index], self.inner[index]
            to_figure, reach = np.linalg.inv(to_pixels[index]), abs(to_pixels[index]) @ outer
            size = np.maximum if self.is_box[index] else np.hypot
            for band in _bands(image.shape, centre - reach, centre + reach):
                y, x = np.ogrid[band]
                u, v = (
                    abs(row[0] * (x - centre[0]) + row[1] * (y - centre[1])) for row in to_figure
                )
                inside = size(u / outer[0], v / outer[1]) < 1
                if inner.all():
                    inside &= size(u / inner[0], v / inner[1]) >= 1
                image[band][inside] = value


@dataclass(frozen=True, eq=False)
class Polygons:
    """Polygons in one frame. Each has the `vertices` from its start to the next."""

    vertices: SkyCoord
    starts: NDArray[np.intp]

    @classmethod
    def of(cls, regions: Sequence[Any]) -> "Polygons":
        starts = np.cumsum([0, *(region.vertices.size for region in regions)])
        return cls(_joined([region.vertices for region in regions]), starts)

    def paint(self, image: NDArray[np.bool_], wcs: WCS, value: bool) -> None:
        corners, starts = np.stack(wcs.world_to_pixel(self.vertices), axis=-1), self.starts[:-1]
        low, high = np.minimum.reduceat(corners, starts), np.maximum.reduceat(corners, starts)
        projected = np.isfinite(low + high).all(axis=1)
        if not projected.all():  # Those on the far side of the sky are no trouble.
            degrees = self.vertices.separation(wcs.pixel_to_world(0, 0)).deg
            if np.minimum.reduceat(degrees, starts)[~projected].min() < _MAX_POLYGON_DEG:
                raise SensmapError(
                    "a polygon reaches too far round the sky to be drawn on this map; split it"
                )
        near = projected & np.all((high > -1) & (low < image.shape[::-1]), axis=1)
        for index in np.flatnonzero(near):
            own = corners[starts[index] : self.starts[index + 1]]
            _paint_in_plane(image, PolygonPixelRegion(PixCoord(*own.T)), value)


def _paint_in_plane(
    image: NDArray[np.bool_], region: Any, value: bool, to_plane: Affine = _IDENTITY
) -> None:
    """Set the pixels whose centres lie in a pixel region, even if it is marked as a hole."""
    box = region.bounding_box
    solid = region if region.meta.get("include", True) else region.copy(meta=RegionMeta())
    # `regions` counts from 0, and the transform from 1.
    matrix, offset = to_plane[:2, :2], to_plane[:2].sum(axis=1) - 1
    corners = np.array([(x, y) for x in (box.ixmin, box.ixmax) for y in (box.iymin, box.iymax)])
    reach = np.linalg.solve(matrix, (corners - offset).T)
    for band in _bands(image.shape, reach.min(axis=1), reach.max(axis=1)):
        y, x = np.mgrid[band]
        plane = (row[0] * x + row[1] * y + shift for row, shift in zip(matrix, offset, strict=True))
        image[band][solid.contains(PixCoord(*plane))] = value


def _bands(shape: tuple[int, ...], low: Any, high: Any) -> Iterator[Window]:
    """The image's pixels between two corners, some rows at a time."""
    left, bottom = np.clip(np.floor(low), 0, shape[::-1]).astype(int)
    right, top = np.clip(np.ceil(high) + 1, 0, shape[::-1]).astype(int)
    for start in range(bottom, top if left < right else bottom, _ROWS_AT_ONCE):
        yield slice(start, min(start + _ROWS_AT_ONCE, top)), slice(left, right)


def _half_sizes(region: Any) -> list[list[float]]:
    """In arcsec, of the outline and of the hole."""

    def halves(prefix: str) -> list[float]:
        if hasattr(region, f"{prefix}radius"):
            return [getattr(region, f"{prefix}radius").to_value("arcsec")] * 2
        return [
            getattr(region, prefix + side).to_value("arcsec") / 2 for side in ("width", "height")
        ]

    is_ring = "Annulus" in type(region).__name__
    return [halves("outer_"), halves("inner_")] if is_ring else [halves(""), [0, 0]]


def _joined(places: Sequence[SkyCoord]) -> SkyCoord:
    """Positions that share a frame, as one flat array."""
    spherical = [place.frame.represent_as("unitspherical") for place in places]
    longitude = np.concatenate([np.ravel(each.lon.rad) for each in spherical])
    latitude = np.concatenate([np.ravel(each.lat.rad) for each in spherical])
    frame = places[0].frame.replicate_without_data(representation_type="unitspherical")
    return SkyCoord(longitude, latitude, unit="rad", frame=frame)
