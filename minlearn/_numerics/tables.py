"""Sums over a sparse design, in which each row looks itself up in a list of small tables.

A row has a *position* on each axis: i + t lies the fraction t of the way from knot i to knot i + 1.
A table has one axis or two, and is read by linear interpolation; so the row touches at most four
of its cells. `layout` holds, for each table, its first cell, its two axes and the second one's
length. A table of one axis names as its second an axis on which every position is 0.
"""

import numpy as np

from . import Array, threads
from .dispatch import frozen, in_place
from .memory import spans

_ROWS = 1024  # in one call
_PARTS = 2  # of the rows, each with sums of its own; fixed, so that threads change no bits


@in_place
def _touched(positions: Array, layout: Array, cells: Array, fractions: Array) -> int:
    """Write the cells that rows touch, rising, and their weights in those; count the corners."""
    n = len(positions)
    count = 0
    for k in range(len(layout)):
        first = layout[k, 0]
        one = layout[k, 1]
        other = layout[k, 2]
        width = layout[k, 3]
        for corner in range(0, 4, 1 if width > 1 else 2):  # two nested loops compile slowly
            down = corner >> 1
            across = corner & 1
            total = 0.0
            for i in range(n):
                a = positions[i, one]
                b = positions[i, other]
                s = a - int(a)
                t = b - int(b)
                fraction = abs((1 - down - s) * (1 - across - t))
                cell = first + (int(a) + down) * width + int(b) + across
                cells[count, i] = cell if fraction > 0 else first
                fractions[count, i] = fraction
                total += fraction
            count += total > 0  # no row lies between two levels
    return count


def _corners(positions: Array, layout: Array) -> tuple[Array, Array]:
    """Return the (corners, rows) cells that rows touch, and their weights in those."""
    shape = 4 * len(layout), len(positions)
    cells = np.empty(shape, np.uint32)
    fractions = np.empty(shape)
    count = _touched(frozen(positions), frozen(layout), cells, fractions)
    return cells[:count], fractions[:count]


@in_place
def _gather(cells: Array, fractions: Array, weights: Array, Y: Array, G: Array, B: Array) -> None:
    # The rows go innermost, so that the sums for two tables stay in the cache.
    for p in range(len(cells)):
        for q in range(p + 1):
            for i in range(len(Y)):
                G[cells[p, i], cells[q, i]] += weights[i] * fractions[p, i] * fractions[q, i]
        for s in range(Y.shape[1]):
            for i in range(len(Y)):
                B[cells[p, i], s] += weights[i] * fractions[p, i] * Y[i, s]


@in_place
def _linear(cells: Array, fractions: Array, values: Array, out: Array) -> None:
    for p in range(len(cells)):
        for s in range(values.shape[1]):
            for i in range(len(out)):
                out[i, s] += fractions[p, i] * values[cells[p, i], s]


@in_place
def _quadratic(cells: Array, fractions: Array, V: Array, out: Array) -> None:
    for p in range(len(cells)):
        for q in range(p + 1):
            times = 1.0 if p == q else 2.0
            for i in range(len(out)):
                out[i, 0] += times * fractions[p, i] * fractions[q, i] * V[cells[p, i], cells[q, i]]


def gather(
    positions: Array, layout: Array, n_cells: int, weights: Array, Y: Array
) -> tuple[Array, Array]:
    """Return the lower triangle of ΦᵀWΦ, and ΦᵀWY."""
    G = np.zeros((_PARTS, n_cells, n_cells))
    B = np.zeros((_PARTS, n_cells, Y.shape[1]))

    def add(part: int) -> None:
        for rows in runs[part::_PARTS]:
            corners = _corners(positions[rows], layout)
            _gather(*corners, frozen(weights[rows]), frozen(Y[rows]), G[part], B[part])

    every = spans(len(Y), min(_ROWS, len(Y) // _PARTS + 1))
    for step in spans(len(every), 32):
        runs = every[step]
        threads.parallel_map(add, range(_PARTS), len(Y) * len(layout) ** 2 > 1e6)
    return np.add(G[0], G[1], out=G[0]), B.sum(axis=0)


def read(positions: Array, layout: Array, values: Array, quadratic: bool = False) -> Array:
    """Return Φ times the cells' values; or each row's φᵀVφ, from a lower triangle V."""
    out = np.zeros((len(positions), 1 if quadratic else values.shape[1]))
    values = frozen(values)
    loop = _quadratic if quadratic else _linear

    def fill(rows: slice) -> None:
        loop(*_corners(positions[rows], layout), values, out[rows])

    work = len(out) * len(layout) ** (1 + quadratic)
    size = _ROWS if quadratic else max(_ROWS // 8, 16 * _ROWS // len(layout))
    threads.parallel_map(fill, spans(len(out), size), work > 5e5)
    return out
