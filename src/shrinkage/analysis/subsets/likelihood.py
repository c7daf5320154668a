"""Subsets for any loss, with or without bounds: Newton's method, started from a neighbouring fit.

One Hessian ranks every move, by the score statistic g²/(H_jj − H_jS·H_SS⁻¹·H_Sj) for an addition
and by Wald's θ_j²/(H⁻¹)_jj for a removal. Only the most promising are refitted, and the exact loss decides.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dposv

from shrinkage import threads
from shrinkage.analysis.subsets.candidates import Candidates, Fit
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.problem.loss import Evaluation
from shrinkage.problem.objective import hessian
from shrinkage.selection.information import estimable
from shrinkage.selection.standard_errors import dispersion

# Keeps the Hessian invertible for dependent columns, and the coefficients finite for separated classes.
_RIDGE = 1e-9
# Moves are refitted in order of promise, this many at most, while their statistic is within a
# factor of two of the best: about as far as it strays from the likelihood ratio.
_SHORTLIST, _NEAR = 4, 2.0
# More than a table has categories, but far fewer than `feature_groups` can make of wide data.
_MOST_GROUPS_REFITTED = 50
# Newton's method stops once a step would lower the loss by less than this.
_SETTLED = 1e-9
_MOST_STEPS = 60
# A fit whose loss is under this share of the null model's has separated the classes or ordered the events.
_SEPARATED = 1e-5
# Up to this many columns, a dispersion for the surcharges comes from the fit with all of them.
_MOST_FOR_DISPERSION = 200
# Where rows share curvature, as in risk sets, the diagonal ranks the columns and this many are scored again.
_RESCORED = 64


class Likelihood:
    """The searches for every problem that `LeastSquares` does not take."""

    def __init__(self, solver: InMemorySolver, candidates: Candidates, surcharges: Array) -> None:
        self.solver, self.problem, self.candidates = solver, solver.problem, candidates
        self.family, self.outputs = solver.data.family, len(self.problem.loss.y)
        self.rows, self.intercept = np.arange(solver.n_rows), np.array([self.problem.design.shape[1] - 1])
        self.estimable, self.bounded = estimable(solver), solver.data.bounds is not None
        # Amounts in cents or in millions have losses of other sizes, and the tolerances follow them.
        self.unit = self.problem.penalty.unit
        self.latest = Fit((), self.intercept, self.problem.null_intercepts[:, None], solver.null_loss, 0)
        self.extras = surcharges / 2
        if self.family.free_scale and surcharges.any():
            few = len(candidates.columns) <= min(_MOST_FOR_DISPERSION, solver.n_rows / 2)
            fit = self.fit(tuple(range(len(candidates))) if few else ())
            df = min(fit.df / self.outputs, solver.n_rows - 1)
            self.extras *= dispersion(solver, fit.columns, fit.theta, df, solver.n_rows).mean()

    def _charged(self, fit: Fit) -> float:
        return float(fit.loss + self.extras[list(fit.groups)].sum())

    def _evaluate(self, block: ColumnBlock, theta: Array) -> Evaluation:
        return self.problem.loss.evaluate(block.dot(theta[None]))

    def _hessian(self, block: ColumnBlock, found: Evaluation, ridge: Array | float) -> Array:
        joint = self.outputs if self.family.coupled else 1
        H = hessian(block, found.curvature, np.ones((joint, block.shape[1]), bool), self.rows)
        H = H if joint == self.outputs else np.kron(np.eye(self.outputs), H)
        H.flat[:: len(H) + 1] += np.resize(ridge, len(H))
        return H

    def _newton_step(self, H: Array, descent: Array, theta: Array, columns: Array) -> Array:
        """The step to the quadratic model's minimum, within any bounds."""
        if not self.bounded:
            return dposv(H, descent.ravel())[1].reshape(theta.shape)
        from scipy.optimize import lsq_linear

        lower, upper = ((bound[columns] - theta).ravel() for bound in self.problem.penalty.box)
        moving, step = lower < upper, np.zeros(theta.size)
        root = cholesky(H[np.ix_(moving, moving)])
        target = solve_triangular(root, descent.ravel()[moving], trans="T")
        size = np.abs(root).max()
        step[moving] = lsq_linear(root / size, target / size, (lower[moving], upper[moving]), "bvls").x
        return step.reshape(theta.shape)

    def fit(self, groups: tuple[int, ...], start: Fit | None = None, lam: float = 0.0) -> Fit:
        """The fit on these groups, with a ridge penalty of `lam` on the standardised coefficients."""
        threads.checkpoint()
        start = start or self.latest
        columns = np.append(np.sort(self.candidates.with_forced(groups)), self.intercept)
        block, at = self.problem.design.take(columns, np.float64), np.searchsorted(start.columns, columns)
        theta = start.theta[:, at] * (start.columns[at] == columns)
        ridge = _RIDGE * self.unit + lam * (columns != self.intercept)
        found = self._evaluate(block, theta)
        if lam or found.value[0] > self.problem.null_loss:  # What is left of a separated fit can be far off.
            theta[:, :-1], theta[:, -1] = 0, self.problem.null_intercepts
            found = self._evaluate(block, theta)
        for _ in range(_MOST_STEPS):
            descent = block.tdot(found.residual)[0] - ridge * theta
            step = self._newton_step(self._hessian(block, found, ridge), descent, theta, columns)
            gain, value = np.vdot(step, descent), found.value[0] + np.vdot(theta, ridge * theta) / 2
            while gain > _SETTLED * self.unit:
                trial = self._evaluate(block, moved := theta + step)
                if trial.value[0] + np.vdot(moved, ridge * moved) / 2 <= value - gain / 100:
                    break
                step, gain = step / 2, gain / 2
            else:
                break
            theta, found = moved, trial
        df = int(self.estimable[columns].sum()) * self.solver.data.independent_outputs
        self.latest = Fit(groups, columns, theta, float(found.value[0]), df)
        return self.latest

    def finite(self, fit: Fit) -> Fit:
        """The fit itself; or, if it has no finite optimum, the fit under a unit normal prior."""
        return self.fit(fit.groups, fit, 1 / len(self.rows)) if self.separates(fit) else fit

    def separates(self, fit: Fit) -> bool:
        """Whether the fit has split the classes or ordered the events without fault."""
        return not self.family.free_scale and fit.loss < _SEPARATED * self.problem.null_loss

    def _scores(self, fit: Fit) -> Array:
        """Each column's score statistic, summed over the outputs as if they were independent."""
        design, scaling, sample = self.problem.design, self.solver.scaling, self.solver.sample
        block, ridge = design.take(fit.columns, np.float64), _RIDGE * self.unit
        found, Z = self._evaluate(block, fit.theta), np.ascontiguousarray(block.rows(self.rows).T)
        gradients, scores = design.tdot(found.residual)[0], np.zeros(len(scaling.scale) - 1)
        if self.bounded:  # A coefficient at zero cannot follow a gradient that points out of its bounds.
            lower, upper = self.problem.penalty.box
            gradients = gradients * np.where(gradients > 0, upper > 0, lower < 0)
        for gradient, weights in zip(gradients, found.curvature.diagonal[0], strict=True):
            cross, total = design.tdot(Z * weights), weights.sum()
            mean, variance = self.solver.matrix.column_moments(sample.rows, weights / total)
            own = total * (variance + (mean - scaling.centre[:-1]) ** 2) * scaling.scale[:-1] ** 2
            inverse = np.linalg.inv(cross[:, fit.columns] + ridge * np.eye(len(Z)))
            left = own - (cross * (inverse @ cross)).sum(0)[:-1]
            scores += gradient[:-1] ** 2 / (np.maximum(left, 0) + ridge)
        if not found.curvature.separable:
            leading = np.setdiff1d(np.argsort(-scores)[:_RESCORED], fit.columns)
            columns = np.union1d(leading, fit.columns)
            H, new = self._hessian(design.take(columns, np.float64), found, ridge), np.isin(columns, leading)
            cross = H[np.ix_(~new, new)]
            left = H.diagonal()[new] - (cross * np.linalg.solve(H[np.ix_(~new, ~new)], cross)).sum(0)
            scores[leading] = gradients[0, leading] ** 2 / np.maximum(left, ridge)
        return scores

    def _shortlist(self, groups: Array, ranks: Array) -> list[int]:
        """The groups worth a refit, from the logarithms of their statistics, of which the least is best.

        Many more groups of several columns are refitted, as a sum over columns is only a rough statistic.
        """
        several = self.candidates.widths[groups] > 1
        leading = np.argsort(ranks[several], kind="stable")[:_MOST_GROUPS_REFITTED]
        wide = groups[several][np.sort(leading)]
        single, ranks = groups[~several], ranks[~several]
        order = np.argsort(ranks, kind="stable")[:_SHORTLIST]
        near = ranks[order] <= ranks.min(initial=np.inf) + np.log(_NEAR)
        return [*single[order[near]].tolist(), *wide.tolist()]

    def forward(self) -> Iterator[Fit]:
        yield (fit := self.fit(()))
        while len(left := np.setdiff1d(np.arange(len(self.candidates)), fit.groups)):
            ranks = -np.log(self.candidates.sums(self._scores(fit))[left] + 1e-300)
            trials = [self.fit((*fit.groups, g), fit) for g in self._shortlist(left, ranks)]
            yield (fit := min(trials, key=self._charged))

    def _without(self, fit: Fit, group: int) -> Fit:
        return self.fit(tuple(g for g in fit.groups if g != group), fit)

    def backward(self) -> list[Fit]:
        fits = [self.fit(tuple(range(len(self.candidates))))]
        while len(left := np.array((fit := fits[-1]).groups, np.intp)):
            block = self.problem.design.take(fit.columns, np.float64)
            V = np.linalg.inv(self._hessian(block, self._evaluate(block, fit.theta), _RIDGE * self.unit))
            variance = V.diagonal().reshape(fit.theta.shape)
            if self.family.coupled:  # Less the variance of the classes' mean, which only the ridge holds.
                variance = np.maximum(variance - 1 / (_RIDGE * self.outputs), _RIDGE)
            wald = np.zeros(self.intercept[0] + 1)
            wald[fit.columns] = (fit.theta**2 / variance).sum(0)
            shortlist = self._shortlist(left, np.log(self.candidates.sums(wald)[left] + 1e-300))
            fits.append(min((self._without(fit, g) for g in shortlist), key=self._charged))
        return fits[::-1]

    def best(self) -> list[Fit]:
        """The exact best subsets, by the branch and bound of `kernels.best_subset`."""
        best = list(self.forward())

        def descend(fit: Fit, removable: list[int]) -> None:
            children = sorted(
                ((self._without(fit, g), g) for g in removable), key=lambda child: -child[0].loss
            )
            size = len(fit.groups) - 1
            best[size] = min(best[size], *(child for child, _ in children), key=self._charged)
            for i in reversed(range(len(children) - 1)):
                child, rest = children[i][0], [g for _, g in children[i + 1 :]]
                bound = self._charged(child) - self.extras[rest].sum()
                if bound < max(map(self._charged, best[size - len(rest) : size])) - _SETTLED * self.unit:
                    descend(child, rest)

        descend(best[-1], list(best[-1].groups))
        return best
