"""A survey whose fitted fluxes are Gaussian and detected above 3σ, so its response is exact."""

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from scipy.special import ndtr

from scripts.checks.population_mocks import draw_fluxes

#: The noise of 20 equal parts of the sky, which are the columns of a one-row map.
SIGMA = np.geomspace(0.7e-15, 3e-15, 20)
ECF = 2e11
TRIALS_PER_DEG2 = 20_000
FRAME = WCS(
    {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": 0.01, "CDELT2": 0.01, "CRVAL1": 9}
)


def scatter(true, sigma):
    return np.hypot(sigma, 0.03 * true)


def coverage(area):
    """The HDUs of a map file."""
    flux, edges = np.logspace(-18, -13, 101), np.logspace(-15.01, -12.51, 101)
    true, limit = flux[:, None], 3 * SIGMA
    above = ndtr(
        (true[..., None] - np.maximum(edges[:, None], limit)) / scatter(true, SIGMA)[:, None]
    )
    response = -np.diff(above.mean(axis=2)) * area
    fine = np.union1d(np.logspace(-18, -12, 200), np.outer([1 - 1e-9, 1, 1.2 - 1e-9, 1.2], limit))
    passed = area * np.mean(fine[:, None] >= limit, axis=1)
    areas = {"AREA_MEAN": passed, "AREA_PROB": passed}
    areas["AREA_P10"] = area * np.mean(fine[:, None] >= 1.2 * limit, axis=1)
    areas["AREA_TRUE"] = area * ndtr((fine[:, None] - limit) / scatter(fine[:, None], SIGMA)).mean(
        1
    )
    spread = {"S_FIT_LO": [edges[:-1]] * len(flux), "S_FIT_HI": [edges[1:]] * len(flux)}

    cards = {"SMKIND": "MAP", "SMFORMAT": 1, "DETML": 6.0, "TRIALS": TRIALS_PER_DEG2}

    def table(name, columns):
        return fits.BinTableHDU(Table(columns), fits.Header({"QUANTITY": "FLUX"}), name)

    return fits.HDUList(
        [
            fits.PrimaryHDU(header=fits.Header(cards)),
            fits.ImageHDU(limit[None], FRAME.to_header(), "FLUX_MEAN"),
            fits.ImageHDU(1.2 * limit[None], FRAME.to_header(), "FLUX_P10"),
            table("COVERAGE_FLUX", {"S": fine, **areas}),
            table("COVERAGE_RATE", {"S": fine * ECF, **areas}),
            table("RESPONSE", {"S_TRUE": flux, **spread, "AREA": response}),
        ]
    )


def observe(rng, true):
    """The detections among sources of these true fluxes, with the index of each."""
    part = rng.integers(len(SIGMA), size=len(true))
    fitted = rng.normal(true, scatter(true, SIGMA[part]))
    ra, dec = FRAME.pixel_to_world_values(part, 0)
    columns = {"flux": fitted, "ra": ra, "dec": dec, "limit": 3.6 * SIGMA[part]}
    columns |= {"index": np.arange(len(true)), "like": 6 * (fitted / (3 * SIGMA[part])) ** 2}
    return Table(columns)[fitted > 3 * SIGMA[part]]


def catalogue(seed, area, trials=TRIALS_PER_DEG2):
    """Sources from the known broken power law, and noise."""
    rng = np.random.default_rng(seed)
    return observe(rng, np.append(draw_fluxes(rng, area, 3e-17), np.zeros(int(area * trials))))
