"""Crowding in a map: what it changes, what it leaves alone, and what it says."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import sensmap
from sensmap.coverage.reading import read_coverage
from sensmap.maps.flags import Flag
from tests.photon_sky import ECF, PSF, SECONDS, draw_counts, hdu

SHAPE = (150, 150)
EXPOSURE, BACKGROUND = np.full(SHAPE, SECONDS, "f4"), np.full(SHAPE, 0.15, "f4")
OPTIONS = {"exposure": hdu(EXPOSURE), "psf": PSF, "ecf": ECF, "band": "0.5:2"}
OPTIONS |= {"percentiles": 10, "completeness": [50, 90]}
SOURCES = [(40, 50, 3000), (110, 100, 60)]


def mapped(background=BACKGROUND, **options):
    return sensmap.sensitivity_map(hdu(background), **OPTIONS | options)


def listed():
    x, y, counts = np.transpose(SOURCES)
    return Table({"X_IMA": x + 1, "Y_IMA": y + 1, "RATE": counts / SECONDS})


@pytest.fixture(scope="module")
def empty():
    return mapped(sources="none")


@pytest.mark.parametrize("options", [{}, {"sources": listed()}])
def test_only_what_goes_by_true_flux_changes(empty, options):
    crowded = mapped(**options)
    for curve in ("MEAN", "P10"):
        np.testing.assert_array_equal(crowded.flux[curve], empty.flux[curve])
    ours, theirs = (each.coverage.curves for each in (crowded, empty))
    log_s = np.log10(np.nanmedian(empty.flux["C90"])) + np.linspace(-0.3, 0.3, 7)
    assert ours["PROB"].area(log_s) == pytest.approx(theirs["PROB"].area(log_s), rel=0.01, abs=1e-5)
    assert np.all(ours["TRUE"].area(log_s) < theirs["TRUE"].area(log_s))
    response = crowded.response
    rows = np.interp(log_s, np.log10(response.true), response.area.sum(axis=1))
    assert rows == pytest.approx(ours["TRUE"].area(log_s), rel=0.01)


def test_the_c_curves_of_a_flat_field_are_where_its_area_curve_has_them():
    crowded = mapped()
    for percent in (50, 90):
        limit = np.log10(crowded.flux[f"C{percent}"][75, 75])
        share = crowded.coverage.curves["TRUE"].area(limit) / crowded.area_deg2
        assert share == pytest.approx(percent / 100, abs=0.015)
    assert crowded.counts["C90"][75, 75] == pytest.approx(crowded.rate["C90"][75, 75] * SECONDS)


def test_a_richer_sky_crowds_more(empty):
    def c90(number):
        prior = sensmap.Prior.power_law(1.7, faint_bound=1e-17, above=(1e-15, number))
        return mapped(prior=prior).flux["C90"][75, 75] / empty.flux["C90"][75, 75]

    assert c90(1e-3) == pytest.approx(1, abs=0.03)
    assert 1.03 < c90(400) < c90(1600)


def test_a_list_and_the_counts_give_the_same_limits(empty):
    counts = draw_counts(np.random.default_rng(3), BACKGROUND, EXPOSURE, SOURCES)
    by_list, by_counts = mapped(sources=listed()), mapped(counts=hdu(counts))
    ratio = by_list.rate["C90"] / empty.rate["C90"]
    # On top of a source, only a brighter one gets an entry. Beside it, its wings add noise.
    assert by_list.counts["C50"][50, 40] == pytest.approx(3000, rel=0.03)
    assert ratio[50, 50] > 1.5 > ratio[50, 65] > ratio[10, 130]
    assert ratio[10, 130] == pytest.approx(1, abs=0.05)
    for pixel in [(50, 40), (50, 50), (50, 65), (10, 130)]:
        assert by_counts.rate["C90"][pixel] == pytest.approx(by_list.rate["C90"][pixel], rel=0.06)


def test_emission_that_the_background_lacks_raises_the_limit(empty):
    glow = BACKGROUND * (1 + 8 * (np.hypot(*(np.indices(SHAPE) - 75)) < 40)).astype("f4")
    counts = draw_counts(np.random.default_rng(3), glow, EXPOSURE)
    found, known = mapped(counts=hdu(counts)), mapped(glow, sources="none")
    inner = np.s_[60:90, 60:90]
    assert np.median(found.rate["C50"][inner] / known.rate["C50"][inner]) == pytest.approx(
        1, abs=0.1
    )


def test_the_file_and_the_summary_say_which_sky(empty, tmp_path):
    cases = {"if isolated": mapped(ecf=None), "on a typical sky": mapped()}
    for number, (words, result) in enumerate(cases.items()):
        result.write(path := tmp_path / f"{number}.fits")
        for name in ("RATE_C90", "COVERAGE_RATE", "RESPONSE"):
            assert fits.getval(path, "MEANING", name).endswith(words)
        assert read_coverage(path).sky.crowding.beam.area == pytest.approx(
            result.crowding.beam.area
        )
    assert "needs band and flux" in " ".join(cases["if isolated"].summary().split())
    np.testing.assert_array_equal(cases["if isolated"].rate["C90"], empty.rate["C90"])


def test_a_field_past_the_checked_depth_is_confusion_limited():
    assert not (mapped().flags & Flag.CONFUSED).any()
    deep = mapped(exposure_time=3e6)
    assert (deep.flags[20:-20, 20:-20] & Flag.CONFUSED).all()
    assert "confusion-limited" in deep.summary()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sources": Table({"RA": [10.0], "DEC": [2.0], "RATE": [0.1]})}, "other sky"),
        ({"sources": listed()["X_IMA", "Y_IMA"]}, "no brightness"),
        ({"sources": "none", "counts": hdu(np.ones(SHAPE, int))}, "empty sky"),
        ({"sources": listed(), "extent": 20}, "point sources only"),
        ({"prior": sensmap.Prior.power_law(2, faint_bound=1e-17)}, "per deg"),
    ],
)
def test_sources_that_cannot_be_used_are_refused(options, cause):
    with pytest.raises(sensmap.SensmapError, match=cause):
        mapped(**options)


def test_the_core_of_abell_1835_is_not_taken_for_blank_sky(real_data):
    own, blank = (
        sensmap.sensitivity_map(real_data / "a1835-mos2", completeness=90, sources=sources)
        for sources in (None, "none")
    )
    ratio = own.flux["C90"] / blank.flux["C90"]
    assert np.nanmedian(ratio[340:355, 320:335]) > 10
    assert np.nanmedian(ratio) == pytest.approx(1, abs=0.1)
