import io
import json
import os
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, STREAMING, close, compiled, each, outputs, problem, python, quick
from hypothesis import given, settings
from hypothesis import strategies as st

import minlearn as ml
from minlearn._interface import archive

FORMAT_1 = Path(__file__).parents[1] / "saved" / "format_1"


@pytest.fixture
def path(tmp_path):
    ml.save(quick(ml.MLMRegressor).fit(*problem()), tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(arrays.pop("header").item())
    change(header, arrays)
    with open(path, "wb") as file:
        np.savez(file, header=json.dumps(header), **arrays)


@each(ESTIMATORS)
def test_round_trip(Model, path):
    X, y = problem(Model)
    X = pd.DataFrame(X, columns=list("abc"))
    model = quick(Model).fit(X, y.astype(str) if y.dtype.kind == "i" else y)
    ml.save(model, path)
    joblib.dump(model, buffer := io.BytesIO())
    buffer.seek(0)
    for copy in (ml.load(path), pickle.loads(pickle.dumps(model)), joblib.load(buffer)):
        assert repr(copy) == repr(model)
        assert vars(copy).keys() == vars(model).keys()
        close(outputs(copy, X), outputs(model, X), 0)
        assert np.array_equal(copy.predict(X), model.predict(X))
        assert copy.feature_names_in_.tolist() == list("abc")


@pytest.mark.parametrize(
    "seed", [None, np.int64(3), np.random.default_rng(1), np.random.RandomState(1)]
)
def test_parameters_survive(path, seed):
    model = ml.RLSClassifier(
        alpha=(1, 2.5), references=np.arange(5), class_weight={0: 2}, gamma=1, random_state=seed
    )
    ml.save(model.fit(*problem(ml.RLSClassifier)), path)
    loaded = ml.load(path)
    assert (loaded.alpha, loaded.class_weight, loaded.references.tolist()) == (
        (1, 2.5),
        {0: 2},
        [0, 1, 2, 3, 4],
    )
    if hasattr(seed, "random"):
        assert loaded.random_state.random() == seed.random()


@compiled
def test_new_process_gives_the_same_bits(tmp_path):
    for Model in ESTIMATORS:
        X, y = problem(Model, 100)
        ml.save(model := Model().fit(X, y), tmp_path / f"{Model.__name__}.npz")
        np.save(tmp_path / Model.__name__, model.predict(X))
    code = f"""
        import pathlib, numpy as np, minlearn
        X = np.random.default_rng(0).normal(size=(100, 3))
        files = pathlib.Path({str(tmp_path)!r}).glob("*.npz")
        pairs = [(minlearn.load(f).predict(X), np.load(f.with_suffix(".npy"))) for f in files]
        print(sum(np.array_equal(*pair) for pair in pairs))
    """
    assert python(code) == "9"


@each(ESTIMATORS)
def test_format_1_still_loads(Model):
    model = ml.load(FORMAT_1 / f"{Model.__name__}.npz")
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    X, answers = np.array(expected["X"]), expected[Model.__name__]
    assert type(model) is Model
    assert set(answers.pop("attributes")) <= set(vars(model))
    y, after = answers.pop("y"), answers.pop("after_partial_fit", None)
    for name, values in answers.items():
        found = getattr(model, name)
        close(found(X) if callable(found) else found, values, 1e-8)
    if Model in STREAMING:
        close(outputs(model.partial_fit(X, y), X), after, 1e-7)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    before, (X, y) = path.read_bytes(), problem()
    with pytest.raises(ValueError, match="callable"):
        ml.save(ml.RLSRegressor(lambda A, B: A @ B.T).fit(X, y), path)
    with pytest.raises(ValueError, match="not fitted"):
        ml.save(ml.RLSRegressor(), path)
    with pytest.raises(TypeError, match="own estimators"):
        ml.save(path, ml.RLSRegressor())

    def full_disk(_):
        raise OSError("No space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        ml.save(quick(ml.RLSRegressor).fit(X, y), path)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == ["model"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, arrays: header.update(format_version=2), "newer"),
        (lambda header, arrays: header.update(format="other"), "not a minlearn model"),
        (lambda header, arrays: header["content"].update({"class": "KMeans"}), "inconsistent"),
        (lambda header, arrays: arrays.popitem(), "inconsistent"),
        (
            lambda header, arrays: arrays.update({k: v[:1] for k, v in arrays.items()}),
            "inconsistent",
        ),
        (lambda header, arrays: arrays.update(code=np.array([print], dtype=object)), "damaged"),
    ],
)
def test_edited_files(path, change, message):
    rewrite(path, change)
    with pytest.raises(ValueError, match=message):
        ml.load(path)


def test_parts_must_fit_even_under_a_right_checksum(path):
    def shorten(header, arrays):
        arrays["fitted._models.0.coef"] = arrays["fitted._models.0.coef"][:3]
        header["sha256"] = archive._digest(header["content"], arrays)

    rewrite(path, shorten)
    with pytest.raises(ValueError, match="3 coefficients for 30 references"):
        ml.load(path)


@pytest.mark.parametrize(
    "write", [lambda f: np.savez(f, a=[1]), lambda f: np.save(f, [1]), lambda f: pickle.dump(1, f)]
)
def test_foreign_files(path, write):
    with open(path, "wb") as file:
        write(file)
    with pytest.raises(ValueError, match="not a minlearn model"):
        ml.load(path)


@settings(max_examples=150)
@given(place=st.integers(0, 10**6), byte=st.integers(0, 255), cut=st.booleans())
def test_mutated_files_give_the_model_or_an_error(tmp_path_factory, place, byte, cut):
    original, path = FORMAT_1 / "RLSRegressor.npz", tmp_path_factory.getbasetemp() / "mutated"
    content = bytearray(original.read_bytes())
    content[place % len(content)] = byte
    path.write_bytes(content[: place % len(content)] if cut else content)
    try:
        model = ml.load(path)
    except ValueError as error:
        assert "damaged" in str(error) or "not a minlearn model" in str(error)
    else:
        close(model.predict(np.eye(3)), ml.load(original).predict(np.eye(3)), 0)
