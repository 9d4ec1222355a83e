"""What every model shares: checking its input, predicting block by block, and judging new rows."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Self

import narwhals.dependencies as frames
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from stablelearn._batches.adaptation import Adaptation, adaptation
from stablelearn._batches.adapted import corrected, typical_row, warn_of_stale_repairs
from stablelearn._batches.evidence import MAX_CELLS, MAX_ROWS, MIN_ROWS
from stablelearn._batches.expected import Truth, best_estimate, doubts
from stablelearn._batches.explanation import Explanation, explain
from stablelearn._batches.findings import repaired
from stablelearn._batches.fitted import Fitted
from stablelearn._batches.labelled import MAX_LABELS, with_labels
from stablelearn._batches.reference import Reference
from stablelearn._batches.report import check_table
from stablelearn._core import limits
from stablelearn._core.arrays import beside, is_dask, on_device, to_host
from stablelearn._core.blocks import row_slices, sample_positions
from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.parallel import in_threads
from stablelearn._core.rearrange import stack, take_rows
from stablelearn._core.types import Array, Matrix, Table, Vector
from stablelearn._learners import Learner
from stablelearn._learners.contributions import Explainer, Predictor, reweighted
from stablelearn._tables.inputs import as_table, encode
from stablelearn._tables.names import split_columns
from stablelearn._tables.outliers import tame
from stablelearn._tables.target import Target, known_labels
from stablelearn._tables.training import TrainingSet, training_set

# Prediction makes several light passes over a block, which pays best if the block fits the nearer caches.
PREDICTION_GROWTH = 0.25


class TableModel(BaseEstimator):
    """A model of raw tables.

    A subclass fits on `_training_set` and supplies `_predictions`
    and `_contributions`, the two methods of a `Learner`.
    """

    # Whether the subclass's arithmetic follows the array API. If not, device arrays are copied to the host.
    _keeps_device: ClassVar[bool] = False
    # Whether the subclass records a `reference_` of its own, with the columns' roles.
    _has_roles: ClassVar[bool] = False
    # The attribute whose presence shows that `fit` ran to its end.
    _last_fitted: ClassVar[str]

    def _training_set(
        self,
        X: Table,
        y: Vector,
        sample_weight: Vector = None,
        environment: Vector = None,
        groups: Vector = None,
        *,
        target: Target | None = None,
    ) -> TrainingSet:
        """Start a fit: check the rows, and record their schema, their target and their summaries."""
        X, by_row = split_columns(X, sample_weight=sample_weight, environment=environment, groups=groups)
        target = target or self._target_of(y, by_row[0])
        training = training_set(X, y, *by_row, target=target, keep_device=self._keeps_device)
        # If this fit fails, an earlier one must not go on predicting through the new schema.
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        label = y.name if hasattr(y, "to_frame") and isinstance(y.name, str) else None
        self.schema_, self.target_ = training.schema, training.target.to_keep(label)
        self.adaptation_: Adaptation | None = None
        if not self._has_roles:
            reference = Reference.without_roles(training)
            # Its moments come from a sample, which holds fewer rows of each group.
            worth = min(reference.moments.n, training.rows.n_rows / training.design_effect())
            self.reference_ = replace(reference, moments=replace(reference.moments, n=worth))
        return training

    def _record_fit(self, training: TrainingSet) -> None:
        """End a fit: note what the predictions do not say themselves of how sure they are."""

    def _target_of(self, y: Vector, sample_weight: Vector) -> Target | None:
        """The target of a fit. None leaves it to `training_set`, which finds classes."""
        return None

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not all(isinstance(name, str) for name in self.schema_.names):
            raise AttributeError("feature_names_in_ needs columns whose names are all text.")
        return np.array(self.schema_.names, dtype=object)

    def _encode(self, X: Table, absent_ok: bool | np.ndarray = False) -> Matrix:
        check_is_fitted(self)
        X = as_table(X, self._keeps_device)
        if not frames.is_into_dataframe(X) and X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return encode(X, self.schema_, absent_ok)

    def _encode_repaired(self, X: Table, absent_ok: bool | np.ndarray) -> Matrix:
        check_is_fitted(self)
        if (adapted := self.adaptation_) is None:
            return self._encode(X, absent_ok)
        X, is_ignored = as_table(X, self._keeps_device), np.zeros(self.n_features_in_, dtype=bool)
        is_ignored[adapted.ignored] = True
        encoded = self._encode(X, is_ignored | absent_ok)
        if adapted.repairs:
            warn_of_stale_repairs(to_host(encoded), adapted.repairs, self.reference_, self.schema_)
        mended = repaired(encoded, adapted.repairs, X, self.schema_)
        return beside(mended, encoded) if adapted.repairs and on_device(encoded) else mended

    def _map_rows(
        self, X: Table, compute: Callable[[Matrix], Array], absent_ok: bool | np.ndarray = False
    ) -> Array:
        """Stack `compute(encoded block)` over the blocks of a raw table; lazily, for a Dask collection."""
        if is_dask(X):
            from stablelearn._tables.partitioned import map_partitions

            return map_partitions(X, partial(self._map_rows, compute=compute, absent_ok=absent_ok))
        encoded = tame(self._encode_repaired(X, absent_ok), self.schema_)
        runs = list(row_slices(encoded, self._expanded_width(), PREDICTION_GROWTH))
        if len(runs) <= 1:
            return compute(encoded)
        each = in_threads if self._predicts_in_threads else map
        return stack(each(lambda rows: compute(take_rows(encoded, rows)), runs))

    @property
    def _predicts_in_threads(self) -> bool:
        """Whether blocks of rows go to several threads. A linear model leaves the cores to BLAS."""
        return False

    def _expanded_width(self) -> int:
        """The most columns that prediction makes of a row, if that is more than the table has."""
        return self.target_.n_predicted

    def _predictions(self, encoded: Matrix) -> np.ndarray:
        raise NotImplementedError

    def _contributions(self, encoded: Matrix, direction: Array) -> Array:
        raise NotImplementedError

    def _class_factors(self) -> Array | None:
        """How far a `class_weight` multiplies each class's odds."""
        return None

    def _unweighted(self) -> Learner:
        """The fitted model without its `class_weight`, whose probabilities are then the true ones."""
        factors = self._class_factors()
        fitted = Predictor(self._predictions, self._contributions)
        return reweighted(fitted, None if factors is None else 1 / factors)

    def _calibrated(self) -> Learner:
        """That, after `adapt`."""
        if (adapted := self.adaptation_) is None:
            return self._unweighted()
        return corrected(corrected(self._unweighted(), adapted.correction), adapted.update)

    @property
    def _is_corrected(self) -> bool:
        return bool(self.adaptation_ and (self.adaptation_.correction or self.adaptation_.update))

    def _learner(self) -> Learner:
        """The model as it predicts now."""
        check_is_fitted(self)
        if not self._is_corrected:
            return Predictor(self._predictions, self._contributions)
        return reweighted(self._calibrated(), self._class_factors())

    def predict(self, X: Table) -> np.ndarray:
        """Each row's most probable class, or its expected value of a quantity."""
        predict = self._learner().predict
        return self._map_rows(X, lambda encoded: self.target_.decode(predict(encoded)))

    def _explained(
        self, learner: Learner, X: Table, choice: int | None, absent_ok: bool | Array = False
    ) -> tuple[pd.DataFrame, Explainer]:
        """The contributions to column `choice` of the prediction, or else to each row's largest."""
        X, width = as_table(X), self.n_features_in_
        limits.CONTRIBUTIONS.check(X.shape[0] * width, "The result")
        explainer = Explainer(learner, self.target_.loss, typical_row(self.reference_, width))
        encoded = tame(self._encode_repaired(X, absent_ok), self.schema_)
        values = np.empty(encoded.shape)
        for rows in row_slices(encoded, max(width, self._expanded_width()), PREDICTION_GROWTH):
            values[rows] = explainer(encoded[rows], choice)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(values, index, self.schema_.index, copy=False), explainer

    def check(self, X: Table) -> pd.DataFrame:
        """Say what happened to each column in a batch of new rows. It needs no labels.

        Returns
        -------
        report : DataFrame
            One row for each column that the model reads, the worst first. `report.attrs["summary"]` speaks of
            the batch as a whole, and `report.attrs["headings"]` explains the columns.

            - `status`: "intact" or "moved" if there is no fault. Otherwise "rescaled", "offset", "negated",
              "swapped", "renamed", "no-data code", "gaps", "new levels", "missing", "link lost",
              "link reversed", "selected", "displaced" or "unexplained". It is "too few rows" if a batch of
              under 100 shows no plain fault, and "not checked" past the 256 most relevant columns.
            - `change`: how far the column's distribution, given the others, is from training's, in nats.
            - `link`: the share of its link with the rest that is left; NaN where the batch cannot tell.
            - `impact`: how far the change moves a predicted probability.
            - `cost`: what the change is likely to add to the Brier score, unless `adapt` repairs it.
            - `matters`: whether it is a fault that costs 0.003 or more.
            - `finding`: the same in a sentence.

            For a quantity, `impact` is in the label's units, `cost` is the rise in squared error as a share
            of the label's variance, and a cost of 0.006 matters.
        """
        return self._check_table(self._explain(X))

    def adapt(self, X: Table, y: Vector = None) -> Self:
        """From now on, predict as suits the batch `X`. `adaptation_` says what that takes.

        Recording faults are undone, broken links are learned anew or left out, and a new class mix is
        followed. Each call starts from the fitted model. In a batch of fewer than 100 rows only plain faults
        are repaired, with a warning.

        `y` may give labels for some of the rows, with gaps for the rest. They correct what no unlabelled
        batch can show, such as a cause whose effect has changed. The labelled rows should be a random part.
        """
        found = self._explain(X)
        self.adaptation_ = adaptation(found) if y is None else self._with_labels(found, as_table(X), y)
        if found.n_rows < MIN_ROWS:
            warnings.warn(self.adaptation_.summary, StableLearnWarning, stacklevel=2)
        return self

    def _with_labels(self, found: Explanation, X: Table, y: Vector) -> Adaptation:
        labels, at = known_labels(y)
        if len(y) != X.shape[0]:
            raise ValueError(
                f"y has {len(y):,} labels, but there are {X.shape[0]:,} rows. Give a gap for none."
            )
        few = sample_positions(len(at), MAX_LABELS)
        codes, rows = self.target_.encode(labels)[few], take_rows(X, at[few])

        def predicted(candidate: Adaptation) -> tuple[Matrix, Array]:
            trial = self._adapted_as(candidate)
            encoded = found.model.tamed(trial._encode_repaired(rows, True))
            return encoded, trial._calibrated().predict(encoded)

        return with_labels(found, predicted, codes)

    def _adapted_as(self, adapted: Adaptation) -> Self:
        other = copy.copy(self)
        other.adaptation_ = adapted
        return other

    def expected_scores(self, X: Table) -> dict[str, float]:
        """What the model, as it predicts now, is likely to score on the unlabelled batch `X`.

        The keys are "brier", "accuracy" and, for two classes, "auc"; or "rmse" for a quantity. The estimate
        allows for what `check` finds, and a warning says when it cannot be trusted. No unlabelled batch shows
        a change in how the label follows from its causes; `adapt(X, y)` and `stablelearn evaluate` do, from
        labels.
        """
        found = self._explain(X)
        if reasons := doubts(found):
            message = f"The expected scores may be far off: {'; '.join(reasons)}."
            warnings.warn(message, StableLearnWarning, stacklevel=2)
        return self._truth(found, adaptation(found)).scores(self._batch_predictions(found))

    def _truth(self, found: Explanation, adapted: Adaptation) -> Truth:
        """The best estimate of a batch's labels, given the adaptation to it."""
        raise NotImplementedError

    def _check_table(self, found: Explanation, ignored: Array | Sequence[int] = ()) -> pd.DataFrame:
        return check_table(found, ignored)

    def _batch_predictions(self, found: Explanation) -> Array:
        """The model's predictions for the rows of a batch."""
        return self._learner().predict(self._rows_of(found))

    def _best_predictions(self, found: Explanation, adapted: Adaptation) -> tuple[Array, Adaptation]:
        """The best estimate of the truth about those rows, given the adaptation to them; and its source."""
        best = self._adapted_as(estimate := best_estimate(found, adapted, self.adaptation_))
        return best._calibrated().predict(best._rows_of(found)), estimate

    def _rows_of(self, found: Explanation) -> Matrix:
        repairs = self.adaptation_.repairs if self.adaptation_ else ()
        return found.model.tamed(repaired(found.encoded, repairs, found.raw, self.schema_))

    def _explain(self, X: Table) -> Explanation:
        check_is_fitted(self)
        X = as_table(X)
        if not X.shape[0]:
            raise ValueError("The batch has no rows.")
        if X.shape[0] > (size := min(MAX_ROWS, MAX_CELLS // max(len(self.reference_.columns), 1))):
            X = take_rows(X, sample_positions(X.shape[0], size))
        # A table with none of the columns is the wrong table, not a batch in which everything broke.
        is_related = (self.schema_.used & ~self.schema_.absent(X)).any()
        return explain(self._as_fitted(), X, self._encode(X, absent_ok=is_related))

    def _as_fitted(self) -> Fitted:
        predict = self._unweighted().predict
        return Fitted(self.schema_, self.target_, self.reference_, lambda rows, _: predict(rows))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._last_fitted)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
