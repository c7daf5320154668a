"""Intervals for predictions: what a model saves for them, and their ends.

For a new row they are conformal. A held-out row's score (noise.py), over a scale σ(x) that was learnt from
those scores, is exchangeable with a new row's. So the new one lies below the k-th of n with the chance
k/(n + 1), whatever the distribution.

For the mean they are η ± t·‖Rᵀ(x − centre, 1)‖, where R·Rᵀ is the covariance of the coefficients in use.
A penalised fit's bias counts as further variance of its intercept. An additive model has only the intercept's
there, and adds its curves' own.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from shrinkage import threads
from shrinkage.arrays import Array, DenseOrSparse, to_dense
from shrinkage.checks import is_number
from shrinkage.errors import InputError
from shrinkage.families import Target
from shrinkage.model.chunks import map_chunks
from shrinkage.model.noise import Noise, Positive
from shrinkage.targets.beside import read_exposure
from shrinkage.targets.observations import Observations

if TYPE_CHECKING:
    from shrinkage.model.model import Model

# The covariance of more would take long to decompose, and over 300 kB in the model's file.
MOST_FEATURES = 200
# In place of a feature's position: η itself.
ETA = -1
_ROWS_AT_ONCE = 8192

Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]


class ScaleTerm(Struct, frozen=True, forbid_unknown_fields=True):
    """A part of log σ: `slope` times a feature's distance from `centre`, which is signed unless `folded`.

    The feature is held within `low` and `high`.
    """

    feature: Annotated[int, Meta(ge=ETA, lt=2**31)]
    folded: bool
    low: Finite
    centre: Finite
    high: Finite
    slope: Finite = 0.0

    def distance(self, values: Array) -> Array:
        distance = np.nan_to_num(values.clip(self.low, self.high) - self.centre)
        return np.abs(distance) if self.folded else distance


class NewRows(Struct, frozen=True, forbid_unknown_fields=True):
    """What the held-out rows showed.

    Attributes:
        rows: How many there were.
        chances: Rising chances that a new row's scaled score is below each of `scores`.
    """

    rows: Annotated[int, Meta(ge=1)]
    noise: Noise
    scale: tuple[ScaleTerm, ...]
    chances: Annotated[tuple[Annotated[float, Meta(gt=0, lt=1)], ...], Meta(min_length=1)]
    scores: tuple[Finite, ...]

    def __post_init__(self) -> None:
        if len(self.chances) != len(self.scores) or (np.diff([self.chances, self.scores]) < 0).any():
            raise ValueError("the intervals need a rising score for each rising chance")


class MeanError(Struct, frozen=True, forbid_unknown_fields=True):
    """The coefficients' covariance, for the `features` as (x − centre)·scale and then the intercept.

    Attributes:
        root: The rows of an upper triangular Rᵀ, each from its diagonal on, in units of `unit`.
        df: For Student's t; None for the normal.
    """

    features: tuple[Annotated[int, Meta(ge=0, lt=2**31)], ...]
    centres: tuple[Finite, ...]
    scales: tuple[Finite, ...]
    root: tuple[int, ...]
    unit: Finite
    df: Positive | None = None

    def __post_init__(self) -> None:
        k = len(self.features)
        if not (len(self.centres) == len(self.scales) == k and len(self.root) == (k + 1) * (k + 2) // 2):
            raise ValueError("the intervals need a centre, a scale and a row of the root for each feature")

    def sd(self, used: DenseOrSparse) -> Array:
        """The standard error of η for each row of the `features`."""
        side, parts = len(self.features) + 1, []
        root = np.zeros((side, side))
        root[np.triu_indices(side)] = np.array(self.root, np.float64) * self.unit
        for run in threads.slices(used.shape[0], _ROWS_AT_ONCE):
            Z = (to_dense(used[run]) - self.centres) * self.scales
            parts.append(np.linalg.norm(Z @ root[:, :-1].T + root[:, -1], axis=1))
        return np.concatenate(parts)


class Intervals(Struct, frozen=True, forbid_unknown_fields=True):
    """Either part is None where the fit could not give it."""

    new_rows: NewRows | None = None
    mean: MeanError | None = None

    def suits(self, model: "Model") -> bool:
        """Whether the model has every feature that is read."""
        scale = {term.feature for term in self.new_rows.scale} - {ETA} if self.new_rows else set()
        of_mean = self.mean.features if self.mean else ()
        if model.is_additive:
            return not of_mean and scale <= set(model.used_columns.tolist())
        return max([*scale, *of_mean], default=0) < len(model.sds)


def _some_features(model: "Model", X: Any, features: list[int]) -> Any:
    """Those features of each row. Of a table, only the columns that give them are read."""
    if model.encoding and features:
        picks = np.zeros((len(features), len(model.sds)))
        picks[np.arange(len(features)), features] = 1
        return replace(model, coef=picks, intercept=np.zeros(len(features))).base_predictor(X)
    if not features:
        return np.zeros((Observations(X, None).n_rows, 0))
    matrix: Any = model.features(X)
    return matrix[:, features] if isinstance(matrix, np.ndarray) else matrix.tocsc()[:, features].tocsr()


def tail_of(level: float) -> float:
    """The chance beyond each end of a central interval."""
    if not (is_number(level) and 0 < level < 1):
        raise InputError(f"level is {level!r}. Give a number between 0 and 1, such as 0.95.")
    return (1 - level) / 2


def predict_interval(model: "Model", given: Observations, level: float, noise: bool) -> tuple[Array, Array]:
    """The lower and upper ends for rows of any source."""
    check_interval(model, level, noise)
    parts = map_chunks(model, given, partial(interval_ends, model.light(), level, noise))
    low, high = np.concatenate(parts, axis=1)
    return low, high


def _is_of_new_rows(model: "Model", noise: bool) -> bool:
    return noise and model.classes is None and model.fitted_family.target is not Target.SURVIVAL


def check_interval(model: "Model", level: float, noise: bool) -> None:
    """Refuses an interval that this model cannot give."""
    tail, saved = tail_of(level), model.intervals
    if len(model.coef) > 1:
        raise InputError("Intervals are for one target or two classes. Fit each target or class alone.")
    if saved is None:
        raise InputError(
            "This model has nothing to make intervals from: its file is from version 0.1, or it was fitted "
            "with class_weight or at a given lam above 0. Fit it again, with lam='cv'."
        )
    if not _is_of_new_rows(model, noise):
        if saved.mean is None:
            raise InputError(
                f"An interval for the mean needs a fit in memory that uses at most {MOST_FEATURES} features, "
                "without budget or max_features. Use an L1 penalty with lam='cv', or the model's posterior."
            )
    elif saved.new_rows is None:
        raise InputError("This model has no held-out rows to make intervals from. Fit it with lam='cv'.")
    elif tail * (saved.new_rows.rows + 1) < 1 - 1e-9:
        raise InputError(
            f"A level of {level:g} needs {np.ceil(1 / tail - 1 - 1e-9):,.0f} held-out rows, and this "
            f"model has {saved.new_rows.rows:,}. Ask for a lower level, or fit it on more rows."
        )


def interval_ends(model: "Model", level: float, noise: bool, given: Observations) -> Array:
    """(2, rows), for rows in memory that `check_interval` has allowed."""
    eta, tail = model.eta(given)[:, 0], tail_of(level)
    if _is_of_new_rows(model, noise):
        unexposed = np.isneginf(eta)
        ends = _of_new_rows(model, given, np.where(unexposed, 0, eta), tail)
        return np.exp(ends) if model.log_target else np.where(unexposed, 0, ends)
    ends = eta + np.array([[-1], [1]]) * _margins(model, given.X, tail)
    if model.classes is not None:
        return model.fitted_family.mean(ends)
    return np.array([model.to_predictions(own[:, None]) for own in ends])


def _margins(model: "Model", X: Any, tail: float) -> Array:
    from scipy.special import stdtrit

    assert model.intervals and model.intervals.mean
    error = model.intervals.mean
    variance = np.square(error.sd(_some_features(model, X, list(error.features))))
    if model.is_additive:
        columns, banded = model.terms.read(X), [own for own in model.terms.lookups if own.se]
        variance += sum(np.square(own.effect(columns, np.array(own.se))[0]) for own in banded)
    return stdtrit(error.df or np.inf, 1 - tail) * np.sqrt(variance)


def _of_new_rows(model: "Model", given: Observations, eta: Array, tail: float) -> Array:
    assert model.intervals and model.intervals.new_rows
    saved, family, exposure = model.intervals.new_rows, model.fitted_family, np.ones(len(eta))
    if family.exposure_is_weight and given.exposure is not None:
        exposure = read_exposure(given, np.ones(len(eta), bool))
        exposure = np.where(exposure > 0, exposure, 1)
    values = {ETA: eta} | _scale_inputs(
        model, given.X, [term.feature for term in saved.scale if term.feature != ETA]
    )
    scale = np.exp(sum((term.slope * term.distance(values[term.feature]) for term in saved.scale), 0 * eta))
    ends = np.interp([tail, 1 - tail], saved.chances, saved.scores)
    return np.array([saved.noise.values(end * scale, family.mean(eta), exposure) for end in ends])


def _scale_inputs(model: "Model", X: Any, features: list[int]) -> dict[int, Array]:
    """The values of some features; for an additive model, of its input columns."""
    if not features:
        return {}
    if model.is_additive:
        return model.terms.read(X)
    return dict(zip(features, to_dense(_some_features(model, X, features)).T, strict=True))
