import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from hypothesis import given
from hypothesis import strategies as st

import sensmap
from sensmap.api import summary
from sensmap.api.map_result import flux_columns, flux_image
from tests.small_field import assert_valid_fits, write_field

CURVES = ("MEAN", "P2_3", "C90")
QUANTITIES = ("COUNTS", "RATE", "FLUX")
PIXEL_DEG2 = (4 / 3600) ** 2


@pytest.fixture(scope="module")
def pointing():
    return sensmap.synthetic_pointing(size=64)


@pytest.fixture(scope="module")
def result(pointing):
    return sensmap.sensitivity_map(
        pointing.background, exposure=pointing.exposure, percentiles=[2.3], completeness=[90]
    )


@pytest.fixture(scope="module")
def written(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("maps") / "sens.fits"
    result.write(path)
    with fits.open(path) as hdus:
        yield hdus


def names(hdus):
    return [hdu.name for hdu in hdus]


def test_the_layout_of_the_file(written):
    images = [f"{quantity}_{curve}" for quantity in QUANTITIES for curve in CURVES]
    tables = [f"COVERAGE_{quantity}" for quantity in QUANTITIES]
    assert names(written) == ["PRIMARY", *images, "R_EML", "FLAGS", *tables, "RESPONSE", "CROWDING"]
    assert written[0].data is None
    areas = [f"AREA_{name}" for name in (*CURVES, "PROB", "TRUE")]
    assert written["COVERAGE_FLUX"].columns.names == ["S", *areas]
    assert_valid_fits(written.filename())


def test_images_have_the_inputs_frame_and_a_unit(pointing, result, written):
    expected = {"COUNTS": units.ct, "RATE": units.ct / units.s, "FLUX": units.Unit("erg/(cm2 s)")}
    for quantity, unit in expected.items():
        hdu = written[f"{quantity}_C90"]
        assert hdu.header["BITPIX"] == -32
        assert units.Unit(hdu.header["BUNIT"], format="fits") == unit
        assert WCS(hdu.header).wcs.compare(WCS(pointing.background.header).wcs, cmp=1)
        np.testing.assert_array_equal(np.isfinite(hdu.data), pointing.mask.data == 1)
        np.testing.assert_array_equal(hdu.data, getattr(result, quantity.lower())["C90"])
        table = Table.read(written[f"COVERAGE_{quantity}"])
        assert (table["S"].unit, table["AREA_TRUE"].unit) == (unit, units.deg**2)
        assert (table == result.coverage[quantity]).all()


def test_flux_uses_the_catalogue_ecf(result):
    np.testing.assert_allclose(result.flux["MEAN"] * 1.9527e11, result.rate["MEAN"], rtol=1e-6)


@pytest.mark.parametrize("quantity", QUANTITIES)
def test_areas_are_those_of_the_written_maps(written, quantity):
    table = written[f"COVERAGE_{quantity}"].data
    assert (np.diff(table["S"]) > 0).all()
    for curve in CURVES:
        limits = np.sort(written[f"{quantity}_{curve}"].data.astype(float), axis=None)
        pixels = np.searchsorted(limits, table["S"], side="right")
        np.testing.assert_allclose(
            table[f"AREA_{curve}"], pixels * PIXEL_DEG2, rtol=1e-3, atol=2e-6
        )
        assert table[f"AREA_{curve}"][-1] == pytest.approx(written[0].header["AREA"])


@given(st.floats(1e-6, 1), st.floats(1e9, 1e13))
def test_rounding_never_moves_a_flat_field_out_of_its_row(rate, rate_per_flux):
    limit = np.float32([rate])
    rows = (limit * np.float32([0.5, 1 - 2**-21, 1, 1 + 2**-23, 2])).astype(float)
    table = flux_columns({"S": rows, "AREA_MEAN": 1.0 * (limit <= rows)}, rate_per_flux)
    np.testing.assert_array_equal(
        table["AREA_MEAN"], flux_image(limit, rate_per_flux) <= table["S"]
    )
    assert (np.diff(table["S"]) > 0).all()


def test_the_response_adds_up_to_the_true_area(written):
    response, coverage = written["RESPONSE"], written["COVERAGE_FLUX"].data
    assert response.header["QUANTITY"] == "FLUX"
    assert response.columns["S_FIT_LO"].unit == "erg cm-2 s-1"
    np.testing.assert_array_equal(
        response.data["S_FIT_LO"][:, 1:], response.data["S_FIT_HI"][:, :-1]
    )
    expected = np.interp(
        np.log(response.data["S_TRUE"]), np.log(coverage["S"]), coverage["AREA_TRUE"]
    )
    total = written[0].header["AREA"]
    np.testing.assert_allclose(response.data["AREA"].sum(axis=1), expected, atol=0.01 * total)


def test_a_background_alone_gives_counts_alone(pointing):
    result = sensmap.sensitivity_map(pointing.background)
    hdus = result.to_hdulist()
    assert names(hdus)[1:] == [
        "COUNTS_MEAN",
        "R_EML",
        "FLAGS",
        "COVERAGE_COUNTS",
        "RESPONSE",
        "CROWDING",
    ]
    assert hdus["RESPONSE"].header["QUANTITY"] == "COUNTS"
    assert result.rate == result.flux == {}
    with pytest.raises(sensmap.SensmapError, match="needs an exposure map"):
        result.to_hdulist(primary="rate")


def test_an_exposure_with_effective_area_gives_a_photon_flux(pointing):
    exposure = fits.PrimaryHDU(pointing.exposure.data * 400, pointing.exposure.header)
    exposure.header["BUNIT"] = "cm2 s"
    result = sensmap.sensitivity_map(pointing.background, exposure=exposure)
    assert result.to_hdulist()["RATE_MEAN"].header["BUNIT"] == "photon cm-2 s-1"
    assert "photon cm-2 s-1" in result.summary()


def test_paths_hdus_and_arrays_give_one_result(tmp_path, pointing, result):
    background, exposure, _ = write_field(tmp_path, size=64)
    from_paths = sensmap.sensitivity_map(background, exposure=exposure)
    np.testing.assert_allclose(from_paths.rate["MEAN"], result.rate["MEAN"], rtol=1e-3)

    wcs = WCS(pointing.background.header)
    pairs = [(hdu.data, wcs) for hdu in (pointing.background, pointing.exposure)]
    axis = result.setup.observation.inputs[0].axis
    from_arrays = sensmap.sensitivity_map(
        pairs[0], exposure=pairs[1], instrument="pn", band=4, optical_axis=axis
    )
    np.testing.assert_allclose(from_arrays.rate["MEAN"], result.rate["MEAN"], rtol=1e-3)
    from_arrays.write(tmp_path / "s.fits", primary="rate")
    assert WCS(fits.getheader(tmp_path / "s.fits")).wcs.compare(wcs.wcs, cmp=1, tolerance=1e-10)
    assert_valid_fits(tmp_path / "s.fits")


def test_a_detector_frame_is_kept(tmp_path, real_data):
    with fits.open(real_data / "pn-detector-frame" / "pn_expo_500_2000_detxy.ds") as hdus:
        exposure = fits.PrimaryHDU(hdus[0].data[:80, :80] + 0, hdus[0].header)
    background = fits.PrimaryHDU(0.05 * (exposure.data > 0), exposure.header)
    result = sensmap.sensitivity_map(background, exposure=exposure)
    result.write(tmp_path / "s.fits", primary="rate")
    for key in ("CTYPE1", "CDELT2", "CRVAL1L"):
        assert fits.getval(tmp_path / "s.fits", key, "RATE_MEAN") == exposure.header[key]
    assert result.plot().axes[0].coords[0].get_axislabel() == "DETX"
    assert_valid_fits(tmp_path / "s.fits")


def test_write_keeps_files_and_inputs(tmp_path):
    background, exposure, _ = write_field(tmp_path, size=16)
    result = sensmap.sensitivity_map(background)
    with pytest.raises(sensmap.SensmapError, match="exists"):
        result.write(exposure)
    with pytest.raises(sensmap.SensmapError, match="also an input"):
        result.write(background, overwrite=True)
    result.write(exposure, overwrite=True)
    assert fits.getval(exposure, "SMKIND") == "MAP"


def test_a_result_is_not_taken_for_a_background(written):
    with pytest.raises(sensmap.SensmapError, match="is an output of sensmap"):
        sensmap.sensitivity_map(written.filename(), instrument="pn")


def test_a_sampled_median_is_as_good_as_printed(monkeypatch):
    monkeypatch.setattr(summary, "_MEDIAN_SAMPLE", 20_000)
    limits = np.random.default_rng(0).uniform(9, 10, (600, 600)).astype(np.float32)
    limits[:, :77] = np.nan
    median, best = summary._median_and_best(limits, np.isfinite(limits))
    assert (median, best) == (pytest.approx(np.nanmedian(limits), rel=1e-3), np.nanmin(limits))


def test_the_summary(pointing, result):
    text = " ".join(result.summary().split())
    usable = pointing.mask.data == 1
    lost = np.count_nonzero((pointing.exposure.data > 0) & ~usable)
    assert f"{usable.sum() * PIXEL_DEG2:.4g} deg2; {lost * PIXEL_DEG2:.3g} deg2 more" in text
    assert f"{np.nanmedian(result.flux['C90']):.2e} ({np.nanmin(result.flux['C90']):.2e})" in text
    assert result.setup.calibration.stated_error in text
    assert f"{np.mean(result.flags[usable] > 0):.1%} of pixels" in text
    assert "90% of sources of this true flux are detected" in text


@pytest.mark.parametrize(
    "keywords", [{"detml": "six"}, {"detml": object()}, {"percentiles": ["a"]}]
)
def test_values_of_the_wrong_type_are_refused(pointing, keywords):
    with pytest.raises(sensmap.SensmapError, match="takes numbers"):
        sensmap.sensitivity_map(pointing.background, **keywords)
