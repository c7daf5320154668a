"""Rows that stay on a device between passes, already centred and sorted by fold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import add
from typing import Any

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.devices import Device
from shrinkage.io.backends import Backend
from shrinkage.streaming.block import RowBlock, Tile

# From a chunk and its first row's position to its blocks.
Reader = Callable[[Any, int], Iterable[RowBlock]]


@dataclass(frozen=True)
class Resident:
    """All the data, as a back end's only piece and that piece's only chunk. `folds` has a tile for each."""

    folds: list[Tile]
    rows: int
    device: Device

    def __len__(self) -> int:
        return self.rows

    def chunks(self) -> Iterator["Resident"]:
        yield self

    def tiles(self, length: int) -> Iterator[Tile]:
        for fold in self.folds:
            yield from map(fold.part, threads.slices(fold.z.shape[1], length))


def kept_on(device: Device, backend: Backend, reader: Reader, centre: Array) -> Backend:
    """Makes one pass, and returns a back end whose own passes read nothing from the source."""

    def read(chunk: Any, start: int) -> list[Tile]:
        length = device.tile // len(centre)
        return [tile for block in reader(chunk, start) for tile in block.tiles(centre, length)]

    parts = defaultdict(list)
    for tile in backend.run(read, add) or []:
        parts[tile.fold].append(tile)
    folds = [_joined(parts.pop(fold), device) for fold in sorted(parts)]
    return replace(backend, pieces=[Resident(folds, backend.rows or 0, device)])


def _joined(tiles: list[Tile], device: Device) -> Tile:
    columns = zip(*((tile.z, tile.y, tile.weights, tile.offset) for tile in tiles), strict=True)
    z, y, weights, offset = (None if own[0] is None else device.xp.concat(own, axis=-1) for own in columns)
    return Tile(tiles[0].fold, z, y, weights, offset)
