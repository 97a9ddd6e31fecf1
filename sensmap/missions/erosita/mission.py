"""eROSITA's seven telescope modules, and the conventions of eSASS."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from astropy.io import fits
from astropy.wcs import WCS

from sensmap.errors import SensmapError
from sensmap.io.images import SkyImage, holds_image
from sensmap.missions.bands import Band
from sensmap.missions.base import Camera, FoundAxis, LoadedPsf, Mission
from sensmap.missions.ecf import Conversion, Spectrum
from sensmap.missions.erosita.axis import Footprint
from sensmap.missions.erosita.ecf import erosita_conversion
from sensmap.missions.facts import (
    BACKGROUND,
    COUNTS,
    MASK,
    MERGED_EXPOSURE,
    Facts,
    Product,
    band_between,
    keyword,
    number,
    standard_facts,
)
from sensmap.missions.radius_maps import pixel_arcsec
from sensmap.psf.geometry import Geometry

#: The modules merged, as eSASS usually gives them.
MERGED = "eROSITA"
POINTING, SCAN = "POINTING", "SCAN"
#: Core radius in arcsec and slope: a third party's fit to the survey-averaged PSF.
SURVEY_KING = (8.64, 1.502)
#: The archive's band numbers, in keV. Users' own runs number theirs freely.
ARCHIVE_BANDS = {
    **{1: (0.2, 0.6), 2: (0.6, 2.3), 3: (2.3, 5.0), 4: (0.2, 2.3)},
    **{5: (0.2, 0.5), 6: (0.5, 1.0), 7: (1.0, 2.0)},
}
_MODULES = [f"TM{index}" for index in range(1, 8)]
_KINDS = {
    "BACKGRIMAGE": BACKGROUND,
    "EXPOSUREMAP": MERGED_EXPOSURE,
    "DETECTIONMASK": MASK,
    "DETMASK": MASK,
    "IMAGE": COUNTS,
}
#: Such as ``em01_056102_024_BackgrImage_c010.fits.gz``: the survey, the tile and the band.
_NAME = re.compile(
    rf"([A-Z]{{2}}\d\d)_(\d{{6}})_0\d(\d)_({'|'.join(_KINDS)})_(\d{{3}}_)?C\d{{3}}\.FITS(\.GZ)?"
)


class Erosita(Mission):
    telescope = r"(SRG.?)?EROSITA"
    cameras = (
        Camera(MERGED, r"(srg)?erosita"),
        *(Camera(f"{MERGED} {module}", rf"(erosita)?{module.lower()}") for module in _MODULES),
    )
    default_band = Band(*ARCHIVE_BANDS[4])
    subfolders = (r"(DET|EXP)_\d{3}",)
    has_tiles = True
    band_likelihood_dof = 2

    def read_facts(self, header: fits.Header, product: Product | None) -> Facts:
        facts, instrument = standard_facts(header), keyword(header, "INSTRUME").upper()
        listed = {keyword(header, f"INSTRUM{index}").upper() for index in range(1, 8)}
        modules = frozenset({instrument} if instrument in _MODULES else listed) & set(_MODULES)
        mode = keyword(header, "OBS_MODE").upper() or None
        tile = keyword(header, "SKYFIELD").lstrip("0") or (product and product.obs_id.lstrip("0"))
        return replace(
            facts,
            camera=f"{MERGED} {min(modules)}" if len(modules) == 1 else MERGED,
            band=_band(header, product),
            # Its filters are fixed, and the keyword says FILTER.
            filter=None,
            mode=mode,
            modules=modules or None,
            tile=tile.zfill(6) if tile and mode != POINTING else None,
        )

    def own_band(self, band: Band) -> Band:
        if band.name.isdigit():
            raise SensmapError(
                f"band {band}: eROSITA's runs number their bands freely, so give LO:HI in keV"
            )
        return band.in_kev()

    def psf(self, facts: Facts, energy_kev: float) -> LoadedPsf:
        from sensmap.missions.erosita.psf import pointed_psf
        from sensmap.psf.profiles import KingPsf

        if facts.mode == POINTING:
            note = "the eROSITA PSF was fitted to one pointed field; --psf takes your own PSF map"
            return LoadedPsf(pointed_psf(energy_kev), "built in", (), (note,), energy_kev)
        note = "the eROSITA PSF is one survey-averaged King profile, unchecked against its CALDB"
        return LoadedPsf(KingPsf(*SURVEY_KING), "built in", notes=(note,))

    def read_psf(
        self,
        hdus: fits.HDUList,
        name: str,
        energy_kev: float,
        wcs: WCS | None,
        geometry: Geometry | None,
    ) -> LoadedPsf | None:
        if "EEF" not in hdus or not holds_image(hdus[0]):
            return None
        from sensmap.missions.erosita.psf import apetool_psf

        band = _band(hdus[0].header, None)
        is_other = band and not band.low <= energy_kev <= band.high
        note = f"{name} is the PSF map of band {band}, but serves photons of {energy_kev:.2g} keV"
        psf = apetool_psf(hdus, name, wcs, geometry)
        return LoadedPsf(psf, name, (), (note,) if is_other else (), energy_kev)

    def find_axis(self, facts: Facts, coverage: SkyImage, *, is_exposure: bool) -> FoundAxis:
        if facts.mode != POINTING:
            return FoundAxis()
        footprint = Footprint(coverage.data, pixel_arcsec(coverage.wcs))
        if pixel := footprint.centre_of_rim():
            return FoundAxis(pixel, "centre of the exposed disc")
        if footprint.is_wider_than_one_field():
            note = "the exposed area is wider than one pointing, and is taken for a scan"
            return FoundAxis(mode=SCAN, notes=(note,))
        if is_exposure and (pixel := footprint.peak()):
            return FoundAxis(pixel, "peak of the exposure")
        note = (
            "the maps do not show the field's centre, and RA_PNT can be 11 arcmin from the "
            "optical axis: give --optical-axis"
        )
        return FoundAxis(notes=(note,))

    def conversion(self, facts: Facts, spectrum: Spectrum | None) -> Conversion:
        return erosita_conversion(spectrum, merged=facts.camera == MERGED)

    def parse_name(self, path: Path) -> Product | None:
        if match := _NAME.fullmatch(path.name.upper()):
            survey, tile, band, kind = match.groups()[:4]
            return Product(path, tile, MERGED, survey, _KINDS[kind], int(band), merged=True)
        return None

    def folder_bands(self, present: Collection[int]) -> Sequence[int]:
        """The main catalogue's band; else those of the hard sample; else the narrow ones."""
        return next((bands for bands in ([4], [1, 2, 3]) if set(bands) & set(present)), [5, 6, 7])


def _band(header: fits.Header, product: Product | None) -> Band | None:
    low, high = number(header, "EMIN1"), number(header, "EMAX1")
    if low is not None and high is not None:
        band = band_between(low, high)
    else:
        band = band_between(*ARCHIVE_BANDS.get(product.band, (0, 0))) if product else None
    return band and band.in_kev()
