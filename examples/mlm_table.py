"""Rebuild the MLM column of the paper's Table 1, from the data that docs/data.md describes."""

import argparse
import os
from pathlib import Path

import numpy as np

from minlearn import MLMRegressor

PUBLISHED = {  # the mean and the deviation of the test MSE
    "servo": (0.49, 0.29),
    "auto_price": (5.1e7, 7.4e7),
    "breast_cancer": (1100, 210),
    "boston": (23, 12),
    "stocks": (0.41, 0.058),
    "abalone": (4.6, 0.29),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", default=os.environ.get("MINLEARN_DATA"), type=Path)
parser.add_argument("--quick", action="store_true", help="only the smallest set")
arguments = parser.parse_args()
if arguments.folder is None:
    parser.error("name the data folder, or set MINLEARN_DATA")

# The paper standardises the inputs, then chooses K by 10-fold cross-validation.
model = MLMRegressor(
    "cv", references="random", output_references="paired", alpha=0, solver="lm", scaling="standard"
)
print(f"{'':14}{'minlearn':>22}{'paper':>22}")
for name, published in list(PUBLISHED.items())[: 1 if arguments.quick else None]:
    table = np.loadtxt(arguments.folder / "paper" / f"{name}.csv.gz", delimiter=",", skiprows=1)
    splits, X, y = (
        np.load(arguments.folder / "paper" / f"{name}_splits.npz"),
        table[:, :-1],
        table[:, -1],
    )
    errors = [
        np.mean((model.fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2)
        for train, test in zip(splits["train"], splits["test"], strict=True)
    ]
    cells = (
        f"{mean:.4g} ± {spread:.2g}"
        for mean, spread in ((np.mean(errors), np.std(errors)), published)
    )
    print(f"{name:14}" + "".join(f"{cell:>22}" for cell in cells), flush=True)
