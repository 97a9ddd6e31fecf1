"""The neighbours that a source has at a random place on a sky of given source counts.

Neighbours are a Poisson process, and act in three ways.

- A brighter one within the blend radius takes the entry: the source survives with exp(−A N(>S)).
- Fainter ones within that radius, and unresolved ones beyond it, add to its fitted amplitude. The
  background already holds the mean light of the unresolved ones, so that is taken off again.
- The light of resolved ones raises the background, which stretches the limit.

Each sum over neighbours is taken as its largest term plus the mean of the smaller ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.crowding.beam import BLENDED_RINGS, Beam

Floats = NDArray[np.float64]

#: The stretches of the limit, as whole numbers of the response's steps of 1/40 decade.
STRETCH_STEPS = np.array([0, 1, 2, 4, 6, 10, 16, 26, 42])
STRETCHES = 10 ** (STRETCH_STEPS / 40)
# The lower edges of the largest added amplitude, over the source's own or the limit.
_ADDED = np.array([0.03, 0.08, 0.16, 0.28, 0.45, 0.7])
_LOG_STEP = 0.1
#: The odds of a detection rise as about this power of the amplitude.
SHARPNESS = 4
# Of N(>S) for the extragalactic sky, below and above its break.
_FAINT_SLOPE, _BRIGHT_SLOPE = 0.6, 1.5


class Tuning(NamedTuple):
    """What the geometry leaves open. `scripts/calibration/crowding.py` fits it to the chain."""

    blend: float = 1.158  # the area in which a brighter neighbour takes a bright source's entry
    faint_blend: float = -0.223  # what that gains for a source at the limit
    added: float = 1.803  # of a neighbour's amplitude, as the fit moves towards it
    light: float = 0.995  # of a neighbour's light
    search: float = 0.99  # the limit of a blind search, over that of a fit at the right place


@dataclass(frozen=True, eq=False)
class SourceCounts:
    """N(>S) per deg², and ∫ S dN up to S, at even steps of ln S."""

    log_s: Floats
    above: Floats
    light: Floats

    @classmethod
    def tabulate(
        cls, above: Callable[[Floats], NDArray], low: float, high: float
    ) -> "SourceCounts":
        """From the function N(>S), between two amplitudes."""
        log_s = np.arange(np.log(low), np.log(high) + _LOG_STEP, _LOG_STEP)
        numbers = np.asarray(above(np.exp(log_s)), float)
        light = np.cumsum(-np.diff(numbers) * np.exp(log_s[1:] - _LOG_STEP / 2))
        return cls(log_s, numbers - numbers[-1], np.append(0, light))

    @classmethod
    def through(cls, amplitudes: Floats, above: Floats) -> "SourceCounts":
        """From N(>S) at rising amplitudes, continued beyond them with the usual slopes."""
        log_s, log_n = np.log(amplitudes), np.log(np.fmax(above, 1e-30))
        log_s = np.r_[log_s[0] - 5, log_s, log_s[-1] + 8]
        log_n = np.r_[log_n[0] + 5 * _FAINT_SLOPE, log_n, log_n[-1] - 8 * _BRIGHT_SLOPE]
        ends = np.exp(log_s[[0, -1]])
        return cls.tabulate(lambda s: np.exp(np.interp(np.log(s), log_s, log_n)), *ends)

    def scaled(self, factor: float, density: float = 1.0) -> "SourceCounts":
        """With amplitudes `factor` times as large, and `density` times as many sources."""
        return SourceCounts(
            self.log_s + np.log(factor), self.above * density, self.light * factor * density
        )

    def at(self, amplitudes: NDArray) -> tuple[Floats, Floats]:
        """`above` and `light`. The even step makes this a look-up, with no search."""
        place = (np.log(amplitudes) - self.log_s[0]) / _LOG_STEP
        place = place.clip(0, len(self.log_s) - 1 - 1e-9)
        cell = place.astype(np.intp)
        place -= cell
        return tuple(each[cell] + place * np.diff(each)[cell] for each in (self.above, self.light))


class Surroundings(NamedTuple):
    """For each true amplitude, the chance to keep an entry, and two independent distributions."""

    survival: Floats
    added: Floats  # (amplitude, case), over the amplitude
    added_chances: Floats
    stretch_chances: Floats  # of each of `STRETCHES`


def surroundings(
    beam: Beam,
    counts: SourceCounts,
    amplitudes: Floats,
    limits: Floats,
    *,
    unresolved_only: bool,
    tuning: Tuning,
) -> Surroundings:
    """`limits` are those of the pixels that matter for each of the true `amplitudes`.

    With `unresolved_only`, the resolved neighbours are known, and have been allowed for.
    """
    resolved = limits * beam.modelled
    blend = beam.ring_areas[:BLENDED_RINGS].sum()
    blend *= tuning.blend + tuning.faint_blend * np.fmin(limits / amplitudes, 1)
    # A list misses some sources above the limit too, so its edge is rounded.
    listed = counts.at((amplitudes**SHARPNESS + resolved**SHARPNESS) ** (1 / SHARPNESS))[0]
    rivals = counts.at(amplitudes)[0] - unresolved_only * listed
    added, chances = _added(beam, counts, amplitudes, resolved, unresolved_only, tuning)
    stretches = np.zeros((len(amplitudes), len(STRETCHES)))
    stretches[:, 0] = 1
    if not unresolved_only:
        stretches = _stretches(beam, counts, resolved, tuning)
    return Surroundings(
        np.exp(-blend * rivals.clip(0)), added / amplitudes[:, None], chances, stretches
    )


def _added(
    beam: Beam,
    counts: SourceCounts,
    amplitudes: Floats,
    resolved: Floats,
    unresolved_only: bool,
    tuning: Tuning,
) -> tuple[Floats, Floats]:
    rings = slice(BLENDED_RINGS + 3)
    areas, overlap = beam.ring_areas[rings], beam.overlaps[0, rings] * tuning.added
    merged = np.fmin(amplitudes, resolved) if unresolved_only else amplitudes
    is_blended = np.arange(len(areas)) < BLENDED_RINGS
    brightest = np.where(is_blended, merged[:, None], resolved[:, None])
    edges = np.fmax(amplitudes, resolved)[:, None] * _ADDED
    rate, values, mean = _terms(counts, areas, overlap, 0 * brightest + 1e-300, brightest, edges)
    chances = _chances_of_largest(rate)
    held = counts.at(resolved)[1] * (areas @ overlap)
    return values + (mean - held - np.sum(values * chances, axis=1))[:, None], chances


def _stretches(beam: Beam, counts: SourceCounts, resolved: Floats, tuning: Tuning) -> Floats:
    rings = slice(BLENDED_RINGS, None)
    areas, overlap = beam.ring_areas[rings], beam.overlaps[1, rings] * tuning.light
    # The limit is 1 + noise_share × (√(1 + light / background) − 1) times its own.
    middles = np.sqrt(STRETCHES[1:] * STRETCHES[:-1])
    edges = beam.background * (((middles - 1) / beam.noise_share + 1) ** 2 - 1)
    faintest = np.broadcast_to(resolved[:, None], (len(resolved), len(areas)))
    rate, light, _ = _terms(counts, areas, overlap, faintest, faintest * 1e30, edges[None])
    stretch = 1 + beam.noise_share * (np.sqrt(1 + light / beam.background) - 1)
    place = np.interp(np.log(stretch), np.log(STRETCHES), np.arange(len(STRETCHES)))
    shares = np.fmax(1 - abs(place[..., None] - np.arange(len(STRETCHES))), 0)
    return np.einsum("ac,acs->as", _chances_of_largest(rate), shares)


def _terms(
    counts: SourceCounts,
    areas: Floats,
    overlap: Floats,
    faintest: Floats,
    brightest: Floats,
    edges: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Of the terms S × `overlap` from each ring's sources between `faintest` and `brightest`.

    Returns the expected number above each edge; the sum if none is, and if the largest lies just
    above each edge; and the mean sum.
    """
    needed = edges[..., None] / np.fmax(overlap, 1e-30)
    ends = faintest[:, None], brightest[:, None]
    above, light = counts.at(np.concatenate([ends[0], needed.clip(*ends), ends[1]], axis=1))
    number, total = (above - above[:, -1:]) @ areas, (light - light[:, :1]) @ (areas * overlap)
    within = -np.diff(number[:, 1:])
    typical = np.diff(total[:, 1:]) / np.fmax(within, 1e-300)
    # Several terms may lie between two edges, when one does.
    many = within / np.fmax(-np.expm1(-within), 1e-300)
    sums = np.column_stack([total[:, 1], total[:, 1:-1] + typical * many])
    return number[:, 1:-1], sums, total[:, -1]


def _chances_of_largest(number_above: Floats) -> Floats:
    return np.diff(np.exp(-number_above), prepend=0, append=1)
