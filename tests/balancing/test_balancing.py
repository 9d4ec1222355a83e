from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import approx_fprime, minimize
from sklearn.exceptions import ConvergenceWarning

from stablelearn import StableLearnWarning, balancing_weights
from stablelearn._balancing import objective, treatments
from stablelearn._balancing.solver import WeightSolver
from stablelearn._balancing.weights import default_solver
from stablelearn._core import blocks
from stablelearn._tables.design import Design
from stablelearn._tables.training import ONE_CLASS, training_set
from tests.helpers import correlated_flags, equation_2


def our_imbalance(Z, weights, source=None, floor=1e-12):
    source = np.arange(Z.shape[1]) if source is None else source
    moments = objective.flatten(objective.weighted_products(Z, weights), weights.sum())
    value, form = objective.imbalance(moments, np.flatnonzero(source[:, None] == source), floor)
    return value, objective.evaluate_form(Z, objective.square_of(form)) + form[-1]


def treatments_of(X, sample_weight=None, keep_rare=True):
    schema, _, rows, *_ = training_set(X, None, sample_weight, target=ONE_CLASS)
    found = treatments.Treatments.fit(
        rows, Design.fit(rows.whole, schema.n_levels, schema.used), ONE_CLASS, keep_rare
    )
    return found.source.tolist(), found.transform(rows.whole.X)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_imbalance_and_its_gradient_follow_equation_2(seed, container):
    Z, _ = correlated_flags(40, 5, seed)
    weights = np.random.default_rng(seed).uniform(0.1, 2, 40)
    source = np.array([0, 1, 1, 2, 3]) if seed % 2 else np.arange(5)
    value, gradient = our_imbalance(container(Z), weights, source)
    assert value == pytest.approx(equation_2(Z, weights, source), rel=1e-12)
    assert_allclose(gradient, approx_fprime(weights, lambda w: equation_2(Z, w, source), 1e-7), atol=1e-6)


def test_gradient_holds_where_a_variance_is_floored():
    Z, _ = correlated_flags(40, 4)
    weights, floor = np.linspace(0.5, 1.5, 40), np.array([0.4, 0.01, 0.3, 0.01])
    slopes = approx_fprime(weights, lambda w: our_imbalance(Z, w, floor=floor)[0], 1e-7)
    assert_allclose(our_imbalance(Z, weights, floor=floor)[1], slopes, atol=1e-6)


def test_weights_are_the_optimum_that_a_general_solver_finds():
    Z, y = correlated_flags(50, 4)
    before = equation_2(Z, np.ones(50))

    def cost(w):
        return equation_2(Z, w) / before + 0.15 * np.mean(w**2)

    shares = [{"type": "eq", "fun": lambda w, rows=y == c: w[rows].mean() - 1} for c in (0, 1)]
    best = minimize(cost, np.ones(50), bounds=[(0, None)] * 50, constraints=shares, tol=1e-11)
    assert_allclose(balancing_weights(Z, y, tol=1e-6), best.x, atol=2e-3)


def test_the_report_describes_the_weights():
    Z, y = correlated_flags(600, 4)
    weights, balance = balancing_weights(pd.DataFrame(Z, columns=list("abcd")), y, return_balance=True)
    for name, w in (("before", np.ones(600)), ("after", weights)):
        covariance = np.cov(Z.T, aweights=w)
        correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
        assert_allclose(balance.table.loc[list("abcd"), name], abs(correlation - np.eye(4)).max(axis=1))
        assert getattr(balance, f"imbalance_{name}") == pytest.approx(equation_2(Z, w))
    assert balance.effective_size == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    for label in (0, 1):
        own = weights[y == label]
        assert own.mean() == pytest.approx(1)
        assert balance.classes.loc[label, "effective_size"] == pytest.approx(own.sum() ** 2 / (own @ own))
    assert balance.converged
    assert "of 600 rows" in str(balance)


def test_defaults_balance_a_pair_alike_at_any_size():
    cells = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [38, 12, 12, 38], axis=0)
    small, large = (balancing_weights(np.tile(cells, (k, 1)), return_balance=True)[1] for k in (1, 1000))
    assert_allclose(small.table, large.table, atol=1e-3)
    assert small.table["after"].max() < small.table["before"].min() / 4
    assert 0.6 < small.effective_share < 0.9


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_forms_stored_by_row_give_the_weights_of_forms_stored_by_pair(container, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 1)
    Z, y = correlated_flags(600, 30)
    schema, target, rows, *_ = training_set(container(Z), y)
    by_row = default_solver(rows, Design.of(rows.whole, schema), target, 0.15, 1e-6)
    by_pair = WeightSolver(replace(by_row.rows, block_ends=None), by_row.penalties)
    assert len(by_row.rows.block_ends) == 3
    assert by_row.solve(None, 1000, 1e-6) and by_pair.solve(None, 1000, 1e-6)
    assert_allclose(by_row.weights(600).joined(), by_pair.weights(600).joined(), atol=1e-4)


def test_single_precision_reaches_the_same_weights():
    Z, y = correlated_flags(8000, 40)
    assert_allclose(balancing_weights(Z, y), balancing_weights(Z, y, tol=1e-6), atol=0.01)


def test_levels_of_one_category_are_not_balanced_against_each_other():
    frame = pd.DataFrame({"colour": list("rgb") * 40, "size": ["s"] * 60 + ["l"] * 60})
    with pytest.warns(StableLearnWarning, match="flat.*independent already"):
        assert_allclose(balancing_weights(frame), 1, atol=1e-6)


def test_columns_become_treatments():
    frame = pd.DataFrame(
        {
            "number": np.arange(12) / 2,
            "flag": [1] * 9 + [0] * 3,
            "mostly_zero": [0] * 10 + [2.5, 7],
            "level": list("aaaaabbbbccc"),
            "gappy": [np.nan] * 4 + [0, 1] * 4,
            "constant": 1,
        }
    )
    source, Z = treatments_of(frame)
    assert source == [0, 0, 1, 2, 3, 3, 3, 4, 4]
    assert Z.sum(axis=0).tolist() == [4, 4, 3, 2, 5, 4, 3, 4, 4]
    assert_array_equal(Z[:, :2].T, [frame["number"] < 2, frame["number"] >= 4])


def test_many_numbers_are_halved_and_rare_flags_are_skipped():
    X = np.random.default_rng(0).normal(size=(200, treatments.MAX_THIRDS + 2))
    X[:, 0] = np.arange(200) < 3
    assert treatments_of(X)[1].sum(axis=0).tolist() == [3] + [100] * (X.shape[1] - 1)
    assert 0 not in treatments_of(X, keep_rare=False)[0]


def test_treatments_count_weights_as_repeated_rows():
    rng = np.random.default_rng(0)
    X, counts = rng.poisson([0.2, 1, 8], (60, 3)).astype(float), rng.integers(0, 4, 60)
    assert_array_equal(
        treatments_of(X, counts)[1].repeat(counts, axis=0), treatments_of(X.repeat(counts, axis=0))[1]
    )


@pytest.mark.parametrize("labelled", [False, True])
def test_screening_keeps_the_columns_that_matter(monkeypatch, labelled):
    monkeypatch.setattr(treatments, "MAX_TREATMENTS", 4)
    Z, y = correlated_flags(2000, 4)
    X = np.c_[np.random.default_rng(1).integers(2, size=(2000, 20)), Z]
    y = Z.sum(axis=1) > 1
    _, balance = balancing_weights(sparse.csr_array(X), y if labelled else None, return_balance=True)
    assert balance.table.index.tolist() == [20, 21, 22, 23]
    assert "Of 24 treatments, only the 4" in balance.summary


def test_poor_weights_are_warned_of():
    Z, _ = correlated_flags(300, 6)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        balancing_weights(Z, max_iter=1)
    with pytest.warns(StableLearnWarning, match="flat.*flatness is too high"):
        balancing_weights(Z, flatness=1e6)
    with pytest.warns(StableLearnWarning, match="fewer than two columns"):
        assert_allclose(balancing_weights(Z[:, :1]), 1)
    nearly_equal = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [500, 1, 1, 500], axis=0)
    with pytest.warns(StableLearnWarning, match="collapsed"):
        balancing_weights(nearly_equal, flatness=1e-3)
