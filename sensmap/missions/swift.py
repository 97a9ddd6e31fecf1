"""Swift's X-ray telescope, in photon-counting mode."""

from dataclasses import replace
from functools import cache, partial

from astropy.io import fits

from sensmap.errors import SensmapError
from sensmap.missions.bands import Band
from sensmap.missions.base import Camera, LoadedPsf, Mission
from sensmap.missions.ecf import Conversion, Spectrum
from sensmap.missions.facts import Facts, Product, band_between, selected_channels
from sensmap.missions.tabulated import TabulatedConversion, ecfxa_origin, ecfxa_table

XRT = "SWIFT XRT"
#: Core radius in arcsec and slope, from its CALDB.
KING = (5.51, 1.524)
_KEV_PER_CHANNEL = 0.01


class Swift(Mission):
    telescope = "SWIFT"
    cameras = (Camera(XRT, r"swift|(swift)?xrt"),)

    def read_facts(self, header: fits.Header, product: Product | None) -> Facts:
        facts, channels = super().read_facts(header, product), selected_channels(header)
        band = band_between(*(c * _KEV_PER_CHANNEL for c in channels)) if channels else None
        return replace(facts, band=band and band.in_kev())

    def own_band(self, band: Band) -> Band:
        return band.in_kev()

    def psf(self, facts: Facts, energy_kev: float) -> LoadedPsf:
        from sensmap.psf.profiles import KingPsf

        return LoadedPsf(KingPsf(*KING), "built in")

    def conversion(self, facts: Facts, spectrum: Spectrum | None) -> Conversion | None:
        """Its catalogues fit each source's spectrum, so there is no default."""
        return None if spectrum is None else _conversion(facts.date, spectrum)


@cache
def _conversion(date: str | None, spectrum: Spectrum) -> Conversion:
    from ecfxa import SwiftXRT

    try:
        table = ecfxa_table(partial(SwiftXRT, "pc", "012", date=date), "1 2 3 SOFT 0", spectrum)
    except ValueError:
        raise SensmapError(f"--spectrum: Swift has no ECFs for DATE-OBS {date}") from None
    return TabulatedConversion(f"{ecfxa_origin(spectrum)}, grades 0-12", table)


MISSION = Swift()
