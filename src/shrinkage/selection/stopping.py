"""How far down the automatic grid cross-validation goes, so that the grid never decides the answer."""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.path.grid import LENGTH
from shrinkage.path.path_solver import PathSolver
from shrinkage.path.segment import Segment
from shrinkage.problem.certificate import solve_semidefinite
from shrinkage.problem.formulation import Formulation

# A stage of this many values fills the solvers' windows twice, the null model apart, and then once.
_FIRST_STAGE, _STAGE = 32, 16
# Up to this many columns the whole grid costs less than stages: for exact least squares, and for the rest.
_FEW_FOR_EXACT, _FEW_COLUMNS = 500, 30
# With this many rows for each coefficient the error seldom rises, and stages would only cost time.
_TALL = 50
# The error must fall by this share for each tenfold step to be worth following.
_WORTH_FOLLOWING = 0.01
# For classes it must also fall by this many nats over all rows together. Where they are nearly separable, one
# or two rows can go on gaining from ever more confidence, for which one new row would pay many times over.
_LEAST_NATS = 1.0
# The error has turned upward once it is above its least by this share, and by a standard error.
_RISEN = 0.02
# Nothing is left to gain once the error is this share of the null model's: for numbers because
# float64 has no more digits, and for classes because every row is then predicted with certainty.
_EXHAUSTED, _CERTAIN = 1e-20, 1e-4
# Under this share of the null loss, the training rows are as good as interpolated.
_INTERPOLATED = 1e-3
# Under this share of the null loss, what is left is rounding.
_ROUNDING = 1e-12
_MOST_VALUES = 600
# A large fit tries one value in this many: for ridge 15 in all, which fill one window of the solvers.
_RIDGE_STRIDE, _TALL_STRIDE = 7, 4
# Ridge with one output is large from this many rows times columns, and any other penalty from this many rows.
_LARGE_RIDGE, _MANY_ROWS = 50_000, 20_000
# Ridge on several targets is large from this many coefficients.
_MANY_COEFFICIENTS = 10_000
# A value between the steps is tried only if it should gain this share of the error's standard error.
_WORTH_REFINING = 0.01
# A column whose penalty is this many times the lightest may enter long after the curve has gone flat.
_HEAVY = 3.0
# Up to this many coefficients, one Hessian costs little beside the path.
_MOST_FOR_HESSIAN = 500
# Fitting noise takes about one row's loss off for each coefficient. A real gain is this many times that.
_BEYOND_NOISE = 3.0


class Curve(NamedTuple):
    """The held-out error so far, the null model's, and the last solution on all rows."""

    lams: Array
    mean: Array
    se: Array
    null: float
    last: Segment


def default_stride(data: Formulation, n: int) -> int:
    """How many values of the automatic grid to go at a step, where each costs passes over the n rows.

    Ridge's error is smooth in log lam, and `refinements` finds its least between the steps. On many rows
    any penalty's error is flat near its least.
    """
    if data.family.quadratic:
        many = data.smooth and data.outputs > 1 and data.outputs * data.n_features >= _MANY_COEFFICIENTS
        return _RIDGE_STRIDE if many else 1
    if data.smooth:
        return _RIDGE_STRIDE if data.outputs > 1 or n * data.n_features >= _LARGE_RIDGE else 1
    return _TALL_STRIDE if n >= max(_MANY_ROWS, _TALL * data.n_features) else 1


def refinements(curve: Curve, stride: int, least_gain: float) -> Array:
    """Values of the full grid between a smooth curve's: near its least error, and one standard error above.

    The first is where a polynomial through five errors is least, if that gains more than `least_gain` and
    is not lost in the noise.
    """
    mean, best, places = curve.mean, int(curve.mean.argmin()), []
    if 0 < best < len(mean) - 1 and np.isfinite(mean).all():
        known, steps = np.arange(max(best - 2, 0), min(best + 3, len(mean))), np.arange(1 - stride, stride)
        gains = np.polyval(np.polyfit(known - best, mean[best] - mean[known], len(known) - 1), steps / stride)
        if gains.max() > max(least_gain, _WORTH_REFINING * curve.se[best]):
            places.append(stride * best + steps[gains.argmax()])
    limit = mean[best] + curve.se[best]
    if within := int(np.argmax(mean <= limit)):
        share = (limit - mean[within]) / (mean[within - 1] - mean[within])
        places.append(stride * within - int(stride * share))
    between = np.array(sorted({place for place in places if place % stride}))
    return curve.lams[0] * (curve.lams[1] / curve.lams[0]) ** (between / stride) if len(between) else between


def first_stage(solver: PathSolver, grid: Array, decomposed: bool) -> Array:
    """The values to try first: all of them where that is cheap, since a risen error can fall again."""
    data, p = solver.data, len(solver.data.factors)
    few = _FEW_FOR_EXACT if data.family.quadratic and data.groups is None else _FEW_COLUMNS
    if decomposed or p <= few or solver.n_rows > _TALL * p * data.outputs:
        return grid
    size = max(_values(_FIRST_STAGE, grid), min(len(grid) // 2 + 1, _STAGE))
    return grid[: size if data.smooth else size + 1]  # With an L1 term the first is the null model.


def next_stage(solver: PathSolver, grid: Array, curve: Curve) -> Array:
    """The values to try next; none if the best has been passed."""
    mean, done, step = curve.mean, len(curve.lams), grid[1] / grid[0]
    best, decade = int(mean.argmin()), max(1, round(-1 / np.log10(step)))
    least = _EXHAUSTED * curve.null
    if solver.data.family.has_classes:  # Under one nat in all, more confidence has no evidence behind it.
        least = max(_CERTAIN * curve.null, min(1 / solver.n_rows, curve.null / 20))
    if 0 <= mean[best] <= least or done * LENGTH >= _MOST_VALUES * len(grid):
        return grid[:0]
    if mean[-1] > mean[best] + max(curve.se[best], _RISEN * mean[best]) and done - 1 - best >= decade / 2:
        return grid[:0]
    fall = mean[max(0, done - 1 - decade // 2)] - mean[-1]
    falling = done > 1 and best >= done - 2 and fall > _WORTH_FOLLOWING / 2 * abs(mean[-1])
    if solver.data.family.has_classes:
        falling = falling and fall * solver.n_rows > _LEAST_NATS / 2
    at_end = done >= len(grid) or curve.last.losses[0] < _INTERPOLATED
    if at_end and not (falling or _columns_are_waiting(solver, curve) or _is_plateau(solver, curve)):
        return grid[:0]
    size = _values(_STAGE, grid)
    if done >= len(grid):
        return curve.lams[-1] * step ** np.arange(1, size + 1)
    if solver.data.smooth and not falling:  # Ridge's deepest values are by far its dearest.
        size = max(size // 2, 1)
    short = int(np.ceil(decade / 2)) - (done - 1 - best)
    rise = mean[-1] - mean[best]
    if not solver.data.smooth and rise > (0 if short > 0 else max(curve.se[best], _RISEN * mean[best]) / 4):
        size = min(size, max(short, size // 4))  # The error is rising: go just far enough to be sure.
    return grid[done:] if len(grid) - done <= size + size // 4 else grid[done : done + size]


def _values(count: int, grid: Array) -> int:
    """A stage's length. On a coarse grid it is shorter, so as not to go far past the best value."""
    if 2 * len(grid) > LENGTH:
        return count
    return count // 2 if len(grid) > _STAGE else count // 8


def _columns_are_waiting(solver: PathSolver, curve: Curve) -> bool:
    """Whether heavily penalised columns, such as a category's rare levels, could still cut the loss."""
    penalty, last = solver.scaling.penalty, curve.last
    penalised = (penalty.l1 > 0) & (solver.scaling.scale > 0)
    waiting = penalised & (penalty.l1 > _HEAVY * penalty.l1.min(where=penalised, initial=np.inf))
    waiting[support := last.support()] = False
    # A column at zero has a gradient of at most its penalty, and gains about half the square of that.
    most = ((last.lams[0] * penalty.l1[waiting]) ** 2).sum() / (2 * penalty.unit)
    return bool(
        2 * len(support) < solver.n_rows and most > _WORTH_FOLLOWING * last.losses[0] * solver.null_loss
    )


def _is_plateau(solver: PathSolver, curve: Curve) -> bool:
    """Whether the unpenalised fit is clearly better than the last solution, though the curve is flat.

    With nearly dependent columns, such as the powers of a year, each direction enters at a far smaller
    `lam` than the one before. The Newton decrement gᵀH⁻¹g/2 says what is still to gain.
    """
    last, scaling = curve.last, solver.scaling
    theta, (lower, upper) = last.on(np.arange(len(scaling.scale)))[0], scaling.penalty.box
    movable = (scaling.scale > 0) & (lower < theta) & (theta < upper)
    count = np.count_nonzero(movable)
    if not 0 < count <= min(_MOST_FOR_HESSIAN, solver.n_rows / 2) or last.losses[0] < _ROUNDING:
        return False
    gradient = solver.gradient(last)[movable]
    gain = gradient @ solve_semidefinite(solver.hessian(last.columns, last.theta[0], movable), gradient) / 2
    needed = _RISEN + _BEYOND_NOISE * count / solver.n_rows
    least = _LEAST_NATS / solver.n_rows if solver.data.family.has_classes else 0.0
    return bool(gain > max(needed * last.losses[0] * solver.null_loss, least))
