"""From what the images show to limits and forced fits, by either method."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc, gammaincc, gammaln, log_ndtr, xlogy

from sensmap.maps.apertures.sums import ApertureSums
from sensmap.photometry.evidence import Evidence
from sensmap.photometry.positions import Readings
from sensmap.photometry.posterior import FAINTEST_BACKGROUND, Estimate

Floats = NDArray[np.floating]
# Below this, scipy's incomplete gamma functions come close to underflow.
_SMALLEST = 1e-280


@dataclass(frozen=True, eq=False)
class Photometry:
    """Arrays over positions: the rates of an `Estimate`, and what goes with them.

    `detml` is −ln of the chance that the background gives so strong a signal at this position.
    The rest are `ApertureSums`, within the fit radius or the aperture.
    """

    upper: Floats
    best: Floats
    low: Floats
    high: Floats
    detml: Floats
    background: Floats
    counts: Floats
    caught: Floats
    counts_per_rate: Floats
    on_chip: Floats
    radius: Floats
    n_images: Floats

    @classmethod
    def blank(cls, count: int) -> "Photometry":
        return cls(*np.full((len(fields(cls)), count), np.nan))

    @classmethod
    def of_fit(cls, found: Estimate, sums: ApertureSums) -> "Photometry":
        """DET_ML is emldetect's −ln Q(ν/2, ΔC/2), with ν = 1."""
        detml = np.abs(log_ndtr(-np.sqrt(found.delta_c, dtype=float)) + np.log(2))
        return cls(found.upper, found.best, found.low, found.high, detml, *sums)

    @classmethod
    def of_readings(cls, readings: Readings, confidence: float) -> "Photometry":
        if readings.evidence is None:
            return cls.of_apertures(readings.sums, confidence)
        return cls.of_fit(readings.evidence.solve(confidence), readings.sums)

    @classmethod
    def of_apertures(
        cls, sums: ApertureSums, confidence: float, *, with_interval: bool = True
    ) -> "Photometry":
        """Kraft, Burrows & Nousek (1991): the same posterior, for an aperture as one pixel."""
        counts, caught = sums.counts.astype(float), sums.caught.astype(float)
        background = np.fmax(sums.background, FAINTEST_BACKGROUND, dtype=float)
        place = np.flatnonzero(counts > 0).astype(np.int32)
        contrast = (caught / background)[place].astype(np.float32)
        evidence = Evidence(place, counts[place].astype(np.float32), contrast, caught)
        found = evidence.solve(confidence, with_interval=with_interval)
        upper = _polished(found.upper * caught, counts, background, confidence) / caught
        best = np.fmax(counts - background, 0) / caught
        detml = _poisson_likelihood(counts, background)
        return cls(upper, best, found.low, found.high, detml, *sums)

    def put(self, rows: NDArray, other: "Photometry") -> None:
        for name, values in vars(self).items():
            values[rows] = getattr(other, name)


def _polished(net: Floats, counts: Floats, background: Floats, confidence: float) -> Floats:
    """One Newton step on Q(N + 1, B + s) = (1 − confidence) Q(N + 1, B), the closed form."""
    mean = background + net
    above, whole = gammaincc(counts + 1, mean), gammaincc(counts + 1, background)
    with np.errstate(divide="ignore", invalid="ignore"):
        density = np.exp(xlogy(counts, mean) - mean - gammaln(counts + 1))
        step = np.log(above / (whole * (1 - confidence))) * above / density
    return net + np.where(above > _SMALLEST, step, 0)


def _poisson_likelihood(counts: Floats, background: Floats) -> Floats:
    """−ln P(N ≥ `counts` | `background`). Far out, the tail is a geometric series."""
    chance = np.where(counts > 0, gammainc(np.fmax(counts, 1), background), 1)
    likelihood, far = np.abs(np.log(np.fmax(chance, _SMALLEST))), chance < _SMALLEST
    n, mean = counts[far], background[far]
    likelihood[far] = mean - n * np.log(mean) + gammaln(n + 1) + np.log1p(-mean / (n + 1))
    return likelihood
