"""Energy conversion factors: their unit, their plausible range, and what gives them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sensmap.errors import SensmapError
from sensmap.missions.bands import Band, union_flux_share

ECF_UNIT = 1e11
#: No X-ray telescope comes within a factor of 100 of these; a value beyond is in other units.
MIN_ECF, MAX_ECF = 1e-6, 1e4
#: The range of the spectra that `ecfxa` tabulates.
PHOTON_INDICES, COLUMN_DENSITIES = (1.4, 2.2), (1e19, 1e22)


@dataclass(frozen=True)
class Spectrum:
    """An absorbed power law, with the column density in cm⁻²."""

    photon_index: float
    column_density: float

    def __str__(self) -> str:
        return f"{self.photon_index:g},{self.column_density:g}"


def parse_spectrum(spec: Any) -> Spectrum | None:
    """A spectrum from ``GAMMA,NH`` or a pair of numbers, inside the grid of `ecfxa`."""
    if spec is None:
        return None
    try:
        parts = re.split(r"\s*[,\s]\s*", spec.strip()) if isinstance(spec, str) else spec
        index, column = map(float, parts)
    except (TypeError, ValueError):
        raise SensmapError(f"--spectrum takes GAMMA,NH, such as 2,3e20; got {spec!r}") from None
    (softest, hardest), (least, most) = PHOTON_INDICES[::-1], COLUMN_DENSITIES
    # ecfxa answers for the nearest spectrum that it has, and does not say so.
    if not (hardest <= index <= softest and least <= column <= most):
        raise SensmapError(
            f"--spectrum {index:g},{column:g}: ECFs are tabulated for photon indices from "
            f"{hardest:g} to {softest:g} and N_H from {least:g} to {most:g} cm-2; "
            "for another spectrum, give --ecf"
        )
    return Spectrum(index, column)


class Conversion(Protocol):
    """How one camera counts one spectrum. Fluxes are as observed, in any one unit."""

    @property
    def origin(self) -> str:
        """A few words on where the values come from."""

    def ecf(self, band: Band) -> float | None:
        """In 1e11 ct cm² erg⁻¹, for the flux in `band` itself. None where it is not known well."""

    def flux(self, band: Band) -> float:
        """The spectrum's flux in a band."""

    def rate(self, band: Band) -> float:
        """ECF × flux in any band, good enough to share counts but not to give a flux."""

    def mean_energy_kev(self, band: Band) -> float:
        """The mean energy of the photons that are counted, at which the PSF is taken."""


def joint_ecfs(conversions: Sequence[Conversion], bands: Sequence[Band]) -> list[float] | None:
    """Each image's rate per unit of flux in the union of the bands, if all have an ECF."""
    ecfs = []
    for conversion, band in zip(conversions, bands, strict=True):
        # A cut between two of a camera's bands moves counts from one to the other, and no more.
        own = [other for same, other in zip(conversions, bands, strict=True) if same == conversion]
        whole = band if conversion.ecf(band) else _span(band, own)
        if (ecf := conversion.ecf(whole)) is None:
            return None
        share = conversion.flux(whole) / union_flux_share(bands, conversion.flux)
        ecfs.append(ecf * share * (conversion.rate(band) / conversion.rate(whole)))
    return ecfs


def _span(band: Band, others: Sequence[Band]) -> Band:
    """A band with all that adjoin it, one after another."""
    for other in others:
        if band.high == other.low or band.low == other.high:
            return _span(Band(min(band.low, other.low), max(band.high, other.high)), others)
    return band


def check_ecf(ecf: float) -> None:
    """Refuse an ECF that is out of range, with the value to use if its unit is the fault."""
    if not 0 < ecf < np.inf:
        raise SensmapError(f"ecf must be a positive number, not {ecf:g}")
    if MIN_ECF <= ecf <= MAX_ECF:
        return
    unit, meant = (
        ("plain ct cm2/erg", ecf / ECF_UNIT)
        if ecf > MAX_ECF
        else ("erg/cm2 per count", 1 / ecf / ECF_UNIT)
    )
    raise SensmapError(
        f"ecf {ecf:g} seems to be in {unit}; its unit is 1e11 ct cm2/erg, so use {meant:.6g}"
    )
