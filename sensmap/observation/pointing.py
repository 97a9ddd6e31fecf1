"""The optical axis and the detector's orientation, placed on a pixel grid."""

from dataclasses import dataclass, replace

import numpy as np
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.io.images import SkyImage
from sensmap.missions.facts import Facts
from sensmap.missions.mounting import spacecraft_frame
from sensmap.missions.registry import find_camera, mission_of
from sensmap.psf.geometry import Geometry
from sensmap.sky.frames import (
    is_detector_frame,
    pixel_to_pixel,
    pixel_to_radec,
    plane_matrix,
    radec_to_pixel,
    unit_vectors,
)

RaDec = tuple[float, float]

_ARCSEC = np.radians(1 / 3600)
# No telescope's axis lies this far outside its own image.
_MAX_OUTSIDE_ARCSEC = 3600.0
# With no roll angle, DETX runs west and DETY north, as the axes of a usual image do.
_UNROLLED = np.diag([-1.0, 1.0])
_STEPS = np.array([[0.5, -0.5, 0, 0], [0, 0, 0.5, -0.5]])


@dataclass(frozen=True)
class Placement:
    """A geometry, the RA and Dec of its axis, where that came from, and any assumption made.

    `facts` are the image's, corrected by what its exposed field shows.
    """

    geometry: Geometry
    axis: RaDec | None
    origin: str
    facts: Facts
    notes: tuple[str, ...] = ()


def place(
    image: SkyImage, facts: Facts, given_axis: RaDec | None, coverage: SkyImage | None = None
) -> Placement:
    """The geometry of an image on its own grid. `coverage` is its exposure map or its mask."""
    if not image.wcs.has_celestial:
        return _place_on_detector(image, facts, given_axis)
    if given_axis is not None and not _is_near(image, given_axis):
        raise SensmapError(
            f"optical axis {given_axis[0]:g}, {given_axis[1]:g} lies over 1 degree outside "
            f"{image.name}; give RA and Dec in degrees"
        )
    pointing = facts.pointing if facts.pointing and _is_near(image, facts.pointing) else None
    axis, origin, note = _find_axis(image, facts, pointing, given_axis)
    notes: tuple[str, ...] = (note,) if note and find_camera(facts.camera).mounting else ()
    shown = coverage or image
    is_exposure = coverage is not None and coverage.data.dtype.kind == "f"
    found = mission_of(facts.camera).find_axis(facts, shown, is_exposure=is_exposure)
    facts = replace(facts, mode=found.mode or facts.mode)
    if given_axis is None or found.mode:
        notes += found.notes
    if given_axis is None and found.pixel:
        axis, origin = _position_of(shown, np.array(found.pixel)), found.origin

    x, y = radec_to_pixel(image.wcs, *axis)
    # The roll is measured from north at the pointing, which near a pole differs from the axis's.
    east_north = _basis(pointing or axis)[:2]
    around = unit_vectors(*pixel_to_radec(image.wcs, x + _STEPS[0], y + _STEPS[1]))
    to_sky = east_north @ (around[::2] - around[1::2]).T / _ARCSEC
    geometry = Geometry((float(x), float(y)), to_sky, _sky_to_detector(facts) @ to_sky)
    return Placement(geometry, axis, origin, facts, notes)


def move_geometry(geometry: Geometry, source: WCS, target: WCS) -> Geometry:
    """The same camera, seen on another grid."""
    x, y = pixel_to_pixel(source, target, *geometry.axis)
    around = np.array(pixel_to_pixel(target, source, x + _STEPS[0], y + _STEPS[1]))
    to_source = around[:, ::2] - around[:, 1::2]
    return Geometry(
        (float(x), float(y)), geometry.to_sky @ to_source, geometry.to_detector @ to_source
    )


def separation_arcsec(first: RaDec, second: RaDec) -> float:
    chord = np.linalg.norm(unit_vectors(*first) - unit_vectors(*second))
    return float(2 * np.arcsin(min(chord / 2, 1)) / _ARCSEC)


def _find_axis(
    image: SkyImage, facts: Facts, pointing: RaDec | None, given: RaDec | None
) -> tuple[RaDec, str, str]:
    """The axis, its origin, and the assumption behind it."""
    if given is not None:
        return given, "given", ""
    if pointing is None:
        axis, origin = _position_of(image, image.wcs.wcs.crpix - 1), "WCS reference point"
        if not _is_near(image, axis):
            axis, origin = _position_of(image, _centre(image)), "image centre"
        cause = "no pointing in the headers" if facts.pointing is None else "RA_PNT is far away"
        return axis, origin, f"{cause}: the optical axis is taken at the {origin}"
    mounting = find_camera(facts.camera).mounting
    if mounting is None or facts.roll is None:
        note = "no roll angle (PA_PNT) in the headers: the optical axis is taken at the pointing"
        return pointing, "pointing", note
    offset = spacecraft_frame(facts.roll) @ mounting.axis
    x, y, z = np.append(offset * _ARCSEC, 1) @ _basis(pointing)
    ra, dec = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    return (float(ra % 360), float(dec)), "pointing and roll", ""


def _place_on_detector(image: SkyImage, facts: Facts, given_axis: RaDec | None) -> Placement:
    wcs = image.wcs
    in_own_units = is_detector_frame(wcs) and not wcs.wcs.cunit[0].to_string()
    mounting = find_camera(facts.camera).mounting if in_own_units else None
    if given_axis is not None:
        if mounting is None or facts.pointing is None or facts.roll is None:
            raise SensmapError(
                f"{image.name}: has no sky coordinates, so --optical-axis cannot be placed on it"
            )
        east_north = _basis(facts.pointing)[:2] @ unit_vectors(*given_axis) / _ARCSEC
        if separation_arcsec(given_axis, facts.pointing) > _MAX_OUTSIDE_ARCSEC:
            raise SensmapError(f"the optical axis lies over 1 degree outside {image.name}")
        position = mounting.detector_position(spacecraft_frame(facts.roll) @ east_north)
        axis, origin = wcs.wcs_world2pix([position], 0)[0], "given"
    elif mounting is not None:
        position = mounting.detector_position(mounting.axis)
        axis, origin = wcs.wcs_world2pix([position], 0)[0], "detector frame"
    else:
        axis, origin = _centre(image), "image centre"
    matrix = plane_matrix(wcs)
    if is_detector_frame(wcs):
        to_sky, to_detector = _sky_to_detector(facts).T @ matrix, matrix
    else:
        to_sky, to_detector = matrix, _UNROLLED @ matrix
    geometry = Geometry((float(axis[0]), float(axis[1])), to_sky, to_detector)
    return Placement(geometry, given_axis, origin, facts)


def _sky_to_detector(facts: Facts) -> NDArray[np.float64]:
    mounting = find_camera(facts.camera).mounting
    if mounting is None or facts.roll is None:
        return _UNROLLED
    return np.array(mounting.rotation) @ spacecraft_frame(facts.roll)


def _basis(position: RaDec) -> NDArray[np.float64]:
    """Unit vectors to the east, to the north and toward a position, as rows."""
    ra, dec = position
    return unit_vectors([ra + 90, ra, ra], [0, dec + 90, dec])


def _centre(image: SkyImage) -> NDArray[np.float64]:
    return (np.array(image.shape[::-1]) - 1) / 2


def _position_of(image: SkyImage, pixel: NDArray) -> RaDec:
    ra, dec = pixel_to_radec(image.wcs, *pixel)
    return float(ra), float(dec)


def _is_near(image: SkyImage, position: RaDec) -> bool:
    pixel = np.array(radec_to_pixel(image.wcs, *position))
    outside = pixel - np.clip(pixel, 0, 2 * _centre(image))
    return bool(np.linalg.norm(plane_matrix(image.wcs) @ outside) <= _MAX_OUTSIDE_ARCSEC)
