"""The reader of format 2, which release 0.2.0 wrote. All that it reads and computes is frozen.

That format kept a regressor's held-out errors, and learned their scale after loading; so the way
in which it did that is kept here.
"""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from .._core import kernels
from .._core.basis import Basis
from .._core.families import BoxCox, Gaussian, Logistic
from .._core.features import Features, reciprocal
from .._core.intervals import Spread, Variance, ranked, ridge_in_folds
from .._core.link import Link
from .._core.model import Model
from .._core.ramps import Ramps
from .._core.sample import Sample, distinct
from .._core.targets import Centered
from .._core.terms import Expansion, Leaves, LevelEffects
from .._fitting.streaming import History
from .._inputs.schema import Schema
from .._numerics import Array
from .._numerics.forest import Forest
from .._solvers.reduced import Design, Equations
from . import format1
from .archive import Decode

_RIDGE = partial(ridge_in_folds, penalties=10.0 ** np.arange(5, -0.1, -0.5))
# Records that map straight onto today's types, with their keys in the order of the arguments.
_PLAIN: dict[str, tuple[Any, str]] = {
    "schema": (Schema, "kinds levels names"),
    "basis": (Basis, "features kernel points intercept penalty ramps ramp_variances"),
    "ramps": (Ramps, "feature start width"),
    "features": (Features, "source kind fill low high center gain parameter weight mixing scaling"),
    "radial kernel": (kernels.Radial, "name gamma"),
    "linear kernel": (kernels.Linear, ""),
    "polynomial kernel": (kernels.Polynomial, "gamma degree coef0"),
    "precomputed kernel": (kernels.Precomputed, "is_distance"),
    "distance": (kernels.Distance, "metric"),
    "cosine distance": (kernels.Cosine, ""),
    "learned distance": (kernels.Learned, "weights amplitudes"),
    "level effects": (LevelEffects, "columns keys effects"),
    "leaves": (Leaves, "kernel forest Z coef intercepts nugget"),
    "forest": (Forest, "roots directions thresholds children members edges"),
    "link": (Link, "slopes bias boost"),
    "even errors": (format1.EvenErrors, "errors weights"),
    "sample": (Sample, "X place Y row_weights rows whole groups replicates"),
    "equations": (Equations, "design gram products"),
    "design": (Design, "kept preconditioner"),
}
_REBUILT = (
    "model", "centered targets", "output distances", "box-cox warp", "readout", "probabilities",
    "residuals", "variance", "history",
)  # fmt: skip


def _build(cls: Any, keys: str, /, **fields: Any) -> Any:
    return cls(*(fields[key] for key in keys.split()))


def _factor(old: Any, inputs: Array, errors: Array, size: float) -> tuple[Ramps, Array, Array]:
    """Return the ramps and coefficients of one target's factor, and its held-out values."""
    usable = inputs[:, :2] if old.variance.kernel.precomputed else inputs
    column = np.arange(usable.shape[1])
    is_code = (column >= 2) & (column < 2 + old.variance.features.n_codes)
    counts = np.where(column < 2, 8, min(6, 200 // len(column)))
    both = counts, np.where(is_code, 0, counts.clip(max=2))
    fine, coarse = (Ramps.at_quantiles(usable, each, is_code) for each in both)
    ramps, gains = fine + coarse, np.repeat([1.0, 3.0], [len(fine), len(coarse)])
    ramps = replace(ramps, width=ramps.width.clip(np.r_[size, 0.5, 0 * column][ramps.feature]))
    gains *= np.where(ramps.feature < 2, 2.0, 1.0)
    B, roots = ramps(inputs) * gains, np.sqrt(np.abs(errors))[:, None]
    roots *= reciprocal(np.average(roots, 0, old.weights))
    folds = np.unique(old.groups, return_inverse=True)[1] % 10
    first = _RIDGE(B, roots, old.weights, folds)[1][:, 0]
    coef, held_out = _RIDGE(B, roots, old.weights / first.clip(0.5, 2) ** 2, folds)
    return ramps, coef * np.r_[1, gains][:, None], held_out


def _spread(old: Any) -> Spread | None:
    if not len(old.errors):
        return None
    rows, n_targets = old.variance, old.errors.shape[1]
    basis = Basis(rows.features, rows.kernel, rows.support, True, "kernel")
    variance = Variance(basis, rows.weights, rows.noise)
    v = variance(old.Z, old.groups, old.support_groups)
    errors, sizes = old.errors / np.sqrt(v[:, None]), np.average(np.abs(old.errors), 0, old.weights)
    parts = []
    for j, guess in enumerate(old.predictions.T):
        ramps, *rest = _factor(old, np.c_[guess, np.log(v), old.Z], errors[:, j], sizes[j])
        feature = np.where(ramps.feature, ramps.feature + n_targets - 1, j)
        parts.append((replace(ramps, feature=feature), *rest))
    each, coefs, factors = zip(*parts, strict=True)
    coef = np.vstack([np.hstack([c[0] for c in coefs]), block_diag(*(c[1:] for c in coefs))])
    ends = float(v.min()) if len(distinct(old.Z)[0]) < len(v) else 0.0, np.inf
    ratios = ranked(errors / np.hstack(factors).clip(0.2) ** 2, old.weights)
    return Spread(variance, *ends, sum(each[1:], each[0]), coef, np.full(1, 0.2), *ratios)


def _model(old: Any) -> Model:
    readout, known = old.readout, old.calibration
    family: Any = Gaussian(getattr(readout, "floor", None))
    if hasattr(known, "links"):
        family, known = Logistic(known.multilabel, hasattr(readout, "links"), known.links), None
    elif old.warp is not None:
        family = BoxCox(**vars(readout), **vars(old.warp))
    targets = format1.targets(old.targets, family)
    coef, odds = np.hsplit(old.coef, [width := targets.width])
    expansion = Expansion(old.basis, targets, old.alpha, coef.copy(), old.intercept[:width])
    plain = Centered(Gaussian(), np.zeros(1))
    rest = old.alpha, odds.copy(), old.intercept[width:]
    linked = (Expansion(old.basis, plain, *rest),) if odds.size else ()
    errors = _spread(known) if isinstance(known, SimpleNamespace) else known
    return Model(family, expansion, old.corrections, linked, errors)


def read(decode: Decode) -> dict[str, Any]:
    """Return the estimator's state."""
    builders: dict[str, Any] = {name: partial(_build, *how) for name, how in _PLAIN.items()}
    state = decode("state", builders | dict.fromkeys(_REBUILT, SimpleNamespace))
    models, histories = tuple(map(_model, state["models"])), []
    for model, old in zip(models, state["histories"], strict=False):
        Y = old.sample.Y[:, :1] if isinstance(model.family, BoxCox) else old.sample.Y
        sums = old.equations and old.equations.from_knots(model.expansion.targets)
        sample = replace(old.sample, Y=Y)
        histories.append(History(sample, old.n_rows, old.optimism, sums, old.recalibrate))
    return state | {"models": models, "histories": tuple(histories)}
