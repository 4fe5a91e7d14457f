"""Sums over a sparse design, in which each row looks itself up in a list of small tables.

A row has a *position* on each axis: i + t lies the share t of the way from knot i to knot i + 1.
A table has one axis or two, and is read by linear interpolation; so the row touches at most four
of its cells. `layout` holds, for each table, its first cell, its two axes and the second one's
length. A table of one axis names as its second an axis on which every position is 0.
"""

import numpy as np

from . import Array, threads
from .dispatch import compiled, frozen
from .memory import spans

_ROWS = 1024  # in one call
_SHARES = 2  # of the rows, each with sums of its own; fixed, so that threads change no bits


@compiled
def _touched(positions: Array, layout: Array) -> tuple[Array, Array]:
    """Return the (corners, rows) cells that rows touch, rising, and their shares in those."""
    n, count = len(positions), 0
    cells, shares = np.empty((4 * len(layout), n), np.uint32), np.empty((4 * len(layout), n))
    for k in range(len(layout)):
        first, one, other, width = layout[k, 0], layout[k, 1], layout[k, 2], layout[k, 3]
        for down in range(2):
            for across in range(2 if width > 1 else 1):
                total = 0.0
                for i in range(n):
                    a, b = positions[i, one], positions[i, other]
                    s, t = a - int(a), b - int(b)
                    share = (s if down else 1 - s) * (t if across else 1 - t)
                    cell = first + (int(a) + down) * width + int(b) + across
                    cells[count, i], shares[count, i] = cell if share > 0 else first, share
                    total += share
                count += total > 0  # no row lies between two levels
    return cells[:count], shares[:count]


@compiled
def _gather(positions: Array, layout: Array, weights: Array, Y: Array, G: Array, B: Array) -> None:
    # The rows go innermost, so that the sums for two tables stay in the cache.
    cells, shares = _touched(positions, layout)
    for p in range(len(cells)):
        ours, weighted = cells[p], weights * shares[p]
        for q in range(p + 1):
            theirs, share = cells[q], shares[q]
            for i in range(len(ours)):
                G[ours[i], theirs[i]] += weighted[i] * share[i]
        for s in range(Y.shape[1]):
            for i in range(len(ours)):
                B[ours[i], s] += weighted[i] * Y[i, s]


@compiled
def _read(positions: Array, layout: Array, values: Array, quadratic: bool, out: Array) -> None:
    cells, shares = _touched(positions, layout)
    for p in range(len(cells)):
        ours, own = cells[p], shares[p]
        for s in range(0 if quadratic else values.shape[1]):
            for i in range(len(ours)):
                out[i, s] += own[i] * values[ours[i], s]
        for q in range(p + 1 if quadratic else 0):
            theirs, share, times = cells[q], shares[q], 1.0 if p == q else 2.0
            for i in range(len(ours)):
                out[i, 0] += times * own[i] * share[i] * values[ours[i], theirs[i]]


def gather(
    positions: Array, layout: Array, n_cells: int, weights: Array, Y: Array
) -> tuple[Array, Array]:
    """Return the lower triangle of ΦᵀWΦ, and ΦᵀWY."""
    G, B = np.zeros((_SHARES, n_cells, n_cells)), np.zeros((_SHARES, n_cells, Y.shape[1]))

    def add(share: int) -> None:
        for rows in runs[share::_SHARES]:
            _gather(
                *map(frozen, (positions[rows], layout, weights[rows], Y[rows])), G[share], B[share]
            )

    every = spans(len(Y), min(_ROWS, len(Y) // _SHARES + 1))
    for step in spans(len(every), 32):
        runs = every[step]
        threads.each(add, range(_SHARES), len(Y) * len(layout) ** 2 > 1e6)
    return np.add(G[0], G[1], out=G[0]), B.sum(axis=0)


def read(positions: Array, layout: Array, values: Array, quadratic: bool = False) -> Array:
    """Return Φ times the cells' values; or each row's φᵀVφ, from a lower triangle V."""
    out, values = np.zeros((len(positions), 1 if quadratic else values.shape[1])), frozen(values)

    def fill(rows: slice) -> None:
        _read(frozen(positions[rows]), frozen(layout), values, quadratic, out[rows])

    work = len(out) * len(layout) ** (1 + quadratic)
    size = _ROWS if quadratic else max(_ROWS // 8, 16 * _ROWS // len(layout))
    threads.each(fill, spans(len(out), size), work > 5e5)
    return out
