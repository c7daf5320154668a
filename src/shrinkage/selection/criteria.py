"""AIC and BIC, for any fits on one data set. With N = Σw and ℓ the log-likelihood:

    AIC = −2ℓ + 2·df,   BIC = −2ℓ + log(N)·df.

For least squares the noise is profiled out. Other families with a free scale take −2ℓ as the deviance over
one dispersion φ, which is estimated at the fit that the criterion then chooses. The Cox model's BIC counts
events.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.special import gammaln

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import Target
from shrinkage.path.path_solver import PathSolver
from shrinkage.problem.data import Data
from shrinkage.selection.information import observations
from shrinkage.selection.standard_errors import dispersion

# A share of the null loss under this is rounding, and its logarithm would reward noise.
EXACT_FIT = 1e-14
# The dispersion and the choice that it leads to agree within two or three rounds.
_MOST_DISPERSION_ROUNDS = 8


def row_count(solver: PathSolver) -> float:
    """The number of observations in the likelihood, which must be more than 2."""
    if (count := observations(solver)) <= 2:
        raise InputError(
            f"The rows count as the sum of their weights here, which is {count:g}; more than 2 "
            f"are needed (n_samples={solver.n_rows}). Add rows, or scale sample_weight to a mean of 1."
        )
    return count


@dataclass(frozen=True)
class Criterion:
    """AIC or BIC for fits on one data set, from the mean loss in the solvers' units.

    Attributes:
        count: N, the sum of the weights.
        sample_size: What BIC takes the logarithm of: N, or the number of events.
        saturated_df: The degrees of freedom of a fit that passes through every row.
        crowded: Whether the features are over half the rows, so that a fit can come near saturation.
        noise_unit: For least squares, whose noise is profiled out, the unit of y. Otherwise None.
        targets: The number of least-squares targets, which share one noise variance.
    """

    name: str
    count: float
    sample_size: float
    saturated_df: float
    crowded: bool
    noise_unit: float | None
    targets: int = 1
    dispersion: float = 1.0

    @classmethod
    def of(cls, name: str, solver: PathSolver, rescale: bool = False) -> "Criterion":
        """The criterion for this solver's rows. With `rescale`, the weights are scaled to a mean of 1."""
        data, scaling, family = solver.data, solver.scaling, solver.data.family
        count = float(solver.n_rows) if rescale else row_count(solver)
        sample_size, rows = count, min(count, solver.n_rows)
        if family.target is Target.SURVIVAL and isinstance(data, Data):
            events = data.y[0] * data.weights
            sample_size = max(count * float(events.sum() / data.weights.sum()), 2.0)
            rows = min(sample_size, float(np.count_nonzero(events)))
        return cls(
            name=name,
            count=count,
            sample_size=sample_size,
            saturated_df=rows * data.independent_outputs,
            crowded=bool(np.count_nonzero(scaling.scale[:-1]) > rows / 2),
            noise_unit=(scaling.y_scale or 1.0) if family.quadratic else None,
            targets=data.outputs if family.quadratic else 1,
        )

    def deviance(self, loss: float, count: float) -> float:
        """Returns −2ℓ for `count` rows."""
        if self.noise_unit is None:
            return 2 * count * loss / self.dispersion
        variance = max(2 * loss, EXACT_FIT) / self.targets
        return count * self.targets * (np.log(2 * np.pi * variance) + 2 * np.log(self.noise_unit) + 1)

    @property
    def price(self) -> float:
        """What one degree of freedom adds to the criterion."""
        return 2.0 if self.name == "aic" else float(np.log(self.sample_size))

    def value(self, loss: float, df: float) -> float:
        price = self.price
        if self.crowded:  # Hurvich and Tsai's correction, which is infinite at saturation.
            left = 1 - (df + 1) / self.saturated_df
            if left <= 0:
                return np.inf
            price /= left
        return float(self.deviance(loss, self.count) + price * df)


class _Fit(Protocol):
    @property
    def columns(self) -> Array: ...

    @property
    def theta(self) -> Array: ...

    @property
    def df(self) -> float: ...


class DispersionSearch:
    """Finds, among a growing list of fits, the one whose own dispersion makes the criterion choose it."""

    def __init__(self, solver: PathSolver) -> None:
        self.solver = solver
        self._estimated_at: int | None = None

    def settle(
        self, criterion: Criterion, fits: Sequence[_Fit], values: Callable[[Criterion], Array]
    ) -> Criterion:
        """The criterion with φ from its best fit. `values` scores all the fits under a criterion."""
        solver = self.solver
        if not solver.data.family.free_scale or criterion.noise_unit is not None:
            return criterion
        for _ in range(_MOST_DISPERSION_ROUNDS):
            at = 0 if self._estimated_at is None else int(values(criterion).argmin())
            if at == self._estimated_at or fits[at].df >= criterion.count:
                break
            best, self._estimated_at = fits[at], at
            estimate = float(dispersion(solver, best.columns, best.theta, best.df, criterion.count)[0])
            criterion = replace(criterion, dispersion=max(estimate, EXACT_FIT * solver.null_loss))
        return criterion


def search_cost(candidates: int, chosen: int) -> float:
    """What picking the best of many features gains by luck: the extended BIC's 2·log C(p, k)."""
    if chosen and 2 * chosen >= candidates:  # That of all subsets, so that a larger fit never pays less.
        return 2 * candidates * float(np.log(2))
    return 2 * float(gammaln(candidates + 1) - gammaln(chosen + 1) - gammaln(candidates - chosen + 1))
