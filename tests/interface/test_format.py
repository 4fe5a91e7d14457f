"""The manual specifies format 4: its records, and the function that they stand for."""

import re
from pathlib import Path

import from_records
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import minlearn
from minlearn._records import RECORDS

MANUAL = Path(__file__).parents[2] / "docs" / "file-format.md"


def test_the_manual_lists_every_record_with_its_keys():
    text = MANUAL.read_text(encoding="utf-8").partition("### From a table")[2]
    lines = re.findall(r"^\| `([\w-]+)` \|([^|]*)\|", text, re.MULTILINE)
    listed = {name: re.findall(r"`(\w+)`", keys) for name, keys in lines}
    assert listed == {name: keys for name, (_, keys) in RECORDS.items()}


def sales(n_rows):
    """Return a table with a date, a category and missing values, and a score that uses all."""
    rng = np.random.default_rng(0)
    day = rng.integers(0, 1200, n_rows)
    shop = rng.integers(0, 150, n_rows)
    a, b = rng.normal(size=(2, n_rows))
    table = pd.DataFrame(
        {
            "day": np.datetime64("2020-01-01") + day,
            "shop": [f"shop {chr(97 + k % 26)}{chr(97 + k // 26)}" for k in shop],
            "a": np.where(rng.random(n_rows) < 0.05, np.nan, a),
            "b": b,
        }
    )
    score = day / 600 + 0.2 * rng.normal(size=150)[shop] + np.sin(4 * a) * np.sin(4 * b)
    return table, score + a * b / 4 + 0.05 * rng.normal(size=n_rows)


TARGETS = {
    "real": lambda score: score,
    "skewed": lambda score: np.exp(2 * score),
    "counts": lambda score: np.random.default_rng(0).poisson(np.exp(score - 1)),
    "wild": lambda score: np.r_[1e4, score[1:]],
    "two": lambda score: score > 1,
    "three": lambda score: np.digitize(score, [0.6, 1.4]),
}


@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore:y is 10000")
@pytest.mark.parametrize(
    ("model", "target", "n_rows", "records"),
    [
        pytest.param(
            minlearn.MLMRegressor(),
            "real",
            5000,
            "learned local table lookup trend identity",
            marks=pytest.mark.slow,
        ),
        (minlearn.MLMRegressor(), "skewed", 400, "box-cox trend"),
        (minlearn.MLMRegressor(), "counts", 400, "log"),
        (minlearn.MLMRegressor(), "wild", 400, "offset"),
        (minlearn.MLMClassifier(), "two", 400, "softmax table"),
        (minlearn.MLMClassifier(), "three", 400, "softmax table"),
        (minlearn.RLSRegressor("poly", alpha=1.0), "real", 200, "polynomial"),
        (minlearn.RLSRegressor("distance"), "real", 200, "distance"),
        (minlearn.KMeansRLSClassifier(10), "three", 200, "radial"),
    ],
)
def test_the_manuals_formulas_give_the_predictions(model, target, n_rows, records, tmp_path):
    table, score = sales(n_rows)
    path = tmp_path / "model.npz"
    minlearn.save(model.fit(table, TARGETS[target](score)), path)
    with np.load(path) as file:
        assert set(records.split()) <= set(re.findall(r'"type": "(.+?)"', file["header"].item()))

    new = table[:40].assign(day=table.day[:40] + np.timedelta64(400, "D"), b=table.b[:40] + 0.1)
    levels = dict(from_records.read(path)[0]["columns"]["levels"]["value"])[1]
    seconds = (new.day - np.datetime64("1970-01-01")).dt.total_seconds()
    X = np.c_[seconds, new.shop.map(levels.index), new.a, new.b]
    expected = getattr(model, "predict_proba", model.predict)(new).reshape(len(new), -1)
    assert_allclose(from_records.predict(path, X), expected, rtol=1e-6, atol=1e-6)


def test_an_exact_model_saves_nothing_square(tmp_path):
    X, y = minlearn.datasets.make_smoothed_parity(600)
    minlearn.save(minlearn.RLSRegressor(gamma=3.0, alpha=1e-9).fit(X, y), tmp_path / "model.npz")
    assert (tmp_path / "model.npz").stat().st_size < 8 * 600**2 / 10
