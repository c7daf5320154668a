"""Newton steps for any penalty on few rows, by the alternating direction method of multipliers (ADMM).

In units where ρ·metric = 1, with Z's rows scaled by √W:

    z = prox(v),   s = (I + ZZᵀ)⁻¹·(Z·(2z − v + gradient − θ) + e),   v ← z + gradient − Zᵀs.

The inverse takes out the correlations that slow a gradient method. All problems share it, so W is
the greatest curvature that a row has in any. Each makes up the difference from its own curvature H
with e ← (H/W − I)·(s − e), which is zero for least squares.
"""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.families import Curvature
from shrinkage.kernels import dense_products, packing
from shrinkage.solvers.anderson import Anderson
from shrinkage.solvers.cholesky import cholesky_inverse
from shrinkage.solvers.steps import Stepper, Subproblem

_MOST_ITERATIONS = 300
# The next three took the fewest iterations over wide problems of several families and correlations.
_OVERSHOOT = 1.5
# A group's ρ over its penalty's curvature. Much below this, z is slow to settle its zeros.
_RHO = 1.5
# That curvature is infinite at zero, so every group's size is taken to be greater by this share of the mean.
_PADDING = 0.3
# The inverse is made again once a row's curvature is this many times W. Less is left to the mixing.
_OUTGROWN = 5.0
# Added to W, as a share of its mean, since a flat row may soon curve again. Much more slows e.
_CUSHION = 0.01


def _times(left: Array, A: Array) -> Array:
    """left·Aᵀ."""
    return packing.unpack(dense_products.product(left.reshape(-1, A.shape[1]), A)).reshape(
        *left.shape[:-1], -1
    )


def _inverse_row_gram(Z: Array) -> Array:
    """(I + ZZᵀ)⁻¹, in Z's type."""
    gram = Z @ Z.T
    gram.flat[:: len(gram) + 1] += max(1, np.finfo(Z.dtype).eps * gram.trace())  # No less than its rounding.
    return cholesky_inverse(gram)


class AdmmSteps(Stepper):
    def __init__(self, sub: Subproblem, careful: bool) -> None:
        self.sub, self.penalty, self.weights = sub, sub.penalty, np.zeros(1)

    def _prepare(self, theta: Array, lam: float, weights: Array) -> None:
        """Chooses W and ρ to suit this solution, and makes the inverse."""
        block, penalty = self.sub.block, self.penalty
        if not self.sub.loss.family.quadratic:
            weights = weights + _CUSHION * weights.mean()
        sizes, total = penalty.sizes(theta), weights.sum()
        self.rho = np.full(len(sizes), total, float)
        if sizes.any():
            curvature = lam * penalty.l1**2 / penalty.metric / (sizes + _PADDING * sizes[sizes > 0].mean())
            curvature[penalty.free] = curvature[~penalty.free].min()
            self.rho = np.clip(_RHO * curvature, 1e-4 * total, total)
        self.weights, self.root = weights, np.sqrt(penalty.metric * self.rho)
        self.Z = block.rows(np.arange(block.shape[0]))
        self.Z *= np.sqrt(weights[:, None])
        self.Z /= self.root.astype(block.dtype)
        self.inverse = _inverse_row_gram(self.Z)

    def step(self, lanes: Array, theta: Array, gradient: Array, reduction: Array) -> Array:
        sub, middle = self.sub, len(lanes) // 2
        runs = threads.slices(len(lanes), 8 if theta.shape[1] > 1 else 16)
        curvatures = [sub.curvature(theta[run]) for run in runs]
        weights = np.max([curvature.diagonal.max((0, 1)) for curvature in curvatures], 0)
        if (weights > _OUTGROWN * self.weights).any():
            self._prepare(theta[middle], sub.lams[lanes[middle]], weights)
            # Later steps go on from where v stands: θ's gradient would throw it far along stiff directions.
            self.v = np.zeros((len(sub.lams), *theta.shape[1:]), self.Z.dtype)
            self.v[lanes] = theta * self.root + gradient / self.root
        starts, descents = (
            (theta * self.root).astype(self.Z.dtype),
            (gradient / self.root).astype(self.Z.dtype),
        )
        reduction = sub.attainable(reduction)

        def part(pair: tuple[slice, Curvature]) -> Array:
            run, curvature = pair
            return self._iterate(lanes[run], starts[run], descents[run], curvature, reduction[run])

        solved = np.concatenate(threads.each(part, list(zip(runs, curvatures, strict=True))))
        return sub.onto_bounds(solved)

    def _iterate(
        self, lanes: Array, start: Array, descent: Array, curvature: Curvature, reduction: Array
    ) -> Array:
        """Returns θ. `start` and `descent` are θ and minus the gradient, in the scaled units."""
        (n, m), allowed = self.Z.shape, self.sub.allowed
        steps, root = self.sub.lams[lanes, None, None] / self.rho, self.root.astype(start.dtype)
        state, moves = np.zeros((2, *start.shape[:2], m + n), start.dtype)  # v, then e.
        state[..., :m] = self.v[lanes]
        anderson, enough, roots = Anderson(state), None, np.sqrt(self.weights)
        for _ in range(_MOST_ITERATIONS):
            threads.checkpoint()
            v, e = state[..., :m], state[..., m:]
            theta = self.penalty.prox(v / root, steps)
            theta = theta if allowed is None else theta * allowed
            z = theta * root
            move = z - v + descent
            s = _times(_times(move + z - start, self.Z) + e, self.inverse)
            move -= _times(s, self.Z.T)
            moves[..., :m] = move
            v += _OVERSHOOT * move
            if not self.sub.loss.family.quadratic:
                moves[..., m:] = curvature.times((s - e) / roots) / roots - s
                e += moves[..., m:]
            state, moved = anderson.mix(state, moves)
            enough = moved * reduction if enough is None else enough
            if (moved <= enough).all():
                break
        self.v[lanes] = state[..., :m]
        return theta
