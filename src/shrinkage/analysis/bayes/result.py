"""What `posterior` returns: its intervals, and how it is shown."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.analysis.bayes.convergence import Convergence
from shrinkage.analysis.bayes.spread import Spread
from shrinkage.arrays import Array
from shrinkage.families import Target
from shrinkage.model.intervals import tail_of
from shrinkage.model.model import Model
from shrinkage.text import NAME_LENGTH, printable

_LINES_SHOWN = 20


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
        noise_sd: The noise's standard deviation, given or estimated, and one for each of several
            targets. None except for least squares.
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
    noise_sd: Any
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
        low, high = shaped(self._model, self._spread.bounds(tail_of(level)))[1]
        return low, high

    def intercept_interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The lower and upper ends of the intercept's central credible interval."""
        low, high = shaped(self._model, self._spread.bounds(tail_of(level)))[0]
        return low, high

    def predict_interval(
        self, X: Any, level: float = 0.95, *, noise: bool = True, offset: Any = None, exposure: Any = None
    ) -> tuple[Array, Array]:
        """The lower and upper ends of each row's predictive interval.

        For two classes it is of the second one's probability; for more, of each, (rows, classes). For
        every other family but least squares it is of what `predict` gives, not of a new observation.

        Args:
            X: New rows, as `predict` takes them.
            level: The probability inside the interval.
            noise: For least squares, whether it is of a new observation, or only of its expected value.
            offset: As for `predict`.
            exposure: As for `predict`.
        """
        model, tail = self._model, tail_of(level)
        eta, features = model.linear_predictor(X, offset, exposure), model.features(X)
        shift = np.zeros((len(eta), 1))
        if model.has_offset or model.has_exposure:
            shift = (eta - features @ model.coef.T - model.intercept)[:, :1]
        with threads.budget(None):
            bounds = self._spread.predictive(features, shift, tail, noise)
        bounds = np.exp(bounds) if model.log_target else bounds
        low, high = bounds[..., 0] if bounds.shape[2] == 1 else bounds
        return low, high

    def __repr__(self) -> str:
        spread, classes, names = self._spread, self._model.classes, ("(intercept)", *self.feature_names)
        if len(spread.mean) > 1:
            labels = self._model.targets if classes is None else classes
            names = tuple(f"{label}: {name}" for label in labels for name in names)
        table = np.stack([spread.mean, spread.sd, *spread.bounds(0.025)]).reshape(4, -1).T
        if not _has_intercept(self._model):
            names, table = names[1:], table[1:]
        shown = [printable(name, NAME_LENGTH) for name in names[:_LINES_SHOWN]]
        width = max(map(len, shown))
        lines = [f"Posterior ({self.method}) under a {self.prior} prior"]
        lines.append(" " * width + "".join(f"{head:>12}" for head in ("mean", "sd", "2.5%", "97.5%")))
        for name, row in zip(shown, table, strict=False):
            lines.append(f"{name:<{width}}" + "".join(f"{value:>12.4g}" for value in row))
        if len(names) > _LINES_SHOWN:
            lines.append(f"and {len(names) - _LINES_SHOWN:,} more")
        return "\n".join([*lines, *([describe(self.convergence)] if self.convergence else [])])


def describe(found: Convergence) -> str:
    """The sampler's check in one sentence."""
    verdict = "converged" if found.converged else "has not converged"
    return f"The sampler {verdict}: R-hat {found.r_hat:.3f}, {found.effective_draws:,.0f} effective draws."


def shaped(model: Model, table: Array) -> tuple[Any, Array]:
    """Intercepts and coefficients as scikit-learn has them: a regression has no axis for outputs."""
    table = table[..., 0, :] if model.classes is None and table.shape[-2] == 1 else table
    intercepts = table[..., 0] if _has_intercept(model) else np.zeros(table.shape[:-1])
    return intercepts[()], table[..., 1:]


def _has_intercept(model: Model) -> bool:
    """False for the Cox family, where the tables' first entry only centres the relative hazard."""
    return model.fitted_family.target is not Target.SURVIVAL
