"""A picture as plain data. `svg` and `axes` each draw it, and neither knows what it means."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from shrinkage.arrays import Array

# Told apart with the common kinds of colour blindness, and dark enough for a thin line on white.
PALETTE = ("#0b6fb8", "#d55e00", "#009e73", "#c8659f", "#e0a000", "#56b4e9", "#5b3a9e", "#8c5a2b")
BLUE, ORANGE, GREEN = PALETTE[:3]
INK, GREY, FAINT, GRID = "#1c2530", "#78838f", "#c3cad2", "#e8ebef"
BAND_OPACITY = 0.16
_MARGIN = 0.05


@dataclass(frozen=True)
class Axis:
    """`limits` are (left, right) or (bottom, top), so a decreasing pair reverses the axis."""

    label: str
    limits: tuple[float, float]
    log: bool = False
    # The ticks, where they are not round numbers: levels, or dates.
    labels: Mapping[float, str] | None = None

    @classmethod
    def around(cls, label: str, *values: Array | float, log: bool = False) -> "Axis":
        """An axis with room for the values."""
        joined = np.concatenate([np.ravel(part) for part in values]).astype(np.float64)
        spread = np.log10(joined[joined > 0]) if log else joined
        spread = spread[np.isfinite(spread)]
        low, high = (float(spread.min()), float(spread.max())) if len(spread) else (0.0, 0.0)
        size = max(abs(low), abs(high))
        # Values that differ only by rounding are drawn as the constant that they are.
        pad = _MARGIN * (high - low) if high - low > 1e-12 * size else _MARGIN * size or 1.0
        return cls(label, (10 ** (low - pad), 10 ** (high + pad)) if log else (low - pad, high + pad), log)

    def share(self, values: Array | float) -> Array:
        """How far along the axis each value lies, from 0 to 1."""
        scale = np.log if self.log else np.asarray
        first, last = scale(self.limits)
        return (scale(values) - first) / (last - first)

    def at_share(self, shares: Array | float) -> Array:
        """The inverse of `share`."""
        first, last = np.log(self.limits) if self.log else self.limits
        places = first + np.asarray(shares) * (last - first)
        return np.exp(places) if self.log else places


@dataclass(frozen=True, eq=False)
class Line:
    """A mark with a `label` is listed in the legend."""

    x: Array
    y: Array
    colour: str = BLUE
    label: str = ""
    width: float = 2.0
    dashed: bool = False


@dataclass(frozen=True, eq=False)
class Band:
    x: Array
    low: Array
    high: Array
    colour: str = BLUE
    label: str = ""
    opacity: float = BAND_OPACITY


@dataclass(frozen=True, eq=False)
class Cells:
    """Some cells of a grid, filled. `x` and `y` are the edges, and `filled` is a (down, across) mask."""

    x: Array
    y: Array
    filled: Array
    colour: str = BLUE
    label: str = ""
    opacity: float = 1.0


@dataclass(frozen=True, eq=False)
class Points:
    x: Array
    y: Array
    colour: str = BLUE
    label: str = ""
    radius: float = 3.0
    opacity: float = 1.0


@dataclass(frozen=True)
class Rule:
    """A thin line across the whole picture, where the axis `on` has the value `at`."""

    on: Literal["x", "y"]
    at: float
    colour: str = GREY
    label: str = ""
    dashed: bool = True


Mark: TypeAlias = Line | Band | Cells | Points | Rule


@dataclass(frozen=True)
class Chart:
    """Marks are drawn in order, the last on top. `caption` says how to read them."""

    title: str
    caption: str
    x: Axis
    y: Axis
    marks: tuple[Mark, ...]

    @property
    def legend(self) -> list[Mark]:
        return [mark for mark in self.marks if mark.label]
