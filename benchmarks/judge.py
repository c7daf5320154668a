"""The objective and duality gap of anyone's path, in NumPy, sharing no code with shrinkage.

    primal = mean loss(y, η) + lam · Σ_j [a·|θ_j| + (1 − a)/2 · θ_j²],     a = l1_ratio
    dual   = −mean loss*(−r) − Σ_j max(|x_j·r|/n − lam·a, 0)² / (2·lam·(1 − a))

The dual point r is the residual, moved to sum to zero (the intercept is free). For the lasso it is
also shrunk until every |x_j·r|/n ≤ lam, and the last term drops out. For a group of g columns, or
a column in several targets, |θ_j| becomes √g·‖θ_g‖. A relaxed solution is judged as least squares on
its own features.
"""

import numpy as np
from scipy.special import entr, expit, logsumexp, softmax, xlogy

from benchmarks.problem import Problem, one_hot, penalty_norms, to_dense

BLOCK = 2**22  # entries of η at a time, which keeps the judge's memory small

# In each family y is (1, K, n), and η and r are (n_lams, K, n); K is the number of outputs.


class Gaussian:
    def loss(y, eta):
        return np.sum((y - eta) ** 2, axis=1).mean(axis=1) / 2

    def residual(y, eta):
        r = y - eta
        return r - r.mean(axis=2, keepdims=True)

    def dual(y, r):
        return np.sum(r * (y - r / 2), axis=1).mean(axis=1)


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


class Poisson:
    def loss(y, eta):
        return np.mean(xlogy(y, y) - y * eta - y + np.exp(eta), axis=(1, 2))

    def residual(y, eta):
        mu = np.exp(eta)
        return y - mu * y.sum() / mu.sum(axis=2, keepdims=True)

    def dual(y, r):
        return np.mean(xlogy(y, y) + entr(np.maximum(y - r, 0)) - r, axis=(1, 2))


class Cox:
    """y marks the events, with the rows from the latest time to the earliest and no ties.

    The dual has no closed form. It is concave, at least 0 at r = 0, and loss + mean(r·η) at the
    residual, so the same multiple of that is a lower bound at any shrunken residual.
    """

    def loss(y, eta):
        return np.mean(y * (np.logaddexp.accumulate(eta, axis=2) - eta), axis=(1, 2))

    def residual(y, eta):
        risk = np.exp(eta - eta.max(axis=2, keepdims=True))
        return y - risk * np.cumsum((y / np.cumsum(risk, axis=2))[..., ::-1], axis=2)[..., ::-1]


FAMILIES = {
    "gaussian": Gaussian,
    "multigaussian": Gaussian,
    "binomial": Binomial,
    "multinomial": Multinomial,
    "poisson": Poisson,
    "cox": Cox,
}


def _judge_refits(X, y, thetas, intercepts) -> tuple[np.ndarray, np.ndarray]:
    """For dense, centred X and y of unit variance."""
    used = thetas.any(axis=0)
    X, thetas = X[:, used], thetas[:, used]
    gram, pull = X.T @ X / len(y), X.T @ y / len(y)
    least = [1 - pull[at] @ np.linalg.lstsq(gram[np.ix_(at, at)], pull[at])[0] for at in thetas != 0]
    losses = np.mean((y - thetas @ X.T - intercepts) ** 2, axis=1)
    return losses, losses - least


def judge(problem: Problem, coefs, intercepts) -> tuple[np.ndarray, np.ndarray]:
    """(objective, gap) at each lam that was solved, both divided by the null model's loss."""
    X, a, family = problem.X, problem.l1_ratio, FAMILIES[problem.family]
    n, p = X.shape
    y, root = problem.y, np.sqrt(problem.group_size)
    if problem.relaxed:
        return _judge_refits(X, y, to_dense(coefs), np.reshape(intercepts, (-1, 1)))
    if family is Cox:
        latest_first = np.argsort(-y[:, 0])
        X, y = X[latest_first], y[latest_first, 1]
    y = (one_hot(y) if family is Multinomial else y).T.reshape(1, -1, n)
    K = y.shape[1]
    thetas = to_dense(coefs).reshape(-1, K, p)
    intercepts = np.reshape(intercepts, (-1, K, 1))
    lams = problem.lams[: len(thetas)]
    primal, dual = np.empty((2, len(lams)))
    size = max(1, BLOCK // (K * n))
    for block in (slice(start, start + size) for start in range(0, len(lams), size)):
        theta, lam = thetas[block], lams[block]
        eta = (theta.reshape(-1, p) @ X.T).reshape(-1, K, n) + intercepts[block]
        sizes = penalty_norms(theta, problem.family, problem.group_size)
        loss, r = family.loss(y, eta), family.residual(y, eta)
        primal[block] = loss + lam * np.sum(a * root * sizes + (1 - a) / 2 * sizes**2, axis=1)
        gradient = (r.reshape(-1, n) @ X).reshape(theta.shape) / n
        pull = penalty_norms(gradient, problem.family, problem.group_size)
        shrink = 1 / np.maximum(pull.max(axis=1) / (root * lam), 1) if a == 1 else np.ones(len(lam))
        if family is Cox:
            dual[block] = shrink * (loss + np.mean(r * eta, axis=(1, 2)))
        else:
            dual[block] = family.dual(y, r * shrink[:, None, None])
        if a < 1:
            beyond = np.maximum(pull - a * root * lam[:, None], 0)
            dual[block] -= np.sum(beyond**2, axis=1) / (2 * lam * (1 - a))
    # The null model has no gap.
    null = Cox.loss(y, 0 * y) if family is Cox else family.dual(y, y - y.mean(axis=2, keepdims=True))
    return primal / null, (primal - dual) / null
