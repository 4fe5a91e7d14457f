"""Learning the effects: single features, then pairs, then levels; and adding batches to them.

They are fitted to all the rows of the sample, on the scale of the family's link. More than two
classes are fitted one against the rest.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._core.effects import Effects, Grid
from .._core.families import Family
from .._core.features import Features, moments
from .._core.holdout import Holdout, capped
from .._core.model import Model
from .._core.sample import Sample
from .._core.terms import LevelEffects, Term
from .._numerics import Array, threads
from .._numerics.memory import spans
from .._progress import track
from .._solvers import levels
from .._solvers.additive import INTERCEPT, LINE, Prior, Rows, Step, smooth, towards
from . import grids, sampling

_FIRST_ROWS = 20_000  # settle the knots, the first variances and the pairs
_ROUNDS = 4, 2  # on those rows, and then with the pairs on all
_BATCH_ROUNDS = 12  # at most
_UNSEEN = 0.2  # of the weight of rows no longer kept, which holds the cells that kept rows miss


class Terms(NamedTuple):
    """The terms, and their held-out sum for every case of the sample."""

    terms: tuple[Term, ...]
    holdout: Holdout
    held_out: Array


def _parts(family: Family, count: int) -> list[slice]:
    """Return the runs of outputs that share their weights, and so one solve."""
    return spans(count, count if family.identity else 1)


@dataclass(frozen=True)
class _Outputs:
    """The columns that are fitted, (Y − center) / unit, with weights that count observations."""

    family: Family
    Y: Array
    center: Array
    unit: Array
    weights: Array
    row_weight: float  # that counts as one observation

    @classmethod
    def of(cls, family: Family, everything: Holdout) -> "_Outputs":
        cases, groups = everything.cases, everything.groups
        Y, weights = cases.mean(family.outputs), cases.weights
        if groups is not None:  # the rows of a group say less than so many apart would
            weights = weights / np.sqrt(np.bincount(groups)[groups])
        center, unit = np.zeros(Y.shape[1]), np.ones(Y.shape[1])
        if family.identity:
            center, unit = moments(Y, capped(weights))
            unit[unit == 0] = 1.0
        one = float(capped(everything.removed).mean())
        return cls(family, (Y - center) / unit, center, unit, weights / one, one)

    @property
    def parts(self) -> list[slice]:
        return _parts(self.family, len(self.unit))

    def smooth(
        self, grid: Grid, X: Array, linked: Array, known: list[Array], rounds: int
    ) -> tuple[list[Step], Array]:
        """Fit the last rows, which are X. The first blocks' penalties may be `known`."""
        prior, positions, last = Prior(grid), grid.positions(X), slice(-len(X), None)

        def solve(job: tuple[slice, Array]) -> tuple[Step, Array]:
            part, penalties = job
            rows = Rows(positions, self.Y[last, part], self.weights[last], linked[:, part])
            size = np.mean(curvature := self.family.working(rows.Y, rows.linked)[1])
            if len(penalties):  # a pair has been seen to hold a few times more signal than noise
                first = np.sum(rows.weights * curvature) / (3 * prior.sizes)
            else:  # the lines start with about a tenth of the variance among them
                first = np.where(prior.kinds == LINE, 10.0, 30.0) * len(grid.sides) * size
            first[prior.kinds == INTERCEPT], first[: len(penalties)] = 1e-9 * size, penalties
            return smooth(prior, self.family, rows, first, rounds)

        steps, fitted = zip(*threads.each(solve, zip(self.parts, known, strict=True)), strict=True)
        return list(steps), np.hstack(fitted)


def _values(steps: list[Step]) -> Array:
    return steps[0].prior.to_cells(np.hstack([step.coef for step in steps]))


@threads.one_blas_thread()
def learn(sample: Sample, family: Family, features: Features, signs: Array, pairs: bool) -> Terms:
    """Fit the effects. `signs` has each column's monotone rule."""
    everything = Holdout.of(sample)
    outputs, X = _Outputs.of(family, everything), everything.cases.X
    shares, groups = everything.removed / everything.cases.weights, everything.groups
    stages, few = iter(track(range(3), "Fitting the effects")), X[-_FIRST_ROWS:]

    next(stages)
    rare = sample.X[sampling.rare(sample)] if len(few) < len(X) else X[:0]  # or they get no table
    grid = grids.singles(features, np.r_[rare, few], signs)
    start = family.link(np.average(outputs.Y, 0, outputs.weights))
    unknown = [np.empty(0)] * len(outputs.parts)
    steps, fitted = outputs.smooth(grid, few, np.tile(start, (len(few), 1)), unknown, _ROUNDS[0])

    next(stages)
    values = _values(steps)
    first = Effects(grid, values, np.empty(0))
    if pairs:
        weights = np.column_stack([step.weights for step in steps])
        slopes = weights * (np.hstack([step.response for step in steps]) - fitted)
        variances = weights * np.sum(slopes**2, axis=0) / weights.sum(axis=0)
        grid = grids.with_pairs(grid, values, few, slopes[:, :4], variances[:, :4])
    known = [step.penalties for step in steps]
    steps, _ = outputs.smooth(grid, X, first(X, X), known, _ROUNDS[1])
    values = np.hstack([step.within_rules(_values([step])) for step in steps])
    fitted = steps[0].read(values)
    each = zip(steps, outputs.parts, strict=True)
    held_out = np.hstack([step.held_out(fitted[:, part], shares, groups) for step, part in each])

    next(stages)
    response, curvature = family.working(outputs.Y, held_out)
    weights = outputs.weights * curvature
    rows = Sample.unmerged(X, response - held_out, weights / weights.mean(), groups)
    by_level: list[LevelEffects] = []
    if pairs:
        free = np.unique(features.source[signs[features.source] == 0])
        by_level, change = levels.fit(rows, free, shares, outputs.unit)
        held_out += change / outputs.unit
    next(stages, None)

    values *= outputs.unit
    values[0] += outputs.center
    penalties = np.column_stack([step.penalties for step in steps]) * outputs.row_weight
    terms: tuple[Term, ...] = Effects(grid, values, penalties), *by_level
    return Terms(terms, everything, held_out * outputs.unit + outputs.center)


@threads.one_blas_thread()
def extend(
    model: Model, past: Sample, n_past: int, batch: Sample, held: Holdout
) -> tuple[Effects, Array]:
    """Move the effects towards a batch. Return them, and their sums for rows that are `held` out.

    The earlier rows hold the effects where they are, by taking the fit so far for their targets.
    That is exact while `past` has all `n_past` of them; their sums would be far larger to keep.
    """
    old, family = model.effects, model.family
    assert old is not None
    prior, X, stands_for = Prior(old.grid), np.r_[past.X, batch.X], n_past / len(past.rows)
    positions, before = old.grid.positions(X), model.scores_in_blocks(X).linked
    Y = np.r_[family.inverse(before[: len(past)]), batch.mean(family.outputs)]
    counts, memory = np.r_[stands_for * past.weights, batch.weights], prior.memory()
    values, steps = [], []
    for k, part in enumerate(_parts(family, Y.shape[1])):
        linked = start = before[:, part]
        for _ in range(1 if family.identity else _BATCH_ROUNDS):
            response, curvature = family.working(Y[:, part], linked)
            weights, response = counts * curvature, response - start
            G, B = prior.sums(positions, weights, response)
            G += _UNSEEN * (1 - 1 / stands_for) * weights[: len(past)].sum() * memory
            step = Step.solve(prior, positions, response, weights, (G, B), old.penalties[:, k])
            fitted = start + step.read(change := prior.to_cells(step.coef))
            if np.abs(fitted - linked).max() < 1e-6:
                break
            linked = towards(linked, fitted)
        values.append(step.within_rules(old.values[:, part] + change))
        steps.append(step)
    new = replace(old, values=np.hstack(values))

    positions, Y = old.grid.positions(held.cases.X), held.cases.mean(family.outputs)
    fitted = new.read(positions)
    for step, part in zip(steps, _parts(family, Y.shape[1]), strict=True):
        response, curvature = family.working(Y[:, part], fitted[:, part])
        step = replace(
            step, positions=positions, response=response, weights=held.removed * curvature
        )
        fitted[:, part] = step.held_out(fitted[:, part], np.ones(len(held)), None)
    return new, fitted
