"""`robustness`: how far the path moves when the data are perturbed, and how well conditioned it is.

Over refits b, the coefficients move by √mean‖sd·(θ_b − θ)‖², and the predictions by the root mean
square of their change on the original rows. The condition number is (d_max + lam)/(d_min + lam), for
the spectrum d of the Hessian of the coefficients in use, in the penalty's metric; the lasso adds no lam.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.analysis.refit import solver_on
from shrinkage.analysis.settings import chooses_beyond_lam, linear_spec_of, with_choices_made
from shrinkage.api.fitting import fit_model
from shrinkage.api.memory_engine import InMemoryEngine, prepare
from shrinkage.arrays import Array
from shrinkage.checks import is_number, is_whole, one_of
from shrinkage.design.dense import DenseMatrix
from shrinkage.design.rules import ColumnRules
from shrinkage.errors import ConvergenceWarning, InputError
from shrinkage.families import Target
from shrinkage.jsonable import jsonable
from shrinkage.path.grid import DEEP, LENGTH, SHALLOW, automatic_grid
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import Segment, join
from shrinkage.problem.data import Data
from shrinkage.selection.dealing import strata_of
from shrinkage.selection.information import TooLarge, active_set, distinct_outputs, information
from shrinkage.selection.predictions import linear_predictor
from shrinkage.targets.observations import Observations

Perturbation = Callable[[InMemorySolver, np.random.Generator], InMemorySolver]

# This many rows give a root mean square to about 2%.
_MOST_COMPARED = 2000
# Noise makes a dense copy of X, of 800 MB at most.
_MOST_ENTRIES = 1e8
# Beyond this many coefficients, a decomposition for each `lam` would cost more than all the refits.
_MOST_CONDITIONED = 1000
# Every fourth value of the usual grid: the curves are smooth, and each value costs all the refits.
_STRIDE = 4
_LINES_SHOWN = 9
# A class that is in a single group is in 63% of resamples, so this many find one with several such.
_MOST_REDRAWS = 1000


@dataclass(frozen=True, repr=False, eq=False)
class Robustness:
    """How far refits on perturbed data move. Each array has one entry for each of `lams`.

    Attributes:
        lams: The values, largest first.
        index: The position of the model's own `lam`.
        coef_shift: The root mean square distance of a refit's standardised coefficients from the fit's.
        coef_norm: The length of the fit's standardised coefficients, to compare that with.
        prediction_shift: The root mean square change in a prediction: in y, in a probability, or for the
            Cox family in the log of the relative hazard.
        support_shift: Of the features that the fit or a refit uses, the mean share that only one does.
        condition: The condition number of the penalised Hessian of the features in use; NaN where
            they are too many to decompose.
    """

    perturb: str
    repeats: int
    lams: Array
    index: int
    coef_shift: Array
    coef_norm: Array
    prediction_shift: Array
    support_shift: Array
    condition: Array

    @property
    def lam(self) -> float:
        """The model's own `lam`."""
        return float(self.lams[self.index])

    def to_dict(self) -> dict[str, Any]:
        """The result in types that JSON can hold, with None for what is not finite."""
        return jsonable({"lam": self.lam} | vars(self))

    def __repr__(self) -> str:
        how = "resampled rows" if self.perturb == "rows" else "noisy features"
        columns = {
            "lam": self.lams,
            "coef norm": self.coef_norm,
            "coef shift": self.coef_shift,
            "prediction shift": self.prediction_shift,
            "condition": self.condition,
        }
        widths = {name: max(len(name) + 3, 9) for name in columns}
        lines = [
            f"Over {self.repeats} refits on {how}, at lam={self.lam:.3g} (*) the standardised coefficients "
            f"move by {self.coef_shift[self.index]:.3g} and the predictions by "
            f"{self.prediction_shift[self.index]:.3g}.",
            "",
            " " + "".join(name.rjust(widths[name]) for name in columns),
        ]
        for i in sorted({self.index, *np.linspace(0, len(self.lams) - 1, _LINES_SHOWN).astype(int)}):
            cells = (f"{values[i]:>{widths[name]}.3g}" for name, values in columns.items())
            lines.append(("*" if i == self.index else " ") + "".join(cells))
        return "\n".join(lines)


def robustness(
    model: Any,
    X: Any,
    y: Any,
    *,
    perturb: str = "rows",
    noise: float = 0.1,
    repeats: int = 30,
    lams: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    exposure: Any = None,
    trials: Any = None,
    strata: Any = None,
    random_state: Any = 0,
) -> Robustness:
    """Refit a model's path on perturbed data, and measure how far it moves.

    Args:
        model: An estimator, fitted or not. It is not changed.
        X: As for `fit`, and so are `y` and the arguments that are not listed.
        perturb: "rows" resamples them, or their `groups`, with replacement. "features"
            adds normal noise to each.
        noise: For "features", the noise's size in standard deviations of the feature.
        repeats: The number of refits.
        lams: The values to measure at, beside the model's own. None takes 25 along its path.
        random_state: Seeds the perturbations.
    """
    spec = linear_spec_of(model, "robustness")
    one_of("perturb", perturb, ("rows", "features"))
    if not (is_whole(repeats) and repeats >= 1):
        raise InputError(f"repeats is {repeats!r}. Give a whole number from 1, such as 30.")
    if not (is_number(noise) and 0 <= noise < np.inf):
        raise InputError(f"noise is {noise!r}. Give a number that is not negative, such as 0.1.")
    given = Observations(X, y, sample_weight, offset, groups, trials, strata, exposure, stream=False)
    fitted = getattr(model, "model_", None)
    if fitted is None and (isinstance(spec.lam, str) or chooses_beyond_lam(spec)):
        fitted = fit_model(given, replace(spec, nested=False))
    spec = replace(with_choices_made(spec, fitted), random_state=random_state)
    lam, grid = float(spec.lam), replace(spec, lams=lams).sorted_lams()
    with threads.budget(spec.n_jobs):
        # The encoding depends on whether anything is penalised, so it is told of the other values.
        engine = prepare(given, replace(spec, lams=None if grid is None else np.append(grid, lam)))
        data, whole = engine.data, engine.solver(LENGTH // _STRIDE if grid is None else len(grid))
        if grid is None:
            tall = len(data.everything.rows) > data.matrix.shape[1]
            grid = automatic_grid(whole, DEEP if tall else SHALLOW)[_STRIDE - 1 :: _STRIDE]
        grid = np.union1d(grid, [lam])[::-1].copy()
        change = _resampling(engine, len(grid)) if perturb == "rows" else _adding_noise(noise)
        shifts, gaps = _measure(whole, grid, spec.tol, change, repeats, spec.generator())
    if (loose := ~(gaps <= spec.tol)).any():
        warnings.warn(
            f"Some refits did not reach tol={spec.tol:g}, from lam={grid[loose][0]:.3g} down, so the "
            "shifts there include rounding. Give larger lams, or raise tol.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return Robustness(perturb, int(repeats), grid, index=int(np.argmax(grid == lam)), **shifts)


def _resampling(engine: InMemoryEngine, lams: int) -> Perturbation:
    """Resamples the rows, and draws again if that loses a class, every event or every count above zero."""
    data, given = engine.data, engine.given
    rows = data.everything.rows
    kinds = strata_of(data.family, data.y)[rows]
    if (groups := engine.splitter.group_codes) is not None:
        draw = partial(_draw_groups, data, np.unique(groups[rows], return_inverse=True)[1])
    elif given.trials is not None or data.rates:  # The weight is the size of one observation.
        draw = partial(_draw_groups, data, np.arange(len(rows)))
    elif data.family.has_classes:
        draw = partial(_draw_rows, data, [rows[kinds == kind] for kind in np.unique(kinds)])
    else:
        draw = partial(_draw_rows, data, [rows])
    needed = np.unique(kinds) if data.family.has_classes else kinds.max()

    def perturb(whole: InMemorySolver, rng: np.random.Generator) -> InMemorySolver:
        for _ in range(_MOST_REDRAWS):
            weights = draw(rng)
            if np.bincount(kinds, weights[rows])[needed].all():
                return solver_on(data, data.weighted(weights), lams)
        raise InputError(
            "Resamples of the groups nearly always lose a class, as some classes are in very few groups. "
            "Leave out groups, or use perturb='features'."
        )

    return perturb


def _draw_rows(data: Data, strata: list[Array], rng: np.random.Generator) -> Array:
    """Each row's weight in one resample within each stratum. A row of weight w stands for w rows."""
    counts = np.zeros(len(data.weights))
    weights = data.weights * max(1.0, len(data.everything.rows) / data.weights.sum())
    for own in strata:
        total = weights[own].sum()
        draws = int(np.clip(np.round(total), 1, 1e15))
        counts[own] = rng.multinomial(draws, weights[own] / total) * (total / draws)
    return counts


def _draw_groups(data: Data, groups: Array, rng: np.random.Generator) -> Array:
    """Each row's weight in one resample of whole groups."""
    rows, count = data.everything.rows, groups.max() + 1
    times = np.bincount(rng.integers(count, size=count), minlength=count)[groups]
    return np.bincount(rows, times * data.weights[rows], len(data.weights))


def _adding_noise(size: float) -> Perturbation:
    """Adds normal noise to every feature, of `size` times its standard deviation."""

    def perturb(whole: InMemorySolver, rng: np.random.Generator) -> InMemorySolver:
        n, p = whole.matrix.shape
        if n * p > _MOST_ENTRIES:
            raise InputError(
                f"Noise on {n:,} × {p:,} features needs too large a dense copy. Use perturb='rows'."
            )
        raw = whole.matrix.design(np.arange(n), np.append(np.zeros(p), -1), np.ones(p + 1))
        X = raw.rows_in(slice(0, n))[:, :p] + size * whole.scaling.sd * rng.standard_normal((n, p))
        data = replace(whole.data, matrix=DenseMatrix(X), rules=ColumnRules(scales=whole.data.rules.scales))
        return InMemorySolver.on_all_rows(data, route=whole.route)

    return perturb


def _measure(
    whole: InMemorySolver,
    lams: Array,
    tol: float,
    perturb: Perturbation,
    repeats: int,
    rng: np.random.Generator,
) -> tuple[dict[str, Array], Array]:
    """The arrays of `Robustness` from the path on each perturbed data set, and the largest gaps."""
    data = whole.data
    rows = data.everything.rows
    compared = (
        np.sort(rng.choice(rows, _MOST_COMPARED, replace=False)) if len(rows) > _MOST_COMPARED else rows
    )
    shares, sd = data.weights[compared] / data.weights[compared].sum(), np.append(whole.scaling.sd, 0)

    def solve(solver: InMemorySolver) -> tuple[Segment, Segment, Array]:
        """Returns the path, the same for standardised original columns, and its predictions."""
        path, scaling = join(solver.solve(lams, tol)), solver.scaling
        # Columns that a refit learnt for itself are its own; noisy ones are not the original rows.
        matrix = solver.matrix if solver.sample is not solver.data.everything else whole.matrix
        eta = linear_predictor(solver, matrix, compared, path.columns, path.theta)
        unit = (sd * scaling.scale * scaling.y_scale)[path.columns]
        if data.family.target is Target.SURVIVAL:  # Only differences in η mean anything.
            predictions = eta - (eta @ shares)[..., None]
        else:
            predictions = data.family.mean(eta)
        return path, replace(path, theta=path.theta * unit), predictions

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
    shifts = {
        "coef_shift": np.sqrt(coefficients),
        "coef_norm": np.sqrt(np.square(base.theta).sum((1, 2))),
        "prediction_shift": np.sqrt(predictions),
        "support_shift": support,
        "condition": _condition_numbers(whole, path),
    }
    return shifts, np.maximum(results[:, 3].max(0), path.gaps)


def _condition_numbers(solver: InMemorySolver, path: Segment) -> Array:
    """The condition number at each `lam`; NaN where too many coefficients are in use."""
    penalty, quadratic = solver.scaling.penalty, solver.data.family.quadratic
    has_ridge = penalty.l1_ratio < 1
    metric = penalty.l2 if has_ridge else penalty.l1**2
    numbers, last, spectrum = np.full(len(path.lams), np.nan), np.zeros(0), np.zeros(0)
    for i, (lam, theta) in enumerate(zip(path.lams, path.theta, strict=True)):
        chosen = distinct_outputs(solver, active_set(solver, path.columns, theta, lam))[0]
        if not (quadratic and np.array_equal(chosen, last)):
            side = min(chosen.sum(), len(solver.sample.rows) * len(theta))
            if side > _MOST_CONDITIONED and not (quadratic and penalty.l1_ratio == 0):
                continue
            try:
                spectrum = information(solver, path.columns, theta, chosen, penalty.free).spectrum(metric)
            except TooLarge:
                continue
            last = chosen
        with np.errstate(divide="ignore", invalid="ignore"):
            ridge = lam if has_ridge else 0.0
            numbers[i] = (spectrum[-1] + ridge) / (spectrum[0] + ridge) if len(spectrum) else 1.0
    return numbers
