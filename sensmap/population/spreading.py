"""Sums over every sample of many sources, without ever listing the samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sensmap.compiled.jit import inlined, kernel
from sensmap.population.mesh import Floats, Mesh

Range = tuple[float, float]


class SourcePoints(NamedTuple):
    """A source's samples are each of its places, moved in log L by each of its shifts.

    A sample's weight is the product of the two weights. Those of source i run from the i-th start
    to the next.
    """

    starts: NDArray[np.intp]
    log_l: Floats
    redshift: Floats
    log_nh: Floats
    weight: Floats
    shift_starts: NDArray[np.intp]
    shifts: Floats
    shift_weights: Floats

    def scaled(self, factors: NDArray) -> "SourcePoints":
        """With each source's weights multiplied by its factor."""
        return self._replace(weight=self.weight * np.repeat(factors, np.diff(self.starts)))


class _Nodes(NamedTuple):
    """How a mesh whose first axis is an even one in log L takes the places of some points."""

    first: float
    step: float
    length: int
    stride: int
    across: NDArray[np.int32]  # (place, 2): the nodes on the other axes
    shares: Floats

    @classmethod
    def of(cls, points: SourcePoints, mesh: Mesh) -> "_Nodes":
        log_l, rest = mesh.axes[0].knots, Mesh(mesh.axes[1:])
        others = rest.interpolation(points.redshift, points.log_nh)
        pairs = others.indices.reshape(-1, 2).astype(np.int32), others.data.reshape(-1, 2)
        return cls(log_l[0], float(log_l[1] - log_l[0]), len(log_l), others.shape[1], *pairs)


def weight_within(points: SourcePoints, log_l: Range) -> Floats:
    """Each source's weight in a range of log L, with both its ends."""
    weights = np.zeros(len(points.starts) - 1)
    _sum_within(points, float(log_l[0]), float(log_l[1]), weights)
    return weights


def on_mesh(points: SourcePoints, mesh: Mesh, log_l: Range) -> sparse.csr_array:
    """The weights in a range of log L, shared out to the nodes, with a row for each source."""
    nodes = _Nodes.of(points, mesh)
    row = np.zeros(nodes.length * nodes.stride)
    room = np.minimum(4 * np.diff(points.starts) * np.diff(points.shift_starts), len(row)).sum()
    values, columns = np.empty(room), np.empty(room, np.int32)
    ends = np.zeros(len(points.starts), np.int32)
    _spread(points, nodes, (float(log_l[0]), float(log_l[1])), row, values, columns, ends)
    entries = values[: ends[-1]].copy(), columns[: ends[-1]].copy(), ends
    return sparse.csr_array(entries, shape=(len(ends) - 1, len(row)))


def histogram(
    points: SourcePoints, mesh: Mesh, density: Floats, edges: tuple[Floats, Floats]
) -> Floats:
    """The weights times the density, in bins of (log L, z) that span the mesh."""
    sums = np.zeros([len(each) - 1 for each in edges])
    columns = np.searchsorted(edges[1][1:-1], points.redshift, "right")
    _add_to_bins(points, _Nodes.of(points, mesh), density, edges[0], columns, sums)
    return sums


@inlined
def _locate(nodes: _Nodes, log_l: float) -> tuple[int, float]:
    """The flat index of the node below in log L, and the share of the one above."""
    place = (log_l - nodes.first) / nodes.step
    below = min(max(int(place), 0), nodes.length - 2)
    return below * nodes.stride, place - below


@kernel
def _sum_within(points: SourcePoints, low: float, high: float, weights: NDArray) -> None:
    for source in range(len(weights)):
        for place in range(points.starts[source], points.starts[source + 1]):
            inside = 0.0
            for shift in range(points.shift_starts[source], points.shift_starts[source + 1]):
                if low <= points.log_l[place] + points.shifts[shift] <= high:
                    inside += points.shift_weights[shift]
            weights[source] += points.weight[place] * inside


@kernel
def _spread(
    points: SourcePoints,
    nodes: _Nodes,
    limits: Range,
    row: NDArray,
    values: NDArray,
    columns: NDArray,
    ends: NDArray,
) -> None:
    for source in range(len(ends) - 1):
        first, last = len(row), 0
        for place in range(points.starts[source], points.starts[source + 1]):
            for shift in range(points.shift_starts[source], points.shift_starts[source + 1]):
                log_l = points.log_l[place] + points.shifts[shift]
                weight = points.weight[place] * points.shift_weights[shift]
                if weight > 0 and limits[0] <= log_l <= limits[1]:
                    below, above = _locate(nodes, log_l)
                    first, last = min(first, below), max(last, below + 2 * nodes.stride)
                    for side in range(2):
                        node, part = (
                            below + nodes.across[place, side],
                            weight * nodes.shares[place, side],
                        )
                        row[node] += part * (1 - above)
                        row[node + nodes.stride] += part * above
        end = ends[source]
        for node in range(first, last):
            if row[node] != 0:
                values[end], columns[end], row[node] = row[node], node, 0
                end += 1
        ends[source + 1] = end


@kernel
def _add_to_bins(
    points: SourcePoints,
    nodes: _Nodes,
    density: NDArray,
    edges: NDArray,
    columns: NDArray,
    sums: NDArray,
) -> None:
    row = 0
    for source in range(len(points.starts) - 1):
        for place in range(points.starts[source], points.starts[source + 1]):
            for shift in range(points.shift_starts[source], points.shift_starts[source + 1]):
                log_l = points.log_l[place] + points.shifts[shift]
                weight = points.weight[place] * points.shift_weights[shift]
                if weight > 0 and edges[0] <= log_l <= edges[-1]:
                    while log_l < edges[row]:
                        row -= 1
                    while row < len(sums) - 1 and log_l >= edges[row + 1]:
                        row += 1
                    (below, above), value = _locate(nodes, log_l), 0.0
                    for side in range(2):
                        node = below + nodes.across[place, side]
                        rise = density[node + nodes.stride] - density[node]
                        value += nodes.shares[place, side] * (density[node] + above * rise)
                    sums[row, columns[place]] += weight * value
