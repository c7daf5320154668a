"""What a fit saves for `predict_interval`: its held-out rows' scores, and its coefficients' covariance.

With a penalty that covariance is φ·(H + lam·L2)⁺/N over the features in use. The fit is also biased, by what
it shrinks and leaves out, so every row's η gets a further variance: the mean square of that bias,

    (max over the rest of the path of [D − D_k − (df_k − df)·φ/N] + √(p − df)·φ/N) / h.

D is the mean deviance and h a row's mean curvature. Noise alone lowers D by φ/N for each coefficient, so the
bracket is the signal that a freer fit finds. The second term is the signal that p − df coefficients can hide
within the noise of that measurement. The interval so holds on average over rows, though not at each.
"""

import math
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
from shrinkage.selection.information import GRAM_RESOLUTION, active_set, estimable, observations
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
_QUANTILES = (1 - np.cos(np.linspace(0, np.pi, 200))) / 2
# Past this, a likelihood nears separation, and noise lowers its deviance by far more than φ/N a coefficient.
_MOST_DF_A_ROW = 0.25
# A surface's squared error over its variance: its coarse grid adds bias. Set on planted surfaces.
_SURFACE_ERROR = 1.5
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
        # The bias is measured along the path, so that must have been free to go on.
        has_path = model.chosen_by not in (None, "budget") and engine.spec.max_features is None
        if local and (covariance or has_path):
            mean = local.mean_error(model, solver, covariance, predicted)
        inputs = _leading_features(model, solver, predicted.rows) if predicted else {}
    return replace(
        model,
        intervals=Intervals(predicted and _new_rows(engine, solver.data.family, predicted, inputs), mean),
    )


def with_additive_intervals(
    model: Model,
    engine: Engine,
    columns_of: Callable[[Array], Mapping[int, Array]],
    intercept_variance: float,
) -> Model:
    """The additive model with its `intervals`. `columns_of` gives its columns in some held-out rows."""
    family, held_out = model.fitted_family, model.held_out
    if len(model.coef) > 1 or engine.spec.class_weight is not None:
        return model
    mean = _beyond_the_bands(model, intercept_variance)
    if held_out is None or family.has_classes or not family.rowwise:
        return replace(model, intervals=Intervals(mean=mean))
    columns = columns_of(held_out.rows[_some_rows(len(held_out.rows))])
    numbers = [axis.column for lookup in model.terms.lookups for axis in lookup.axes if axis.kind != "levels"]
    inputs = {j: columns[j] for j in list(dict.fromkeys(numbers))[:_SCALE_FEATURES]}
    new_rows = _new_rows(engine, family, _from_held_out(engine, held_out, 0), inputs)
    return replace(model, intervals=Intervals(new_rows, mean))


def _beyond_the_bands(model: Model, intercept_variance: float) -> MeanError | None:
    """The error of an additive model's η that its curves' bands lack, as if it were the intercept's.

    Each degree of freedom adds the intercept's variance to an average row's. What the bands leave of that
    is the part of the intercept and the surfaces. The columns and pairs that have no term hide some signal,
    as a linear model's unused features do.
    """
    lookups = [own for own in model.terms.lookups if own.se]
    in_bands = sum(np.average(np.square(own.se[0]), weights=own.rows) for own in lookups)
    rest = max((model.edf or 0) * intercept_variance - in_bands, intercept_variance)
    columns = len(model.terms.starts) - 1
    left_out = max(columns + math.comb(columns, 2) - len(model.terms.lookups), 0)
    sd = float(np.sqrt(_SURFACE_ERROR * rest + np.sqrt(left_out) * intercept_variance))
    return MeanError(features=(), centres=(), scales=(), root=(1,), unit=sd) if np.isfinite(sd) else None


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
    """The columns in use, the intercept's last, and R with R·Rᵀ = (H + lam·L2)⁺.

    Attributes:
        shrunk: Along each of R's columns, the L2 term's share of the curvature.
        curvature: A row's mean curvature in η. Only with a penalty.
    """

    columns: Array
    root: Array
    shrunk: Array
    curvature: float

    @classmethod
    def of(cls, solved: Solved, covariance: Covariance | None) -> "_Local | None":
        solver, solution = solved.solver, solved.solution
        assert isinstance(solver, InMemorySolver)
        lam = float(solution.lams[0])
        chosen = active_set(solver, solution.columns, solution.theta[0], lam)
        if (lam == 0 and not covariance) or chosen[0, :-1].sum() > MOST_FEATURES:
            return None
        ridge = lam * solver.scaling.penalty.l2[chosen[0]]
        if covariance:
            root, curvature = covariance.information.free_root, np.nan
        else:
            at = solution.columns, solution.theta[0]
            H = solver.hessian(*at, chosen, expected=True) if chosen.any() else np.zeros((0, 0))
            values, vectors = np.linalg.eigh(H + np.diag(ridge))
            seen = values > GRAM_RESOLUTION * values.max(initial=0)
            root = vectors[:, seen] / np.sqrt(values[seen])
            curvature = H[-1, -1] if chosen[0, -1] else solver.curvature(*at, expected=True).diagonal.sum()
        shrunk = ridge @ np.square(root)
        root = root if chosen[0, -1] else np.vstack([root, np.zeros(root.shape[1])])
        return cls(np.append(np.flatnonzero(chosen[0, :-1]), chosen.shape[1] - 1), root, shrunk, curvature)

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

    def _squared_bias(self, model: Model, solver: InMemorySolver, noise: float) -> float:
        """The mean square of η's bias, given `noise`, which is φ/N."""
        path, family, usable = model.path, solver.data.family, estimable(solver)
        assert path is not None
        freer, df = np.flatnonzero(path.lams <= model.lam), (1 - self.shrunk).sum()
        ridges = path.lams[freer, None] / model.lam * self.shrunk
        dfs = (path.coefs[freer] != 0).sum(1) + usable[-1] - (ridges / (ridges + 1 - self.shrunk)).sum(1)
        falls = (model.training_error - path.training_error[freer]) * 2 / family.error_scale
        trusted = dfs <= (np.inf if family.free_scale else _MOST_DF_A_ROW * solver.n_rows)
        found = np.max(falls - (dfs - df) * noise, initial=0, where=trusted)
        hidden = np.sqrt(max(usable.sum() - df, 0)) * noise
        return float((found + hidden) / self.curvature)

    def mean_error(
        self, model: Model, solver: InMemorySolver, covariance: Covariance | None, predicted: Predicted | None
    ) -> MeanError | None:
        scaling, features, side = solver.scaling, self.columns[:-1], len(self.columns)
        bias = np.zeros((side, side))
        if covariance:
            factor = covariance.factors[0] * scaling.y_scale**2
        else:
            factor = _dispersion(solver.data.family, predicted) / observations(solver)
            bias[-1, -1] = np.sqrt(self._squared_bias(model, solver, factor))
        parts = [self.root.T * np.sqrt(factor), bias]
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
    at = np.unique(np.rint(_QUANTILES * (n - 1)).astype(np.intp))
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
    present = ~np.isnan(values)
    centre = np.where(present, values, 0).sum(1) / present.sum(1)
    signed = np.where(present, values - centre[:, None], 0)
    # Far values are drawn in, so that a few rows can neither set a slope nor get a huge scale.
    reach = 3 * np.sqrt(np.vecdot(signed, signed) / present.sum(1))
    signed = signed.clip(-reach[:, None], reach[:, None])
    low, high = centre + signed.min(1), centre + signed.max(1)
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
        evidence = np.square(bases @ left / norms) * (n / (left @ left))
        evidence[~np.isfinite(evidence)] = 0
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
