import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensmap import SensmapError
from sensmap.missions.bands import BANDS, Band, parse_band, union_flux_share


@pytest.mark.parametrize("spec", [4, "4", " 4 ", "2:4.5", "2.0-4.50 keV", Band(2, 4.5)])
def test_spellings_of_one_band(spec):
    assert parse_band(spec) == BANDS[4]
    assert str(parse_band(spec)) == "4"


@pytest.mark.parametrize("spec", [0, 10, "4.5", "2:1", "0:2", "500:2000", "soft", "", "1:2:3"])
def test_bad_bands(spec):
    with pytest.raises(SensmapError, match="band"):
        parse_band(spec)


@given(st.integers(1, 999), st.integers(1, 999))
def test_a_band_survives_being_written(low, width):
    band = Band(low / 100, (low + width) / 100)
    assert parse_band(str(band)) == band


@given(st.text("0123456789.:-e ²٣kV"))
def test_any_text_is_a_band_or_is_refused(text):
    try:
        band = parse_band(text)
    except SensmapError:
        return
    assert 0 < band.low < band.high


def test_the_union_counts_each_energy_once():
    assert union_flux_share([BANDS[9], BANDS[3], BANDS[6]]) == pytest.approx(0.603)
    assert union_flux_share([BANDS[5], BANDS[1], BANDS[1]]) == pytest.approx(0.466)


def test_hard_shares_follow_the_power_law_where_absorption_is_slight():
    expected = (10**0.3 - 2**0.3) / (12**0.3 - 2**0.3)
    assert Band(2, 10).flux_share / BANDS[7].flux_share == pytest.approx(expected, rel=2e-3)
