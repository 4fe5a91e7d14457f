"""What files, pickles and graphs hold of the training data; and compact models."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import CLASSIFIERS, PAPER, SUPERVISED, close, compiled, coverage, each, easy, outputs

import minlearn as ml

pytestmark = compiled


def applicants(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 6)), columns=[*"abcdef"])
    X["town"] = rng.choice(["Ash", "Elm", "Oak"], n_rows)
    y = np.sin(X.a) + X.b + (X.town == "Oak") + 0.3 * rng.normal(size=n_rows)
    X.loc[:1, "town"] = "Zebulon"
    return X, y.to_numpy()


def found_in(content, X, y):
    """Return the rows that have most of their numbers in some bytes, and those whose target is."""
    numbers = X.select_dtypes(float).to_numpy()
    present = np.array([[value.tobytes() in content for value in row] for row in numbers])
    targets = [i for i, value in enumerate(y) if value.tobytes() in content]
    return set(np.flatnonzero(present.mean(axis=1) > 0.6)), set(targets)


def answers(model, X):
    bars = model.predict_set(X) if hasattr(model, "classes_") else model.predict_interval(X)
    return outputs(model, X), bars, model.explain(X).values, model.feature_importances_


@pytest.mark.parametrize(
    ("model", "n_needed"),
    [
        (ml.KMeansRLSRegressor(5), 0),
        (ml.MLMRegressor(interaction_cst="no_interactions"), 0),
        (ml.MLMRegressor(20), 20),
        (ml.RLSRegressor(n_references=20), 20),
        (ml.LapRLSRegressor(n_references=20), 20),
        (ml.MLMRegressor(), 300),
    ],
    ids=repr,
)
def test_a_file_holds_only_the_rows_that_predictions_need(model, n_needed, tmp_path):
    (X, y), path = applicants(450), tmp_path / "model"
    model.fit(X[:300], y[:300])
    for batch in (slice(300, 350), slice(350, 400))[: 1 + hasattr(model, "partial_fit")]:
        ml.save(model, path)
        rows, targets = found_in(path.read_bytes(), X, y)
        assert len(rows) == n_needed
        assert targets <= rows | {y[:300].argmin(), y[:300].argmax()}  # the output references
        loaded = ml.load(path)
        np.testing.assert_equal(answers(loaded, X[-9:]), answers(model, X[-9:]))
        assert f"Training rows    holds {n_needed}" in loaded.summary()
        if hasattr(model, "partial_fit"):
            each = (m.partial_fit(X[batch], y[batch]).predict(X[-9:]) for m in (model, loaded))
            close(*each, 0.1)
    ml.save(model, path, training_rows=True)
    close(ml.load(path).kneighbors(X[-9:]), model.kneighbors(X[-9:]), 0)


def test_a_loaded_model_learns_its_intervals_again_from_batches(tmp_path):
    X, y = easy(3000)
    y[300:] += 0.3 * np.random.default_rng(1).normal(size=2700)
    ml.save(ml.RLSRegressor(n_references=40).fit(X[:300], y[:300]), tmp_path / "model")
    model = ml.load(tmp_path / "model")
    for rows in np.split(np.arange(300, 1500), 12):
        model.partial_fit(X[rows], y[rows])
    close(coverage(model, X[1500:], y[1500:]), 0.9, 0.04)


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_new_file_is_its_owners_alone(tmp_path):
    ml.save(ml.KMeans(1).fit([[0]]), tmp_path / "model")
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o600


@each(SUPERVISED)
def test_a_compact_model_holds_nothing_and_does_nearly_as_well(Model, tmp_path):
    (X, real), (new, truth) = applicants(400), applicants(2000, 1)
    y, truth = (real > 0.3, truth > 0.3) if Model in CLASSIFIERS else (real, truth)
    model = Model().fit(X, y)
    before = outputs(model, new)
    small = model.compact()
    ml.save(small, tmp_path / "model", training_rows=True)
    contents = [(tmp_path / "model").read_bytes(), pickle.dumps(small)]
    contents.append(ml.to_onnx(small).SerializeToString())
    for content in contents:
        assert found_in(content, X, real) == (set(), set())
        assert all("Zebulon".encode(code) not in content for code in ("utf-8", "utf-32-le"))

    close(outputs(model, new), before, 0)
    assert type(small) is Model and small.n_references_ == len(small.references_) <= 80
    assert small.score(new, truth) > model.score(new, truth) - 0.025
    if Model in CLASSIFIERS:
        assert small.predict_set(new, 0.95)[np.arange(2000), 1 * truth].mean() > 0.92
    else:
        close(coverage(small, new, truth), 0.9, 0.04)
    np.testing.assert_equal(answers(ml.load(tmp_path / "model"), new[:9]), answers(small, new[:9]))
    assert small.effect("town").values.tolist() == ["Ash", "Elm", "Oak"]
    assert "holds 0" in small.summary() and not hasattr(small, "loo_predictions_")
    with pytest.raises(ValueError, match="compact"):
        small.kneighbors(new)
    if hasattr(small, "partial_fit"):
        with pytest.raises(ValueError, match="compact"):
            small.partial_fit(X, y)


def test_a_compact_model_has_error_bars_of_its_own(rng):
    X = rng.random((3000, 2))
    y = np.sin(14 * X[:, 0] * X[:, 1]) + 0.02 * rng.normal(size=3000)
    model = ml.MLMRegressor().fit(X[:1000], y[:1000])
    small = model.compact(25)
    errors = [np.std(each.predict(X[1000:]) - y[1000:]) for each in (model, small)]
    assert small.n_references_ == 25 and errors[1] > 2 * errors[0]
    close(coverage(small, X[1000:], y[1000:]), 0.9, 0.05)
    close(float(small.summary().partition("RMSE ")[2].partition(",")[0]) / errors[1], 1, 0.2)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_rare_words_and_codes_are_left_out(rng, tmp_path):
    X, y = applicants(300)
    X["note"] = [" ".join(rng.choice(["a", "big", "old", "red", "car"], 7)) for _ in y]
    X["code"] = np.r_[[987654.0] * 3, rng.integers(4, size=297)]
    X.loc[:2, "note"] += " xanthe"
    for Model in (ml.MLMRegressor, ml.RLSRegressor):
        small = Model(categorical_features=["code"]).fit(X, y).compact()
        content = pickle.dumps(small)
        assert b"xanthe" not in content and b"old" in content
        assert all(np.float64(987654 * unit).tobytes() not in content for unit in (1, 2**30))
        assert small.score(X, y) > 0.85


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("Model", [ml.MLMRegressor, ml.MLMClassifier])
def test_rules_hold_in_a_compact_model(Model):
    X, y = applicants(400)
    y = y + np.sin(5 * X.b)
    small = Model(monotonic_cst={"b": 1}).fit(X, y > 0 if Model in CLASSIFIERS else y).compact()
    lines = X.loc[np.arange(20).repeat(80)].assign(b=np.tile(np.linspace(-9, 9, 80), 20))
    assert np.diff(outputs(small, lines).reshape(20, 80)).min() > -1e-12


def test_the_papers_model_and_a_loaded_one_can_be_compact(tmp_path):
    X, y = easy(600)
    for model in (ml.MLMRegressor(60, **PAPER), ml.KMeansRLSRegressor(30)):
        ml.save(model.fit(X[:400], y[:400]), tmp_path / "model")
        assert ml.load(tmp_path / "model").compact().score(X[400:], y[400:]) > 0.95


def test_what_cannot_be_compact():
    X, y = easy(30)
    for model, message in [
        (ml.RLSRegressor("precomputed").fit(X @ X.T, y), "precomputed"),
        (ml.RLSRegressor(lambda A, B: A @ B.T).fit(X, y), "callable"),
        (ml.MLMRegressor().fit(X[:4], y[:4]), "5 training rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.compact()
    with pytest.raises(ValueError, match="n_references must be"):
        model.compact(0)
