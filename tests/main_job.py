"""Fit, save, load and predict with every estimator, importing only NumPy and minlearn.

Run it against an installed wheel to test that wheel in an environment with nothing else.
"""

import tempfile
from pathlib import Path

import numpy as np

import minlearn

if __name__ == "__main__":
    X, y = minlearn.datasets.make_two_moons(noise=0.1, n_angles=15)
    classes = [c for name in minlearn.__all__ if hasattr(c := getattr(minlearn, name), "fit")]
    with tempfile.TemporaryDirectory() as folder:
        for Model in classes:
            model = Model(verbose=True).fit(X, y)
            minlearn.save(model, path := Path(folder, "model.npz"))
            assert np.array_equal(minlearn.load(path).predict(X), model.predict(X))
            assert Model is minlearn.KMeans or model.score(X, y) > 0.8
    print(len(classes), "estimators work")
