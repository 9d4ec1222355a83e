"""What several test modules share: tables, scores, and the CRLR paper's formulas, transcribed literally."""

import numpy as np
import pandas as pd

from stablelearn import CRLRClassifier, CRLVQClassifier, StableClassifier, TwoStepClassifier

CLASSIFIERS = StableClassifier, CRLRClassifier, CRLVQClassifier, TwoStepClassifier


def brier(model, X, y):
    """The Brier score of a model of two classes."""
    return np.mean((model.predict_proba(X)[:, 1] - (np.asarray(y) == model.classes_[1])) ** 2)


def orders(n_rows, seed=0):
    """Two numbers and a category that cause the label, and a number that does not."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "price": rng.lognormal(3, 0.4, n_rows),
            "items": rng.integers(1, 12, n_rows),
            "channel": rng.choice(["shop", "web", "phone"], n_rows),
            "weight": rng.normal(5, 1, n_rows),
        }
    )
    margin = 3 * (np.log(X["price"]) - 3) - (X["items"] - 6) / 4 + 1.5 * (X["channel"] == "web") - 0.5
    return X, (margin + rng.logistic(size=n_rows) > 0).to_numpy(int)


def equation_2(X, W, source=None):
    """Columns that share a `source` are not each other's confounders."""
    source = np.arange(X.shape[1]) if source is None else source
    total = 0.0
    for j in range(X.shape[1]):
        treated = X[:, j]
        others = np.where(source == source[j], 0, X)
        treated_mean = others.T @ (W * treated) / (W @ treated)
        control_mean = others.T @ (W * (1 - treated)) / (W @ (1 - treated))
        total += np.sum((treated_mean - control_mean) ** 2)
    return total


def equation_4(X, Y, W, beta, lambdas):
    return (
        W @ np.log(1 + np.exp((1 - 2 * Y) * (X @ beta)))
        + lambdas[0] * equation_2(X, W)
        + lambdas[1] * W @ W
        + lambdas[2] * beta @ beta
        + lambdas[3] * abs(beta).sum()
        + lambdas[4] * (W.sum() - 1) ** 2
    )


def correlated_flags(n_rows, n_columns, seed=0):
    """0/1 columns with a common cause, and a noisy label that follows the first two."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, n_columns))
    X = (latent > rng.uniform(-0.5, 0.5, n_columns)).astype(float)
    return X, (2 * X[:, 0] - 2 * X[:, 1] + rng.logistic(size=n_rows) > 0).astype(int)


def rents(n_rows, seed, link=1.0, raised=0.0):
    """Three causes, two effects and noise. The causes leave an error of 60."""
    rng = np.random.default_rng(seed)
    area, age, noise = rng.normal(size=(3, n_rows))
    town = rng.choice(["north", "east", "south"], n_rows)
    rent = area - 0.7 * age + (town == "east") + rng.normal(raised, 0.6, n_rows)
    deposit, fee = link * rent + rng.normal(0, 0.6, n_rows), rent + rng.normal(0, 0.6, n_rows)
    columns = {
        "area": 70 + 10 * area,
        "age": age,
        "town": town,
        "deposit": deposit,
        "fee": fee,
        "noise": noise,
    }
    return pd.DataFrame(columns), pd.Series(900 + 100 * rent, name="rent")
