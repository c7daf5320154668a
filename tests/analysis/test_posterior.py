import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats
from scipy.special import expit, softmax

import shrinkage as sh
from shrinkage.analysis.bayes.convergence import check
from shrinkage.analysis.bayes.posterior import lam_for_prior, prior_scale
from shrinkage.errors import ConvergenceWarning, InputError


def problem(n=60, p=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * rng.uniform(0.5, 3, p) + 2
    return X, X[:, 0] - X[:, 1] + 3 * rng.normal(size=n), rng.integers(1, 4, n)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("p", [5, 150])
def test_ridge_posterior_equals_the_conjugate_formula(p, form):
    X, y, w = problem(p=p)
    factors = np.append([0, 3], np.ones(p - 2))
    found = sh.Ridge(lam=0.3, penalty_factor=factors).fit(form(X), y, w).posterior()
    A, count = np.column_stack([np.ones(60), X]), w.sum()
    prior = np.append(0, count * 0.3 * factors * X.repeat(w, 0).var(0))
    covariance = np.linalg.inv(A.T * w @ A + np.diag(prior))
    mean = covariance @ A.T @ (w * y)
    noise = (w @ (y - A @ mean) ** 2 + prior @ mean**2) / (count - 2)
    expected = stats.t(count - 2, mean, np.sqrt(noise * covariance.diagonal()))
    np.testing.assert_allclose([found.intercept_sd, *found.sd], expected.std(), rtol=1e-6)
    np.testing.assert_allclose(found.interval(0.9), np.array(expected.interval(0.9))[:, 1:], atol=1e-6)
    np.testing.assert_allclose(found.prior_scale[1:], np.sqrt(noise / prior[2:]), rtol=1e-6)
    new = stats.t(count - 2, A @ mean, np.sqrt(noise * (1 + (A @ covariance * A).sum(1))))
    np.testing.assert_allclose(found.predict_interval(form(X)), new.interval(0.95), atol=1e-5)


@pytest.mark.parametrize("p", [4, 70])
def test_multinomial_posterior_inverts_the_hessian(p):
    X, y, _ = problem(40, p)
    model = sh.LogisticRegression(lam=0.1, standardize=False).fit(X, np.digitize(y, [-2, 2]))
    A = np.column_stack([np.ones(40), X])
    shares = model.predict_proba(X)
    H = sum(np.kron(np.diag(s) - np.outer(s, s), np.outer(a, a)) for s, a in zip(shares, A, strict=True))
    covariance = np.linalg.pinv(H + np.diag(np.tile(np.append(0, np.full(p, 4.0)), 3)), 1e-11)
    found = model.posterior()
    sds = np.sqrt(covariance.diagonal()).reshape(3, -1)
    np.testing.assert_allclose(np.column_stack([found.intercept_sd, found.sd]), sds, rtol=1e-5)
    mean = np.column_stack([model.intercept_, model.coef_]).ravel()
    draws = np.random.default_rng(0).multivariate_normal(mean, covariance, 4000).reshape(4000, 3, -1)
    sampled = np.quantile(softmax(draws @ A[:5].T, 1), [0.1, 0.9], axis=0).transpose(0, 2, 1)
    np.testing.assert_allclose(found.predict_interval(X[:5], 0.8), sampled, atol=0.04)


@pytest.mark.parametrize(
    ("kind", "n", "p", "problems"),
    [("ridge", 30, 10, 150), ("ridge", 20, 60, 60), ("logistic", 200, 10, 150), ("lasso", 30, 20, 50)],
)
def test_intervals_cover_95_percent_of_truths_drawn_from_the_prior(kind, n, p, problems):
    rng, coefficients, observations = np.random.default_rng(0), [], []
    for _ in range(problems):
        X = rng.normal(size=(n + 30, p))
        truth = rng.laplace(0, 0.4, p) if kind == "lasso" else rng.normal(0, 0.4, p)
        if kind == "logistic":
            y, target = rng.random(n + 30) < expit(X @ truth), expit(X @ truth)
            model = sh.LogisticRegression(lam=lam_for_prior(0.4, n), standardize=False)
        else:
            y = target = X @ truth + 2 * rng.normal(size=n + 30)
            lam = lam_for_prior(0.4, n, "laplace" if kind == "lasso" else "gaussian", noise_sd=2)
            model = (sh.Lasso if kind == "lasso" else sh.Ridge)(lam=lam, standardize=False)
        found = model.fit(X[:n], y[:n]).posterior(draws=1000)
        (low, high), (under, over) = found.interval(), found.predict_interval(X[n:])
        coefficients.append(np.mean((low < truth) & (truth < high)))
        observations.append(np.mean((under < target[n:]) & (target[n:] < over)))
    assert np.mean(coefficients) == pytest.approx(0.95, abs=0.02)
    assert np.mean(observations) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(("kind", "n"), [("gaussian", 12), ("logistic", 12), ("logistic", 120)])
def test_sampler_agrees_with_numerical_integration(kind, n):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, 2)) + rng.normal(size=(n, 1))
    y, lam = X[:, 0] + rng.normal(size=n), 1.5 / n
    grid = np.stack(np.meshgrid(*[np.linspace(-5, 7, 241)] * 2), -1).reshape(-1, 2)
    eta, penalty = grid @ X.T, n * lam * np.abs(grid).sum(1)
    if kind == "gaussian":  # With the noise integrated out.
        model = sh.Lasso(lam=lam, standardize=False, fit_intercept=False).fit(X, y)
        density = softmax(-(n / 2 + 2) * np.log(((y - eta) ** 2).sum(1) / 2 + penalty))
    else:
        model = sh.LogisticRegression(l1_ratio=1, lam=lam, standardize=False, fit_intercept=False).fit(
            X, y > 0
        )
        density = softmax(-(np.logaddexp(0, eta) - (y > 0) * eta).sum(1) - penalty)
    mean = density @ grid
    sd, found = np.sqrt(density @ (grid - mean) ** 2), model.posterior()
    assert found.converged and found.mean.shape == model.coef_.shape
    np.testing.assert_allclose(found.mean.ravel(), mean, atol=0.1 * sd.min())
    np.testing.assert_allclose(found.sd.ravel(), sd, rtol=0.08)


def test_wide_sampler_agrees_with_the_tall_one_on_repeated_rows():
    X, y, _ = problem(12, 20)
    model = sh.Lasso(lam=0.5)
    wide = model.fit(X, y, np.full(12, 2)).posterior(noise_sd=3)
    tall = model.fit(X.repeat(2, 0), y.repeat(2)).posterior(noise_sd=3)
    np.testing.assert_allclose((wide.mean - tall.mean) / tall.sd, 0, atol=0.15)
    np.testing.assert_allclose(wide.sd, tall.sd, rtol=0.12)


def test_sampler_is_seeded_and_warns_when_it_is_too_short():
    model = sh.Lasso(lam=0.1).fit(*problem()[:2])
    with pytest.warns(ConvergenceWarning, match="more draws"):
        first, again, other = (model.posterior(draws=40, random_state=seed) for seed in (1, 1, 2))
    assert not first.converged and "has not converged" in str(first)
    assert np.array_equal(first.draws, again.draws) and not np.array_equal(first.draws, other.draws)


def test_convergence_check_measures_known_chains():
    chains = np.random.default_rng(0).normal(size=(4, 4000, 1))
    assert not check(chains + np.arange(4)[:, None, None]).converged
    for t in range(1, 4000):
        chains[:, t] += 0.8 * chains[:, t - 1]
    assert check(chains).effective_draws == pytest.approx(16000 * 0.2 / 1.8, rel=0.2)


@pytest.mark.parametrize("prior", ["gaussian", "laplace"])
def test_prior_and_lam_convert_both_ways(prior):
    assert prior_scale(lam_for_prior(0.7, 50, prior, 2.0), 50, prior, 2.0) == pytest.approx(0.7)


def test_elastic_net_is_refused():
    with pytest.raises(InputError, match="l1_ratio=0 for a Gaussian prior"):
        sh.ElasticNet(lam=0.1).fit(*problem()[:2]).posterior()


@pytest.mark.parametrize("kind", [sh.Ridge, sh.LogisticRegression])
def test_features_that_were_changed_in_place_after_the_fit_are_noticed(kind):
    X = np.random.default_rng(0).normal(size=(80, 3))
    model = kind(0.1).fit(X, X[:, 0] + X[:, 1] ** 2 > 1)
    X *= 2
    with pytest.raises(sh.InputError, match="changed since the fit"):
        model.posterior()
