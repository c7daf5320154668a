"""The passes that come before any solving: learn the columns and classes, deal the folds, sum the moments.

The reader is planned from what is known so far, and the first pass is repeated if it shows that plan to be
wrong. Plain numbers in the first chunk are trusted to go on so, which usually makes one pass enough.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from shrinkage import devices
from shrinkage.columns.missing import MissingValues
from shrinkage.columns.names import find_column
from shrinkage.design.coded_table import WIDE_SPARSE_BELOW
from shrinkage.devices import Device, on_device
from shrinkage.errors import InputError
from shrinkage.io.backends import Backend
from shrinkage.io.sources import keep_as_text
from shrinkage.resources import free_memory
from shrinkage.selection.copies import RowHasher
from shrinkage.selection.dealing import FEW_UNITS, FoldRule
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.streaming.first_pass import FirstPass
from shrinkage.streaming.reader import BlockReader, CopiesSeen, Dealing, SchemaMismatch
from shrinkage.streaming.schema import ChunkOpener, Schema
from shrinkage.streaming.solver import bytes_needed
from shrinkage.streaming.sparse_sums import sparse_bytes
from shrinkage.targets.learning import first_reader, revised
from shrinkage.targets.observations import Observations
from shrinkage.targets.response import Response
from shrinkage.targets.sources import chunk_shape, open_chunks
from shrinkage.terms import expansion
from shrinkage.terms.learner import Learner
from shrinkage.terms.penalties import read_factors
from shrinkage.terms.table_learner import warn_of_look_alikes
from shrinkage.terms.tallies import MOST_LEVELS, categories_cut_short, encoding_from
from shrinkage.terms.terms import Terms

# What a fit in memory takes: for each cell of a table of text, and for each row's target, weights and folds.
_BYTES_PER_CELL, _BYTES_PER_ROW = 24, 200
# Dense Gram matrices of this size are used, however few the rows or many the levels.
_MODEST_BYTES = 300e6
# Beside sparse sums, each model keeps a dense Hessian of its unpenalised features, so those must be few.
_MOST_FREE = 100
# Each fold trains on a copy of the sparse sums, and solving takes about this many more.
_SPARSE_COPIES = 6


class CannotStream(Exception):
    """This fit needs its rows in memory. The text is the cause, as a clause."""


def check_memory(features: int, outputs: int, folds: int) -> None:
    if (needed := bytes_needed(features, outputs, folds)) > free_memory():
        shape = f"{features:,} features" + (f" and {outputs:,} outputs" if outputs > 1 else "")
        raise CannotStream(f"streaming {shape} would take {needed / 1e9:,.1f} GB for Gram matrices")


def _check_rows_are_larger(rows: int, columns: int, features: int, folds: int) -> None:
    """Refuses to stream if the rows, with a code for each category, take less memory than Gram matrices."""
    in_memory = rows * (_BYTES_PER_CELL * columns + _BYTES_PER_ROW)
    if in_memory < free_memory() and bytes_needed(features, 1, folds) > max(in_memory, _MODEST_BYTES):
        raise CannotStream(f"its rows take less memory than Gram matrices of {features:,} features would")


class Stream:
    """A source that is ready to be fitted: its reader, and what the first pass found.

    Attributes:
        named: For each role that was given by name, its columns.
    """

    def __init__(self, given: Observations, spec: ModelSpec, with_folds: bool) -> None:
        if spec.model == "additive" and not spec.validate:  # It allows for groups and copies all the same.
            spec = replace(spec, cv=2)
        self.spec, self.with_folds = spec, with_folds
        self.device = (
            devices.gpu() if spec.device == "cuda" else Device.of(given.X) if on_device(given.X) else None
        )
        self.backend, roles = open_chunks(given, spec.categorical_names, self.device)
        if self.device:
            self.backend.at_once = 1
        columns, self.width = self.backend.first(chunk_shape)
        spec.check_has_names(columns is not None)
        categorical = frozenset(find_column(columns or (), name) for name in spec.categorical_names)
        missing, self.named = MissingValues.of(spec.missing, columns or ()), roles.named(columns or ())
        self._targets = self.named.get("y") or tuple(f"y{k}" for k in range(roles.n_targets)) or ("y",)
        row_reader = first_reader(spec, roles.from_file, self._targets, None if columns is None else missing)
        self.opener = ChunkOpener(roles, row_reader, columns, categorical, missing, spec.decimal)
        self.grouped = with_folds and given.groups is not None
        self._target_name = f"The target {self.named['y'][0]!r}" if "y" in self.named else "y"
        check_memory(
            self.width - sum(map(len, self.named.values())) - len(roles.drop), 1, self._folds_at_first
        )
        self.reader, self.found = self._first_pass()

    @property
    def _folds_at_first(self) -> int:
        return self.spec.cv if self.with_folds and not self.spec.fold_column else 1

    def _first_pass(self) -> tuple[BlockReader, FirstPass]:
        if reader := self._trusting_reader():
            with suppress(SchemaMismatch):
                reader, found = self._settled(reader)
                if reader.trusting and (encoding := reader.terms.encoding):  # It has the first chunk's ends.
                    reader = replace(reader, terms=Terms.of(replace(encoding, ends=found.ends)))
                return reader, found
        return self._settled(self._reader_for(self._schema()))

    def _trusting_reader(self) -> BlockReader | None:
        """The reader that the first chunk calls for, if that is plain numbers and enough for a fit."""
        first = self.backend.first(self.opener.schema)
        if not (first and first.target.rows and first.is_plain and self.spec.missing is None):
            return None
        try:
            reader = self._reader_for(first)
        except InputError:  # Later chunks may bring a second class, or a count above zero.
            return None
        encoding = reader.terms.encoding
        return None if encoding and encoding.special else replace(reader, trusting=True)

    def _schema(self) -> Schema:
        schema = _schema_pass(self.backend, self.opener)
        if schema.mixed and keep_as_text(self.backend, list(schema.mixed)):
            schema = _schema_pass(self.backend, self.opener)
        for name, tally in schema.mixed.items():
            tally.check_one_kind(name)
        if longer := categories_cut_short(schema.features, self._learner):
            self.opener = replace(self.opener, categorical=self.opener.categorical | longer)
            schema = _schema_pass(self.backend, self.opener)
        return schema

    def _reader_for(self, schema: Schema) -> BlockReader:
        spec = self.spec
        response = Response.learn(schema.target, spec, self._target_name)
        terms = Terms(self.width) if self.opener.columns is None else self._terms(schema)
        may_expand = spec.degree == "cv" or expansion.adds_terms(spec, int(spec.degree))
        splines = tuple(expansion.spline_knots(terms, spec)) if may_expand else None
        reader = BlockReader(self.opener, response, terms, Dealing(FoldRule(1)), self.device, splines=splines)
        if self._suits_sparse_sums(reader):
            reader = replace(reader, sparse=True)
        else:
            check_memory(terms.width, response.outputs, self._folds_at_first)
            if self.device is None and terms.encoding and terms.encoding.categories:
                _check_rows_are_larger(schema.target.rows, self.width, terms.width, self._folds_at_first)
        if terms.encoding:
            warn_of_look_alikes(terms.encoding)
        reader = replace(reader, with_gaps=spec.model == "additive")
        return self._with_folds(reader) if self.with_folds else reader

    def _suits_sparse_sums(self, reader: BlockReader) -> bool:
        """Whether dense Gram matrices would be large and mostly empty, and sweeps can solve the problem."""
        spec, terms = self.spec, reader.terms
        if self.device or not terms.encoding or reader.splines is not None:
            return False
        stored = len(terms.encoding.needed) + len(terms.fills)
        is_large = bytes_needed(terms.width, 1, self._folds_at_first) > _MODEST_BYTES
        if not (is_large and stored < WIDE_SPARSE_BELOW * terms.width):
            return False
        if spec.model == "additive":  # It uses only the moments' means.
            return True
        lams, free = spec.sorted_lams(), np.count_nonzero(read_factors(terms, spec.penalty_factor) == 0)
        penalised = spec.lam != 0 and (lams is None or lams[-1] > 0) and free <= _MOST_FREE
        return bool(penalised) and reader.response.outputs == 1 and spec.feature_groups is None

    @property
    def _learner(self) -> Learner:
        spec = self.spec
        drop_reference = bool(spec.fit_intercept and spec.is_unpenalised)
        return Learner(None, drop_reference, spec.decimal, spec.day_first, self.opener.missing)

    def _terms(self, schema: Schema) -> Terms:
        encoding = encoding_from(schema.features, set(self.opener.categorical), self._learner)
        for name in encoding.categories:
            if schema.features[name].full:
                raise CannotStream(f"column {name!r} has over {MOST_LEVELS:,} levels")
        return Terms.of(encoding)

    def _with_folds(self, reader: BlockReader) -> BlockReader:
        """The reader with the folds that are likeliest to stand, before any census."""
        terms, wanted = reader.terms, FEW_UNITS if self.spec.fold_column else self.spec.cv
        top = None if self.grouped else self.backend.first(reader.top_inputs)
        hasher = None if top is None else RowHasher.of(terms.fills, ~terms.is_indicator, top)
        rule = FoldRule.by_chance(self._folds_at_first, self.spec.generator(), self.grouped)
        reader = replace(reader, dealing=Dealing(rule, wanted, hasher, stops_at_copies=True))
        if self.grouped and (census := self.backend.first(reader.census)):
            # If the first chunk's groups are the folds, it may well have them all.
            with suppress(InputError):
                if (rule := self._rule(reader, FirstPass(census=census))).names:
                    return replace(reader, dealing=Dealing(rule, wanted))
        return reader

    def _rule(self, reader: BlockReader, found: FirstPass) -> FoldRule:
        assert found.census
        count, grouped = None if self.spec.fold_column else self.spec.cv, reader.dealing.rule.grouped
        return FoldRule.of(found.census, reader.response.family, count, self.spec.generator(), grouped)

    def _settled(self, reader: BlockReader) -> tuple[BlockReader, FirstPass]:
        """Makes the first pass, again if what it finds calls for another reader."""
        while True:
            if not reader.sparse:
                check_memory(reader.terms.width, reader.response.outputs, reader.dealing.rule.count)
            try:
                found = self.backend.run(reader.first_pass, partial(_added, reader.dealing))
            except CopiesSeen:
                reader = self._dealt_afresh(reader, by_copies=True)
                continue
            assert found and found.target
            row_reader = revised(self.opener.row_reader, found.target, self._targets)
            if row_reader != self.opener.row_reader:
                self.opener = replace(self.opener, row_reader=row_reader)
                return self._first_pass()  # Other rows now count, and may have other levels.
            if (better := self._revised(reader, found)) is reader:
                return reader, found
            reader = better

    def _revised(self, reader: BlockReader, found: FirstPass) -> BlockReader:
        assert found.target
        response = Response.learn(found.target, self.spec, self._target_name)
        if not response.same_as(reader.response):
            reader = replace(reader, response=response)
        dealing = reader.dealing
        if found.copies and found.copies.has_copies() != dealing.by_copies:  # Only all the rows settle it.
            return self._dealt_afresh(reader, not dealing.by_copies)
        if found.census and not (rule := self._rule(reader, found)).same_as(dealing.rule):
            return replace(reader, dealing=replace(dealing, rule=rule))
        return reader

    def _dealt_afresh(self, reader: BlockReader, by_copies: bool) -> BlockReader:
        wanted, hasher = reader.dealing.wanted, reader.dealing.hasher
        rule = FoldRule.by_chance(wanted, self.spec.generator(), grouped=by_copies)
        return replace(reader, dealing=Dealing(rule, wanted, hasher, by_copies))


def _added(dealing: Dealing, first: FirstPass, second: FirstPass) -> FirstPass:
    """Their sum. Only reading tells how many pairs of levels occur, and so what sparse sums take."""
    found = first + second
    dealing.watch(found)
    if (size := sparse_bytes(found.moments)) and size * (len(found.moments) + _SPARSE_COPIES) > free_memory():
        raise CannotStream("its categories' levels occur in too many pairs to keep a sum for each")
    return found


def _schema_pass(backend: Backend, opener: ChunkOpener) -> Schema:
    schema = backend.run(opener.schema, add)
    assert schema is not None
    return schema
