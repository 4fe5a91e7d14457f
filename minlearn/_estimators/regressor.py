"""What every regressor can do."""

import numpy as np

from .._auto import outliers
from .._data import arrays, columns, frames, lazy
from .._data.data import Data
from .._data.lazy import AnyArray
from .._data.parameters import check_parameters
from .._inspect.drift import DriftCheck
from .._model.model import Model
from .._numerics import Array
from .._warnings import warn
from .base import TableLike
from .supervised import Self, Supervised, TargetSpec, predicted


def _quantiles(
    models: tuple[Model, ...], target: TargetSpec, drift: DriftCheck, levels: Array, X: Array
) -> Array:
    pairs = zip(models, drift.extra_variances(X), strict=True)
    values = np.hstack([model.quantiles(X, levels, extra) for model, extra in pairs])
    return values.reshape(len(X), *target.shape, len(levels))


def _with_deviations(
    models: tuple[Model, ...], target: TargetSpec, drift: DriftCheck, X: Array
) -> Array:
    parts = []
    for model, extra in zip(models, drift.extra_variances(X), strict=True):
        means = model.predict(X)
        parts.append(np.dstack([means, model.scales(X, means, extra) * model.residual_scale.size]))
    return np.hstack(parts).reshape(len(X), *target.shape, 2)


class RegressorMixin(Supervised):
    """Real targets, one or many."""

    _estimator_type = "regressor"

    def _targets(
        self, X: TableLike, y: TableLike, weights: AnyArray, known: TargetSpec | None
    ) -> tuple[AnyArray, AnyArray, TargetSpec]:
        """Return y with a column for each target, the rows' weights, and what y is like."""
        arrays.require_y(y)
        spellings = (known and known.spellings) or {}
        if not lazy.is_lazy(y):
            values = arrays.as_array(y, "y")
            if values.ndim and values.size and _has_text(values):
                y, spellings = columns.numeric_targets(values, spellings)
        y = arrays.one_per_row(arrays.numbers(y, "y", self._semi_supervised), "y", X, 2)
        Y = y[:, None] if y.ndim == 1 else y
        if self._semi_supervised:
            Y = np.asarray(Y, dtype=np.float64)
            absent = np.isnan(Y)
            for row in np.flatnonzero(absent.any(axis=1) != absent.all(axis=1))[:1]:
                raise ValueError(f"y has NaN for only some targets at row {row}. Give all or none.")
            Y = np.where(absent, 0.0, Y)
            weights = arrays.labeled_weights(absent[:, 0], weights)
        target = known or TargetSpec(y.shape[1:], spellings=spellings)
        expected = int(np.prod(target.shape))
        if Y.shape[1] != expected:
            raise ValueError(f"y has {Y.shape[1]} targets, but the model was fitted to {expected}.")
        return Y, weights, target

    def _data(
        self,
        X: TableLike,
        y: TableLike,
        weights: AnyArray,
        known: TargetSpec | None,
        classes: TableLike = None,
    ) -> tuple[Data, TargetSpec]:
        Y, weights, target = self._targets(X, y, weights, known)
        data = Data(X, Y, weights)
        models = self._state.models if known else ()
        for j, part in enumerate(data.by_target(len(models) or 1)):
            past = models[j].training.targets if models else np.empty((0, Y.shape[1]))
            outliers.check(part, past, warns=isinstance(self.alpha, str))
        return data, target

    def _count_errors(self) -> int:
        """Count the held-out errors. This learns their scale here, not on each Dask worker."""
        return min(round(model.residual_scale.count) for model in self._state.models)

    def predict(self, X: TableLike, return_std: bool = False) -> AnyArray:
        """Predict the mean of each target, at a cost of O(Kd) a row.

        Parameters
        ----------
        X : array-like of shape (n, d)
        return_std : bool, default=False
            Whether to return the standard deviation of a new observation too. It comes from the
            model of the errors that `predict_quantiles` describes.

        Returns
        -------
        mean : ndarray of shape (n,) or (n, S), as y was
            A lazy Dask array if X is one.
        std : the same, if `return_std`
        """
        if not return_std:
            return self._map(predicted, X)
        self._count_errors()
        both = self._map(_with_deviations, X, self._state.drift)
        return both[..., 0], both[..., 1]

    def predict_quantiles(self, X: TableLike, quantiles: TableLike) -> AnyArray:
        """Predict quantiles of a new observation at each row. They never cross.

        Quantile q is f(x) + s(x) × the q-th quantile of the held-out errors over their own s. The
        scale s follows the noise, and grows with the distance from the training rows. The first
        call learns it, in a fraction of a second; a row then costs O(Kd + 600²).

        Parameters
        ----------
        X : array-like of shape (n, d)
        quantiles : float or array-like of shape (Q,)
            Each between 0 and 1.

        Returns
        -------
        ndarray of shape (n, Q), or (n, S, Q) if y was 2-D

        Examples
        --------
        >>> from minlearn import MLMRegressor, datasets
        >>> X, y = datasets.make_smoothed_parity(300)
        >>> MLMRegressor().fit(X, y).predict_quantiles(X[:5], [0.1, 0.5, 0.9]).shape
        (5, 3)
        """
        check_parameters({"quantiles": quantiles})
        levels = np.atleast_1d(np.asarray(quantiles, dtype=np.float64))
        n_errors = self._count_errors()
        cover = np.abs(2 * levels - 1).max()
        if cover > n_errors / (n_errors + 1) + 1e-12:
            warn(
                f"Only {n_errors} out-of-sample errors are known, too few to promise a range that "
                f"covers {cover:.4g}. Ask for less, or fit on more rows."
            )
        return self._map(_quantiles, X, self._state.drift, levels)

    def predict_interval(self, X: TableLike, level: float = 0.9) -> tuple[AnyArray, AnyArray]:
        """Predict a range for each target, between two of `predict_quantiles`.

        It is wider where the noise is higher and where training rows are scarce, and may be
        lopsided. About `level` of new rows fall inside, if they are drawn as the training rows
        were. For new subjects, fit with ``groups``. Beyond the last time of a `time_feature`,
        the width comes from backtests.

        Parameters
        ----------
        X : array-like of shape (n, d)
        level : float, default=0.9
            The share of targets to cover.

        Returns
        -------
        low, high : ndarray of shape (n,) or (n, S)
        """
        check_parameters({"level": level})
        ends = self.predict_quantiles(X, [(1 - level) / 2, min((1 + level) / 2, 1 - 1e-16)])
        return ends[..., 0], ends[..., 1]

    def set_predict_request(self: Self, **requests: bool | str | None) -> Self:
        """Ask scikit-learn's meta-estimators to route `return_std` to `predict`."""
        return self._request("predict", requests)

    def score(self, X: TableLike, y: TableLike, sample_weight: TableLike = None) -> float:
        """Return R² = 1 − Σw(y − ŷ)² / Σw(y − ȳ)², averaged over the targets."""
        frames.check_aligned(X, y=y, sample_weight=sample_weight)
        predictions = np.asarray(self.predict(X))
        predictions = predictions.reshape(len(predictions), -1)
        weights = arrays.sample_weights(sample_weight, predictions)
        Y, weights, _ = self._targets(predictions, y, weights, self._target)
        Y = np.asarray(Y, dtype=np.float64)
        error = np.average((Y - predictions) ** 2, axis=0, weights=weights)
        mean = np.average(Y, axis=0, weights=weights)
        spread = np.average((Y - mean) ** 2, axis=0, weights=weights)
        explained = 1 - error / np.where(spread > 0, spread, 1)
        return float(np.mean(np.where(spread > 0, explained, error == 0)))


def _has_text(values: Array) -> bool:
    is_objects = values.dtype == object
    return values.dtype.kind in "UST" or (
        is_objects and any(isinstance(v, str) for v in values.flat)
    )
