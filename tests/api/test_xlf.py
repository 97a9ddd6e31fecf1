import numpy as np
import pytest
from astropy.table import Table, vstack
from scipy.special import ndtr

from scripts.checks import population_mocks as mocks
from sensmap import LuminosityModel, SensmapError, luminosity_function
from sensmap.cli.main import main
from tests.population import gaussian_survey

pytestmark = pytest.mark.filterwarnings("ignore:.* left out, outside the model")

PLAIN = {"flux_column": "flux", "redshift_column": "z"}
MODEL_FILE = """
import sensmap
def power(log_l, z, log_norm, slope):
    return 10 ** (log_norm - slope * (log_l - 44))
model = sensmap.LuminosityModel(power, {"log_norm": (-8, -3), "slope": (0, 3)})
"""


def shifted(log_l, z, shift):
    """The true law, moved in luminosity. It is quick to fit, and shows any bias in flux."""
    return mocks.plain_ldde(log_l - shift, z, **mocks.LDDE)


SHIFT = LuminosityModel(shifted, {"shift": (-1, 1)})


def plain_sources(area, seed=0):
    rng = np.random.default_rng(seed)
    log_l, z, _, log_flux = mocks.draw_agn(rng, area)
    table = Table({"flux": 10**log_flux, "z": z, "log_l": log_l, "id": np.arange(len(z))})
    return table[mocks.detect(rng, log_flux, scatter=0)[1]], mocks.area_curve(area, scatter=0)


def pulls(table, name="PHI", share=1):
    rows = table[table["N_MODEL"] >= 8]
    truth = share * mocks.plain_ldde(rows["LOG_L"], rows["Z"], **mocks.LDDE)
    return np.log(rows[name] / truth) / np.log(rows[f"{name}_HI"] / rows[name])


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def assert_unbiased(result):
    shift, error = result.parameters["shift"]
    assert abs(shift) < 3 * error < 0.06


@pytest.mark.parametrize("model", ["ldde", "grid"])
def test_plain_sources_give_back_their_law(model):
    sources, curve = plain_sources(1)
    result = luminosity_function(sources, coverage=curve, model=model, counts="L>44,z<2", **PLAIN)
    table, meta = result.table, result.table.meta
    assert np.sum((table["Z"] == 1) & (table["LOG_L"] == 44)) == 1
    assert rms(pulls(table)) < 1.5
    assert rms(pulls(table, "PHI_BINNED")) < 1.5
    assert meta["GOFPROB"] > 0.01
    assert table["N_MODEL"].sum() == pytest.approx(len(sources), rel=0.01)
    assert meta["NSEEN1"] == pytest.approx(
        np.sum((sources["log_l"] > 44) & (sources["z"] < 2)), abs=1
    )
    log_l, z = np.linspace(44, 47, 300)[:, None], np.linspace(0.001, 2, 300)
    inner = np.trapezoid(mocks.plain_ldde(log_l, z, **mocks.LDDE) * mocks.volume(z), z)
    error = meta["NSKYHI1"] - meta["NSKY1"]
    assert meta["NSKY1"] == pytest.approx(np.trapezoid(inner, log_l[:, 0]), abs=3 * error)


def test_a_law_without_evolution_is_found_not_to_fit():
    sources, curve = plain_sources(0.3)
    model = LuminosityModel(lambda log_l, z, shift: shifted(log_l, 1, shift), SHIFT.bounds)
    with pytest.warns(UserWarning, match="does not fit"):
        result = luminosity_function(sources, coverage=curve, model=model, **PLAIN)
    assert result.table.meta["GOFPROB"] < 1e-6


def test_two_peaked_clouds_behind_an_absorber():
    samples, (log_l, _, log_nh) = mocks.draw_samples(np.random.default_rng(4), 1.5, size=40)
    options = {"coverage": mocks.area_curve(1.5), "rate_table": mocks.rate_table()}
    result = luminosity_function(samples, model=SHIFT, counts=["L>44, NH>23"], **options)
    assert_unbiased(result)
    for name, truth in {"obscured": 0.7, "thick": 0.25 / 0.7}.items():
        assert result.parameters[name][0] == pytest.approx(
            truth, abs=3 * result.parameters[name][1]
        )
    assert rms(pulls(result.table, "PHI_NH22_24", 0.45)) < 3
    meta = result.table.meta
    assert meta["NSEEN1"] == pytest.approx(
        np.sum((log_l > 44) & (log_nh > 23)), abs=3 * meta["ESEEN1"]
    )


def test_the_grid_finds_the_share_of_each_column_density():
    rng = np.random.default_rng(5)
    _, z, log_nh, log_flux = mocks.draw_agn(rng, 1, absorbed=True)
    sources = Table({"flux": 10**log_flux, "z": z, "nh": log_nh - 22})[
        mocks.detect(rng, log_flux, 0)[1]
    ]
    options = {"coverage": mocks.area_curve(1, 0), "rate_table": mocks.rate_table(), **PLAIN}
    result = luminosity_function(sources, nh_column="nh", model="grid", smoothness=0.9, **options)
    for name, share in zip(["20_22", "22_24", "24_26"], mocks.NH_SHARES, strict=True):
        assert rms(pulls(result.table, f"PHI_NH{name}", share)) < 1.7


def test_count_rates_and_a_function_of_column_density():
    def tilted(log_l, z, log_nh, shift, tilt):
        return shifted(log_l, z, shift) * (1 + tilt * (log_nh - 23) / 3) / 6

    rng = np.random.default_rng(9)
    log_l, z, _, _ = mocks.draw_agn(rng, 1)
    log_nh = rng.triangular(20, 20, 26, len(z))  # a tilt of −1
    flux = 10 ** (log_l - mocks.dimming(z, log_nh))
    seen = mocks.detect(rng, np.log10(flux), 0)[1]
    rates, curve = mocks.rate_table(), mocks.area_curve(1, 0)
    rates["RATE_PER_L"], curve["log_flux"] = 1e11 * rates["FLUX_PER_L"], curve["log_flux"] + 11
    result = luminosity_function(
        Table({"rate": 1e11 * flux, "z": z, "nh": log_nh})[seen],
        coverage=curve,
        rate_table=rates["Z", "LOG_NH", "RATE_PER_L"],
        model=LuminosityModel(tilted, {"shift": (-0.5, 0.5), "tilt": (-1, 1)}),
        **{"flux_column": "rate", "redshift_column": "z", "nh_column": "nh"},
    )
    assert_unbiased(result)
    assert result.parameters["tilt"][0] < -0.85


def test_clouds_that_reach_zero_need_the_area_factor():
    rng = np.random.default_rng(6)
    samples, _ = mocks.draw_samples(rng, 0.7, size=150, forgetful=True, absorbed=False)
    options = {"coverage": mocks.area_curve(0.7), "model": SHIFT}
    with pytest.raises(SensmapError, match=r"unbounded.*times-area"):
        luminosity_function(samples, **options)
    assert_unbiased(luminosity_function(samples, likelihood="times-area", **options))


def test_the_interim_prior_is_divided_out_of_samples_in_any_layout(tmp_path):
    sources, curve = plain_sources(0.03)
    offsets = np.array([0.0, 0.2, 0.2, 0.2])
    vectors = Table({"ID": sources["id"], "LOG_L": sources["log_l"][:, None] + offsets})
    vectors["PRIOR"] = [[1, 3, 3, 3]] * len(sources)
    sources["chain"] = [f"{number}.txt" for number in sources["id"]]
    for row in sources:
        (tmp_path / row["chain"]).write_text(
            f"logL weight\n{row['log_l']} 5\n{row['log_l'] + 0.2} 5"
        )
    sources.write(tmp_path / "c.ecsv")
    options = {"coverage": curve, "model": SHIFT, "redshift_column": "z"}
    first, second = (
        luminosity_function(tmp_path / "c.ecsv", samples=samples, **options)
        for samples in (vectors, "chain")
    )
    assert first.table.meta["LOGLIKE"] == pytest.approx(second.table.meta["LOGLIKE"])
    assert first.table.meta["NSAMPLED"] == len(sources)
    with pytest.raises(SensmapError, match="also an input"):
        second.write(tmp_path / "c.ecsv", overwrite=True)


def test_photometric_and_missing_redshifts_and_missing_spectra_stay_in():
    sources, curve = plain_sources(0.8, seed=2)
    photometric, grid = sources[::3], np.linspace(0, 8, 161)
    guesses = np.random.default_rng(0).normal(photometric["z"], 0.3)
    photoz = Table({"key": photometric["id"], "z": [grid] * len(guesses)})
    photoz["pdf"] = np.exp(-0.5 * ((grid - guesses[:, None]) / 0.3) ** 2)
    sources.rename_column("id", "key")
    sources["z"][::3], sources["z"][1::6], sources["flux"][2::30] = np.nan, -1, np.nan
    options = {"coverage": curve, "photoz": photoz, "id_column": "key", **PLAIN}
    result = luminosity_function(sources, model=SHIFT, **options)
    assert_unbiased(result)
    meta = result.table.meta
    assert (meta["NNOZ"], meta["NNOSPEC"]) == (len(sources[1::6]), len(sources[2::30]))
    assert meta["NFITTED"] >= len(sources) - 2
    with pytest.raises(SensmapError, match="so narrow"):
        luminosity_function(sources, redshift_range=(1, 2), **options)


def test_plain_fluxes_go_through_the_response():
    rng = np.random.default_rng(7)
    _, z, _, log_flux = mocks.draw_agn(rng, 3, faintest=-16.5)
    sources = gaussian_survey.observe(rng, 10**log_flux)
    sources["z"] = z[sources["index"]]
    options = {"coverage": gaussian_survey.coverage(3), "model": SHIFT, **PLAIN}
    folded, exact = (luminosity_function(sources, response=r, **options) for r in (True, False))
    assert [r.table.meta["SELECTN"] for r in (folded, exact)] == ["RESPONSE", "AREA_PROB"]
    assert_unbiased(folded)
    assert exact.parameters["shift"][0] > folded.parameters["shift"][0] + 0.02


@pytest.mark.parametrize("response", [True, False])
def test_samples_go_with_the_true_flux_area(response):
    rng, sigma = np.random.default_rng(8), gaussian_survey.SIGMA
    log_l, z, _, log_flux = mocks.draw_agn(rng, 1)
    chance = ndtr((10 ** log_flux[:, None] - 3 * sigma) / sigma).mean(axis=1) - ndtr(-3)
    samples = Table({"ID": np.arange(len(z)), "LOG_L": log_l, "Z": z})[rng.random(len(z)) < chance]
    options = {"coverage": gaussian_survey.coverage(1), "model": SHIFT, "response": response}
    result = luminosity_function(samples, **options)
    assert result.table.meta["SELECTN"] == "AREA_TRUE"
    assert_unbiased(result)


@pytest.mark.filterwarnings("ignore:the model does not fit")
def test_the_photon_index_and_the_cosmology_set_the_luminosity():
    from astropy.cosmology import FlatLambdaCDM

    distance = FlatLambdaCDM(70, 0.3).luminosity_distance(3).to_value("cm")
    flux = 1e45 / (4 * np.pi * distance**2 * 4**0.5) * np.repeat([0.99, 1.01], [5, 7])
    options = {"photon_index": 2.5, "cosmology": "70,0.3", "counts": "L>45", "model": SHIFT}
    sources = Table({"flux": flux, "z": [3] * 12})
    result = luminosity_function(sources, coverage=mocks.area_curve(0.1), **options, **PLAIN)
    assert result.table.meta["NSEEN1"] == pytest.approx(7)


def test_the_evidence_prefers_the_law_that_made_the_sources():
    def unevolving(log_l, z, shift):
        return mocks.plain_ldde(log_l - shift, 1, **mocks.LDDE)

    sources, curve = plain_sources(0.1)
    options = {"coverage": curve, "posterior": True, "live_points": 64, "seed": 3, **PLAIN}
    options |= {"luminosity_range": (42, 46), "redshift_range": (0.01, 2)}
    right, wrong = (
        luminosity_function(sources, model=model, **options)
        for model in (SHIFT, LuminosityModel(unevolving, SHIFT.bounds))
    )
    meta, error = right.table.meta, right.parameters["shift"][1]
    laplace = meta["LOGLIKE"] + np.log(np.sqrt(2 * np.pi) * error / 2)
    assert meta["LOGZ"] == pytest.approx(laplace, abs=3 * meta["LOGZERR"])
    assert meta["LOGZ"] > wrong.table.meta["LOGZ"] + 3
    assert np.std(right.samples["shift"]) == pytest.approx(error)


def test_xmm_cosmos_agrees_with_vmax(real_data):
    catalogue = real_data / "xmm-cosmos/xmmcosmos-formatted-cat.dat"
    curve = real_data / "xmm-cosmos/xmmcosmos-area.dat"
    options = {"flux_column": "flux", "redshift_column": "redshift"}
    table = luminosity_function(catalogue, coverage=curve, **options).table
    flux, z = np.loadtxt(catalogue, usecols=(1, 3), unpack=True)
    ratios, differences = mocks.against_vmax(table, np.log10(flux), z, np.loadtxt(curve))
    assert len(ratios) > 15
    assert rms(differences) < 1.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "lade"}, "model must be"),
        ({"model": "absent.py"}, "FileNotFoundError"),
        ({"model": LuminosityModel(lambda log_l, z, a: a, {"a": (-1, 1)})}, "negative"),
        ({"model": LuminosityModel(lambda log_l, z: 1, {"a": (0, 1)})}, "TypeError"),
        ({"model": "grid", "posterior": True}, "parametric"),
        ({"smoothness": 2}, "for the grid"),
        ({"counts": "L=44"}, "give bounds"),
        ({"counts": "NH>24"}, "no source has a column"),
        ({"cosmology": "Planck99"}, "cosmology must be"),
        ({"redshift_column": None}, "no source has a redshift"),
        ({"likelihood": "times-area"}, "for samples"),
        ({"luminosity_range": (1e42, 1e46)}, "luminosity-range"),
        ({"luminosity_range": (48, 49)}, "no source can be fitted"),
        ({"quantity": "rate"}, "rate table"),
        ({"rate_table": mocks.rate_table(), "redshift_range": (0, 9)}, "ends at z = 8"),
        ({"rate_table": mocks.rate_table()[1:]}, "one row for each pair"),
        ({"rate_table": mocks.rate_table(), "photon_index": 2}, "not both"),
        ({"samples": Table({"ID": ["x"], "LOG_L": [44]})}, "none of its identifiers"),
        ({"nh_column": "log_l"}, "as its log"),
    ],
)
def test_bad_options(options, message, small):
    with pytest.raises(SensmapError, match=message):
        luminosity_function(small[0], coverage=small[1], **PLAIN | options)


@pytest.fixture(scope="module")
def small():
    return plain_sources(0.05)


def test_the_command_with_a_model_file(tmp_path, monkeypatch, capsys, small):
    monkeypatch.chdir(tmp_path)
    small[0].write("c.csv")
    small[1].write("a.csv")
    (tmp_path / "mine.py").write_text(MODEL_FILE)
    words = "xlf c.csv --coverage a.csv --flux-column flux --redshift-column z --model mine.py"
    assert main([*words.split(), "--min-flux", "3e-15", "-o", "x.fits", "--count", "z>1"]) == 0
    assert "slope" in capsys.readouterr().out
    table = Table.read("x.fits")
    assert (table.meta["MODEL"], table.meta["COSMOLOG"], table.meta["GAMMA"]) == (
        "power",
        "Planck18",
        1.7,
    )
    assert table.meta["NSEEN1"] == pytest.approx(
        np.sum(small[0]["z"][small[0]["flux"] > 3e-15] > 1)
    )
    [row] = table[(table["Z"] == 1) & (table["LOG_L"] == 44)]
    assert row["PHI"] == pytest.approx(10 ** table.meta["VAL1"])
    assert main(["plot", "x.fits", "-o", "x.svg"]) == 0
    assert "model at 1.5" in (tmp_path / "x.svg").read_text()


def test_sources_that_are_alike_count_as_many_as_they_are():
    sources, curve = plain_sources(0.3)
    sources["z"][:20], sources["flux"][10:30] = np.nan, np.nan
    alike = vstack([sources, sources[:40], sources[:15]])
    apart = alike.copy()
    apart["flux"] *= 1 + 1e-9 * np.arange(len(apart))
    apart["z"] *= 1 + 1e-9 * np.arange(len(apart))
    first, second = (
        luminosity_function(table, coverage=curve, model=SHIFT, counts="L>44,z>1", **PLAIN)
        for table in (alike, apart)
    )
    assert first.table["N_SOURCES"].sum() == pytest.approx(first.table.meta["NFITTED"])
    assert first.table.meta["NFITTED"] > len(sources) + 40
    assert first.parameters["shift"] == pytest.approx(second.parameters["shift"], abs=1e-4)
    for key in ("NSEEN1", "ESEEN1"):
        assert first.table.meta[key] == pytest.approx(second.table.meta[key], rel=1e-3)
