import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sensmap import SensmapError
from sensmap.maps.limits import solve_limits
from sensmap.survey.lookup import covering_fits
from sensmap.survey.pointings import Pointing
from tests.survey.fields import RADIUS, read_mosaic, run, write_pair, write_pointing


def flux_limits(fit):
    maps = solve_limits(
        fit.field,
        detml=fit.method.detml,
        curves=fit.curves,
        calibration=fit.method.calibration,
        pixel_area=lambda *window: np.ones(fit.field.shape)[window],
    )
    return maps.rate["MEAN"][fit.y, fit.x] / fit.rate_per_flux


@pytest.mark.parametrize("overlap", ["deepest", "any", "joint"])
def test_the_fits_give_the_mosaic_back(tmp_path, overlap, monkeypatch):
    rows = [*write_pair(tmp_path), write_pointing(tmp_path, "c", 150 + RADIUS, turn=30.0)]
    (tmp_path / "hole.reg").write_text('fk5; circle(150,2,20")')
    survey = run(tmp_path, rows, overlap=overlap, detml=8, exclude=tmp_path / "hole.reg")
    (image, wcs), (depth, _) = (
        read_mosaic(*survey.mosaics, n) for n in ("FLUX_MEAN", "N_POINTINGS")
    )
    ra, dec = (each.ravel() for each in wcs.wcs_pix2world(*np.indices(image.shape)[::-1], 0))
    loaded, load = [], Pointing.load
    monkeypatch.setattr(Pointing, "load", lambda *given: loaded.append(given) or load(*given))

    limits, fits, deepest = np.full(image.size, np.nan), np.zeros(image.size), np.zeros(image.size)
    for fit in covering_fits(survey.folder, [*ra, np.nan, 330], [*dec, 0, -2]):
        x, y = fit.wcs.wcs_world2pix(ra[fit.indices], dec[fit.indices], 0)
        assert_allclose([x, y], [fit.x, fit.y], atol=0.501)
        assert len(fit.pointings) == len(fit.field.images)
        limits[fit.indices[fit.is_deepest]] = flux_limits(fit)[fit.is_deepest]
        fits[fit.indices] += 1
        deepest[fit.indices] += fit.is_deepest
    assert_array_equal(deepest > 0, fits > 0)
    assert len(loaded) == 3 or overlap == "joint"
    fits = np.minimum(fits, 1) if overlap == "deepest" else fits
    assert fits.max() == (3 if overlap == "any" else 1)
    # The two may differ by a pixel along the rims.
    assert np.isclose(limits, image.ravel(), rtol=0.03, atol=0, equal_nan=True).mean() > 0.97
    assert np.mean(fits == (depth if overlap == "any" else depth > 0).ravel()) > 0.97


def test_inputs_may_move_with_the_survey_but_not_change(tmp_path):
    (tmp_path / "old").mkdir()
    run(tmp_path / "old", write_pair(tmp_path / "old"))
    new = (tmp_path / "old").rename(tmp_path / "new")
    (fit,) = covering_fits(new / "out", 150, 2 + 1.5 * RADIUS)
    assert (fit.pointings, fit.rate_per_flux) == (("b",), 2.5e11)
    assert list(covering_fits(new / "out", [], [])) == []

    write_pointing(new, "b", dec=2 + RADIUS)
    with pytest.raises(SensmapError, match=r"pointing b: .* has changed"):
        list(covering_fits(new / "out", 150, 2 + RADIUS))
    (new / "out/inputs.json").write_text("{")
    with pytest.raises(SensmapError, match="missing or damaged"):
        list(covering_fits(new / "out", 150, 2))


def test_a_split_exposure_in_a_record_of_format_1_gives_the_same_fluxes(tmp_path):
    halves = [
        write_pointing(tmp_path, name, seconds=seconds, TELESCOP="X", INSTRUME="Y")
        | {"pointing": "a", "band": "1:2"}
        for name, seconds in (("first", 1e4), ("second", 2e4))
    ]
    folder = run(tmp_path, halves).folder
    (before,) = covering_fits(folder, 150, 2)
    record = json.loads((folder / "inputs.json").read_text())
    # Version 0.1 summed the ECFs of both halves, and recorded no sky.
    record["pointings"][0]["rate_per_flux"] *= 2
    del record["pointings"][0]["sky"]
    (folder / "inputs.json").write_text(json.dumps(record))
    (after,) = covering_fits(folder, 150, 2)
    assert_allclose(flux_limits(after), flux_limits(before), rtol=1e-4)
