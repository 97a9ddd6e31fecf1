"""Measure how often the 68% intervals of Eddington-corrected fluxes hold the true flux.

Sources are drawn from the prior at random pixels of a field with gaps and vignetting. The reference
fitter fits them, and `sensmap.probe` gets its detections as a catalogue.

python -m scripts.checks.eddington_coverage [--data FOLDER] [--detections N] [--seed N]

FOLDER holds the Abell 1835 pipeline maps of observation 0098010101, which add a real field.
"""

import argparse
from pathlib import Path

import numpy as np
from astropy.table import Table

import sensmap
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.scene import Scene
from sensmap.sky.frames import pixel_to_radec
from sensmap.theory.detml import degrees_of_freedom

EPIC = ("pn", "MOS1", "MOS2")
#: Bins of fitted flux, in units of the local MEAN limit.
BINS = (0, 1.3, 2, 5, np.inf)


def synthetic_map(cameras, bands=(4,), exposure=30e3, detml=6.0, size=560):
    images = [
        sensmap.synthetic_pointing(camera=camera, band=band, exposure=exposure, size=size)
        for camera in cameras
        for band in bands
    ]
    maps = {key: [getattr(image, key) for image in images] for key in ("exposure", "mask")}
    return sensmap.sensitivity_map(
        [image.background for image in images], **maps, detml=detml, sources="none"
    )


def simulate(result, prior, *, pixels: int, sources: int, seed: int) -> Table:
    """The detections among `sources` drawn from `prior` at each of some random `pixels`."""
    random, field = np.random.default_rng(seed), result.setup.observation.field
    rows = []
    for number, (y, x) in enumerate(random.choice(np.argwhere(result.n_images), pixels)):
        true = prior.amplitude_with(random.uniform(size=sources) * prior.above(0))
        fits = inject_and_fit(Scene.at(field, x, y), true * result.rate_per_flux, [seed, number])
        dof = degrees_of_freedom(int(result.n_images[y, x]))
        found = fits.delta_c >= sensmap.delta_c_from_detml(result.setup.detml, dof)
        columns = *pixel_to_radec(result.wcs, x, y), fits.rate[found] / result.rate_per_flux
        columns += true[found], sensmap.detml_from_delta_c(fits.delta_c[found], dof)
        rows.append(np.column_stack(np.broadcast_arrays(*columns)))
    return Table(np.vstack(rows), names=("RA", "DEC", "FLUX", "FLUX_TRUE", "DET_ML"))


def covered(probed: Table, name="S_TRUE", truth="FLUX_TRUE") -> np.ndarray:
    """Whether each interval holds the truth. A source without one counts as a miss."""
    return np.array(
        (probed[f"{name}_LO"] <= probed[truth]) & (probed[truth] <= probed[f"{name}_HI"])
    )


def report(name: str, result, slope: float, depth: float, detections: int, seed: int) -> None:
    """`depth` is the faint bound over the field's best limits, which is 0.1 by default."""
    bound = depth * np.nanpercentile(result.flux["MEAN"], 1)
    prior = sensmap.Prior.power_law(slope, faint_bound=bound, above=(bound, 1))
    share = sensmap.expected_detections(result, prior).catalogue / result.area_deg2
    pixels = 100
    sources = int(detections / share / pixels)
    catalogue = simulate(result, prior, pixels=pixels, sources=sources, seed=seed)
    probed = sensmap.probe(result, catalogue, prior=prior).table
    inside, bins = covered(probed), np.digitize(probed["S_FIT"] / probed["FLUX_MEAN"], BINS)
    by_bin = " ".join(f"{100 * inside[bins == b].mean():5.1f}" for b in range(1, len(BINS)))
    raw, corrected = (np.mean(probed[key] > probed["FLUX_TRUE"]) for key in ("FLUX", "S_TRUE"))
    print(
        f"{name:30}{slope:5.1f}{depth:6.2f}{len(probed):7}{100 * inside.mean():7.1f}   {by_bin}"
        f"{100 * raw:8.1f}{100 * corrected:6.1f}{probed['BELOW_LIMIT'].sum():7}"
        f"{100 * covered(probed, 'S_DETML', 'FLUX').mean():8.1f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--detections", type=int, default=6000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    fields = {
        "pn band 4": synthetic_map(["pn"]),
        "pn band 4, DET_ML 10": synthetic_map(["pn"], detml=10),
        "pn band 8, 100 ks": synthetic_map(["pn"], [8], exposure=100e3),
        "3 cameras": synthetic_map(EPIC),
        "3 cameras x 5 bands": synthetic_map(EPIC, range(1, 6)),
    }
    if args.data:
        background, exposure = (next(args.data.glob(f"*{kind}*")) for kind in ("BKGMAP", "EXPMAP"))
        fields["Abell 1835, MOS2"] = sensmap.sensitivity_map(
            background, exposure=exposure, ecf=2, sources="none"
        )
    print(f"{'':48}per cent covered: all, then by     above the truth")
    print(f"{'field':30}slope bound  found    all    <1.3    <2    <5  more", end="")
    print("  fitted  true flagged S_DETML")
    for name, result in fields.items():
        for slope, depth in [(1.6, 0.1), (2.0, 0.1), (2.5, 0.3)]:
            report(name, result, slope, depth, args.detections, args.seed)
    for name in ("pn band 4", "3 cameras"):
        for slope, depth in [(1.6, 0.01), (2.5, 0.1)]:
            report(name, fields[name], slope, depth, args.detections, args.seed)


if __name__ == "__main__":
    main()
