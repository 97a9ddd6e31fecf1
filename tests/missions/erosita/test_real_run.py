"""Against a real eSASS run: ermldet's list, and apetool's radii."""

from pathlib import Path

import numpy as np
import pytest

from scripts.checks.erosita_run import AXIS, Run, by_ring
from scripts.missions.erosita_psf import table_lines
from sensmap.missions.erosita import psf
from sensmap.observation.loading import load_observation


@pytest.fixture(scope="module")
def run(real_data):
    assert real_data / "erosita-run/FittedExposure_021.fits.gz"
    return Run(real_data / "erosita-run")


@pytest.mark.parametrize("own_maps", [True, False])
def test_limits_are_ermldets_counts(run, own_maps):
    options = {"psf": run.psf_maps()} if own_maps else {}
    *inside, beyond = (median for median, _, _ in by_ring(*run.ratios(**options)))
    assert inside == pytest.approx([1, 1, 1], abs=0.05)
    assert beyond == pytest.approx(1, abs=0.1)


def test_the_survey_psf_would_not_do(run):
    near, *_, far = (median for median, _, _ in by_ring(*run.ratios(psf="king:8.64,1.502")))
    assert near < 0.75 < 1.5 < far


def test_a_bands_own_likelihood_gives_its_counts(run):
    medians = [median for median, _, _ in by_ring(*run.ratios([2], method="band-fit"))]
    assert medians == pytest.approx([1, 1, 1, 1], abs=0.1)


def test_the_axis_is_found_and_the_radii_are_apetools(run):
    observation = load_observation(run.folder / "BackgrImage_022.fits.gz", psf=run.psf_maps([2]))
    (image,) = observation.field.images
    assert image.geometry.axis == pytest.approx(AXIS, abs=4)
    rows = run.rows[run.rows["ID_BAND"] == 2]
    sources = np.column_stack([rows["X_IMA"], rows["Y_IMA"]]) - 1
    ratios = image.psf.encircled_radii(image.geometry, sources, 0.65) / rows["APE_RADIUS"]
    assert ratios == pytest.approx(1, abs=1e-3)


def test_the_shipped_table_is_what_its_script_writes(run):
    shipped = Path(psf.__file__).with_suffix(".csv").read_text().splitlines()
    tables = (np.loadtxt(lines[3:], delimiter=",") for lines in (shipped, table_lines(run.folder)))
    assert np.allclose(*tables, atol=0.02)
