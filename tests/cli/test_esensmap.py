"""Each shape of call that reduction scripts make to esensmap."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from scipy.special import gammainc

import sensmap
from sensmap.cli.make_sensmap import main
from tests.small_field import assert_valid_fits, contents, write_field, write_pipeline_folder

CALL = ["expimagesets=e.ds", "bkgimagesets=b.ds", "detmasksets=m.ds", "sensimageset=s.ds"]


@pytest.fixture(autouse=True)
def field(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SAS_CLOBBER", raising=False)
    write_field(".", ("b.ds", "e.ds", "m.ds"))


def expected_rate(background="b.ds", exposure="e.ds", mask="m.ds", detml=10):
    result = sensmap.sensitivity_map(background, exposure=exposure, mask=mask, detml=detml)
    return np.nan_to_num(result.rate["MEAN"], nan=-1)


def test_the_primary_is_the_rate_with_the_inputs_frame_and_keywords():
    assert main(CALL) == 0
    with fits.open("s.ds") as hdus:
        source, primary = fits.getheader("b.ds"), hdus[0]
        np.testing.assert_array_equal(primary.data, expected_rate())
        np.testing.assert_array_equal(primary.data == -1, fits.getdata("m.ds") == 0)
        assert primary.header["BITPIX"] == -32 and primary.header["DETML"] == 10
        for key in ("CRPIX1", "CRVAL2", "CDELT1", "CTYPE2", "INSTRUME", "OBS_ID", "PA_PNT"):
            assert primary.header[key] == source[key]
        assert np.isnan(hdus["RATE_MEAN"].data[primary.data == -1]).all()
    assert_valid_fits("s.ds")


@pytest.mark.parametrize("suffix", [".ds", ".img", ".FTZ"])
def test_single_files_in_another_order_with_verbosity_last(suffix):
    b, e, m = write_field("in", [name + suffix for name in "bem"])
    words = ["mlmin=5.91457904095048", f"sensimageset=s{suffix}", f"detmasksets={m}"]
    assert main([*words, f"bkgimagesets={b}", f"expimagesets={e}", "-V", "2"]) == 0
    rate = fits.getdata(f"s{suffix}")
    np.testing.assert_array_equal(rate, expected_rate(detml=5.91457904095048))
    assert Path(f"s{suffix}").read_bytes().startswith(b"\x1f\x8b") == (suffix == ".FTZ")


@pytest.mark.parametrize("bands", [(4,), (1, 2, 3, 4, 5)], ids=["a mask each", "15 and 3 masks"])
def test_lists_of_cameras_and_bands(bands):
    backgrounds, exposures, masks = write_pipeline_folder("pps", bands=bands)
    words = [
        "expimagesets=" + "  \n".join(exposures),
        "bkgimagesets=" + " ".join(f"'{name}'" for name in backgrounds),
        "detmasksets=" + " ".join(f"{name}:MASK" for name in masks),
    ]
    assert main([*words, "sensimageset=s.ds"]) == 0
    each = [mask for mask in masks for _ in bands]
    np.testing.assert_array_equal(fits.getdata("s.ds"), expected_rate(backgrounds, exposures, each))
    assert fits.getdata("s.ds", "N_IMAGES").max() == 3 * len(bands)
    assert_valid_fits("s.ds")


def test_lists_of_different_pointings(capsys):
    wide = write_field("wide", size=72)
    near = write_field("near", size=32, ra=150.01, roll=30.0, obs_id="9000000201")
    far = write_field("far", size=32, ra=150.05, obs_id="9000000301")

    def call(*fields):
        names = ("bkgimagesets", "expimagesets", "detmasksets")
        lists = [" ".join(files) for files in zip(*fields, strict=True)]
        return main([*map("=".join, zip(names, lists, strict=True)), "sensimageset=s.ds"])

    assert call(wide, near) == 0
    assert set(np.unique(fits.getdata("s.ds", "N_IMAGES"))) == {0, 1, 2}
    assert call(wide, far) != 0
    assert "sensmap survey" in capsys.readouterr().err


def test_a_link_named_esensmap_through_a_shell_as_pysas_calls_it(tmp_path):
    script = tmp_path / "make-sensmap"
    script.write_text(
        f"#!{sys.executable}\nfrom sensmap.cli.make_sensmap import main\nraise SystemExit(main())\n"
    )
    script.chmod(0o755)
    (tmp_path / "esensmap").symlink_to(script)
    environment = os.environ | {"PYTHONPATH": str(Path(sensmap.__file__).parents[1])}
    quoted = " ".join(re.sub("=(.*)", r"='\1'", word) for word in CALL)
    line = f"./esensmap -v && ./esensmap {quoted} && ./esensmap b.ds"
    run = subprocess.run(line, shell=True, env=environment, capture_output=True, text=True)
    assert run.stdout.startswith("esensmap (sensmap-") and run.returncode == 2
    assert re.fullmatch(r"\*\* esensmap: error \(ParameterError\), .*'b.ds'.*\n", run.stderr)
    np.testing.assert_array_equal(fits.getdata("s.ds"), expected_rate())


@pytest.mark.parametrize(("unit", "image"), [("flux", "FLUX_MEAN"), ("both", "RATE_MEAN")])
def test_outunit(unit, image):
    assert main([*CALL, f"outunit={unit}", "ecf=2.5", "percentile=10"]) == 0
    with fits.open("s.ds") as hdus:
        np.testing.assert_array_equal(hdus[0].data, np.nan_to_num(hdus[image].data, nan=-1))
        assert hdus[0].header["BUNIT"] == hdus[image].header["BUNIT"]
        np.testing.assert_allclose(hdus["FLUX_P10"].data * 2.5e11, hdus["RATE_P10"].data, rtol=1e-6)


def test_a_flux_is_never_guessed(capsys):
    for name in ("b.ds", "e.ds", "m.ds"):
        fits.delval(name, "FILTER")
    assert main([*CALL, "outunit=flux"]) == 1
    assert "needs ecf" in capsys.readouterr().err and not Path("s.ds").exists()


def test_the_box_method_meets_the_manuals_equation():
    assert main([*CALL, "method=box", "mlmin=8"]) == 0
    assert fits.getdata("m.ds")[23:26, 23:26].all()
    cell = fits.getdata("b.ds")[23:26, 23:26].sum(dtype=float)
    source = 0.3 * fits.getdata("s.ds")[24, 24] * fits.getdata("e.ds")[24, 24]
    assert -np.log(gammainc(cell + source, cell)) == pytest.approx(8, rel=2e-3)
    with fits.open("s.ds") as hdus:
        assert hdus[0].header["METHOD"] == "box" and "RESPONSE" not in hdus
    assert_valid_fits("s.ds")
    assert main([*CALL, "method=box", "percentile=10"]) == 1


def test_it_overwrites_unless_told_not_to_and_never_an_input(monkeypatch, tmp_path):
    Path("s.ds").write_text("old")
    before = contents(tmp_path)
    assert main([*CALL, "-c"]) == 1
    assert main([*CALL[:3], "sensimageset=m.ds"]) == 1
    with monkeypatch.context() as patch:
        patch.setenv("SAS_CLOBBER", "0")
        assert main(CALL) == 1
    assert contents(tmp_path) == before
    assert main([*CALL, "-o", "odf"]) == 0
    assert fits.getdata("s.ds").shape == (48, 48) and not Path("odf").exists()


def test_errors_and_warnings_have_sas_form(capsys):
    assert main([*CALL[1:], "expimagesets=absent.ds"]) == 1
    assert re.fullmatch(r"\*\* make-sensmap: error \(\w+\), absent.ds.*\n", capsys.readouterr().err)
    for name in ("b.ds", "e.ds", "m.ds"):
        fits.delval(name, "PA_PNT")
    assert main(CALL, program="esensmap") == 0
    assert re.fullmatch(r"(\*\* esensmap: warning \(Assumption\), .*\n)+", capsys.readouterr().err)
    assert main([*CALL, "-w", "0"]) == 0
    printed = capsys.readouterr()
    assert printed.out and not printed.err
    assert main([*CALL, "-V", "0"]) == 0
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("program", ["esensmap", "make-sensmap"])
def test_version_parameters_and_help_always_work(capsys, program):
    for option, text in (("-v", sensmap.__version__), ("-p", "mlmin=10"), ("-h", "examples:")):
        for words in ([option], [*CALL, option]):
            assert main(words, program=program) == 0
            assert text in capsys.readouterr().out
    assert not Path("s.ds").exists()
