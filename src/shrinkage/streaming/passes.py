"""The passes that follow the first: sums of the loss and its derivatives, or of a score."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.devices import Device, to_host
from shrinkage.families import Family
from shrinkage.io.backends import Backend, Cluster
from shrinkage.streaming.resident import Reader, Resident, kept_on
from shrinkage.streaming.sums import Request, Sums, evaluate

# Entries of η that are scored at once.
_TILE = 1 << 18


class Passes:
    """Reads the blocks again and again. Their columns are z = (x − centre, 1)."""

    def __init__(self, backend: Backend, reader: Reader, family: Family, centre: Array) -> None:
        self.source, self.reader, self.family, self.centre = backend, reader, family, centre
        self.backend = backend

    def keep_on(self, device: Device, entries: int) -> None:
        """Leaves the rows on the device for `sums`, if it has room for this many numbers."""
        if device.can_keep(entries) and not isinstance(self.source, Cluster):
            self.backend = kept_on(device, self.source, self.reader, self.centre)

    def sums(self, requests: list[Request]) -> list[Sums]:
        return self.backend.run(_Evaluation(self.reader, self.family, self.centre, requests), _added) or []

    def totals(self, per_row: Callable[[Array, Array], Array], models: Mapping[int, Array]) -> Array:
        """Σ w·per_row(y, η) over each fold's rows, as (folds, models, outputs).

        `models` has B, of shape (models, outputs, columns), for each fold that is wanted.
        """
        totals = self.source.run(_Totals(self.reader, self.centre, per_row, models), add)
        assert totals is not None
        return totals


@dataclass(frozen=True)
class _Evaluation:
    reader: Reader
    family: Family
    centre: Array
    requests: list[Request]

    def __call__(self, chunk: Any, start: int) -> list[Sums] | None:
        with np.errstate(over="ignore", invalid="ignore"):
            if isinstance(chunk, Resident):
                return evaluate(chunk.tiles, chunk.device, self.family, self.requests)
            parts = [
                evaluate(partial(block.tiles, self.centre), block.device, self.family, self.requests)
                for block in self.reader(chunk, start)
            ]
        return reduce(_added, parts) if parts else None


@np.errstate(over="ignore", invalid="ignore")
def _added(first: list[Sums], second: list[Sums]) -> list[Sums]:
    return [a + b for a, b in zip(first, second, strict=True)]


@dataclass(frozen=True)
class _Totals:
    reader: Reader
    centre: Array
    per_row: Callable[[Array, Array], Array]
    models: Mapping[int, Array]

    def __call__(self, chunk: Any, start: int) -> Array:
        count, outputs, _ = next(iter(self.models.values())).shape
        places, totals = list(self.models), np.zeros((len(self.models), count, outputs))
        for block in self.reader(chunk, start):
            for tile in block.tiles(self.centre, max(_TILE // (count * outputs), 1)):
                threads.checkpoint()
                if tile.fold in self.models:
                    B, own = block.device.put(self.models[tile.fold]), totals[places.index(tile.fold)]
                    for run in threads.slices(count, _TILE // (outputs * tile.z.shape[1])):
                        eta = to_host(B[run, ...] @ tile.z)
                        eta = eta if tile.offset is None else eta + to_host(tile.offset)
                        own[run] += self.per_row(to_host(tile.y), eta) @ to_host(tile.weights)
        return totals
