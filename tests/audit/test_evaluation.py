import numpy as np
import pytest
from sklearn import metrics

from stablelearn._audit.evaluation import Evaluation, Labelled, cheapest_threshold
from stablelearn._tables.target import Classes


def drawn(n_rows, n_classes, seed, weighted=False):
    """Calibrated probabilities with ties, and labels drawn from them."""
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.ones(n_classes), 60)[rng.integers(60, size=n_rows)]
    y = (rng.random((n_rows, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    weight = rng.exponential(900, n_rows) if weighted else np.ones(n_rows)
    return chances, Labelled(y, weight, np.arange(n_rows))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n_classes", "threshold"), [(2, None), (2, 0.3), (4, None)])
def test_scores_are_scikit_learns(n_classes, threshold, weighted):
    chances, rows = drawn(3000, n_classes, 0, weighted)
    y, given, two = rows.y, {"sample_weight": rows.weight}, n_classes == 2
    decided = chances[:, 1] >= threshold if threshold else chances.argmax(axis=1)
    average = "binary" if two else "macro"
    expected = {
        "auc": metrics.roc_auc_score(y, chances[:, 1] if two else chances, multi_class="ovr", **given),
        "brier": sum(metrics.brier_score_loss(y == k, p, **given) for k, p in enumerate(chances.T)) / 2,
        "accuracy": metrics.accuracy_score(y, decided, **given),
        "precision": metrics.precision_score(y, decided, average=average, **given),
        "recall": metrics.recall_score(y, decided, average=average, **given),
    }
    scores = Evaluation.of(Classes(np.arange(n_classes)), chances, rows, threshold).scores
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-7)


def test_intervals_hold_the_truth_as_often_as_they_claim_and_widen_for_groups():
    target, (chances, rows) = Classes(np.arange(2)), drawn(60_000, 2, 0)
    truth = Evaluation.of(target, chances, rows).scores
    parts = [Evaluation.of(target, chances[at], rows.take(at)) for at in np.split(rows.groups, 150)]
    for name in ("auc", "brier", "accuracy", "precision", "recall"):
        low, high = np.array([part.intervals[name] for part in parts]).T
        assert 0.89 < np.mean((low < truth[name]) & (truth[name] < high)) < 0.995, name
    copies = np.repeat(np.arange(400), 9)
    grouped = Evaluation.of(target, chances[copies], rows.take(copies))
    assert grouped.intervals["brier"] == pytest.approx(parts[0].intervals["brier"], abs=1e-6)


@pytest.mark.parametrize("ratio", [0.001, 0.5, 4, 1000])
def test_the_best_threshold_beats_every_other(ratio):
    chances, rows = drawn(500, 2, 1, weighted=True)

    def cost(threshold):
        flagged = chances[:, 1] >= threshold
        return np.average(np.where(rows.y, ratio * ~flagged, flagged), weights=rows.weight)

    found = cheapest_threshold(chances[:, 1], rows, ratio)
    assert found["cost_at_best"] == pytest.approx(cost(found["best_threshold"]))
    assert found["cost_at_best"] == pytest.approx(min(map(cost, [*chances[:, 1], 1])))
    assert found["cost_at_calibrated"] == pytest.approx(cost(1 / (1 + ratio)))
