"""Choosing `lam` without holding rows out: a path scored by AIC, BIC or the evidence. With J the objective,

    −2·log evidence = 2N·J/φ + the log determinant of `complexity`.

For least squares the noise is profiled out, and 2N·J/φ becomes (N − free)·log J. The evidence is exact there,
and Laplace's approximation elsewhere.
"""

from dataclasses import dataclass, replace

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.path.grid import DEEP, automatic_grid
from shrinkage.path.path_solver import PathSolver
from shrinkage.path.segment import Segment
from shrinkage.selection.complexity import Complexity, Point
from shrinkage.selection.criteria import EXACT_FIT, Criterion, DispersionSearch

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


class _Scorer:
    """Scores the solutions of one path, and keeps them in `points`."""

    def __init__(self, name: str, solver: PathSolver) -> None:
        self.solver, self.criterion = solver, Criterion.of(name, solver)
        self.points: list[Point] = []
        self._dispersions, self._complexity = DispersionSearch(solver), Complexity(solver, name == "evidence")

    @staticmethod
    def value(criterion: Criterion, point: Point) -> float:
        if criterion.name != "evidence":
            return criterion.value(point.loss, point.df) + point.extra
        count = criterion.count - (0 if criterion.noise_unit is None else point.free_rank)
        return criterion.deviance(point.loss * criterion.count / max(count, 1e-9), count) + point.extra

    def values(self, criterion: Criterion | None = None) -> Array:
        return np.array([self.value(criterion or self.criterion, point) for point in self.points])

    def follow(self, lams: Array, tol: float, may_stop: bool) -> bool:
        """Scores these values, and returns whether it came to their end."""
        blends = self.solver.blends
        for segment in self.solver.solve(lams, tol):
            for i in range(0, len(segment.lams), len(blends)):
                one, last = segment[i : i + 1], segment[i + len(blends) - 1 : i + len(blends)]
                if len(blends) == 1:
                    point = self._complexity.point(one)
                else:
                    point = self._complexity.relaxed_point(one, last, blends[-1], self.criterion.crowded)
                self.points.append(point)
            self.criterion = self._dispersions.settle(self.criterion, self.points, self.values)
            if may_stop and self._passed_the_best():
                return False
        return True

    def _passed_the_best(self) -> bool:
        """Whether smaller values of `lam` are not worth their cost."""
        values, last, criterion, data = self.values(), self.points[-1], self.criterion, self.solver.data
        if values[-1] == np.inf or last.solution.losses[0] < EXACT_FIT:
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
            tried.append(self._complexity.point(self.solver.polish(start)))
            return self.value(self.criterion, tried[-1])

        bounds = np.log([points[at + 1].lam, points[at - 1].lam])
        minimize_scalar(value_at, bounds=bounds, method="bounded", options={"xatol": 1e-4})
        best = min(tried, key=lambda point: self.value(self.criterion, point))
        self.points = sorted([*points, best], key=lambda point: -point.lam)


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
