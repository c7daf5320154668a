"""The objective and duality gap of anyone's path, in NumPy, sharing no code with shrinkage.

    primal = mean loss(y, η) + lam · Σ_j [a·|θ_j| + (1 − a)/2 · θ_j²],     a = l1_ratio
    dual   = −mean loss*(−r) − Σ_j max(|x_j·r|/n − lam·a, 0)² / (2·lam·(1 − a))

The dual point r is the residual, moved to sum to zero (the intercept is free). For the lasso it is
also shrunk until every |x_j·r|/n ≤ lam, and the last term drops out.
"""

import numpy as np
from scipy.special import entr, expit, logsumexp, softmax

from benchmarks.problem import Problem, one_hot, to_dense

BLOCK = 2**22  # entries of η at a time, which keeps the judge's memory small

# In each family y is (1, K, n), and η and r are (n_lams, K, n); K is 1 unless multinomial.


class Gaussian:
    def loss(y, eta):
        return np.mean((y - eta) ** 2, axis=(1, 2)) / 2

    def residual(y, eta):
        r = y - eta
        return r - r.mean(axis=2, keepdims=True)

    def dual(y, r):
        return np.mean(r * (y - r / 2), axis=(1, 2))


class Binomial:
    def loss(y, eta):
        return np.mean(np.logaddexp(0, eta) - y * eta, axis=(1, 2))

    def residual(y, eta):
        # A Newton step in the intercept; a plain shift would push y − r outside [0, 1].
        mu = expit(eta)
        r, w = y - mu, mu * (1 - mu)
        return r - w * r.sum(axis=2, keepdims=True) / w.sum(axis=2, keepdims=True)

    def dual(y, r):
        q = np.clip(y - r, 0, 1)
        return np.mean(entr(q) + entr(1 - q), axis=(1, 2))


class Multinomial:
    def loss(y, eta):
        return np.mean(logsumexp(eta, axis=1) - np.sum(y * eta, axis=1), axis=1)

    def residual(y, eta):
        mu = softmax(eta, axis=1)
        hessian = mu.sum(axis=2, keepdims=True) * np.eye(y.shape[1]) - mu @ mu.swapaxes(1, 2)
        step = np.linalg.pinv(hessian, 1e-10, hermitian=True) @ (y - mu).sum(axis=2, keepdims=True)
        return y - mu - mu * (step - np.sum(mu * step, axis=1, keepdims=True))

    def dual(y, r):
        return entr(np.clip(y - r, 0, 1)).sum(axis=1).mean(axis=1)


FAMILIES = {"gaussian": Gaussian, "binomial": Binomial, "multinomial": Multinomial}


def judge(problem: Problem, coefs, intercepts) -> tuple[np.ndarray, np.ndarray]:
    """(objective, gap) at each lam that was solved, both divided by the null model's loss."""
    X, a, family = problem.X, problem.l1_ratio, FAMILIES[problem.family]
    n, p = X.shape
    y = (one_hot(problem.y).T if family is Multinomial else problem.y).reshape(1, -1, n)
    K = y.shape[1]
    thetas = to_dense(coefs).reshape(-1, K, p)
    intercepts = np.reshape(intercepts, (-1, K, 1))
    lams = problem.lams[: len(thetas)]
    primal, dual = np.empty((2, len(lams)))
    size = max(1, BLOCK // (K * n))
    for block in (slice(start, start + size) for start in range(0, len(lams), size)):
        theta, lam = thetas[block], lams[block]
        eta = (theta.reshape(-1, p) @ X.T).reshape(-1, K, n) + intercepts[block]
        penalty = np.sum(a * np.abs(theta) + (1 - a) / 2 * theta**2, axis=(1, 2))
        primal[block] = family.loss(y, eta) + lam * penalty
        r = family.residual(y, eta)
        pull = np.abs(r.reshape(-1, n) @ X).reshape(len(lam), -1) / n
        if a == 1:
            dual[block] = family.dual(y, r / np.maximum(pull.max(axis=1) / lam, 1)[:, None, None])
        else:
            beyond = np.maximum(pull - a * lam[:, None], 0)
            dual[block] = family.dual(y, r) - np.sum(beyond**2, axis=1) / (2 * lam * (1 - a))
    null = family.dual(y, y - y.mean(axis=2, keepdims=True))  # the null model has no gap
    return primal / null, (primal - dual) / null
