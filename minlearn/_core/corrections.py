"""What a large model adds to its global fit: the effects of rare levels, and local fits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._numerics import Array, linalg, threads
from .._numerics.distances import tiled
from .._numerics.forest import Forest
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


def closeness(K: Array, nugget: float) -> Array:
    """Return how well a leaf surrounds each row, from −δ to its rows, which is overwritten.

    It is √Σδ⁻⁴, and stands in for a power of 1 / variance, which would need the leaf's factor.
    """
    inverse = np.reciprocal(np.subtract(nugget, K, out=K), out=K)
    inverse *= inverse
    return np.sqrt(linalg.squared_norms(inverse)) + 1e-300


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
    def _tiles(self) -> dict[int, Array]:
        return {}

    def __call__(self, X: Array, Z: Array) -> Array:
        """Return the blended answers of the leaves that each row falls in."""
        leaves = self.forest.leaves(coordinates(Z, self.kernel)).ravel()
        order = np.argsort(leaves, kind="stable")
        answers, weights = np.empty((len(leaves), self.coef.shape[1])), np.empty((len(leaves), 1))

        def visit(visits: Array) -> None:
            leaf = leaves[visits[0]]
            span = slice(*self.forest.edges[leaf : leaf + 2])
            if leaf not in self._tiles:
                self._tiles[leaf] = tiled(self.Z[self.forest.members[span]])
            values = self.kernel.fill(Z[visits % len(Z)], self._tiles[leaf], span.stop - span.start)
            answers[visits] = linalg.matmul(values, self.coef[span]) + self.intercepts[leaf]
            weights[visits, 0] = closeness(values, self.nugget)

        # A job is one leaf's visits, or at most a thousand of them, which stay in cache.
        starts = np.flatnonzero(
            (np.diff(leaves[order]) != 0) | (np.arange(1, len(order)) % 1024 == 0)
        )
        threads.each(visit, np.split(order, starts + 1), worthwhile=len(Z) > 2000)
        shape = -1, len(Z)
        total = (answers * weights).reshape(*shape, answers.shape[1]).sum(axis=0)
        return total / weights.reshape(shape).sum(axis=0)[:, None]
