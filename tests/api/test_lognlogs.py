import numpy as np
import pytest
from astropy.table import Table
from scipy import stats

from scripts.checks import population_mocks as mocks
from scripts.checks.closure_errors import bands, exact_counts
from scripts.checks.population_mocks import true_counts
from sensmap import SensmapError, lognlogs
from sensmap.cli.main import main
from tests.population import gaussian_survey

AREA = 40
# The flux at a fifth of the area.
FAINT = 10**-14.5


@pytest.fixture(scope="module")
def sources():
    return gaussian_survey.catalogue(1, AREA)


@pytest.fixture(scope="module")
def coverage():
    return gaussian_survey.coverage(AREA)


def counts(sources, coverage, **options):
    return lognlogs(sources, coverage=coverage, **{"flux_column": "flux"} | options)


def at(result, flux):
    return result.table[np.argmin(np.abs(np.log(result.table["S"] / flux)))]


def test_the_default_fit_removes_the_eddington_bias_that_the_sum_has(sources, coverage):
    result = counts(sources, coverage)
    assert result.table.meta["SELECTN"] == "RESPONSE"
    assert at(result, FAINT)["FIT_N_CUM"] / true_counts(FAINT) == pytest.approx(1, abs=0.03)
    assert at(result, FAINT)["N_CUM"] / true_counts(FAINT) > 1.08
    for name, truth in {"slope_faint": 1.6, "slope_bright": 2.5, "log_break": -14}.items():
        value, error = result.parameters[name]
        assert value == pytest.approx(truth, abs=3 * error)
    measured = at(counts(sources, coverage, response=False), FAINT)
    assert measured["FIT_N_CUM"] == pytest.approx(measured["N_CUM"], rel=0.03)


def test_intervals_cover_as_they_should():
    rng = np.random.default_rng(4)
    results = [exact_counts(rng, 400, law="single", model="single") for _ in range(60)]
    slopes = np.array([result.intervals["slope"] for result in results])
    assert 0.55 <= np.mean((slopes[:, 0] < 2) & (slopes[:, 1] > 2)) <= 0.81
    assert 0.55 <= np.mean([bands(result.table, {"slope": 2}) for result in results]) <= 0.81


def test_a_lumpy_likelihood_gets_lopsided_intervals_that_the_file_keeps():
    result = exact_counts(np.random.default_rng(1), 100, model="broken")
    meta, (low, high) = result.table.meta, result.intervals["slope_bright"]
    assert (meta["BANDS"], meta["PAR3"], meta["LO3"], meta["HI3"]) == (
        "emcee",
        "slope_bright",
        low,
        high,
    )
    assert high - meta["VAL3"] > meta["VAL3"] - low > 0


def test_noise_is_a_term_of_its_own(coverage):
    noisy = counts(gaussian_survey.catalogue(2, AREA, trials=100_000), coverage)
    value, error = noisy.parameters["n_noise"]
    assert value > 0.00135 * AREA * 100_000 - 2 * error > 0
    assert at(noisy, FAINT)["FIT_N_CUM"] / true_counts(FAINT) == pytest.approx(1, abs=0.04)


def test_a_small_catalogue_does_not_give_its_faint_sources_to_noise():
    coverage = gaussian_survey.coverage(0.3)
    catalogues = [gaussian_survey.catalogue(seed, 0.3) for seed in range(12)]
    fits = [counts(catalogue, coverage, model="broken") for catalogue in catalogues]
    # Of some 300 detections, 8 come from blank sky.
    assert max(fit.parameters["n_noise"][0] for fit in fits) < 40
    slopes = [fit.parameters["slope_faint"][0] for fit in fits]
    assert min(slopes) > 0 and np.median(slopes) == pytest.approx(1.6, abs=0.2)


def test_an_excess_of_noise_is_pointed_out():
    with pytest.warns(UserWarning, match="for noise, which is many"):
        counts(gaussian_survey.catalogue(2, 2, trials=600_000), gaussian_survey.coverage(2))


@pytest.mark.filterwarnings("ignore:the model does not fit")
@pytest.mark.parametrize("model", ["broken", "single"])
def test_the_faint_bound_does_not_move_the_result(sources, coverage, model):
    default = counts(sources, coverage, model=model)
    for factor in (0.1, 10):
        bound = factor * default.table.meta["FAINT"]
        moved = counts(sources, coverage, model=model, faint_bound=bound).table
        assert moved.meta["FAINT"] == pytest.approx(bound, rel=1e-9, abs=0)
        np.testing.assert_allclose(moved["FIT_N_CUM"][:15], default.table["FIT_N_CUM"][:15], 2e-3)


def test_a_flux_cut_applies_to_the_selection_too(sources, coverage):
    result = counts(sources, coverage, min_flux=2e-14, model="single")
    assert result.table["S"][0] >= 2e-14
    assert result.parameters["slope"][0] == pytest.approx(2.5, abs=0.08)
    assert at(result, 10**-13.5)["FIT_N_CUM"] == pytest.approx(true_counts(10**-13.5), rel=0.06)


def test_a_percentile_curve_cuts_the_catalogue_by_map_or_by_column(sources, coverage):
    by_map = counts(sources, coverage, curve="p10", model="none")
    blind = sources["flux", "limit"]
    by_column = counts(blind, coverage, curve="P10", limit_column="limit", model="none")
    assert by_map.table.meta["NSUMMED"] == np.sum(sources["flux"] >= sources["limit"])
    np.testing.assert_allclose(by_map.table["N_CUM"], by_column.table["N_CUM"])
    kept = sources["flux"][sources["flux"] >= sources["limit"]].data
    kept = kept[kept >= by_map.table["S"][0]]
    areas = AREA * np.mean(kept[:, None] >= 3.6 * gaussian_survey.SIGMA, axis=1)
    assert by_map.table["N_CUM"][0] == pytest.approx(np.sum(1 / areas), rel=1e-4)
    with pytest.raises(SensmapError, match="local limit"):
        counts(blind, coverage, curve="P10")


def test_rates_are_known_by_their_name_or_by_the_option(sources, coverage):
    rates = Table({"RATE": 2e11 * sources["flux"], "x": 2e11 * sources["flux"]})
    slope = counts(sources, coverage).parameters["slope_bright"][0]
    for options in ({"flux_column": "rate"}, {"flux_column": "x", "quantity": "rate"}):
        found = counts(rates, coverage, **options).parameters["slope_bright"][0]
        assert found == pytest.approx(slope, abs=0.003)
    with pytest.raises(SensmapError, match="check the units"):
        counts(rates, coverage, flux_column="x")


def test_sources_off_the_map_or_under_the_threshold_are_reported(sources, coverage):
    odd = sources[:300].copy()
    odd["dec"][4], odd["like"][7] = 50, 5
    with pytest.warns(UserWarning, match="left out"):
        result = counts(odd, coverage, detml_column="like", model="none")
    assert [list(rows) for rows in result.left_out.values()] == [[5], [8]]
    assert result.table.meta["NSUMMED"] == 298
    with pytest.raises(SensmapError, match=r"'like>10' takes .* with --detml"):
        counts(sources, coverage, detml_column="like", where="like>10", model="none")


def test_a_single_power_law_on_a_flat_area_is_crawfords_estimate():
    flux = 1e-14 * np.random.default_rng(3).random(400) ** (-1 / 1.5)
    result = counts(Table({"flux": flux}), Table(rows=[(-15, 2), (-9, 2)]), model="single")
    index = len(flux) / np.log(flux / flux.min()).sum()
    assert result.parameters["slope"] == pytest.approx((1 + index, index / 20), rel=5e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"curve": "TRUE"}, "true flux"),
        ({"curve": "P5"}, "no curve P5"),
        ({"model": "triple"}, "model must be"),
        ({"bin_width": 0}, "bin-width"),
        ({"min_flux": -14}, "min-flux"),
        ({"min_flux": 1.0}, "no source reaches"),
        ({"faint_bound": 1e-13}, "below the faintest"),
        ({"faint_bound": 1e-17, "response": False}, "through RESPONSE"),
        ({"limit_column": "limit"}, "goes with --curve"),
        ({"flux_column": "zero"}, "no positive flux"),
        ({"where": "flux>3e-13", "min_flux": 3e-13, "model": "broken"}, "needs 20 sources"),
    ],
)
def test_bad_options(sources, coverage, options, message):
    few = sources[:2000].copy()
    few["zero"] = 0
    with pytest.raises(SensmapError, match=message):
        counts(few, coverage, **options)


def test_no_row_rests_on_almost_no_area_but_a_small_deep_field_counts():
    rng, deep = np.random.default_rng(5), mocks.area_curve(0.1, 0)
    wide = np.interp(deep["log_flux"] - 2, deep["log_flux"], 10_000 * deep["area"])
    both = Table({"log_flux": deep["log_flux"], "area": deep["area"] + wide})
    flux = mocks.draw_fluxes(rng, 0.1, 1e-16)
    flux = np.append(flux[mocks.detect(rng, np.log10(flux), 0)[1]], 6e-16)
    for curve in (deep, both):
        first = counts(Table({"flux": flux}), curve, model="none").table[0]
        assert 0.0005 < first["AREA"] < 0.02
        assert first["N_CUM"] == pytest.approx(true_counts(first["S"]), rel=0.5)


def test_sources_below_the_limit_leave_the_bright_end_alone():
    rng, curve = np.random.default_rng(6), mocks.area_curve(0.4, 0)
    flux = mocks.draw_fluxes(rng, 0.4, 1e-16)
    flux = flux[mocks.detect(rng, np.log10(flux), 0)[1]]
    clean, stray = (
        counts(Table({"flux": np.append(flux, extra)}), curve)
        for extra in ([], np.geomspace(3e-16, 8e-16, 15))
    )
    assert at(stray, 1e-13)["FIT_N_CUM"] == pytest.approx(at(clean, 1e-13)["FIT_N_CUM"], rel=0.02)


def test_goodness_is_uniform_for_the_right_law_and_small_for_a_wrong_one():
    rng, options = np.random.default_rng(7), {"model": "single"}
    right = [exact_counts(rng, 500, law="single", **options) for _ in range(40)]
    assert stats.kstest([r.table.meta["GOFPROB"] for r in right], "uniform").pvalue > 0.01
    with pytest.warns(UserWarning, match="does not fit"):
        assert exact_counts(rng, 1200, **options).table.meta["GOFPROB"] < 1e-4


def test_a_break_is_fitted_only_where_the_data_hold_one():
    rng = np.random.default_rng(8)
    models = [exact_counts(rng, 600, law=law).table.meta["MODEL"] for law in ["single"] * 4]
    assert models.count("broken") <= 1
    assert exact_counts(rng, 600).table.meta["MODEL"] == "broken"


def test_a_shallow_survey_leaves_the_slope_below_its_limit_free():
    rng, area = np.random.default_rng(9), 60
    # Ten times fainter, the break lies at a quarter of the limit.
    true = np.append(mocks.draw_fluxes(rng, area, 1e-15) / 10, np.zeros(area * 200))
    hdus = gaussian_survey.coverage(area)
    hdus[0].header["TRIALS"] = 200
    sources = gaussian_survey.observe(rng, true)[["flux"]]
    free, rigid = (counts(sources, hdus, model=model) for model in (None, "single"))
    truth = true_counts(10 * FAINT)
    assert at(free, FAINT)["FIT_N_CUM"] == pytest.approx(truth, rel=0.08)
    assert at(rigid, FAINT)["FIT_N_CUM"] < at(free, FAINT)["FIT_N_CUM"]
    few = counts(sources[::40], gaussian_survey.coverage(area / 40))
    assert "slope_unseen" in few.parameters


@pytest.mark.filterwarnings("ignore:.* left out")
def test_the_foot_of_a_real_erosita_curve_does_not_claim_the_break(real_data):
    rows = Table.read(real_data / "erosita/MaxLikSourceList.fits.gz")
    rows = rows[(rows["ID_BAND"] == 0) & (rows["ID_INST"] == 0) & (rows["EXT"] <= 0)]
    # The list was made with ECFs of 1. The area table's header has their sum, and DET_LIKE 8.
    flux = rows["ML_FLUX"].data[rows["DET_LIKE"] > 8] / 9.17e11
    row = at(counts(Table({"flux": flux}), real_data / "erosita/AreaTable.fits.gz"), 1e-13)
    assert row["N_CUM_LO"] < row["FIT_N_CUM"] < row["N_CUM_HI"]


def test_xmm_cosmos(real_data):
    folder = real_data / "xmm-cosmos"
    result = counts(folder / "xmmcosmos-formatted-cat.dat", folder / "xmmcosmos-area.dat")
    assert at(result, 1e-14)["N_CUM"] == pytest.approx(265, abs=0.5)
    for name, published in {"slope_bright": 2.5, "slope_faint": 1.5}.items():
        value, error = result.parameters[name]
        assert value == pytest.approx(published, abs=2 * error)


def test_the_command_sums_by_hand_reports_and_keeps_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = "flux;type\n1e-16;agn\n1e-14;agn\n1e-13;agn\n1e-13;Star\n"
    (tmp_path / "c.csv").write_text(rows)
    (tmp_path / "a.txt").write_text("-15 0\n-14 0.5\n-13 2\n")
    words = "lognlogs c.csv --coverage a.txt --flux-column FLUX --where type!=star --bin-width 1"
    assert main([*words.split(), "-o", "n.ecsv", "--euclidean", "--quiet", "--plot", "n.svg"]) == 0
    printed = capsys.readouterr()
    assert printed == ("", "Warning: 1 source left out, where the area is zero: row 1\n")
    table = Table.read("n.ecsv")
    assert list(table["N_CUM"]) == [2.5, 0.5]
    assert table["DN_DS"][0] == pytest.approx(2 / (10**-13.5 - 10**-14.5))
    assert "^{1.5}" in (tmp_path / "n.svg").read_text()
    assert main(["plot", "n.ecsv", "-o", "again.svg"]) == 0

    assert main([*words.split(), "-o", "n.ecsv"]) == 1
    assert main([*words.split(), "-o", "c.csv", "--overwrite"]) == 1
    assert (tmp_path / "c.csv").read_text() == rows
