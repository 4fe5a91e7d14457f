"""The Minimal Learning Machine (Souza Junior and others, 2013)."""

import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from .._core import Track
from .._core.data import Data
from .._core.kernels import for_metric
from .._core.model import Model
from .._core.targets import OutputDistances
from .._fitting.fit import Fit, fit
from .._fitting.output_references import OutputRule
from .._fitting.settings import Settings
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
        so many over the targets. ``"auto"`` gives each target two dozen of its own (fewer when
        there are many targets). Unless they are paired, classes have one code each.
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


def _targets(model: Model) -> OutputDistances:
    assert isinstance(model.targets, OutputDistances)
    return model.targets


def _distances(models: tuple[Model, ...], outcome: Outcome, X: Array) -> Array:
    return np.hstack([_distances_of(model, X) for model in models])


def _output_references(model: Model) -> Array:
    targets = _targets(model)
    return targets.points[targets.columns, : 1 if model.warp else None]


def _distances_of(model: Model, X: Array) -> Array:
    """Return δ = dB in y's units, moved by as much as a warp or local fits move the prediction."""
    targets, T = _targets(model), model.encoded(X)
    if model.corrections or model.warp:
        before, after = targets.decode(T), model.scores(X)
        if model.warp:
            after[:, :1] = model.readout(after)
        if targets.classes:  # the distance to a class's code falls by √2 as its chance goes to 1
            T -= np.sqrt(2) * (after[:, : before.shape[1]] - before)
        else:
            T += targets.encode(after) - targets.encode(before)
    return targets.distances(T)[:, : len(targets.columns) if model.warp else None]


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

    def _settings(self, task: str, kinds: Array) -> Settings:
        asked = self.output_references
        method, count = (asked, 0) if isinstance(asked, str) else ("spread", int(asked))
        return self._basic_settings(
            task,
            kinds,
            for_metric("euclidean" if self.metric == "auto" else self.metric),
            "auto",
            references=reference_rule(self.n_references, self.references),
            outputs=OutputRule(method, count, self.solver, task == "classification"),
            learn_distance=self.metric == "auto" and self.scaling in ("auto", "learned"),
            solve=paper_or_spline,
            intercept=isinstance(self.alpha, str) or bool(np.any(self.alpha)),
        )

    def _fits(
        self, data: Data, settings: Settings, rng: np.random.Generator, track: Track
    ) -> list[Fit]:
        # Targets can want different metrics. The same random numbers give them all the same
        # references, unless it is the metric that chooses those.
        rule = settings.references
        learns = settings.task == "regression" and settings.scaling in ("auto", "learned")
        by_metric = rule.size == "cv" or rule.method in ("maximin", "kmeans")
        apart = learns and self.output_references == "auto" and not by_metric
        parts = data.by_target(data.y.shape[1] if apart and data.y.shape[1] <= _FEW_TARGETS else 1)
        generators = [*(copy.deepcopy(rng) for _ in parts[1:]), rng]
        settings = replace(settings, n_targets=settings.n_targets // len(parts))
        return [fit(part, settings, g, track)[0] for part, g in zip(parts, generators, strict=True)]

    def _attributes(self, fits: list[Fit], references: Array) -> dict[str, Any]:
        points = np.hstack([_output_references(each.model) for each in fits])
        return {"solver_": _targets(fits[0].model).solver, "output_references_": points}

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
        return self._map(_distances, X)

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
