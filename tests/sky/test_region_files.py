"""Regions as SAS and CIAO write them, against the inequalities that define each shape."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from sensmap import SensmapError
from sensmap.observation.loading import load_observation
from sensmap.sky.physical import to_physical
from sensmap.sky.regions import read_regions, region_mask
from tests.headers import sky_wcs

SHAPE, GRID = (60, 60), sky_wcs(60)
# A pixel is 80 physical units, and the centre of the map is at 2400.5.
HEADER = fits.Header({"LTM1_1": 1 / 80, "LTM2_2": 1 / 80, "LTV1": 0.49375, "LTV2": 0.49375})
Y, X = 80 * (np.indices(SHAPE) - 29.5)
R, ANGLE = np.hypot(X, Y), np.degrees(np.arctan2(Y, X)) % 360
ALONG, ACROSS = R * np.cos(np.radians(ANGLE - 30)), R * np.sin(np.radians(ANGLE - 30))
AT, SKY = "2400.5,2400.5", "10:00:00.0,+02:00:00.0"
CIAO = "# Region file format: CIAO version 1.0\n"
TRIANGLE = (X > 0) & (Y > 0) & (X + Y < 1010)


@pytest.fixture
def drawn(tmp_path):
    def draw(content, header=HEADER):
        path = tmp_path / "shapes.reg"
        if isinstance(content, str):
            path.write_text(content)
        else:
            content.writeto(path, overwrite=True)
        return region_mask(path, None, GRID, SHAPE, header)

    return draw


def table(*rows, axes=("X", "Y"), components=True):
    """Rows are the shape, its offsets from the centre, its sizes, its angles and its component."""
    names = ["SHAPE", *axes, "R", "ROTANG", "COMPONENT"]
    padded = [
        [shape, *(np.r_[cell, np.zeros(5)][:5] for cell in cells), component]
        for shape, *cells, component in rows
    ]
    columns = Table(rows=padded, names=names)
    for axis in axes:
        columns[axis] += 2400.5
    return fits.table_to_hdu(columns[names if components else names[:-1]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"physical\ncircle({AT},800) # text={{a;b}}", R < 800),
        (f'physical;circle({AT},800);fk5;-circle(150,2,20")', (R < 800) & (R > 400)),
        (
            f"# Region file format: DS9\nbox({AT},2000,500,30)",
            np.maximum(abs(ALONG), 4 * abs(ACROSS)) < 1000,
        ),
        ('fk5\npanda(150,2,0,360,1,0",40",1)', R < 800),
        ('icrs\npanda(150,2,20,250,4,20",60",2)', (abs(R - 800) < 400) & (abs(ANGLE - 135) < 115)),
        (f"physical\n-panda({AT},300,10,1,0,900,1)", (R > 900) | (abs(ANGLE - 155) < 145)),
        (f"{CIAO}circle({AT},800)", R < 800),
        (f"{CIAO}circle({SKY},0.66667')", R < 800),
        ("CIR(150d,2d,40'')", R < 800),
        (f"annulus({AT},0,800)+annulus({AT},1000,1200)", (R < 800) | (abs(R - 1100) < 100)),
        (f'ellipse({SKY},60",20",30)', np.hypot(ALONG, 3 * ACROSS) < 1200),
        (f"rotbox({AT},2000,500,30)", np.maximum(abs(ALONG), 4 * abs(ACROSS)) < 1000),
        (f"box({AT},800,1600)\npoint({AT})", (abs(X) < 400) & (abs(Y) < 800)),
        (f"rect({AT},3200.5,9999)", (abs(X - 400) < 400) & (Y > 0)),
        (f"polygon({AT},3410.5,2400.5,2400.5,3410.5)", TRIANGLE),
        (f"pie({AT},400,1200,20,250)", (abs(R - 800) < 400) & (abs(ANGLE - 135) < 115)),
        (f"sector({SKY},20,100)", abs(ANGLE - 60) < 40),
        (f"sector({AT},20,100)*!circle({AT},800)", (abs(ANGLE - 60) < 40) & (R > 800)),
        (f"field()\n-circle({AT},800)", R > 800),
        (f"-circle({AT},800)", R > 800),
        # A hole belongs to the shape before it.
        (
            f"circle({AT},400)\ncircle({AT},1200)\n-circle({AT},800)",
            (R < 400) | (abs(R - 1000) < 200),
        ),
    ],
)
def test_text_files(drawn, text, expected):
    assert np.array_equal(drawn(text), expected)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([("CIRCLE", 0, 0, 800, 0, 1)], R < 800),
        (
            [("!CIRCLE", 0, 0, 800, 0, 1), ("!BOX", 0, 0, (9999, 160), 0, 1)],
            (R > 800) & (abs(Y) > 80),
        ),
        (
            [
                ("Circle", 0, 0, 1200, 0, 1),
                ("!Circle", 0, 0, 800, 0, 1),
                ("Circle", 0, 0, 400, 0, 2),
            ],
            (R < 400) | (abs(R - 1000) < 200),
        ),
        (
            [("ANNULUS", 0, 0, (400, 1200), 0, 1), ("PIE", 0, 0, 0, (20, 100), 1)],
            (abs(R - 800) < 400) & (abs(ANGLE - 60) < 40),
        ),
        (
            [("ELLIPTANNULUS", 0, 0, (500, 500, 1800, 900), (0, 30), 1)],
            (R > 500) & (np.hypot(ALONG, 2 * ACROSS) < 1800),
        ),
        ([("ROTBOX", 0, 0, (2000, 500), 30, 1)], np.maximum(abs(ALONG), 4 * abs(ACROSS)) < 1000),
        ([("RECTANGLE", (0, 800), (0, 9999), 0, 0, 1)], (abs(X - 400) < 400) & (Y > 0)),
        ([("Polygon", (0, 1010, 0, 0, -2400), (0, 0, 1010, 0, -2400), 0, 0, 1)], TRIANGLE),
    ],
)
def test_fits_tables(drawn, rows, expected):
    assert np.array_equal(drawn(table(*rows)), expected)


def test_a_table_without_components_is_a_list_of_shapes(drawn):
    rows = [("CIRCLE", x, 0, 400, 0, 1) for x in (-800, 800)]
    assert np.array_equal(drawn(table(*rows, components=False)), np.hypot(abs(X) - 800, Y) < 400)


def test_a_table_in_ra_and_dec_needs_a_unit_for_its_sizes(drawn):
    rows = Table({"SHAPE": ["CIRCLE"], "RA": [150.0], "DEC": [2.0], "R": [2 / 3]})
    with pytest.raises(SensmapError, match="no angular unit"):
        drawn(fits.table_to_hdu(rows))
    rows["R"].unit = "arcmin"
    assert np.array_equal(drawn(fits.table_to_hdu(rows), None), R < 800)


def test_a_table_with_its_own_wcs_needs_no_transform(drawn, tmp_path):
    hdu = table(("ELLIPSE", 0, 0, (1200, 400), 30, 1))
    places = ("X", "RA---TAN", 150, -0.05), ("Y", "DEC--TAN", 2, 0.05)
    for axis, kind, centre, arcsec in places:
        column = hdu.columns[axis]
        column.coord_type, column.coord_ref_value = kind, centre
        column.coord_ref_point, column.coord_inc = 2400.5, arcsec / 3600
    assert np.array_equal(drawn(hdu, None), np.hypot(ALONG, 3 * ACROSS) < 1200)
    assert read_regions(tmp_path / "shapes.reg")[0].is_on_sky


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('fk5\nepanda(150,2,0,360,1,1",2",3",4",1,0)', "shape epanda"),
        (f"diamond({AT},5,5)", "shape diamond"),
        (table(("DIAMOND", 0, 0, (5, 5), 0, 1)), "shape diamond"),
        (table(("CIRCLE", 0, 0, 800, 0, 1), axes=("DETX", "DETY")), "along DETX"),
        (f"detector\ncircle({AT},800)", "detector coordinates"),
        (f'circle({AT},40")', "mixes physical and sky"),
        (f"circle({SKY},800)", "mixes physical and sky"),
        (f"circle({AT},800) nonsense", "no shape in the line"),
        (fits.PrimaryHDU(np.ones((2, 2))), "SHAPE column"),
    ],
)
def test_refusals_name_the_file_and_the_cause(drawn, content, cause):
    with pytest.raises(SensmapError, match=f"shapes.reg: .*{cause}"):
        drawn(content)


def test_an_exposure_map_on_another_grid_lends_its_transform(drawn):
    with pytest.raises(SensmapError, match="no input has LTM"):
        drawn(f"circle({AT},800)", None)
    fine = sky_wcs(120, 2).to_header()
    for n in "12":  # as eSASS has it
        fine.update({f"LTM{n}_{n}": 0, f"CRPIX{n}P": 60.5, f"CRVAL{n}P": 2400.5, f"CDELT{n}P": 40})
    exposure = np.full((120, 120), 1e4), fine
    header = load_observation(
        (np.full(SHAPE, 0.1), GRID), exposure=exposure, psf="gaussian:6"
    ).header
    np.testing.assert_allclose(to_physical(header), to_physical(HEADER), atol=1e-3)
