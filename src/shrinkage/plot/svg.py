"""A chart as inline SVG. It needs no Matplotlib, whose import alone costs more than a small fit."""

from html import escape

import numpy as np

from shrinkage.arrays import Array
from shrinkage.plot.chart import FAINT, GREY, GRID, INK, PALETTE, Band, Cells, Chart, Line, Mark, Points, Rule
from shrinkage.plot.ticks import ticks

# Small enough that the text is still legible when a phone shrinks the picture.
_WIDTH, _HEIGHT, _FONT = 460, 290, 13
_TOP, _RIGHT, _BOTTOM = 8, 22, 44
_DIGIT_WIDTH = 7.5
# The page has a variable for each colour, which a dark theme changes.
_VARIABLES = {INK: "ink", GREY: "grey", FAINT: "faint", GRID: "grid"} | {
    own: f"c{k}" for k, own in enumerate(PALETTE)
}


def to_svg(chart: Chart) -> str:
    """The axes and marks. The title and legend are left to the page, where long names can wrap."""
    x_ticks, y_ticks = ticks(chart.x), ticks(chart.y)
    left = max(64, 30 + round(_DIGIT_WIDTH * max(map(len, y_ticks.values()))))
    area = _Area(chart, _WIDTH - left - _RIGHT, _HEIGHT - _TOP - _BOTTOM)
    width, height = area.width, area.height
    grid = "".join(f"M{area.x(value):.1f} 0V{height}" for value in x_ticks)
    grid += "".join(f"M0 {area.y(value):.1f}H{width}" for value in y_ticks)
    if chart.x.labels and len(x_ticks) > 7:  # Every level keeps a label, if only its start.
        x_ticks = {
            at: label[: max(int(width / len(x_ticks) / _DIGIT_WIDTH), 1)] for at, label in x_ticks.items()
        }
    elif _DIGIT_WIDTH * sum(len(label) + 2 for label in x_ticks.values()) > width:
        x_ticks = dict(list(x_ticks.items())[::2])
    labels = [
        *(_text(label, f'x="{area.x(value):.1f}" y="{height + 18}"') for value, label in x_ticks.items()),
        *(_text(label, f'x="-7" y="{area.y(value) + 4:.1f}"', "end") for value, label in y_ticks.items()),
        _text(chart.x.label, f'x="{width / 2}" y="{height + 38}"'),
        _text(chart.y.label, f'transform="translate({_FONT - left} {height / 2}) rotate(-90)"'),
    ]
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(chart.title)}" '
        f'font-size="{_FONT}" fill="{_paint(INK)}"><g transform="translate({left} {_TOP})">'
        f'<path d="{grid}" stroke="{_paint(GRID)}"/><path d="M0 0V{height}H{width}" '
        f'fill="none" stroke="{_paint(FAINT)}"/>'
        f'{"".join(labels)}<svg class="area" width="{width}" height="{height}">'
        f"{''.join(map(area.draw, chart.marks))}</svg></g></svg>"
    )


def swatch(mark: Mark) -> str:
    """The mark's sample in a legend."""
    if isinstance(mark, Band | Cells):
        shape = f'<rect width="20" height="10" fill="{_paint(mark.colour)}" opacity="{mark.opacity:.2f}"/>'
    elif isinstance(mark, Points):
        shape = f'<circle cx="10" cy="5" r="3" fill="{_paint(mark.colour)}"/>'
    else:
        shape = _stroke("M0 5H20", mark)
    return f'<svg width="20" height="10" aria-hidden="true">{shape}</svg>'


class _Area:
    def __init__(self, chart: Chart, width: int, height: int) -> None:
        self.chart, self.width, self.height = chart, width, height

    def x(self, values: Array | float) -> Array:
        return self.width * self.chart.x.share(values)

    def y(self, values: Array | float) -> Array:
        return self.height * (1 - self.chart.y.share(values))

    def places(self, x: Array, y: Array) -> list[list[float]]:
        places = np.column_stack([self.x(x), self.y(y)])
        return places[np.isfinite(places).all(1)].tolist()

    def outline(self, x: Array, y: Array) -> str:
        pairs = " ".join(f"{across:.1f},{down:.1f}" for across, down in self.places(x, y))
        return pairs and f"M{pairs}"

    def rectangles(self, cells: Cells) -> str:
        """One for each run of filled cells in a row."""
        across, down = self.x(cells.x), self.y(cells.y)
        rows, ends = np.nonzero(np.diff(cells.filled, prepend=False, append=False))
        return "".join(
            f"M{across[first]:.1f} {down[row]:.1f}H{across[stop]:.1f}"
            f"V{down[row + 1]:.1f}H{across[first]:.1f}z"
            for row, first, stop in zip(rows[::2], ends[::2], ends[1::2], strict=True)
        )

    def draw(self, mark: Mark) -> str:
        match mark:
            case Line():
                return _stroke(self.outline(mark.x, mark.y), mark)
            case Band():
                outline = self.outline(np.r_[mark.x, mark.x[::-1]], np.r_[mark.low, mark.high[::-1]])
                return f'<path d="{outline}" fill="{_paint(mark.colour)}" opacity="{mark.opacity:.2f}"/>'
            case Cells():
                style = f'fill="{_paint(mark.colour)}" opacity="{mark.opacity:.2f}"'
                return f'<path d="{self.rectangles(mark)}" {style} shape-rendering="crispEdges"/>'
            case Points():
                places = self.places(mark.x, mark.y)
                dots = "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{mark.radius:g}"/>' for x, y in places)
                return f'<g fill="{_paint(mark.colour)}" fill-opacity="{mark.opacity:.2f}">{dots}</g>'
            case Rule(on="x"):
                return _stroke(f"M{self.x(mark.at):.1f} 0V{self.height}", mark)
            case _:
                return _stroke(f"M0 {self.y(mark.at):.1f}H{self.width}", mark)


def _paint(colour: str) -> str:
    return f"var(--{_VARIABLES[colour]},{colour})"


def _stroke(outline: str, mark: Line | Rule) -> str:
    width = mark.width if isinstance(mark, Line) else 1.2
    dashes = ' stroke-dasharray="5 3"' if mark.dashed else ""
    style = (
        f'fill="none" stroke="{_paint(mark.colour)}" stroke-width="{width:g}" stroke-linejoin="round"{dashes}'
    )
    return f'<path d="{outline}" {style}/>'


def _text(text: str, place: str, anchor: str = "middle") -> str:
    return f'<text {place} text-anchor="{anchor}">{escape(text)}</text>'
