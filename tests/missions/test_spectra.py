import ecfxa
import numpy as np
import pytest

from sensmap import SensmapError
from sensmap.missions.bands import BANDS, Band
from sensmap.missions.ecf import Spectrum
from sensmap.missions.erosita.ecf import CATALOGUE_SPECTRUM, erosita_conversion
from sensmap.missions.facts import Facts
from sensmap.observation.loading import load_observation
from sensmap.observation.shares import psf_energy_kev
from tests.headers import KING, epic, hdu


def erosita(value, low, high, **cards):
    known = {"TELESCOP": "eROSITA", "INSTRUME": "merged", "OBS_ID": "1"}
    return hdu(value, EMIN1=low, EMAX1=high, **known | cards)


def erosita_ecf(*bands, **options):
    images = [[erosita(value, *band) for band in bands] for value in (0.1, 300.0)]
    return load_observation(images[0], exposure=images[1], **options).total_ecf


def epic_observation(*bands, **options):
    images = [[epic(value, band=band) for band in bands] for value in (0.1, 1e4)]
    return load_observation(images[0], exposure=images[1], **options)


def test_the_built_in_ecf_is_that_of_the_erass1_catalogue():
    assert erosita_ecf((0.2, 2.3)) == pytest.approx(10.74, rel=0.004)
    assert erosita_ecf((0.2, 0.6), (0.6, 2.3)) == pytest.approx(10.74, rel=0.01)


def test_the_shipped_table_is_current():
    shipped, computed = (
        erosita_conversion(s, merged=True).table for s in (None, CATALOGUE_SPECTRUM)
    )
    assert list(shipped) == list(computed)
    assert np.allclose(list(shipped.values()), list(computed.values()), rtol=1e-5)


def test_a_band_has_a_flux_only_where_the_table_pins_it_down():
    assert erosita_ecf((1, 2.3)) < erosita_ecf((1, 2.2)) < erosita_ecf((1, 2))
    assert erosita_ecf((2.2, 10)) is erosita_ecf((0.3, 2.3)) is erosita_ecf((2, 12)) is None
    assert erosita_ecf((0.5, 2.2), (2.2, 10)) == pytest.approx(erosita_ecf((0.5, 10)), rel=0.01)


@pytest.mark.parametrize(("index", "column"), [(1.4, 1e22), (2.2, 1e19), (2.0, 5e20)])
def test_narrow_bands_add_up_to_the_wide_one_for_any_spectrum(index, column):
    spectrum = index, column
    wide = ecfxa.XMMEPIC("EPN", "Thin", "9")(column, index).value / 1e11
    assert epic_observation(9, spectrum=spectrum).total_ecf == pytest.approx(wide)
    assert epic_observation(2, 3, 4, spectrum=spectrum).total_ecf == pytest.approx(wide, rel=0.01)
    wide = ecfxa.eROSITA("02e")(column, index).value / 1e11
    found = erosita_ecf((0.2, 0.6), (0.6, 2.3), (2.3, 5), spectrum=f"{index},{column}")
    assert found == pytest.approx(wide, rel=0.01)


def test_the_catalogues_spectrum_gives_its_ecfs_again():
    usual, given = (epic_observation(2, 3, 4, 5, spectrum=s) for s in (None, "1.7,3e20"))
    assert [i.ecf for i in given.inputs] == pytest.approx([i.ecf for i in usual.inputs], rel=0.02)


@pytest.mark.parametrize(("camera", "band"), [("pn", BANDS[8]), ("eROSITA", Band(0.6, 2.3))])
def test_a_harder_spectrum_takes_the_psf_at_a_higher_energy(camera, band):
    soft, hard = (
        psf_energy_kev(Facts(camera, band, "Thin1"), spectrum)
        for spectrum in (Spectrum(2.2, 1e20), Spectrum(1.4, 1e22))
    )
    assert band.low < soft < hard / 1.2 < band.high


def test_swift_needs_a_spectrum_for_a_flux():
    cards = {"TELESCOP": "SWIFT", "INSTRUME": "XRT", "DSTYP1": "PI", "DSVAL1": "30:1000"}
    background, exposure = (hdu(v, **cards, **{"DATE-OBS": "2006-05-01"}) for v in (0.1, 1e4))
    assert load_observation(background, exposure=exposure).total_ecf is None
    expected = ecfxa.SwiftXRT("pc", "012", "0", "2006-05-01")(1e21, 2).value / 1e11
    found = load_observation(background, exposure=exposure, spectrum="2,1e21")
    assert found.total_ecf == pytest.approx(expected)


@pytest.mark.parametrize("spectrum", ["2.3,3e20", "2,0.03", "2,20.5", "3e20,2", "2", "nan,1e20", 2])
def test_a_spectrum_outside_the_grid_is_refused(spectrum):
    with pytest.raises(SensmapError, match="--spectrum"):
        epic_observation(4, spectrum=spectrum)


@pytest.mark.parametrize(
    ("cards", "words"),
    [
        ({"FILTER": "Open"}, "give --ecf"),
        ({"DSVAL1": "700:1300"}, "give --ecf"),
        ({"DSTYP1": None}, "give --band"),
        ({"TELESCOP": "NuSTAR"}, "give --ecf"),
        ({"DATE-OBS": "1990-01-01"}, "DATE-OBS"),
    ],
)
def test_a_spectrum_that_cannot_be_used_is_refused(cards, words):
    with pytest.raises(SensmapError, match=words):
        load_observation(epic(**cards), exposure=epic(1e4, **cards), spectrum="2,3e20", psf=KING)


def test_exposure_time_scales_background_and_exposure_together():
    background = np.full((40, 40), 0.05, np.float32)
    background[0] = 1e-5
    exposure = np.linspace(3e4, 1e4, 1600, dtype=np.float32).reshape(40, 40)
    observation = load_observation(epic(background), exposure=epic(exposure), exposure_time=1e5)
    (image,) = observation.field.images
    assert image.exposure[image.usable()].max() == pytest.approx(1e5)
    assert not image.usable()[0].any()
    assert np.allclose((image.background / image.exposure)[1:], (background / exposure)[1:])
    assert background[1, 0] == np.float32(0.05)


def test_exposure_time_counts_an_exposure_split_in_two_as_one():
    backgrounds, exposures = ([epic(v, EXP_ID=name) for name in "12"] for v in (0.05, 1e4))
    observation = load_observation(backgrounds, exposure=exposures, exposure_time=1e5)
    assert observation.exposure_scale == pytest.approx(5)
    with pytest.raises(SensmapError, match="needs an exposure map"):
        load_observation(epic(), exposure_time=1e5)
    with pytest.raises(SensmapError, match="seconds"):
        load_observation(epic(), exposure=epic(1e4), exposure_time=0)
