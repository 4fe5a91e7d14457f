"""Random trees that halve the rows along their leading directions, into leaves of one size."""

import math
from dataclasses import dataclass

import numpy as np

from .._records import record
from . import Array, threads
from .dispatch import frozen, in_place
from .memory import spans
from .neighbors import partitioned

_DIRECTION_ROWS = 128  # of a node; a rough direction is wanted, so that the trees differ


@record("forest", "roots directions thresholds children members edges")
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
        thresholds = np.empty(len(directions))
        children = np.empty((len(directions), 2), np.intp)
        members = np.tile(np.arange(len(E), dtype=np.int32), n_trees)
        edges = np.arange(n_trees * n_leaves + 1, dtype=np.int64) * len(E) // n_leaves

        def split(jobs: list[tuple[int, int]]) -> list[tuple[int, int]]:
            """Share the rows of each run of leaves first:stop between its two halves."""
            firsts, stops = edges[np.transpose(jobs)][:, :, None]
            nodes = [node(*job) for job in jobs]
            halves = []
            some = E.take(members[firsts + picks[nodes] % (stops - firsts)], axis=0)
            directions[nodes] = _leading(some, directions[nodes])
            for at, (first, stop) in zip(nodes, jobs, strict=True):
                middle = (first + stop) // 2
                rows = members[edges[first] : edges[stop]]
                cut = edges[middle] - edges[first]
                along = np.einsum("ij,j->i", E.take(rows, axis=0), directions[at])
                order = partitioned(along, cut)
                thresholds[at] = (along[order[:cut]].max() + along[order[cut:]].min()) / 2
                children[at] = (node(first, middle), node(middle, stop))
                rows[:] = rows[order]
                halves += [(a, b) for a, b in ((first, middle), (middle, stop)) if b - a > 1]
            return halves

        def node(first: int, stop: int) -> int:
            """Number a node after the gap between leaves at which it cuts."""
            return ~first if stop - first == 1 else (first + stop) // 2 - 1 - first // n_leaves

        jobs = [(tree * n_leaves, (tree + 1) * n_leaves) for tree in range(n_trees)]
        roots = np.array([node(*job) for job in jobs])
        while jobs:
            large = len(E) * n_trees > 2000 * len(jobs)
            size = min(math.ceil(len(jobs) / 4), 64) if large else 64
            shares = [jobs[part] for part in spans(len(jobs), size)]
            jobs = [job for halves in threads.parallel_map(split, shares, large) for job in halves]
        return cls(roots, directions, thresholds, children, members, edges)

    def rows(self, leaf: int) -> Array:
        """Return a leaf's rows."""
        return self.members[self.edges[leaf] : self.edges[leaf + 1]]

    def leaves(self, E: Array, roots: Array | None = None) -> Array:
        """Return the (trees, n) leaves in which rows fall, from all the roots or from these."""
        at = np.repeat(self.roots[:, None], len(E), axis=1) if roots is None else roots
        for _ in range(len(self.thresholds).bit_length()):
            nodes = at.clip(0)
            right = np.einsum("tij,ij->ti", self.directions[nodes], E) > self.thresholds[nodes]
            at = np.where(at < 0, at, self.children[nodes, right.astype(np.intp)])
        return ~at

    def table(self, leaves: Array) -> Array:
        """Return the (leaves, size) rows of some leaves; the smaller ones are padded with any."""
        starts = self.edges[leaves]
        stops = self.edges[leaves + 1]
        return self.members.take(starts[:, None] + np.arange((stops - starts).max()), mode="clip")

    def answers(self, leaves: Array, K: Array, coef: Array, nugget: float) -> tuple[Array, Array]:
        """Return each row's expansion in its leaf, and its `closeness`, from −δ to the `table`."""
        sums = np.zeros((len(K), coef.shape[1]))
        powers = np.empty(len(K))
        bounds = self.edges[leaves], self.edges[leaves + 1]
        _answers(*map(frozen, (*bounds, K, coef)), nugget, sums, powers)
        return sums, np.sqrt(powers) + 1e-300


def _leading(rows: Array, directions: Array) -> Array:
    """Take two steps of the power method, for a stack of (rows, columns) samples."""
    rows = rows - rows.mean(axis=1, keepdims=True)
    for _ in range(2):
        directions = np.einsum("ni,nij->nj", np.einsum("nij,nj->ni", rows, directions), rows)
        sizes = np.abs(directions).max(axis=1, keepdims=True)
        directions /= np.where(sizes > 0, sizes, 1.0)
    return directions


@in_place
def _answers(
    starts: Array, stops: Array, K: Array, coef: Array, nugget: float, sums: Array, powers: Array
) -> None:
    for i in range(len(K)):
        own = coef[starts[i] : stops[i]]
        total = 0.0
        for j in range(len(own)):
            total += (nugget - K[i, j]) ** -4
        powers[i] = total
        for t in range(coef.shape[1]):
            total = 0.0
            for j in range(len(own)):
                total += K[i, j] * own[j, t]
            sums[i, t] = total


@in_place
def _powers_within(K: Array, nugget: float, groups: Array, powers: Array) -> None:
    for i in range(len(K)):
        total = 0.0
        for j in range(i):
            term = (nugget - K[i, j]) ** -4 if groups[i] != groups[j] else 0.0
            total += term
            powers[j] += term
        powers[i] = total


def closeness(K: Array, nugget: float, groups: Array) -> Array:
    """Return how well other groups of a leaf surround each row, from the lower triangle of −δ.

    It is √Σδ⁻⁴, and stands in for a power of 1 / variance, which would need the leaf's factor.
    """
    powers = np.empty(len(K))
    _powers_within(frozen(K), nugget, frozen(groups), powers)
    return np.sqrt(powers) + 1e-300
