"""A survey's crowding is that of its pointings' maps."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose

from sensmap import SensmapError
from sensmap.coverage.noise import noise_trials
from sensmap.coverage.reading import read_coverage
from sensmap.survey.lookup import covering_fits
from tests.survey.fields import RADIUS, area_at, map_of, read_mosaic, run, sample, write_pointing

DEEP = {"band": "0.5:2", "completeness": [90]}
FLUXES = np.geomspace(3e-16, 3e-14, 12)


@pytest.fixture
def listed(tmp_path):
    """A bright source in the overlap of the pair, and one in each pointing alone."""
    dec = 2 + RADIUS * np.array([0.5, -0.5, 1.5])
    Table({"RA": [150.0] * 3, "DEC": dec, "FLUX": [2e-13, 2e-14, 2e-14]}).write(tmp_path / "s.csv")
    return tmp_path / "s.csv"


def pair(folder):
    return [write_pointing(folder, name, dec=2 + n * RADIUS) for n, name in enumerate("ab")]


@pytest.mark.parametrize("sky", ["typical", "own", "none"])
def test_one_pointing_is_its_map(tmp_path, listed, sky):
    row = write_pointing(tmp_path, "a", seconds=1e5)
    options = DEEP | {"sources": {"typical": None, "own": listed}.get(sky, sky)}
    survey, alone = run(tmp_path, [row], **options), map_of(tmp_path, row, **options)
    assert_allclose(read_mosaic(*survey.mosaics, "FLUX_C90")[0], alone.flux["C90"], rtol=1e-3)
    assert fits.getval(*survey.mosaics, "MEANING", "FLUX_C90") == alone.meaning("C90")
    tolerance = 2e-3 * alone.area_deg2
    for quantity, amplitudes in {"FLUX": FLUXES, "COUNTS": np.geomspace(5, 500, 9)}.items():
        areas = (area_at(each, "AREA_TRUE", amplitudes, quantity) for each in (survey, alone))
        assert_allclose(*areas, atol=tolerance)
    saved = read_coverage(survey.folder)
    sums = (np.interp(FLUXES, r.true, r.area.sum(axis=1)) for r in (saved.response, alone.response))
    assert_allclose(*sums, atol=tolerance)
    trials = noise_trials(alone.setup.observation.field, alone.setup.method)
    assert saved.trials == pytest.approx(trials)
    assert saved.sky_words == alone.coverage.sky_words
    assert saved.sky_words.replace("if ", "") in " ".join(survey.summary().split())


@pytest.mark.parametrize("overlap", ["deepest", "any", "joint"])
def test_neighbours_count_under_every_rule(tmp_path, listed, overlap):
    rows, limits = pair(tmp_path), {}
    # Well clear of the bright source, in its wings, and on it.
    ra, dec = 150 + np.array([70, 24, 0]) / 3600, np.full(3, 2 + RADIUS / 2)
    for name, sources in {"empty": "none", "typical": None, "own": listed}.items():
        survey = run(tmp_path, rows, name, overlap=overlap, sources=sources, **DEEP)
        limits[name] = sample(*read_mosaic(*survey.mosaics, "FLUX_C90"), ra, dec)
        limits[name, "MEAN"] = read_mosaic(*survey.mosaics)[0]
    assert_allclose(limits["own", "MEAN"], limits["empty", "MEAN"], rtol=1e-6)
    assert np.all(limits["typical"] > 1.02 * limits["empty"])
    clear, wings, _ = limits["own"] / limits["empty"]
    assert clear < 1.25 < wings
    assert limits["own"][2] == pytest.approx(2.2e-13, rel=0.15, abs=0)
    for fit in covering_fits(survey.folder, ra[2:], dec[2:]):
        rivals = fit.own_sources.field().neighbours.rivals[fit.y, fit.x]
        assert rivals / fit.rate_per_amplitude == pytest.approx(2e-13, rel=1e-3, abs=0)


def test_pointings_share_one_kind_of_sky(tmp_path, listed):
    first, second = pair(tmp_path)
    typical = run(tmp_path, [first, second], **DEEP)
    mixed = run(tmp_path, [first | {"sources": listed}, second | {"sources": ""}], "mixed", **DEEP)
    assert_allclose(mixed.response.area, typical.response.area)
    assert "since b has none" in mixed.pointings["PROBLEMS"][0]
    with pytest.raises(SensmapError, match="pointing a has sources none"):
        run(tmp_path, [first | {"sources": "none"}, second | {"sources": ""}], "odd")
    far = write_pointing(tmp_path, "far", ra=20.0)
    with pytest.raises(SensmapError, match=r"\[far\] .* other sky"):
        run(tmp_path, [first, far], "far", sources=listed)
