"""Whole counts from catalogues in the forms that are published."""

import numpy as np
import pytest
from astropy.table import Table

from sensmap import SensmapError, lognlogs

ONE_DEG2 = Table({"flux": [1e-15, 1e-12], "area": [1.0, 1.0]})


def number(catalogue, column, coverage=ONE_DEG2, **options):
    counts = lognlogs(catalogue, coverage=coverage, flux_column=column, model="none", **options)
    return counts.table["N_CUM"][0]


def test_scaled_units_of_catalogue_and_curve():
    sources = Table({"FLUX": [2.0, 4.0, 8.0]}, units=["1e-15 erg/(s cm2)"])
    curve = Table(
        {"FLUX": [0.1, 0.2, 0.4, 0.8, 10], "AREA": [0.05, 0.1, 0.5, 1, 1]},
        units=["1e-14 erg/(s cm2)", "deg2"],
    )
    assert number(sources, "FLUX") == 3
    assert number(sources, "FLUX", curve) == pytest.approx(1 / 0.1 + 1 / 0.5 + 1)
    assert number(sources, "FLUX", where="FLUX>3") == 2


def test_a_stack_and_a_catalogue_of_detections():
    table = Table({"SRCID": [1, 1, 1, 2, 2], "N_OBS": [2, np.nan, np.nan, 1, np.nan]})
    table["RA"], table["DEC"], table["EP_FLUX"] = 150.0 + table["SRCID"], 2.0, 1e-14
    table["OBS_ID"] = ["", "01", "02", "", "01"]
    assert number(table, "EP_FLUX") == 2
    detections = table[[1, 2, 4]]
    with pytest.raises(SensmapError, match="SRCID"):
        number(detections, "EP_FLUX")
    assert number(detections, "EP_FLUX", where="OBS_ID=01") == 2


def test_on_chip_counts_meet_a_curve_of_total_counts():
    curve = Table({"counts": [10.0, 20, 40, 1000], "area": [0.1, 0.25, 1, 1]})
    assert number(Table({"SCTS": [20.0], "MASKFRAC": [0.5]}), "SCTS", curve) == pytest.approx(1)


def test_5xmm_is_cut_on_the_stacks_likelihood():
    curve = Table(ONE_DEG2, meta={"DETML": 6.0})
    table = Table({"EP_FLUX": [2e-15] * 3, "EP_DET_ML": [3.0, 4, 9], "STACK_DET_ML": [7.0, 8, 9]})
    assert number(table, "EP_FLUX", curve) == 3
