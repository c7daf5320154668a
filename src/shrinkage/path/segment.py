"""Solutions for consecutive values of `lam`, as the path hands them up."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from shrinkage.arrays import Array


@dataclass(frozen=True)
class Segment:
    """θ is (lams, outputs, columns) in the solvers' units; gaps and losses are over the null loss."""

    lams: Array
    columns: Array
    theta: Array
    gaps: Array
    losses: Array
    # The methods that have run for these solutions and those before them.
    solvers: tuple[str, ...] = ()

    def __getitem__(self, run: slice | Array) -> "Segment":
        return replace(
            self, lams=self.lams[run], theta=self.theta[run], gaps=self.gaps[run], losses=self.losses[run]
        )

    def on(self, columns: Array) -> Array:
        """θ in other sorted columns, with zeros in the new ones."""
        if np.array_equal(columns, self.columns):
            return self.theta
        at = np.searchsorted(self.columns, columns)
        theta = self.theta.take(at, -1)
        theta *= self.columns[at] == columns
        return theta

    def support(self) -> Array:
        """The columns that some solution uses, and the intercept's."""
        used = np.asarray(self.theta.any((0, 1)))
        used[-1] = True
        return self.columns[used]


def join(segments: Iterable[Segment]) -> Segment:
    parts = list(segments)
    if len(parts) == 1:
        return parts[0]
    used = np.zeros(parts[0].columns[-1] + 1, bool)
    for part in parts:
        used[part.support()] = True
    columns = np.flatnonzero(used)
    lams, gaps, losses = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("lams", "gaps", "losses")
    )
    theta = np.concatenate([part.on(columns) for part in parts])
    return Segment(lams, columns, theta, gaps, losses, merged(*(part.solvers for part in parts)))


def merged(*names: tuple[str, ...]) -> tuple[str, ...]:
    """Each name once, in order of first appearance."""
    return tuple(dict.fromkeys(chain(*names)))


def batches(segments: Iterable[Segment], size: int) -> Iterator[Segment]:
    """The same solutions, with neighbours joined while θ has about `size` entries or fewer."""
    parts: list[Segment] = []
    for part in segments:
        if parts and sum(len(each.lams) for each in [*parts, part]) * part.theta[0].size > size:
            yield join(parts)
            parts = []
        parts.append(part)
    if parts:
        yield join(parts)
