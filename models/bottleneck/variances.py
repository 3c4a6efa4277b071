"""Bayesian linear regression on groups of features, with one learnt variance for each group."""

import numpy as np
import scipy

from warpsweep.models.domain import Floats

JITTER = 1e-7
# No variance strays further from its prior than this many standard deviations.
FURTHEST = 5.0


def shortfall(fractions: Floats) -> Floats:
    """The covariance of how runs depart from whole ones: a random walk from a fraction of 1."""
    return np.asarray(np.minimum.outer(1 - fractions, 1 - fractions))


def short_bias(fractions: Floats) -> Floats:
    """The covariance of the logarithm's shift in short runs, which is the same at every design."""
    return np.asarray(0.1 * shortfall(fractions) + np.outer(np.log(fractions), np.log(fractions)))


def inverse(covariance: Floats) -> tuple[Floats, float]:
    """The inverse of a covariance, and half its log determinant."""
    factor, _ = scipy.linalg.lapack.dpotrf(
        covariance + JITTER * np.eye(len(covariance)), lower=True
    )
    lower = np.tril(scipy.linalg.lapack.dpotri(factor, lower=True)[0])
    return lower + np.tril(lower, -1).T, float(np.log(np.diag(factor)).sum())


def likeliest(grams: Floats, fixed: Floats, y: Floats, means: Floats, spreads: Floats) -> Floats:
    """The log variances of `grams` that best explain `y`.

    The covariance of `y` is `fixed` plus each Gram matrix times its variance. The log variances
    have normal priors.
    """
    flat = grams.reshape(len(grams), -1)

    def cost(point: Floats) -> tuple[float, Floats]:
        variances = np.exp(means + spreads * point)
        precision, volume = inverse(fixed + (variances @ flat).reshape(fixed.shape))
        weights = precision @ y
        pull = flat @ (precision - np.outer(weights, weights)).ravel()
        misfit = float(y @ weights + point @ point) / 2 + volume
        return misfit, pull * variances * spreads / 2 + point

    best = scipy.optimize.minimize(
        cost,
        np.zeros(len(means)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-FURTHEST, FURTHEST)] * len(means),
        options={"maxiter": 30, "ftol": 1e-4},
    )
    return np.asarray(means + spreads * best.x)


def posterior_variances(grams: Floats, fixed: Floats, logs: Floats, spreads: Floats) -> Floats:
    """The posterior variance of each log variance, by Laplace's approximation."""
    scaled = grams * np.exp(logs)[:, None, None]
    shares = inverse(fixed + scaled.sum(axis=0))[0] @ scaled
    information = np.einsum("aij,bji->ab", shares, shares) / 2
    return np.diag(np.linalg.inv(information + np.diag(spreads**-2.0)))
