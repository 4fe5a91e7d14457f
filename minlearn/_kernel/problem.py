"""One penalised least-squares problem, what solves it, and how a solution is scored."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._data.data import Data
from .._data.folds import CVPlan
from .._data.sample import Sample
from .._model.basis import Basis
from .._numerics import Array, linalg
from .._numerics.memory import check_memory
from .design import Design
from .targets import Targets


class Solution(NamedTuple):
    """Coefficients for one ``alpha``, and out-of-fold predictions, both as encoded."""

    alpha: float
    coef: Array  # (K, columns)
    intercept: Array  # (columns,)
    plan: CVPlan
    oof: Array  # (units, columns); NaN where a unit cannot be left out
    log_determinant: float | None = None  # the exact route's, of the contrasts' covariance
    rounding: float = 0.0  # the Nyström route's estimate of its relative error
    design: Design | None = None  # and its columns
    sums: Array | None = None  # and its normal equations, to which batches can be added
    attributes: dict[str, Any] | None = None  # further fitted ones


def decoded(targets: Targets, oof: Array) -> Array:
    """Decode out-of-fold predictions, keeping their NaN."""
    known = np.isfinite(oof).all(axis=1, keepdims=True)
    return np.where(known, targets.decode(np.where(known, oof, 0.0)), np.nan)


@dataclass(frozen=True)
class RidgeProblem:
    """Fit the encoded targets of `data` in `basis`, and judge the fit on `sample`."""

    data: Data
    sample: Sample
    references: Sample
    basis: Basis
    design: Design
    targets: Targets
    unit: Array  # each target's spread
    exact: bool  # the references are the sample's distinct rows in order, and those are all
    count_mistakes: bool = False  # judge by wrong classes; the squared error only breaks ties
    by_likelihood: bool = False  # where the route gives it, judge by the marginal likelihood
    most_held_out: float = math.inf

    @property
    def Z(self) -> Array:
        """The references' features; of precomputed input, their rows."""
        return self.references.X if self.basis.kernel.precomputed else self.basis.points

    def on(self, sample: Sample, exact: bool = True) -> "RidgeProblem":
        """Return this problem on fewer rows, with those as its references if `exact`."""
        smaller = replace(self, data=sample.data(), sample=sample, exact=exact)
        return smaller.with_references(sample) if exact else smaller

    def with_references(self, references: Sample) -> "RidgeProblem":
        """Return this problem with a sample's distinct rows as its references."""
        return replace(self, references=references, basis=self.basis.on_sample(references))

    def with_gamma(self, gamma: float) -> "RidgeProblem":
        """Return this problem with a kernel of another width."""
        kernel = replace(self.basis.kernel, gamma=gamma)  # type: ignore[type-var]
        return replace(self, basis=replace(self.basis, kernel=kernel))

    def score(self, solution: Solution | None) -> float:
        """Return the out-of-fold loss, which is infinite for a solve that failed."""
        if solution is None or not np.isfinite(solution.oof).all():
            return math.inf
        units = solution.plan.units
        if self.by_likelihood and solution.log_determinant is not None:
            # The likelihood to the power −2 / n, at each target's best variance; so, like an MSE.
            T = units.mean(self.targets.encode) / self.unit
            rss = np.abs(np.sum(T * solution.coef / self.unit, axis=0)) + 1e-300
            return float(np.exp(np.log(rss).mean() + solution.log_determinant / (len(T) - 1)))
        truth = units.mean()
        predicted = self.targets.decode(solution.oof)
        losses = linalg.squared_norms((predicted - truth) / self.unit)
        if self.count_mistakes:
            losses += len(truth) * (1 - truth[np.arange(len(truth)), predicted.argmax(axis=1)])
        return float(np.average(losses, weights=solution.plan.weights))


def check_matrices(n_references: int, copies: float, width: int = 0) -> None:
    """Refuse a fit whose K×K matrices, and K×`width` targets, would not fit in memory."""
    check_memory(
        n_references * (copies * n_references + 5 * width) + width**2,
        f"Fitting with {n_references:,} references",
        "Lower n_references (n_clusters in k-means + RLS); memory grows with its square.",
    )
