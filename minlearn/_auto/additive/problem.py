"""The additive model's tables: their knots, and their fit under one fold's choices."""

from dataclasses import dataclass, field

import numpy as np

from ..._data import encoding, sampling
from ..._data.features import ASINH, CODE, NUMBER, Features, moments
from ..._data.folds import CVPlan, capped
from ..._data.sample import Sample
from ..._model.gam import GAMPenalty, GAMRows, IRLSStep, fit_gam
from ..._model.links import Link
from ..._model.losses import Loss
from ..._model.tables import GAMBasis, Knots
from ..._numerics import Array, threads
from .. import constraints
from ..constraints import Constraints
from ..thresholds import is_among
from . import interactions
from .model import AdditiveModel, solves

_FIRST_ROWS = 20_000  # settle the knots, the first variances and the pairs
_FIRST_ROUNDS = 3  # on those rows
_LAST_ROUNDS = 2  # with the pairs, on all
# The fewest and most cells for one feature, and for all. A round's time grows with their cube.
_KNOTS = 4, 24
_ALL_KNOTS = 500
_LEVELS = 4, 100
_ALL_LEVELS = 800
_LEVELS_ALONE = 500  # where no distance tells the rarer levels apart


@dataclass(frozen=True)
class AdditiveProblem:
    """A sample's units. Their targets are fitted as (Y − center) / unit."""

    plan: CVPlan
    loss: Loss
    Y: Array
    center: Array
    unit: Array
    weights: Array  # they count observations
    row_weight: float  # that counts as one
    features: Features
    jumps: Features  # the last of those
    V: Array  # their values
    ruled: Array  # whether each column has a monotone rule
    signs: Array  # of each feature's monotone rule
    axes: list[Knots]  # for each feature
    _sides: dict[int, Knots] = field(default_factory=dict)

    @classmethod
    def of(
        cls, sample: Sample, link: Link, kinds: Array, used: Array, jumps: Features,
        rules: Constraints,
    ) -> "AdditiveProblem":  # fmt: skip
        """Take every unit of a sample, and lay knots along the `used` columns and the jumps."""
        ruled = rules.signs != 0
        features = _encode(sample, kinds, used, ruled) + jumps
        plan = CVPlan.of(sample)
        Y = plan.units.mean(link.loss_response)
        weights = plan.units.weights
        if plan.groups is not None:  # the rows of a group say less than so many apart would
            weights = weights / np.sqrt(np.bincount(plan.groups)[plan.groups])
        center = np.zeros(Y.shape[1])
        unit = center + 1
        if link.loss.is_quadratic:
            center, unit = moments(Y, capped(weights))
            unit[unit == 0] = 1.0
        one = float(capped(plan.removed).mean())
        V = features(plan.units.X)
        # A flag for a missing value has no place in the order.
        signs = rules.signs[features.source] * np.isin(features.kind, (NUMBER, ASINH))
        rare = V[:0]
        if len(V) > _FIRST_ROWS:
            rare = features(sample.X[sampling.rare(sample, features)])
        most_levels = _LEVELS_ALONE if rules.interactions else _LEVELS[1]
        axes = _lay_knots(
            np.r_[rare, V[-_FIRST_ROWS:]], features.kind == CODE, signs != 0, most_levels
        )
        Y = (Y - center) / unit
        return cls(
            plan, link.loss, Y, center, unit, weights / one, one, features, jumps, V, ruled, signs,
            axes,
        )  # fmt: skip

    @property
    def free_columns(self) -> Array:
        """The columns that other terms may read too, since they have no rule."""
        return np.setdiff1d(self.features.source, np.flatnonzero(self.ruled))

    def fit(
        self, seen: Array, used: Array, jumps: Features, pairs: bool
    ) -> tuple[AdditiveModel, Array]:
        """Return tables for a fold's columns and jumps, and their standardised held-out values."""
        allowed = (used | self.ruled)[self.features.source]
        allowed[len(allowed) - len(self.jumps.source) :] = is_among(self.jumps, jumps)
        V = self.V
        few = np.flatnonzero(seen)[-_FIRST_ROWS:]
        basis = GAMBasis.of([self.axes[j] for j in np.flatnonzero(allowed)])
        start = np.tile(
            self.loss.link(np.average(self.Y[few], 0, self.weights[few])), (len(few), 1)
        )
        positions = basis.positions(V)
        rows = GAMRows(positions[few], self.Y[few], self.weights[few])
        steps = self._rounds(basis, rows, start, np.empty((0, len(self.unit))), _FIRST_ROUNDS)

        values = np.hstack([step.values for step in steps])
        columns = self.features.source[[axis.feature for axis in basis.axes]]
        against = constraints.contradicted(
            steps[0], self._axis_signs(basis), columns, self.loss.has_dispersion
        )
        scores = basis.read(positions, values)
        if pairs:
            basis = interactions.with_pairs(basis, values, V[few], steps, scores[few], self._side)
        known = np.column_stack([step.strengths for step in steps])
        further = (axis.positions(V[:, axis.feature]) for axis in basis.axes[positions.shape[1] :])
        rows = GAMRows(np.column_stack([positions, *further]), self.Y, self.weights)
        steps = self._rounds(basis, rows, scores, known, _LAST_ROUNDS, seen)
        signs = self._axis_signs(basis)
        each = [constraints.project(step, step.values, signs) for step in steps]
        fractions = self.plan.removed / self.plan.units.weights
        oof = [
            step.out_of_fold(step.read(values), fractions, self.plan.groups)
            for step, values in zip(steps, each, strict=True)
        ]

        values = np.hstack(each) * self.unit
        values[0] += self.center
        strengths = np.column_stack([step.strengths for step in steps]) * self.row_weight
        model = AdditiveModel(
            self.features, basis, values, signs, self.loss.name, strengths, tuple(against)
        )
        return model, np.hstack(oof)

    def _axis_signs(self, basis: GAMBasis) -> Array:
        return np.r_[0, self.signs[[axis.feature for axis in basis.axes[1:]]]]

    def _side(self, feature: int) -> Knots:
        if feature not in self._sides:
            self._sides[feature] = interactions.coarse_side(
                self.V[-_FIRST_ROWS:], self.axes[feature]
            )
        return self._sides[feature]

    def _rounds(
        self, basis: GAMBasis, rows: GAMRows, scores: Array, known: Array, rounds: int,
        seen: Array | None = None,
    ) -> list[IRLSStep]:  # fmt: skip
        """Fit each run of outputs. The arguments are `fit_gam`'s."""
        penalty = GAMPenalty(basis, np.flatnonzero(self._axis_signs(basis)))

        def solve(job: tuple[int, slice]) -> IRLSStep:
            k, part = job
            own = rows._replace(Y=rows.Y[:, part])
            return fit_gam(penalty, self.loss, own, scores[:, part], known[:, k], rounds, seen)

        return threads.parallel_map(solve, enumerate(solves(self.loss, len(self.unit))))


def _encode(sample: Sample, kinds: Array, used: Array, ruled: Array) -> Features:
    """Encode the columns that are `used` or `ruled`. A ruled date has no cycles."""
    kinds = np.where(ruled & (kinds == "date"), "number", kinds)
    features = encoding.encode(sample, kinds, "robust", codes=True)
    chosen = np.flatnonzero((used | ruled)[features.source])
    return features[chosen if len(chosen) else np.arange(1)]  # the intercept's axis reads one


def _lay_knots(V: Array, is_code: Array, ruled: Array, most_levels: int) -> list[Knots]:
    """Share the cells among the features."""
    graded = np.any((V.min(axis=0) < V) & (V.max(axis=0) > V), axis=0)  # a flag has only two cells
    most = _ALL_KNOTS / max(np.sum(graded & ~is_code), 1)
    # Few rows get few knots. But a ruled number has no distance to add detail, and cannot wiggle.
    knots = np.where(ruled, most, min(most, len(V) ** 0.5 / 3)).clip(*_KNOTS)
    levels = np.clip(_ALL_LEVELS / max(is_code.sum(), 1), _LEVELS[0], most_levels)
    counts = np.where(is_code, levels, knots).astype(int)
    return [Knots.of(V, j, bool(is_code[j]), count) for j, count in enumerate(counts)]
