"""Adding batches to a fitted model, whose references, features and ``alpha`` stay fixed."""

from dataclasses import dataclass, replace

import numpy as np

from .._core import Track, limits
from .._core.data import Data
from .._core.holdout import Holdout
from .._core.model import Model
from .._core.sample import Sample
from .._core.targets import OutputDistances
from .._core.variance import Variance
from .._core.warp import Readout
from .._solvers.problem import Loss, Problem
from .._solvers.reduced import Equations, Reduced, gather
from .._warnings import warn
from . import calibration, dependence
from .draft import Draft
from .settings import Settings

_MOST_ROWS = 20_000  # kept for calibration, duplicates included


@dataclass(frozen=True)
class History:
    """What a model remembers of its rows: all of them, or their sums and a random few."""

    sample: Sample
    n_rows: int
    optimism: float
    equations: Equations | None = None
    biased_link: bool = False
    recalibrate: bool = True  # False where held-out rows of the batches would not be honest

    @classmethod
    def start(
        cls, pool: Sample, draft: Draft, sums: Equations | None, optimism: float, settings: Settings
    ) -> "History | None":
        """Keep the rows or the sums, whichever is smaller; nothing of precomputed input."""
        problem, sample = draft.problem, draft.problem.sample
        if problem.basis.kernel.precomputed:
            return None
        recalibrate = sample.groups is None and not draft.corrections
        if problem.exact or (sums and sample.whole and sample.X.size <= sums.gram.size):
            sums = None
        else:
            sample = (sample if sums else pool).last(limits.CALIBRATION_ROWS)
        return cls(sample, len(problem.data), optimism, sums, settings.biased_link, recalibrate)


def _mix(history: History, batch: Sample, n_rows: int, rng: np.random.Generator) -> Sample:
    """Return rows that represent the past and a batch of `n_rows` in proportion to their sizes."""
    total, size = history.n_rows + n_rows, limits.CALIBRATION_ROWS
    n_new = rng.binomial(size, n_rows / total) if total > size else n_rows
    joined = (history.sample.last(size - min(n_new, len(batch))) + batch.last(n_new)).data()
    if len(joined) > _MOST_ROWS:
        joined = joined[np.sort(rng.choice(len(joined), _MOST_ROWS, replace=False))]
    mixed = Sample.draw(joined, rng, at_least=_MOST_ROWS)
    return dependence.mark(mixed, n_classes=0)


def extend(
    model: Model, history: History, task: str, data: Data, track: Track
) -> tuple[Model, History]:
    """Return the model that all the rows so far would give, and its history."""
    basis, targets, alpha = model.basis, model.targets, model.alpha
    rng, data = np.random.default_rng(history.n_rows), replace(data, warp=model.warp)
    batch = Sample.draw(data, rng, at_least=limits.CALIBRATION_ROWS)
    if isinstance(targets, OutputDistances) and not targets.classes:
        constant = np.ptp(targets.points, axis=0) == 0
        if np.any(batch.Y[:, constant] != targets.points[0, constant]):
            raise ValueError(
                "The first batch fixed the output references, and a target had only one value "
                "in it. Start again from a batch whose targets vary."
            )

    sums, past = history.equations, history.sample
    if sums is None:
        problem = Problem(past.data(), past, basis, basis.points, Loss(targets, np.ones(1)), False)
        sums = Reduced.of(problem, track).accurate(alpha, problem.data, track)[0].equations
    sums = sums + gather(basis, sums.design, targets, data, track)
    held = _mix(history, batch, len(data), rng)
    penalty = sums.design.penalty(basis, basis.points) if alpha else None
    solution = Reduced(basis, targets, sums, penalty).solve(alpha, Holdout.of(held))
    if solution.rounding > 1e-4 and sums.design.preconditioner is None:  # the fourth digit is off
        warn(
            "The running sums have lost precision, so this model may differ from one fit to all "
            "the rows. Start again from a larger first batch, or raise alpha."
        )
    # Log odds are no sum over rows. They are dropped, unless the link that needs them must stay.
    odds = slice(len(model.intercept) if history.recalibrate else targets.width, None)
    coef = np.c_[solution.coef, model.coef[:, odds]]
    intercept = np.r_[solution.intercept, model.intercept[odds]]
    readout = model.readout
    if isinstance(readout, Readout):
        readout = readout.admitting(batch.Y)
    model = replace(model, coef=coef, intercept=intercept, readout=readout)
    history = replace(history, sample=held, n_rows=history.n_rows + len(data), equations=sums)
    if not history.recalibrate:
        return model, history
    rows = calibration.HeldOut.of(solution.holdout, targets.decode_known(solution.held_out), held)
    if task == "regression":
        variance = Variance.of(basis, alpha, held, history.n_rows)
        errors = calibration.residuals(rows, readout, history.optimism, variance, held)
        return replace(model, calibration=errors), history
    link = rows.probabilities(task, history.biased_link, history.optimism)
    readout = link if history.biased_link else readout
    return replace(model, readout=readout, calibration=link), history
