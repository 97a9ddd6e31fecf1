import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st

from sensmap import SensmapError
from sensmap.maps.field import disc_offsets
from sensmap.observation.loading import load_observation
from sensmap.observation.psf_files import load_psf
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import EllipticalPsf, GaussianPsf, KingPsf
from tests.headers import epic, hdu, saved, sky_wcs

OFFSETS = disc_offsets(8).astype(float)
SQUARE = Geometry.square(4.0)


def fractions(psf, geometry=SQUARE, source=(100.0, 50.0)):
    return psf.pixel_fractions(geometry, np.array([source], float), OFFSETS)[0]


def gaussian_image(fwhm, size=81):
    y, x = np.indices((size, size)) - size // 2
    # A pixel adds its own variance of 1/12.
    return np.exp(-(x**2 + y**2) / 2 / ((fwhm / 2.35482) ** 2 + 1 / 12))


def load(spec):
    return load_psf(spec, energy_kev=2.0)


@given(st.floats(0.1, 100), st.floats(1.01, 5), st.sampled_from(["king:{},{}", " King: {} , {}"]))
def test_profile_specs_keep_their_numbers(core, alpha, form):
    assert load(form.format(core, alpha)).psf == KingPsf(core, alpha)
    assert load(f"gaussian:{core:.17e}").psf == GaussianPsf(core)


@given(st.sampled_from(["king:", "gaussian:", "king", "no/"]), st.text("0123.,-e nanif:é\0"))
def test_any_spec_is_a_psf_or_one_line_of_refusal(start, rest):
    try:
        assert load(start + rest).psf.label.startswith(start)
    except SensmapError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    "spec", ["", "king:6", "king:6,1,2", "king:-6,2", "gaussian:nan", "moffat:3,2", "x.fits", 4]
)
def test_bad_specs(spec):
    with pytest.raises(SensmapError, match="psf"):
        load(spec)


@pytest.mark.parametrize(
    "header",
    [
        sky_wcs(83, 1.0).to_header(),  # Its reference pixel is one off the peak.
        {"PIXSCALE": 1.0},
        {"CDELT1": -1 / 3600, "CDELT2": 1 / 3600},
        {"CDELT1": 1.0, "CDELT2": 1.0, "CUNIT1": "arcsec", "CUNIT2": "arcsec"},
        {"CDELT1": 20.0, "CDELT2": 20.0, "CTYPE1": "DETX", "CTYPE2": "DETY"},
    ],
)
def test_an_image_states_its_pixel_size_in_any_usual_way(tmp_path, header):
    path = saved(tmp_path / "psf: ü.fits", fits.PrimaryHDU(gaussian_image(12), fits.Header(header)))
    loaded = load(path)
    np.testing.assert_allclose(fractions(loaded.psf), fractions(GaussianPsf(12)), atol=3e-5)
    assert loaded.paths == (path.resolve(),)


def test_labels_follow_the_content_and_not_the_name(tmp_path):
    a, b, c = (
        load(saved(tmp_path / f"{name}.fits", hdu(gaussian_image(fwhm), sky_wcs(81, 1)))).psf.label
        for name, fwhm in (("a", 12), ("é", 12), ("c", 12.1))
    )
    assert a == b != c
    assert load((gaussian_image(12), sky_wcs(81, 1))).psf.label == a


def test_an_image_that_seems_to_lack_its_wings_is_told():
    image = gaussian_image(12)
    assert "sums to 0.950" in load(hdu(0.95 * image / image.sum())).notes[0]


@pytest.mark.parametrize("form", ["file", "folder", "pattern"])
def test_a_set_is_placed_by_the_wcs_of_its_images(tmp_path, form):
    widths = {(20, 20): 8, (280, 20): 12, (150, 280): 16}
    images = [
        hdu(gaussian_image(fwhm), sky_wcs(81, 1, sky_wcs(300).all_pix2world([pixel], 0)[0]))
        for pixel, fwhm in widths.items()
    ]
    if form == "file":
        hdus = [fits.PrimaryHDU(), *(fits.ImageHDU(image.data, image.header) for image in images)]
        spec = saved(tmp_path / "set.fits", fits.HDUList(hdus))
        assert not load(f"{spec}[2]").psf.varies
    else:
        for index, image in enumerate(images):
            saved(tmp_path / f"psf{index}.fits", image)
        spec = tmp_path if form == "folder" else f"{tmp_path}/psf*.fits"
    (image,) = load_observation(epic(np.full((300, 300), 0.1)), psf=spec).field.images
    for pixel, fwhm in widths.items():
        found = fractions(image.psf, image.geometry, pixel)
        np.testing.assert_allclose(found, fractions(GaussianPsf(fwhm)), atol=2e-4)


@pytest.mark.parametrize(
    ("hdus", "cause"),
    [
        ([fits.PrimaryHDU(gaussian_image(8))], "pixel size is unknown"),
        ([hdu(0)], "positive sum"),
        ([fits.PrimaryHDU()], "holds neither"),
        (
            [hdu(gaussian_image(8)), fits.ImageHDU(gaussian_image(9), hdu(size=81).header)],
            "one pos",
        ),
    ],
)
def test_unfit_psf_files(tmp_path, hdus, cause):
    with pytest.raises(SensmapError, match=cause):
        load_observation(hdu(), psf=saved(tmp_path / "psf.fits", fits.HDUList(hdus)))


@pytest.mark.parametrize(("fwhm", "peak"), [(5.0, 0.4), (0.0, 0.4), (1e5, 0.0)])
def test_an_xpsf_file_is_read_at_the_energy_of_the_band(tmp_path, fwhm, peak):
    angles = np.array([0.0, 6.0, 12.0])
    rows = [
        (ev, np.radians(angle / 60), phi, [4 + ev / 1000 + angle / 6, 1.5, angle / 40, fwhm, peak])
        for ev in (5000, 1000)
        for angle in angles
        for phi in (0, 3)
    ]
    names = [("ENERGY", "f4"), ("THETA", "f4"), ("PHI", "f4"), ("PARAMS", "f4", 5)]
    table = fits.BinTableHDU(np.array(rows, names), name="ELLBETA_PARAMS")
    # Real files also hold the images of the MEDIUM model.
    hdus = fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(np.ones((9, 9))), table])
    path = saved(tmp_path / "XRT3_XPSF_0018.CCF", hdus)
    found = load_observation([epic(band=1), epic(band=4)], psf=path).field.images[1].psf
    core = ([5.0] * 3, [0.4] * 3) if fwhm == 5 else ()
    expected = EllipticalPsf("", angles, 7 + angles / 6, [1.5] * 3, angles / 40, *core)
    np.testing.assert_allclose(fractions(found), fractions(expected), atol=1e-6)
