"""The Bayesian view of a fitted model: its prior and its posterior."""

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
from shrinkage.analysis.bayes.spread import ClosedForm, Sampled, Spread
from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.arrays import Array
from shrinkage.checks import is_number, one_of
from shrinkage.errors import ConvergenceWarning, InputError
from shrinkage.model.model import Model
from shrinkage.problem.data import Data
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
    engine: InMemoryEngine,
    *,
    draws: int = 4000,
    random_state: Any = 0,
    noise_sd: float | None = None,
    n_jobs: int | None = None,
) -> Posterior:
    """The posterior of which `model`, fitted on `engine`, is the mode. `lam` is taken as known.

    Args:
        draws: For the lasso, how many to keep, over four chains.
        random_state: Seeds the sampler.
        noise_sd: For least squares, the noise's standard deviation if it is known.
    """
    data, rng = engine.data, ModelSpec(random_state=random_state).generator()
    _require_prior(data, model)
    if not (isinstance(draws, Integral) and draws >= 16):
        raise InputError(f"draws is {draws!r}. Give a whole number of at least 16, such as 4000.")
    if noise_sd is not None:
        _positive(noise_sd=noise_sd)
        if not data.family.quadratic:
            raise InputError(f"noise_sd is for least squares, not the {model.family} family. Leave it out.")
    with threads.budget(n_jobs):
        mode = Mode.of(data, model.coef, model.intercept, model.lam)
        scaling, local = mode.solver.scaling, mode.information
        if not scaling.y_scale:
            raise InputError("y is constant, so it says nothing of the noise or the coefficients. Check y.")
        error = data.family.error_scale * mode.at_mode[0] * scaling.y_scale**2
        if not abs(error - model.training_error) <= SAME_ERROR * model.null_error:
            raise InputError("X has changed since the fit. Call posterior(X, y) with the rows as they were.")
        noise = None if noise_sd is None else (noise_sd / scaling.y_scale) ** 2
        noise = noise if data.family.quadratic else mode.dispersion()
        prior = "flat" if not len(local.penalised) else "laplace" if model.l1_ratio == 1 else "gaussian"
        spread: Spread
        if prior == "laplace":
            thetas, noises = Sampler(mode, noise).run(int(draws), rng)
            spread, found, method = Sampled(mode, thetas, noises, rng), check(thetas), "gibbs"
        else:
            spread, found = ClosedForm(mode, noise), None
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
        draws=shaped(model, spread.draws)[1] if isinstance(spread, Sampled) else None,
        convergence=found,
        _model=model,
        _spread=spread,
    )


def _require_prior(data: Data, model: Model) -> None:
    """Refuses a fit that is not the mode of a posterior under a normal or Laplace prior."""
    penalised, sparse = model.lam > 0, model.lam > 0 and model.l1_ratio > 0
    if data.bounds is not None:
        reason = "a fit with bounds: its mode may lie on one, where the posterior is not normal"
        remedy = "Fit without lower and upper"
    elif penalised and model.blend < 1:
        reason, remedy = "a relaxed fit: a blend of two fits is the mode under no prior", "Fit without relax"
    elif penalised and model.adaptive:
        reason = "adaptive=True: its prior is learnt from the same rows, which would then count twice"
        remedy = "Fit without adaptive"
    elif sparse and model.l1_ratio < 1:
        reason = (
            f"l1_ratio={model.l1_ratio:g}: a sum of two penalties is neither a normal nor a Laplace prior"
        )
        remedy = "Fit with l1_ratio=0 for a Gaussian prior, or l1_ratio=1 for a Laplace prior"
    elif sparse and data.groups is not None and data.within_groups > 0:
        reason = "within_groups: a sum of two penalties is neither a normal nor a Laplace prior"
        remedy = "Fit without within_groups"
    elif sparse and data.outputs > 1 and not data.family.coupled:
        reason = "the lasso on several targets: it is the mode only if they all have the same noise variance"
        remedy = "Fit them one at a time, or use ridge"
    else:
        return
    raise InputError(f"There is no posterior for {reason}. {remedy}.")


def _prior_scales(mode: Mode, spread: Spread, prior: str) -> Array:
    scaling, laplace = mode.solver.scaling, prior == "laplace"
    factors = scaling.penalty.l1 if laplace else np.sqrt(scaling.penalty.l2)
    noise_sds = np.maximum(np.sqrt(spread.noises), 1e-150)
    each = np.array(
        [prior_scale(mode.lam, mode.count, "laplace" if laplace else "gaussian", sd) for sd in noise_sds]
    )
    # Only several targets have a noise, and so a prior, each of their own.
    scale = each[:, None] if len(each) > 1 and not mode.solver.data.family.coupled else each[0]
    units = np.where(scaling.scale > 0, scaling.scale * scaling.y_scale, 1.0)
    with np.errstate(divide="ignore"):
        scales = np.where(scaling.scale > 0, scale * units / factors, 0.0)
    return spread.table(scales[..., :-1], np.zeros(scales.shape[:-1]))[..., 1:]
