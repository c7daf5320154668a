"""What every search shares: the candidates that it chooses among, and the form of its fits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from shrinkage.analysis.columns import positions_of
from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.arrays import Array
from shrinkage.checks import is_whole
from shrinkage.errors import InputError
from shrinkage.terms.penalties import read_factors


@dataclass(frozen=True)
class Candidates:
    """The groups of the matrix's columns that a search adds or drops whole.

    Group g has columns[edges[g]:edges[g + 1]]. The `forced` columns are in every fit.
    """

    columns: Array
    edges: Array
    forced: Array
    # The indicator columns of each category of over two levels, forced or not.
    categories: tuple[Array, ...] = ()

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.edges)

    def of(self, group: int) -> Array:
        return self.columns[self.edges[group] : self.edges[group + 1]]

    def with_forced(self, groups: Iterable[int]) -> Array:
        return np.concatenate([self.forced, *map(self.of, groups)])

    def sums(self, values: Array) -> Array:
        """Each group's sum of a value for each column."""
        return np.add.reduceat(values[self.columns], self.edges[:-1]) if len(self) else np.zeros(0)


@dataclass(frozen=True)
class Fit:
    """An unpenalised fit on some groups. θ, (outputs, columns), and the mean loss are in solver units."""

    groups: tuple[int, ...]
    columns: Array
    theta: Array
    loss: float
    df: int


class Searcher(Protocol):
    """Searches that each give one fit for each size from 0 upward.

    A group of many columns lowers the loss by chance alone. So among fits of one size, each group pays
    a surcharge for its columns beyond the first: the criterion's price for them, as deviance a row.
    """

    def fit(self, groups: tuple[int, ...]) -> Fit: ...

    def forward(self) -> Iterator[Fit]: ...

    def backward(self) -> list[Fit]: ...

    def best(self) -> list[Fit]: ...


class Columns:
    """Maps the user's columns to the candidates of a search, and back.

    A column's features are one candidate, and so are all the columns of one of `feature_groups`.

    Attributes:
        names: The names of the user's columns.
        forced: The positions of those that are in every subset.
        members: For each candidate, the positions of its columns.
        factors: The penalty factor of each of the matrix's columns: 0 if forced in, inf if forced out.
    """

    def __init__(self, engine: InMemoryEngine, penalty_factor: Any, force_in: Any, force_out: Any) -> None:
        data, encoding, p = engine.data, engine.terms.encoding, engine.data.n_features
        self.names = engine.terms.column_names
        owner = engine.terms.origins
        kept = np.arange(p) if data.kept is None else data.kept
        # Each column is labelled by the first column of its group.
        label = np.arange(len(self.names))
        if data.groups is not None:
            first = np.full(data.groups.max() + 1, len(label))
            np.minimum.at(first, data.groups, owner[kept])
            np.minimum.at(label, owner[kept], first[data.groups])

        factors = read_factors(engine.terms, penalty_factor)
        inside, outside = np.zeros((2, len(self.names)), bool)
        inside[positions_of(engine.terms, force_in, "force_in")] = True
        outside[positions_of(engine.terms, force_out, "force_out")] = True
        if (inside & outside).any():
            name = self.names[(inside & outside).argmax()]
            raise InputError(f"Column {name!r} is in both force_in and force_out. Leave it in only one.")
        inside[owner[factors == 0]] = True
        inside = np.isin(label, label[inside & ~outside]) & ~outside
        factors[outside[owner]], factors[inside[owner]] = np.inf, 0
        self.factors, self.forced = factors[kept], np.flatnonzero(inside)
        self.forced_count = len(np.unique(label[inside]))

        columns = np.flatnonzero((self.factors > 0) & (self.factors < np.inf))
        columns = columns[np.argsort(label[owner[kept[columns]]], kind="stable")]
        owners = owner[kept[columns]]
        edges = np.append(np.unique(label[owners], return_index=True)[1], len(columns))
        listed = owners.tolist()
        self.members = [tuple(dict.fromkeys(listed[start:stop])) for start, stop in pairwise(edges.tolist())]
        levels = [encoding.features_of(name) for name in encoding.categories] if encoding else []
        categories = tuple(own for own in levels if len(own) > 1 and np.isfinite(self.factors[own]).all())
        self.candidates = Candidates(columns, edges, np.flatnonzero(self.factors == 0), categories)

    def to_choose(self, option: str, size: int | None) -> int | None:
        """The number of candidates that a subset of this size has beside the forced ones."""
        if size is None:
            return None
        low, high = self.forced_count, self.forced_count + len(self.members)
        if not (is_whole(size) and size >= low and (size <= high or option == "max_features")):
            raise InputError(
                f"{option} is {size!r}. Give a whole number from {low} (forced in) to {high:,} (usable)."
            )
        return int(size) - low

    def positions(self, groups: Iterable[int]) -> tuple[int, ...]:
        """The positions of the forced columns, and then of these candidates' columns."""
        return (*self.forced.tolist(), *(column for group in groups for column in self.members[group]))

    def spread(self, values: Array, forced: float, left_out: float = 0.0) -> Array:
        """A value for each of the user's columns, from one for each candidate."""
        spread = np.full(len(self.names), left_out)
        spread[list(self.positions(range(len(values))))] = np.append(
            np.full(len(self.forced), forced), np.repeat(values, [len(own) for own in self.members])
        )
        return spread
