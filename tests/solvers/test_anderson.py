import numpy as np

from shrinkage.solvers.anderson import Anderson


def test_anderson_finds_a_fixed_point_that_plain_iteration_only_creeps_to():
    rates, targets = np.array([0.99, 0.5, -0.9]), np.array([[1.0, 2, 3], [0, 0, 0]])
    x = np.zeros((2, 3))
    anderson = Anderson(x)
    for _ in range(20):
        move = (1 - rates) * (targets - x)
        x, _ = anderson.mix(x + move, move)
    np.testing.assert_allclose(x, targets, atol=1e-4)
