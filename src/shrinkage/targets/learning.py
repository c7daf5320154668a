"""How training learns the target's coding: start from the options, read the rows, and revise."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from shrinkage.columns import arrays
from shrinkage.errors import DataWarning
from shrinkage.families import Target
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.beside import if_code_is_real
from shrinkage.targets.coding import TargetCoding
from shrinkage.targets.events import learn_events
from shrinkage.targets.observations import Observations, name_of, target_columns
from shrinkage.targets.response import TargetSummary
from shrinkage.targets.rows import RowReader, Rows

if TYPE_CHECKING:
    from shrinkage.columns.missing import MissingValues


def first_reader(
    spec: ModelSpec, from_file: bool, names: Sequence[str], missing: "MissingValues | None"
) -> RowReader:
    """The reader that the options call for. `names` are y's; `missing` is None beside an array."""
    family, coding, seeks_codes = spec.reading_family, TargetCoding(counts=from_file), False
    if missing is not None:
        coding = replace(coding, missing=tuple(map(missing.markers, names)))
        seeks_codes = all(map(missing.detects_codes, names))
    return RowReader(family, bool(spec.log_target), spec.decimal, coding, seeks_codes, missing)


def revised(reader: RowReader, summary: TargetSummary, names: Sequence[str]) -> RowReader:
    """The reader with the coding that all the rows call for. If it differs, they must be read again."""
    coding = reader.coding
    if len(summary.counts) == 1:
        coding = replace(coding, counts=min(summary.counts))
    if not (summary.has_suspects or any(own.codes() for own in summary.codes)):
        return replace(reader, coding=coding)
    missing = []
    for at, (name, own) in enumerate(zip(names, summary.codes, strict=True)):
        codes = tuple(f"{code:.17g}" if code % 1 == 0 else repr(code) for code in own.codes())
        missing.append(coding.markers(at) + codes)
        if codes:
            warnings.warn(
                f"The target {name!r} has {' and '.join(codes)} in {own.coded_rows():,} rows, far from its "
                "other values. That is read as missing, and those rows are left out. "
                + if_code_is_real(name),
                DataWarning,
                stacklevel=2,
            )
    return replace(reader, coding=replace(coding, missing=tuple(missing)), seeks_codes=False)


def missing_values(given: Observations, spec: ModelSpec) -> "MissingValues | None":
    """What the user says means "missing" in a table and beside it; None for an array."""
    if not arrays.is_table(given.X):
        return None
    from shrinkage.columns.frames import open_frame
    from shrinkage.columns.missing import MissingValues

    if spec.missing is None:
        return MissingValues()
    table = given.X if given.table is None else given.table
    return MissingValues.of(spec.missing, list(dict.fromkeys([*open_frame(table).names, *_names(given)])))


def read_training_rows(given: Observations, spec: ModelSpec) -> tuple[TargetCoding, Rows, TargetSummary]:
    """All the rows in memory, with the coding that they teach."""
    names = _names(given)
    reader = first_reader(spec, given.from_file, names, missing_values(given, spec))
    if reader.family.target is Target.SURVIVAL and len(names) in (2, 3):
        events = target_columns(given.y)[names[-1]]
        reader = replace(reader, coding=learn_events(reader.coding, events, names[-1], spec.event))
    summary = TargetSummary.of(rows := reader.read(given))
    if (better := revised(reader, summary, names)) != reader:
        summary = TargetSummary.of(rows := better.read(given))
    return better.coding, rows, summary


def _names(given: Observations) -> list[str]:
    return list(target_columns(given.y)) or [name_of(given.y) or "y"]
