"""Newton steps for a pure L2 penalty, by conjugate gradients on (ZᵀVZ + lam·l2)·δ = g − lam·l2·θ.

The preconditioner is the Hessian at one `lam` where that is affordable, and else its mean diagonal.
"""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.families import Curvature
from shrinkage.solvers.cholesky import cholesky_inverse
from shrinkage.solvers.policy import preconditioner_pays
from shrinkage.solvers.steps import Stepper, Subproblem, total_curvature

_MOST_ITERATIONS = 500
# Away from least squares the model is itself off by about this share, so no step aims lower.
_MODEL_ERROR = 0.03
# And by this share where the error has to fall below the second.
_FAR_MODEL_ERROR, _FAR = 0.15, 0.01


def _inner(a: Array, b: Array) -> Array:
    return np.vecdot(a.reshape(len(a), -1), b.reshape(len(a), -1))[:, None, None]


class ConjugateSteps(Stepper):
    def __init__(self, sub: Subproblem, careful: bool) -> None:
        self.sub, self.steps = sub, 0
        self.factored = preconditioner_pays(sub, careful)

    def _invert(self, curvature: Curvature, lam: float) -> None:
        sub, m = self.sub, self.sub.block.shape[1]
        rows, counts = sub.hessian_rows(curvature, m)

        def inverse(diagonal: Array) -> Array:
            H = sub.block.gram(diagonal[rows] * counts, rows)
            damping = 100 * np.finfo(sub.block.dtype).eps * H.diagonal()
            H.flat[:: len(H) + 1] += lam * sub.penalty.l2 + damping + (H.diagonal() == 0)
            return cholesky_inverse(H)

        outputs = list(curvature.diagonal[0])
        self.inverses = np.array(threads.each(inverse, outputs, len(outputs) * m * m * (len(rows) + m)))

    def step(self, lanes: Array, theta: Array, gradient: Array, reduction: Array) -> Array:
        sub, block, lams = self.sub, self.sub.block, self.sub.lams[lanes]
        curvature, middle = sub.curvature(theta), len(lanes) // 2
        if self.factored and self.steps % 4 == 0:
            self._invert(curvature.of(middle), lams[middle])
        self.steps += 1
        ridge = lams[:, None, None] * sub.penalty.l2
        residual = (gradient - ridge * theta).astype(block.dtype)
        ridge = ridge.astype(block.dtype)
        scale = None if self.factored else 1 / (total_curvature(curvature)[..., None] + ridge)

        def precondition(r: Array) -> Array:
            if scale is None:
                z = (r.transpose(1, 0, 2) @ self.inverses).transpose(1, 0, 2).astype(block.dtype, order="C")
            else:
                z = r * scale
            # The classes' coefficients sum to zero at the optimum, and the loss cannot see their sum.
            return z if curvature.shares is None else z - z.mean(1, keepdims=True)

        step, direction = np.zeros_like(residual), precondition(residual)
        size = _inner(residual, direction)
        floor = (
            1e-4 if sub.loss.family.quadratic else np.where(reduction < _FAR, _FAR_MODEL_ERROR, _MODEL_ERROR)
        )
        enough = size * np.maximum(reduction, floor)[:, None, None] ** 2
        for _ in range(_MOST_ITERATIONS):
            product = sub.hessian_times(curvature, direction) + ridge * direction
            curved = _inner(direction, product)
            length = size / np.where(curved > 0, curved, np.inf)
            step += length * direction
            product *= length
            residual -= product
            z = precondition(residual)
            size, before = _inner(residual, z), size
            if (size <= enough).all():
                break
            direction *= size / np.where(before > 0, before, np.inf)
            direction += z
        out = theta + step
        return out if curvature.shares is None else out - out.mean(1, keepdims=True)
