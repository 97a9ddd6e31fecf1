"""XMM-Newton's EPIC cameras, and the conventions of SAS."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from astropy.io import fits
from astropy.wcs import WCS

from sensmap.missions.bands import BANDS, DEFAULT_BAND, Band
from sensmap.missions.base import LoadedPsf, Mission
from sensmap.missions.ecf import Conversion, Spectrum
from sensmap.missions.epic.cameras import CAMERAS
from sensmap.missions.epic.ecf import CatalogueConversion, spectrum_conversion
from sensmap.missions.facts import (
    BACKGROUND,
    COUNTS,
    EXPOSURE,
    MASK,
    MERGED_EXPOSURE,
    Facts,
    Product,
    band_between,
    keyword,
    selected_channels,
    standard_facts,
)
from sensmap.psf.geometry import Geometry

_KINDS = {
    "BKGMAP": BACKGROUND,
    "MEXPMP": MERGED_EXPOSURE,
    "EXPMAP": EXPOSURE,
    "DETMSK": MASK,
    "IMAGE_": COUNTS,
}
#: Such as ``P0098010101M2X000BKGMAP3000.FTZ``.
_NAME = re.compile(
    rf"P(\d{{10}})(PN|M1|M2)([SUX]\d{{3}})({'|'.join(_KINDS)})([0-9])000\.(FTZ|FITS?)(\.GZ)?"
)
_ALL_EXPOSURES = "X000"


class Epic(Mission):
    telescope = r"XMM.*"
    cameras = CAMERAS
    default_band = DEFAULT_BAND
    subfolders = ("pps",)
    band_likelihood_dof = 3

    def read_facts(self, header: fits.Header, product: Product | None) -> Facts:
        facts = standard_facts(header)
        band = _selected_band(header) or (BANDS.get(product.band) if product else None)
        command = keyword(header, "XPROC0")
        # Users leave esplinemap's band at its default, which the command line records all the same.
        if band is None and command.startswith("esplinemap"):
            facts = replace(facts, doubtful_band=_task_band(command))
        else:
            band = band or _task_band(command)
        if re.search(r"(?i)\bwithvignetting='?(no?|f(alse)?)\b", command):
            facts = replace(facts, is_vignetted=False)
        camera = self.camera_called(keyword(header, "INSTRUME"))
        if product is None:
            return replace(facts, camera=camera, band=band)
        return replace(
            facts,
            camera=camera or product.camera,
            band=band,
            obs_id=facts.obs_id or product.obs_id,
            exposure_id=facts.exposure_id or product.exposure_id,
        )

    def is_particle_background(self, header: fits.Header) -> bool:
        return "COMMENT" in header and any("XMM-ESAS" in str(line) for line in header["COMMENT"])

    def psf(self, facts: Facts, energy_kev: float) -> LoadedPsf:
        from sensmap.missions.epic.psf import epic_psf

        return LoadedPsf(epic_psf(str(facts.camera), energy_kev), "built in", energy_kev=energy_kev)

    def read_psf(
        self,
        hdus: fits.HDUList,
        name: str,
        energy_kev: float,
        wcs: WCS | None,
        geometry: Geometry | None,
    ) -> LoadedPsf | None:
        from sensmap.missions.epic.xpsf import XPSF_TABLE, xpsf_model

        if XPSF_TABLE not in hdus:
            return None
        psf = xpsf_model(hdus[XPSF_TABLE].data, energy_kev, name)
        return LoadedPsf(psf, f"{name} at {energy_kev:.3g} keV", energy_kev=energy_kev)

    def conversion(self, facts: Facts, spectrum: Spectrum | None) -> Conversion:
        if spectrum is not None:
            return spectrum_conversion(str(facts.camera), facts.filter, facts.date, spectrum)
        return CatalogueConversion(str(facts.camera), facts.filter)

    def parse_name(self, path: Path) -> Product | None:
        match = _NAME.fullmatch(path.name.upper())
        if match is None:
            return None
        obs_id, prefix, exposure_id, kind, band = match.groups()[:5]
        camera, merged = str(self.camera_called(prefix)), exposure_id == _ALL_EXPOSURES
        return Product(path, obs_id, camera, exposure_id, _KINDS[kind], int(band), merged)

    def folder_bands(self, present: Collection[int]) -> Sequence[int]:
        return range(1, 6)


def _selected_band(header: fits.Header) -> Band | None:
    ev = selected_channels(header)
    return band_between(ev[0] / 1000, ev[1] / 1000) if ev else None


def _task_band(command: str) -> Band | None:
    """The band on the command line that made the file, unless that line lists several."""
    low, high = (
        re.search(rf"\b{name}=('?)(\d+\.?\d*)\1(\s|$)", command) for name in ("pimin", "pimax")
    )
    return band_between(float(low[2]) / 1000, float(high[2]) / 1000) if low and high else None
