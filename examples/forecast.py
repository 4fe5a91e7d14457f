"""Forecast four shops' sales, each with its own trend, and plot 90% intervals to forecast.png."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from minlearn import MLMRegressor

SLOPES = {"harbour": 5, "station": 3, "market": -2, "mill": -4}

rng = np.random.default_rng(0)
months = pd.date_range("2020", periods=60, freq="MS")
table = pd.MultiIndex.from_product([SLOPES, months], names=["shop", "month"]).to_frame(index=False)
step = np.tile(np.arange(len(months)), len(SLOPES))
level = 400 + table.shop.map(SLOPES) * step
sales = level * (1 + 0.1 * np.sin(step * np.pi / 6)) * rng.normal(1, 0.02, len(table))

is_past = table.month < "2024"
model = MLMRegressor().fit(table[is_past], sales[is_past])
print(model.summary())

figure, ax = plt.subplots(layout="constrained")
for shop, rows in table.groupby("shop"):
    later = rows[~is_past[rows.index]]
    (line,) = ax.plot(later.month, model.predict(later), label=shop)
    ax.fill_between(later.month, *model.predict_interval(later), color=line.get_color(), alpha=0.2)
    ax.plot(rows.month, sales[rows.index], ".", color=line.get_color())
ax.set_ylabel("sales")
ax.legend()
figure.savefig("forecast.png", dpi=100)
