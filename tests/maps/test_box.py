import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import gammainc
from scipy.stats import poisson

from sensmap import SensmapError
from sensmap.maps import box
from sensmap.maps.field import Field, Image
from sensmap.maps.methods.box import Box


def image(background, exposure=None, mask=None, share=1.0):
    return Image(background, None, None, exposure, mask, share)


def net_counts(cell, likelihood):
    return brentq(lambda s: gammainc(cell + s, cell) - np.exp(-likelihood), 0, 1e4, maxiter=500)


def test_a_whole_number_of_counts_gives_the_poisson_tail():
    likelihood = -poisson.logsf(6, 0.9)  # Seven or more counts, where 0.9 are expected.
    limits = box.box_limits(Field((image(np.full((5, 5), 0.1), np.full((5, 5), 1e4)),)), likelihood)
    assert limits.counts[2, 2] == pytest.approx((7 - 0.9) / 0.3, rel=1e-4)
    assert limits.rate[2, 2] == pytest.approx((7 - 0.9) / 0.3 / 1e4, rel=1e-4)


@given(st.floats(-4, 3), st.floats(1, 100))
def test_any_depth_and_threshold(log_background, likelihood):
    background = 10**log_background
    limits = box.box_limits(Field((image(np.full((3, 3), background)),)), likelihood)
    expected = net_counts(9 * background, likelihood) / 0.3
    assert limits.counts[1, 1] == pytest.approx(expected, rel=1e-4)


def test_images_add_as_photons_beside_gaps_and_across_bands_of_rows(monkeypatch):
    monkeypatch.setattr(box, "_PIXELS_AT_A_TIME", 14)
    random = np.random.default_rng(1)
    background, exposure = random.uniform(0.05, 2, (2, 9, 7)), random.uniform(1e3, 1e4, (2, 9, 7))
    mask, reported = random.random((2, 9, 7)) > 0.3, random.random((9, 7)) > 0.1
    shares = np.array([0.75, 0.25])
    field = Field(tuple(map(image, background, exposure, mask, shares)))
    limits = box.box_limits(field, 10, reported)

    expected = np.full((9, 7), np.nan)
    for y, x in np.argwhere(mask.any(axis=0) & reported):
        cell = np.s_[mask[:, y, x], max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
        caught = (exposure * mask * shares[:, None, None])[cell].sum() * 0.3 / 9
        expected[y, x] = net_counts((background * mask)[cell].sum(), 10) / caught
    np.testing.assert_allclose(limits.rate, expected, rtol=1e-4)
    np.testing.assert_array_equal(limits.n_images, mask.sum(axis=0) * reported)


@pytest.mark.parametrize("likelihood", [0.5, 1000, np.nan])
def test_a_threshold_out_of_range_is_refused(likelihood):
    with pytest.raises(SensmapError, match="from 1 to 600"):
        Box.from_options(detml=likelihood)
