"""The terms of a model's sum. Each is plain arrays, and one call."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._numerics import Array, learned_sum, linalg, threads
from .._numerics.forest import Forest
from .._numerics.memory import spans
from . import Cached, cached
from .basis import Basis
from .features import CODE_GAIN
from .kernels import Learned
from .targets import Targets

Term = Callable[[Array, Array], Array]  # from rows X and their features Z, to what it adds


@dataclass(frozen=True)
class Expansion(Cached):
    """Σⱼ cⱼ k(z, referenceⱼ) + b, decoded by its targets. For the MLM, δ = dB, which is Eq. 4."""

    basis: Basis
    targets: Targets
    alpha: float
    coef: Array  # (references + ramps, the targets' width)
    intercept: Array

    def __post_init__(self) -> None:
        # The compiled loops check no bounds, so the parts of a loaded model must fit together.
        shape = len(self.basis.points) + len(self.basis.ramps), len(self.intercept)
        if self.coef.shape != shape:
            raise ValueError(f"There are {self.coef.shape} coefficients where {shape} are needed.")

    @cached
    def _sum(self) -> Callable[[Array], Array]:
        return self.basis.kernel.expansion(self.basis.points, self.coef[: len(self.basis.points)])

    def encoded(self, Z: Array) -> Array:
        """Predict the encoded targets."""
        values, ramps = self._sum(Z), self.basis.ramps
        if len(ramps):
            linalg.matmul(ramps(Z), self.coef[-len(ramps) :], add_to=values)
        values += self.intercept
        return values

    def __call__(self, X: Array, Z: Array) -> Array:
        """Return the decoded values."""
        return self.targets.decode(self.encoded(Z))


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
class Leaves:
    """Exact fits in the leaves of a few random trees. A row's answers are blended by closeness."""

    kernel: Learned
    forest: Forest
    Z: Array  # (N, features)
    coef: Array  # (trees × N, S), in the order of the forest's `members`
    intercepts: Array  # (leaves, S)
    nugget: float

    def __post_init__(self) -> None:
        # The compiled loops check no bounds, so the parts of a loaded model must fit together.
        edges, rows = self.forest.edges, len(self.coef)
        in_order = edges[0] == 0 and edges[-1] == rows and np.all(np.diff(edges) > 0)
        if not in_order or self.Z.shape[1] != self.kernel.weights.shape[1]:
            raise ValueError("The leaves' rows do not match their distance or their coefficients.")

    def __call__(self, X: Array, Z: Array) -> Array:
        """Return the blended answers of the leaves that each row falls in."""
        return self._blend(Z, self.forest.leaves(coordinates(Z, self.kernel)).ravel())

    def by_one_tree(self, Z: Array, trees: Array) -> Array:
        """Return the answer of only one tree for each row, counting round the forest."""
        roots = self.forest.roots.take(trees, mode="wrap")
        return self._blend(Z, self.forest.leaves(coordinates(Z, self.kernel), roots[None])[0])

    def _blend(self, Z: Array, leaves: Array) -> Array:
        order = np.argsort(leaves, kind="stable")
        answers, weights = np.empty((len(leaves), self.coef.shape[1])), np.empty((len(leaves), 1))

        def visit(visits: Array) -> None:
            at, rows = leaves[visits], Z.take(visits % len(Z), axis=0)
            visited, starts = np.unique(at, return_index=True)
            members = self.Z.take(self.forest.table(visited), axis=0)
            distance = self.kernel.weights, self.kernel.amplitudes
            K = learned_sum.fill_runs(rows, np.append(starts, len(at)), members, *distance)
            sums, weights[visits, 0] = self.forest.answers(at, K, self.coef, self.nugget)
            answers[visits] = sums + self.intercepts[at]

        threads.each(visit, [order[part] for part in spans(len(order), 512)])
        shape = -1, len(Z)
        total = (answers * weights).reshape(*shape, answers.shape[1]).sum(axis=0)
        return total / weights.reshape(shape).sum(axis=0)[:, None]
