import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from sensmap import plot_file, sky_coverage
from sensmap.cli.main import main
from sensmap.coverage.reading import read_coverage
from tests.small_field import assert_valid_fits
from tests.survey.fields import map_of, run, write_manifest, write_pair, write_pointing


def test_the_command_and_its_files(tmp_path, monkeypatch, capsys, picture):
    monkeypatch.chdir(tmp_path)
    rows = [*write_pair(tmp_path), {"pointing": "gone", "background": "x", "exposure": "y"}]
    rows[0]["pointing"] = "=$α/../1$"
    write_manifest(tmp_path, rows)
    words = [
        "survey",
        "manifest.csv",
        "-o",
        "out",
        "--psf",
        "gaussian:12",
        "--ecut",
        "5",
        "--overlap",
        "ANY",
        "--threads",
        "1",
    ]
    assert main(words) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "[gone]" in line and "--skip-bad" in line

    assert main([*words, "--skip-bad", "--plot", "out/copy.svg"]) == 0
    assert "2 used, 1 skipped" in capsys.readouterr().out
    written = sorted(
        str(path.relative_to(tmp_path / "out")) for path in tmp_path.glob("out/**/*.*")
    )
    mosaic = "mosaics/0001__.._1_.fits"
    assert written == [
        "copy.svg",
        "coverage.fits",
        "healpix.fits",
        "inputs.json",
        "moc.fits",
        mosaic,
        "pointings.csv",
        "survey.png",
    ]
    assert Table.read("out/pointings.csv", encoding="utf-8")["POINTING"][0] == "'=$α/../1$"
    coverage = read_coverage("out")
    assert (coverage.quantity, coverage.detml, coverage.method) == ("FLUX", 6, "psf-fit")
    assert coverage.response is not None
    assert sky_coverage(f"out/{mosaic}").area_deg2 == pytest.approx(
        sky_coverage("out").area_deg2, 0.01
    )
    assert "2 pointings (1 skipped)" in plot_file("out").axes[-1].get_title()
    assert plot_file(f"out/{mosaic}").axes[0].images
    assert len(plot_file("out/pointings.csv").axes[0].collections[0].get_offsets()) == 2
    for name in ("coverage.fits", mosaic):
        assert_valid_fits(f"out/{name}")


def test_options_reach_every_pointing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    row = write_pointing(tmp_path, "a", ecf=None)
    write_manifest(tmp_path, [row])
    (tmp_path / "in.reg").write_text('fk5; circle(150,2,90")')
    (tmp_path / "out.reg").write_text('fk5; circle(150,2,20")')
    options = {"ecf": 3, "sky_background": 1e-3, "instrument": "MOS1", "band": 2, "detml": 9}
    options |= {"calibration": "none", "include": "in.reg", "exclude": "out.reg", "ecut": 5}
    words = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    words += ["--percentile=20", "--completeness=80", "--quiet"]
    for more in ([], ["--overwrite"]):
        assert main(["survey", "manifest.csv", "-o", "out", *words, *more]) == 0
    assert capsys.readouterr() == ("", "")
    expected = map_of(tmp_path, row, psf=None, percentiles=20, completeness=80, **options)
    for curve, image in expected.flux.items():
        np.testing.assert_allclose(
            fits.getdata("out/mosaics/0001_a.fits", f"FLUX_{curve}"), image, rtol=1e-3
        )


def test_scattered_pointings_are_drawn_on_the_whole_sky(tmp_path):
    rows = [
        write_pointing(tmp_path, str(ra), ra, dec) for ra, dec in ((0, 0), (90, 45), (270, -90))
    ]
    sky = plot_file(run(tmp_path, rows).folder).axes[0]
    dots = sorted(np.degrees(sky.collections[0].get_offsets()).round().tolist(), key=lambda p: p[1])
    assert (sky.name, dots[2], dots[0][1]) == ("mollweide", [90, 45], -90)
