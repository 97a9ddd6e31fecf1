"""A field's promised and measured pass rates, as a table."""

from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.coverage.coverage import energy_words
from sensmap.coverage.field_crowding import observed_band
from sensmap.errors import SensmapError
from sensmap.maps.curves import MEAN, Curve, requested_curves
from sensmap.maps.methods.psf_fit import psf_fit_of
from sensmap.observation.map_options import Setup
from sensmap.simulation.checks import NOISE, Check, check_pixels, sample_pixels
from sensmap.simulation.free_extent import EFFORT_OVER_POINT
from sensmap.simulation.scene import Scene

_DEFAULT_CURVES = requested_curves((2.3, 10, 30), (10, 50, 90))
_PIXELS = 32
# The fits for each pixel and curve are as many as this much CPU time allows.
_MICROSECONDS = 16e6
_FITS = (150, 2000)
# Few fits with a free core radius end near the true amplitude.
_FEWEST_EXTENDED = 1000


def validation_table(setup: Setup, fits: int | None, seed: int, threads: int | None) -> Table:
    """The table of `sensmap.validate`."""
    setup.check_something_is_reported()
    field, curves = setup.observation.field, setup.curves
    curves = _DEFAULT_CURVES if curves == (MEAN,) else curves
    settings: dict[str, Any] = {"detml": setup.detml, "calibration": setup.calibration}
    settings |= {"seed": seed, "threads": threads}
    anywhere, beside_gaps = sample_pixels(field, _PIXELS, reported=setup.reported, **settings)
    pixels = np.vstack([anywhere, beside_gaps])
    extent = psf_fit_of(setup.method, "validate").extent
    if fits is None:
        efforts = [Scene.at(field, *pixel).effort for pixel in anywhere[:4]]
        effort = np.mean(efforts) * (EFFORT_OVER_POINT if extent else 1)
        fits = int(np.clip(_MICROSECONDS / (effort * len(pixels) * (len(curves) + 1)), *_FITS))
        fits = max(fits, _FEWEST_EXTENDED if extent else 0)
        # Where even the fewest fits are slow, fewer pixels keep the time down.
        stride = int(
            np.ceil(fits * effort * len(pixels) * (len(curves) + 1) / (1.5 * _MICROSECONDS))
        )
        anywhere, beside_gaps = anywhere[::stride], beside_gaps[::stride]
        pixels = np.vstack([anywhere, beside_gaps])
    elif fits < _FITS[0]:
        raise SensmapError(f"fits must be at least {_FITS[0]}; got {fits}")

    checks = check_pixels(field, pixels, curves=curves, fits=fits, extent=extent, **settings)
    groups = {"anywhere": slice(len(anywhere)), "beside gaps": slice(len(anywhere), None)}
    rows = [
        (name, group, *_pooled(check, members))
        for group, members in groups.items()
        for name, check in checks.items()
        if np.isfinite(check.measured[members]).any()
    ]
    table = Table(rows=rows, names=("CURVE", "PIXELS", "N_PIXELS", "PROMISED", "MEASURED", "ERROR"))
    table.meta = {"DETML": setup.detml, "CALIB": setup.calibration.name, "FITS": fits, "SEED": seed}
    table.meta |= {key: value for key, value, _ in setup.method.cards() if key.startswith("EXT")}
    if band := observed_band(setup.observation):
        table.meta["ENERGIES"] = energy_words(band)
    return table


def _pooled(check: Check, members: slice) -> tuple[int, float, float, float]:
    known = np.isfinite(check.measured[members])
    promised, measured = check.promised[members][known], check.measured[members][known]
    return len(measured), promised.mean(), measured.mean(), _error_of_mean(measured - promised)


def _error_of_mean(values: NDArray) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.nan


def validation_summary(table: Table, setup: Setup) -> str:
    thresholds = setup.method.title(table.meta).replace(" ≥", "")
    lines = [
        f"{thresholds}, calibration {setup.calibration.name}, against sensmap's "
        f"reference fitter; {table.meta['FITS']} sources for each pixel and curve"
    ]
    for group in dict.fromkeys(table["PIXELS"]):
        rows = table[table["PIXELS"] == group]
        heading = f"{rows['N_PIXELS'].max()} pixels {group}"
        lines.append(f"{heading:22}promised  measured")
        for name, _, _, promised, measured, error in rows:
            meaning = {NOISE: "detections with no source", "MEAN": "limit / simulated crossing"}
            meaning_text = meaning.get(name) or Curve.from_name(name).meaning
            values = f"{promised:8.2%}{measured:9.2%} +- {error:5.2%}"
            lines.append(f"  {name:20}{values}  {meaning_text}")
    return "\n".join(lines)
