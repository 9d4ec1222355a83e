import re

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from stablelearn._learners.trees import Trees


def grown(X, y, categories=(), **settings):
    n_classes = y.max() + 1
    objective = (
        {"objective": "multiclass", "num_class": n_classes} if n_classes > 2 else {"objective": "binary"}
    )
    settings |= objective | {"verbosity": -1, "min_data_per_group": 5, "min_data_in_leaf": 5}
    return lightgbm.train(settings, lightgbm.Dataset(X, y, categorical_feature=list(categories)), 15)


def table(n_classes, dtype):
    """Numbers and categories of 4, 20 and 150 levels. Only some columns have gaps."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 7))
    signal = X[:, 3:].sum(axis=1)
    for j, n_levels in enumerate((4, 20, 150)):
        X[:, j] = codes = rng.integers(n_levels, size=len(X))
        signal += rng.normal(size=n_levels)[codes]
    X[signal > 2.5, 3] = X[signal < -2.5, 4] = X[::9, 1] = np.nan
    return X.astype(dtype), np.digitize(signal, [0, 2][: n_classes - 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_margins_are_lightgbms_to_the_last_bit(n_classes, dtype):
    X, y = table(n_classes, dtype)
    booster = grown(X, y, [0, 1, 2])
    text, rng = booster.model_to_string(), np.random.default_rng(1)
    thresholds = np.array(" ".join(re.findall(r"^threshold=(.*)", text, re.MULTILINE)).split(), dtype=float)
    near = thresholds[(abs(thresholds) > 1e-30) & (abs(thresholds) < 1e30)].astype(dtype)
    X[:600, 3:] = rng.choice(np.r_[near, np.nextafter(near, 9), np.nextafter(near, -9)], (600, 4))
    X[600:700, :3] = rng.choice([-1, 31, 32, 160, 1e6], (100, 3))
    X[rng.random(X.shape) < 0.05] = np.nan
    for rows in (X, np.asfortranarray(X), X[:1], X[::2]):
        expected = booster.predict(rows, raw_score=True).reshape(len(rows), -1)
        assert_array_equal(Trees.from_text(text).margins(rows), expected)


def test_sparse_rows_and_trees_without_a_split():
    X = sparse.random_array((600, 300), density=0.1, format="csr", random_state=0)
    y = (X[:, :20].sum(axis=1) > 1).astype(int)
    for booster in (grown(sparse.csr_matrix(X), y), grown(sparse.csr_matrix(X), y, min_gain_to_split=1e9)):
        expected = booster.predict(sparse.csr_matrix(X), raw_score=True)
        assert_array_equal(Trees.from_text(booster.model_to_string()).margins(X)[:, 0], expected)


@pytest.mark.parametrize(
    ("key", "first_value"),
    [
        ("left_child", "99"),
        ("right_child", "-99"),
        ("left_child", "0"),
        ("num_leaves", "2000000000"),
        ("leaf_value", ""),
        ("threshold", ""),
        ("cat_threshold", ""),
        ("num_tree_per_iteration", "0"),
    ],
)
def test_text_that_would_lead_the_kernel_astray_is_refused(key, first_value):
    text = grown(*table(2, float), [0, 1, 2]).model_to_string()
    with pytest.raises(ValueError):
        Trees.from_text(re.sub(rf"^{key}=\S+", f"{key}={first_value}", text, count=1, flags=re.MULTILINE))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_contributions_are_lightgbms_shapley_values(n_classes):
    X, y = table(n_classes, float)
    rng = np.random.default_rng(1)
    rows = np.where(rng.random((300, 7)) < 0.05, np.nan, X[:300])
    for booster in (grown(X, y, [0, 1, 2], num_leaves=60), grown(X, y, min_gain_to_split=1e9)):
        theirs = booster.predict(rows, pred_contrib=True).reshape(len(rows), -1, 8)[:, :, :-1]
        direction = rng.normal(size=theirs.shape[:2])
        ours = Trees.from_text(booster.model_to_string()).contributions(rows, direction)
        assert_allclose(ours, np.einsum("ik,ikj->ij", direction, theirs), atol=1e-12)


def test_joined_trees_add_up_what_their_boosters_give():
    X, y = table(3, float)
    # The first booster sees one column only, so the two number their columns differently.
    masked = np.where(np.arange(7) == 2, X, 0)
    boosters = grown(masked, y, [2]), grown(X, y, [0, 1, 2])
    joined = Trees.joined([Trees.from_text(booster.model_to_string()) for booster in boosters])
    assert_allclose(joined.margins(X), sum(each.predict(X, raw_score=True) for each in boosters), atol=1e-12)


def test_the_kernels_give_the_same_bits_on_any_number_of_threads():
    X, y = table(2, float)
    trees, rows = Trees.from_text(grown(X, y, [0, 1, 2]).model_to_string()), np.tile(X, (60, 1))
    results = []
    for n_threads in (1, 3):
        with threadpool_limits(n_threads, "openmp"):
            results.append((trees.margins(rows), trees.contributions(rows[:3000], np.ones((3000, 1)))))
    for alone, together in zip(*results, strict=True):
        assert_array_equal(alone, together)
    assert_array_equal(results[1][0], np.tile(trees.margins(X), (60, 1)))
