import numpy as np
import pytest
from scipy.stats import norm

from sensmap.calibration.choice import CLOSED_FORM, MEASURED
from sensmap.coverage.tables import coverage_table, response_matrix
from sensmap.maps.field import Field
from sensmap.maps.selection import (
    Selection,
    complete_at,
    detection_probability,
    measurement_density,
    pass_probability,
)
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.scene import Scene
from tests.fields import flat_field, rough_image, solve, unit_area
from tests.reference import Pixel


@pytest.mark.parametrize(
    "field", [Field((rough_image(0.04),)), flat_field(shape=(400, 400)), flat_field(100, (90, 90))]
)
def test_areas_are_exact_at_the_rows_and_interpolate_between_them(field):
    maps = solve(field, 6, [10], [90], MEASURED, keep_selection=True)
    quantity = "rate" if field.has_exposure else "counts"
    limits = getattr(maps, quantity)
    table = coverage_table(limits, unit_area(field), maps.populations[quantity])
    total, rows = maps.area_deg2, table["S"]
    assert np.all(np.diff(rows) > 0)
    between = np.geomspace(np.nanmin(limits["MEAN"]) / 3, np.nanmax(limits["MEAN"]) * 3, 3001)
    for name, image in limits.items():
        ordered, area = np.sort(image[image > 0]), table[f"AREA_{name}"]
        np.testing.assert_allclose(area, np.searchsorted(ordered, rows, "right"))
        # Between rows, limits are resolved to a bin of the histogram: 0.05%.
        least, most = np.searchsorted(ordered, np.outer([1 - 2**-11, 1 + 2**-11], between), "right")
        interpolated = np.interp(between, rows, area)
        np.testing.assert_allclose(interpolated, interpolated.clip(least, most), atol=0.005 * total)
        assert (area[0], area[-1]) == (0, pytest.approx(total))

    columns, weights = np.unique(maps.selection[:, maps.n_images > 0], axis=1, return_counts=True)
    for name, probability in (("PROB", pass_probability), ("TRUE", detection_probability)):
        exact = probability(Selection(*columns), between[::20, None]) @ weights
        area = table[f"AREA_{name}"]
        np.testing.assert_allclose(np.interp(between[::20], rows, area), exact, atol=0.004 * total)
        assert np.all(np.diff(area) >= 0)
        assert area[-1] == pytest.approx(total, rel=1e-4)
    assert 3e-4 < table["AREA_TRUE"][0] / total < 5e-3


@pytest.mark.parametrize("level", [0.004, 0.04, 1])
def test_area_prob_is_the_sum_of_normal_pass_probabilities(level):
    field = Field((rough_image(level, shape=(12, 14)),))
    maps = solve(field, calibration=CLOSED_FORM)
    table = coverage_table(maps.rate, unit_area(field), maps.populations["rate"])
    pixels = [Pixel(field, x, y) for y, x in np.argwhere(maps.n_images)]
    for rate in np.nanmedian(maps.rate["MEAN"]) * np.array([0.7, 0.85, 1, 1.2, 1.5]):
        exact = sum(pixel.pass_probability(rate, 6, closed_form=True) for pixel in pixels)
        ours = np.interp(rate, table["S"], table["AREA_PROB"])
        assert ours == pytest.approx(exact, abs=0.005 * len(pixels))


def centre_of(field):
    reported = np.zeros(field.shape, bool)
    reported[15, 15] = True
    maps = solve(field, calibration=MEASURED, reported=reported, keep_selection=True)
    return Selection(*maps.selection[:, 15, 15].astype(float)), maps.populations["counts"]


def test_completeness_limits_invert_the_detection_probability():
    pixel, _ = centre_of(flat_field())
    for share in (0.05, 0.5, 0.999):
        true = complete_at(pixel, norm.ppf(share))
        assert detection_probability(pixel, true) == pytest.approx(share, abs=1e-4)


@pytest.mark.parametrize("background", [0.02, 1])
def test_the_response_is_the_histogram_of_detected_fits(background):
    field = flat_field(background)
    pixel, sums = centre_of(field)
    response, scene = response_matrix(sums), Scene.at(field, 15, 15)
    edges = response.fitted_edges
    for relative in (0.5, 1, 3):
        row = np.searchsorted(response.true, relative * pixel.limit)
        true, model = response.true[row], np.cumsum(response.area[row])
        fits = inject_and_fit(scene, np.full(8000, true), seed=5)
        detected = np.sort(fits.counts[fits.delta_c >= 14.338539])
        np.testing.assert_allclose(model, np.searchsorted(detected, edges[1:]) / 8000, atol=0.035)
        assert model[-1] == pytest.approx(detection_probability(pixel, true), rel=1e-3)
        density = measurement_density(pixel, true, np.sqrt(edges[1:] * edges[:-1]))
        np.testing.assert_allclose(np.cumsum(density * np.diff(edges)), model, atol=0.015)
