"""Limits at positions and at pixels, against sums over single pixels."""

import numpy as np
import pytest
from astropy.stats import poisson_conf_interval
from scipy.stats import chi2, poisson

from sensmap.maps.apertures.radii import local_radii
from sensmap.maps.apertures.sums import ApertureSums
from sensmap.maps.field import Field
from sensmap.missions.epic.psf import epic_psf
from sensmap.photometry.estimates import Photometry
from sensmap.photometry.measuring import Photometer
from sensmap.photometry.positions import on_field
from sensmap.psf.profiles import KingPsf
from tests.fields import rough_image
from tests.photometry.reference import plain_estimate


def two_cameras(level, ecut=15.0):
    """A field with gaps, and its counts with one bright spot."""
    images = (
        rough_image(level, epic_psf("pn", 1.5), share=0.7, axis=(-30, 60)),
        rough_image(level / 3, KingPsf(5, 1.7), seed=9, share=0.3),
    )
    y, x = np.indices(images[0].background.shape)
    spot = 300 * (1 + ((x - 40.3) ** 2 + (y - 12) ** 2) / 2) ** -1.6
    random = np.random.default_rng(5)
    return Field(images, ecut), [random.poisson(i.background + i.share * spot) for i in images]


def pixels_about(field, counts, position, eef=None):
    """The counts, gain and background of the pixels that measure a position."""
    rows, columns = np.indices(field.shape)
    x, y = np.floor(position + 0.5).astype(int)
    parts = []
    for image, own in zip(field.images, counts, strict=True):
        if not image.usable()[y, x]:
            continue
        inside = np.hypot(columns - x, rows - y) <= field.ecut
        if eef is not None:
            radius = local_radii(image, position[None], eef)
            inside = np.hypot(columns - position[0], rows - position[1]) <= radius
        inside &= image.usable()
        offsets = np.column_stack([columns[inside], rows[inside]]) - position
        p = image.psf.pixel_fractions(image.geometry, position[None], offsets)[0, 0]
        parts.append(
            [own[inside], image.share * p * image.exposure[inside], image.background[inside]]
        )
    return np.hstack(parts)


def some_positions(field):
    positions = np.random.default_rng(2).uniform(-3, (73, 48), (25, 2))
    return np.vstack([positions[on_field(field, positions)], (40.3, 12), (-0.4, 44.4)])


@pytest.mark.parametrize("level", [1e-3, 0.1, 10])
def test_the_forced_fit_at_any_position(level):
    field, counts = two_cameras(level)
    positions = some_positions(field)
    found = Photometer(field, counts).at(positions)
    for index, position in enumerate(positions):
        upper, *fit, delta_c = plain_estimate(*pixels_about(field, counts, position))
        assert found.upper[index] == pytest.approx(upper, rel=2e-3)
        own = [found.best[index], found.low[index], found.high[index]]
        assert own == pytest.approx(fit, abs=1e-3 * upper)
        if delta_c < 1000:
            assert found.detml[index] == pytest.approx(-chi2.logsf(delta_c, 1), rel=2e-3, abs=5e-3)


@pytest.mark.parametrize(("level", "ecut"), [(1e-3, 15), (0.1, 7.5), (10, 15)])
def test_a_map_holds_the_limits_at_its_pixels(level, ecut):
    field, counts = two_cameras(level, ecut)
    photometer = Photometer(field, counts, confidence=0.9)
    maps, covered = photometer.maps(), field.covered()
    assert np.array_equal(np.isfinite(maps["upper"]), covered)
    found = photometer.at(np.argwhere(covered)[:, ::-1].astype(float))
    np.testing.assert_allclose(maps["upper"][covered], found.upper, rtol=5e-3)
    np.testing.assert_allclose(maps["counts_per_rate"][covered], found.counts_per_rate, rtol=2e-3)
    np.testing.assert_allclose(maps["detml"][covered], found.detml, rtol=0.01, atol=0.02)
    np.testing.assert_array_equal(maps["n_images"][covered], found.n_images)


def test_apertures_count_the_pixels_whose_centres_they_hold():
    field, counts = two_cameras(0.1)
    positions, photometer = some_positions(field), Photometer(field, counts, eef=0.7)
    found = photometer.at(positions)
    n, caught, background = np.transpose(
        [pixels_about(field, counts, position, 0.7).sum(axis=1) for position in positions]
    )
    np.testing.assert_array_equal(found.counts, n)
    np.testing.assert_allclose(found.background, background, rtol=1e-6)
    np.testing.assert_allclose(found.caught, caught, rtol=1e-3)
    np.testing.assert_allclose(np.exp(-found.detml), poisson.sf(n - 1, background), 1e-4, 1e-280)

    covered = field.covered()
    at_pixels = photometer.at(np.argwhere(covered)[:, ::-1].astype(float)).upper
    assert np.mean(np.isclose(photometer.maps()["upper"][covered], at_pixels, 3e-3, 0)) > 0.95


def aperture(counts, background, confidence):
    ones = np.ones(len(counts))
    sums = ApertureSums(np.array(background, float), np.array(counts, float), *[ones] * 5)
    return Photometry.of_apertures(sums, confidence)


@pytest.mark.parametrize("confidence", [0.9, 0.99, 0.9987])
def test_kraft_burrows_and_nousek_where_their_interval_starts_at_zero(confidence):
    counts, background = [1, 1, 3, 6, 20, 45], [5, 0.8, 2.5, 10, 19, 50]
    low, high = poisson_conf_interval(
        np.array(counts), "kraft-burrows-nousek", background=background, confidence_level=confidence
    )
    assert np.all(low == 0)
    np.testing.assert_allclose(aperture(counts, background, confidence).upper, high, rtol=1e-5)


def test_far_tails_neither_underflow_nor_jump():
    found = aperture([0, 100, 156, 157, 158, 5000], [2000, 3000, 1, 1, 1, 1], 0.9)
    np.testing.assert_allclose(found.upper[:2], np.log(10) / np.array([1, 1 - 1 / 30]), rtol=1e-3)
    np.testing.assert_allclose(np.diff(found.detml[2:5]), np.log([157, 158]), rtol=1e-4)
    assert found.detml[5] == pytest.approx(-poisson.logpmf(5000, 1), rel=1e-6)
