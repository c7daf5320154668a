"""One term's picture: a curve with its band and the data's spread, every level, or a surface."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.model.effects import list_effects, log_ratios, margins_of, point_label, ratio_name, tally_of
from shrinkage.model.model import Model
from shrinkage.model.parts import Curve, Levels, Part
from shrinkage.model.tally import Tally
from shrinkage.model.variables import Variable
from shrinkage.plot.chart import (
    BLUE,
    FAINT,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    Axis,
    Band,
    Cells,
    Chart,
    Line,
    Mark,
    Points,
    Rule,
)
from shrinkage.plot.evidence import LABEL_LENGTH, target_label
from shrinkage.plot.ticks import date_ticks
from shrinkage.terms.lookup import WEEKDAYS
from shrinkage.text import number, printable

_CURVE_POINTS, _SURFACE_SIDE = 150, 30
_MOST_LEVELS, _MOST_LEVELS_OF_SURFACE = 60, 14
_LEVEL_LENGTH = 16
# The share of the picture's height that the bars of the data's spread take.
_SPREAD_HEIGHT = 0.16
# The share of the rows at each end that a picture leaves out if they lie far from the rest.
_TAIL, _FAR = 0.005, 0.25
_LARGEST_LOG = 200.0
_SHADES = 6
_FEW_VALUES = 5
_CALENDAR = {"season": "day of the year", "hour": "hour of the day", "weekday": "day of the week"}


@dataclass(frozen=True)
class Units:
    """Effects as the reader thinks of them: a ratio where the link has one, else a change in the target."""

    model: Model

    @property
    def ratio(self) -> str | None:
        return ratio_name(self.model)

    @property
    def label(self) -> str:
        model = self.model
        target = printable(model.target or "the target", LABEL_LENGTH)
        if self.ratio:
            return f"factor on {target}" if self.ratio == "ratio" else self.ratio
        return "change in score" if model.classes is not None else f"change in {target}"

    @property
    def none(self) -> float:
        return 1.0 if self.ratio else 0.0

    def of(self, effects: Array) -> Array:
        """From (outputs, points) on the link's scale."""
        return self.of_logs(log_ratios(self.model, effects))

    def of_logs(self, logs: Array) -> Array:
        return np.exp(logs.clip(-_LARGEST_LOG, _LARGEST_LOG)) if self.ratio else logs

    def axis(self, *values: Array) -> Axis:
        return Axis.around(self.label, self.none, *values, log=bool(self.ratio))


def effect(model: Model, part: Part, output: int = 0) -> Chart:
    """`output` is the class or target that a surface shows. Curves and levels show the first eight."""
    if len(part.variables) > 2:
        raise InputError(f"{part.name!r} has {len(part.variables)} columns, too many to draw. See effects().")
    if isinstance(part, Curve):
        return _curve(model, part)
    return _levels(model, part) if isinstance(part, Levels) else _pair(model, part, output)


def bulk_points(model: Model, part: Part, at: int = 0) -> Array:
    """The points of one number's grid, without an end that only a few far rows reach."""
    tally = tally_of(model, part)
    if tally:
        axes, rows = tally.axes, np.array(tally.rows, float)
    else:
        listing = list_effects(model, part, every_point=True)
        axes, rows = listing.axes, listing.rows
    points = np.array(axes[at].knots or [part.variables[at].base])
    if axes[at].kind == "steps":  # The outer bands have no end, so they get some room.
        room = 0.1 * np.ptp(points) or 0.5
        return np.r_[points[0] - room, points, points[-1] + room]
    counts = (
        np.moveaxis(rows.reshape([axis.size for axis in axes]), at, 0).reshape(axes[at].size, -1).sum(1)[:-1]
    )
    for end, inner in ((0, 1), (-1, -2)):
        is_far = len(points) > 4 and abs(points[end] - points[inner]) > _FAR * abs(points[-2] - points[1])
        if is_far and counts[end] <= 2 * _TAIL * counts.sum():
            points, counts = np.delete(points, end), np.delete(counts, end)
    return points


def _title(part: Part) -> str:
    return f"Effect of {printable(part.name, 2 * LABEL_LENGTH)}"


def _across(variable: Variable, points: Array) -> Axis:
    name = printable(variable.column.name, LABEL_LENGTH)
    x = Axis.around(f"{name}: {_CALENDAR[variable.calendar]}" if variable.calendar else name, points)
    if variable.calendar == "weekday":
        return Axis(x.label, (-0.5, 6.5), labels={float(day): text[:3] for day, text in enumerate(WEEKDAYS)})
    return replace(x, labels=date_ticks(*x.limits)) if variable.is_date else x


def _series(model: Model) -> list[tuple[int, str, str]]:
    """Each output that is drawn, with its colour and its label."""
    names = [""] if len(model.coef) == 1 else [printable(name, LABEL_LENGTH) for name in model.output_names]
    return [(k, colour, name) for k, (colour, name) in enumerate(zip(PALETTE, names, strict=False))]


def _along(part: Part, at: int, points: Array) -> Array:
    """Where to evaluate a curve: evenly, and on both sides of each step."""
    if part.variables[at].calendar == "weekday":
        return np.arange(float(len(WEEKDAYS)))
    knots = np.array(part.table.lookup.axes[at].knots) if part.table else points
    knots = knots[(knots > points[0]) & (knots <= points[-1])]
    is_steps = part.table and part.table.lookup.axes[at].kind == "steps"
    even = np.linspace(points[0], points[-1], _CURVE_POINTS)
    return np.union1d(even, np.r_[knots, np.nextafter(knots, -np.inf)] if is_steps else knots)


def _curve(model: Model, part: Curve) -> Chart:
    units, variable, points = Units(model), part.variables[0], bulk_points(model, part)
    grid = _along(part, 0, points)
    logs, margins = log_ratios(model, part(grid)), margins_of(model, part, grid)
    marks: list[Mark] = [Rule("y", units.none, GREY)]
    extent = [units.of_logs(logs)]
    for k, colour, name in _series(model):
        if margins is not None and len(logs) == 1 and np.isfinite(margins).all():
            extent += [units.of_logs(logs[k] + sign * margins[k]) for sign in (-1, 1)]
            marks.append(Band(grid, extent[-2], extent[-1], colour, "95% band"))
        marks.append(Line(grid, extent[0][k], colour, name))
    marks.append(Points(np.array([variable.base]), np.array([units.none]), INK, radius=3.5))
    y, caption = units.axis(*extent), f"Against {base_text(part)}, with the other columns held as they are."
    if tally := tally_of(model, part):
        y, bars = _with_spread(y, tally, points)
        marks.insert(0, bars)
        ends = tally.axes[0].knots[0], tally.axes[0].knots[-1]
        if ends[0] < points[0] or ends[1] > points[-1]:
            least, greatest = map(variable.short_label, ends)
            caption += f" A few rows lie beyond the picture: all run from {least} to {greatest}."
    if getattr(variable.column, "n_missing", 0) and len(logs) == 1:
        caption += f" A missing value gives {number(units.of(part.missing[:, None])[0, 0], 3)}."
    return Chart(_title(part), caption, _across(variable, points), y, tuple(marks))


def base_label(part: Part) -> str:
    """The level, value or band at which a part of one column is 0."""
    variable = part.variables[0]
    if part.table and (axis := part.table.lookup.axes[0]).kind == "steps":
        return point_label(variable, axis, variable.base)
    return variable.short_label(variable.base)


def base_text(part: Part) -> str:
    variable, label = part.variables[0], printable(base_label(part), LABEL_LENGTH)
    return f"'{label}'" if variable.levels else f"{printable(variable.name, LABEL_LENGTH)} = {label}"


def _with_spread(y: Axis, tally: Tally, shown: Array) -> tuple[Axis, Band]:
    """The axis with room at the bottom, and bars there for the rows at each point."""
    points, rows = np.array(tally.axes[0].knots), np.array(tally.rows[:-1], float)
    inside = (points >= shown[0]) & (points <= shown[-1])
    points, rows = points[inside], rows[inside]
    half = 0.42 * min(np.median(np.diff(points)) if len(points) > 1 else 1.0, np.ptp(shown) / 10 or 1.0)
    y = replace(y, limits=(float(y.at_share(-_SPREAD_HEIGHT / (1 - _SPREAD_HEIGHT))), y.limits[1]))
    heights = y.at_share(_SPREAD_HEIGHT * np.outer(rows / rows.max(initial=1), [0, 1, 1, 0]).ravel())
    edges = (points[:, None] + half * np.array([-1, -1, 1, 1])).ravel()
    return y, Band(edges, np.full(len(edges), y.limits[0]), heights, GREY, "rows", opacity=0.4)


def _levels(model: Model, part: Levels) -> Chart:
    units, listing = Units(model), list_effects(model, part)
    shares = part.variables[0].shares
    assert shares is not None
    commonest = np.argsort(-np.append(shares, 0)[listing.values[0]], kind="stable")
    shown = np.sort(commonest[:_MOST_LEVELS])
    logs, labels = log_ratios(model, listing.effects)[:, shown], listing.labels(0)
    places, values = -np.arange(len(shown), dtype=float), units.of_logs(logs)
    marks: list[Mark] = [Rule("x", units.none, GREY)]
    extent = [values]
    if listing.margins is not None and len(logs) == 1:
        extent.append(units.of_logs(logs + np.outer([-1, 1], listing.margins[0, shown])))
        marks += [
            Line(ends, np.full(2, at), FAINT, width=3) for ends, at in zip(extent[1].T, places, strict=True)
        ]
    marks += [Points(values[k], places, colour, name, radius=4) for k, colour, name in _series(model)]
    names = {at: printable(labels[row], LABEL_LENGTH) for at, row in zip(places.tolist(), shown, strict=True)}
    x = units.axis(*extent)
    more = f" The commonest {len(shown)} of {len(labels):,} are drawn." * (len(shown) < len(labels))
    return Chart(
        _title(part),
        f"Each level against {base_text(part)}.{more}",
        replace(x, label=f"{x.label}, against {base_text(part)}"),
        Axis("", (places[-1] - 0.6, 0.6), labels=names),
        tuple(marks),
    )


def _side(model: Model, part: Part, at: int) -> tuple[Axis, Array, Array]:
    """One side of a surface: its axis, its cells' edges, and the value at the middle of each."""
    variable = part.variables[at]
    if variable.shares is not None:
        listed = part.table.lookup.axes[at].levels if part.table else range(len(variable.levels))
        commonest = sorted(listed, key=(-variable.shares).__getitem__)[:_MOST_LEVELS_OF_SURFACE]
        levels = [level for level in listed if level in commonest]
        labels = {float(k): printable(variable.label(level), _LEVEL_LENGTH) for k, level in enumerate(levels)}
        edges = np.arange(len(levels) + 1) - 0.5
        axis = Axis(printable(variable.name, LABEL_LENGTH), (edges[0], edges[-1]), labels=labels)
        return axis, edges, np.array(levels)
    points = bulk_points(model, part, at)
    axis = _across(variable, points)
    edges = np.linspace(
        *axis.limits, (len(WEEKDAYS) if variable.calendar == "weekday" else _SURFACE_SIDE) + 1
    )
    return axis, edges, (edges[1:] + edges[:-1]) / 2


def _named(variable: Variable, value: float) -> str:
    return " = ".join(printable(text, LABEL_LENGTH) for text in (variable.name, variable.short_label(value)))


def _few_values(model: Model, part: Part, at: int) -> Array:
    """The values of a number that has only a few whole ones, such as 0 and 1; else none."""
    axis = list_effects(model, part).axes[at]
    is_whole = axis.kind == "curve" and not any(knot % 1 for knot in axis.knots)
    return np.array(axis.knots if is_whole and np.ptp(axis.knots) < _FEW_VALUES else ())


def _pair(model: Model, part: Part, output: int) -> Chart:
    """A line for each level where a number meets a few levels, and else a map."""
    units, order = Units(model), [0, 1]
    counts = [len(own.levels) or len(_few_values(model, part, at)) for at, own in enumerate(part.variables)]
    has_levels = [bool(own.levels) for own in part.variables]
    if counts[0] and (not counts[1] or (has_levels[0], counts[0]) > (has_levels[1], counts[1])):
        order.reverse()  # Long labels fit better down the side.
    (x, x_edges, across), (y, y_edges, down) = (_side(model, part, at) for at in order)
    first, second = (part.variables[at] for at in order)
    as_lines = not first.levels and 0 < counts[order[1]] <= len(PALETTE)
    if as_lines and not second.levels:
        down = _few_values(model, part, order[1])
    if as_lines:
        across = _along(part, order[0], bulk_points(model, part, order[0]))
    grid = np.meshgrid(across, down)
    logs = log_ratios(model, part(*(grid[at].ravel() for at in order)))[output].reshape(grid[0].shape)
    which = f", for {printable(model.output_names[output], LABEL_LENGTH)}" if len(model.coef) > 1 else ""
    title = _title(part) + which
    bases = " and ".join(_named(own, own.base) for own in part.variables)
    caption = f"The {units.label} that the pair brings beyond each column's own effect, against {bases}."
    if as_lines:
        values, names = units.of_logs(logs), (_named(second, value) for value in down)
        lines = map(Line, [across] * len(down), values, PALETTE, names)
        return Chart(title, caption, x, units.axis(values), (Rule("y", units.none, GREY), *lines))
    return Chart(title, caption, x, y, shaded(x_edges, y_edges, logs, units))


def shaded(x_edges: Array, y_edges: Array, logs: Array, units: Units) -> tuple[Cells, ...]:
    """Blue cells where the (down, across) effects raise the prediction, and orange where they lower it."""
    step, marks = np.abs(logs).max() / _SHADES or 1.0, []
    shades = np.rint(logs / step)
    present = np.unique(shades[shades != 0]).astype(int).tolist()
    for shade in present:
        is_named = shade in (present[0], present[-1]) or shade % 3 == 0
        label = number(float(units.of_logs(np.array(shade * step))), 3) if is_named else ""
        colour = BLUE if shade > 0 else ORANGE
        marks.append(Cells(x_edges, y_edges, shades == shade, colour, label, 0.9 * abs(shade) / _SHADES))
    return tuple(marks)


def outcome_label(model: Model) -> str:
    """What a tally's actual and expected totals are, for each unit of its weight."""
    if model.baseline:
        return "events for each unit of time"
    if model.classes is not None:
        return (
            f"share that are '{printable(model.output_names[1], LABEL_LENGTH)}'"
            if len(model.coef) == 1
            else "share"
        )
    if model.fitted_family.non_negative and (model.has_exposure or model.has_offset):
        return f"rate of {target_label(model)}"
    name = printable(model.target or "target", LABEL_LENGTH)
    return f"typical {name}" if model.log_target else f"mean {name}"


def outcome_means(model: Model, totals: Array, weights: Array) -> Array:
    """Totals for each unit of weight, in the target's own units. NaN where there is no weight."""
    means = totals / np.where(weights > 0, weights, np.nan)
    return np.exp(means.clip(max=_LARGEST_LOG)) if model.log_target else means


def actual_against_expected(model: Model, part: Curve) -> Chart | None:
    """The target's mean along a number, beside the predictions'. None if the rows were not tallied."""
    tally = tally_of(model, part)
    if tally is None or not any(tally.weights[:-1]):
        return None
    weights = np.array(tally.weights[:-1])
    filled = np.flatnonzero(weights)
    x, marks, extent = np.array(tally.axes[0].knots)[filled], list[Mark](), []
    for k, colour, name in _series(model)[: len(tally.actual)]:
        actual, expected = (
            outcome_means(model, np.array(own[k])[filled], weights[filled])
            for own in (tally.actual, tally.expected)
        )
        marks.append(Line(x, expected, colour, name or "expected by the model"))
        marks.append(Points(x, actual, colour if name else ORANGE, "" if name else "actual", radius=3.5))
        extent += [actual, expected]
    caption = "The rows in groups by this column. Dots that stray from the line in a pattern are a poor fit."
    across = _across(part.variables[0], np.r_[x, bulk_points(model, part)])
    return Chart(
        "Actual against expected", caption, across, Axis.around(outcome_label(model), *extent), tuple(marks)
    )
