"""The paper's MLM as a term: estimated distances to output references, located by Eq. 6."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.data import map_rows
from .._data.sample import Sample, distinct
from .._model.basis import Basis
from .._model.model import Model
from .._model.paths import Paths
from .._model.terms import Batch, Term
from .._numerics import Array
from .._records import record
from .kernels import EUCLIDEAN
from .problem import decoded
from .references import maximin
from .targets import OutputDistances, Targets

_OUTPUT_REFERENCES = 24  # for one target, these do as well as one for each row
_MOST_OUTPUT_COLUMNS = 96  # shared among several targets, since each costs as much as a target


@dataclass(frozen=True)
class OutputRule:
    """How the output references are found, and how their distances are decoded."""

    method: str  # "auto", "paired", or "spread" for `count` of them
    count: int
    solver: str
    classes: bool  # whether the targets are one-hot codes

    def targets(self, sample: Sample, paired: Array | None, unit: Array) -> OutputDistances:
        """Build the encoding.

        `paired` holds the targets of the input references, or None when those are all the rows.
        `unit` is each target's spread, which matters only when targets share a distance.
        """
        Y = sample.Y
        n_targets = Y.shape[1]
        weights = None
        separate = False
        if self.method == "paired" and paired is not None:
            points = paired
        elif self.method == "paired":
            points = Y
            weights = sample.row_weights
        elif self.classes:
            points = np.eye(n_targets)
        elif self.method == "auto" or n_targets == 1:
            count = self.count or np.clip(_MOST_OUTPUT_COLUMNS // n_targets, 2, _OUTPUT_REFERENCES)
            points = np.linspace(Y.min(axis=0), Y.max(axis=0), int(count))
            separate = n_targets > 1
        else:
            options = Y[distinct(Y)[0]]
            points = options[maximin(EUCLIDEAN, options / unit, self.count)]
        solver = self.solver
        if solver == "auto":
            solver = "nearest" if self.classes else "lm" if separate or n_targets == 1 else "linear"
        first, columns = distinct(points)
        scale = unit if n_targets > 1 else np.ones(1)
        counts = np.bincount(columns, weights).astype(np.float64)
        return OutputDistances(
            points[first], counts, columns, scale, solver, separate, self.classes
        )


@record("multilateration", "distances anchors")
@dataclass(frozen=True)
class Multilateration(Term):
    """The point that best agrees with its distances to the anchors, which some terms add up to."""

    terms: tuple[Term, ...]
    anchors: OutputDistances

    @property
    def columns(self) -> Array:
        """The columns of X that it reads."""
        return np.hstack([term.columns for term in self.terms])

    @property
    def references(self) -> Basis | None:
        """Those of the first term."""
        return self.terms[0].references

    def distances(self, X: Array) -> Array:
        """Return δ, in the anchors' units."""
        first, *others = (term(X) for term in self.terms)
        return sum(others, first)

    def __call__(self, X: Array) -> Array:
        """Return the (n, S) targets, or a score for each class."""
        width = len(self.anchors.center)
        return map_rows(lambda rows: self.anchors.decode(self.distances(rows)), X, width)

    def along(self, paths: Paths) -> Array:
        """Return the values at each step of some paths."""
        return self.anchors.decode(np.sum([term.along(paths) for term in self.terms], axis=0))

    def describe(self, titles: Array) -> dict[str, str]:
        """Describe the first term."""
        return self.terms[0].describe(titles)

    def update(self, batch: Batch) -> tuple["Multilateration", Array | None]:
        """Update the first term, on what the others leave of the batch's distances."""
        anchors = self.anchors
        constant = np.ptp(anchors.points, axis=0) == 0
        if not anchors.classes and np.any((anchors.points[0] != batch.sample.Y)[:, constant]):
            raise ValueError(
                "The first batch fixed the output references, and a target had only one value "
                "in it. Start again from a batch whose targets vary."
            )
        first, *others = self.terms

        def offset(X: Array) -> Array | int:
            return sum(term(X) for term in others)

        # The sample's distances could fill the memory, and the model's offset is no distance.
        batch = batch._replace(sample=batch.sample.last(1), offset=None)
        first, oof = first.update(batch.with_targets(lambda X, Y: anchors.encode(Y) - offset(X)))
        assert oof is not None
        oof = decoded(anchors, oof + offset(batch.held.units.X))
        return replace(self, terms=(first, *others)), oof


def located(term: Term, targets: Targets) -> Term:
    """Return the term that gives the targets, from one that was fitted to their encoding."""
    return Multilateration((term,), targets) if isinstance(targets, OutputDistances) else term


def estimated_distances(model: Model, X: Array) -> Array | None:
    """Return δ = dB in y's units, moved by as much as other parts of the model move the prediction.

    A model that multilaterates nothing has none.
    """
    term = model.terms[0].term
    if not isinstance(term, Multilateration):
        return None
    anchors = term.anchors
    T = term.distances(X)
    if len(model.terms) == 1 and not model.link.is_multiplicative:
        return anchors.distances(T)
    before = anchors.decode(T)
    after = model.scores(X)[:, : before.shape[1]]
    n_targets = model.training.background.Y.shape[1]
    if model.link.is_regression:
        after[:, :n_targets] = model.predict(X)
    if anchors.classes:  # the distance to a class's code falls by √2 as its score goes to 1
        T -= np.sqrt(2) * (after - before)[:, anchors.points.argmax(axis=1)]
    else:
        T += anchors.encode(after) - anchors.encode(before)
    return anchors.distances(T)[:, : n_targets * len(anchors.columns)]
