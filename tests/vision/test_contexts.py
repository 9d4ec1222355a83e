"""`ContextClassifier`, and `check` and `adapt` on images, on embeddings whose true chances are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from stablelearn import StableLearnWarning, audit_images, load, save
from stablelearn._learners import contexts
from stablelearn.vision import ContextClassifier, ImageClassifier

WIDTH = 60
CLASSES, CONTEXTS = np.array(["cat", "dog", "fox"]), np.array(["grass", "sofa", "snow"])
BIASED, EVEN, UNUSUAL = np.eye(3) + 0.03, np.ones((3, 3)), 1 - np.eye(3)


def embed(shares, n_rows, seed):
    """Each class and each context has an axis of its own, and the contexts are the plainer."""
    rng = np.random.default_rng(seed)
    y, context = np.divmod(rng.choice(9, n_rows, p=np.ravel(shares) / np.sum(shares)), 3)
    X = rng.normal(size=(n_rows, WIDTH)) + 2.5 * np.eye(WIDTH)[y] + 5 * np.eye(WIDTH)[3 + context]
    return X, CLASSES[y], CONTEXTS[context]


class AsGiven(TransformerMixin, BaseEstimator):
    """Stands in for a network: each image is its own features."""

    description = "given features"

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.array(X)

    def get_feature_names_out(self):
        return np.array([f"feature_{j}" for j in range(WIDTH)], dtype=object)


@pytest.fixture
def model():
    X, y, context = embed(BIASED, 1200, seed=0)
    return ImageClassifier(features=AsGiven()).fit(X, y, environment=context)


def test_the_solver_finds_the_optimum_of_the_stated_objective():
    rng = np.random.default_rng(0)
    Z, y = np.c_[rng.normal(size=(50, 4)), np.ones(50)], rng.integers(3, size=50)
    weight, offsets = rng.random(50), rng.normal(size=(3, 50))

    def objective(coef):
        logs = log_softmax(coef.reshape(3, 5) @ Z.T + offsets, axis=0)[y, np.arange(50)]
        ridge = contexts.PENALTIES[2] * (coef.reshape(3, 5)[:, :4] ** 2).sum() / 2
        return ridge - np.average(logs, weights=weight)

    found = contexts._Problem(Z, y, weight, offsets).path(contexts.PENALTIES)[2].ravel()
    assert objective(found) == pytest.approx(minimize(objective, np.zeros(15)).fun, abs=1e-4)


def test_given_contexts_it_nears_the_best_possible_and_matches_reweighting():
    (X, y, context), (new, truth, _) = embed(BIASED, 1200, seed=0), embed(UNUSUAL, 3000, seed=1)
    best = softmax(2.5 * new[:, :3], axis=1)
    pair = pd.factorize(np.char.add(y, context))[0]
    reweighted = LogisticRegression().fit(X, y, sample_weight=10 / np.bincount(pair)[pair]).score(new, truth)
    stable, ordinary = (ContextClassifier(robustness=r).fit(X, y, environment=context) for r in (1, 0))
    assert stable.score(new, truth) > max(reweighted, np.mean(CLASSES[best.argmax(axis=1)] == truth) - 0.05)
    assert log_loss(truth, stable.predict_proba(new)) < log_loss(truth, best) + 0.15
    assert ordinary.score(new, truth) < stable.score(new, truth) - 0.2


def test_without_contexts_it_gains_under_bias_and_costs_little_otherwise():
    gains = []
    for training, test in ((BIASED, UNUSUAL), (EVEN, EVEN)):
        (X, y, _), (new, truth, _) = embed(training, 1200, seed=0), embed(test, 3000, seed=1)
        gains.append(np.diff([ContextClassifier(robustness=r).fit(X, y).score(new, truth) for r in (0, 1)]))
    assert gains[0] > 0.1 and gains[1] > -0.01


def test_a_class_with_a_context_of_its_own_is_still_learned():
    (X, y, context), (new, truth, _) = embed(EVEN, 900, seed=0), embed(EVEN, 3000, seed=1)
    named = ContextClassifier().fit(X, y, environment=np.where(y == "fox", "den", context))
    assert named.score(new, truth) > ContextClassifier(robustness=0).fit(X, y).score(new, truth) - 0.02


def test_rows_without_weight_and_the_columns_unit_change_nothing():
    X, y, context = embed(BIASED, 45, seed=0)
    expected = ContextClassifier().fit(X[5:], y[5:], environment=context[5:]).predict_proba(X)
    weighted = ContextClassifier().fit(1000 * X + 7, y, np.arange(45) >= 5, context)
    assert_allclose(weighted.predict_proba(1000 * X + 7), expected, atol=0.01)


def test_a_saved_classifier_predicts_the_same(tmp_path):
    X, y, _ = embed(EVEN, 60, seed=0)
    save(fitted := ContextClassifier().fit(X, y), tmp_path / "model")
    assert_allclose(load(tmp_path / "model").predict_proba(X), fitted.predict_proba(X))


FOLDS_DIFFER = "Repeated rows fall into different folds."


@parametrize_with_checks(
    [ContextClassifier()],
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": FOLDS_DIFFER},
)
def test_it_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_batches_like_the_training_images_raise_no_alarm(model):
    reports = [model.check(embed(BIASED, size, seed)[0]) for seed in range(1, 6) for size in (1, 30, 600)]
    assert sum((report["status"] != "intact").any() for report in reports) <= 1
    assert not any(report["matters"].any() for report in reports)


def test_check_estimates_the_shares_of_classes_and_contexts(model):
    X, y, context = embed([[0, 6, 0], [0, 2, 1], [1, 0, 0]], 1000, seed=1)
    report = model.check(X)
    truth = pd.concat(pd.Series(names).value_counts(normalize=True) for names in (y, context))
    assert_allclose(report["batch"][truth.index], truth, atol=0.04)
    assert set(report["status"][["cat", "fox", "sofa"]]) == {"moved"}
    assert "Commoner than in training: cat in sofa" in report.attrs["summary"]


def test_unfamiliar_images_matter_and_are_not_adapted_to(model):
    X, _, _ = embed(BIASED, 200, seed=1)
    X[:120, 10:20] += 5
    report = model.check(X)
    assert report.index[report["matters"]].tolist() == ["unfamiliar images"]
    assert max(report.attrs["unfamiliar"][:100]) < 120
    assert model.adapt(X).adaptation_.shares is None
    with pytest.warns(StableLearnWarning, match="far off"):
        model.expected_scores(X)


@pytest.mark.filterwarnings("ignore:The expected scores")
@pytest.mark.parametrize("shares", [BIASED, UNUSUAL, [[9] * 3, [1] * 3, [0] * 3]])
def test_adapting_to_a_mix_gains_and_the_score_is_as_expected(model, shares):
    (X, y, _), (later, truth, _) = embed(shares, 600, seed=1), embed(shares, 3000, seed=2)
    before = log_loss(truth, model.predict_proba(later), labels=CLASSES)
    assert log_loss(truth, model.adapt(X).predict_proba(later), labels=CLASSES) < 0.85 * before
    assert model.expected_scores(X)["accuracy"] == pytest.approx(model.score(X, y), abs=0.04)


def test_labels_settle_the_mix_and_an_even_mix_changes_nothing(model):
    X, y, _ = embed([[3] * 3, [1] * 3, [0] * 3], 300, seed=1)
    shares = model.adapt(X, y).adaptation_.shares.sum(axis=1) - 0.1 / 3
    assert_allclose(shares, [np.mean(y == label) for label in CLASSES], atol=1e-3)
    assert model.adapt(X, np.where(np.arange(300) < 50, y, None)).adaptation_.shares is not None
    assert model.adapt(embed(EVEN, 300, seed=1)[0]).adaptation_.shares is None


def test_a_context_of_two_images_is_not_remembered():
    X, y, context = embed(EVEN, 90, seed=0)
    context = np.array(["Ann's garden"] * 2 + [None] * 5 + list(context[7:]))
    reference = ImageClassifier(features=AsGiven()).fit(X, y, environment=context).reference_
    assert reference.contexts.tolist() == sorted(CONTEXTS)


def test_the_audit_foretells_the_loss_out_of_context():
    (X, y, context), (new, truth, _) = embed(BIASED, 900, seed=0), embed(EVEN, 2000, seed=1)
    audit = audit_images(X, y, context, features=AsGiven())
    assert audit.recommended == "stable" and audit.pairs["images"].sum() == 900
    for name, robustness in (("ordinary", 0), ("stable", 1)):
        fitted = ContextClassifier(robustness=robustness).fit(X, y, environment=context)
        _, low, high = audit.scores.loc[("every pair alike", name)]
        assert low < fitted.score(new, truth) < high
    assert "cannot test a class out of" in audit_images(X[:90], y[:90], features=AsGiven()).verdict


def test_a_model_of_few_images_does_not_vouch_for_foreign_ones():
    X, y, _ = embed(EVEN, 45, seed=0)
    summary = ImageClassifier(features=AsGiven()).fit(X, y).check(X[:, ::-1]).attrs["summary"]
    assert "too few images" in summary and "Nothing" not in summary
