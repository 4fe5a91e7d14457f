"""Fitting a generalised additive model (GAM): the values of a `GAMBasis`, under a loss.

The values are Tβ, and β comes in blocks of independent normal coefficients: a number's lines, its
steps from knot to knot, a category's levels, or a pair's products. A round is one Newton step for
β, and then MacKay's (1992) update of each block's variance, ‖β‖² over the parameters that the data
has set. Sums run over the tables' cells, of which a row touches only a few.
"""

from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data.sample import numbered
from .._numerics import Array, linalg, tables
from .losses import Loss
from .tables import INTERCEPT, LINE, PAIR, Blocks, GAMBasis, unit_variance

_LONGEST_STEP = 2.0  # on a link's scale; with longer ones, a rare class diverges
_LEAST_NOISE = 1e-8  # of the response's variance, so that noiseless targets keep a penalty
_FURTHER_ROUNDS = 4  # at most, for rows that join only when the strengths are settled
_CONVERGED = 4.0
_FOLDS = 5  # of groups
_POOLING = 2.0  # parameters, for which the usual variance of a kind counts in each of its blocks


def _block_diagonal(blocks: list[Array]) -> sparse.csr_array:
    """Do as scipy's ``block_diag``, without its cost for each of many small blocks."""
    heights, widths = np.transpose([block.shape for block in blocks])
    lengths = widths.repeat(heights)
    edges = np.r_[0, np.cumsum(lengths)]
    firsts = (np.cumsum(widths) - widths).repeat(heights)
    columns = np.arange(edges[-1]) + (firsts - edges[:-1]).repeat(lengths)
    return sparse.csr_array((np.concatenate(blocks, axis=None), columns, edges))


class GAMPenalty:
    """The block-diagonal map T from coefficients to cells.

    A pair's table holds only an interaction, but for its `margins`: along those axes it may also
    hold some of the main effect.
    """

    def __init__(self, basis: GAMBasis, margins: Container[int] = ()) -> None:
        self.basis = basis
        self.margins = margins
        by_table = [self._blocks(*sides) for sides in basis.sides]
        maps = [np.hstack([T for _, T in table]) for table in by_table]
        self.T = _block_diagonal(maps)
        self._Tt = self.T.T
        self.kinds = np.array([kind for table in by_table for kind, _ in table])
        self.sizes = np.array([T.shape[1] for table in by_table for _, T in table])
        self.block = np.repeat(np.arange(len(self.sizes)), self.sizes)  # of each coefficient

    def _blocks(self, a: int, b: int) -> Blocks:
        first = self.basis.axes[a]
        second = self.basis.axes[b]
        if not b:
            return first.main_effect if a else [(INTERCEPT, np.ones((1, 1)))]
        products = np.kron(first.contrasts, second.contrasts)
        blocks = [(PAIR, unit_variance(products, np.kron(first.fractions, second.fractions)))]
        if a in self.margins:
            blocks += [(kind, T.repeat(second.n_cells, axis=0)) for kind, T in first.main_effect]
        if b in self.margins:
            blocks += [(kind, np.tile(T, (first.n_cells, 1))) for kind, T in second.main_effect]
        return blocks

    def gram(self, G: Array) -> Array:
        """Return TᵀGT."""
        return self._Tt @ (self._Tt @ G).T

    def sums(self, positions: Array, weights: Array, Y: Array) -> tuple[Array, Array]:
        """Return the two sides of the normal equations, without the penalty."""
        at = np.flatnonzero(weights)
        basis = self.basis
        G, B = tables.gather(positions[at], basis.layout, basis.edges[-1], weights[at], Y[at])
        return self.gram(linalg.mirror(G)), self._Tt @ B

    def pooled(self, values: Array) -> Array:
        """Return, for each block, the total over the blocks of its kind."""
        return np.bincount(self.kinds, values)[self.kinds]


class GAMRows(NamedTuple):
    """Rows as a basis sees them. Their weights count observations."""

    positions: Array
    Y: Array
    weights: Array


@dataclass(frozen=True)
class IRLSStep:
    """A Newton step: the weighted least-squares fit of a working response."""

    penalty: GAMPenalty
    rows: GAMRows  # with the working response and weights
    gram: Array  # the left side of the normal equations, with the penalty
    strengths: Array  # (blocks,) of the penalty
    root: Array  # L⁻¹, where LLᵀ is that left side
    coef: Array

    @classmethod
    def solve(
        cls, penalty: GAMPenalty, rows: GAMRows, sums: tuple[Array, Array], strengths: Array
    ) -> "IRLSStep":
        """Solve the equations that `GAMPenalty.sums` gives."""
        diagonal = np.resize(strengths, len(penalty.sizes))[penalty.block]
        gram = linalg.add_to_diagonal(sums[0].copy(), diagonal)
        L = linalg.shifted_cholesky(gram)
        coef = linalg.solve(L, sums[1])
        return cls(penalty, rows, gram, strengths, linalg.invert(L), coef)

    @property
    def values(self) -> Array:
        """The (cells, outputs) values of the tables."""
        return self.penalty.T @ self.coef

    @property
    def covariance_root(self) -> Array:
        """A, such that AAᵀ is the posterior covariance of the values."""
        return self.penalty.T @ self.root.T

    def read(self, values: Array) -> Array:
        """Return the rows' sums of these cells' values."""
        return self.penalty.basis.read(self.rows.positions, values)

    def out_of_fold(self, fitted: Array, fractions: Array | float, groups: Array | None) -> Array:
        """Return each row's fit without its group, or else without this fraction of its weight."""
        penalty = self.penalty
        positions, response, weights = self.rows
        residuals = response - fitted
        if groups is None:
            A = self.covariance_root
            covariance = linalg.add_gram(np.zeros((len(A), len(A))), A)
            leverage = penalty.basis.read(positions, covariance, quadratic=True)
            leverage = np.minimum(leverage * (fractions * weights)[:, None], 1 - 1e-6)
            return fitted - leverage / (1 - leverage) * residuals
        folds = numbered(groups) % _FOLDS
        oof = fitted.copy()
        for rows in (folds == fold for fold in np.unique(folds)):
            G, B = penalty.sums(positions[rows], weights[rows], residuals[rows])
            change = linalg.solve(linalg.shifted_cholesky(self.gram - G), B)
            oof[rows] -= penalty.basis.read(positions[rows], penalty.T @ change)
        return oof


def towards(scores: Array, fitted: Array) -> Array:
    """Return the point from which to take the next Newton step."""
    return scores + (fitted - scores).clip(-_LONGEST_STEP, _LONGEST_STEP)


def fit_gam(
    penalty: GAMPenalty,
    loss: Loss,
    rows: GAMRows,
    scores: Array,
    known: Array,
    rounds: int,
    seen: Array | None = None,
) -> IRLSStep:
    """Start from `scores`, and refine the blocks' strengths, of which the first may be `known`.

    Only the rows that are marked as `seen` set the strengths; the last round fits all.
    Several outputs share one step, so they must be of one scale, under the squared error.
    """
    positions, Y, weights = rows
    weights = weights if seen is None else weights * seen
    is_intercept = penalty.kinds == INTERCEPT
    curvature = loss.working_response(Y, scores)[1]
    if len(known):  # the others are pairs, which have been seen to hold more signal than noise
        strengths = np.sum(weights * curvature) / (3 * penalty.sizes)
    else:  # the lines start with about a tenth of the variance among them
        strengths = (
            np.where(penalty.kinds == LINE, 10, 30) * len(penalty.basis.sides) * curvature.mean()
        )
    strengths[is_intercept] = 1e-9 * curvature.mean()
    strengths[: len(known)] = known

    for round_ in range(rounds + _FURTHER_ROUNDS):
        is_settled = round_ >= rounds - 1
        response, curvature = loss.working_response(Y, scores)
        working = GAMRows(
            positions, response, (rows.weights if is_settled else weights) * curvature
        )
        if not (round_ and loss.is_quadratic):
            sums = penalty.sums(positions, working.weights, response)
        elif is_settled and seen is not None:
            G, B = penalty.sums(positions, working.weights * ~seen, response)
            sums = sums[0] + G, sums[1] + B
        step = IRLSStep.solve(penalty, working, sums, strengths)
        fitted = step.read(step.values)
        # What a Newton step misses goes as the square of its length.
        missed = 0.0 if loss.is_quadratic else working.weights * (fitted - scores)[:, 0] ** 4
        missed /= curvature.mean() if loss.has_dispersion else 1.0
        scores = towards(scores, fitted)
        if is_settled and (seen is None or np.max(missed) < _CONVERGED):
            break
        if is_settled:
            continue
        shrinkage = strengths[penalty.block] * np.einsum("ij,ij->j", step.root, step.root)
        n_set = np.bincount(penalty.block, 1 - shrinkage).clip(1e-9)
        squares = np.bincount(penalty.block, np.mean(step.coef**2, axis=1))
        usual = penalty.pooled(squares) / penalty.pooled(n_set)
        variances = (squares + _POOLING * usual) / (n_set + _POOLING)
        if loss.has_dispersion:
            rss = np.sum(working.weights * np.mean((response - fitted) ** 2, axis=1))
            variances /= rss / max(weights.sum() - n_set.sum(), 1) + _LEAST_NOISE * curvature.mean()
        strengths = np.where(is_intercept, strengths, 1 / (variances + 1e-12 / curvature.mean()))
    return step
