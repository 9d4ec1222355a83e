"""Past LARGE_ROWS, trees grow in stages on subsamples, and the learners run side by side."""

import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from threadpoolctl import threadpool_limits

from stablelearn import StableClassifier, StableRegressor
from stablelearn._hedge import fit
from stablelearn._learners.subsample import draw_rows
from stablelearn._tables.learning import LearningSample
from stablelearn._tables.training import LARGE_ROWS, training_set

N_ROWS = LARGE_ROWS + 1000


def curved(n_rows, seed=0):
    """Three causes and their true log odds."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    margin = X[:, 0] + np.sin(2 * X[:, 1]) + (X[:, 2] > 0) * X[:, 0]
    return X, (rng.random(n_rows) < expit(margin)).astype(int), margin


def fitted(X, y):
    return StableClassifier(robustness=0, unstable=[2], random_state=0).fit(X, y)


@pytest.fixture(scope="module")
def model():
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("error", module="lightgbm")
        return fitted(*curved(N_ROWS)[:2])


def test_probabilities_are_near_the_true_ones(model):
    X, _, margin = curved(5000, seed=1)
    # The best linear model is 0.1 away.
    assert abs(model.predict_proba(X)[:, 1] - expit(margin)).mean() < 0.025


def test_the_model_is_the_same_on_any_number_of_threads(model):
    X, y, _ = curved(N_ROWS)
    with threadpool_limits(2):
        assert_array_equal(fitted(X, y)._predict_path(X, [0, 1]), model._predict_path(X, [0, 1]))


def test_on_a_cluster_the_workers_grow_the_same_trees(model, cluster):
    da, distributed = map(pytest.importorskip, ["dask.array", "distributed"])
    X, y, _ = curved(N_ROWS)
    with distributed.Client(cluster), mock.patch.object(fit, "permutation_importance") as on_client:
        remote = fitted(da.from_array(X, (30_000, -1)), y)
    on_client.assert_not_called()
    assert_allclose(remote.predict_proba(X[:1000]), model.predict_proba(X[:1000]), atol=1e-6)


def test_weights_count_and_a_class_of_two_rows_stays_unlikely():
    X, y, _ = curved(N_ROWS)
    y[:2], X = 2, X[:, 1:2] > 0
    model = StableClassifier(random_state=0).fit(X, y, sample_weight=np.where(y == 1, 3, 1))
    counts = np.bincount(y[X[:, 0]], minlength=3) * [1, 3, 1]
    assert_allclose(model.predict_proba([[True]])[0], counts / counts.sum(), atol=0.015)


def test_a_quantity_that_no_tree_helps_is_left_to_the_linear_part():
    X, _, _ = curved(N_ROWS)
    y = 2 * X[:, 0] + np.random.default_rng(1).normal(size=N_ROWS)
    assert_allclose(StableRegressor(random_state=0).fit(X[:, :1], y).predict([[-3], [5]]), [-6, 10], atol=0.2)


def test_trees_split_a_category_by_sets_of_levels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": pd.Categorical(rng.integers(20, size=N_ROWS)), "x": rng.normal(size=N_ROWS)})
    y = rng.random(N_ROWS) < expit(X["x"] * (1 + X["shop"].cat.codes % 2))
    assert StableClassifier(random_state=0).fit(X, y).hedge_.ordinary.boosters[0].level_bits.any()


def test_a_weighted_subsample_has_the_means_of_all_rows():
    rng = np.random.default_rng(0)
    values, weight = rng.exponential(size=200_000), rng.integers(3, size=200_000).astype(float)
    at, drawn = draw_rows(values**2, weight, 20_000, rng)
    assert len(at) == pytest.approx(20_000, rel=0.03) and weight[at].all()
    assert np.average(values[at], weights=drawn) == pytest.approx(
        np.average(values, weights=weight), rel=0.02
    )


def test_near_copies_are_thinned_and_kept_in_one_fold():
    rng = np.random.default_rng(0)
    X, source = rng.normal(size=(N_ROWS // 10, 10)), np.arange(N_ROWS) // 10
    y = rng.random(len(X)) < expit(X[:, 0])
    sample = LearningSample.of(training_set(X[source] + rng.normal(0, 0.005, (N_ROWS, 10)), y[source]), False)
    assert len(sample.at) < 0.4 * N_ROWS and sample.labels.weight.sum() == N_ROWS
    is_copy = np.diff(source[sample.at]) == 0
    assert (np.diff(sample.groups) == 0)[is_copy].mean() > 0.85


@pytest.mark.parametrize("n_columns", [1, 2, 6])
def test_close_rows_whose_label_has_no_noise_are_no_copies(n_columns):
    X = np.random.default_rng(0).normal(size=(N_ROWS, n_columns))
    assert len(LearningSample.of(training_set(X, X.sum(axis=1) > 0), False).at) == N_ROWS
