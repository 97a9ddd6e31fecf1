from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensmap import SensmapError, synthetic_pointing
from sensmap.calibration.choice import CLOSED_FORM, MEASURED, NONE
from sensmap.maps.curves import requested_curves
from sensmap.maps.delta_c import delta_c_moments
from sensmap.maps.field import Field
from sensmap.maps.flags import Flag
from sensmap.maps.limits import limits_at
from sensmap.missions.epic.psf import epic_psf
from sensmap.observation.loading import load_observation
from sensmap.psf.geometry import Geometry
from sensmap.psf.image import ImagePsf
from sensmap.psf.profiles import GaussianPsf, KingPsf
from tests.fields import PAPERS_PSF, flat_field, flat_image, rough_image, solve, some_pixels
from tests.reference import Pixel


def assert_matches_reference(field, detml=6, calibration=CLOSED_FORM, count=24, pixels=None):
    maps = solve(field, detml, (10, 2.3, 84), calibration=calibration)
    for x, y in some_pixels(maps, count) if pixels is None else pixels:
        pixel = Pixel(field, x, y)
        for name, percent in {"MEAN": 50, "P10": 10, "P2_3": 2.3, "P84": 84}.items():
            rate = pixel.limit(detml, percent, closed_form=calibration is CLOSED_FORM)
            close = {"rel": 1e-3 if name == "MEAN" else 3e-3}
            assert maps.counts[name][y, x] == pytest.approx(rate * pixel.counts_per_rate, **close)
            if field.has_exposure:
                assert maps.rate[name][y, x] == pytest.approx(rate, **close)


def test_the_papers_on_axis_limits():
    limits = [solve(flat_field(), detml).counts["MEAN"][15, 15] for detml in (6, 8, 10)]
    np.testing.assert_allclose(limits, [8.33, 9.86, 11.29], rtol=1e-3)


@pytest.mark.parametrize("calibration", [NONE, CLOSED_FORM])
@pytest.mark.parametrize("level", [1e-4, 0.04, 1, 1e3])
@pytest.mark.parametrize("psf", [PAPERS_PSF, epic_psf("MOS1", 6), GaussianPsf(12)])
def test_limits_match_a_float64_solve(psf, level, calibration):
    assert_matches_reference(Field((rough_image(level, psf),)), calibration=calibration, count=10)


@pytest.mark.parametrize(("detml", "ecut"), [(3, 15), (3000, 15), (6, 1.5), (6, 4.2), (10, 40)])
def test_other_thresholds_and_radii(detml, ecut):
    assert_matches_reference(Field((rough_image(0.1),), ecut), detml, count=10)


@pytest.mark.parametrize("pixel_arcsec", [1, 16, 60])
def test_a_varying_psf_on_any_pixel_scale(pixel_arcsec):
    image = rough_image(0.5, epic_psf("pn", 3))
    image = replace(image, geometry=Geometry.square(pixel_arcsec, (30.2, 20.7)))
    assert_matches_reference(Field((image,)))


def test_the_real_field_with_and_without_exposure(real_data):
    folder = real_data / "a1835-mos2"
    (background,), (exposure,) = folder.glob("*BKGMAP*"), folder.glob("*EXPMAP*")
    assert_matches_reference(load_observation(background, exposure=exposure).field, count=100)
    assert_matches_reference(load_observation(background).field, count=40)


@pytest.mark.parametrize("level", [1e-4, 0.04, 1e3])
@pytest.mark.parametrize(
    "pixels",
    [
        [(9, 9)],
        [(9, 9), (10, 9)],
        [(9, 9), (10, 9), (9, 10)],
        [(x, 9) for x in range(6, 14)],
        [(k, k) for k in range(7, 12)],
        [(9, 9), (10, 9), (9, 10), (10, 10), (11, 9), (20, 14)],
    ],
)
def test_a_footprint_of_a_few_pixels(pixels, level):
    mask = np.zeros((31, 31))
    mask[*np.transpose(pixels)[::-1]] = 1
    field = flat_field(level, mask=mask)
    assert_matches_reference(field, pixels=pixels)
    measured = solve(field, 6, [10], [90], MEASURED).counts
    assert np.all(measured["MEAN"][mask > 0] <= measured["P10"][mask > 0] * 1.001)
    assert np.isfinite(measured["C90"]).sum() == len(pixels)


def test_of_two_roots_the_limit_is_the_larger():
    # R alone is above this threshold, so P2_3's equation also has a falling root near zero.
    field = flat_field(1e-4)
    expected = Pixel(field, 15, 15).limit(0.5, 2.3, closed_form=True)
    counts = solve(field, 0.5, [2.3], calibration=CLOSED_FORM).counts
    assert counts["P2_3"][15, 15] == pytest.approx(expected, rel=3e-3)
    assert counts["MEAN"][15, 15] < 0.01


def test_joint_fits_count_the_images_that_cover_each_pixel():
    images = (
        rough_image(0.05, epic_psf("pn", 1.4), seed=0, share=0.7),
        rough_image(0.01, epic_psf("MOS1", 6), seed=4, axis=(200, 0), share=0.25),
        rough_image(2.0, KingPsf(10, 1.5), seed=5, share=0.05),
    )
    field = Field(images)
    assert_matches_reference(field, calibration=NONE, count=40)
    maps = solve(field)
    np.testing.assert_array_equal(maps.n_images, sum(1 * image.usable() for image in images))
    assert set(np.unique(maps.n_images)) == {0, 1, 2, 3}


def test_an_image_that_covers_nothing_changes_only_the_rate():
    image = rough_image(0.05, epic_psf("pn", 1.4))
    absent = replace(image, mask=np.zeros((45, 70)), share=0.5)
    options = {"percentiles": [10], "completeness": [90], "calibration": MEASURED}
    alone = solve(Field((image,)), **options)
    joint = solve(Field((replace(image, share=0.5), absent)), **options)
    for name, rate in alone.rate.items():
        np.testing.assert_allclose(joint.counts[name], alone.counts[name], rtol=2e-3)
        np.testing.assert_allclose(joint.rate[name], 2 * rate, rtol=2e-3)


@given(st.floats(-6, 9), st.floats(-4, 3), st.integers(0, 9))
def test_limits_are_ordered_and_scale_with_the_exposure(log_scale, log_level, seed):
    image = rough_image(10**log_level, seed=seed, shape=(20, 40))
    options = {"percentiles": [10], "completeness": [10, 90], "calibration": MEASURED}
    maps = solve(Field((image,)), **options)
    scaled = solve(Field((replace(image, exposure=image.exposure * 10**log_scale),)), **options)
    usable = image.usable()
    for name, rate in maps.rate.items():
        np.testing.assert_array_equal(rate > 0, usable)
        # Far above the calibrated backgrounds, float32 rounding shows in the laws at a corner.
        close = 2e-3 if log_level <= 1 else 1e-2
        np.testing.assert_allclose(scaled.rate[name] * 10**log_scale, rate, rtol=close)
    assert np.all((maps.rate["MEAN"] < maps.rate["P10"])[usable])
    assert np.all((maps.rate["C10"] < maps.rate["C90"])[usable])
    higher = solve(Field((image,)), 8, calibration=MEASURED)
    assert np.all((higher.rate["MEAN"] > maps.rate["MEAN"])[usable])


def test_an_exposure_that_falls_to_nothing_at_an_edge():
    exposure = np.full((31, 80), 3e4)
    exposure[:, 40:] = 3e-7
    pixels = [(39, 15), (40, 15), (50, 15), (56, 15), (79, 0)]
    assert_matches_reference(flat_field(shape=(31, 80), exposure=exposure), pixels=pixels)


def test_the_measured_limit_solves_its_own_equation():
    field = Field((rough_image(0.05, epic_psf("pn", 1.4)),))
    maps = solve(field, 6, [10], calibration=MEASURED)
    pixels = some_pixels(maps, 30)
    for x, y in pixels:
        expected = Pixel(field, x, y).limit(6, closed_form=True, residual=maps.r_eml[y, x])
        assert maps.rate["MEAN"][y, x] == pytest.approx(expected, rel=1e-3)
    rates = np.column_stack([maps.rate[name][*pixels.T[::-1]] for name in ("MEAN", "P10")])
    ladder = delta_c_moments(field, pixels, rates, MEASURED)
    np.testing.assert_allclose(ladder.mean - ladder.sigma * [0, 1.28155], 14.3385, rtol=5e-3)


def test_the_mean_does_not_depend_on_the_other_curves():
    field = Field((rough_image(0.05, epic_psf("pn", 1.4)),))
    alone, among = (solve(field, 6, *c, MEASURED) for c in (([], []), ([0.1, 10, 84], [90])))
    np.testing.assert_array_equal(alone.rate["MEAN"], among.rate["MEAN"])


def test_threads_regions_and_lists_of_pixels_give_the_same_limits():
    field = Field((rough_image(0.05, epic_psf("pn", 1.4), shape=(70, 600)),))
    rows = []
    whole = solve(field, 6, [10], threads=1, progress=rows.append)
    assert sum(rows) == 70
    np.testing.assert_array_equal(solve(field, 6, [10], threads=3).rate["P10"], whole.rate["P10"])

    reported = np.random.default_rng(0).random(field.shape) < 0.1
    expected = np.where(reported, whole.rate["P10"], np.nan)
    part = solve(field, 6, [10], reported=reported)
    np.testing.assert_array_equal(part.rate["P10"], expected)
    assert part.area_deg2 == pytest.approx(np.isfinite(expected).sum())

    pixels = np.array([[3, 5], [590, 69], [3, 5], [-1, 4], [600, 4]])
    listed = limits_at(field, pixels, detml=6, curves=requested_curves([10]), calibration=NONE)
    expected = [*whole.rate["P10"][[5, 69, 5], [3, 590, 3]], np.nan, np.nan]
    np.testing.assert_allclose(listed.rate["P10"], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("camera", "band", "pixel"), [("MOS2", 1, 4), ("MOS1", 3, 8), ("pn", 5, 4)]
)
def test_no_pixel_of_a_deep_field_suffers_from_the_tiles(camera, band, pixel, monkeypatch):
    shape = {"pixel_arcsec": pixel, "size": 2000 // pixel, "roll": 7 * band}
    pointing = synthetic_pointing(camera=camera, band=band, exposure=1e7, **shape)
    field = load_observation(pointing.background, exposure=pointing.exposure).field
    usual = solve(field, calibration=NONE).rate["MEAN"]
    monkeypatch.setattr("sensmap.maps.kernel.tiles._TOLERANCE", 1e-4)
    difference = np.nan_to_num(abs(usual / solve(field, calibration=NONE).rate["MEAN"] - 1))
    assert 1e-4 < difference.max() < 1e-3
    y, x = np.unravel_index(difference.argmax(), field.shape)
    assert usual[y, x] == pytest.approx(Pixel(field, x, y).limit(6), rel=1e-3)


def test_the_map_has_no_seams():
    field = Field((flat_image(shape=(31, 330), psf=epic_psf("pn", 6), axis=(40, 15)),))
    row = np.log(solve(field, calibration=MEASURED).counts["MEAN"][15, 15:-15])
    assert np.abs(np.diff(row, 2)).max() < 1e-3


def test_flags():
    def flags(field, detml=6):
        return solve(field, detml, calibration=MEASURED).flags

    assert flags(flat_field())[15, 15] == 0
    assert flags(flat_field())[0, 0] == Flag.LOW_ON_CHIP
    for outside in (flags(flat_field(20)), flags(flat_field(1e-3)), flags(flat_field(), 30)):
        assert outside[15, 15] == Flag.OUTSIDE_CALIBRATION
    for core_pixels, outside in [(0.4, True), (1, False), (4, False), (12, True)]:
        flag = flags(flat_field(psf=KingPsf(4 * core_pixels, 1.7)))[15, 15]
        assert (flag == Flag.OUTSIDE_CALIBRATION) == outside


@pytest.mark.parametrize("detml", [0, -1, np.nan, 1e7])
def test_impossible_thresholds_are_refused(detml):
    with pytest.raises(SensmapError, match="detml"):
        solve(flat_field(), detml)


def test_a_lopsided_psf_alone_and_beside_an_even_one():
    y, x = np.mgrid[-70:71, -70:71]
    flux = (1 + (x**2 + y**2) / 40) ** -1.6 + 0.2 * np.exp(-((x - 13) ** 2 + (y + 6) ** 2) / 50)
    image = rough_image(0.05, ImagePsf("two peaks", flux, np.diag([-1.0, 1.0])))
    assert_matches_reference(Field((image,)))
    even = rough_image(0.02, epic_psf("MOS1", 2), seed=4, share=0.4)
    assert_matches_reference(Field((replace(image, share=0.6), even)))


def test_a_psf_gives_the_same_limits_whether_or_not_it_is_known_to_be_even():
    fractions, options = epic_psf("pn", 1.4).pixel_fractions, (6, [10], [90], MEASURED)
    psfs = [
        SimpleNamespace(varies=True, pixel_fractions=fractions, is_even=e) for e in (True, False)
    ]
    first, second = (solve(Field((rough_image(0.05, psf),)), *options) for psf in psfs)
    for name, rate in first.rate.items():
        np.testing.assert_allclose(second.rate[name], rate, rtol=2e-4)
