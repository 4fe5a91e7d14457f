"""Sums over a sparse design, in which each row looks itself up in a list of small tables.

A row has a *position* on each axis: i + t lies the fraction t of the way from knot i to knot i + 1.
A table has one axis or two, and is read by linear interpolation; so the row touches at most four
of its cells. `layout` holds, for each table, its first cell, its two axes and the second one's
length. A table of one axis names as its second an axis on which every position is 0.
"""

import numpy as np

from . import Array, threads
from .dispatch import compiled, frozen, inner
from .memory import spans

_ROWS = 1024  # in one call
_PARTS = 2  # of the rows, each with sums of its own; fixed, so that threads change no bits


@inner
def _touched(positions: Array, layout: Array, cells: Array, fractions: Array) -> int:
    """Write the cells that rows touch, rising, and their weights in those; count the corners."""
    n = len(positions)
    count = 0
    for k in range(len(layout)):
        first = layout[k, 0]
        one = layout[k, 1]
        other = layout[k, 2]
        width = layout[k, 3]
        for down in range(2):
            for across in range(2 if width > 1 else 1):
                total = 0.0
                for i in range(n):
                    a = positions[i, one]
                    b = positions[i, other]
                    s = a - int(a)
                    t = b - int(b)
                    fraction = (s if down else 1 - s) * (t if across else 1 - t)
                    cell = first + (int(a) + down) * width + int(b) + across
                    cells[count, i] = cell if fraction > 0 else first
                    fractions[count, i] = fraction
                    total += fraction
                count += total > 0  # no row lies between two levels
    return count


def _corners(positions: Array, layout: Array) -> tuple[Array, Array]:
    """Make room for `_touched`. Allocating in compiled code would take longer to compile."""
    shape = 4 * len(layout), len(positions)
    return np.empty(shape, np.uint32), np.empty(shape)


@compiled
def _gather(
    positions: Array, layout: Array, weights: Array, Y: Array, cells: Array, fractions: Array,
    G: Array, B: Array,
) -> None:  # fmt: skip
    # The rows go innermost, so that the sums for two tables stay in the cache.
    for p in range(_touched(positions, layout, cells, fractions)):
        ours = cells[p]
        own = fractions[p]
        for q in range(p + 1):
            theirs = cells[q]
            fraction = fractions[q]
            for i in range(len(ours)):
                G[ours[i], theirs[i]] += weights[i] * own[i] * fraction[i]
        for s in range(Y.shape[1]):
            for i in range(len(ours)):
                B[ours[i], s] += weights[i] * own[i] * Y[i, s]


@compiled
def _read(
    positions: Array, layout: Array, values: Array, quadratic: bool, cells: Array,
    fractions: Array, out: Array,
) -> None:  # fmt: skip
    for p in range(_touched(positions, layout, cells, fractions)):
        ours = cells[p]
        own = fractions[p]
        for s in range(0 if quadratic else values.shape[1]):
            for i in range(len(ours)):
                out[i, s] += own[i] * values[ours[i], s]
        for q in range(p + 1 if quadratic else 0):
            theirs = cells[q]
            fraction = fractions[q]
            times = 1.0 if p == q else 2.0
            for i in range(len(ours)):
                out[i, 0] += times * own[i] * fraction[i] * values[ours[i], theirs[i]]


def gather(
    positions: Array, layout: Array, n_cells: int, weights: Array, Y: Array
) -> tuple[Array, Array]:
    """Return the lower triangle of ΦᵀWΦ, and ΦᵀWY."""
    G = np.zeros((_PARTS, n_cells, n_cells))
    B = np.zeros((_PARTS, n_cells, Y.shape[1]))

    def add(part: int) -> None:
        for rows in runs[part::_PARTS]:
            inputs = positions[rows], layout, weights[rows], Y[rows]
            _gather(*map(frozen, inputs), *_corners(inputs[0], layout), G[part], B[part])

    every = spans(len(Y), min(_ROWS, len(Y) // _PARTS + 1))
    for step in spans(len(every), 32):
        runs = every[step]
        threads.parallel_map(add, range(_PARTS), len(Y) * len(layout) ** 2 > 1e6)
    return np.add(G[0], G[1], out=G[0]), B.sum(axis=0)


def read(positions: Array, layout: Array, values: Array, quadratic: bool = False) -> Array:
    """Return Φ times the cells' values; or each row's φᵀVφ, from a lower triangle V."""
    out = np.zeros((len(positions), 1 if quadratic else values.shape[1]))
    values = frozen(values)

    def fill(rows: slice) -> None:
        some = frozen(positions[rows])
        _read(some, frozen(layout), values, quadratic, *_corners(some, layout), out[rows])

    work = len(out) * len(layout) ** (1 + quadratic)
    size = _ROWS if quadratic else max(_ROWS // 8, 16 * _ROWS // len(layout))
    threads.parallel_map(fill, spans(len(out), size), work > 5e5)
    return out
