import numpy as np
import pytest
from astropy.table import Table

from sensmap import delta_c_from_detml
from sensmap.catalogues.image_fits import band_likelihood_column, declared_band
from sensmap.catalogues.measurements import MapImage, find_measurements, named_detml
from sensmap.catalogues.reading import ON_CHIP_COUNTS, read_catalogue
from sensmap.io.tables import read_table
from sensmap.missions.bands import BANDS, Band

QUANTITIES = ("COUNTS", "RATE", "FLUX")
CAMERAS = ("pn", "MOS1", "MOS2")


def measure(source, *images):
    return find_measurements(read_catalogue(source), images, QUANTITIES)


def images(cameras, bands):
    share = 1 / (len(cameras) * len(bands))
    return [MapImage(camera, BANDS[band], share) for camera in cameras for band in bands]


def emldetect_list(cameras, bands):
    """Two sources. Each image's rate is 1e-3 times its band, and the second misses MOS1."""
    rows = []
    for source in (7, 3):
        rows.append((source, 0, 0, 1.0, 99.0, 55.0, np.nan, 1.0))
        for camera in cameras:
            rows.append((source, camera, 0, 1.0, 1.0, 1.0, np.nan, 1.0))
            exposure = 0.0 if (source, camera) == (3, 2) else 1e4 * camera
            rows += [(source, camera, b, 1e-3 * b, 1.0, source + b, exposure, 1.0) for b in bands]
    names = ("ML_ID_SRC", "ID_INST", "ID_BAND", "RATE", "SCTS", "DET_ML", "EXP_MAP", "FLUX")
    return Table(rows=rows, names=names)


def test_a_list_of_the_maps_own_images_is_read_by_its_summary_rows():
    single = measure(emldetect_list([1], [1]), *images(["pn"], [4]))
    assert (single.quantity, single.detml.tolist()) == ("RATE", [55, 55])
    joint = measure(emldetect_list([1, 2], [1]), *images(CAMERAS[:2], [4]))
    assert (joint.quantity, joint.amplitudes.tolist()) == (ON_CHIP_COUNTS, [99, 99])


def test_a_list_of_more_images_is_read_by_the_maps_rows():
    table = emldetect_list([1, 2, 3], [1, 2, 3, 4, 5])
    single = measure(table, *images(["pn"], [4]))
    assert single.amplitudes == pytest.approx([4e-3] * 2) and single.detml == pytest.approx([11, 7])
    joint = measure(table, *images(CAMERAS[:2], [4]))
    # The rate is that of both cameras, even where one of them is missing.
    assert joint.amplitudes == pytest.approx([8e-3] * 2) and joint.detml[1] == pytest.approx(7)
    assert delta_c_from_detml(joint.detml[0], 4) == pytest.approx(2 * delta_c_from_detml(11))


def test_bands_that_cannot_be_told_are_not_guessed():
    found = measure(emldetect_list([1], [1, 2]), *images(["pn"], [2]))
    assert found.amplitudes is None and found.detml is None and "--flux-column" in found.origin


def test_a_pipeline_summary_list(real_data):
    path = real_data / "emldetect" / "P0945010131EPX000OBSMLI0000.fits"
    table = read_table(path)
    single = measure(path, *images(["MOS2"], [3]))
    seen = table["M2_3_EXP"] > 0
    np.testing.assert_allclose(single.amplitudes[seen], table["M2_3"][seen], rtol=1e-6)
    np.testing.assert_allclose(single.detml[seen], table["M2_3_ML"][seen], rtol=1e-5, atol=1e-5)
    assert np.isnan(single.amplitudes[~seen]).all()
    # The single images' likelihoods add up to the pipeline's own joint one.
    joint = measure(path, *images(CAMERAS, [1, 2, 3, 4, 5]))
    assert np.median(abs(joint.detml / table["EP_DET_ML"] - 1)) < 0.01
    broad = measure(path, MapImage("pn", BANDS[8], 1))
    seen = table["PN_1_EXP"] > 0
    np.testing.assert_allclose(broad.amplitudes[seen], table["PN_TOT"][seen], rtol=1e-4)
    assert broad.detml is None and measure(path, MapImage("pn", Band(2, 10), 1)).amplitudes is None


ESASS_BANDS = [Band(0.2, 0.5), Band(0.5, 1), Band(1, 2.2), Band(2.2, 10)]


@pytest.mark.parametrize("name", ["MaxLikSourceList", "SourceCatalog"])
def test_esass_lists_by_rows_and_by_columns(real_data, name):
    def of(*bands):
        own = [MapImage("eROSITA", band, 1 / len(bands)) for band in bands]
        return find_measurements(catalogue, own, QUANTITIES)

    catalogue = read_catalogue(real_data / "erosita-run" / f"{name}.fits.gz")
    rows = read_table(real_data / "erosita-run" / "MaxLikSourceList.fits.gz")
    whole = of(*ESASS_BANDS)
    assert (whole.quantity, len(whole.detml)) == ("COUNTS", 481)
    assert whole.amplitudes[0] == pytest.approx(9297.331)
    second, own = of(ESASS_BANDS[1]), rows[rows["ID_BAND"] == 2]
    np.testing.assert_allclose(second.amplitudes, own["ML_RATE"], rtol=1e-6)
    # A band's DET_LIKE is ΔC / 2, where the map's DET_ML has three degrees of freedom.
    np.testing.assert_allclose(
        delta_c_from_detml(second.detml), 2 * own["DET_LIKE"], atol=1e-3, rtol=1e-5
    )
    broad = of(Band(0.2, 1))
    both = own["ML_RATE"] + rows[rows["ID_BAND"] == 1]["ML_RATE"]
    np.testing.assert_allclose(broad.amplitudes, both, rtol=1e-6)
    assert broad.detml is None and "0.2-2.3" in of(Band(0.2, 2.3)).mismatch


def test_esass_bands_add_up_to_its_own_joint_likelihood(real_data):
    catalogue = read_catalogue(real_data / "erosita-run" / "SourceCatalog.fits.gz")
    catalogue.table["DET_LIKE_5"] = 0.0  # With a fifth band, the whole fit is not the map's.
    found = find_measurements(
        catalogue, [MapImage("eROSITA", b, 0.25) for b in ESASS_BANDS], QUANTITIES
    )
    points = catalogue.extents() == 0
    assert found.detml_origin != "DET_LIKE_0"
    assert np.median(abs(found.detml / catalogue.detml() - 1)[points]) < 0.01


def test_erass1_main_and_hard():
    main = {"IAUNAME": ["1eRASS J0"], "DET_LIKE_0": [9.0], "ML_CTS_1": [20.0], "ML_RATE_1": [0.1]}
    main["ML_FLUX_1"] = [1e-13]
    found = measure(Table(main), MapImage("eROSITA", Band(0.2, 2.3), 1))
    assert (found.origin, found.amplitudes[0], found.detml[0]) == ("ML_RATE_1", 0.1, 9)
    assert read_catalogue(Table(main)).amplitudes().values == [1e-13]
    assert measure(Table(main), MapImage("eROSITA", Band(2.3, 5), 1)).mismatch
    hard = Table(main | {"ML_RATE_2": [0.2], "ML_RATE_3": [0.3], "DET_LIKE_3": [12.0]})
    found = measure(hard, MapImage("eROSITA", Band(2.3, 5), 1))
    assert found.amplitudes == [0.3] and delta_c_from_detml(found.detml) == pytest.approx(24)
    assert named_detml(read_catalogue(hard), "det_like_3") == pytest.approx(found.detml)
    for table, name in [(hard, "DET_LIKE_3"), (Table(main), None)]:
        image = MapImage("eROSITA", Band(2.3, 5), 1)
        assert band_likelihood_column(read_catalogue(table), image) == name


def test_4xmm_gives_the_likelihood_of_the_maps_own_image():
    columns = {"OBS_ID": ["0112220101", "0200000001"], "EP_8_DET_ML": [50.0, 60]}
    table = Table(columns | {"PN_4_DET_ML": [7.0, 8], "PN_4_RATE": [1e-3, 2e-3]})
    found = measure(table, *images(["pn"], [4]))
    assert found.detml == pytest.approx([7, 8]) and found.amplitudes.tolist() == [1e-3, 2e-3]
    own = measure(table, MapImage("pn", BANDS[4], 1, "0112220101"))
    assert own.detml == pytest.approx([7, np.nan], nan_ok=True)
    assert measure(table, *images(["MOS1"], [4])).detml is None
    assert measure(table, *images(CAMERAS, [1, 2, 3, 4, 5])).detml.tolist() == [50, 60]


def test_a_stack_is_read_by_the_rows_of_the_maps_observation():
    rows = [(1, 2, "", 30.0), (1, -32768, "0000000011", 10.0), (1, -32768, "0000000012", 20.0)]
    rows += [(2, 1, "", 9.0), (2, -32768, "0000000011", 9.0)]
    table = Table(rows=rows, names=["SRCID", "N_OBS", "OBS_ID", "PN_4_DET_ML"])
    found = measure(table, MapImage("pn", BANDS[4], 1, "0000000012"))
    assert found.detml == pytest.approx([20, np.nan], nan_ok=True)


def test_a_columns_name_tells_its_band():
    names = ["SC_EP_4_FLUX", "PN_TOT", "Flux (0.5-2 keV)", "ML_FLUX_1", "DET_LIKE_0", "FLUX"]
    catalogue = read_catalogue(Table({"IAUNAME": ["1eRASS J0"]} | {name: [1] for name in names}))
    bands = [Band(2, 4.5), Band(0.2, 12), Band(0.5, 2), Band(0.2, 2.3), Band(0.2, 2.3), None]
    assert [declared_band(catalogue, name) for name in names] == bands
