import numpy as np
import pytest
from astropy.table import Table

from sensmap import SensmapError
from sensmap.io.tables import amplitude_column, numbers, read_table
from sensmap.io.units import standard_amplitudes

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
