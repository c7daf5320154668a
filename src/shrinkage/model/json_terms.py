"""`Terms` as JSON values, and the checks on reading them back."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from shrinkage.arrays import Array
from shrinkage.columns.missing import MissingValues
from shrinkage.errors import InputError
from shrinkage.terms.encoders import CategoryColumn, Column, Finite
from shrinkage.terms.encoding import Encoding
from shrinkage.terms.lookup import Axis, Lookup
from shrinkage.terms.splines import FEWEST_KNOTS, Spline
from shrinkage.terms.term import Penalty
from shrinkage.terms.terms import Terms

_Position = Annotated[int, Meta(ge=0, lt=2**31)]
_Product = Annotated[tuple[_Position, ...], Meta(min_length=1)]
_Numbers = list[float | Literal["inf", "-inf"]]


class _Encoding(Struct, forbid_unknown_fields=True):
    columns: tuple[Column, ...]
    strict: bool
    decimal: Literal[".", ","] | None = None
    missing: MissingValues = msgspec.field(default_factory=MissingValues)
    ends: list[tuple[Finite, Finite]] | None = None


class _Spline(Struct, forbid_unknown_fields=True):
    feature: _Position
    knots: Annotated[list[Finite], Meta(min_length=FEWEST_KNOTS)]


class _Centre(Struct, forbid_unknown_fields=True):
    feature: _Position
    value: Finite


class _Terms(Struct, forbid_unknown_fields=True):
    inputs: _Position
    encoding: _Encoding | None
    polynomial: tuple[_Product, ...] = ()
    interactions: tuple[_Product, ...] = ()
    splines: tuple[_Spline, ...] = ()
    centres: tuple[_Centre, ...] = ()
    factors: _Numbers | None = None
    bounds: tuple[_Numbers, _Numbers] | None = None
    groups: list[_Position] | None = None
    lookups: tuple[Lookup, ...] = ()


def write_terms(terms: Terms) -> Any:
    encoding, penalty = terms.encoding, terms.penalty
    saved = _Terms(
        terms.inputs,
        _write_encoding(encoding) if encoding else None,
        terms.polynomial,
        terms.interactions,
        tuple(_Spline(spline.feature, spline.knots.tolist()) for spline in terms.splines),
        tuple(_Centre(feature, value) for feature, value in terms.centres.items()),
        _with_infinities(penalty.factors),
        _with_infinities(penalty.bounds),
        None if penalty.groups is None else penalty.groups.tolist(),
        terms.lookups,
    )
    return msgspec.to_builtins(saved)


def read_terms(values: Any) -> Terms:
    saved = msgspec.convert(values, _Terms)
    terms = Terms(
        saved.inputs,
        _read_encoding(saved.encoding) if saved.encoding else None,
        saved.polynomial,
        saved.interactions,
        tuple(Spline(spline.feature, np.array(spline.knots)) for spline in saved.splines),
        {centre.feature: centre.value for centre in saved.centres},
        Penalty(_array(saved.factors, float), _array(saved.bounds, float), _array(saved.groups, int)),
        saved.lookups,
    )
    if terms.encoding and terms.encoding.starts[-1] != terms.inputs:
        raise InputError("the columns do not give as many features as 'inputs'")
    if any(max(source) >= terms.inputs for source in (*terms.sources, *((j,) for j in terms.centres))):
        raise InputError("one is made from an unknown feature")
    if not all((np.diff(spline.knots) > 0).all() for spline in terms.splines):
        raise InputError("a spline's knots do not rise")
    if any(part is not None and part.shape[-1] != terms.width for part in vars(terms.penalty).values()):
        raise InputError("the penalty lacks a value for some feature")
    if not all(_suits_its_column(axis, terms) for lookup in terms.lookups for axis in lookup.axes):
        raise InputError("an axis does not suit its column")
    return terms


def _suits_its_column(axis: Axis, terms: Terms) -> bool:
    if not terms.encoding:
        return axis.column < terms.inputs and axis.kind != "levels" and axis.part is None
    column = terms.encoding.column(axis.column)
    if isinstance(column, CategoryColumn):
        return axis.kind == "levels" and max(axis.levels) < len(column.levels)
    return axis.kind != "levels" and (column.kind == "date" or (column.kind == "number" and not axis.part))


def _write_encoding(encoding: Encoding) -> _Encoding:
    decimal: Any = encoding.decimal
    ends = None if encoding.ends is None else encoding.ends.T.tolist()
    return _Encoding(encoding.columns, encoding.strict, decimal, encoding.missing, ends)


def _read_encoding(saved: _Encoding) -> Encoding:
    if saved.ends is not None and len(saved.ends) != len(saved.columns):
        raise InputError("'ends' lacks a pair for some column")
    encoding = replace(
        Encoding.of(saved.columns),
        strict=saved.strict,
        decimal=saved.decimal,
        missing=saved.missing,
        ends=None if saved.ends is None else np.array(saved.ends).T,
    )
    if len(set(encoding.names)) < len(encoding.names):
        raise InputError("two columns have the same name")
    return encoding


def _with_infinities(numbers: Array | None) -> Any:
    if numbers is None:
        return None
    return np.where(
        np.isfinite(numbers), numbers.astype(object), np.where(numbers > 0, "inf", "-inf")
    ).tolist()


def _array(saved: Any, dtype: type) -> Array | None:
    return None if saved is None else np.array(saved, dtype)
