"""A chart as inline SVG. It needs no Matplotlib, whose import alone costs more than a small fit."""

from html import escape

import numpy as np

from shrinkage.arrays import Array
from shrinkage.plot.chart import BAND_OPACITY, FAINT, GRID, INK, Band, Chart, Line, Mark, Points, Rule
from shrinkage.plot.ticks import ticks

# Small enough that the text is still legible when a phone shrinks the picture.
_WIDTH, _HEIGHT, _FONT = 460, 290, 13
_TOP, _RIGHT, _BOTTOM = 8, 22, 44
_DIGIT_WIDTH = 7.5


def to_svg(chart: Chart) -> str:
    """The axes and marks. The title and legend are left to the page, where long names can wrap."""
    x_ticks, y_ticks = ticks(chart.x), ticks(chart.y)
    left = max(64, 30 + round(_DIGIT_WIDTH * max(map(len, y_ticks.values()))))
    area = _Area(chart, _WIDTH - left - _RIGHT, _HEIGHT - _TOP - _BOTTOM)
    width, height = area.width, area.height
    grid = "".join(f"M{area.x(value):.1f} 0V{height}" for value in x_ticks)
    grid += "".join(f"M0 {area.y(value):.1f}H{width}" for value in y_ticks)
    if _DIGIT_WIDTH * sum(len(label) + 2 for label in x_ticks.values()) > width:
        x_ticks = dict(list(x_ticks.items())[::2])
    labels = [
        *(_text(label, f'x="{area.x(value):.1f}" y="{height + 18}"') for value, label in x_ticks.items()),
        *(_text(label, f'x="-7" y="{area.y(value) + 4:.1f}"', "end") for value, label in y_ticks.items()),
        _text(chart.x.label, f'x="{width / 2}" y="{height + 38}"'),
        _text(chart.y.label, f'transform="translate({_FONT - left} {height / 2}) rotate(-90)"'),
    ]
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(chart.title)}" '
        f'font-size="{_FONT}" fill="{INK}"><g transform="translate({left} {_TOP})">'
        f'<path d="{grid}" stroke="{GRID}"/><path d="M0 0V{height}H{width}" fill="none" stroke="{FAINT}"/>'
        f'{"".join(labels)}<svg class="area" width="{width}" height="{height}">'
        f"{''.join(map(area.draw, chart.marks))}</svg></g></svg>"
    )


def swatch(mark: Mark) -> str:
    """The mark's sample in a legend."""
    if isinstance(mark, Band):
        shape = f'<rect width="20" height="10" fill="{mark.colour}" opacity="{BAND_OPACITY}"/>'
    elif isinstance(mark, Points):
        shape = f'<circle cx="10" cy="5" r="3" fill="{mark.colour}"/>'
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

    def draw(self, mark: Mark) -> str:
        match mark:
            case Line():
                return _stroke(self.outline(mark.x, mark.y), mark)
            case Band():
                outline = self.outline(np.r_[mark.x, mark.x[::-1]], np.r_[mark.low, mark.high[::-1]])
                return f'<path d="{outline}" fill="{mark.colour}" opacity="{BAND_OPACITY}"/>'
            case Points():
                places = self.places(mark.x, mark.y)
                dots = "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{mark.radius:g}"/>' for x, y in places)
                return f'<g fill="{mark.colour}" fill-opacity="{mark.opacity:.2f}">{dots}</g>'
            case Rule(on="x"):
                return _stroke(f"M{self.x(mark.at):.1f} 0V{self.height}", mark)
            case _:
                return _stroke(f"M0 {self.y(mark.at):.1f}H{self.width}", mark)


def _stroke(outline: str, mark: Line | Rule) -> str:
    width = mark.width if isinstance(mark, Line) else 1.2
    dashes = ' stroke-dasharray="5 3"' if mark.dashed else ""
    style = f'fill="none" stroke="{mark.colour}" stroke-width="{width:g}" stroke-linejoin="round"{dashes}'
    return f'<path d="{outline}" {style}/>'


def _text(text: str, place: str, anchor: str = "middle") -> str:
    return f'<text {place} text-anchor="{anchor}">{escape(text)}</text>'
