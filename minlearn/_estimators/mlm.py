"""The Minimal Learning Machine (Souza Junior and others, 2013)."""

import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from .._core import Track
from .._core.data import Data
from .._core.families import BoxCox
from .._core.kernels import for_metric
from .._core.model import Model
from .._core.targets import OutputDistances
from .._fitting.fit import Fit, fit
from .._fitting.plan import Settings
from .._fitting.references import OutputRule
from .._inputs.parameters import RULES, Rule, one_of
from .._numerics import Array
from .._solvers.routes import paper_or_spline
from .batches import StreamingClassifier, StreamingRegressor
from .docstrings import documented
from .supervised import Outcome, Supervised, reference_rule

_FEW_TARGETS = 4  # more share one metric, which is cheaper and steadier

_documented = documented(
    mlm="""
    n_references : "auto", "cv", int or float, default="auto"
        K. ``"auto"`` takes all the distinct rows up to 2,400, and past that 500 or more, with local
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
    {common}""",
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
    if isinstance(models[0].expansion.targets, OutputDistances):
        return np.hstack([_estimated_distances(model, X) for model in models])
    predictions = np.hstack([model.predict(X) for model in models])
    return np.abs(predictions[:, :, None] - ends.T).reshape(len(X), -1)


def _estimated_distances(model: Model, X: Array) -> Array:
    """Return δ = dB in y's units, moved by as much as a warp or local fits move the prediction."""
    targets, T = model.expansion.targets, model.expansion.encoded(model.basis.features(X))
    assert isinstance(targets, OutputDistances)
    if (warped := isinstance(model.family, BoxCox)) or model.corrections:
        before, after = targets.decode(T), (scores := model.scores(X)).plain
        if warped:
            after[:, :1] = model.family.mean(scores)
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

    _rules: ClassVar[dict[str, Rule]] = {"n_references": one_of("cv") | RULES["n_references"]}

    @property
    def _pairwise(self) -> bool:
        return isinstance(self.metric, str) and self.metric == "precomputed"

    def _settings(self, outcome: Outcome, kinds: Array) -> Settings:
        asked, metric = self.output_references, self.metric
        method, count = (asked, 0) if isinstance(asked, str) else ("spread", int(asked))
        learned = metric == "auto" and self.scaling in ("auto", "learned")
        return self._basic_settings(
            outcome,
            kinds,
            None if learned else for_metric("euclidean" if metric == "auto" else metric),
            "auto",
            references=reference_rule(self.n_references, self.references),
            outputs=OutputRule(method, count, self.solver),
            solve=paper_or_spline,
            intercept=isinstance(self.alpha, str) or bool(np.any(self.alpha)),
        )

    def _fits(
        self, data: Data, settings: Settings, rng: np.random.Generator, track: Track
    ) -> list[Fit]:
        # Targets can want different metrics. The same random numbers give them all the same
        # references, unless it is the metric that chooses those.
        rule = settings.references
        learns = settings.family.regression and settings.scaling in ("auto", "learned")
        by_metric = rule.size == "cv" or rule.method in ("maximin", "kmeans")
        apart = learns and self.output_references == "auto" and not by_metric
        parts = data.by_target(data.y.shape[1] if apart and data.y.shape[1] <= _FEW_TARGETS else 1)
        generators = [*(copy.deepcopy(rng) for _ in parts[1:]), rng]
        return [fit(part, settings, g, track)[0] for part, g in zip(parts, generators, strict=True)]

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
    to both of the first. By default, two to four targets each learn their own distance and
    ``alpha``, so that `alpha_` may be an array.

    Parameters
    ----------
    {mlm}

    Attributes
    ----------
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
