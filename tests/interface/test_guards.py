"""Inputs on which a fit could go wrong in silence."""

import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import (
    CHECKERS,
    CLASSIFIERS,
    STREAMING,
    close,
    compiled,
    each,
    each_in_depth,
    easy,
    outputs,
    problem,
    quick,
)
from scipy import sparse

import minlearn as ml
from minlearn._data import limits
from minlearn._numerics import linalg, memory, neighbors


@each(CHECKERS)
@pytest.mark.parametrize(
    ("table", "names"),
    [
        (pa.table, "abc"),
        (lambda c: dd.from_pandas(pd.DataFrame(c), npartitions=2), "abc"),
        (pd.DataFrame, ["a", 1, "c"]),
        (pd.DataFrame, [0, 1, 2]),
    ],
)
def test_reordered_columns(Model, table, names):
    X, y = problem(Model)
    columns = dict(zip(names, X.T, strict=True))
    model = quick(Model).fit(table(columns), y)
    close(outputs(model, table(columns)), outputs(model, X))
    with pytest.raises(ValueError, match=f"{names[2]} where {names[0]} was"):
        model.predict(table(dict(reversed(columns.items()))))


@pytest.mark.parametrize("Model", [ml.RLSRegressor, ml.RLSClassifier])
def test_masked_and_sparse_dask_chunks(Model):
    X, y = problem(Model)
    X[4, 1] = -9999
    expected = outputs(quick(Model).fit(np.ma.masked_equal(X, -9999), y), X[5:])
    close(
        outputs(quick(Model).fit(da.ma.masked_equal(da.from_array(X, 7), -9999), y), X[5:]),
        expected,
    )
    chunks = da.from_array(X, (7, -1)).map_blocks(sparse.csr_matrix, dtype=float)
    close(
        outputs(quick(Model).fit(chunks, y), chunks).compute(), outputs(quick(Model).fit(X, y), X)
    )
    y[9] = -9999
    with pytest.raises(ValueError, match=r"NaN.* at row 9"):
        quick(Model).fit(da.from_array(X, 7), da.ma.masked_equal(da.from_array(y, 7), -9999))


def test_dask_with_weights_of_zero(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 2000)
    (X, y), weights = problem(n_rows=6000), np.arange(6000) % 150 == 0
    local, lazy = (
        quick(ml.RLSRegressor, n_references=50).fit(A, y, weights)
        for A in (X, da.from_array(X, 900))
    )
    assert lazy.n_references_ == 40
    close(lazy.predict(X[:9]), local.predict(X[:9]))


@compiled
@each_in_depth(STREAMING)
def test_an_untypical_first_batch(Model):
    X, y = problem(Model, 120)
    frame = pd.DataFrame(X, columns=list("abc")).assign(site=list("xy") * 60)
    for first, message in [
        (frame[:60].assign(c=0.0), r"column 2 \('c'\) was constant"),
        (frame[:60].assign(b=X[:60, 1] / 100), r"column 1 \('b'\) has values such as"),
        (frame[:60].assign(site=list("uv") * 30), r"column 3 \('site'\) has levels"),
    ]:
        with pytest.warns(UserWarning, match=message):
            Model().partial_fit(first, y[:60]).partial_fit(frame[60:], y[60:])
    if Model in CLASSIFIERS:
        for rows, message in (([0], "was constant"), (y == 0, "class 1 was not in the first")):
            with pytest.warns(UserWarning, match=message):
                Model().partial_fit(X[rows], y[rows], classes=[0, 1, 2]).partial_fit(X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        Model().partial_fit(frame[:60], y[:60]).partial_fit(frame[60:], y[60:])


@compiled
@pytest.mark.slow
def test_distinct_rows_that_a_sample_misses(rng):
    cell = rng.permutation(np.r_[rng.integers(40, size=10**6 - 30), np.arange(40, 50).repeat(3)])
    X = rng.normal(size=(50, 2))[cell]
    assert quick(ml.RLSRegressor, n_references=1.0).fit(X, X[:, 0]).n_references_ == 50


@compiled
@pytest.mark.parametrize(
    "model",
    [
        ml.MLMRegressor(200),
        ml.RLSRegressor(n_references=100),
        ml.KMeansRLSRegressor(50),
        ml.MLMRegressor(),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_a_flag_in_two_rows(model):
    X, y = easy(100_000)
    flag = np.isin(np.arange(len(y)), [7, 75_001])
    X = np.c_[X, flag]
    close(model.fit(X, y + 50 * flag).predict(X[flag]), y[flag] + 50, 10)


def test_hopeless_sizes_are_refused_at_once(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 16e9)
    with pytest.raises(ValueError, match=r"100,000 classes in 100,000 rows.*IDs"):
        ml.MLMClassifier().fit(np.zeros((10**5, 1)), np.arange(10**5))
    with pytest.raises(MemoryError, match=r"200 rows of 1,200,000 features.*sparse"):
        ml.MLMRegressor().fit(sparse.eye(200, 1_200_000), np.arange(200))


@compiled
def test_neighbours_among_many_equal_rows(rng, monkeypatch):
    import scipy.spatial

    sizes, Tree = [], scipy.spatial.KDTree
    monkeypatch.setattr(scipy.spatial, "KDTree", lambda X: sizes.append(len(X)) or Tree(X))
    X = rng.normal(size=(50, 3))[rng.integers(50, size=9000)]
    near, lengths = neighbors.nearest_neighbors(X, 10)
    assert sizes == [50 * 11]
    assert not lengths.any()
    assert (X[near] == X[:, None]).all()
    assert (near != np.arange(9000)[:, None]).all()


@pytest.mark.filterwarnings("error")
def test_no_graph_leaves_no_row_to_warn_of():
    X = np.array([0, 1, 2, 100, 101, 102, 500, 501, 502])[:, None]
    model = ml.LapRLSClassifier(n_neighbors=2, graph_alpha=0).fit(
        X, ["A", None, None, "B", *[None] * 5]
    )
    assert model.unreached_.sum() == 3


@each(CHECKERS)
def test_a_subclass_keeps_its_attributes(Model):
    class Mine(Model):
        def fit(self, X, y):
            self.foo_ = 1
            return super().fit(X, y)

    assert quick(Mine).fit(*problem(Model)).fit(*problem(Model)).foo_ == 1


def test_blas_arguments(monkeypatch):
    close(linalg.matmul(np.eye(2), np.eye(2), scale=2), 2 * np.eye(2), 0)
    close(linalg.add_gram(np.eye(2), np.eye(2), scale=2), 3 * np.eye(2), 0)
    monkeypatch.setitem(linalg.cython_blas.__pyx_capi__, "ddot", "double (int64_t *, double *)")
    with pytest.raises(RuntimeError, match="64-bit LAPACK"):
        linalg._routine("ddot")


BIG = [2**60, None, None, 2**60 + 1]
DAYS = np.array(["2020-01-01", "NaT", "NaT", "2020-01-02"], dtype="M8[D]")


@pytest.mark.parametrize(
    "y",
    [
        BIG,
        pd.array(BIG),
        pd.Series(BIG, dtype="Int64"),
        pl.Series(BIG),
        pa.array(BIG),
        DAYS,
        pd.Series(DAYS),
        DAYS[[0, 0, 3, 3]],
    ],
)
def test_unusual_labels(y):
    model = ml.LapRLSClassifier().fit([[0], [1], [9], [10]], y)
    assert len(model.classes_) == 2
    assert (model.transduction_ == model.classes_.repeat(2)).all()


@pytest.mark.parametrize(
    "job",
    [
        lambda X, y: ml.KMeansRLSRegressor(99).partial_fit(X, y),
        lambda X, y: ml.KMeans(99).fit_transform(X),
        lambda X, y: quick(ml.RLSClassifier).fit(X, y > 0).score(X, y[:, None] > 0),
        lambda X, y: quick(ml.RLSRegressor).fit(X, y).predict_interval(X, 0.999),
        lambda X, y: ml.LapRLSRegressor(graph_alpha=1).fit(
            X, np.r_[y[:9], [np.nan] * 21], graph=np.eye(30)
        ),
    ],
)
def test_warnings_point_at_the_caller(job):
    with pytest.warns(UserWarning) as caught:
        job(*problem())
    assert {warning.filename for warning in caught} == {__file__}
