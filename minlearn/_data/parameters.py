"""The values that each parameter may take. A name has one rule, whichever class it is in."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .._numerics.distances import KERNELS, METRICS


class Rule(NamedTuple):
    """A test, and the words for what passes it."""

    allows: Callable[[Any], Any]
    words: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(lambda v: self.allows(v) or other.allows(v), f"{self.words}, or {other.words}")


def one_of(*options: str | None) -> Rule:
    """Allow these words."""
    words = ", ".join(map(repr, options))
    return Rule(lambda v: (v is None or isinstance(v, str)) and v in options, words)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _whole(least: int) -> Rule:
    return Rule(
        lambda v: _is_number(v) and isinstance(v, Integral) and int(v) >= least,
        f"an integer of at least {least}",
    )


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) == 1


def _list_of(item: Rule, words: str) -> Rule:
    def allows(value: Any) -> bool:
        return _is_list(value) and len(value) > 0 and all(map(item.allows, value))

    return Rule(allows, words)


AUTO = one_of("auto")
COUNT = _whole(1)
_FLAG = Rule(lambda v: isinstance(v, (bool, np.bool_)), "True or False")
_NOT_NEGATIVE = Rule(lambda v: _is_number(v) and v >= 0, "a number of at least 0")
_SHARE = Rule(lambda v: _is_number(v) and 0 < v < 1, "between 0 and 1, such as 0.9")
_SIGN = Rule(lambda v: _is_number(v) and v in (1, -1, 0), "1, -1 or 0")
METRIC = one_of(*METRICS)
SOLVER = one_of("lm", "linear", "nearest")
_KERNEL = one_of(*KERNELS, "linear", "poly", "distance", "precomputed")

RULES = {
    "alpha": AUTO | _NOT_NEGATIVE | _list_of(_NOT_NEGATIVE, "a list of such numbers"),
    "alpha_per_target": _FLAG,
    "categorical_features": AUTO
    | Rule(
        lambda v: _is_list(v) and all(isinstance(i, (str, Integral, np.bool_)) for i in v),
        "a list of names or positions, or a mask",
    ),
    "class_weight": one_of(None, "balanced")
    | Rule(
        lambda v: isinstance(v, Mapping) and all(map(_NOT_NEGATIVE.allows, v.values())),
        "a dict from class to a weight of at least 0",
    ),
    "coef0": Rule(_is_number, "a number"),
    "degree": COUNT,
    "edge_weights": one_of("heat", "binary"),
    "fit_intercept": _FLAG,
    "gamma": AUTO | Rule(lambda v: _is_number(v) and v > 0, "a positive number"),
    "graph_alpha": AUTO | _NOT_NEGATIVE,
    "graph_power": AUTO | COUNT,
    "init": one_of("k-means++", "random") | Rule(lambda v: np.ndim(v) == 2, "an array of centres"),
    "kernel": _KERNEL | Rule(callable, "a function of two blocks of rows"),
    "interaction_cst": one_of(None, "no_interactions", "pairwise"),
    "label_noise": Rule(lambda v: _is_number(v) and 0 <= v <= 1, "a share from 0 to 1"),
    "level": _SHARE,
    "loss": one_of("auto", "squared_error", "poisson"),
    "max_iter": COUNT,
    "metric": AUTO | METRIC | one_of("precomputed"),
    "monotonic_cst": one_of(None)
    | _list_of(_SIGN, "a list with 1, -1 or 0 for each column")
    | Rule(
        lambda v: isinstance(v, Mapping) and all(map(_SIGN.allows, v.values())), "a dict of those"
    ),
    "n_angles": COUNT,
    "n_clusters": AUTO | COUNT,
    "n_init": AUTO | COUNT,
    "n_neighbors": AUTO | COUNT,
    "n_radii": COUNT,
    "n_references": AUTO
    | COUNT
    | Rule(lambda v: _is_number(v) and 0 < v <= 1, "a share in (0, 1]"),
    "n_samples": COUNT,
    "noise": _NOT_NEGATIVE,
    "normalize_graph": _FLAG,
    "output_references": one_of("auto", "paired") | _whole(2),
    "per_class": _FLAG,
    "quantiles": _SHARE | _list_of(_SHARE, "a list of such numbers"),
    "random_state": one_of(None)
    | _whole(0)
    | Rule(lambda v: isinstance(v, (np.random.Generator, np.random.RandomState)), "a generator"),
    "references": one_of("auto", "random", "maximin", "kmeans")
    | _list_of(_whole(0), "an array of row numbers"),
    "scaling": one_of("auto", None, "standard", "learned"),
    "solver": AUTO | SOLVER,
    "time_feature": one_of(None)
    | Rule(lambda v: isinstance(v, (str, Integral)), "'auto', or a column's name or position"),
    "tol": _NOT_NEGATIVE,
    "training_rows": _FLAG,
    "transform": one_of(None, "default", "pandas", "polars"),
    "unlabeled": one_of(None) | Rule(np.isscalar, "'auto', or the label that marks such rows"),
    "verbose": _FLAG | _whole(0),
}


def check_parameters(values: Mapping[str, Any], special: Mapping[str, Rule] | None = None) -> None:
    """Raise `ValueError` for the first value that its rule, or a `special` one, does not allow."""
    rules = RULES | dict(special or {})
    for name, value in values.items():
        if name in rules and not rules[name].allows(value):
            raise ValueError(f"{name} must be {rules[name].words}; got {value!r:.80}.")


def generator(random_state: Any) -> np.random.Generator:
    """Return the random numbers that ``random_state`` stands for."""
    legacy = isinstance(random_state, np.random.RandomState)
    return np.random.default_rng(random_state.randint(2**31 - 1) if legacy else random_state)


def unless_auto(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Return None for ``"auto"``, and otherwise the converted value."""
    return None if isinstance(value, str) else convert(value)
