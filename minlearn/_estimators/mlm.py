"""The Minimal Learning Machine (Souza Junior and others, 2013)."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from .._auto.constraints import Constraints
from .._auto.pipeline import needs_additive
from .._data.data import Data
from .._data.lazy import AnyArray
from .._data.parameters import RULES, Rule, one_of
from .._kernel.kernels import for_metric
from .._kernel.multilateration import OutputRule, estimated_distances
from .._kernel.pipeline import FitResult
from .._kernel.semi_supervised import Pipeline
from .._kernel.settings import LEFT_TO_US, Settings
from .._kernel.targets import mean_attributes
from .._model.model import Model
from .._numerics import Array
from .base import Seed, TableLike
from .batches import IncrementalClassifier, IncrementalRegressor
from .classifier import ClassWeight
from .docstrings import documented
from .supervised import Alpha, Attributes, Job, Supervised, TargetSpec, fit_model, reference_rule

_MOST_METRICS = 8  # more targets share them, since each costs a fit

_documented = documented(
    mlm="""
    n_references : "auto", "cv", int or float, default="auto"
        K. ``"auto"`` takes all the distinct rows up to 2,400, and past that 350 or more, with local
        fits to what those leave; with an explicit distance, `references` or `alpha`, it takes up
        to 4,000 and no local fits. A float is a share of the rows, so 1.0 is the exact model.
        ``"cv"`` is the paper's 10-fold search from 5% to 100%.
    {references}
    output_references : "auto", "paired" or int, default="auto"
        The targets t. ``"paired"`` takes the reference rows' own, as in the paper. An int spreads
        so many over the targets. ``"auto"`` gives each target the two ends of its range, which
        makes the prediction its mean; with an explicit `alpha` or `solver`, or ``"cv"``, up to
        two dozen of its own. Unless they are paired, classes have one code each.
    alpha : "auto", float or list of float, default="auto"
        0 is the paper's Eq. 3. A positive value fits a smoothing spline, with an intercept.
        ``"auto"`` searches by exact leave-one-out, and a list limits that search to its values.
    solver : {"auto", "lm", "linear", "nearest"}, default="auto"
        How distances become a target: the global minimum of Eq. 6, the linearised equations, or
        the nearest output reference. With `alpha` and `output_references` at ``"auto"`` too,
        ``"auto"`` fits y itself and solves nothing. Otherwise it is ``"nearest"`` for classes,
        ``"linear"`` for several targets that share output references, and else ``"lm"``.
    metric : str, default="auto"
        The distance between inputs. ``"auto"`` learns one from the targets, a weighted sum of
        smooth, rough, tree-like, additive and linear terms; with `scaling` None or ``"standard"``
        it is Euclidean. The others are ``"euclidean"``, ``"manhattan"``, ``"chebyshev"``,
        ``"cosine"``, and ``"precomputed"``, where X is (N, N) at fit and (n, N) later.
    {common}
    monotonic_cst : list, dict or None, default=None
        For each column, 1 if the prediction may never fall as it rises, −1 if it may never rise,
        and 0 for no rule; or a dict of those by name. It holds for every input. For one target,
        or for the probability of the second of two classes.
    interaction_cst : {None, "no_interactions", "pairwise"}, default=None
        Makes the model a sum of tables, on the link's scale: one for each column, and with
        ``"pairwise"`` some for pairs of columns. `effect` gives each column's.""",
    mlm_attributes="""
    output_references_ : ndarray of shape (M, S)
        The targets t, or the classes' one-hot codes.
    solver_ : str
        The solver that was used; ``"mean"`` where y itself was fitted, as it is by default.
    cv_results_ : dict of ndarray of shape (20,)
        After ``"cv"``: ``share``, ``n_references``, and the paper's ``amse`` (of δ) and ``mse``.
    {attributes}""",
)


def _distances(models: tuple[Model, ...], target: TargetSpec, ends: Array, X: Array) -> Array:
    estimates = [D for model in models if (D := estimated_distances(model, X)) is not None]
    if estimates:
        return np.hstack(estimates)
    predictions = np.hstack([model.predict(X) for model in models])
    if target.is_one_hot:  # the distance to a code falls by √2 as its probability goes to 1
        return np.sqrt(2) * (1 - predictions)
    return np.abs(predictions[:, :, None] - ends.T).reshape(len(X), -1)


@dataclass(eq=False, repr=False)
class _MLM(Supervised):
    n_references: str | int | float = "auto"
    _: KW_ONLY
    references: TableLike = "auto"
    output_references: str | int = "auto"
    alpha: Alpha = "auto"
    solver: str = "auto"
    metric: str = "auto"
    scaling: str | None = "auto"
    categorical_features: TableLike = "auto"
    random_state: Seed = 0
    verbose: bool = False
    monotonic_cst: Mapping[str | int, int] | Sequence[int] | None = None
    interaction_cst: str | None = None

    _rules: ClassVar[dict[str, Rule]] = {"n_references": one_of("cv") | RULES["n_references"]}

    @property
    def _pairwise(self) -> bool:
        return isinstance(self.metric, str) and self.metric == "precomputed"

    def _run(self, job: Job) -> tuple[list[FitResult], Attributes]:
        settings = self._mlm_settings(job)
        fit = self._pipeline(job, settings)
        # Targets can want different metrics. The same random numbers give them all the same
        # references, unless it is the metric that chooses those.
        rule = settings.references
        learns = settings.link.is_regression and settings.is_automatic
        by_metric = rule.size == "cv" or rule.method in ("maximin", "kmeans")
        apart = learns and self.output_references == "auto" and not by_metric
        parts = job.data.by_target(min(job.data.y.shape[1], _MOST_METRICS) if apart else 1)
        generators = [*(copy.deepcopy(job.rng) for _ in parts[1:]), job.rng]
        fits = [fit(part, settings, rng) for part, rng in zip(parts, generators, strict=True)]

        if "solver_" in fits[0].kernel.attributes:
            anchors = [each.kernel.attributes["output_references_"] for each in fits]
            return fits, {"output_references_": np.hstack(anchors)}
        return fits, mean_attributes([each.sample.Y for each in fits], job.target.is_one_hot)

    def _mlm_settings(self, job: Job) -> Settings:
        asked = self.output_references
        method, count = (asked, 0) if isinstance(asked, str) else ("spread", int(asked))
        rule = reference_rule(self.n_references, self.references)
        tuned = isinstance(self.alpha, str)
        # Multilaterating expected distances would not give the mean, so it is done only if asked.
        fits_the_mean = tuned and method == self.solver == "auto" and rule.size != "cv"
        outputs = OutputRule(method, count, self.solver, job.target.is_one_hot)
        learned = self.metric == "auto" and self.scaling in LEFT_TO_US
        return self._settings(
            job,
            None if learned else for_metric(self.metric.replace("auto", "euclidean")),
            "auto",
            references=rule,
            is_mlm=True,
            outputs=None if fits_the_mean else outputs,
            intercept=tuned or bool(np.any(self.alpha)),
        )

    def _pipeline(self, job: Job, settings: Settings) -> Pipeline:
        """Check the rules and the loss, and bind them to the fit."""
        constraints = Constraints.of(
            self.monotonic_cst, self.interaction_cst, job.state.schema, job.target.classes
        )
        n_outputs = job.data.n_classes - 1 if job.target.is_one_hot else job.data.y.shape[1]
        loss = self.get_params().get("loss", "squared_error")
        if loss == "auto" and n_outputs > 1:
            loss = "squared_error"
        if self._pairwise and needs_additive(constraints, loss):
            raise ValueError(
                "monotonic_cst, interaction_cst and loss='poisson' need X's columns, but the "
                "input is precomputed. Pass the features, or leave those parameters out."
            )
        constraints.check(settings, n_outputs)
        return partial(fit_model, constraints=constraints, loss=loss)

    def predict_distances(self, X: TableLike) -> AnyArray:
        """Estimate the distances from each row's target to the output references (Eq. 4).

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n, M)
            Estimates, so some may be negative. Several targets that share references are
            measured in standard deviations unless ``scaling=None``. When each has its own, the
            shape is (n, S × M): the first target's M columns, then the second's, and so on.
        """
        return self._map(_distances, X, self._state.attributes["output_references_"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self._pairwise
        return tags


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class MLMRegressor(IncrementalRegressor, _MLM):
    """Predict numbers from a table as it comes, with error bars and nothing to tune.

    This is the model of Souza Junior, Corona, Miche, Lendasse, Barreto and Simula, "Minimal
    Learning Machine: A New Distance-Based Method for Supervised Learning" (2013), with a distance
    that is learned from the targets. Equation numbers are that paper's.

    It fits a linear map B from a row's distances d to K reference rows, to its target's distances
    δ from output references t. A prediction is the y that best agrees with δ = dB::

        minimise  Σₖ (‖y − tₖ‖² − δₖ²)²

    By default the t are the two ends of y's range. The distances to them are linear in y, so that
    minimum is the mean of y, and the fit is made to y itself.

    Fitting takes O(NK²) time and O(K²) memory, and a prediction O(K(d + M)); local fits add O(N)
    to both of the first. By default, up to eight targets each learn their own distance and
    ``alpha``, so that `alpha_` may be an array.

    Parameters
    ----------
    {mlm}
    loss : {"auto", "squared_error", "poisson"}, default="auto"
        ``"poisson"`` is a log link for any y ≥ 0, such as counts, rates, or costs with zeros.
        Predictions are then positive, and add up to the training rows' total. For a rate, pass
        ``y=count / exposure, sample_weight=exposure``. ``"auto"`` takes it for one skewed target
        that is a count or is often 0, unless the distance or `alpha` is explicit.
    {time_feature}

    Attributes
    ----------
    {time_feature_}
    loss_ : str
        The loss that was used.
    {mlm_attributes}

    Examples
    --------
    >>> from minlearn import MLMRegressor, datasets
    >>> X, y = datasets.make_smoothed_parity(600)
    >>> model = MLMRegressor().fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > 0.9
    True
    >>> low, high = model.predict_interval(X[400:], level=0.9)

    The paper's own model:

    >>> paper = MLMRegressor(64, references="random", output_references="paired", alpha=0,
    ...                      solver="lm", scaling=None)
    >>> paper.fit(X, y).predict_distances(X).shape
    (600, 64)
    """

    loss: str = "auto"
    time_feature: str | int | None = "auto"

    def _data(
        self,
        X: TableLike,
        y: TableLike,
        weights: AnyArray,
        known: TargetSpec | None,
        classes: TableLike = None,
    ) -> tuple[Data, TargetSpec]:
        data, target = super()._data(X, y, weights, known)
        if self.loss != "poisson":
            return data, target
        least = float(data.y.min())
        if least < 0 or not (known or data.y.any()):
            raise ValueError(
                f"loss='poisson' needs y ≥ 0, with some above 0, but its least value is {least:g}. "
                "Correct y, or use loss='squared_error'."
            )
        return data, target

    @property
    def loss_(self) -> str:
        """The loss that was used: ``"squared_error"`` or ``"poisson"``."""
        return self._state.models[0].link.loss.name


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class MLMClassifier(IncrementalClassifier, _MLM):
    """Predict classes and their probabilities from a table as it comes, with nothing to tune.

    This Minimal Learning Machine is `MLMRegressor` on one-hot codes: δ = dB estimates a row's
    distance to each class's code, and nearer classes are likelier. Fitting takes O(NK²) time and
    O(K²) memory, and a prediction O(K(d + C)).

    Parameters
    ----------
    {mlm}
    {class_weight}

    Attributes
    ----------
    {classes}
    {mlm_attributes}

    Examples
    --------
    >>> from minlearn import MLMClassifier
    >>> model = MLMClassifier().fit([[0], [1], [2], [8], [9], [10]], ["lo"] * 3 + ["hi"] * 3)
    >>> model.predict([[3], [7]]).tolist()
    ['lo', 'hi']
    """

    class_weight: ClassWeight = None
