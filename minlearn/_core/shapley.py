"""Shapley values of a model's response, against its training rows.

A walk goes from a background row to the row explained, changing one column at a time, and credits
each column with the change that it made. The credits add up exactly. Each of a few background
rows is walked in one random order and in its reverse (Mitchell and others, 2022).

Most of the error of so few rows is their own luck, one constant for each column. True values
average 0 over the training rows, so that constant is measured there, and moved into the base.
"""

import math

import numpy as np

from .._numerics import Array, threads
from .._numerics.memory import blocks, spans
from .._numerics.walks import Walker
from .families import Scores
from .kernels import Learned
from .model import Model
from .sample import Sample

_BACKGROUND = 8, 24  # rows: the fewest, for wide tables, and the most
_STEPS = 400  # for each row explained, within those bounds
_LUCK_ROWS = 1000
_STEP_ENTRIES = 2**19  # the features of one job's steps; 4 MB


def representatives(model: Model, sample: Sample, count: int) -> Array:
    """Draw rows by their weights, evenly along the order of the model's response."""
    rows = sample.last(4 * _LUCK_ROWS)
    response = model.response(rows.X)[:, -1]
    order = np.argsort(np.round(response / (np.abs(response).max() or 1), 8), kind="stable")
    mass = np.cumsum(rows.weights[order]) / rows.weights.sum()
    return rows.X[order[np.searchsorted(mass, (np.arange(count) + 0.499) / count)]]


class Shapley:
    """Explains one model. `owners` has the user's column behind each column of its rows."""

    def __init__(self, model: Model, sample: Sample, owners: Array) -> None:
        self.model, self.n_columns = model, owners.max() + 1
        self.used = np.unique(owners[model.columns])
        count = int(np.clip(_STEPS // (2 * len(self.used)), *_BACKGROUND))
        self.background = representatives(model, sample, count)
        self.at_start = model.response(self.background)

        # For each walk, the step at which each column changes. Step 0 is the background row.
        rng, last = np.random.default_rng(0), len(self.used)
        ahead = 1 + np.array([rng.permutation(last) for _ in range(count)])
        self.turns = np.zeros((2 * count, self.n_columns), dtype=np.int64)
        self.turns[:, self.used] = np.r_[ahead, last + 1 - ahead]
        self.owners, self.origins = owners, np.tile(np.arange(count), 2)

        basis, self.walker = model.basis, None
        if isinstance(kernel := basis.kernel, Learned) and not len(basis.ramps):
            starts, mixing = basis.features.unmixed(self.background), basis.features.mixing
            distance = kernel.weights, kernel.amplitudes
            self.walker = Walker(starts, basis.points, mixing, *distance, model.expansion.coef)

        # Each training row needs only one background row, if each of those gets as many.
        n_rows = count * math.ceil(min(len(sample.rows), _LUCK_ROWS) / count)
        X = representatives(model, sample, n_rows)
        walks = np.arange(n_rows)[:, None] % count + [0, count]
        self.luck = self._credits(X, walks).mean(axis=0)
        self.base = self.at_start.mean(axis=0) + self.luck.sum(axis=0)

    def __call__(self, X: Array) -> Array:
        """Return the (n, columns, outputs) values."""
        return self._credits(X, np.tile(np.arange(len(self.turns)), (len(X), 1))) - self.luck

    def _credits(self, X: Array, walks: Array) -> Array:
        """Average the credits of each row's `walks`."""
        at_end = self.model.response(X)

        def job(rows: slice) -> Array:
            some, each = walks[rows].ravel(), walks.shape[1]
            start, end = self.at_start[self.origins[some]], np.repeat(at_end[rows], each, axis=0)
            between = self._between(np.repeat(X[rows], each, axis=0), some)
            path = np.concatenate([start[:, None], start[:, None], *between, end[:, None]], axis=1)
            credits = np.take_along_axis(np.diff(path, axis=1), self.turns[some, :, None], axis=1)
            return credits.reshape(-1, each, *credits.shape[1:]).mean(axis=1)

        width = max(len(self.model.basis.features.source), X.shape[1], 8 * at_end.shape[1], 64)
        size = _STEP_ENTRIES // (walks.shape[1] * len(self.used) * width)
        return np.concatenate(threads.each(job, spans(len(X), max(size, 1))))

    def _between(self, X: Array, walks: Array) -> list[Array]:
        """Return the response after each step but the last, in (walks, steps, outputs) runs."""
        model, features, n_steps = self.model, self.model.basis.features, len(self.used)
        origins, turns = self.origins[walks], self.turns[walks][:, self.owners]
        # What each term reads: its values at the two ends, and the step at which each changes.
        inputs: dict[str, tuple[Array, ...]] = {"X": (self.background, X, turns)}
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
            plain = [first, *(term(rows, Z) for term in model.corrections)]
            linked = [effects.read(walked("positions"))] if effects else []
            scores: Scores = model.summed(plain, linked + [term(rows, Z) for term in others])
            return model.response(rows, scores).reshape(len(X), len(steps), -1)

        steps, width = np.arange(1, n_steps), len(X) * max(len(features.source), X.shape[1])
        return [run(steps[part]) for part in blocks(len(steps), width)]
