"""Act on the explanation of a batch."""

from dataclasses import dataclass, replace

import numpy as np

from stablelearn._batches import findings as status
from stablelearn._batches.correction import (
    DOUBT_LEVELS,
    Correction,
    Regressions,
    intercept_for,
    prior_correction,
)
from stablelearn._batches.evidence import LEAST_RELEVANCE
from stablelearn._batches.explanation import Explanation
from stablelearn._batches.findings import Finding, Repair
from stablelearn._batches.redraw import NEGLIGIBLE
from stablelearn._batches.relearning import MAX_CLASSES, MAX_RELEARNED, relearned
from stablelearn._core.output import listing, percent
from stablelearn._core.types import Array, Matrix

# A new link that moves the margins by less than this deviation is no link.
LEAST_LINK = 0.1
# A moved population also makes predictions vary more, so they are credited with this share of that at most.
LEAST_NOISE_SHARE = 0.5
MAX_SENTENCES = 20


@dataclass(frozen=True)
class Adaptation:
    """How a model predicts after `adapt`.

    Attributes
    ----------
    summary : str
        What was found and done, in a few sentences.
    actions : dict
        By column name, a sentence on each column that is no longer read as it stands.
    rate : ndarray of shape (n_classes,) or None
        The classes' estimated shares in the batch, if they are followed. For a quantity it has one entry:
        the mean, in standard deviations from training's.
    ignored : ndarray of int
        The positions of the input columns that are no longer needed.
    repairs : tuple
        What is undone in each new row, before the model sees it.
    robustness : float or None
        The robustness to predict at; None leaves it to the model. It holds while the model's own is still
        `requested`, or whatever that is if `requested` is None.
    correction : Correction or None
        Predicts without the ignored columns, and follows `rate`. Without one, they are averaged over draws.
    update : Correction or None
        What new labels taught. It is applied last.
    """

    summary: str
    actions: dict
    rate: Array | None
    ignored: Array
    repairs: tuple[Repair, ...]
    robustness: float | None
    requested: float | None
    correction: Correction | None
    update: Correction | None = None


def adaptation(found: Explanation) -> Adaptation:
    model, columns = found.model, found.model.reference.columns
    dropped, learnable, unread = found.dropped, found.relinked & found.usable, np.zeros_like(found.usable)
    robustness = 0.0
    if hedging := model.hedging:
        robustness = _robustness(found)
        unread = hedging.untrusted[columns] & (robustness == 1)
    learnable &= ~model.distrusted[columns]
    loss, n_predicted = model.target.loss, model.target.n_predicted
    learnable &= n_predicted <= MAX_CLASSES and n_predicted == len(model.reference.base_rate)
    learnable[np.argsort(-model.reference.relevance * learnable, kind="stable")[MAX_RELEARNED:]] = False

    def predict(encoded: Matrix) -> Array:
        return model.predict(encoded, robustness)

    rows = model.tamed(found.restored)
    correction, strengths = None, np.zeros(len(model.schema.names))
    is_broken = dropped.any() or found.breaking.any()
    if is_broken or found.means.rate is not None or found.selection:
        read = learnable.copy()
        if found.selection:
            read[found.selection.position] = True
        averaged_out = dropped | (unread & is_broken)
        old = Regressions(model.reference, averaged_out, read, found.usable, found.breaking * ~unread)
        correction = old.filling(dropped & ~unread, loss, n_predicted)
        Z = correction.features(rows)
        if correction.filled.size or found.breaking.any():
            correction = old.calibrated(correction, predict, rows, Z)
        if found.selection:
            correction = correction.plus(found.selection.margins, Z, columns[found.selection.position])
        if learnable.any() or found.means.rate is not None or loss.is_unbounded:
            margins = correction.margins(predict, rows, Z)
            # A linear model bounds the error. A better one shows by how much more its predictions vary.
            linear = model.reference.unexplained(~old.dropped)
            noise = np.clip(1 - margins.var(), LEAST_NOISE_SHARE * linear, linear)
            correction = replace(correction, loss=loss.with_noise(noise))
            if found.means.rate is not None:
                expected = prior_correction(loss, model.reference.base_rate, found.means.rate)
                intercept = correction.intercept + intercept_for(loss, margins, found.means.rate, expected)
                correction = replace(correction, intercept=intercept)
            elif found.links and learnable.any():
                correction = relearned(correction, old, rows, Z, margins, found.links)
                ranges = np.ptp(np.pad(correction.new_coef, [(0, 0), (0, 1)]), axis=1)
                spreads = (Z @ correction.residual_coef).std(axis=0) * ranges
                np.add.at(strengths, correction.relearned, spreads)

    actions = _actions(found, strengths[columns] > LEAST_LINK)
    return Adaptation(
        summary=_summary(found, list(actions.values()), robustness),
        actions={model.schema.names[j]: sentence for j, sentence in actions.items()},
        rate=found.means.rate,
        ignored=np.union1d(columns[dropped], np.flatnonzero(found.lacking)),
        repairs=tuple(found.repairs),
        robustness=robustness,
        requested=hedging.robustness if hedging else None,
        correction=correction,
    )


def _robustness(found: Explanation) -> float:
    """0 to use every column, 1 for the trusted learner, or the model's own to go on hedging."""
    hedging, reference, dropped = found.model.hedging, found.model.reference, found.dropped
    assert hedging
    importances = hedging.importances[reference.columns]
    untrusted = importances * hedging.untrusted[reference.columns]
    # An intact suspect may matter little beside the broken ones, and much without them.
    is_left = hedging.untrusted[reference.columns] & ~dropped & reference.roles.is_suspect
    is_lost = untrusted @ ~dropped < NEGLIGIBLE * untrusted.sum()
    if hedging.robustness == 1 or (is_lost and reference.relevance[is_left].max(initial=0) < LEAST_RELEVANCE):
        return 1.0
    return hedging.robustness if hedging.unstable.any() or found.is_unverified else 0.0


def remedy(finding: Finding, is_relearned: bool = False) -> str | None:
    """What `adapt` does about a finding, to end its sentence with."""
    if finding.status in (status.LINK_LOST, status.LINK_REVERSED, status.DISPLACED):
        return _of_link(finding.is_sure, is_relearned)
    if finding.status == status.SELECTED:
        return "predictions allow for that"
    if finding.is_dropped:
        return "it is left out"
    if not (finding.repair and finding.is_sure):
        return None
    return "those cells count as gaps" if finding.repair.codes else "that is undone"


def _of_link(is_sure: bool, is_relearned: bool) -> str:
    if not is_sure:
        return "it counts for less"
    return "its link is learned anew" if is_relearned else "it is left out"


def _actions(found: Explanation, is_relearned: Array) -> dict[int, str]:
    """By input column, what was found and what is done about it."""
    model = found.model
    actions: dict[int, str] = {}
    for finding in found.findings:
        if done := remedy(finding, is_relearned[finding.position]):
            column, sentence = int(model.reference.columns[finding.position]), finding.sentence
            actions[column] = f"{actions.get(column, '')} {capital(sentence)}, so {done}.".lstrip()
    for j in np.argsort(-found.breaking, kind="stable")[: np.sum(found.breaking > DOUBT_LEVELS[0])].tolist():
        chance, done = percent(found.breaking[j]), _of_link(found.relinked[j], is_relearned[j])
        sentence = f"{model.name(j)} may have lost its link with the label ({chance}), so {done}."
        actions.setdefault(int(model.reference.columns[j]), capital(sentence))
    for column in np.flatnonzero(found.lacking).tolist():
        name = listing([model.schema.names[column]])
        actions.setdefault(column, f"The batch has no values of {name}, so it is left out.")
    return actions


def _summary(found: Explanation, actions: list[str], robustness: float) -> str:
    sentences = actions[:MAX_SENTENCES]
    if len(actions) > MAX_SENTENCES:
        sentences.append(f"So it goes with {len(actions) - MAX_SENTENCES:,} more columns.")
    left_alone = [finding for finding in found.findings if not (finding.is_sure or remedy(finding))]
    sentences += [f"{capital(finding.sentence)}; nothing is done." for finding in left_alone[:3]]
    if overview := found.overview():
        sentences.append(
            overview + (", and predictions follow that." if found.means.rate is not None else ".")
        )
    if 0 < robustness < 1 and found.model.reference.roles.is_suspect.any():
        sentences.append("The hedge against the suspect columns stays.")
    elif robustness == 1 and not actions:
        sentences.append("Only the trusted columns are used, as robustness=1 asks.")
    elif not actions:
        sentences.append("No column plainly broke, so the model uses them all.")
    return " ".join(sentences)


def capital(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]
