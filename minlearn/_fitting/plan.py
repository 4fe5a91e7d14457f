"""What the user asked for, as `Settings`; and what will be done about it, as a `Plan`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._core import cached, limits
from .._core.data import Data
from .._core.families import PILE, Family, Gaussian
from .._core.features import Features
from .._core.kernels import EUCLIDEAN, Kernel
from .._core.sample import Sample, differs
from .._numerics import Array, threads
from .._solvers.problem import Problem, Solution, require_matrices
from .._solvers.routes import least_squares
from .._solvers.tuning import Alphas
from . import dependence, sampling, thresholds
from .references import OutputRule, ReferenceRule
from .typos import without_typos

_LARGEST_SAMPLE = 250_000  # rows; half as many references would not fit in any memory
_MANY_ZEROS = 0.2  # of the rows
_LEAST_SKEW = 0.4  # of a count; one with less is so far from 0 that the link hardly matters


class Rules(NamedTuple):
    """What the user requires: a loss, a monotone sign for each column, and no interactions."""

    loss: str = "squared_error"
    signs: Array | None = None
    interactions: str | None = None

    @property
    def binding(self) -> bool:
        """Whether the effects must give the prediction its whole shape."""
        return self.signs is not None or self.interactions is not None

    def poisson(self, sample: Sample) -> bool:
        """Say whether to take the log link. Unasked, it is for counts and for many zeros."""
        if self.loss != "auto":
            return self.loss == "poisson"
        y = sample.Y[:, 0]
        if sample.Y.shape[1] > 1 or y.min() < 0 or len(np.unique(y)) < 3:
            return False
        u = y / y.max() - np.mean(y / y.max())
        skewed = np.mean(u**3) > _LEAST_SKEW * np.mean(u**2) ** 1.5
        capped = np.sum(y == y.max()) > max(PILE * len(y), 4)
        counts = y.min() <= 1 and not np.any(y % 1)
        return bool(skewed and not capped and (counts or np.mean(y == 0) >= _MANY_ZEROS))


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, in the terms that a fit needs. The models differ only in these."""

    family: Family
    kernel: Kernel | None  # None: a distance is to be learned
    alphas: Alphas
    scaling: str | None
    references: ReferenceRule
    kinds: Array  # of the columns: "number", "date", "category" or "code"
    outputs: OutputRule | None = None  # the MLM's output references
    solve: Callable[[Problem, Alphas], Solution] = least_squares
    intercept: bool = True
    find_gamma: bool = False
    count_mistakes: bool = False
    use_unlabeled: bool = False  # rows of zero weight also shape the features and the references
    alpha_per_target: bool = False
    rules: Rules = field(default_factory=Rules)


@dataclass(frozen=True)
class Plan:
    """The rows on which a fit makes its choices, its route, and all that it does unasked."""

    settings: Settings
    data: Data
    pool: Sample  # the rows from which references are drawn
    sample: Sample  # the labelled rows on which choices are judged; usually the same
    n_references: int
    local: bool  # whether a small global fit is corrected by local ones
    kernel: Kernel | None
    scaling: str | None  # None, "standard", "robust", "like units" or "learned"
    outputs: OutputRule | None  # None fits the targets themselves
    bounded: bool  # whether predictions keep within the targets' natural bounds
    may_warp: bool  # whether a skewed target may be fitted through a warp too
    effects: bool  # whether effects are fitted, and blended with the distance terms
    pairs: bool  # whether they take in pairs of columns, and every level of a category
    poisson: bool  # whether they are under the log link
    by_likelihood: bool  # whether ``alpha`` and ``gamma`` are chosen as a Gaussian process's are

    @property
    def route(self) -> str:
        """The kind of solve: "graph", "local", "exact" or "reduced"."""
        if self.settings.use_unlabeled or self.local:
            return "local" if self.local else "graph"
        every_row = self.pool.whole and self.n_references == len(self.pool)
        return "exact" if every_row and self.settings.references.method != "given" else "reduced"

    @classmethod
    def of(cls, data: Data, settings: Settings, rng: np.random.Generator) -> "Plan":
        """Sample the rows, and decide. An explicit ``alpha`` gets plain least squares."""
        alphas, rule, outputs = settings.alphas, settings.references, settings.outputs
        kernel, regression = settings.kernel, settings.family.regression
        tuned, rules = not alphas.values, settings.rules
        guarded = tuned and regression and settings.scaling in ("auto", "learned")
        usual_outputs = outputs is None or outputs.method == "auto"
        may_go_local = tuned and kernel is None and rule.automatic and usual_outputs

        # The rows, without any slips, and which of them are held out together.
        pool, sample, count = _draw(data, settings, may_go_local, rng)
        if guarded and (cleaned := without_typos(data, sample)):
            data, (pool, sample, count) = cleaned, _draw(cleaned, settings, may_go_local, rng)
        flexible = alphas.searched or 3 * count > len(sample)  # enough to learn rows by heart
        with threads.one_blas_thread():
            sample = dependence.mark(sample, data.n_classes, flexible, alphas.searched)

        # The distance, and what it is fitted to.
        scaling = _scaling(settings, sample)
        if kernel is None and scaling != "learned":
            kernel = EUCLIDEAN
        papers = outputs and not (usual_outputs and outputs.solver == "auto" and rule.size != "cv")
        if tuned and regression and not papers:
            outputs = None  # multilaterating expected distances would not give the mean
        bounded = guarded and (kernel is None or kernel.norm is not None)  # a dot product runs on
        few = len(sample) <= limits.LIKELIHOOD_ROWS
        one_positive = sample.Y.shape[1] == 1 and sample.Y.min() >= 0 and sample.Y.any()
        independent = sample.groups is None and not sample.replicates
        process = tuned and regression and not (settings.outputs or settings.use_unlabeled)

        # The effects, and their link.
        default = tuned and kernel is None and not papers
        poisson = regression and (default or rules.loss != "auto") and rules.poisson(sample)
        # Least squares cannot tell a risk of 1% from one of 0.01%, whatever its kernel.
        small_risks = tuned and data.n_classes == 2 and scaling == "learned"
        n_classes = 0 if regression else sample.Y.shape[1]
        mixed = np.isin(settings.kinds, ("category", "code")).any()
        most_classes = limits.CLASSES_WITH_EFFECTS if mixed else limits.FEW_CLASSES
        affordable = n_classes <= most_classes and not settings.use_unlabeled
        pairs = n_classes <= limits.FEW_CLASSES and rules.interactions is None
        return cls(
            *(settings, data, pool, sample, count),
            local=may_go_local and len(sample) > limits.EXACT_ROWS,
            kernel=kernel,
            scaling=scaling,
            outputs=outputs,
            bounded=bounded,
            # On a few rows, a kernel's width cannot be made to suit both a target and its warp.
            may_warp=bool(bounded and one_positive and settings.intercept and not outputs)
            and not ((few and kernel) or rules.binding),
            effects=poisson or rules.binding or (affordable and (default or small_risks)),
            pairs=pairs or rules.interactions == "pairwise",
            poisson=poisson,
            by_likelihood=process and independent and few and len(sample) > 3,
        )

    @property
    def side_by_side(self) -> bool:
        """Whether the effects are fitted beside the distances. More rows keep all cores busy."""
        return self.effects and self.local and len(self.sample) <= limits.SAMPLE_ROWS

    @cached
    def steps(self) -> Features:
        """A feature for each threshold at which the target jumps."""
        return thresholds.steps(self.sample, self.settings.kinds, self.settings.family)

    @property
    def signs(self) -> Array:
        """Each column's monotone rule."""
        signs = self.settings.rules.signs
        return np.zeros(len(self.settings.kinds), dtype=int) if signs is None else signs

    @property
    def stacked(self) -> bool:
        """Whether the distance terms fit the effects' residuals, without the ruled columns."""
        if not self.signs.any() or self.settings.rules.interactions:
            return False
        return bool(differs(self.sample.X, self.sample.X[0])[:, self.signs == 0].any())

    def on_residuals(self, residuals: Array, weights: Array) -> "Plan":
        """Return the plan for that second fit, given a value for each row drawn."""
        sample = replace(self.sample, Y=residuals, row_weights=weights)
        kinds = np.where(self.signs == 0, self.settings.kinds, "ruled")
        settings = replace(self.settings, family=Gaussian(), kinds=kinds, rules=Rules())
        data = sample.data()
        return replace(self, settings=settings, data=data, pool=sample, sample=sample, outputs=None)

    def optimism(self, n_weights: float, searched: bool = False) -> float:
        """Return true errors over those on held-out rows, which the learner and searches have seen.

        Each weight that the rows have set makes their errors look smaller by 1 / n (Akaike). The
        count misses weights that moved only a little, so it is taken half as much again.
        """
        settings, n_rows = self.settings, len(self.sample)
        n_units = np.count_nonzero(np.bincount(self.sample.units))
        # Some weights are set by the rows, and some by the groups.
        n = n_rows if self.sample.groups is None else math.isqrt(n_rows * n_units)
        searches = len(settings.alphas.values) != 1, settings.find_gamma, settings.use_unlabeled
        by_search = 1 / n_units + 60 / n_units**2  # a search costs far more on a few rows
        return math.exp(min(1.5 * n_weights / n, 0.5)) * (1 + searched * sum(searches) * by_search)


def _draw(data: Data, settings: Settings, may_go_local: bool, rng: Any) -> tuple[Any, Any, int]:
    """Return the pool, the sample, and the number of references; too many are refused at once."""
    rule, given = settings.references, settings.references.method == "given"
    source = replace(data, weights=None) if settings.use_unlabeled else data
    count = rule.count(len(data))
    size = max(0 if given else min(2 * count, _LARGEST_SAMPLE), limits.FEWEST_SAMPLED)
    if may_go_local:
        size = max(size, min(limits.LOCAL_ROWS, limits.LOCAL_ENTRIES // data.X.shape[1]))
    pool = sample = sampling.covering(source, size, 0 if given else count, rng)
    repetitive = not pool.whole and 2 * len(pool) < len(pool.rows)
    if pool.whole or (repetitive and rule.size == "share"):
        count = rule.count(len(pool))
    elif not given and len(pool) < _LARGEST_SAMPLE / 2:
        count = min(count, len(pool))
    if may_go_local and len(pool) > limits.EXACT_ROWS:
        # Just past the exact route more references are cheap, and leave no step in accuracy.
        count = max(limits.GLOBAL_REFERENCES, limits.EXACT_ROWS**2 // (2 * len(pool)))
    exact = not given and count >= len(pool) and (pool.whole or count == len(data))
    copies = (2 if settings.alphas.searched else 1) if exact else 4
    require_matrices(count, 8 if settings.use_unlabeled else copies)
    if settings.use_unlabeled:
        sample = sampling.covering(data, limits.FEWEST_SAMPLED, 0, rng)
    return pool, sample, min(count, len(pool))


def _scaling(settings: Settings, sample: Sample) -> str | None:
    """Learn the features' weights if that was asked for or would help, and the rows are enough."""
    kernel, asked, fewest = settings.kernel, settings.scaling, limits.FEWEST_TO_LEARN
    if asked != "auto":
        return "robust" if asked == "learned" and len(sample) < limits.FEWEST_IF_ASKED else asked
    if kernel is not None and kernel.norm is None:
        return "standard"
    if settings.use_unlabeled:  # the labels are too few to learn from
        return "like units"
    if kernel is not None:  # gamma will be chosen on these rows too
        n_columns = np.count_nonzero(differs(sample.X[: 5 * fewest], sample.X[0]).any(axis=0))
        fewest = int(np.clip(2 * n_columns, 2 * fewest, 5 * fewest))
    return "learned" if len(sample) >= fewest else "robust"
