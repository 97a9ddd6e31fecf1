"""Energy conversion factors of eROSITA's seven modules together."""

import csv
from functools import cache
from importlib.resources import files

from sensmap.missions.bands import Band
from sensmap.missions.ecf import Spectrum
from sensmap.missions.tabulated import TabulatedConversion, ecfxa_origin, ecfxa_table

#: The spectrum of the eRASS1 catalogue's fluxes.
CATALOGUE_SPECTRUM = Spectrum(2.0, 3e20)
_ECFXA_BANDS = "P1 P2 P3 P4 P5 HARD 021 023 P6 022 1 5 02e P7 P8 P9"


@cache
def erosita_conversion(spectrum: Spectrum | None, *, merged: bool) -> TabulatedConversion:
    """eSASS weighs a merged exposure map by its modules, so that these ECFs hold for any set.

    A single module's map may be weighted or not, so it gets no flux.
    """
    table = computed_table(spectrum) if spectrum else _shipped_table()
    return TabulatedConversion(ecfxa_origin(spectrum or CATALOGUE_SPECTRUM), table, merged)


def computed_table(spectrum: Spectrum) -> dict[Band, tuple[float, float]]:
    from ecfxa import eROSITA

    return ecfxa_table(eROSITA, _ECFXA_BANDS, spectrum)


def _shipped_table() -> dict[Band, tuple[float, float]]:
    """`computed_table` for the catalogue's spectrum, which spares a map the import of `ecfxa`."""
    lines = files(__package__).joinpath("ecf.csv").read_text().splitlines()
    rows = [map(float, row) for row in csv.reader(line for line in lines if line[0].isdigit())]
    return {Band(low, high): (ecf, flux) for low, high, ecf, flux in rows}
