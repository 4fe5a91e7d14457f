"""What a term of a model can do, and how terms are put together while a model is fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._data.data import Data, RowFunction
from .._data.folds import CVPlan
from .._data.sample import Sample
from .._numerics import Array
from .._records import record
from .basis import Basis
from .paths import Paths

# Given one or two columns and some of their levels, it says which levels many rows have.
CommonTest = Callable[[Array, Array], Array]


class Batch(NamedTuple):
    """Further rows for a fitted term, and what is kept of the earlier ones."""

    data: Data
    sample: Sample  # of that data
    past: Sample
    n_past: int  # the rows that `past` stands for
    held: CVPlan  # rows of both, for which out-of-fold values are wanted
    # What to add to the term's values to get the model's scores, if some terms cannot learn.
    offset: Callable[[Array], Array] | None = None

    def with_targets(self, transform: RowFunction) -> "Batch":
        """Return this batch with ``transform(X, Y)`` for all of its targets."""
        return Batch(
            self.data.with_targets(transform),
            self.sample.with_targets(transform),
            self.past.with_targets(transform),
            self.n_past,
            replace(self.held, units=self.held.units.with_targets(transform)),
            self.offset,
        )


class Term:
    """One part of a model. Each kind lives in a module of its own, and overrides what it needs."""

    name = "the fit on the distances"  # in the summary, if batches do not update it
    learns_from_batches = True
    later_excess: float | None = None  # the squared error that later rows have beyond held-out ones

    @property
    def columns(self) -> Array:
        """The columns of X that it reads."""
        raise NotImplementedError

    def __call__(self, X: Array) -> Array:
        """Return the (n, outputs) values that it adds to the scores."""
        raise NotImplementedError

    def along(self, paths: Paths) -> Array:
        """Return the values at each step of some paths."""
        return self(paths.rows)

    def describe(self, titles: Array) -> dict[str, str]:
        """Return its lines of the summary, by heading. `titles` names each column of X."""
        raise NotImplementedError

    @property
    def references(self) -> Basis | None:
        """The rows, or centres, from whose distances it is computed."""
        return None

    def without_rare(self, is_common: CommonTest) -> "Term":
        """Leave out what it knows of levels that few rows have."""
        return self

    def imitating(self, X: Array, values: Array) -> "Term | None":
        """Return a term of its shape that is fitted to another's values, if it can give one."""
        return None

    def update(self, batch: Batch) -> tuple["Term", Array | None]:
        """Learn from a batch. Return the new term, and its out-of-fold values if it has any."""
        return self, None

    def extrapolate(self, X: Array, means: Array) -> Array:
        """Carry predictions on beyond the training data."""
        return means

    def extra_variance(self, X: Array, means: Array) -> Array | float:
        """Return the variance that extrapolating adds to these predictions."""
        return 0.0

    def calibrated(self, X: Array) -> "Term":
        """Add no variance that the residuals of these rows already show."""
        return self

    def clip(self, X: Array) -> Array:
        """Move rows to where it starts to extrapolate."""
        return X


@record("terms", "term weight first fixed")
@dataclass(frozen=True)
class WeightedTerm:
    """A term's place in the sum: its outputs, times their weights, add to a run of the scores."""

    term: Term
    weight: Array  # (outputs,)
    first: int = 0
    fixed: bool = False  # whether later batches leave it as it is

    @property
    def learns(self) -> bool:
        """Whether later batches update it."""
        return self.term.learns_from_batches and not self.fixed

    @property
    def outputs(self) -> slice:
        """The scores that it adds to."""
        return slice(self.first, self.first + len(self.weight))


@dataclass(frozen=True)
class Stage:
    """Some weighted terms, and the out-of-fold scores that they give each row of a sample."""

    terms: tuple[WeightedTerm, ...]
    oof: Array  # (rows drawn, scores); NaN for a row that was not held out

    @classmethod
    def of(cls, term: Term, oof: Array) -> "Stage":
        """Take one term at full weight."""
        return cls((WeightedTerm(term, np.ones(oof.shape[1])),), oof)

    def __add__(self, other: "Stage") -> "Stage":
        narrow, wide = sorted((self.oof, other.oof), key=lambda oof: oof.shape[1])
        oof = wide.copy()
        oof[:, : narrow.shape[1]] += narrow
        return Stage(self.terms + other.terms, oof)

    def __mul__(self, weight: Array | float) -> "Stage":
        """Multiply by one weight, or by one for each output of terms that all have the same."""
        terms = tuple(replace(each, weight=each.weight * weight) for each in self.terms)
        return Stage(terms, self.oof * weight)

    def moved(self, offset: int, fixed: bool = False) -> "Stage":
        """Add to the scores that lie so much further on."""
        terms = tuple(replace(each, first=each.first + offset, fixed=fixed) for each in self.terms)
        return Stage(terms, np.pad(self.oof, ((0, 0), (offset, 0))))
