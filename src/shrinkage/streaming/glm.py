"""The order in which the lanes of a path are solved, for families that need Newton's method.

The costly passes are those with every lane, so each lane should start near its solution. A few
values go first, on all rows and from the null model; then the folds at those values, from there; and
then everything, from the quadratic model at the nearest of them.
"""

from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.path.segment import Segment
from shrinkage.streaming.lanes import Lane
from shrinkage.streaming.newton import ANCHORS, Newton, nearest
from shrinkage.streaming.samples import Share

# The first values are only starts for others, so a rough solution will do.
_ROUGH = 3e-2
# A fold starts so near its solution that more passes than this save none later.
_FOLLOWING = 3
# A null model's loss is the unit of every gap, so it is found to this share of itself.
_NULL_TOL = 1e-14
# Along a separating direction Newton's method runs on until this share of the curvature is left.
_FLAT = 1e-9


class FromPasses:
    def __init__(
        self, shares: list[Share], newton: Newton, weights: dict[int, float], offset_mean: float
    ) -> None:
        """`weights` is the weight of each fold's own rows."""
        self.shares, self.newton, self.weights = shares, newton, weights
        self.intercept_only = [_null_lane(share, offset_mean) for share in shares]
        newton.run(self.intercept_only, _NULL_TOL, prove=False)
        for lane in self.intercept_only:
            lane.share.null_loss = max(lane.loss, 1e-300)
        nulls = self.intercept_only
        if any(share.scaling.penalty.free[:-1].any() for share in shares):
            nulls = [_restart(lane, lane.share.scaling.penalty.free) for lane in nulls]
            newton.run(nulls, 0.0, prove=False)
            for lane in nulls:
                self._check_not_separated(lane)
        for lane in nulls:
            lane.share.gradient = lane.gradient
        # For each share, the lanes that have been solved.
        self.solved = [[lane] for lane in nulls]

    def null_errors(self) -> Array:
        return np.array([self._error(lane.share, lane.held_out_loss) for lane in self.intercept_only])

    def solve(self, lams: Array, tol: float) -> list[tuple[Segment, Array]]:
        """For each share, its solutions and their held-out errors."""
        values = np.unique(lams)[::-1]
        if len(values) * len(self.shares) > ANCHORS:
            self._scout(values[np.unique(np.linspace(0, len(values) - 1, ANCHORS).round().astype(int))])
        paths = [self._started(number, values) for number in range(len(self.shares))]
        self.newton.run([lane for path in paths for lane in path], tol)
        for known, path in zip(self.solved, paths, strict=True):
            known[:0] = path
            if values[-1] == 0:
                self._check_not_separated(path[-1])
        order = np.searchsorted(-values, -lams)
        return [(segment[order], errors[order]) for segment, errors in map(self._answers, paths)]

    def polish(self, lams: Array) -> Segment:
        lanes = self._started(0, lams)
        self.newton.run(lanes, 0.0)
        if lams[0] == 0:
            self._check_not_separated(lanes[0])
        return self._answers(lanes)[0]

    def _scout(self, lams: Array) -> None:
        leaders = self._started(0, lams)
        self.newton.run(leaders, _ROUGH, prove=False)
        self.solved[0][:0] = leaders
        followers = [[nearest(known, lam).at(lam) for lam in lams] for known in self.solved[1:]]
        for known, lanes in zip(self.solved[1:], followers, strict=True):
            known[:0] = lanes
            for lane, leader in zip(lanes, leaders, strict=True):
                lane.propose(_converted(leader, lane.share))
                lane.guessed = True
        self.newton.run([lane for lanes in followers for lane in lanes], _ROUGH, prove=False, most=_FOLLOWING)

    def _started(self, number: int, lams: Array) -> list[Lane]:
        lanes = [nearest(self.solved[number], lam).at(lam) for lam in lams]
        self.newton.step(lanes, 0.0, judge=False)
        return lanes

    def _answers(self, lanes: list[Lane]) -> tuple[Segment, Array]:
        share, lams = lanes[0].share, np.array([lane.lam for lane in lanes])
        theta, losses, held_out, gaps = map(
            np.array, zip(*(lane.answer or () for lane in lanes), strict=True)
        )
        if share.data.family.coupled:  # Only the differences between classes of a free feature mean anything.
            theta -= theta.mean(1, keepdims=True) * np.array([lane.free for lane in lanes])[:, None]
        segment = Segment(lams, np.arange(theta.shape[2]), theta, gaps, losses / share.null_loss)
        return segment, self._error(share, held_out)

    def _error(self, share: Share, held_out_loss: Any) -> Any:
        return share.data.family.error_scale * held_out_loss / self.weights.get(share.held_out, np.inf)

    def _check_not_separated(self, lane: Lane) -> None:
        """Raises if the curvature that the null model has in some free direction is all but gone."""
        null = next(null for null in self.intercept_only if null.share is lane.share)
        assert null.anchor is not None
        free = np.tile(lane.free, len(lane.theta))
        values, vectors = np.linalg.eigh(null.anchor.hessian(lane.share)[np.ix_(free, free)])
        whitening = (vectors / np.sqrt(np.abs(values) + 1e-300))[:, values > 1e-7 * values[-1]]
        if np.linalg.eigvalsh(whitening.T @ lane.free_hessian @ whitening).min(initial=1) < _FLAT:
            raise InputError(
                "There is separation in the data: some unpenalised coefficients would be infinite. "
                "Use a lam above 0, and a penalty_factor above 0 for the features that split the rows."
            )


def _null_lane(share: Share, offset_mean: float) -> Lane:
    theta = np.zeros((len(share.y_mean), len(share.scaling.scale)))
    if share.data.fit_intercept:
        theta[:, -1] = share.data.family.link(share.y_mean) - offset_mean
    return Lane(share, 1e100, theta, theta, only=np.arange(theta.shape[1]) == theta.shape[1] - 1)


def _restart(lane: Lane, only: Array) -> Lane:
    return Lane(lane.share, lane.lam, lane.theta, lane.theta, only, anchor=lane.anchor)


def _converted(lane: Lane, share: Share) -> Array:
    """A lane's model in another sample's units, but for the small difference in filled-in values."""
    B, scale = lane.share.to_blocks(lane.theta), share.scaling.scale
    theta = lane.theta * lane.share.scaling.scale / np.where(scale > 0, scale, np.inf)
    theta[:, -1] += (B - share.to_blocks(theta))[:, -1] * scale[-1]
    return theta
