"""What a large model adds to its global fit: the effects of rare levels, and local fits."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from .._numerics import Array, linalg, threads
from .._numerics.dispatch import frozen
from .._numerics.distances import tiled
from .._numerics.forest import Forest, closeness
from .._numerics.memory import spans
from . import Cached
from .features import CODE_GAIN
from .kernels import Learned


def level_keys(X: Array, columns: tuple[int, ...]) -> Array:
    """Return a number for each row's level in one or two columns. Complex ones sort as pairs."""
    values = np.nan_to_num(X[:, list(columns)], nan=1e300)
    return values[:, 0] if len(columns) == 1 else values[:, 0] + 1j * values[:, 1]


@dataclass(frozen=True)
class LevelEffects:
    """A shrunken mean residual for each level of a column, or of a pair of columns."""

    columns: tuple[int, ...]
    keys: Array  # rising
    effects: Array  # (levels, S)

    def __call__(self, X: Array, Z: Array) -> Array:
        """Return each row's effect; nothing for a level that is new."""
        keys = level_keys(X, self.columns)
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where((self.keys[at] == keys)[:, None], self.effects[at], 0.0)


def coordinates(Z: Array, kernel: Learned) -> Array:
    """Place rows in a space where splitting by planes keeps close rows together.

    A category's levels are scattered along an axis of their own, by the golden ratio.
    """
    squares, lengths, *_, caps = kernel.weights
    is_code, E = np.isfinite(caps), Z.copy()
    E[:, is_code] = Z[:, is_code] * (0.6180339887498949 / CODE_GAIN) % 1 * 2.5 * caps[is_code]
    radial, tree = kernel.amplitudes[:2].sum(), kernel.amplitudes[2]
    return E * np.sqrt((radial * squares + tree * lengths**2) / (radial + tree))


@dataclass(frozen=True)
class Leaves(Cached):
    """Exact fits in the leaves of a few random trees. A row's answers are blended by closeness."""

    kernel: Learned
    forest: Forest
    Z: Array  # (N, features)
    coef: Array  # (trees × N, S), in the order of the forest's `members`
    intercepts: Array  # (leaves, S)
    nugget: float

    def __post_init__(self) -> None:
        if self.Z.shape[1] != self.kernel.weights.shape[1]:
            raise ValueError("The leaves' rows do not match their distance.")

    @cached_property
    def _leaf(self) -> Callable[[int], tuple[Array, Array]]:
        """Prepare a leaf's tiles and coefficients when it is first visited."""
        forest, Z, coef = self.forest, self.Z, self.coef

        @cache
        def prepare(leaf: int) -> tuple[Array, Array]:
            tiles = frozen(tiled(Z.take(forest.rows(leaf), axis=0)))
            return tiles, coef[forest.edges[leaf] : forest.edges[leaf + 1]]

        return prepare

    def __call__(self, X: Array, Z: Array) -> Array:
        """Return the blended answers of the leaves that each row falls in."""
        leaves = self.forest.leaves(coordinates(Z, self.kernel)).ravel()
        order = np.argsort(leaves, kind="stable")
        answers, weights = np.empty((len(leaves), self.coef.shape[1])), np.empty((len(leaves), 1))

        def visit(visits: Array) -> None:
            rows, sums = Z[visits % len(Z)], np.zeros((len(visits), self.coef.shape[1]))
            at = leaves[visits]
            edges = [0, *(np.flatnonzero(np.diff(at)) + 1).tolist(), len(at)]
            for first, stop in itertools.pairwise(edges):
                tiles, coef = self._leaf(int(at[first]))
                values = self.kernel.fill(rows[first:stop], tiles, len(coef))
                linalg.matmul(values, coef, add_to=sums[first:stop])
                weights[visits[first:stop], 0] = closeness(values, self.nugget)
            answers[visits] = sums + self.intercepts[at]

        threads.each(visit, [order[part] for part in spans(len(order), 1024)])
        shape = -1, len(Z)
        total = (answers * weights).reshape(*shape, answers.shape[1]).sum(axis=0)
        return total / weights.reshape(shape).sum(axis=0)[:, None]
