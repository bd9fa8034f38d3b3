"""Simulated outcomes with a known truth."""

import numpy as np
from sklearn.base import BaseEstimator
from sksurv.util import Surv

from sksurvssl._leakage import Evidence


class Exponential(BaseEstimator):
    """Hazard ``rate * exp(X @ coef)``. The defaults are the truth of `simulate`."""

    def __init__(self, coef=(1.0, 0.5), rate=0.1):
        self.coef = coef
        self.rate = rate

    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return np.asarray(X) @ self.coef

    def predict_survival_function(self, X, return_array=False, *, times=None):
        return np.exp(-self.rate * np.outer(np.exp(self.predict(X)), times))


def simulate(n, seed, *, tied=False):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    onset, dropout = rng.exponential(10 * np.exp(-X @ [1.0, 0.5])), rng.uniform(0, 30, n)
    time = np.minimum(onset, dropout)
    if tied:
        X, time = X.round(), np.ceil(time / 3) * 3
    return X, Surv.from_arrays(onset <= dropout, time)


def simulate_visits(n_subjects, seed, n_visits=3):
    """Visits that share their subject's outcome and nearly share the covariates."""
    X, y = simulate(n_subjects, seed)
    subjects = np.repeat(np.arange(n_subjects), n_visits)
    return np.random.default_rng([seed, 1]).normal(X[subjects], 0.1), y[subjects], subjects


class Remembering(Exponential):
    """Was trained on other visits of subject 0."""

    def __sksurvssl_evidence__(self, X, subjects):
        nothing = np.zeros(len(X), dtype=bool)
        return Evidence(X, trained=nothing, related=nothing | (subjects == "0"))
