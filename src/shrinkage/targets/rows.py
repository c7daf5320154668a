"""The one reader of the target, weights and offset, for all the rows or for a block of them."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.columns.codes import CodeCounts, without_codes
from shrinkage.errors import InputError
from shrinkage.families import Family, Target
from shrinkage.targets.beside import checked_exposure, read_numbers, refuse, refuse_codes
from shrinkage.targets.classes import Classes, read_classes
from shrinkage.targets.coding import TargetCoding
from shrinkage.targets.events import read_events
from shrinkage.targets.observations import Observations, name_of, target_columns

if TYPE_CHECKING:
    from shrinkage.columns.missing import MissingValues

# Beyond this a value is a file format's filler, not an amount.
_LARGEST_AMOUNT = 1e13


@dataclass(frozen=True)
class Rows:
    """Checked arrays. An array keeps its rows of zero weight, and a table's are taken out.

    Attributes:
        y: (columns, rows): numbers, their logarithms, rates or shares; or positions among `classes`.
        weights: They include the trials, and an exposure that weights a rate.
        offset: It includes the logarithm of any other exposure.
        exposure: What y was divided by to make it a rate, if it was.
        present: Which of the user's rows these are, if some were taken out.
        is_count: With trials, whether the target showed itself to count successes or to be shares.
        missing_codes: For each of y's columns, the numbers that may stand for "missing", if sought.
        without_weight: The rows that have a target, but no weight, trials or exposure.
    """

    y: Array
    weights: Array
    offset: Array | None = None
    exposure: Array | None = None
    classes: Classes | None = None
    present: Array | None = None
    without_target: int = 0
    is_count: bool | None = None
    missing_codes: tuple[CodeCounts, ...] = ()
    without_weight: int = 0

    @property
    def mask(self) -> Array:
        """Which of the user's rows these are."""
        return np.ones(len(self.weights), bool) if self.present is None else self.present

    def original(self, rows: Array) -> Array:
        """Where some of these rows stand in the user's data."""
        return rows if self.present is None else np.flatnonzero(self.present)[rows]

    def with_weight(self) -> "Rows":
        """Without the rows of zero weight."""
        if (kept := self.weights > 0).all():
            return self
        offset, exposure = (None if own is None else own[kept] for own in (self.offset, self.exposure))
        y, weights = self.y.compress(kept, 1), self.weights[kept]
        return replace(self, y=y, weights=weights, offset=offset, exposure=exposure, present=kept)


@dataclass(frozen=True)
class RowReader:
    """Reads y as `family` takes it. It checks each row; `Response` checks them as a whole.

    Attributes:
        log: Whether the model is of y's logarithm.
        decimal: The decimal mark, for text whose own cells do not settle it.
        seeks_codes: Whether codes for missing, such as -999, are still to be learnt. Until they are, a row
            with a likely one is left out.
        missing: What the user says means "missing". With it, a code in a weight or an exposure is refused.
    """

    family: Family
    log: bool = False
    decimal: str | None = None
    coding: TargetCoding = field(default_factory=TargetCoding)
    seeks_codes: bool = False
    missing: "MissingValues | None" = None

    def read(self, given: Observations) -> Rows:
        """`given` has values, not names, and an X that is a table or has rows and columns."""
        self._check_roles(given)
        labelled = self.family.has_classes and given.trials is None
        y, missing = self._labels(given) if labelled else self._numbers(given)
        codes: tuple[CodeCounts, ...] = ()
        if self.seeks_codes and y.dtype.kind in "if":
            codes, suspect = _likely_codes(self._suspects(np.atleast_2d(y)), missing, labelled)
            missing = missing | suspect
        weights, trials, exposure = ~missing * 1.0, None, None
        if given.sample_weight is not None:
            weights = self._copies(given, "sample_weight", ~missing)
        if given.trials is not None:
            trials = self._copies(given, "trials", weights > 0)
            weights = weights * trials
        if given.exposure is not None:
            exposure = self._beside(given, "exposure", weights > 0)
            if not labelled:  # A row with no exposure and a target of 0 carries no information.
                weights = weights * ((exposure != 0) | y.any(0))
        counted, classes, counts, divisor = weights > 0, None, None, None
        if labelled:
            classes, y = read_classes(given, y, weights)
        elif trials is not None:
            y, counts = self._shares(given, y, trials, counted)
        else:
            y = self._checked(given, y, counted)
        offset = None if given.offset is None else self._beside(given, "offset", counted)
        if exposure is not None and self.family.exposure_is_weight:
            divisor = checked_exposure(given, exposure, counted)
            y, weights = y / divisor, weights * divisor
        elif exposure is not None:
            logs = np.log(checked_exposure(given, exposure, counted))
            offset = logs if offset is None else offset + logs
        without_target = int(missing.sum())
        without_weight = len(counted) - int(np.count_nonzero(counted)) - without_target
        rows = Rows(y, weights, offset, divisor, classes, None, without_target, counts, codes, without_weight)
        # A table's rows that do not count must shape no level and no mean.
        return rows.with_weight() if arrays.is_table(given.X) else rows

    def _check_roles(self, given: Observations) -> None:
        family = self.family
        if given.y is None:
            raise InputError(
                "This fit requires y to be passed, but the target y is None. Give one value for each row."
            )
        if given.trials is not None and not family.takes_proportions:
            raise InputError(f"trials is for the binomial family, not {family.name}. Leave it out.")
        if given.strata is not None and family.target is not Target.SURVIVAL:
            raise InputError(f"strata is for the cox family, not {family.name}. Leave it out.")
        check_exposure(given.exposure, family, self.log)

    def _labels(self, given: Observations) -> tuple[Array, Array]:
        """Each row's label, and which rows have none."""
        n = given.n_rows
        if not arrays.is_table(given.X):
            return arrays.one_per_row(np.asarray(given.y), "y", n), np.zeros(n, bool)
        from shrinkage.columns.target import check_same_index, read_target

        check_same_index(given.X, given.y, "y")
        # In a file, text that means numbers is numbers, so that '?' among them makes no class.
        kind: Any = "auto" if given.from_file else "labels"
        column = read_target(given.y, name_of(given.y) or "y", kind, self.decimal, self.coding.markers(0))
        return arrays.one_per_row(column.values, "y", n), column.missing

    def _numbers(self, given: Observations) -> tuple[Array, Array]:
        """y as (columns, rows), and which rows lack some of it."""
        n, table = given.n_rows, arrays.is_table(given.X)
        columns = target_columns(given.y) or {name_of(given.y) or "y": given.y}
        if self.family.target is Target.SURVIVAL:
            check_survival_columns(len(columns))
        elif not self.family.several_targets and len(columns) > 1:
            raise InputError(
                f"y should be a 1d array with one value for each row, but it has {len(columns):,} columns. "
                f"The {self.family.name} family takes one target, so fit each alone."
            )
        if table:
            from shrinkage.columns.target import check_same_index, read_target

            check_same_index(given.X, given.y, "y")
        read = []
        for at, (name, column) in enumerate(columns.items()):
            if self.family.target is Target.SURVIVAL and at == len(columns) - 1:
                column = read_events(self.coding, column, name)
            if table:
                read.append(
                    arrays.one_per_row(
                        read_target(column, name, "numbers", self.decimal, self.coding.markers(at)).values,
                        "y",
                        n,
                    )
                )
            else:
                read.append(arrays.finite_numbers(column, "y", n))
        y = read[0][None] if len(read) == 1 else np.array(read)
        return y, np.isnan(y.sum(0)) if table else np.zeros(n, bool)

    def _suspects(self, y: Array) -> Array:
        """y, as codes are sought in it. A last time at which every row is censored is the study's end."""
        if self.family.target is not Target.SURVIVAL:
            return y
        is_last = y[-2] == np.fmax.reduce(y[-2], initial=-np.inf)
        if not (y[-1, is_last] > 0).any():
            y = y.copy()
            y[-2, is_last] = np.nextafter(y[-2, is_last], np.inf)  # As far out, but no longer like a code.
        return y

    def _beside(self, given: Observations, role: str, needed: Array) -> Array:
        """Each row's weight, trials, offset or exposure."""
        if self.missing is None:
            return read_numbers(given, role, needed, self.decimal)
        name = name_of(getattr(given, role)) or role
        values = read_numbers(given, role, needed, self.decimal, self.missing.by_column.get(name, ()))
        if self.missing.detects_codes(name):
            refuse_codes(given, role, values, needed)
        return values

    def _copies(self, given: Observations, role: str, needed: Array) -> Array:
        """Each needed row's weight or trials, and 0 for the others."""
        values = self._beside(given, role, needed)
        remedy = "It counts copies of its row; use 0 to leave a row out."
        refuse(given, role, "is negative", needed & (values < 0), remedy, values)
        return np.where(needed, values, 0.0)

    def _shares(
        self, given: Observations, y: Array, trials: Array, counted: Array
    ) -> tuple[Array, bool | None]:
        """Each row's share of successes, and whether y shows that it counts them."""
        values = np.where(counted, y[0], 0.0)
        shown = False if (values % 1).any() else True if (values > 1).any() else None
        if self.coding.counts if shown is None else shown:
            remedy = "Check that the trials count all of them."
            refuse(given, "y", "is more than the trials", counted & (values > trials), remedy, values)
            values = values / np.where(counted, trials, 1.0)
        remedy = "With trials, give whole counts of successes, or their shares."
        refuse(given, "y", "is outside 0 to 1", (values < 0) | (values > 1), remedy, values)
        return values[None], shown

    def _checked(self, given: Observations, y: Array, counted: Array) -> Array:
        """y within its family's range. A row that does not count comes back with a harmless value."""
        family = self.family
        if family.target is Target.SURVIVAL:
            for times in y[:-1]:
                refuse(given, "y", "has a negative time", counted & (times < 0), "Count time from 0.", times)
            if len(y) == 3:
                remedy = "A row is at risk over (start, stop]. Fix or drop those rows."
                problem = "has a stop time that is not after the start"
                refuse(given, "y", problem, counted & (y[1] <= y[0]), remedy, y[1])
        if self.log:
            remedy = "It has no logarithm there: fit it as it is, or leave those rows out."
            refuse(given, "y", "is not positive", counted & (y.min(0) <= 0), remedy, y.min(0))
            return np.log(np.where(counted, y, 1.0))
        if not family.non_negative:
            return y
        remedy = f"The {family.name} family takes counts or amounts from 0. Fix or drop those rows."
        refuse(given, "y", "is negative", counted & (y[0] < 0), remedy, y[0])
        if family.positive:
            remedy = f"The {family.name} family takes amounts above 0. Use tweedie, with a power below 2."
            refuse(given, "y", "is zero", counted & (y[0] == 0), remedy, y[0])
        return np.where(counted, y, 1.0)


def _likely_codes(y: Array, missing: Array, labelled: bool) -> tuple[tuple[CodeCounts, ...], Array]:
    """Each column's counts of codes, and the rows whose value would be a code if other rows had it too."""
    found, suspect = [], np.zeros(len(missing), bool)
    for column in y:
        values = np.where(missing, np.nan, column) if missing.any() else column
        counts = CodeCounts.of(values)
        if labelled:  # A class such as 99 is often a real one, for "other".
            counts = replace(counts, rows={code: rows for code, rows in counts.rows.items() if code < 0})
        counts = _without_round_amounts(counts)
        if likely := codes_if_repeated(counts):
            suspect |= np.isnan(without_codes(values.astype(np.float64), likely))
        found.append(counts)
    return tuple(found), suspect


def _without_round_amounts(counts: CodeCounts) -> CodeCounts:
    """Counts round amounts as real: in a target they are limits or prizes, whose rows matter most."""
    amounts = [code for code in counts.rows if code > 0 and code % 100 == 0 and code < _LARGEST_AMOUNT]
    rows = {code: rows for code, rows in counts.rows.items() if code not in amounts}
    return replace(counts, rows=rows, low=min([counts.low, *amounts]), high=max([counts.high, *amounts]))


def codes_if_repeated(counts: CodeCounts) -> tuple[float, ...]:
    """The values that are codes, or would be if another chunk had them too."""
    return (counts + counts).codes()


def check_exposure(exposure: object, family: Family, log: bool) -> None:
    """Refuses an exposure where the mean is not in proportion to it."""
    if exposure is not None and not (family.non_negative or log):
        raise InputError(f"exposure is for counts and amounts, not the {family.name} family. Use an offset.")


def check_survival_columns(count: int) -> None:
    if count not in (2, 3):
        raise InputError(
            f"The cox family needs y with the columns (time, event) or (start, stop, event), but y has "
            f"{count}. Pass them as an array or a table."
        )
