"""The default learner: a linear model and LightGBM, mixed and calibrated on rows that neither saw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from stablelearn._core import limits
from stablelearn._core.arrays import sum_columns
from stablelearn._core.blocks import Block, row_slices
from stablelearn._core.losses import Loss
from stablelearn._core.parallel import in_threads
from stablelearn._core.rearrange import take_columns
from stablelearn._core.threads import minimize_lbfgs
from stablelearn._core.types import Array, Matrix
from stablelearn._learners.boosting import fit_trees, grows_in_stages
from stablelearn._learners.canonical import canonical_form
from stablelearn._learners.long_categories import indicator_counts, telling_categories
from stablelearn._learners.ridge import RidgePath
from stablelearn._learners.subsample import draw_rows
from stablelearn._learners.trees import Trees
from stablelearn._tables.calendar import NO_CYCLE
from stablelearn._tables.design import MAX_INDICATORS, VALUE, Design
from stablelearn._tables.schema import Schema
from stablelearn._tables.splits import Fold, held_rows
from stablelearn._tables.target import Target

MAX_TREE_COLUMNS = 256
# With this many rows for each feature, the linear part's excess loss is about 0.0005, and trees mend that.
ROWS_PER_FEATURE, LEAST_LINEAR_ROWS = 1_000, 50_000
# Trees often win on held-out rows by a margin that a shift takes back, so their share is drawn towards this.
USUAL_TREE_SHARE, PULL = 0.6, 0.03
# In a large table, trees start from this share of the linear effects. All of them would rest the model on the
# opposing slopes of correlated columns, which one broken column upsets.
STAGED_OFFSET = 0.8
# Such trees only correct the linear part, so they are held back less.
STAGED_TREE_SHARE = 0.8
# In deviations. One Gaussian column in 500 reaches this far, in the most rows that are learned from.
LONG_TAIL = 6
# Trees cannot undo a slope within their last bin, which starts about here, so log odds follow it no further.
STAGED_REACH = 2


@dataclass(frozen=True)
class Blend:
    """A linear model plus `tree_weight` times the sum of the boosters, in the margins of `loss`.

    Both read the `canonical` form of a row: the linear model through `design`, with `coef` of shape
    (n_outputs, n_features), and the trees by its `tree_columns`.
    """

    loss: Loss
    canonical: Design
    design: Design
    coef: Array
    intercept: Array
    tree_columns: Array
    boosters: tuple[Trees, ...]
    tree_weight: float

    def predict(self, encoded: Matrix) -> Array:
        X = self.canonical.transform(encoded, keep_gaps=True)
        margins = self.design.margins(X, self.coef) + self.intercept
        X = _tree_input(X, self.tree_columns)
        for booster in self.boosters:
            margins += self.tree_weight * booster.margins(X)
        return self.loss.inverse_link(margins.T)

    def contributions(self, encoded: Matrix, direction: Array) -> Array:
        X, direction = self.canonical.transform(encoded, keep_gaps=True), direction[:, -self.loss.n_outputs :]
        values, narrow = self.design.contributions(X, self.coef, direction), _tree_input(X, self.tree_columns)
        of_trees = sum(booster.contributions(narrow, direction) for booster in self.boosters)
        values[:, self.tree_columns] += self.tree_weight * of_trees
        return sum_columns(values, self.canonical.source, encoded.shape[1])


def fit_blend(
    schema: Schema, target: Target, seed: int, sample: Block, columns: Array, folds: list[Fold]
) -> tuple[Blend, Array]:
    """The learner on some `columns`, and its predictions for `held_rows(folds)`."""
    canonical, n_levels = canonical_form(sample, schema, columns)
    loss, weight = target.loss, sample.weight / sample.weight.mean()
    is_staged = grows_in_stages(sample.X)
    sample = Block(_by_blocks(partial(canonical.transform, keep_gaps=True), sample.X), sample.y, weight)
    is_long = telling_categories(sample, n_levels, target)
    design = Design.fit(sample, n_levels, max_indicators=indicator_counts(is_long, target))
    if loss.is_unbounded or is_staged:
        design = _without_long_tails(design, sample.X, np.inf if loss.is_unbounded else STAGED_REACH)
    limits.COEFFICIENTS.check(loss.n_outputs * len(design.source), "The model")
    # In a wide table the linear model chooses the trees' columns, and must not see the rows that judge them.
    wide = len(n_levels) > MAX_TREE_COLUMNS
    folds = folds[:1] if wide else folds
    size = max(ROWS_PER_FEATURE * len(design.source), LEAST_LINEAR_ROWS)
    rows, splits = _subsampled(sample, folds, target, size, seed) if is_staged else (sample, folds)
    at, path = held_rows(folds), RidgePath(rows, design, loss, bool(is_long.any()))
    ridge, coefs = path.validate(splits)
    coef = np.mean(coefs, axis=0)
    strength = np.bincount(design.source, (coef[:, :-1] ** 2).sum(axis=0))
    tree_columns = np.sort(np.argsort(-strength, kind="stable")[:MAX_TREE_COLUMNS])

    def held_margins(part: Array | float) -> Array:
        pairs = zip(folds, coefs, strict=True)
        return np.vstack([_margins(design, sample.X[fold.held], own * part) for fold, own in pairs])

    # Trees need dozens of rows in a level, so they start from the linear effects of the long categories.
    # Nor can they follow a trend past the training rows, so where one goes on they start from all effects.
    shared = np.r_[is_long[design.source], is_long.any()] | loss.is_unbounded
    shared = np.maximum(shared, is_staged * np.r_[np.full(len(design.source), STAGED_OFFSET), 1])
    linear, offset = held_margins(1), None
    if shared.any():
        offset = _by_blocks(partial(_margins, design, coef=coef * shared), sample.X)
        offset[at] = held_margins(shared)
    narrow = sample._replace(X=_tree_input(sample.X, tree_columns))
    if is_long.any():
        narrow = narrow._replace(
            X=np.where(is_long[tree_columns] & (narrow.X >= MAX_INDICATORS), np.nan, narrow.X)
        )
    is_category = ((n_levels > 2) & (canonical.cycle == NO_CYCLE))[tree_columns]
    trees, boosters = fit_trees(narrow, is_category, offset, loss, folds, seed)

    # With few rows to a column or a level, the held-out ones are worth a second fit.
    scarce = wide and len(sample.y) < 10 * len(n_levels)
    coef = path.refit(ridge, coef) if (scarce or is_long.any()) and rows is sample else coef
    held = Block(None, sample.y[at], sample.weight[at])
    likelihood = loss.with_noise(target.squared_error(loss.inverse_link(trees.T), held))
    usual = 0 if scarce else STAGED_TREE_SHARE if is_staged else USUAL_TREE_SHARE
    share, scale = _calibrate(linear, trees, likelihood, held, usual)
    coef, tree_weight = coef * scale * (1 - share * (1 - shared)), scale * share / len(boosters)
    blend = Blend(loss, canonical, design, coef[:, :-1], coef[:, -1], tree_columns, boosters, tree_weight)
    return blend, loss.inverse_link(scale * (share * trees + (1 - share) * linear).T)


def _without_long_tails(design: Design, X: Matrix, most: float) -> Design:
    """The design in which a long-tailed one of the standardised columns `X` stops where training did.

    Its slope rests on a few rows, and new rows would carry it far past them. It stops at `most` if that
    is nearer.
    """
    if sparse.issparse(X):
        return design
    # Rounded up, so that no row's value is stored.
    reach = np.ceil(np.fmax(np.fmax.reduce(X), -np.fmin.reduce(X)))[design.source]
    bound = np.where((reach > LONG_TAIL) & (design.level == VALUE), np.minimum(reach, most), np.inf)
    return replace(design, low=-bound, high=bound)


def _by_blocks(compute: Callable[[Matrix], Matrix], X: Matrix) -> Matrix:
    """`compute` of a large table a block at a time, so that what it makes on the way stays in cache."""
    if not grows_in_stages(X):
        return compute(X)
    result = np.empty((len(X), (first := compute(X[:1])).shape[1]), first.dtype, order="F")

    def fill(rows: slice) -> None:
        result[rows] = compute(X[rows])

    list(in_threads(fill, row_slices(X, growth=1 / 8)))
    return result


def _subsampled(
    sample: Block, folds: list[Fold], target: Target, size: int, seed: int
) -> tuple[Block, list[Fold]]:
    """About `size` of the one fold's training rows, followed by its held-out ones; and that split."""
    ((training, held),) = folds
    if size >= len(training):
        return sample, folds
    strata = target.strata(sample.y[training])
    # A row tells of its stratum in inverse proportion to the stratum's size.
    rarity = len(strata) / np.bincount(strata)[strata]
    at, weight = draw_rows(rarity, sample.weight[training], size, np.random.default_rng(seed))
    rows = sample.take(np.r_[training[at], held])._replace(weight=np.r_[weight, sample.weight[held]])
    return rows, [Fold(*np.split(np.arange(len(rows.y)), [len(at)]))]


def _margins(design: Design, X: Matrix, coef: Array) -> Array:
    return design.margins(X, coef[:, :-1]) + coef[:, -1]


def _calibrate(linear: Array, trees: Array, loss: Loss, held: Block, usual: float) -> Array:
    """The trees' share of the margin, drawn towards the `usual` one, and the margin's scale."""
    n_rows = len(held.y)

    def objective(point: Array) -> float:
        share, scale = point
        prior = (PULL + 5 / n_rows) * (share - usual) ** 2 + 20 / n_rows * (scale - 1) ** 2
        return loss.mean(scale * (share * trees + (1 - share) * linear).T, held.y, held.weight) + prior

    return minimize_lbfgs(objective, np.array([0.5, 1]), bounds=[(0, 1), (0.2, 3)], tol=1e-7).x


def _tree_input(X: Matrix, columns: Array) -> Matrix:
    return X if len(columns) == X.shape[1] else take_columns(X, columns)
