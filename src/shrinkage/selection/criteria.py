"""Choosing `lam` without holding rows out. With N = Σw, ℓ the log-likelihood and J the objective:

    AIC = −2ℓ + 2·df,   BIC = −2ℓ + log(N)·df,   df = trace((H + lam·P)⁺·H),
    −2·log evidence = 2N·J/φ + Σ log(1 + d/lam) + log det H_ff.

H and P are the Hessians of the loss and of the penalty in the active set, and d is H's spectrum in the
metric of the L2 penalty. For the lasso df is the rank of the active set. For least squares the noise
is profiled out, and 2N·J/φ becomes (N − free)·log J. The evidence is exact there, and Laplace's
approximation elsewhere. Other families with a free scale take −2ℓ as the deviance over one dispersion
φ, which is estimated at the fit that the criterion then chooses. The Cox model's BIC counts events.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.linalg import solve
from scipy.special import gammaln

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import Target
from shrinkage.path.grid import DEEP, automatic_grid
from shrinkage.path.path_solver import PathSolver
from shrinkage.path.segment import Segment
from shrinkage.penalties import GroupPenalty
from shrinkage.problem.data import Data
from shrinkage.selection.information import (
    GRAM_RESOLUTION,
    Information,
    active_set,
    distinct_outputs,
    estimable,
    information,
    observations,
    require_side,
)
from shrinkage.selection.standard_errors import dispersion
from shrinkage.selection.support_rank import SupportRank

# A share of the null loss under this is rounding, and its logarithm would reward noise.
_EXACT = 1e-14
# Where each value costs a Hessian of its own, ridge takes every fourth: its curve is smooth.
_STRIDE = 4
# While the last value is the best, the grid grows by a tenth of its length, this many times at most.
_MOST_EXTENSIONS = 20
# An extension that gains less than this has reached the unpenalised fit.
_LEAST_GAIN = 0.01
# A criterion this far above its least, a likelihood ratio of e^25, has clearly turned upward,
# provided that `lam` has also fallen by this factor.
_RISEN, _FALLEN = 50.0, 5.0
# With up to this many features, a whole least-squares path costs too little to be cut short.
_FEW_FEATURES = 1000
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
        variance = max(2 * loss, _EXACT) / self.targets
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
            criterion = replace(criterion, dispersion=max(estimate, _EXACT * solver.null_loss))
        return criterion


def search_cost(candidates: int, chosen: int) -> float:
    """What picking the best of many features gains by luck: the extended BIC's 2·log C(p, k)."""
    if chosen and 2 * chosen >= candidates:  # That of all subsets, so that a larger fit never pays less.
        return 2 * candidates * float(np.log(2))
    return 2 * float(gammaln(candidates + 1) - gammaln(chosen + 1) - gammaln(candidates - chosen + 1))


@dataclass(frozen=True)
class _Point:
    """One solution, and all that its criterion needs except the dispersion.

    Attributes:
        loss: The mean loss, or for the evidence the objective.
        extra: The evidence's log determinant, or what a relaxed fit pays for its search.
        free_rank: The number of independent unpenalised coefficients of each output.
    """

    solution: Segment
    df: float
    loss: float
    extra: float = 0.0
    free_rank: int = 0

    @property
    def lam(self) -> float:
        return float(self.solution.lams[0])

    @property
    def columns(self) -> Array:
        return self.solution.columns

    @property
    def theta(self) -> Array:
        return self.solution.theta[0]


class _Scorer:
    """Scores the solutions of one path, and keeps them in `points`."""

    def __init__(self, name: str, solver: PathSolver) -> None:
        self.solver, self.criterion = solver, Criterion.of(name, solver)
        self.points: list[_Point] = []
        self._last: tuple[Information, Array] | None = None
        self._dispersions, self._rank = DispersionSearch(solver), SupportRank(solver)

    @staticmethod
    def value(criterion: Criterion, point: _Point) -> float:
        if criterion.name != "evidence":
            return criterion.value(point.loss, point.df) + point.extra
        count = criterion.count - (0 if criterion.noise_unit is None else point.free_rank)
        return criterion.deviance(point.loss * criterion.count / max(count, 1e-9), count) + point.extra

    def values(self, criterion: Criterion | None = None) -> Array:
        return np.array([self.value(criterion or self.criterion, point) for point in self.points])

    def point(self, one: Segment) -> _Point:
        """A penalised solution with its degrees of freedom."""
        solver, lam, penalty = self.solver, one.lams[0], self.solver.scaling.penalty
        chosen, loss = active_set(solver, one.columns, one.theta[0], lam), one.losses[0] * solver.null_loss
        if isinstance(penalty, GroupPenalty):
            return _Point(one, _group_df(solver, penalty, one, chosen), loss)
        if penalty.l1_ratio == 1:
            return _Point(one, _parameter_count(solver, chosen) - self._rank.redundant(chosen), loss)
        chosen, copies = distinct_outputs(solver, chosen)
        local, spectrum = self._spectrum(one, chosen)
        df = copies * (local.free_rank + float((spectrum / (spectrum + lam)).sum()))
        if self.criterion.name != "evidence":
            return _Point(one, df, loss)
        if lam == 0:
            return _Point(one, df, loss, np.inf)
        objective = loss + penalty.take(one.columns).value(one.theta, one.lams)[0]
        log_det = copies * (float(np.log1p(spectrum / lam).sum()) + local.free_log_det)
        return _Point(one, df, objective, log_det, local.free_rank)

    def _spectrum(self, one: Segment, chosen: Array) -> tuple[Information, Array]:
        solver, penalty = self.solver, self.solver.scaling.penalty
        if not (solver.data.family.quadratic and self._last and np.array_equal(self._last[0].chosen, chosen)):
            local = information(solver, one.columns, one.theta[0], chosen, penalty.free)
            spectrum = local.spectrum(penalty.l2)
            self._last = local, spectrum[spectrum > 0]
        return self._last

    def relaxed_point(self, penalised: Segment, blended: Segment, blend: float) -> _Point:
        """A blend of a solution and its refit, whose degrees of freedom are blended alike."""
        solver, point = self.solver, self.point(penalised)
        if np.array_equal(penalised.theta, blended.theta):  # There is no refit, or nothing to relax.
            return replace(point, solution=blended)
        used = np.zeros_like(estimable(solver))
        used[penalised.support()] = True
        refitted = active_set(solver, blended.columns, blended.theta[0], 0.0) & used
        df = blend * point.df + (1 - blend) * _parameter_count(solver, refitted)
        # Shrinkage is what pays for the lasso's search. A refit takes back 1 − blend² of that loss.
        candidates = estimable(solver) & ~solver.scaling.penalty.free
        search = search_cost(candidates.sum(), (candidates & used).sum()) if self.criterion.crowded else 0.0
        return _Point(blended, df, blended.losses[0] * solver.null_loss, (1 - blend**2) * search)

    def follow(self, lams: Array, tol: float, may_stop: bool) -> bool:
        """Scores these values, and returns whether it came to their end."""
        blends = self.solver.blends
        for segment in self.solver.solve(lams, tol):
            for i in range(0, len(segment.lams), len(blends)):
                one, last = segment[i : i + 1], segment[i + len(blends) - 1 : i + len(blends)]
                point = self.point(one) if len(blends) == 1 else self.relaxed_point(one, last, blends[-1])
                self.points.append(point)
            self.criterion = self._dispersions.settle(self.criterion, self.points, self.values)
            if may_stop and self._passed_the_best():
                return False
        return True

    def _passed_the_best(self) -> bool:
        """Whether smaller values of `lam` are not worth their cost."""
        values, last, criterion, data = self.values(), self.points[-1], self.criterion, self.solver.data
        if values[-1] == np.inf or last.solution.losses[0] < _EXACT:
            return True
        known_scale = not data.family.free_scale
        if known_scale and criterion.name != "evidence" and criterion.value(0, last.df) > values.min():
            return True  # Not even a perfect fit could pay for these coefficients.
        if data.family.quadratic and (data.smooth or data.n_features <= _FEW_FEATURES):
            return False
        return bool(
            values[-1] > values.min() + _RISEN and last.lam < self.points[values.argmin()].lam / _FALLEN
        )

    def follow_automatic_grid(self, tol: float) -> None:
        """Scores the usual grid, extended until it has passed the best value."""
        data = self.solver.data
        stride = _STRIDE if data.l1_ratio == 0 and not data.family.quadratic else 1
        grid = automatic_grid(self.solver, DEEP)[::stride]
        ratios = (grid[1] / grid[0]) ** np.arange(1, len(grid) // 10 + 2)
        for _ in range(_MOST_EXTENSIONS):
            if not self.follow(grid, tol, may_stop=True):
                return
            values = self.values()
            if values[: -len(ratios)].min() < values[-1] + _LEAST_GAIN:
                return
            grid = grid[-1] * ratios

    def refine(self) -> None:
        """Adds the exact minimiser of a criterion that is smooth in `lam`."""
        from scipy.optimize import minimize_scalar

        values, points = self.values(), self.points
        at = int(values.argmin())
        if not 0 < at < len(points) - 1 or values[at + 1] == np.inf:
            return
        tried = []

        def value_at(log_lam: float) -> float:
            start = replace(points[at].solution, lams=np.exp([log_lam]))
            tried.append(self.point(self.solver.polish(start)))
            return self.value(self.criterion, tried[-1])

        bounds = np.log([points[at + 1].lam, points[at - 1].lam])
        minimize_scalar(value_at, bounds=bounds, method="bounded", options={"xatol": 1e-4})
        best = min(tried, key=lambda point: self.value(self.criterion, point))
        self.points = sorted([*points, best], key=lambda point: -point.lam)


def degrees_of_freedom(solver: PathSolver, solution: Segment) -> float:
    """The effective degrees of freedom of one penalised solution, the intercept's included."""
    return _Scorer("aic", solver).point(solution).df


def _parameter_count(solver: PathSolver, chosen: Array) -> float:
    """The number of these coefficients, less one for each column that all the classes use."""
    spare = chosen.all(0).sum() if solver.data.family.coupled else 0
    return float(chosen.sum() - spare)


def _group_df(solver: PathSolver, penalty: GroupPenalty, one: Segment, chosen: Array) -> float:
    """Returns trace((H + lam·P)⁺·H).

    A group's norm ‖Wθ‖ has the Hessian W·(I − uuᵀ)·W/‖Wθ‖, for u along Wθ.
    """
    at = np.nonzero(chosen)[1]
    if not len(at):
        return 0.0
    require_side(len(at), solver)
    full = np.zeros(chosen.shape)
    full[:, one.columns] = one.theta[0]
    weights, labels = penalty.l1[at], penalty.labels[at]
    weighted, together = weights * full[chosen], labels[:, None] == labels
    norms = np.sqrt(together @ weighted**2)
    norms[norms == 0] = np.inf
    along = weights * weighted / norms**1.5
    of_norms = np.diag(weights**2 / norms) - together * np.outer(along, along)
    P = penalty.norm_weight * of_norms + np.diag(penalty.l2[at])
    H = solver.hessian(one.columns, one.theta[0], chosen)
    # The small ridge makes a direction that neither the data nor the penalty sees count as nothing.
    system = H + one.lams[0] * P + GRAM_RESOLUTION * H.diagonal().max() * np.eye(len(at))
    scale = 1 / np.sqrt(system.diagonal())
    return float(np.trace(solve(scale[:, None] * system * scale, scale[:, None] * H * scale, assume_a="sym")))


@dataclass(frozen=True)
class Scored:
    """Solutions one by one, largest `lam` first, each with its criterion and degrees of freedom."""

    solutions: list[Segment]
    values: Array
    df: Array


def score_path(solver: PathSolver, name: str, lams: Array | None, tol: float) -> Scored:
    """Scores the given values, or else a grid that passes the best, with ridge's exact minimiser added."""
    data, blends = solver.data, solver.blends
    relaxed = blends != (1.0,)
    if name == "evidence" and (not data.smooth or relaxed):
        raise InputError(
            "lam='evidence' needs a Gaussian prior, which is ridge (l1_ratio=0) without bounds or relax: "
            "otherwise the marginal likelihood has no closed form. Use lam='bic', its large-sample "
            "approximation."
        )
    scorer = _Scorer(name, solver)
    # The criterion multiplies an error in the loss by the number of rows.
    tol = min(tol, max(1 / scorer.criterion.count, 1e-8))
    # A relaxed fit's degrees of freedom are found from the penalised fit that it starts from.
    solver.blends = (1.0, blends[0]) if relaxed else blends
    try:
        if lams is None:
            scorer.follow_automatic_grid(tol)
        else:
            scorer.follow(lams, tol, may_stop=False)
    finally:
        solver.blends = blends
    if lams is None and data.smooth and not relaxed:
        scorer.refine()
    points = scorer.points
    return Scored(
        [point.solution for point in points], scorer.values(), np.array([point.df for point in points])
    )
