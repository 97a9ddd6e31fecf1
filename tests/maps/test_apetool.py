"""The aperture method against a real run of eSASS's apetool."""

import numpy as np

from scripts.checks import apetool


def test_the_threshold_is_that_of_the_real_map(real_data):
    table = apetool.compare_maps(real_data / "erosita-run")
    assert len(table) > 5000
    np.testing.assert_array_equal(table["THRESHOLD"], table["APE_THRESHOLD"])
    np.testing.assert_allclose(table["APERTURE_BKG"], table["APE_BKG"], rtol=1e-4)


def test_counts_and_chances_are_those_of_the_real_list(real_data):
    table = apetool.compare_unmasked(real_data / "erosita-run")
    assert len(table) == 481
    np.testing.assert_array_equal(table["APE_CTS"], table["APE_CTS_IN"])
    np.testing.assert_allclose(*apetool.poisson_chances(table), rtol=1e-4)
