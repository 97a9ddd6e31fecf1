"""The blind search, on skies that share none of its code."""

import numpy as np
import pytest
from scipy.optimize import minimize

import sensmap
from scripts.checks.detect_real import compare
from sensmap.detection.chain import Detector
from sensmap.maps.field import Field, Image
from sensmap.missions.epic.psf import epic_psf
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import KingPsf
from tests.photon_sky import PSF, SECONDS, draw_counts, hdu, vignetted_exposure

EXPOSURE, LIVE = vignetted_exposure()
BACKGROUND = 0.25 * EXPOSURE / SECONDS + 0.15 * LIVE
KING = KingPsf(6.44, 1.656)


def field_of(*exposures, psf=KING):
    geometry = Geometry.square(4, (90, 90))
    share = 1 / len(exposures)
    return Field(tuple(Image(BACKGROUND, psf, geometry, each, None, share) for each in exposures))


@pytest.fixture(scope="module")
def detector():
    return Detector(field_of(EXPOSURE))


def search(detector, sources, seed=0, cores=None, background=BACKGROUND):
    counts = draw_counts(np.random.default_rng(seed), background, EXPOSURE, sources, cores)
    return detector.detect([counts])


def nearest(entries, x, y):
    distance = np.hypot(entries.x - x, entries.y - y)
    return distance.argmin(), distance.min()


def test_rates_and_positions_come_back_with_honest_errors(detector):
    lattice = [(x + 0.3, y - 0.4, 300) for x in (20, 55, 90, 160) for y in (20, 65, 110, 155)]
    pulls = []
    for seed in range(8):
        entries = search(detector, lattice, seed).entries
        for x, y, counts in lattice:
            own = entries.take(nearest(entries, x, y)[0])
            rate = (own.rate - counts / SECONDS) / (own.rate * own.counts_error / own.counts)
            pulls.append([rate, (own.x - x) / own.position_error, (own.y - y) / own.position_error])
    assert np.mean(pulls, axis=0) == pytest.approx([0, 0, 0], abs=0.27)
    assert np.std(pulls, axis=0) == pytest.approx([1, 1, 1], abs=0.2)


def test_a_likelihood_is_that_of_a_plain_cash_fit(detector):
    counts = draw_counts(np.random.default_rng(1), BACKGROUND, EXPOSURE, [(121.4, 50.2, 90)])
    found = detector.detect([counts])
    own = found.entries.take(0)
    rows, columns = np.nonzero(
        np.hypot(*(np.indices(counts.shape).T - [round(own.y), round(own.x)]).T) <= 15
    )
    n, exposure = counts[rows, columns], EXPOSURE[rows, columns]
    rest = found.backgrounds[0][rows, columns]

    def cash(fit):
        offsets = np.column_stack([columns, rows]) - fit[1:]
        light = (
            fit[0]
            * exposure
            / SECONDS
            * KING.pixel_fractions(Geometry.square(4), np.zeros((1, 2)), offsets)[0, 0]
        )
        return -2 * np.sum(n * np.log1p(light / np.fmax(rest, 1e-9)) - light)

    best = minimize(cash, [90, 121, 50], method="Nelder-Mead")
    assert own.detml == pytest.approx(sensmap.detml_from_delta_c(-best.fun), rel=0.02)
    assert [own.rate * SECONDS, own.x, own.y] == pytest.approx(best.x, rel=0.01)


def test_the_background_follows_gaps_and_vignetting_and_holds_no_wings(detector):
    sources = [(60, 70, 30000), (120, 140, 8000), (30, 150, 500)]
    fitted = np.mean([search(detector, sources, seed).backgrounds[0] for seed in range(6)], axis=0)
    radius = np.hypot(*(np.indices(LIVE.shape).T - (70, 60)).T)
    for part in (radius < 40, radius > 100, LIVE == 0.5):
        assert fitted[part].sum() / BACKGROUND[part].sum() == pytest.approx(1, abs=0.02)
    assert not fitted[LIVE == 0].any()


def test_diffuse_emission_goes_into_the_background_and_makes_no_sources(detector):
    y, x = np.indices(LIVE.shape)
    background = BACKGROUND * (1 + 2 * np.exp(-((x - 60) ** 2 + (y - 120) ** 2) / (2 * 28**2)))
    found = search(detector, [], background=background)
    assert np.sum(found.entries.core_radius == 0) <= 3
    patch = np.s_[100:140, 40:80]
    seen = found.backgrounds[0][patch].sum() + found.models[0][patch].sum()
    assert seen == pytest.approx(background[patch].sum(), rel=0.06)


@pytest.mark.parametrize(("arcsec", "entries"), [(10, 1), (32, 2)])
def test_close_pairs_merge_and_wide_ones_do_not(detector, arcsec, entries):
    for seed in range(4):
        found = search(detector, [(70, 80, 250), (70 + arcsec / 4, 80, 120)], seed).entries
        near = np.hypot(found.x - 72, found.y - 80) < 12
        assert near.sum() == entries
        assert found.rate[near].sum() * SECONDS == pytest.approx(370, rel=0.25)


@pytest.mark.parametrize("core", [3.0, 7.0])
def test_a_cluster_is_one_extended_source_beside_a_point(detector, core):
    sources, cores = [(80, 90, 6000), (40, 60, 300)], [core, 0]
    entries = search(detector, sources, cores=cores).entries
    cluster, point = (entries.take(nearest(entries, x, y)[0]) for x, y, _ in sources)
    assert cluster.core_radius == pytest.approx(core, rel=0.1)
    assert cluster.rate * SECONDS == pytest.approx(6000, rel=0.08)
    assert cluster.ext_ml > 100
    assert point.core_radius == 0
    assert np.sum(np.hypot(entries.x - 80, entries.y - 90) < 25) == 1


def test_a_joint_fit_finds_what_no_image_shows_and_bridges_a_gap():
    exposures, random = (
        (EXPOSURE, EXPOSURE.T.copy(), EXPOSURE[::-1].copy()),
        np.random.default_rng(2),
    )
    faint = [(x, y, 11) for x in (70, 90, 110) for y in (45, 70, 105)]
    sources = [*faint, (130, 90, 400)]  # The last is in the first image's gap.
    counts = [draw_counts(random, 0.1 * e / SECONDS, e, sources) for e in exposures]
    flat = np.ones(LIVE.shape)
    images = [Image(flat, KING, Geometry.square(4), e, None, 1 / 3) for e in exposures]
    joint = Detector(Field(tuple(images))).detect(counts).entries
    alone = Detector(Field(tuple(images[:1]))).detect(counts[:1]).entries
    recovered = [sum(nearest(each, x, y)[1] < 3 for x, y, _ in faint) for each in (joint, alone)]
    assert recovered[0] >= 7 > recovered[1]
    assert joint.images[0] == 1
    assert joint.rate[0] * SECONDS == pytest.approx(3 * 400, rel=0.15)


def test_the_light_of_a_source_is_its_psf_far_into_the_wings():
    psf = epic_psf("pn", 1.5)
    detector = Detector(field_of(np.ones(LIVE.shape), psf=psf))
    position = np.array([[20.3, 19.6]])  # close to a node
    sources = detector.listed(position, np.array([1e6]), np.zeros(1))
    (light,) = detector.light(sources, [np.full(LIVE.shape, 0.1)])
    offsets = np.argwhere(np.ones(LIVE.shape))[:, ::-1] - position
    exact = 1e6 * psf.pixel_fractions(Geometry.square(4, (90, 90)), position, offsets)[0, 0]
    usable = (BACKGROUND.ravel() > 0) & (np.hypot(*offsets.T) < 215)
    np.testing.assert_allclose(light.ravel()[usable], exact[usable], rtol=0.04)


def test_a_higher_threshold_cuts_the_list_and_changes_no_source():
    sources = [(x, y, 10 + x / 3) for x in range(20, 170, 25) for y in (30, 90, 150)]
    counts = draw_counts(np.random.default_rng(4), BACKGROUND, EXPOSURE, sources)
    options = {"exposure": hdu(EXPOSURE), "psf": PSF}
    low, high = (sensmap.detect(hdu(counts), detml=t, **options).sources for t in (6, 12))
    assert 3 < len(high) < len(low)
    np.testing.assert_array_equal(high["RATE"], low["RATE"][low["DET_ML"] >= 12])


def test_a_real_ermldet_list_is_recovered(real_data):
    _ = real_data / "erosita-run/CountsImage_021.fits.gz"
    ratio = compare(real_data / "erosita-run").ratio
    assert len(ratio) > 100
    assert np.isfinite(ratio).mean() >= 0.95
    assert np.nanmedian(ratio) == pytest.approx(1, abs=0.05)


def test_abell_1835_does_not_shatter_into_points(real_data):
    sources = sensmap.detect(real_data / "a1835-mos2").sources
    arcsec = 4 * np.hypot(
        sources["X_IMA"] - sources["X_IMA"][0], sources["Y_IMA"] - sources["Y_IMA"][0]
    )
    assert (sources["RA"][0], sources["DEC"][0]) == pytest.approx((210.258, 2.878), abs=2e-3)
    assert sources["EXT"][0] > 8
    assert np.sum((arcsec < 100) & (sources["EXT"] == 0)) <= 2
