import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

from stablelearn import StableClassifier, datasets, discover_roles
from stablelearn._tables.repeats import copy_groups, row_hashes
from stablelearn._tables.training import training_set
from tests.helpers import CLASSIFIERS, orders

X, y = orders(300)


def groups_of(cells, labels):
    return copy_groups(cells, np.asarray(labels), np.ones(cells.shape[1], dtype=bool))


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_rows_have_equal_hashes_exactly_if_they_are_equal(container):
    cells = np.random.default_rng(0).choice([0, -0.0, 1, 2, 0.1], (5000, 6))
    expected = np.unique(cells + 0.0, axis=0, return_inverse=True)[1].ravel()
    assert_array_equal(pd.factorize(row_hashes(container(cells)))[0], pd.factorize(expected)[0])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_oversampled_rows_are_found(container):
    rng = np.random.default_rng(0)
    rows = np.r_[np.arange(300), rng.choice(np.flatnonzero(y), 400)]
    assert_array_equal(groups_of(container(rng.normal(size=(300, 3))[rows]), y[rows]), rows)


def test_rows_that_are_equal_by_chance_or_by_their_shop_are_not_copies():
    rng = np.random.default_rng(0)
    flags, labels, _ = datasets.make_lucas(5000, random_state=0)
    assert groups_of(flags.to_numpy(float), labels) is None
    assert groups_of(flags.to_numpy(float), flags["Smoking"]) is None
    selected, labels, _ = datasets.make_label_selection(5000, bias_rate=0.85, n_noise=0, random_state=1)
    assert groups_of(selected.to_numpy(float), labels) is None
    shop = rng.integers(200, size=3000)
    assert groups_of(rng.normal(size=(200, 4))[shop], shop % 2 + rng.logistic(size=3000) > 0.5) is None
    assert groups_of(shop[:, None].astype(float), shop % 2) is None


def test_copies_are_found_among_rows_that_are_equal_by_chance():
    flags, labels, _ = datasets.make_lucas(500, random_state=0)
    rows = np.r_[np.arange(500), np.tile(np.flatnonzero(labels == 0), 3)]
    groups = groups_of(flags.to_numpy(float)[rows], labels[rows])
    assert groups.max() + 1 == 500 and set(np.bincount(groups)) == {1, 4}

    rng = np.random.default_rng(0)
    cells = rng.integers(4, size=(500, 6)).astype(float)
    labels, rows = cells[:, 0] - 1.5 + rng.logistic(size=500) > 0, rng.integers(500, size=3000)
    assert groups_of(cells, labels) is None
    assert groups_of(cells[rows], labels[rows]).max() < 700


def test_a_repeated_table_gives_the_model_and_the_roles_of_the_table():
    repeated = pd.concat([X] * 4), np.tile(y, 4)
    pd.testing.assert_frame_equal(discover_roles(*repeated), discover_roles(X, y), atol=0.002)
    assert_allclose(
        StableClassifier().fit(*repeated).predict_proba(X),
        StableClassifier().fit(X, y).predict_proba(X),
        atol=1e-3,
    )


def test_copies_become_weights_and_keep_their_environment():
    rows = np.r_[np.arange(300), np.zeros(5, dtype=int)]
    merged = training_set(X.iloc[rows], y[rows], None, np.arange(305) // 303).distinct()
    assert_array_equal(merged.rows.whole.weight, np.r_[4, np.ones(299), 2])
    assert_array_equal(merged.environment, np.r_[np.zeros(300), 1])


def test_an_estimator_that_takes_no_weights_gets_the_copies():
    rows = np.r_[np.arange(300), np.flatnonzero(y)]
    model = StableClassifier(KNeighborsClassifier()).fit(X.iloc[rows], y[rows])
    assert model.hedge_.ordinary.estimator.n_samples_fit_ == len(rows)


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_repeats_do_not_turn_an_id_into_a_feature(make):
    table = X[["items", "channel"]].assign(number=np.arange(300) + 1000, code=[f"K{i}" for i in range(300)])
    assert make().fit(pd.concat([table] * 5), np.tile(y, 5)).schema_.left_out == {
        "number": "id",
        "code": "id",
    }
