"""Audit labelled images: what does an ordinary model lose where a class is out of its usual context?"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone
from sklearn.utils import check_consistent_length

from stablelearn._audit.scoring import INTERVAL, Bootstrap, interval
from stablelearn._core.arrays import effective_size
from stablelearn._core.output import plain_data, printable, replacing, wrapped
from stablelearn._core.parameters import draw_seed
from stablelearn._core.progress import track
from stablelearn._core.types import Array, Estimator, Seed, Table, Vector
from stablelearn._tables.splits import FOLDS
from stablelearn._tables.target import as_vector, encode_classes

if TYPE_CHECKING:
    from stablelearn.vision import PretrainedFeatures, VisualWords

ORDINARY, STABLE = "ordinary", "stable"
ROBUSTNESS = {ORDINARY: 0.0, STABLE: 1.0}
AS_COLLECTED, PAIRS_ALIKE, CLASSES_ALIKE = "as collected", "every pair alike", "every class alike"
NEW_CONTEXT, NO_CONTEXT = "in a new context", "(none)"
MEANINGS = {
    AS_COLLECTED: "on held-out images with the folder's own mix",
    PAIRS_ALIKE: "if every pair of class and context that occurs were equally common",
    CLASSES_ALIKE: "if every class were equally common",
    NEW_CONTEXT: "with each context left out of training in turn, and every pair alike",
}
# Named limits: the contexts that are left out in turn, the pairs that are printed, and a line's width.
MAX_LEFT_OUT, WORST, LINE_WIDTH = 8, 8, 100


@dataclass(frozen=True, repr=False)
class ImageAudit:
    """The result of `audit_images`. It prints as text.

    Attributes
    ----------
    verdict : str
        Which model to use, and why.
    recommended : str
        "stable", which is `ContextClassifier`, or "ordinary", which is that with ``robustness=0``.
    scores : pandas.DataFrame
        By test and model: the ``accuracy`` on held-out images, and its 95% interval, ``low`` to ``high``.
    pairs : pandas.DataFrame
        By class and context: the number of ``images``, and each model's accuracy, the worst first.
    features : str
        Which features the models read.
    """

    verdict: str
    recommended: str
    scores: pd.DataFrame
    pairs: pd.DataFrame
    features: str

    def to_dict(self) -> dict[str, Any]:
        """Every figure as plain data for `json.dumps`. A table is a list of rows."""
        tables = {name: getattr(self, name).reset_index().to_dict("records") for name in ("scores", "pairs")}
        return plain_data(vars(self) | tables)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write the report, one file that needs no network. With no `path`, return it as a string."""
        from stablelearn._audit.html import TEMPLATES

        page = TEMPLATES.get_template("images.html").render(audit=self, meanings=MEANINGS)
        if path is None:
            return page
        with replacing(path) as file:
            file.write(page.encode())
        return None

    def __repr__(self) -> str:
        spans = self.scores.apply(lambda row: "{:.3f} [{:.3f}, {:.3f}]".format(*row), axis=1)
        scores = spans.unstack(sort=False).rename_axis(index=None, columns=None)
        worst = self.pairs[:WORST].rename(index=printable).reset_index()
        key = " ".join(f"{test.capitalize()}: {MEANINGS[test]}." for test in scores.index)
        parts = [
            wrapped(self.verdict, LINE_WIDTH),
            wrapped(f"Features: {self.features}.", LINE_WIDTH),
            f"Accuracy, with 95% intervals\n{scores.to_string()}",
            wrapped(key, LINE_WIDTH),
            f"Where the ordinary model does worst\n{worst.to_string(index=False, float_format='%.3f')}",
        ]
        return "\n\n".join(parts)


def audit_images(
    X: Table,
    y: Vector,
    environment: Vector = None,
    *,
    features: "PretrainedFeatures | VisualWords | None" = None,
    random_state: Seed = 0,
) -> ImageAudit:
    """Cross-validate an ordinary and a stable model of images, by class and context, and say which to use.

    Parameters
    ----------
    X : sequence of paths or arrays
        The images.
    y : array-like of shape (n_images,)
    environment : array-like of shape (n_images,), optional
        Each image's context. Without it the audit can only compare the classes.
    features : PretrainedFeatures or VisualWords, optional
        The default is ``VisualWords()``.
    random_state : int, default=0
    """
    from stablelearn.vision import ContextClassifier, VisualWords
    from stablelearn.vision._classifier import feature_table
    from stablelearn.vision._images import as_images

    images, (target, codes), seed = as_images(X), encode_classes(y), draw_seed(random_state)
    check_consistent_length(images, codes, environment)
    if few := target.labels[np.bincount(codes) < FOLDS].tolist():
        raise ValueError(f"An audit needs {FOLDS} images of each class, and {few[0]!r} has fewer.")
    rows = pd.DataFrame({"class": target.labels[codes]})
    if environment is not None:
        rows["context"] = pd.Series(as_vector(environment), dtype=object).fillna(NO_CONTEXT).map(str)
    extractor = clone(features or VisualWords())
    table = feature_table(extractor, extractor.fit_transform(images)).to_numpy()
    models = [ContextClassifier(robustness=level, random_state=seed) for level in ROBUSTNESS.values()]
    trial = _Trial(table, codes, rows["context"].to_numpy() if "context" in rows else None, models)

    pair = rows.groupby(list(rows)).ngroup().to_numpy()
    alike, fold = 1 / np.bincount(pair)[pair], np.empty(len(pair), dtype=int)
    fold[np.lexsort([np.random.default_rng(seed).random(len(pair)), pair])] = np.arange(len(pair)) % FOLDS
    is_right = trial.outcomes([fold == k for k in range(FOLDS)], "Cross-validating")
    balanced = CLASSES_ALIKE if environment is None else PAIRS_ALIKE
    tests = {AS_COLLECTED: (is_right, np.ones(len(pair))), balanced: (is_right, alike)}
    if left_out := list(trial.contexts_to_leave_out()):
        tests[NEW_CONTEXT] = trial.outcomes(left_out, "Leaving out each context"), alike * np.any(left_out, 0)

    figures = {
        (test, name): _accuracy(right, weight)
        for test, (outcomes, weight) in tests.items()
        for name, right in zip(ROBUSTNESS, outcomes, strict=True)
    }
    scores = pd.DataFrame(figures, ["accuracy", "low", "high"]).T.rename_axis(["test", "model"])
    by_pair = rows.assign(**dict(zip(ROBUSTNESS, is_right, strict=True))).groupby(list(rows))
    pairs = by_pair.size().to_frame("images").join(by_pair.mean()).sort_values(ORDINARY, kind="stable")
    bootstrap = Bootstrap.of(np.arange(len(pair)), seed)
    gains = {test: interval(np.diff(bootstrap.means(*scored)).ravel()) for test, scored in tests.items()}
    return ImageAudit(*_verdict(scores["accuracy"], gains, balanced), scores, pairs, extractor.description)


@dataclass(frozen=True)
class _Trial:
    X: Array
    y: Array
    contexts: Array | None
    models: list[Estimator]

    def outcomes(self, parts: list[Array], description: str) -> Array:
        """Whether each model gets each image right once its part is held out: (n_models, n_images)."""
        is_right = np.zeros((len(self.models), len(self.y)))
        for is_held in track(parts, description, len(parts)):
            contexts, labels = None if self.contexts is None else self.contexts[~is_held], self.y[~is_held]
            for right, model in zip(is_right, self.models, strict=True):
                fitted = clone(model).fit(self.X[~is_held], pd.Categorical(labels), environment=contexts)
                right[is_held] = fitted.predict(self.X[is_held]) == self.y[is_held]
        return is_right

    def contexts_to_leave_out(self) -> Iterator[Array]:
        """The largest contexts without which every class can still be learned."""
        if self.contexts is not None:
            for name in pd.Series(self.contexts).value_counts().index[:MAX_LEFT_OUT]:
                is_held = self.contexts == name
                if np.bincount(self.y, ~is_held).min() >= FOLDS:
                    yield is_held


def _accuracy(is_right: Array, weight: Array) -> list[float]:
    """With Jeffreys' interval, since a bootstrap of a few images that are all right would show no doubt."""
    accuracy, size = float(np.average(is_right, weights=weight)), effective_size(weight)
    low, high = stats.beta.ppf(INTERVAL, size * accuracy + 0.5, size * (1 - accuracy) + 0.5)
    return [accuracy, min(low, accuracy), max(high, accuracy)]


def _verdict(accuracy: pd.Series, gains: dict[str, Array], balanced: str) -> tuple[str, str]:
    """`gains` has the interval of the stable model's lead in each test."""
    wins, losses = (
        [test for test, (low, high) in gains.items() if (low > 0 if is_win else high < 0)]
        for is_win in (True, False)
    )
    if losses and not wins:
        choice = ORDINARY
        advice = "Use the ordinary model, with robustness 0. The stable one shows a cost here, and no gain."
    elif wins:
        choice, advice = STABLE, "Use the stable model, which is the default."
    else:
        choice, advice = STABLE, "Use either model. These images show no clear difference between them."
    sentences = [
        f"{test.capitalize()}, the stable model gets {accuracy[test, STABLE]:.1%} right and the ordinary one "
        f"{accuracy[test, ORDINARY]:.1%}."
        for test in gains
    ]
    if balanced == CLASSES_ALIKE:
        sentences.append("Without contexts, the audit cannot test a class out of its usual one.")
    return " ".join([advice, *sentences]), choice
