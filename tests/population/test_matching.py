"""Catalogues against the tutorial's survey, whose true counts are known."""

import shutil

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table, vstack

import sensmap
from scripts.checks import false_refusals as mocks
from sensmap import SensmapError
from sensmap.catalogues.reading import read_catalogue
from sensmap.cli.main import main
from sensmap.coverage.reading import read_coverage
from sensmap.population.matching import MatchOptions, match_catalogue
from sensmap.population.report import Report
from sensmap.skies.example_catalogue import true_counts

pytestmark = pytest.mark.filterwarnings("ignore:.*left out")
PART = "fk5;box(150.0,2.17,0.35d,1.0d,0)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, example):
    folder = tmp_path_factory.mktemp("matching")
    shutil.copytree(example, folder / "demo")
    (folder / "part.reg").write_text(PART)
    manifest = folder / "demo/manifest.csv"
    sensmap.survey_coverage(manifest, folder / "whole", threads=1)
    sensmap.survey_coverage(manifest, folder / "part", include=folder / "part.reg", threads=1)
    return folder


@pytest.fixture(scope="module")
def whole(folder):
    return mocks.held_in_memory(read_coverage(folder / "whole"))


@pytest.fixture
def sources(folder):
    return Table.read(folder / "demo/catalogue.fits")


def counts(sources, coverage, **options):
    return sensmap.lognlogs(sources, coverage=coverage, **{"flux_column": "FLUX"} | options)


def above(result, column="FIT_N_CUM"):
    return np.interp(5e-15, result.table["S"], result.table[column])


def test_a_surveys_footprint_cuts_the_catalogue(folder, sources):
    result = counts(sources, folder / "part")
    assert above(result) == pytest.approx(true_counts().above(5e-15), rel=0.15)
    outside = np.flatnonzero(abs(sources["RA"] - 150) * np.cos(np.radians(2.17)) > 0.175) + 1
    assert list(result.left_out["where the map has no limit"]) == list(outside)


def test_the_footprint_survives_every_way_of_keeping_a_survey(folder, sources, tmp_path):
    def inside(coverage):
        return read_coverage(coverage).footprint.holds(sources["RA"].data, sources["DEC"].data)

    expected = inside(folder / "part")
    shutil.copy(folder / "part/coverage.fits", tmp_path / "alone.fits")
    sensmap.sky_coverage(folder / "part").write(tmp_path / "curves.fits")
    # Format 1 has its masks in inputs.json alone.
    old = shutil.copytree(folder / "part", tmp_path / "old")
    with fits.open(old / "coverage.fits", "update") as hdus:
        del hdus["FOOTPRINT"]
    for kept in ("alone.fits", "curves.fits", "old"):
        np.testing.assert_array_equal(inside(tmp_path / kept), expected)

    (old / "inputs.json").unlink()
    assert np.mean(inside(old) == expected) > 0.98
    shutil.rmtree(old / "mosaics")
    with fits.open(old / "coverage.fits", "update") as hdus:
        del hdus["OVERVIEW_MEAN"]
    with pytest.raises(SensmapError, match="footprint is not known"):
        counts(sources, old)


def test_a_flux_condition_is_a_cut_of_the_selection(sources, whole):
    expected = counts(sources, whole, min_flux=2e-15)
    assert above(expected) == pytest.approx(true_counts().above(5e-15), rel=0.15)
    sources["LOG_FLUX"], sources["SI"] = np.log10(sources["FLUX"].data), sources["FLUX"].to("W/m2")
    for name, bound in {"FLUX": 2e-15, "LOG_FLUX": np.log10(2e-15), "SI": 2e-18}.items():
        result = counts(sources, whole, flux_column=name, where=f"{name}>{bound}")
        assert result.table.meta["MINFLUX"] == pytest.approx(2e-15, abs=0)
        assert above(result) == pytest.approx(above(expected), rel=1e-3)


@pytest.mark.parametrize(
    ("condition", "remedy"),
    [
        ("RA>150", "--include"),
        ("OFFAXIS<10", "--include"),
        ("DET_ML>10", "--detml"),
        ("FLUX<5e-14", "lower bound on the flux column"),
        ("FLUX_TRUE>2e-15", "lower bound on the flux column"),
        ("strength>3", "lower bound on the flux column|--detml"),
    ],
)
def test_other_cuts_of_the_selection_are_refused(sources, whole, condition, remedy):
    sources["strength"], sources["OFFAXIS"] = np.sqrt(sources["DET_ML"]), sources["ID"] % 15
    with pytest.raises(SensmapError, match=f"takes .* nothing from the coverage; .*({remedy})"):
        counts(sources, whole, where=condition)


def test_harmless_cuts_and_classes_pass(folder, sources, whole):
    sources["Z"] = sources["Z"].filled(1)
    plain = above(counts(sources, whole, model="none"), "N_CUM")
    same = counts(sources, whole, model="none", where=["DET_ML>=6", "RA>140", "FLUX>0"])
    assert above(same, "N_CUM") == plain
    near, far = (counts(sources, whole, model="none", where=w) for w in ("Z<1.5", "Z>=1.5"))
    assert above(near, "N_CUM") + above(far, "N_CUM") == pytest.approx(plain)
    # The cut and the region are the same sky.
    counts(sources, folder / "part", model="none", where="RA<150.175")


def test_a_redshift_condition_narrows_the_luminosity_function(sources, whole):
    sources["Z"] = sources["Z"].filled(1)
    model = sensmap.LuminosityModel(
        lambda log_l, z, log_norm: 10 ** (log_norm - 1.2 * (log_l - 44)) + 0 * z,
        {"log_norm": (-9, -2)},
    )

    def fit(table, **options):
        options |= {"flux_column": "FLUX", "redshift_column": "Z", "model": model}
        options |= {"response": False, "min_flux": 2e-15}
        with pytest.warns(UserWarning):  # So plain a model fits badly.
            return sensmap.luminosity_function(table, coverage=whole, **options)

    cut, narrow = fit(sources, where="Z<1.4995"), fit(sources, redshift_range=(0.001, 1.4995))
    assert cut.parameters["log_norm"][0] == pytest.approx(
        narrow.parameters["log_norm"][0], abs=2e-3
    )
    sources["Z"][:9], sources["LOG_LX"] = -1, sources["ID"] % 4 + 42
    options = {"coverage": whole, "flux_column": "FLUX", "redshift_column": "Z"}
    for condition, cause in {"Z>0": "takes 9 .* no redshift", "LOG_LX>43": "luminosity-r"}.items():
        with pytest.raises(SensmapError, match=cause):
            sensmap.luminosity_function(sources, where=condition, **options)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("the eastern 30% missing", "has no sources"),
        ("every row twice", r"\d+ of its \d+ rows repeat"),
        ("15% detected again", "rows repeat"),
        ("fluxes x 1.5", "imply limits 1.[456] times"),
        ("fluxes / 1.5", "imply limits 0.[67]"),
        ("fluxes x 2, no DET_ML", "lacks the faint sources"),
        ("fluxes / 2, no DET_ML", "too faint"),
        ("cut at DET_ML 10", "starts at DET_ML 10"),
        ("its faintest fifth cut", "lacks the faint sources"),
    ],
)
def test_mismatches_are_refused_by_their_cause(sources, whole, fault, cause):
    with pytest.raises(SensmapError, match=cause):
        counts(mocks.FAULTS[fault](np.random.default_rng(1), sources), whole)


def test_any_one_pointing_too_few_or_alone_is_refused(sources, whole):
    for name in np.unique(sources["OBS_ID"]):
        for rows in (sources["OBS_ID"] == name, sources["OBS_ID"] != name):
            assert "has no sources" in mocks.verdict(sources[rows], whole)


def test_repeats_are_known_without_positions_and_rounding_is_not_taken_for_them(sources, whole):
    fluxes = sources[["FLUX"]]
    assert "repeat" in mocks.verdict(vstack([fluxes, fluxes]), whole)
    for digits in (0, 1, 2):
        rounded = Table({"FLUX": [float(f"{flux:.{digits}e}") for flux in fluxes["FLUX"]]})
        assert mocks.verdict(rounded, whole) is None


def test_a_column_of_another_band_is_refused(sources, whole):
    sources["EP_4_FLUX"] = sources["EP_8_FLUX"] = sources["FLUX"]
    counts(sources, whole, flux_column="EP_4_FLUX", model="none")
    with pytest.raises(SensmapError, match=r"0\.2-12 keV, but the coverage for 2-4\.5 keV"):
        counts(sources, whole, flux_column="EP_8_FLUX")


def test_one_option_overrides_and_the_output_says_so(folder, sources, tmp_path, capsys):
    vstack([sources, sources]).write(tmp_path / "twice.fits")
    words = ["lognlogs", str(tmp_path / "twice.fits"), "--coverage", str(folder / "whole")]
    words += ["--flux-column", "FLUX", "--model", "none", "-o", str(tmp_path / "n.ecsv")]
    assert main(words) == 1 and not (tmp_path / "n.ecsv").exists()
    assert main([*words, "--allow-mismatch", "--quiet"]) == 0
    assert "Warning: the catalogue does not match" in capsys.readouterr().err
    assert Table.read(tmp_path / "n.ecsv").meta["MISMATCH"]


@pytest.mark.parametrize("sky", mocks.SKIES)
def test_matching_mocks_pass(whole, sky):
    rng = np.random.default_rng(7)
    tables = [mocks.mock_catalogue(rng, whole, size, sky) for size in (600, 2000, 6000)]
    assert [mocks.verdict(table, whole) for table in tables] == [None] * 3


def test_sources_without_fluxes_are_tested_by_position_alone(sources, whole):
    def match(table):
        return match_catalogue(read_catalogue(table), whole, Report(), MatchOptions(None))

    assert len(match(sources).sources) == np.sum(sources["EXT"] == 0)
    assert len(match(sources[["ID"]]).sources) == len(sources)
    with pytest.raises(SensmapError, match="has no sources"):
        match(sources[sources["RA"] > 150.2])
