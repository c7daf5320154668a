"""Each term's effect at each of its levels or points, with the terms ranked by how much they move η."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families import FAMILIES, Family
from shrinkage.model.frames import frame_like
from shrinkage.model.grids import MOST_POINTS, grid_without_rows
from shrinkage.model.model import Model
from shrinkage.model.parts import Curve, Levels, Part, points_of
from shrinkage.model.tally import Tally
from shrinkage.model.variables import UNSEEN_LEVEL, Variable
from shrinkage.terms.encoders import CategoryColumn
from shrinkage.terms.lookup import WEEKDAYS, Axis

# The standard errors on either side that hold 95% of a normal distribution.
_BAND = 1.959963984540054
# Without tallies, this many of the largest curves and interactions are sized over their grids.
_MOST_SIZED = 100


def ratio_name(model: Model) -> str | None:
    """What e^effect is called; None where effects add up on the target's own scale."""
    return "ratio" if model.log_target or model.multiplicative else family_ratio(FAMILIES[model.family])


def family_ratio(family: Family) -> str | None:
    """The same for a family, from its kind of target and its link."""
    if not family.rowwise:
        return "hazard ratio"
    if family.has_classes:
        is_logit = family.coupled or math.isclose(family.mean(np.log([3.0]))[0], 3 / 4)
        return "odds ratio" if is_logit else None
    if not math.isclose(family.mean(np.ones(1))[0], math.e):
        return None
    return "mean ratio" if family.free_scale else "rate ratio"


def log_ratios(model: Model, effects: Array) -> Array:
    """The logarithms of the ratios that (outputs, points) effects stand for."""
    return against_other_classes(effects) if model.fitted_family.coupled else effects


def against_other_classes(effects: Array) -> Array:
    """Each class's change in log odds against the geometric mean of the others."""
    return effects - (effects.sum(0) - effects) / (len(effects) - 1)


@dataclass(frozen=True, eq=False)
class Listing:
    """One term at the points of its grid.

    Attributes:
        axes: The grid along each variable.
        values: For each variable, its value at each point.
        effects: (outputs, points).
        rows: The training rows at or nearest to each point; NaN where they were not counted.
        margins: Half the width of the 95% band, as `effects`; None without one.
    """

    part: Part
    axes: tuple[Axis, ...]
    values: tuple[Array, ...]
    effects: Array
    rows: Array
    margins: Array | None

    def labels(self, at: int) -> list[str]:
        """What to call each point's value of one variable."""
        variable, axis = self.part.variables[at], self.axes[at]
        values = self.values[at].tolist()
        named = {value: point_label(variable, axis, value) for value in set(values) if not math.isnan(value)}
        return [named.get(value) or variable.label(value) for value in values]


def point_label(variable: Variable, axis: Axis, value: float) -> str:
    """A value as text, or the band that it lies in."""
    if axis.kind != "steps" or math.isnan(value):
        return variable.label(value)
    band = int(np.searchsorted(axis.knots, value, "right"))
    if variable.calendar == "weekday" and len(axis.knots) == len(WEEKDAYS) - 1:
        return WEEKDAYS[band]
    low, high = (
        variable.label(axis.knots[at]) if 0 <= at < len(axis.knots) else "" for at in (band - 1, band)
    )
    if high:
        return f"{low} to under {high}" if low else f"under {high}"
    return f"{low} and over" if low else "any value"


def tally_of(model: Model, part: Part) -> Tally | None:
    kinds = ["levels" if variable.levels else "curve" for variable in part.variables]
    for tally in model.training_tallies:
        if tally.term == part.name and [axis.kind for axis in tally.axes] == kinds:
            fits = all(
                a.levels == tuple(range(len(v.levels)))
                for a, v in zip(tally.axes, part.variables, strict=True)
            )
            return tally if fits else None
    return None


def list_effects(model: Model, part: Part, every_point: bool = False) -> Listing:
    """`every_point` adds those that training lacked: a missing number, and an unseen level."""
    axes, rows = _grid(model, part)
    grids = np.meshgrid(*map(points_of, axes), indexing="ij")
    values = [grid.ravel() for grid in grids]
    if not every_point:
        kept = np.ones(len(rows), bool)
        for variable, own in zip(part.variables, values, strict=True):
            is_last = own == UNSEEN_LEVEL if variable.levels else np.isnan(own)
            kept &= ~is_last | bool(np.nansum(rows[is_last]) or getattr(variable.column, "n_missing", 0))
        values, rows = [own[kept] for own in values], rows[kept]
    return Listing(part, axes, tuple(values), part(*values), rows, margins_of(model, part, *values))


def _grid(model: Model, part: Part) -> tuple[tuple[Axis, ...], Array]:
    """The axes of a part's points, and the rows at each."""
    if part.table and not isinstance(part, Levels):
        return part.table.lookup.axes, np.array(part.table.lookup.rows)
    if part.table:  # Its levels come in their own order, such as that of an ordered category.
        (axis,), rows = part.table.lookup.axes, part.table.lookup.rows
        others = sorted(set(range(len(part.variables[0].levels))) - set(axis.levels))
        axis = Axis(axis.column, "levels", levels=(*axis.levels, *others))
        return (axis,), np.array([*rows[:-1], *[0.0] * len(others), rows[-1]])
    if tally := tally_of(model, part):
        return tally.axes, np.array(tally.rows, float)
    axes = tuple(grid_without_rows(part, variable) for variable in part.variables)
    if math.prod(axis.size for axis in axes) > MOST_POINTS:
        axes = tuple(map(_commonest_levels, part.variables, axes))
    return axes, np.full(math.prod(axis.size for axis in axes), np.nan)


def lists_every_level(part: Part) -> bool:
    """Whether all its variables are categories, with few enough combinations that each is listed."""
    counts = [len(variable.levels) for variable in part.variables]
    return all(counts) and math.prod(count + 1 for count in counts) <= MOST_POINTS


def _commonest_levels(variable: Variable, axis: Axis, most: int = 30) -> Axis:
    if variable.shares is None:
        return axis
    levels = sorted({*np.argsort(-variable.shares)[:most].tolist(), int(variable.base)})
    return Axis(axis.column, "levels", levels=tuple(levels))


def margins_of(model: Model, part: Part, *values: Array) -> Array | None:
    """Half the width of the 95% band at these values, where the model has standard errors for it."""
    if part.table:
        saved = part.table.lookup.se
        return _BAND * part.table.at(np.array(saved), *values) if saved else None
    if model.standard_errors is None or len(values) > 1 or model.breakdown.is_in_products(part):
        return None
    (variable,), column = part.variables, part.variables[0].column
    errors = _BAND * model.standard_errors[:, 1 + model.terms.starts[variable.position] :]
    if isinstance(part, Curve) and part.is_line:
        return errors[:, :1] * np.abs(values[0] - variable.base)
    # The errors are of differences from the reference, so they serve no other base, but for two levels.
    if isinstance(column, CategoryColumn) and column.has_reference:
        errors = np.pad(errors[:, : len(column.levels) - 1], [(0, 0), (1, 0)])
        errors = errors[:, ::-1] if len(column.levels) == 2 and variable.base else errors
        if not errors[:, int(variable.base)].any():
            return np.pad(errors, [(0, 0), (0, 1)], constant_values=np.nan)[:, values[0]]
    return None


def ranked(model: Model) -> tuple[Array, Array]:
    """The parts' numbers from the largest down, and in that order their sds over the training rows."""
    breakdown = model.breakdown
    sizes, exact = breakdown.sizes()
    if not exact.all():
        tallied = {tally.term: tally.size for tally in model.training_tallies}
        rough = np.flatnonzero(~exact)
        for at, number in enumerate(rough[np.argsort(-sizes[rough], kind="stable")].tolist()):
            if breakdown.names[number] in tallied:
                sizes[number] = tallied[breakdown.names[number]]
            elif at < _MOST_SIZED:
                sizes[number] = list_effects(model, breakdown.part(number)).effects.std(1).mean()
    order = np.argsort(-sizes, kind="stable")
    return order, sizes[order]


def value_heading(at: int) -> str:
    """The heading of a term's first variable, its second, and so on."""
    return f"value_{at + 1}" if at else "value"


def effects(model: Model) -> Any:
    """The frame of `Estimator.effects`: a row for each point of each term, for each output in turn."""
    listings = [list_effects(model, model.breakdown.part(number)) for number in ranked(model)[0].tolist()]
    outputs = len(model.coef)

    def joined(arrays: Any) -> Array:
        return np.concatenate([np.zeros(0), *(np.ravel(own) for own in arrays)])

    def texts(labels_of: Any) -> list[str | None]:
        return [text for own in listings for text in labels_of(own) * outputs]

    columns: dict[str, Any] = {"term": texts(lambda own: [own.part.name] * len(own.rows))}
    if kind := model.output_kind:
        names = model.output_names
        columns[kind] = [name for own in listings for name in names for _ in own.rows]
    for at in range(max((len(own.values) for own in listings), default=1)):
        columns[value_heading(at)] = texts(
            lambda own, at=at: own.labels(at) if at < len(own.values) else [None] * len(own.rows)
        )
    columns["effect"] = joined(own.effects for own in listings) + 0.0
    if ratio_name(model):
        with np.errstate(over="ignore"):
            columns["ratio"] = np.exp(joined(log_ratios(model, own.effects) for own in listings))
    columns["rows"] = joined(np.tile(own.rows, outputs) for own in listings)
    if any(own.margins is not None for own in listings):
        margins = joined(own.effects * np.nan if own.margins is None else own.margins for own in listings)
        columns |= {"lower": columns["effect"] - margins, "upper": columns["effect"] + margins}
    return frame_like(columns, None, model)
