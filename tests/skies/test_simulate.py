"""Whole skies: the truth that is drawn, the score that is kept, and the map's promise."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

import sensmap
from sensmap.cli.main import main
from sensmap.skies.matching import owners
from sensmap.skies.trials import Trials
from tests.photon_sky import ECF, PSF, hdu

SHAPE, SECONDS = (232, 232), 1e5
BACKGROUND = hdu(np.full(SHAPE, 0.45, "f4"))
OPTIONS = {"exposure": hdu(np.full(SHAPE, SECONDS, "f4")), "psf": PSF, "ecf": ECF, "band": "0.5:2"}


@pytest.fixture(scope="module")
def deep():
    return sensmap.simulate(BACKGROUND, skies=70, seed=3, threads=1, **OPTIONS)


def test_the_map_keeps_its_promise_where_an_isolated_source_s_would_not(deep):
    table = deep.completeness
    for low, high in [(0.1, 0.5), (0.5, 0.85), (0.85, 0.97)]:
        rows = table[(table["PROMISED"] > low) & (table["PROMISED"] <= high)]
        measured, promised, isolated = (
            np.average(rows[name], weights=rows["N_TRUE"])
            for name in ("COMPLETENESS", "PROMISED", "ISOLATED")
        )
        assert measured == pytest.approx(promised, abs=0.025)
    assert isolated - measured > 0.05
    assert np.all(abs(deep.curves["MEASURED"] - deep.curves["PROMISED"]) < 3 * deep.curves["ERROR"])


def test_the_sources_that_the_background_holds_do_not_count_twice(deep):
    assert deep.outcomes.background.mean() == pytest.approx(1, abs=0.04)
    # They are a seventh of it.
    assert Trials(deep.plan).maker.diffuse.max() < 0.9 * 0.45


def test_the_output_serves_as_a_coverage(deep, tmp_path):
    deep.write(path := tmp_path / "sim.fits")
    trials, ratios = Trials(deep.plan), []
    for number in range(100, 106):
        catalogue = Table({"FLUX": trials.search(number).entries / (ECF * 1e11)})
        fitted = sensmap.lognlogs(catalogue, coverage=path, flux_column="FLUX").table
        true = deep.plan.counts.at(np.array(1e-15 * ECF * 1e11))[0]
        ratios.append(fitted["FIT_N_CUM"][fitted["S"] == 1e-15][0] / true)
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)
    assert len(sensmap.plot_file(path).axes) == 3


def test_a_seed_gives_the_same_skies_whatever_the_threads():
    one, two, other = (
        sensmap.simulate(
            BACKGROUND, skies=5, seed=seed, threads=threads, **OPTIONS
        ).outcomes.entries
        for seed, threads in [(1, 1), (1, 2), (2, 1)]
    )
    np.testing.assert_array_equal(one, two)
    assert not np.isin(one, other).any()


def test_a_cluster_of_workers_gives_the_same_skies(deep):
    distributed = pytest.importorskip("distributed")
    settings = {"processes": False, "dashboard_address": None, "host": "tcp://127.0.0.1"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **settings) as cluster:
        result = sensmap.simulate(BACKGROUND, skies=4, seed=3, scheduler=cluster, **OPTIONS)
    entries = result.outcomes.entries
    np.testing.assert_array_equal(entries, deep.outcomes.entries[: len(entries)])


def test_a_user_s_own_lists_are_scored_against_the_images_that_went_out(deep, tmp_path):
    paths = sensmap.write_skies(BACKGROUND, tmp_path, skies=2, seed=3, **OPTIONS)
    assert [path.name for path in paths[:2]] == ["counts_0001.FTZ", "truth_0001.fits"]
    lists = [sensmap.detect(path, **OPTIONS).sources for path in paths[::2]]
    scored = sensmap.simulate(BACKGROUND, lists=lists, seed=3, **OPTIONS).outcomes
    ours = np.isfinite(deep.outcomes.fitted[: len(scored.fitted)])
    assert np.sum(np.isfinite(scored.fitted) != ours) < 0.1 * ours.sum()
    truth = Table.read(paths[1])
    apart = np.hypot(*(truth[axis] - lists[0][axis][0] for axis in ("X_IMA", "Y_IMA")))
    assert truth["RATE"][apart < 1].sum() == pytest.approx(lists[0]["RATE"][0], rel=0.2)
    with pytest.raises(sensmap.SensmapError, match="in order"):
        sensmap.simulate(BACKGROUND, lists=lists[::-1], seed=3, **OPTIONS)


def test_clusters_are_classed_as_extended_and_points_seldom(tmp_path, capsys):
    BACKGROUND.writeto(tmp_path / "bkg.fits")
    OPTIONS["exposure"].writeto(tmp_path / "exp.fits")
    words = f"--psf {PSF} --ecf {ECF} --band 0.5:2 --skies 8 --extent 20 --clusters 100".split()
    words += ["--exposure", str(tmp_path / "exp.fits"), "-o", str(path := tmp_path / "sim.fits")]
    assert main(["simulate", str(tmp_path / "bkg.fits"), *words, "--threads", "1"]) == 0
    assert "pairs included" in capsys.readouterr().out
    clusters, points = (fits.getdata(path, name) for name in ("CLUSTERS", "COMPLETENESS"))
    assert clusters["EXTENDED"][-2:].min() > 0.7 > 0.2 > clusters["EXTENDED"][0]
    assert points["EXTENDED"] @ points["N_TRUE"] < 0.04 * (
        points["COMPLETENESS"] @ points["N_TRUE"]
    )


@pytest.mark.parametrize(
    ("background", "options", "cause"),
    [
        (BACKGROUND, {"ecf": None}, "goes by flux"),
        (BACKGROUND, {"skies": 0}, "from 1 to"),
        (BACKGROUND, {"sources": "none"}, "its own sources"),
        (BACKGROUND, {"extent": 300}, "extent must be"),
        (hdu(BACKGROUND.data / 50), {}, "exceed the background"),
    ],
)
def test_a_sky_that_cannot_be_drawn_is_refused(background, options, cause):
    with pytest.raises(sensmap.SensmapError, match=cause):
        sensmap.simulate(background, **OPTIONS | options)


@given(st.integers(0, 2**32 - 1))
def test_an_entry_goes_to_the_brightest_source_near_it_that_has_none(seed):
    random = np.random.default_rng(seed)
    true, found = random.uniform(0, 30, (40, 2)), random.uniform(0, 30, (12, 2))
    rates = random.pareto(1, 40)
    owner = owners(true, rates, found, np.zeros(12), 4.0)
    near = np.hypot(*(found[:, None] - true).T).T < 4
    assert len(set(owner[owner >= 0])) == np.sum(owner >= 0)
    for entry, own in enumerate(owner):
        free = near[entry] & ~np.isin(np.arange(40), owner)
        assert own < 0 or near[entry, own]
        assert rates[free].max(initial=0) <= (rates[own] if own >= 0 else 0)
