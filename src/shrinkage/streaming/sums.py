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
from shrinkage.kernels.lanes import WIDTH
from shrinkage.streaming.block import Tile
from shrinkage.streaming.coded_columns import CodedColumns

# Rows in a tile at the least, or the products would be bound by reading B and not by arithmetic.
_FEWEST_ROWS = 256


@dataclass(frozen=True)
class Request:
    """Models to evaluate: B is (models, outputs, columns), and each model holds out one fold, or −1 for none.

    Attributes:
        curved: The columns in which to sum each model's Hessian.
        slots: Above 1, the Hessians are kept apart for this many folds.
        only: "hessians" or "loss" spares the sums that come after those.
        stride: Only one row in this many is read, and stands for them all.
        projection: A step in the `curved` columns to take out of the residual. With it, the dual is
            summed at `shrink` times what is left, and no Hessian is.
        expected: Whether y is taken at its mean, which gives the expected Hessian.
        sparse: Whether the Hessians, of all the columns of a table of codes, are sparse matrices.
    """

    B: Array
    held_out: Array
    curved: Array
    slots: int = 1
    only: Literal["hessians", "loss"] | None = None
    stride: int = 1
    projection: Array | None = None
    shrink: Array | None = None
    expected: bool = False
    sparse: bool = False


@dataclass
class Sums:
    """For each model. `gradient` is minus the loss's, and `hessians` is (slots, models, size, size).

    Sparse Hessians are objects in an array of (slots, models), or 0 where no row has been added.
    """

    loss: Any
    held_out_loss: Any
    gradient: Any
    dual: Any
    hessians: Any

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


def evaluate(
    tiles: Callable[[int], Iterator[Tile]], device: Device, family: Family, requests: list[Request]
) -> list[Sums]:
    """`tiles` gives the rows, up to a given number at a time."""
    totals = [_Total(request, family, device) for request in requests]
    models = max(request.B.shape[0] * request.B.shape[1] for request in requests)
    columns = requests[0].B.shape[2]
    for tile in tiles(max(device.tile // max(models, columns // 4), _FEWEST_ROWS)):
        threads.checkpoint()
        for total in totals:
            total.add(tile)
    return [total.result() for total in totals]


class _Total:
    """One request's sums, kept on the device until the block ends."""

    def __init__(self, request: Request, family: Family, device: Device) -> None:
        self.request, self.family, self.device, self.xp = request, family, device, device.xp
        count, outputs, _ = request.B.shape
        size = outputs * len(request.curved) * (request.projection is None and not request.sparse)
        shapes = count, count, request.B.shape, count, (request.slots, count, size, size)
        self.sums = Sums(*map(device.zeros, shapes))
        if request.sparse:
            self.sums.hessians = np.zeros((request.slots, count), object)
        self.B, self.curved, self.held_out = map(device.put, (request.B, request.curved, request.held_out))
        if request.projection is not None:
            self.projection, self.shrink = device.put(request.projection), device.put(request.shrink)

    def result(self) -> Sums:
        return Sums(*(to_host(getattr(self.sums, field.name)) for field in fields(Sums)))

    def add(self, tile: Tile) -> None:
        xp, request, (count, outputs, _) = self.xp, self.request, self.request.B.shape
        tile = tile.thinned(request.stride) if request.stride > 1 else tile
        coded = isinstance(tile.z, CodedColumns)
        curved = tile.z.take(self.curved) if coded else xp.take(tile.z, self.curved, axis=0)
        width = outputs * (1 if request.projection is not None else max(len(request.curved), 1))
        at_once = self.device.tile // (width * tile.z.shape[1])
        has_dense_grams = (
            isinstance(curved, CodedColumns) and request.projection is None and not request.sparse
        )
        if coded and not has_dense_grams:
            at_once = max(at_once, WIDTH)  # Codes are read once for this many models.
        for models in threads.slices(count, at_once):
            self._add_models(tile, curved, models)

    def _add_models(self, tile: Tile, curved: Any, models: slice) -> None:
        xp, sums, family, request = self.xp, self.sums, self.family, self.request
        eta = self._product(self.B[models, ...], tile.z)
        if tile.offset is not None:
            eta += tile.offset
        if request.expected:
            tile = replace(tile, y=self.device.put(family.mean(to_host(eta))[0]))
        if family.coupled:
            losses, u, curvature = family.terms(tile.y, eta, family.shape)
        else:
            losses, u, curvature = self.device.fused(family.terms, family.shape)(tile.y, eta)
        held_out, loss = self.held_out[models] == tile.fold, self._summed(losses, tile)
        sums.loss[models] += xp.where(held_out, 0.0, loss)
        sums.held_out_loss[models] += xp.where(held_out, loss, 0.0)
        if request.only == "loss":
            return

        shares = tile.y - u if family.coupled else None
        if request.projection is None:
            slot = tile.fold if request.slots > 1 else 0
            if request.sparse:
                for model in np.flatnonzero(~held_out):
                    own = curved.sparse_gram(curvature[model, 0] * tile.weights)
                    sums.hessians[slot, models.start + model] += own
            else:
                hessians = self._hessians(curved, curvature, shares, tile.weights)
                sums.hessians[slot, models, ...] += xp.where(held_out[:, None, None], 0.0, hessians)
            if request.only == "hessians":
                return
        else:
            step = self._product(self.projection[models, ...], curved)
            if shares is None:
                u = u - curvature * step
            else:
                u = u - shares * (step - xp.sum(shares * step, axis=1, keepdims=True))
            shrunk = u * self.shrink[models][:, None, None]
            duals = self.device.fused(family.dual, family.shape)(tile.y, shrunk)
            if tile.offset is not None:
                duals = duals - shrunk * tile.offset
            sums.dual[models] += xp.where(held_out, 0.0, self._summed(duals, tile))

        gradient = self._product(u * tile.weights, tile.z.T)
        sums.gradient[models, ...] += xp.where(held_out[:, None, None], 0.0, gradient)

    def _summed(self, values: Any, tile: Tile) -> Any:
        return self.xp.sum(self._product(values, tile.weights[:, None]), axis=(1, 2))

    def _product(self, left: Any, right: Any) -> Any:
        """As one matrix product, and not one for each model."""
        count, outputs, length = left.shape
        flat = self.xp.reshape(left, (count * outputs, length)) @ right
        return self.xp.reshape(flat, (count, outputs, right.shape[1]))

    def _hessians(self, z: Any, curvature: Any, shares: Any, weights: Any) -> Any:
        xp, size = self.xp, z.shape[0]
        if isinstance(z, CodedColumns):
            return z.grams(curvature[:, 0] * weights)
        if shares is None and size == 1:
            return self._product(curvature, (z * z * weights).T)
        count, outputs, rows = curvature.shape
        if isinstance(z, np.ndarray):
            own = xp.sqrt(curvature * weights)[:, :, None, :] * z
            own = own @ own.mT
        else:  # One product for all models: twice the arithmetic, but enough of it at once to fill a GPU.
            weighted = xp.reshape((curvature * weights)[:, :, None, :] * z, (count, outputs * size, rows))
            own = xp.reshape(self._product(weighted, z.T), (count, outputs, size, size))
        if shares is None:
            return own[:, 0, ...]
        mixed = xp.reshape((shares * xp.sqrt(weights))[:, :, None, :] * z, (count, outputs * size, rows))
        if isinstance(z, np.ndarray) or count > outputs * size:
            hessians = -(mixed @ xp.matrix_transpose(mixed))
        else:  # A GPU shares out a batch by its results, and a single product by its rows too.
            hessians = -xp.stack([mixed[model, ...] @ mixed[model, ...].T for model in range(count)])
        for k in range(outputs):
            hessians[:, k * size : (k + 1) * size, k * size : (k + 1) * size] = own[:, k, ...]
        return hessians
