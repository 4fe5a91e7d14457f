"""Cross-fitting: keeping each row's target from the choices behind its own held-out prediction.

The solves leave a row out in closed form, but only from their coefficients. The distance, the
screening, the thresholds, the pairs and the penalties are *choices* that would still have seen it.
So they are made once without each of three folds, and a row's out-of-fold score comes from a solve
on all the other rows under the choices that never saw its fold (Chernozhukov and others, 2018).
The model itself takes the choices of all three together.

With many rows, one fold is enough to judge by, and the other two to choose by. The model then
takes the choices that were made without that fold, and is solved only once.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from .._data.sample import Sample, numbered, sorted_order
from .._model.terms import Stage
from .._numerics import Array

Choice = TypeVar("Choice")

_FOLDS = 3  # halves would lose 1% in accuracy, and each further fold costs a fit
MANY_ROWS = 2400
_MANY_GROUPS = 300
FEW_ROWS = 40  # on so few, even a kernel's width and ``alpha`` flatter the rows that chose them


@dataclass(frozen=True)
class Folds:
    """Masks over the rows drawn in a sample. Lists of choices run parallel to `seen`."""

    held: list[Array]  # the rows of each fold
    seen: list[Array]  # the rows outside each fold; and lastly all, if there are several folds
    ranks: Array  # of the distinct rows, in a random order

    @classmethod
    def of(cls, sample: Sample, seed: int, every_row: bool) -> "Folds":
        """Cut the sample into thirds, between its groups or else between its distinct rows."""
        ranks = np.arange(len(sample))
        is_large = len(sample) > MANY_ROWS
        if not is_large:  # sorting first makes the rows' order irrelevant
            ranks[sorted_order(sample.X)] = np.random.default_rng(seed).permutation(len(sample))
        units = ranks[sample.inverse]
        if sample.groups is not None:
            groups = numbered(sample.groups)
            order = np.argsort(units, kind="stable")
            first = np.unique(groups[order], return_index=True)[1]
            # Large groups come early in that order, so deal them round.
            dealt = np.lexsort((first, numbered(first) % _FOLDS))
            units = np.argsort(dealt)[groups]
        n_units = units.max() + 1
        fold = units * _FOLDS // n_units
        held = [fold == k for k in np.unique(fold)]
        if is_large and n_units >= _MANY_GROUPS and not every_row:
            return cls(held[-1:], [~held[-1]], ranks)
        everything = fold >= 0
        if len(held) == 1:
            return cls(held, [everything], ranks)
        return cls(held, [*(~rows for rows in held), everything], ranks)

    @classmethod
    def none(cls, sample: Sample) -> "Folds":
        """Hide nothing, for a fit in which the targets make no such choice."""
        everything = np.ones(len(sample.rows), dtype=bool)
        return cls([everything], [everything], np.arange(len(sample)))

    @property
    def judged(self) -> Array:
        """The rows that get an out-of-fold score."""
        return np.any(self.held, axis=0)

    def of_units(self, sample: Sample, units: Sample) -> "Folds":
        """Return the masks over some of the sample's distinct rows, or over a plan's units."""
        drawn = np.searchsorted(sample.rows, units.rows[units.first])
        return Folds(
            [mask[drawn] for mask in self.held], [mask[drawn] for mask in self.seen], self.ranks
        )

    def pooled(self, choices: list[Choice], pool: Callable[[list[Choice]], Choice]) -> list[Choice]:
        """Append the model's own choice to those of several folds."""
        return choices if len(choices) == 1 else [*choices, pool(choices)]

    def merged(self, stages: Iterable[Stage]) -> Stage:
        """Return the last stage's terms, with each fold's scores from the stage that is its own."""
        stages = list(stages)
        oof = stages[-1].oof.copy()
        for rows, stage in zip(self.held, stages, strict=False):
            oof[rows] = stage.oof[rows]
        return replace(stages[-1], oof=oof)

    def masked(self, stage: Stage) -> Stage:
        """Drop the scores of the rows that the choices have seen."""
        return replace(stage, oof=np.where(self.judged[:, None], stage.oof, np.nan))
