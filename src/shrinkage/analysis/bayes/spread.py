"""The posterior's spread in the user's units, from a formula or from draws.

Under a Gaussian prior θ has covariance (φ/N)·(H + lam·D)⁻¹. With the noise unknown it follows
Student's t with ν = N − free degrees of freedom, and φ = 2N·J/ν: at lam = 0, the classical result.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri, stdtrit

from shrinkage import threads
from shrinkage.analysis.bayes.mode import Mode
from shrinkage.analysis.bayes.normal import Normal
from shrinkage.arrays import Array, DenseOrSparse, to_dense
from shrinkage.errors import InputError

# Entries of the new rows, or of their draws, that are dense at once.
_TILE = 1 << 21
# This many draws place a 2.5% tail to within a quarter of a percent.
_CLASS_DRAWS = 4000


class Spread(ABC):
    """A posterior's summaries, as tables of (outputs, 1 + features) with the intercept first.

    It keeps none of the training rows.
    """

    mean: Array
    sd: Array
    # φ for each output, in the solvers' units.
    noises: Array
    # For least squares: one number, or one for each of several targets.
    noise_sd: Any

    def __init__(self, mode: Mode) -> None:
        data = mode.solver.data
        self.scaling, self.chosen, self.family = mode.solver.scaling, mode.information.chosen, data.family
        self.kept = np.arange(data.n_features) if data.kept is None else data.kept
        self.width = 1 + data.n_features
        # Only differences between the classes' intercepts mean anything, so their mean is taken out.
        self.common = np.full(len(data.y), data.family.coupled / len(data.y))

    @abstractmethod
    def bounds(self, tail: float) -> Array:
        """The two tables of quantiles that leave `tail` outside on each side."""

    @abstractmethod
    def predictive(self, X: DenseOrSparse, offset: Array, tail: float, noise: bool) -> Array:
        """The same quantiles of the expected y, or with `noise` of a new one, as (2, rows, outputs)."""

    def table(self, coefs: Array, intercepts: Array) -> Array:
        table = np.zeros((*intercepts.shape, self.width))
        table[..., 0], table[..., 1 + self.kept] = intercepts, coefs
        return table

    def in_user_units(self, thetas: Array) -> Array:
        """Converts θ, whose last axis has the coefficients that count, to tables."""
        full = np.zeros((*thetas.shape[:-1], *self.chosen.shape))
        full[..., self.chosen] = thetas
        coefs, intercepts = self.scaling.to_user(np.arange(full.shape[-1]), full)
        return self.table(coefs, intercepts - (intercepts @ self.common)[..., None])


class ClosedForm(Spread):
    """A normal or Student's t posterior. `scale` is `sd` without the widening of Student's t."""

    def __init__(self, mode: Mode, noise: float | None) -> None:
        super().__init__(mode)
        self.local, scaling, self.freedom = mode.information, self.scaling, np.inf
        local = self.local
        if noise is not None:
            noises = np.full(len(mode.theta), noise)
        else:
            self.freedom = mode.count - local.free_rank / len(mode.theta)
            if self.freedom <= 0:
                raise InputError(
                    f"{local.free_rank:,} unpenalised coefficients leave none of {mode.count:g} rows to "
                    "measure the noise. Use a lam above 0, or give noise_sd."
                )
            noises = 2 * mode.count * mode.objectives() / self.freedom
        self.normal = Normal(local, mode.lam * scaling.penalty.l2[local.columns[local.penalised]])
        self.unit = noises / mode.count * scaling.y_scale**2
        self.noises = noises
        self.noise_sd = (np.sqrt(noises) * scaling.y_scale).squeeze()[()] if self.family.quadratic else None
        self.mean = self.in_user_units(mode.theta[self.chosen])
        variance = np.zeros(self.chosen.shape)
        variance[self.chosen] = self.normal.diagonal()
        self.scale = self.table(
            (np.sqrt(self.unit[:, None] * variance) * scaling.scale)[:, :-1],
            np.sqrt(self._variance(np.zeros((1, self.width - 1)), self.common)[0]),
        )
        widening = np.sqrt(1 + 2 / (self.freedom - 2)) if self.freedom > 2 else np.inf
        self.sd = self.scale * np.where(self.scale > 0, widening, 1)

    def _quantile(self, tail: float) -> Array:
        low = ndtri(tail) if self.freedom == np.inf else stdtrit(self.freedom, tail)
        return np.array([low, -low])[:, None, None]

    def _variance(self, X: DenseOrSparse, minus: Array | None = None) -> Array:
        """The variance of each row's η, as (rows, outputs), after subtracting the `minus` mix of outputs."""
        outputs, columns = np.nonzero(self.chosen)
        variance = np.empty((X.shape[0], len(self.chosen)))
        X = sp.csr_array(X) if sp.issparse(X) else X
        for run in threads.slices(X.shape[0], _TILE // max(len(columns), 1)):
            rows = to_dense(X[run][:, self.kept])
            Z = (np.column_stack([rows, np.zeros(len(rows))]) - self.scaling.centre) * self.scaling.scale
            for k in range(len(self.chosen)):
                variance[run, k] = self.normal.variance(
                    Z[:, columns] * ((outputs == k) - (0.0 if minus is None else minus[outputs]))
                )
        return self.unit * variance

    def bounds(self, tail: float) -> Array:
        return self.mean + self._quantile(tail) * self.scale

    def predictive(self, X: DenseOrSparse, offset: Array, tail: float, noise: bool) -> Array:
        eta = X @ self.mean[:, 1:].T + self.mean[:, 0] + offset
        if self.family.coupled:
            return self._class_bounds(X, eta, tail)
        variance = self._variance(X) + (self.noise_sd**2 if noise and self.family.quadratic else 0.0)
        return self.family.mean(eta + self._quantile(tail) * np.sqrt(variance))

    def _class_bounds(self, X: DenseOrSparse, eta: Array, tail: float) -> Array:
        """Quantiles of the classes' probabilities, from fixed draws of each row's η."""
        classes, bounds = eta.shape[1], np.empty((2, *eta.shape))
        apart = np.stack([self._variance(X, one) for one in np.eye(classes)], 1)
        centring = np.eye(classes) - 1 / classes
        values, vectors = np.linalg.eigh(-centring @ np.nan_to_num(apart) @ centring / 2)
        roots = vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.transpose(0, 2, 1)
        draws = np.random.default_rng(0).standard_normal((classes, _CLASS_DRAWS))
        for run in threads.slices(len(eta), _TILE // draws.size):
            shares = self.family.mean(eta[run, :, None] + roots[run] @ draws)
            bounds[:, run] = np.quantile(shares, [tail, 1 - tail], axis=2)
        return np.where(np.isnan(apart).any((1, 2))[:, None], np.nan, bounds)


class Sampled(Spread):
    """A posterior known by its draws. `draws` has a table for each."""

    def __init__(self, mode: Mode, thetas: Array, noises: Array, rng: np.random.Generator) -> None:
        super().__init__(mode)
        self.draws = self.in_user_units(thetas.reshape(-1, thetas.shape[-1]))
        self.mean, self.sd = self.draws.mean(0), self.draws.std(0, ddof=1)
        self.noises = np.full(len(self.chosen), np.sqrt(noises).mean() ** 2)
        sds = np.sqrt(noises.ravel()) * (self.scaling.y_scale if self.family.quadratic else 0.0)
        self.noise_sd = float(sds.mean()) if self.family.quadratic else None
        # Drawn once, so that a row's interval does not depend on the rows beside it.
        self.errors = sds * ndtri((rng.permutation(len(sds)) + 0.5) / len(sds))

    def bounds(self, tail: float) -> Array:
        return np.quantile(self.draws, [tail, 1 - tail], axis=0)

    def predictive(self, X: DenseOrSparse, offset: Array, tail: float, noise: bool) -> Array:
        count, outputs, _ = self.draws.shape
        flat = np.ascontiguousarray(self.draws.transpose(2, 1, 0)).reshape(self.width, -1)
        bounds, X = np.empty((2, X.shape[0], outputs)), sp.csr_array(X) if sp.issparse(X) else X
        for run in threads.slices(X.shape[0], _TILE // flat.shape[1]):
            eta = (X[run] @ flat[1:] + flat[0] + offset[run]).reshape(-1, outputs, count)
            bounds[:, run] = np.quantile(
                self.family.mean(eta + noise * self.errors), [tail, 1 - tail], axis=2
            )
        return bounds
