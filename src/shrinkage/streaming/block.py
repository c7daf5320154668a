"""What a block of rows adds to a pass. It is written in the array API, and serves every back end.

With z = (x − centre, 1) and η = B·z + offset, a pass sums over rows, for many B at once,

    w·loss(y, η),   w·u·z,   w·curvature·zzᵀ,   w·dual(y, shrink·u),

where u is the residual. Rows are taken one fold at a time, so that a B which holds that fold out
needs no mask: the tile's sums go to its held-out loss in place of its training sums.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.families import Family
from shrinkage.streaming.devices import Device, to_host

# Rows in a tile at the least, or the products would be bound by reading B and not by arithmetic.
FEWEST_ROWS = 256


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


def evaluate(block: Block, family: Family, centre: Array, requests: list[Request]) -> list[Sums]:
    device, xp = block.device, block.device.xp
    totals = [_Total(request, family, device) for request in requests]
    lanes = max(request.B.shape[0] * request.B.shape[1] for request in requests)
    for fold, rows in block.by_fold():
        for run in threads.slices(len(rows), max(device.tile // max(lanes, len(centre) // 4), FEWEST_ROWS)):
            threads.checkpoint()
            at = rows[run]
            z = xp.concat([block.take(at) - device.put(centre[:, None]), device.put(np.ones((1, len(at))))])
            offset = None if block.offset is None else device.put(block.offset[at])
            tile = _Tile(fold, z, device.put(block.y.take(at, 1)), device.put(block.weights[at]), offset)
            for total in totals:
                total.add(tile)
    return [total.result() for total in totals]


@dataclass(frozen=True)
class _Tile:
    fold: int
    z: Any
    y: Any
    weights: Any
    offset: Any

    def thinned(self, stride: int) -> "_Tile":
        rows = slice(None, None, stride)
        weights, offset = self.weights[rows], None if self.offset is None else self.offset[rows]
        weights = weights * (self.weights.shape[0] / weights.shape[0])
        return _Tile(self.fold, self.z[:, rows], self.y[:, rows], weights, offset)


class _Total:
    """One request's sums, kept on the device until the block ends."""

    def __init__(self, request: Request, family: Family, device: Device) -> None:
        self.request, self.family, self.device, self.xp = request, family, device, device.xp
        count, outputs, _ = request.B.shape
        size = outputs * len(request.curved) * (request.projection is None)
        shapes = count, count, request.B.shape, count, (request.slots, count, size, size)
        self.sums = Sums(*(device.put(np.zeros(shape)) for shape in shapes))
        self.B, self.curved, self.held_out = map(device.put, (request.B, request.curved, request.held_out))
        if request.projection is not None:
            self.projection, self.shrink = device.put(request.projection), device.put(request.shrink)

    def result(self) -> Sums:
        return Sums(*(to_host(getattr(self.sums, field.name)) for field in fields(Sums)))

    def add(self, tile: _Tile) -> None:
        xp, request, (count, outputs, _) = self.xp, self.request, self.request.B.shape
        tile = tile.thinned(request.stride) if request.stride > 1 else tile
        curved = xp.take(tile.z, self.curved, axis=0)
        width = outputs * (1 if request.projection is not None else max(len(request.curved), 1))
        for lanes in threads.slices(count, self.device.tile // (width * tile.z.shape[1])):
            self._add_lanes(tile, curved, lanes)

    def _add_lanes(self, tile: _Tile, curved: Any, lanes: slice) -> None:
        xp, sums, family, request = self.xp, self.sums, self.family, self.request
        eta = self._product(self.B[lanes, ...], tile.z)
        if tile.offset is not None:
            eta += tile.offset
        losses, u, curvature = family.terms(tile.y, eta, family.shape)
        held_out, loss = self.held_out[lanes] == tile.fold, xp.sum(losses @ tile.weights, axis=1)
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
            duals = family.dual(tile.y, shrunk, family.shape)
            if tile.offset is not None:
                duals = duals - shrunk * tile.offset
            sums.dual[lanes] += xp.where(held_out, 0.0, xp.sum(duals @ tile.weights, axis=1))

        gradient = self._product(u * tile.weights, tile.z.T)
        sums.gradient[lanes, ...] += xp.where(held_out[:, None, None], 0.0, gradient)

    def _product(self, left: Any, right: Any) -> Any:
        """As one matrix product, and not one for each lane."""
        count, outputs, length = left.shape
        flat = self.xp.reshape(left, (count * outputs, length)) @ right
        return self.xp.reshape(flat, (count, outputs, right.shape[1]))

    def _hessians(self, z: Any, curvature: Any, shares: Any, weights: Any) -> Any:
        xp, size = self.xp, z.shape[0]
        if shares is None and size == 1:
            return self._product(curvature, (z * z * weights).T)
        own = xp.sqrt(curvature * weights)[:, :, None, :] * z
        own = own @ xp.matrix_transpose(own)
        if shares is None:
            return own[:, 0, ...]
        count, outputs, rows = shares.shape
        mixed = xp.reshape((shares * xp.sqrt(weights))[:, :, None, :] * z, (count, outputs * size, rows))
        hessians = -(mixed @ xp.matrix_transpose(mixed))
        for k in range(outputs):
            hessians[:, k * size : (k + 1) * size, k * size : (k + 1) * size] = own[:, k, ...]
        return hessians
