"""The classifiers' link: from scores to probabilities, and to sets of classes."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.features import reciprocal
from .._numerics import Array
from .._records import record
from .calibrator import ProbabilityCalibrator
from .links import Link
from .losses import LOGISTIC, POISSON

_CUTOFFS = 1000  # kept for sets of classes
_DOUBT = 0.5  # the deviation of a label, which over √n is about that of a probability


@record("softmax", "multilabel has_bias one_vs_rest calibrators cutoffs log_odds class_weights")
@dataclass(frozen=True)
class Softmax(Link):
    """One class of many, or several labels that are each on or off.

    The scores are the least-squares fits to the one-hot codes, and then any log odds.
    """

    multilabel: bool = False
    has_bias: bool = True  # if not, the least-squares scores alone pick the class
    one_vs_rest: bool = True  # if not, the log odds are the whole model, and must stay additive
    calibrators: tuple[ProbabilityCalibrator, ...] = ()  # one, or one for each label
    cutoffs: Array | None = None  # see `_cutoffs`
    log_odds: bool = False  # whether two classes' margin is that, or the estimates' difference
    class_weights: Array | None = None  # they shift the probabilities, but not what sets cover

    loss = LOGISTIC
    stacking_loss = POISSON  # counts of classes that add up to 1 have its likelihood
    is_regression = False
    description = "log loss"

    def loss_response(self, Y: Array) -> Array:
        """Return each class's code; of two classes, only the second's."""
        return Y[:, 1:] if Y.shape[1] == 2 and not self.multilabel else Y

    def _by_calibrator(self, values: Array) -> list[Array]:
        """Split values into those of each calibrator. A label is two classes, off and on."""
        return [np.c_[1 - on, on] for on in values.T] if self.multilabel else [values]

    def _inputs(self, scores: Array, n_classes: int) -> list[tuple[Array, Array | None]]:
        """Return each calibrator's scores, and its log probabilities up to a constant."""
        direct, odds = np.hsplit(scores, [n_classes])
        parts = self._by_calibrator(direct)
        if not odds.shape[1]:
            return [(part, None) for part in parts]
        if self.multilabel or odds.shape[1] == 1:
            logs = [np.outer(column, [-0.5, 0.5]) for column in odds.T]
        else:
            logs = [-np.logaddexp(0, -odds) if self.one_vs_rest else odds]
        return [(self.one_vs_rest * part, log) for part, log in zip(parts, logs, strict=True)]

    @property
    def _n_classes(self) -> int:
        return len(self.calibrators if self.multilabel else self.calibrators[0].bias)

    def fit(self, scores: Array, Y: Array, weights: Array) -> "Softmax":
        """Find the calibrators of least log loss, and the cutoffs."""
        link = replace(self, one_vs_rest=bool(scores[:, : Y.shape[1]].any()) or not len(Y))
        pairs = zip(link._inputs(scores, Y.shape[1]), self._by_calibrator(Y), strict=True)
        calibrators = tuple(
            ProbabilityCalibrator.fit(*inputs, codes, weights, self.has_bias)
            for inputs, codes in pairs
        )
        link = replace(link, calibrators=calibrators)
        if self.multilabel or not len(Y):
            return link
        if self.class_weights is not None:
            plain = weights * reciprocal(np.einsum("ic,c->i", Y, self.class_weights))
            weights = plain * (weights.sum() / (plain.sum() or 1.0))
        return replace(link, cutoffs=_cutoffs(link.mean(scores), Y, weights))

    def imitated(self, scores: Array, P: Array, weights: Array) -> "Softmax":
        """Fit a link for other scores to the probabilities P that this one gave.

        Held-out rows have shown how far those are too sure, so the new sets allow for that too.
        """
        link = self.fit(scores, P, weights)
        if self.cutoffs is None or link.cutoffs is None:
            return link
        cutoffs, expected = link.cutoffs
        own_cutoffs, own_expected = _cutoffs(P, P, weights)
        missed = np.interp(np.interp(expected, own_expected, own_cutoffs), *self.cutoffs)
        return replace(link, cutoffs=np.array([cutoffs, missed]))

    def with_bias(self) -> "Softmax":
        """Give each class a bias at the next `fit`."""
        return replace(self, has_bias=True)

    def mean(self, scores: Array) -> Array:
        """Return the (n, C) probabilities."""
        pairs = zip(self.calibrators, self._inputs(scores, self._n_classes), strict=True)
        each = [calibrator(*inputs) for calibrator, inputs in pairs]
        return np.transpose([both[:, 1] for both in each]) if self.multilabel else each[0]

    def estimate(self, scores: Array) -> Array:
        """Return an estimate of each class's one-hot code."""
        return self.mean(scores) if self.has_bias else scores[:, : self._n_classes]

    def explained(self, means: Array) -> Array:
        """Return log odds; or, of more than two classes, log probabilities."""
        logs = np.log(means)
        if self.multilabel:
            return logs - np.log((1 - means).clip(1e-16))
        return np.diff(logs) if logs.shape[1] == 2 else logs

    def errors(self, means: Array, Y: Array, weights: Array) -> dict[str, float]:
        """Return the log loss."""
        logs = Y * np.log(means.clip(1e-15))
        if self.multilabel:
            logs = (logs + (1 - Y) * np.log((1 - means).clip(1e-15))) / Y.shape[1]
        losses = -logs.sum(axis=1)
        return {"log loss": float(np.average(losses, 0, weights))}

    def sets(self, scores: Array, level: float) -> Array:
        """Mark the likeliest class, and any whose probability reaches the cutoff for this level."""
        if self.cutoffs is None:
            raise ValueError(
                "predict_set needs held-out probabilities, and this model has none. Call "
                "calibrate, or fit it again on more rows."
            )
        P = self.mean(scores)
        cutoffs, missed = self.cutoffs
        cutoff = cutoffs[np.searchsorted(missed, 1 - level, "right") - 1]
        return (cutoff * (1 - 1e-9) <= P) | (P.argmax(axis=1)[:, None] == np.arange(P.shape[1]))


def _cutoffs(P: Array, Y: Array, weights: Array) -> Array:
    """Return probabilities, and the fraction of new rows whose true class would fall below each.

    The likeliest class is never ruled out, so its probability counts as more than any (Sadinle, Lei
    and Wasserman, 2019). A new row may fall before any of the n held out, hence the n + 1. And
    the model's probabilities differ a little from the folds', so each cutoff is a little lower.
    """
    rows, classes = np.nonzero(Y)  # a target may give each class its chance of being the true one
    of_truth = np.where(P.argmax(axis=1)[rows] == classes, 2.0, P[rows, classes])
    weights = weights[rows] * Y[rows, classes]
    order = np.argsort(of_truth, kind="stable")
    missed = np.cumsum(weights[order]) / (weights.sum() + 1)
    kept = np.unique(np.geomspace(1, len(order), _CUTOFFS).astype(int)) - 1
    margin = 1 - _DOUBT / np.sqrt(weights.sum())
    return np.c_[[0.0, 0.0], [margin * of_truth[order][kept], missed[kept]]]
