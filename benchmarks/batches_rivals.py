"""The usual ways to find drift in a batch, and to adapt to it without labels. They keep the training rows."""

import lightgbm
import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

from stablelearn import StableClassifier
from stablelearn._batches.evidence import FALSE_ALARM

# Monitoring tools alarm only on a drift of some size, as significance alone flags nearly every real batch.
LEAST_DISTANCE, LEAST_AUC = 0.1, 0.55


class Training:
    """A fitted model and its training rows. Batches are given as the model encodes them."""

    def __init__(self, model: StableClassifier, X: pd.DataFrame, y: pd.Series) -> None:
        self.model, self.schema = model, model.schema_
        self.old, self.shares = self.schema.encode(X), np.bincount(y) / len(y)
        self.used = np.flatnonzero(self.schema.used)

    def drifted_columns(self, new: np.ndarray) -> list:
        """Kolmogorov-Smirnov and chi-square tests with Bonferroni's correction; the furthest column first."""
        distances = {}
        for j in self.used:
            old_values, new_values = (np.nan_to_num(X[:, j], nan=-1e30) for X in (self.old, new))
            if self.schema.n_levels[j]:
                source = np.repeat([0, 1], [len(old_values), len(new_values)])
                counts = stats.contingency.crosstab(source, np.r_[old_values, new_values]).count
                shares = counts / counts.sum(axis=1, keepdims=True)
                distance, p = np.abs(shares[0] - shares[1]).sum() / 2, stats.chi2_contingency(counts).pvalue
            else:
                distance, p = stats.ks_2samp(old_values, new_values, method="asymp")
            if p < FALSE_ALARM / len(self.used) and distance > LEAST_DISTANCE:
                distances[self.schema.names[j]] = distance
        return sorted(distances, key=distances.get, reverse=True)

    def telling_columns(self, new: np.ndarray) -> list:
        """If boosted trees tell held-out new rows from old ones, the column that they gain most from."""
        old = self.old[: len(new)]
        X, is_new = np.vstack([old, new])[:, self.used], np.repeat([0, 1], [len(old), len(new)])
        trees = lightgbm.LGBMClassifier(
            n_estimators=40, num_leaves=15, importance_type="gain", verbosity=-1, n_jobs=1
        )
        scores = trees.fit(X[::2], is_new[::2]).predict_proba(X[1::2])[:, 1]
        test = stats.mannwhitneyu(scores[is_new[1::2] == 1], scores[is_new[1::2] == 0], alternative="greater")
        if test.pvalue < FALSE_ALARM and roc_auc_score(is_new[1::2], scores) > LEAST_AUC:
            return [self.schema.names[self.used[trees.feature_importances_.argmax()]]]
        return []

    def by_class_mix(self, chances: np.ndarray) -> np.ndarray:
        """Expectation maximisation of the class shares (Saerens, Latinne and Decaestecker 2002)."""
        adjusted = chances
        for _ in range(200):
            adjusted = chances * adjusted.mean(axis=0) / self.shares
            adjusted /= adjusted.sum(axis=1, keepdims=True)
        return adjusted

    def by_coral(self, new: np.ndarray) -> np.ndarray:
        """CORAL (Sun, Feng and Saenko 2016), turned round so that the model need not be refitted.

        The batch's numbers are standardised, whitened, and given training's correlations, scales and means.
        """
        counts = np.array([len(np.unique(column[~np.isnan(column)])) for column in self.old.T])
        numbers = np.flatnonzero(self.schema.used & (self.schema.n_levels == 0) & (counts > 2))
        numbers = numbers[~np.isnan(new[:, numbers]).all(axis=0)]
        old, aligned = self.old[:, numbers], new.copy()
        old_scores, new_scores = (
            np.nan_to_num(stats.zscore(X, nan_policy="omit")) for X in (old, new[:, numbers])
        )
        scores = new_scores @ _power(new_scores, -0.5) @ _power(old_scores, 0.5)
        values = scores * np.nanstd(old, axis=0) + np.nanmean(old, axis=0)
        aligned[:, numbers] = np.where(np.isnan(new[:, numbers]), np.nan, values)
        return self.model.hedge_.predict(aligned, 0)


def _power(scores: np.ndarray, exponent: float) -> np.ndarray:
    """Of the correlation plus the identity, which is the paper's regularisation."""
    values, vectors = np.linalg.eigh(scores.T @ scores / len(scores) + np.eye(scores.shape[1]))
    return vectors * values**exponent @ vectors.T
