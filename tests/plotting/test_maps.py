import sys
from pathlib import Path

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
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
    assert f"C90: {result.meaning('C90')}" in lines and len(lines) == 5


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


@pytest.fixture(scope="module")
def saved(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "field.fits"
    result.write(path)
    return path


def test_one_map_is_drawn_with_its_band_and_with_sources_marked(result, saved):
    sources = SkyCoord.from_pixel([5, 30], [40, 12], result.wcs).galactic
    (axes,) = sensmap.plot_file(saved, panel="c90", catalogue=sources).axes
    np.testing.assert_array_equal(axes.images[0].get_array().filled(np.nan), result.flux["C90"])
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[5, 40], [30, 12]], atol=0.02)
    assert axes.get_title() == "C90 limit\n2–4.5 keV, DET_ML ≥ 6"


def test_one_area_curve_is_drawn_on_a_log_axis(result, saved):
    (axes,) = sensmap.plot_file(saved, panel="area", curve="p10", log_area=True).axes
    (line,) = axes.lines
    np.testing.assert_array_equal(line.get_ydata(), result.coverage["FLUX"]["AREA_P10"])
    assert axes.get_yscale() == "log" and axes.get_ylim()[0] > 0


def test_an_overlay_labels_each_curve_with_what_sets_it_apart(result, saved, tmp_path):
    pointing = sensmap.synthetic_pointing(size=48)
    strict = sensmap.sensitivity_map(pointing.background, exposure=pointing.exposure, detml=10)
    strict.write(tmp_path / "strict.fits")
    paths = [saved, tmp_path / "strict.fits"]
    (axes,) = sensmap.plot_file(paths, tmp_path / "o.png", labels=["_a", r"$\oops$"]).axes
    for line, each in zip(axes.lines, (result, strict), strict=True):
        np.testing.assert_allclose(line.get_ydata(), each.coverage["FLUX"]["AREA_PROB"])
    assert axes.get_title() == "2–4.5 keV, AREA_PROB"
    labels = [text.get_text() for text in axes.get_legend().get_texts()]
    assert labels == ["_a (DET_ML ≥ 6)", r"\$\oops\$ (DET_ML ≥ 10)"]


def test_counts_are_not_overlaid_on_another_tools_fluxes(saved, tmp_path):
    sensmap.sensitivity_map(sensmap.synthetic_pointing(size=48).background).write(
        tmp_path / "c.fits"
    )
    (tmp_path / "theirs.dat").write_text("-15 0.1\n-14 1\n")
    assert len(sensmap.plot_file([saved, tmp_path / "theirs.dat"]).axes[0].lines) == 2
    assert "counts" in sensmap.plot_file([saved, tmp_path / "c.fits"]).axes[0].get_xlabel()
    with pytest.raises(sensmap.SensmapError, match="do not all go by"):
        sensmap.plot_file([tmp_path / "c.fits", tmp_path / "theirs.dat"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"panel": "P50"}, "one of MEAN, P10, C90, area"),
        ({"panel": "MEAN", "log_area": True}, "no area curves"),
        ({"standard_counts": True}, "--standard-counts does not apply"),
        ({"labels": ["a", "b"]}, "label"),
    ],
)
def test_an_option_that_the_picture_cannot_follow_is_refused(saved, options, cause):
    with pytest.raises(sensmap.SensmapError, match=cause):
        sensmap.plot_file(saved, **options)
