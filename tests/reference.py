"""The objective, its gap and its optimum, from NumPy and CVXPY alone. Nothing here uses shrinkage."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize_scalar
from scipy.special import entr, expit, huber, logsumexp, softmax, xlogy

FAMILIES = ["gaussian", "binomial", "multinomial"]
LOG_LINK = ["poisson", "negative_binomial", "gamma", "tweedie"]
ALL_FAMILIES = [*FAMILIES, *LOG_LINK, "multigaussian", "cox"]


def make(family="gaussian", n=120, p=8, seed=0, density=1.0):
    """Correlated columns in different units, three of which matter.

    Beside the families there are "proportions" (of 8 trials) and "start_stop". Times are tied.
    """
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1)) + 0.3) * (rng.random((n, p)) < density)
    eta = X[:, :3] @ rng.normal(size=(min(p, 3), 3))
    X = X * rng.uniform(0.3, 4, p)
    mean = np.exp(0.4 * eta[:, 0] + 0.5)
    match family:
        case "gaussian":
            return X, 3 * (eta[:, 0] + rng.normal(size=n)) + 5
        case "huber":
            return X, 3 * (eta[:, 0] + rng.standard_t(2, n)) + 5
        case "multigaussian":
            return X, (eta + rng.normal(size=eta.shape)) * [3, 1, 2] + [5, 0, -2]
        case "binomial":
            return X, (rng.random(n) < expit(eta[:, 0] - 0.3)).astype(int)
        case "proportions":
            return X, rng.binomial(8, expit(eta[:, 0] - 0.3)) / 8
        case "multinomial":
            return X, np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)
        case "poisson":
            return X, 1.0 * rng.poisson(mean)
        case "negative_binomial":
            return X, 1.0 * rng.poisson(rng.gamma(2, mean / 2))
        case "gamma":
            return X, rng.gamma(2, mean / 2)
        case "tweedie":
            return X, rng.gamma(2 * rng.poisson(mean), 0.5)
    length, event = np.ceil(rng.exponential(12 / mean)), rng.random(n) < 0.7
    start = rng.integers(0, 8, n) * (rng.random(n) < 0.5)
    return X, np.column_stack({"cox": [length, event], "start_stop": [start, start + length, event]}[family])


def fixed_folds(n, count=4):
    labels = np.arange(n) % count
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(count)]


def risk_terms(y, w, strata, ties):
    """For each event: its weight, and each row's weight in the sum under it. Then the least loss."""
    start, stop, event = y.T if y.shape[1] == 3 else (np.full(len(y), -np.inf), *y.T)
    strata, event = np.zeros(len(y)) if strata is None else np.asarray(strata), (event > 0) & (w > 0)
    weights, shares, saturated = [], [], 0
    for stratum, time in sorted(set(zip(strata[event], stop[event], strict=True))):
        at_risk = (strata == stratum) & (start < time) & (time <= stop)
        tied = at_risk & event & (stop == time)
        for rank in range(tied.sum()):
            weights.append(w[tied].mean())
            shares.append(w * (at_risk - tied * (ties == "efron") * rank / tied.sum()))
            saturated += weights[-1] * np.log(shares[-1] @ tied)
    return np.array(weights), np.array(shares), saturated


@dataclass
class Objective:
    """The formula in docs/maths.md. Coefficients are (outputs, p) and intercepts (outputs,).

    Every loss is measured from the saturated model's. Trial counts are weights.
    """

    X: object
    y: np.ndarray
    family: str = "gaussian"
    l1_ratio: float = 1.0
    sample_weight: object = None
    penalty_factor: object = None
    standardize: bool = True
    fit_intercept: bool = True
    offset: object = None
    dispersion: float = 1.0
    power: float = 1.5
    ties: str = "efron"
    strata: object = None
    lower: object = None
    upper: object = None
    feature_groups: object = None
    grouped: bool = False
    within_groups: float = 0.0
    threshold: float = 1.0

    def __post_init__(self):
        X = self.X = np.asarray(self.X.toarray() if sp.issparse(self.X) else self.X, float)
        n, p = X.shape
        w = np.ones(n) if self.sample_weight is None else np.asarray(self.sample_weight, float)
        w = self.w = w / w.sum()
        y = np.asarray(self.y)
        if self.family == "tweedie":
            self.family = {1: "poisson", 2: "gamma"}.get(self.power, "tweedie")
        if self.family == "cox":
            self.term_weights, self.shares, self.saturated = risk_terms(y, w, self.strata, self.ties)
            y, self.fit_intercept = y[:, -1], False
        self.Y = 1.0 * (y[:, None] == np.unique(y) if self.family == "multinomial" else y.reshape(n, -1))
        self.known = np.zeros((n, 1)) if self.offset is None else np.reshape(self.offset, (n, -1))
        self.squares = self.family in ("gaussian", "multigaussian")
        s = np.sqrt(w @ (X - w @ X) ** 2) if self.standardize else np.ones(p)
        mixed = (self.squares or self.family == "huber") and self.standardize and 0 < self.l1_ratio < 1
        target = self.Y - self.known
        s_y = np.sqrt(np.mean(w @ (target - w @ target) ** 2)) if mixed else 1
        f = np.ones(p) if self.penalty_factor is None else np.asarray(self.penalty_factor, float)
        self.l1, self.l2 = f * s * self.l1_ratio, f * s**2 * (1 - self.l1_ratio) / s_y
        labels = None if self.feature_groups is None else np.asarray(self.feature_groups)
        if labels is None and (self.grouped or self.family == "multigaussian"):
            labels = np.arange(p)
        self.groups = [] if labels is None else [np.flatnonzero(labels == g) for g in np.unique(labels)]
        self.lower = np.broadcast_to(-np.inf if self.lower is None else self.lower, p)
        self.upper = np.broadcast_to(np.inf if self.upper is None else self.upper, p)

    def loss(self, eta):
        Y, eta = self.Y, eta + 0 * self.Y
        match self.family:
            case "gaussian" | "multigaussian":
                losses = (Y - eta) ** 2 / 2
            case "huber":
                losses = huber(self.threshold, Y - eta)
            case "binomial":
                losses = np.logaddexp(0, eta) - Y * eta - entr(Y) - entr(1 - Y)
            case "multinomial":
                losses = Y * (logsumexp(eta, axis=1, keepdims=True) - eta)
            case "poisson":
                losses = xlogy(Y, Y) - Y * eta - Y + np.exp(eta)
            case "negative_binomial":
                k = 1 / self.dispersion
                losses = xlogy(Y, Y) - Y * eta - (Y + k) * np.log((Y + k) / (np.exp(eta) + k))
            case "gamma":
                losses = Y * np.exp(-eta) - np.log(Y) + eta - 1
            case "tweedie":
                a, b = self.power - 1, 2 - self.power
                losses = Y * np.exp(-a * eta) / a + np.exp(b * eta) / b - Y**b / (a * b)
            case "cox":
                sums = logsumexp(eta.T, b=self.shares, axis=1)
                return self.term_weights @ sums - self.w @ (Y * eta)[:, 0] - self.saturated
        return self.w @ losses.sum(1)

    @cached_property
    def null(self):
        """The least loss with no features."""
        if not self.fit_intercept:
            return self.loss(self.known)
        if self.squares:
            return self.loss(self.known + self.w @ (self.Y - self.known))
        if self.family == "multinomial":
            return entr(self.w @ self.Y).sum()
        return minimize_scalar(lambda intercept: self.loss(self.known + intercept), tol=1e-12).fun

    def value(self, coef, intercept, lam):
        """Infinite outside the bounds."""
        coef = np.atleast_2d(coef)
        if not np.allclose(coef, np.clip(coef, self.lower, self.upper), rtol=1e-12, atol=0):
            return np.inf
        sizes = [np.sqrt(len(g)) * np.linalg.norm((self.l1 * coef)[:, g]) for g in self.groups]
        share = self.within_groups if sizes else 1
        penalty = (1 - share) * sum(sizes) + np.sum(share * self.l1 * np.abs(coef) + self.l2 * coef**2 / 2)
        return self.loss(self.X @ coef.T + intercept + self.known) + lam * penalty

    def gap(self, coef, intercept, lam):
        """Over the null loss, for FAMILIES with an intercept and no free features, bounds or groups."""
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

    def _convex_loss(self, cp, eta):
        """The loss but for a constant, and the constraints that it needs."""
        Y, times = self.Y, cp.multiply
        match self.family:
            case "gaussian" | "multigaussian":
                losses = cp.square(Y - eta) / 2
            case "huber":
                losses = cp.huber(Y - eta, self.threshold) / 2
            case "binomial":
                losses = cp.logistic(eta) - times(Y, eta)
            case "multinomial":
                return self.w @ (cp.log_sum_exp(eta, axis=1) - cp.sum(times(Y, eta), axis=1)), []
            case "poisson":
                losses = cp.exp(eta) - times(Y, eta)
            case "negative_binomial":
                k = 1 / self.dispersion
                losses = times(Y + k, cp.logistic(eta - np.log(k))) - times(Y, eta)
            case "gamma":
                losses = times(Y, cp.exp(-eta)) + eta
            case "tweedie":
                a, b = self.power - 1, 2 - self.power
                losses = times(Y, cp.exp(-a * eta)) / a + cp.exp(b * eta) / b
            case "cox":
                term, row = np.nonzero(self.shares)
                log_sums = cp.Variable(len(self.shares))
                parts = cp.exp(eta[row, 0] + np.log(self.shares[term, row]) - log_sums[term])
                by_term = sp.csr_array((np.ones(len(term)), (term, np.arange(len(term)))))
                return self.term_weights @ log_sums - (self.w * Y[:, 0]) @ eta[:, 0], [by_term @ parts <= 1]
        return self.w @ cp.sum(losses, axis=1), []

    def optimum(self, lam):
        import cvxpy as cp

        outputs, p = self.Y.shape[1], self.X.shape[1]
        coef, intercept = cp.Variable((outputs, p)), cp.Variable((1, outputs))
        eta = self.X @ coef.T + np.ones((len(self.X), 1)) @ intercept * self.fit_intercept + self.known
        loss, constraints = self._convex_loss(cp, eta)
        for sign, bound in ((-1, self.lower), (1, self.upper)):
            if len(at := np.flatnonzero(np.isfinite(bound))):
                constraints += [sign * coef[k, at] <= sign * bound[at] for k in range(outputs)]
        sizes = [np.sqrt(len(g)) * cp.norm(coef[:, g] @ np.diag(self.l1[g]), "fro") for g in self.groups]
        share = self.within_groups if sizes else 1
        penalty = (1 - share) * sum(sizes) + cp.sum(cp.square(coef) @ self.l2) / 2
        penalty += share * cp.sum(cp.abs(coef) @ self.l1) if share else 0
        problem = cp.Problem(cp.Minimize(loss + lam * penalty), constraints)
        tolerances = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
        try:
            problem.solve(solver="CLARABEL", **tolerances)
        except cp.SolverError:  # It can stall on exponential cones, where shorter steps get through.
            problem.solve(solver="CLARABEL", max_step_fraction=0.7, **tolerances)
        return np.clip(coef.value, self.lower, self.upper), intercept.value[0] * self.fit_intercept
