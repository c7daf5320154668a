"""The schema pass: what each column holds, which must be known before a chunk can become numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from shrinkage.columns.cells import Cells
from shrinkage.columns.frames import open_column, open_frame
from shrinkage.columns.missing import MissingValues
from shrinkage.errors import InputError
from shrinkage.io.pieces import Chunk, blaming
from shrinkage.targets.chunk_roles import ChunkRoles
from shrinkage.targets.observations import Observations
from shrinkage.targets.response import TargetSummary
from shrinkage.targets.rows import RowReader, Rows
from shrinkage.terms.tallies import MOST_LEVELS, MOST_VALUES, Tally


@dataclass(frozen=True)
class Schema:
    """What some chunks hold. Schemas of different chunks add up.

    Attributes:
        features: A tally of each feature column.
        labels: A tally of the target, by its name, if it holds classes.
    """

    features: Mapping[str, Tally]
    labels: Mapping[str, Tally]
    target: TargetSummary

    def __add__(self, other: "Schema") -> "Schema":
        return Schema(
            _added(self.features, other.features),
            _added(self.labels, other.labels),
            self.target + other.target,
        )

    @property
    def mixed(self) -> dict[str, Tally]:
        """The columns whose type differs between chunks."""
        tallies = {**self.features, **self.labels}
        return {name: tally for name, tally in tallies.items() if len(tally.kinds) > 1}

    @property
    def is_plain(self) -> bool:
        """Whether every feature is complete, typed numbers or dates."""
        return all(
            tally.examples is not None and not (tally.missing or tally.codes.codes())
            for tally in self.features.values()
        )


def _added(first: Mapping[str, Tally], second: Mapping[str, Tally]) -> Mapping[str, Tally]:
    if not (first and second):
        return first or second
    return {name: tally + second[name] for name, tally in first.items()}


class OpenedChunk(NamedTuple):
    """A chunk's features and roles, and its rows that have a target and a weight."""

    given: Observations
    rows: Rows


@dataclass(frozen=True)
class ChunkOpener:
    """Reads the target and what goes with it from each chunk.

    Attributes:
        columns: All of a table's, as the first chunk has them; None for an array.
        categorical: The features that are categories whatever they hold.
    """

    roles: ChunkRoles
    row_reader: RowReader
    columns: tuple[str, ...] | None
    categorical: frozenset[str] = frozenset()
    missing: MissingValues = field(default_factory=MissingValues)
    decimal: str | None = None

    def observations(self, chunk: Chunk) -> Observations:
        if self.columns is not None:
            self._check_columns(open_frame(chunk.X).names)
        return self.roles.join(chunk.X, chunk.beside).by_name()

    def open(self, chunk: Chunk) -> OpenedChunk:
        given = self.observations(chunk)
        return OpenedChunk(given, self.row_reader.read(given).with_weight())

    def schema(self, chunk: Chunk, _: int = 0) -> Schema | None:
        if not len(chunk):
            return None
        with blaming(chunk.source, chunk.first_row):
            given, rows = self.open(chunk)
            target = TargetSummary.of(rows)
            if self.columns is None or not target.rows:
                return Schema({}, {}, target)
            frame = open_frame(given.X, rows.present)
            features = {
                name: self._tally(frame.cells(at), chunk.source) for at, name in enumerate(frame.names)
            }
            names = given.named.get("y", ()) if rows.classes else ()
            labels = {name: Tally.of(open_column(given.y, name), chunk.source, True) for name in names}
            return Schema(features, labels, target)

    def _tally(self, cells: Cells, source: str) -> Tally:
        as_category = cells.name in self.categorical
        most = MOST_LEVELS if as_category else MOST_VALUES
        return Tally.of(cells, source, as_category, self.missing, most, self.decimal)

    def _check_columns(self, names: tuple[str, ...]) -> None:
        assert self.columns is not None
        lacking, new = set(self.columns).difference(names), set(names).difference(self.columns)
        if lacking or new:
            problem = f"lacks column {min(lacking)!r}" if lacking else f"has a new column {min(new)!r}"
            raise InputError(f"The table {problem}. Give every part the same columns.")
