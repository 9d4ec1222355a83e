"""What a batch of images holds: which classes in which contexts, and how many unfamiliar ones.

The share of each pair of class and context is estimated by EM from the model's probabilities (Saerens,
Latinne and Decaestecker 2002), and predictions follow it by Bayes' rule.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import stats

from stablelearn._core.output import listing
from stablelearn._core.types import Array
from stablelearn.vision._reference import ImageReference

# The chance that a batch like the training images is said to differ, in each of the tests below.
FALSE_ALARMS = 0.01
# Probabilities under a shift are never exact, so no class is ruled out: this share of the model's own mix is
# added to the batch's before predictions follow it.
KEPT_MIX = 0.1
# Smaller changes are within the estimate's bias, however many images there are.
LEAST_MOVE = 0.05
# A named limit: known classes in contexts that were rare for them can make a large minority unfamiliar.
MATTERS = 0.5
EM_STEPS, NAMED = 100, 3

INTACT, MOVED, UNFAMILIAR = "intact", "moved", "unfamiliar"
HEADINGS = {
    "kind": "a class, a context, or the images that are unlike those of training",
    "status": "whether its share has changed",
    "training": "its share of the training images",
    "batch": "its estimated share of these images",
    "matters": f"whether over {MATTERS:.0%} of the images are unfamiliar, too many to trust the model",
    "finding": "the same in a sentence",
}


@dataclass(frozen=True)
class ImageAdaptation:
    """How an image model predicts after `adapt`.

    Attributes
    ----------
    summary : str
        What was found and done, in a few sentences.
    shares : ndarray of shape (n_classes, n_contexts) or None
        The share of each pair of class and context that predictions follow, if they follow any.
    """

    summary: str
    shares: Array | None


class Evidence(NamedTuple):
    """Image i's likelihood of class k in context c is `of_class[i, k] * of_context[i, c] / assumed[k, c]`."""

    of_class: Array
    of_context: Array
    assumed: Array

    def class_probabilities(self, shares: Array) -> Array:
        odds = self.of_class * (self.of_context @ (shares / self.assumed).T)
        return odds / odds.sum(axis=1, keepdims=True)

    def likelihoods(self, shares: Array) -> Array:
        return np.einsum("ic,ic->i", self.of_class @ (shares / self.assumed), self.of_context)

    def estimate(self, start: Array, vary_classes: bool = True) -> Array:
        """The likeliest shares of the pairs; or of the contexts alone, with the classes as in `start`."""
        shares = start
        for _ in range(EM_STEPS):
            sums = self.of_class.T @ (self.of_context / self.likelihoods(shares)[:, None])
            shares = shares / self.assumed * sums / len(self.of_class)
            if not vary_classes:
                shares = self.assumed * shares.sum(axis=0)
        return shares


def evidence_of(reference: ImageReference, X: Array, probabilities: Array) -> Evidence:
    return Evidence(
        probabilities.clip(1e-9), reference.context_probabilities(X).clip(1e-9), reference.assumed
    )


@dataclass(frozen=True)
class Batch:
    """`shares` has the shape (n_classes, n_contexts). `unfamiliar` lists images, the least familiar first."""

    reference: ImageReference
    classes: Array
    evidence: Evidence
    shares: Array
    unfamiliar: Array

    @classmethod
    def of(cls, reference: ImageReference, classes: Array, X: Array, probabilities: Array) -> Self:
        evidence, unfamiliar = evidence_of(reference, X, probabilities), np.zeros(0, dtype=int)
        if (familiarity := reference.familiarity) is not None:
            distances = familiarity.distances(X)
            unfamiliar = np.argsort(-distances, kind="stable")[: (distances > familiarity.limit).sum()]
        shares = evidence.estimate(evidence.assumed / evidence.assumed.shape[1])
        return cls(reference, classes, evidence, shares, unfamiliar)

    @property
    def n_images(self) -> int:
        return len(self.evidence.of_class)

    @property
    def has_unfamiliar(self) -> bool:
        """Whether more images are unfamiliar than chance allows, by Fisher's exact test."""
        if (known := self.reference.familiarity) is None:
            return False
        n_beyond = len(self.unfamiliar)
        counts = [[n_beyond, self.n_images - n_beyond], [known.n_beyond, known.n_held - known.n_beyond]]
        return bool(stats.fisher_exact(counts, alternative="greater").pvalue < FALSE_ALARMS)

    @property
    def is_foreign(self) -> bool:
        return len(self.unfamiliar) > MATTERS * self.n_images and self.has_unfamiliar

    def adaptation(self) -> ImageAdaptation:
        """Follow the batch's shares if a likelihood-ratio test prefers them to those that are assumed."""
        evidence = self.evidence
        unadapted = evidence.estimate(evidence.assumed / evidence.assumed.shape[1], vary_classes=False)
        gain = np.log(evidence.likelihoods(self.shares) / evidence.likelihoods(unadapted)).sum()
        is_plain = stats.chi2.sf(2 * gain, self.shares.size - self.shares.shape[1]) < FALSE_ALARMS
        mix = "mix of classes" + " in each context" * bool(len(self.reference.contexts))
        if self.is_foreign:
            return ImageAdaptation(
                f"{self._unfamiliar_share()} Their {mix} cannot be told, so nothing is done.", None
            )
        if not is_plain:
            return ImageAdaptation(f"The images show no plain change in the {mix}, so nothing is done.", None)
        summary = f"Predictions follow these images' {mix}. {self._commonest()}"
        return ImageAdaptation(summary, self.shares + KEPT_MIX * unadapted)

    def table(self) -> pd.DataFrame:
        pairs, contexts = self.reference.pairs / self.reference.pairs.sum(), self.reference.contexts
        parts = [self._moves("class", self.classes, pairs.sum(axis=1), self.shares.sum(axis=1))]
        if len(contexts):
            parts.append(self._moves("context", contexts, pairs.sum(axis=0), self.shares.sum(axis=0)))
        if (known := self.reference.familiarity) is not None:
            status = UNFAMILIAR if self.has_unfamiliar else INTACT
            shares = known.n_beyond / known.n_held, len(self.unfamiliar) / self.n_images
            row = "images", status, *shares, self.is_foreign, self._unfamiliar_share()
            parts.insert(0, pd.DataFrame([row], ["unfamiliar images"], list(HEADINGS)))
        table = pd.concat(parts)
        table = table.iloc[np.lexsort([table["status"] == INTACT, ~table["matters"]])]
        attrs = {"summary": self._summary(table), "headings": HEADINGS}
        table.attrs = attrs | {"unfamiliar": self.unfamiliar.tolist()}
        return table

    def _have_moved(self, before: Array, after: Array) -> Array:
        """By a test of two proportions on the arcsine scale, with Bonferroni's correction."""
        error = np.sqrt(1 / self.n_images + 1 / self.reference.pairs.sum()) / 2
        z = np.abs(np.arcsin(np.sqrt(after.clip(0, 1))) - np.arcsin(np.sqrt(before.clip(0, 1)))) / error
        is_large = np.abs(after - before) > min(LEAST_MOVE, 0.5 / before.size)
        return (z > stats.norm.isf(FALSE_ALARMS / 2 / before.size)) & is_large

    def _moves(self, kind: str, names: Array, before: Array, after: Array) -> pd.DataFrame:
        findings = [
            f"About {new:.0%} of the images are of this {kind}, against {old:.0%} in training."
            for old, new in zip(before, after, strict=True)
        ]
        status = np.where(self._have_moved(before, after), MOVED, INTACT)
        cells = kind, status, before, after, False, findings
        return pd.DataFrame(dict(zip(HEADINGS, cells, strict=True)), names)

    def _summary(self, table: pd.DataFrame) -> str:
        if self.is_foreign:
            return f"{self._unfamiliar_share()} Neither the predictions nor these shares can be trusted."
        sentences = [self._unfamiliar_share()] if self.has_unfamiliar else []
        for kind, plural in (("class", "classes"), ("context", "contexts")):
            if ((table["kind"] == kind) & (table["status"] == MOVED)).any():
                sentences.append(f"The mix of {plural} has changed.")
        pairs = self.reference.pairs / self.reference.pairs.sum()
        risen = np.where(self._have_moved(pairs, self.shares), self.shares - pairs, 0)
        if len(self.reference.contexts) and (risen > 0).any():
            sentences.append(f"Commoner than in training: {self._names(risen)}.")
        if self.reference.familiarity is None:
            sentences.append("The model saw too few images to tell whether these are of the same kind.")
            return " ".join(sentences)
        return " ".join([*sentences, "Nothing that matters has broken."])

    def _unfamiliar_share(self) -> str:
        return f"{len(self.unfamiliar) / self.n_images:.0%} of the images are unlike those of training."

    def _commonest(self) -> str:
        return f"The commonest: {self._names(self.shares * (self.shares >= 0.005))}."

    def _names(self, ranking: Array) -> str:
        """The pairs that rank highest, with their shares of the batch."""
        order = np.argsort(-ranking, axis=None, kind="stable")[: min(NAMED, max((ranking > 0).sum(), 1))]
        contexts = [f" in {name}" for name in self.reference.contexts] or [""]
        pairs = zip(*np.unravel_index(order, ranking.shape), strict=True)
        return listing(
            (f"{self.classes[k]}{contexts[c]} ({self.shares[k, c]:.0%})" for k, c in pairs), quoted=False
        )
