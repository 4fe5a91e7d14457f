"""What every classifier can do. It is a regression on one-hot codes, with a calibrated softmax."""

from functools import partial
from typing import Any

import numpy as np

from .._fitting.data import Table
from .._fitting.model import Model
from .._interface import Array, arrays, labels
from .supervised import Fitted, Supervised


def _decide(scores: Array, classes: Array, multilabel: bool) -> Array:
    return (scores > 0.5).astype(int) if multilabel else classes[scores.argmax(axis=1)]


def _predict(model: Model, classes: Array, multilabel: bool, X: Array) -> Array:
    return _decide(model.predict(X), classes, multilabel)


def _margins(model: Model, multilabel: bool, X: Array) -> Array:
    scores = model.predict(X)
    if multilabel:
        return 2 * scores - 1
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


def _probabilities(model: Model, multilabel: bool, X: Array) -> Array:
    return model.calibration.probabilities(model.predict(X), multilabel)


class Classifier(Supervised):
    """One label for each row, or a table of labels that are each on or off."""

    _estimator_type = "classifier"
    class_weight: Any
    classes_: Array
    _target_shape: tuple[int, ...]  # of one row of y: empty unless there are several labels

    def _task(self, fitted: Fitted) -> str:
        return "multilabel" if fitted["_target_shape"] else "classification"

    def _answers(self, values: Array, fitted: Fitted) -> Array:
        return _decide(values, fitted["classes_"], bool(fitted["_target_shape"]))

    def _labels(self, X: Any, y: Any, weights: Any, known: Array | None = None) -> tuple[Any, Any]:
        """Return the labels, and the rows' weights; `known` is `classes_` after a fit."""
        return labels.read(y, X), weights

    def _table(self, X: Any, y: Any, weights: Any, fitted: Fitted, classes: Any = None) -> Table:
        y, weights = self._labels(X, y, weights)
        if y.shape[1:] != (shape := fitted.setdefault("_target_shape", y.shape[1:])):
            raise ValueError(f"A row of y has shape {y.shape[1:]}, but at first it had {shape}.")
        if classes is not None:
            classes = labels.classes_in(arrays.as_array(classes, "classes").ravel())
        if "classes_" not in fitted:
            found = np.arange(*shape) if shape else classes
            fitted["classes_"] = labels.classes_in(y) if found is None else found
        known = fitted["classes_"]
        if classes is not None and not shape and classes.tolist() != known.tolist():
            raise ValueError(
                f"classes={classes.tolist()} differs from the first, {known.tolist()}."
            )
        codes = y if shape else labels.encode(y, known)
        weights = labels.weighted(self.class_weight, known, codes, weights)
        return Table(X, codes, weights, 0 if shape else len(known))

    def predict(self, X: Any) -> Any:
        """Predict the class with the highest score, at a cost of O(K(d + C)) a row.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n,), or (n, C) of 0 and 1 if y was 2-D
            A lazy Dask array if X is one.
        """
        self._check_fitted()
        return self._map(
            partial(_predict, self._models[0], self.classes_, bool(self._target_shape)), X
        )

    def decision_function(self, X: Any) -> Any:
        """Return each class's score, an estimate of its one-hot code.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n, C)
            For two classes it has shape (n,), and is positive for ``classes_[1]``. If y was 2-D,
            it is positive for each label that is on.
        """
        self._check_fitted()
        return self._map(partial(_margins, self._models[0], bool(self._target_shape)), X)

    def predict_proba(self, X: Any) -> Any:
        """Return softmax(β × scores), with β chosen for the least out-of-sample log loss.

        The likeliest class is always the one that `predict` gives. Class and sample weights
        shift the probabilities as if rows had been repeated.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n, C)
            In the order of `classes_`. If y was 2-D, each label's own chance of being on.
        """
        self._check_fitted()
        return self._map(partial(_probabilities, self._models[0], bool(self._target_shape)), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows that are predicted rightly."""
        guess = np.asarray(self.predict(X))
        weights = arrays.sample_weights(sample_weight, guess)
        y, weights = self._labels(guess, y, weights, self.classes_)
        if y.shape != guess.shape:
            raise ValueError(f"y has shape {y.shape}, but the predictions have {guess.shape}.")
        right = (labels.checked(y) if y.ndim == 1 else y).astype(object) == guess.astype(object)
        return float(np.average(right.reshape(len(y), -1).all(axis=1), weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not hasattr(self, "unlabeled")
        return tags
