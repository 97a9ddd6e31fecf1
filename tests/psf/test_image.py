import numpy as np
import pytest

from sensmap.maps.field import disc_offsets
from sensmap.psf.geometry import Geometry
from sensmap.psf.image import ImagePsf, PsfSet

ORIGIN = np.zeros((1, 2))
SQUARE = Geometry.square(4.0)


def profile(east, north):
    """An elliptical King profile at an angle, which any flip or turn would change."""
    return (1 + (east**2 + 2 * north**2 + east * north) / 36) ** -2.5


def integrated(to_sky, offsets):
    """The profile's share in pixels, by Gauss-Legendre quadrature and its exact total."""
    nodes, weights = np.polynomial.legendre.leggauss(8)
    within = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2) / 2
    east, north = np.moveaxis((offsets[..., None, :] + within) @ to_sky.T, -1, 0)
    total = np.pi * 36 / np.sqrt(1.75) / 1.5
    mean = profile(east, north) @ np.outer(weights, weights).ravel() / 4
    return mean * abs(np.linalg.det(to_sky)) / total


def image_psf(pixel, centre=(0.0, 0.0), reach=80):
    half = int(reach / pixel)
    to_sky = Geometry.square(pixel).to_sky
    offsets = np.moveaxis(np.mgrid[-half : half + 1, -half : half + 1][::-1], 0, -1) - centre
    return ImagePsf("test", 123 * integrated(to_sky, offsets), to_sky)


@pytest.mark.parametrize(("pixel", "centre"), [(1.0, (1, -1)), (1.1, (0.5, 0.5)), (2.0, (0.3, 0))])
@pytest.mark.parametrize("roll", [0, 90, 33])
def test_fractions_and_derivatives_match_quadrature(pixel, centre, roll):
    sin, cos = np.sin(np.radians(roll)), np.cos(np.radians(roll))
    to_sky = SQUARE.to_sky @ [[cos, sin], [-sin, cos]]
    offsets = disc_offsets(8) + np.array([0.3, -0.1])
    found = image_psf(pixel, centre).pixel_fractions(
        Geometry((0, 0), to_sky, to_sky), ORIGIN, offsets
    )
    expected = [integrated(to_sky, offsets)] + [
        (integrated(to_sky, offsets - step) - integrated(to_sky, offsets + step)) / 2e-4
        for step in np.eye(2) * 1e-4
    ]
    assert np.abs(found[0] - expected).max() < 3e-3 * pixel * np.max(expected)


def test_an_image_on_the_grid_of_the_map_comes_back_as_it_is():
    offsets = np.moveaxis(np.mgrid[-15:16, -15:16][::-1], 0, -1).astype(float)
    image = integrated(SQUARE.to_sky, offsets)
    found = ImagePsf("test", image, SQUARE.to_sky).fractions(SQUARE, offsets.reshape(-1, 2))
    np.testing.assert_allclose(found[0], image.ravel() / image.sum(), rtol=1e-5)


@pytest.mark.parametrize("shift", [0, 0.37])
def test_flux_is_conserved_and_none_lies_beyond_the_image(shift):
    offsets = disc_offsets(20) + shift
    found = image_psf(1.1, reach=30).pixel_fractions(SQUARE, ORIGIN, offsets)[0]
    assert found.sum(axis=1) == pytest.approx([1, 0, 0], abs=1e-5)
    assert not found[:, np.abs(offsets).max(axis=1) > 9].any()


def test_a_single_bright_pixel_gives_nothing_negative():
    image = np.pad([[1.0]], 4)
    found = ImagePsf("test", image, SQUARE.to_sky).fractions(SQUARE, disc_offsets(5) + 0.4)
    assert found[0].min() >= 0


def test_a_set_blends_smoothly_and_keeps_its_flux():
    positions = np.moveaxis(np.mgrid[-600:601:300, -600:601:300], 0, -1).reshape(-1, 2)
    y, x = np.mgrid[-20:21, -20:21]
    images = [
        ImagePsf("", np.exp(-(x**2 + y**2) / (18 + east / 100)), SQUARE.to_sky / 2)
        for east, _ in positions
    ]
    path = np.column_stack([np.arange(-400.0, 401), np.full(801, 30)])
    found = PsfSet("", images, positions).pixel_fractions(SQUARE, path, disc_offsets(12) * 1.0)
    peak, inside = found[:, 0, found.shape[2] // 2], np.abs(path[:, 0]) <= 150
    np.testing.assert_allclose(found[inside, 0].sum(axis=1), 1, atol=1e-4)
    np.testing.assert_allclose(found[:, 0].sum(axis=1), 1, atol=0.01)
    exact = [
        ImagePsf("", np.exp(-(x**2 + y**2) / (18 + 4 * at / 100)), SQUARE.to_sky / 2).fractions(
            SQUARE, ORIGIN
        )[0, 0]
        for at in path[inside, 0][::20]
    ]
    np.testing.assert_allclose(peak[inside][::20], exact, rtol=0.02)
    assert np.abs(np.diff(peak, 2)).max() < 0.06 * np.abs(np.diff(peak)).max()
    assert 0.8 * min(exact) < peak.min() < peak.max() < 1.2 * max(exact)


def test_one_psf_serves_many_frames_and_offsets_in_any_order():
    used, rng = image_psf(1.1, reach=30), np.random.default_rng(0)
    for pixel, shift in rng.integers(1, 6, (60, 2)):
        frame, offsets = Geometry.square(float(pixel)), disc_offsets(2) + shift / 10
        fresh = image_psf(1.1, reach=30).pixel_fractions(frame, ORIGIN, offsets)
        found = used.pixel_fractions(frame, ORIGIN, offsets)
        np.testing.assert_array_equal(found, fresh)
        found[:] = 0
