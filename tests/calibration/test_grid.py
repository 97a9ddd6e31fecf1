import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import LinearNDInterpolator, NearestNDInterpolator

from sensmap import SensmapError
from sensmap.calibration.choice import MEASURED, from_grid
from sensmap.calibration.grid import SECTORS, ResidualGrid
from sensmap.calibration.grid_files import load_calibration, read_grid
from sensmap.maps.flags import Flag
from tests.fields import flat_field, solve
from tests.reference import Pixel

HEADER = "offaxis_arcmin,sector_phi,r_eml\n"


def grid_of(rows, **more):
    return ResidualGrid(*np.array(rows, float).T, **more)


@given(st.integers(0, 999), st.integers(5, 20))
def test_linear_inside_the_hull_and_nearest_outside(seed, count):
    rng = np.random.default_rng(seed)
    sectors = np.append([0, 180], rng.choice(SECTORS, count - 2))
    nodes = np.column_stack([rng.uniform(0, 14, count), sectors])
    values, offaxis = rng.normal(1, 1, count), rng.uniform(0, 18, 50)
    grid = ResidualGrid(*nodes.T, values)
    for sector in SECTORS:
        linear = LinearNDInterpolator(nodes, values)(offaxis, sector)
        nearest = NearestNDInterpolator(nodes, values)(offaxis, sector)
        ours, outside = grid.interpolate(offaxis, sector)
        np.testing.assert_array_equal(outside, np.isnan(linear))
        np.testing.assert_allclose(ours, np.where(outside, nearest, linear), atol=1e-9)


@pytest.mark.parametrize(
    ("rows", "expected", "outside"),
    [
        ([(5, 90, 2)], [2, 2, 2], [True, True, True]),
        ([(2, 0, 1), (6, 0, 3)], [1, 2, 3], [True, False, True]),
        ([(3, 0, 1), (3, 90, 5), (3, 180, 7)], [1, 1, 1], [True, True, True]),
    ],
)
def test_one_node_and_collinear_grids(rows, expected, outside):
    values, flagged = grid_of(rows).interpolate([1, 4, 9], 0)
    assert (values.tolist(), flagged.tolist()) == (expected, outside)


@pytest.mark.parametrize(("zero", "expected"), [(0, [1, 2, 3, 4]), (45, [4, 1, 2, 3])])
def test_sectors_run_from_detx_towards_dety(zero, expected):
    rows = [(offaxis, sector, 1 + sector / 90) for offaxis in (0, 1) for sector in SECTORS]
    calibration = from_grid(grid_of(rows, sector_zero_deg=zero), "test")
    maps = solve(flat_field(), calibration=calibration)
    assert maps.r_eml[[18, 25, 12, 5], [25, 12, 5, 18]].tolist() == expected
    assert not maps.flags[18, 25] & Flag.NEAREST_NODE
    assert maps.flags[30, 30] & Flag.NEAREST_NODE


def test_a_grid_replaces_the_mean_correction_and_sigma_keeps_its_own():
    field, calibration = flat_field(), from_grid(grid_of([(0, 0, -2), (1, 0, 4)]), "test")
    maps = solve(field, 6, [10], calibration=calibration)
    assert maps.r_eml[21, 23] == pytest.approx(-2 + 6 * 40 / 60, abs=1e-3)
    for name, percent in (("MEAN", 50), ("P10", 10)):
        expected = Pixel(field, 23, 21).limit(6, percent, closed_form=True, residual=2)
        assert maps.counts[name][21, 23] == pytest.approx(expected, rel=1e-3)


def test_completeness_follows_a_grid_as_if_the_threshold_had_moved():
    def at_centre(detml, calibration):
        maps = solve(flat_field(), detml, completeness=[90], calibration=calibration)
        return maps.counts["C90"][15, 15], maps.r_eml[15, 15]

    expected, residual = at_centre(8, MEASURED)
    stingy = from_grid(grid_of([(0, 0, residual - (18.570072 - 14.338539))]), "test")
    assert at_centre(6, stingy)[0] == pytest.approx(expected, rel=2e-3)
    for name in ("none", "closed-form"):
        assert at_centre(8, load_calibration(name))[0] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("suffix", ["ecsv", "fits"])
def test_a_grid_file_states_its_zero_point(tmp_path, suffix):
    columns = {"OFFAXIS_ARCMIN": [1.0, 2], "Sector_Phi": [0, 90], "R_EML": [1.5, 2]}
    Table(columns, meta={"PHI_ZERO": -45}).write(tmp_path / f"grid.{suffix}")
    grid = read_grid(tmp_path / f"grid.{suffix}")
    assert (grid.sector_zero_deg, grid.r_eml.tolist(), grid.origin) == (-45, [1.5, 2], None)


def test_a_text_grid_gives_its_zero_point_as_a_column(tmp_path):
    (tmp_path / "grid.csv").write_text("offaxis_arcmin;sector_phi;r_eml;phi_zero\n1;0;1.5;30\n")
    assert read_grid(tmp_path / "grid.csv").sector_zero_deg == 30


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "1,45,1\n", "sector_phi is one of"),
        (HEADER + "1,0,\n2,0,1\n", "empty"),
        (HEADER + "-1,0,1\n", "negative"),
        (HEADER + "1,0,1\n1,0,2\n", "two rows"),
        (HEADER + "1,0,15\n", "reaches the threshold"),
        ("offaxis_arcmin,r_eml\n1,1\n", "no column sector_phi"),
    ],
)
def test_bad_grids_are_refused_by_name(tmp_path, text, cause):
    (tmp_path / "mine.csv").write_text(text)
    with pytest.raises(SensmapError, match=rf"mine\.csv.*{cause}"):
        solve(flat_field(), calibration=load_calibration(tmp_path / "mine.csv"))
