"""`partial_fit`, for the models whose fit is a sum over rows."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._model.batches import extend
from .._progress import showing_progress
from .base import HELD_OUT, Estimator, TableLike
from .classifier import ClassifierMixin
from .regressor import RegressorMixin
from .supervised import Supervised

Self = TypeVar("Self", bound=Supervised)


class _UnlessPrecomputed:
    """Hides a method from models of precomputed input, so that ``hasattr`` tells the truth."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, model: Estimator | None, owner: type) -> Any:
        if model is not None and model._pairwise:
            raise AttributeError(f"{self.method.__name__} needs features, not precomputed input.")
        return self.method.__get__(model, owner)


def _add_batch(
    model: Self, X: TableLike, y: TableLike, sample_weight: TableLike, classes: TableLike = None
) -> Self:
    if not model.__sklearn_is_fitted__():
        return model._fit(model._job(X, y, sample_weight, classes=classes), model._run)
    if model._state.models[0].training.is_compact:
        raise ValueError(
            "A compact model cannot learn further, since it keeps neither training rows nor their "
            "sums. Call partial_fit on the full model, and compact that again."
        )
    data = model._further_rows(X, y, sample_weight, classes)
    state = model._state
    state.drift.check_batch(data, model._target.classes)
    with showing_progress(model.verbose):
        models = tuple(map(extend, state.models, data.by_target(len(state.models))))
    return model._with_models(models, HELD_OUT)


def _set_partial_fit_request(self: Self, **requests: bool | str | None) -> Self:
    """Ask scikit-learn's meta-estimators to route arguments to `partial_fit`."""
    return self._request("partial_fit", requests)


class IncrementalRegressor(RegressorMixin):
    """A regressor that can learn in batches."""

    set_partial_fit_request = _set_partial_fit_request

    @_UnlessPrecomputed
    def partial_fit(
        self: Self, X: TableLike, y: TableLike, sample_weight: TableLike = None
    ) -> Self:
        """Add a batch of rows, at a cost of O(nK² + K³). A bad batch changes nothing.

        The first batch, or an earlier `fit`, fixes the references, the scaling and every other
        ``"auto"`` choice, so make it large and typical. After that the model is the one that a
        single fit to all the rows would give with those settings. But local fits, target
        encodings and trends stay as they were, and the additive model may be updated only
        approximately; `summary` says so. A batch that is unlike the first gets a warning.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, S)
        sample_weight : array-like of shape (n,), optional

        Returns
        -------
        self
        """
        return _add_batch(self, X, y, sample_weight)


class IncrementalClassifier(ClassifierMixin):
    """A classifier that can learn in batches."""

    set_partial_fit_request = _set_partial_fit_request

    @_UnlessPrecomputed
    def partial_fit(
        self: Self,
        X: TableLike,
        y: TableLike,
        classes: TableLike = None,
        sample_weight: TableLike = None,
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
        return _add_batch(self, X, y, sample_weight, classes)
