"""How far the path moves when the data are perturbed, and how well conditioned it is.

Over refits b, the coefficients move by √mean‖sd·(θ_b − θ)‖², and the predictions by the root mean
square of their change on the original rows. The condition number is (d_max + lam)/(d_min + lam), for
the spectrum d of the Hessian of the coefficients in use, in the penalty's metric; the lasso adds no lam.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.dense import DenseMatrix
from shrinkage.design.rules import ColumnRules
from shrinkage.errors import InputError
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import Segment, join
from shrinkage.selection.information import TooLarge, active_set, information
from shrinkage.selection.predictions import linear_predictor

Perturbation = Callable[[InMemorySolver, np.random.Generator], InMemorySolver]

# This many rows give a root mean square to about 2%.
_PROBES = 2000
# Noise makes a dense copy of X, of 800 MB at most.
_MOST_ENTRIES = 1e8
# Beyond this many coefficients, a decomposition for each `lam` would cost more than all the refits.
_MOST_CONDITIONED = 1000


def resampled(strata: Array | None) -> Perturbation:
    """The bootstrap, within each class. A row of weight w stands for w rows."""

    def perturb(whole: InMemorySolver, rng: np.random.Generator) -> InMemorySolver:
        data = whole.data
        counts, rows = np.zeros(len(data.weights)), data.everything.rows
        weights = data.weights * max(1.0, len(rows) / data.weights.sum())
        for own in [rows] if strata is None else [rows[strata[rows] == k] for k in np.unique(strata[rows])]:
            total = weights[own].sum()
            draws = int(np.clip(np.round(total), 1, 1e15))
            counts[own] = rng.multinomial(draws, weights[own] / total) * (total / draws)
        sample = data.weighted(counts)
        return InMemorySolver(data.learnt_on(sample), lambda: sample, whole.route)

    return perturb


def jittered(size: float) -> Perturbation:
    """Normal noise on every feature, of `size` times its standard deviation."""

    def perturb(whole: InMemorySolver, rng: np.random.Generator) -> InMemorySolver:
        n, p = whole.matrix.shape
        if n * p > _MOST_ENTRIES:
            raise InputError(
                f"Noise on {n:,} × {p:,} features needs too large a dense copy. Use perturb='rows'."
            )
        raw = whole.matrix.design(np.arange(n), np.append(np.zeros(p), -1), np.ones(p + 1))
        X = raw.rows_in(slice(0, n))[:, :p] + size * whole.scaling.sd * rng.standard_normal((n, p))
        data = replace(whole.data, matrix=DenseMatrix(X), rules=ColumnRules(scales=whole.data.rules.scales))
        return InMemorySolver(data, lambda: data.everything, whole.route)

    return perturb


@dataclass(frozen=True)
class Movement:
    """Each has one entry for each `lam`."""

    coefficients: Array
    size: Array
    predictions: Array
    support: Array
    condition: Array
    gaps: Array


def measure(
    whole: InMemorySolver,
    lams: Array,
    tol: float,
    perturb: Perturbation,
    repeats: int,
    rng: np.random.Generator,
) -> Movement:
    data = whole.data
    rows = data.everything.rows
    probes = np.sort(rng.choice(rows, _PROBES, replace=False)) if len(rows) > _PROBES else rows
    shares, sd = data.weights[probes] / data.weights[probes].sum(), np.append(whole.scaling.sd, 0)

    def solve(training: InMemorySolver) -> tuple[Segment, Segment, Array]:
        """The path, the same in standard deviations of the original columns, and its predictions."""
        path, scaling = join(training.solve(lams, tol)), training.scaling
        # Columns that a refit learnt for itself are its own; noisy ones are not the original rows.
        matrix = training.matrix if training.sample is not training.data.everything else whole.matrix
        eta = linear_predictor(training, matrix, probes, path.columns, path.theta)
        unit = (sd * scaling.scale * scaling.y_scale)[path.columns]
        return path, replace(path, theta=path.theta * unit), data.family.mean(eta)

    path, base, expected = solve(whole)

    def moved(own: np.random.Generator) -> Array:
        _, other, predictions = solve(perturb(whole, own))
        columns = np.union1d(base.columns, other.columns)
        before, after = base.on(columns), other.on(columns)
        was, now = before.any(1), after.any(1)
        changed = (was ^ now).sum(1) / np.maximum((was | now).sum(1), 1)
        squares = np.square(after - before).sum((1, 2)), (np.square(predictions - expected) @ shares).mean(1)
        return np.array([*squares, changed, other.gaps])

    results = np.array(threads.each(moved, rng.spawn(repeats), 200.0 * data.matrix.entries))
    coefficients, predictions, support, _ = results.mean(0)
    return Movement(
        coefficients=np.sqrt(coefficients),
        size=np.sqrt(np.square(base.theta).sum((1, 2))),
        predictions=np.sqrt(predictions),
        support=support,
        condition=_condition_numbers(whole, path),
        gaps=np.maximum(results[:, 3].max(0), path.gaps),
    )


def _condition_numbers(training: InMemorySolver, path: Segment) -> Array:
    penalty, quadratic = training.scaling.penalty, training.data.family.quadratic
    metric, curved = (penalty.l1**2, False) if penalty.l1_ratio == 1 else (penalty.l2, True)
    numbers, last, spectrum = np.full(len(path.lams), np.nan), np.zeros(0), np.zeros(0)
    for i, (lam, theta) in enumerate(zip(path.lams, path.theta, strict=True)):
        chosen = active_set(training, path.columns, theta, lam)
        if not (quadratic and np.array_equal(chosen, last)):
            side = min(chosen.sum(), len(training.sample.rows) * len(theta))
            if side > _MOST_CONDITIONED and not (quadratic and penalty.l1_ratio == 0):
                continue
            try:
                spectrum = information(training, path.columns, theta, chosen, penalty.free).spectrum(metric)
            except TooLarge:
                continue
            last = chosen
        with np.errstate(divide="ignore", invalid="ignore"):
            numbers[i] = (
                (spectrum[-1] + curved * lam) / (spectrum[0] + curved * lam) if len(spectrum) else 1.0
            )
    return numbers
