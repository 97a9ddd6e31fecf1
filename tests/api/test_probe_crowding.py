"""`probe` follows the same sky as its map."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import sensmap
from sensmap.sky.frames import pixel_to_radec
from tests.small_field import write_field, write_pipeline_folder
from tests.survey import fields


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    background, exposure, mask = write_field(tmp_path_factory.mktemp("sky"), size=96, band=3)
    return lambda **options: sensmap.sensitivity_map(
        background, exposure=exposure, mask=mask, exposure_time=2e5, **options
    )


def at(result, x, y, **columns):
    return Table(dict(zip(["RA", "DEC"], pixel_to_radec(result.wcs, x, y), strict=True)) | columns)


def test_completeness_is_that_of_the_crowded_map(make):
    crowded, plain = make(completeness=[50, 90]), make()
    y, x = (axis[::300] for axis in np.nonzero(crowded.flux["MEAN"] > 0))
    for percent in (50, 90):
        limits = crowded.flux[f"C{percent}"][y, x]
        sources = at(plain, x, y, FLUX=limits)
        probed = sensmap.probe(plain, sources, completeness=[percent]).table
        np.testing.assert_allclose(probed[f"FLUX_C{percent}"], limits, rtol=0.003)
        np.testing.assert_allclose(probed["P_DETECT"], percent / 100, atol=0.02)
    assert np.median(sensmap.probe(make(sources="none"), sources).table["P_DETECT"]) > 0.93


def test_probabilities_add_up_to_the_crowded_area(make):
    result = make()
    y, x = (axis[::7] for axis in np.nonzero(result.flux["MEAN"] > 0))
    curve = result.coverage.curves["TRUE"]
    for flux in np.nanmedian(result.flux["MEAN"]) * np.array([0.3, 1, 3]):
        probed = sensmap.probe(result, at(result, x, y, FLUX=np.full(len(x), flux))).table
        share = curve.area(np.log10([flux]))[0] / result.area_deg2
        assert probed["P_DETECT"].mean() == pytest.approx(share, abs=0.01)


def test_a_known_source_is_not_its_own_neighbour(make, tmp_path):
    empty = make(sources="none", completeness=[90])
    x, y = np.array([30, 36, 70]), np.array([30, 30, 70])
    blank = empty.flux["C90"][y, x]
    at(empty, x[::2], y[::2], FLUX=100 * blank[::2]).write(tmp_path / "list.fits")
    result = make(sources=tmp_path / "list.fits", completeness=[90])
    result.write(tmp_path / "map.fits")
    assert result.flux["C90"][30, 30] > 50 * blank[0]
    probed = sensmap.probe(tmp_path / "map.fits", at(result, x, y, FLUX=100 * blank)).table
    np.testing.assert_allclose(probed["FLUX_C90"][::2], blank[::2], rtol=0.15)
    assert probed["FLUX_C90"][1] == result.flux["C90"][30, 36] > 1.5 * blank[1]
    np.testing.assert_array_equal(probed["FLUX_MEAN"], result.flux["MEAN"][y, x])
    assert np.all(probed["P_DETECT"] > 0.99)
    here = sensmap.probe_position(result, *probed[0]["RA", "DEC"])
    assert here.limits["C90"] == pytest.approx(probed["FLUX_C90"][0], rel=0.01)
    assert here.detection_probability(here.limits["C90"]) == pytest.approx(0.9, abs=0.01)


def test_a_surveys_pointings_each_have_their_own_sky(tmp_path):
    deep = {"background": "b.fits", "exposure": "e.fits", "mask": "m.fits"}
    write_field(tmp_path, names=list(deep.values()), band=3)
    rows = [{"pointing": "a", **{key: str(tmp_path / name) for key, name in deep.items()}}]
    rows.append(fields.write_pointing(tmp_path, "b", ra=10.0) | {"psf": "gaussian:40", "band": 3})
    manifest = fields.write_manifest(tmp_path, rows)
    survey = sensmap.survey_coverage(manifest, tmp_path / "out", completeness=[90], threads=1)
    for row in rows:
        files = {key: tmp_path / row[key] for key in deep if key in row}
        own = {key: row[key] for key in ("psf", "band", "ecf") if key in row}
        result = sensmap.sensitivity_map(**files, **own, completeness=[90])
        y, x = (axis[::100] for axis in np.nonzero(result.flux["MEAN"] > 0))
        probed = sensmap.probe(survey, at(result, x, y)).table
        np.testing.assert_allclose(probed["FLUX_C90"], result.flux["C90"][y, x], rtol=0.005)


def test_a_map_without_crowding_ignores_the_counts_in_its_folder(tmp_path):
    (background,), *_ = write_pipeline_folder(tmp_path / "pps", cameras=["pn"])
    result = sensmap.sensitivity_map(tmp_path / "pps")
    hdus = result.to_hdulist()
    del hdus["CROWDING"]
    hdus.writeto(tmp_path / "old.fits")
    with fits.open(background) as image:
        image[0].data = np.random.default_rng(1).poisson(image[0].data).astype("i4")
        image.writeto(background.replace("BKGMAP", "IMAGE_"))
    assert sensmap.reload_setup(tmp_path / "old.fits").sky.is_empty
