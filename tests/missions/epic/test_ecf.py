import numpy as np
import pytest
from astropy.io import fits

from sensmap.missions.bands import BANDS, Band
from sensmap.missions.ecf import joint_ecfs
from sensmap.missions.epic.ecf import CatalogueConversion, catalogue_ecf, psf_energy_kev


@pytest.mark.parametrize(("camera", "prefix"), [("pn", "PN"), ("MOS1", "M1"), ("MOS2", "M2")])
def test_ecfs_are_those_of_pipeline_source_lists(real_data, camera, prefix):
    ratios = []
    for path in (real_data / "emldetect").glob("*OBSMLI*"):
        with fits.open(path) as hdus:
            sources = hdus[1].data
            name = next(h.header[f"FILT_{prefix}"] for h in hdus if f"FILT_{prefix}" in h.header)
            for band in range(1, 6):
                seen = sources[sources[f"{prefix}_{band}_FLUX"] > 0]
                used = np.median(seen[f"{prefix}_{band}"] / seen[f"{prefix}_{band}_FLUX"]) / 1e11
                ratios.append(used / catalogue_ecf(camera, name, BANDS[band]))
    assert ratios == pytest.approx([1] * 15, rel=0.002 if camera == "pn" else 0.035)


@pytest.mark.parametrize("camera", ["pn", "MOS1", "MOS2"])
@pytest.mark.parametrize("name", ["Thin2", "MEDIUM", "Thick"])
@pytest.mark.parametrize(("wide", "parts"), [(6, "123"), (7, "45"), (8, "12345"), (9, "234")])
def test_narrow_bands_add_up_to_the_catalogues_wide_ones(camera, name, wide, parts):
    bands = [BANDS[int(part)] for part in parts]
    total = sum(joint_ecfs([CatalogueConversion(camera, name)] * len(bands), bands))
    tolerance = 0.01 if camera == "pn" else 0.04  # The MOS values have two digits.
    assert total == pytest.approx(catalogue_ecf(camera, name, BANDS[wide]), rel=tolerance)


@pytest.mark.parametrize("camera", ["pn", "MOS1"])
def test_survey_bands_lie_between_their_parts(camera):
    def ecf(band):
        return catalogue_ecf(camera, "Thin1", band)

    assert min(ecf(BANDS[2]), ecf(BANDS[3])) < ecf(Band(0.5, 2)) < max(ecf(BANDS[2]), ecf(BANDS[3]))
    assert ecf(BANDS[7]) < ecf(Band(2, 10)) < ecf(BANDS[4])


@pytest.mark.parametrize(
    "facts",
    [("pn", None, BANDS[4]), ("pn", "Closed", BANDS[4]), ("pn", "Thin1", Band(0.3, 7))],
)
def test_no_ecf_is_guessed(facts):
    assert catalogue_ecf(*facts) is None


def test_the_psf_energy_is_where_the_counts_are():
    energies = [psf_energy_kev(BANDS[band]) for band in range(1, 6)]
    assert energies == pytest.approx([0.36, 0.71, 1.4, 3.0, 7.2], rel=0.13)
    assert 1 < psf_energy_kev(BANDS[8]) < 2
    assert 20 < psf_energy_kev(Band(20, 40)) < 40
