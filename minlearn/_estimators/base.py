"""scikit-learn's estimator protocol, by duck typing, so that scikit-learn is never imported."""

import copy
import inspect
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from .._caching import Cached, cached
from .._data import arrays, frames, lazy, pairwise
from .._data.lazy import AnyArray
from .._data.parameters import Rule, check_parameters, generator
from .._data.schema import Schema
from .._data.spelling import Spelling
from .._inspect.drift import DriftCheck
from .._inspect.shapley import Shapley
from .._model.model import Model
from .._numerics import Array
from .._records import record
from .._warnings import like_sklearn

# What users pass: frames, arrays, lists, sparse matrices and Dask arrays share no class.
TableLike: TypeAlias = Any
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
Self = TypeVar("Self", bound="Estimator")

HELD_OUT = "loo_predictions_", "loo_proba_"
FOLLOW_THE_LINK = *HELD_OUT, "transduction_"  # a classifier's new probabilities make these stale


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's when that is not loaded."""


def _defaults(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }


@record("state", "attributes columns target_shape models shown rows target_spellings")
@dataclass(frozen=True)
class FittedState(Cached):
    """All that an estimator has learned."""

    attributes: dict[str, Any]  # the public ones, which the estimator shows as its own
    schema: Schema
    target_shape: tuple[int, ...] = ()  # of one row of y
    models: tuple[Model, ...] = ()  # one, unless each target has its own; none for `KMeans`
    shown: tuple[str, ...] = ()  # further attributes: these rows, as the user would write them
    rows: Array | None = None
    target_spellings: dict[int, Spelling] = field(default_factory=dict)  # of those that were text
    # For each model, the fit that holds out every row, if its own did not. These are not saved.
    refits: tuple[Any, ...] = ()

    @property
    def public(self) -> list[str]:
        """The names of the fitted attributes."""
        return [*self.attributes, *self.shown]

    @property
    def precomputed(self) -> bool:
        """Whether the models take values against the training rows, rather than features."""
        return any(model.basis.kernel.precomputed for model in self.models)

    @cached
    def drift(self) -> DriftCheck:
        """What compares new rows with the training rows."""
        return DriftCheck(self.schema, self.models)

    @cached
    def explainers(self) -> list[Shapley]:
        """What explains each model."""
        return [Shapley(model, self.schema.owners) for model in self.models]


class Estimator:
    """Parameters, fitted state, tags and metadata routing."""

    _estimator_type: ClassVar[str]
    _rules: ClassVar[dict[str, Rule]] = {}  # where a parameter differs from the common rule

    _fitted: FittedState
    n_features_in_: int
    feature_names_in_: Array
    random_state: Seed
    verbose: bool

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters by name. None is nested, so `deep` has no effect."""
        return {name: getattr(self, name) for name in _defaults(type(self))}

    def set_params(self: Self, **params: Any) -> Self:
        """Set parameters by name, and return the estimator. They take effect at the next fit."""
        known = _defaults(type(self))
        if unknown := sorted(params.keys() - known.keys()):
            raise ValueError(
                f"Invalid parameter {unknown[0]!r} for {type(self).__name__}. "
                f"Valid parameters are: {', '.join(known)}."
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = _defaults(type(self))
        with np.printoptions(threshold=8):
            changed = [
                f"{name}={value!r}"
                for name, value in self.get_params().items()
                if repr(value) != repr(defaults[name])
            ]
        return f"{type(self).__name__}({', '.join(changed)})"

    @property
    def _pairwise(self) -> bool:
        """Whether X holds values against the training rows, rather than features."""
        return False

    @property
    def _takes_tables(self) -> bool:
        """Whether X may hold text, dates and missing values."""
        return self._estimator_type != "clusterer" and not self._pairwise

    def _start_fit(
        self, X: TableLike, sample_weight: TableLike = None
    ) -> tuple[AnyArray, Schema, dict[str, Any], np.random.Generator]:
        """Check the parameters and X; return X as numbers, what it is like, and the generator."""
        check_parameters(self.get_params(), self._rules)
        X = frames.as_table(X)
        if self._takes_tables:
            categorical = getattr(self, "categorical_features", "auto")
            schema, matrix = Schema.learn(X, categorical, sample_weight)
        else:
            matrix = arrays.matrix(X)
            schema = Schema.of_numbers(matrix.shape[1], frames.names(X))
        attributes: dict[str, Any] = {"n_features_in_": schema.n_columns}
        names = frames.feature_names(X)
        if names is not None:
            attributes["feature_names_in_"] = names
        return matrix, schema, attributes, generator(self.random_state)

    def _adopt(self, state: FittedState) -> None:
        """Replace all the fitted state in one step, so that a failed fit changes nothing."""
        stale = self._fitted.public if self.__sklearn_is_fitted__() else ()
        kept = {name: value for name, value in vars(self).items() if name not in stale}
        shown = {name: state.schema.restore(np.asarray(state.rows)) for name in state.shown}
        self.__dict__ = kept | state.attributes | shown | {"_fitted": state}

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def _state(self) -> FittedState:
        """The fitted state, which there must be."""
        if not self.__sklearn_is_fitted__():
            raise like_sklearn("NotFittedError", NotFittedError)(
                f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first."
            )
        return self._fitted

    def _check_query(self, X: TableLike) -> AnyArray:
        """Check that X has the columns of the training rows."""
        state = self._state
        X = frames.as_table(X, state.schema.names)
        names = frames.names(X)
        if names != state.schema.names:
            expected = state.attributes.get("feature_names_in_")
            frames.check_same_names(expected, frames.feature_names(X))
            frames.check_same_order(state.schema.names, names)
        if state.models and not state.precomputed:
            return state.schema.read(X, type(self).__name__)
        X = arrays.matrix(X)
        wanted = "a column for each training row" if state.models else "the columns of fit"
        arrays.check_width(X.shape[1], self.n_features_in_, type(self).__name__, wanted)
        if state.models and state.models[0].basis.kernel.is_distance:
            pairwise.check_distances(X, "X")
        return X

    def _check_for_drift(self, X: TableLike) -> AnyArray:
        """Do as `_check_query` does, and warn of values that are unlike the training rows'."""
        X = self._check_query(X)
        if not (self._state.precomputed or lazy.is_lazy(X)):
            self._state.drift.check_rows(X)
        return X

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        kind = self._estimator_type
        return utils.Tags(
            estimator_type=kind,
            target_tags=utils.TargetTags(
                required=kind != "clusterer", multi_output=kind == "regressor"
            ),
            input_tags=utils.InputTags(
                sparse=True, pairwise=self._pairwise, allow_nan=self._takes_tables
            ),
            regressor_tags=utils.RegressorTags() if kind == "regressor" else None,
            classifier_tags=utils.ClassifierTags() if kind == "classifier" else None,
            transformer_tags=utils.TransformerTags() if kind == "clusterer" else None,
        )

    def _request(self: Self, method: str, requests: dict[str, Any]) -> Self:
        routing = self.get_metadata_routing()
        known = getattr(routing, method).requests
        for name, alias in requests.items():
            if name not in known:
                raise TypeError(f"{method} takes no {name!r}; it takes {list(known)}.")
            getattr(routing, method).add_request(param=name, alias=alias)
        self._metadata_request = routing  # scikit-learn's clone and scorers look for this name
        return self

    def set_fit_request(self: Self, **requests: bool | str | None) -> Self:
        """Ask scikit-learn's meta-estimators to route arguments, such as weights, to `fit`."""
        return self._request("fit", requests)

    def set_score_request(self: Self, **requests: bool | str | None) -> Self:
        """Ask scikit-learn's meta-estimators to route arguments to `score`."""
        return self._request("score", requests)

    def get_metadata_routing(self) -> Any:
        """Return the requests, in the form that scikit-learn's routing reads."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if "_metadata_request" in vars(self):
            return copy.deepcopy(self._metadata_request)
        routing = MetadataRequest(owner=type(self).__name__)
        for method in ("fit", "partial_fit", "predict", "score"):
            if hasattr(self, method):
                for name in inspect.signature(getattr(self, method)).parameters:
                    if name not in ("X", "y"):
                        getattr(routing, method).add_request(param=name, alias=None)
        return routing
