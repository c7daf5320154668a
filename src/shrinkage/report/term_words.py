"""Each term's effect in a line of words, in the reader's units."""

import math
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.model.effects import list_effects, log_ratios, point_label, ranked, ratio_name
from shrinkage.model.model import Model
from shrinkage.model.parts import Curve, Levels, Part
from shrinkage.model.variables import Variable
from shrinkage.plot.term_pictures import base_label, bulk_points
from shrinkage.text import NAME_LENGTH, number, printable

_LABEL_LENGTH = 24
# A curve that turns back by less than this share of its range is said to rise or to fall.
_SLIGHT_TURN = 0.1
_DAYS_A_YEAR = 365.25
_LARGEST_LOG = 700.0


@dataclass(frozen=True)
class TermLine:
    """A term in the ranking. `size` is its sd on the link's scale, and `moves` is that in words."""

    part: Part
    name: str
    size: float
    moves: str
    effect: str


def ranking(model: Model, limit: int) -> list[TermLine]:
    """The terms that move the prediction most."""
    numbers, sizes = (own[:limit].tolist() for own in ranked(model))
    parts = map(model.breakdown.part, numbers)
    return [
        TermLine(part, printable(part.name, NAME_LENGTH), size, _moves(model, size), describe(model, part))
        for part, size in zip(parts, sizes, strict=True)
    ]


def effect_heading(model: Model) -> str:
    """What `change` gives."""
    ratio = ratio_name(model)
    return "effect" if ratio in (None, "ratio") else f"effect ({ratio})"


def change(model: Model, log: float) -> str:
    """An effect as +1,200, as +23% or as ×1.23."""
    ratio = ratio_name(model)
    if ratio is None:
        return _signed(log)
    factor = math.exp(min(log, _LARGEST_LOG))
    return (
        f"{_signed(100 * (factor - 1))}%" if ratio == "ratio" and factor < 2 else f"×{ratio_text(factor, 3)}"
    )


def ratio_text(value: float, digits: int = 4) -> str:
    """For a feature in small units, such as dollars, the usual digits would read as no effect."""
    distance = abs(value - 1)
    return number(value, 2 - math.floor(math.log10(distance)) if 1e-9 < distance < 0.01 else digits)


def _signed(value: float) -> str:
    return f"{'+' if value > 0 else ''}{number(value, 3)}"


def _moves(model: Model, size: float) -> str:
    if ratio_name(model) is None:
        return f"±{number(size, 3)}"
    return f"×/÷ {ratio_text(math.exp(min(size, _LARGEST_LOG)), 3)}"


def describe(model: Model, part: Part) -> str:
    """With several outputs, it is of the one that the term moves most."""
    if isinstance(part, Curve):
        points = _step_from_base(part.variables[0]) if part.is_line else bulk_points(model, part)
        if part.variables[0].calendar == "weekday":
            points = np.arange(7.0)
        elif part.table and not part.is_line and (axis := part.table.lookup.axes[0]).kind == "curve":
            # A curve is highest and lowest at its knots, which the round points may miss.
            points = np.union1d(points, np.clip(axis.knots, points[0], points[-1]))
        effects = part(points)
    elif isinstance(part, Levels):
        points = np.arange(len(part.variables[0].levels))
        effects = part(points)
    else:
        listing = list_effects(model, part)
        seen = listing.rows != 0 if listing.rows.any() else slice(None)
        points, effects = listing.values[0][seen], listing.effects[:, seen]
    logs = log_ratios(model, effects)
    k = int(np.ptp(logs, axis=1).argmax())
    if isinstance(part, Curve):
        text = (_line if part.is_line else _curve)(model, part, points, logs[k])
        if getattr(part.variables[0].column, "n_missing", 0) and _has_own_gap(part):
            text += f"; {change(model, log_ratios(model, part.missing[:, None])[k, 0])} if missing"
    elif isinstance(part, Levels):
        text = _levels(model, part, points, logs[k])
    else:
        text = f"together, from {change(model, logs[k].min())} to {change(model, logs[k].max())}"
    return text if len(logs) == 1 else f"for {_quoted(model.output_names[k])}: {text}"


def _has_own_gap(part: Curve) -> bool:
    """Whether a missing value has another effect than the mean's."""
    return not np.allclose(part.missing, part(np.array([getattr(part.variables[0].column, "mean", 0)]))[:, 0])


def _step_from_base(variable: Variable) -> Array:
    """The base, and a round step further that is of about the size of the column's own differences."""
    step = 10.0 ** math.floor(math.log10(3 * variable.sd)) if variable.sd > 0 else 1.0
    if variable.is_date:
        step = _DAYS_A_YEAR if variable.sd > _DAYS_A_YEAR / 4 else 1.0
    return variable.base + np.array([0, 1.0 if variable.is_binary else step])


def _line(model: Model, part: Curve, points: Array, logs: Array) -> str:
    variable, step = part.variables[0], points[1] - points[0]
    if variable.is_binary:
        return f"{change(model, logs[1])} for 1 against 0"
    each = f"{'year' if step > 2 else 'day'} later" if variable.is_date else f"rise of {number(step, 3)}"
    return f"{change(model, logs[1])} for each {each}"


def _curve(model: Model, part: Curve, points: Array, logs: Array) -> str:
    def at(point: int) -> str:
        variable, effect = part.variables[0], change(model, logs[point])
        if part.is_steps and part.table:
            return f"{effect} ({point_label(variable, part.table.lookup.axes[0], points[point])})"
        return f"{effect} at {variable.short_label(points[point])}"

    if not np.ptp(logs):
        return "flat"
    falls_back, climbs_back = (
        (np.maximum.accumulate(logs) - logs).max(),
        (logs - np.minimum.accumulate(logs)).max(),
    )
    if min(falls_back, climbs_back) <= _SLIGHT_TURN * np.ptp(logs):
        return f"{'rises' if logs[-1] > logs[0] else 'falls'} from {at(0)} to {at(-1)}"
    return f"lowest {at(int(logs.argmin()))}, highest {at(int(logs.argmax()))}"


def _levels(model: Model, part: Levels, levels: Array, logs: Array) -> str:
    variable, base = part.variables[0], _quoted(base_label(part))

    def at(point: int) -> str:
        return f"{change(model, logs[point])} for {_quoted(variable.label(levels[point]))}"

    others = np.flatnonzero(levels != variable.base)
    if len(others) <= 1:
        return f"{at(others[0] if len(others) else 0)} against {base}"
    if not np.ptp(logs[others]):
        return f"{change(model, logs[others[0]])} for every other level against {base}"
    low, high = others[logs[others].argmin()], others[logs[others].argmax()]
    return f"against {base}, from {at(low)} to {at(high)}"


def _quoted(label: str) -> str:
    return f"'{printable(label, _LABEL_LENGTH)}'"
