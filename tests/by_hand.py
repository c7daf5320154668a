"""A model's linear predictor from its exported rating table, by the method that the manual gives."""

import calendar
import re

import numpy as np
import pandas as pd

WEEKDAYS = list(calendar.day_name)
DAYS_A_YEAR = 365.2425
BAND = re.compile(r"(?:(.*) to )?under (.*)|(.*) and over")


def read_rating_table(file) -> pd.DataFrame:
    lines = pd.read_csv(file, dtype={"value": str, "value_2": str}, keep_default_na=False, na_values=[""])
    labels = lines.columns.intersection(["value", "value_2"])
    return lines.assign(**{name: lines[name].str.removeprefix("'") for name in labels})


def days(moment) -> float:
    return (pd.Timestamp(moment) - pd.Timestamp(0)) / pd.Timedelta(days=1)


def number_of(label: str) -> float:
    if label in WEEKDAYS:
        return WEEKDAYS.index(label)
    return days(label) if re.match(r"\d{4}-\d\d", label) else float(label)


def value_of(name: str, row: dict):
    """A variable's value in a row: None, a level's label or a number."""
    column, part = re.fullmatch(r"(.*?)(?: \((season|weekday|hour)\))?", name).groups()
    cell = row[column]
    if pd.isna(cell):
        return None
    if isinstance(cell, pd.Timestamp):
        parts = {"season": days(cell) % DAYS_A_YEAR, "weekday": cell.day_of_week, "hour": days(cell) % 1 * 24}
        return parts.get(part, days(cell))
    return str(cell).lower() if isinstance(cell, bool | np.bool_) else cell


def shares(labels: list[str], value) -> dict[str, float]:
    """The labels that a value takes its effect from, and the share of each."""
    if value is None:
        return {"(missing)" if "(missing)" in labels else "(other)": 1}
    if isinstance(value, str):
        return {value if value in labels else "(other)": 1}
    labels = [label for label in labels if label != "(missing)"]
    if labels == ["any value"]:
        return {"any value": 1}
    if BAND.fullmatch(labels[0]):
        cuts = [number_of(BAND.fullmatch(label)[2]) for label in labels[:-1]]
        return {labels[np.searchsorted(cuts, value, "right")]: 1}
    points = [number_of(label) for label in labels]
    return {
        label: np.interp(value, points, own) for label, own in zip(labels, np.eye(len(labels)), strict=True)
    }


def effect(term: str, lines: pd.DataFrame, row: dict) -> float:
    if term == "(base)":
        return lines.effect.item()
    values = [value_of(name, row) for name in re.split(r" × |\*", term)]
    if "from" in lines and lines["from"].notna().any() and values[0] is not None:
        reached = lines[lines["from"] <= values[0]]
        line = reached.iloc[-1] if len(reached) else lines.iloc[0]
        slopes = enumerate(line.filter(regex="^per_unit").dropna(), 1)
        return line.effect + sum(slope * (values[0] - line["from"]) ** power for power, slope in slopes)
    weights = np.ones(len(lines))
    for heading, value in zip(["value", "value_2"], values, strict=False):
        weights *= (
            lines[heading].map(shares(lines[heading].unique().tolist(), value)).fillna(0).to_numpy(float)
        )
    return weights @ lines.effect


def score(lines: pd.DataFrame, row: dict) -> float:
    """For one output, and a model with no products of numbers."""
    return sum(effect(term, own, row) for term, own in lines.groupby("term"))
