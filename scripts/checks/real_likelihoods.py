"""`probe`'s ratio of amplitudes to those that the likelihoods imply, on real source lists.

python -m scripts.checks.real_likelihoods DATA_FOLDER [--plot FILE]

eROSITA: ermldet's list of a pointed field, against maps of its own backgrounds.
XMM-Newton: 4XMM's rows for single cameras and bands. Their maps are not at hand, so each row gets
a flat patch of its own background and exposure, at its own off-axis angle.
"""

import argparse
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack
from astropy.wcs import WCS
from scipy.spatial import KDTree

import sensmap
from sensmap.api.table_result import TableResult
from sensmap.missions.registry import find_camera, recognise_camera
from sensmap.probing.ratios import median_ratio, ratios_by_angle

PIXELS, PIXEL_ARCSEC, CENTRE = 360, 4.0, (150.0, 2.0)
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def report(name: str, table: Table) -> None:
    columns = table["OFFAXIS"].data, table["S_RATIO"].data
    whole = median_ratio(*columns)
    rings = "; ".join(
        f"{r.low:.0f}-{r.high:.0f}' {r.median:.2f}" for r in ratios_by_angle(*columns)
    )
    print(f"{name:38} {whole} ({whole.count:3})  {rings}", flush=True)


def erosita(folder: Path, bands: list[int], psf: str | None = None) -> TableResult:
    def files(kind: str) -> list[Path]:
        return [folder / f"{kind}_02{band}.fits.gz" for band in bands]

    limits = sensmap.sensitivity_map(
        files("BackgrImage"),
        exposure=files("FittedExposure"),
        mask=folder / "DetMask.fits.gz",
        psf=psf,
        detml=5,
    )
    return sensmap.probe(limits, folder / "MaxLikSourceList.fits.gz", slope=1.6)


def patches(rows: Table) -> Table:
    """Probe the rows of one camera and band."""
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], CENTRE
    wcs.wcs.cdelt, wcs.wcs.crpix = np.array([-1, 1]) * PIXEL_ARCSEC / 3600, [PIXELS / 2 + 1] * 2
    rows = rows[np.argsort(rows["offaxis_arcmin"])]
    offsets = rows["offaxis_arcmin"] * np.exp(1j * GOLDEN_ANGLE * np.arange(len(rows)))
    places = np.column_stack([offsets.real, offsets.imag]) * 60 / PIXEL_ARCSEC + PIXELS / 2
    nearest = KDTree(places).query(np.indices((PIXELS, PIXELS)).T)[1]
    camera, band = recognise_camera(rows["camera"][0]), int(rows["band"][0])
    limits = sensmap.sensitivity_map(
        (rows["background"].data[nearest], wcs),
        exposure=(rows["exposure"].data[nearest], wcs),
        instrument=camera,
        band=band,
        optical_axis=CENTRE,
    )
    sources = Table(wcs.pixel_to_world_values(*places.T), names=["RA", "DEC"])
    prefix = f"{find_camera(camera).list_prefix}_{band}"
    sources[f"{prefix}_RATE"], sources[f"{prefix}_DET_ML"] = rows["rate"], rows["det_ml"]
    return sensmap.probe(limits, sources, slope=1.6).table["OFFAXIS", "S_RATIO"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--plot", help="the picture of eROSITA's joint fit")
    args = parser.parse_args()
    rows = Table.read(args.data / "emldetect" / "4xmm_rows.csv")
    rows = rows[(rows["det_ml"] >= 6) & (rows["maskfrac"] > 0.9)]
    groups = rows.group_by(["camera", "band"]).groups
    report(
        "4XMM, single images", vstack([patches(own) for own in groups], metadata_conflicts="silent")
    )
    run = args.data / "erosita-run"
    joint = erosita(run, [1, 2, 3, 4])
    report("eROSITA, four bands, built-in PSF", joint.table)
    if args.plot:
        joint.plot().savefig(args.plot, dpi=130)
    for psf in (None, "king:8.64,1.502"):
        report(f"eROSITA, 0.5-1 keV, {psf or 'built-in PSF'}", erosita(run, [2], psf).table)


if __name__ == "__main__":
    main()
