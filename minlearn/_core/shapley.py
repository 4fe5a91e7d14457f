"""Shapley values of a model's response, against its training rows.

A walk goes from a background row to the row explained, changing one column at a time, and credits
each column with the change that it made. The credits add up exactly. Each of a few background
rows is walked in one random order and in its reverse (Mitchell and others, 2022).

So few rows can stand for all because they are chosen to: their credits for some trial rows average
nearly what those of hundreds do. Most of the error that is left is one constant for each column.
True values average 0 over the training rows, so it is measured there, and moved into the base.
"""

import math

import numpy as np

from .._numerics import Array, linalg, threads
from .._numerics.memory import blocks, spans
from .._numerics.walks import Walker
from .families import Scores
from .kernels import Learned
from .model import Model
from .sample import Sample
from .terms import Leaves

_BACKGROUND = 12, 20  # rows: the fewest, for wide tables, and the most
_STEPS = 480  # for each row explained, within those bounds
_CANDIDATES, _TRIALS = 96, 8  # rows
_LUCK_ROWS = 1000
_MOST_CANCELLING = 1000  # the coefficients' norm over the expansion's spread, in single precision
_STEP_ENTRIES = 2**19  # the features of one job's steps; 4 MB


def representatives(model: Model, sample: Sample, *counts: int) -> list[Array]:
    """Draw so many rows by their weights, evenly along the order of the model's response."""
    rows = sample.last(2 * _LUCK_ROWS)
    response = model.response(rows.X)[:, -1]
    order = np.argsort(np.round(response / (np.abs(response).max() or 1), 8), kind="stable")
    mass = np.cumsum(rows.weights[order]) / rows.weights.sum()
    return [rows.X[order[np.searchsorted(mass, (np.arange(n) + 0.499) / n)]] for n in counts]


class Shapley:
    """Explains one model. `owners` has the user's column behind each column of its rows."""

    def __init__(self, model: Model, sample: Sample, owners: Array) -> None:
        used, rng = np.unique(owners[model.columns]), np.random.default_rng(0)
        count = int(np.clip(_STEPS // (2 * len(used)), *_BACKGROUND))
        n_rows = count * math.ceil(min(4 * len(sample.rows), _LUCK_ROWS) / count)
        candidates, trials, X = representatives(model, sample, _CANDIDATES, _TRIALS, n_rows)

        # For each candidate's two walks, the step at which each column changes; 0 is never.
        ahead = 1 + np.array([rng.permutation(len(used)) for _ in range(_CANDIDATES)])
        turns = np.zeros((_CANDIDATES, 2, owners.max() + 1), dtype=np.int64)
        turns[:, :, used] = np.stack([ahead, len(used) + 1 - ahead], axis=1)

        # A pair of walks gives the same credits, but for their sign, from either end.
        each, trial = np.divmod(np.arange(_CANDIDATES * _TRIALS), _TRIALS)
        credits = Walks(model, trials, owners)(candidates[each], np.c_[trial, trial], turns[each])
        credits = credits[..., :4].reshape(_CANDIDATES, _TRIALS, -1)
        chosen = _herd((credits - credits.mean(axis=1)[:, None]).reshape(_CANDIDATES, -1), count)
        self.walks, self.turns = Walks(model, candidates[chosen], owners), turns[chosen]

        # Each training row needs only one background row, if each of those gets as many.
        own = np.arange(n_rows) % count
        self.luck = self.walks(X, np.c_[own, own], self.turns[own]).mean(axis=0)
        self.base = self.walks.at_start.mean(axis=0) + self.luck.sum(axis=0)

    def __call__(self, X: Array) -> Array:
        """Return the (n, columns, outputs) values."""
        origins = np.arange(len(self.turns)).repeat(2)
        return self.walks(X, origins[None], np.concatenate(self.turns)[None]) - self.luck


def _herd(V: Array, count: int) -> Array:
    """Choose rows whose mean is near that of all: greedily (Welling, 2009), then by swaps."""
    V = (V - V.mean(axis=0)) / (np.abs(V).max() or 1.0)
    products, chosen = linalg.matmul(V, V.T), list[int]()
    for _ in range(4 * count):
        chosen = chosen[1 - count :]
        costs = np.round(2 * products[chosen].sum(axis=0) + products.diagonal(), 6)
        costs[chosen] = np.inf
        chosen.append(int(costs.argmin()))
    return np.array(chosen)


class Walks:
    """Walks from a few `starts`."""

    def __init__(self, model: Model, starts: Array, owners: Array) -> None:
        self.model, self.starts, self.owners = model, starts, owners
        self.at_start, self.n_steps = model.response(starts), len(np.unique(owners[model.columns]))
        basis, self.walker = model.basis, None
        spread = model.expansion.encoded(basis.features(starts)).std(axis=0)
        precise = np.all(np.linalg.norm(model.expansion.coef, axis=0) <= _MOST_CANCELLING * spread)
        if isinstance(kernel := basis.kernel, Learned) and precise and not len(basis.ramps):
            U, mixing = basis.features.unmixed(starts), basis.features.mixing
            distance = kernel.weights, kernel.amplitudes
            self.walker = Walker(U, basis.points, mixing, *distance, model.expansion.coef)

    def __call__(self, X: Array, origins: Array, turns: Array) -> Array:
        """Average the credits of each row's walks. The other two broadcast along the rows."""
        at_end, each = self.model.response(X), origins.shape[1]
        origins, turns = (np.broadcast_to(A, (len(X), *A.shape[1:])) for A in (origins, turns))

        def job(rows: slice) -> Array:
            first, steps = origins[rows].ravel(), np.concatenate(turns[rows])
            start, end = self.at_start[first], np.repeat(at_end[rows], each, axis=0)
            between = self._between(np.repeat(X[rows], each, axis=0), first, steps[:, self.owners])
            path = np.concatenate([start[:, None], start[:, None], *between, end[:, None]], axis=1)
            credits = np.take_along_axis(np.diff(path, axis=1), steps[:, :, None], axis=1)
            return credits.reshape(-1, each, *credits.shape[1:]).mean(axis=1)

        width = max(len(self.model.basis.features.source), X.shape[1], 8 * at_end.shape[1], 64)
        size = min(_STEP_ENTRIES // (each * self.n_steps * width), len(X) // 2 + 1)
        return np.concatenate(threads.each(job, spans(len(X), max(size, 1))))

    def _between(self, X: Array, origins: Array, turns: Array) -> list[Array]:
        """Return the response after each step but the last, in (walks, steps, outputs) runs."""
        model, features, n_steps = self.model, self.model.basis.features, self.n_steps
        # What each term reads: its values at the two ends, and the step at which each changes.
        inputs: dict[str, tuple[Array, ...]] = {"X": (self.starts, X, turns)}
        inputs["U"] = *map(features.unmixed, inputs["X"][:2]), turns[:, features.source]
        if effects := model.effects:
            ends = map(effects.grid.positions, inputs["X"][:2])
            inputs["positions"] = *ends, turns[:, effects.grid.columns]
        quick = (
            self.walker(inputs["U"][1], inputs["U"][2], origins, n_steps) if self.walker else None
        )

        def run(steps: Array) -> Array:
            def walked(name: str) -> Array:
                start, end, turn = inputs[name]
                rows = np.where(turn[:, None] <= steps[:, None], end[:, None], start[origins, None])
                return rows.reshape(-1, end.shape[1])

            others = [term for term in model.linked if term is not effects]
            rows = walked("X") if others or model.corrections or model.trends else X
            needed = quick is None or model.corrections or (others and not effects)
            Z = features.mix(walked("U")) if needed else rows
            if quick is None:
                first = model.expansion(rows, Z)
            else:
                encoded = quick[:, steps].reshape(-1, quick.shape[2]) + model.expansion.intercept
                first = model.expansion.targets.decode(encoded)
            trees = origins.repeat(len(steps))  # the walks share the trees out among them
            plain = [first] + [
                term.by_one_tree(Z, trees) if isinstance(term, Leaves) else term(rows, Z)
                for term in model.corrections
            ]
            linked = [effects.read(walked("positions"))] if effects else []
            scores: Scores = model.summed(plain, linked + [term(rows, Z) for term in others])
            return model.response(rows, scores).reshape(len(X), len(steps), -1)

        steps, width = np.arange(1, n_steps), len(X) * max(len(features.source), X.shape[1])
        return [run(steps[part]) for part in blocks(len(steps), width)]
