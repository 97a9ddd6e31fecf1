"""Counts images drawn photon by photon, with none of the package's PSF or sky code."""

import numpy as np
from astropy.io import fits

CORE_PIXELS, ALPHA, PSF = 6.44 / 4, 1.656, "king:6.44,1.656"
SECONDS, ECF = 2e4, 6.8


def header(ra=150.0, **more):
    cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -4 / 3600, "CDELT2": 4 / 3600}
    return fits.Header(cards | {"CRPIX1": 90.0, "CRPIX2": 90.0, "CRVAL1": ra, "CRVAL2": 2.0} | more)


def hdu(data, **more):
    return fits.PrimaryHDU(data, header(**more))


def vignetted_exposure(side=180):
    """With a gap, and a column that is half dead."""
    y, x = np.indices((side, side)) - side / 2
    live = np.where(abs(x + 0.2 * y - 40) < 1.5, 0, np.where(x == -30, 0.5, 1))
    return (SECONDS * live / (1 + (x * x + y * y) / 110**2)).astype("f4"), live


def draw_counts(random, background, exposure, sources=(), cores=None):
    """`sources` are (x, y, counts at the highest exposure), and `cores` their β radii in pixels."""
    counts = random.poisson(background)
    for number, (x, y, total) in enumerate(sources):
        n = random.poisson(total)
        radii = CORE_PIXELS * np.sqrt(random.random(n) ** (1 / (1 - ALPHA)) - 1)
        places = x + 1j * y + radii * np.exp(2j * np.pi * random.random(n))
        if cores is not None:
            spread = cores[number] * np.sqrt(random.random(n) ** -2 - 1)
            places += spread * np.exp(2j * np.pi * random.random(n))
        column, row = np.rint([places.real, places.imag]).clip(-1, 1e6).astype(int)
        inside = (column >= 0) & (row >= 0) & (column < counts.shape[1]) & (row < counts.shape[0])
        row, column = row[inside], column[inside]
        kept = random.random(len(row)) < exposure[row, column] / exposure.max()
        np.add.at(counts, (row[kept], column[kept]), 1)
    return counts.astype("i4")
