import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import sensmap
from sensmap.coverage.histogram import AreaHistogram, step_columns
from sensmap.coverage.reading import read_coverage
from tests.survey.fields import run, write_pointing


@given(
    arrays("f4", 60, elements=st.sampled_from([np.nan, 0, -1]) | st.floats(1, 1.0078125, width=32)),
    st.integers(0, 60),
)
def test_parts_of_the_sky_add_up_to_exact_areas(limits, split):
    limits[0], area = 1, np.linspace(1, 2, 60)
    parts = map(AreaHistogram.of_pixels, np.split(limits, [split]), np.split(area, [split]))
    other = AreaHistogram.of_pixels(limits * np.float32(1.001), area)
    table = step_columns({"A": AreaHistogram.merge(parts), "B": other}, np.linspace(0.99, 1.02, 99))
    for name, own in {"A": limits, "B": limits * np.float32(1.001)}.items():
        exact = ((own > 0) & (own <= table["S"][:, None])) @ area
        np.testing.assert_allclose(table[f"AREA_{name}"], exact)


def test_a_map_and_its_file_give_the_same_coverage(tmp_path):
    pointing = sensmap.synthetic_pointing(size=40)
    result = sensmap.sensitivity_map(pointing.background, exposure=pointing.exposure, detml=8)
    result.write(tmp_path / "map.fits")
    ra, dec = result.wcs.pixel_to_world_values([20, 7, 90], [20, 30, 0])
    for quantity in ("counts", "rate", "flux"):
        live, saved = (read_coverage(each, quantity) for each in (result, tmp_path / "map.fits"))
        for name in ("detml", "method", "images", "band", "uncalibrated", "unit", "area_deg2"):
            assert getattr(live, name) == getattr(saved, name)
        expected = [*getattr(result, quantity)["MEAN"][[20, 30], [20, 7]], np.nan]
        for coverage in (live, saved):
            np.testing.assert_array_equal(coverage.limits_at("MEAN", ra, dec), expected)
            assert (coverage.response is None) == (quantity == "counts")
    assert (live.detml, len(live.images), len(live.band)) == (8, 1, 1)


def test_a_survey_outside_the_calibration_says_so_in_every_result(tmp_path):
    # A PSF of a third of a pixel is far outside the calibrated range.
    survey = run(tmp_path, [write_pointing(tmp_path, "a")], psf="gaussian:1")
    assert survey.coverage.uncalibrated == pytest.approx(1)
    for text in (survey.summary(), fits.getval(survey.folder / "coverage.fits", "CALERROR")):
        assert "not known" in text and "within" not in text
    sensmap.sky_coverage(survey.folder).write(tmp_path / "area.ecsv")
    limit = 10 ** survey.coverage.curves["MEAN"].log_flux_at(0.5)
    sources = Table({"FLUX": limit * np.array([1.2, 2, 5])})
    for coverage in (survey, survey.folder, tmp_path / "area.ecsv"):
        with pytest.warns(UserWarning, match=r"100% of the area .* outside the calibrated range"):
            result = sensmap.lognlogs(sources, coverage=coverage, flux_column="FLUX", model="none")
        assert result.table.meta["UNCALIB"] == pytest.approx(1)
