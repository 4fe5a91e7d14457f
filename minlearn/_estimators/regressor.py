"""What every regressor can do."""

from typing import Any

import numpy as np

from .._core.data import Data
from .._inputs import arrays
from .._inputs.parameters import check_parameters
from .supervised import Outcome, Supervised, predicted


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

    def predict(self, X: Any) -> Any:
        """Predict the targets, at a cost of O(Kd) a row.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n,) or (n, S), as y was
            A lazy Dask array if X is one.
        """
        return self._map(predicted, X)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Predict a range for each target: the prediction ± a quantile of out-of-sample errors.

        The promise is coverage *on average*: of new rows drawn like the training rows, about
        `level` fall inside. It does not hold at each point. The width is the same everywhere, so
        it is too narrow where the noise is high, and far from the training data.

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
        center = self.predict(X)
        half = np.hstack([model.calibration.half_widths(level) for model in self._fitted.models])
        half = half.reshape(self._fitted.target_shape)
        return center - half, center + half

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² = 1 − Σw(y − ŷ)² / Σw(y − ȳ)², averaged over the targets."""
        guess = np.asarray(self.predict(X))
        guess = guess.reshape(len(guess), -1)
        Y, weights, _ = self._targets(guess, y, arrays.sample_weights(sample_weight, guess))
        _check_width(Y, self._fitted.target_shape)
        Y = np.asarray(Y, dtype=np.float64)
        error = np.average((Y - guess) ** 2, axis=0, weights=weights)
        spread = np.average(
            (Y - np.average(Y, axis=0, weights=weights)) ** 2, axis=0, weights=weights
        )
        return float(
            np.mean(np.where(spread > 0, 1 - error / np.where(spread > 0, spread, 1), error == 0))
        )


def _check_width(Y: Any, shape: tuple[int, ...]) -> None:
    if Y.shape[1] != (expected := int(np.prod(shape))):
        raise ValueError(f"y has {Y.shape[1]} targets, but the model was fitted to {expected}.")
