"""What goes with the rows of a source that is read in chunks, and how to find it in each chunk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.targets.observations import ColumnNames, Observations


@dataclass(frozen=True)
class ChunkRoles:
    """`Observations` without their rows, so that they can be sent to a worker.

    Attributes:
        shared: What is the same for every chunk: names of columns, and single numbers.
        n_targets: The number of y's columns, if they come as several arrays beside the chunk.
    """

    shared: Mapping[str, Any]
    n_targets: int
    drop: Sequence[str]
    from_file: bool

    @classmethod
    def split(cls, given: Observations) -> tuple["ChunkRoles", dict[str, Any]]:
        """The roles, and what a source must read beside X: a name or a column of values for each key."""
        shared = {
            r: own for r, own in given.roles.items() if np.isscalar(own) or isinstance(own, ColumnNames)
        }
        beside = {
            role: own for role, own in given.roles.items() if role not in shared or isinstance(own, str)
        }
        y, n_targets = given.y, 0
        if isinstance(y, ColumnNames):
            beside |= {f"y{k}": name for k, name in enumerate(y)}
        elif getattr(y, "ndim", len(getattr(y, "shape", ()))) == 2 and y.shape[1] > 1:
            columns = (
                [y[name] for name in y.columns]
                if hasattr(y, "columns")
                else [y[:, k] for k in range(y.shape[1])]
            )
            n_targets = len(columns)
            del beside["y"]
            beside |= {f"y{k}": column for k, column in enumerate(columns)}
        return cls(shared, n_targets, given.drop, given.from_file), beside

    def named(self, columns: Sequence[str]) -> dict[str, tuple[str, ...]]:
        """For each role that was given by name, its columns among these."""
        from shrinkage.columns.names import find_column

        names = {role: (own,) if isinstance(own, str) else own for role, own in self.shared.items()}
        return {
            role: tuple(find_column(columns, name) for name in own)
            for role, own in names.items()
            if isinstance(own, tuple) and columns
        }

    def join(self, X: Any, beside: Mapping[str, Any]) -> Observations:
        """The observations of one chunk, or of all the rows read whole. Names are still names."""
        values = {role: own for role, own in beside.items() if not isinstance(own, str)} | dict(self.shared)
        if self.n_targets:
            values["y"] = np.column_stack([values.pop(f"y{k}") for k in range(self.n_targets)])
        return Observations(X, values.pop("y", None), **values, drop=self.drop, from_file=self.from_file)
