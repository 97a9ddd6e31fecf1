"""`sensmap detect`: its folder, and what it refuses."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import sensmap
from sensmap.cli.main import main
from tests.photon_sky import ECF, PSF, SECONDS, draw_counts, hdu, vignetted_exposure

EXPOSURE, LIVE = vignetted_exposure()
BACKGROUND = (0.25 * EXPOSURE / SECONDS + 0.15 * LIVE).astype("f4")
COUNTS = draw_counts(np.random.default_rng(0), BACKGROUND, EXPOSURE, [(60, 70, 2000), (99, 30, 99)])
OPTIONS = {"exposure": hdu(EXPOSURE), "psf": PSF, "ecf": ECF, "band": "0.5:2"}


def test_the_folder_is_mapped_with_the_settings_of_its_search(tmp_path, capsys):
    hdu(COUNTS).writeto(tmp_path / "counts.fits")
    hdu(EXPOSURE).writeto(tmp_path / "exp.fits")
    words = f"--psf {PSF} --ecf {ECF} --band 0.5:2 --detml 8 --ecut 12".split()
    words += ["--exposure", str(tmp_path / "exp.fits"), "-o", str(folder := tmp_path / "found")]
    assert main(["detect", str(tmp_path / "counts.fits"), *words]) == 0
    sources = Table.read(folder / "sources.fits")
    assert (sources["X_IMA"][0], sources["Y_IMA"][0]) == pytest.approx((61, 71), abs=0.2)
    assert sources["FLUX"][0] == pytest.approx(2000 / SECONDS / (ECF * 1e11), rel=0.08, abs=0)
    model = fits.getdata(folder / "background_1.fits") + fits.getdata(folder / "model_1.fits")
    assert model.sum() == pytest.approx(COUNTS.sum(), rel=0.01)

    mapped = sensmap.sensitivity_map(folder, completeness=90)
    true = sensmap.sensitivity_map(hdu(BACKGROUND), detml=8, ecut=12, **OPTIONS)
    assert np.nanmedian(mapped.flux["MEAN"] / true.flux["MEAN"]) == pytest.approx(1, abs=0.01)
    assert "own sources" in mapped.meaning("C90")
    assert sensmap.sensitivity_map(folder, detml=6, sources="none").setup.detml == 6
    assert len(sensmap.plot_file(folder / "sources.fits").axes) >= 3

    before, _ = (folder / "sources.fits").read_bytes(), capsys.readouterr()
    assert main(["detect", str(tmp_path / "counts.fits"), *words]) != 0
    assert "--overwrite" in capsys.readouterr().err
    assert (folder / "sources.fits").read_bytes() == before


def test_photons_on_another_grid_are_moved_and_none_is_lost():
    turned = {"CROTA2": 90.0}
    counts = [hdu(COUNTS), hdu(np.rot90(COUNTS, -1), **turned)]
    exposure = [hdu(EXPOSURE), hdu(np.rot90(EXPOSURE, -1), **turned)]
    for each in (counts[1], exposure[1]):
        each.header["CRPIX1"] = 91.0
    found = sensmap.detect(counts, exposure=exposure, psf=PSF)
    np.testing.assert_array_equal(found.counts[1], COUNTS)


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        (hdu(COUNTS - 1), "negative"),
        (hdu(COUNTS * 0.9), "not whole numbers"),
        (hdu(0 * COUNTS), "empty"),
        (hdu(COUNTS, ra=151.0), "other sky"),
        (hdu(COUNTS * (np.arange(180) < 70)), "other sky"),
    ],
)
def test_what_is_no_counts_image_of_the_field_is_refused(counts, cause):
    with pytest.raises(sensmap.SensmapError, match=cause):
        sensmap.detect(counts, **OPTIONS)
    with pytest.raises(sensmap.SensmapError, match=cause):
        sensmap.sensitivity_map(hdu(BACKGROUND), counts=counts, **OPTIONS)


def test_counts_far_below_their_background_are_refused():
    with pytest.raises(sensmap.SensmapError, match="not of one exposure and band"):
        sensmap.sensitivity_map(hdu(5 * BACKGROUND), counts=hdu(COUNTS), **OPTIONS)


def test_a_handful_of_photons_gives_an_empty_list_that_can_be_mapped(tmp_path):
    counts = np.random.default_rng(1).poisson(2e-4 * LIVE)
    found = sensmap.detect(hdu(counts), **OPTIONS)
    assert len(found.sources) == 0
    assert found.backgrounds[0].sum() == pytest.approx(counts.sum(), rel=0.05)
    found.write(tmp_path / "found")
    assert sensmap.sensitivity_map(tmp_path / "found").area_deg2 > 0


def test_a_survey_takes_the_settings_that_its_folders_were_searched_with(tmp_path):
    counts = np.random.default_rng(0).poisson(0.2, (60, 60))

    def search(name, ra, **options):
        exposure = hdu(np.full(counts.shape, 1e4), ra=ra)
        found = sensmap.detect(hdu(counts, ra=ra), exposure=exposure, psf=PSF, **options)
        found.write(tmp_path / "found" / name)

    (tmp_path / "found").mkdir()
    search("a", 150, detml=10, ecut=5)
    survey = sensmap.survey_coverage(tmp_path / "found", tmp_path / "out", threads=1)
    alone = sensmap.sensitivity_map(tmp_path / "found/a")
    assert survey.coverage.detml == 10
    half = [each.coverage.curves["MEAN"].log_flux_at(0.5) for each in (survey, alone)]
    assert half[0] == pytest.approx(half[1], abs=1e-3)
    search("b", 151, detml=10)
    with pytest.raises(sensmap.SensmapError, match="different ecut"):
        sensmap.survey_coverage(tmp_path / "found", tmp_path / "other", threads=1)
