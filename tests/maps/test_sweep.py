from dataclasses import replace

import numpy as np
import pytest

from sensmap.maps.field import Field
from tests.fields import flat_image, solve


@pytest.mark.parametrize("threads", [1, 3])
def test_maps_are_blank_wherever_no_block_lies(threads):
    mask = np.zeros((230, 2200), bool)
    mask[70:75, 40:50] = mask[70:100, 1500:1510] = mask[165, 2190:] = True
    field = Field((replace(flat_image(shape=mask.shape), mask=mask),))
    maps = solve(field, percentiles=[10], threads=threads, keep_selection=True)
    for image in (*maps.counts.values(), maps.r_eml, *maps.selection):
        np.testing.assert_array_equal(np.isnan(image), ~mask)
    assert maps.area_deg2 == mask.sum()
