"""The Bayesian lasso: draws from exp(−N·J(θ)/φ), whose prior is Laplace with rate N·lam·l1_j/φ.

A Laplace prior is a mixture of normals (Park and Casella). Each sweep draws every prior precision
given θ, which is inverse Gaussian, and then all of θ at once given those. For least squares that
is normal, and φ given θ is inverse gamma. For other families the normal is that of the loss's
quadratic expansion at the mode, and an elliptical slice step corrects it exactly.
"""

import numpy as np

from shrinkage import threads
from shrinkage.analysis.bayes.mode import Mode
from shrinkage.analysis.bayes.normal import Normal
from shrinkage.analysis.bayes.single_moves import SingleMoves
from shrinkage.arrays import Array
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


class Sampler:
    def __init__(self, mode: Mode, noise: float | None) -> None:
        """`noise` is φ, or None to draw it."""
        self.mode, self.noise, self.local = mode, noise, mode.information
        local, training = self.local, mode.training
        self.centre = mode.theta[local.chosen]
        self.loss, self.gradient = mode.at_mode
        self.rates = mode.lam * training.scaling.penalty.l1[local.columns[local.penalised]]
        self.free_gram = np.linalg.pinv(local.free_root)
        self.exact = training.data.family.quadratic
        if not self.exact:
            self.block = training.problem.design.take(np.arange(mode.theta.shape[1]), np.float64)
        self.moves: SingleMoves | None = None
        informative = mode.count * self.loss / np.log(2)
        if training.data.family.has_classes and informative < _FEW_ROWS * len(self.centre):
            self._check(0, _MOVE_COST * len(self.centre) * len(training.sample.rows))
            self.moves = SingleMoves(mode)

    def _check(self, draws: int, sweep: float) -> None:
        size = len(self.centre)
        if (draws + CHAINS * _LEAST_WARM_UP) * sweep > _MOST_WORK or draws * size > _MOST_KEPT:
            raise TooLarge(
                f"Sampling {size:,} coefficients on {len(self.mode.training.sample.rows):,} rows would take "
                "too long or too much memory. Ask for fewer draws, use fewer features, or use ridge, whose "
                "posterior needs no sampling."
            )

    def run(self, draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """(chains, draws in each, coefficients), and φ for each draw."""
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
        """a and b, linear in the step, with a·b = stepᵀ·H·step."""
        local, penalised = self.local, step[self.local.penalised]
        free, product = (
            self.free_gram @ (step[local.free] + local.regression @ penalised),
            local.matrix @ penalised,
        )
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
            sizes = np.abs(theta[penalised])
            if self.noise is None:
                objective = max(self._expansion(theta - self.centre), 0) + rates @ sizes
                noise = max(count * objective / rng.standard_gamma(count / 2 + len(penalised)), 1e-300)
            precision = _inverse_gaussian(sizes / rates, rates**2 * (count / noise), rng)
            normal, pull = Normal(self.local, precision), self.gradient.copy()
            pull[penalised] -= precision * self.centre[penalised]
            mean, draw = self.centre + normal.solve(pull), np.sqrt(noise / count) * normal.draw(rng)
            theta = mean + draw if self.exact else self._slice(theta, mean, draw, rng)
            theta = self.moves(theta, rng) if self.moves else theta
            if sweep >= 0:
                thetas[sweep], noises[sweep] = theta, noise
        return thetas, noises

    def _slice(self, theta: Array, mean: Array, draw: Array, rng: np.random.Generator) -> Array:
        """A point of the ellipse through θ and the draw (Murray, Adams and MacKay)."""
        axes, loss = np.array([mean, theta - mean, draw]), self.mode.training.problem.loss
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
    """By Michael, Schucany and Haas, in a form that keeps its digits as the mean grows without bound."""
    half = rng.standard_normal(len(shape)) ** 2 / (2 * shape)
    large = inverse_mean + half + np.sqrt(half * (half + 2 * inverse_mean))
    first = rng.random(len(shape)) * (large + inverse_mean) <= large
    return np.where(first, 1 / large, large / np.maximum(inverse_mean**2, 1e-300))
