"""Choosing the MLM's output references, among the targets."""

from dataclasses import dataclass

import numpy as np

from .._core.kernels import EUCLIDEAN
from .._core.sample import Sample, distinct
from .._core.targets import OutputDistances
from .._numerics import Array
from .maximin import maximin

_OUTPUT_REFERENCES = 24  # for one target, these do as well as one for each row
_MOST_OUTPUT_COLUMNS = 96  # shared among several targets, since each costs as much as a target


@dataclass(frozen=True)
class OutputRule:
    """How the MLM's output references are found, and how their distances are decoded."""

    method: str  # "auto", "paired", or "spread" for `count` of them
    count: int
    solver: str
    classes: bool

    def targets(self, sample: Sample, paired: Array | None, unit: Array) -> OutputDistances:
        """Build the encoding.

        `paired` holds the targets of the input references, or None when those are all the rows.
        `unit` is each target's spread, which matters only when targets share a distance.
        """
        Y, weights, separate, solver = sample.Y, None, False, self.solver
        n_targets = Y.shape[1]
        if self.method == "paired":
            points, weights = (Y, sample.row_weights) if paired is None else (paired, None)
        elif self.classes:
            points = np.eye(n_targets)
        elif self.method == "auto" or n_targets == 1:
            count = self.count or np.clip(_MOST_OUTPUT_COLUMNS // n_targets, 2, _OUTPUT_REFERENCES)
            points, separate = np.linspace(Y.min(axis=0), Y.max(axis=0), int(count)), n_targets > 1
        else:
            options = Y[distinct(Y)[0]]
            points = options[maximin(EUCLIDEAN, options / unit, self.count)]
        if solver == "auto":
            solver = "nearest" if self.classes else "lm" if separate or n_targets == 1 else "linear"
        first, columns = distinct(points)
        scale = unit if n_targets > 1 else np.ones(1)
        counts = np.bincount(columns, weights).astype(np.float64)
        return OutputDistances(
            points[first], counts, columns, scale, solver, separate, self.classes
        )
