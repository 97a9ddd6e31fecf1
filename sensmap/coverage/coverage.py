"""The one description of what a map, a survey or another tool's curve can detect."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.coverage.crowded import CrowdedSky
from sensmap.coverage.curves import AreaCurve
from sensmap.coverage.extent_grid import ExtentGrid
from sensmap.coverage.footprint import Footprint, SkyPiece, values_at
from sensmap.coverage.hdus import QUANTITIES, Columns, area_table, coverage_hdu, response_hdu
from sensmap.coverage.response import ResponseMatrix
from sensmap.crowding.effects import ISOLATED
from sensmap.errors import SensmapError
from sensmap.maps.flags import Flag

#: The name of the only curve in a file that is not ours.
PLAIN = "AREA"
#: Stands for the quantity of a curve that does not name its own.
UNNAMED = "S"
#: The rim of most fields is outside the calibration. More than this share is worth a word.
NOTABLE_SHARE = 0.05
#: Ranges in keV that do not touch, in order.
Energies = tuple[tuple[float, float], ...]
_THRESHOLD_CARDS = ("PFALSE", "EEF", "EXTENT", "EXT_ML")


class FittedImage(NamedTuple):
    """The camera and the band, in keV, of an image that detection rests on. None is unknown."""

    camera: str | None
    band: tuple[float, float] | None


@dataclass(frozen=True, eq=False, repr=False)
class Coverage(Mapping[str, Table]):
    """Sky area against amplitude, with where that sky is and how sources were sought there.

    ``coverage["FLUX"]`` is a table of `S` and, in deg², `AREA_<curve>`, `AREA_PROB` and
    `AREA_TRUE`. `curves`, `response` and `limits_at` go by one `quantity`, which `by` changes.

    Attributes
    ----------
    name
        What messages call it.
    columns, units
        The plain arrays behind each table, and the FITS unit of its S, the most physical last.
    footprint
        None for a bare curve, and for a map in a detector frame.
    limit_images
        Gives the images of a name such as ``FLUX_MEAN``: a map's one, or a survey's mosaics.
    find_response
        Gives the response in the most physical quantity, if there is one.
    detml, method, threshold
        The likelihood threshold, the method of detection, and any other cards of its threshold.
    images, band
        What was fitted; for a survey, each pair of camera and band once. `band` is their union.
    uncalibrated
        The share of the area that is flagged as outside the calibrated range.
    trials
        Per deg², what turns the floor of `AREA_TRUE` into the detections on blank sky, if known.
    sky
        The crowding in `AREA_TRUE` and the response, in the most physical quantity. None for an
        empty sky, and where it was measured or is not known.
    is_simulated
        Whether `AREA_TRUE` and the response were measured on simulated skies.
    extent_grid
        With several extents, the areas of all. The tables are those of the first.
    inputs
        The files that it was read from.
    """

    name: str
    columns: Mapping[str, Columns]
    units: Mapping[str, str | None]
    footprint: Footprint | None = None
    limit_images: Callable[[str], Sequence[SkyPiece]] = lambda _: ()
    find_response: Callable[[], ResponseMatrix | None] = lambda: None
    detml: float | None = None
    method: str | None = None
    threshold: Mapping[str, Any] = field(default_factory=dict)
    images: tuple[FittedImage, ...] = ()
    band: Energies | None = None
    uncalibrated: float = 0.0
    trials: float | None = None
    sky: CrowdedSky | None = None
    is_simulated: bool = False
    extent_grid: ExtentGrid | None = None
    inputs: list[Path] = field(default_factory=list)
    chosen: str | None = None

    def __repr__(self) -> str:
        return f"<Coverage: {', '.join(self)} over {self.area_deg2:.4g} deg2>"

    def __getitem__(self, quantity: str) -> Table:
        return area_table(self.columns[quantity], self.units[quantity])

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def by(self, quantity: str | None) -> "Coverage":
        """The same coverage by ``FLUX``, ``RATE`` or ``COUNTS``; None is the most physical."""
        if quantity not in (None, *self):
            raise SensmapError(
                f"{self.name}: has no areas by {quantity}, only by {', '.join(self)}"
            )
        return replace(self, chosen=quantity)

    @property
    def quantity(self) -> str | None:
        """``FLUX``, ``RATE`` or ``COUNTS``, or None where another tool's file does not say."""
        return self._key if self._key in QUANTITIES else None

    @property
    def unit(self) -> str | None:
        return self.units[self._key]

    @property
    def area_deg2(self) -> float:
        return max(curve.total for curve in self.curves.values())

    @property
    def sky_words(self) -> str:
        """The sky that what goes by true amplitude is for, to follow "detected"."""
        if self.is_simulated:
            return "as on simulated skies"
        return self.sky.crowding.words if self.sky else ISOLATED

    @cached_property
    def curves(self) -> dict[str, AreaCurve]:
        """By name: ``MEAN``, ``PROB``, ``TRUE`` and the like, or `PLAIN`."""
        (_, amplitudes), *areas = self.columns[self._key].items()
        log_s = np.log10(amplitudes)
        return {name.removeprefix("AREA_"): AreaCurve(log_s, area) for name, area in areas}

    @cached_property
    def response(self) -> ResponseMatrix | None:
        whole = self.find_response() if self._scale else None
        return whole and whole.scaled(self._scale or 1)

    def limit_maps(self, curve: str) -> Sequence[SkyPiece]:
        """The images of a curve's limits, in `quantity`. Empty if there are none."""
        own, scale = self.limit_images(f"{self._key}_{curve}"), self._scale
        if own or not scale:
            return own
        return [piece.scaled(scale) for piece in self.limit_images(f"{self._last}_{curve}")]

    def limits_at(self, curve: str, ra: NDArray, dec: NDArray) -> NDArray[np.float64] | None:
        """Limits at J2000 positions in degrees, NaN outside; None without maps on the sky."""
        pieces = self.limit_maps(curve) if self.footprint else ()
        return values_at(pieces, ra, dec) if pieces else None

    def table_hdus(self) -> list[fits.BinTableHDU]:
        """Each `COVERAGE_<quantity>`, then any `RESPONSE`, `CROWDING` and `EXTENT_GRID`."""
        hdus = [coverage_hdu(self.columns[q], q, unit) for q, unit in self.units.items()]
        if (response := self.find_response()) is not None:
            hdus.append(response_hdu(response, self._last, self.units[self._last]))
            for hdu in hdus:
                hdu.header["MEANING"] = f"by true amplitude, sources are detected {self.sky_words}"
        hdus += [self.sky.to_hdu(self._last, self.units[self._last])] if self.sky else []
        return hdus + ([self.extent_grid.to_hdu()] if self.extent_grid else [])

    def keywords(self) -> dict[str, Any]:
        """What a result that rests on this coverage must record of it."""
        known = {"METHOD": self.method, "DETML": self.detml, **self.threshold}
        known |= {"ENERGIES": self.band and energy_words(self.band), "UNCALIB": self.uncalibrated}
        return {key: value for key, value in known.items() if value}

    def cautions(self) -> list[str]:
        """What a result that rests on this coverage must say of it."""
        if self.uncalibrated <= NOTABLE_SHARE:
            return []
        return [
            f"{self.uncalibrated:.0%} of the area of {self.name} is outside the calibrated range, "
            "where the error of the limits is not known"
        ]

    @property
    def _last(self) -> str:
        return list(self.columns)[-1]

    @property
    def _key(self) -> str:
        return self.chosen or self._last

    @property
    def _scale(self) -> float | None:
        """`quantity` over the most physical one, if that is a constant, as it is not for counts."""
        if self._key == "COUNTS" != self._last:
            return None
        return float(self.columns[self._key]["S"][-1] / self.columns[self._last]["S"][-1])


def threshold_cards(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a header's cards that say, beside DETML, what counts as a detection."""
    return {key: keywords[key] for key in _THRESHOLD_CARDS if keywords.get(key) is not None}


def uncalibrated_share(flags: NDArray[np.uint8] | None, limits: NDArray[np.floating]) -> float:
    """Of a map's pixels that have a limit."""
    if flags is None:
        return 0.0
    outside = np.count_nonzero(flags & Flag.OUTSIDE_CALIBRATION.value)
    return int(outside) / max(int(np.count_nonzero(limits > 0)), 1)


def stated_error(within_range: str, uncalibrated: float) -> str:
    """A calibration's error, for a result that has this share of its area outside its range."""
    if uncalibrated <= NOTABLE_SHARE:
        return within_range
    unknown = f"error not known on the {uncalibrated:.0%} of the area outside the calibrated range"
    return unknown if uncalibrated >= 0.995 else f"{unknown}; on the rest, {within_range}"


def band_union(bands: Iterable[tuple[float, float] | None]) -> Energies | None:
    """The energies that a flux in these bands refers to. None if one is unknown."""
    bands, union = list(bands), list[tuple[float, float]]()
    for low, high in sorted(filter(None, bands)):
        if union and low <= union[-1][1]:
            union[-1] = union[-1][0], max(high, union[-1][1])
        else:
            union.append((low, high))
    return tuple(union) if union and all(bands) else None


def energy_words(union: Energies | None) -> str:
    return ", ".join(f"{a:g}-{b:g}" for a, b in union) + " keV" if union else "an unknown band"


def curve_among(wanted: str, names: Collection[str], owner: str) -> str:
    """The one of `names` that a user means by, say, ``area_p2.3``."""
    name = wanted.upper().removeprefix("AREA_").replace(".", "_")
    if name not in names:
        raise SensmapError(f"{owner}: no curve {wanted}; it has {', '.join(names)}")
    return name
