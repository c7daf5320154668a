"""Choosing `lam` without holding rows out. With N = Σw, ℓ the log-likelihood and J the objective:

    AIC = −2ℓ + 2·df,   BIC = −2ℓ + log(N)·df,   df = free coefficients + Σ d/(d + lam),
    −2·log evidence = 2N·J + Σ log(1 + d/lam) + log det H_ff,

where d is the spectrum of the Hessian of the coefficients in use, in the metric of the L2 penalty.
For the lasso df is their count. For least squares the noise is unknown, and 2N·J becomes
(N − free)·log J. The evidence is exact there, and Laplace's approximation elsewhere.
"""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.path.grid import DEEP, LENGTH, automatic_grid
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.route import Route, choose_route
from shrinkage.path.segment import Segment
from shrinkage.problem.data import Data
from shrinkage.problem.limits import WITH_LIKELIHOOD, require_plain
from shrinkage.selection.information import Information, in_use, information

# A share of the null loss under this is rounding, and its logarithm would reward noise.
_EXACT = 1e-14
# Where each value costs a Hessian of its own, ridge takes every fourth: its curve is smooth.
_STRIDE = 4
# While the last value is the best, the grid grows by a tenth of its length, this many times at most.
_MOST_EXTENSIONS = 20
# A criterion this far above its least, a likelihood ratio of e^25, has clearly turned upward.
_RISEN = 50.0


@dataclass(frozen=True)
class Criterion:
    """AIC or BIC for fits on one data set, from the loss in the solvers' units."""

    name: str
    count: float
    # The rows that a saturated fit would pass through.
    room: float
    # Whether the features are over half the rows, so that a fit can come near saturation.
    crowded: bool
    noise_unit: float | None

    @classmethod
    def of(cls, name: str, training: InMemorySolver, rescale: bool = False) -> "Criterion":
        """With `rescale` each row counts once, whatever the scale of the weights."""
        data, scaling = training.data, training.scaling
        count = float(len(data.everything.rows)) if rescale else row_count(data)
        room = min(count, len(data.everything.rows))
        crowded = np.count_nonzero(scaling.scale[:-1]) > room / 2
        return cls(
            name, count, room, bool(crowded), (scaling.y_scale or 1.0) if data.family.quadratic else None
        )

    def deviance(self, loss: float, count: float) -> float:
        """−2ℓ for `count` rows, at the likeliest noise."""
        if self.noise_unit is None:
            return 2 * count * loss
        return count * (np.log(2 * np.pi * max(2 * loss, _EXACT)) + 2 * np.log(self.noise_unit) + 1)

    @property
    def price(self) -> float:
        """Of one degree of freedom."""
        return 2.0 if self.name == "aic" else float(np.log(self.count))

    def value(self, loss: float, df: float, outputs: int = 1) -> float:
        price = self.price
        if self.crowded:  # Hurvich and Tsai's correction, which is infinite at saturation.
            left = 1 - (df + 1) / (self.room * max(outputs - 1, 1))
            if left <= 0:
                return np.inf
            price /= left
        return float(self.deviance(loss, self.count) + price * df)


def row_count(data: Data) -> float:
    count = float(data.weights.sum())
    if count <= 2:
        raise InputError(
            f"The rows count as the sum of their weights here, which is {count:g}; more than 2 are needed "
            f"(n_samples={len(data.weights)}). Add rows, or scale sample_weight to a mean of 1."
        )
    return count


class _Scorer:
    def __init__(self, name: str, training: InMemorySolver) -> None:
        self.training, self.criterion = training, Criterion.of(name, training)
        self._last: tuple[Information, Array] | None = None

    def _curvature(self, one: Segment, chosen: Array) -> tuple[Information, Array]:
        training, penalty = self.training, self.training.scaling.penalty
        if not (
            training.data.family.quadratic and self._last and np.array_equal(self._last[0].chosen, chosen)
        ):
            local = information(training, one.columns, one.theta[0], chosen, penalty.free)
            self._last = local, local.spectrum(penalty.l2)
        return self._last

    def score(self, one: Segment) -> tuple[float, float]:
        """The criterion, and the effective degrees of freedom."""
        training, criterion, lam = self.training, self.criterion, one.lams[0]
        penalty, outputs = training.scaling.penalty, one.theta.shape[1]
        chosen, loss = in_use(training, one.columns, one.theta[0]), one.losses[0] * training.null_loss
        if penalty.l1_ratio == 1:  # A column that every class uses has one coefficient to spare.
            df = float(chosen.sum() - (outputs > 1) * chosen.all(0).sum())
            return criterion.value(loss, df, outputs), df
        local, spectrum = self._curvature(one, chosen)
        spectrum = spectrum[spectrum > 0]
        df = local.free_rank + float((spectrum / (spectrum + lam)).sum())
        if criterion.name != "evidence":
            return criterion.value(loss, df, outputs), df
        if lam == 0:
            return np.inf, df
        objective = loss + penalty.take(one.columns).value(one.theta, one.lams)[0]
        count = criterion.count - local.free_rank * training.data.family.quadratic
        fit = criterion.deviance(objective * criterion.count / max(count, 1e-9), count)
        return float(fit + np.log1p(spectrum / lam).sum() + local.free_log_det), df


@dataclass(frozen=True)
class Scored:
    """Solutions one by one, largest `lam` first, each with its criterion and degrees of freedom."""

    training: InMemorySolver
    solutions: list[Segment]
    values: Array
    df: Array


def score_path(data: Data, name: str, lams: Array | None, tol: float) -> Scored:
    """On the given values; or on a grid that passes the best, with ridge's exact minimiser added."""
    require_plain(data, WITH_LIKELIHOOD, f"lam={name!r}", "Use lam='cv'.")
    if name == "evidence" and data.l1_ratio > 0:
        raise InputError(
            "lam='evidence' needs a Gaussian prior, l1_ratio=0: with an L1 penalty the marginal likelihood "
            "has no closed form. Use lam='bic', its large-sample approximation, or ridge."
        )
    route = choose_route(data, LENGTH if lams is None else len(lams))
    training = InMemorySolver(data, lambda: data.everything, route)
    scorer, ridge = _Scorer(name, training), data.l1_ratio == 0
    # The criterion multiplies an error in the loss by the number of rows.
    tol = min(tol, max(1 / scorer.criterion.count, 1e-8))
    found: list[tuple[Segment, float, float]] = []

    def follow(values: Array) -> bool:
        """Whether it came to their end."""
        for segment in training.solve(values, tol):
            for i in range(len(segment.lams)):
                found.append((segment[i : i + 1], *scorer.score(segment[i : i + 1])))
            if lams is None and _passed(found, scorer, route):
                return False
        return True

    if lams is not None:
        follow(lams)
    else:
        grid = automatic_grid(training, DEEP)[:: _STRIDE if ridge and not data.family.quadratic else 1]
        more = (grid[1] / grid[0]) ** np.arange(1, len(grid) // 10 + 2)
        for _ in range(_MOST_EXTENSIONS):
            if not follow(grid) or min(value for _, value, _ in found[: -len(more)]) < found[-1][1] + 0.01:
                break
            grid = grid[-1] * more
        if ridge:
            found = _refined(found, scorer)
    solutions, values, df = zip(*found, strict=True)
    return Scored(training, list(solutions), np.array(values), np.array(df))


def _passed(found: list[tuple[Segment, float, float]], scorer: _Scorer, route: Route) -> bool:
    """Whether smaller values of `lam` are not worth their cost."""
    (last, value, df), criterion = found[-1], scorer.criterion
    best, least, _ = min(found, key=lambda entry: entry[1])
    if value == np.inf or last.losses[0] < _EXACT:
        return True
    if criterion.noise_unit is None and criterion.name != "evidence" and criterion.value(0, df) > least:
        return True  # Not even a perfect fit could pay for these coefficients.
    return route is Route.WORKING_SET and value > least + _RISEN and last.lams[0] < best.lams[0] / 5


def _refined(
    found: list[tuple[Segment, float, float]], scorer: _Scorer
) -> list[tuple[Segment, float, float]]:
    from scipy.optimize import minimize_scalar

    at = int(np.argmin([value for _, value, _ in found]))
    if not 0 < at < len(found) - 1 or found[at + 1][1] == np.inf:
        return found
    tried = []

    def value_at(log_lam: float) -> float:
        rough = found[at][0]
        one = scorer.training.polish(
            Segment(np.exp([log_lam]), rough.columns, rough.theta, rough.gaps, rough.losses)
        )
        tried.append((one, *scorer.score(one)))
        return tried[-1][1]

    bounds = np.log([found[at + 1][0].lams[0], found[at - 1][0].lams[0]])
    minimize_scalar(value_at, bounds=bounds, method="bounded", options={"xatol": 1e-4})
    return sorted([*found, min(tried, key=lambda entry: entry[1])], key=lambda entry: -entry[0].lams[0])
