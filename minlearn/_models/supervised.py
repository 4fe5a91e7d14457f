"""The fit that all supervised models share. A model supplies only its `Recipe`."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._fitting import Track, pipeline
from .._fitting.data import Table, map_rows
from .._fitting.model import Model
from .._fitting.pipeline import Fit, Recipe
from .._fitting.streaming import History
from .._interface import Array, arrays, pairwise
from .._interface.estimator import Estimator
from .._interface.parameters import unless_auto
from .._interface.progress import Progress
from .._numerics.kernels import Kernel

Self = TypeVar("Self", bound="Supervised")
Fitted = dict[str, Any]


class Supervised(Estimator):
    """Fitting and bookkeeping; `Regressor` and `Classifier` give y its meaning."""

    alpha: Any
    scaling: str | None
    alpha_: Any
    scaling_: str | None
    n_references_: int
    references_: Array
    loo_predictions_: Array
    _models: tuple[Model, ...]  # one, unless each target has its own
    _histories: tuple[History, ...]  # one for each model; none for precomputed input

    def _recipe(self, task: str) -> Recipe:
        """Describe the model to the core."""
        raise NotImplementedError

    def _n_models(self, table: Table, recipe: Recipe) -> int:
        """Return 1, or the number of targets to fit each on its own."""
        return 1

    def _attributes(self, fits: list[Fit]) -> Fitted:
        """Return the fitted attributes that only this model has."""
        raise NotImplementedError

    def _table(self, X: Any, y: Any, weights: Any, fitted: Fitted, classes: Any = None) -> Table:
        """Check y, against what `fitted` knows of it already, and add to `fitted` what is new."""
        raise NotImplementedError

    def _task(self, fitted: Fitted) -> str:
        raise NotImplementedError

    def _answers(self, values: Array, fitted: Fitted) -> Array:
        """Turn the core's (n, S) predictions into values like y's."""
        raise NotImplementedError

    def _basic_recipe(self, task: str, kernel: Kernel, gamma: Any = "auto", **rest: Any) -> Recipe:
        """Fill in the parts of a recipe that every model reads alike."""
        find_gamma = kernel.has_width and isinstance(gamma, str)
        own_geometry = kernel.precomputed or callable(kernel.name) or kernel.name == "cosine"
        scaling = self.scaling
        if scaling == "auto" and (own_geometry or not isinstance(gamma, str)):
            scaling = None
        if kernel.precomputed and scaling is not None:
            raise ValueError(
                f"scaling={scaling!r} needs features, but the input is precomputed. Use None."
            )
        if np.ndim(self.alpha) == 1:
            alpha: Any = [float(value) for value in self.alpha]
        else:
            alpha = unless_auto(self.alpha, float)
        if np.ndim(rest["references"]) == 1:
            rest["references"] = np.asarray(rest["references"], dtype=np.intp)
        return Recipe(task, kernel, alpha, scaling, find_gamma=find_gamma, **rest)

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
        return self._fit(X, y, sample_weight, pipeline.fit)

    def _fit(
        self: Self,
        X: Any,
        y: Any,
        sample_weight: Any,
        solve: Callable[[Table, Recipe, np.random.Generator, Track], Fit],
        classes: Any = None,
    ) -> Self:
        X, fitted, rng = self._start_fit(X)
        table = self._table(X, y, arrays.sample_weights(sample_weight, X), fitted, classes)
        recipe, progress = self._recipe(self._task(fitted)), Progress(self.verbose)
        if recipe.kernel.precomputed:
            pairwise.check_precomputed(X, recipe.kernel.is_distance)
        parts = table.by_target(self._n_models(table, recipe))
        # The same random numbers give every part the same references.
        generators = [*(copy.deepcopy(rng) for _ in parts[1:]), rng]
        fits = [solve(t, recipe, g, progress.track) for t, g in zip(parts, generators, strict=True)]
        models = tuple(fit.model for fit in fits)
        alphas, kinds = [m.alpha for m in models], [m.basis.scaler.kind for m in models]
        fitted |= {
            "_models": models,
            "_histories": tuple(fit.history for fit in fits if fit.history),
            "alpha_": alphas[0] if len(set(alphas)) == 1 else np.array(alphas),
            "scaling_": kinds[0] if len(set(kinds)) == 1 else "learned",
            "references_": np.array(fits[0].references),
            "n_references_": len(fits[0].references),
        }
        fitted |= self._attributes(fits) | (fits[0].extras or {})
        for name, field in (("loo_predictions_", "loo"), ("transduction_", "transduction")):
            if all(getattr(fit, field) is not None for fit in fits):
                fitted[name] = self._answers(np.hstack([getattr(f, field) for f in fits]), fitted)
        progress.report(type(self).__name__, fitted)
        self._adopt(fitted)
        return self

    def _map(self, function: Callable[[Array], Array], X: Any) -> Any:
        """Check X, and apply a function to its rows in blocks."""
        X = self._check_query(X)
        model = self._models[0]
        if model.basis.kernel.name == "precomputed_distance" and isinstance(X, np.ndarray):
            pairwise.check_distances(X, "X")
        return map_rows(function, X, model.coder.width)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the model's mean squared slope, per standard deviation.

        The shares sum to 1. They are computed when asked for, on a few hundred training rows.
        """
        self._check_fitted()
        if not self._histories:
            raise AttributeError("feature_importances_ needs features, not precomputed input.")
        pairs = zip(self._models, self._histories, strict=True)
        return np.mean([model.importances(past.sample) for model, past in pairs], axis=0)
