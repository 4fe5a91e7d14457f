"""What all supervised estimators share. Each supplies only its `Settings`, and how to read y."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._core import limits
from .._core.data import Data, map_rows
from .._core.families import Family, Gaussian, Logistic, Poisson, Scores
from .._core.kernels import Kernel
from .._core.model import Model
from .._core.sample import Sample
from .._fitting.calibration import recalibrated
from .._fitting.fit import Fit, fit
from .._fitting.plan import Settings
from .._fitting.references import ReferenceRule
from .._fitting.typos import without_typos
from .._inputs import arrays, frames, labels, pairwise
from .._inputs.parameters import check_parameters
from .._inputs.schema import Schema
from .._numerics import Array
from .._progress import report, showing_progress
from .._solvers.tuning import Alphas
from .base import Fitted
from .insight import Insight

Self = TypeVar("Self", bound="Supervised")

# A classifier's attributes that new probabilities would make stale.
_FOLLOW_THE_LINK = "loo_predictions_", "loo_proba_", "transduction_"


class Outcome(NamedTuple):
    """What y is like."""

    shape: tuple[int, ...]  # of one row
    classes: Array | None = None

    def family(self, tuned: bool) -> Family:
        """Return the family of such targets. Only a `tuned` classifier gives each class a bias."""
        return Gaussian() if self.classes is None else Logistic(bool(self.shape), tuned)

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


class Supervised(Insight):
    """Fitting and bookkeeping; `Regressor` and `Classifier` give y its meaning."""

    alpha: Any
    scaling: str | None
    alpha_: Any
    scaling_: str | None
    n_references_: int
    references_: Array
    loo_predictions_: Array

    def _settings(self, outcome: Outcome, schema: Schema) -> Settings:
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

    def _fits(self, data: Data, settings: Settings, rng: np.random.Generator) -> list[Fit]:
        """Fit one model, or one for each target."""
        return fit(data, settings, rng)

    def _basic_settings(
        self, outcome: Outcome, schema: Schema, kernel: Kernel | None, gamma: Any, **rest: Any
    ) -> Settings:
        """Translate the parameters that every model reads alike."""
        scaling, auto_gamma = self.scaling, isinstance(gamma, str)
        tuned = isinstance(self.alpha, str)
        if scaling == "auto" and kernel and not (kernel.scalable and auto_gamma):
            scaling = None
        if self._pairwise and scaling is not None:
            raise ValueError(
                f"scaling={scaling!r} needs features, but the input is precomputed. Use None."
            )
        if np.ndim(self.alpha) == 1:
            alphas = Alphas(tuple(map(float, self.alpha)))
        else:
            alphas = Alphas() if tuned else Alphas.given(self.alpha)
        rest |= {"kinds": schema.kinds, "find_gamma": bool(auto_gamma and kernel and kernel.gamma)}
        return Settings(outcome.family(tuned), kernel, alphas, scaling, **rest)

    def fit(self: Self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like of shape (N, d)
            A frame, array, list, sparse matrix, memory map or Dask array. Columns may hold
            numbers, text, dates and gaps.
        y : array-like of shape (N,) or (N, S)
            Targets, or labels. For a classifier, a 2-D y holds a 0 or 1 for each label.
        sample_weight : array-like of shape (N,), optional
            A weight of 2 counts a row twice, and 0 leaves it out.
        groups : array-like of shape (N,), optional
            A label for each row, such as its patient. Every automatic choice, interval and
            probability is then judged on whole groups left out, and so describes new groups.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, groups, self._fits)

    def _fit(
        self: Self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        make_fits: Callable[[Data, Settings, np.random.Generator], list[Fit]],
        classes: Any = None,
    ) -> Self:
        frames.check_aligned(X, y=y, sample_weight=sample_weight, groups=groups)
        X, schema, attributes, rng = self._start_fit(X)
        data, outcome = self._data(X, y, arrays.sample_weights(sample_weight, X), None, classes)
        data = replace(data, groups=labels.groups(groups, len(data)))
        settings = self._settings(outcome, schema)
        if settings.kernel and settings.kernel.precomputed:
            pairwise.check_precomputed(X, settings.kernel.is_distance)
        with showing_progress(self.verbose):
            fits = make_fits(data, settings, rng)

        models = tuple(each.model for each in fits)
        widths = [each.holdout.cases.Y.shape[1] for each in fits]
        alphas = np.repeat([model.expansion.alpha for model in models], widths).tolist()
        basis = models[0].basis
        scalings = {model.basis.features.scaling for model in models}
        one_alpha = len(set(alphas)) == 1 and not settings.alpha_per_target
        attributes |= {
            "alpha_": alphas[0] if one_alpha else np.array(alphas),
            "scaling_": scalings.pop() if len(scalings) == 1 else "learned",
            "references_": basis.points.copy()
            if basis.rows is None
            else schema.restore(basis.rows),
            "n_references_": len(basis.points),
        }
        attributes |= fits[0].details | self._attributes(fits)
        if "n_clusters_" in attributes:
            attributes["cluster_centers_"] = attributes["references_"].copy()
        if outcome.classes is not None:
            attributes["classes_"] = outcome.classes
        if settings.alphas.searched:
            attributes |= _left_out(fits, data, outcome)
        if "unreached_" in attributes:
            attributes["transduction_"] = map_rows(partial(predicted, models, outcome), X)
        histories = tuple(each.history for each in fits if each.history)
        self._adopt(Fitted(attributes, schema, outcome.shape, models, histories))
        if self.verbose:
            report(type(self).__name__, attributes, self.summary().splitlines()[1:])
        return self

    def calibrate(self: Self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Refit only the intervals or probabilities, on rows that the model has not seen.

        Use it when new rows will differ from the training rows as these do: for rows in time
        order, pass the latest. A classifier's `predict` follows its new probabilities, and the
        attributes that came from the old ones are removed. If this fails, the model stays as it
        was. It costs what predicting these rows does.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, S)
        sample_weight : array-like of shape (n,), optional

        Returns
        -------
        self

        Examples
        --------
        >>> from minlearn import MLMRegressor, datasets
        >>> X, y = datasets.make_smoothed_parity(400)
        >>> model = MLMRegressor().fit(X[:200], y[:200]).calibrate(X[200:300], y[200:300])
        >>> low, high = model.predict_interval(X[300:])
        """
        data, old = self._further_rows(X, y, sample_weight), self._fitted
        draw = partial(Sample.draw, at_least=limits.FEWEST_SAMPLED)
        if self._outcome.classes is None and isinstance(self.alpha, str):
            data = without_typos(data, draw(data, np.random.default_rng(0))) or data
        samples = [draw(part, np.random.default_rng(0)) for part in data.by_target(len(old.models))]
        if data.n_classes:
            labels.check_all_present(samples[0].Y.sum(axis=0), old.attributes["classes_"])
        pasts: list[Any] = [history.sample for history in old.histories] or [None] * len(samples)
        models = tuple(map(recalibrated, old.models, samples, pasts))
        histories = (replace(h.including(samples[0].X), recalibrate=False) for h in old.histories)
        stale = () if self._outcome.classes is None else _FOLLOW_THE_LINK
        kept = {name: value for name, value in old.attributes.items() if name not in stale}
        self._adopt(replace(old, attributes=kept, models=models, histories=tuple(histories)))
        return self

    def _further_rows(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Data:
        """Check rows that a fitted model is to learn from, as `fit` checks its own."""
        check_parameters(self.get_params(), self._rules)
        frames.check_aligned(X, y=y, sample_weight=sample_weight)
        X = self._check_query(X)
        return self._data(X, y, arrays.sample_weights(sample_weight, X), self._outcome, classes)[0]

    def __getattr__(self, name: str) -> Any:
        if name in _FOLLOW_THE_LINK[:2] and self.__sklearn_is_fitted__():
            raise AttributeError(
                f"This model has no {name}. Only a fit that searches for alpha and holds out every "
                "row sets it, which a large one does not; partial_fit and calibrate may remove it. "
                "Use scikit-learn's cross_val_predict(model, X, y)."
            )
        return object.__getattribute__(self, name)

    @property
    def _outcome(self) -> Outcome:
        self._check_fitted()
        return Outcome(self._fitted.target_shape, self._fitted.attributes.get("classes_"))

    def _map(self, function: Callable[..., Array], X: Any, *arguments: Any) -> Any:
        """Check X, and apply ``function(models, outcome, *arguments, rows)`` to it in blocks."""
        X, models = self._watched(X), self._fitted.models
        on_rows = partial(function, models, self._outcome, *arguments)
        return map_rows(on_rows, X, models[0].expansion.targets.width)


def _left_out(fits: list[Fit], data: Data, outcome: Outcome) -> dict[str, Array]:
    """Return the ``loo_`` attributes, if the search has left out every row that has weight."""
    if not all(each.holdout.complete and each.held_out.known.all() for each in fits):
        return {}
    estimates = []
    for model, _, holdout, held_out, _, optimism in fits:
        rows, scores = holdout.cases.rows, held_out.at(holdout.cases.place)
        if len(unused := np.setdiff1d(np.arange(len(data)), rows)):
            both = zip(scores, model.scores_in_blocks(data[unused].X), strict=True)
            scores = Scores(*map(np.vstack, both)).at(np.argsort(np.r_[rows, unused]))
        estimates.append(guess := model.family.estimate(scores))
        if isinstance(model.family, Gaussian):  # misses grow by what choices have gained by chance
            stretched = guess[rows] + (optimism - 1) * (guess[rows] - holdout.cases.Y)
            least = guess[rows] / 2 if isinstance(model.family, Poisson) else -np.inf
            guess[rows] = model.family.within(np.maximum(stretched, least))
    found = {"loo_predictions_": outcome.answers(np.hstack(estimates))}
    return found if model.family.regression else found | {"loo_proba_": model.family.mean(scores)}


def predicted(models: tuple[Model, ...], outcome: Outcome, X: Array) -> Array:
    """Return what ``predict`` does for a block of rows."""
    return outcome.answers(np.hstack([model.predict(X) for model in models]))
