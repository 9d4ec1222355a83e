import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.special import softmax
from sklearn.metrics import log_loss

from stablelearn._core.blocks import Block, Rows
from stablelearn._core.losses import LogLoss
from stablelearn._learners.linear import ElasticNet, loss_sums, minimize_quadratic


def problem(n_classes, n_rows=150, n_columns=4):
    rng = np.random.default_rng(n_classes)
    X = rng.normal(size=(n_rows, n_columns))
    y = (X[:, :1] * np.arange(n_classes) + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)
    return Block(X, y, rng.dirichlet(np.ones(n_rows))), LogLoss(1 if n_classes == 2 else n_classes)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_loss_gradient_and_hessian(n_classes):
    block, kind = problem(n_classes)
    n_outputs = kind.n_outputs
    coef = np.random.default_rng(0).normal(size=(n_outputs, 4))
    loss, gradient, hessian = loss_sums(block, block.weight, kind, coef, True)
    margins = np.c_[np.zeros((150, n_classes - n_outputs)), block.X @ coef.T]
    assert loss == pytest.approx(log_loss(block.y, softmax(margins, axis=1), sample_weight=block.weight))

    def at(flat):
        return loss_sums(block, block.weight, kind, flat.reshape(coef.shape), False)

    assert_allclose(gradient.ravel(), approx_fprime(coef.ravel(), lambda c: at(c)[0]), atol=1e-6)
    assert_allclose(hessian, approx_fprime(coef.ravel(), lambda c: at(c)[1].ravel()), atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_newton_and_quasi_newton_find_the_same_zeros(n_classes):
    block, loss = problem(n_classes, n_columns=8)
    parts, ones = Rows(block).parts(), np.ones(8)
    newton, other = (
        ElasticNet(parts, loss, 0.03 * ones, 0.001 * ones, flag).solve(
            parts.map(lambda b: b.weight), None, 500, 1e-5
        )
        for flag in (True, False)
    )
    assert newton.converged and other.converged
    assert_allclose(newton.coef, other.coef, atol=1e-4)
    assert_array_equal(newton.coef == 0, other.coef == 0)
    assert 0 < (newton.coef == 0).sum() < newton.coef.size


@pytest.mark.parametrize("seed", range(20))
def test_the_quadratic_step_meets_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(rng.integers(3, 60), 30))
    hessian, linear = factors.T @ factors + 1e-4 * np.eye(30), factors.T @ rng.normal(size=len(factors))
    l1 = rng.uniform(0, 2, 30) * (rng.random(30) < 0.9)
    x = minimize_quadratic(hessian, linear, l1, rng.normal(size=30) * (seed % 2))
    slope = hessian @ x + linear
    assert_allclose(slope[x != 0], -(l1 * np.sign(x))[x != 0], atol=1e-7)
    assert (abs(slope) <= l1 + 1e-7).all()
