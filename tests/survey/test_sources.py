"""The source list of a survey of `detect` folders."""

import numpy as np
import pytest
from astropy.table import Table

from sensmap import SensmapError, detect, plot_file, sky_coverage, survey_coverage
from tests.headers import hdu, sky_wcs

SIZE, SIGMA = 120, 1.5
#: Degrees east of RA 150. The deep pointing spans ±0.067, and the shallow one 0 to 0.133.
PLACES = {"west": -0.04, "both": 0.02, "flare": 0.045, "east": 0.11}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("found"), np.random.default_rng(3)
    rows, columns = np.indices((SIZE, SIZE))
    # The shallow pointing is the first by name, and its astrometry is 4 arcsec off.
    for name, ra, seconds, slip in (("a_shallow", 150.067, 1e4, 1), ("b_deep", 150.0, 4e4, 0)):
        wcs, rate = sky_wcs(SIZE, centre=(ra, 2)), np.full((SIZE, SIZE), 2e-5)
        for source, offset in PLACES.items():
            x, y = wcs.all_world2pix(150 + offset, 2, 0)
            squares = (columns - x) ** 2 + (rows - y - slip) ** 2
            is_on = source != "flare" or name == "a_shallow"
            rate += is_on * 0.02 * np.exp(-squares / (2 * SIGMA**2)) / (2 * np.pi * SIGMA**2)
        counts, exposure = hdu(rng.poisson(rate * seconds), wcs), hdu(seconds, wcs, SIZE)
        psf = f"gaussian:{2.355 * 4 * SIGMA}"
        detect(counts, exposure=exposure, psf=psf, detml=20).write(folder / name)
    return folder


def listed(folder):
    table = Table.read(folder / "sources.fits")
    names = [min(PLACES, key=lambda name: abs(150 + PLACES[name] - ra)) for ra in table["RA"]]
    return sorted(zip(names, table["POINTING"].tolist(), strict=True))


def test_each_source_is_listed_once_by_the_overlap_rule(found, tmp_path):
    def run(**options):
        return survey_coverage(found, tmp_path, threads=1, overwrite=True, **options).folder

    steady = [("both", "b_deep"), ("east", "a_shallow"), ("west", "b_deep")]
    assert listed(run()) == steady
    assert plot_file(tmp_path / "sources.fits").axes[0].has_data()
    assert listed(run(overlap="any")) == sorted([*steady, ("flare", "a_shallow")])
    (tmp_path / "west.reg").write_text("fk5;circle(149.96,2,0.02d)")
    assert listed(run(overlap="any", include=tmp_path / "west.reg")) == steady[2:]
    # The list of an earlier run must not pass for that of a joint fit.
    assert not (run(overlap="joint") / "sources.fits").exists()


def test_a_users_own_list_is_not_replaced(found, tmp_path):
    (tmp_path / "sources.fits").write_text("mine")
    with pytest.raises(SensmapError, match="in the way of the survey's source list"):
        survey_coverage(found, tmp_path, threads=1, overwrite=True)
    assert (tmp_path / "sources.fits").read_text() == "mine"


def test_a_detect_folder_is_not_taken_for_a_coverage(found):
    with pytest.raises(SensmapError, match=r"no finished survey.*make-sensmap"):
        sky_coverage(found / "b_deep")
