"""Which repeated values are codes for "missing"."""

from functools import reduce
from operator import add

import numpy as np
import pytest

from shrinkage.columns.codes import CodeCounts, may_hold_codes
from shrinkage.columns.target import read_target

RNG = np.random.default_rng(0)
NORMAL, AGES, INCOMES = RNG.normal(size=200), RNG.integers(18, 98, 200), RNG.lognormal(10, 1, 200)
CASES = {
    "far below": (NORMAL, [-999] * 5, (-999,)),
    "far above": (AGES, [9999] * 2, (9999,)),
    "both ends": (NORMAL, [-999, -999, 9999, 9999], (-999, 9999)),
    "a survey's several": (AGES, [997, 998, 999, 999], (997, 998, 999)),
    "most of the column": (AGES, [-200] * 2000, (-200,)),
    "the only negative value": (INCOMES, [-200] * 3, (-200,)),
    "on a short scale": (AGES % 5 + 1, [99] * 4, (99,)),
    "with decimals": (NORMAL, [-999.9] * 3, (-999.9,)),
    "in float32": (NORMAL, [np.float32(-999.9)] * 3, (-999.9,)),
    "an integer's limit": (AGES, [-32768] * 3, (-32768,)),
    "a fill value": (NORMAL, [1e30] * 3, (1e30,)),
    "beyond a real 99": (AGES, [99, 99, 999, 999], (999,)),
    "once": (NORMAL, [-999], ()),
    "a mass at zero": (1e6 + NORMAL, [0] * 50, ()),
    "a cap": (AGES, [99] * 30, ()),
    "a round amount": (AGES, [1000] * 5, ()),
    "an ordinary outlier": (NORMAL, [731.5] * 3, ()),
    "a loss among losses": (1000 * NORMAL.clip(-0.9), [-1000] * 5, ()),
    "one of two values": (np.ones(9), [999] * 9, ()),
    "minus one, nought and one": (AGES % 2, [-1] * 50, ()),
}


@pytest.mark.parametrize("case", CASES)
def test_codes_are_found_alike_whole_and_in_any_blocks(case):
    ordinary, odd, codes = CASES[case]
    values = np.concatenate([ordinary, np.array(odd, float), [np.nan]])
    assert CodeCounts.of(values).codes() == codes
    for order in np.sort(values), np.random.default_rng(1).permutation(values):
        merged = reduce(add, map(CodeCounts.of, np.array_split(order, 40)))
        assert merged.codes() == codes
        assert merged.coded_rows() == np.isin(np.float32(values), np.float32(codes)).sum()
    if codes:
        assert may_hold_codes(np.nanmin(values)[None], np.nanmax(values)[None], values[:9, None])


def test_columns_whose_ends_are_near_their_other_values_are_not_suspected():
    X = np.random.default_rng(0).integers(-1, 100, (1000, 20)).astype(float)
    assert not may_hold_codes(X.min(0), X.max(0), X[:64]).any()


@pytest.mark.parametrize(
    "values", [[1, -999, 3], ["1", "-999.0", "3"], ["$1", "-$999", "$3"], ["1", "x", "3"]]
)
def test_a_target_takes_codes_and_markers(values):
    target = read_target(values, "y", "numbers", missing=[-999.0, "x"])
    assert target.values[~target.missing].tolist() == [1, 3]


def test_a_class_with_a_stray_full_stop_is_not_taken_for_another():
    with pytest.raises(ValueError, match=r"another spelling.*'>50K\.'"):
        read_target([">50K", "<=50K", ">50K", ">50K."], "income")
