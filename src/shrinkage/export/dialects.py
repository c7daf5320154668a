"""Pieces of SQL in one engine's dialect. sqlglot quotes names and texts, and translates the fixed snippets.

A user's text goes only through `name` and `text`. It is never parsed as SQL.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import sqlglot
from sqlglot import exp

from shrinkage.errors import InputError

DIALECTS = {"duckdb": "duckdb", "sqlite": "sqlite", "postgres": "postgres", "postgresql": "postgres"}
# Engines refuse an expression that is 1,000 deep, so a long sum is added up in groups of this many.
_GROUP = 50
_PLAIN_PATH = re.compile(r"\w+(?:\.\w+){1,2}")
# What the snippets call their argument.
_ARGUMENT = "arg_"

# In DuckDB's dialect, from which they are translated.
_PORTABLE = {
    "text": "TRIM(CAST(arg_ AS TEXT))",
    "label": "TRIM(CAST(arg_ AS TEXT), ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160))",
    "double": "CAST(arg_ AS DOUBLE)",
}
# What engines do too differently to translate.
_NATIVE = {
    "duckdb": {
        "is text": "TYPEOF(arg_) = 'VARCHAR'",
        "number": "CAST(arg_ AS DOUBLE)",
        "local seconds": "EPOCH_US(CAST(arg_ AS TIMESTAMP)) / 1e6",
        "zoned seconds": "EPOCH_US(CAST(arg_ AS TIMESTAMPTZ)) / 1e6",
        "after slash": "SUBSTR(arg_, STRPOS(arg_, '/') + 1)",
        "leading number": "CAST(REGEXP_EXTRACT(arg_, '^[0-9]+') AS INTEGER)",
        "from space": "SUBSTR(arg_, STRPOS(arg_ || ' ', ' '))",
    },
    "postgres": {
        "is text": "CAST(PG_TYPEOF(arg_) AS TEXT) IN ('text', 'character varying', 'character')",
        "number": "CAST(arg_ AS DOUBLE PRECISION)",
        "local seconds": "CAST(EXTRACT(EPOCH FROM CAST(arg_ AS TIMESTAMP)) AS DOUBLE PRECISION)",
        "zoned seconds": "CAST(EXTRACT(EPOCH FROM CAST(arg_ AS TIMESTAMPTZ)) AS DOUBLE PRECISION)",
        "after slash": "SUBSTR(arg_, STRPOS(arg_, '/') + 1)",
        "leading number": "CAST(SUBSTRING(arg_ FROM '^[0-9]+') AS INTEGER)",
        "from space": "SUBSTR(arg_, STRPOS(arg_ || ' ', ' '))",
    },
    "sqlite": {
        "is text": "TYPEOF(arg_) = 'text'",
        # SQLite casts a word to 0. It equals its own cast only if it is a number.
        "number": "CASE WHEN arg_ = CAST(arg_ AS REAL) THEN CAST(arg_ AS REAL) END",
        "local seconds": "(STRFTIME('%s', arg_) + (STRFTIME('%f', arg_) - STRFTIME('%S', arg_)))",
        "after slash": "SUBSTR(arg_, INSTR(arg_, '/') + 1)",
        "leading number": "CAST(arg_ AS INTEGER)",
        "from space": "SUBSTR(arg_, INSTR(arg_ || ' ', ' '))",
    },
}


@dataclass(frozen=True)
class Dialect:
    """`engine` is sqlglot's name for it."""

    engine: str

    @classmethod
    def named(cls, name: object) -> "Dialect":
        if str(name).lower() not in DIALECTS:
            raise InputError(f"dialect is {name!r}. Give duckdb, sqlite or postgres.")
        return cls(DIALECTS[str(name).lower()])

    def name(self, name: str) -> str:
        if not name and self.engine != "sqlite":
            raise InputError("SQL cannot name a column or a table whose name is empty. Rename it.")
        return exp.to_identifier(_without_nul(name), quoted=True).sql(self.engine)

    def table(self, table: str | Sequence[str]) -> str:
        """A name, its parts, or plain words with dots between them, as in schema.table."""
        if isinstance(table, str):
            table = table.split(".") if _PLAIN_PATH.fullmatch(table) else [table]
        if not (isinstance(table, list | tuple) and table and all(isinstance(part, str) for part in table)):
            raise InputError("table must be the name of the table to predict from, such as 'policies'.")
        return ".".join(map(self.name, table))

    def text(self, text: str) -> str:
        return exp.Literal.string(_without_nul(text)).sql(self.engine)

    def among(self, value: str, texts: Iterable[str]) -> str:
        """The condition that a value is one of these texts."""
        return self.is_in(value, map(self.text, texts))

    def is_in(self, value: str, literals: Iterable[str]) -> str:
        """The same for literals that are already SQL."""
        listed = ", ".join(literals)
        # DuckDB plans a join for each long IN, which for a thousand columns takes many seconds.
        return f"LIST_CONTAINS([{listed}], {value})" if self.engine == "duckdb" else f"{value} IN ({listed})"

    def is_marker(self, value: str, markers: Iterable[str]) -> str:
        """The same for texts with no bar in them, in a form that is short and quick to plan."""
        listed = self.text(f"|{'|'.join(markers)}|")
        return f"{'INSTR' if self.engine == 'sqlite' else 'STRPOS'}({listed}, '|' || {value} || '|') > 0"

    def label(self, label: object) -> str:
        """A class, in its own type where SQL has it."""
        return (
            exp.convert(label).sql(self.engine) if isinstance(label, int | float) else self.text(str(label))
        )

    def has(self, snippet: str) -> bool:
        return snippet in _NATIVE[self.engine]

    def apply(self, snippet: str, argument: str) -> str:
        return _snippet(self.engine, snippet).replace(_ARGUMENT, argument)


@cache
def _snippet(engine: str, name: str) -> str:
    return _NATIVE[engine].get(name) or sqlglot.transpile(_PORTABLE[name], "duckdb", engine)[0]


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise InputError(f"SQL cannot hold the NUL character in {text[:40]!r}. Remove it, and fit again.")
    return text


def number(value: float) -> str:
    """With an exponent, so that DuckDB reads a double and not a decimal, and in brackets if negative."""
    text = repr(float(value) + 0.0)
    text = text if "e" in text else f"{text}e0"
    return f"({text})" if value < 0 else text


def total(addends: Sequence[str], gap: str = " ") -> str:
    """Their sum, with `gap` before each plus sign."""
    while len(addends) > _GROUP:
        addends = [f"({total(addends[at : at + _GROUP], gap)})" for at in range(0, len(addends), _GROUP)]
    return f"{gap}+ ".join(addends) or "0e0"


def case(branches: Iterable[tuple[str, str]], otherwise: str, subject: str = "", gap: str = " ") -> str:
    """The value of the first branch whose condition holds, or equals `subject`."""
    listed = "".join(f"{gap}WHEN {condition} THEN {value}" for condition, value in branches)
    return f"CASE{subject and ' '}{subject}{listed}{gap}ELSE {otherwise} END" if listed else otherwise
