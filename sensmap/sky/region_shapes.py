"""Sky regions as arrays, so that thousands of star masks are put on a map in one step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.sky.pixels import Window

_ROWS_AT_ONCE = 256
_MAX_POLYGON_DEG = 60
# Points this far from a centre give the map's local scale and direction.
_STEP_ARCSEC = 1.0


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
        from regions import PixCoord, PolygonPixelRegion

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
            paint_pixel_region(image, PolygonPixelRegion(PixCoord(*own.T)), value)


def paint_pixel_region(image: NDArray[np.bool_], region: Any, value: bool) -> None:
    """Set the pixels whose centres lie in the region's shape, even if it is marked as a hole."""
    from regions import PixCoord, RegionMeta

    box = region.bounding_box
    solid = region if region.meta.get("include", True) else region.copy(meta=RegionMeta())
    for band in _bands(image.shape, (box.ixmin, box.iymin), (box.ixmax, box.iymax)):
        y, x = np.mgrid[band]
        image[band][solid.contains(PixCoord(x, y))] = value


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
