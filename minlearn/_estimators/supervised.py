"""What all supervised estimators share. Each supplies only its `Settings`, and how to read y."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._core import Track, limits
from .._core.data import Data, map_rows
from .._core.importances import importances
from .._core.kernels import Kernel
from .._core.model import Model
from .._fitting.fit import Fit, fit
from .._fitting.references import ReferenceRule
from .._fitting.settings import Settings
from .._inputs import arrays, pairwise
from .._numerics import Array
from .._solvers.tuning import Alphas
from .base import Estimator, Fitted
from .progress import Progress

Self = TypeVar("Self", bound="Supervised")


class Outcome(NamedTuple):
    """What y is like."""

    shape: tuple[int, ...]  # of one row
    classes: Array | None = None

    @property
    def task(self) -> str:
        """The kind of problem, in the words of `Settings`."""
        if self.classes is None:
            return "regression"
        return "multilabel" if self.shape else "classification"

    def answers(self, values: Array) -> Array:
        """Turn the core's (n, S) predictions into values like y's."""
        if self.classes is None:
            return values.reshape(len(values), *self.shape)
        return (values > 0.5).astype(int) if self.shape else self.classes[values.argmax(axis=1)]


def reference_rule(n_references: Any, references: Any) -> ReferenceRule:
    """Translate the two parameters of those names."""
    if not isinstance(references, str):
        return ReferenceRule("given", "count", rows=tuple(map(int, references)))
    if isinstance(n_references, str):
        return ReferenceRule(references, n_references, limits.MOST_REFERENCES)
    size = "count" if isinstance(n_references, Integral) else "share"
    return ReferenceRule(references, size, float(n_references))


class Supervised(Estimator):
    """Fitting and bookkeeping; `Regressor` and `Classifier` give y its meaning."""

    alpha: Any
    scaling: str | None
    alpha_: Any
    scaling_: str | None
    n_references_: int
    references_: Array
    loo_predictions_: Array

    def _settings(self, task: str) -> Settings:
        """Describe the model to the core."""
        raise NotImplementedError

    def _data(
        self, X: Any, y: Any, weights: Any, known: Outcome | None, classes: Any = None
    ) -> tuple[Data, Outcome]:
        """Check y, against what an earlier fit has made `known` of it."""
        raise NotImplementedError

    def _attributes(self, fits: list[Fit]) -> dict[str, Any]:
        """Return the fitted attributes that only this model has."""
        raise NotImplementedError

    def _fits(
        self, data: Data, settings: Settings, rng: np.random.Generator, track: Track
    ) -> list[Fit]:
        """Fit one model, or one for each target."""
        return [fit(data, settings, rng, track)]

    def _basic_settings(self, task: str, kernel: Kernel, gamma: Any, **rest: Any) -> Settings:
        """Translate the parameters that every model reads alike."""
        scaling, auto_gamma = self.scaling, isinstance(gamma, str)
        if scaling == "auto" and not (kernel.scalable and auto_gamma):
            scaling = None
        if kernel.precomputed and scaling is not None:
            raise ValueError(
                f"scaling={scaling!r} needs features, but the input is precomputed. Use None."
            )
        if np.ndim(self.alpha) == 1:
            alphas = Alphas(tuple(map(float, self.alpha)))
        else:
            alphas = Alphas() if isinstance(self.alpha, str) else Alphas.given(self.alpha)
        find_gamma = auto_gamma and kernel.gamma is not None
        return Settings(task, kernel, alphas, scaling, find_gamma=find_gamma, **rest)

    def fit(self: Self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like of shape (N, d)
            An array, list, frame, sparse matrix, memory map or Dask array.
        y : array-like of shape (N,) or (N, S)
            Targets, or labels. For a classifier, a 2-D y holds a 0 or 1 for each label.
        sample_weight : array-like of shape (N,), optional
            A weight of 2 counts a row twice, and 0 leaves it out.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, self._fits)

    def _fit(
        self: Self,
        X: Any,
        y: Any,
        sample_weight: Any,
        make_fits: Callable[[Data, Settings, np.random.Generator, Track], list[Fit]],
        classes: Any = None,
    ) -> Self:
        X, attributes, rng = self._start_fit(X)
        data, outcome = self._data(X, y, arrays.sample_weights(sample_weight, X), None, classes)
        settings, progress = self._settings(outcome.task), Progress(self.verbose)
        if settings.kernel.precomputed:
            pairwise.check_precomputed(X, settings.kernel.is_distance)
        fits = make_fits(data, settings, rng, progress.track)

        models = tuple(each.model for each in fits)
        alphas, scalings = [m.alpha for m in models], {m.basis.features.scaling for m in models}
        attributes |= {
            "alpha_": alphas[0] if len(set(alphas)) == 1 else np.array(alphas),
            "scaling_": scalings.pop() if len(scalings) == 1 else "learned",
            "references_": np.array(fits[0].references),
            "n_references_": len(fits[0].references),
        }
        attributes |= fits[0].details | self._attributes(fits)
        if outcome.classes is not None:
            attributes["classes_"] = outcome.classes
        if len(loo := [each.loo for each in fits if each.loo is not None]) == len(fits):
            attributes["loo_predictions_"] = outcome.answers(np.hstack(loo))
        if "unreached_" in attributes:
            attributes["transduction_"] = outcome.answers(map_rows(models[0].predict, X))
        progress.report(type(self).__name__, attributes)
        histories = tuple(each.history for each in fits if each.history)
        self._adopt(Fitted(attributes, outcome.shape, models, histories))
        return self

    @property
    def _outcome(self) -> Outcome:
        self._check_fitted()
        return Outcome(self._fitted.target_shape, self._fitted.attributes.get("classes_"))

    def _map(self, function: Callable[..., Array], X: Any, *arguments: Any) -> Any:
        """Check X, and apply ``function(models, outcome, *arguments, rows)`` to it in blocks."""
        X, models = self._check_query(X), self._fitted.models
        kernel = models[0].basis.kernel
        if kernel.precomputed and kernel.is_distance and isinstance(X, np.ndarray):
            pairwise.check_distances(X, "X")
        on_rows = partial(function, models, self._outcome, *arguments)
        return map_rows(on_rows, X, models[0].targets.width)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the model's mean squared slope, per standard deviation.

        The shares sum to 1. They are computed when asked for, on a few hundred training rows.
        """
        self._check_fitted()
        if not self._fitted.histories:
            raise AttributeError("feature_importances_ needs features, not precomputed input.")
        pairs = zip(self._fitted.models, self._fitted.histories, strict=True)
        return np.mean([importances(model, past.sample) for model, past in pairs], axis=0)


def predicted(models: tuple[Model, ...], outcome: Outcome, X: Array) -> Array:
    """Return what ``predict`` does for a block of rows."""
    return outcome.answers(np.hstack([model.predict(X) for model in models]))
