import numpy as np
import pytest

from sensmap import SensmapError
from sensmap.observation.loading import load_observation
from tests.headers import hdu, sky_wcs

SIZE, PIXEL, AXIS = 400, 16.0, (170.0, 230.0)
Y, X = np.indices((SIZE, SIZE))
ARCMIN = np.hypot(X - AXIS[0], Y - AXIS[1]) * PIXEL / 60
VIGNETTED = np.where(ARCMIN < 30.5, 1e4 / (1 + (ARCMIN / 22) ** 2), 0).astype(np.float32)


def erosita(data, **cards):
    known = {"TELESCOP": "eROSITA", "INSTRUME": "merged", "OBS_MODE": "POINTING", "OBS_ID": "1"}
    known |= {"EMIN1": 0.5, "EMAX1": 1.0, "RA_PNT": 150.0, "DEC_PNT": 2.0}
    return hdu(data, sky_wcs(SIZE, PIXEL), SIZE, **known | cards)


def load(exposure, **options):
    background = np.full(exposure.shape, 0.1, np.float32)
    return load_observation(erosita(background), exposure=erosita(exposure), **options)


@pytest.mark.parametrize(
    "exposure",
    [
        VIGNETTED,
        VIGNETTED[:260, :200],
        VIGNETTED + np.roll(VIGNETTED, -120, axis=0) / 50,
        VIGNETTED * (np.hypot(X - 280, Y - 230) > 30),
    ],
    ids=["whole", "cut out", "with a slew", "bitten"],
)
def test_the_axis_is_the_centre_of_the_field(exposure):
    (image,) = load(exposure).field.images
    assert image.geometry.axis == pytest.approx(AXIS, abs=1)
    assert image.psf.varies


def test_a_small_cut_out_shows_the_axis_by_its_peak_or_says_that_it_cannot():
    (image,) = load(VIGNETTED[170:280, 110:220]).field.images
    assert image.geometry.axis == pytest.approx((60, 60), abs=1)
    assert any("--optical-axis" in note for note in load(VIGNETTED[240:280, 190:230]).notes)


def test_a_scan_that_is_called_a_pointing_gets_the_survey_psf():
    scan = np.where((abs(X - 200) < 190) & (abs(Y - 200) < 120), 2e3, 0).astype(np.float32)
    assert load(scan).inputs[0].psf == "king:8.64,1.502"
    assert load(scan, optical_axis=(150, 2)).inputs[0].psf == "king:8.64,1.502"


def test_the_pointed_psf_widens_with_angle_and_energy():
    def peaks(**cards):
        (image,) = load_observation(erosita(VIGNETTED / 1e5, **cards)).field.images
        sources = np.add(AXIS, [(0, 0), (60, 0), (0, 110)])
        return image.psf.pixel_fractions(image.geometry, sources, np.zeros((1, 2)))[:, 0, 0]

    soft, hard = peaks(), peaks(EMIN1=5.0, EMAX1=8.0)
    assert soft[0] > soft[1] > 2 * soft[2]
    assert np.all(hard[1:] < 0.7 * soft[1:])


def test_bands_come_from_headers_before_names(tmp_path):
    path = tmp_path / "em01_056102_024_BackgrImage_c010.fits"
    for cards, band in [({}, "0.5:1"), ({"EMIN1": None}, "0.2:2.3")]:
        erosita(0.1, **cards).writeto(path, overwrite=True)
        assert str(load_observation(path).inputs[0].band) == band
    with pytest.raises(SensmapError, match="give LO:HI"):
        load_observation(path, band=4)


def test_overlapping_bands_are_refused():
    with pytest.raises(SensmapError, match="count twice"):
        load_observation([erosita(0.6, EMIN1=0.2, EMAX1=2.3), erosita(0.2)])
