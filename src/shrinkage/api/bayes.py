"""The Bayesian view of a fitted model: its prior, its posterior, and classical standard errors."""

import warnings
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.api.inputs import Prepared
from shrinkage.api.limits import BASIC, require_plain
from shrinkage.api.model import Model
from shrinkage.api.options import Options, is_number, one_of
from shrinkage.arrays import Array
from shrinkage.bayes.convergence import Convergence, check
from shrinkage.bayes.gibbs import Sampler
from shrinkage.bayes.mode import Mode
from shrinkage.bayes.spread import Drawn, Formula, Spread
from shrinkage.errors import ConvergenceWarning, InputError
from shrinkage.selection.information import TooLarge

PRIORS = ("gaussian", "laplace")
# Rows × coefficients² up to which standard errors add no more than a few seconds to a fit.
_MOST_WORK = 2e11
_LINES_SHOWN = 20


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


@dataclass(frozen=True, repr=False, eq=False)
class Posterior:
    """What the data and the prior together say of the coefficients, in the user's units.

    Attributes:
        mean: Shaped like `coef_`. For the lasso it has no zeros: those belong to the mode.
        sd: The same shape. 0 for a feature that is constant or dropped, NaN for an aliased one.
        mode: The fitted coefficients.
        intercept_mean: Shaped like `intercept_`.
        intercept_sd: The same shape.
        method: "exact", "laplace" (the approximation) or "gibbs".
        prior: "gaussian", "laplace", or "flat" at `lam=0`.
        prior_scale: Each feature's prior scale, as `prior_scale` defines it but in the feature's own
            units; inf where it is free.
        noise_sd: The noise's standard deviation, given or estimated; None for classes.
        draws: The sampler's draws of the coefficients, (draws, *mean.shape); None if it was not needed.
        convergence: The sampler's check; None if it was not needed.
    """

    mean: Array
    sd: Array
    mode: Array
    intercept_mean: Any
    intercept_sd: Any
    feature_names: tuple[str, ...]
    method: str
    prior: str
    prior_scale: Array
    noise_sd: float | None
    draws: Array | None
    convergence: Convergence | None
    _model: Model = field(kw_only=True)
    _spread: Spread = field(kw_only=True)

    @property
    def converged(self) -> bool:
        """False only if the sampler failed its check."""
        return self.convergence is None or self.convergence.converged

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of each coefficient's central credible interval."""
        low, high = _shaped(self._model, self._spread.bounds(_tail(level)))[1]
        return low, high

    def intercept_interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The same for the intercept."""
        low, high = _shaped(self._model, self._spread.bounds(_tail(level)))[0]
        return low, high

    def predict_interval(
        self, X: Any, level: float = 0.95, *, noise: bool = True, offset: Any = None
    ) -> tuple[Array, Array]:
        """The lower and upper ends of each row's predictive interval.

        For two classes it is of the second one's probability; for more, of each, (rows, classes).

        Args:
            X: New rows, as `predict` takes them.
            level: The probability inside the interval.
            noise: For least squares, whether it is of a new observation, or only of its expected value.
            offset: As for `predict`.
        """
        model, tail = self._model, _tail(level)
        eta, features = model.linear_predictor(X, offset), model.features(X)
        shift = np.zeros((len(eta), 1))
        if offset is not None:
            shift = (eta - features @ model.coef.T - model.intercept)[:, :1]
        with threads.budget(None):
            bounds = self._spread.predictive(features, shift, tail, noise)
        bounds = np.exp(bounds) if model.log_target else bounds
        low, high = bounds[..., 0] if bounds.shape[2] == 1 else bounds
        return low, high

    def __repr__(self) -> str:
        spread, classes, names = self._spread, self._model.classes, ("(intercept)", *self.feature_names)
        if len(spread.mean) > 1 and classes is not None:
            names = tuple(f"{label}: {name}" for label in classes for name in names)
        table = np.stack([spread.mean, spread.sd, *spread.bounds(0.025)]).reshape(4, -1).T
        width = max(map(len, names[:_LINES_SHOWN]))
        lines = [f"Posterior ({self.method}) under a {self.prior} prior"]
        lines.append(" " * width + "".join(f"{head:>12}" for head in ("mean", "sd", "2.5%", "97.5%")))
        for name, row in zip(names[:_LINES_SHOWN], table, strict=False):
            lines.append(f"{name:<{width}}" + "".join(f"{value:>12.4g}" for value in row))
        if len(names) > _LINES_SHOWN:
            lines.append(f"and {len(names) - _LINES_SHOWN:,} more")
        return "\n".join([*lines, *([_describe(self.convergence)] if self.convergence else [])])


def _describe(found: Convergence) -> str:
    verdict = "converged" if found.converged else "has not converged"
    return f"The sampler {verdict}: R-hat {found.r_hat:.3f}, {found.effective_draws:,.0f} effective draws."


def _tail(level: float) -> float:
    if not (is_number(level) and 0 < level < 1):
        raise InputError(f"level is {level!r}. Give a number between 0 and 1, such as 0.95.")
    return (1 - level) / 2


def _shaped(model: Model, table: Array) -> tuple[Any, Array]:
    """Intercepts and coefficients as scikit-learn has them: a regression has no axis for outputs."""
    table = table[..., 0, :] if model.classes is None else table
    return table[..., 0][()], table[..., 1:]


def posterior(
    model: Model,
    prepared: Prepared,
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
    data, rng = prepared.data, Options(random_state=random_state).generator()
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
        noise = None if noise_sd is None else (noise_sd / scaling.y_scale) ** 2
        noise = noise if data.family.quadratic else 1.0
        prior = PRIORS[model.l1_ratio == 1] if len(local.held) else "flat"
        spread: Spread
        if prior == "laplace":
            thetas, noises = Sampler(mode, noise).run(int(draws), rng)
            spread, found, method = Drawn(mode, thetas, noises, rng), check(thetas), "gibbs"
        else:
            spread, found = Formula(mode, noise), None
            method = "exact" if data.family.quadratic else "laplace"
    if found and not found.converged:
        warnings.warn(f"{_describe(found)} Ask for more draws.", ConvergenceWarning, stacklevel=3)
    (intercept_mean, mean), (intercept_sd, sd) = _shaped(model, spread.mean), _shaped(model, spread.sd)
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
        draws=_shaped(model, spread.draws)[1] if isinstance(spread, Drawn) else None,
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


def standard_errors(model: Model, prepared: Prepared) -> Array | None:
    """Classical standard errors of a fit at `lam=0`: (outputs, 1 + features), the intercept first.

    NaN marks a coefficient that is aliased, constant or absent. None if the model is penalised, too
    large, or has no rows left over to measure the noise.
    """
    data = prepared.data
    size, count = (data.matrix.shape[1] + 1) * len(data.y), data.weights.sum()
    if (
        model.lam != 0
        or count <= 2
        or size**2 * (data.matrix.entries / data.matrix.shape[1] + 10 * size) > _MOST_WORK
    ):
        return None
    with threads.budget(None):
        mode = Mode.of(data, model.coef, model.intercept, 0.0)
        try:
            local = mode.information
        except TooLarge:
            return None
        if data.family.quadratic and count <= local.free_rank:
            return None
        spread = Formula(mode, None if data.family.quadratic else 1.0)
    fitted = spread.table(local.chosen[:, :-1], local.chosen[:, -1])
    return np.where(fitted > 0, spread.scale, np.nan)
