"""Quantities, coordinates and CCDData give what the plain numbers give."""

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.nddata import CCDData

import sensmap
from sensmap import SensmapError
from sensmap.astropy_types import amplitude, position, takes_astropy

PLACE = SkyCoord(150 * u.deg, 2 * u.deg)


@takes_astropy
def received(catalogue=None, **options):
    return options or catalogue


@pytest.mark.parametrize(
    ("name", "given", "plain"),
    [
        ("extent", 0.5 * u.arcmin, 30),
        ("exposure_time", 20 * u.ks, 20_000),
        ("ecf", [2e11 * u.cm**2 / u.erg, 3e7 * u.ct * u.m**2 / u.erg, 4], [2, 3, 4]),
        ("sky_background", 36 / u.s / u.deg**2, 0.01),
        ("percentiles", [10, 90] * u.percent, [10, 90]),
        ("band", [500, 2000] * u.eV, "0.5:2"),
        ("band", (500 * u.eV, 2 * u.keV), "0.5:2"),
        ("band", [[0.5, 2] * u.keV, 4, (2 * u.keV, 10 * u.keV)], ["0.5:2", 4, "2:10"]),
        ("band", [[0.5, 2], [2, 10]] * u.keV, ["0.5:2", "2:10"]),
        ("spectrum", (1.7, 3e24 / u.m**2), (1.7, 3e20)),
        ("optical_axis", PLACE.galactic, [150, 2]),
        ("optical_axis", (10 * u.hourangle, 120 * u.arcmin), [150, 2]),
        ("luminosity_range", [1e35, 1e39] * u.W, [42, 46]),
        ("luminosity_range", (42, 1e39 * u.W), [42, 46]),
        ("detml", 6 * u.one, 6),
    ],
)
def test_an_option_arrives_in_its_own_unit(name, given, plain):
    assert received(**{name: given})[name] == pytest.approx(plain)


@pytest.mark.parametrize(
    "options",
    [
        {"ecut": 60 * u.arcsec},
        {"ecf": 2 * u.one},
        {"detml": 6 * u.s},
        {"band": 2 * u.keV},
        {"band": [1, 2] * u.s},
        {"spectrum": 3e20 / u.cm**2},
    ],
    ids=str,
)
def test_a_unit_that_does_not_fit_is_refused_by_name(options):
    with pytest.raises(SensmapError, match=f"^{next(iter(options))} "):
        received(**options)


def test_positions_come_from_any_frame():
    for given in [(PLACE.fk4,), (PLACE.galactic.frame,), (10 * u.hourangle, 2), (150, 2)]:
        assert position(*given) == pytest.approx((150, 2), abs=1e-7)
    many = SkyCoord([150, 151], [2, 3], unit="deg")
    assert list(received(many.galactic)["DEC"]) == pytest.approx([2, 3])
    for given in [(150,), (PLACE, 2), (many,), ("north", "south"), (150 * u.s, 2)]:
        with pytest.raises(SensmapError, match="position"):
            position(*given)


def test_an_amplitude_must_be_of_the_coverages_kind():
    assert amplitude(1e-18 * u.W / u.m**2, "erg cm-2 s-1", "S") == pytest.approx(1e-15, abs=0)
    assert amplitude(2 / u.ks, "count s-1", "S") == pytest.approx(0.002)
    with pytest.raises(SensmapError, match="min_flux must be in ct"):
        amplitude(1e-18 * u.W / u.m**2, "count", "min_flux")


def test_ccd_data_keeps_its_header_its_unit_and_its_mask(tmp_path):
    field = sensmap.synthetic_pointing(size=40)
    field.background.writeto(tmp_path / "bkg.fits")
    field.exposure.writeto(tmp_path / "exp.fits")
    background = CCDData.read(tmp_path / "bkg.fits", unit="ct")
    exposure = CCDData.read(tmp_path / "exp.fits", unit="s").convert_unit_to(u.ks)
    background.mask = np.zeros(background.shape, bool)
    background.mask[10:14] = True
    cut = fits.PrimaryHDU(field.background.data * ~background.mask, field.background.header)
    expected = sensmap.sensitivity_map(cut, exposure=field.exposure).flux["MEAN"]
    found = sensmap.sensitivity_map(background, exposure=exposure).flux["MEAN"]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_prior_takes_fluxes_and_densities_in_any_unit():
    flux, per_sr = 1e-3 * u.W / u.m**2, (180 / np.pi) ** 2 / u.sr
    rows, bound = np.array([1e-15, 1e-14]), {"faint_bound": 1e-16 * flux}
    for prior in (
        sensmap.Prior.power_law(2, above=(1e-14 * flux, 100 * per_sr), **bound),
        sensmap.Prior.cumulative(rows * flux, [1000, 100] * per_sr, **bound),
        sensmap.Prior.differential(rows * flux, 1e-12 / rows**2 * per_sr / flux, **bound),
    ):
        assert prior.above(2e-15 * flux) == pytest.approx(500, rel=1e-3)
    with pytest.raises(SensmapError, match="amplitude"):
        sensmap.Prior.power_law(2, faint_bound=1 * u.ct)
