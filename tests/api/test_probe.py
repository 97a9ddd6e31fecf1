from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Column, Table
from astropy.wcs import WCS

import sensmap
from scripts.checks.eddington_coverage import EPIC, covered, simulate, synthetic_map
from sensmap.api.survey import SurveyCoverage
from sensmap.cli.main import main
from sensmap.sky.frames import pixel_to_radec
from tests.small_field import assert_valid_fits, contents, write_field
from tests.survey import fields

PIXELS = np.array([(12, 30), (40, 5), (5, 5), (12, 30)])
BRIGHTNESS = np.array([0.3, 1.05, 1.5, 40])


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    background, exposure, mask = write_field(folder)
    result = sensmap.sensitivity_map(background, exposure=exposure, mask=mask, percentiles=[10])
    result.write(folder / "map.fits")
    return result


@pytest.fixture(scope="module")
def map_file(result):
    return str(next(iter(result.setup.files)).parent / "map.fits")


@pytest.fixture
def sources(result):
    x, y = PIXELS.T
    table = Table(pixel_to_radec(result.wcs, x + 0.45, y - 0.45), names=("ra", "dec"))
    table["flux"], table["det_ml"] = BRIGHTNESS * result.flux["MEAN"][y, x], [6, 6.5, 12, 900]
    return table


@pytest.fixture
def command(map_file, sources, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources.write("sources.csv")
    return lambda *words: main(["probe", map_file, "sources.csv", "-o", "out.fits", *words])


def test_every_pixel_has_the_limits_of_the_map(result, map_file):
    y, x = np.mgrid[-2:50, -2:50].reshape(2, -1)
    probed = sensmap.probe(map_file, Table(pixel_to_radec(result.wcs, x, y), names=("RA", "DEC")))
    with fits.open(map_file) as hdus:
        for name in ("COUNTS_MEAN", "RATE_P10", "FLUX_MEAN", "FLUX_P10"):
            expected = np.pad(hdus[name].data, 2, constant_values=np.nan).ravel()
            np.testing.assert_allclose(probed.table[name], expected, rtol=1e-6)
    np.testing.assert_array_equal(probed.table["ON_FIELD"], np.isfinite(expected))
    assert np.nanmax(probed.table["AREA_DEEPER"]) == pytest.approx(result.area_deg2, rel=1e-3)
    assert "S_FIT" not in probed.table.colnames
    assert len(probed.plot().axes[0].lines) == 2


def test_cuts_flags_and_areas(result, sources):
    sources.add_row([330.0, -2.0, 1e-14, 20])  # The antipode, which a projection may fold back.
    table = sensmap.probe(result, sources).table
    assert table["ON_FIELD"].tolist() == [True, True, True, True, False]
    assert table["BELOW_LIMIT"].tolist() == [True, False, False, False, False]
    assert table["ABOVE_MEAN"].tolist() == [False, True, True, True, False]
    assert table["ABOVE_P10"].tolist() == [False, False, True, True, False]
    assert np.isnan([table[name][4] for name in ("P_PASS", "S_TRUE", "S_PASS", "AREA_PROB")]).all()
    pixel_area = result.area_deg2 / np.count_nonzero(result.n_images)
    counted = [np.sum(result.flux["P10"] <= flux) * pixel_area for flux in sources["flux"][:4]]
    np.testing.assert_allclose(table["AREA_P10"][:4], counted, atol=0.004 * result.area_deg2)
    assert sources.colnames == ["ra", "dec", "flux", "det_ml"]


@pytest.mark.parametrize("faint_bound", [None, 1e-19])
def test_a_row_agrees_with_its_position(result, sources, faint_bound):
    prior = {"slope": 1.8, "faint_bound": faint_bound}
    for row in sensmap.probe(result, sources, **prior).table[1:]:
        here = sensmap.probe_position(result, row["ra"], row["dec"], **prior)
        assert row["P_PASS"] == pytest.approx(here.pass_probability(row["flux"]), abs=0.005)
        assert row["P_DETECT"] == pytest.approx(here.detection_probability(row["flux"]), abs=0.005)
        for name, posterior in [
            ("S_TRUE", here.true_given_fitted(row["flux"])),
            ("S_DETML", here.fitted_given_detml(row["det_ml"])),
            ("S_PASS", here.fitted_given_pass()),
        ]:
            low, high = posterior.interval()
            own = [row[f"{name}_LO"], row[name], row[f"{name}_HI"]]
            np.testing.assert_allclose(own, [low, posterior.median, high], atol=0.02 * (high - low))


@pytest.mark.parametrize(("cameras", "slope"), [(["pn"], 2.3), (EPIC, 1.7)])
def test_corrected_fluxes_cover_the_truth(cameras, slope):
    result = synthetic_map(cameras, size=100)
    bound = 0.2 * np.nanmin(result.flux["MEAN"])
    prior = sensmap.Prior.power_law(slope, faint_bound=bound, above=(bound, 1))
    catalogue = simulate(result, prior, pixels=40, sources=600, seed=7)
    probed = sensmap.probe(result, catalogue, prior=prior).table
    assert covered(probed).mean() == pytest.approx(0.68, abs=0.04)
    assert covered(probed, "S_DETML", "FLUX").mean() == pytest.approx(0.68, abs=0.06)
    assert np.mean(probed["FLUX"] > probed["FLUX_TRUE"]) > 0.58
    assert np.mean(probed["S_TRUE"] > probed["FLUX_TRUE"]) == pytest.approx(0.5, abs=0.04)
    assert probed["BELOW_LIMIT"].mean() < 0.003

    low, high, drawn = 4 * bound, 10 * bound, 40 * 600 / result.area_deg2
    expected = sensmap.expected_detections(result, prior, low, high)
    for name, number in [("FLUX", expected.catalogue), ("FLUX_TRUE", expected.true)]:
        within = np.sum((catalogue[name] > low) & (catalogue[name] < high))
        assert within == pytest.approx(number * drawn, rel=0.08)


def test_the_papers_expected_number(result):
    prior = sensmap.Prior.power_law(2, faint_bound=1e-17, above=(1e-15, 1000))
    expected = sensmap.expected_detections(result, prior)
    # The pass probability is nearly a step at each pixel's MEAN limit.
    steps = result.area_deg2 * np.nanmean(1000 * 1e-15 / result.flux["MEAN"].astype(float))
    assert expected.fitted == pytest.approx(steps, rel=0.02)
    assert expected.catalogue == pytest.approx(expected.true, rel=0.01)


def test_the_command_and_its_picture(command, capsys):
    words = "--percentile 2.3 --completeness 90 --slope 1.6 --faint-bound 2e-16 --threads 1"
    words += " --number-above 1e-15 1e5 --expected 1e-13 inf --plot out.png"
    assert command(*words.split()) == 0
    summary = capsys.readouterr().out
    assert "1 of 4 lie well below" in summary and "90% of sources fitted at this flux" in summary
    table = Table.read("out.fits")
    assert {"FLUX_C90", "ABOVE_P2_3", "AREA_TRUE"} < set(table.colnames)
    assert (table.meta["FAINT"], table.meta["PRIOR"]) == (2e-16, "dN/dS = S^-1.6")
    assert table.meta["NCAT1"] == pytest.approx(1e5 * 100**-0.6 * table["AREA_MEAN"][3], rel=0.02)
    assert table["S_TRUE"].unit == "erg cm-2 s-1" and Path("out.png").exists()
    assert_valid_fits("out.fits")


@pytest.mark.parametrize("suffix", ["csv", "ecsv"])
def test_an_output_can_be_drawn_and_probed_again(result, sources, tmp_path, suffix):
    sources.add_row([1.0, 2.0, np.nan, np.nan])
    first = sensmap.probe(result, sources)
    first.write(path := tmp_path / f"probed.{suffix}")
    assert [len(line.get_xdata()) for line in sensmap.plot_file(path).axes[0].lines] == [3, 1, 2]
    again = sensmap.probe(result, path).table
    np.testing.assert_allclose(again["S_TRUE"], first.table["S_TRUE"], rtol=1e-5)
    assert "S_TRUE_IN" in again.colnames


def test_a_tabulated_prior(command, result, sources):
    Path("counts.txt").write_text("log_S N(>S)\n-15 1000\n-14 100\n-13 10\n")
    assert command("--prior", "counts.txt", "--expected", "0", "1", "--quiet") == 0
    law = sensmap.probe(result, sources, number_above=(1e-14, 100), expected=[(0, 1)]).table
    table = Table.read("out.fits", mask_invalid=False)
    np.testing.assert_allclose(table["S_TRUE"], law["S_TRUE"], rtol=1e-3)
    assert table.meta["NCAT1"] == pytest.approx(law.meta["NCAT1"], rel=1e-3)


def test_a_fitted_lognlogs_is_a_prior(result, sources):
    fluxes = 5e-15 * (1 + np.random.default_rng(0).pareto(1.0, 2000))
    options = {"flux_column": "FLUX", "model": "single", "min_flux": 5e-15}
    counts = sensmap.lognlogs(Table({"FLUX": fluxes}), coverage=result, **options)
    tabulated = sensmap.probe(result, sources, prior=counts.table, expected=[(5e-15, 1)]).table
    law = sensmap.probe(result, sources, slope=counts.parameters["slope"][0]).table
    np.testing.assert_allclose(tabulated["S_TRUE"], law["S_TRUE"], rtol=0.01)
    assert tabulated.meta["NCAT1"] == pytest.approx(2000, rel=0.02)


def test_every_kind_of_amplitude_gives_the_same_flux(command, result, sources):
    x, y = PIXELS.T
    flux, on_chip = sources["flux"].data, sensmap.probe(result, sources).table["ON_CHIP"].data
    assert on_chip.min() < 0.95
    rate, counts = BRIGHTNESS * result.rate["MEAN"][y, x], BRIGHTNESS * result.counts["MEAN"][y, x]
    for name, values, options in [
        ("Rate", rate, {}),
        ("COUNTS", counts, {}),
        ("ML_CTS", counts, {}),
        ("SCTS", counts * on_chip, {}),
        ("lgF", np.log10(flux), {"flux_column": "lgf"}),
        ("FLUX", Table([flux * 1e-3], units=["W m-2"])["col0"], {}),
    ]:
        table = sources["ra", "dec"]
        table[name] = values
        np.testing.assert_allclose(
            sensmap.probe(result, table, **options).table["S_FIT"], flux, 1e-4
        )
    sources["x"], sources["y"] = rate, [7, 8, 9, 10]
    sources.write("sources.csv", overwrite=True)
    assert command("--flux-column", "x", "--quantity", "rate", "--detml-column", "y") == 0
    np.testing.assert_allclose(Table.read("out.fits")["S_FIT"], flux, rtol=1e-4)
    assert Table.read("out.fits")["DETML_USED"].tolist() == [7, 8, 9, 10]


def test_a_pipeline_summary_list_goes_through(real_data, tmp_path):
    path = real_data / "emldetect" / "P0945010131EPX000OBSMLI0000.fits"
    listed = fits.getdata(path, "SRCLIST")
    ra, dec = np.median(listed["RA"]), np.median(listed["DEC"])
    field = sensmap.synthetic_pointing(camera="MOS2", band=3, ra=ra, dec=dec, size=200)
    result = sensmap.sensitivity_map(field.background, exposure=field.exposure)
    sensmap.probe(result, path).write(tmp_path / "out.fits")
    assert_valid_fits(tmp_path / "out.fits")
    table = fits.getdata(tmp_path / "out.fits")
    known = table[np.isfinite(table["S_FIT"])]
    assert len(table) == len(listed) and len(known) > 10
    np.testing.assert_allclose(known["S_FIT"] * result.rate_per_flux, known["M2_3"], rtol=1e-5)


def test_a_map_in_counts_without_sky_coordinates():
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.cdelt = ["DETX", "DETY"], [80, 80]
    background = np.outer(np.ones(20), np.linspace(0.02, 0.2, 30))
    result = sensmap.sensitivity_map((background, wcs), psf="king:6,1.6")
    sources = Table({"X_IMA": [1, 30, 31], "Y_IMA": [1, 20, 1], "SCTS": [20] * 3, "RATE": [1] * 3})
    table = sensmap.probe(result, sources).table
    expected = [result.counts["MEAN"][0, 0], result.counts["MEAN"][19, 29], np.nan]
    np.testing.assert_allclose(table["COUNTS_MEAN"], expected, rtol=1e-6)
    assert table["S_FIT"].unit == "count" and table["S_FIT"][0] > 30
    with pytest.raises(sensmap.SensmapError, match="needs X_IMA"):
        sensmap.probe(result, Table({"RA": [1], "DEC": [1]}))
    with pytest.raises(sensmap.SensmapError, match="RATE is a rate, which the map does not have"):
        sensmap.probe(result, sources, flux_column="RATE")


def test_a_map_that_this_version_would_not_make_is_refused(map_file, sources, tmp_path):
    with fits.open(map_file) as hdus:
        hdus["FLUX_MEAN"].data = hdus["FLUX_MEAN"].data * 1.1
        hdus.writeto(tmp_path / "other.fits")
    with pytest.raises(sensmap.SensmapError, match="make it again"):
        sensmap.probe(tmp_path / "other.fits", sources)


def test_excluded_regions_and_changed_inputs(sources, tmp_path):
    background, exposure, _ = write_field(tmp_path)
    (region := tmp_path / "out.reg").write_text("image\ncircle(13,31,2)\n")
    path = tmp_path / "map.fits"
    sensmap.sensitivity_map(background, exposure=exposure, exclude=region).write(path)
    probed = sensmap.probe(path, sources)
    assert probed.table["ON_FIELD"].tolist() == [False, True, True, False]
    with pytest.raises(sensmap.SensmapError, match="also an input"):
        probed.write(exposure, overwrite=True)
    fits.setval(exposure, "OBJECT", value="another")
    with pytest.raises(sensmap.SensmapError, match="has changed"):
        sensmap.probe(path, sources)
    with pytest.raises(sensmap.SensmapError, match="box method"):
        sensmap.probe(sensmap.sensitivity_map(background, method="box"), sources)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--flux-column det_ml", "times the limit"),
        ("--flux-column missing", "no column missing"),
        ("--quantity rate", "give that too"),
        ("--slope -2.5", "from 0 to 6"),
        ("--faint-bound 0", "positive flux"),
        ("--faint-bound 1", "brighter than every limit"),
        ("--slope 2 --prior sources.csv", "give them or a prior"),
        ("--prior sources.csv", "a prior needs the columns"),
        ("--expected 1e-15 1e-14", "needs number-above"),
        ("--number-above 1e-14 100 --expected 2 1", "low then high"),
        ("--number-above 100 1e-14", "S, then N"),
        ("--percentile 100", "per cent"),
        ("-o sources.csv --overwrite", "also an input"),
        ("-o out.txt", "must end in"),
    ],
)
def test_bad_input_leaves_nothing(command, capsys, tmp_path, words, cause):
    before = contents(tmp_path)
    assert command(*words.split(), "--quiet") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and contents(tmp_path) == before


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"RATE": [1e-3, 1e-2], "N_CUM": [9, 1]}, "must go by the map's flux"),
        ({"S": [0.1, 1.0], "N_CUM": [9, 1]}, "check the units"),
    ],
)
def test_a_prior_in_other_units_is_refused(result, sources, columns, cause):
    with pytest.raises(sensmap.SensmapError, match=cause):
        sensmap.probe(result, sources, prior=Table(columns))


@pytest.mark.parametrize(
    ("overlap", "ecf"), [("deepest", 2), ("any", 2), ("joint", 2), ("joint", "")]
)
def test_a_survey_follows_its_overlap_rule(tmp_path, monkeypatch, overlap, ecf):
    monkeypatch.setattr(SurveyCoverage, "plot", lambda self: None)
    monkeypatch.setattr("sensmap.api.survey.save_figure", lambda _, path: path.touch())
    rows = [row | {"ecf": ecf and row["ecf"]} for row in fields.write_pair(tmp_path)]
    survey = fields.run(tmp_path, rows, overlap=overlap, completeness=[90])
    quantity = "FLUX" if ecf else "RATE"
    maps = [fields.map_of(tmp_path, row, completeness=[90]) for row in rows]
    y, x = np.mgrid[-2:100:3, 0:64:3].reshape(2, -1)
    sources = Table(maps[0].wcs.wcs_pix2world(x, y, 0), names=("RA", "DEC"))
    alone = {
        name: np.array(
            [
                fields.sample((m.flux or m.rate)[name], m.wcs, sources["RA"], sources["DEC"])
                for m in maps
            ]
        )
        for name in ("MEAN", "C90")
    }
    covering = np.isfinite(alone["MEAN"]).sum(axis=0)
    sources[quantity] = sensmap.probe(survey.folder, sources).table[f"{quantity}_C90"]
    probed = sensmap.probe(survey, sources)
    table = probed.table
    np.testing.assert_array_equal(table["ON_FIELD"], covering > 0)
    assert set(table["POINTING"][covering == 1]) == {"a", "b"}
    for name, gains in [("MEAN", overlap == "joint"), ("C90", overlap != "deepest")]:
        ratio = table[f"{quantity}_{name}"].data / np.fmin.reduce(alone[name])
        np.testing.assert_allclose(ratio[covering == 1], 1, atol=0.01)
        assert np.median(ratio[covering == 2]) == pytest.approx(
            0.8 if gains else 1, 0.15 * gains + 1e-3
        )
    # At its own C90 limit a source is detected nine times in ten, however the overlap counts.
    np.testing.assert_allclose(table["P_DETECT"][covering > 0], 0.9, atol=0.005)
    middle = table[covering == 2][0]
    here = sensmap.probe_position(survey, middle["RA"], middle["DEC"])
    assert here.detection_probability(middle["S_FIT"]) == pytest.approx(middle["P_DETECT"], 0.01)
    for own in (tmp_path / rows[0]["exposure"], survey.folder / "coverage.fits"):
        with pytest.raises(sensmap.SensmapError, match="also an input"):
            probed.write(own, overwrite=True)


@pytest.mark.parametrize("factor", [1, 1.3])
def test_the_ratio_of_amplitudes_to_likelihoods_shows_a_wrong_map(result, factor):
    """A source at its MEAN limit has, by definition, the threshold's DET_ML."""
    y, x = (axis[::20] for axis in np.nonzero(result.flux["MEAN"] > 0))
    table = Table(pixel_to_radec(result.wcs, x, y), names=("RA", "DEC"))
    table["FLUX"], table["DET_ML"] = factor * result.flux["MEAN"][y, x], 6.0
    table["EXT"] = 9.0 * (np.arange(len(x)) < 5)
    probed = sensmap.probe(result, table)
    assert probed.table.meta["RATIO"] == pytest.approx(factor, rel=0.03)
    assert np.isnan(probed.table["S_RATIO"]).tolist() == (table["EXT"] > 0).tolist()
    assert ("check PSF" in probed.summary()) == (factor != 1)
    geometry = result.setup.observation.field.images[0].geometry
    pixels = np.hypot(x - geometry.axis[0], y - geometry.axis[1])
    np.testing.assert_allclose(probed.table["OFFAXIS"], pixels * geometry.pixel_arcsec / 60, 1e-4)
    assert len(probed.plot().axes) == 3


def test_any_column_of_a_votable_reaches_fits(result, sources, tmp_path):
    sources["ra"] = sources["ra"] / 15
    sources["flux"] *= 1e-3
    sources["ra"].unit, sources["flux"].unit = "hourangle", "W/m2"
    sources.rename_columns(["ra", "dec"], ["a", "d"])
    sources["name"] = np.array(["one", "two", "é", ""], object)
    sources["n"] = np.ma.array([1, 2, 3, 4], mask=[0, 1, 0, 0], dtype="i2")
    sources["lx"] = Column([44.0] * 4, unit="dex(erg/s)")
    sources["odd"] = Column([1.0] * 4, unit="2.5 W")
    sources["ragged"] = np.array([np.ones(n) for n in range(1, 5)], object)
    sensmap.probe(result, sources, position_columns=["a", "d"]).write(tmp_path / "p.fits")
    written = Table.read(tmp_path / "p.fits")
    assert written["ON_FIELD"].all() and written["name"][1] == "two" and written["n"].mask[1]
    np.testing.assert_allclose(written["S_FIT"], 1e3 * sources["flux"], rtol=1e-6)
    np.testing.assert_allclose(written["a"], 15 * sources["a"])
    assert (written["a"].unit, sources["a"].unit) == ("deg", "hourangle")
    assert "lx (dex(erg / s))" in written.colnames
