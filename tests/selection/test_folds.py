import numpy as np

from shrinkage.selection import folds

ROWS = np.arange(103)


def test_random_folds_are_an_even_stratified_partition():
    classes = (ROWS < 21).astype(int)
    tests = [fold.test for fold in folds.random_folds(ROWS, 10, np.random.default_rng(0), classes)]
    assert sorted(np.concatenate(tests)) == ROWS.tolist()
    assert {len(test) for test in tests} == {10, 11}
    assert {classes[test].sum() for test in tests} == {2, 3}


def test_a_group_stays_in_one_fold():
    groups = np.random.default_rng(0).integers(0, 30, 103)
    tests = [fold.test for fold in folds.grouped_folds(ROWS, 5, np.random.default_rng(0), None, groups)]
    assert sorted(np.concatenate(tests)) == ROWS.tolist()
    assert sum(len(set(groups[test])) for test in tests) == len(set(groups))
    assert all(18 <= len(test) <= 23 for test in tests)


def test_time_ordered_folds_train_only_on_the_past():
    for fold in folds.time_ordered_folds(ROWS, 4):
        assert fold.train.tolist() == list(range(fold.test[0]))
