"""Paths from some rows to others, along which one column changes at each step.

Explanations need a model at every step. A term may take the steps' rows as it would any others,
or save work because each differs so little from the last.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .._caching import cached
from .._data.features import Features
from .._numerics import Array


@dataclass(frozen=True)
class Paths:
    """Some of the steps of some paths. Values for them come path by path, and step by step."""

    starts: Array  # (m, columns) a few rows
    origins: Array  # (paths,) the one at which each path starts
    ends: Array  # (paths, columns)
    changes: Array  # (paths, columns) the step at which each column takes its last value
    steps: Array  # rising
    prepared: dict[int, Callable[..., Array]] = field(default_factory=dict)  # for these starts

    def follow(self, function: Callable[[Array], Array], source: Array | slice) -> Array:
        """Return a function's values, each of which depends on only one `source` column."""
        changed = self.changes[:, None, source] <= self.steps[:, None]
        start = function(self.starts)[self.origins, None]
        return np.where(changed, function(self.ends)[:, None], start).reshape(-1, start.shape[2])

    def features(self, features: Features) -> Array:
        """Return the features at each step."""
        return features.mix(self.follow(features.unmixed, features.source))

    @cached
    def rows(self) -> Array:
        """The rows at each step."""
        return self.follow(np.asarray, slice(None))
