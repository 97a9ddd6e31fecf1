"""Write eROSITA's built-in PSF for pointed fields, from apetool's PSF maps of one of them.

    python -m scripts.missions.erosita_psf DATA_FOLDER

The folder holds `erosita-run/`, with the four PSF maps and the mask of observation 300003. Each
map is taken to be for the middle of its band.
"""

import argparse
from pathlib import Path

from astropy.io import fits

from sensmap.io.images import read_image
from sensmap.missions.erosita import psf
from sensmap.observation.headers import read_facts
from sensmap.observation.pointing import place


def table_lines(run):
    mask = read_image(run / "DetMask.fits.gz")
    geometry = place(mask, read_facts(mask), None).geometry
    rows = []
    for path in sorted(run.glob("PSFMap_*")):
        with fits.open(path) as hdus:
            energy = (hdus[0].header["EMIN1"] + hdus[0].header["EMAX1"]) / 2
            grid = psf.read_radius_map(hdus, path.name, mask.wcs, geometry)
        for angle, radii in zip(psf.ANGLES_ARCMIN, psf.radii_by_angle(grid).T, strict=True):
            rows.append(f"{energy:.3g},{angle:g}," + ",".join(f"{r:.2f}" for r in radii))
    return [
        "# Encircled-energy radii in arcsec, fitted to apetool's PSF maps of observation 300003.",
        "# Written by scripts/missions/erosita_psf.py.",
        "energy_keV,offaxis_arcmin," + ",".join(f"R{100 * f:.0f}" for f in grid.fractions),
        *rows,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    lines = table_lines(parser.parse_args().data / "erosita-run")
    Path(psf.__file__).with_suffix(".csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
