"""An aperture-selected catalogue, from a survey's coverage to its source counts."""

import numpy as np
import pytest
from astropy.table import Table
from scipy.stats import poisson

import sensmap
from tests.headers import KING, epic, sky_wcs

SIZE, ECF = 64, 2.0
OPTIONS = {"method": "aperture", "psf": KING, "ecf": ECF, "completeness": [50]}


def pointing(folder, name, seconds, pixel=4.0):
    ramp = np.linspace(0.3, 1, SIZE, dtype=np.float32)
    exposure, wcs = seconds * np.outer(ramp, ramp), sky_wcs(SIZE, pixel)
    epic(2e-6 * (exposure + seconds), wcs=wcs, OBS_ID=name).writeto(folder / f"b{name}.fits")
    epic(exposure, wcs=wcs, OBS_ID=name).writeto(folder / f"e{name}.fits")
    return name, str(folder / f"b{name}.fits"), str(folder / f"e{name}.fits")


def apertures(background, exposure, **more):
    """The map, and each pixel's threshold, background and counts per unit of flux."""
    result = sensmap.sensitivity_map(background, exposure=exposure, **OPTIONS | more)
    n, mean = (result.extra_images[key][0].astype(float) for key in ("THRESHOLD", "APERTURE_BKG"))
    return result, n, mean, (n - mean) / result.flux["MEAN"]


@pytest.mark.parametrize("overlap", ["deepest", "any", "joint"])
def test_a_survey_adds_poisson_tails_by_its_rule(overlap, tmp_path):
    rows = [pointing(tmp_path, "1", 2e4), pointing(tmp_path, "2", 3e4)]
    manifest = Table(rows=rows, names=["pointing", "background", "exposure"])
    survey = sensmap.survey_coverage(
        manifest, tmp_path / "out", overlap=overlap, threads=1, **OPTIONS
    )
    table = survey.coverage["FLUX"][::9]
    each = [apertures(*row[1:])[1:] for row in rows]
    if overlap == "joint":
        mean, caught = (each[0][part] + each[1][part] for part in (1, 2))
        each = [(poisson.isf(4e-6, mean) + 1, mean, caught)]
    flux = np.array(table["S"])[:, None, None]
    missed = [poisson.cdf(n - 1, mean + flux * caught) for n, mean, caught in each]
    if overlap == "deepest":
        limits = [(n - mean) / caught for n, mean, caught in each]
        missed = [np.where(limits[0] < limits[1], *missed)]
    expected = 1 - np.prod(missed, axis=0).mean(axis=(1, 2))
    np.testing.assert_allclose(table["AREA_TRUE"] / survey.area_deg2, expected, atol=4e-3)
    assert "P <= 4e-06" in survey.summary().replace("≤", "<=")


def test_source_counts_come_back_free_of_eddington_bias(tmp_path):
    result, n, mean, caught = apertures(*pointing(tmp_path, "1", 2e4, 40.0)[1:], psf="king:60,1.6")
    random, faintest, number = np.random.default_rng(3), 2e-16, 600_000
    flux, at = faintest * random.random(number) ** (-1 / 1.3), random.integers(SIZE**2, size=number)
    n, mean, caught = (image.ravel()[at] for image in (n, mean, caught))
    counts = random.poisson(mean + flux * caught)
    catalogue = Table({"FLUX": ((counts - mean) / caught)[counts >= n]})
    found = sensmap.lognlogs(catalogue, coverage=result, flux_column="FLUX", model="single")
    slope, error = found.parameters["slope"]
    assert slope == pytest.approx(2.3, abs=3 * error) and error < 0.02
    row = found.table[np.searchsorted(found.table["S"], 1e-14)]
    truth = number / result.area_deg2 * (row["S"] / faintest) ** -1.3
    assert row["FIT_N_CUM"] == pytest.approx(truth, rel=0.04) and row["N_CUM"] > 1.08 * truth
