import numpy as np
import pytest
from astropy.table import Table

from sensmap import SensmapError
from sensmap.catalogues.reading import read_catalogue
from sensmap.crowding.prior_files import read_prior
from sensmap.population.sample_files import PerSource, log_column_densities


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("NH", [22, 22.69897, 22.95424]),
        ("NH", [1e22, 5e22, 9e22]),
        ("NH (1e22 cm-2)", [1, 5, 9]),
        ("NH [10^20 cm^-2]", [100, 500, 900]),
        ("log(nH)", [0, 0.69897, 0.95424]),
    ],
)
def test_column_densities_in_every_form(name, values):
    found = log_column_densities(Table({name: values}), name, source="t")
    np.testing.assert_allclose(10**found, [1e22, 5e22, 9e22], rtol=1e-4)


@pytest.mark.parametrize("name", ["NH", "LOG_NH"])
@pytest.mark.parametrize("values", [[1, 5, 9], [-1, 5, 9], [1, 20, 90]])
def test_linear_column_densities_are_not_taken_for_logarithms(name, values):
    with pytest.raises(SensmapError, match="N_H"):
        log_column_densities(Table({name: values}), name, source="t")


def test_ultranests_likelihood_is_no_luminosity(tmp_path):
    def samples(header):
        (tmp_path / "post.txt").write_text(f"{header}\n0.5 41.0 44.0\n0.5 42.0 44.5\n")
        catalogue = read_catalogue(Table({"file": [str(tmp_path / "post.txt")]}))
        return PerSource(catalogue, catalogue, None).samples("file")[0]

    assert samples("weight logl logL").log_l.tolist() == [44, 44.5]
    with pytest.raises(SensmapError, match="no column LOG_L"):
        samples("weight logl norm")


def test_a_priors_units_are_converted():
    def number(columns):
        options = {"faint_bound": 1e-16, "quantity": "FLUX", "unit": "erg cm-2 s-1"}
        return read_prior(Table(columns), **options).density(np.array([3e-15]))

    plain = number({"S": [1e-15, 1e-14], "DN_DS": [36e16, 36e14]})
    assert number({"S (1e-15 cgs)": [1, 10], "DN_DS": [360, 3.6]}) == pytest.approx(plain)
    assert number({"S (W/m2)": [1e-18, 1e-17], "N_CUM (arcmin-2)": [0.1, 0.01]}) == pytest.approx(
        plain
    )
