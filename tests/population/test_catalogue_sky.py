"""The density of sources that a catalogue shows, and the crowding that goes with it."""

import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose

import sensmap
from scripts.checks.skies import Setting
from sensmap.population.crowding import crowded_like


def coverage_of(setting):
    pointing = sensmap.synthetic_pointing(band="0.5:2", exposure=1e5, size=200)
    options = {"exposure": pointing.exposure, "ecf": 6.8, "prior": setting.prior}
    return sensmap.sensitivity_map(pointing.background, **options).coverage


def expected_entries(coverage, counts):
    """Fitted fluxes at even steps of the number that the response predicts."""
    response = coverage.response
    edges = counts.at(np.append(response.true, 1e-10) * 10 ** (-1 / 80))[0]
    fainter = np.cumsum(-np.diff(edges) @ np.fmax(response.area - response.area[0], 0))
    return np.interp(np.arange(0.5, fainter[-1]), fainter, response.fitted_edges[1:])


@pytest.mark.parametrize("density", [0.5, 2])
def test_the_coverage_becomes_that_of_the_catalogues_sky(density):
    typical, own = (Setting(("pn",), "0.5:2", 100, each) for each in (1, density))
    given, truth = coverage_of(typical), coverage_of(own)
    entries = expected_entries(truth, own.counts)
    found, note = crowded_like(given, entries)
    assert float(note.split(", ")[1].split()[0]) == pytest.approx(density, rel=0.06)
    log_s = given.curves["MEAN"].log_flux_at(0.5) + np.linspace(0, 1, 6)
    before, after, wanted = (each.curves["TRUE"].area(log_s) for each in (given, found, truth))
    assert_allclose(after, wanted, rtol=0.015)
    assert np.max(abs(before / wanted - 1)) > 0.04
    assert crowded_like(given, entries[-10:])[0] is given


def test_extended_entries_do_not_count_against_a_coverage_for_points():
    pointing = sensmap.synthetic_pointing(size=40)
    result = sensmap.sensitivity_map(pointing.background, exposure=pointing.exposure)
    table = Table({"FLUX": [2e-14, 3e-14, 5e-14, 1e-12], "EXT": [0, 0, 3, 20]})

    def counts(**options):
        return sensmap.lognlogs(table, coverage=result, flux_column="FLUX", model="none", **options)

    with pytest.warns(UserWarning, match=r"2 sources left out, extended.*rows 3, 4"):
        assert counts().table.meta["NSUMMED"] == 2
    assert counts(where="EXT<6").table.meta["NSUMMED"] == 3
    with pytest.raises(sensmap.SensmapError, match="coverage is for points"):
        counts(where="EXT>0")
