"""An estimator's parameters, in the terms that a fit needs."""

from collections.abc import Callable
from dataclasses import dataclass

from .._core import Track
from .._core.kernels import Kernel
from .._numerics import Array
from .._solvers.problem import Problem
from .._solvers.routes import Solved, least_squares
from .._solvers.tuning import Alphas
from .output_references import OutputRule


@dataclass(frozen=True)
class ReferenceRule:
    """How many references there are, and how they are found."""

    method: str = "auto"  # or "random", "maximin", "kmeans", "centers", or "given" `rows`
    size: str = "auto"  # or "cv", or a "count" or a "share" given as `amount`
    amount: float = 0  # for "auto", the most
    rows: tuple[int, ...] = ()
    n_init: int | None = None  # of k-means, for "centers"
    per_class: bool = False

    @property
    def automatic(self) -> bool:
        """Whether the user left both choices to us."""
        return self.method == self.size == "auto"

    def count(self, n_rows: int) -> int:
        """Return the number of references to take from so many rows."""
        if self.method == "given":
            return len(self.rows)
        if self.size == "share":
            return max(1, round(self.amount * n_rows))
        return n_rows if self.size == "cv" else min(int(self.amount), n_rows)


@dataclass(frozen=True)
class Settings:
    """What to fit. The four models differ only in these."""

    task: str  # "regression", "classification" or "multilabel"
    kernel: Kernel
    alphas: Alphas
    scaling: str | None
    references: ReferenceRule
    kinds: Array  # of the columns: "number", "date", "category" or "code"
    outputs: OutputRule | None = None  # output references; None fits the targets themselves
    solve: Callable[[Problem, Alphas, Track], Solved] = least_squares
    intercept: bool = True
    find_gamma: bool = False
    count_mistakes: bool = False
    use_unlabeled: bool = False  # rows of zero weight also shape the features and the references
    learn_distance: bool = False  # the MLM's ``metric="auto"``
    alpha_per_target: bool = False
    n_targets: int = 1

    # What is done unasked. Explicit settings get none of it, so that they keep their numbers.

    @property
    def biased_link(self) -> bool:
        """Whether each class's probability has a bias, which may change the predicted class."""
        return not self.alphas.values

    @property
    def may_fit_odds(self) -> bool:
        """Whether two classes also get a logistic fit."""
        return self.biased_link and not self.use_unlabeled

    @property
    def may_use_likelihood(self) -> bool:
        """Whether few rows may choose ``alpha`` and ``gamma`` as a Gaussian process does."""
        plain = self.outputs is None and not self.use_unlabeled
        return plain and self.task == "regression" and not self.alphas.values

    @property
    def may_drop_typos(self) -> bool:
        """Whether wild targets are left out."""
        automatic = self.scaling in ("auto", "learned") and not self.alphas.values
        return automatic and self.task == "regression"

    @property
    def may_floor(self) -> bool:
        """Whether a positive target stays positive; a dot product's trend is left to run on."""
        return self.may_drop_typos and self.kernel.norm is not None

    @property
    def may_warp(self) -> bool:
        """Whether a skewed target may be fitted together with its warp."""
        usual = self.outputs is None or self.outputs.method == self.outputs.solver == "auto"
        alone = self.n_targets == 1 and self.references.size != "cv"
        return self.may_floor and usual and alone and self.intercept

    @property
    def may_go_local(self) -> bool:
        """Whether many rows get a global fit with local ones."""
        usual = self.outputs is not None and self.outputs.method == "auto"
        automatic = self.references.automatic and not self.alphas.values
        return self.learn_distance and automatic and usual

    @property
    def n_searches(self) -> int:
        """How many numbers are chosen on the held-out rows."""
        return sum([len(self.alphas.values) != 1, self.find_gamma, self.use_unlabeled])
