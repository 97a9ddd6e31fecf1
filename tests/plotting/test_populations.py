"""Pictures of source counts and luminosity functions, from tables that are made by hand."""

import numpy as np
import pytest
from astropy.table import Table

from sensmap import SensmapError
from sensmap.plotting.counts import draw_counts, overlay_counts
from sensmap.plotting.luminosity import draw_luminosity_function

META = {"DETML": 10.0, "ENERGIES": "0.5-2 keV"}


def with_ends(spread=2, **columns):
    ends = {"_LO": 1 / spread, "": 1, "_HI": spread}
    return {name + end: by * columns[name] for name in columns for end, by in ends.items()}


def counts(unit="erg cm-2 s-1", scale=1):
    flux = np.geomspace(1e-15, 1e-13, 5)
    above = scale * 1e3 * (flux / 1e-15) ** -1.5
    columns = with_ends(N_CUM=above, DN_DS=1.5 * above / flux)
    columns |= with_ends(1e6, FIT_N_CUM=above, FIT_DN_DS=1.5 * above / flux)
    return Table({"S": flux} | columns, units={"S": unit}, meta=META)


def test_the_axes_follow_the_points_and_not_a_wide_band():
    figure = draw_counts(counts(), panel="differential")
    (axes,) = figure.axes
    low, high = axes.get_ylim()
    assert 0.15 < low < 1.5 and 1500 < high < 15_000
    assert figure.get_suptitle() == "0.5–2 keV, DET_ML ≥ 10"


def test_counts_overlay_only_in_one_unit():
    figure = overlay_counts({"a": counts(), "b": counts(scale=3)}, panel="cumulative")
    first, second = (bars.lines[0].get_ydata() for bars in figure.axes[0].containers)
    np.testing.assert_allclose(second / first, 3)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["a", "b"]
    with pytest.raises(SensmapError, match="different amplitudes"):
        overlay_counts({"a": counts(), "b": counts("count")})


def test_a_luminosity_function_is_solid_only_across_its_sources():
    log_l, z = np.tile([42.0, 43, 44, 45, 46], 2), np.repeat([1.0, 2.0], 5)
    columns = {"Z": z, "Z_LO": z - 0.5, "Z_HI": z + 0.5, "LOG_L": log_l}
    columns |= {"N_SOURCES": [5, 5, 5, 0, 0, 0.1, 3, 0, 2, 0]}
    table = Table(columns | with_ends(PHI=10 ** (38 - log_l), PHI_BINNED=10 ** (38 - log_l)))
    (axes,) = draw_luminosity_function(table, panel="1.7").axes
    spans = {line.get_linestyle(): list(line.get_xdata()) for line in axes.lines}
    assert spans == {"--": [42, 43, 44, 45, 46], "-": [43, 44, 45], "None": [43, 45]}
    assert axes.texts[0].get_text().startswith("1.5 < z < 2.5")
    with pytest.raises(SensmapError, match=r"a redshift from 0\.5 to 2\.5"):
        draw_luminosity_function(table, panel="3")


def test_the_standard_counts_are_the_published_ones():
    figure = draw_counts(counts(), panel="differential", standard_counts=True)
    (line,) = [line for line in figure.axes[0].lines if line.get_linestyle() == ":"]
    # Lehmer's AGN and galaxies in 0.5-2 keV, at 1e-15.
    published = 169.56 * 0.1**-0.49 + 2.82 * 0.1**-1.22
    assert np.interp(1e-15, *line.get_data()) == pytest.approx(published, rel=0.01)
    with pytest.raises(SensmapError, match="needs counts by flux"):
        draw_counts(counts("count"), standard_counts=True)
