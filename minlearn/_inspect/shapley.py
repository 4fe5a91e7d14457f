"""Shapley values of a model's response, against its training rows.

A walk goes from a background row to the row explained, changing one column at a time, and credits
each column with the change that it made. The credits add up exactly. Each of a few background
rows is walked in one random order and in its reverse (Mitchell and others, 2022).

So few rows can stand for all because they are chosen to: their credits for some trial rows average
nearly what those of hundreds do. Most of the error that is left is one constant for each column.
True values average 0 over the training rows, so it is measured there, and moved into the base.
"""

import math
from collections.abc import Callable

import numpy as np

from .._model.model import Model
from .._model.paths import Paths
from .._numerics import Array, linalg, threads
from .._numerics.memory import blocks, spans

_BACKGROUND = 12, 20  # rows: the fewest, for wide tables, and the most
_STEPS = 480  # for each row explained, within those bounds
_CANDIDATES = 96  # for the background
_TRIALS = 8  # rows on which they are tried
_BIAS_ROWS = 1000
_STEP_ENTRIES = 2**19  # the rows of one job's steps; 4 MB


def representatives(model: Model, *counts: int) -> list[Array]:
    """Draw so many training rows by their weights, evenly along the order of their responses."""
    rows = model.training.background.last(2 * _BIAS_ROWS)
    response = model.response(rows.X)[:, -1]
    order = np.argsort(np.round(response / (np.abs(response).max() or 1), 8), kind="stable")
    mass = np.cumsum(rows.weights[order]) / rows.weights.sum()
    return [rows.X[order[np.searchsorted(mass, (np.arange(n) + 0.499) / n)]] for n in counts]


class Shapley:
    """Explains one model. `owners` has the user's column behind each column of its rows."""

    def __init__(self, model: Model, owners: Array) -> None:
        used = np.unique(owners[model.columns])
        count = int(np.clip(_STEPS // (2 * len(used)), *_BACKGROUND))
        n_rows = count * math.ceil(min(4 * len(model.training.background.rows), _BIAS_ROWS) / count)
        candidates, trials, X = representatives(model, _CANDIDATES, _TRIALS, n_rows)
        # For each candidate's two walks, the step at which each column changes; 0 if never.
        rng = np.random.default_rng(0)
        ahead = 1 + np.array([rng.permutation(len(used)) for _ in range(_CANDIDATES)])
        permutations = np.zeros((_CANDIDATES, 2, owners.max() + 1), dtype=np.int64)
        permutations[:, :, used] = np.stack([ahead, len(used) + 1 - ahead], axis=1)

        # A pair of walks gives the same credits, but for their sign, from either end.
        each, trial = np.divmod(np.arange(_CANDIDATES * _TRIALS), _TRIALS)
        credits = _Walks(model, trials, owners)(trial, permutations[each], candidates[each])
        credits = credits[..., :4].reshape(_CANDIDATES, _TRIALS, -1)
        chosen = _herd((credits - credits.mean(axis=1)[:, None]).reshape(_CANDIDATES, -1), count)
        self.walks = _Walks(model, candidates[chosen], owners)
        self.permutations = permutations[chosen]

        # Each training row needs only one background row, if each of those gets as many.
        own = np.arange(n_rows) % count
        self.bias = self.walks(own, self.permutations[own], X).mean(axis=0)
        self.base = self.walks.at_start.mean(axis=0) + self.bias.sum(axis=0)

    def __call__(self, X: Array) -> Array:
        """Return the (n, columns, outputs) values."""
        count = len(self.permutations)
        origins = np.tile(np.arange(count), len(X))
        credits = self.walks(origins, self.permutations[origins], X, count)
        return credits.reshape(len(X), count, *self.bias.shape).mean(axis=1) - self.bias


class _Walks:
    """Walks from a few `starts`."""

    def __init__(self, model: Model, starts: Array, owners: Array) -> None:
        self.model = model
        self.starts = starts
        self.owners = owners
        self.at_start = model.response(starts)
        self.prepared: dict[int, Callable[..., Array]] = {}

    def __call__(self, origins: Array, permutations: Array, X: Array, each: int = 1) -> Array:
        """Return the mean credits of each pair of walks. A row of X ends `each` pairs in turn."""
        at_end = self.model.response(X)
        steps = np.arange(1, permutations.max())

        def job(pairs: slice) -> Array:
            start = origins[pairs].repeat(2)
            end = np.arange(2 * pairs.start, 2 * pairs.stop) // (2 * each)
            order = np.concatenate(permutations[pairs])
            responses = [self.at_start[start, None]] * 2
            for part in blocks(len(steps), len(start) * X.shape[1]):
                changes = order[:, self.owners]
                paths = Paths(self.starts, start, X[end], changes, steps[part], self.prepared)
                values = self.model.response(paths.rows, paths)
                responses.append(values.reshape(len(start), -1, values.shape[1]))
            changes = np.diff(np.hstack([*responses, at_end[end, None]]), axis=1)
            credits = np.take_along_axis(changes, order[:, :, None], axis=1)
            return (credits[::2] + credits[1::2]) / 2

        width = 2 * (len(steps) + 1) * max(X.shape[1], 8 * self.model.n_scores, 64)
        size = min(_STEP_ENTRIES // width, len(origins) // 2 + 1)
        return np.concatenate(threads.parallel_map(job, spans(len(origins), size)))


def _herd(V: Array, count: int) -> Array:
    """Choose rows whose mean is near that of all: greedily (Welling, 2009), then by swaps."""
    V = (V - V.mean(axis=0)) / (np.abs(V).max() or 1.0)
    products = linalg.matmul(V, V.T)
    chosen: list[int] = []
    for _ in range(4 * count):
        chosen = chosen[1 - count :]
        costs = np.round(2 * products[chosen].sum(axis=0) + products.diagonal(), 6)
        costs[chosen] = np.inf
        chosen.append(int(costs.argmin()))
    return np.array(chosen)
