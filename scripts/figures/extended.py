"""Draw docs/figures/extended.png, and print how well the grid is interpolated between its radii."""

from pathlib import Path

import numpy as np

import sensmap
from sensmap.plotting.style import save_figure

CORES = np.array([6, 10, 17, 28, 48, 80])


def main():
    field = sensmap.synthetic_pointing()
    files = {"background": field.background, "exposure": field.exposure, "mask": field.mask}
    result = sensmap.sensitivity_map(**files, extent=CORES, ext_ml=4)
    save_figure(result.plot(), Path(__file__).parents[2] / "docs/figures/extended.png", dpi=130)
    midway = np.sqrt(CORES[1:] * CORES[:-1])
    exact = sensmap.sensitivity_map(**files, extent=midway, ext_ml=4).extent_grid
    found = result.extent_grid.area(exact.amplitudes, midway[:, None])
    errors = np.abs(found - exact.areas["TRUE"]).max(axis=1) / exact.area_deg2
    print(
        "Worst error of the probability, in points:", (100 * errors).round(1), "at", midway.round()
    )


if __name__ == "__main__":
    main()
