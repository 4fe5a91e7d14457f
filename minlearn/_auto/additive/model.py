"""The additive model as a term: what it predicts, and what it learns from a further batch."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ..._data.data import map_rows
from ..._data.encoding import as_levels
from ..._data.features import CODE_GAIN, Features
from ..._model.gam import GAMPenalty, GAMRows, IRLSStep, towards
from ..._model.losses import LOSSES, SQUARED_ERROR, Loss
from ..._model.paths import Paths
from ..._model.tables import GAMBasis
from ..._model.terms import Batch, CommonTest, Stage, Term
from ..._numerics import Array, threads
from ..._numerics.memory import spans
from ..._records import record
from .. import constraints

_BATCH_ROUNDS = 12  # at most
_IMITATING = 0.7  # the penalty for each row; a weaker one would let pairs and rare cells wander
_UNSEEN = 0.2  # of the weight of rows no longer kept, which holds the cells that kept rows miss


@record("table", "features grid values signs loss strengths")
@dataclass(frozen=True)
class AdditiveModel(Term):
    """The sum of what a row reads from each table."""

    features: Features
    basis: GAMBasis
    values: Array  # (cells, outputs)
    signs: Array  # (axes,) of the monotone rules
    loss: str
    strengths: Array  # (blocks, solves) of the penalty, for later batches
    contradicted: tuple[int, ...] = ()  # columns whose rules the data ran against; not saved

    name = "the additive model"

    @property
    def _axis_columns(self) -> Array:
        return self.features.source[[axis.feature for axis in self.basis.axes]]

    @property
    def columns(self) -> Array:
        """The columns of X that it reads."""
        return self._axis_columns[1:]

    def positions(self, X: Array) -> Array:
        """Return where rows lie along each axis."""
        return self.basis.positions(self.features(X))

    def __call__(self, X: Array) -> Array:
        """Return the (n, outputs) sums."""
        return self.basis.read(self.positions(X), self.values)

    def along(self, paths: Paths) -> Array:
        """Return the sums at each step of some paths."""
        return self.basis.read(paths.follow(self.positions, self._axis_columns), self.values)

    def without_rare(self, is_common: CommonTest) -> "AdditiveModel":
        """Give each rare level's cell the code before it, which finds its own cell first."""
        axes = list(self.basis.axes)
        for k, axis in enumerate(axes):
            if axis.categorical:
                kept = is_common(self._axis_columns[[k]], as_levels(axis.values / CODE_GAIN))
                codes = np.maximum.accumulate(np.where(kept, axis.values, -np.inf))
                axes[k] = replace(axis, values=codes)
        return replace(self, basis=GAMBasis(tuple(axes), self.basis.sides))

    def imitating(self, X: Array, values: Array) -> "AdditiveModel | None":
        """Fit tables like these to values without noise, unless that could break a rule."""
        if self.signs.any():
            return None
        penalty = GAMPenalty(self.basis)
        rows = GAMRows(self.positions(X), values, np.ones(len(X)))
        sums = penalty.sums(rows.positions, rows.weights, values)
        step = IRLSStep.solve(penalty, rows, sums, np.full(1, _IMITATING * len(X)))
        return replace(self, values=step.values, loss=SQUARED_ERROR.name)

    def describe(self, titles: Array) -> dict[str, str]:
        """Name the pairs, and the rules."""
        columns = self._axis_columns
        pairs = (np.unique(columns[sides]) for sides in self.basis.sides if sides[1])
        names = (" × ".join(titles[pair]) for pair in pairs if len(pair) > 1)
        lines = {"Effects": "; ".join(["an additive model of each column", *dict.fromkeys(names)])}
        return lines | constraints.describe(self.signs, titles[columns])

    @threads.one_blas_thread()
    def update(self, batch: Batch) -> tuple["AdditiveModel", Array]:
        """Move the tables towards a batch.

        The earlier rows hold the tables where they are, by taking the fit so far for their targets.
        That is exact while the model keeps them all; their sums would be far larger to keep.
        """
        loss = LOSSES[self.loss]
        past = batch.past
        penalty = GAMPenalty(self.basis, np.flatnonzero(self.signs))
        positions = self.positions(np.r_[past.X, batch.sample.X])
        before = self.basis.read(positions, self.values)
        Y = np.r_[loss.inverse(before[: len(past)]), batch.sample.mean()]
        stands_for = batch.n_past / len(past.rows)
        offsets = 0 * before
        if batch.offset:
            offsets[len(past) :] = map_rows(batch.offset, batch.sample.X, 512)
        counts = np.r_[stands_for * past.weights, batch.sample.weights]
        # What one row would add to the equations, if its columns were independent.
        fractions = [np.kron(*(self.basis.axes[k].fractions for k in s)) for s in self.basis.sides]
        unseen = _UNSEEN * (1 - 1 / stands_for) * penalty.gram(np.diag(np.hstack(fractions)))
        held_positions = self.positions(batch.held.units.X)
        held_Y = batch.held.units.mean()
        values = []
        oof = []
        for part, strengths in zip(solves(loss, Y.shape[1]), self.strengths.T, strict=True):
            scores = start = (before + offsets)[:, part]
            for _ in range(1 if loss.is_quadratic else _BATCH_ROUNDS):
                response, curvature = loss.working_response(Y[:, part], scores)
                rows = GAMRows(positions, response - start, counts * curvature)
                G, B = penalty.sums(positions, rows.weights, rows.Y)
                G += rows.weights[: len(past)].sum() * unseen
                step = IRLSStep.solve(penalty, rows, (G, B), strengths)
                fitted = start + step.read(step.values)
                if np.abs(fitted - scores).max() < 1e-6:
                    break
                scores = towards(scores, fitted)
            values.append(constraints.project(step, self.values[:, part] + step.values, self.signs))
            fitted = self.basis.read(held_positions, values[-1])
            response, curvature = loss.working_response(held_Y[:, part], fitted)
            rows = GAMRows(held_positions, response, batch.held.removed * curvature)
            oof.append(replace(step, rows=rows).out_of_fold(fitted, 1.0, None))
        return replace(self, values=np.hstack(values)), np.hstack(oof)


def contradicted(stage: Stage) -> tuple[int, ...]:
    """Return the ruled columns that the data ran against, in the additive model's stage."""
    return cast(AdditiveModel, stage.terms[0].term).contradicted


def solves(loss: Loss, n_outputs: int) -> list[slice]:
    """Return the runs of outputs that share their weights, and so one solve."""
    return spans(n_outputs, n_outputs if loss.is_quadratic else 1)
