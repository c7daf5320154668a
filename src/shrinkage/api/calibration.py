"""What a fit saves for `predict_interval`: its held-out rows' scores, and its coefficients' covariance.

With a penalty that covariance is φ·(H + lam·L2)⁺/N over the features in use. It is the posterior's for
ridge, and so allows for the shrinkage on average over rows, though not at each.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkage.api.choice import Choice
from shrinkage.api.engine import Engine
from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.arrays import Array
from shrinkage.families import Family, Target
from shrinkage.model.intervals import ETA, MOST_FEATURES, Intervals, MeanError, NewRows, ScaleTerm
from shrinkage.model.model import Model
from shrinkage.model.noise import Noise
from shrinkage.path.classic import Solved
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.results import HeldOut
from shrinkage.selection.information import GRAM_RESOLUTION, active_set, observations
from shrinkage.selection.predictions import linear_predictor
from shrinkage.selection.standard_errors import Covariance

# This many scores give a 90% interval its level to half a percent.
_MOST_ROWS = 5000
# The scale is learnt from this many of the most important features, and has at most this many terms.
_SCALE_FEATURES, _SCALE_TERMS = 24, 6
# A term of the scale must have this χ². The best of fifty that are noise has it once in a hundred fits.
_SCALE_EVIDENCE = 14.0
# A score counts as at most this many mean absolute scores, so that one outlier cannot set the scale.
_FAR_SCORE = 4.0
_SCALE_STEPS = 4
# The saved quantiles: every one in the tails, and fewer between.
_QUANTILES = 200
# These rules shrink further than suits prediction, so that their bias outgrows their variance.
_SHRINK_FURTHER = ("1se", "bic", "budget")
# The root's largest entry is saved as this whole number.
_ROOT_DIGITS = 1e8
# A row with more leverage than this is taken to have this much.
_MOST_LEVERAGE = 0.9


class Predicted(NamedTuple):
    """Rows, as the engine has them, with means from fits that had no part of them. y may be a rate."""

    rows: Array
    y: Array
    mean: Array
    weights: Array


def with_intervals(model: Model, choice: Choice, solved: Solved, covariance: Covariance | None) -> Model:
    """The linear model with its `intervals`. A fit at a given `lam` above 0 is not slowed by them."""
    engine, solver = choice.engine, solved.solver
    is_given = model.lam > 0 and model.chosen_by is None and not choice.error
    if len(model.coef) > 1 or is_given:
        return model
    predicted, mean, inputs = None, None, {}
    has_noise = solver.data.family.rowwise and not solver.data.family.has_classes
    if has_noise and choice.error and choice.cv:
        predicted = _from_held_out(
            engine, choice.cv.held_out, int(np.abs(choice.cv.lams - model.lam).argmin())
        )
    if isinstance(solver, InMemorySolver):
        local = _Local.of(solved, covariance)
        if local and has_noise and not predicted:
            predicted = _with_offset(engine, local.left_out(solved))
        overshrunk = model.lam > 0 and model.chosen_by in _SHRINK_FURTHER
        mean = local and local.mean_error(solved, covariance, predicted, overshrunk)
        inputs = _leading_features(model, solver, predicted.rows) if predicted else {}
    return replace(
        model,
        intervals=Intervals(predicted and _new_rows(engine, solver.data.family, predicted, inputs), mean),
    )


def with_additive_intervals(
    model: Model, engine: Engine, columns_of: Callable[[Array], Mapping[int, Array]]
) -> Model:
    """The additive model with its `intervals`. `columns_of` gives its columns in some held-out rows."""
    family, held_out = model.fitted_family, model.held_out
    if len(model.coef) > 1 or engine.spec.class_weight is not None:
        return model
    if held_out is None or family.has_classes or not family.rowwise:
        return replace(model, intervals=Intervals())
    columns = columns_of(held_out.rows[_some_rows(len(held_out.rows))])
    numbers = [axis.column for lookup in model.terms.lookups for axis in lookup.axes if axis.kind != "levels"]
    inputs = {j: columns[j] for j in list(dict.fromkeys(numbers))[:_SCALE_FEATURES]}
    return replace(
        model, intervals=Intervals(_new_rows(engine, family, _from_held_out(engine, held_out, 0), inputs))
    )


def _some_rows(count: int) -> Array:
    if count <= _MOST_ROWS:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, _MOST_ROWS, replace=False))


def _from_held_out(engine: Engine, held_out: HeldOut, at: int) -> Predicted:
    present = engine.rows.present if isinstance(engine, InMemoryEngine) else None
    some = _some_rows(len(held_out.rows))
    rows = held_out.rows if present is None else np.cumsum(present)[held_out.rows] - 1
    return Predicted(rows[some], held_out.y[some], held_out.predictions[at][some], held_out.weights[some])


def _with_offset(engine: Engine, predicted: Predicted) -> Predicted:
    """Puts back an offset that was taken off y."""
    assert isinstance(engine, InMemoryEngine)
    if engine.rows.offset is None or engine.data.offset is not None:
        return predicted
    offset = engine.rows.offset[predicted.rows]
    return predicted._replace(y=predicted.y + offset, mean=predicted.mean + offset)


def _rows_of(solver: InMemorySolver, rows: Array, columns: Array, centre: Array, scale: Array) -> Array:
    """A dense copy of some rows in sorted columns, of which the last is the intercept's."""
    distinct, at = np.unique(rows, return_inverse=True)
    return solver.data.matrix.design(distinct, centre, scale).take(columns, np.float64).rows(at)


def _features(solver: InMemorySolver, columns: Array) -> list[int]:
    return (columns if solver.data.kept is None else solver.data.kept[columns]).tolist()


def _leading_features(model: Model, solver: InMemorySolver, rows: Array) -> dict[int, Array]:
    sizes, p = np.abs(model.coef[0]) * model.sds, solver.data.matrix.shape[1]
    sizes = sizes if solver.data.kept is None else sizes[solver.data.kept]
    columns = np.arange(p) if p <= _SCALE_FEATURES else np.flatnonzero(sizes)
    columns = np.sort(columns[np.argsort(-sizes[columns], kind="stable")[:_SCALE_FEATURES]])
    # Centred, as the design expects, so that a column far from zero keeps its digits.
    centre, scale = solver.scaling.centre, np.ones(p + 1)
    values = _rows_of(solver, rows, np.append(columns, p), centre, scale)[:, :-1] + centre[columns]
    return dict(zip(_features(solver, columns), values.T, strict=True))


class _Local(NamedTuple):
    """The columns in use, the intercept's last, and R with R·Rᵀ = (H + lam·L2)⁺."""

    columns: Array
    root: Array

    @classmethod
    def of(cls, solved: Solved, covariance: Covariance | None) -> "_Local | None":
        solver, solution = solved.solver, solved.solution
        lam = float(solution.lams[0])
        chosen = active_set(solver, solution.columns, solution.theta[0], lam)
        if (lam == 0 and not covariance) or chosen[0, :-1].sum() > MOST_FEATURES or not chosen.any():
            return None
        if covariance:
            root = covariance.information.free_root
        else:
            H = solver.hessian(solution.columns, solution.theta[0], chosen, expected=True)
            values, vectors = np.linalg.eigh(H + np.diag(lam * solver.scaling.penalty.l2[chosen[0]]))
            seen = values > GRAM_RESOLUTION * values.max()
            root = vectors[:, seen] / np.sqrt(values[seen])
        root = root if chosen[0, -1] else np.vstack([root, np.zeros(root.shape[1])])
        return cls(np.append(np.flatnonzero(chosen[0, :-1]), chosen.shape[1] - 1), root)

    def left_out(self, solved: Solved) -> Predicted:
        """Some rows' means if each were left out, by one Newton step."""
        solver, solution = solved.solver, solved.solution
        assert isinstance(solver, InMemorySolver)
        data, scaling, some = solver.data, solver.scaling, _some_rows(solver.n_rows)
        rows, family = data.everything.rows[some], data.family
        eta = linear_predictor(solver, data.matrix, rows, solution.columns, solution.theta)[0, 0]
        Z = _rows_of(solver, rows, self.columns, scaling.centre, scaling.scale)
        reach = np.square(Z @ self.root).sum(1) * data.everything.weights[some]
        leverage = np.minimum(reach * family.terms(family.mean(eta), eta, family.shape)[2], _MOST_LEVERAGE)
        eta = eta - reach * family.terms(data.y[0, rows], eta, family.shape)[1] / (1 - leverage)
        return Predicted(rows, data.y[0, rows], family.mean(eta), data.weights[rows])

    def mean_error(
        self, solved: Solved, covariance: Covariance | None, predicted: Predicted | None, overshrunk: bool
    ) -> MeanError | None:
        """If the fit is `overshrunk`, its distance from the unpenalised refit counts as error too."""
        solver = solved.solver
        assert isinstance(solver, InMemorySolver)
        scaling, features, side = solver.scaling, self.columns[:-1], len(self.columns)
        if covariance:
            factor = covariance.factors[0] * scaling.y_scale**2
        else:
            factor = _dispersion(solver.data.family, predicted) / observations(solver)
        parts = [self.root.T * np.sqrt(factor), np.zeros((side, side))]
        if overshrunk:
            gradient = solver.gradient(solved.solution)[0, self.columns]
            parts.append(self.root @ (gradient @ self.root) * scaling.y_scale)
        root = np.asarray(np.linalg.qr(np.vstack(parts), "r"))[np.triu_indices(side)]
        if not np.isfinite(unit := float(np.abs(root).max()) / _ROOT_DIGITS):
            return None
        return MeanError(
            tuple(_features(solver, features)),
            tuple(scaling.centre[features].tolist()),
            tuple(scaling.scale[features].tolist()),
            tuple(np.rint(root / (unit or 1.0)).astype(np.int64).tolist()),
            unit,
            float(covariance.df) if covariance and covariance.df < np.inf else None,
        )


def _dispersion(family: Family, predicted: Predicted | None) -> float:
    """Pearson's estimate from held-out rows, in the user's units. Counts may vary more than their family."""
    if predicted is None:
        return 1.0
    eta, weights = _link(family, predicted.mean), predicted.weights
    residual = family.terms(predicted.y, eta, family.shape)[1]
    curvature = family.terms(predicted.mean, eta, family.shape)[2] * np.ones(len(eta))
    inside = weights @ (np.abs(residual) < family.residual_bound) / weights.sum()
    ratio = float(weights @ np.square(residual) / (weights @ curvature) / max(inside, 1 / len(eta)) ** 2)
    return ratio if family.free_scale else max(ratio, 1.0)


def _link(family: Family, mean: Array) -> Array:
    return family.link(mean.clip(1e-100, 1e100) if family.non_negative else mean)


def _new_rows(
    engine: Engine, family: Family, predicted: Predicted, inputs: dict[int, Array]
) -> NewRows | None:
    rows, y, mean, weights = predicted
    if not len(y):
        return None
    exposure = np.ones(len(y))
    if engine.data.rates:
        known = engine.rows.exposure if isinstance(engine, InMemoryEngine) else None
        exposure = weights / engine.data.mean_copies if known is None else known[rows]
        y, mean, weights = y * exposure, mean * exposure, weights / exposure
    with np.errstate(all="ignore"):
        noise = _noise(family, y, mean, exposure, weights)
        scores = noise.scores(y, mean, exposure)
        if not np.isfinite(np.square(scores).sum()):
            return None
        terms, scale = _scale(np.abs(scores), {ETA: _link(family, mean)} | inputs)
    scaled, n = scores / scale, len(y)
    order = np.argsort(scaled)
    ranks = (np.cumsum(weights[order]) - weights[order] / 2) * (n / weights.sum()) + 0.5
    at = np.unique(np.rint((1 - np.cos(np.linspace(0, np.pi, _QUANTILES))) / 2 * (n - 1)).astype(np.intp))
    return NewRows(n, noise, terms, tuple((ranks[at] / (n + 1)).tolist()), tuple(scaled[order[at]].tolist()))


def _noise(family: Family, y: Array, mean: Array, exposure: Array, weights: Array) -> Noise:
    if family.target is Target.REAL:
        return Noise("number")
    if not family.free_scale and not (y % 1).any():
        return Noise.of_counts(y, mean, weights)
    return Noise.of_amounts(y, mean, exposure, weights, family.shape if family.shape_name == "power" else 2.0)


def _scale(sizes: Array, inputs: dict[int, Array]) -> tuple[tuple[ScaleTerm, ...], Array]:
    """A log-linear model of the scores' sizes, by forward selection, and its value in each row."""
    values, n = np.array(list(inputs.values())), len(sizes)
    low, high, centre = np.nanmin(values, 1), np.nanmax(values, 1), np.nanmean(values, 1)
    # Far values are drawn in, so that a few rows can neither set a slope nor get a huge scale.
    reach = 3 * np.nanstd(values, 1)
    low, high = np.maximum(low, centre - reach), np.minimum(high, centre + reach)
    signed = np.nan_to_num(values.clip(low[:, None], high[:, None]) - centre[:, None])
    bases = np.vstack([signed, np.abs(signed)])
    bases -= (means := bases.mean(1))[:, None]
    norms = np.sqrt(np.vecdot(bases, bases))
    chosen, slopes, scale = list[int](), np.zeros(0), np.ones(n)

    def excess() -> Array:
        ratios = sizes / scale
        ratios = np.minimum(ratios / ratios.mean(), _FAR_SCORE)
        return ratios / ratios.mean() - 1

    for _ in range(_SCALE_TERMS):
        left = excess()
        evidence = np.nan_to_num(np.square(bases @ left / norms) / left.var(), posinf=0)
        if evidence.max() < _SCALE_EVIDENCE:
            break
        chosen, slopes = [*chosen, int(evidence.argmax())], np.append(slopes, 0.0)
        solve = np.linalg.pinv(bases[chosen].T / norms[chosen]) / norms[chosen, None]
        for _ in range(_SCALE_STEPS):
            slopes = slopes + solve @ excess()
            scale = np.exp(slopes @ bases[chosen] + slopes @ means[chosen])
    terms = []
    for j, slope in zip(chosen, slopes.tolist(), strict=True):
        folded, at = divmod(j, len(inputs))
        feature = list(inputs)[at]
        terms.append(
            ScaleTerm(feature, bool(folded), float(low[at]), float(centre[at]), float(high[at]), slope)
        )
    return tuple(terms), scale
