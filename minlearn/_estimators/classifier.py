"""What every classifier can do. It is a regression on one-hot codes, with a calibrated link."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from .._data import arrays, frames, labels
from .._data.data import Data
from .._data.lazy import AnyArray
from .._data.parameters import check_parameters
from .._model.model import Model
from .._model.probabilities import Softmax
from .._numerics import Array
from .base import TableLike
from .supervised import Supervised, TargetSpec, predicted

ClassWeight = str | Mapping[Any, float] | None


def _margins(models: tuple[Model, ...], target: TargetSpec, X: Array) -> Array:
    scores = models[0].predict(X)
    if target.shape:
        return 2 * scores - 1
    if scores.shape[1] != 2:
        return scores
    return np.diff(np.log(scores) if cast(Softmax, models[0].link).log_odds else scores)[:, 0]


def _probabilities(models: tuple[Model, ...], target: TargetSpec, X: Array) -> Array:
    return models[0].link.mean(models[0].scores(X))


def _sets(models: tuple[Model, ...], target: TargetSpec, level: float, X: Array) -> Array:
    return cast(Softmax, models[0].link).sets(models[0].scores(X), level)


class ClassifierMixin(Supervised):
    """One label for each row, or a table of labels that are each on or off."""

    _estimator_type = "classifier"
    class_weight: ClassWeight
    classes_: Array
    loo_proba_: Array

    def _labels(
        self, X: TableLike, y: TableLike, weights: AnyArray, known: Array | None = None
    ) -> tuple[AnyArray, AnyArray]:
        """Return the labels, and the rows' weights; `known` is `classes_` after a fit."""
        return labels.read(y, X), weights

    def _data(
        self,
        X: TableLike,
        y: TableLike,
        weights: AnyArray,
        known: TargetSpec | None,
        classes: TableLike = None,
    ) -> tuple[Data, TargetSpec]:
        y, weights = self._labels(X, y, weights, known and known.classes)
        shape = y.shape[1:]
        if known and shape != known.shape:
            raise ValueError(f"A row of y has shape {shape}, but at first it had {known.shape}.")
        if shape:
            classes = np.arange(*shape)
        elif classes is not None:
            classes = labels.classes_in(arrays.as_array(classes, "classes").ravel())
        if known and known.classes is not None:
            if classes is not None and classes.tolist() != known.classes.tolist():
                raise ValueError(
                    f"classes={classes.tolist()} differs from the first, {known.classes.tolist()}."
                )
            classes = known.classes
        elif classes is None:
            classes = labels.classes_in(y)
            labels.check_count(len(classes), len(y))
        codes = y if shape else labels.encode(y, classes)
        weights, of_classes = labels.weighted(self.class_weight, classes, codes, weights)
        data = Data(X, codes, weights, n_classes=0 if shape else len(classes))
        return data, TargetSpec(shape, classes, weights=of_classes)

    def predict(self, X: TableLike) -> AnyArray:
        """Predict the class with the highest score, at a cost of O(K(d + C)) a row.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n,), or (n, C) of 0 and 1 if y was 2-D
            A lazy Dask array if X is one.
        """
        return self._map(predicted, X)

    def decision_function(self, X: TableLike) -> AnyArray:
        """Return each class's score, an estimate of its one-hot code.

        With ``alpha="auto"``, or after `calibrate`, that is its probability. Otherwise it is the
        least-squares fit itself.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n, C)
            For two classes it has shape (n,): the log odds of ``classes_[1]`` if `alpha` was
            ``"auto"``, and otherwise its score less the other's. If y was 2-D, it is positive for
            each label that is on.
        """
        return self._map(_margins, X)

    def predict_proba(self, X: TableLike) -> AnyArray:
        """Return softmax(g(scores) + bias), fitted for the least log loss on held-out rows.

        g is a rising function, steep near 0 so that it reaches small risks; an additive model
        adds its log odds to it. With an explicit `alpha`, g is a straight line and there is no
        bias. The likeliest class is always the one that `predict` gives. Weights shift the
        probabilities as if rows had been repeated.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n, C)
            In the order of `classes_`. If y was 2-D, each label's own chance of being on.
        """
        return self._map(_probabilities, X)

    def predict_set(self, X: TableLike, level: float = 0.9) -> AnyArray:
        """Mark the classes that cannot be ruled out: the likeliest, and all with p ≥ a cutoff.

        The cutoff is the highest at which `level` of the held-out rows kept their true class. So
        about that share of new rows do, if they are drawn as the training rows were; or more, where
        the likeliest class alone is right more often. It costs what `predict_proba` does.

        Parameters
        ----------
        X : array-like of shape (n, d)
        level : float, default=0.9
            The share of true classes to cover.

        Returns
        -------
        ndarray of bool, of shape (n, C)
            In the order of `classes_`. No row is empty.

        Examples
        --------
        >>> from minlearn import MLMClassifier, datasets
        >>> X, y = datasets.make_smoothed_parity(300)
        >>> MLMClassifier().fit(X, y > y.mean()).predict_set(X[:5], level=0.95).shape
        (5, 2)
        """
        check_parameters({"level": level})
        if self._target.shape:
            raise ValueError("predict_set is for one label a row. For several, use predict_proba.")
        return self._map(_sets, X, level)

    def score(self, X: TableLike, y: TableLike, sample_weight: TableLike = None) -> float:
        """Return the share of rows that are predicted rightly."""
        frames.check_aligned(X, y=y, sample_weight=sample_weight)
        predictions = np.asarray(self.predict(X))
        weights = arrays.sample_weights(sample_weight, predictions)
        y, weights = self._labels(predictions, y, weights, self.classes_)
        if y.shape != predictions.shape:
            raise ValueError(
                f"y has shape {y.shape}, but the predictions have {predictions.shape}."
            )
        if y.ndim == 1:
            both = labels.checked(y), predictions
            y, predictions = (labels.positions(each.tolist(), self.classes_) for each in both)
        right = y == predictions
        return float(np.average(right.reshape(len(y), -1).all(axis=1), weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not self._semi_supervised
        return tags
