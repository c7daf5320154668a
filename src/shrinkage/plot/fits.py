"""A model of one or two features, drawn over its data."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.plot.axes import draw
from shrinkage.plot.chart import INK, PALETTE, Axis, Chart
from shrinkage.plot.evidence import LABEL_LENGTH, model_of
from shrinkage.plot.whole_model import curve_chart, dots
from shrinkage.text import counted, number, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID_SIDE = 200
_REGION_OPACITY = 0.13


@dataclass(frozen=True)
class Scene:
    """A model with its features before any term is added. For classes, `y` is positions among them."""

    model: Any
    X: Array
    y: Array
    names: tuple[str, ...]

    @classmethod
    def of(cls, fitted: Any, X: Any, y: Any, features: int) -> "Scene":
        model = model_of(fitted)
        is_plain = not ((model.encoding and model.encoding.special) or model.has_offset or model.has_exposure)
        if model.n_inputs != features or not is_plain:
            raise InputError(
                f"This picture is of a model of {counted(features, 'complete numeric column')} with no "
                f"offset or exposure; this one has {counted(model.n_inputs, 'feature')}. "
                "Fit another on such columns."
            )
        values, y = model.inputs(X), np.asarray(y).ravel()
        if len(y) != values.shape[0]:
            raise InputError(
                f"X has {values.shape[0]:,} rows, but y has {len(y):,}. Give one value for each row."
            )
        if model.classes is not None:
            matches = y[:, None] == model.classes
            if not (known := matches.any(1)).all():
                raise InputError(
                    f"y has {y.tolist()[known.argmin()]!r}, which is no class of the model. Check y."
                )
            y = matches.argmax(1)
        names = tuple(printable(name, LABEL_LENGTH) for name in model.terms.column_names)
        values = values.toarray() if hasattr(values, "toarray") else values
        return cls(model, np.asarray(values, np.float64), y.astype(np.float64), names)

    @property
    def title(self) -> str:
        if self.model.is_additive:
            return "additive"
        return f"degree {self.model.degree}, lam = {number(self.model.lam, 3)}"

    def label(self, position: int) -> str:
        return printable(self.model.classes[position], LABEL_LENGTH)


def fitted_curve(scene: Scene, title: str | None, ax: "Axes | None") -> "Axes":
    model, x = scene.model, Axis.around(scene.names[0], scene.X)
    chart = curve_chart(model, x, lambda grid: model.linear_predictor(grid[:, None]), scene.X[:, 0], scene.y)
    return draw(replace(chart, title=title or scene.title, caption=""), ax)


def decision_boundary(scene: Scene, title: str | None, ax: "Axes | None") -> "Axes":
    model = scene.model
    if model.classes is None:
        raise InputError("A decision boundary needs a model of classes. Use fitted_curve, with one feature.")
    x, y = (Axis.around(name, column) for name, column in zip(scene.names, scene.X.T, strict=True))
    colours = [PALETTE[k % len(PALETTE)] for k in range(len(model.classes))]
    clouds = (
        dots(scene.X[scene.y == k, 0], scene.X[scene.y == k, 1], colour, scene.label(k), len(scene.y))
        for k, colour in enumerate(colours)
    )
    ax = draw(Chart(title or scene.title, "", x, y, tuple(clouds)), ax)
    across, up = np.meshgrid(np.linspace(*x.limits, _GRID_SIDE), np.linspace(*y.limits, _GRID_SIDE))
    eta = model.linear_predictor(np.column_stack([across.ravel(), up.ravel()]))
    scores = np.hstack([0 * eta, eta]) if eta.shape[1] == 1 else eta
    for k, colour in enumerate(colours):
        lead = (scores[:, k] - np.delete(scores, k, 1).max(1)).reshape(across.shape)
        if lead.max() > 0:
            ax.contourf(across, up, lead, [0, lead.max()], colors=[colour], alpha=_REGION_OPACITY, zorder=0.6)
        if k and lead.min() < 0 < lead.max():
            ax.contour(across, up, lead, [0], colors=[INK], linewidths=1.2)
    ax.grid(False)
    return ax
