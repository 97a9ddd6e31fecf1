"""The statistics of neighbours, against sums over neighbours that are drawn one by one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import ndtr

from sensmap.crowding.beam import BLEND_RADIUS, RADII, Beam
from sensmap.crowding.effects import Crowding, Depths
from sensmap.crowding.surroundings import SourceCounts, Tuning
from sensmap.crowding.typical_sky import typical_counts

GEOMETRY = Tuning(blend=1, faint_blend=0, added=1, light=1, search=1)
# A Gaussian, whose noise-equivalent area 4πσ² makes σ half of the unit radius.
BEAM = Beam(1e-4, 0.3, 0.8, 1.0, np.array([1, 2.2, 0.7, -3.7]), 2 * np.exp(-2 * RADII**2))
DEPTHS = Depths(np.ones(1), np.ones(1))


def crowding(per_beam, slope=0.7, **more):
    """N(>S) in each noise-equivalent area is `per_beam` at the limit, which is 1."""
    counts = SourceCounts.tabulate(lambda s: per_beam / BEAM.area * s**-slope, 0.01, 1e5)
    return Crowding(BEAM, counts, tuning=GEOMETRY, **more)


def isolated(amplitude):
    return ndtr((amplitude - 1) / 0.25)


def drawn_chance(amplitude, per_beam, slope, random, trials=20000, reach=3):
    number = random.poisson(per_beam * 0.01**-slope * reach**2, trials)
    trial = np.repeat(np.arange(trials), number)
    s, radius = (
        0.01 * random.random(len(trial)) ** (-1 / slope),
        reach * random.random(len(trial)) ** 0.5,
    )
    near, overlap = radius < BLEND_RADIUS, s * np.exp(-(radius**2))
    held = per_beam * slope / (1 - slope) * (1 - 0.01 ** (1 - slope))
    added = np.bincount(trial, overlap * np.where(near, s < amplitude, s < 1), trials) - held
    light = np.bincount(trial, 4 / 3 * s * np.exp(-4 / 3 * radius**2) * ~near * (s > 1), trials)
    stretch = 1 + BEAM.noise_share * (np.sqrt(1 + light / BEAM.background) - 1)
    survives = np.bincount(trial, near & (s > amplitude), trials) == 0
    return np.mean(survives * isolated((amplitude + added) / stretch))


@pytest.mark.parametrize(("per_beam", "slope"), [(0.03, 0.8), (0.15, 0.6)])
def test_the_chance_is_that_of_neighbours_drawn_one_by_one(per_beam, slope):
    amplitudes, random = np.array([0.7, 1.0, 1.4, 2.5]), np.random.default_rng(5)
    drawn = [drawn_chance(each, per_beam, slope, random) for each in amplitudes]
    promised = crowding(per_beam, slope).detected(isolated, amplitudes, DEPTHS)
    # The scatter of all but the largest term is left out, which costs 1.5 points in the deeper sky.
    assert promised == pytest.approx(drawn, abs=0.02)
    assert np.abs(promised - isolated(amplitudes)).max() > per_beam / 2


@given(st.floats(1e-3, 0.2), st.floats(0.4, 1.5), st.booleans())
def test_the_response_adds_up_to_a_chance_that_rises_to_one(per_beam, slope, own_sources):
    true = 10 ** (np.arange(-100, 81) / 40)
    shapes = np.exp(-0.5 * (np.log(true / np.fmax(true[:, None], 1)) / 0.1) ** 2)
    area = isolated(true)[:, None] * shapes / shapes.sum(axis=1, keepdims=True)
    sky = crowding(per_beam, slope, own_sources=own_sources)
    chance = sky.detected(isolated, true, DEPTHS)
    assert sky.response(true, area, DEPTHS).sum(axis=1)[:-25] == pytest.approx(
        chance[:-25], abs=4e-3
    )
    assert np.all(np.diff(chance) > -1e-3)
    assert 0.9 < chance[-1] <= 1


@given(st.floats(1e-18, 1e6))
def test_the_unit_of_amplitude_changes_nothing(unit):
    amplitudes, sky = np.array([0.5, 1.1, 3]), crowding(0.1)
    depths = Depths(DEPTHS.limits * unit, DEPTHS.areas)
    scaled = sky.scaled(unit).detected(lambda s: isolated(s / unit), amplitudes * unit, depths)
    assert scaled == pytest.approx(sky.detected(isolated, amplitudes, DEPTHS), abs=1e-9)


def test_the_typical_sky_is_the_published_law():
    def density(log_s):
        x = np.exp(log_s) / 1e-14
        return x * (169.56 * x**-1.49 * min(1, (x / 0.6) ** -0.99) + 2.82 * x**-2.22)

    for flux in (1e-16, 3e-15, 1e-13):
        above = quad(density, np.log(flux), np.log(1e-10), points=[np.log(6e-15)], limit=200)[0]
        assert typical_counts(((0.5, 2.0),)).at(np.array(flux))[0] == pytest.approx(above, rel=3e-3)


def test_half_a_band_holds_the_same_sources_at_about_half_the_flux():
    whole, half = (typical_counts(((low, 2.0),)) for low in (0.5, 1.0))
    assert half.at(np.array(0.552e-14))[0] == pytest.approx(whole.at(np.array(1e-14))[0], rel=0.01)
