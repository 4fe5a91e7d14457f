"""Dealing rows into the blocks on which a distance is learned.

A block of random rows is sparser than the table, and hides the fine detail that the model will
see. So a block is a leaf of a random tree, grown under the distance so far: its rows keep most of
their neighbours, at a small part of the cost of them all.

With groups, a row's neighbours are mostly of its own group, which says nothing of a new one. Those
rows are dealt at random, unless `always_near`: the local fits are solved on leaves even so.
"""

import math

import numpy as np

from ..._numerics import Array
from ..._numerics.forest import Forest
from .likelihood import MetricParams, MetricRows


class Leaves:
    """A feed of leaves, with about `step_rows` rows among those of each step."""

    def __init__(
        self, rows: MetricRows, leaf_rows: int, step_rows: int = 0, seed: int = 0,
        always_near: bool = False,
    ) -> None:  # fmt: skip
        self.rows = rows
        self.leaf_rows = leaf_rows
        self.count = max(step_rows // leaf_rows, 1)
        self.rng = np.random.default_rng(seed)
        self.at_random = rows.groups is not None and not always_near
        self.waiting: list[Array] = []

    @property
    def step_rows(self) -> int:
        """The most rows in a step."""
        return min(len(self.rows.Z), self.count * self.leaf_rows)

    def __call__(self, params: MetricParams) -> list[MetricRows]:
        """Return the next leaves, from a new tree if the last has too few left."""
        if len(self.waiting) < self.count:
            self.waiting = self._grown(params)
        leaves = self.waiting[: self.count]
        del self.waiting[: self.count]
        return [self.rows.taking(leaf) for leaf in leaves]

    def _grown(self, params: MetricParams) -> list[Array]:
        Z = self.rows.Z
        if 4 * len(Z) <= 5 * self.leaf_rows:  # halves would be far too small
            return [np.arange(len(Z))]
        if self.at_random:
            return np.array_split(self.rng.permutation(len(Z)), math.ceil(len(Z) / self.leaf_rows))
        E = params.rounded().distance().coordinates(Z)
        forest = Forest.grow(E, 1, self.leaf_rows, int(self.rng.integers(2**31)))
        return [forest.rows(k) for k in self.rng.permutation(len(forest.edges) - 1)]
