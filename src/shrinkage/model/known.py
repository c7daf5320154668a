"""Rows whose target is known, with a model's η for them, in memory or a chunk at a time."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families.cox import Survival
from shrinkage.model.chunks import map_chunks
from shrinkage.model.model import Model
from shrinkage.targets.classes import target_name
from shrinkage.targets.observations import Observations
from shrinkage.targets.response import check_has_rows, find_class
from shrinkage.targets.rows import RowReader, Rows
from shrinkage.targets.survival import read_strata, survival_of

_UNKNOWN = -1


@dataclass(frozen=True)
class Known:
    """Rows with a target and a weight. Rows run along the last axis of each array.

    Attributes:
        y: As `Rows` has it, but with each class's position among the model's.
        eta: With the offset.
        exposure: What y was divided by to make it a rate, or 1.
        strata: Each row's label.
        positions: Where each row stands among the given ones, within its own chunk.
    """

    y: Array
    eta: Array
    weights: Array
    offset: Array
    exposure: Array
    strata: Array
    positions: Array

    def take(self, rows: Array) -> "Known":
        return Known(*(values[..., rows] for values in vars(self).values()))

    def survival(self, model: Model) -> Survival:
        return survival_of(self.y, np.unique(self.strata, return_inverse=True)[1], model.ties or "efron")


def row_reader(model: Model, decimal: str | None) -> RowReader:
    missing = model.encoding.missing if model.encoding else None
    return RowReader(model.target_family, model.log_target, decimal, model.coding, missing=missing)


def known_rows(
    model: Model, given: Observations, reader: RowReader, refuse_unknown: bool = True
) -> tuple[Known, int]:
    """The rows that count, and the number of rows with no target."""
    parts, lacking = zip(
        *map_chunks(model, given, partial(_of_chunk, model.light(), reader, refuse_unknown)), strict=True
    )
    known = Known(
        *(np.concatenate(own, -1) for own in zip(*(vars(part).values() for part in parts), strict=True))
    )
    check_has_rows(len(known.weights), sum(lacking), target_name(given))
    return known, sum(lacking)


def _of_chunk(
    model: Model, reader: RowReader, refuse_unknown: bool, given: Observations
) -> tuple[Known, int]:
    model.check_beside(given)
    # Every row is predicted, so that a message counts rows as the file does.
    eta = model.base_predictor(given.X)
    known, without_target = targets_of(model, given, reader, refuse_unknown)
    return replace(known, eta=eta[known.positions].T + known.offset), without_target


def targets_of(
    model: Model, given: Observations, reader: RowReader, refuse_unknown: bool = True
) -> tuple[Known, int]:
    """The same for rows in memory, with no prediction yet: `eta` has no outputs."""
    rows = reader.read(given).with_weight()
    n = len(rows.weights)
    if reader.family.several_targets and len(rows.y) != len(model.coef):
        raise InputError(
            f"The model has {len(model.coef)} target columns, but {len(rows.y)} were given. Give as many."
        )
    labels, strata = read_strata(given, rows.mask)
    known = Known(
        y=_class_codes(model, given, rows, refuse_unknown)[None] if rows.classes else rows.y,
        eta=np.zeros((0, n)),
        weights=rows.weights,
        offset=np.zeros(n) if rows.offset is None else rows.offset,
        exposure=np.ones(n) if rows.exposure is None else rows.exposure,
        strata=np.array(labels)[strata] if labels else strata,
        positions=np.flatnonzero(rows.mask),
    )
    return known, rows.without_target


def _class_codes(model: Model, given: Observations, rows: Rows, refuse_unknown: bool) -> Array:
    """Each row's position among the model's classes."""
    assert rows.classes and model.classes is not None
    classes, labels = model.classes.tolist(), rows.classes.as_given.tolist()
    found = [find_class(classes, label) for label in labels]
    codes = np.array([_UNKNOWN if code is None else code for code in found], np.intp)[rows.y[0]]
    if refuse_unknown and (unknown := np.flatnonzero(codes == _UNKNOWN)).size:
        from shrinkage.columns.levels import level_text
        from shrinkage.columns.names import list_names

        raise InputError(
            f"{target_name(given)} has {level_text(labels[rows.y[0, unknown[0]]])!r} in row "
            f"{rows.original(unknown)[0] + 1:,}, but the model's classes are "
            f"{list_names([level_text(label) for label in classes])}. Fix or drop such rows."
        )
    return codes
