"""A model of one or two numbers, drawn whole over its training rows, for the report."""

from collections.abc import Callable

import numpy as np

from shrinkage.arrays import Array
from shrinkage.model.model import Model, likeliest
from shrinkage.model.training import quietly
from shrinkage.plot.chart import BLUE, GREY, INK, PALETTE, Axis, Cells, Chart, Line, Mark, Points
from shrinkage.plot.evidence import LABEL_LENGTH
from shrinkage.plot.term_pictures import Units, shaded
from shrinkage.text import printable

_CURVE_POINTS, _GRID_SIDE, _MAP_SIDE = 600, 160, 40
_MOST_POINTS, _FEW_ROWS = 1500, 300
_REGION_OPACITY = 0.18


def whole_model(model: Model) -> Chart | None:
    """The fitted curve, the decision boundary or a map of the prediction; None for any other model."""
    training, columns = model.training, model.terms.column_names if model.n_inputs <= 4 else ()
    positions = [j for j in range(len(columns)) if model.terms.starts[j] < model.terms.starts[j + 1]]
    positions = positions if 0 < len(positions) <= 2 else model.used_columns.tolist()
    if not (0 < len(positions) <= 2 and training and training.is_at_hand) or model.output_kind == "target":
        return None
    if model.has_offset or model.has_exposure or model.baseline:
        return None
    if model.encoding and any(model.encoding.column(j).kind != "number" for j in positions):
        return None
    X, known, _ = training.rows(model, _MOST_POINTS)
    with quietly():
        values = model.breakdown.read(X, positions)
    names = (model.encoding.names[j] if model.encoding else f"x{j}" for j in positions)
    axes = [
        Axis.around(printable(name, LABEL_LENGTH), values[j])
        for name, j in zip(names, positions, strict=True)
    ]
    if len(positions) == 1:
        (j,), y = positions, np.exp(known.y[0]) if model.log_target else known.y[0]
        return curve_chart(model, axes[0], lambda grid: _eta(model, {j: grid}), values[j], y)
    return _map(model, dict(zip(positions, axes, strict=True)), [values[j] for j in positions], known.y[0])


def _eta(model: Model, columns: dict[int, Array]) -> Array:
    """(points, outputs)."""
    breakdown = model.breakdown
    parts = map(breakdown.part, range(len(breakdown)))
    total = np.repeat(breakdown.baseline[:, None], len(next(iter(columns.values()))), 1)
    return sum((part(*(own.values(columns) for own in part.variables)) for part in parts), total).T


def dots(x: Array, y: Array, colour: str, label: str, rows: int) -> Points:
    """Some of a picture's `rows`, thinned and fainter if those are many."""
    step, (radius, opacity) = -(-rows // _MOST_POINTS), (3.2, 0.85) if rows < _FEW_ROWS else (1.8, 0.5)
    return Points(x[::step], y[::step], colour, label, radius, opacity)


def curve_chart(model: Model, across: Axis, eta_of: Callable[[Array], Array], x: Array, y: Array) -> Chart:
    """The prediction or each class's probability, over the rows. For classes, `y` is positions among them."""
    grid = np.linspace(*across.limits, _CURVE_POINTS)
    eta, marks = eta_of(grid), list[Mark]()
    if model.classes is None:
        # The axis fits the data. An overfitted curve may leave them by any distance, and is cut off.
        room = 0.2 * np.ptp(y)
        up = Axis.around(printable(model.target or "y", LABEL_LENGTH), y - room, y + room)
        curve = model.to_predictions(eta.clip(max=700) if model.log_target else eta)
        marks += [Line(grid, curve.clip(*up.at_share(np.array([-9, 10]))), BLUE), dots(x, y, INK, "", len(y))]
    else:
        up, chances = Axis.around("probability", 0.0, 1.0), model.to_probabilities(eta)
        two = len(model.coef) == 1  # The second class's curve then says it all.
        for k in [1] if two else range(len(model.classes)):
            colour, name = PALETTE[k % len(PALETTE)], printable(model.output_names[k], LABEL_LENGTH)
            marks += [
                Line(grid, chances[:, k], colour, name),
                dots(x, 1.0 * (y if two else y == k), colour, "", len(y)),
            ]
    return Chart("Fitted curve", "The model's prediction, over the training rows.", across, up, tuple(marks))


def _map(model: Model, axes: dict[int, Axis], values: list[Array], y: Array) -> Chart:
    side = _MAP_SIDE if model.classes is None else _GRID_SIDE
    edges = [np.linspace(*axis.limits, side + 1) for axis in axes.values()]
    grid = np.meshgrid(*((own[1:] + own[:-1]) / 2 for own in edges))
    eta, (across, up) = _eta(model, dict(zip(axes, map(np.ravel, grid), strict=True))), axes.values()
    if model.classes is None:
        units, changes = Units(model), (eta[:, 0] - model.breakdown.baseline[0]).reshape(side, side)
        marks: list[Mark] = [
            *shaded(edges[0], edges[1], changes, units),
            dots(values[0], values[1], GREY, "", len(y)),
        ]
        caption = f"The {units.label}, against a typical row. The dots are the training rows."
        return Chart("Fitted surface", caption, across, up, tuple(marks))
    regions, marks = likeliest(eta).reshape(side, side), []
    for k, name in enumerate(model.output_names):
        colour, own = PALETTE[k % len(PALETTE)], np.rint(y) == k
        marks.insert(0, Cells(edges[0], edges[1], regions == k, colour, "", _REGION_OPACITY))
        marks.append(dots(values[0][own], values[1][own], colour, printable(name, LABEL_LENGTH), len(y)))
    caption = "Each colour is where that class is the likeliest. The dots are the training rows."
    return Chart("Decision boundary", caption, across, up, tuple(marks))
