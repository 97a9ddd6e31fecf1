import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sensmap import SensmapError, sensitivity_map
from sensmap.maps.selection import Selection, detection_probability
from sensmap.survey.any_pointing import AreaGain, CompletenessInAny
from tests.survey.fields import (
    QUICK,
    RADIUS,
    area_at,
    map_of,
    read_mosaic,
    run,
    sample,
    union_of_two,
    write_pair,
    write_pointing,
)

CURVES = {"percentiles": [10], "completeness": [90]}
FLUXES = np.geomspace(2e-16, 2e-14, 60)


@pytest.mark.parametrize("overlap", ["deepest", "any", "joint"])
def test_one_pointing_is_its_own_map(tmp_path, overlap):
    row = write_pointing(tmp_path, "a", turn=20.0)
    survey, alone = run(tmp_path, [row], overlap=overlap, **CURVES), map_of(tmp_path, row, **CURVES)
    for name, expected in alone.flux.items():
        image, wcs = read_mosaic(survey.mosaics[0], f"FLUX_{name}")
        assert_array_equal(image, expected)
        assert_allclose(wcs.calc_footprint(), alone.wcs.calc_footprint(axes=image.shape))
        table = survey.coverage["FLUX"]
        counted = np.sum(expected.reshape(-1, 1) <= np.asarray(table["S"]), axis=0)
        assert_allclose(table[f"AREA_{name}"], counted * (4 / 3600) ** 2, rtol=1e-5)
    for quantity, table in alone.coverage.items():
        for column in ("AREA_PROB", "AREA_TRUE"):
            ours = area_at(survey, column, table["S"], quantity)
            assert_allclose(ours, table[column], atol=2e-3 * alone.area_deg2)
    (row,) = survey.pointings
    assert row["AREA"] == pytest.approx(alone.area_deg2)
    assert row["MEDIAN_LIMIT"] == pytest.approx(np.nanmedian(alone.flux["MEAN"]), rel=1e-6, abs=0)
    assert (row["EXPOSURE"], row["BACKGROUND"]) == pytest.approx((3e4, 1e-7 * 3e4 * 3600), 1e-3)


@pytest.mark.parametrize(
    ("first", "second", "settings"),
    [
        ((150, 2), (150, 2 + RADIUS + 2 / 3600), {}),  # Exactly half a pixel off.
        ((360 - RADIUS / 2, 0), (RADIUS / 2, 0), {"turn": 31.0}),
        ((10, 90 - RADIUS / 4), (190, 90 - 0.75 * RADIUS), {"pixel": 2.5}),
        ((0, -90), (77, RADIUS - 90), {"pixel": 4.35, "turn": 45.0}),
    ],
)
def test_the_area_is_the_union_anywhere(tmp_path, first, second, settings):
    rows = [
        write_pointing(tmp_path, "a", *first),
        write_pointing(tmp_path, "b", *second, **settings),
    ]
    survey = run(tmp_path, rows)
    apart = RADIUS + (0 if settings else 2 / 3600)
    lens = 2 * np.pi * RADIUS**2 - union_of_two(apart)
    assert survey.area_deg2 == pytest.approx(survey.pointings["AREA"].sum() - lens, rel=0.002)
    # The overlap and the mosaic count whole pixels, and half a pixel across the lens is 3% of it.
    assert survey.overlap_area_deg2 == pytest.approx(lens, rel=0.03)
    for column in survey.coverage["FLUX"].colnames[1:]:
        assert survey.coverage["FLUX"][column][-1] == pytest.approx(survey.area_deg2, rel=1e-4)
    image, wcs = read_mosaic(*survey.mosaics)
    painted = np.isfinite(image).sum() * wcs.proj_plane_pixel_area().value
    assert painted == pytest.approx(survey.area_deg2, rel=0.01)


def test_deepest_takes_the_lower_flux_limit_and_ignores_the_order(tmp_path):
    rows = write_pair(tmp_path)
    survey = run(tmp_path, rows, **CURVES)
    maps = [map_of(tmp_path, row, **CURVES) for row in rows]
    image, wcs = read_mosaic(*survey.mosaics, "FLUX_C90")
    ra, dec = wcs.wcs_pix2world(*np.indices(image.shape)[::-1] + 0.01, 0)
    mean, c90 = (
        np.array([sample(m.flux[c], m.wcs, ra, dec) for m in maps]) for c in ("MEAN", "C90")
    )
    second = np.nan_to_num(mean[1], nan=1) < np.nan_to_num(mean[0], nan=1)
    assert 0.2 < second[np.isfinite(mean).all(axis=0)].mean() < 0.8
    expected = np.where(second, c90[1], c90[0])
    assert_array_equal(np.isnan(image), np.isnan(expected))
    assert_allclose(image, expected, rtol=0.03)
    counted = np.sum(expected.reshape(-1, 1) <= FLUXES, axis=0) * (4 / 3600) ** 2
    assert_allclose(area_at(survey, "AREA_C90", FLUXES), counted, atol=0.005 * survey.area_deg2)
    assert list(survey.coverage) == ["COUNTS", "FLUX"]  # The ECFs differ, so rates do not compare.

    backward = run(tmp_path, rows[::-1], "backward", **CURVES)
    assert_array_equal(backward.coverage["FLUX"], survey.coverage["FLUX"])


def test_any_multiplies_the_chances_of_a_miss(tmp_path):
    depths = {"a": 3e4, "b": 2.5e4, "c": 1e4}
    rows = [write_pointing(tmp_path, n, seconds=s, vignetting=0) for n, s in depths.items()]
    inner = tmp_path / "inner.reg"
    inner.write_text('fk5; circle(150,2,80")')
    either, deepest = (
        run(tmp_path, rows, o, overlap=o, include=inner, **CURVES) for o in ("any", "deepest")
    )
    singles = [run(tmp_path, [row], row["pointing"], include=inner) for row in rows]
    missed = np.prod([1 - area_at(s, "AREA_TRUE", FLUXES) / s.area_deg2 for s in singles], axis=0)
    found = area_at(either, "AREA_TRUE", FLUXES) / either.area_deg2
    assert_allclose(found, 1 - missed, atol=0.005)
    assert np.max(found - area_at(deepest, "AREA_TRUE", FLUXES) / deepest.area_deg2) > 0.15
    c90 = np.nanmedian(read_mosaic(*either.mosaics, "FLUX_C90")[0])
    assert np.interp(c90, FLUXES, 1 - missed) == pytest.approx(0.9, abs=0.005)

    for column in ("AREA_MEAN", "AREA_P10", "AREA_PROB"):
        ours, theirs = (area_at(survey, column, FLUXES) for survey in (either, deepest))
        assert_allclose(ours, theirs, atol=1e-3 * either.area_deg2)
    response = either.response
    true_area = area_at(either, "AREA_TRUE", response.true)
    assert_allclose(response.area.sum(axis=1), true_area, atol=3e-3 * either.area_deg2)
    assert "deepest pointing" in fits.getval(either.folder / "coverage.fits", "OVERRULE")


@given(
    limits=st.lists(st.floats(1, 5), min_size=1, max_size=8),
    repeats=st.sampled_from([1, 1, 3, 30]),
    steepness=st.floats(1.8, 30),
    widening=st.floats(0.05, 0.95),
    noise=st.floats(-6, -2.7),
)
@example(limits=[1, 1], repeats=30, steepness=3, widening=0.5, noise=-3)
def test_completeness_and_gain_follow_the_product(limits, repeats, steepness, widening, noise):
    shape = dict.fromkeys(Selection._fields, 0.9)
    shape |= {"steepness": steepness, "widening": widening, "noise": noise}
    layers = [Selection(**shape | {"limit": limit}) for limit in sorted(limits)] * repeats
    pixel, deepest = np.array([7]), np.float32(layers[0])[:, None]
    ladder, gain = (
        CompletenessInAny(pixel, deepest),
        AreaGain(pixel, deepest, np.array([2.0]), np.array([3.0])),
    )
    for layer in layers:
        for either in (ladder, gain):
            either.add(np.array([2, 7, 9]), np.float32([layers[-1], layer, layers[0]]).T)

    def exact(true):
        return 1 - np.prod([1 - detection_probability(layer, true) for layer in layers], axis=0)

    for probability in (0.05, 0.5, 0.9, 0.999):
        reached = exact(ladder.complete_at(probability))
        assert reached == pytest.approx(max(probability, exact(0.0)), abs=0.01)
    doubled, area = gain.curve()
    alone = detection_probability(layers[0], doubled / 2)
    assert_allclose(alone + area / 3, exact(doubled / 2), atol=1e-4)


def test_joint_equals_one_fit_to_all_images(tmp_path):
    rows = [
        *write_pair(tmp_path),
        write_pointing(tmp_path, "c", 150 + RADIUS, seconds=5e4, turn=30.0),
    ]
    survey = run(tmp_path, rows, overlap="joint", **CURVES)
    # The first pointing on a grid that is large enough for all.
    files = {role: [tmp_path / row[role] for row in rows] for role in ("background", "exposure")}
    for paths in files.values():
        data, header = fits.getdata(paths[0], header=True)
        wcs = WCS(header)
        wcs.wcs.crpix += 50
        paths[0] = np.pad(data, 50), wcs
    together = sensitivity_map(**files, ecf=[row["ecf"] for row in rows], **QUICK, **CURVES)
    assert together.n_images.max() == 3
    assert survey.area_deg2 == pytest.approx(together.area_deg2, rel=0.005)
    for column in survey.coverage["FLUX"].colnames[1:]:
        ours, theirs = (area_at(each, column, FLUXES) for each in (survey, together))
        assert_allclose(ours, theirs, atol=0.01 * survey.area_deg2)
    image, wcs = read_mosaic(*survey.mosaics)
    ra, dec = wcs.wcs_pix2world(*np.indices(image.shape)[::-1], 0)
    ratio = image / sample(together.flux["MEAN"], together.wcs, ra, dec)
    assert np.nanpercentile(abs(ratio - 1), 95) < 0.03
    ra, dec = together.wcs.wcs_pix2world(*np.indices(together.n_images.shape)[::-1], 0)
    for row, median in zip(rows, survey.pointings["MEDIAN_LIMIT"], strict=True):
        inside = sample(*read_mosaic(tmp_path / row["exposure"], 0), ra, dec) > 0
        assert_allclose(median, np.nanmedian(together.flux["MEAN"][inside]), rtol=0.01)


def test_a_stack_too_deep_for_one_fit_is_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr("sensmap.survey.joint.MAX_IMAGES", 2)
    rows = [write_pointing(tmp_path, name, seconds=1e4 * int(name)) for name in "123"]
    with pytest.raises(SensmapError, match="3 images overlap at pointing 1"):
        run(tmp_path, rows, overlap="joint")
    assert not (tmp_path / "out").exists()


def test_without_ecfs_the_survey_is_in_one_pointings_rate(tmp_path):
    rows = [write_pointing(tmp_path, "a"), write_pointing(tmp_path, "b", dec=2 + RADIUS)]
    with_flux = run(tmp_path, rows, overlap="joint")
    in_rate = run(tmp_path, [row | {"ecf": ""} for row in rows], "rate", overlap="joint")
    assert (list(with_flux.coverage), list(in_rate.coverage)) == (
        ["COUNTS", "RATE", "FLUX"],
        ["COUNTS", "RATE"],
    )
    expected = area_at(with_flux, "AREA_TRUE", FLUXES)
    for survey in (with_flux, in_rate):
        assert_allclose(area_at(survey, "AREA_TRUE", FLUXES * 2e11, "RATE"), expected, rtol=0.01)


def test_regions_restrict_the_area(tmp_path):
    rows = [*write_pair(tmp_path), write_pointing(tmp_path, "far", ra=330.0)]
    (tmp_path / "in.reg").write_text(f'fk5; circle(150,{2 + RADIUS / 2},95")')
    (tmp_path / "out.reg").write_text(f'fk5; circle(150,{2 + RADIUS},30")')
    survey = run(tmp_path, rows, include=tmp_path / "in.reg", exclude=tmp_path / "out.reg")
    assert survey.area_deg2 == pytest.approx(np.pi * (95**2 - 30**2) / 3600**2, rel=0.01)
    assert list(survey.pointings["STATUS"]) == ["used", "used", "outside"]

    for text, cause in [
        ('fk5; circle(20,20,9")', "no usable pixel"),
        ("image; circle(9,9,9)", "sky coord"),
    ]:
        (tmp_path / "bad.reg").write_text(text)
        with pytest.raises(SensmapError, match=cause):
            run(tmp_path, rows, "none", include=tmp_path / "bad.reg")
    assert not (tmp_path / "none").exists()


def test_real_exposure_maps_give_their_union(tmp_path, real_data):
    rows, usable = [], []
    for obs_id, shift in (("0201901401", 0), ("0201903501", 0.15)):
        for camera in ("pn", "mos2"):
            name = f"{obs_id}_{camera}_exp1-0.50-2.00keVexpmap.fits.gz"
            exposure, header = fits.getdata(real_data / "overlapping-pointings" / name, header=True)
            header = fits.Header(
                {
                    key: header[key]
                    for key in header
                    if key[:-1] in ("CTYPE", "CRVAL", "CRPIX", "CDELT")
                }
            )
            header["CRVAL2"] += shift
            row = {"pointing": obs_id, "ecf": 6.0 if camera == "pn" else 2.0}
            for role, data in (("exposure", exposure), ("background", 2e-6 * exposure + 0.02)):
                row[role] = f"{obs_id}{camera}{role}.fits"
                fits.writeto(tmp_path / row[role], data, header)
            rows.append(row)
            usable.append((exposure, WCS(header)))
    survey = run(tmp_path, rows, ecut=3)
    x, y = np.random.default_rng(1).uniform(-150, 660, (2, 1_000_000))
    ra, dec = usable[0][1].wcs_pix2world(x, y, 0)
    share = np.any([sample(*each, ra, dec) > 0 for each in usable], axis=0).mean()
    expected = share * 810**2 * usable[0][1].proj_plane_pixel_area().value
    assert survey.area_deg2 == pytest.approx(expected, rel=0.005)
    assert survey.area_deg2 < 0.8 * survey.pointings["AREA"].sum()
