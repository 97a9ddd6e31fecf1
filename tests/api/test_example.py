import csv
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from scipy import ndimage

import sensmap
from sensmap.cli.main import main
from sensmap.observation.loading import load_observation
from sensmap.skies.example_catalogue import true_counts
from sensmap.sky.frames import radec_to_pixel
from tests.small_field import assert_valid_fits, contents


def test_the_field_looks_like_pn(example):
    background, exposure, mask = (
        fits.getdata(example / f"{n}.fits") for n in ("bkg", "exp", "mask")
    )
    usable = mask == 1
    assert 0.15 < usable.sum() * (4 / 3600) ** 2 < 0.19
    assert (np.bincount(ndimage.label(usable)[0].ravel())[1:] > 50).sum() >= 12
    assert (background[~usable] == np.float32(1e-5)).all()
    assert 0.02 < np.median(background[usable]) < 0.05
    assert exposure.max() == pytest.approx(30_000, rel=0.01)
    assert 0.2 < np.percentile(exposure[usable], 5) / exposure.max() < 0.4
    assert_valid_fits(example / "bkg.fits")


def test_the_committed_copy_is_current(example):
    for name in ("bkg", "exp", "mask"):
        committed = fits.getdata(Path(__file__).parents[2] / "data" / f"{name}.fits.gz")
        np.testing.assert_allclose(committed, fits.getdata(example / f"{name}.fits"), rtol=2e-3)


def test_the_manifest_lists_the_pipeline_folders(example):
    with (example / "manifest.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 12 and len({row["pointing"] for row in rows}) == 4
    observation = load_observation(example / "survey" / rows[0]["pointing"])
    listed = {example / row[key] for row in rows[:3] for key in ("background", "exposure", "mask")}
    assert set(observation.paths) == listed
    assert observation.total_ecf == pytest.approx(1.9527 + 0.7375 + 0.7418)
    assert_valid_fits(example / rows[0]["mask"])


def test_the_files_can_be_drawn(example):
    path = next(example.rglob("*DETMSK*"))
    (image,) = sensmap.plot_file(path).axes[0].images
    np.testing.assert_array_equal(image.get_array(), fits.getdata(path))


def test_existing_files_are_kept_unless_told(example, capsys, tmp_path):
    (tmp_path / "exp.fits").write_text("mine")
    before = contents(tmp_path)
    assert main(["example", str(tmp_path)]) == 1
    assert "exp.fits: the output exists" in capsys.readouterr().err
    assert contents(tmp_path) == before
    assert main(["example", str(tmp_path), "--overwrite"]) == 0
    assert "make-sensmap" in capsys.readouterr().out
    assert fits.getdata(tmp_path / "exp.fits").shape == (648, 648)
    assert (tmp_path / "catalogue.fits").read_bytes() == (example / "catalogue.fits").read_bytes()


@pytest.mark.parametrize(
    ("camera", "band", "ra", "dec", "roll"),
    [("pn", 1, 0.0, -30.0, 10.0), ("MOS1", 5, 200.0, 89.9, 200.0), ("MOS2", "0.5:2", 9, 0, 300)],
)
def test_the_headers_tell_the_truth(camera, band, ra, dec, roll):
    pointing = sensmap.synthetic_pointing(
        camera=camera, band=band, ra=ra, dec=dec, roll=roll, exposure=5e3, size=150, pixel_arcsec=3
    )
    observation = load_observation(pointing.background, exposure=pointing.exposure)
    (inputs,) = observation.inputs
    assert (inputs.camera, str(inputs.band)) == (camera, str(band))
    # Where the silicon is whole, the exposure depends on the off-axis angle alone.
    x, y = radec_to_pixel(observation.wcs, *inputs.axis)
    rows, columns = np.indices((150, 150))
    ring = pointing.exposure.data[abs(np.hypot(columns - x, rows - y) - 30) < 0.5]
    assert np.median(ring) == pytest.approx(ring.max(), rel=2e-3)
    assert pointing.exposure.data.max() == pytest.approx(5e3, rel=2e-3)


@pytest.mark.parametrize("bad", [{"camera": "eROSITA"}, {"size": 0}, {"dec": 91}, {"exposure": -1}])
def test_an_impossible_pointing_is_refused(bad):
    with pytest.raises(sensmap.SensmapError):
        sensmap.synthetic_pointing(**bad)


def test_the_catalogue_is_what_the_survey_would_find(example):
    path = example / "catalogue.fits"
    catalogue = Table.read(path)
    assert_valid_fits(path)
    assert catalogue["DET_ML"].min() >= catalogue.meta["DETML"] and catalogue["Z"].min() > 0
    spurious = catalogue["FLUX_TRUE"].mask
    assert 0 < spurious.mean() < 0.05 and np.array_equal(catalogue["Z"].mask, spurious)
    assert catalogue["DET_ML"][spurious].max() < 15 and np.mean(catalogue["EXT"] > 0) < 0.02
    # Where pointings overlap, a source has one entry.
    fluxes = catalogue["FLUX_TRUE"].compressed()
    assert len(np.unique(fluxes)) == len(fluxes)
    assert len(sensmap.plot_file(path).axes[0].lines[0].get_xdata()) == len(catalogue)
    # All sources this bright are found, over the 0.65 deg² that the four pointings cover.
    bright = catalogue[catalogue["FLUX_TRUE"].filled(0) > catalogue.meta["S_BREAK"]]
    assert len(bright) == pytest.approx(0.65 * catalogue.meta["N_BREAK"], rel=0.25)
    assert np.ma.median(bright["FLUX"] / bright["FLUX_TRUE"]) == pytest.approx(1, abs=0.05)

    own = catalogue[(catalogue["OBS_ID"] == "9000000201") & ~spurious]
    result = sensmap.sensitivity_map(example / "survey" / "9000000201")
    probed = sensmap.probe(result, own, prior=true_counts()).table
    assert probed["ON_FIELD"].all() and not probed["BELOW_LIMIT"].any()
    inside = (probed["S_TRUE_LO"] < own["FLUX_TRUE"]) & (own["FLUX_TRUE"] < probed["S_TRUE_HI"])
    assert inside.mean() == pytest.approx(0.68, abs=0.12)
    assert np.ma.median(own["FLUX"] / probed["S_DETML"]) == pytest.approx(1, abs=0.05)


def test_the_counts_image_shows_the_catalogues_sky(example):
    counts, background = (fits.getdata(example / f"{n}.fits") for n in ("counts", "bkg"))
    assert_valid_fits(example / "counts.fits")
    assert not counts[fits.getdata(example / "mask.fits") == 0].any()
    assert 1.05 < counts.sum() / background.sum() < 1.6
    catalogue = Table.read(example / "catalogue.fits")
    own = catalogue[(catalogue["OBS_ID"] == "9000000101") & (catalogue["DET_ML"] > 50)]
    wcs = load_observation(example / "bkg.fits").wcs
    x, y = np.rint(radec_to_pixel(wcs, own["RA"], own["DEC"])).astype(int)
    # Blank sky has one count in such a box.
    assert np.median(ndimage.uniform_filter(counts.astype(float), 5)[y, x] * 25) > 10
