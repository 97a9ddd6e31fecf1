import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

from sensmap import SensmapError, sensitivity_map, sky_coverage, synthetic_pointing
from sensmap.cli.main import main
from sensmap.coverage.reading import read_coverage
from tests.population import gaussian_survey

PIXEL = 1e-6
FRAME = WCS({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -1e-3, "CDELT2": 1e-3})


@pytest.fixture
def limits(tmp_path, monkeypatch):
    """An esensmap-like rate map, saved as map.fits."""
    monkeypatch.chdir(tmp_path)
    data = np.random.default_rng(0).lognormal(-7, 0.3, (40, 50)).astype("f4")
    data[0], data[1], data[2] = -1, 0, np.nan
    fits.writeto("map.fits", data, FRAME.to_header())
    return data


def pixels_below(limits, amplitudes):
    return np.searchsorted(np.sort(limits[limits > 0]), amplitudes, "right")


@pytest.mark.parametrize("name", ["a.fits", "a.ecsv", "a.csv", "a.dat"])
def test_every_format_holds_the_count_of_pixels(limits, name):
    assert main(["coverage", "map.fits", "-o", name, "--quiet"]) == 0
    [curve] = read_coverage(name).curves.values()
    rates = np.geomspace(1e-4, 1e-2, 200)
    np.testing.assert_allclose(
        curve.area(np.log10(rates)) / PIXEL, pixels_below(limits, rates), atol=6
    )
    assert curve.total == pytest.approx(37 * 50 * PIXEL, rel=1e-5)


def test_two_columns_are_log_flux_and_area(limits):
    sky_coverage((limits * 1e-11, FRAME)).write("a.txt")
    log_flux, area = np.loadtxt("a.txt", unpack=True)
    assert np.all(np.diff(np.float32(log_flux)) > 0)
    assert len(area) < 150  # LFTools has no room for more
    assert (log_flux[0] < -17, log_flux[-1] > -9, area[0]) == (True, True, 0)


def test_regions_limit_the_pixels(limits, tmp_path):
    (tmp_path / "in.reg").write_text("image\nbox(10.5,20.5,20,10,0)\n")
    (tmp_path / "out.reg").write_text("image\nbox(5.5,20.5,10,10,0)\n")
    words = "coverage map.fits --include in.reg --exclude out.reg -o a.fits --plot a.svg"
    assert main(words.split()) == 0
    table = Table.read("a.fits", hdu="COVERAGE_RATE")
    expected = pixels_below(limits[15:25, 10:20], table["S"]) * PIXEL
    np.testing.assert_allclose(table["AREA_MEAN"], expected, rtol=1e-5)
    assert main(["plot", "a.fits", "-o", "b.svg"]) == 0
    with pytest.raises(SensmapError, match="no pixel has a limit in the region"):
        sky_coverage("map.fits", include="out.reg", exclude="in.reg")


def test_our_own_files_hold_several_maps(tmp_path):
    path, region = tmp_path / "s.fits", tmp_path / "r.reg"
    gaussian_survey.coverage(20e-4).writeto(path)
    region.write_text("image\nbox(3,1,5,3,0)\n")
    assert "AREA_TRUE" in sky_coverage(path).table.colnames
    rates = sky_coverage(path, quantity="rate", curve="prob").table
    assert (rates.colnames, rates.meta) == (["S", "AREA_PROB"], {"QUANTITY": "RATE", "DETML": 6})
    part = sky_coverage(path, include=region)
    assert part.table.colnames == ["S", "AREA_MEAN", "AREA_P10"]
    assert part.area_deg2 == pytest.approx(5e-4, rel=1e-4)
    assert sky_coverage(f"{path}:FLUX_P10").table.colnames == ["S", "AREA_P10"]
    with pytest.raises(SensmapError, match="no curve PROB"):
        sky_coverage(path, include=region, curve="PROB")


@pytest.mark.parametrize("words", ["-o map.fits --overwrite", "-o a.xlsx", "-o a.fits --curve P10"])
def test_refusals_leave_nothing(limits, tmp_path, words, capsys):
    assert main(["coverage", "map.fits", *words.split()]) == 1
    assert capsys.readouterr().err.count("error") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["map.fits"]


def test_the_real_ersensmap_table_is_reproduced(real_data):
    ours = sky_coverage(real_data / "erosita/ErSensMap.fits.gz").table
    theirs = fits.getdata(real_data / "erosita/AreaTable.fits.gz")
    area = np.interp(theirs["LIMFLUX"] * 10**0.05, ours["S"], ours["AREA_MEAN"])
    assert ours.meta["QUANTITY"] == "FLUX"
    np.testing.assert_allclose(area, theirs["SKY_AREA"], atol=1e-4 * theirs["SKY_AREA"][-1], rtol=0)


def test_one_map_saved_on_its_own_keeps_its_name(tmp_path):
    pointing = synthetic_pointing(size=40)
    result = sensitivity_map(pointing.background, exposure=pointing.exposure, percentiles=10)
    result.write(tmp_path / "all.fits")
    fits.writeto(
        tmp_path / "one.fits", *fits.getdata(tmp_path / "all.fits", "FLUX_P10", header=True)
    )
    alone = sky_coverage(tmp_path / "one.fits")
    assert alone.table.colnames == ["S", "AREA_P10"]
    assert alone.area_deg2 == pytest.approx(result.area_deg2)
