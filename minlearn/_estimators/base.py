"""scikit-learn's estimator protocol, by duck typing, so that scikit-learn is never imported."""

import copy
import inspect
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from .._core import Cached, cached, lazy, limits
from .._core.model import Model
from .._core.shapley import Shapley
from .._fitting.streaming import History
from .._inputs import arrays, frames, pairwise
from .._inputs.parameters import Rule, check_parameters, generator
from .._inputs.schema import Schema
from .._numerics import Array
from .._warnings import like_sklearn
from .novelty import Watch

Self = TypeVar("Self", bound="Estimator")


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's when that is not loaded."""


def _defaults(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }


@dataclass(frozen=True)
class Fitted(Cached):
    """All that an estimator has learned."""

    attributes: dict[str, Any]  # the public ones, which the estimator shows as its own
    schema: Schema
    target_shape: tuple[int, ...] = ()  # of one row of y
    models: tuple[Model, ...] = ()  # one, unless each target has its own; none for `KMeans`
    histories: tuple[History, ...] = ()  # one for each model; none for precomputed input

    @cached
    def _watch(self) -> Watch | None:
        """What compares new rows with the training rows, if those left their ranges."""
        if not (self.histories and (past := self.histories[0]).ranges):
            return None
        return Watch(
            past.ranges, self.schema, self.models, past.sample.X[-limits.IMPORTANCE_ROWS :]
        )

    @cached
    def _shapley(self) -> list[Shapley]:
        """What explains each model."""
        pairs = zip(self.models, self.histories, strict=True)
        return [Shapley(model, past.sample, self.schema.owners) for model, past in pairs]


class Estimator:
    """Parameters, fitted state, tags and metadata routing."""

    _estimator_type: ClassVar[str]
    _rules: ClassVar[dict[str, Rule]] = {}  # where a parameter differs from the common rule

    _fitted: Fitted
    n_features_in_: int
    feature_names_in_: Array
    random_state: Any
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
        """Whether X may hold text, dates and gaps."""
        return self._estimator_type != "clusterer" and not self._pairwise

    def _start_fit(self, X: Any) -> tuple[Any, Schema, dict[str, Any], np.random.Generator]:
        """Check the parameters and X; return X as numbers, what it is like, and the generator."""
        check_parameters(self.get_params(), self._rules)
        X = frames.as_table(X)
        if self._takes_tables:
            schema, matrix = Schema.learn(X, getattr(self, "categorical_features", "auto"))
        else:
            matrix = arrays.matrix(X)
            schema = Schema.of_numbers(matrix.shape[1], frames.names(X))
        attributes: dict[str, Any] = {"n_features_in_": schema.n_columns}
        if (names := frames.feature_names(X)) is not None:
            attributes["feature_names_in_"] = names
        return matrix, schema, attributes, generator(self.random_state)

    def _adopt(self, fitted: Fitted) -> None:
        """Replace all the fitted state in one step, so that a failed fit changes nothing."""
        stale = self._fitted.attributes if self.__sklearn_is_fitted__() else ()
        kept = {name: value for name, value in vars(self).items() if name not in stale}
        self.__dict__ = kept | fitted.attributes | {"_fitted": fitted}

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise like_sklearn("NotFittedError", NotFittedError)(
                f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first."
            )

    def _check_query(self, X: Any) -> Any:
        """Check that X is like the training rows."""
        self._check_fitted()
        fitted = self._fitted
        X = frames.as_table(X, fitted.schema.names)
        if (names := frames.names(X)) != fitted.schema.names:
            frames.check_same_names(
                fitted.attributes.get("feature_names_in_"), frames.feature_names(X)
            )
            frames.check_same_order(fitted.schema.names, names)
        if fitted.models and not fitted.models[0].basis.kernel.precomputed:
            return fitted.schema.read(X, type(self).__name__)
        X = arrays.matrix(X)
        wanted = "a column for each training row" if self._pairwise else "the columns of fit"
        arrays.check_width(X.shape[1], self.n_features_in_, type(self).__name__, wanted)
        if fitted.models and fitted.models[0].basis.kernel.is_distance:
            pairwise.check_distances(X, "X")
        return X

    def _watched(self, X: Any) -> Any:
        """Do as `_check_query` does, and warn of values that are unlike the training rows'."""
        X = self._check_query(X)
        if (watch := self._fitted._watch) and not lazy.is_lazy(X):
            watch.check(X)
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
