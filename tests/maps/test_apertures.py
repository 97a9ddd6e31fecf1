"""Aperture limits against sums over single pixels and scipy's Poisson law."""

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import gamma, norm, poisson

import sensmap
from sensmap.maps.apertures.poisson import mean_to_reach, threshold_counts
from sensmap.maps.apertures.radii import local_radii
from sensmap.maps.counted import poisson_probit
from sensmap.maps.curves import requested_curves
from sensmap.maps.field import Field, disc_offsets
from sensmap.maps.methods.aperture import Aperture
from sensmap.missions.epic.psf import epic_psf
from sensmap.psf.geometry import Geometry
from sensmap.psf.image import ImagePsf
from sensmap.psf.profiles import GaussianPsf, KingPsf
from tests.fields import flat_image, rough_image, unit_area
from tests.headers import hdu

HERE = np.array([[15.0, 15.0]])


@pytest.mark.parametrize("fraction", [0.1, 0.5, 0.75, 0.95])
def test_radii_are_those_of_the_formulas(fraction):
    total = 1 - (1 + (900 / 6) ** 2) ** -0.6
    king = 6 * np.sqrt((1 - fraction * total) ** (-1 / 0.6) - 1)
    gaussian = 12 * np.sqrt(np.log(1 - fraction) / np.log(1 / 16))
    strip = np.diff(norm.cdf(np.arange(-50.5, 51), scale=24 / np.sqrt(8 * np.log(2))))
    picture = np.outer(strip, strip)
    for psf, arcsec in [
        (KingPsf(6, 1.6), king),
        (GaussianPsf(12), gaussian),
        (ImagePsf("picture", picture, np.eye(2) / 2), gaussian),
    ]:
        (radius,) = local_radii(flat_image(psf=psf), HERE, fraction)
        assert 4 * radius == pytest.approx(arcsec, rel=5e-4)


def test_an_elliptical_psf_has_its_share_within_the_radius():
    image = flat_image(psf=epic_psf("pn", 1.5), axis=(-150, 100))
    (radius,) = local_radii(image, HERE, 0.75)
    fine = Geometry.square(4 / 10, (-1500, 1000))
    inside = image.psf.pixel_fractions(fine, 10 * HERE, disc_offsets(10 * radius).astype(float))
    assert inside[0, 0].sum() == pytest.approx(0.75, abs=5e-4)
    assert radius > 1.1 * local_radii(image, np.array([[-150.0, 100]]), 0.75)


def summed_tail(n, background):
    """P(N ≥ n), term by term. Above a million counts, scipy's own is up to 4% too low."""
    return poisson.pmf(np.arange(n, n + 12 * background**0.5 + 50), background).sum()


@given(st.floats(5, 7), st.floats(-20, -1))
def test_a_threshold_of_millions_is_at_most_one_count_short(log_background, log_chance):
    [n] = threshold_counts(np.array([10**log_background]), 10**log_chance)
    assert summed_tail(n + 1, 10**log_background) < 10**log_chance


@example(7, -6)
@given(st.floats(-6, 7), st.floats(-20, -1))
def test_the_threshold_is_the_smallest_that_is_rare_enough(log_background, log_chance):
    background, chance = 10 ** (log_background + np.linspace(0, 0.1, 50)), 10**log_chance
    n = threshold_counts(background, chance)
    assert np.all(poisson.sf(n - 1, background) <= chance * (1 + 1e-9))
    assert np.all(np.vectorize(summed_tail)(n - 1, background) > chance * (1 - 1e-9))
    np.testing.assert_allclose(poisson.sf(n - 1, mean_to_reach(n, 0.9)), 0.9, rtol=1e-7)


@pytest.mark.parametrize("counts", [3, 5, 20, 1000])
def test_the_kernels_poisson_law(counts):
    mean = np.geomspace(counts / 200, 3 * counts + 10, 2000)
    exact, found = poisson.sf(counts - 1, mean), norm.cdf(poisson_probit(counts, mean))
    np.testing.assert_allclose(found, exact, atol=1e-4)
    np.testing.assert_allclose(found[exact > 1e-6], exact[exact > 1e-6], rtol=0.06)


@pytest.mark.parametrize("level", [1e-3, 0.05, 10])
def test_two_cameras_beside_gaps_match_sums_over_single_pixels(level):
    images = (
        rough_image(level, epic_psf("pn", 1.5), share=0.7),
        rough_image(level / 3, KingPsf(5, 1.7), seed=9, share=0.3),
    )
    field, curves = Field(images), requested_curves(completeness=[50, 90])
    maps = Aperture(0.7, 1e-4).limit_maps(field, curves, unit_area(field))
    assert np.array_equal(np.isfinite(maps.rate["MEAN"]), field.covered())

    rows, columns = np.indices(field.shape)
    agreeing = []
    for y, x in np.argwhere(field.covered())[::53]:
        background = caught = 0
        for image in (image for image in images if image.usable()[y, x]):
            source = np.array([[x, y]], float)
            inside = image.usable() & (
                np.hypot(columns - x, rows - y) <= local_radii(image, source, 0.7)
            )
            offsets = np.column_stack([columns[inside], rows[inside]]) - source
            p = image.psf.pixel_fractions(image.geometry, source, offsets)[0, 0]
            background += image.background[inside].sum()
            caught += image.share * p @ image.exposure[inside]
        # The radius is interpolated, so a ring of pixels may fall on the other side of it.
        agreeing.append(
            maps.extra_images["APERTURE_BKG"][0][y, x] == pytest.approx(background, 1e-5)
        )
        if agreeing[-1]:
            n = poisson.isf(1e-4, background) + 1
            assert maps.extra_images["THRESHOLD"][0][y, x] == n
            assert maps.rate["MEAN"][y, x] == pytest.approx((n - background) / caught, rel=5e-3)
            for name, share in (("C50", 0.5), ("C90", 0.9)):
                expected = (gamma.ppf(share, n) - background) / caught
                assert maps.rate[name][y, x] == pytest.approx(expected, rel=5e-3)
    assert np.mean(agreeing) > 0.9


@pytest.fixture(scope="module")
def sloping(tmp_path_factory):
    """A map file whose background rises thirtyfold, and each pixel's n, B and counts per rate."""
    folder = tmp_path_factory.mktemp("aperture")
    hdu(np.geomspace(0.005, 0.15, 1600, dtype="f4").reshape(40, 40)).writeto(folder / "b.fits")
    hdu(1e4).writeto(folder / "e.fits")
    result = sensmap.sensitivity_map(
        folder / "b.fits", exposure=folder / "e.fits", psf="king:6,1.6", method="aperture"
    )
    result.write(folder / "map.fits")
    n, background = (result.extra_images[key][0] for key in ("THRESHOLD", "APERTURE_BKG"))
    return result, folder / "map.fits", n, background, (n - background) / result.rate["MEAN"]


def test_the_true_area_is_the_sum_of_poisson_tails(sloping):
    result, _, n, background, caught = sloping
    table = result.coverage["RATE"][::7]
    exact = [poisson.sf(n - 1, background + rate * caught).mean() for rate in table["S"]]
    np.testing.assert_allclose(table["AREA_TRUE"] / result.area_deg2, exact, rtol=0.02)
    np.testing.assert_allclose(table["AREA_TRUE"] / result.area_deg2, exact, atol=1e-3)


@pytest.mark.parametrize("rate", [4e-4, 2e-3, 1e-2])
def test_the_response_gives_the_mean_measured_rate_of_drawn_counts(sloping, rate):
    result, _, n, background, caught = sloping
    response = result.response
    row = np.argmin(abs(np.log(response.true / rate)))
    counts = np.random.default_rng(1).poisson(
        background + response.true[row] * caught, (600, 40, 40)
    )
    measured = ((counts - background) / caught)[counts >= n]
    centres = np.sqrt(response.fitted_edges[1:] * response.fitted_edges[:-1])
    area = response.area[row]
    assert area.sum() / result.area_deg2 == pytest.approx(np.mean(counts >= n), rel=0.04)
    assert centres @ area / area.sum() == pytest.approx(measured.mean(), rel=0.015)


def test_probe_knows_the_poisson_law_and_no_detml(sloping):
    result, path, n, background, caught = sloping
    ra, dec = (float(angle) for angle in result.wcs.pixel_to_world_values(12, 30))
    here, rates = sensmap.probe_position(path, ra, dec), np.array([0, 1e-3, 2e-3, 4e-3])
    exact = poisson.sf(n[30, 12] - 1, background[30, 12] + rates * caught[30, 12])
    np.testing.assert_allclose(here.detection_probability(rates), exact, rtol=5e-3)
    fitted = np.linspace(0, 2e-2, 20001)
    assert here.measurement_density(fitted, 2e-3).sum() * 1e-6 == pytest.approx(exact[2], rel=5e-3)
    with pytest.raises(sensmap.SensmapError, match="counts"):
        here.delta_c_moments(1e-3)

    catalogue = Table({"RA": [ra], "DEC": [dec], "RATE": [4e-3], "DET_ML": [3.0]})
    row = sensmap.probe(path, catalogue, completeness=[90]).table[0]
    assert here.detection_probability(row["RATE_C90"]) == pytest.approx(0.9, abs=1e-3)
    assert row["P_PASS"] == 1 and 2e-3 < row["S_TRUE"] < 4e-3 and "S_DETML" not in row.colnames


@pytest.mark.parametrize(
    "options", [{"detml": 8}, {"percentiles": 10}, {"eef": 75}, {"false_probability": 0}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(sensmap.SensmapError, match=next(iter(options))[:5]):
        sensmap.sensitivity_map(hdu(), psf="king:6,1.6", method="aperture", **options)
