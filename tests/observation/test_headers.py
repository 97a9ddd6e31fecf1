"""Maps whose headers say what they are must not be read as something else."""

import numpy as np
import pytest
from astropy.io import fits

from sensmap import SensmapError, sensitivity_map
from sensmap.missions.bands import BANDS
from sensmap.observation.loading import load_observation
from tests.headers import sky_wcs

PN = {"TELESCOP": "XMM", "INSTRUME": "EPN", "FILTER": "Thin1"}
SPLINE = "esplinemap imageset=i.ds pimin=200 pimax=500 # (esplinemap)"
EXPMAP = "eexpmap imageset=i.ds withvignetting={} pimin=1000 pimax=2000 # (eexpmap)"


def flat(value, **cards):
    header = sky_wcs(40).to_header()
    header.update(PN | cards)
    return fits.PrimaryHDU(np.full((40, 40), value, np.float32), header)


def centre(*inputs, **options):
    """The limits in rate and in flux."""
    result = sensitivity_map(*inputs, **options)
    return result.rate["MEAN"][20, 20], result.flux["MEAN"][20, 20]


@pytest.fixture(scope="module")
def plain():
    return centre(flat(0.3), exposure=flat(5e4), band=3)


def test_the_exposures_band_outranks_esplinemaps(plain):
    exposure = flat(5e4, XPROC0=EXPMAP.format("yes"))
    assert centre(flat(0.3, XPROC0=SPLINE), exposure=exposure) == plain
    alone = load_observation(flat(0.3, XPROC0=SPLINE), exposure=flat(5e4))
    assert alone.inputs[0].band == BANDS[1]
    assert any("command line alone" in note for note in alone.notes)


@pytest.mark.parametrize(
    ("unit", "per_pixel"),
    [("count/arcsec2", 16), ("cts arcmin^-2", 16 / 3600), ("ct / deg2", 16 / 3600**2)],
)
def test_a_background_per_solid_angle_is_converted(plain, unit, per_pixel):
    background = flat(0.3 / per_pixel, BUNIT=unit)
    assert centre(background, exposure=flat(5e4), band=3) == pytest.approx(plain, rel=1e-5, abs=0)
    background.data[0] = 1e-5
    assert not load_observation(background).field.covered()[0].any()


@pytest.mark.parametrize(
    ("exposure", "cause"),
    [
        (flat(5e4, XPROC0=EXPMAP.format("no")), "unvignetted"),
        (flat(1), "is a mask"),
        (flat(255, CONTENT="EPIC DETECTION MASK"), "is a mask"),
        (flat(np.linspace(0.4, 1.02, 40), BUNIT="s"), "relative exposure"),
    ],
)
def test_what_is_no_exposure_is_refused(exposure, cause):
    with pytest.raises(SensmapError, match=cause):
        load_observation(flat(0.3), exposure=exposure)


def test_one_kilosecond_is_an_exposure():
    assert (
        load_observation(flat(0.3), exposure=flat(1, BUNIT="ks")).field.images[0].exposure.min()
        == 1e3
    )


def test_splitting_an_exposure_keeps_the_rate(plain):
    parts = [{"OBS_ID": "1", "EXP_ID": name} for name in ("S001", "U002")]
    backgrounds, exposures = ([flat(value, **part) for part in parts] for value in (0.15, 2.5e4))
    rate, flux = centre(backgrounds, exposure=exposures, band=3)
    assert rate / flux == pytest.approx(plain[0] / plain[1], rel=1e-6)
    # The photons are the same, but the fit has one more free rate.
    assert 1 < rate / plain[0] < 1.07


@pytest.mark.parametrize(
    ("cards", "bands", "total"),
    [
        ([{}, {}, {"INSTRUME": "EMOS1"}], 3, (1 + 2) / 2 + 4),
        ([{}, {}, {}], [3, 4, 5], 7),
        ([{}, {}, {}], None, 7),
        ([{"EXP_ID": "1"}, {"EXP_ID": "1"}, {"EXP_ID": "2"}], None, (1 + 4) / 2 + 2),
        ([{"TELESCOP": "", "INSTRUME": ""}] * 3, 3, 7),
    ],
)
def test_ecfs_add_up_over_distinct_cameras_and_bands(cards, bands, total):
    backgrounds, exposures = ([flat(value, **each) for each in cards] for value in (0.1, 1e4))
    options = {"ecf": [1, 2, 4], "band": bands, "psf": "gaussian:6"}
    observation = load_observation(backgrounds, exposure=exposures, **options)
    assert observation.total_ecf == pytest.approx(total)
    shares = [image.share for image in observation.field.images]
    assert shares == pytest.approx(np.array([1, 2, 4]) / total)
