"""A model of one or two numbers, drawn whole over its training rows, for the report."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.model.model import Model, likeliest
from shrinkage.model.training import quietly
from shrinkage.plot.chart import BLUE, GREY, PALETTE, Axis, Cells, Chart, Line, Mark, Points
from shrinkage.plot.evidence import LABEL_LENGTH
from shrinkage.plot.term_pictures import Units, shaded
from shrinkage.text import printable

_CURVE_POINTS, _GRID_SIDE, _MAP_SIDE = 300, 160, 40
_MOST_POINTS = 1500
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
    draw = _curve if len(positions) == 1 else _map
    return draw(model, dict(zip(positions, axes, strict=True)), [values[j] for j in positions], known.y[0])


def _eta(model: Model, columns: dict[int, Array]) -> Array:
    """(points, outputs)."""
    breakdown = model.breakdown
    parts = map(breakdown.part, range(len(breakdown)))
    total = np.repeat(breakdown.baseline[:, None], len(next(iter(columns.values()))), 1)
    return sum((part(*(own.values(columns) for own in part.variables)) for part in parts), total).T


def _dots(x: Array, y: Array, colour: str, label: str, rows: int) -> Points:
    return Points(x, y, colour, label, *((3.0, 0.85) if rows < 300 else (1.8, 0.5)))


def _curve(model: Model, axes: dict[int, Axis], values: list[Array], y: Array) -> Chart:
    ((position, x),), marks = axes.items(), list[Mark]()
    grid = np.linspace(*x.limits, _CURVE_POINTS)
    eta, caption = _eta(model, {position: grid}), "The model's prediction, over the training rows."
    if model.classes is None:
        y = np.exp(y) if model.log_target else y
        up = Axis.around(printable(model.target or "target", LABEL_LENGTH), y)
        # An overfitted curve may leave the data by any distance, and is cut off far outside the picture.
        curve = model.to_predictions(eta.clip(max=700) if model.log_target else eta).clip(
            *up.at_share(np.array([-9, 10]))
        )
        return Chart(
            "Fitted curve", caption, x, up, (_dots(values[0], y, GREY, "", len(y)), Line(grid, curve, BLUE))
        )
    chances, two = model.to_probabilities(eta), len(model.coef) == 1
    for k, colour in zip(range(two, len(model.classes)), PALETTE, strict=False):
        marks.append(_dots(values[0], 1.0 * (y if two else y == k), colour, "", len(y)))
        marks.append(Line(grid, chances[:, k], colour, printable(model.output_names[k], LABEL_LENGTH)))
    return Chart("Fitted curve", caption, x, Axis.around("probability", 0.0, 1.0), tuple(marks))


def _map(model: Model, axes: dict[int, Axis], values: list[Array], y: Array) -> Chart:
    side = _MAP_SIDE if model.classes is None else _GRID_SIDE
    edges = [np.linspace(*axis.limits, side + 1) for axis in axes.values()]
    grid = np.meshgrid(*((own[1:] + own[:-1]) / 2 for own in edges))
    eta, (across, up) = _eta(model, dict(zip(axes, map(np.ravel, grid), strict=True))), axes.values()
    if model.classes is None:
        units, changes = Units(model), (eta[:, 0] - model.breakdown.baseline[0]).reshape(side, side)
        marks: list[Mark] = [
            *shaded(edges[0], edges[1], changes, units),
            _dots(values[0], values[1], GREY, "", len(y)),
        ]
        caption = f"The {units.label}, against a typical row. The dots are the training rows."
        return Chart("Fitted surface", caption, across, up, tuple(marks))
    regions, marks = likeliest(eta).reshape(side, side), []
    for k, name in enumerate(model.output_names):
        colour, own = PALETTE[k % len(PALETTE)], np.rint(y) == k
        marks.insert(0, Cells(edges[0], edges[1], regions == k, colour, "", _REGION_OPACITY))
        marks.append(_dots(values[0][own], values[1][own], colour, printable(name, LABEL_LENGTH), len(y)))
    caption = "Each colour is where that class is the likeliest. The dots are the training rows."
    return Chart("Decision boundary", caption, across, up, tuple(marks))
