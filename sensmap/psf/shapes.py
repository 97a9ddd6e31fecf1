"""A PSF's parameters by off-axis angle, and the profile that they give at a source's place."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sensmap.compiled.jit import inlined, kernel
from sensmap.psf.geometry import Geometry
from sensmap.psf.integrate import Profile, integrate_over_pixels

_HALF_MAXIMUM = 4 * math.log(2)


class Shape(NamedTuple):
    """king (1 + q²/core²)^−alpha + gaussian exp(−4 ln 2 q²/fwhm²), with lengths in arcsec.

    With u along circles about the optical axis, q² = u² + v²/axis_ratio².
    """

    core: ArrayLike
    fwhm: ArrayLike
    alpha: ArrayLike = 1.0
    king: ArrayLike = 1.0
    gaussian: ArrayLike = 0.0
    axis_ratio: ArrayLike = 1.0


class ShapeTable(NamedTuple):
    """A `Shape` at rising off-axis angles from zero. It is held beyond the last."""

    arcmin: NDArray[np.float64]
    values: NDArray[np.float64]  # (parameter, angle)
    slopes: NDArray[np.float64]
    flux_radius: float  # The flux is 1 within the ellipse that has this circle's area.


def tabulate(shape: Shape, offaxis_arcmin: ArrayLike, flux_radius: float) -> ShapeTable:
    """Add the slopes that let no parameter overshoot, and make the profile on the axis round."""
    angles, *columns = np.broadcast_arrays(np.atleast_1d(offaxis_arcmin), *shape)
    angles, values = angles.astype(float), np.array(columns, float)
    if angles[0] > 0:
        angles, values = np.insert(angles, 0, 0), np.insert(values, 0, values[:, 0], axis=1)
    if len(angles) == 1:
        angles, values = np.append(angles, 1), np.repeat(values, 2, axis=1)
    values[:2, 0] *= np.sqrt(values[-1, 0])
    values[-1, 0] = 1
    secants = np.diff(values) / np.diff(angles)
    product, both = secants[:, 1:] * secants[:, :-1], secants[:, 1:] + secants[:, :-1]
    slopes = np.zeros_like(values)
    np.divide(2 * product, both, out=slopes[:, 1:-1], where=product > 0)
    return ShapeTable(angles, values, slopes, float(flux_radius))


def shape_fractions(
    table: ShapeTable, geometry: Geometry, sources: NDArray, offsets: NDArray
) -> NDArray[np.float32]:
    """`Psf.pixel_fractions`."""
    profiles = np.empty((len(sources), len(Profile._fields)), np.float32)
    places, frame = (
        geometry.detector_offsets(sources),
        np.array(geometry.to_detector, float, order="C"),
    )
    _profiles(table, places, frame, geometry.pixel_arcsec**2, profiles)
    return integrate_over_pixels(profiles, offsets)


@inlined
def _interpolate(table: ShapeTable, parameter: int, left: int, t: float) -> float:
    """Cubic Hermite interpolation, a share t of the way from one angle to the next."""
    values, slopes, width = table.values, table.slopes, table.arcmin[left + 1] - table.arcmin[left]
    rise = (values[parameter, left + 1] - values[parameter, left]) * (t * t * (3 - 2 * t))
    bend = (slopes[parameter, left] * (1 - t) - slopes[parameter, left + 1] * t) * (t * (1 - t))
    return values[parameter, left] + rise + bend * width


@kernel
def _profiles(
    table: ShapeTable, places: NDArray, frame: NDArray, pixel_area: float, profiles: NDArray
) -> None:
    """Fill in a `Profile` for each place on the detector. `frame` turns pixels into its arcsec."""
    for source in range(len(places)):
        u, v = places[source, 0], places[source, 1]
        distance, left = math.sqrt(u * u + v * v), 0
        while left < len(table.arcmin) - 2 and table.arcmin[left + 1] <= distance / 60:
            left += 1
        t = min(
            (distance / 60 - table.arcmin[left]) / (table.arcmin[left + 1] - table.arcmin[left]), 1
        )
        core, fwhm = _interpolate(table, 0, left, t), _interpolate(table, 1, left, t)
        alpha, king = _interpolate(table, 2, left, t), _interpolate(table, 3, left, t)
        gaussian, axis_ratio = _interpolate(table, 4, left, t), _interpolate(table, 5, left, t)

        steepness = _HALF_MAXIMUM * (core / fwhm) ** 2
        edge = table.flux_radius**2 / (axis_ratio * core * core)
        excess = 1e-12 if alpha == 1 else alpha - 1
        flux = king * -math.expm1(-excess * math.log1p(edge)) / excess
        if gaussian > 0:
            flux += gaussian * -math.expm1(-steepness * edge) / steepness
        scale = pixel_area / (math.pi * core * core * axis_ratio * flux)

        x, y = u * frame[0, 0] + v * frame[1, 0], u * frame[0, 1] + v * frame[1, 1]
        squeeze = (1 / (axis_ratio * axis_ratio) - 1) / max(distance * distance, 1e-18)
        profile = Profile(
            (frame[0, 0] ** 2 + frame[1, 0] ** 2 + squeeze * x * x) / (core * core),
            (frame[0, 0] * frame[0, 1] + frame[1, 0] * frame[1, 1] + squeeze * x * y)
            / (core * core),
            (frame[0, 1] ** 2 + frame[1, 1] ** 2 + squeeze * y * y) / (core * core),
            king * scale,
            alpha,
            gaussian * scale,
            steepness,
        )
        for index in range(len(profile)):
            profiles[source, index] = profile[index]
