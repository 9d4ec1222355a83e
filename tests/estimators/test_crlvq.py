import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from stablelearn import load, save
from stablelearn._core.blocks import Block
from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._estimators.crlvq import CRLVQClassifier, relevance_path
from stablelearn._prototypes import learner, scaling
from stablelearn.datasets import make_five_features, make_label_selection, make_lucas
from tests.helpers import orders

PAPER = {"prototype_rate": 0.01, "relevance_rate": 1e-5, "standardize": False, "shuffle": False}
EACH_METRIC = pytest.mark.parametrize("metric", ["diagonal", "matrix"])


@pytest.fixture
def mixed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=600), "member": rng.integers(2, size=600)})
    X["colour"] = rng.choice(["red", "green", "blue"], 600, p=[0.5, 0.3, 0.2])
    y = np.where(X["size"] + X.member - 2 * (X.colour == "red") + rng.normal(size=600) > 0, "yes", "no")
    X["echo"] = np.where(rng.random(600) < 0.2, np.nan, (y == "yes") + rng.normal(size=600))
    return X.assign(constant=3.0, empty=np.nan), y


@parametrize_with_checks([CRLVQClassifier(), CRLVQClassifier(metric="matrix")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_papers_procedure_equals_a_literal_transcription():
    X, y = (part.to_numpy() for part in make_lucas(150, random_state=0)[:2])
    prototypes, relevances = np.array([X[y == c].mean(axis=0) for c in (0, 1)]), np.full(11, 11**-0.5)
    for epoch in range(4):
        relevances /= relevances.sum() if epoch == 2 else 1
        for x, label in zip(X, y, strict=True):
            winner = ((x - prototypes) ** 2 @ relevances).argmin()
            phi = 1 if winner == label else -1
            prototypes[winner] += phi * 0.01 * relevances * (x - prototypes[winner])
            if epoch >= 2:
                d = (x - prototypes[winner]) ** 2
                pairs = (x[:, None] - x) ** 2 - phi * d + np.diag(np.full(11, np.inf))
                relevances = np.maximum(relevances + 1e-3 * (-phi * d + 1.5 * pairs.min(axis=1)), 0)
                relevances /= relevances.sum()
    settings = PAPER | {"relevance_rate": 1e-3}
    model = CRLVQClassifier(alpha=1.5, epochs=4, warmup_epochs=2, **settings).fit(X, y)
    np.testing.assert_allclose(model.prototypes_, prototypes, atol=1e-10)
    np.testing.assert_allclose(model.relevances_, relevances, atol=1e-10)
    assert (model.predict(X) == ((X[:, None] - prototypes) ** 2 @ relevances).argmin(axis=1)).all()


def test_the_papers_settings_give_its_relevance_profile_on_fresh_rows():
    X, y, _ = make_lucas(9000, random_state=0)
    path = relevance_path(X, y, [0, 4], epochs=50, warmup_epochs=19, **PAPER)
    assert path.loc[["Coughing", "Fatigue"], 0].sum() > 0.3
    assert path.loc["Smoking", 4] > 0.9


@pytest.mark.parametrize("settings", [{}, {"relevance_rate": 1e-6, "epochs": 50, "warmup_epochs": 19}])
def test_relevance_moves_from_effects_to_causes_as_alpha_grows(settings):
    X, y, roles = make_five_features(random_state=0)
    shares = relevance_path(X, y, **settings).groupby(roles).sum()
    np.testing.assert_allclose(shares.sum(), 1)
    assert shares.loc["cause"].is_monotonic_increasing and shares.loc["effect"].is_monotonic_decreasing
    assert shares.loc["cause", 2] > shares.loc["cause", 0] + 0.1


@EACH_METRIC
def test_defaults_survive_interventions_and_reversed_selection(metric):
    for make, shift, most in [
        (make_lucas, {"variant": 2}, 0.2),
        (make_label_selection, {"bias_rate": 0.1}, 0.3),
    ]:
        train, test = make(5000, random_state=0), make(5000, random_state=1, **shift)
        causal, plain = (
            1 - CRLVQClassifier(metric=metric, alpha=a).fit(*train[:2]).score(*test[:2]) for a in (1, 0)
        )
        assert causal < most < plain


def test_lvq1_keeps_relevances_flat_and_a_huge_rate_never_clears_them(mixed):
    X, y = mixed[0][["size", "member", "constant"]], mixed[1]
    np.testing.assert_allclose(CRLVQClassifier(relevance_rate=0).fit(X, y).relevances_, [0.5, 0.5, 0])
    assert CRLVQClassifier(relevance_rate=1e3).fit(X, y).relevances_.sum() == pytest.approx(1)


@EACH_METRIC
def test_coding_units_and_order_of_columns_do_not_matter(mixed, metric):
    X, y = mixed
    recoded = X.assign(size=7 - 1e6 * X["size"], member=np.where(X.member, "no", "yes")).iloc[:, ::-1]
    first, second = (CRLVQClassifier(metric=metric).fit(table, y) for table in (X, recoded))
    np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(recoded), atol=1e-6)


def test_coding_does_not_matter_where_class_means_are_equal():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 15)
    X = np.column_stack([np.tile(rng.integers(2, size=15), 2), y[:, None] + rng.normal(size=(30, 2))])
    for flip in ([-1, 1, 1], [1, -1, 1]):
        first, second = (CRLVQClassifier(relevance_rate=1e-5).fit(table, y) for table in (X, X * flip))
        np.testing.assert_allclose(first.relevances_, second.relevances_, atol=1e-6)


def test_results_are_in_the_users_columns_and_units(mixed):
    X, y = mixed
    model = CRLVQClassifier(prototype_rate=0).fit(X.assign(day=pd.date_range("2020", periods=600)[::-1]), y)
    assert model.importances_[["constant", "empty"]].tolist() == [0, 0]
    table = model.describe_prototypes()
    pd.testing.assert_frame_equal(table[["size", "echo"]], X[["size", "echo"]].groupby(y).mean())
    assert table.colour.to_dict() == {"no": "red", "yes": "green"} and "constant" not in table


def test_indicators_of_one_category_are_not_partners(mixed):
    X, y = mixed
    rlvq, causal = (CRLVQClassifier(alpha=a, relevance_rate=1e-5).fit(X[["colour"]], y) for a in (0, 5))
    np.testing.assert_allclose(rlvq.model_.codebook.relevances, causal.model_.codebook.relevances)


@pytest.mark.parametrize("n_noise", [0, 6])
@EACH_METRIC
def test_two_prototypes_per_class_solve_xor(n_noise, metric):
    rng = np.random.default_rng(n_noise)
    corners = rng.integers(2, size=(800, 2))
    X = np.hstack([corners + rng.normal(0, 0.12, (800, 2)), rng.normal(size=(800, n_noise))])
    y = corners.sum(axis=1) % 2
    assert (
        CRLVQClassifier(metric=metric, prototypes_per_class=2).fit(X[:400], y[:400]).score(X[400:], y[400:])
        > 0.97
    )


@EACH_METRIC
def test_prototypes_by_mapping_by_the_user_and_for_a_class_of_one_row(mixed, metric):
    X, y = mixed
    y = np.array(["odd", *y[1:]])
    model = CRLVQClassifier(metric=metric, prototypes_per_class={"yes": 3, "odd": 2}).fit(X, y)
    assert model.prototype_labels_.tolist() == ["no", "odd", "yes", "yes", "yes"]
    model = CRLVQClassifier(metric=metric, initial_prototypes=(X[:2], ["yes", "no"]), prototype_rate=0).fit(
        X, y
    )
    np.testing.assert_allclose(model.describe_prototypes()["size"][["yes", "no"]], X["size"][:2])


@pytest.mark.parametrize("standardize", [True, False])
@EACH_METRIC
def test_probabilities_are_calibrated(standardize, metric):
    train, test = make_five_features(5000, random_state=0), make_five_features(20_000, random_state=1)
    chance = (
        CRLVQClassifier(metric=metric, standardize=standardize).fit(*train[:2]).predict_proba(test.X)[:, 1]
    )
    gaps = (test.y - chance).groupby((chance * 5).astype(int)).sum()
    assert gaps.abs().sum() / len(chance) < 0.02


@EACH_METRIC
def test_more_columns_than_rows_are_not_overconfident(metric):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 400)), rng.integers(2, size=600)
    X[:, :20] += 0.5 * y[:, None]
    chance = CRLVQClassifier(metric=metric).fit(X[:60], y[:60]).predict_proba(X[60:])[:, 1]
    assert log_loss(y[60:], chance) < 0.8 and roc_auc_score(y[60:], chance) > 0.65


@EACH_METRIC
def test_class_weights_equal_row_weights_and_raise_recall(metric):
    rng = np.random.default_rng(0)
    y = np.arange(5000) < 25
    X = rng.normal(size=(5000, 3)) + y[:, None]
    balanced = CRLVQClassifier(metric=metric, class_weight="balanced").fit(X, y)
    weighted = CRLVQClassifier(metric=metric).fit(X, y, np.where(y, 2500 / 25, 2500 / 4975))
    np.testing.assert_allclose(balanced.predict_proba(X), weighted.predict_proba(X), atol=0.06)
    plain = CRLVQClassifier(metric=metric).fit(X, y)
    assert balanced.predict(X[y]).mean() > 0.7 > plain.predict(X[y]).mean()
    assert plain.predict_proba(X)[:, 1].mean() == pytest.approx(0.005, rel=0.1)


@EACH_METRIC
def test_partial_fit_repeated_equals_fit(metric):
    X, y, _ = make_lucas(500, random_state=0)
    whole = CRLVQClassifier(metric=metric, epochs=3, warmup_epochs=1, **PAPER).fit(X, y)
    streamed = CRLVQClassifier(metric=metric, warmup_epochs=1, **PAPER)
    for _ in range(3):
        streamed.partial_fit(X, y)
    np.testing.assert_allclose(streamed.prototypes_, whole.prototypes_)
    np.testing.assert_allclose(streamed.relevances_, whole.relevances_)


def test_a_saved_model_predicts_and_goes_on_learning_alike(mixed, tmp_path):
    model = CRLVQClassifier(prototypes_per_class={"yes": 2}).fit(*mixed)
    save(model, tmp_path / "model")
    first, second = (each.partial_fit(*mixed) for each in (model, load(tmp_path / "model")))
    np.testing.assert_array_equal(first.predict_proba(mixed[0]), second.predict_proba(mixed[0]))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"epochs": 3, "shuffle": False, "prototype_rate": 0.01},
        PAPER,
        {"metric": "matrix"},
        PAPER | {"metric": "matrix", "rank": "full"},
    ],
)
def test_dask_partitions_give_the_model_of_the_whole(settings):
    da = pytest.importorskip("dask.array")
    X, y = (part.to_numpy() for part in make_five_features(900, random_state=0)[:2])
    parts = da.from_array(X, ((500, 0, 1, 399), 5)), da.from_array(y, ((500, 0, 1, 399),))
    whole, split = (CRLVQClassifier(**settings).fit(*table) for table in ((X, y), parts))
    np.testing.assert_allclose(split.predict_proba(parts[0]).compute(), whole.predict_proba(X), atol=1e-6)
    assert CRLVQClassifier(**settings).partial_fit(*parts).score(X, y) > 0.9


@EACH_METRIC
def test_a_stream_learns_a_class_that_comes_late(metric):
    X, y = load_digits(return_X_y=True)
    model, early = CRLVQClassifier(metric=metric, alpha=0), np.flatnonzero(y[:400] != 7)
    model.partial_fit(X[early], y[early], classes=range(10))
    assert not model.predict_proba(X)[:, 7].any()
    for rows in np.array_split(np.arange(400, 1500), 11):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X[1500:], y[1500:]) > 0.77 and model.score(X[y == 7], y[y == 7]) > 0.8


def test_a_table_too_large_to_keep_gives_the_same_model(monkeypatch, mixed):
    kept = CRLVQClassifier(epochs=3).fit(*mixed)
    monkeypatch.setattr(learner, "KEPT_CELLS", 0)
    np.testing.assert_array_equal(CRLVQClassifier(epochs=3).fit(*mixed).relevances_, kept.relevances_)


@EACH_METRIC
def test_sparse_input_equals_dense_and_wide_input_is_screened(monkeypatch, metric):
    X = sparse.random_array((800, 200), density=0.1, format="csr", random_state=0)
    y = X[:, :3].sum(axis=1) > 0
    dense = CRLVQClassifier(metric=metric).fit(X.toarray(), y)
    np.testing.assert_allclose(
        CRLVQClassifier(metric=metric).fit(X, y).predict_proba(X), dense.predict_proba(X), atol=1e-6
    )
    monkeypatch.setattr(learner, "MOST_SPARSE_AXES", 10)
    with pytest.warns(StableLearnWarning, match="190 are left out"):
        assert set(CRLVQClassifier(metric=metric).fit(X, y).importances_.nlargest(3).index) == {0, 1, 2}


@EACH_METRIC
def test_predicting_does_not_load_numba(mixed, metric):
    script = (
        "import pickle, sys; m, X = pickle.load(sys.stdin.buffer); m.predict(X); exit('numba' in sys.modules)"
    )
    fitted = pickle.dumps((CRLVQClassifier(metric=metric).fit(*mixed), mixed[0]))
    assert subprocess.run([sys.executable, "-c", script], input=fitted, check=False).returncode == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": -1}, "alpha == -1, must be >= 0"),
        ({"epochs": 2.5}, "epochs must be a whole number, not 2.5"),
        ({"relevance_rate": np.nan}, "relevance_rate"),
        ({"prototypes_per_class": {"maybe": 2}}, "names the class 'maybe'"),
        ({"class_weight": "even"}, "class_weight"),
        ({"class_weight": {"yes": 0, "no": 0}}, "zero for every class"),
        ({"prototype_rate": 1e3}, "ran away"),
        ({"metric": "full"}, "metric must be 'diagonal' or 'matrix', not 'full'"),
        ({"metric": "matrix", "rank": 0}, "rank must be a whole number from 1"),
    ],
)
def test_bad_settings_are_named(mixed, settings, message):
    with pytest.raises(ValueError, match=message):
        CRLVQClassifier(**settings).fit(*mixed)


def test_no_epochs_keep_the_given_prototypes_and_an_absent_class_is_ignored():
    X, y = orders(200)
    X = X.drop(columns="channel")
    given = X[:3], [0, 1, 2]
    model = CRLVQClassifier(epochs=0, initial_prototypes=given, prototypes_per_class={1: 1, 5: 3}).fit(X, y)
    np.testing.assert_allclose(model.prototypes_, X[:2])


def test_a_stream_that_presents_a_sample_learns_what_one_of_every_row_does():
    X, y, _ = make_lucas(60_000, random_state=0)
    sampled, whole = CRLVQClassifier(), CRLVQClassifier(epochs=1)
    for model in (sampled, whole):
        for start in range(0, 60_000, 10_000):
            model.partial_fit(X[start : start + 10_000], y[start : start + 10_000])
    assert 0 < abs(sampled.relevances_ - whole.relevances_).sum() < 0.01
    assert abs(sampled.predict_proba(X) - whole.predict_proba(X)).mean() < 0.005


@pytest.mark.parametrize("numbers_only", [False, True])
def test_a_streams_one_pass_equals_the_design_and_its_sums(mixed, numbers_only):
    X = mixed[0].select_dtypes("number").dropna(axis=1) if numbers_only else mixed[0]
    model, rng = CRLVQClassifier().fit(X, mixed[1]), np.random.default_rng(0)
    design, encoded = model.model_.design.clipped(1.5), model.schema_.encode(X).copy()
    encoded[rng.random(encoded.shape) < 0.1] = np.nan
    block = Block(encoded, rng.integers(3, size=len(X)), rng.random(len(X)))
    points, sums = scaling.project_and_sum(block, design, 3, float)
    np.testing.assert_allclose(points.X, scaling.project(design, encoded), atol=1e-12)
    for ours, plain in zip(sums, scaling.ClassSums.of(*points, 3), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-9)
