"""The Bayesian lasso: draws from exp(−N·J(θ)/φ), whose prior is Laplace with rate N·lam·l1_j/φ.

A Laplace prior is a mixture of normals (Park and Casella). Each sweep draws every prior precision
given θ, which is inverse Gaussian, and then all of θ at once given those. For least squares that
is normal, and φ given θ is inverse gamma. For other families the normal is that of the loss's
quadratic expansion at the mode, and an elliptical slice step corrects it exactly.

The group lasso's prior is the same mixture, with one precision for each group (Kyung and others).
"""

import numpy as np

from shrinkage import threads
from shrinkage.analysis.bayes.mode import Mode
from shrinkage.analysis.bayes.normal import Normal
from shrinkage.arrays import Array
from shrinkage.families.classes import Binomial, Multinomial
from shrinkage.kernels.metropolis import logistic_moves
from shrinkage.penalties import GroupPenalty
from shrinkage.selection.information import TooLarge

CHAINS = 4
# Chains start apart and are near the posterior within some tens of sweeps.
_LEAST_WARM_UP = 100
# About two minutes of factoring, and 800 MB of draws.
_MOST_WORK, _MOST_KEPT = 3e12, 1e8
# With less information than this for each coefficient, in rows of even odds, the joint step mixed slowly.
_FEW_ROWS = 10
# What a row's loss costs a single move, in floating-point operations.
_MOVE_COST = 400
# The best scale of a random walk in one dimension is 2.4 standard deviations, and the curvature at
# the mode understates those by up to a few times.
_STEPS = 1.5, 5.0


class Sampler:
    """The Gibbs sampler around one mode."""

    def __init__(self, mode: Mode, noise: float | None) -> None:
        """`noise` is φ, or None to draw it."""
        self.mode, self.noise, self.local = mode, noise, mode.information
        local, solver = self.local, mode.solver
        self.centre = mode.theta[local.chosen]
        self.loss, self.gradient = mode.at_mode
        penalty, columns = solver.scaling.penalty, local.columns[local.penalised]
        self.rates = mode.lam * penalty.l1[columns]
        labels = penalty.labels[columns] if isinstance(penalty, GroupPenalty) else np.arange(len(columns))
        self.groups = np.unique(labels, return_inverse=True)[1]
        self.free_gram = np.linalg.pinv(local.free_root)
        self.exact = solver.data.family.quadratic
        if not self.exact:
            self.block = solver.problem.design.take(np.arange(mode.theta.shape[1]), np.float64)
        self.moves: SingleMoves | None = None
        informative = mode.count * self.loss / np.log(2)
        logistic = isinstance(solver.data.family, Binomial | Multinomial)
        if logistic and not isinstance(penalty, GroupPenalty) and informative < _FEW_ROWS * len(self.centre):
            self._check(0, _MOVE_COST * len(self.centre) * len(solver.sample.rows))
            self.moves = SingleMoves(mode)

    def _check(self, draws: int, sweep: float) -> None:
        size = len(self.centre)
        if (draws + CHAINS * _LEAST_WARM_UP) * sweep > _MOST_WORK or draws * size > _MOST_KEPT:
            raise TooLarge(
                f"Sampling {size:,} coefficients on {len(self.mode.solver.sample.rows):,} rows would take "
                "too long or too much memory. Ask for fewer draws, use fewer features, or use ridge, whose "
                "posterior needs no sampling."
            )

    def run(self, draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Returns θ as (chains, draws in each, coefficients), and φ for each draw."""
        length, side, size = -(-draws // CHAINS), len(self.local.matrix), len(self.centre)
        warm_up = max(_LEAST_WARM_UP, length // 4)
        sweep = side * side * (size if self.local.wide else size / 3)
        sweep += _MOVE_COST * size * self.moves.columns.shape[1] if self.moves else 0
        self._check(draws, sweep)
        # Small sweeps hold the GIL, so threads would only get in each other's way.
        chains = threads.each(lambda own: self._chain(warm_up, length, own), rng.spawn(CHAINS), 10 * sweep)
        thetas, noises = zip(*chains, strict=True)
        return np.array(thetas), np.array(noises)

    def _whiten(self, step: Array) -> tuple[Array, Array]:
        """Returns a and b, linear in the step, with a·b = stepᵀ·H·step."""
        local, penalised = self.local, step[self.local.penalised]
        free = self.free_gram @ (step[local.free] + local.regression @ penalised)
        product = local.matrix @ penalised
        return np.concatenate([free, product]), np.concatenate([free, product if local.wide else penalised])

    def _expansion(self, step: Array) -> float:
        """The loss's quadratic expansion at a step from the mode."""
        a, b = self._whiten(step)
        return float(self.loss - self.gradient @ step + a @ b / 2)

    def _chain(self, warm_up: int, length: int, rng: np.random.Generator) -> tuple[Array, Array]:
        penalised, rates, count = self.local.penalised, self.rates, self.mode.count
        noise = self.noise or max(2 * self.mode.objective, 1e-300)
        start = Normal(self.local, rates**2 * count / (2 * noise))
        theta = self.centre + np.sqrt(noise / count) * start.draw(rng)
        thetas, noises = np.empty((length, len(theta))), np.empty(length)
        for sweep in range(-warm_up, length):
            threads.checkpoint()
            norms = np.sqrt(np.bincount(self.groups, np.square(rates * theta[penalised])))
            if self.noise is None:
                objective = max(self._expansion(theta - self.centre), 0) + norms.sum()
                noise = max(count * objective / rng.standard_gamma(count / 2 + len(penalised)), 1e-300)
            precision = (
                rates**2 * _inverse_gaussian(norms, np.full(len(norms), count / noise), rng)[self.groups]
            )
            normal, slope = Normal(self.local, precision), self.gradient.copy()
            slope[penalised] -= precision * self.centre[penalised]
            mean, draw = self.centre + normal.solve(slope), np.sqrt(noise / count) * normal.draw(rng)
            theta = mean + draw if self.exact else self._slice(theta, mean, draw, rng)
            theta = self.moves(theta, rng) if self.moves else theta
            if sweep >= 0:
                thetas[sweep], noises[sweep] = theta, noise
        return thetas, noises

    def _slice(self, theta: Array, mean: Array, draw: Array, rng: np.random.Generator) -> Array:
        """Draws a point of the ellipse through θ and the draw (Murray, Adams and MacKay)."""
        axes, loss = np.array([mean, theta - mean, draw]), self.mode.solver.problem.loss
        full = np.zeros((3, *self.mode.theta.shape))
        full[:, self.local.chosen] = axes
        etas = np.array(self.block.dot(full)).reshape(3, -1)

        def excess(angle: float) -> tuple[float, Array]:
            mix = np.array([1, np.cos(angle), np.sin(angle)])
            eta, point = (mix @ etas).reshape(1, len(loss.y), -1), mix @ axes
            return loss.evaluate(eta, False).value[0] - self._expansion(point - self.centre), point

        ceiling = excess(0.0)[0] + rng.standard_exponential() / self.mode.count
        angle = rng.uniform(0, 2 * np.pi)
        low, high = angle - 2 * np.pi, angle
        while high - low > 1e-12:
            value, point = excess(angle)
            if value <= ceiling:
                return point
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = rng.uniform(low, high)
        return theta


def _inverse_gaussian(inverse_mean: Array, shape: Array, rng: np.random.Generator) -> Array:
    """Draws by Michael, Schucany and Haas's method, in a form that keeps its digits for a huge mean."""
    half = rng.standard_normal(len(shape)) ** 2 / (2 * shape)
    large = inverse_mean + half + np.sqrt(half * (half + 2 * inverse_mean))
    first = rng.random(len(shape)) * (large + inverse_mean) <= large
    return np.where(first, 1 / large, large / np.maximum(inverse_mean**2, 1e-300))


class SingleMoves:
    """Metropolis moves of one coefficient at a time, for a logistic lasso that has few rows for each.

    There the posterior is far from its normal approximation, so the joint step is short. Given the
    other classes, class k is a binary model of η_k − log Σ_{j≠k} e^η_j.
    """

    def __init__(self, mode: Mode) -> None:
        problem, self.chosen = mode.solver.problem, mode.information.chosen
        used, self.loss = self.chosen[0], problem.loss
        self.columns = np.ascontiguousarray(problem.design.rows_in(slice(0, problem.design.shape[0])).T[used])
        self.rates = mode.count * mode.lam * problem.penalty.l1[used]
        self.weights = mode.count * self.loss.weights
        eta = (mode.theta[:, used] @ self.columns)[None]
        curvature = mode.count * self.loss.evaluate(eta).curvature.diagonal[0] @ self.columns.T**2
        self.widths = 1 / np.sqrt(curvature + self.rates**2 / 2)

    def __call__(self, flat: Array, rng: np.random.Generator) -> Array:
        theta = flat.reshape(self.widths.shape).copy()
        eta = theta @ self.columns + (0 if self.loss.offset is None else self.loss.offset)
        steps = self.widths * rng.uniform(*_STEPS, theta.shape) * rng.standard_normal(theta.shape)
        slack = rng.standard_exponential(theta.shape)
        for k, y in enumerate(self.loss.y):
            others = np.logaddexp.reduce(np.delete(eta, k, 0)) if len(eta) > 1 else 0
            eta[k] -= others
            logistic_moves(self.columns, y, self.weights, eta[k], theta[k], self.rates, steps[k], slack[k])
            eta[k] += others
        if len(theta) > 1:  # Nothing holds what free coefficients have in common, so it is kept at zero.
            theta -= theta.mean(0) * (self.rates == 0)
        return theta.ravel()
