"""Sums over every sample of many clouds, without ever listing the samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sensmap.compiled.jit import inlined, kernel
from sensmap.population.mesh import Floats, Mesh

Range = tuple[float, float]


class Clouds(NamedTuple):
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

    def scaled(self, factors: NDArray) -> "Clouds":
        """With each source's weights multiplied by its factor."""
        return self._replace(weight=self.weight * np.repeat(factors, np.diff(self.starts)))


class _Nodes(NamedTuple):
    """How a mesh whose first axis is an even one in log L takes the places of some clouds."""

    first: float
    step: float
    length: int
    stride: int
    across: NDArray[np.int32]  # (place, 2): the nodes on the other axes
    shares: Floats

    @classmethod
    def of(cls, clouds: Clouds, mesh: Mesh) -> "_Nodes":
        log_l, rest = mesh.axes[0].knots, Mesh(mesh.axes[1:])
        others = rest.interpolation(clouds.redshift, clouds.log_nh)
        pairs = others.indices.reshape(-1, 2).astype(np.int32), others.data.reshape(-1, 2)
        return cls(log_l[0], float(log_l[1] - log_l[0]), len(log_l), others.shape[1], *pairs)


def weight_within(clouds: Clouds, log_l: Range) -> Floats:
    """Each source's weight in a range of log L, with both its ends."""
    weights = np.zeros(len(clouds.starts) - 1)
    _sum_within(clouds, float(log_l[0]), float(log_l[1]), weights)
    return weights


def on_mesh(clouds: Clouds, mesh: Mesh, log_l: Range) -> sparse.csr_array:
    """The weights in a range of log L, shared out to the nodes, with a row for each source."""
    nodes = _Nodes.of(clouds, mesh)
    row = np.zeros(nodes.length * nodes.stride)
    room = np.minimum(4 * np.diff(clouds.starts) * np.diff(clouds.shift_starts), len(row)).sum()
    values, columns = np.empty(room), np.empty(room, np.int32)
    ends = np.zeros(len(clouds.starts), np.int32)
    _spread(clouds, nodes, (float(log_l[0]), float(log_l[1])), row, values, columns, ends)
    entries = values[: ends[-1]].copy(), columns[: ends[-1]].copy(), ends
    return sparse.csr_array(entries, shape=(len(ends) - 1, len(row)))


def histogram(clouds: Clouds, mesh: Mesh, density: Floats, edges: tuple[Floats, Floats]) -> Floats:
    """The weights times the density, in bins of (log L, z) that span the mesh."""
    sums = np.zeros([len(each) - 1 for each in edges])
    columns = np.searchsorted(edges[1][1:-1], clouds.redshift, "right")
    _add_to_bins(clouds, _Nodes.of(clouds, mesh), density, edges[0], columns, sums)
    return sums


@inlined
def _locate(nodes: _Nodes, log_l: float) -> tuple[int, float]:
    """The flat index of the node below in log L, and the share of the one above."""
    place = (log_l - nodes.first) / nodes.step
    below = min(max(int(place), 0), nodes.length - 2)
    return below * nodes.stride, place - below


@kernel
def _sum_within(clouds: Clouds, low: float, high: float, weights: NDArray) -> None:
    for source in range(len(weights)):
        for place in range(clouds.starts[source], clouds.starts[source + 1]):
            inside = 0.0
            for shift in range(clouds.shift_starts[source], clouds.shift_starts[source + 1]):
                if low <= clouds.log_l[place] + clouds.shifts[shift] <= high:
                    inside += clouds.shift_weights[shift]
            weights[source] += clouds.weight[place] * inside


@kernel
def _spread(
    clouds: Clouds,
    nodes: _Nodes,
    limits: Range,
    row: NDArray,
    values: NDArray,
    columns: NDArray,
    ends: NDArray,
) -> None:
    for source in range(len(ends) - 1):
        first, last = len(row), 0
        for place in range(clouds.starts[source], clouds.starts[source + 1]):
            for shift in range(clouds.shift_starts[source], clouds.shift_starts[source + 1]):
                log_l = clouds.log_l[place] + clouds.shifts[shift]
                weight = clouds.weight[place] * clouds.shift_weights[shift]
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
    clouds: Clouds, nodes: _Nodes, density: NDArray, edges: NDArray, columns: NDArray, sums: NDArray
) -> None:
    row = 0
    for source in range(len(clouds.starts) - 1):
        for place in range(clouds.starts[source], clouds.starts[source + 1]):
            for shift in range(clouds.shift_starts[source], clouds.shift_starts[source + 1]):
                log_l = clouds.log_l[place] + clouds.shifts[shift]
                weight = clouds.weight[place] * clouds.shift_weights[shift]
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
