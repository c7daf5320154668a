"""Subsets for families other than least squares: Newton's method, started from a neighbouring fit.

One Hessian ranks every move, by the score statistic g²/(H_jj − H_jS·H_SS⁻¹·H_Sj) for an addition
and by Wald's θ_j²/(H⁻¹)_jj for a removal. Only the most promising are refitted, and the exact loss decides.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dposv

from shrinkage import threads
from shrinkage.analysis.subsets.fits import Candidates, Fit
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.problem.loss import Evaluation
from shrinkage.problem.objective import hessian

# Keeps the Hessian invertible for dependent columns, and the coefficients finite for separated classes.
_RIDGE = 1e-9
# Moves are refitted in order of promise, this many at most, while their statistic is within a
# factor of two of the best: about as far as it strays from the likelihood ratio.
_SHORTLIST, _NEAR = 4, 2.0
# Newton's method stops once a step would lower the loss by less than this.
_SETTLED = 1e-9
_MOST_STEPS = 60


class Likelihood:
    def __init__(self, training: InMemorySolver, candidates: Candidates, surcharges: Array) -> None:
        self.extras = surcharges / 2
        self.training, self.problem, self.candidates = training, training.problem, candidates
        self.rows, self.outputs = np.arange(self.problem.design.shape[0]), len(self.problem.loss.y)
        self.intercept = np.array([self.problem.design.shape[1] - 1])
        self.latest = Fit(
            (), self.intercept, self.problem.null_intercepts[:, None], self.problem.null_loss, 0
        )

    def _charged(self, fit: Fit) -> float:
        return float(fit.loss + self.extras[list(fit.groups)].sum())

    def _evaluate(self, block: ColumnBlock, theta: Array) -> Evaluation:
        return self.problem.loss.evaluate(block.dot(theta[None]))

    def _hessian(self, block: ColumnBlock, found: Evaluation) -> Array:
        H = hessian(block, found.curvature, np.ones((self.outputs, block.shape[1]), bool), self.rows)
        H.flat[:: len(H) + 1] += _RIDGE
        return H

    def fit(self, groups: tuple[int, ...], start: Fit | None = None) -> Fit:
        threads.checkpoint()
        start = start or self.latest
        columns = np.append(np.sort(self.candidates.with_forced(groups)), self.intercept)
        block, at = self.problem.design.take(columns, np.float64), np.searchsorted(start.columns, columns)
        theta = start.theta[:, at] * (start.columns[at] == columns)
        found = self._evaluate(block, theta)
        if found.value[0] > self.problem.null_loss:  # What is left of a separated fit can be far off.
            theta[:, :-1], theta[:, -1] = 0, self.problem.null_intercepts
            found = self._evaluate(block, theta)
        for _ in range(_MOST_STEPS):
            descent = block.tdot(found.residual)[0] - _RIDGE * theta
            step = dposv(self._hessian(block, found), descent.ravel())[1].reshape(theta.shape)
            gain, value = np.vdot(step, descent), found.value[0] + _RIDGE * np.vdot(theta, theta) / 2
            while gain > _SETTLED:
                trial = self._evaluate(block, moved := theta + step)
                if trial.value[0] + _RIDGE * np.vdot(moved, moved) / 2 <= value - gain / 100:
                    break
                step, gain = step / 2, gain / 2
            else:
                break
            theta, found = moved, trial
        df = int(np.count_nonzero(self.training.scaling.scale[columns])) * max(self.outputs - 1, 1)
        self.latest = Fit(groups, columns, theta, float(found.value[0]), df)
        return self.latest

    def _scores(self, fit: Fit) -> Array:
        """For each column, summed over the outputs as if they were apart."""
        design, scale, sample = self.problem.design, self.training.scaling.scale, self.training.sample
        block = design.take(fit.columns, np.float64)
        found, Z = self._evaluate(block, fit.theta), np.ascontiguousarray(block.rows(self.rows).T)
        scores, centre = np.zeros(len(scale) - 1), self.training.scaling.centre[:-1]
        for gradient, weights in zip(
            design.tdot(found.residual)[0], found.curvature.diagonal[0], strict=True
        ):
            cross, total = design.tdot(Z * weights), weights.sum()
            mean, variance = self.training.matrix.column_moments(sample.rows, weights / total)
            own = total * (variance + (mean - centre) ** 2) * scale[:-1] ** 2
            inverse = np.linalg.inv(cross[:, fit.columns] + _RIDGE * np.eye(len(Z)))
            left = own - (cross * (inverse @ cross)).sum(0)[:-1]
            scores += gradient[:-1] ** 2 / (np.maximum(left, 0) + _RIDGE)
        return scores

    def _shortlist(self, groups: Array, ranks: Array) -> list[int]:
        """`ranks` are logarithms, least first. A sum over a group's columns is too rough to rule it out."""
        several = self.candidates.widths[groups] > 1
        single, ranks = groups[~several], ranks[~several]
        order = np.argsort(ranks, kind="stable")[:_SHORTLIST]
        near = ranks[order] <= ranks.min(initial=np.inf) + np.log(_NEAR)
        return [*single[order[near]].tolist(), *groups[several].tolist()]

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
            V = np.linalg.inv(self._hessian(block, self._evaluate(block, fit.theta)))
            variance = V.diagonal().reshape(fit.theta.shape)
            if self.outputs > 1:  # Less the variance of the classes' mean, which only the ridge holds.
                variance = np.maximum(variance - 1 / (_RIDGE * self.outputs), _RIDGE)
            wald = np.zeros(self.intercept[0] + 1)
            wald[fit.columns] = (fit.theta**2 / variance).sum(0)
            shortlist = self._shortlist(left, np.log(self.candidates.sums(wald)[left] + 1e-300))
            fits.append(min((self._without(fit, g) for g in shortlist), key=self._charged))
        return fits[::-1]

    def best(self) -> list[Fit]:
        """By the tree and the bound of `kernels.best_subset`."""
        best = list(self.forward())

        def descend(fit: Fit, loose: list[int]) -> None:
            children = sorted(((self._without(fit, g), g) for g in loose), key=lambda child: -child[0].loss)
            size = len(fit.groups) - 1
            best[size] = min(best[size], *(child for child, _ in children), key=self._charged)
            for i in reversed(range(len(children) - 1)):
                child, rest = children[i][0], [g for _, g in children[i + 1 :]]
                bound = self._charged(child) - self.extras[rest].sum()
                if bound < max(map(self._charged, best[size - len(rest) : size])) - _SETTLED:
                    descend(child, rest)

        descend(best[-1], list(best[-1].groups))
        return best
