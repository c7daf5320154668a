"""A chart on Matplotlib axes. Matplotlib is imported only when something is drawn."""

from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.errors import InputError
from shrinkage.plot.chart import FAINT, GRID, Band, Cells, Chart, Line, Mark, Points, Rule
from shrinkage.plot.ticks import ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS_PER_PIXEL = 0.75
# A longer legend would hide the lines, so on a figure of our own it goes beside them.
_MOST_INSIDE = 5
_INCHES_A_LEVEL = 0.2


def draw(chart: Chart, ax: "Axes | None" = None) -> "Axes":
    beside = ax is None and len(chart.legend) > _MOST_INSIDE
    if ax is None:
        from matplotlib import pyplot

        height = max(4.2, 1 + _INCHES_A_LEVEL * len(chart.y.labels or ()))
        _, ax = pyplot.subplots(figsize=(8.0 if beside else 6.0, height), layout="constrained")
    artists = [(_draw_mark(ax, mark), mark.label) for mark in chart.marks]
    ax.set(xscale="log" if chart.x.log else "linear", yscale="log" if chart.y.log else "linear")
    ax.set(xlim=chart.x.limits, ylim=chart.y.limits)
    for axis, drawn in ((chart.x, ax.xaxis), (chart.y, ax.yaxis)):
        if axis.log or axis.labels:  # Matplotlib would write an odds ratio of 2 as 2×10⁰.
            labels = ticks(axis)
            drawn.set_ticks(list(labels), list(labels.values()), parse_math=False)
            drawn.set_ticks([], minor=True)
    # Names are text: a pair of dollar signs must not start a formula.
    ax.set_title(chart.title, parse_math=False)
    ax.set_xlabel(chart.x.label, parse_math=False)
    ax.set_ylabel(chart.y.label, parse_math=False)
    ax.grid(color=GRID)
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(FAINT)
    if chart.legend:
        named = [(artist, label) for artist, label in artists if label]
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {"loc": "best"}
        # Labels go in afterwards, as some versions drop those that begin with an underscore.
        handles = [artist for artist, _ in named]
        legend = ax.legend(handles, [" "] * len(named), fontsize="small", edgecolor="none", **place)
        for text, (_, label) in zip(legend.get_texts(), named, strict=True):
            text.set(text=label, parse_math=False)
    return ax


def side_by_side(count: int, given: Any) -> Any:
    """The given axes, or a new row of them."""
    if given is None:
        from matplotlib import pyplot

        _, grid = pyplot.subplots(1, count, figsize=(3.6 * count, 3.4), layout="constrained", squeeze=False)
        return grid[0]
    if np.size(given) != count:
        raise InputError(f"ax has {np.size(given)} axes for {count} models. Give one for each, or None.")
    return given


def _draw_mark(ax: "Axes", mark: Mark) -> Any:
    style: dict[str, Any] = {"color": mark.colour, "label": mark.label}
    if isinstance(mark, Line | Rule):
        style["linestyle"] = "--" if mark.dashed else "-"
    match mark:
        case Line():
            return ax.plot(mark.x, mark.y, linewidth=_POINTS_PER_PIXEL * mark.width, **style)[0]
        case Band():
            return ax.fill_between(mark.x, mark.low, mark.high, alpha=mark.opacity, linewidth=0, **style)
        case Cells():
            from matplotlib.colors import ListedColormap
            from matplotlib.patches import Patch

            cells = np.ma.masked_array(np.ones(mark.filled.shape), ~mark.filled)
            ax.pcolormesh(mark.x, mark.y, cells, cmap=ListedColormap([mark.colour]), alpha=mark.opacity)
            return Patch(alpha=mark.opacity, linewidth=0, **style)
        case Points():
            area = (2 * _POINTS_PER_PIXEL * mark.radius) ** 2
            return ax.scatter(mark.x, mark.y, s=area, alpha=mark.opacity, linewidths=0, **style)
        case Rule():
            return (ax.axvline if mark.on == "x" else ax.axhline)(mark.at, linewidth=1, **style)
