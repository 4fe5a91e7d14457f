"""Fit, predict and score on real data: the diabetes table that comes with scikit-learn."""

from sklearn.datasets import load_diabetes

from minlearn import MLMRegressor

X, y = load_diabetes(return_X_y=True, scaled=False)
model = MLMRegressor().fit(X[:340], y[:340])

predictions = model.predict(X[340:])
low, high = model.predict_interval(X[340:], level=0.9)

print(f"R² on {len(predictions)} new patients: {model.score(X[340:], y[340:]):.2f}")
print(f"The 90% intervals cover {((low <= y[340:]) & (y[340:] <= high)).mean():.0%} of them.")
print(f"First patient: {predictions[0]:.0f} ({low[0]:.0f} to {high[0]:.0f}); truly {y[340]:.0f}.")
