"""The table of effects: its columns, and how the command shows it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.analysis.inference.estimates import Estimates
from shrinkage.analysis.inference.subjects import Subject
from shrinkage.jsonable import jsonable
from shrinkage.text import number, printable

_RATIOS = {"ratio": "estimate", "ratio_lower": "lower", "ratio_upper": "upper"}
_NUMBERS = ("estimate", "se", "lower", "upper", "p_value", "df")


def rows_of(
    subject: Subject, found: Estimates, outputs: list[str | None], level: float, exact: bool
) -> list[dict[str, Any]]:
    """A row for each effect, and then one for their joint test if there are several."""
    margins, values = found.margins(level), found.values
    numbers = np.array(
        [values, found.se, values - margins, values + margins, found.p_values, found.spread.df]
    )
    names = [(output, *own) for output in outputs for own in zip(subject.labels, subject.bases, strict=True)]
    rows = [
        {"term": label, **dict(zip(_NUMBERS, own, strict=True)), "against": base, "output": output}
        for (output, label, base), own in zip(names, numbers.T.tolist(), strict=True)
    ]
    if len(rows) > 1 and subject.columns[0] >= 0:
        name = f"{subject.name} (joint test)" if subject.name in subject.labels else subject.name
        joint = {"term": name, "p_value": found.joint_p_value(exact), "df": found.spread.joint_df}
        output = outputs[0] if len(outputs) == 1 else None
        rows.append(
            {**rows[0], **dict.fromkeys(_NUMBERS, np.nan), **joint, "against": None, "output": output}
        )
    return [row | {"controls": found.controls} for row in rows]


@dataclass(frozen=True, eq=False)
class EffectTable:
    """What `infer` found.

    Attributes:
        columns: The frame's columns. A joint test's row has only a `term`, a `p_value` and `df`.
        method: How the estimates and their errors were made, as a sentence.
    """

    columns: dict[str, Any]
    level: float
    method: str

    @classmethod
    def of(cls, rows: list[dict[str, Any]], has_ratios: bool, level: float, method: str) -> "EffectTable":
        columns: dict[str, Any] = {"term": [row["term"] for row in rows]}
        columns |= {name: np.array([row[name] for row in rows]) for name in _NUMBERS[:-1]}
        if has_ratios:
            with np.errstate(over="ignore"):
                columns |= {name: np.exp(columns[source]) for name, source in _RATIOS.items()}
        for name in ("against", "output"):
            if any(row[name] is not None for row in rows):
                columns[name] = [row[name] for row in rows]
        columns |= {name: np.array([row[name] for row in rows]) for name in ("df", "controls")}
        return cls(columns, level, method)

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*self.columns.values(), strict=True)]

    def to_dict(self) -> dict[str, Any]:
        """The table in types that JSON can hold."""
        return jsonable({"level": self.level, "method": self.method, "effects": self.rows})

    def cells(self) -> list[list[str]]:
        """The table as a person reads it, the heading first."""
        interval = f"{100 * self.level:.4g}% interval"
        heading = ["term", "estimate", "se", interval, "p-value"]
        heading += ["ratio", interval] if "ratio" in self.columns else []
        return [heading, *map(_cells, self.rows)]

    def __str__(self) -> str:
        cells = [[printable(cell) for cell in row] for row in self.cells()]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells)
        return "\n".join([self.method, *(line.rstrip() for line in lines)])


def _cells(row: dict[str, Any]) -> list[str]:
    def shown(*names: str) -> str:
        return "" if np.isnan(row[names[0]]) else " to ".join(number(row[name]) for name in names)

    term = row["term"] + (f" against {row['against']}" if row.get("against") else "")
    term = f"{row['output']}: {term}" if row.get("output") else term
    p_value = "" if np.isnan(row["p_value"]) else f"{row['p_value']:.2g}"
    cells = [term, shown("estimate"), shown("se"), shown("lower", "upper"), p_value]
    return [*cells, shown("ratio"), shown("ratio_lower", "ratio_upper")] if "ratio" in row else cells
