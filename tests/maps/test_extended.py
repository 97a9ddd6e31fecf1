"""Limits of extended sources, against plain recipes and against the free-extent fit."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import chi2

from sensmap.calibration.choice import CLOSED_FORM, MEASURED, NONE
from sensmap.calibration.extent_features import Base, ExtentFeatures
from sensmap.errors import SensmapError
from sensmap.maps.curves import requested_curves
from sensmap.maps.extent import Extent
from sensmap.maps.field import Field
from sensmap.maps.flags import Flag
from sensmap.maps.kernel.blocks import load_block, plan_pixels
from sensmap.maps.kernel.extent_features import BASE, FEATURES, feature_planes
from sensmap.maps.limits import _question, limits_at
from sensmap.maps.selection import Selection, detection_probability, pass_probability
from sensmap.missions.epic.psf import epic_psf
from sensmap.simulation.checks import check_pixels
from tests.convolved import ConvolvedPsf
from tests.fields import CENTRE, flat_field, flat_image, rough_image, solve, some_pixels
from tests.reference import Pixel

ROUGH = Field((rough_image(0.05, epic_psf("pn", 1.5)),))
JOINT = Field(
    tuple(
        rough_image(b, epic_psf(camera, 3), seed, share=share)
        for seed, (b, camera, share) in enumerate([(2, "pn", 0.7), (0.003, "MOS1", 0.3)])
    )
)


class ExtendedPixel(Pixel):
    def __init__(self, field, x, y, core):
        images = (replace(image, psf=ConvolvedPsf(image.psf, core)) for image in field.images)
        super().__init__(replace(field, images=tuple(images)), x, y)

    def threshold(self, detml):
        return chi2.isf(np.exp(-detml), len(self.images) + 3)


@pytest.mark.parametrize(("field", "core"), [(ROUGH, 6), (ROUGH, 80), (JOINT, 20)])
def test_uncalibrated_limits_are_those_of_a_plain_convolution_and_brentq(field, core):
    maps = solve(field, 6, [10], extent=Extent(core))
    for x, y in some_pixels(maps, 4):
        pixel = ExtendedPixel(field, x, y, core)
        assert maps.rate["MEAN"][y, x] == pytest.approx(pixel.limit(6), rel=3e-3)
        assert maps.rate["P10"][y, x] == pytest.approx(pixel.limit(6, 10), rel=3e-3)


@pytest.mark.parametrize(("field", "core"), [(ROUGH, 6), (JOINT, 30)])
def test_the_gain_over_a_point_is_that_of_a_plain_fit(field, core):
    extent, (x, y) = Extent(core, ext_ml=6), (40, 30)
    [(plan, _, ([row], [column]))] = plan_pixels(field, [x, y])
    block = load_block(extent.blurred(field), plan, NONE)
    planes = feature_planes(block, plan, field, extent, _question(field, 6, [], MEASURED, extent))
    base = Base(*planes[BASE:FEATURES, row, column])
    features = ExtentFeatures(*planes[FEATURES:, row, column])

    rate, gain = np.exp(base.log_rate) / block.exposure_unit, 0
    pairs = zip(ExtendedPixel(field, x, y, core).images, Pixel(field, x, y).images, strict=True)
    for (b, blurred), (_, sharp) in pairs:

        def deviance(share, b=b, true=b + rate * blurred[0], point=rate * sharp[0]):
            model = b + share * point
            return 2 * np.sum(true * np.log(true / model) - true + model)

        gain += minimize_scalar(deviance, bounds=(0, 2), method="bounded").fun
    assert features.resolved * base.theory == pytest.approx(gain, rel=0.01)


@pytest.mark.parametrize("calibration", [MEASURED, NONE])
def test_curves_agree_with_the_selection_function(calibration):
    maps = solve(JOINT, 8, [10], [90], calibration, extent=Extent(20), keep_selection=True)
    inside = maps.n_images > 0
    pixels = Selection(*maps.selection[:, inside])
    assert np.all(np.isfinite(pixels)) and np.array_equal(inside, JOINT.covered())
    assert detection_probability(pixels, maps.rate["C90"][inside]) == pytest.approx(0.9, abs=1e-3)
    passing = pass_probability(pixels, maps.rate["P10"][inside])
    assert np.median(passing) == pytest.approx(0.9, abs=0.01)


def test_completeness_is_the_same_without_a_calibration():
    with_it, without = (solve(ROUGH, 6, [], [50], c, extent=Extent(20)) for c in (MEASURED, NONE))
    np.testing.assert_allclose(with_it.rate["C50"], without.rate["C50"], rtol=1e-4)


@pytest.mark.parametrize(
    ("field", "extent", "allowed"),
    [
        (flat_field(0.01, psf=epic_psf("MOS2", 1.5), axis=(-60, 40)), Extent(10), 0.03),
        (Field(tuple(flat_image(0.05 * s, share=s) for s in (0.6, 0.2, 0.2))), Extent(50), 0.03),
        (flat_field(0.1, psf=epic_psf("pn", 1.5)), Extent(8, ext_ml=4), 0.05),
    ],
)
def test_completeness_is_that_of_the_fit_with_a_free_core_radius(field, extent, allowed):
    settings = {"detml": 6, "curves": requested_curves([], [50, 90])[1:], "calibration": MEASURED}
    checks = check_pixels(field, CENTRE, fits=2000, seed=5, extent=extent, **settings)
    for name in ("C50", "C90"):
        assert checks[name].measured == pytest.approx(checks[name].promised, abs=allowed)


def at_centre(extent, calibration=MEASURED):
    settings = {"detml": 6, "curves": requested_curves([], [50]), "calibration": calibration}
    return limits_at(flat_field(0.1), CENTRE, extent=extent, **settings)


def test_large_sources_are_hard_to_detect_and_small_ones_hard_to_resolve():
    cores = [6, 12, 24, 48, 80]
    detected, classed = (
        np.array([at_centre(Extent(core, cut)).rate["C50"].item() for core in cores])
        for cut in (None, 6)
    )
    assert np.all(np.diff(detected) > 0) and np.all(classed > detected)
    assert np.all(np.diff(classed / detected) < 0)


def test_a_lone_pixel_shows_no_extent():
    field = flat_field(mask=np.pad([[1]], 15))
    limits = solve(field, 6, [10], [50], MEASURED, extent=Extent(10, ext_ml=4)).counts
    assert all(1e5 < image[15, 15] < np.inf for image in limits.values())


def test_sizes_beyond_the_fits_range_are_flagged():
    flags = [at_centre(Extent(core)).flags.item() for core in (2, 6, 80, 120)]
    assert flags == [Flag.OUTSIDE_CALIBRATION, 0, 0, Flag.OUTSIDE_CALIBRATION]


@pytest.mark.parametrize(
    ("core", "ext_ml", "calibration", "words"),
    [
        (0, None, MEASURED, "positive"),
        (np.nan, None, MEASURED, "positive"),
        (600, None, MEASURED, "holds only 0.5%"),
        (20, -1, MEASURED, "ext-ml must be above 0"),
        (2, 4, MEASURED, "too small for ext-ml"),
        (20, 4, NONE, "needs the default calibration"),
        (20, None, CLOSED_FORM, "is for point sources"),
    ],
)
def test_refusals(core, ext_ml, calibration, words):
    with pytest.raises(SensmapError, match=words):
        at_centre(Extent(core, ext_ml), calibration)
