"""From an engine's rows and the user's options to the job that every additive fit of them shares."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.additive.fit import Job
from shrinkage.additive.variables import PERIODS, Source
from shrinkage.api.engine import Engine
from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.arrays import Array
from shrinkage.checks import is_whole
from shrinkage.columns import arrays
from shrinkage.columns.frames import open_frame
from shrinkage.columns.levels import level_text
from shrinkage.columns.names import find_position
from shrinkage.errors import InputError
from shrinkage.problem.data import Data
from shrinkage.terms.encoders import CategoryColumn
from shrinkage.terms.terms import Terms, number_column

if TYPE_CHECKING:
    from shrinkage.terms.encoding import Encoding

_PART = re.compile(rf"(.*) \(({'|'.join(PERIODS)})\)", re.DOTALL)
# An additive fit reads a sparse matrix as dense columns, which take this many bytes at most.
_MOST_DENSE_BYTES = 2e9


def job_of(engine: InMemoryEngine) -> Job:
    splitter, has_offset = engine.splitter, engine.rows.offset is not None
    if engine.spec.fold_column:  # It stands in `groups`, where it would hide the copies.
        splitter = replace(splitter, given=replace(engine.given, groups=None))
    return job_from(engine, engine.data, _sources(engine), splitter.group_codes, has_offset)


def job_from(
    engine: Engine, data: Data, sources: dict[int, Source], units: Array | None, has_offset: bool
) -> Job:
    """`data` and `sources` are the rows at hand, and `units` are the codes of their groups or copies."""
    spec = engine.spec
    is_grouped = engine.given.groups is not None and not spec.fold_column
    if data.outputs > 1 and not data.family.has_classes:
        raise InputError("An additive model takes one target. Fit each alone, or use a linear model.")
    sources = _with_shapes(engine, sources)
    is_amount = data.family.quadratic and not spec.log_target and not has_offset
    return Job(
        data,
        list(sources.values()),
        _pairs(engine.terms, sources, spec.pairs),
        may_multiply=spec.may_multiply and is_amount and bool(engine.target.low[0] >= 0),
        copies=None if is_grouped or units is None or data.survival else _copies(data, sources, units),
        groups=units if is_grouped else None,
    )


def _sources(engine: InMemoryEngine) -> dict[int, Source]:
    X, encoding = engine.given.X, engine.terms.encoding
    if encoding:
        return sources_from(encoding.read(X, engine.rows.present), encoding, declared_orders(X, encoding))
    X = _dense(X) if arrays.is_sparse(X) else X
    return sources_from({j: _in_place(X, j) for j in range(X.shape[1])}, None, {})


def _in_place(X: Array, position: int) -> Array:
    """A checked column, in its own type if that is narrower, since a copy of all would be larger than X."""
    checked = number_column(X, position)
    return X[:, position] if X.dtype.kind in "iuf" and X.itemsize < checked.itemsize else checked


def sources_from(
    columns: Mapping[int, Array], encoding: "Encoding | None", orders: dict[int, tuple[int, ...]]
) -> dict[int, Source]:
    kinds: Any = {j: encoding.column(j).kind if encoding else "number" for j in columns}
    return {j: Source(j, kinds[j], values, orders.get(j, ())) for j, values in columns.items()}


def declared_orders(table: Any, encoding: "Encoding") -> dict[int, tuple[int, ...]]:
    """For each category, the order that its type declares. The table may have other columns too."""
    frame = open_frame(table)
    return {
        j: _declared_order(frame.native, frame.names.index(column.name), column)
        for j, column in encoding.special.items()
        if isinstance(column, CategoryColumn)
    }


def _dense(X: Any) -> Array:
    if 8 * X.shape[0] * X.shape[1] > _MOST_DENSE_BYTES:
        raise InputError(
            f"X is sparse, with {X.shape[1]:,} columns, and an additive model would make it dense. "
            "Use a linear model, or pass only the columns that need curves."
        )
    return X.toarray(order="F")


def _declared_order(table: Any, position: int, column: CategoryColumn) -> tuple[int, ...]:
    """The column's levels in the order of an ordered pandas category or a Polars Enum; else none."""
    if hasattr(table, "iloc"):
        dtype = table.dtypes.iloc[position]
        declared = dtype.categories.tolist() if getattr(dtype, "ordered", False) else []
    else:
        dtype = table.dtypes[position]
        declared = dtype.categories.to_list() if type(dtype).__name__ == "Enum" else []
    positions = {level: at for at, level in enumerate(column.levels)}
    return tuple(dict.fromkeys(positions[text] for text in map(level_text, declared) if text in positions))


def _column_named(terms: Terms, key: Any, option: str) -> int:
    if terms.encoding:
        return find_position(terms.encoding.names, str(key))
    return int(terms.named(key, option)[0])


def _with_shapes(engine: Engine, sources: dict[int, Source]) -> dict[int, Source]:
    """The sources with the directions and the steps that the user asks for."""
    terms, shape = engine.terms, engine.spec.curve_shape
    if isinstance(shape, Mapping):
        stepped = {_column_named(terms, key, "shape") for key, own in shape.items() if own == "steps"}
    else:
        stepped = set(sources) if shape == "steps" else set()
    sources = {j: replace(source, steps=j in stepped) for j, source in sources.items()}
    for key, direction in (engine.spec.monotone or {}).items():
        source = sources.get(_column_named(terms, key, "monotone"))
        if not (source and direction):
            continue
        if engine.data.outputs > 1:
            raise InputError("monotone needs two classes or a number as the target. Leave it out.")
        if source.kind == "category" and not source.order:
            source = replace(source, order=_natural_order(terms, source.column))
        sources[source.column] = replace(source, direction=int(direction))
    return sources


def _natural_order(terms: Terms, position: int) -> tuple[int, ...]:
    """The order of a category whose levels are numbers, or false and true."""
    assert terms.encoding
    column: Any = terms.encoding.column(position)
    texts = {at: {"false": "0", "true": "1"}.get(text.lower(), text) for at, text in enumerate(column.levels)}
    try:
        return tuple(sorted(filter(texts.get, texts), key=lambda at: float(texts[at])))
    except ValueError:
        raise InputError(
            f"monotone names {column.name!r}, a category whose levels have no order. "
            "Make it an ordered category, or code its levels as numbers."
        ) from None


def _pairs(terms: Terms, sources: dict[int, Source], pairs: Any) -> Any:
    if isinstance(pairs, str) or is_whole(pairs):
        return None if isinstance(pairs, str) else int(pairs)

    def side(key: Any) -> tuple[int, str | None]:
        match = _PART.fullmatch(key) if isinstance(key, str) and key not in terms.column_names else None
        column = _column_named(terms, match[1] if match else key, "pairs")
        if column in sources and sources[column].direction:
            raise InputError(
                f"{key!r} is both monotone and in pairs, and a surface could break its order. Keep one."
            )
        if match and column in sources and sources[column].kind != "date":
            raise InputError(f"pairs names {key!r}, but {match[1]!r} is not a date. Name the column alone.")
        return column, match[2] if match else None

    listed = {}
    for pair in pairs:
        sides = tuple(map(side, pair))
        if sides[0] == sides[1]:
            raise InputError(f"pairs has {pair!r}, which names one column twice. Name two.")
        listed[frozenset(sides)] = sides
    return list(listed.values())


def _copies(data: Data, sources: dict[int, Source], units: Array) -> Array:
    """For each row, the first that it is an exact copy of, where folds keep copies together."""
    _, first, at = np.unique(units, return_index=True, return_inverse=True)
    first, same = first[at], np.ones(len(at), bool)
    for values in [
        *(source.values for source in sources.values()),
        *data.y,
        *(() if data.offset is None else data.offset),
    ]:
        same &= (values == values[first]) | (np.isnan(values) & np.isnan(values[first]))
    return np.where(same, first, np.arange(len(first)))
