"""The default MLM on twenty of TabArena's tasks, beside the results that TabArena published."""

import time

import numpy as np
import pandas as pd
from common import data_folder, geometric_mean, header, row, run
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from tables import read

import minlearn

BASELINE = "CAT (default)"
PEERS = ["CAT (tuned + ensemble)", "REALMLP_GPU (tuned + ensemble)", "GBM (default)"]


def trial(name, task, fold):
    """Return TabArena's error on one fold, and the seconds to fit and predict."""
    table = pd.read_csv(data_folder() / "tabarena" / f"{name}.csv.gz")
    test, y = table.pop("fold").to_numpy() == fold, table.pop("target").to_numpy()
    start = time.perf_counter()
    model = minlearn.MLMRegressor() if task == "regression" else minlearn.MLMClassifier()
    model.fit(table[~test], y[~test])
    guess = getattr(model, "predict_proba", model.predict)(table[test])
    took = time.perf_counter() - start
    if task == "binary":
        return 1 - roc_auc_score(y[test], guess[:, 1]), took
    return (root_mean_squared_error if task == "regression" else log_loss)(y[test], guess), took


def tasks():
    folder = data_folder() / "tabarena"
    listed = pd.read_csv(folder / "tasks.csv").sort_values(["task", "rows"])
    published = pd.read_csv(folder / "published.csv").pivot(
        index="name", columns="method", values="error"
    )
    trial("churn", "binary", 0)  # load the compiled loops
    header("Task", "Rows", "Its error", "MLM", *PEERS, "MLM, s")
    everything = []
    for task, members in listed.groupby("task"):
        lines = []
        for name, rows in zip(members.name, members.rows, strict=True):
            (error, took), theirs = trial(name, task, 0), published.loc[name]
            lines.append([*(np.r_[error, theirs[PEERS]] / theirs[BASELINE]), took])
            row(name, f"{rows:,}", theirs[BASELINE], *(f"{v:.3f}" for v in lines[-1][:-1]), took)
        row(f"**{task}**", "", "", *(f"**{v:.3f}**" for v in geometric_mean(lines)))
        everything += lines
    row("**All**", "", "", *(f"**{v:.3f}**" for v in geometric_mean(everything)))


def text():
    X, y, _ = read("food_reviews")
    words = TfidfVectorizer(min_df=2, sublinear_tf=True).fit(X.review[:4000])
    axes = TruncatedSVD(50, random_state=0).fit(words.transform(X.review[:4000]))
    components = pd.DataFrame(axes.transform(words.transform(X.review))).add_prefix("word")
    header("food_reviews", "Log loss", "AUC", "Time, s")
    for label, table in (
        ("The table as it is", X),
        ("With scikit-learn's TF-IDF and 50 singular vectors", X[["product"]].join(components)),
        ("Without the text", X[["product"]]),
    ):
        start = time.perf_counter()
        P = minlearn.MLMClassifier().fit(table[:4000], y[:4000]).predict_proba(table[4000:])
        took = time.perf_counter() - start
        row(label, log_loss(y[4000:], P), roc_auc_score(y[4000:], P[:, 1]), took)


if __name__ == "__main__":
    run([tasks, text])
