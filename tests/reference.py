"""The objective, its gap and its optimum, from NumPy and CVXPY alone. Nothing here uses shrinkage."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import entr, expit, logsumexp, softmax

FAMILIES = ["gaussian", "binomial", "multinomial"]


def make(family="gaussian", n=120, p=8, seed=0, density=1.0):
    """Correlated columns in different units, three of which matter."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1)) + 0.3) * (rng.random((n, p)) < density)
    eta = X[:, :3] @ rng.normal(size=(min(p, 3), 3))
    X = X * rng.uniform(0.3, 4, p)
    if family == "gaussian":
        return X, 3 * (eta[:, 0] + rng.normal(size=n)) + 5
    if family == "binomial":
        return X, (rng.random(n) < expit(eta[:, 0] - 0.3)).astype(int)
    return X, np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)


def fixed_folds(n, count=4):
    labels = np.arange(n) % count
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(count)]


@dataclass
class Objective:
    """The formula in docs/maths.md. Coefficients are (outputs, p) and intercepts (outputs,)."""

    X: object
    y: np.ndarray
    family: str = "gaussian"
    l1_ratio: float = 1.0
    sample_weight: object = None
    penalty_factor: object = None
    standardize: bool = True
    fit_intercept: bool = True
    offset: object = None

    def __post_init__(self):
        X = self.X = np.asarray(self.X.toarray() if sp.issparse(self.X) else self.X, float)
        w = np.ones(len(X)) if self.sample_weight is None else np.asarray(self.sample_weight, float)
        w = self.w = w / w.sum()
        y = np.asarray(self.y)
        self.Y = 1.0 * (y[:, None] == np.unique(y)) if self.family == "multinomial" else 1.0 * y[:, None]
        self.known = np.zeros((len(X), 1)) if self.offset is None else self.offset[:, None]
        s = np.sqrt(w @ (X - w @ X) ** 2) if self.standardize else np.ones(X.shape[1])
        mixed = self.family == "gaussian" and self.standardize and 0 < self.l1_ratio < 1
        target = (self.Y - self.known)[:, 0]
        s_y = np.sqrt(w @ (target - w @ target) ** 2) if mixed else 1
        f = np.ones(X.shape[1]) if self.penalty_factor is None else np.asarray(self.penalty_factor, float)
        self.l1, self.l2 = f * s * self.l1_ratio, f * s**2 * (1 - self.l1_ratio) / s_y

    def loss(self, eta):
        if self.family == "gaussian":
            return self.w @ (self.Y - eta)[:, 0] ** 2 / 2
        partition = np.logaddexp(0, eta[:, 0]) if self.family == "binomial" else logsumexp(eta, axis=1)
        return self.w @ (partition - (self.Y * eta).sum(1))

    @property
    def null(self):
        mean = self.w @ self.Y
        if not self.fit_intercept or self.offset is not None:
            return self.loss(self.known + 0 * self.Y)
        if self.family == "gaussian":
            return self.loss(mean)
        return entr(mean).sum() + (self.family == "binomial") * entr(1 - mean).sum()

    def value(self, coef, intercept, lam):
        penalty = np.sum(self.l1 * np.abs(coef) + self.l2 * coef**2 / 2)
        return self.loss(self.X @ coef.T + intercept + self.known) + lam * penalty

    def gap(self, coef, intercept, lam):
        """Over the null loss, with an intercept and no free features."""
        eta, w = self.X @ coef.T + intercept, self.w
        if self.family == "multinomial":
            mu = softmax(eta, axis=1)
            step = np.linalg.pinv(np.diag(w @ mu) - (mu.T * w) @ mu, 1e-10) @ (w @ (self.Y - mu))
            u = self.Y - mu - mu * (step - (mu @ step)[:, None])
        else:
            mu = eta if self.family == "gaussian" else expit(eta)
            v = np.ones_like(mu) if self.family == "gaussian" else mu * (1 - mu)
            u = self.Y - mu - v * (w @ (self.Y - mu)) / (w @ v)
        used = self.l1 + self.l2 > 0
        pull, l1, l2 = np.abs((u.T * w) @ self.X)[:, used], lam * self.l1[used], lam * self.l2[used]
        conjugate = 0 if self.l1_ratio == 1 else np.sum(np.maximum(pull - l1, 0) ** 2 / (2 * l2))
        u = u / max(1, (pull / l1).max()) if self.l1_ratio == 1 else u
        q = np.clip(self.Y - u, 0, 1)
        dual = {"gaussian": u * (self.Y - u / 2), "binomial": entr(q) + entr(1 - q), "multinomial": entr(q)}
        return (self.value(coef, intercept, lam) - w @ dual[self.family].sum(1) + conjugate) / self.null

    def optimum(self, lam):
        import cvxpy as cp

        outputs, p = self.Y.shape[1], self.X.shape[1]
        coef, intercept = cp.Variable((outputs, p)), cp.Variable((1, outputs))
        eta = self.X @ coef.T + np.ones((len(self.X), 1)) @ intercept * self.fit_intercept + self.known
        if self.family == "gaussian":
            losses = cp.square(self.Y - eta)[:, 0] / 2
        else:
            partition = cp.logistic(eta[:, 0]) if self.family == "binomial" else cp.log_sum_exp(eta, axis=1)
            losses = partition - cp.sum(cp.multiply(self.Y, eta), axis=1)
        penalty = cp.sum(cp.abs(coef) @ self.l1 + cp.square(coef) @ self.l2 / 2)
        problem = cp.Problem(cp.Minimize(self.w @ losses + lam * penalty))
        problem.solve(solver="CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
        return coef.value, intercept.value[0] * self.fit_intercept
