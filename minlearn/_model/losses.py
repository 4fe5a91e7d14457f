"""Losses, each given by its canonical link and its variance function, as in a GLM."""

import numpy as np

from .._numerics import Array

_LEAST_PROBABILITY = 1e-3  # keeps the working response of a confident mistake within bounds


class Loss:
    """The squared error, and what every loss can do."""

    name = "squared_error"
    is_quadratic = True  # so that one Newton step reaches the minimum
    has_dispersion = True  # whether the noise has a scale of its own, to be estimated

    def link(self, means: Array) -> Array:
        """Put means on the link's scale."""
        return means

    def inverse(self, scores: Array) -> Array:
        """Undo `link`."""
        return scores

    def variance(self, means: Array) -> Array:
        """Return the variance of a target with this mean, up to the dispersion."""
        return np.ones_like(means)

    def deviance(self, Y: Array, means: Array) -> Array:
        """Return each target's loss, which is 0 where its mean equals it."""
        return (Y - means) ** 2

    def working_response(self, Y: Array, scores: Array) -> tuple[Array, Array]:
        """Return the targets and the rows' weights whose least-squares fit is a Newton step."""
        means = self.inverse(scores)
        variance = self.variance(means)
        return scores + (Y - means) / variance, variance.mean(axis=1)


class Poisson(Loss):
    """The Poisson deviance, for counts, rates and costs."""

    name = "poisson"
    is_quadratic = False

    def link(self, means: Array) -> Array:
        """Return the logarithm."""
        return np.log(means.clip(1e-300))

    def inverse(self, scores: Array) -> Array:
        """Return the exponential."""
        return np.exp(scores.clip(-600, 600))

    def variance(self, means: Array) -> Array:
        """Return the means."""
        return means

    def deviance(self, Y: Array, means: Array) -> Array:
        """Return 2 (y log(y / mean) − y + mean)."""
        return 2 * (Y * (self.link(Y) - self.link(means)) - Y + means)


class Logistic(Loss):
    """The log loss of each class against the rest."""

    name = "log_loss"
    is_quadratic = has_dispersion = False

    def link(self, means: Array) -> Array:
        """Return log odds."""
        return np.log(means.clip(_LEAST_PROBABILITY) / (1 - means).clip(_LEAST_PROBABILITY))

    def inverse(self, scores: Array) -> Array:
        """Return probabilities."""
        return 1 / (1 + np.exp(-scores.clip(-30, 30)))

    def variance(self, means: Array) -> Array:
        """Return p(1 − p)."""
        return (means * (1 - means)).clip(_LEAST_PROBABILITY)


SQUARED_ERROR = Loss()
POISSON = Poisson()
LOGISTIC = Logistic()
LOSSES = {loss.name: loss for loss in (SQUARED_ERROR, POISSON, LOGISTIC)}
