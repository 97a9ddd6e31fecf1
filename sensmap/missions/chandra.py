"""Chandra, of which only CIAO's PSF maps are known. Its cameras go by their headers."""

import re

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from sensmap.errors import SensmapError
from sensmap.io.images import SkyImage, holds_image, read_image
from sensmap.missions.base import LoadedPsf, Mission
from sensmap.missions.facts import keyword, number
from sensmap.missions.radius_maps import node_matrix, pixel_arcsec
from sensmap.psf.geometry import Geometry

_UNITS = ("arcsec", "logical", "physical")
_MOST_NODES = 128


class Chandra(Mission):
    telescope = "CHANDRA|AXAF"

    def read_psf(
        self,
        hdus: fits.HDUList,
        name: str,
        energy_kev: float,
        wcs: WCS | None,
        geometry: Geometry | None,
    ) -> LoadedPsf | None:
        """An image from `mkpsfmap`: one radius in each pixel, and NaN outside the field."""
        hdu = next(filter(holds_image, hdus), None)
        if hdu is None or not _is_psf_map(hdu.header):
            return None
        from sensmap.psf.fitted import RadiusMap, check_radii, mapped_psf

        image = read_image(hdu, role=f"PSF map {name}")
        fraction, step = _fraction(hdu.header, name), -(-max(image.shape) // _MOST_NODES)
        extent, spacing = np.array(image.shape[::-1]), np.array([step, step])
        to_nodes = node_matrix(name, image.wcs, extent, spacing, wcs, geometry)
        radii = image.data[None, ::step, ::step].astype(float) * _unit_arcsec(image, name)
        grid = RadiusMap(np.array([fraction]), radii, to_nodes)
        if geometry is None or not grid.known.any():
            raise SensmapError(f"{name}: this PSF map holds no radius")
        check_radii(name, radii[:, grid.known], geometry.pixel_arcsec)
        note = f"the PSF map has only the {fraction:.1%} radius, so the PSF is taken as Gaussian"
        return LoadedPsf(mapped_psf(name, grid), name, notes=(note,))


def _is_psf_map(header: fits.Header) -> bool:
    said = f"{keyword(header, 'CREATOR')} {keyword(header, 'CONTENT')} {_history(header)}"
    return keyword(header, "BUNIT").lower() in _UNITS or "psfmap" in said.lower()


def _history(header: fits.Header) -> str:
    return "\n".join(map(str, header["HISTORY"])) if "HISTORY" in header else ""


def _parameter(header: fits.Header, pattern: str) -> str | None:
    """The last value that the history records for a tool's parameter."""
    values = re.findall(rf"\b(?:{pattern})\s*=\s*[\"']?(\w*\.?\w+?)(?:ASC\d+)?\b", _history(header))
    return values[-1] if values else None


def _fraction(header: fits.Header, name: str) -> float:
    recorded = _parameter(header, "ecf|psfecf") or ""
    value = number(header, "ECF") or (float(recorded) if re.fullmatch(r"0?\.\d+", recorded) else 0)
    if not 0 < value < 1:
        raise SensmapError(
            f"{name}: this PSF map does not say what fraction its radii hold; set the keyword "
            "ECF to mkpsfmap's ecf, between 0 and 1"
        )
    return value


def _unit_arcsec(image: SkyImage, name: str) -> float:
    header = image.header
    unit = (keyword(header, "BUNIT") or _parameter(header, "units") or "arcsec").lower()
    if unit in ("arcsec", "logical"):
        return 1.0 if unit == "arcsec" else pixel_arcsec(image.wcs)
    # Logical pixels for each physical one.
    scale = number(header, "LTM1_1") or 1 / (number(header, "CDELT1P") or np.inf)
    if unit != "physical" or not scale:
        raise SensmapError(
            f"{name}: cannot turn radii in {unit!r} into arcsec; run mkpsfmap with units=arcsec"
        )
    return abs(scale) * pixel_arcsec(image.wcs)


MISSION = Chandra()
