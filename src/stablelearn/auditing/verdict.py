"""Choose a model from the evidence, and say why in plain words."""

from collections.abc import Sequence
from typing import Any

from stablelearn.auditing.notes import listed
from stablelearn.auditing.scoring import WORTHWHILE, Evidence

# Where a shift ruins every model, the least confident one wins by a little. That is no protection.
MIN_SHARE_OF_HARM = 0.1


def choose(evidence: Evidence, ordinary: Sequence[str]) -> tuple[str, str, str | None]:
    """The model to use, the ordinary model that is best at worst, and the best of the others if there is one.

    Among models of which none is ordinary, the one that is best today stands in.
    """
    today, worst = evidence.scores["unshifted"], evidence.scores["worst"]
    usual = worst[list(ordinary)].idxmin() if ordinary else today.idxmin()
    others = worst.drop(list(ordinary) or [usual])
    if others.empty:
        return usual, usual, None
    rival = others.idxmin()
    needed = max(WORTHWHILE, MIN_SHARE_OF_HARM * (worst[usual] - today[usual]))
    is_better = worst[usual] - worst[rival] >= needed and evidence.surely_safer(rival, usual)
    return rival if is_better else usual, usual, rival


def judge(
    what_if: Evidence, real: Evidence | None, ordinary: Sequence[str], fragile: Sequence[Any]
) -> tuple[str, str]:
    """The model to use, and up to three sentences on it. Real evidence decides where there is any."""
    evidence = real or what_if
    chosen, usual, rival = choose(evidence, ordinary)
    at_worst = "in the worst held-out environment" if real else "under the worst simulated shift"
    today, worst = evidence.scores["unshifted"], evidence.scores["worst"]

    def trade(model: str) -> str:
        return f"{_gain(today[usual] - today[model])} today and {_gain(worst[usual] - worst[model])}"

    if chosen != usual:
        sentences = [
            f"Use the {chosen} model.",
            f"Against {usual}, it {trade(chosen)} {at_worst}, "
            f"where its Brier score is {worst[chosen]:.3f} instead of {worst[usual]:.3f}.",
        ]
    else:
        name = f"ordinary model, {usual}" if ordinary else f"{usual} model"
        scores = f"{today[usual]:.3f} today and {worst[usual]:.3f} {at_worst}"
        sentences = [f"Use the {name}: its Brier score is {scores}."]
        if rival is not None:
            sentences.append(
                f"The best alternative, {rival}, {trade(rival)} at worst, which is no clear gain."
            )

    safer, simulated_usual, _ = choose(what_if, ordinary)
    if chosen == usual and safer != simulated_usual:
        where = f" in {listed(fragile[:1])}" if fragile else ""
        sentences.append(f"If you expect a shift{where} that these environments lack, use the {safer} model.")
    elif fragile:
        subject = "column is" if len(fragile) == 1 else "columns are"
        sentences.append(f"The most fragile {subject} {listed(fragile[:3])}.")
    return chosen, " ".join(sentences)


def _gain(amount: float) -> str:
    if abs(amount) < 0.0005:
        return "scores the same"
    return f"{'saves' if amount > 0 else 'costs'} {abs(amount):.3f}"
