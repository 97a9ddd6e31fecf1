import numpy as np
import pytest
from astropy.table import Table

from sensmap import delta_c_from_detml
from sensmap.catalogues.measurements import ON_CHIP_COUNTS, MapImage, find_measurements
from sensmap.catalogues.reading import read_catalogue
from sensmap.io.tables import read_table
from sensmap.missions.bands import BANDS, Band

QUANTITIES = ("COUNTS", "RATE", "FLUX")
CAMERAS = ("pn", "MOS1", "MOS2")


def measure(source, *images):
    table = read_table(source, hdu="SRCLIST")
    return find_measurements(read_catalogue(table), table, images, QUANTITIES)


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


def test_an_esass_list(real_data):
    path = real_data / "erosita" / "MaxLikSourceList.fits.gz"
    found = measure(path, *images(["eROSITA"], [1, 2, 3, 4]))
    assert (found.quantity, found.origin, len(found.detml)) == ("COUNTS", "ML_CTS", 481)
    assert found.amplitudes[0] == pytest.approx(9297.331)
