import os
import signal
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import sensmap
from sensmap.cli.make_sensmap import main
from tests.small_field import (
    assert_valid_fits,
    contents,
    room_for,
    write_field,
    write_pipeline_folder,
)

FIELD = ["bkg.fits", "--exposure", "exp.fits"]


@pytest.fixture(autouse=True)
def field(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_field(".")
    Path("spot.reg").write_text('fk5\ncircle(150.0,2.0,40")\n')
    Path("grid.csv").write_text("offaxis_arcmin,sector_phi,r_eml\n0,0,4\n")


def one_error_line(capsys):
    printed = capsys.readouterr()
    assert printed.out == "" and printed.err.count("\n") == 1
    assert printed.err.startswith("make-sensmap: error: ")
    return printed.err


def test_the_plain_call_writes_beside_the_user_and_sums_up(capsys):
    write_field("elsewhere", ("field.fits.gz", "e", "m"))
    assert main(["elsewhere/field.fits.gz:0", "--detml", "6", "--percentile", "10"]) == 0
    summary = capsys.readouterr().out
    limits = fits.getdata("field_sensmap.fits", "COUNTS_P10")
    assert f"{np.nanmedian(limits):.2f} ({np.nanmin(limits):.2f})" in summary
    assert "90% of sources fitted at this flux pass" in summary
    assert summary.split()[-2:] == ["Wrote", "field_sensmap.fits"]


@pytest.mark.parametrize(
    ("words", "keywords"),
    [
        ("--mask mask.fits --ecf 3", {"mask": "mask.fits", "ecf": 3}),
        ("--sky-background 1e-3", {"sky_background": 1e-3}),
        ("--detml 10", {"detml": 10}),
        ("--percentile 2.3 --percentile 90", {"percentiles": [2.3, 90]}),
        ("--completeness 90", {"completeness": 90}),
        ("--psf king:9,1.5", {"psf": "king:9,1.5"}),
        ("--ecut 0.68", {"ecut": 0.68}),
        ("--calibration closed-form", {"calibration": "closed-form"}),
        ("--calibration grid.csv", {"calibration": "grid.csv"}),
        ("--instrument MOS1", {"instrument": "MOS1"}),
        ("--band 0.5:2", {"band": "0.5:2"}),
        ("--optical-axis 150.1 2.1", {"optical_axis": (150.1, 2.1)}),
        ("--include spot.reg", {"include": "spot.reg"}),
        ("--exclude spot.reg", {"exclude": "spot.reg"}),
        ("--method box", {"method": "box"}),
    ],
)
def test_each_option_does_what_its_keyword_does(capsys, words, keywords):
    assert main([*FIELD, *words.split(), "--threads", "1", "--quiet", "-o", "s.fits"]) == 0
    assert capsys.readouterr() == ("", "")
    expected = sensmap.sensitivity_map("bkg.fits", exposure="exp.fits", **keywords).flux
    for curve, limits in expected.items():
        np.testing.assert_array_equal(fits.getdata("s.fits", f"FLUX_{curve}"), limits)
    plain = sensmap.sensitivity_map("bkg.fits", exposure="exp.fits").flux
    assert not np.array_equal(limits, plain["MEAN"], equal_nan=True)
    assert_valid_fits("s.fits")


def test_a_pipeline_folder_equals_its_files_named_one_by_one():
    backgrounds, exposures, masks = write_pipeline_folder("pps")
    assert main(["pps/", "--select", "pn:4", "--select", "MOS2:4"]) == 0
    words = [[backgrounds[i], "--exposure", exposures[i], "--mask", masks[i]] for i in (0, 2)]
    assert main([*words[0], *words[1], "-o", "named.fits"]) == 0
    np.testing.assert_array_equal(
        fits.getdata("pps_sensmap.fits", "FLUX_MEAN"), fits.getdata("named.fits", "FLUX_MEAN")
    )
    assert main(["pps", "-o", exposures[0], "--overwrite"]) == 1


def test_awkward_paths():
    folder = "my data: Müller's 星 $x"
    background, exposure, _ = write_field(folder, ("b: é.fits", "e [1].fits", "m"))
    assert main([background, "--exposure", exposure, "--plot", f"{folder}/é:1.svg"]) == 0
    assert Path(folder, "é:1.svg").read_text().startswith("<?xml")
    assert_valid_fits("b: é_sensmap.fits")
    assert sensmap.reload_setup("b: é_sensmap.fits").observation.field.has_exposure


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "BKG"),
        ("absent.fits", "absent.fits: no such file"),
        ("bkg.fits --detml high", "--detml"),
        ("bkg.fits --detml -1", "detml"),
        ("bkg.fits --detml nan", "detml"),
        ("bkg.fits --percentile 100", "percentile"),
        ("bkg.fits --completeness 0.9", "per cent"),
        ("bkg.fits --threads 0", "--threads"),
        ("bkg.fits --percent 10", "unrecognized"),
        ("bkg.fits --method boxy", "one of psf-fit, "),
        ("bkg.fits --include spot.reg --exclude spot.reg", "no usable pixel"),
        ("bkg.fits -o exp.fits", "--overwrite"),
        ("bkg.fits -o bkg.fits --overwrite", "also an input"),
        ("bkg.fits:0 -o bkg.fits --overwrite", "also an input"),
        ("bkg.fits --include spot.reg -o spot.reg --overwrite", "also an input"),
        ("bkg.fits --calibration grid.csv -o grid.csv --overwrite", "also an input"),
        ("absent.fits -o nowhere/s.fits", "nowhere"),
        ("absent.fits --plot map.doc", "must end in .png"),
        ("bkg.fits -o s.png --plot s.png", "different names"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(capsys, tmp_path, words, cause):
    before = contents(tmp_path)
    assert main(words.split()) in (1, 2)
    assert cause.lower() in one_error_line(capsys).lower().replace("det_ml", "detml")
    assert contents(tmp_path) == before


def test_overwrite():
    Path("s.fits").write_text("old")
    assert main([*FIELD, "-o", "s.fits", "--overwrite"]) == 0
    assert fits.getval("s.fits", "SMKIND") == "MAP"


def test_a_full_disk_leaves_the_old_maps_and_no_picture(capsys, tmp_path):
    assert main([*FIELD, "-o", "s.fits", "--quiet"]) == 0
    before = contents(tmp_path)
    with room_for(Path("s.fits").stat().st_size - 3000):
        status = main([*FIELD, "-o", "s.fits", "--overwrite", "--plot", "s.pdf"])
    assert status == 1 and "s.fits: could not be written" in one_error_line(capsys)
    assert contents(tmp_path) == before


def test_ctrl_c_during_the_write_leaves_the_old_maps(capsys, tmp_path, monkeypatch):
    Path("s.fits").write_text("old")
    before = contents(tmp_path)
    writeto = fits.HDUList.writeto

    def interrupted(hdus, path):
        writeto(hdus[:2], path)
        os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(fits.HDUList, "writeto", interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert main([*FIELD, "-o", "s.fits", "--overwrite"]) == 130
    finally:
        signal.signal(signal.SIGINT, handler)
    assert "interrupted" in one_error_line(capsys)
    assert contents(tmp_path) == before


def test_the_real_pipeline_field(capsys, real_data):
    folder = real_data / "a1835-mos2"
    background, exposure = (str(next(folder.glob(f"*{kind}*"))) for kind in ("BKGMAP", "EXPMAP"))
    assert main([background, "--exposure", exposure, "--percentile", "10", "-o", "s.fits"]) == 0
    usable = np.isfinite(fits.getdata("s.fits", "FLUX_P10"))
    lost = np.count_nonzero((fits.getdata(exposure) > 0) & ~usable)
    assert np.count_nonzero(usable) == 135_050
    assert f"{lost * (4 / 3600) ** 2:.3g} deg2 more is exposed" in capsys.readouterr().out
    assert_valid_fits("s.fits")
