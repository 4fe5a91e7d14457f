"""Adding batches to a fitted model, whose references, features and ``alpha`` stay fixed."""

from dataclasses import dataclass, replace

import numpy as np

from .._core import limits
from .._core.data import Data
from .._core.families import Scores
from .._core.holdout import Holdout
from .._core.intervals import Variance
from .._core.model import Model
from .._core.ranges import Ranges
from .._core.sample import Sample
from .._core.targets import OutputDistances
from .._numerics import Array
from .._solvers.problem import Loss, Problem, Solution
from .._solvers.reduced import Equations, Reduced, gather
from .._warnings import warn
from . import dependence, effects
from .calibration import HeldOut
from .plan import Plan

_MOST_ROWS = 20_000  # kept for calibration, duplicates included


@dataclass(frozen=True)
class History:
    """What a model remembers of its rows: all of them, or their sums and a random few."""

    sample: Sample
    n_rows: int
    optimism: float
    equations: Equations | None = None
    recalibrate: bool = True  # False where held-out rows of the batches would not be honest
    ranges: Ranges | None = None  # older files have none

    @classmethod
    def start(
        cls, plan: Plan, sample: Sample, exact: bool, model: Model, sums: Equations | None,
        n_weights: float,
    ) -> "History | None":  # fmt: skip
        """Keep the rows or the sums, whichever is smaller; nothing of precomputed input."""
        if model.basis.kernel.precomputed:
            return None
        # Local fits and levels have learned the rows by heart, and cannot leave one out again.
        by_heart = model.corrections or len(model.linked) > 1
        recalibrate = sample.groups is None and not (by_heart or model.stacked)
        if model.stacked:
            sample, sums = sample.last(limits.CALIBRATION_ROWS), None
        elif exact or (sums and sample.whole and sample.X.size <= sums.gram.size):
            sums = None
        else:
            sample = (sample if sums else plan.pool).last(limits.CALIBRATION_ROWS)
        ranges = Ranges.of(plan.pool.X, np.bincount(plan.pool.place), plan.settings.kinds)
        return cls(sample, len(plan.data), plan.optimism(n_weights), sums, recalibrate, ranges)

    def including(self, X: Array) -> "History":
        """Take these rows' values for usual ones."""
        return replace(self, ranges=self.ranges and self.ranges.including(X))


def _mix(history: History, batch: Sample, n_rows: int, rng: np.random.Generator) -> Sample:
    """Return rows that represent the past and a batch of `n_rows` in proportion to their sizes."""
    total, size = history.n_rows + n_rows, limits.CALIBRATION_ROWS
    n_new = rng.binomial(size, n_rows / total) if total > size else n_rows
    joined = (history.sample.last(size - min(n_new, len(batch))) + batch.last(n_new)).data()
    if len(joined) > _MOST_ROWS:
        joined = joined[np.sort(rng.choice(len(joined), _MOST_ROWS, replace=False))]
    mixed = Sample.draw(joined, rng, at_least=_MOST_ROWS)
    return dependence.mark(mixed, n_classes=0)


def extend(model: Model, history: History, data: Data) -> tuple[Model, History]:
    """Return about the model that all the rows so far would give, and its history."""
    rng = np.random.default_rng(history.n_rows)
    batch = Sample.draw(data, rng, at_least=limits.CALIBRATION_ROWS)
    model = replace(model, family=model.family.admitting(batch.Y))
    if model.trends:  # the terms see any later date as the last one of the first batch
        batch = replace(batch, Y=model.carried_on(batch.X[batch.place], batch.Y, -1))
        data = batch.data()
    held, sums = _mix(history, batch, len(data), rng), history.equations
    holdout = Holdout.of(held)
    if model.stacked:  # the distance terms were fitted to residuals, which are gone
        scores = Scores.of(np.zeros((len(holdout), 1)))
    else:
        model, solution = _with_batch(model, history, data, batch, holdout)
        sums = solution.equations
        scores = Scores.of(solution.decoded(model.expansion.targets))
    if model.effects:
        moved, linked = effects.extend(model, history.sample, history.n_rows, batch, holdout)
        model, scores = (
            replace(model, linked=(moved, *model.linked[1:])),
            scores._replace(linked=linked),
        )
    history = history.including(batch.X)
    history = replace(history, sample=held, n_rows=history.n_rows + len(data), equations=sums)
    if not history.recalibrate:
        return model, history
    rows = HeldOut.of(holdout, scores, held)
    if not model.family.regression:
        # Format 2's log odds are no sum over rows, so they go with the link that needed them.
        model = model if model.effects else replace(model, linked=())
        return rows.linked(model, history.optimism), history
    variance = Variance.of(model.basis, model.expansion.alpha, held, history.n_rows)
    return rows.with_errors(model, history.optimism, variance, held), history


def _with_batch(
    model: Model, history: History, data: Data, batch: Sample, holdout: Holdout
) -> tuple[Model, Solution]:
    """Add a batch to the expansion's sums, and solve again."""
    basis, targets, alpha = model.basis, model.expansion.targets, model.expansion.alpha
    if isinstance(targets, OutputDistances) and not targets.classes:
        constant = np.ptp(targets.points, axis=0) == 0
        if np.any(targets.family.response(batch.Y)[:, constant] != targets.points[0, constant]):
            raise ValueError(
                "The first batch fixed the output references, and a target had only one value "
                "in it. Start again from a batch whose targets vary."
            )
    sums, past = history.equations, history.sample
    if sums is None:
        problem = Problem(past.data(), past, basis, basis.points, Loss(targets, np.ones(1)), False)
        sums = Reduced.of(problem).accurate(alpha, problem.data)[0].equations
    sums = sums + gather(basis, sums.design, targets, data)
    penalty = sums.design.penalty(basis, basis.points) if alpha else None
    solution = Reduced(basis, targets, sums, penalty).solve(alpha, holdout)
    if solution.rounding > 1e-4 and sums.design.preconditioner is None:  # the fourth digit is off
        warn(
            "The running sums have lost precision, so this model may differ from one fit to all "
            "the rows. Start again from a larger first batch, or raise alpha."
        )
    term = replace(model.expansion, coef=solution.coef, intercept=solution.intercept)
    return replace(model, expansion=term), solution
