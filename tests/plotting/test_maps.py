import sys
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import sensmap
from sensmap.cli.main import main
from sensmap.plotting import maps


@pytest.fixture(scope="module")
def result():
    pointing = sensmap.synthetic_pointing(size=48)
    pointing.background.header["OBJECT"] = r"$5 field \oops$"
    return sensmap.sensitivity_map(
        pointing.background, exposure=pointing.exposure, percentiles=[10], completeness=[90]
    )


def test_the_picture_shows_the_maps_and_names_each_curve(result):
    figure = result.plot()
    panels = [axes for axes in figure.axes if hasattr(axes, "coords")]
    for panel, curve in zip(panels, ("MEAN", "P10", "C90"), strict=True):
        np.testing.assert_array_equal(
            panel.images[0].get_array().filled(np.nan), result.flux[curve]
        )
        assert panel.images[0].get_extent() == [-0.5, 47.5, -0.5, 47.5]
        assert panel.get_title().startswith(curve)
    (areas,) = [axes for axes in figure.axes if axes.get_legend()]
    lines = {" ".join(line.get_label().split()): line for line in areas.lines}
    line = lines["P10: 90% of sources fitted at this flux pass"]
    np.testing.assert_array_equal(line.get_ydata(), result.coverage["FLUX"]["AREA_P10"])
    assert "C90: 90% of sources of this true flux are detected" in lines and len(lines) == 5


def test_a_large_map_is_thinned_without_losing_a_lone_strip():
    limits = np.full((3000, 3000), np.nan, np.float32)
    limits[1501, 100:2900] = 1
    shown = limits[maps._window(limits)]
    assert max(shown.shape) <= 1300 and np.isfinite(shown).sum() > 900


def test_sensmap_plot(result, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)  # Importing it would now fail.
    result.write("sens.fits.gz")
    assert main(["plot", "sens.fits.gz"]) == 0
    assert Path("sens.png").read_bytes().startswith(b"\x89PNG")
    assert main(["plot", "sens.fits.gz"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    Path("s.pdf").touch()
    assert main(["plot", "sens.fits.gz", "-o", "s.pdf", "--overwrite", "--quiet"]) == 0
    assert Path("s.pdf").read_bytes().startswith(b"%PDF") and capsys.readouterr().out == ""


def test_files_that_cannot_be_drawn(result, tmp_path):
    result.write(tmp_path / "cut.fits")
    (tmp_path / "cut.fits").write_bytes((tmp_path / "cut.fits").read_bytes()[:30_000])
    fits.PrimaryHDU().writeto(tmp_path / "foreign.fits")
    for name, cause in (("cut.fits", "truncated"), ("foreign.fits", "not a file that sensmap")):
        with pytest.raises(sensmap.SensmapError, match=cause):
            sensmap.plot_file(tmp_path / name)
