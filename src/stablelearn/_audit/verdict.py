"""Choose a model from the evidence, and say why in plain words."""

from collections.abc import Sequence
from typing import Any

from stablelearn._audit.scoring import WORTHWHILE, Evidence
from stablelearn._core.output import listing

# Where a shift ruins every model, the least confident one wins by a little. That is no protection.
MIN_SHARE_OF_HARM = 0.1
# The worst case is an extreme and rough figure, so between near ties today's score decides.
NEAR_TIE = 1.15


def choose(evidence: Evidence, ordinary: Sequence[str]) -> tuple[str, str]:
    """The model to use, and the one that it has to beat: the ordinary model that is best at worst.

    If no model is ordinary, the first stands in.
    """
    today, worst = evidence.scores["unshifted"], evidence.scores["worst"]
    ordinary = ordinary or list(worst.index[:1])
    usual = worst[list(ordinary)].idxmin()
    needed = max(WORTHWHILE, MIN_SHARE_OF_HARM * (worst[usual] - today[usual]))
    safer = [
        model
        for model in worst.index.drop(ordinary)
        if worst[usual] - worst[model] >= needed and evidence.surely_safer(model, usual)
    ]
    eligible = worst[safer or list(ordinary)]
    return today[eligible.index[eligible <= NEAR_TIE * eligible.min()]].idxmin(), usual


def judge(
    what_if: Evidence, real: Evidence | None, ordinary: Sequence[str], fragile: Sequence[Any]
) -> tuple[str, str]:
    """The model to use, and up to three sentences on it. Real evidence decides where there is any."""
    evidence, kind = real or what_if, "ordinary" if ordinary else "first"
    ordinary = ordinary or list(evidence.scores.index[:1])
    chosen, usual = choose(evidence, ordinary)
    at_worst = "in the worst held-out environment" if real else "under the worst simulated shift"
    today, worst = evidence.scores["unshifted"], evidence.scores["worst"]

    # The price is taken against the ordinary model that is best today, which may not be the best at worst.
    favourite = today[list(ordinary)].idxmin()
    if chosen not in ordinary:
        against = "" if favourite == usual else f" against {usual}"
        sentences = [
            f"Use the {chosen} model.",
            f"It {_gain(today[favourite] - today[chosen])} today against {favourite}, and "
            f"{_gain(worst[usual] - worst[chosen])}{against} {at_worst}, "
            f"where its Brier score is {worst[chosen]:.3f} instead of {worst[usual]:.3f}.",
        ]
    else:
        beside = "" if favourite == chosen else f" ({favourite}: {today[favourite]:.3f})"
        scores = f"{today[chosen]:.3f} today{beside} and {worst[chosen]:.3f} {at_worst}"
        sentences = [f"Use the {kind} model, {chosen}: its Brier score is {scores}."]
        if len(others := worst.drop(ordinary)):
            rival = others.idxmin()
            sentences.append(
                f"The best alternative, {rival}, {_gain(today[chosen] - today[rival])} today and "
                f"{_gain(worst[chosen] - worst[rival])} at worst, which is no clear protection."
            )

    safer = choose(what_if, ordinary)[0]
    if chosen in ordinary and safer not in ordinary:
        where = f" in {listing(fragile[:1])}" if fragile else ""
        sentences.append(f"If you expect a shift{where} that these environments lack, use the {safer} model.")
    elif fragile:
        subject = "column is" if len(fragile) == 1 else "columns are"
        sentences.append(f"The most fragile {subject} {listing(fragile[:3])}.")
    return chosen, " ".join(sentences)


def _gain(amount: float) -> str:
    if abs(amount) < 0.0005:
        return "scores the same"
    return f"{'saves' if amount > 0 else 'costs'} {abs(amount):.3f}"
