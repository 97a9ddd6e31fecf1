"""World coordinates: reading them from a header, and moving between pixels and the sky."""

import re

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from astropy.wcs.utils import wcs_to_celestial_frame
from numpy.typing import ArrayLike, NDArray

from sensmap.errors import SensmapError

#: XMM-Newton's unit of DETX and DETY, which its headers leave unstated.
DETECTOR_UNIT_ARCSEC = 0.05
_NUMBERS = re.compile(
    r"(CRPIX|CRVAL|CDELT|CROTA)[12]|(CD|PC)[12]_[12]|PV[12]_\d+|(LON|LAT)POLE|EQUINOX"
    r"|[AB]P?_\d+_\d+"
)
_OTHERS = re.compile(r"(CTYPE|CUNIT)[12]|RADEC?SYS|[AB]P?_ORDER")


def wcs_keywords(header: fits.Header) -> dict[str, float | str]:
    """The keywords that place the first two axes, without the many that make astropy warn."""
    keywords: dict[str, float | str] = {}
    for key in header:
        if _NUMBERS.fullmatch(key):
            value = header[key]
            if value is not None and value != "":
                keywords[key] = float(value.lstrip("JB") if isinstance(value, str) else value)
        elif _OTHERS.fullmatch(key) and header[key]:
            keywords[key] = header[key]
    return keywords


def wcs_from_keywords(keywords: dict[str, float | str]) -> WCS | None:
    """The WCS that `wcs_keywords` describe, or None if they give no pixel size."""
    if not keywords.keys() & {"CDELT1", "CD1_1", "CD1_2", "PC1_1", "PC1_2"}:
        return None
    tidy = dict(keywords)
    system = str(tidy.pop("RADECSYS", "")).upper()
    if system := str(tidy.pop("RADESYS", system)).upper():
        tidy["RADESYS"] = "FK5" if system == "J2000" else system
    for key in tidy.keys() & {"CUNIT1", "CUNIT2"}:
        tidy[key] = re.sub("degrees?", "deg", str(tidy[key]).lower())
    if tidy.get("EQUINOX") == 0:
        del tidy["EQUINOX"]
    return WCS(fits.Header(tidy), fix=False)


def check_wcs(wcs: WCS, name: str, telescope: str = "") -> None:
    """Refuse a WCS that gives pixels no size on the sky."""
    if not wcs.has_celestial and _linear_unit_arcsec(wcs, telescope) is None:
        axes = ", ".join(repr(axis) for axis in wcs.wcs.ctype)
        raise SensmapError(
            f"{name}: its axes ({axes}) are not sky coordinates and have no angular unit "
            "(CUNIT1), so the pixel size is unknown"
        )
    if wcs.has_celestial and not _is_j2000(wcs):
        try:
            wcs_to_celestial_frame(wcs)
        except ValueError:
            frame = f"{wcs.wcs.lngtyp} {wcs.wcs.radesys}".strip()
            raise SensmapError(f"{name}: its celestial frame ({frame}) is unknown") from None
    if not 0 < abs(np.linalg.det(wcs.pixel_scale_matrix)) < np.inf:
        raise SensmapError(f"{name}: its WCS gives the pixels no area")


def plane_matrix(wcs: WCS) -> NDArray[np.float64]:
    """The matrix from a pixel offset to arcsec along the world axes, at the reference point."""
    unit = 3600.0 if wcs.has_celestial else _linear_unit_arcsec(wcs)
    if unit is None:
        raise SensmapError("the WCS has neither sky coordinates nor an angular unit")
    return wcs.pixel_scale_matrix * unit


def _linear_unit_arcsec(wcs: WCS, telescope: str = "") -> float | None:
    if wcs.wcs.cunit[0].is_equivalent("arcsec"):
        return float(wcs.wcs.cunit[0].to("arcsec"))
    could_be_xmm = not telescope or telescope.upper().startswith("XMM")
    return DETECTOR_UNIT_ARCSEC if could_be_xmm and is_detector_frame(wcs) else None


def is_detector_frame(wcs: WCS) -> bool:
    return list(wcs.wcs.ctype) == ["DETX", "DETY"]


def pixel_to_radec(wcs: WCS, x: ArrayLike, y: ArrayLike) -> tuple[NDArray, NDArray]:
    """J2000 positions in degrees of zero-based pixel positions."""
    if _is_j2000(wcs):
        ra, dec = wcs.all_pix2world(x, y, 0)
        return ra, dec
    position = wcs.pixel_to_world(x, y).icrs
    return position.ra.deg, position.dec.deg


def radec_to_pixel(wcs: WCS, ra: ArrayLike, dec: ArrayLike) -> tuple[NDArray, NDArray]:
    """Zero-based pixel positions of J2000 positions in degrees; NaN where there is none."""
    if _is_j2000(wcs) and not wcs.has_distortion:
        x, y = wcs.wcs_world2pix(ra, dec, 0)
    else:
        from astropy.coordinates import SkyCoord

        x, y = wcs.world_to_pixel(SkyCoord(ra, dec, unit="deg"))
    return x, y


def pixel_to_pixel(source: WCS, target: WCS, x: ArrayLike, y: ArrayLike) -> tuple[NDArray, NDArray]:
    """Where pixel positions of one grid fall on another. Both are on the sky, or neither."""
    if source.has_celestial:
        return radec_to_pixel(target, *pixel_to_radec(source, x, y))
    x, y = target.wcs_world2pix(*source.wcs_pix2world(x, y, 0), 0)
    return np.asarray(x), np.asarray(y)


def unit_vectors(longitude: ArrayLike, latitude: ArrayLike) -> NDArray[np.float64]:
    """Directions of shape (..., 3) from degrees. They have no trouble at RA = 0 or the poles."""
    lon, lat = np.radians(longitude), np.radians(latitude)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def _is_j2000(wcs: WCS) -> bool:
    """Whether the axes are RA, Dec in ICRS or FK5 J2000, which differ by under 0.03″."""
    frame = wcs.wcs
    if (frame.lng, frame.lngtyp) != (0, "RA"):
        return False
    return frame.radesys in ("", "ICRS") or (frame.radesys, frame.equinox) == ("FK5", 2000.0)
