import datetime
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import (
    CHECKERS,
    CLASSIFIERS,
    ESTIMATORS,
    REGRESSORS,
    SUPERVISED,
    close,
    each,
    outputs,
    problem,
    quick,
)
from scipy import sparse
from scipy.spatial.distance import cdist

import minlearn as ml

X = np.random.default_rng(0).integers(0, 9, (16, 3)).astype(float)
Y = np.arange(16) % 2
NAMES = ["age", "mass", "size"]


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def with_cell(value, dtype=object):
    values = X.astype(dtype)
    values[5, 1] = value
    return values


@each(CHECKERS)
def test_every_form_of_a_table(Model, tmp_path):
    np.save(tmp_path / "X.npy", X)
    frame = pd.DataFrame(X, columns=NAMES)
    forms = [
        X.tolist(), X.astype(np.uint8), X.astype(np.float32), X.astype(">f8"), X.astype(object),
        with_cell(Decimal(X[5, 1])), np.asfortranarray(X), X.repeat(2, 0)[::2], read_only(X),
        np.load(tmp_path / "X.npy", mmap_mode="r"), np.ma.array(X), sparse.csr_matrix(X),
        sparse.coo_array(X), frame, frame.astype({"age": "Int64", "mass": "Float32"}),
        pl.DataFrame(X, schema=NAMES),
    ]  # fmt: skip
    original = X.copy()
    expected = outputs(quick(Model).fit(X, Y), X)
    for form in forms:
        close(outputs(quick(Model).fit(form, Y), form), expected, 1e-12)
    close(
        outputs(quick(Model).fit(X > 3, Y), X > 3),
        outputs(quick(Model).fit(1.0 * (X > 3), Y), X > 3),
    )
    close(X, original, 0)


DATES = [datetime.date(2020, 1, 1)] * 16


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (with_cell(np.nan, float), "NaN.* at row 5, column 1. Fill"),
        (with_cell(None), "NaN.* at row 5, column 1"),
        (np.ma.masked_invalid(with_cell(np.inf, float)), "masked.* at row 5, column 1"),
        (sparse.csc_matrix(with_cell(np.nan, float)), "NaN.* at row 5, column 1"),
        (pd.DataFrame(with_cell(pd.NA), columns=NAMES), "NaN.* at row 5, column 1 .'mass'"),
        (pd.DataFrame(X, columns=NAMES).assign(mass="x"), "text.* at row 0, column 1 .'mass'"),
        (
            pd.DataFrame(X, columns=NAMES).assign(mass=pd.to_datetime(DATES)),
            "date.*'mass'.*Convert",
        ),
        (pl.DataFrame({"age": Y, "mass": DATES, "size": Y}), "date.* at row 0, column 1 .'mass'"),
        (pl.DataFrame({"age": Y, "mass": [None, *range(15)], "size": Y}), "NaN.*'mass'"),
    ],
)
def test_only_supervised_models_take_text_and_gaps(bad, message):
    fitted, precomputed = quick(ml.KMeans).fit(X), ml.MLMRegressor(metric="precomputed")
    for job in (
        ml.KMeans().fit,
        fitted.predict,
        ml.pairwise_distances,
        lambda A: precomputed.fit(A, Y),
    ):
        with pytest.raises(ValueError, match=message):
            job(bad)
    assert np.isfinite(quick(ml.RLSRegressor).fit(bad, Y).predict(bad)).all()


@each(CHECKERS)
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (with_cell(-np.inf, np.float32), "inf.* at row 5, column 1. Replace"),
        (pd.DataFrame(with_cell(np.inf), columns=NAMES), "inf.* at row 5, column 1 .'mass'"),
        (sparse.csc_matrix(with_cell(np.inf, float)), "inf.* at row 5, column 1"),
        (with_cell(1e200, float), "too large.* at row 5, column 1. Rescale"),
        (with_cell("1 or 5").tolist(), "text .'1 or 5'. at row 5"),
        (X + 1j, "Complex"),
        (pd.DataFrame(X + 1j), "Complex"),
        (X[:, 0], "must be 2-D"),
        (X[:0], "empty"),
        (pd.DataFrame(X[:0]), "empty"),
        ([[1, 2], [3]], "rectangular"),
        (None, "must be an array"),
    ],
)
def test_bad_tables(Model, bad, message):
    with pytest.raises(ValueError, match=message):
        quick(Model).fit(bad, Y)
    with pytest.raises(ValueError, match=message):
        quick(Model).fit(X, Y).predict(bad)


@each(CHECKERS)
@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_columns_must_match(Model, Frame):
    model = quick(Model).fit(Frame(dict(zip(NAMES, X.T, strict=True))), Y)
    for names, message in [
        (NAMES[::-1], "size where age was"),
        (NAMES[:2], "missing:\n- size"),
        (["age", "mass", "width"], "unseen.*\n- width"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(Frame(dict(zip(names, X.T, strict=False))))
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


@each([ml.MLMClassifier, ml.LapRLSClassifier])
@pytest.mark.parametrize(
    "y",
    [
        Y + 1,
        Y == 1,
        np.array(["no", "yes"])[Y],
        pd.Categorical.from_codes(Y, ["z", "a"]),
        pl.Series(Y).cast(str),
    ],
)
def test_labels_come_back(Model, y):
    guess = quick(Model).fit(Y[:, None] + X / 50, y).predict(Y[:, None] + X / 50)
    assert [(type(label), label) for label in guess.tolist()] == [
        (type(label), label) for label in np.asarray(y).tolist()
    ]


@each(CLASSIFIERS[:3])
def test_several_labels_for_each_row(Model):
    rows, _ = problem()
    model = quick(Model).fit(rows, table := (rows[:, :2] > 0).astype(int))
    assert model.score(rows, table) > 0.9
    close(model.predict_proba(rows) > 0.5, model.predict(rows))
    close(model.decision_function(rows) > 0, model.predict(rows))


@each(CLASSIFIERS)
def test_class_weights_are_sample_weights(Model):
    y = np.arange(16) < 4
    expected = outputs(quick(Model).fit(X, y, np.where(y, 2, 2 / 3)), X)
    for class_weight in ("balanced", {True: 2, False: 2 / 3}):
        close(outputs(quick(Model, class_weight=class_weight).fit(X, y), X), expected)
    with pytest.raises(ValueError, match="class_weight names"):
        quick(Model, class_weight={"yes": 2}).fit(X, y)


@pytest.mark.parametrize(
    ("Models", "y", "weights", "message"),
    [
        (SUPERVISED, Y[:5], None, r"shape \(5,\), but X has 16 rows"),
        (SUPERVISED, None, None, "y is None"),
        (SUPERVISED, np.where(Y, np.inf, 0), None, "inf.* at row 1"),
        (REGRESSORS[:3] + CLASSIFIERS[:3], np.where(Y, np.nan, 0), None, "NaN.* at row 1"),
        (REGRESSORS, ["a"] * 16, None, "text"),
        (
            [ml.LapRLSRegressor],
            np.c_[Y, np.where(Y, np.nan, 0)],
            None,
            "only some targets at row 1",
        ),
        (CLASSIFIERS, Y / 3, None, "continuous"),
        (CLASSIFIERS, ["a", 1] * 8, None, "mixes"),
        (CLASSIFIERS, np.c_[Y, 2 * Y], None, "only 0 and 1"),
        (ESTIMATORS, Y, -Y, "negative at row 1"),
        (ESTIMATORS, Y, 0 * Y, "zero for every row"),
    ],
)
def test_bad_targets_and_weights(Models, y, weights, message):
    for Model in Models:
        with pytest.raises(ValueError, match=message):
            quick(Model).fit(X, y, sample_weight=weights)


@each(ESTIMATORS)
def test_bad_parameters_and_no_fit(Model):
    for name in Model().get_params().keys() - {"unlabeled"}:
        for value in (
            "nonsense",
            np.nan,
            [] if name != "categorical_features" else [0.5],
            *([-1] if name not in ("coef0", "time_feature") else []),
        ):
            with pytest.raises(ValueError, match=f"{name} (must be|names)"):
                Model(**{name: value}).fit(X, Y)
    with pytest.raises(ValueError, match="not fitted"):
        Model().predict(X)


@each([Model for Model in SUPERVISED if "KMeans" not in Model.__name__])
def test_bad_precomputed_input(Model):
    D, mlm = cdist(X, X), "MLM" in Model.__name__
    right, wrong = (D, np.exp(-D)) if mlm else (np.exp(-D), D)
    cases = [(wrong, "looks like a"), (right[:, :9], "square"), (np.triu(right), "not symmetric")]
    for bad, message in [*cases, (-D, "Negative") if mlm else (1 - D, "indefinite")]:
        with pytest.raises(ValueError, match=message):
            Model(**{"metric" if mlm else "kernel": "precomputed"}).fit(bad, Y)


@each(CHECKERS)
@pytest.mark.parametrize("has_tqdm", [True, False])
def test_verbose(Model, has_tqdm, capsys, monkeypatch):
    if not has_tqdm:
        monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    quick(Model).fit(X, Y)
    assert capsys.readouterr() == ("", "")
    quick(Model, verbose=True, **({} if Model is ml.KMeans else {"alpha": [1, 2]})).fit(X, Y)
    out, err = capsys.readouterr()
    assert "100%" in (err if has_tqdm else out)
    assert ("inertia=" if Model is ml.KMeans else "alpha=") in out
    quick(Model).fit(X, Y)
    assert capsys.readouterr() == ("", "")
