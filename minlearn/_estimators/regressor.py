"""What every regressor can do."""

from typing import Any

import numpy as np

from .._core.data import Data
from .._core.model import Model
from .._inputs import arrays, frames
from .._inputs.parameters import check_parameters
from .._numerics import Array
from .._warnings import warn
from .novelty import Watch
from .supervised import Outcome, Self, Supervised, predicted


def _doubts(models: tuple[Model, ...], watch: Watch | None, X: Array) -> list[Array]:
    doubt = np.zeros((len(X), 1)) if watch is None else watch.doubt(X)
    parts = np.array_split(doubt, len(models), 1) if doubt.shape[1] > 1 else [doubt] * len(models)
    return [part + model.doubt(X) for part, model in zip(parts, models, strict=True)]


def _quantiles(models: Any, outcome: Outcome, watch: Any, levels: Array, X: Array) -> Array:
    pairs = zip(models, _doubts(models, watch, X), strict=True)
    values = np.hstack([model.quantiles(X, levels, doubt) for model, doubt in pairs])
    return values.reshape(len(X), *outcome.shape, len(levels))


def _with_deviations(models: Any, outcome: Outcome, watch: Any, X: Array) -> Array:
    means = [model.predict(X) for model in models]
    parts = zip(models, means, _doubts(models, watch, X), strict=True)
    deviations = [m.spread.deviations(m.at_the_edge(X), *rest) for m, *rest in parts]
    return np.stack([outcome.answers(np.hstack(v)) for v in (means, deviations)], axis=-1)


class Regressor(Supervised):
    """Real targets, one or many."""

    _estimator_type = "regressor"
    _semi_supervised = False

    def _targets(self, X: Any, y: Any, weights: Any) -> tuple[Any, Any, tuple[int, ...]]:
        """Return y with a column for each target, the rows' weights, and the shape of a row."""
        arrays.require_y(y)
        y = arrays.one_per_row(arrays.numbers(y, "y", self._semi_supervised), "y", X, 2)
        Y = y[:, None] if y.ndim == 1 else y
        if self._semi_supervised:
            absent = np.isnan(Y := np.asarray(Y, dtype=np.float64))
            for row in np.flatnonzero(absent.any(axis=1) != absent.all(axis=1))[:1]:
                raise ValueError(f"y has NaN for only some targets at row {row}. Give all or none.")
            Y, weights = np.where(absent, 0.0, Y), arrays.labeled_weights(absent[:, 0], weights)
        return Y, weights, y.shape[1:]

    def _data(
        self, X: Any, y: Any, weights: Any, known: Outcome | None, classes: Any = None
    ) -> tuple[Data, Outcome]:
        Y, weights, shape = self._targets(X, y, weights)
        outcome = known or Outcome(shape)
        _check_width(Y, outcome.shape)
        return Data(X, Y, weights), outcome

    def _count_errors(self) -> int:
        """Count the held-out errors. This learns their spread here, not on each Dask worker."""
        self._check_fitted()
        return min(round(model.spread.count) for model in self._fitted.models)

    def predict(self, X: Any, return_std: bool = False) -> Any:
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
        both = self._map(_with_deviations, X, self._fitted._watch)
        return both[..., 0], both[..., 1]

    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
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
        if (cover := np.abs(2 * levels - 1).max()) > n_errors / (n_errors + 1) + 1e-12:
            warn(
                f"Only {n_errors} out-of-sample errors are known, too few to promise a range that "
                f"covers {cover:.4g}. Ask for less, or fit on more rows."
            )
        return self._map(_quantiles, X, self._fitted._watch, levels)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Predict a range for each target, between two of `predict_quantiles`.

        It is wider where the noise is higher and where training rows are scarce, and may be
        lopsided. About `level` of new rows fall inside, if they are drawn as the training rows
        were. For new subjects, fit with ``groups``; for later times, use `calibrate`.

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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² = 1 − Σw(y − ŷ)² / Σw(y − ȳ)², averaged over the targets."""
        frames.check_aligned(X, y=y, sample_weight=sample_weight)
        guess = np.asarray(self.predict(X))
        guess = guess.reshape(len(guess), -1)
        Y, weights, _ = self._targets(guess, y, arrays.sample_weights(sample_weight, guess))
        _check_width(Y, self._fitted.target_shape)
        Y = np.asarray(Y, dtype=np.float64)
        error = np.average((Y - guess) ** 2, axis=0, weights=weights)
        mean = np.average(Y, axis=0, weights=weights)
        spread = np.average((Y - mean) ** 2, axis=0, weights=weights)
        explained = 1 - error / np.where(spread > 0, spread, 1)
        return float(np.mean(np.where(spread > 0, explained, error == 0)))


def _check_width(Y: Any, shape: tuple[int, ...]) -> None:
    if Y.shape[1] != (expected := int(np.prod(shape))):
        raise ValueError(f"y has {Y.shape[1]} targets, but the model was fitted to {expected}.")
