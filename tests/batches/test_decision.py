"""Which end of a lost link broke. The truth is the intervention that made the batch."""

import copy

import numpy as np
import pandas as pd
import pytest

from stablelearn import StableClassifier
from stablelearn._batches.adaptation import adaptation
from stablelearn.datasets import make_lucas
from tests.helpers import brier


def chain(n_rows, seed, set_at=None):
    """A cause, the label and an effect, which look alike from either end. `set_at` overrides the effect."""
    rng = np.random.default_rng(seed)
    y = rng.random(n_rows) < 0.5
    first, second = (np.where(rng.random(n_rows) < 0.9, y, ~y) for _ in range(2))
    second = second if set_at is None else rng.random(n_rows) < set_at
    return pd.DataFrame({"first": first, "second": second}) * 1.0, y


@pytest.mark.parametrize("names", [["first", "second"], ["second", "first"]])
def test_of_two_columns_that_part_the_one_with_a_new_mean_is_blamed(names):
    (X, y), (new, new_y) = chain(5000, 0), chain(3000, 1, set_at=0.1)
    model, new = StableClassifier().fit(X[names].set_axis(["a", "b"], axis=1), y), new[names]
    new = new.set_axis(["a", "b"], axis=1)
    breaking = model._explain(new).breaking
    assert breaking.argmax() == names.index("second")
    assert brier(copy.copy(model).adapt(new), new, new_y) < brier(model, new, new_y) - 0.03


def test_a_doubtful_column_counts_for_less_as_the_doubt_grows():
    (X, y), (new, _) = chain(5000, 0), chain(3000, 1)
    model = StableClassifier().fit(X, y)
    rows, effects = pd.DataFrame({"first": [1.0, 1.0], "second": [0.0, 1.0]}), []
    for chance in (0.1, 0.4, 0.6):
        found = model._explain(new)
        found.breaking, found.is_unverified = np.array([0, chance]), False
        adapted = model._adapted_as(adaptation(found))
        effects.append(np.diff(adapted.predict_proba(rows)[:, 1]).item())
        assert ("counts for less" in adapted.adaptation_.summary) == (chance > 0.1)
    # By Bayes' rule, agreement takes the probability from 1/2 to 81/82.
    np.testing.assert_allclose(effects, (81 / 82 - 0.5) * np.array([1, 2 / 3, 1 / 3]), atol=0.08)


def test_the_causes_are_kept_when_every_column_is_set_at_random():
    (X, y, _), (new, new_y, _) = (make_lucas(5000, variant=v, random_state=v) for v in (0, 2))
    causes = ["Smoking", "Genetics"]
    best = brier(StableClassifier(robustness=0).fit(X[causes], y), new[causes], new_y)
    assert brier(StableClassifier().fit(X, y).adapt(new), new, new_y) < best + 0.015
