"""Solutions for consecutive values of `lam`, as the path hands them up."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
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
        lams, gaps, losses = self.lams[run], self.gaps[run], self.losses[run]
        return Segment(lams, self.columns, self.theta[run], gaps, losses, self.solvers)

    def found_by(self, solvers: tuple[str, ...]) -> "Segment":
        return Segment(self.lams, self.columns, self.theta, self.gaps, self.losses, solvers)

    def on(self, columns: Array) -> Array:
        """θ in other sorted columns, with zeros in the new ones."""
        if len(columns) == len(self.columns) and (columns == self.columns).all():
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
    columns = used.nonzero()[0]
    lams, gaps, losses = np.concatenate([(part.lams, part.gaps, part.losses) for part in parts], 1)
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
