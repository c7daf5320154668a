"""Training rows that are too many to search: passes over them all, and a sample that stands for them.

The sample is drawn by a lottery, in which a rare class or event has a higher chance, and a row's weight is
divided by its chance. It also holds a row of every level and the ends of every range, so that no value
lies off the axes that are made from it. It does not depend on how the rows are cut into batches.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from operator import add
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families import Family, Target
from shrinkage.selection.dealing import strata_of

Summary = TypeVar("Summary")

# The memory for a search, and what a row takes of it for each column and each output.
SEARCH_BYTES = 2e8
_BYTES_PER_COLUMN, _BYTES_PER_OUTPUT = 24, 120
# However wide the table, fewer rows than this would miss too many pairs.
FEWEST_ROWS = 50_000
# No sample is larger. One of 70,000 rows cost 0.02% of the held-out error on flights and on freMTPL2.
_MOST_DRAWN = 200_000
# The sample is gathered in parts of about this many rows.
_PART_ROWS = 4096


def most_searched(columns: int, outputs: int) -> int:
    """The most rows that terms are chosen from. Of more, a sample is drawn."""
    return max(int(SEARCH_BYTES / (_BYTES_PER_COLUMN * columns + _BYTES_PER_OUTPUT * outputs)), FEWEST_ROWS)


@dataclass(frozen=True)
class Batch:
    """Some rows, which run along the last axis of every array. `y` and `offset` are (outputs, rows).

    Attributes:
        columns: As `Source.values` has them, by position.
        positions: Where the rows stand among all the rows.
        tickets: Their numbers in the lottery, from 0 to 1.
    """

    columns: Mapping[int, Array]
    y: Array
    weights: Array
    offset: Array | None
    positions: Array
    tickets: Array

    def only(self, rows: Array) -> Self:
        return self._combined([self], lambda own: own[0].take(rows, -1))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """All their rows, in the order of their positions."""
        order = np.argsort(np.concatenate([part.positions for part in parts]), kind="stable")
        return cls._combined(parts, lambda own: np.concatenate(own, -1).take(order, -1))

    @staticmethod
    def _combined(parts: Sequence[Any], combine: Callable[[list[Array]], Array]) -> Any:
        """A batch in which each array is made from that of every part."""

        def combined(own: list[Any]) -> Any:
            if isinstance(own[0], Mapping):
                return {key: combine([each[key] for each in own]) for key in own[0]}
            return None if own[0] is None else combine(own)

        names = [field.name for field in fields(parts[0])]
        return replace(parts[0], **{name: combined([getattr(p, name) for p in parts]) for name in names})


Rows = TypeVar("Rows", bound=Batch)
ReadRows = TypeVar("ReadRows", bound=Batch, covariant=True)


class Passes(Protocol[ReadRows]):
    """All of a fit's training rows, wherever they are."""

    def run(
        self, function: Callable[[ReadRows], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """Makes one pass, and merges the batches' summaries in the order of the rows."""


@dataclass(frozen=True)
class Population:
    """The rows that a sample stands for, and the chance that each of its own had of being drawn."""

    passes: Passes[Batch]
    chances: Array


@dataclass(frozen=True)
class Drawn(Generic[Rows]):
    """A sample of rows, with each one's chance. One that only covers a level or a range has a chance of 1."""

    rows: Rows
    chances: Array
    by_lottery: Array

    @property
    def weights(self) -> Array:
        """What each row stands for."""
        return self.rows.weights / self.chances


def draw(
    passes: Passes[Rows], family: Family, categories: Collection[int], count: int, size: int, columns: bool
) -> Drawn[Rows]:
    """Up to about `size` of the `count` rows, with or without their `columns`."""
    has_strata = family.target not in (Target.REAL, Target.POSITIVE)
    sizes = passes.run(partial(_stratum_sizes, family), add) if has_strata else np.array([count])
    chances = _chances(sizes, min(size, _MOST_DRAWN))
    winners, cover = passes.run(
        partial(_candidates, family, chances, categories, columns), partial(_merged, categories)
    )
    cover = cover.only(np.flatnonzero(~_has_won(family, chances, cover)))
    rows = cover.joined([*winners, cover if columns else replace(cover, columns={})])
    has_won = _has_won(family, chances, rows)
    return Drawn(rows, np.where(has_won, chances[strata_of(family, rows.y)], 1.0), has_won)


def _has_won(family: Family, chances: Array, batch: Batch) -> Array:
    return batch.tickets < chances[strata_of(family, batch.y)]


def _stratum_sizes(family: Family, batch: Batch) -> Array:
    return np.bincount(strata_of(family, batch.y), minlength=max(len(batch.y), 2))


def _chances(sizes: Array, size: int) -> Array:
    """For each stratum. All give as many rows, except those that have fewer, which give all theirs."""
    ordered = np.sort(sizes)
    quotas = (size - np.cumsum(ordered) + ordered) / np.arange(len(sizes), 0, -1)
    return np.minimum(quotas.max() / np.maximum(sizes, 1), 1.0)


def _candidates(
    family: Family, chances: Array, categories: Collection[int], columns: bool, batch: Rows
) -> tuple[list[Rows], Rows]:
    won = np.flatnonzero(_has_won(family, chances, batch))
    return [(batch if columns else replace(batch, columns={})).only(won)], _cover(batch, categories)


def _merged(
    categories: Collection[int], first: tuple[list[Rows], Rows], second: tuple[list[Rows], Rows]
) -> tuple[list[Rows], Rows]:
    winners = first[0] + second[0]
    if len(winners[-2].weights) < _PART_ROWS:  # Or a long source would leave countless small arrays.
        winners[-2:] = [winners[-1].joined(winners[-2:])]
    return winners, _cover(first[1].joined([first[1], second[1]]), categories)


def _cover(batch: Rows, categories: Collection[int]) -> Rows:
    """The first row with each level, and with each number's least, greatest and missing value."""
    rows: list[Any] = [[0]]
    for column, values in batch.columns.items():
        if column in categories:
            rows.append(np.unique(values, return_index=True)[1])
        elif not (is_missing := np.isnan(values)).any():
            rows.append([values.argmin(), values.argmax()])
        elif not is_missing.all():
            rows.append([is_missing.argmax(), np.nanargmin(values), np.nanargmax(values)])
    return batch.only(np.unique(np.concatenate(rows)))
