"""Candidates chosen at a false discovery rate, by conditional tests that need no random draws.

Split a column x into x̂, its regression on the columns most like it, and the rest v. Let r be the residual of
a lasso that lacks x. If x has no effect of its own, z = vᵀr over its robust standard error is about standard
normal, whatever the value of m = x̂ᵀr in its own standard errors: the distilled test of Liu, Katsevich,
Janson and Ramdas. If x has an effect, its neighbours stand in for it, and m tends to have the sign of z.

So candidates are ranked by |z + m|. Of those above t, at most Σ P(|N(m, 1)| > t) are expected to be false,
and the threshold is the least at which that is the wanted share. With m = 0 it is Benjamini and Hochberg's.
A candidate of several features or classes has a joint test, whose p-value gives its z, and m = 0.
"""

from functools import cached_property

import numpy as np
from scipy import special

from shrinkage import threads
from shrinkage.analysis.inference.controls import Controls, standardised
from shrinkage.analysis.inference.regression import Regression, each_target
from shrinkage.analysis.inference.subjects import check_events
from shrinkage.analysis.subsets.candidates import Candidates
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.problem.data import Data
from shrinkage.problem.objective import hessian
from shrinkage.selection.information import GRAM_RESOLUTION

# The lasso's budget for noise (controls.py) and its least threshold, which put it near where
# cross-validation would. Its noise is measured again from its own residuals this many times.
_BUDGET, _LEAST_THRESHOLD, _ROUNDS = 0.8, 1.4, 3
# A column is regressed on one neighbour for this many rows or events, within these limits.
_ROWS_EACH, _FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS = 30, 8, 64
# A column whose score is this share of its threshold may enter the lasso when another is taken out.
_NEAR = 0.5
_MOST_NEAR = 2000
# The lassos that each lack a candidate end when no score is further than this share of its threshold from
# the optimum's.
_TOL, _MOST_STEPS = 0.02, 500
# Of the candidates that the lasso lacks, at most about this many are tested, and stand for the rest.
_MOST_UNUSED = 2000
# A column with under this share of its variance its own is a copy of its neighbours, and has no test.
_LEAST_OWN_SHARE = 1e-6
# Entries that are held at once.
_TILE = 1 << 22


def q_values(data: Data, candidates: Candidates, clusters: Array | None) -> Array:
    """For each candidate, the least false discovery rate at which it is kept."""
    check_events(data, 1, "any column")
    first, *others = each_target(data)
    if others:
        raise InputError("fdr is for one target. Select for each of y's columns alone.")
    found = np.ones(len(candidates))
    if not len(candidates):
        return found
    tests = _Tests(Controls(first, clusters), candidates)
    unused = np.setdiff1d(np.arange(len(candidates)), tests.used)
    sample = unused[:: len(unused) // _MOST_UNUSED + 1]
    tested = np.concatenate([tests.used, sample])
    counts = np.append(np.ones(len(tests.used)), np.full(len(sample), len(unused) / max(len(sample), 1)))
    z, m = tests.statistics(tested)
    order = np.argsort(-np.abs(z + m), kind="stable")
    false = [counts @ (special.ndtr(-t - m) + special.ndtr(m - t)) for t in np.abs(z + m)[order]]
    rates = np.array(false) / np.arange(1, len(order) + 1)
    found[tested[order]] = np.minimum.accumulate(rates[::-1])[::-1].clip(max=1)
    return found


def _lasso(controls: Controls) -> Regression:
    """The lasso of y whose threshold is in units of its own residuals' noise."""
    data, fit = controls.data, controls.for_y
    threshold = max(controls.threshold(data, _BUDGET * controls.size), _LEAST_THRESHOLD)
    for _ in range(_ROUNDS):
        rows, used = fit.solver.n_rows, int(fit.theta.any(0).sum())
        residuals = fit.residuals * np.sqrt(rows / max(rows - used, rows / 4))
        fit = controls.lasso(data, threshold * controls.score_errors(data, residuals))
    return fit


class _Tests:
    """The tests' shared parts: the lasso, and the columns standardised under its working weights."""

    def __init__(self, controls: Controls, candidates: Candidates) -> None:
        self.candidates, self.clusters, self.fit = candidates, controls.clusters, _lasso(controls)
        self.used = np.flatnonzero(candidates.sums(np.abs(self.fit.theta).sum(0)))
        weighted = controls.weighted_by(self.fit.working_weights())
        self.weights, self.design = weighted.everything.weights, standardised(weighted)
        self.usable = np.append(controls.data.factors < np.inf, False)
        self.neighbours = int(np.clip(controls.size / _ROWS_EACH, _FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS))
        self.rows = np.arange(len(self.weights))

    def statistics(self, tested: Array) -> tuple[Array, Array]:
        """z and m for each of these candidates."""
        found: list[tuple[float, float]] = []
        at_once = max(_TILE // (max(self.design.shape) * int(self.candidates.widths.max())), 1)
        for run in threads.slices(len(tested), at_once):
            threads.checkpoint()
            columns = np.unique(np.concatenate(list(map(self.candidates.of, tested[run]))))
            Z = self._dense(columns)
            alike = np.abs(self.design.tdot((Z.T * self.weights)[:, None])[:, 0]) * self.usable
            for group in tested[run]:
                own = self.candidates.of(group)
                at = np.searchsorted(columns, own)
                found.append(
                    self._test(Z[:, at], self._own_parts(own, alike[at]), self._residuals_without(group))
                )
        z, m = np.array(found).T
        return z, m

    def _dense(self, columns: Array) -> Array:
        with_intercept = np.append(columns, self.design.shape[1] - 1)
        return self.design.take(with_intercept, np.float64).rows(self.rows)[:, :-1]

    def _own_parts(self, own: Array, alike: Array) -> Array:
        """v for a candidate's columns, given the sizes of their correlations with every column."""
        closeness = alike.max(0)
        closeness[own] = 0
        count = min(self.neighbours, int(np.count_nonzero(closeness)))
        columns = np.union1d(np.argpartition(-closeness, count)[:count], own)
        Z, mine = self._dense(columns), np.isin(columns, own)
        gram = Z.T @ (Z * self.weights[:, None])
        mix = np.eye(len(columns))[:, mine]
        others = gram[np.ix_(~mine, ~mine)] + GRAM_RESOLUTION * np.eye(count)
        mix[~mine] = -np.linalg.solve(others, gram[np.ix_(~mine, mine)])
        return Z @ (mix * ((mix * (gram @ mix)).sum(0) > _LEAST_OWN_SHARE))

    def _test(self, x: Array, v: Array, residuals: Array) -> tuple[float, float]:
        scores = self._by_cluster((v[:, None] * residuals.T[:, :, None]).reshape(len(v), -1))
        total, covariance = scores.sum(0), scores.T @ scores
        if not covariance.any():
            return 0.0, 0.0
        if len(total) == 1:
            whole = self._by_cluster(x * residuals.T)
            return total[0] / np.sqrt(covariance[0, 0]), (whole.sum() - total[0]) / np.linalg.norm(whole)
        values, vectors = np.linalg.eigh(covariance)
        seen = values > GRAM_RESOLUTION * values[-1]
        p_value = special.chdtrc(seen.sum(), np.square(total @ vectors[:, seen]) @ (1 / values[seen]))
        return -special.ndtri(max(p_value, 1e-300) / 2), 0.0

    def _by_cluster(self, scores: Array) -> Array:
        if self.clusters is None:
            return scores
        return np.column_stack([np.bincount(self.clusters, column) for column in scores.T])

    def _residuals_without(self, group: int) -> Array:
        """w·r, as (outputs, rows), of the lasso that lacks this candidate."""
        found = self.fit.at_optimum
        if (at := np.searchsorted(self.used, group)) == len(self.used) or self.used[at] != group:
            return found.residual[0]
        near, steps = self._steps
        return (
            found.residual[0]
            - found.curvature.times(self.fit.solver.problem.design.dot(steps[at, None], near))[0]
        )

    @cached_property
    def _steps(self) -> tuple[Array, Array]:
        """Some columns, and for each used candidate the step in them from the lasso to the one without it.

        The steps are in the loss's quadratic model, and are found all together.
        """
        solver, theta, found = self.fit.solver, self.fit.theta, self.fit.at_optimum
        gradient = solver.problem.design.tdot(found.residual)[0]
        limits = self.fit.solution.lams[0] * solver.scaling.penalty.l1
        nearness = np.where(theta.any(0), np.inf, np.abs(gradient).max(0) / np.maximum(limits, 1e-300))
        leading = np.argsort(-nearness)[: max(_MOST_NEAR // len(theta), np.count_nonzero(theta.any(0)))]
        near = np.union1d(leading[nearness[leading] > _NEAR], [len(limits) - 1])
        chosen = self.fit.chosen[:, near]
        H = hessian(solver.problem.design.take(near, np.float64), found.curvature, chosen, self.rows)
        columns = near[np.nonzero(chosen)[1]]
        lacking = np.array([np.isin(columns, self.candidates.of(group)) for group in self.used.tolist()])
        start, steps = theta[:, near][chosen], np.zeros((len(self.used), *chosen.shape))
        steps[:, chosen] = (
            _quadratic_lassos(H, gradient[:, near][chosen], start, limits[columns], lacking) - start
        )
        return near, steps


def _quadratic_lassos(H: Array, gradient: Array, start: Array, limits: Array, lacking: Array) -> Array:
    """For each row of `lacking`, the θ that is 0 there and minimises δᵀHδ/2 − gradientᵀδ + limitsᵀ|θ|.

    δ is θ − `start`. It is FISTA, with the columns scaled by H's diagonal.
    """
    diagonal = np.maximum(H.diagonal(), 1e-300)
    rates = 1 / diagonal / np.linalg.eigvalsh(H / np.sqrt(np.outer(diagonal, diagonal)))[-1]
    theta = ahead = np.where(lacking, 0.0, start)
    for step in range(_MOST_STEPS):
        moved = ahead + rates * (gradient - (ahead - start) @ H)
        moved = np.where(lacking, 0.0, moved - moved.clip(-rates * limits, rates * limits))
        if (np.abs(moved - ahead) <= _TOL * rates * limits.mean()).all():
            return moved
        theta, ahead = moved, moved + step / (step + 3) * (moved - theta)
    return theta
