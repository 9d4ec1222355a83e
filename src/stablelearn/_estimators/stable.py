"""The default model: find each column's role, and hedge against the suspect ones."""

import warnings
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from stablelearn._batches.batch import Adaptation, adaptation, check_table, predictor
from stablelearn._batches.compare import MAX_ROWS, MIN_ROWS
from stablelearn._batches.reference import Reference
from stablelearn._core.blocks import Block, Rows, sample_positions
from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.parameters import check_number, draw_seed
from stablelearn._core.rearrange import take_rows
from stablelearn._estimators.base import TableClassifier
from stablelearn._hedge.mixture import fit_hedge
from stablelearn._learners.blend import fit_blend
from stablelearn._learners.custom import fit_own
from stablelearn._roles.environments import environment_codes
from stablelearn._roles.findings import investigate
from stablelearn._roles.table import role_table
from stablelearn._tables.names import find_columns, split_environment
from stablelearn._tables.training import as_table, sample_vector

# The learners see at most this many rows, and this many cells of a dense table. Roles come from every row.
LEARNING_ROWS, LEARNING_CELLS = 1_000_000, 25_000_000


class StableClassifier(TableClassifier):
    """A classifier that finds the label's causes, and hedges against the columns that only echo it.

    It fits one learner on all columns and one on the columns that it trusts, and mixes their probabilities.

    Parameters
    ----------
    estimator : classifier, optional
        The learner. It gets standardised numbers and one-hot categories, with no gaps. The default blends
        logistic regression with LightGBM, and is calibrated on held-out rows.
    robustness : float, default=0.5
        From 0, the ordinary model, to 1, the trusted columns only. At 0.5 the trusted learner gets the share
        that the roles' confidence and the suspects' price warrant. It can be changed after `fit`.
    stable, unstable : list of column names, optional
        Columns known to be causes, and columns known to follow from the label or to be open to manipulation.
        They override the search and orient the other columns.
    random_state : int, default=0
        Seeds the validation folds, the trees and the graphs that are drawn.

    Attributes
    ----------
    roles_ : DataFrame
        Each column's `role`, `confidence` and `reason`; see `discover_roles`.
    trusted_ : list
        The columns that the model still reads at `robustness=1`.
    importances_ : Series
        How far shuffling each column moves the average probability, at the current `robustness`.
    adaptation_ : Adaptation or None
        What the last `adapt` did; its `summary` says it in words.
    classes_ : ndarray
        The labels, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> from stablelearn import StableClassifier, datasets
    >>> X, y, _ = datasets.make_lucas(5000, random_state=0)
    >>> model = StableClassifier().fit(X, y)
    >>> model.roles_.loc["Coughing", "role"]
    'effect'
    """

    _last_fitted = "adaptation_"

    def __init__(
        self,
        estimator: Any = None,
        *,
        robustness: float = 0.5,
        stable: Any = None,
        unstable: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.robustness = robustness
        self.stable = stable
        self.unstable = unstable
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, environment: Any = None) -> Self:
        """Fit to a raw table `X` and its labels `y`.

        `environment` gives each row's site or period, or names the column of `X` that does, which is then not
        used to predict. Links with the label that differ between environments, or vanish within them, are
        distrusted too.
        """
        self._checked_robustness()
        X, environment = split_environment(X, environment)
        rows = self._training_rows(X, y, sample_weight)
        schema, seed = self.schema_, draw_seed(self.random_state)
        found = investigate(rows, schema, len(self.classes_), environment, self.stable, self.unstable, seed)
        sample, codes = self._learning_rows(rows, environment)
        learn = fit_blend if self.estimator is None else partial(fit_own, self.estimator)
        self.hedge_ = fit_hedge(
            learn, sample, schema, found, find_columns(schema.names, self.unstable), codes, seed
        )
        self.reference_ = Reference.of(found, rows.sample(MAX_ROWS))
        self.roles_ = role_table(found, schema)
        self.adaptation_: Adaptation | None = None
        return self

    def _learning_rows(self, rows: Rows, environment: Any) -> tuple[Block, np.ndarray | None]:
        """The weighted rows that the learners see, with every class among them, and their environments."""
        size = LEARNING_ROWS if rows.is_sparse else min(LEARNING_ROWS, LEARNING_CELLS // self.n_features_in_)
        sample = rows.sample(size := max(size, MAX_ROWS))
        at = np.flatnonzero(sample.weight > 0)
        lacking = np.setdiff1d(np.arange(len(self.classes_)), sample.y[at])
        if len(at) < len(sample.y) or lacking.size:
            # A class without a row borrows one at almost no weight, so that it keeps its place in the output.
            at = np.r_[np.repeat(at[:1], len(lacking)), at]
            sample = sample.take(at)
            sample.y[: len(lacking)] = lacking
            sample.weight[: len(lacking)] *= 1e-3
        if environment is None:
            return sample, None
        return sample, environment_codes(sample_vector(environment, rows.n_rows, size, "environment"))[at]

    def _checked_robustness(self) -> float:
        return float(check_number("robustness", self.robustness, 0, 1))

    @property
    def trusted_(self) -> list[Hashable]:
        check_is_fitted(self)
        return self.roles_.index[self.schema_.used & (self.hedge_.loose < 1)].tolist()

    @property
    def importances_(self) -> pd.Series:
        check_is_fitted(self)
        share = self.hedge_.share(self._checked_robustness())
        return pd.Series(
            np.array([1 - share, share]) @ self.hedge_.sway, self.roles_.index, name="importance"
        )

    def predict_proba(self, X: Any, manipulated: Any = None) -> np.ndarray:
        """Each row's probability of each class, in the order of `classes_`.

        `manipulated` names columns that were set from outside in these rows. They, and the effects that
        follow from them, are averaged out. A sure cause is kept: it still acts on the label.
        """
        return self._map_probabilities(X, manipulated, lambda chances: chances)

    def predict(self, X: Any, manipulated: Any = None) -> np.ndarray:
        """Each row's most probable class. `manipulated` is as for `predict_proba`."""
        return self._map_probabilities(X, manipulated, self._labels)

    def _map_probabilities(self, X: Any, manipulated: Any, finish: Callable[[np.ndarray], Any]) -> Any:
        check_is_fitted(self)
        share, ignored = self.hedge_.share(self._checked_robustness()), np.zeros(0, dtype=int)
        if manipulated is not None:
            ignored = self.reference_.spoiled_by(find_columns(self.schema_.names, manipulated))
        if self.adaptation_ is not None:
            ignored = np.union1d(ignored, self.adaptation_.ignored)
            share = share if self.adaptation_.share is None else self.adaptation_.share
        predict = predictor(self.hedge_, self.reference_, ignored, share)
        optional = np.isin(np.arange(self.n_features_in_), ignored) if ignored.size else False
        return self._map_rows(X, lambda encoded: finish(predict(encoded)), optional)

    def _expanded_width(self) -> int:
        return max(len(self.classes_), len(self.reference_.moments.mean))

    def check(self, X: Any) -> pd.DataFrame:
        """Find which columns broke in a batch of new rows. It needs no labels.

        Returns
        -------
        report : DataFrame
            One row for each column that the model reads, the worst first.

            - `status`: "intact", "moved", "link lost", "link reversed" or "missing". It is "too few rows"
              below 100, and "not checked" past the 256 columns most tied to the label.
            - `change`: how far the column's distribution, given the others, is from training's, in nats.
            - `link`: its link with the label as a share of training's; NaN where the batch cannot tell.
            - `impact`: how far the change moves the ordinary model's average probability.
            - `matters`: whether `adapt` would ignore the column, and its impact is 0.01 or more.
        """
        return check_table(*self._judged(X))

    def adapt(self, X: Any) -> Self:
        """From now on, predict without the columns that broke in the unlabelled batch `X`.

        If none did, the ordinary model is used, whatever `robustness` says. Each call starts from the fitted
        model. A batch of fewer than 100 rows restores that model, with a warning.
        """
        hedge, reference, schema, encoded = self._judged(X)
        self.adaptation_ = adaptation(hedge, reference, schema, encoded)
        if encoded.shape[0] < MIN_ROWS:
            warnings.warn(self.adaptation_.summary, StableLearnWarning, stacklevel=2)
        return self

    def _judged(self, X: Any) -> tuple:
        check_is_fitted(self)
        X = as_table(X)
        if X.shape[0] > MAX_ROWS:
            X = take_rows(X, sample_positions(X.shape[0], MAX_ROWS))
        # A table with none of the columns is the wrong table, not a batch in which everything broke.
        is_related = (self.schema_.used & ~self.schema_.absent(X)).any()
        return self.hedge_, self.reference_, self.schema_, self._encode(X, absent_ok=is_related)
