"""The passes that come before any solving: learn the columns and labels, then sum the moments.

If the first chunk is plain numbers, the rest is trusted to be too, which saves the survey. A chunk
that shows otherwise ends that pass, and the survey is made after all.
"""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import add
from typing import Any, cast

import numpy as np

from shrinkage.api.blocks import BlockReader, Layout, Surprise, Survey, hashed
from shrinkage.api.inputs import nothing_penalised
from shrinkage.arrays import Array
from shrinkage.checks import is_whole
from shrinkage.columns import arrays
from shrinkage.columns.frames import open_frame
from shrinkage.columns.names import find_column
from shrinkage.columns.target import read_target
from shrinkage.devices import Device, gpu, on_device
from shrinkage.errors import DataWarning, InputError
from shrinkage.families import FAMILIES, Family
from shrinkage.io import large
from shrinkage.io.backends import Backend
from shrinkage.io.pieces import Chunk
from shrinkage.io.sources import Files, keep_as_text, open_source
from shrinkage.spec.model_spec import LOGISTIC, ModelSpec
from shrinkage.streaming.fits import bytes_needed
from shrinkage.streaming.samples import Outline
from shrinkage.streaming.summary import Summary
from shrinkage.targets.rows import Observations
from shrinkage.terms.encoders import CategoryColumn, Learner
from shrinkage.terms.encoding import Encoding
from shrinkage.terms.penalties import read_factors
from shrinkage.terms.tallies import MOST_VALUES, Tally, encoding_from
from shrinkage.terms.terms import Terms

_ROLES = ("y", "sample_weight", "offset", "groups")


@dataclass(frozen=True)
class Surveyed:
    backend: Backend
    reader: BlockReader
    data: Outline
    classes: Array | None
    summary: Summary


def shape_of(chunk: Chunk) -> tuple[tuple[str, ...] | None, int]:
    return open_frame(chunk.X).names if arrays.is_table(chunk.X) else None, chunk.X.shape[1]


def survey(given: Observations, options: ModelSpec, folds: bool) -> Surveyed:
    device = gpu() if options.device == "cuda" else Device.of(given.X) if on_device(given.X) else None
    beside, count = _beside(given, options, folds)
    categorical = [options.categorical] if isinstance(options.categorical, str) else options.categorical
    categorical = [] if categorical is None else [str(name) for name in categorical]
    groups = beside.get("groups")
    as_text = [*categorical, *([groups] if isinstance(groups, str) else [])]
    backend = open_source(given.X, beside, as_text, device)
    if device:
        backend.at_once = 1
    columns, width = backend.first(shape_of)
    drop = given.X.drop if isinstance(given.X, Files) else ()
    layout = _layout(columns, beside, categorical, list(drop), options)
    if not folds:
        # The column is still no feature.
        layout = replace(
            layout, roles={role: name for role, name in layout.roles.items() if role != "groups"}
        )
    planner = _Planner(layout, width, options, count, "offset" in beside, device, backend)
    _check_memory(len(layout.features) or width, 1, 1 if count is None else count)

    if (first := backend.first(layout.tally)) and (trusted := planner.on_trust(first)):
        with suppress(Surprise):
            return planner.summarise(*trusted)
    found = backend.run(layout.tally, add)
    if found and (mixed := _mixed(found, layout)) and keep_as_text(backend, list(mixed)):
        found = backend.run(layout.tally, add)
    if found is None:
        raise InputError("No row has both a target and a positive weight. Check those columns.")
    for name, tally in _mixed(found, layout).items():
        tally.check_one_kind(name)
    return planner.summarise(*planner.plan(found))


def _mixed(found: Survey, layout: Layout) -> dict[str, Tally]:
    tallies = {**found.features, **{layout.name(role): tally for role, tally in found.roles.items()}}
    return {name: tally for name, tally in tallies.items() if len(tally.kinds) > 1}


def _beside(given: Observations, options: ModelSpec, folds: bool) -> tuple[dict[str, Any], int | None]:
    """What goes with the rows, and the number of folds: None for one for each label of `groups`."""
    beside = {role: values for role in _ROLES if (values := getattr(given, role)) is not None}
    if "y" not in beside:
        raise InputError("This fit requires y to be passed. Give the name of the target's column.")
    cv = 10 if options.cv is None else options.cv
    if isinstance(cv, str) and cv not in ("loo", "time"):
        if "groups" in beside:
            raise InputError(
                "cv names a column, which already says which rows stay together. Leave out groups."
            )
        beside, count = beside | {"groups": cv}, None
    elif folds and not (is_whole(cv) and cv >= 2):
        shown = repr(cv) if isinstance(cv, str) or is_whole(cv) else f"a {type(cv).__name__}"
        raise InputError(
            f"cv is {shown}, which streamed data cannot use. Give a count from 2, or the name of a "
            "column of fold labels; or read the data into memory."
        )
    else:
        count = cv
    if folds:
        return beside, count
    return {role: given for role, given in beside.items() if role != "groups" or isinstance(given, str)}, 1


def _layout(
    columns: tuple[str, ...] | None,
    beside: Mapping[str, Any],
    categorical: list[str],
    drop: list[str],
    options: ModelSpec,
) -> Layout:
    named = {role: name for role, name in beside.items() if isinstance(name, str)}
    labelled = options.family == LOGISTIC or FAMILIES[options.family].has_classes
    family = options.family if labelled else _numeric_family(options).name
    if columns is None:
        if named or categorical:
            role = next(iter(named), "categorical")
            raise InputError(
                f"{role} names a column, but X is an array. Pass a table, or the values themselves."
            )
        return Layout(None, (), {}, frozenset(), labelled, bool(options.log_target), None, family)
    roles = {role: find_column(columns, name) for role, name in named.items()}
    taken = {*roles.values(), *(find_column(columns, name) for name in drop)}
    if not (features := tuple(name for name in columns if name not in taken)):
        raise InputError("No column is left to predict from. Add one, or drop fewer.")
    marked = frozenset(find_column(features, name) for name in categorical)
    return Layout(
        columns, features, roles, marked, labelled, bool(options.log_target), options.decimal, family
    )


def _numeric_family(options: ModelSpec) -> Family:
    family = FAMILIES[options.family]
    return family if options.shape is None else family.with_shape(options.shape)


def _check_memory(features: int, outputs: int, folds: int) -> None:
    if (needed := bytes_needed(features, outputs, folds)) > (free := large.free_memory()):
        classes = f" and {outputs:,} classes" if outputs > 1 else ""
        raise InputError(
            f"Streaming {features:,} features{classes} in {folds:,} fold{'s' * (folds > 1)} needs "
            f"{needed / 1e9:,.1f} GB for Gram matrices, and {free / 1e9:,.1f} GB is free. Drop columns, "
            "merge rare levels or use fewer folds; or fit a sample of the rows in memory, "
            "which needs no Gram matrix (--no-stream on the command line)."
        )


@dataclass(frozen=True)
class _Planner:
    layout: Layout
    width: int
    options: ModelSpec
    folds: int | None
    has_offset: bool
    device: Device | None
    backend: Backend

    def on_trust(self, first: Survey) -> tuple[BlockReader, Outline, Array | None] | None:
        """The plan from the first chunk, if that is complete numbers and has more than one of each label."""
        plain = all(tally.examples is not None and not tally.missing for tally in first.features.values())
        if not plain or any(len(tally.values) < 2 for tally in first.roles.values()):
            return None
        reader, data, classes = self.plan(first)
        return (
            None
            if reader.encoding and reader.encoding.special
            else (replace(reader, trusting=True), data, classes)
        )

    def plan(self, found: Survey) -> tuple[BlockReader, Outline, Array | None]:
        layout, options = self.layout, self.options
        encoding = None if layout.columns is None else self._encoding(found)
        p = len(encoding.feature_names) if encoding else self.width
        codes: dict[Any, int] = {}
        classes, outputs = None, 1
        if layout.labelled:
            family, classes, codes = self._classes(found.roles["y"])
            outputs = len(classes) if family.coupled else 1
        else:
            family = _numeric_family(options)
        if self.has_offset and outputs > 1:
            raise InputError("An offset adds the same to every class, which changes nothing. Leave it out.")
        seed = int(options.generator().integers(1 << 63))
        folds, group_units = (
            self._group_units(found.roles["groups"], seed)
            if "groups" in found.roles
            else (self.folds or 1, None)
        )
        _check_memory(p, outputs, folds)
        # Groups that are no more than the folds are the folds.
        ours = folds > 1 and (group_units is None or max(group_units.values()) >= folds)
        reader = BlockReader(
            layout,
            encoding,
            p,
            folds,
            seed,
            codes,
            outputs,
            family.quadratic,
            group_units,
            device=self.device,
            stratified=ours and not (family.quadratic or family.positive),
        )
        return reader, self._outline(encoding, p, family, outputs), classes

    def summarise(self, reader: BlockReader, data: Outline, classes: Array | None) -> Surveyed:
        summary = self.backend.run(reader.summarise, add)
        assert summary is not None
        if deal := summary.scarce.deal(reader.folds, reader.seed):
            return self.summarise(replace(reader, stratified=False, deal=deal), data, classes)
        return Surveyed(self.backend, reader, data, classes, summary)

    def _encoding(self, found: Survey) -> Encoding:
        options = self.options
        drop_reference = bool(options.fit_intercept and nothing_penalised(options))
        learner = Learner(None, drop_reference, options.decimal, options.day_first)
        encoding = encoding_from(found.features, set(self.layout.marked), learner)
        for column in encoding.special.values():
            if isinstance(column, CategoryColumn) and column.look_alikes():
                warnings.warn(f"Column {column.name!r}: {column.describe()}", DataWarning, stacklevel=6)
        return encoding

    def _classes(self, tally: Tally) -> tuple[Family, Array, dict[Any, int]]:
        """The family, each class as it was written, and the class of each way of writing one."""
        name, written = f"The target {self.layout.name('y')!r}", tally.distinct()
        labels = read_target(written, self.layout.name("y"), "labels").values
        classes, codes = arrays.class_codes(labels, np.ones(len(labels), bool), name)
        family, _ = arrays.class_targets(self.options.family, len(classes), codes[:0], name)
        examples = written.gather(np.unique(codes, return_index=True)[1]).to_numpy()
        return family, examples, dict(zip(tally.values, codes.tolist(), strict=True))

    def _group_units(self, tally: Tally, seed: int) -> tuple[int, dict[Any, int] | None]:
        """The number of folds, and each group's place in the seeded order in which they are dealt out."""
        if tally.full:
            if self.folds is None:
                raise InputError(
                    f"The fold column {self.layout.name('groups')!r} has over {MOST_VALUES:,} labels. "
                    "Pass it as groups, with a count as cv."
                )
            return self.folds, None
        labels, codes = arrays.distinct(read_target(tally.distinct(), "groups", "labels").values)
        count = min(self.folds or len(labels), len(labels))
        if count < len(labels):
            codes = np.argsort(np.argsort(hashed(labels.tolist(), seed), kind="stable"))[codes]
        return count, dict(zip(tally.values, codes.tolist(), strict=True))

    def _outline(self, encoding: Encoding | None, p: int, family: Family, outputs: int) -> Outline:
        options, terms = self.options, Terms.of(encoding) if encoding else Terms(p)
        factors = read_factors(terms, options.penalty_factor)
        return Outline(
            matrix=cast(Any, None),
            y=np.zeros((outputs, 0)),
            weights=np.zeros(0),
            family=family,
            factors=factors,
            n_features=p,
            l1_ratio=float(options.l1_ratios[0]),
            standardize=bool(options.standardize),
            fit_intercept=bool(options.fit_intercept),
            rules=terms.rules(),
            fill_values=np.array(list(terms.fills.values())),
        )
