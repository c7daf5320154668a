"""The folds of a small generalised linear model, each solved, proved and scored in two compiled calls.

Setting up a solver of its own would take a small fold longer than solving it, and threads cannot share
that work. So all folds use the standardised columns of the whole fit, with no weight on their held-out rows.
That is only a change of units: the intercept absorbs a fold's own centres, and its own standard deviations
go into its penalty. A fold that these units do not suit, and a value that fails, go to `FoldFit`.
"""

from dataclasses import replace

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.dense import DenseMatrix
from shrinkage.kernels.lanes import WIDTH
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import Segment
from shrinkage.problem.objective import Problem, Variants
from shrinkage.problem.scaling import penalty_scales
from shrinkage.problem.small_certificate import SmallCertifier
from shrinkage.selection.fold_fit import FoldFit
from shrinkage.solvers.gap_estimate import target_gap
from shrinkage.solvers.policy import corrector_is_cheaper
from shrinkage.solvers.predictor_corrector import FLOAT32_GAP, PredictorCorrector, can_correct

# Past this many entries or columns a fold's set-up is a small part of its time.
_MOST_ENTRIES, _MOST_COLUMNS = 300_000, 100
# The bytes that a fold keeps for each row and each pair of columns, and the most for all the folds.
_ROW_BYTES, _PAIR_BYTES, _MOST_BYTES = 100, 25, 3e7
# A column or a target with less than this share of its variance left has too few digits in float32.
_LEAST_VARIANCE = 1e-3
# The corrector aims this far under the goal, since here a failure costs more than a few more passes.
_CAUTION = 0.5


def suit_small_folds(whole: InMemorySolver, fits: list[FoldFit]) -> bool:
    """Whether folds with the same columns differ only in their rows, and are small enough."""
    data, (n, p) = whole.data, whole.data.matrix.shape
    kept_bytes = len(fits) * (_ROW_BYTES * n + _PAIR_BYTES * p * p)
    if n * p > _MOST_ENTRIES or p > _MOST_COLUMNS or kept_bytes > _MOST_BYTES:
        return False
    # A fold's own fills or units of y are more than a change of its columns' units.
    if len(data.fills) or data.family.standardizes_y or not data.fit_intercept:
        return False
    if whole.n_rows < n or whole.scaling.penalty.free[:-1].any() or not can_correct(whole.problem):
        return False
    if any(fit.scoring or fit.fold.train is not None or len(fit.kept) < len(fit.fold.test) for fit in fits):
        return False
    return not data.matrix.dense or corrector_is_cheaper(whole.problem, np.arange(p + 1), WIDTH)


class SmallFolds:
    """Takes the place of each fold's `fit_and_score`, for as long as that fold's values are proved."""

    def __init__(self, whole: InMemorySolver, fits: list[FoldFit]) -> None:
        self.scaling, loss, (n, m) = whole.scaling, whole.problem.loss, whole.problem.design.shape
        Z, self.columns = whole.problem.design.rows_in(slice(None)), np.arange(m)
        at_zero = np.where(self.columns < m - 1, 0.0, -1.0)
        design = DenseMatrix(Z[:, :-1]).design(np.arange(n), at_zero, np.ones(m))
        problem = self.problem = Problem(design, loss, self.scaling.penalty, True)

        # Each fold's weights on its training rows and on its held-out rows, as (folds, rows).
        weights, held_out = np.tile(loss.weights, (len(fits), 1)), np.zeros((len(fits), n))
        for own, fit in zip(held_out, fits, strict=True):
            own[fit.fold.test] = loss.weights[fit.fold.test]
        weights -= held_out
        weights /= weights.sum(1, keepdims=True)
        held_out /= held_out.sum(1, keepdims=True)

        # The target takes the intercept's place, so that a fold with a single class is found out too.
        Z[:, -1] = loss.y[0] - loss.y[0] @ loss.weights
        self.means, squares = weights @ Z, Z * Z
        variances = weights @ squares - self.means**2
        self.suited = (variances >= _LEAST_VARIANCE * (loss.weights @ squares)).all(1)
        used, stretch = np.flatnonzero(self.scaling.scale[:-1]), np.ones((len(fits), m))
        deviations = np.sqrt(np.where(self.suited[:, None], variances[:, :-1], 1.0)) * self.scaling.sd
        own_scales, scales = (penalty_scales(whole.data, sd) for sd in (deviations, self.scaling.sd))
        stretch[:, used] = own_scales[:, used] / scales[used]
        weights[~self.suited] = loss.weights  # So that their unused entries stay finite.

        variants = Variants(weights, problem.penalty.l1 * stretch, problem.penalty.l2 * stretch**2)
        starts = np.zeros((len(fits), m))
        starts[:, -1] = [loss.family.null_intercepts(loss.y, own, loss.offset)[0] for own in weights]
        self.corrector = PredictorCorrector(problem, self.columns, starts, variants)
        self.certifier = SmallCertifier(problem, variants, held_out)

        eta = starts[:, -1:] if loss.offset is None else starts[:, -1:] + loss.offset
        at_null = loss.family.terms(loss.y, eta, loss.family.shape)[0]
        self.saturated = [loss.family.saturated(loss.y, own) if loss.saturated else 0.0 for own in weights]
        self.null_losses = np.vecdot(at_null, weights) - self.saturated
        self.null_errors = loss.family.error_scale * np.vecdot(at_null, held_out)
        self.suited &= self.null_losses > _LEAST_VARIANCE * whole.null_loss
        # Each fold's last proved solution, from which its own solver can go on.
        self.latest: list[Segment | None] = [None] * len(fits)

    def fit_and_score(
        self, fit: FoldFit, lams: Array, tol: float, predictions: Array, places: Array
    ) -> tuple[Array, Array]:
        """The same as `fit.fit_and_score`."""
        k, family, penalty = fit.number, self.problem.loss.family, self.problem.penalty
        goal, latest, found = target_gap(penalty, tol), self.latest[k], None
        going_on = self.suited[k] and not (latest and latest.lams[0] <= lams[0])
        if going_on and goal >= FLOAT32_GAP and lams[0] >= penalty.float32_limit:
            theta = np.zeros((len(lams), len(self.columns)))
            solved = self.corrector.solve(
                lams[lams >= penalty.float32_limit], _CAUTION * goal * self.null_losses[k], k
            )
            theta[: len(solved)] = solved
            sums = self.certifier.sums(self.columns, theta, np.maximum(lams, penalty.float32_limit), k)
            proof = sums.certificate(self.saturated[k], self.null_losses[k])
            proof.gaps[len(solved) :] = np.inf
            found = Segment(lams, self.columns, theta[:, None], proof.gaps, proof.losses)
            if proof.gaps.max() <= goal:
                self.latest[k], fit.null_error = found[-1:], self.null_errors[k]
                predictions[places, :, 0] = family.mean(sums.held_out_eta).T
                return family.error_scale * sums.held_out_losses, proof.gaps
            found.gaps[~(found.gaps <= goal)] = np.inf
            if first_failure := np.isinf(found.gaps).argmax():
                latest = found[first_failure - 1 : first_failure]

        # From here on the fold has its own solver, which starts from the last solution that was proved.
        self.suited[k], self.latest[k] = False, None
        if latest:
            fit.solver().resume_from(self._in_own_units(fit, latest))
        known = self._in_own_units(fit, found) if found else None
        return fit.fit_and_score(lams, tol, predictions, places, known)

    def _in_own_units(self, fit: FoldFit, segment: Segment) -> Segment:
        """The same models, in the columns that the fold's own solver has standardised."""
        own = fit.solver().scaling.scale
        theta = segment.theta * (self.scaling.scale / np.where(own > 0, own, np.inf))
        theta[..., -1] += segment.theta[..., :-1] @ self.means[fit.number, :-1]
        return replace(segment, theta=theta)
