"""A model that holds no training row: the same distance, to centres of five rows or more.

The terms that measured distances to rows give way to the centres. Those are fitted to what they
answered, on the rows and on crosses of neighbouring rows, which is distillation. The other terms
stay, less their rare levels. The error bars are fitted anew, to what the full model expects of
further crosses: it knows its own held-out errors, and the compact one adds to them its departures.
"""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy.linalg import block_diag

from .._data.data import map_rows
from .._data.encoding import as_levels
from .._data.features import LEVEL
from .._data.sample import Sample
from .._data.schema import Schema
from .._kernel.design import Design
from .._kernel.expansion import KernelExpansion
from .._kernel.references import maximin
from .._model import stand_ins
from .._model.basis import Basis
from .._model.calibration import with_residuals
from .._model.intervals import Uncertainty
from .._model.model import Model
from .._model.probabilities import Softmax
from .._model.stand_ins import CELL_ROWS
from .._model.terms import CommonTest, WeightedTerm
from .._model.training import NeighborIndex
from .._model.variance import GPVariance
from .._numerics import Array, linalg, threads
from .._numerics.memory import check_memory, spans
from .additive.target_encoding import level_keys

_MOST_CENTERS = 1000
_FEW_CENTERS = 400  # so few can afford further coefficients, for a part of their distance
_SQUARES_PER_ROW = 50  # the time grows with the centres' square, and is to stay under the fit's
_SPARE = 3  # cells for each centre; those furthest apart are kept, so rare kinds of row have one
_ROWS_PER_CENTER = 10  # that it is fitted to, at most
_FEWEST_POINTS = 3000  # crosses make up the number
_CHECKED_ROWS = 2000
_RIDGE = 3e-4  # of the kernel's size; the answers have no noise, but more detail than it can fit


def known_rows(model: Model) -> Array:
    """Return the training rows that a model holds, with their copies; or else its stand-ins."""
    training = model.training
    index = training.neighbors
    found = [each.X[each.inverse] for each in (training.sample, training.background)]
    if index.basis.rows is not None and len(index.inverse) >= len(found[0]):
        found.insert(0, index.basis.rows[index.inverse])
    return next((rows for rows in found[:-1] if len(rows) >= len(found[-1])), found[-1])


def common_levels(X: Array) -> CommonTest:
    """Prepare the test of whether five of these rows have a level."""

    def is_common(columns: Array, levels: Array) -> Array:
        keys, counts = np.unique(level_keys(X, columns), return_counts=True)
        if len(columns) == 1:
            levels = level_keys(levels[:, None], np.arange(1))
        return np.isin(levels, keys[counts >= CELL_ROWS])

    return is_common


def without_rare_names(schema: Schema, is_common: CommonTest) -> Schema:
    """Blank the rare levels, which keeps the others' numbers; and leave out the rare words."""
    levels = {}
    for j, names in schema.levels.items():
        kept = is_common(np.array([j]), np.arange(len(names), dtype=float))
        levels[j] = [name * int(keep) for name, keep in zip(names, kept, strict=True)]
    texts = {j: vocabulary.without_rare(CELL_ROWS) for j, vocabulary in schema.texts.items()}
    return replace(schema, levels=levels, texts=texts)


@threads.one_blas_thread()
def compact(model: Model, schema: Schema, X: Array, n_centers: int | None) -> Model:
    """Return the compact model, given its `known_rows`."""
    training = model.training
    await_error_bars = threads.submit(lambda: model.uncertainty and model.uncertainty.learn())
    is_common = common_levels(X)
    X = X.copy()
    closed = training.ranges.closed.copy()
    for j in np.flatnonzero(training.is_level | (schema.kinds == "ordered")):
        is_rare = ~is_common(np.array([j]), X[:, j]) & ~np.isnan(X[:, j])
        X[is_rare, j] = -1 if training.is_level[j] else np.nan  # as a new level is read
        closed[j] &= not is_rare.any()

    rng = np.random.default_rng(0)
    on_rows = [each for each in model.terms if each.term.references]
    n_own = max((len(basis.points) for t in on_rows if (basis := t.term.references)), default=1)
    affordable = int(np.sqrt(_SQUARES_PER_ROW * training.n_rows))
    n_centers = n_centers or min(n_own, affordable, _MOST_CENTERS)
    n_points = max(_ROWS_PER_CENTER * n_centers, _FEWEST_POINTS)
    X = X[rng.permutation(len(X))[:n_points]]
    basis = _without_rare(model.basis, is_common)
    cell = stand_ins.cells(basis, X)

    def crosses(count: int) -> Array:
        laps = -(-count // len(X))
        return np.vstack([stand_ins.crosses(X, cell, rng) for _ in range(laps)])[:count]

    terms = [replace(t, term=t.term.without_rare(is_common)) for t in model.terms]
    terms = [each for each in terms if not each.term.references]
    centers = X[:0]
    if on_rows and (own := on_rows[0].term.references):
        own = _without_rare(own, is_common)
        is_level = training.is_level | (schema.kinds == "ordered")
        centers = stand_ins.centers(X, stand_ins.cells(own, X, _SPARE * n_centers), is_level)
        centers = centers[maximin(own.kernel, own.features(centers), n_centers)]
        points = np.r_[X, crosses(max(_FEWEST_POINTS - len(X), len(X) // 10))]
        terms = _distilled(on_rows, own.on(centers), points, terms) + terms

    some = X[:_CHECKED_ROWS]
    rows = Sample.unmerged(some, map_rows(model.predict, some, 512), np.ones(len(some)))
    training = replace(
        training,
        sample=rows.last(0),
        neighbors=NeighborIndex.of(basis, rows.last(0)),
        ranges=replace(training.ranges, closed=closed),
        n_needed=0,
        needs_all=False,
        is_compact=True,
        needed_neighbors=None,
    )
    training = replace(training, background=training.disguised(rows))
    small = replace(model, terms=tuple(terms), training=training)
    await_error_bars()
    return _calibrated(small, model, rows, crosses(_CHECKED_ROWS))


def _without_rare(basis: Basis, is_common: CommonTest) -> Basis:
    """Drop the references, and make the indicators of rare levels match nothing."""
    features = basis.features
    parameter = features.parameter.copy()
    for column in np.unique(features.source[features.kind == LEVEL]):
        at = np.flatnonzero((features.kind == LEVEL) & (features.source == column))
        parameter[at[~is_common(np.array([column]), as_levels(parameter[at]))]] = np.inf
    return Basis(replace(features, parameter=parameter), basis.kernel, None)


def _distilled(
    terms: list[WeightedTerm], basis: Basis, points: Array, others: list[WeightedTerm]
) -> list[WeightedTerm]:
    """Fit the sum of these terms at the points, by expansions on a basis.

    Any of the `others` that can imitate them goes first, which leaves the few centres less to do.
    """
    size = len(basis.points) * (6 * len(basis.points) + 2 * len(points))
    check_memory(size, "So many centres", "Lower n_references.")
    first = min(each.first for each in terms)
    T = np.zeros((len(points), max(each.outputs.stop for each in terms)))
    for each in terms:
        T[:, each.outputs] += each.weight * map_rows(each.term, points, 512)
    T = T[:, first:]
    helpers = [term for each in others if (term := each.term.imitating(points, T))]
    T = T - sum(term(points) for term in helpers)
    kernels = basis.kernel.parts if len(basis.points) <= _FEW_CENTERS else ()
    bases = [basis, *(replace(basis, kernel=kernel) for kernel in kernels)]
    expansions = _fitted_together(bases, points, T)
    return [WeightedTerm(each, np.ones(T.shape[1]), first) for each in (*expansions, *helpers)]


def _fitted_together(bases: list[Basis], points: Array, T: Array) -> list[KernelExpansion]:
    """Return an expansion on each basis, whose sum is nearest to T at the points."""
    designs = [Design.of(b, b.points, intercept=True).spanning(b, b.points) for b in bases]
    pairs = list(zip(designs, bases, strict=True))
    penalties = [design.penalty_matrix(basis, basis.points) for design, basis in pairs]
    alpha = _RIDGE * (float(penalties[0].diagonal().mean()) or 1.0)
    center = T.mean(axis=0)

    def sums(rows: slice) -> Array:
        Phi = np.hstack([design.block(basis, points[rows]) for design, basis in pairs])
        gram = linalg.add_gram(np.zeros((Phi.shape[1],) * 2), Phi.T)
        return np.r_[gram, linalg.matmul((T[rows] - center).T, Phi)]

    halves = spans(len(points), (len(points) + 1) // 2)
    G, B = np.split(np.sum(threads.parallel_map(sums, halves), axis=0), [-len(center)])
    G += alpha * block_diag(*penalties)
    edges = np.cumsum([len(each) for each in penalties])[:-1]
    G[edges, edges] *= 2  # one intercept will do, so the others are held at 0
    solved = np.split(linalg.solve(linalg.shifted_cholesky(G), B.T), edges)
    return [
        KernelExpansion(
            basis, *design.unpack(len(basis.points), own), center / len(bases), "compact", alpha,
            design, None,
        )
        for (design, basis), own in zip(pairs, solved, strict=True)
    ]  # fmt: skip


def _calibrated(small: Model, full: Model, rows: Sample, X: Array) -> Model:
    """Fit the small model's error bars at the rows X, which it has not seen."""
    link = full.link
    ones = np.ones(len(X))
    expected = link.mean(map_rows(full.scores, X, 512))
    scores = map_rows(small.scores, X, 512)
    if not link.is_regression:
        n_known = full.report.n_rows if full.report else len(X)
        weights = ones * n_known / len(X)
        small = replace(small, link=cast(Softmax, link).imitated(scores, expected, weights))
    else:
        totals = np.array([rows.Y.sum(axis=0), map_rows(small.predict, rows.X, 512).sum(axis=0)])
        small = replace(small, link=link.balance(lambda: totals))
        small = _with_intervals(small, full, rows, X, expected, scores)
    if not full.report:
        return small
    floors = link.errors(expected, expected, ones)
    departures = link.errors(small.link.mean(scores), expected, ones)
    errors = {
        name: float(
            np.hypot(error, departures[name])
            if name == "RMSE"
            else error + departures[name] - floors[name]
        )
        for name, error in full.report.errors.items()
    }
    return replace(small, report=replace(full.report, errors=errors))


def _with_intervals(
    small: Model, full: Model, rows: Sample, X: Array, expected: Array, scores: Array
) -> Model:
    """Draw targets as the full model expects them, and take those for held-out rows."""
    assert full.uncertainty
    theirs = full.uncertainty.variance
    variance = GPVariance.of(small.training, rows, full.training.n_rows)
    variance = replace(variance, noise=theirs.noise)
    scale = full.uncertainty.learn()
    if scale is None:
        return replace(small, uncertainty=Uncertainty(variance))
    levels = (np.random.default_rng(0).permutation(len(X)) + 0.5) / len(X)
    scales = full.scales(X, expected, np.zeros((len(X), 1)))
    Y = full.link.clip(expected + scales * scale.ratio_quantiles(levels))
    drawn = Sample.unmerged(X, Y, np.ones(len(X)))
    found = with_residuals(small, drawn, scores, variance, in_support=False).uncertainty
    own = found and found.learn()
    assert found and own
    found = replace(found, scale=replace(own, count=scale.count), residuals=None)
    return replace(small, uncertainty=found)
