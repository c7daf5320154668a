"""Double selection (Belloni, Chernozhukov and Hansen; for other families, Belloni, Chernozhukov and Wei).

The controls of a column d are those that a lasso picks to predict y, and those that one picks to predict
d under y's working weights. A column that both miss is weak in both, and the bias is the product.

Each lasso keeps a column whose score is over τ of its own standard errors. The p columns of pure noise
then explain p·E[t²; |t| > τ]/n of the variance, where E[t²; |t| > τ] = P(χ²₃ > τ²), and τ is set to hold
that share to a budget. Where the columns are few beside the rows, all are kept.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from shrinkage import threads
from shrinkage.analysis.inference.regression import Regression, events
from shrinkage.arrays import Array
from shrinkage.design.interfaces import Design
from shrinkage.families import FAMILIES
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.problem.data import Data
from shrinkage.problem.scaling import spread

# Noise that is picked for y makes the standard error too small, so little is allowed.
_BUDGET_FOR_Y, _BUDGET_FOR_D = 0.02, 0.1
# Noise that is picked for d only widens the interval, and a weak confounder that is missed biases it. So
# the first of these budgets is taken that leaves d this share of the variance that the strict one does.
_LIBERAL_BUDGETS, _LEFT_TO_D = (0.8, 0.55, 0.4, 0.3, 0.2), 0.76
# Up to this many columns for each row or event, all are kept.
_ALL_KEPT = 0.15
# A row's working weight counts as at least this share of the mean.
_LEAST_WEIGHT = 1e-6
# A lasso with a lower threshold keeps most columns, and is slow to solve.
_LEAST_THRESHOLD = 1.0
# The noise is measured again from each refit, until it moves by less than this share.
_SETTLED, _MOST_ROUNDS = 0.1, 6
# A fit with less than this share of the null model's loss has no noise left.
_NO_NOISE = 1e-8
# A score's standard error is at least this multiple of what equal variances give, since a column that has
# been picked shrinks its own rows' residuals.
_LEAST_ERROR = 1.0
# At first it is at most this multiple: until a rare level is fitted, its effect passes for its rows' noise.
_MOST_FIRST_ERROR = 1.5
# More clusters are pooled into this many, which still measures a score's standard error to 7%.
_POOLS, _POOLS_AT_ONCE = 100, 20
_MOST_LEVERAGE = 0.9
_LASSO_TOL = 1e-4
# Past this many controls, keeping them all costs more time than it is worth.
_MOST_KEPT = 2000


def _effective_rows(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _is_exact(fit: Regression) -> bool:
    return bool(fit.solution.losses[0] < _NO_NOISE) or not fit.residuals.any()


def _unshrunk_residuals(fit: Regression) -> Array:
    """Each row's w·r as if it were left out. Else the heaviest rows would be fitted, and then look exact."""
    return fit.residuals / (1 - np.minimum(fit.leverages(), _MOST_LEVERAGE))


def _moments(data: Data) -> tuple[Array, Array]:
    """The columns' means, and the reciprocals of their standard deviations, or 0 for a constant."""
    with np.errstate(all="ignore"):
        mean, variance = data.matrix.column_moments(data.everything.rows, data.everything.weights)
    data.matrix.check_finite(variance)
    return mean, 1 / np.where((sd := spread(mean, variance)) > 0, sd, np.inf)


def standardised(data: Data) -> Design:
    """Every column with a mean of 0 and a variance of 1 under the weights."""
    mean, scale = _moments(data)
    return data.matrix.design(data.everything.rows, np.append(mean, -1.0), np.append(scale, 1.0))


@dataclass(frozen=True, eq=False)
class Controls:
    """Chooses among the columns of `data`. A penalty factor of 0 keeps a column, and inf leaves it out.

    `clusters` has a code from 0 for each row of `data.everything`, or is None.
    """

    data: Data
    clusters: Array | None

    @cached_property
    def _varies(self) -> Array:
        return _moments(self.data)[1] > 0

    @cached_property
    def _usable(self) -> Array:
        return np.flatnonzero(self.data.factors < np.inf)

    @cached_property
    def size(self) -> float:
        """The effective number of rows, for each linear predictor."""
        rows = min(_effective_rows(self.data.everything.weights), events(self.data))
        return rows / self.data.independent_outputs

    @cached_property
    def for_y(self) -> Regression:
        """The refit of y on the columns that the lasso picks for it."""
        return self._selected(self.data, self.threshold(self.data, _BUDGET_FOR_Y * self.size))

    def keeps_all(self, columns: Array, more: int = 0) -> bool:
        """Whether there are rows enough for these columns' effects beside all the others, and `more`."""
        return len(self._usable) + more <= min(_ALL_KEPT * self._size_for(columns), _MOST_KEPT)

    def of(self, columns: Array) -> Array:
        """The sorted columns of the final fit: these and their controls."""
        if self.keeps_all(columns):
            return np.union1d(self._usable, columns)
        # Halfway to equal curvature: under the working weights themselves, a few rows can hide a confounder.
        data = self.weighted_by(np.sqrt(self.for_y.working_weights() * self.data.everything.weights))
        size = min(self._size_for(columns), _effective_rows(data.weights))
        factors, chosen = data.factors.copy(), [columns, self.for_y.columns]
        factors[columns] = np.inf
        linear = replace(data, family=FAMILIES["gaussian"], offset=None, survival=None, factors=factors)
        for column in columns:
            values = np.asarray(data.matrix.column(column), np.float64)[None]
            chosen.append(self._for_column(replace(linear, y=values), size / np.sqrt(len(columns))))
        return np.unique(np.concatenate(chosen))

    def _for_column(self, data: Data, size: float) -> Array:
        """The columns that predict `data.y`, with as many doubtful ones as the interval's width allows."""
        strict = self._selected(data, self.threshold(data, _BUDGET_FOR_D * size))
        if _is_exact(strict) or not self._candidates(data).any():
            return strict.columns
        errors = self.score_errors(data, _unshrunk_residuals(strict))
        for budget in _LIBERAL_BUDGETS:
            picked = self.lasso(data, self.threshold(data, budget * size) * errors).solution.support()[:-1]
            fit = Regression.of(data, np.union1d(picked, strict.columns))
            if fit.solution.losses[0] >= _LEFT_TO_D * strict.solution.losses[0]:
                return fit.columns
        return strict.columns

    def _size_for(self, columns: Array) -> float:
        """The same as `size`; but a column that is constant within clusters has one value from each."""
        if self.clusters is None:
            return self.size
        first = np.unique(self.clusters, return_index=True)[1]
        values = (self.data.matrix.column(column)[self.data.everything.rows] for column in columns)
        constant = all(np.array_equal(own, own[first][self.clusters]) for own in values)
        return min(self.size, len(first)) if constant else self.size

    def _candidates(self, data: Data) -> Array:
        return (data.factors > 0) & (data.factors < np.inf) & self._varies

    def threshold(self, data: Data, allowance: float) -> float:
        """The τ at which the candidates, if all were noise, would add up to a χ² of `allowance`."""
        share = allowance / max(float(self._candidates(data).sum()), allowance)
        return max(float(np.sqrt(chdtri(3, share))), _LEAST_THRESHOLD)

    def lasso(self, data: Data, limits: Array) -> Regression:
        """The lasso in which each standardised candidate enters when its score passes its limit."""
        candidates = self._candidates(data)
        lam = float(limits[candidates].mean()) if candidates.any() else 1.0
        factors = np.where(candidates, limits / lam, np.where(data.factors == 0, 0.0, np.inf))
        solver = InMemorySolver.on_all_rows(replace(data, factors=factors))
        return Regression(np.arange(len(factors)), solver, next(solver.solve(np.array([lam]), _LASSO_TOL)))

    def weighted_by(self, weights: Array) -> Data:
        """The data with these weights for its rows, of which none is quite zero."""
        weights = np.maximum(weights, _LEAST_WEIGHT * weights.mean())
        return replace(
            self.data, weights=np.bincount(self.data.everything.rows, weights, len(self.data.weights))
        )

    def _selected(self, data: Data, threshold: float) -> Regression:
        """The refit on the columns that a lasso picks, with its penalty set from that refit's residuals."""
        forced, candidates = np.flatnonzero(data.factors == 0), self._candidates(data)
        fit = Regression.of(data, forced)
        residuals = _unshrunk_residuals(fit)
        noise = float(np.linalg.norm(residuals))
        for turn in range(_MOST_ROUNDS if candidates.any() else 0):
            if _is_exact(fit) or len(fit.columns) > fit.solver.n_rows / 2:
                break
            errors = self.score_errors(data, residuals, most=np.inf if turn else _MOST_FIRST_ERROR)
            picked = self.lasso(data, threshold * errors).solution.support()[:-1]
            if np.array_equal(columns := np.union1d(picked, forced), fit.columns):
                break
            fit, before = Regression.of(data, columns), noise
            noise = float(np.linalg.norm(residuals := _unshrunk_residuals(fit)))
            if turn and abs(noise - before) < _SETTLED * before:
                break
        return fit

    def score_errors(self, data: Data, residuals: Array, most: float = np.inf) -> Array:
        """The standard error of Σ w·r·z for each standardised column z, given the (outputs, rows) w·r.

        Without clusters it is at `most` this multiple of what equal variances give.
        """
        squares = np.square(residuals).mean(0)
        equal = max(np.sqrt(squares.sum()), 1e-300)
        if self.clusters is None:
            variance = data.matrix.column_moments(data.everything.rows, squares / (squares.sum() or 1.0))[1]
            ratios = np.sqrt(np.maximum(variance, 0)) * _moments(data)[1]
            return equal * ratios.clip(_LEAST_ERROR, most)
        design, pools, total = standardised(data), self.clusters % _POOLS, np.zeros(data.n_features)
        for run in threads.slices(int(pools.max()) + 1, _POOLS_AT_ONCE):
            by_pool = (pools == np.arange(run.start, run.stop)[:, None])[:, None] * residuals
            total += np.square(design.tdot(by_pool)[..., :-1]).mean(1).sum(0)
        return np.maximum(np.sqrt(total), _LEAST_ERROR * equal)
