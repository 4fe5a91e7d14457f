"""Fitting the values of a `Grid`'s tables under a family's likelihood.

The values are Tβ, and β comes in blocks of independent normal coefficients: a number's lines, its
ramps, a category's levels, or a pair's products. A round is one Newton step for β, and then
MacKay's (1992) update of each block's variance, ‖β‖² over the parameters that the data has set.
Sums run over the tables' cells, of which a row touches only a few.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core.effects import Axis, Grid
from .._core.families import Family
from .._numerics import Array, linalg, tables

INTERCEPT, LINE, RAMPS, LEVELS, PAIR = range(5)  # the kinds of block

_LONGEST_STEP = 2.0  # on a link's scale; with longer ones, a rare class diverges
_LEAST_NOISE = 1e-8  # of the response's variance, so that noiseless targets keep a penalty
# So few knots come of few rows, which cannot tell two lines apart. A saved model has a penalty for
# each block, so changing this, or the blocks in any other way, changes the file format.
_FEW_KNOTS = 10
_FOLDS = 5  # of groups
_PULL = 2.0  # parameters, for which the usual variance of a kind counts in each of its blocks


class Rows(NamedTuple):
    """Rows as a grid sees them. Their weights count observations."""

    positions: Array
    Y: Array
    weights: Array
    linked: Array  # the fit so far


def _unit_variance(T: Array, shares: Array) -> Array:
    """Centre columns over the rows, and scale them so that their variances sum to 1."""
    T = T - np.einsum("i,ij->j", shares, T)
    return T / (np.sqrt(np.einsum("i,ij,ij->", shares, T, T)) or 1.0)


def contrasts(axis: Axis) -> Array:
    """Return columns that span an axis's functions of mean 0, and are uncorrelated over rows."""
    root = np.sqrt(axis.shares + 0.01)
    # A Householder reflection of `root` onto the last cell. Eigenvectors would hang on rounding.
    normal = np.r_[root[:-1], root[-1] + np.linalg.norm(root)]
    reflection = np.eye(len(root)) - 2 * np.outer(normal, normal) / np.sum(normal**2)
    vectors = reflection[:, :-1] / root[:, None]
    return vectors - np.einsum("i,ij->j", axis.shares, vectors)


def _single(axis: Axis) -> list[tuple[int, Array]]:
    size = len(axis.shares)
    if axis.levels:
        return [(LEVELS, _unit_variance(np.eye(size), axis.shares))]
    # In a line along the knots' ranks, a long tail has no more say than other rows. One along
    # their values lets a risk keep falling where there were no events.
    blocks: list[tuple[int, Array]] = [(LINE, np.arange(size)[:, None])]
    if size > _FEW_KNOTS:
        blocks.append((LINE, axis.knots[:, None]))
    if size > 2:
        blocks.append((RAMPS, np.tri(size, size - 1, -1)))
    return [(kind, _unit_variance(T, axis.shares)) for kind, T in blocks]


def _blocks(first: Axis, second: Axis) -> list[tuple[int, Array]]:
    """Return the kind and the columns of each block of one table."""
    if len(second.shares) == 1:
        return _single(first) if len(first.shares) > 1 else [(INTERCEPT, np.ones((1, 1)))]
    products = np.kron(contrasts(first), contrasts(second))
    blocks = [(PAIR, _unit_variance(products, np.kron(first.shares, second.shares)))]
    # Each table keeps a rule by itself, so a pair needs some of the ruled number's own rise.
    if first.sign:
        blocks += [(k, np.repeat(T, len(second.shares), axis=0)) for k, T in _single(first)]
    if second.sign:
        blocks += [(k, np.tile(T, (len(first.shares), 1))) for k, T in _single(second)]
    return blocks


class Prior:
    """The block-diagonal map T from coefficients to cells."""

    def __init__(self, grid: Grid) -> None:
        each = [_blocks(grid.axes[a], grid.axes[b]) for a, b in grid.sides]
        self.grid, self.maps = grid, [np.hstack([T for _, T in table]) for table in each]
        self.kinds = np.array([kind for table in each for kind, _ in table])
        self.sizes = np.array([T.shape[1] for table in each for _, T in table])
        self.block = np.repeat(np.arange(len(self.sizes)), self.sizes)  # of each coefficient

    def to_cells(self, A: Array) -> Array:
        """Return TA."""
        parts = np.split(A, np.cumsum([T.shape[1] for T in self.maps[:-1]], dtype=int))
        return np.vstack(list(map(linalg.matmul, self.maps, parts)))

    def from_cells(self, A: Array) -> Array:
        """Return TᵀA."""
        pairs = zip(self.maps, np.split(A, self.grid.edges[1:-1]), strict=True)
        return np.vstack([linalg.matmul(T.T, part) for T, part in pairs])

    def sums(self, positions: Array, weights: Array, Y: Array) -> tuple[Array, Array]:
        """Return the two sides of the normal equations, without the penalty."""
        G, B = tables.gather(positions, self.grid.layout, self.grid.edges[-1], weights, Y)
        return self.from_cells(self.from_cells(linalg.mirror(G)).T.copy()), self.from_cells(B)

    def memory(self) -> Array:
        """Return what one row adds to the equations, if its columns were independent."""
        shares = [np.kron(*(self.grid.axes[k].shares for k in pair)) for pair in self.grid.sides]
        return self.from_cells(self.from_cells(np.diag(np.hstack(shares))).T.copy())

    def pooled(self, values: Array) -> Array:
        """Return, for each block, the total over the blocks of its kind."""
        return np.bincount(self.kinds, values)[self.kinds]


@dataclass(frozen=True)
class Step:
    """A Newton step: the weighted least-squares fit of a working response."""

    prior: Prior
    positions: Array
    response: Array
    weights: Array
    sums: tuple[Array, Array]  # as `Prior.sums` gives them
    penalties: Array  # (blocks,)
    root: Array  # L⁻¹, where LLᵀ is the penalised left side
    coef: Array

    @classmethod
    def solve(
        cls, prior: Prior, positions: Array, response: Array, weights: Array,
        sums: tuple[Array, Array], penalties: Array,
    ) -> "Step":  # fmt: skip
        """Solve the equations."""
        L = linalg.shifted_cholesky(linalg.add_to_diagonal(sums[0].copy(), penalties[prior.block]))
        coef = linalg.solve(L, sums[1])
        return cls(prior, positions, response, weights, sums, penalties, linalg.invert(L), coef)

    def read(self, values: Array) -> Array:
        """Return the rows' sums of these cells' values."""
        return tables.read(self.positions, self.prior.grid.layout, values)

    def held_out(self, fitted: Array, shares: Array, groups: Array | None) -> Array:
        """Return each row's fit without its group, or else without this share of its weight."""
        prior, layout = self.prior, self.prior.grid.layout
        if groups is None:
            A = prior.to_cells(self.root.T.copy())
            covariance = linalg.add_gram(np.zeros((len(A), len(A))), A)
            leverage = tables.read(self.positions, layout, covariance, quadratic=True)
            leverage = np.minimum(leverage * (shares * self.weights)[:, None], 1 - 1e-6)
            return fitted - leverage / (1 - leverage) * (self.response - fitted)
        folds, found = np.unique(groups, return_inverse=True)[1] % _FOLDS, fitted.copy()
        for rows in (folds == fold for fold in np.unique(folds)):
            part = self.positions[rows]
            G, B = prior.sums(part, self.weights[rows], self.response[rows] - fitted[rows])
            rest = linalg.add_to_diagonal(self.sums[0] - G, self.penalties[prior.block])
            change = prior.to_cells(linalg.solve(linalg.shifted_cholesky(rest), B))
            found[rows] -= tables.read(part, layout, change)
        return found

    def within_rules(self, values: Array) -> Array:
        """Return the likeliest values near these that rise and fall as the axes ask.

        The constraints' multipliers solve a problem of nonnegative least squares.
        """
        grid, values = self.prior.grid, values.copy()
        ruled = [
            (np.moveaxis(np.arange(first, stop).reshape(shape), side, 0), grid.axes[axis].sign)
            for first, stop, shape, axes in zip(
                grid.edges, grid.edges[1:], grid.shapes, grid.sides, strict=False
            )
            for side, axis in enumerate(axes)
            if grid.axes[axis].sign
        ]
        if not ruled:
            return values
        A = self.prior.to_cells(self.root.T.copy())
        rises = np.vstack([s * (A[at[1:].ravel()] - A[at[:-1].ravel()]) for at, s in ruled])
        slack = np.vstack(
            [s * (values[at[1:].ravel()] - values[at[:-1].ravel()]) for at, s in ruled]
        )
        pull = linalg.nonnegative(linalg.matmul(rises, rises.T), -slack[:, 0])
        values += linalg.matmul(A, linalg.matmul(rises.T, pull[:, None]))
        # That holds only to rounding. A faint rise then keeps interpolation from rounding down.
        faint = 1e-10 * np.abs(values).max()
        for at, sign in ruled:
            rising = np.maximum.accumulate(sign * values[at])
            values[at] = sign * (rising + faint * np.arange(len(at))[:, None, None])
        return values


def towards(linked: Array, fitted: Array) -> Array:
    """Return the point from which to take the next Newton step."""
    return linked + (fitted - linked).clip(-_LONGEST_STEP, _LONGEST_STEP)


def smooth(
    prior: Prior, family: Family, rows: Rows, penalties: Array, rounds: int
) -> tuple[Step, Array]:
    """Refine the `penalties` for so many rounds. Return the last step, and its fitted values.

    Several outputs share one step, so they must be of one scale, under the identity link.
    """
    positions, Y, weights, linked = rows
    step, n = None, weights.sum()
    for _ in range(rounds):
        if step is None or not family.identity:
            response, curvature = family.working(Y, linked)
            sums = prior.sums(positions, weights * curvature, response)
        step = Step.solve(prior, positions, response, weights * curvature, sums, penalties)
        fitted = step.read(prior.to_cells(step.coef))
        linked = towards(linked, fitted)

        shrunk = penalties[prior.block] * np.einsum("ij,ij->j", step.root, step.root)
        counts = np.bincount(prior.block, 1 - shrunk).clip(1e-9)
        squares = np.bincount(prior.block, np.mean(step.coef**2, axis=1))
        usual = prior.pooled(squares) / prior.pooled(counts)
        variances = (squares + _PULL * usual) / (counts + _PULL)
        misfit = np.sum(step.weights * np.mean((response - fitted) ** 2, axis=1))
        noise = misfit / max(n - counts.sum(), 1) + _LEAST_NOISE * curvature.mean()
        noise = noise if family.regression else 1.0
        found = 1 / (variances / noise + 1e-12 / curvature.mean())
        penalties = np.where(prior.kinds == INTERCEPT, penalties, found)
    assert step is not None
    return step, fitted
