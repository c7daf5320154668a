"""The Bayesian view of a fitted model: its prior, its posterior, and classical standard errors."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.analysis.bayes.convergence import check
from shrinkage.analysis.bayes.gibbs import Sampler
from shrinkage.analysis.bayes.mode import Mode
from shrinkage.analysis.bayes.refitting import SAME_ERROR
from shrinkage.analysis.bayes.result import Posterior, describe, shaped
from shrinkage.analysis.bayes.spread import Drawn, Formula, Spread
from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.arrays import Array
from shrinkage.checks import is_number, one_of
from shrinkage.errors import ConvergenceWarning, InputError
from shrinkage.model.model import Model
from shrinkage.problem.limits import BASIC, require_plain
from shrinkage.spec.model_spec import ModelSpec

PRIORS = ("gaussian", "laplace")


def _positive(**values: Any) -> None:
    for name, value in values.items():
        if not (is_number(value) and value > 0):
            raise InputError(f"{name} is {value!r}. Give a positive number.")


def prior_scale(lam: float, rows: float, prior: str = "gaussian", noise_sd: float = 1.0) -> float:
    """The scale of the prior under which the fit at `lam` is the most probable one.

    It is the prior of s_j·θ_j: of the standardised coefficient, unless `standardize=False`.

    Args:
        lam: The penalty, times the feature's `penalty_factor` if it has one.
        rows: The number of training rows, or the sum of their weights.
        prior: "gaussian" for ridge, whose scale is its standard deviation, or "laplace" for the
            lasso, whose density is proportional to exp(−|θ|/scale).
        noise_sd: The noise's standard deviation. Leave it at 1 for logistic regression.

    Examples:
        >>> prior_scale(0.04, rows=100)
        0.5
    """
    one_of("prior", prior, PRIORS)
    _positive(rows=rows, noise_sd=noise_sd)
    if is_number(lam) and lam == 0:
        return np.inf
    _positive(lam=lam)
    ratio = noise_sd**2 / (rows * lam)
    return float(np.sqrt(ratio) if prior == "gaussian" else ratio)


def lam_for_prior(scale: float, rows: float, prior: str = "gaussian", noise_sd: float = 1.0) -> float:
    """The `lam` that a prior of this scale amounts to: the inverse of `prior_scale`.

    Examples:
        >>> lam_for_prior(0.5, rows=100, prior="laplace")
        0.02
    """
    one_of("prior", prior, PRIORS)
    _positive(scale=scale, rows=rows, noise_sd=noise_sd)
    return float(noise_sd**2 / (rows * (scale**2 if prior == "gaussian" else scale)))


def posterior(
    model: Model,
    prepared: InMemoryEngine,
    *,
    draws: int = 4000,
    random_state: Any = 0,
    noise_sd: float | None = None,
    n_jobs: int | None = None,
) -> Posterior:
    """The posterior of which `model`, fitted on `prepared`, is the mode. `lam` is taken as known.

    Args:
        draws: For the lasso, how many to keep, over four chains.
        random_state: Seeds the sampler.
        noise_sd: For least squares, the noise's standard deviation if it is known.
    """
    data, rng = prepared.data, ModelSpec(random_state=random_state).generator()
    require_plain(data, BASIC, "The posterior", "It is for plain ridge and lasso fits of numbers or classes.")
    if not (isinstance(draws, Integral) and draws >= 16):
        raise InputError(f"draws is {draws!r}. Give a whole number of at least 16, such as 4000.")
    if model.lam > 0 and 0 < model.l1_ratio < 1:
        raise InputError(
            f"There is a posterior for ridge and the lasso, but not for l1_ratio={model.l1_ratio:g}. "
            "Fit with l1_ratio=0 for a Gaussian prior, or l1_ratio=1 for a Laplace prior."
        )
    if noise_sd is not None:
        _positive(noise_sd=noise_sd)
        if not data.family.quadratic:
            raise InputError(f"noise_sd is for least squares, not the {model.family} family. Leave it out.")
    with threads.budget(n_jobs):
        mode = Mode.of(data, model.coef, model.intercept, model.lam)
        scaling, local = mode.training.scaling, mode.information
        if not scaling.y_scale:
            raise InputError("y is constant, so it says nothing of the noise or the coefficients. Check y.")
        error = data.family.error_scale * mode.at_mode[0] * scaling.y_scale**2
        if not abs(error - model.training_error) <= SAME_ERROR * model.null_error:
            raise InputError("X has changed since the fit. Call posterior(X, y) with the rows as they were.")
        noise = None if noise_sd is None else (noise_sd / scaling.y_scale) ** 2
        noise = noise if data.family.quadratic else 1.0
        prior = PRIORS[model.l1_ratio == 1] if len(local.penalised) else "flat"
        spread: Spread
        if prior == "laplace":
            thetas, noises = Sampler(mode, noise).run(int(draws), rng)
            spread, found, method = Drawn(mode, thetas, noises, rng), check(thetas), "gibbs"
        else:
            spread, found = Formula(mode, noise), None
            method = "exact" if data.family.quadratic else "laplace"
    if found and not found.converged:
        warnings.warn(f"{describe(found)} Ask for more draws.", ConvergenceWarning, stacklevel=3)
    (intercept_mean, mean), (intercept_sd, sd) = shaped(model, spread.mean), shaped(model, spread.sd)
    return Posterior(
        mean=mean,
        sd=sd,
        mode=model.coef.reshape(mean.shape),
        intercept_mean=intercept_mean,
        intercept_sd=intercept_sd,
        feature_names=model.feature_names,
        method=method,
        prior=prior,
        prior_scale=_prior_scales(mode, spread, prior),
        noise_sd=spread.noise_sd,
        draws=shaped(model, spread.draws)[1] if isinstance(spread, Drawn) else None,
        convergence=found,
        _model=model,
        _spread=spread,
    )


def _prior_scales(mode: Mode, spread: Spread, prior: str) -> Array:
    scaling, laplace = mode.training.scaling, prior == "laplace"
    noise_sd = 1.0 if spread.noise_sd is None else spread.noise_sd / scaling.y_scale
    factors = scaling.penalty.l1 if laplace else np.sqrt(scaling.penalty.l2)
    scale = prior_scale(mode.lam, mode.count, PRIORS[laplace], noise_sd or 1e-150)
    units = np.where(scaling.scale > 0, scaling.scale * scaling.y_scale, 1.0)
    with np.errstate(divide="ignore"):
        scales = np.where(scaling.scale > 0, scale * units / factors, 0.0)
    return spread.table(scales[:-1], np.zeros(()))[1:]
