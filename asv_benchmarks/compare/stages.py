"""What each stage of the default MLM buys: its loss and time with that stage switched off.

`from_r` needs no data folder. `from_folder` adds tables of measurements, and those with jumps or
thousands of levels, which the tables from R lack.
"""

from unittest.mock import patch

import numpy as np
import r_tables
import tables
from common import geometric_mean, header, row, run

import minlearn
from minlearn._auto import thresholds

ROWS = 5000  # enough for local fits
FOLDER = "airfoil concrete kin8nm pol insurance phoneme segment letter churn employee"
NOTABLE = 0.03  # a table is named if its loss rises by this fraction

# For each stage, its function and a stand-in that does nothing.
SWITCHES = {
    "Local fits": ("_auto.local.fitting.correct", lambda *_: None),
    "Their second distance": ("_auto.local.fitting._ROWS_PER_REFERENCE", np.inf),
    "The additive model": ("_auto.additive.fitting.is_useful", lambda *_: False),
    "Its pairs": ("_auto.additive.interactions.with_pairs", lambda basis, *_: basis),
    "Target encoding": ("_auto.additive.target_encoding._LIKENESS", np.inf),
    "asinh copies": ("_auto.metric.asinh.with_asinh_copies", lambda features, _: features),
    "The full metric": ("_auto.metric.learning._FEWEST_TO_ROTATE", np.inf),
    "The pull towards equal weights": (
        "_auto.metric.learning._equalized",
        lambda params, *_: params,
    ),
    "Box-Cox": ("_auto.skew.likeliest_box_cox", lambda _: None),
    "Thresholds": ("_auto.thresholds.jump_features", lambda *_: thresholds.NO_JUMPS),
    "Near duplicates": ("_data.duplicates._near_duplicates", lambda *_: None),
}


def trial(X, y, X_test, y_test, classes):
    Model = minlearn.MLMClassifier if classes else minlearn.MLMRegressor
    return np.array(tables.trial(Model(), X, y, X_test, y_test, classes))


def compare(splits):
    ratios = {stage: [] for stage in SWITCHES}
    for split in splits.values():
        trial(*split)  # load the compiled loops
        whole = trial(*split)
        for stage, (name, stand_in) in SWITCHES.items():
            with patch(f"minlearn.{name}", stand_in):
                ratios[stage].append(trial(*split) / whole)
    header("Without", "Loss", "Time", "Where it matters most")
    for stage, values in ratios.items():
        losses = sorted(zip(np.transpose(values)[0], splits, strict=True), reverse=True)[:3]
        notable = ", ".join(f"{name} {loss:.2f}" for loss, name in losses if loss > 1 + NOTABLE)
        loss, time = geometric_mean(values)
        row(stage, f"{loss:.3f}", f"{time:.2f}", notable)


def from_r():
    compare({name: r_tables.split(name, ROWS, 0) for name in r_tables.TABLES})


def from_folder():
    compare({name: tables.split(name, ROWS) for name in FOLDER.split()})


if __name__ == "__main__":
    run([from_r, from_folder])
