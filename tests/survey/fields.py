"""Small round pointings on disk, whose areas and limits can be worked out by hand."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from sensmap import sensitivity_map, survey_coverage

#: A fixed PSF and a small footprint keep the tests quick.
QUICK = {"psf": "king:6.44,1.656", "ecut": 6}
RADIUS = 120 / 3600


def write_pointing(
    folder, name, ra=150.0, dec=2.0, *, seconds=3e4, ecf=2.0, pixel=4.0, turn=0.0, **more
):
    """A disc of radius RADIUS, and its row of a manifest. `more` goes into the headers."""
    size = 2 * int(RADIUS * 3600 / pixel) + 4
    y, x = (np.indices((size, size)) - (size - 1) / 2) * pixel / 3600
    vignetting = 1 / (1 + more.pop("vignetting", 1) * (x**2 + y**2) / RADIUS**2)
    exposure = seconds * vignetting * (np.hypot(x, y) < RADIUS)
    background = np.full((size, size), 1e-7 * seconds * pixel**2)
    header = fits.Header(
        {
            **{"CTYPE1": "RA---TAN", "CRVAL1": ra, "CRPIX1": (size + 1) / 2},
            **{"CTYPE2": "DEC--TAN", "CRVAL2": dec, "CRPIX2": (size + 1) / 2},
            **{"CDELT1": -pixel / 3600, "CDELT2": pixel / 3600, "CROTA2": turn, **more},
        }
    )
    row = {"pointing": name, "background": f"{name}_b.fits", "exposure": f"{name}_e.fits"}
    for role, data in (("background", background), ("exposure", exposure)):
        fits.writeto(Path(folder, row[role]), data.astype(np.float32), header, overwrite=True)
    return row | {"ecf": ecf or ""}


def write_manifest(folder, rows, name="manifest.csv"):
    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines = [keys, *([row.get(key, "") for key in keys] for row in rows)]
    path = Path(folder, name)
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines), encoding="utf-8")
    return path


def write_pair(folder):
    """Two pointings of unlike depth and ECF, whose centres are a radius apart."""
    return [
        write_pointing(folder, "a"),
        write_pointing(folder, "b", dec=2 + RADIUS, seconds=2e4, ecf=2.5),
    ]


def run(folder, rows, output="out", **options):
    options = QUICK | {"threads": 1} | options
    return survey_coverage(write_manifest(folder, rows), Path(folder, output), **options)


def map_of(folder, row, **options):
    files = {role: Path(folder, row[role]) for role in ("background", "exposure")}
    return sensitivity_map(**files | QUICK | {"ecf": row["ecf"] or None} | options)


def union_of_two(apart):
    """The area of two discs of radius RADIUS."""
    lens = 2 * RADIUS**2 * np.arccos(apart / 2 / RADIUS) - apart / 2 * np.sqrt(
        4 * RADIUS**2 - apart**2
    )
    return 2 * np.pi * RADIUS**2 - lens


def sample(image, wcs, ra, dec):
    """An image's values at positions, by astropy alone. NaN outside."""
    x, y = np.floor(np.add(wcs.wcs_world2pix(ra, dec, 0), 1.5)).astype(int)
    bordered = np.pad(image.astype(float), 1, constant_values=np.nan)
    return bordered[y.clip(0, len(bordered) - 1), x.clip(0, bordered.shape[1] - 1)]


def read_mosaic(path, name="FLUX_MEAN"):
    data, header = fits.getdata(path, name, header=True)
    return data, WCS(header)


def area_at(result, column, amplitudes, quantity="FLUX"):
    table = result.coverage[quantity]
    return np.interp(amplitudes, table["S"], table[column])
