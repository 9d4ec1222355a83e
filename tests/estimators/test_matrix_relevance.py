import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

from stablelearn import CRLVQClassifier, load, relevance_path, save
from stablelearn.datasets import make_five_features, make_lucas

PLAIN = {"prototype_rate": 0.05, "relevance_rate": 0.01, "standardize": False, "shuffle": False}


def matrix(**settings):
    return CRLVQClassifier(metric="matrix", **settings)


def slanted(n_rows, n_noise=0):
    """Two columns with a correlation of 0.98, whose difference decides the class."""
    rng = np.random.default_rng(n_noise)
    X = rng.normal(size=(n_rows, 2 + n_noise))
    X[:, :2] = 0.14 * X[:, :2] + rng.normal(size=(n_rows, 1))
    return X, X[:, 0] > X[:, 1]


def test_alpha_zero_equals_a_literal_transcription_of_gmlvq():
    X, y = load_wine(return_X_y=True)
    X = X / X.std(axis=0)
    w, omega = np.array([X[y == c].mean(axis=0) for c in range(3)]), np.eye(13) / 13**0.5
    for epoch in range(3):
        for x, j in zip(X, y, strict=True):
            relevance, u = omega.T @ omega, x - w
            d = np.einsum("mi,ij,mj->m", u, relevance, u)
            k = np.where(np.arange(3) == j, np.inf, d).argmin()
            right, wrong = 2 * d[k] / (d[j] + d[k]) ** 2, 2 * d[j] / (d[j] + d[k]) ** 2
            w[j] += 0.05 * right * 2 * relevance @ u[j]
            w[k] -= 0.05 * wrong * 2 * relevance @ u[k]
            if epoch >= 1:
                omega -= 0.01 * 2 * omega @ (right * np.outer(u[j], u[j]) - wrong * np.outer(u[k], u[k]))
                omega /= np.linalg.norm(omega)
    model = matrix(alpha=0, rank="full", epochs=3, warmup_epochs=1, **PLAIN).fit(X, y)
    np.testing.assert_allclose(model.prototypes_, w, atol=1e-9)
    np.testing.assert_allclose(model.relevances_, (omega**2).sum(axis=0), atol=1e-9)
    distances = (((X[:, None] - w) @ omega.T) ** 2).sum(axis=2)
    between = model.transform(X)[:, None] - model.transform(w)
    np.testing.assert_allclose((between**2).sum(axis=2), distances, atol=1e-9)
    assert (model.predict(X) == distances.argmin(axis=1)).all()


@pytest.mark.parametrize(
    "settings", [{}, {"rank": 1}, {"rank": "full"}, {"prototypes_per_class": 2}, {"standardize": False}]
)
@pytest.mark.parametrize("n_noise", [0, 6])
def test_a_slanted_boundary_among_correlated_columns_is_found(settings, n_noise):
    X, y = slanted(2000, n_noise)
    assert matrix(**settings).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.95


def test_the_start_agrees_with_linear_discriminant_analysis_on_many_rows():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=20_000)
    X = (rng.normal(size=(20_000, 6)) + rng.normal(size=(4, 6))[y]) @ (np.eye(6) + 0.5)
    agree = matrix(alpha=0, epochs=0).fit(X, y).predict(X) == LinearDiscriminantAnalysis().fit(X, y).predict(
        X
    )
    assert agree.mean() > 0.97


def test_training_finds_turned_clusters_that_the_start_misses():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6))
    X, y = X @ np.linalg.qr(rng.normal(size=(6, 6))).Q, (X[:, :2] ** 2).sum(axis=1) > 1.4
    start, trained = (
        matrix(prototypes_per_class=5, epochs=epochs).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
        for epochs in (0, "auto")
    )
    assert trained > 0.92 > start


@pytest.mark.parametrize("settings", [{}, {"relevance_rate": 1e-3, "rank": "full"}])
def test_relevance_moves_to_causes_as_alpha_grows_from_a_fitted_or_a_plain_start(settings):
    X, y, roles = make_five_features(random_state=0)
    causes = relevance_path(X, y, [0, 0.1, 1], metric="matrix", **settings)[roles == "cause"].sum()
    assert causes.is_monotonic_increasing and causes[1] > 0.95


def test_a_rare_class_is_not_given_up_in_a_stream_or_by_several_prototypes():
    rng = np.random.default_rng(0)
    y = rng.random(12_000) < 0.1
    X = rng.normal(size=(12_000, 8)) + 0.4 * y[:, None]
    streamed = matrix()
    for rows in np.split(np.arange(8000), 8):
        streamed.partial_fit(X[rows], y[rows])
    best = roc_auc_score(y[8000:], X[8000:].sum(axis=1))
    for model in (streamed, matrix(prototypes_per_class=2).fit(X[:8000], y[:8000])):
        assert roc_auc_score(y[8000:], model.predict_proba(X[8000:])[:, 1]) > best - 0.03


@pytest.mark.parametrize("standardize", [True, False])
def test_a_gap_counts_as_its_columns_mean(standardize):
    X, y = slanted(500, 1)
    X += [100, 100, -7]
    model = matrix(standardize=standardize).fit(X, y)
    gap, mean = (model.transform([[100.3, value, -7]]) for value in (np.nan, X[:, 1].mean()))
    np.testing.assert_allclose(gap, mean, atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "width"), [({}, 2), ({"rank": 3}, 3), ({"rank": 99}, 11), ({"metric": "diagonal"}, 11)]
)
def test_transform_gives_named_coordinates_in_the_rows_order(settings, width):
    X, y, _ = make_lucas(1000, random_state=0)
    points = matrix().set_params(**settings).set_output(transform="pandas").fit_transform(X[::-1], y[::-1])
    assert points.shape == (1000, width) and points.index.equals(X.index[::-1])
    assert points.columns[0] == "crlvqclassifier0"


def test_the_first_coordinate_rises_towards_the_second_class():
    X, y = slanted(500, 3)
    for labels in (y, ~y):
        assert roc_auc_score(labels, matrix().fit_transform(X, labels)[:, 0]) > 0.99


def test_a_wide_table_needs_no_square_matrix_and_a_full_one_is_refused():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(160, 12_000)), np.arange(160) % 2
    X[:, -10:] += 2 * y[:, None]
    with pytest.raises(ValueError, match="asks for 12,000 directions, and the most is 1,024"):
        matrix(rank="full").fit(X, y)
    tracemalloc.start()
    model = matrix(epochs=2).fit(X[:80], y[:80])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000**2 * 8 / 4 and model.score(X[80:], y[80:]) > 0.9


def test_many_classes_get_all_the_directions_that_they_differ_in():
    rng = np.random.default_rng(0)
    y = rng.integers(60, size=3000)
    X = rng.normal(size=(3000, 80)) + 0.6 * rng.normal(size=(60, 80))[y]
    assert matrix(epochs=1).fit(X[:2400], y[:2400]).score(X[2400:], y[2400:]) > 0.95


def test_correlated_measurements_of_a_class_are_not_taken_for_causes_and_effects():
    X, y = load_iris(return_X_y=True)
    assert matrix().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.92


def test_copies_of_a_column_and_of_the_label_are_fitted():
    X, y = slanted(300)
    X = pd.DataFrame({"a": X[:, 0], "twice": 2 * X[:, 0], "answer": y})
    assert matrix(rank="full").fit(X, y).score(X, y) == 1


def test_a_stream_can_begin_with_one_class():
    X, y = slanted(6000)
    model = matrix().partial_fit(X[y][:200], y[y][:200], classes=[False, True])
    for rows in np.split(np.arange(5000), 10):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X[5000:], y[5000:]) > 0.9


@pytest.mark.parametrize("metric", ["diagonal", "matrix"])
def test_the_relevance_matrix_gives_the_distances_in_the_users_own_signs(metric):
    X, y = slanted(500, 2)
    model = CRLVQClassifier(metric=metric, alpha=0).fit(X, y)
    offsets = (X - model.prototypes_[0]) / X.std(axis=0)
    between = model.transform(X) - model.prototype_coordinates_[0]
    literal = np.einsum("ij,jk,ik->i", offsets, model.relevance_matrix(), offsets)
    np.testing.assert_allclose((between**2).sum(axis=1), literal, atol=1e-9)


def test_the_relevance_matrix_names_the_most_relevant_features():
    X, y = slanted(500, 1)
    frame = pd.DataFrame(X, columns=["income", "spending", "age"]).assign(shop=["a", "b", "c", "d"] * 125)
    model = matrix().fit(frame, y)
    assert "shop=c" in model.relevance_matrix()
    pair = model.relevance_matrix(max_features=2)
    assert list(pair) == ["income", "spending"] and pair.loc["income", "spending"] < -0.4


def test_a_saved_model_keeps_its_settings_and_goes_on_learning_alike(tmp_path):
    X, y, _ = make_lucas(1000, random_state=0)
    save(model := matrix(rank=3).fit(X, y), tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    first, second = (each.partial_fit(X, y) for each in (model, loaded))
    np.testing.assert_array_equal(first.transform(X), second.transform(X))
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))
