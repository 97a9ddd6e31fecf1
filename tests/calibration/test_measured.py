"""The shipped calibration against the reference fitter. scripts/calibration/check.py goes wider."""

import numpy as np
import pytest
from scipy.stats import poisson

from sensmap.calibration.choice import CLOSED_FORM, MEASURED
from sensmap.maps.curves import MEAN, requested_curves
from sensmap.maps.field import Field
from sensmap.missions.epic.psf import epic_psf
from sensmap.psf.profiles import GaussianPsf, KingPsf
from sensmap.simulation.checks import NOISE, check_pixels
from tests.fields import CENTRE, flat_field, flat_image

CURVES = requested_curves([10, 2.3], [10, 90])
WHOLE_CHIP = {"MEAN": 2, "P10": 3, "P2_3": 1.5, "C10": 2, "C90": 2}
BESIDE_GAP = {"MEAN": 3, "P10": 5, "C10": 2, "C90": 2}
JOINT = {"MEAN": 3, "P10": 4, "C10": 3, "C90": 3}
GAP = np.tile(np.abs(np.arange(31) - 18) > 1, (31, 1))


def run_checks(field, detml, calibration=MEASURED, curves=CURVES, fits=8000):
    settings = {"detml": detml, "curves": curves, "calibration": calibration}
    return check_pixels(field, CENTRE, fits=fits, seed=31, **settings)


def errors(checks):
    return {name: 100 * (check.measured - check.promised).item() for name, check in checks.items()}


def joint(times, background):
    shares = np.divide(times, np.sum(times))
    return Field(tuple(flat_image(background * share, share=share) for share in shares))


@pytest.mark.parametrize(
    ("field", "detml", "allowed"),
    [
        (flat_field(0.005, psf=epic_psf("MOS1", 1.4), axis=(-60, 40)), 8, WHOLE_CHIP),
        (flat_field(0.04, psf=epic_psf("pn", 3), axis=(150, 90)), 6, WHOLE_CHIP),
        (flat_field(0.3, psf=KingPsf(4, 1.5)), 5, WHOLE_CHIP),
        (flat_field(2, psf=KingPsf(16, 1.7)), 20, WHOLE_CHIP),
        (flat_field(0.04, mask=GAP), 6, BESIDE_GAP),
        (joint([20, 1], 0.2), 10, JOINT),
        (joint([3, 1, 1], 0.1), 6, JOINT),
        (joint(np.geomspace(1, 20, 15), 0.3), 6, JOINT),
    ],
)
def test_limits_keep_their_promises(field, detml, allowed):
    checks = run_checks(field, detml)
    found = errors(checks)
    assert all(abs(found[name]) <= allowed[name] for name in allowed), found
    # Detections of noise are few here, so they are held to Poisson's limits.
    low, high = poisson.interval(0.999, 8000 * checks[NOISE].promised.item())
    assert low <= 8000 * checks[NOISE].measured.item() <= high


@pytest.mark.parametrize("field", [flat_field(0.04), joint([3, 1, 1], 0.1)])
def test_noise_is_detected_as_often_as_promised(field):
    noise = run_checks(field, 5, curves=[MEAN], fits=60_000)[NOISE]
    assert noise.measured == pytest.approx(noise.promised, rel=0.2)


def test_where_two_photons_are_needed_completeness_is_poissons():
    found = errors(run_checks(flat_field(1.1e-4, psf=GaussianPsf(9.6)), 6, curves=CURVES[-2:]))
    assert abs(found["C10"]) < 2 and abs(found["C90"]) < 2


def test_the_closed_form_fails_beside_a_gap():
    checks = run_checks(flat_field(0.04, mask=GAP), 6, CLOSED_FORM)
    assert errors(checks)["P10"] < -WHOLE_CHIP["P10"]
