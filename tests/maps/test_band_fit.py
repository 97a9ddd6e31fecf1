import numpy as np
import pytest

from sensmap import SensmapError, sensitivity_map
from sensmap.maps.field import disc_offsets
from tests.headers import KING, epic, hdu


def likelihoods(background, amplitude, p, rng):
    """ΔC/2 of Poisson images, with the amplitude alone fitted."""
    counts = rng.poisson(background + amplitude * p, (1500, len(p)))
    fitted = np.full(len(counts), amplitude)
    for _ in range(60):
        fitted *= np.sum(counts * p / (background + fitted[:, None] * p), axis=1) / p.sum()
    return np.sum(counts * np.log1p(fitted[:, None] * p / background), axis=1) - fitted * p.sum()


@pytest.mark.parametrize(("background", "detml"), [(0.003, 12), (0.3, 6)])
def test_completeness_is_that_of_fits_at_a_fixed_position(background, detml):
    options = {"method": "band-fit", "completeness": [50, 90], "ecut": 8, "sources": "none"}
    result = sensitivity_map(hdu(background), psf=KING, detml=detml, **options)
    (image,) = result.setup.observation.field.images
    p = image.psf.pixel_fractions(image.geometry, np.zeros((1, 2)), disc_offsets(8) * 1.0)[0, 0]
    rng = np.random.default_rng(3)
    for percent in (50, 90):
        amplitude = float(result.counts[f"C{percent}"][20, 20])
        found = np.mean(likelihoods(background, amplitude, p, rng) >= detml)
        assert found == pytest.approx(percent / 100, abs=0.04)


def test_it_takes_one_image():
    with pytest.raises(SensmapError, match="one image's own"):
        sensitivity_map([hdu(), hdu()], psf=KING, method="band-fit")


def test_emldetects_band_likelihood_has_three_degrees_of_freedom():
    band = sensitivity_map(epic(), method="band-fit").counts["MEAN"]
    assert band == pytest.approx(
        sensitivity_map(epic(), calibration="none").counts["MEAN"], rel=1e-4
    )
