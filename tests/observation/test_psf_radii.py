"""PSFs from radii, against the King and Gaussian profiles that the radii were taken from."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from sensmap import SensmapError, sensitivity_map
from sensmap.observation.loading import load_observation
from sensmap.psf.profiles import GaussianPsf, KingPsf
from tests.headers import hdu, sky_wcs

SIZE = 200
OFFSETS = np.array([(0.0, 0), (1, 0), (1, 2), (-4, 3)])
SOURCES = np.array([(99.5, 99.5), (20, 150), (173, 61)])


def king_radius(core, fraction, flux_radius=900, alpha=1.8):
    inside = 1 - (1 + (flux_radius / core) ** 2) ** (1 - alpha)
    return core * np.sqrt((1 - fraction * inside) ** (1 / (1 - alpha)) - 1)


def loaded(psf, **cards):
    return load_observation(hdu(0.1, size=SIZE, **cards), psf=psf).field.images[0]


def assert_is(image, profiles, tolerance):
    found = image.psf.pixel_fractions(image.geometry, SOURCES, OFFSETS)
    for own, profile in zip(found, profiles, strict=True):
        (expected,) = profile.pixel_fractions(image.geometry, SOURCES[:1], OFFSETS)
        assert own == pytest.approx(expected, abs=tolerance * float(expected[0, 0]))


def core_at(arcmin):
    return 5 + 0.6 * arcmin


@pytest.mark.parametrize("percents", [(50, 90), (30, 50, 65, 80, 90)])
def test_a_table_gives_back_its_king_profiles(percents, tmp_path):
    angles = np.array([0.0, 4, 10])
    radii = {f"R{percent}": king_radius(core_at(angles), percent / 100) for percent in percents}
    Table({"OFFAXIS": angles} | radii).write(tmp_path / "psf.csv")
    expected = [KingPsf(core_at(np.hypot(*(at - 99.5)) / 15), 1.8) for at in SOURCES]
    # With a Gaussian core to spend, the fit is free inside the smallest radius.
    assert_is(loaded(tmp_path / "psf.csv"), expected, 0.005 if len(percents) == 2 else 0.1)


@pytest.mark.parametrize(
    "text",
    [
        "theta_arcsec;R50 (arcmin);r_90 [arcmin]\n600;0,2;0,6\n0;0,1;0,3",
        "offaxis eef radius\n0 50 6\n0 90 18\n10 50 12\n10 90 36",
        "Off-axis (arcmin),ECF,RADIUS\n0,0.9,18\n10,0.5,12\n0,0.5,6\n10,0.9,36",
    ],
)
def test_tables_may_be_written_in_several_ways(text, tmp_path):
    (tmp_path / "psf.txt").write_text(text)
    plain = Table({"OFFAXIS": [0, 10], "R50": [6, 12], "R90": [18, 36]})
    plain.write(tmp_path / "psf.fits")
    assert loaded(tmp_path / "psf.txt").psf.label == loaded(tmp_path / "psf.fits").psf.label


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("OFFAXIS,R50,R90\n0,6,5", "grow with"),
        ("OFFAXIS,R50,R90\n0,6,6.1", "no peaked profile"),
        ("OFFAXIS,R50,R90\n0,6,", "needs a number"),
        ("OFFAXIS,R50\n0,6\n0,7", "one radius for each"),
        ("OFFAXIS,R50 (pixel)\n0,6", "give it in arcsec"),
        ("OFFAXIS,R50\n0,0.002", "too small"),
        ("OFFAXIS,RADIUS\n0,6", "neither"),
    ],
)
def test_bad_tables_are_refused(text, words, tmp_path):
    (tmp_path / "psf.csv").write_text(text)
    with pytest.raises(SensmapError, match=words):
        loaded(tmp_path / "psf.csv")


def sigma_at(x, y):
    return 4 + x / 50 + y / 100


@pytest.mark.parametrize(
    ("arcsec", "cards"),
    [
        (1, {"BUNIT": "arcsec", "ECF": 0.393469}),
        (8, {"BUNIT": "logical", "HISTORY": "PARM  :ecf=0.393469                      ASC00042"}),
        (0.5, {"BUNIT": "physical", "ECF": 0.393469, "LTM1_1": 1 / 16}),
    ],
)
def test_a_mkpsfmap_image_gives_gaussians_of_its_radii(arcsec, cards, tmp_path):
    y, x = np.indices((100, 100)) * 2 + 0.5
    radii = np.where(y > 10, sigma_at(x, y) / arcsec, np.nan)
    hdu(radii, sky_wcs(100, 8.0), **cards).writeto(tmp_path / "a.psfmap")
    expected = [GaussianPsf(2.35482 * sigma_at(*at)) for at in SOURCES]
    assert_is(loaded(tmp_path / "a.psfmap"), expected, 0.002)


def test_a_psf_map_needs_its_fraction_and_the_same_sky(tmp_path):
    hdu(3.0, BUNIT="arcsec").writeto(tmp_path / "bare.fits")
    hdu(3.0, sky_wcs(centre=(10, 2)), BUNIT="arcsec", ECF=0.9).writeto(tmp_path / "far.fits")
    for name, words in [("bare.fits", "set the keyword ECF"), ("far.fits", "other sky")]:
        with pytest.raises(SensmapError, match=words):
            loaded(tmp_path / name)


def test_a_survey_tiles_psf_map_is_followed_across_the_tile(tmp_path):
    fractions = np.arange(0.4, 0.96, 0.05)
    y, x = np.indices((21, 21)) * 10 - 1
    cube = king_radius(2 * sigma_at(x, y), fractions[:, None, None], 240) / 4
    cube[:, 0] = 0
    table = fits.BinTableHDU(Table({"EEF": fractions}), name="EEF")
    primary = hdu(cube, sky_wcs(SIZE), OBS_MODE="SURVEY", APEDX=10, APEDY=10)
    fits.HDUList([primary, table]).writeto(tmp_path / "map.fits")
    image = loaded(tmp_path / "map.fits")
    radii = image.psf.encircled_radii(image.geometry, SOURCES, 0.75)
    assert radii == pytest.approx(king_radius(2 * sigma_at(*SOURCES.T), 0.75, 240) / 4, rel=0.002)
    limits = sensitivity_map(hdu(0.1, size=SIZE), psf=tmp_path / "map.fits").counts["MEAN"]
    for x, y in SOURCES.astype(int):
        king = sensitivity_map(hdu(0.1), psf=KingPsf(2 * sigma_at(x, y), 1.8)).counts["MEAN"]
        assert limits[y, x] == pytest.approx(king[20, 20], rel=0.03)
