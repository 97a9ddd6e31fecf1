import shutil

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import sensmap
from scripts.benchmarks.tiles import write_tiles
from sensmap import SensmapError
from sensmap.observation.requests import folder_counts
from sensmap.survey.manifest import list_pointings

SIDE, PIXEL_DEG = 120, 1 / 900


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Four tiles of one flat sky, in two rows."""
    folder = tmp_path_factory.mktemp("archive")
    write_tiles(folder, 4, SIDE)
    for path in folder.rglob("*.fits"):
        with fits.open(path, "update") as hdus:
            hdus[0].data[:] = 200 if "Exposure" in path.name else 0.01
    return folder


def survey(source, folder, **options):
    return sensmap.survey_coverage(source, folder / "out", threads=1, **options)


@pytest.mark.parametrize("overlap", ["deepest", "any", "joint"])
def test_tiles_are_counted_once_and_never_added(archive, tmp_path, overlap):
    result = survey(archive, tmp_path, overlap=overlap)
    assert list(result.pointings["POINTING"]) == ["060117", "063117", "060120", "063120"]
    assert result.area_deg2 == pytest.approx((SIDE * PIXEL_DEG * 11 / 6) ** 2, rel=0.002)
    alone = sensmap.sensitivity_map(archive / "120/060").flux["MEAN"]
    limits = np.concatenate([fits.getdata(path, "FLUX_MEAN").ravel() for path in result.mosaics])
    assert np.nanmin(limits) == pytest.approx(np.nanmin(alone), rel=1e-3)
    assert np.isfinite(limits).sum() * PIXEL_DEG**2 == pytest.approx(result.area_deg2, rel=0.02)
    # No fit is cut short where one tile gives way to the next.
    inner = fits.getdata(result.mosaics[0], "FLUX_MEAN")[20:-20, 20:]
    assert np.nanmax(inner) == pytest.approx(alone[60, 60], rel=0.005)


def test_a_tile_keeps_what_its_neighbour_does_not_cover(archive, tmp_path):
    shutil.copytree(archive / "120", tmp_path / "two/120")
    with fits.open(next(tmp_path.glob("two/120/063/*/*Exposure*")), "update") as hdus:
        hdus[0].data[:, -20:] = 0  # All that it shares with the tile to its west.
    area = survey(tmp_path / "two", tmp_path).area_deg2
    assert area == pytest.approx((SIDE * PIXEL_DEG) ** 2 * 11 / 6, rel=0.002)


def test_two_passes_over_one_tile_do_add_up(archive, tmp_path):
    shutil.copytree(archive / "120/060", tmp_path / "again")
    rows = [("one", str(archive / "120/060")), ("two", str(tmp_path / "again"))]
    manifest = Table(rows=rows, names=["pointing", "background"])
    for path in (tmp_path / "again").rglob("*.fits"):
        with fits.open(path, "update") as hdus:
            hdus[0].data *= 1.1
    single, joint = (
        np.median(survey(manifest, tmp_path / rule, overlap=rule).pointings["MEDIAN_LIMIT"])
        for rule in ("deepest", "joint")
    )
    assert 0.5 < joint / single < 0.8


def test_a_tiles_folder_brings_its_band_ecf_and_counts(archive, tmp_path):
    shutil.copytree(archive / "120/060", tmp_path, dirs_exist_ok=True)
    (tmp_path / "EXP_010").mkdir()
    counts = tmp_path / "EXP_010/em01_060120_024_Image_c010.fits.gz"
    counts.touch()
    assert folder_counts(tmp_path, None) == [counts]
    assert list_pointings(tmp_path)[0].options["counts"] == [str(counts)]
    (inputs,) = sensmap.sensitivity_map(archive / "120/060").setup.observation.inputs
    assert (str(inputs.band), inputs.ecf) == ("0.2:2.3", pytest.approx(10.7, rel=0.01))


def test_loose_tiles_are_a_survey_and_not_one_fit(archive, tmp_path):
    for path in archive.glob("120/*/*/*.fits"):
        shutil.copy(path, tmp_path)
    assert [listing.name for listing in list_pointings(tmp_path)] == ["060120", "063120"]
    with pytest.raises(SensmapError, match="holds 2 tiles"):
        sensmap.sensitivity_map(tmp_path)
    with pytest.raises(SensmapError, match="share their photons"):
        sensmap.sensitivity_map(sorted(tmp_path.glob("*Backgr*")))
