import numpy as np
import pytest
from astropy.table import Table
from scipy.integrate import dblquad, quad
from scipy.optimize import brentq
from scipy.stats import norm

from sensmap import SensmapError, conditional_mean, delta_c_from_detml
from sensmap.maps.field import disc_offsets
from sensmap.missions.bands import BANDS
from sensmap.missions.epic.ecf import psf_energy_kev
from sensmap.missions.epic.psf import epic_psf
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import EllipticalPsf, GaussianPsf, KingPsf

OFFSETS = np.array([[0, 0], [1, 0], [-0.3, 1.4], [3, -2], [14, 5]], float)


def fractions(psf, offsets, pixel=4, source=(0, 0)):
    offsets, sources = np.asarray(offsets, float), np.array([source], float)
    return psf.pixel_fractions(Geometry.square(pixel), sources, offsets)[0].astype(float)


def over_pixel(profile, x, y, pixel=4):
    low_x, low_y = (x - 0.5) * pixel, (y - 0.5) * pixel
    return dblquad(lambda v, u: profile(u, v), low_x, low_x + pixel, low_y, low_y + pixel)[0]


@pytest.mark.parametrize(("core", "alpha"), [(6.44, 1.656), (0.6, 1.5), (20, 1), (5, 3)])
def test_king_against_quadrature(core, alpha):
    def profile(u, v):
        return (1 + (u * u + v * v) / core**2) ** -alpha

    flux = quad(lambda r: 2 * np.pi * r * profile(r, 0), 0, 900, points=[core, 10 * core])[0]
    expected = [over_pixel(profile, x, y) / flux for x, y in OFFSETS]
    np.testing.assert_allclose(fractions(KingPsf(core, alpha), OFFSETS)[0], expected, rtol=2e-4)


@pytest.mark.parametrize("fwhm", [1, 6, 30])
def test_gaussian_against_the_error_function(fwhm):
    edges = norm(scale=fwhm / 2.354820045 / 4).cdf
    expected = np.prod(edges(OFFSETS + 0.5) - edges(OFFSETS - 0.5), axis=1)
    np.testing.assert_allclose(fractions(GaussianPsf(fwhm), OFFSETS)[0], expected, 2e-4, 1e-7)


def test_ellipse_is_tangential_and_has_its_gaussian_core():
    psf = EllipticalPsf("test", [0, 6], [8, 10], [1.7, 1.8], [0, 0.5], [5, 5], [0.4, 0.4])

    def profile(radial, tangential):
        q_squared = tangential**2 + (radial / 0.5) ** 2
        return (1 + q_squared / 100) ** -1.8 + 0.4 * np.exp(-4 * np.log(2) * q_squared / 25)

    flux = quad(lambda q: np.pi * q * profile(0, q), 0, 900 / 0.5**0.5, points=[10, 100])[0]
    c, s = 0.6, 0.8
    expected = [
        over_pixel(lambda u, v: profile(c * u + s * v, c * v - s * u), x, y) / flux
        for x, y in OFFSETS
    ]
    for distance in (90, 400):  # at the last angle, and held beyond it
        p = fractions(psf, OFFSETS, source=(c * distance, s * distance))[0]
        np.testing.assert_allclose(p, expected, rtol=3e-4)


def test_derivatives_and_evenness():
    psf, source, offsets = epic_psf("pn", 3), (120, -90), disc_offsets(6)
    p, px, py = fractions(psf, offsets, source=source)
    np.testing.assert_allclose(p, p[::-1], rtol=3e-4)
    for derivative, step in ((px, (0.02, 0)), (py, (0, 0.02))):
        moved = [fractions(psf, offsets - np.multiply(k, step), source=source)[0] for k in (1, -1)]
        np.testing.assert_allclose(derivative, (moved[0] - moved[1]) / 0.04, atol=5e-5)


@pytest.mark.parametrize(
    ("camera", "encircled"),
    [
        ("pn", [0.71, 0.88, 0.93, 0.95]),
        ("MOS1", [0.68, 0.83, 0.89, 0.92]),
        ("MOS2", [0.69, 0.83, 0.89, 0.93]),
    ],
)
def test_epic_encircled_energy_is_that_of_the_sas_manual(camera, encircled):
    psf = epic_psf(camera, psf_energy_kev(BANDS[4]))
    ours = [fractions(psf, disc_offsets(r), pixel=1)[0].sum() for r in (15, 30, 45, 60)]
    np.testing.assert_allclose(ours, encircled, rtol=0.05)


def test_pn_peak_is_that_of_the_papers_template():
    assert fractions(epic_psf("pn", 3), [[0, 0]])[0, 0] == pytest.approx(0.073, rel=0.05)


def test_epic_psfs_predict_the_counts_of_real_detections(real_data):
    def ratio(row):
        camera = {"EPN": "pn", "EMOS1": "MOS1", "EMOS2": "MOS2"}[row["camera"]]
        psf = epic_psf(camera, psf_energy_kev(BANDS[row["band"]]))
        p = fractions(psf, disc_offsets(15), source=(15 * row["offaxis_arcmin"], 0))[0]
        delta_c = delta_c_from_detml(row["det_ml"])
        counts = brentq(lambda s: conditional_mean(s, row["background"], p) - delta_c, 0.1, 1e4)
        return counts / (row["rate"] * row["exposure"])

    rows = Table.read(real_data / "emldetect" / "4xmm_rows.csv")
    ratios = [ratio(row) for row in rows if 4 <= row["det_ml"] <= 40]
    assert np.median(ratios) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("camera", ["pn", "MOS1", "MOS2"])
@pytest.mark.parametrize("energy", [0.3, 7.3, 12])
def test_epic_psfs_change_smoothly_through_the_axis_and_beyond_the_field(camera, energy):
    sources = np.column_stack([np.arange(-5.0, 300), np.zeros(305)])
    p = epic_psf(camera, energy).pixel_fractions(Geometry.square(4), sources, OFFSETS[:2])[:, 0]
    assert np.abs(np.diff(np.log(p), axis=0)).max() < 0.03


@pytest.mark.parametrize("make", [lambda: KingPsf(0, 1.5), lambda: GaussianPsf(np.nan)])
def test_impossible_profiles_are_refused(make):
    with pytest.raises(SensmapError, match="positive"):
        make()


@pytest.mark.parametrize("source", [(0, 0), (130, -110)])
def test_the_wings_alone_are_as_exact_as_beside_the_core(source):
    # A vector takes the finest rule that any of its pixels needs; far out, that is a series.
    psf, wings = epic_psf("MOS2", 3), disc_offsets(30)[:1600:107]
    beside_core = fractions(psf, [(0, 0), *wings], source=source)[:, 1:]
    alone = fractions(psf, wings, source=source)
    assert np.any(alone != beside_core)
    np.testing.assert_allclose(alone / alone[0], beside_core / alone[0], atol=1e-4)
