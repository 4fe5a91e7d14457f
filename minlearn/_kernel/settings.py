"""What the user asked for, and the rows on which a fit makes its choices."""

from dataclasses import dataclass, replace

import numpy as np

from .._data import duplicates, limits, sampling
from .._data.data import Data, RowFunction
from .._data.sample import Sample
from .._model.basis import Kernel
from .._model.links import Link
from .._numerics import Array, threads
from .graph import GraphSolver
from .multilateration import OutputRule
from .problem import RidgeProblem, Solution
from .references import ReferenceRule
from .routes import least_squares, paper_or_spline
from .tuning import Alphas

LEFT_TO_US = "auto", "learned"  # the scalings that may be learned from the targets

_LARGEST_SAMPLE = 250_000  # rows; half as many references would not fit in any memory


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, in the terms that a fit needs. The models differ only in these."""

    link: Link
    kernel: Kernel | None  # None: a distance is to be learned
    alphas: Alphas
    scaling: str | None
    references: ReferenceRule
    kinds: Array  # of the columns, as `Schema` has them; but "time" for a number that is the time
    is_mlm: bool = False  # so that ``alpha=0`` stands for the paper's Eq. 3
    outputs: OutputRule | None = None  # None fits the targets themselves
    graph: GraphSolver | None = None  # with one, rows of zero weight are unlabelled rows
    intercept: bool = True
    find_gamma: bool = False
    count_mistakes: bool = False
    alpha_per_target: bool = False
    time: int | None = None  # the column along which new rows will come later

    @property
    def is_automatic(self) -> bool:
        """Whether the scaling is left to us, which asks for the automatic pipeline."""
        return self.scaling in LEFT_TO_US

    @property
    def is_default(self) -> bool:
        """Whether this is the MLM with its distance, its ``alpha`` and its outputs left to us."""
        return self.kernel is None and not (self.alphas.values or self.outputs)

    def solve(self, problem: RidgeProblem, alphas: Alphas) -> Solution:
        """Solve as this model does."""
        return (self.graph or (paper_or_spline if self.is_mlm else least_squares))(problem, alphas)


@dataclass(frozen=True)
class TrainingSet:
    """The data, and the samples of it that are held in memory during a fit."""

    data: Data
    pool: Sample  # the rows from which references are drawn
    sample: Sample  # the labelled rows on which choices are judged; without a graph, the same
    n_references: int
    seed: int  # for stages whose random choices must not depend on each other's

    @classmethod
    def draw(
        cls, data: Data, settings: Settings, rng: np.random.Generator, at_least: int = 0
    ) -> "TrainingSet":
        """Sample the rows, count the references, and find which rows are held out together."""
        seed = int(rng.integers(2**32))
        rule = settings.references
        count = rule.count(len(data))
        wanted = 0 if rule.method == "given" else count
        size = max(min(2 * wanted, _LARGEST_SAMPLE), limits.FEWEST_SAMPLED, at_least)
        source = replace(data, weights=None) if settings.graph else data
        categories = np.flatnonzero(np.isin(settings.kinds, ("category", "code")))
        pool = sample = sampling.covering(source, size, wanted, categories, rng)
        if pool.is_full_data or (rule.size == "share" and 2 * len(pool) < len(pool.rows)):
            count = rule.count(len(pool))
        count = min(count, len(pool))
        if settings.graph:
            sample = sampling.covering(data, limits.FEWEST_SAMPLED, 0, categories, rng)
        searching = settings.alphas.searched
        flexible = searching or 3 * count > len(sample)  # enough to learn rows by heart
        with threads.one_blas_thread():
            sample = duplicates.mark(sample, data.n_classes, flexible, searching)
        return cls(data, pool if settings.graph else sample, sample, count, seed)

    def with_targets(self, transform: RowFunction) -> "TrainingSet":
        """Return these rows with ``transform(X, Y)`` for their targets."""
        sample = self.sample.with_targets(transform)
        pool = sample if self.pool is self.sample else self.pool.with_targets(transform)
        return replace(self, data=self.data.with_targets(transform), pool=pool, sample=sample)
