import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from sensmap import SensmapError, sky_coverage
from sensmap.coverage.reading import read_coverage
from sensmap.io.tables import amplitude_column, numbers, read_table
from sensmap.io.units import background_scale, exposure_scale, standard_amplitudes

#: 2e-15 erg/s/cm², as tables declare it.
FLUXES = {
    "W/m2": 2e-18,
    "mW/m2": 2e-15,
    "cgs": 2e-15,
    "ERGS/CM**2/SEC": 2e-15,
    "erg cm**(-2) s**(-1)": 2e-15,
    "1e-15 erg/(s cm2)": 2,
    "10-17W/m2": 0.2,
    "10^{-14} erg s^{-1} cm^{-2}": 0.2,
    "×10⁻¹⁴ erg cm⁻² s⁻¹": 0.2,
    "1E-14 cgs": 0.2,
    "dex(W/m2)": np.log10(2e-18),
    "[10-16mW/m2]": np.log10(20),
}


@pytest.mark.parametrize("unit", FLUXES)
def test_a_flux_is_the_same_in_every_unit(unit):
    values, quantity, own = standard_amplitudes(np.array([FLUXES[unit]]), unit, "map")
    assert (values[0] * 1e15, quantity, own) == (pytest.approx(2), "FLUX", "erg cm-2 s-1")


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("counts/ks", (0.002, "RATE", "count s-1")),
        ("cnts/s", (2, "RATE", "count s-1")),
        ("1e-3 s-1", (0.002, "RATE", "count s-1")),
        ("ph/m2/s", (2e-4, "RATE", "photon cm-2 s-1")),
        ("cts", (2, "COUNTS", "count")),
        ("", (2, None, None)),
    ],
)
def test_rates_and_counts(unit, expected):
    assert standard_amplitudes(np.float64(2), unit, "map") == expected


@pytest.mark.parametrize(
    "contents",
    [
        "flux,z\nW/m2,\n2e-18,1\n",
        "flux (W/m2),z\n2e-18,1\n",
        "Flux [1e-15],z\n2,1\n",
        "flux (0.5-2 keV),z\n2e-15,1\n",
        '"flux (10-40 keV, 1e-14 cgs)",z\n0.2,1\n',
        "flux (W/m2),z\n-17.69897,1\n",
    ],
)
def test_units_of_text_tables(tmp_path, contents):
    (tmp_path / "t.csv").write_text(contents)
    assert amplitude_column(read_table(tmp_path / "t.csv"), "flux") * 1e15 == pytest.approx([2])


@pytest.mark.parametrize(
    ("unit", "quantity", "message"),
    [
        ("mJy", None, "cannot be converted"),
        ("erg/s", None, "cannot be converted"),
        ("1e-14 furlongs", None, "cannot read the unit"),
        ("count/s", "FLUX", "holds RATE"),
    ],
)
def test_a_unit_that_is_not_the_quantitys_is_refused(unit, quantity, message):
    with pytest.raises(SensmapError, match=message):
        amplitude_column(Table({f"F ({unit})": [1.0]}), "F", quantity)


def test_areas():
    table = Table({"a (sq. arcmin)": [3600.0], "b": [1.0], "c": [1.0]}, units={"b": "sr"})
    areas = [numbers(table, name, unit="deg2")[0] for name in "abc"]
    assert areas == pytest.approx([1, 3282.806, 1])


def test_exposure_and_background_maps():
    exposures = ["seconds", "ksec", "1e3 s", "cm**2 s count/photon", "m^2 ks", "counts", None]
    expected = [(1, "s"), (1e3, "s"), (1e3, "s"), (1, "cm2 s"), (1e7, "cm2 s"), (1, "s"), (1, "s")]
    assert [exposure_scale(unit, "map") for unit in exposures] == expected
    backgrounds = ["counts/pixel", "1e-3 count", "cts/arcsec^2", "", "made up"]
    scales = [background_scale(unit, (4 / 3600) ** 2, "map") for unit in backgrounds]
    assert scales == pytest.approx([1, 1e-3, 16, 1, 1])
    with pytest.raises(SensmapError, match="is a rate"):
        background_scale("counts/s/deg2", 1, "map")


@pytest.mark.parametrize(
    ("unit", "value", "step", "own"),
    [("W/m2", 2e-18, 2e-15, "erg cm-2 s-1"), ("counts/ks", 2, 0.002, "count s-1")],
)
def test_a_limit_maps_unit_is_converted(unit, value, step, own):
    header = fits.Header({"BUNIT": unit, "CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN"})
    header.update(CDELT1=-1e-3, CDELT2=1e-3)
    table = sky_coverage(fits.PrimaryHDU(np.full((8, 8), value, "f4"), header)).table
    assert table["S"][np.argmax(table["AREA_MEAN"] > 0)] / step == pytest.approx(1, abs=0.03)
    assert table["S"].unit == own


def test_an_area_curves_units_are_converted():
    table = Table({"FLUX": [0.1, 10], "area_arcmin2": [360, 3600]}, units={"FLUX": "1e-17 W/m2"})
    coverage = read_coverage(table)
    assert coverage.quantity == "FLUX"
    np.testing.assert_allclose(list(coverage.columns["FLUX"].values()), [[1e-15, 1e-13], [0.1, 1]])
