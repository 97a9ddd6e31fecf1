"""Tests of a catalogue's amplitudes and likelihoods against what its coverage predicts.

Each returns the cause of a clear mismatch in words, or None. Clear means both large and unlikely
by chance, for any source counts that a real sky could have.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import bdtr, bdtrc

from sensmap.catalogues import image_fits
from sensmap.catalogues.reading import Catalogue
from sensmap.coverage.coverage import PLAIN, Coverage, energy_words
from sensmap.coverage.curves import AreaCurve, Floats
from sensmap.missions.bands import BANDS

#: What each test may refuse of matching catalogues.
CHANCE = 1e-4
#: Limits and catalogue may differ by this factor, as they do between real pipelines.
TOLERANCE = 1.25
# S ∝ DET_ML to a power between these: from many background counts to none, and any ν.
_POWERS = (0.42, 0.8)
# Sources per dex go as S to at most this power. One class alone may fall off to faint fluxes.
_FLATTEST, _FLATTEST_CLASS = 0.0, 1.0
_WINDOW_DEX = 0.5
# Sources at under this share of their limit are rare, whatever the number of counts.
_FAR_BELOW, _RARE = 0.7, 0.1
_FEWEST = 20


@dataclass(frozen=True, eq=False)
class Observed:
    """The sources that would be fitted, with their coverage. NaN or None is unknown.

    `curve` has the catalogue's flux cut. `is_one_class` says that a condition chose among them.
    """

    coverage: Coverage
    curve: AreaCurve
    log_flux: Floats
    detml: Floats | None
    positions: tuple[Floats, Floats] | None
    is_one_class: bool = False

    @cached_property
    def log_limit(self) -> Floats:
        """The MEAN limit at each source."""
        limits = self.positions and self.coverage.limits_at("MEAN", *self.positions)
        return np.full(len(self.log_flux), np.nan) if limits is None else np.log10(limits)


def other_images(
    catalogue: Catalogue, coverage: Coverage, flux_column: str | None, detml_column: str | None
) -> str | None:
    """By what the columns' names and the list's layout say of its bands."""
    is_whole_fit = detml_column is not None and detml_column == catalogue.detml_column
    for name in filter(None, (flux_column, detml_column)):
        band = image_fits.declared_band(catalogue, name)
        if band is None and name == detml_column and is_whole_fit:
            band = BANDS[8] if image_fits.has_camera_columns(catalogue) else None
        if band is not None and coverage.band is not None:
            ours = np.log([coverage.band[0][0], coverage.band[-1][1]])
            ends = np.sort([ours, np.log([max(band.low, 0.01), max(band.high, 0.02)])], axis=0)
            shared = (ends[0, 1] - ends[1, 0]) / (ends[1, 1] - ends[0, 0])
            # An ECF may give the flux in a band a little wider than that of the counts.
            if shared < (0.6 if name == flux_column and coverage.quantity == "FLUX" else 0.9):
                return (
                    f"column {name} is for {band.low:g}-{band.high:g} keV, but the coverage for "
                    f"{energy_words(coverage.band)}; see --flux-column and --detml-column"
                )
    if (
        detml_column
        and coverage.method == "psf-fit"
        and image_fits.is_esass_band_likelihood(catalogue, detml_column)
    ):
        return f"{detml_column} is one band's own likelihood; use --method band-fit for the map"
    has_rows = catalogue.has("ID_INST") and catalogue.has("ID_BAND")
    fitted = len((image_fits.fitted_images if has_rows else image_fits.numbered_bands)(catalogue))
    if is_whole_fit and 0 < len(coverage.images) < fitted:
        return (
            f"its {detml_column} is of a fit to {fitted} images, but the coverage is of "
            f"{len(coverage.images)}; map them all, or give one band's --detml-column"
        )
    return None


def lost_footprint(catalogue: Catalogue, coverage: Coverage) -> str | None:
    """A survey's file of format 1 may have been parted from the folder that says where it lies."""
    is_survey = coverage.method and coverage.response and not coverage.limit_maps("MEAN")
    if is_survey and coverage.footprint is None and catalogue.has_positions:
        return "the survey's footprint is not known; give the survey's whole folder"
    return None


def other_threshold(observed: Observed) -> str | None:
    """Sources crowd towards a threshold: the gap to the first is small beside that to the 20th."""
    threshold, detml = observed.coverage.detml, observed.detml
    if threshold is None or detml is None:
        return None
    above = np.log10(np.sort(detml[detml > 0])[:_FEWEST] / threshold)
    if len(above) < 2 or above[0] < 0.02:
        return None
    if (1 - above[0] / above[-1]) ** (len(above) - 1) > CHANCE or above[0] == above[-1]:
        return None
    # A flux cut takes the place of the threshold, where it lies above nearly all the limits.
    needed = observed.curve.log_flux_at(0.9) + _POWERS[0] * above[0]
    if observed.curve.log_cut >= needed:
        return None
    return (
        f"it starts at DET_ML {threshold * 10 ** above[0]:.3g}, but the coverage is for "
        f"{threshold:g}; make that with the catalogue's --detml, or give the --min-flux of its cut"
    )


def other_depth(observed: Observed) -> str | None:
    """Near the threshold, a source's likelihood and amplitude give the limit where it lies."""
    threshold, detml = observed.coverage.detml, observed.detml
    if threshold is None or detml is None or "EXTENT" in observed.coverage.threshold:
        return None
    log_limit = observed.log_limit
    known = np.flatnonzero((detml > 0) & np.isfinite(observed.log_flux + log_limit))
    if len(known) < _FEWEST / 2:
        return None
    known = known[np.argsort(detml[known])][: max(np.sum(detml[known] < 2 * threshold), _FEWEST)]
    excess = np.log10(detml[known] / threshold)
    high, low = (observed.log_flux[known] - log_limit[known] - p * excess for p in _POWERS)
    error = np.ptp(np.quantile(low, [0.16, 0.84])) * 0.63 / np.sqrt(len(known))
    if max(np.median(low), -np.median(high)) < np.log10(TOLERANCE) + 2 * error:
        return None
    return (
        f"its likelihoods and amplitudes imply limits {10 ** np.median((low + high) / 2):.2g} "
        "times the coverage's; check the band, the cameras, the ECF and the exposure"
    )


def too_faint(observed: Observed) -> str | None:
    """Many sources where the coverage can hardly detect any."""
    log_flux, curve = observed.log_flux, observed.curve.above(-np.inf)
    shifted = log_flux + np.log10(TOLERANCE)
    in_foot = np.isfinite(shifted) & (curve.area(shifted) <= 0.15 * curve.area(shifted + 0.3))
    count = int(np.sum(in_foot | (log_flux - observed.log_limit < np.log10(_FAR_BELOW))))
    total = int(np.isfinite(log_flux).sum())
    if count == 0 or bdtrc(count - 1, total, _RARE) > CHANCE:
        return None
    return (
        f"{count} of its {total} sources are too faint for the coverage's limits; "
        "check the band, the cameras, the ECF and the threshold"
    )


def too_bright(observed: Observed) -> str | None:
    """Too few sources at the faint end, in flux or relative to each source's own limit."""
    power = _FLATTEST_CLASS if observed.is_one_class else _FLATTEST
    log_flux, curve = observed.log_flux[np.isfinite(observed.log_flux)], observed.curve
    if PLAIN in observed.coverage.curves:
        # Another tool's curve may be a few coarse steps, of which the first has no sources.
        share = curve.areas / curve.total
        if np.sum((share > 0.1) & (share < 0.9)) < 4:
            return None
        curve = curve.above(max(curve.log_cut, curve.log_flux_at(0.25)))
    relative = observed.log_flux - np.maximum(observed.log_limit, curve.log_cut)
    step = AreaCurve(np.array([0.03, 0.031]), np.array([0.0, 1.0]))
    for values, area in ((log_flux, curve), (relative[np.isfinite(relative)], step)):
        if any(bdtr(n, m, 0.8 * p) < CHANCE for n, m, p in _splits(values, area, power)):
            return (
                f"it lacks the faint sources that the coverage predicts: its faintest tenth ends "
                f"at {10 ** np.quantile(log_flux, 0.1):.2g}, and half the area reaches "
                f"{10 ** curve.log_flux_at(0.5):.2g}; check the band and the threshold, or give "
                "the --min-flux at which it was cut"
            )
    return None


def _splits(log_flux: Floats, curve: AreaCurve, power: float) -> list[tuple[int, int, float]]:
    """Split the sources at some quantiles, and compare those below with the next few.

    Returns
    -------
    For each: the sources below the split, and below the end of the window that follows; and
    the share of the latter that the former should be, if sources per dex go as S^`power`.
    """
    found = []
    for split in np.quantile(log_flux, [0, 0.02, 0.1]) if len(log_flux) else ():
        grid = split + np.arange(-1.4975, _WINDOW_DEX, 0.005)
        expected = curve.area(grid) * 10 ** (power * (grid - split))
        share = expected[grid < split].sum() / max(expected.sum(), 1e-300)
        counts = (int(np.sum(log_flux < end)) for end in (split, split + _WINDOW_DEX))
        found.append((next(counts), next(counts), share))
    return found
