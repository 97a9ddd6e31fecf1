"""A cluster survey's selection function: sky area on a grid of amplitude and core radius."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import ArrayLike, NDArray

from sensmap.astropy_types import amplitude as in_unit
from sensmap.coverage.hdus import AREA_UNIT
from sensmap.errors import SensmapError

if TYPE_CHECKING:
    from sensmap.coverage.coverage import Coverage

EXTENSION = "EXTENT_GRID"
_STEPS_PER_DECADE = 100


@dataclass(frozen=True, eq=False, repr=False)
class ExtentGrid:
    """Where a β model of any amplitude and core radius is detected.

    Attributes
    ----------
    amplitudes, unit
        The source's total, in the result's most physical quantity.
    cores
        Rising core radii, in arcsec.
    areas
        In deg², of shape (core, amplitude), by curve: ``TRUE``, ``PROB``, ``MEAN`` and the like.
    area_deg2
        The sky that has a limit.
    """

    amplitudes: NDArray[np.float64]
    unit: str
    cores: NDArray[np.float64]
    areas: dict[str, NDArray[np.float64]]
    area_deg2: float

    @classmethod
    def of(cls, coverages: Iterable["Coverage"]) -> Self:
        """From the coverage of each core radius."""
        tables, unit = {}, ""
        for own in coverages:
            tables[own.threshold["EXTENT"]], unit = own.columns[str(own.quantity)], str(own.unit)
        cores, logs = sorted(tables), {core: np.log10(own["S"]) for core, own in tables.items()}
        ends = np.array([own[[0, -1]] for own in logs.values()]) * _STEPS_PER_DECADE
        grid = np.arange(np.floor(ends.min()), np.ceil(ends.max()) + 1) / _STEPS_PER_DECADE
        areas = {
            name.removeprefix("AREA_"): np.array(
                [np.interp(grid, logs[core], tables[core][name]) for core in cores]
            )
            for name in tables[cores[0]]
            if name != "S"
        }
        return cls(10**grid, unit, np.array(cores), areas, float(areas["MEAN"].max()))

    @classmethod
    def from_hdu(cls, hdu: fits.BinTableHDU) -> Self:
        cores, names = np.unique(hdu.data["EXTENT"]).astype(float), hdu.columns.names
        columns = {name: np.array(hdu.data[name], float).reshape(len(cores), -1) for name in names}
        areas = {n.removeprefix("AREA_"): columns[n] for n in names if n.startswith("AREA_")}
        return cls(columns["S"][0], hdu.columns["S"].unit, cores, areas, hdu.header["AREA"])

    def __repr__(self) -> str:
        return f"<ExtentGrid: {self.cores[0]:g} to {self.cores[-1]:g} arcsec, in {self.unit}>"

    def area(
        self, amplitude: ArrayLike, core: ArrayLike, curve: str = "TRUE"
    ) -> NDArray[np.float64]:
        """The area in deg² for sources of this amplitude and core radius, which broadcast.

        Between two radii, the curves are slid along the amplitude until their medians meet the
        radius's own, and then blended.

        Parameters
        ----------
        amplitude
            In `unit`. For the default `curve` it is the true one.
        core
            In arcsec, within the range of `cores`.
        curve
            One of `areas`.
        """
        from scipy.interpolate import CubicSpline

        if (areas := self.areas.get(curve.upper().removeprefix("AREA_").replace(".", "_"))) is None:
            raise SensmapError(f"the grid has no curve {curve}; it has {', '.join(self.areas)}")
        amplitudes, cores = self._checked(amplitude, core)
        grid, radii, at = np.log(self.amplitudes), np.log(self.cores), np.log(cores)
        medians = [np.interp(self.area_deg2 / 2, row, grid) for row in areas]
        relative = np.log(np.maximum(amplitudes, 1e-300)) - CubicSpline(radii, medians)(at)
        return sum(
            np.interp(at, radii, weights) * np.interp(relative + median, grid, row)
            for weights, median, row in zip(np.eye(len(radii)), medians, areas, strict=True)
        ) + np.zeros(())

    def probability(self, amplitude: ArrayLike, core: ArrayLike) -> NDArray[np.float64]:
        """The chance of detecting a source of this true amplitude, anywhere in the area."""
        return self.area(amplitude, core) / self.area_deg2

    def table(self) -> Table:
        """A row for each point of the grid: `EXTENT`, `S`, `P_DETECT` and each `AREA_<curve>`."""
        return Table.read(self.to_hdu())

    def to_hdu(self) -> fits.BinTableHDU:
        amplitudes, cores = np.meshgrid(self.amplitudes, self.cores)
        columns = [("EXTENT", "arcsec", cores), ("S", self.unit, amplitudes)]
        columns.append(("P_DETECT", "", np.fmin(self.areas["TRUE"] / self.area_deg2, 1)))
        columns += [(f"AREA_{name}", AREA_UNIT, areas) for name, areas in self.areas.items()]
        hdu = fits.BinTableHDU.from_columns(
            [fits.Column(name, "D", unit, array=own.ravel()) for name, unit, own in columns],
            name=EXTENSION,
        )
        hdu.header["AREA"] = self.area_deg2, "[deg2] sky that has a limit"
        return hdu

    def _checked(self, amplitude: Any, core: Any) -> tuple[NDArray, NDArray]:
        amplitudes = np.asarray(in_unit(amplitude, self.unit, "amplitude"), float)
        cores = np.asarray(in_unit(core, "arcsec", "core"), float)
        if np.any(amplitudes < 0):
            raise SensmapError("an amplitude must not be negative")
        if not np.all(
            (cores >= self.cores[0] * (1 - 1e-9)) & (cores <= self.cores[-1] * (1 + 1e-9))
        ):
            raise SensmapError(
                f"the grid has core radii from {self.cores[0]:g} to {self.cores[-1]:g} arcsec only"
            )
        return amplitudes, cores
