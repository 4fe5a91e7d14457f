"""What a compact model and an ONNX graph cost. None of it needs the data folder."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import onnxruntime
import r_tables
from common import geometric_mean, header, row, run, seconds, smooth

import minlearn


def judged(model, X, y, classes):
    """Return the test loss, and the percentage that 90% intervals or sets cover."""
    if classes:
        is_true = model.classes_ == y[:, None]
        chances = np.sum(model.predict_proba(X) * is_true, axis=1)
        return -np.log(chances.clip(1e-4)).mean(), 100 * model.predict_set(X)[is_true].mean()
    low, high = model.predict_interval(X)
    return np.mean((model.predict(X) - y) ** 2), 100 * np.mean((low <= y) & (y <= high))


def megabytes(model):
    with tempfile.TemporaryDirectory() as folder:
        minlearn.save(model, path := Path(folder, "model.npz"))
        return path.stat().st_size / 1e6


def trial(X, y, X_test, y_test, classes):
    start = time.perf_counter()
    full = (minlearn.MLMClassifier if classes else minlearn.MLMRegressor)().fit(X, y)
    fitted = time.perf_counter()
    small = full.compact()
    share = (time.perf_counter() - fitted) / (fitted - start)
    (before, _), (after, covered) = (judged(m, X_test, y_test, classes) for m in (full, small))
    return after / before, covered, share, megabytes(full), megabytes(small)


def compact():
    trial(*r_tables.split("computers", 3000, 0))  # load the compiled loops
    files = "Full file, MB", "Compact, MB"
    header("Tables", "Rows", "Loss ÷ the full model's", "90% covers", "Time ÷ the fit's", *files)
    found = {name: trial(*r_tables.split(name, 1200, 0)) for name in r_tables.TABLES}
    for label, names in (
        ("Regression", r_tables.REGRESSION),
        ("Classes", r_tables.CLASSES),
        ("All", r_tables.TABLES),
    ):
        lines = np.array([found[name] for name in names])
        loss, _, *rest = geometric_mean(lines)
        row(f"{label}, mean of {len(names)}", "1,200", f"{loss:.3f}", lines[:, 1].mean(), *rest)
    for name in ("gss", "diamonds", "weather", "storms"):
        row(name, "12,000", *trial(*r_tables.split(name, 12_000, 0)))
    X, y = smooth(205_000)
    row("A smooth function", "200,000", *trial(X[5000:], y[5000:], X[:5000], y[:5000], False))


def onnx():
    X, y = smooth(1200)
    small = minlearn.MLMRegressor().fit(X, y).compact()
    peer = lightgbm.LGBMRegressor(verbose=-1).fit(X, y).booster_
    graph = minlearn.to_onnx(small).SerializeToString()
    session = onnxruntime.InferenceSession(graph)
    one = X[:1]
    runners = {
        "onnxruntime": (
            "onnxruntime.InferenceSession('graph').run(None, {'X': x})",
            lambda: session.run(None, {"X": one}),
        ),
        "minlearn": (
            "minlearn.load('model').predict_interval(x)",
            lambda: small.predict_interval(one),
        ),
        "lightgbm": ("lightgbm.Booster(model_file='peer').predict(x)", lambda: peer.predict(one)),
    }
    header("Run by", "Start to first answer, s", "One row, ms")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "graph").write_bytes(graph)
        minlearn.save(small, Path(folder, "model"))
        peer.save_model(Path(folder, "peer"))
        for package, (code, predict) in runners.items():
            script = f"import numpy, {package}; x = numpy.zeros((1, 8)); {code}"
            command = [sys.executable, "-c", script]
            start = seconds(lambda c=command: subprocess.run(c, cwd=folder, check=True), 4)
            row(package, start, 1000 * seconds(predict, 1000))


if __name__ == "__main__":
    run([compact, onnx])
