"""Random trees that halve the rows along their leading directions, into leaves of one size."""

import math
from dataclasses import dataclass

import numpy as np

from . import Array, threads
from .dispatch import compiled, frozen

_DIRECTION_ROWS = 128  # of a node; a rough direction is wanted, so that the trees differ


@dataclass(frozen=True)
class Forest:
    """Nodes are numbered from 0. A child below 0 is the leaf ``~child``."""

    roots: Array
    directions: Array  # (nodes, columns)
    thresholds: Array
    children: Array  # (nodes, 2)
    members: Array  # the rows of every leaf, one leaf after another
    edges: Array  # (leaves + 1,) where each leaf's rows start in `members`

    @classmethod
    def grow(cls, E: Array, n_trees: int, leaf_size: int, seed: int) -> "Forest":
        """Split the rows E. Ties are cut where they fall, so that even equal rows split."""
        n_leaves = max(2, math.ceil(len(E) / leaf_size))
        rng = np.random.default_rng(seed)
        directions = rng.normal(size=(n_trees * (n_leaves - 1), E.shape[1]))
        picks = rng.integers(2**31, size=(len(directions), _DIRECTION_ROWS), dtype=np.int32)
        thresholds, children = np.empty(len(directions)), np.empty((len(directions), 2), np.intp)
        members = np.tile(np.arange(len(E), dtype=np.int32), n_trees)
        edges = np.arange(n_trees * n_leaves + 1) * len(E) // n_leaves

        def split(job: tuple[int, int]) -> list[tuple[int, int]]:
            """Share the rows of the leaves first:stop between the two halves of those."""
            first, stop = job
            middle, at = (first + stop) // 2, node(first, stop)
            rows, cut = members[edges[first] : edges[stop]], edges[middle] - edges[first]
            some = E.take(rows[picks[at] % len(rows)], axis=0)
            some, direction = some - some.mean(axis=0), directions[at]
            for _ in range(2):  # steps of the power method
                direction = np.einsum("i,ij->j", np.einsum("ij,j->i", some, direction), some)
                direction /= np.abs(direction).max() or 1.0
            along = np.einsum("ij,j->i", E.take(rows, axis=0), direction)
            order = np.argpartition(along, cut)
            directions[at] = direction
            thresholds[at] = (along[order[:cut]].max() + along[order[cut]]) / 2
            children[at], rows[:] = (node(first, middle), node(middle, stop)), rows[order]
            return [(a, b) for a, b in ((first, middle), (middle, stop)) if b - a > 1]

        def node(first: int, stop: int) -> int:
            """Number a node after the gap between leaves at which it cuts."""
            return ~first if stop - first == 1 else (first + stop) // 2 - 1 - first // n_leaves

        jobs = [(tree * n_leaves, (tree + 1) * n_leaves) for tree in range(n_trees)]
        roots = np.array([node(*job) for job in jobs])
        while jobs:
            large = len(E) * n_trees > 10_000 * len(jobs)
            jobs = [job for halves in threads.each(split, jobs, worthwhile=large) for job in halves]
        return cls(roots, directions, thresholds, children, members, edges)

    def rows(self, leaf: int) -> Array:
        """Return a leaf's rows."""
        return self.members[self.edges[leaf] : self.edges[leaf + 1]]

    def leaves(self, E: Array) -> Array:
        """Return the (trees, n) leaves in which rows fall."""
        at = np.repeat(self.roots[:, None], len(E), axis=1)
        for _ in range(len(self.thresholds).bit_length()):
            nodes = at.clip(0)
            right = np.einsum("tij,ij->ti", self.directions[nodes], E) > self.thresholds[nodes]
            at = np.where(at < 0, at, self.children[nodes, right.astype(np.intp)])
        return ~at


@compiled
def _inverse_powers(K: Array, nugget: float, groups: Array, sums: Array) -> None:
    for i in range(len(K)):
        total = 0.0
        if len(groups):
            for j in range(i):
                term = (nugget - K[i, j]) ** -4 if groups[i] != groups[j] else 0.0
                total += term
                sums[j] += term
        else:
            for j in range(K.shape[1]):
                total += (nugget - K[i, j]) ** -4
        sums[i] = total


def closeness(K: Array, nugget: float, groups: Array | None = None) -> Array:
    """Return how well a leaf surrounds each row, from −δ to the leaf's rows.

    It is √Σδ⁻⁴, and stands in for a power of 1 / variance, which would need the leaf's factor.
    With `groups`, K is the lower triangle among the leaf's own rows, and no group counts itself.
    """
    sums, labels = np.empty(len(K)), np.arange(0) if groups is None else groups
    _inverse_powers(frozen(K), nugget, frozen(labels), sums)
    return np.sqrt(sums) + 1e-300
