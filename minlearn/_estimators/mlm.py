"""The Minimal Learning Machine (Souza Junior and others, 2013)."""

import copy
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from .._core.data import Data
from .._core.families import BoxCox, Poisson
from .._core.kernels import for_metric
from .._core.model import Model
from .._core.targets import OutputDistances
from .._fitting.fit import Fit, fit
from .._fitting.plan import Rules, Settings
from .._fitting.references import OutputRule
from .._inputs.parameters import RULES, Rule, one_of
from .._inputs.schema import Schema
from .._numerics import Array
from .._solvers.routes import paper_or_spline
from .batches import StreamingClassifier, StreamingRegressor
from .docstrings import documented
from .supervised import Outcome, Supervised, reference_rule

_MOST_METRICS = 8  # more targets share them, since each costs a fit
_MOST_IF_EXPLICIT = 4  # with distance targets, more than these share one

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
        the nearest output reference. ``"auto"`` is ``"nearest"`` for classes, ``"linear"`` for
        several targets that share output references, and otherwise ``"lm"``.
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
        The solver that was used.
    cv_results_ : dict of ndarray of shape (20,)
        After ``"cv"``: ``share``, ``n_references``, and the paper's ``amse`` (of δ) and ``mse``.
    {attributes}""",
)


def _distances(models: tuple[Model, ...], outcome: Outcome, ends: Array, X: Array) -> Array:
    first = models[0]
    if isinstance(first.expansion.targets, OutputDistances):
        return np.hstack([_estimated_distances(model, X) for model in models])
    predictions = np.hstack([model.predict(X) for model in models])
    if not first.family.regression:  # the distance to a code falls by √2 as its chance goes to 1
        return np.sqrt(2) * (1 - predictions)
    return np.abs(predictions[:, :, None] - ends.T).reshape(len(X), -1)


def _estimated_distances(model: Model, X: Array) -> Array:
    """Return δ = dB in y's units, moved by as much as a warp or other terms move the prediction."""
    targets, T = model.expansion.targets, model.expansion.encoded(model.basis.features(X))
    assert isinstance(targets, OutputDistances)
    warped = isinstance(model.family, BoxCox)
    if warped or model.corrections or model.linked or model.trends:
        before, after = targets.decode(T), (scores := model.scores(X)).plain
        if model.family.regression or model.effects:
            guess = model.carried_on(X, model.family.mean(scores))
            after[:, : guess.shape[1]] = guess
        if targets.classes:  # the distance to a class's code falls by √2 as its chance goes to 1
            T -= np.sqrt(2) * (after - before)
        else:
            T += targets.measure(after) - targets.measure(before)
    return targets.distances(T)[:, : len(targets.columns) if warped else None]


@dataclass(eq=False, repr=False)
class _MLM(Supervised):
    n_references: str | int | float = "auto"
    _: KW_ONLY
    references: Any = "auto"
    output_references: str | int = "auto"
    alpha: Any = "auto"
    solver: str = "auto"
    metric: str = "auto"
    scaling: str | None = "auto"
    categorical_features: Any = "auto"
    random_state: Any = 0
    verbose: bool = False
    monotonic_cst: Any = None
    interaction_cst: str | None = None

    _rules: ClassVar[dict[str, Rule]] = {"n_references": one_of("cv") | RULES["n_references"]}

    @property
    def _pairwise(self) -> bool:
        return isinstance(self.metric, str) and self.metric == "precomputed"

    def _settings(self, outcome: Outcome, schema: Schema) -> Settings:
        asked, metric = self.output_references, self.metric
        method, count = (asked, 0) if isinstance(asked, str) else ("spread", int(asked))
        learned = metric == "auto" and self.scaling in ("auto", "learned")
        return self._basic_settings(
            outcome,
            schema,
            None if learned else for_metric("euclidean" if metric == "auto" else metric),
            "auto",
            references=reference_rule(self.n_references, self.references),
            outputs=OutputRule(method, count, self.solver),
            solve=paper_or_spline,
            intercept=isinstance(self.alpha, str) or bool(np.any(self.alpha)),
            rules=self._user_rules(outcome, schema),
        )

    def _user_rules(self, outcome: Outcome, schema: Schema) -> Rules:
        """Check that the rules can be kept."""
        loss, n_outputs = getattr(self, "loss", "squared_error"), math.prod(outcome.shape)
        loss = "squared_error" if loss == "auto" and n_outputs > 1 else loss
        rules = Rules(loss, schema.signs(self.monotonic_cst), self.interaction_cst)
        if self._pairwise and (rules.binding or loss == "poisson"):
            raise ValueError(
                "monotonic_cst, interaction_cst and loss='poisson' need X's columns, but the "
                "input is precomputed. Pass the features, or leave those parameters out."
            )
        if rules.signs is None:
            return rules
        if n_outputs > 1 or len(() if outcome.classes is None else outcome.classes) > 2:
            raise ValueError(
                "monotonic_cst is for one target or two classes, but y has more. Fit a model for "
                "each target, or for each class against the rest."
            )
        if not isinstance(self.references, str) or self.output_references != "auto":
            raise ValueError(
                "monotonic_cst cannot be kept with references given by row, or with "
                "output_references. Leave both at 'auto'."
            )
        return rules

    def _fits(self, data: Data, settings: Settings, rng: np.random.Generator) -> list[Fit]:
        # Targets can want different metrics. The same random numbers give them all the same
        # references, unless it is the metric that chooses those.
        rule = settings.references
        learns = settings.family.regression and settings.scaling in ("auto", "learned")
        by_metric = rule.size == "cv" or rule.method in ("maximin", "kmeans")
        apart = learns and self.output_references == "auto" and not by_metric
        n_parts = data.y.shape[1] if apart else 1
        if settings.alphas.values or self.solver != "auto":
            n_parts = n_parts if n_parts <= _MOST_IF_EXPLICIT else 1
        parts = data.by_target(min(n_parts, _MOST_METRICS))
        generators = [*(copy.deepcopy(rng) for _ in parts[1:]), rng]
        return [fit(part, settings, g)[0] for part, g in zip(parts, generators, strict=True)]

    def _attributes(self, fits: list[Fit]) -> dict[str, Any]:
        points = np.hstack([each.details["output_references_"] for each in fits])
        solver = getattr(fits[0].model.expansion.targets, "solver", "lm")
        return {"solver_": solver, "output_references_": points}

    def predict_distances(self, X: Any) -> Any:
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
        self._check_fitted()
        return self._map(_distances, X, self._fitted.attributes["output_references_"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self._pairwise
        return tags


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class MLMRegressor(StreamingRegressor, _MLM):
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

    Attributes
    ----------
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

    def _data(
        self, X: Any, y: Any, weights: Any, known: Outcome | None, classes: Any = None
    ) -> tuple[Data, Outcome]:
        data, outcome = super()._data(X, y, weights, known)
        if self.loss != "poisson":
            return data, outcome
        if (least := float(data.y.min())) < 0 or not (known or data.y.any()):
            raise ValueError(
                f"loss='poisson' needs y ≥ 0, with some above 0, but its least value is {least:g}. "
                "Correct y, or use loss='squared_error'."
            )
        return data, outcome

    @property
    def loss_(self) -> str:
        """The loss that was used: ``"squared_error"`` or ``"poisson"``."""
        self._check_fitted()
        return "poisson" if isinstance(self._fitted.models[0].family, Poisson) else "squared_error"


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class MLMClassifier(StreamingClassifier, _MLM):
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

    class_weight: Any = None
