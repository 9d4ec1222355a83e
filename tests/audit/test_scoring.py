import numpy as np
import pytest
from scipy.special import softmax
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

from stablelearn._audit.scoring import Bootstrap, calibration_error, interval, reliability, row_aucs


def calibrated(n_rows, n_classes, rng):
    chances = softmax(rng.normal(size=(n_rows, n_classes)), axis=1)
    return chances, rng.multinomial(1, chances)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_auc_is_scikit_learns_with_ties_and_weights(n_classes):
    rng = np.random.default_rng(0)
    chances, truth = calibrated(500, n_classes, rng)
    chances, weight = chances.round(1), rng.exponential(size=500)
    expected = [roc_auc_score(truth[:, k], chances[:, k], sample_weight=weight) for k in range(n_classes)]
    auc = np.average(row_aucs(chances, truth, weight), weights=weight)
    assert auc == pytest.approx(expected[1] if n_classes == 2 else np.mean(expected))


def test_the_auc_of_one_class_is_undefined():
    assert np.isnan(row_aucs(np.full((5, 2), 0.5), np.tile([0, 1], (5, 1)), np.ones(5))).all()


def test_the_resampled_auc_varies_as_it_does_between_fresh_samples():
    rng, weight = np.random.default_rng(0), np.ones(400)
    fresh = [row_aucs(*calibrated(400, 2, rng), weight) for _ in range(400)]
    resampled = Bootstrap.of(np.arange(400), 0).means(fresh[0][None], weight)
    assert resampled.std() == pytest.approx(np.mean(fresh, axis=1).std(), rel=0.2)


@pytest.mark.parametrize("rows_each", [1, 20])
def test_an_interval_is_two_standard_errors_of_the_groups_each_way(rows_each):
    groups = np.repeat(np.arange(500), rows_each)
    values = np.random.default_rng(0).random(500)[groups]
    low, high = interval(Bootstrap.of(groups, 0).means(values[None], np.ones(len(groups))))
    assert high - low == pytest.approx(2 * 1.96 / (12 * 500) ** 0.5, rel=0.15)


def test_reliability_is_scikit_learns_curve_and_a_weight_is_repeated_rows():
    rng = np.random.default_rng(0)
    chances, truth = calibrated(1000, 2, rng)
    observed, predicted = calibration_curve(truth[:, 1], chances[:, 1], n_bins=10, strategy="quantile")
    bins = reliability(chances, truth, np.ones(1000))
    np.testing.assert_allclose(bins[["observed", "predicted"]].T, [observed, predicted])
    counts = rng.integers(4, size=1000)
    rows = np.repeat(np.arange(1000), counts)
    repeated = reliability(chances[rows], truth[rows], np.ones(len(rows)))
    np.testing.assert_allclose(reliability(chances, truth, counts), repeated, atol=0.005)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_calibration_error_tells_honest_probabilities_from_bold_ones(n_classes):
    chances, truth = calibrated(20_000, n_classes, np.random.default_rng(0))
    honest, bold = (reliability(softmax(k * np.log(chances), axis=1), truth, np.ones(20_000)) for k in (1, 3))
    assert calibration_error(honest) < 0.015 < 0.1 < calibration_error(bold)
