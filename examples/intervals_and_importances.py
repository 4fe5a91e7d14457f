"""From a real table to predictions with intervals and importances. Writes intervals.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

from minlearn import MLMRegressor

table = load_diabetes(scaled=False)
X, y = table.data, table.target
model = MLMRegressor(verbose=True).fit(X[:360], y[:360])

guess = model.predict(X[360:])
low, high = model.predict_interval(X[360:], level=0.9)
covered = np.mean((low <= y[360:]) & (y[360:] <= high))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.5), width_ratios=(2, 1), layout="tight")
order, places = guess.argsort(), np.arange(len(guess))
left.fill_between(places, low[order], high[order], alpha=0.25, label="90% interval")
left.plot(places, guess[order], label="prediction")
left.plot(places, y[360:][order], "k.", label="truth")
left.set(
    xlabel="new patients, by prediction",
    ylabel="disease progression",
    title=f"{covered:.0%} covered",
)
left.legend()

importances = model.feature_importances_
right.barh(np.array(table.feature_names)[importances.argsort()], np.sort(importances))
right.set(title="feature importances")
figure.savefig("intervals.png", dpi=100)
