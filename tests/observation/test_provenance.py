import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st

import sensmap
from sensmap import SensmapError, reload_setup
from sensmap.api.sensitivity import solve_setup
from sensmap.observation.locations import Location, options_from_json, options_to_json
from tests.small_field import write_field, write_pipeline_folder


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(folder="Müller & 星's run", **keywords):
    background, exposure, mask = write_field(f"{folder}/in", size=24)
    Path(folder, "hole.reg").write_text('fk5\ncircle(150.0,2.0,12")\n')
    result = sensmap.sensitivity_map(
        f"{background}:0", exposure=exposure, mask=[mask], exclude=f"{folder}/hole.reg", **keywords
    )
    result.write(f"{folder}/s.fits")
    return Path(folder), result


def assert_reproduces(path, result):
    again = solve_setup(reload_setup(path))
    assert again.flux.keys() == result.flux.keys()
    for curve, limits in result.flux.items():
        np.testing.assert_array_equal(again.flux[curve], limits)


def test_the_header_says_what_was_used_and_why(tmp_path):
    folder, result = make("run", detml=8, ecf=2.5)
    header = fits.getheader(folder / "s.fits")
    assert (header["DETML"], header["ECUT"], header["ECF1"]) == (8, 15, 2.5)
    assert "given" in header.comments["DETML"] and "default" in header.comments["ECUT"]
    assert (header["CAM1"], header["BAND1"], header["FILT1"][:4]) == ("pn", "4", "Thin")
    assert header["CALIB"] == result.setup.calibration.name and header["CALERROR"]
    for setting in ("camera", "band", "filter", "ecf", "psf", "axis"):
        assert f"{setting}: " in header["FROM1"]
    background = tmp_path.resolve() / "run/in/bkg.fits"
    assert header["BKG1"] == header["FILE1"] == str(background)
    assert header["SHA1"] == hashlib.sha256(background.read_bytes()).hexdigest()
    assert header["EXCLUDE"].endswith("hole.reg") and "INCLUDE" not in header


def test_the_file_alone_gives_the_same_maps_from_any_folder(monkeypatch):
    Path("grid.csv").write_text("offaxis_arcmin,sector_phi,r_eml\n0,0,4\n")
    options = {"detml": np.float32(7), "percentiles": np.array([10, 50]), "ecut": 0.8, "band": 3}
    folder, result = make(**options, optical_axis=(150.1, 2), calibration=Path("grid.csv"))
    monkeypatch.chdir(folder)
    assert_reproduces("s.fits", result)


def test_inputs_may_move_with_the_result():
    folder, result = make()
    folder.rename("moved")
    assert_reproduces("moved/s.fits", result)
    write_field(folder / "in", size=24, exposure=1e4)  # Other data now lie at the old place.
    assert_reproduces("moved/s.fits", result)


def test_the_result_may_move_alone_to_lie_beside_other_data():
    folder, result = make()
    write_field("other/in", size=24, exposure=1e4)
    shutil.move(folder / "s.fits", "other")
    assert_reproduces("other/s.fits", result)


def test_a_linked_input_is_found_when_the_link_is_gone():
    background, exposure, _ = write_field("store", size=24)
    Path("link.fits").symlink_to(background)
    result = sensmap.sensitivity_map("link.fits", exposure=exposure)
    result.write("s.fits")
    Path("link.fits").unlink()
    assert_reproduces("s.fits", result)


def test_a_pipeline_folder_may_move_but_not_grow():
    Path("run").mkdir()
    write_pipeline_folder("run/pps", cameras=["pn", "MOS1"], size=24)
    result = sensmap.sensitivity_map("run/pps")
    result.write("run/s.fits")
    Path("run").rename("moved")
    assert_reproduces("moved/s.fits", result)
    write_pipeline_folder("moved/pps", cameras=["MOS2"], size=24)
    with pytest.raises(SensmapError, match="other maps"):
        reload_setup("moved/s.fits")


def test_a_pattern_of_psf_files_moves_too():
    Path("run").mkdir()
    radius = np.hypot(*np.indices((81, 81)) - 40)
    fits.writeto("run/psf_1.fits", (1 + (radius / 6) ** 2) ** -2, fits.Header({"PIXSCALE": 1.0}))
    folder, result = make("run", psf="run/psf_*.fits")
    folder.rename("moved")
    assert_reproduces("moved/s.fits", result)


def test_a_changed_or_missing_input_is_named():
    folder, _ = make()
    with fits.open(folder / "in/exp.fits", mode="update") as hdus:
        hdus[0].data[3, 3] += 1
    with pytest.raises(SensmapError, match=r"星's run/in/exp.fits has changed"):
        reload_setup(folder / "s.fits")
    (folder / "in/bkg.fits").unlink()
    with pytest.raises(SensmapError, match=r"bkg.fits is no longer there"):
        reload_setup(folder / "s.fits")


def test_an_input_that_changed_before_the_write_does_not_pass_for_the_original():
    result = sensmap.sensitivity_map(write_field(".", size=24)[0])
    write_field(".", size=48)
    result.write("s.fits")
    with pytest.raises(SensmapError, match="has changed"):
        reload_setup("s.fits")


def test_an_image_in_memory_cannot_be_read_again():
    sensmap.sensitivity_map(sensmap.synthetic_pointing(size=16).background).write("s.fits")
    with pytest.raises(SensmapError, match="background was an object in memory"):
        reload_setup("s.fits")


@given(st.text(st.sampled_from("ab '\"&/\\é星\n\x7f\udcff"), max_size=200))
def test_any_path_survives_a_header(name):
    path = Path("/data", name)
    card = fits.Card("OPTIONS", options_to_json({"mask": [Location(path, path), None]}))
    text = fits.Header.fromstring(card.image)["OPTIONS"]
    assert options_from_json(text, lambda place: place.path) == {"mask": [str(path), None]}
