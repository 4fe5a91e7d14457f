"""The user's rules: ``monotonic_cst`` and ``interaction_cst``.

Under either, the additive model gives the prediction its whole shape. Its tables are linear
between knots and flat beyond them, so tables that obey a monotone rule at the knots obey it for
every input. The ruled columns are kept out of every other term; the distances see only the other
columns, and are fitted to what the additive model leaves.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._data import limits
from .._data.sample import Sample, differs
from .._data.schema import Schema
from .._kernel.settings import Settings, TrainingSet
from .._model.calibration import OutOfFold
from .._model.gam import IRLSStep
from .._model.links import Identity, Link
from .._model.losses import SQUARED_ERROR
from .._model.stacking import Prior, stack
from .._model.terms import Stage
from .._numerics import Array, linalg
from .._warnings import warn
from .time.trend import Trend

_CONTRADICTION = 4.0  # standard errors
_DISTANCE_WEIGHT = Prior(0.7, 0.1)  # of the fit to the residuals


@dataclass(frozen=True)
class Constraints:
    """A monotone sign for each column, and a limit on interactions."""

    signs: Array  # 1 if the prediction may never fall with the column, −1 if it may never rise
    interactions: str | None = None
    labels: tuple[str, ...] = ()  # of the columns, for messages
    subject: str = ""  # what the signs bind

    @classmethod
    def of(
        cls,
        monotonic_cst: Mapping[str | int, int] | Sequence[int] | None,
        interaction_cst: str | None,
        schema: Schema,
        classes: Array | None,
    ) -> "Constraints":
        """Read the two parameters."""
        signs = np.zeros(len(schema.kinds), dtype=int)
        if hasattr(monotonic_cst, "to_dict"):
            raise ValueError(
                "monotonic_cst is a Series, which could be meant by name or by position. Pass its "
                "to_dict() or its to_list()."
            )
        if isinstance(monotonic_cst, Mapping):
            for column, sign in monotonic_cst.items():
                signs[schema.position(column, "monotonic_cst")] = sign
        elif monotonic_cst is not None:
            if len(monotonic_cst) != schema.n_columns:
                raise ValueError(
                    f"monotonic_cst has {len(monotonic_cst)} entries, but X has {schema.n_columns} "
                    "columns. Give 1, -1 or 0 for each, or a dict by name."
                )
            signs[: schema.n_columns] = monotonic_cst
        for column in np.flatnonzero(signs).tolist():
            if schema.kinds[column] in ("category", "code", "text", "ignored"):
                raise ValueError(
                    f"monotonic_cst names X's {schema.label(column)}, which is categorical or "
                    "text, and so has no order. Give it 0, or make it numbers or an ordered "
                    "categorical."
                )
        labels = tuple(map(schema.label, range(len(signs))))
        return cls(signs, interaction_cst, labels, subject(classes))

    def warn_of(self, contradicted: Sequence[int]) -> None:
        """Name the columns whose rules the data clearly runs against."""
        for column in contradicted:
            way = "falls" if self.signs[column] > 0 else "rises"
            warn(
                f"monotonic_cst says that {self.subject} never {way} with X's "
                f"{self.labels[column]}, but in the data it clearly does. The rule is kept, so "
                "that column has little effect. Check the rule's sign."
            )

    def check(self, settings: Settings, n_outputs: int) -> None:
        """Raise if the monotone rules cannot be kept."""
        if not self.signs.any():
            return
        if np.count_nonzero(self.signs) > limits.WEIGHTED_COLUMNS:  # the cost grows with their cube
            raise ValueError(
                f"monotonic_cst has rules for {np.count_nonzero(self.signs):,} columns, and the "
                f"limit is {limits.WEIGHTED_COLUMNS}. Give the others 0, or drop them."
            )
        if n_outputs > 1:
            raise ValueError(
                "monotonic_cst is for one target or two classes, but y has more. Fit a model for "
                "each target, or for each class against the rest."
            )
        if settings.references.rows or (settings.outputs and settings.outputs.method != "auto"):
            raise ValueError(
                "monotonic_cst cannot be kept with references given by row, or with "
                "output_references. Leave both at 'auto'."
            )

    @property
    def any(self) -> bool:
        """Whether there is a rule at all."""
        return bool(self.signs.any() or self.interactions)

    def leave_columns(self, sample: Sample) -> bool:
        """Say whether monotone rules leave the distances some columns to work on."""
        if self.interactions or not self.signs.any():
            return False
        return bool(differs(sample.X, sample.X[0])[:, self.signs == 0].any())

    def without_columns(self, settings: Settings) -> Settings:
        """Return the settings for fitting residuals on the columns that have no rule."""
        kinds = np.where(self.signs, "excluded", settings.kinds)
        return replace(settings, link=Identity(), kinds=kinds, outputs=None)

    def obeying(self, trend: Trend) -> Trend:
        """Leave a trend along a ruled time only the drifts that go its way, and no seasons."""
        sign = self.signs[trend.column]
        if not sign:
            return trend
        return replace(
            trend,
            drifts=np.where(sign * trend.drifts < 0, 0.0, trend.drifts),
            offsets=np.zeros((len(trend.offsets), 1)),
            baseline_weights=np.zeros_like(trend.baseline_weights),
        )

    @staticmethod
    def residual_rows(rows: TrainingSet, link: Link, additive: Stage) -> TrainingSet:
        """Return the sample with the additive model's out-of-fold working residuals."""
        sample = rows.sample
        scores = additive.oof[:, -1:]
        response, curvature = link.loss.working_response(link.loss_response(sample.Y), scores)
        sample = replace(sample, Y=response - scores, row_weights=sample.row_weights * curvature)
        return replace(rows, data=sample.data(), pool=sample, sample=sample)

    @staticmethod
    def on_top_of(additive: Stage, distances: Stage, residuals: Sample) -> Stage:
        """Add the fit to those residuals, which later batches can no longer give."""
        index, Y, weights = OutOfFold.of(residuals, distances.oof)
        changes = [distances.oof[index]]
        weight = stack(SQUARED_ERROR, Y, weights, 0 * Y, changes, _DISTANCE_WEIGHT)
        return (distances * weight).moved(additive.terms[0].first, fixed=True) + additive


def subject(classes: Array | None) -> str:
    """Name what a monotone rule binds."""
    return "the prediction" if classes is None else f"the probability of {classes.tolist()[-1]!r}"


def contradicted(step: IRLSStep, signs: Array, columns: Array, has_dispersion: bool) -> list[int]:
    """Return the columns whose main effects, left free, clearly run against their rules overall.

    `signs` and `columns` have an entry for each axis.
    """
    basis = step.penalty.basis
    _, response, weights = step.rows
    residuals = response - step.read(step.values)
    dispersion = np.mean(weights * residuals[:, 0] ** 2) if has_dispersion else 1.0
    found = []
    for column in np.unique(columns[signs != 0]).tolist():
        contrast = np.zeros((1, basis.edges[-1]))
        for k in np.flatnonzero((columns == column) & (signs != 0)):
            fractions = basis.axes[k].fractions
            ranks = np.cumsum(fractions) - fractions / 2 - 0.5
            contrast[0, basis.edges[k] : basis.edges[k + 1]] = signs[k] * fractions * ranks
        error = np.linalg.norm(linalg.matmul(contrast, step.covariance_root)) * np.sqrt(dispersion)
        if linalg.matmul(contrast, step.values)[0, 0] < -_CONTRADICTION * error:
            found.append(column)
    return found


def project(step: IRLSStep, values: Array, signs: Array) -> Array:
    """Return the likeliest values near these that rise and fall as each axis's sign asks.

    The constraints' multipliers solve a problem of nonnegative least squares.
    """
    basis = step.penalty.basis
    ruled = [
        (np.moveaxis(first + np.arange(shape.prod()).reshape(shape), side, 0), signs[axis])
        for first, shape, axes in zip(basis.edges, basis.shapes, basis.sides, strict=False)
        for side, axis in enumerate(axes)
        if signs[axis]
    ]
    if not ruled:
        return values

    def rises(A: Array) -> Array:
        return np.vstack([sign * (A[at[1:].ravel()] - A[at[:-1].ravel()]) for at, sign in ruled])

    root = step.covariance_root
    B = rises(root)
    multipliers = linalg.nonnegative(linalg.matmul(B, B.T), -rises(values)[:, 0])
    values = values + linalg.matmul(root, linalg.matmul(B.T, multipliers[:, None]))
    # That holds only to rounding. A faint rise then keeps interpolation from rounding down.
    faint = 1e-10 * np.abs(values).max()
    for at, sign in ruled:
        rising = np.maximum.accumulate(sign * values[at])
        values[at] = sign * (rising + faint * np.arange(len(at))[:, None, None])
    return values


def describe(signs: Array, titles: Array) -> dict[str, str]:
    """Return the summary's line, given a sign and a name for each axis."""
    ways = (
        f"never {'falls' if sign > 0 else 'rises'} with {name}"
        for name, sign in dict(zip(titles[signs != 0], signs[signs != 0], strict=True)).items()
    )
    return {"Rules": "; ".join(ways)} if signs.any() else {}
