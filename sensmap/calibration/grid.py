"""Residuals on a grid in off-axis angle and detector quadrant."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sensmap.compiled.jit import kernel
from sensmap.errors import SensmapError
from sensmap.psf.geometry import Geometry

SECTORS = (0, 90, 180, 270)
# Along each sector the grid is tabulated in steps of about 0.1″.
_STEPS = 8192


@dataclass(frozen=True)
class GridOrigin:
    """What a grid was measured with. It is valid for these settings alone."""

    psf: str
    ecut: float
    dof: int
    background_range: tuple[float, float]
    detml_range: tuple[float, float]
    fitter: str


@dataclass(frozen=True, eq=False)
class ResidualGrid:
    """Nodes in (offaxis_arcmin, sector_phi), with the residual at each.

    Sector 0 runs from `sector_zero_deg` to 90° beyond it, about the optical axis and from +DETX
    towards +DETY; sectors 90, 180 and 270 follow.
    """

    offaxis_arcmin: NDArray[np.float64]
    sector_phi: NDArray[np.float64]
    r_eml: NDArray[np.float64]
    sector_zero_deg: float = 0.0
    origin: GridOrigin | None = None

    def __post_init__(self) -> None:
        nodes = np.column_stack([self.offaxis_arcmin, self.sector_phi])
        if len(nodes) == 0:
            raise SensmapError("the grid has no rows")
        if not (np.isfinite(nodes).all() and np.isfinite(self.r_eml).all()):
            raise SensmapError("the grid has an empty or infinite value")
        if np.any(self.offaxis_arcmin < 0):
            raise SensmapError("offaxis_arcmin is negative")
        if strays := set(self.sector_phi.tolist()) - set(SECTORS):
            raise SensmapError(f"sector_phi is one of 0, 90, 180 and 270; got {min(strays):g}")
        if len(set(map(tuple, nodes.tolist()))) < len(nodes):
            raise SensmapError("two rows have the same offaxis_arcmin and sector_phi")

    def interpolate(self, offaxis: ArrayLike, sector: float) -> tuple[NDArray, NDArray[np.bool_]]:
        """The residual along a sector, and where it is a nearest node's, outside the hull."""
        offaxis = np.atleast_1d(np.asarray(offaxis, float))
        values, outside = np.zeros(len(offaxis)), np.ones(len(offaxis), bool)
        pending = outside.copy()
        if (own := np.flatnonzero(self.sector_phi == sector)).size:
            # Sectors lie so far apart that a sector's neighbouring nodes always share a triangle
            # edge, and that its own end node is the nearest one beyond it.
            own = own[np.argsort(self.offaxis_arcmin[own])]
            angles = self.offaxis_arcmin[own]
            values = np.interp(offaxis, angles, self.r_eml[own])
            outside = (offaxis < angles[0]) | (offaxis > angles[-1])
            pending = outside & (offaxis <= self.offaxis_arcmin.max())
        else:
            values = self.nearest(offaxis, sector)
        nodes = np.column_stack([self.offaxis_arcmin, self.sector_phi])
        if pending.any() and np.linalg.matrix_rank(nodes - nodes[0]) == 2:
            from scipy.interpolate import LinearNDInterpolator

            linear = LinearNDInterpolator(nodes, self.r_eml)(offaxis, sector)
            inside = pending & np.isfinite(linear)
            values[inside], outside[inside] = linear[inside], False
        return values, outside

    def nearest(self, offaxis: ArrayLike, sector: float) -> NDArray[np.float64]:
        """The nearest node's residual, with arcmin and sector codes as plain coordinates."""
        apart = np.reshape(offaxis, (-1, 1)) - self.offaxis_arcmin
        return self.r_eml[np.hypot(apart, sector - self.sector_phi).argmin(axis=1)]

    def look_up(self, geometry: Geometry, corner: tuple[int, int], out: NDArray) -> None:
        """Fill `out`, (2, rows, columns), with the residual and 1 where it is a nearest node's.

        The pixel at `corner` is the first.
        """
        table, step_arcsec = self._table
        angle = np.radians(self.sector_zero_deg)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        start = turn @ geometry.detector_offsets(np.array(corner))
        _look_up(table, start / step_arcsec, turn @ geometry.to_detector / step_arcsec, out)

    @cached_property
    def _table(self) -> tuple[NDArray[np.float32], float]:
        step = max(self.offaxis_arcmin.max(), 1e-3) / _STEPS
        centres = (np.arange(_STEPS + 1) + 0.5) * step
        table = np.array([self.interpolate(centres, sector) for sector in SECTORS], np.float32)
        return table, step * 60


@kernel
def _look_up(table: NDArray, start: NDArray, per_pixel: NDArray, out: NDArray) -> None:
    for row in range(out.shape[1]):
        for column in range(out.shape[2]):
            x = start[0] + per_pixel[0, 0] * column + per_pixel[0, 1] * row
            y = start[1] + per_pixel[1, 0] * column + per_pixel[1, 1] * row
            sector = int(x < 0) if y >= 0 else 2 + int(x >= 0)
            step = int(min(np.sqrt(x * x + y * y), _STEPS))
            out[0, row, column] = table[sector, 0, step]
            out[1, row, column] = table[sector, 1, step]
