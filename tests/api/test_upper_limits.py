"""`upper_limits` and its command, from files to files."""

from pathlib import Path

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table

import sensmap
from sensmap.cli.main import main
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import KingPsf
from tests.headers import KING, epic, sky_wcs

SIZE, LEVEL, SECONDS, ECF = 144, 0.05, 1e4, 2.0
WCS = sky_wcs(SIZE)
BRIGHT, VARIABLE, BLANK, GAP = (40.2, 40.6), (100.4, 50.1), (60, 110), (120.1, 100)
MAPS = {"background": "bkg.fits", "exposure": "exp.fits"}
OPTIONS = {"exposure": "exp.fits", "psf": KING, "ecf": ECF}
WORDS = f"--exposure exp.fits --psf {KING} --ecf {ECF}"


def sky(*places):
    return WCS.all_pix2world(places, 0).T


def text(place):
    return "{:.7f},{:.7f}".format(*sky(place)[:, 0])


def light(place, counts):
    offsets = np.indices((SIZE, SIZE))[::-1].reshape(2, -1).T - np.array(place, float)
    p = KingPsf(6, 1.6).pixel_fractions(Geometry.square(4), np.array([place], float), offsets)
    return counts * p[0, 0].reshape(SIZE, SIZE)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Three epochs of one field. One source is steady, and one is there in the second only."""
    folder, live = tmp_path_factory.mktemp("upper"), np.ones((SIZE, SIZE), np.float32)
    live[:, 119:122] = 0
    epic(LEVEL * live).writeto(folder / "bkg.fits")
    epic(SECONDS * live).writeto(folder / "exp.fits")
    for epoch, (flare, date) in enumerate(
        [(0, "2020-03-01"), (200, "2001-01-01"), (0, "2010-06-01")]
    ):
        mean = live * (LEVEL + light(BRIGHT, 2000) + light(VARIABLE, flare))
        counts = np.random.default_rng(epoch).poisson(mean).astype(np.int32)
        epic(counts, **{"DATE-OBS": f"{date}T12:00:00"}).writeto(folder / f"c{epoch}.fits")
    rows = [f"obs{epoch},c{epoch}.fits,bkg.fits,exp.fits\n" for epoch in range(3)]
    (folder / "all.csv").write_text("pointing,counts,background,exposure\n" + "".join(rows))
    return folder


@pytest.fixture(autouse=True)
def _in_folder(files, monkeypatch):
    monkeypatch.chdir(files)


def limits(*places, counts="c0.fits", **more):
    options = {"background": "bkg.fits", **OPTIONS, **more}
    at = Table(sky(*places).T, names=["RA", "DEC"])
    return sensmap.upper_limits(counts, at=at, **options).table


@pytest.mark.parametrize("more", [{}, {"background": None}, {"method": "aperture"}])
def test_a_source_keeps_its_light_and_a_neighbour_joins_the_background(more):
    beside = (BRIGHT[0] + 9, BRIGHT[1])
    source, neighbour, blank = limits(BRIGHT, beside, BLANK, **more)
    assert source["AT_SOURCE"] and source["COUNTS"] == pytest.approx(2000, abs=3 * 55)
    assert source["COUNTS_HI"] - source["COUNTS_LO"] == pytest.approx(100, rel=0.15)
    assert source["FLUX_UPPER"] * ECF * 1e11 * SECONDS == pytest.approx(source["COUNTS_UPPER"])
    assert not neighbour["AT_SOURCE"] and neighbour["SOURCE_DISTANCE"] == pytest.approx(36, abs=1)
    assert blank["COUNTS_UPPER"] < neighbour["COUNTS_UPPER"] < 50 and neighbour["DET_ML"] < 4
    assert limits(beside, sources="none", **more)["DET_ML"] > 10


def test_one_position_has_the_limit_that_it_has_in_a_table():
    places = [(BRIGHT[0] + step, BRIGHT[1] + step) for step in (3, 15, 30, 45, 70)]
    alone = [limits(place) for place in places]
    together = limits(*places)["COUNTS_UPPER"]
    np.testing.assert_allclose([each["COUNTS_UPPER"][0] for each in alone], together, rtol=5e-3)
    assert ["none is near" in alone[at].meta["BACKGRND"] for at in (0, -1)] == [False, True]


def test_a_list_stands_in_for_the_search():
    beside, (ra, dec) = (BRIGHT[0] + 9, BRIGHT[1]), sky(BRIGHT)
    sources = Table({"RA": ra, "DEC": dec, "RATE": [2000 / SECONDS]})
    listed, found = (limits(BRIGHT, beside, sources=each) for each in (sources, None))
    np.testing.assert_allclose(listed["COUNTS_UPPER"], found["COUNTS_UPPER"], rtol=0.03)


def test_a_neighbour_that_swallowed_the_target_gives_its_light_back():
    """Three pixels from a source ten times as bright, the search lists one source for the two."""
    targets = [(24 + 32 * i + 0.3, 24 + 32 * j) for i in range(3) for j in range(4)]
    mean = LEVEL + sum(light((x, y), 40) + light((x + 3, y), 400) for x, y in targets)
    counts = epic(np.random.default_rng(7).poisson(mean).astype(np.int32))
    table = limits(*targets, counts=counts, confidence=0.99)
    assert np.all(table["COUNTS_UPPER"] > 40)
    assert np.median(table["COUNTS"]) == pytest.approx(40, abs=20)


def test_positions_off_the_field_get_a_row_and_no_number():
    ra, dec = sky(GAP, (-5, 20), BLANK)
    at = Table({"RA": [*ra, 330], "DEC": [*dec, -2], "FLUX": [1, 2, 3, 4]})
    table = sensmap.upper_limits("c0.fits", at=at, **OPTIONS).table
    assert list(table["ON_FIELD"]) == [False, False, True, False]
    assert list(table["FLUX_IN"]) == [1, 2, 3, 4]
    for name in ("COUNTS_UPPER", "RATE_UPPER", "FLUX_UPPER", "FLUX", "FLUX_HI", "DET_ML"):
        assert list(np.isfinite(table[name])) == list(table["ON_FIELD"])


def test_the_maps_hold_the_table_beside_sources_too(tmp_path):
    result = sensmap.upper_limits("c0.fits", background="bkg.fits", **OPTIONS)
    result.write(tmp_path / "map.fits")
    places = [(x, 41) for x in range(30, 56)]
    table = limits(*places)
    with fits.open(tmp_path / "map.fits") as hdus:
        assert hdus[0].header["CONFLEV"] == 0.9987 and np.isnan(hdus["FLUX_UPPER"].data[9, 120])
        for name in ("COUNTS_UPPER", "FLUX_UPPER", "AT_SOURCE"):
            np.testing.assert_allclose(hdus[name].data[41, 30:56], table[name], rtol=3e-3)
    assert 2 < table["AT_SOURCE"].sum() < 7
    sensmap.plot_file(tmp_path / "map.fits", tmp_path / "map.png")


@pytest.mark.parametrize("method", ["psf-fit", "aperture"])
def test_a_manifest_gives_each_epoch_and_the_joint_fit(method):
    more = {"psf": KING, "ecf": ECF, "method": method, "sources": "none"}
    table = sensmap.upper_limits("all.csv", at=sky(VARIABLE, GAP, BLANK), **more).table
    assert list(table["TARGET"]) == [1, 1, 1, 1, 2, 3, 3, 3, 3]
    assert list(table["POINTING"][:5]) == ["obs1", "obs2", "obs0", "ALL", "ALL"]
    assert table["MJD"][0] == 51910.5 and table["DATE_OBS"][0] == "2001-01-01T12:00:00"
    assert list(table["DET_ML"][:3] > 6) == [True, False, False] and not table["ON_FIELD"][4]
    alone = limits(VARIABLE, counts="c1.fits", **more)
    assert table["FLUX_UPPER"][0] == pytest.approx(alone["FLUX_UPPER"][0], rel=1e-5, abs=0)

    # Equal epochs add up to one of three times the exposure.
    counts = epic(sum(fits.getdata(f"c{epoch}.fits") for epoch in range(3)))
    deep = {key: epic(3 * fits.getdata(name)) for key, name in MAPS.items()}
    summed = limits(VARIABLE, BLANK, counts=counts, **deep, **more)
    for name in ("FLUX_UPPER", "RATE_UPPER", "COUNTS_UPPER", "FLUX_HI", "DET_ML"):
        np.testing.assert_allclose(table[name][[3, 8]], summed[name], rtol=1e-3)


def test_a_detect_folder_and_a_sky_coord(tmp_path):
    sensmap.detect("c0.fits", **OPTIONS).write(tmp_path / "found")
    at = SkyCoord(*sky(BRIGHT, BLANK), unit=u.deg).galactic
    table = sensmap.upper_limits(tmp_path / "found", at=at).table
    np.testing.assert_allclose(table["FLUX_UPPER"], limits(BRIGHT, BLANK)["FLUX_UPPER"], rtol=0.03)


def test_an_extended_target_may_be_brighter():
    point, cluster = (limits(BLANK, extent=extent)["COUNTS_UPPER"][0] for extent in (None, 30))
    assert 1.5 * point < cluster < 8 * point


def test_the_command_prints_one_position_and_writes_a_light_curve(tmp_path, capsys):
    before = set(Path().iterdir())
    assert (
        main(f"upper-limits c0.fits --background bkg.fits {WORDS} --at {text(BLANK)}".split()) == 0
    )
    assert f"{limits(BLANK)['FLUX_UPPER'][0]:.4g}" in capsys.readouterr().out
    assert main(f"upper-limits c0.fits {WORDS} --at 22:00:00,-02:00:00".split()) == 0
    assert "off the field" in capsys.readouterr().out and set(Path().iterdir()) == before
    for suffix in ("csv", "fits"):
        out = tmp_path / f"curve.{suffix}"
        words = f"upper-limits all.csv --sources none --at {text(VARIABLE)} -o {out}"
        assert main(words.split()) == 0 and "2010-06-01" in capsys.readouterr().out
        sensmap.plot_file(out, tmp_path / f"{suffix}.png")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (f"c0.fits {WORDS} --confidence 99.87", "confidence"),
        (f"c0.fits {WORDS} --method box", "psf-fit or aperture"),
        (f"c0.fits {WORDS} --eef 0.7", "takes no eef"),
        (f"c0.fits {WORDS} --at 150,95", "Dec"),
        (f"c0.fits {WORDS} --at here,there", "RA,DEC"),
        (f"bkg.fits {WORDS}", "no counts image"),
        ("c0.fits", "--exposure"),
        ("c0.fits c1.fits --background bkg.fits", "one --background for each"),
        (f"c0.fits {WORDS} --at 150.05 2.03", "with a comma"),
        ("all.csv", "--at"),
        ("twice.csv --at 150,2", "twice"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(words, cause, tmp_path, capsys):
    Path("twice.csv").write_text(
        "pointing,counts,exposure\na,c0.fits,exp.fits\nb,c0.fits,exp.fits\n"
    )
    assert main(["upper-limits", *words.split(), "-o", str(tmp_path / "out.fits")]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not any(tmp_path.iterdir())
