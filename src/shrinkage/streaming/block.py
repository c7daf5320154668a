"""What a block of rows adds to a pass. It is written in the array API, and serves every back end.

With z = (x − centre, 1) and η = B·z + offset, a pass sums over rows, for many B at once,

    w·loss(y, η),   w·u·z,   w·curvature·zzᵀ,   w·dual(y, shrink·u),

where u is the residual. Rows are taken one fold at a time, so that a B which holds that fold out
needs no mask: the tile's sums go to its held-out loss in place of its training sums.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.devices import Device, to_host
from shrinkage.families import Family

# Rows in a tile at the least, or the products would be bound by reading B and not by arithmetic.
_FEWEST_ROWS = 256


@dataclass(frozen=True)
class Block:
    """Rows of positive weight. `X` is (rows, columns) on the device; `y` is (outputs, rows)."""

    X: Any
    y: Array
    weights: Array
    offset: Array | None
    folds: Array
    positions: Array
    device: Device

    def by_fold(self) -> Iterator[tuple[int, Array]]:
        order = np.argsort(self.folds.astype(np.min_scalar_type(self.folds.max())), kind="stable")
        for fold, rows in enumerate(np.split(order, np.cumsum(np.bincount(self.folds))[:-1])):
            if len(rows):
                yield fold, rows

    def take(self, rows: Array) -> Any:
        """A float64 copy of some rows, as (columns, rows)."""
        xp, at = self.device.xp, self.device.put(rows)
        by_columns = isinstance(self.X, np.ndarray) and self.X.flags.f_contiguous
        taken = xp.take(self.X.T, at, axis=1) if by_columns else xp.take(self.X, at, axis=0).T
        return xp.astype(taken, xp.float64, copy=False)

    def tiles(self, centre: Array, length: int) -> Iterator["Tile"]:
        """Of up to `length` rows, all from one fold."""
        put, shift = self.device.put, self.device.put(centre[:, None])
        for fold, rows in self.by_fold():
            for run in threads.slices(len(rows), length):
                at = rows[run]
                z = self.device.xp.concat([self.take(at) - shift, self.device.zeros((1, len(at))) + 1])
                offset = None if self.offset is None else put(self.offset[at])
                yield Tile(fold, z, put(self.y.take(at, 1)), put(self.weights[at]), offset)


@dataclass(frozen=True)
class Request:
    """Models to evaluate: B is (lanes, outputs, columns), and each lane holds out one fold, or −1 for none.

    Attributes:
        curved: The columns in which to sum each lane's Hessian.
        slots: Above 1, the Hessians are kept apart for this many folds.
        only: "hessians" or "loss" spares the sums that come after those.
        stride: Only one row in this many is read, and stands for them all.
        projection: A step in the `curved` columns to take out of the residual. With it, the dual is
            summed at `shrink` times what is left, and no Hessian is.
    """

    B: Array
    held_out: Array
    curved: Array
    slots: int = 1
    only: Literal["hessians", "loss"] | None = None
    stride: int = 1
    projection: Array | None = None
    shrink: Array | None = None


@dataclass
class Sums:
    """For each lane. `gradient` is minus the loss's, and `hessians` is (slots, lanes, size, size)."""

    loss: Any
    held_out_loss: Any
    gradient: Any
    dual: Any
    hessians: Any

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


@dataclass(frozen=True)
class Tile:
    """Rows of one fold, on the device. They run along the last axis of each array."""

    fold: int
    z: Any
    y: Any
    weights: Any
    offset: Any

    def part(self, rows: slice) -> "Tile":
        offset = None if self.offset is None else self.offset[rows]
        return Tile(self.fold, self.z[:, rows], self.y[:, rows], self.weights[rows], offset)

    def thinned(self, stride: int) -> "Tile":
        thin = self.part(slice(None, None, stride))
        return replace(thin, weights=thin.weights * (self.weights.shape[0] / thin.weights.shape[0]))


def evaluate(
    tiles: Callable[[int], Iterator[Tile]], device: Device, family: Family, requests: list[Request]
) -> list[Sums]:
    """`tiles` gives the rows, up to a given number at a time."""
    totals = [_Total(request, family, device) for request in requests]
    lanes = max(request.B.shape[0] * request.B.shape[1] for request in requests)
    columns = requests[0].B.shape[2]
    for tile in tiles(max(device.tile // max(lanes, columns // 4), _FEWEST_ROWS)):
        threads.checkpoint()
        for total in totals:
            total.add(tile)
    return [total.result() for total in totals]


class _Total:
    """One request's sums, kept on the device until the block ends."""

    def __init__(self, request: Request, family: Family, device: Device) -> None:
        self.request, self.family, self.device, self.xp = request, family, device, device.xp
        count, outputs, _ = request.B.shape
        size = outputs * len(request.curved) * (request.projection is None)
        shapes = count, count, request.B.shape, count, (request.slots, count, size, size)
        self.sums = Sums(*map(device.zeros, shapes))
        self.B, self.curved, self.held_out = map(device.put, (request.B, request.curved, request.held_out))
        if request.projection is not None:
            self.projection, self.shrink = device.put(request.projection), device.put(request.shrink)

    def result(self) -> Sums:
        return Sums(*(to_host(getattr(self.sums, field.name)) for field in fields(Sums)))

    def add(self, tile: Tile) -> None:
        xp, request, (count, outputs, _) = self.xp, self.request, self.request.B.shape
        tile = tile.thinned(request.stride) if request.stride > 1 else tile
        curved = xp.take(tile.z, self.curved, axis=0)
        width = outputs * (1 if request.projection is not None else max(len(request.curved), 1))
        for lanes in threads.slices(count, self.device.tile // (width * tile.z.shape[1])):
            self._add_lanes(tile, curved, lanes)

    def _add_lanes(self, tile: Tile, curved: Any, lanes: slice) -> None:
        xp, sums, family, request = self.xp, self.sums, self.family, self.request
        eta = self._product(self.B[lanes, ...], tile.z)
        if tile.offset is not None:
            eta += tile.offset
        if family.coupled:
            losses, u, curvature = family.terms(tile.y, eta, family.shape)
        else:
            losses, u, curvature = self.device.fused(family.terms, family.shape)(tile.y, eta)
        held_out, loss = self.held_out[lanes] == tile.fold, self._summed(losses, tile)
        sums.loss[lanes] += xp.where(held_out, 0.0, loss)
        sums.held_out_loss[lanes] += xp.where(held_out, loss, 0.0)
        if request.only == "loss":
            return

        shares = tile.y - u if family.coupled else None
        if request.projection is None:
            hessians = self._hessians(curved, curvature, shares, tile.weights)
            slot = tile.fold if request.slots > 1 else 0
            sums.hessians[slot, lanes, ...] += xp.where(held_out[:, None, None], 0.0, hessians)
            if request.only == "hessians":
                return
        else:
            step = self._product(self.projection[lanes, ...], curved)
            if shares is None:
                u = u - curvature * step
            else:
                u = u - shares * (step - xp.sum(shares * step, axis=1, keepdims=True))
            shrunk = u * self.shrink[lanes][:, None, None]
            duals = self.device.fused(family.dual, family.shape)(tile.y, shrunk)
            if tile.offset is not None:
                duals = duals - shrunk * tile.offset
            sums.dual[lanes] += xp.where(held_out, 0.0, self._summed(duals, tile))

        gradient = self._product(u * tile.weights, tile.z.T)
        sums.gradient[lanes, ...] += xp.where(held_out[:, None, None], 0.0, gradient)

    def _summed(self, values: Any, tile: Tile) -> Any:
        return self.xp.sum(self._product(values, tile.weights[:, None]), axis=(1, 2))

    def _product(self, left: Any, right: Any) -> Any:
        """As one matrix product, and not one for each lane."""
        count, outputs, length = left.shape
        flat = self.xp.reshape(left, (count * outputs, length)) @ right
        return self.xp.reshape(flat, (count, outputs, right.shape[1]))

    def _hessians(self, z: Any, curvature: Any, shares: Any, weights: Any) -> Any:
        xp, size = self.xp, z.shape[0]
        if shares is None and size == 1:
            return self._product(curvature, (z * z * weights).T)
        count, outputs, rows = curvature.shape
        if isinstance(z, np.ndarray):
            own = xp.sqrt(curvature * weights)[:, :, None, :] * z
            own = own @ own.mT
        else:  # One product for all lanes: twice the arithmetic, but enough of it at once to fill a GPU.
            weighted = xp.reshape((curvature * weights)[:, :, None, :] * z, (count, outputs * size, rows))
            own = xp.reshape(self._product(weighted, z.T), (count, outputs, size, size))
        if shares is None:
            return own[:, 0, ...]
        mixed = xp.reshape((shares * xp.sqrt(weights))[:, :, None, :] * z, (count, outputs * size, rows))
        if isinstance(z, np.ndarray) or count > outputs * size:
            hessians = -(mixed @ xp.matrix_transpose(mixed))
        else:  # A GPU shares out a batch by its results, and a single product by its rows too.
            hessians = -xp.stack([mixed[lane, ...] @ mixed[lane, ...].T for lane in range(count)])
        for k in range(outputs):
            hessians[:, k * size : (k + 1) * size, k * size : (k + 1) * size] = own[:, k, ...]
        return hessians
