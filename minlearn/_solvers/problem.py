"""One penalised least-squares problem, what solves it, and how a solution is scored."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._core.basis import Basis
from .._core.data import Data
from .._core.holdout import Holdout
from .._core.sample import Sample
from .._core.targets import Centered, Targets
from .._core.terms import Expansion
from .._numerics import Array, linalg
from .._numerics.memory import require


class Solution(NamedTuple):
    """Coefficients for one ``alpha``, and predictions for held-out cases, both as encoded."""

    alpha: float
    coef: Array  # (K, columns)
    intercept: Array  # (columns,)
    holdout: Holdout
    held_out: Array  # (cases, columns); NaN where a case cannot be left out
    rounding: float = 0.0  # the reduced route's estimate of its relative error
    log_determinant: float | None = None  # the exact route's, of the contrasts' covariance
    equations: Any = None  # the reduced route's sums, to which batches can be added
    details: dict[str, Any] | None = None  # further fitted attributes

    def decoded(self, targets: Targets) -> Array:
        """Return the held-out predictions as responses, keeping their NaN."""
        known = np.isfinite(self.held_out).all(axis=1, keepdims=True)
        return np.where(known, targets.decode(np.where(known, self.held_out, 0.0)), np.nan)


@dataclass(frozen=True)
class Loss:
    """Scores held-out predictions."""

    targets: Targets
    unit: Array  # each target's spread
    mistakes: bool = False  # count wrong classes, and use the squared error only to break ties
    likelihood: bool = False  # where the route gives it, judge by the marginal likelihood instead

    def cases(self, solution: Solution) -> Array:
        """Return the loss of each case."""
        truth = solution.holdout.cases.mean(self.targets.family.response)
        guess = self.targets.decode(solution.held_out)
        losses = linalg.squared_norms((guess - truth) / self.unit)
        if self.mistakes:
            losses += len(truth) * (1 - truth[np.arange(len(truth)), guess.argmax(axis=1)])
        return losses

    def __call__(self, solution: Solution | None) -> float:
        """Return the mean loss, which is infinite for a solve that failed."""
        if solution is None or not np.isfinite(solution.held_out).all():
            return math.inf
        if self.likelihood and solution.log_determinant is not None:
            # The likelihood to the power −2 / n, at each target's best variance; so, like an MSE.
            T = solution.holdout.cases.mean(self.targets.encode) / self.unit
            misfits = np.abs(np.sum(T * solution.coef / self.unit, axis=0)) + 1e-300
            return float(np.exp(np.log(misfits).mean() + solution.log_determinant / (len(T) - 1)))
        return float(np.average(self.cases(solution), weights=solution.holdout.weights))


@dataclass(frozen=True)
class Problem:
    """Fit the encoded targets of `data` in `basis`, and judge the fit on `sample`."""

    data: Data
    sample: Sample
    basis: Basis
    Z: Array  # the reference rows' features
    loss: Loss
    exact: bool  # the references are the sample's distinct rows in order, and those are all
    most_held_out: float = math.inf

    def on(self, sample: Sample, exact: bool = True) -> "Problem":
        """Return this problem on fewer rows, with those as its references if `exact`."""
        smaller = replace(self, data=sample.data(), sample=sample, exact=exact)
        return smaller.with_references(sample, np.arange(len(sample))) if exact else smaller

    def with_references(self, sample: Sample, places: Array) -> "Problem":
        """Return this problem with these of a sample's distinct rows as its references."""
        if self.basis.kernel.precomputed:
            basis = replace(self.basis, points=sample.rows[sample.first[places]])
            return replace(self, basis=basis, Z=sample.X[places])
        return replace(self, basis=(basis := self.basis.on(sample.X[places])), Z=basis.points)

    def term(self, solution: Solution) -> Expansion:
        """Return a solution as a term of a model."""
        coef, alpha = np.ascontiguousarray(solution.coef), float(solution.alpha)
        return Expansion(self.basis, self.loss.targets, alpha, coef, solution.intercept)

    def by_target(self) -> list["Problem"]:
        """Split a problem whose targets are fitted as they are into one for each."""
        targets, unit = self.loss.targets, self.loss.unit
        assert isinstance(targets, Centered)
        return [
            replace(
                self,
                data=data,
                sample=replace(self.sample, Y=self.sample.Y[:, [j]]),
                loss=replace(
                    self.loss, targets=Centered(targets.family, targets.center[[j]]), unit=unit[[j]]
                ),
            )
            for j, data in enumerate(self.data.by_target(len(unit)))
        ]

    def with_gamma(self, gamma: float) -> "Problem":
        """Return this problem with a kernel of another width."""
        kernel = replace(self.basis.kernel, gamma=gamma)  # type: ignore[type-var]
        return replace(self, basis=replace(self.basis, kernel=kernel))


def require_matrices(n_references: int, copies: float, width: int = 0) -> None:
    """Refuse a fit whose K×K matrices, and K×`width` targets, would not fit in memory."""
    require(
        n_references * (copies * n_references + 5 * width) + width**2,
        f"Fitting with {n_references:,} references",
        "Lower n_references (n_clusters in k-means + RLS); memory grows with its square.",
    )
