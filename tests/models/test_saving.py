import io
import json
import os
import pickle
import re
import stat
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import (
    ESTIMATORS,
    STREAMING,
    close,
    compiled,
    each,
    outputs,
    peak_bytes,
    problem,
    python,
    quick,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import minlearn as ml
from minlearn._data.features import Features
from minlearn._io import archive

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


def test_format_1_answers_new_methods_from_its_old_intervals():
    model = ml.load(FORMAT_1 / "RLSRegressor.npz")
    (low, high), (mean, std) = (
        model.predict_interval(np.eye(3), 0.8),
        model.predict(np.eye(3), True),
    )
    close(model.predict_quantiles(np.eye(3), [0.1, 0.5, 0.9]), np.stack([low, mean, high], -1))
    close(np.ptp([high - mean, mean - low], axis=(0, 1)), 0)
    assert np.all((std > (high - low) / 6) & (std < high - low))
    X, y = problem()
    assert np.ptp(model.calibrate(X, np.resize(y, (30, *mean.shape[1:]))).predict(X, True)[1]) > 0


@each(ESTIMATORS)
def test_format_1_still_loads(Model):
    model = ml.load(FORMAT_1 / f"{Model.__name__}.npz")
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    X, answers = np.array(expected["X"]), expected[Model.__name__]
    assert type(model) is Model
    assert set(answers.pop("attributes")) <= set(vars(model))
    y, after = answers.pop("y"), answers.pop("after_partial_fit", None)
    if answers.pop("feature_importances_", None):  # recorded by slopes; now measured by swaps
        close(model.feature_importances_.sum(), 1)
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
        (lambda header, arrays: header.update(format_version=5), "newer"),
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


@pytest.mark.parametrize(
    ("change", "novelty"),
    [
        (lambda content: content["params"].update(depth=3), "parameter 'depth'"),
        (lambda content: content.update({"class": "Tree"}), "estimator 'Tree'"),
        (lambda content: content["state"].update(type="tree"), "record 'tree'"),
    ],
)
def test_a_sound_file_from_a_newer_version(path, change, novelty):
    def sign(header, arrays):
        change(header["content"])
        header["sha256"] = archive._digest(header["content"], arrays)

    rewrite(path, sign)
    with pytest.raises(ValueError, match=f"{novelty}.*Upgrade minlearn"):
        ml.load(path)


@compiled
def test_rows_are_saved_once(path, rng):
    X, y = problem(n_rows=200, n_features=2000)
    ml.save(ml.MLMRegressor().fit(X, y), path)
    assert path.stat().st_size < 1.5 * X.nbytes
    houses = pd.DataFrame(rng.lognormal(size=(1000, 73))).add_prefix("x")
    houses = houses.assign(**{f"x{j}": rng.choice(["terrace", "flat"], 1000) for j in range(40)})
    ml.save(model := ml.MLMRegressor().fit(houses, houses.x50 * houses.x60), path)
    assert path.stat().st_size < 2 * houses.size * 8
    loaded = ml.load(path)
    assert (loaded.references_ == model.references_).all()
    close(loaded.predict_interval(houses[:9]), model.predict_interval(houses[:9]), 0)


def test_error_bars_survive_saving_and_pickling(path):
    X, y = problem()
    expected = (model := quick(ml.RLSRegressor).fit(X, np.c_[y, X])).predict_interval(X)
    unasked = quick(ml.RLSRegressor).fit(X, np.c_[y, X])
    pickled = [pickle.dumps(model), pickle.dumps(unasked)]
    ml.save(unasked, path)
    for copy in (ml.load(path), *map(pickle.loads, pickled)):
        close(copy.predict_interval(X), expected, 0)


def test_parts_must_fit_even_under_a_right_checksum(path):
    def shorten(header, arrays):
        name = next(name for name, array in arrays.items() if array.shape == (30, 24))
        arrays[name] = arrays[name][:3]
        header["sha256"] = archive._digest(header["content"], arrays)

    rewrite(path, shorten)
    with pytest.raises(ValueError, match=r"\(3, 24\) coefficients where \(30, 24\)"):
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


@pytest.mark.skipif(np.__version__ < "2", reason="needs NumPy 2")
def test_string_dtype_labels(path):
    X, y = problem(ml.MLMClassifier)
    model = quick(ml.MLMClassifier).fit(X, np.array(["a", "bb", "é"], dtype="T")[y])
    ml.save(model, path)
    assert ml.load(path).classes_.dtype == model.classes_.dtype
    assert ml.load(path).predict(X).tolist() == model.predict(X).tolist()


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_a_private_file_is_private_throughout(path, monkeypatch, mode):
    path.chmod(mode)
    modes = []
    monkeypatch.setattr(os, "fsync", lambda file: modes.append(os.fstat(file).st_mode))
    ml.save(ml.load(path), path)
    assert [stat.S_IMODE(m) for m in (*modes, path.stat().st_mode)] == [0o600, mode]


@pytest.mark.skipif(os.name != "posix", reason="needs pipes")
def test_errors_name_the_users_path(path, monkeypatch):
    model, pipe = ml.load(path), path.with_name("pipe")
    os.mkfifo(pipe)

    def refuse(name, *_, **__):
        raise PermissionError(13, "Permission denied", name)

    monkeypatch.setattr(os, "open", refuse)
    for place, error in (
        (path.parent, IsADirectoryError),
        (pipe, OSError),
        (path, PermissionError),
    ):
        with pytest.raises(error, match=re.escape(str(place))) as caught:
            ml.save(model, place)
        assert ".tmp" not in str(caught.value)
    assert pipe.is_fifo()


@pytest.mark.parametrize("compressed", [True, False])
def test_a_member_larger_than_the_file_is_refused_unread(path, compressed):
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as file,
        file.open("a.npy", "w") as member,
    ):
        header = {"descr": "|u1", "fortran_order": False, "shape": (2 * 10**7,)}
        np.lib.format.write_array_header_1_0(member, header)
        member.write(bytes(2 * 10**7 if compressed else 0))

    def load():
        with pytest.raises(ValueError, match="damaged"):
            ml.load(path)

    assert peak_bytes(load) < 10**6


@pytest.mark.parametrize("step", [(np.lib.format, "read_array"), (Features, "unmixed")])
def test_lack_of_memory_is_not_called_damage(path, monkeypatch, step):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(*step, fail)
    with pytest.raises(MemoryError):
        ml.load(path)
