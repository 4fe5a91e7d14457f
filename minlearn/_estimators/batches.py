"""`partial_fit`, for the models whose fit is a sum over rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from .._core.data import Data
from .._core.features import NUMBER
from .._core.sample import differs
from .._fitting.streaming import extend
from .._progress import showing_progress
from .._warnings import warn
from .base import Fitted
from .classifier import Classifier
from .regressor import Regressor
from .supervised import Supervised

Self = TypeVar("Self", bound="_Streaming")

_UNLIKE = 0.25  # of a batch's rows; a shuffled stream brings far fewer that are new in kind


class _UnlessPrecomputed:
    """Hides a method from models of precomputed input, so that ``hasattr`` tells the truth."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, model: Any, owner: type) -> Any:
        if model is not None and model._pairwise:
            raise AttributeError(f"{self.method.__name__} needs features, not precomputed input.")
        return self.method.__get__(model, owner)


def _warn_if_unlike(fitted: Fitted, data: Data) -> None:
    """Warn of what a batch holds that the model, as the first batch fixed it, cannot learn."""
    past, features = fitted.histories[0].sample, fitted.models[0].basis.features
    X, Y, _ = data[:: len(data) // 2000 + 1].read()
    used = np.isin(np.arange(X.shape[1]), features.source[features.gain != 0])
    constant = ~differs(past.X, past.X[0]).any(axis=0) & (past.whole | ~used)
    numbers = features[np.flatnonzero(features.kind == NUMBER)]  # the others' bounds are no range
    V, outside = X[:, numbers.source], np.zeros(X.shape[1])
    outside[numbers.source] = np.mean((numbers.low > V) | (numbers.high < V), axis=0)
    new_levels = (fitted.schema.kinds == "category") & (np.mean(X == -1, axis=0) > _UNLIKE)
    causes = {
        "was constant in the first batch": constant & differs(X, past.X[0]).any(axis=0),
        "now lies beyond its range in the first batch": outside > _UNLIKE,
        "now has levels that the first batch lacked": new_levels,
    }
    label = fitted.schema.label
    found = [f"X's {label(int(at.argmax()))} {cause}" for cause, at in causes.items() if at.any()]
    if data.n_classes and np.any(new := ~past.Y.any(axis=0) & (Y.mean(axis=0) > _UNLIKE)):
        name = fitted.attributes["classes_"][new].tolist()[0]
        found.append(f"The class {name!r} was not in the first batch")
    if found:
        warn(
            f"{'. '.join(found)}. The first batch fixed the references and the scaling, so the "
            "model cannot learn this well. Start again from a large, shuffled batch, or use fit."
        )


class _Streaming(Supervised):
    def _add_batch(self: Self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, sample_weight, None, self._fits, classes)
        data, old = self._further_rows(X, y, sample_weight, classes), self._fitted
        _warn_if_unlike(old, data)
        parts = zip(old.models, old.histories, data.by_target(len(old.models)), strict=True)
        with showing_progress(self.verbose):
            models, histories = zip(*(extend(*each) for each in parts), strict=True)
        kept = {name: v for name, v in old.attributes.items() if not name.startswith("loo_")}
        self._adopt(replace(old, attributes=kept, models=models, histories=histories))
        return self

    def set_partial_fit_request(self: Self, **requests: bool | str | None) -> Self:
        """Ask scikit-learn's meta-estimators to route arguments to `partial_fit`."""
        return self._request("partial_fit", requests)


class StreamingRegressor(Regressor, _Streaming):
    """A regressor that can learn in batches."""

    @_UnlessPrecomputed
    def partial_fit(self: Self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch of rows, at a cost of O(nK² + K³). A bad batch changes nothing.

        The first batch, or an earlier `fit`, fixes the references, the scaling and every other
        ``"auto"`` choice, so make it large and typical. After that the model is the one that a
        single fit to all the rows would give with those settings. But local fits and the means
        of levels stay as they were, and past a few thousand rows the effects are updated only
        approximately. A batch that is unlike the first gets a warning.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, S)
        sample_weight : array-like of shape (n,), optional

        Returns
        -------
        self
        """
        return self._add_batch(X, y, sample_weight)


class StreamingClassifier(Classifier, _Streaming):
    """A classifier that can learn in batches."""

    @_UnlessPrecomputed
    def partial_fit(
        self: Self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add a batch of rows, as the regressors' `partial_fit` does.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, C)
        classes : array-like of shape (C,), optional
            Every label; needed at the first call if that batch lacks some.
        sample_weight : array-like of shape (n,), optional

        Returns
        -------
        self
        """
        if getattr(self, "class_weight", None) == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all the rows at once. For partial_fit, pass a dict."
            )
        return self._add_batch(X, y, sample_weight, classes)
