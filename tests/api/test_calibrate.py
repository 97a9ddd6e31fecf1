import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import sensmap
from sensmap import SensmapError
from sensmap.cli.main import main
from sensmap.maps.field import disc_offsets
from sensmap.maps.flags import Flag
from sensmap.observation.loading import load_observation
from sensmap.simulation.fitter import fit_counts
from sensmap.simulation.scene import Scene
from sensmap.sky.frames import pixel_to_radec
from tests.small_field import assert_valid_fits, write_field

SETTINGS = {"psf": "king:8,1.6", "ecut": 7}
WORDS = ["--psf", "king:8,1.6", "--ecut", "7"]


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    return write_field(tmp_path_factory.mktemp("field"), size=200)[:2]


def planted(offaxis_arcmin):
    return 2 - 0.5 * offaxis_arcmin


@pytest.fixture(scope="module")
def lists(field, tmp_path_factory):
    """Source lists as emldetect lays them out: the reference fit, plus a known residual."""
    folder = tmp_path_factory.mktemp("sims")
    words = [field[0], "--exposure", field[1], *WORDS, "--inject", str(folder), "--images", "220"]
    assert main(["calibrate", *words, "--seed", "4", "--quiet"]) == 0
    observation = load_observation(field[0], exposure=field[1], **SETTINGS)
    positions = Table.read(folder / "positions.fits")
    pixels = np.column_stack([positions["X_IMA"], positions["Y_IMA"]])[::2].astype(int) - 1
    images = np.array([fits.getdata(path) for path in sorted(folder.glob("counts_*"))])
    columns = []
    for pixel in pixels:
        x, y = (pixel + disc_offsets(7)).T
        found = fit_counts(Scene.at(observation.field, *pixel), images[:, y, x])
        offaxis = np.hypot(*observation.field.images[0].geometry.detector_offsets(pixel)) / 60
        detml = sensmap.detml_from_delta_c(np.fmax(found.delta_c + planted(offaxis), 0))
        place = pixel_to_radec(observation.wcs, pixel[0] + found.x, pixel[1] + found.y)
        columns.append([*place, found.rate, detml])
    for number, values in enumerate(np.transpose(columns)):
        table = Table(np.repeat(values.T, 2, axis=0), names=("RA", "DEC", "RATE", "DET_ML"))
        table["ID_INST"] = table["ID_BAND"] = np.tile([0, 1], len(pixels))
        fits.BinTableHDU(table, name="SRCLIST").writeto(folder / f"list_{number}.fits")
    return sorted(folder.glob("list_*"))


@pytest.fixture(scope="module")
def reference_grid(field):
    return sensmap.calibrate(field[0], exposure=field[1], fits=4000, **SETTINGS)


def test_a_planted_residual_is_recovered(field, lists, reference_grid, tmp_path):
    words = [field[0], "--exposure", field[1], *WORDS, "--lists", *map(str, lists)]
    assert main(["calibrate", *words, "-o", str(tmp_path / "grid.fits")]) == 0
    assert_valid_fits(tmp_path / "grid.fits")
    grid = Table.read(tmp_path / "grid.fits")
    assert grid.meta["FITTER"] == "emldetect"
    excess = grid["r_eml"] - reference_grid.table["r_eml"] - planted(grid["offaxis_arcmin"])
    pulls = (excess / grid["r_eml_error"])[3:]
    assert len(pulls) >= 15
    assert abs(pulls.mean()) < 0.75
    assert pulls.std() < 1.6
    assert grid.meta["LOPO_LIN"] < grid.meta["LOPO_O0"]
    assert_valid_fits(lists[0].with_name("positions.fits"))
    assert_valid_fits(lists[0].with_name("counts_0001.FTZ"))


def test_lists_that_cannot_give_a_grid_are_refused(field, lists, tmp_path):
    def refused(paths, cause, **more):
        with pytest.raises(SensmapError, match=cause):
            sensmap.calibrate(field[0], lists=paths, **{"exposure": field[1], **SETTINGS, **more})

    table = Table.read(lists[0])
    table[table["DET_ML"] > 5].write(tmp_path / "cut.fits")
    table["DEC"] += 1
    table.write(tmp_path / "elsewhere.fits")
    refused([tmp_path / "cut.fits"], "mlmin=1")
    refused([tmp_path / "elsewhere.fits"], "injected position")
    refused(lists[:12], "too few fits")
    refused([lists[0], lists[0]], "twice")
    refused(lists, "with its exposure", exposure=None)


def test_a_built_grid_serves_its_own_settings_only(field, reference_grid, tmp_path):
    reference_grid.write(tmp_path / "grid.ecsv")

    def limits(background=field[0], exposure=field[1], **more):
        options = {"calibration": tmp_path / "grid.ecsv", **SETTINGS, **more}
        return sensmap.sensitivity_map(background, exposure=exposure, **options)

    gridded = limits()
    ratio = gridded.counts["MEAN"] / limits(calibration=None).counts["MEAN"]
    assert np.nanmedian(ratio) == pytest.approx(1, abs=0.01)
    inside = gridded.n_images > 0
    assert np.mean(gridded.flags[inside] & Flag.OUTSIDE_CALIBRATION > 0) < 0.02
    assert np.all(limits(detml=15).flags[inside] & Flag.OUTSIDE_CALIBRATION)
    for change, cause in [({"psf": "king:9,1.6"}, "PSF"), ({"ecut": 8}, "ecut")]:
        with pytest.raises(SensmapError, match=f"made with {cause}"):
            limits(**change)
    other = write_field(tmp_path, size=200, camera="MOS1")
    with pytest.raises(SensmapError, match="made with nu 3"):
        limits([field[0], other[0]], [field[1], other[1]])
    with pytest.raises(SensmapError, match="CSV cannot"):
        reference_grid.write(tmp_path / "grid.csv")
    assert len(sensmap.plot_file(tmp_path / "grid.ecsv").axes[0].containers) == 4


@pytest.mark.parametrize(
    "words", [[], ["--inject", "d", "-o", "g.fits"], ["-o", "g.fits", "--images", "5"]]
)
def test_options_that_do_not_go_together(field, words, capsys):
    assert main(["calibrate", field[0], *words]) == 2
    assert "--inject" in capsys.readouterr().err


def test_validate_shows_a_good_calibration_and_a_bad_one(field, tmp_path, capsys):
    def measured(*words):
        output = ["-o", str(tmp_path / "check.ecsv"), "--overwrite", "--fits", "400"]
        assert main(["validate", field[0], "--exposure", field[1], *output, *words]) == 0
        table = Table.read(tmp_path / "check.ecsv")
        return {(row["CURVE"], row["PIXELS"]): row["MEASURED"] for row in table}

    good = measured("--plot", str(tmp_path / "check.png"))
    assert good["MEAN", "anywhere"] == pytest.approx(1, abs=0.015)
    assert good["P10", "anywhere"] == pytest.approx(0.9, abs=0.02)
    assert good["C50", "beside gaps"] == pytest.approx(0.5, abs=0.025)
    assert "true flux are detected" in capsys.readouterr().out
    assert len(sensmap.plot_file(tmp_path / "check.ecsv").axes) == 2
    bad = measured("--calibration", "none", "--percentile", "50", "--seed", "1")
    assert bad["MEAN", "anywhere"] > 1.04
    assert bad["P50", "anywhere"] > 0.58
