"""The map kernel under the default calibration, against its plain twin."""

from dataclasses import replace

import numpy as np
import pytest

from sensmap.calibration.choice import CLOSED_FORM, MEASURED, NONE, from_grid
from sensmap.calibration.grid import ResidualGrid
from sensmap.maps.field import Field
from sensmap.psf.profiles import KingPsf
from tests.calibration.twin import EmulatedPixel
from tests.fields import flat_field, rough_image, solve

JOINT = [(0.02, KingPsf(6, 1.5), 0.6), (0.1, KingPsf(9, 1.7), 0.3), (0.01, KingPsf(5, 1.4), 0.1)]


@pytest.mark.parametrize(
    ("field", "detml"),
    [
        (flat_field(0.004, (45, 70), KingPsf(4, 1.5)), 6),
        (Field((rough_image(0.04),)), 6),
        (Field((rough_image(3, KingPsf(14, 1.6)),), 10), 15),
        (Field(tuple(rough_image(b, psf, share=share) for b, psf, share in JOINT)), 8),
    ],
)
def test_the_kernel_gives_the_twins_limits(field, detml):
    maps = solve(field, detml, [10], [20, 90], MEASURED)
    pixels = np.argwhere(field.covered()[15:-15, 15:-15]) + 15
    for y, x in np.random.default_rng(1).choice(pixels, 5):
        twin = EmulatedPixel(field, x, y)
        expected = {"MEAN": twin.limit(detml), "P10": twin.limit(detml, 10)}
        expected |= {f"C{percent}": twin.complete_at(detml, percent) for percent in (20, 90)}
        found = {name: image[y, x] / twin.counts_per_rate for name, image in maps.counts.items()}
        assert found == pytest.approx(expected, rel=3e-3)


def test_the_digest_follows_the_numbers_and_not_the_name():
    grids = [ResidualGrid(*np.array([[0.0], [0], [r]])) for r in (1, 1.001)]
    calibrations = [MEASURED, NONE, CLOSED_FORM, *(from_grid(grid, "grid") for grid in grids)]
    assert len({calibration.digest for calibration in calibrations}) == len(calibrations)
    assert replace(calibrations[-1], name="copy").digest == calibrations[-1].digest
