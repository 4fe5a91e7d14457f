"""What all supervised estimators share. Each supplies its `Settings`, and how to read y."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._auto.constraints import Constraints
from .._auto.pipeline import fit_automatic, needs_additive
from .._auto.time.columns import find_time
from .._data import arrays, frames, labels, limits, pairwise
from .._data.data import Data, map_rows
from .._data.lazy import AnyArray
from .._data.parameters import AUTO, COUNT, check_parameters, unless_auto
from .._data.sample import Sample
from .._data.spelling import Spelling
from .._kernel.pipeline import FitResult, fit_kernel
from .._kernel.references import ReferenceRule
from .._kernel.settings import LEFT_TO_US, Settings
from .._kernel.tuning import Alphas
from .._model.basis import Kernel
from .._model.calibration import calibrate_on, check_unseen
from .._model.links import Identity, Link
from .._model.model import Model
from .._model.probabilities import Softmax
from .._numerics import Array
from .._progress import report, showing_progress
from .base import FOLLOW_THE_LINK, HELD_OUT, FittedState, TableLike
from .compacting import compacted
from .inspection import InspectionMixin

Self = TypeVar("Self", bound="Supervised")
Alpha: TypeAlias = Any  # "auto", a number, or any sequence of numbers
Attributes = dict[str, Any]


class TargetSpec(NamedTuple):
    """What y is like."""

    shape: tuple[int, ...]  # of one row
    classes: Array | None = None
    spellings: dict[int, Spelling] | None = None  # of a regressor's targets that were text
    weights: Array | None = None  # of the classes, at fit

    @property
    def is_one_hot(self) -> bool:
        """Whether each row has one class of several."""
        return self.classes is not None and not self.shape

    def answers(self, values: Array) -> Array:
        """Turn the models' (n, S) predictions into values like y's."""
        if self.classes is None:
            return values.reshape(len(values), *self.shape)
        return (values > 0.5).astype(int) if self.shape else self.classes[values.argmax(axis=1)]


class Job(NamedTuple):
    """One call of ``fit``, with its input checked."""

    data: Data
    target: TargetSpec
    state: FittedState  # so far, only what X has shown
    rng: np.random.Generator


def reference_rule(n_references: str | float, references: TableLike) -> ReferenceRule:
    """Translate the two parameters of those names."""
    if not isinstance(references, str):
        return ReferenceRule("given", "count", rows=tuple(map(int, references)))
    if isinstance(n_references, str):
        return ReferenceRule(references, n_references, limits.MOST_REFERENCES)
    size = "count" if isinstance(n_references, Integral) else "share"
    return ReferenceRule(references, size, float(n_references))


def fit_model(
    data: Data, settings: Settings, rng: np.random.Generator,
    constraints: Constraints | None = None, loss: str = "squared_error",
) -> FitResult:  # fmt: skip
    """Take the papers' pipeline, unless the scaling is left to us or an additive model is due."""
    if not (settings.is_automatic or needs_additive(constraints, loss)):
        return fit_kernel(data, settings, rng)
    return fit_automatic(data, settings, rng, constraints, loss)


class Supervised(InspectionMixin):
    """Fitting and bookkeeping; `RegressorMixin` and `ClassifierMixin` give y its meaning."""

    _row_attributes: tuple[str, ...] = ("references_",)
    _semi_supervised = False
    alpha: Alpha
    scaling: str | None
    alpha_: float | Array
    scaling_: str | None
    n_references_: int
    references_: Array
    loo_predictions_: Array

    def _data(
        self, X: AnyArray, y: TableLike, weights: AnyArray, known: TargetSpec | None,
        classes: TableLike = None,
    ) -> tuple[Data, TargetSpec]:  # fmt: skip
        """Check y, against what an earlier fit has made `known` of it."""
        raise NotImplementedError

    def _run(self, job: Job) -> tuple[list[FitResult], Attributes]:
        """Fit one model, or one for each target. Return the attributes that only this class has."""
        raise NotImplementedError

    def _settings(self, job: Job, kernel: Kernel | None, gamma: object, **rest: Any) -> Settings:
        """Translate the parameters that every model reads alike."""
        scaling = self.scaling
        auto_gamma = isinstance(gamma, str)
        if scaling == "auto" and kernel and not (kernel.scalable and auto_gamma):
            scaling = None
        if kernel and kernel.precomputed:
            if scaling is not None:
                raise ValueError(
                    f"scaling={scaling!r} needs features, but the input is precomputed. Use None."
                )
            pairwise.check_precomputed(job.data.X, kernel.is_distance)
        tuned = isinstance(self.alpha, str)
        if np.ndim(self.alpha) == 1:
            alphas = Alphas(tuple(map(float, self.alpha)))
        else:
            alphas = Alphas() if tuned else Alphas.given(self.alpha)
        target = job.target
        link: Link = Identity()
        if target.classes is not None:
            link = Softmax(bool(target.shape), tuned, log_odds=tuned, class_weights=target.weights)
        find_gamma = bool(auto_gamma and kernel and kernel.gamma)
        kinds = job.state.schema.kinds
        settings = Settings(
            link, kernel, alphas, scaling, kinds=kinds, find_gamma=find_gamma, **rest
        )
        return self._with_time(job, settings) if link.is_regression else settings

    def _with_time(self, job: Job, settings: Settings) -> Settings:
        """Find the time column. A trend needs a model that goes flat beyond the data."""
        asked = getattr(self, "time_feature", "auto")
        kernel = settings.kernel
        goes_flat = settings.is_automatic and (kernel is None or kernel.norm is not None)
        if asked not in ("auto", None) and not goes_flat:
            raise ValueError(
                "time_feature needs scaling='auto' or 'learned', and a kernel that depends on "
                "distance, with gamma='auto'. Leave those at their defaults, or pass None."
            )
        schema = job.state.schema
        is_wanted = goes_flat and (asked != "auto" or not settings.alphas.values)
        column = find_time(asked, schema, job.data) if is_wanted else None
        if hasattr(self, "time_feature"):
            is_named = column is not None and "feature_names_in_" in job.state.attributes
            job.state.attributes["time_feature_"] = (
                schema.names[column or 0] if is_named else column
            )
        is_time = (np.arange(len(schema.kinds)) == column) & (schema.kinds == "number")
        return replace(settings, time=column, kinds=np.where(is_time, "time", schema.kinds))

    def fit(
        self: Self,
        X: TableLike,
        y: TableLike,
        sample_weight: TableLike = None,
        *,
        groups: TableLike = None,
    ) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like of shape (N, d)
            A frame, array, list, sparse matrix, memory map or Dask array. Columns may hold
            numbers, text, dates and missing values.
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
        return self._fit(self._job(X, y, sample_weight, groups), self._run)

    def _job(
        self, X: TableLike, y: TableLike, sample_weight: TableLike, groups: TableLike = None,
        classes: TableLike = None,
    ) -> Job:  # fmt: skip
        frames.check_aligned(X, y=y, sample_weight=sample_weight, groups=groups)
        table = frames.as_table(X)
        counted = None if self._semi_supervised else sample_weight  # a graph takes every row
        X, schema, attributes, rng = self._start_fit(table, counted)
        data, target = self._data(X, y, arrays.sample_weights(sample_weight, X), None, classes)
        data = replace(data, groups=labels.groups(groups, len(data)))
        if target.classes is not None:
            attributes["classes_"] = target.classes
        if schema.texts and isinstance(self.alpha, str) and self.scaling in LEFT_TO_US:
            schema, data = schema.with_word_scores(table, data)
        state = FittedState(
            attributes, schema, target.shape, target_spellings=target.spellings or {}
        )
        return Job(data, target, state, rng)

    def _fit(
        self: Self, job: Job, run: Callable[[Job], tuple[list[FitResult], Attributes]]
    ) -> Self:
        with showing_progress(self.verbose):
            fits, own = run(job)
        alphas = np.hstack([np.resize(fit.kernel.alphas, fit.sample.Y.shape[1]) for fit in fits])
        scalings = {fit.model.basis.features.scaling for fit in fits}
        basis = fits[0].kernel.problem.basis
        attributes = job.state.attributes | fits[0].kernel.attributes
        attributes |= {
            "alpha_": alphas if np.ptp(alphas) else float(alphas[0]),
            "scaling_": scalings.pop() if len(scalings) == 1 else "learned",
            "n_references_": len(basis.points),
        }
        is_searched = np.ndim(self.alpha) or isinstance(self.alpha, str)
        if is_searched:
            attributes |= _out_of_fold(fits, job.target, job.data)
        state = replace(job.state, attributes=attributes | own, models=tuple(f.model for f in fits))
        if is_searched and all(fit.for_every_row for fit in fits):
            state = replace(state, refits=tuple(fit.for_every_row for fit in fits))
        if basis.rows is None:
            state.attributes["references_"] = basis.points.copy()
        else:
            state = replace(state, shown=self._row_attributes, rows=basis.rows)
        self._adopt(state)
        if self.verbose:
            report(type(self).__name__, state.attributes, self.summary().splitlines()[1:])
        return self

    def calibrate(self: Self, X: TableLike, y: TableLike, sample_weight: TableLike = None) -> Self:
        """Refit only the intervals or probabilities, on rows that the model has not seen.

        Use it when new rows will differ from the training rows as these do: for a classifier
        of rows in time order, pass the latest. A classifier's `predict` follows its new
        probabilities, and the attributes that came from the old ones are removed. If this fails,
        the model stays as it was. It costs what predicting these rows does.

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
        data = self._further_rows(X, y, sample_weight)
        models = self._state.models
        classes = self._target.classes

        def draw(rows: Data) -> Sample:
            return Sample.draw(rows, np.random.default_rng(0), limits.FEWEST_SAMPLED)

        samples = list(map(draw, data.by_target(len(models))))
        if classes is not None and data.n_classes:
            labels.check_all_present(samples[0].Y.sum(axis=0), classes)
        check_unseen(models[0], samples[0])
        stale = () if classes is None else FOLLOW_THE_LINK
        return self._with_models(tuple(map(calibrate_on, models, samples)), stale)

    def compact(self: Self, n_references: str | int = "auto") -> Self:
        """Return a new estimator that holds no training row and no target.

        Its distances are to centres, each of five rows or more, and are fitted to this model's
        answers. Levels and words that fewer than five rows have are left out. It predicts, with
        intervals or sets of its own, and explains; but it has no `kneighbors` or `partial_fit`.
        With K centres it costs O(K³), which by default is usually less than the fit did. It loses
        little on noisy data, and much on many rows without noise. It is not differential privacy.

        Parameters
        ----------
        n_references : "auto" or int, default="auto"
            The most centres. ``"auto"`` is as many as this model has references, up to √(50N) for
            N training rows, and never over 1,000.

        Returns
        -------
        estimator

        Examples
        --------
        >>> from minlearn import MLMRegressor, datasets
        >>> X, y = datasets.make_smoothed_parity(600)
        >>> small = MLMRegressor().fit(X[:400], y[:400]).compact()
        >>> small.n_references_, small.score(X[400:], y[400:]) > 0.9
        (80, True)
        """
        check_parameters({"n_references": n_references}, {"n_references": AUTO | COUNT})
        state = self._with_columns("compact")
        if callable(getattr(self, "kernel", None)):
            raise ValueError("compact needs a named kernel, since a callable may hold anything.")
        small = type(self)(**copy.deepcopy(self.get_params()))
        state = compacted(state, unless_auto(n_references, int), self._target.is_one_hot)
        small._adopt(replace(state, shown=self._row_attributes))
        return small

    def _with_models(self: Self, models: tuple[Model, ...], stale: tuple[str, ...]) -> Self:
        kept = {name: value for name, value in self._state.attributes.items() if name not in stale}
        refits = () if stale else self._state.refits
        self._adopt(replace(self._state, attributes=kept, models=models, refits=refits))
        return self

    def _further_rows(
        self, X: TableLike, y: TableLike, sample_weight: TableLike, classes: TableLike = None
    ) -> Data:
        """Check rows that a fitted model is to learn from, as `fit` checks its own."""
        check_parameters(self.get_params(), self._rules)
        frames.check_aligned(X, y=y, sample_weight=sample_weight)
        X = self._check_query(X)
        return self._data(X, y, arrays.sample_weights(sample_weight, X), self._target, classes)[0]

    def __getattr__(self, name: str) -> Any:
        if name not in HELD_OUT or not self.__sklearn_is_fitted__():
            return object.__getattribute__(self, name)
        state = self._state
        if state.refits and (name == "loo_predictions_" or self._target.classes is not None):
            fits = [copy.deepcopy(refit)() for refit in state.refits]
            found = _out_of_fold(fits, self._target, state.refits[0].args[0])
            self._adopt(replace(state, attributes=state.attributes | found, refits=()))
            return getattr(self, name)
        raise AttributeError(
            f"This model has no {name}. Only a fit that searches for alpha and holds out every "
            "row sets it, which a large one does not; partial_fit and calibrate may remove it. "
            "Use scikit-learn's cross_val_predict(model, X, y)."
        )

    @property
    def _target(self) -> TargetSpec:
        state = self._state
        classes = state.attributes.get("classes_")
        return TargetSpec(state.target_shape, classes, state.target_spellings)

    def _map(self, function: Callable[..., Array], X: TableLike, *arguments: object) -> AnyArray:
        """Check X, and apply ``function(models, target, *arguments, rows)`` to it in blocks."""
        X = self._check_for_drift(X)
        models = self._state.models
        return map_rows(partial(function, models, self._target, *arguments), X, models[0].n_scores)


def _out_of_fold(fits: list[FitResult], target: TargetSpec, data: Data) -> Attributes:
    """Return the ``loo_`` attributes, if the search has left out every row that has weight."""
    if not all(fit.sample.is_full_data and np.isfinite(fit.oof).all() for fit in fits):
        return {}
    estimates = []
    for model, _, sample, oof, _ in fits:
        link = model.link
        scores = np.empty((len(data), oof.shape[1]))
        scores[sample.rows] = oof
        unused = np.delete(np.arange(len(scores)), sample.rows)
        if len(unused):
            scores[unused] = map_rows(model.scores, data[unused].X, 512)
        estimates.append(link.estimate(scores))
    found = {"loo_predictions_": target.answers(np.hstack(estimates))}
    return found if link.is_regression else found | {"loo_proba_": link.mean(scores)}


def predicted(models: tuple[Model, ...], target: TargetSpec, X: Array) -> Array:
    """Return what ``predict`` does for a block of rows."""
    return target.answers(np.hstack([model.predict(X) for model in models]))
