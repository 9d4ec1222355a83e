"""Choose a model from the evidence, and say why in plain words."""

from collections.abc import Sequence
from typing import Any

from stablelearn.auditing.notes import listed
from stablelearn.auditing.scoring import WORTHWHILE, Evidence


def choose(evidence: Evidence, ordinary: Sequence[str]) -> tuple[str, str, str | None]:
    """The model to use, the best ordinary model, and the best of the others if there is one."""
    risk = evidence.scores["unshifted"] + evidence.scores["worst"]
    usual = risk[list(ordinary)].idxmin() if ordinary else evidence.scores["unshifted"].idxmin()
    others = risk.drop(list(ordinary) or [usual])
    if others.empty:
        return usual, usual, None
    rival = others.idxmin()
    saving, surely, _ = evidence.difference("worst", usual, rival)
    is_better = surely > 0 and saving >= WORTHWHILE and risk[rival] < risk[usual]
    return rival if is_better else usual, usual, rival


def judge(
    what_if: Evidence, real: Evidence | None, ordinary: Sequence[str], fragile: Sequence[Any]
) -> tuple[str, str]:
    """The model to use, and three sentences on it. Real evidence decides where there is any."""
    evidence = real or what_if
    chosen, usual, rival = choose(evidence, ordinary)
    at_worst = "in the worst held-out environment" if real else "under the worst simulated shift"
    today, worst = evidence.scores["unshifted"], evidence.scores["worst"]

    def trade(model: str) -> str:
        cost, saving = today[model] - today[usual], worst[usual] - worst[model]
        return f"{_gain(-cost)} today and {_gain(saving)} {at_worst}"

    if chosen != usual:
        sentences = [
            f"Use the {chosen} model.",
            f"Against {usual}, it {trade(chosen)} (Brier score {worst[chosen]:.3f} instead of {worst[usual]:.3f}).",
        ]
    else:
        name = f"ordinary model, {usual}" if ordinary else f"{usual} model"
        sentences = [
            f"Use the {name}: its Brier score is {today[usual]:.3f} today and {worst[usual]:.3f} {at_worst}."
        ]
        if rival is not None:
            sentences.append(f"The best alternative, {rival}, {trade(rival)}, which is no clear gain.")

    feared = choose(what_if, ordinary)[0]
    if (
        real
        and chosen == usual
        and feared in what_if.scores.index.difference(ordinary).drop(usual, errors="ignore")
    ):
        column = f" in {listed(fragile[:1])}" if fragile else ""
        sentences.append(
            f"If you expect a shift{column} that these environments lack, use the {feared} model."
        )
    elif fragile:
        sentences.append(
            f"The most fragile {'column is' if len(fragile) == 1 else 'columns are'} {listed(fragile[:3])}."
        )
    return chosen, " ".join(sentences)


def _gain(amount: float) -> str:
    if abs(amount) < 0.0005:
        return "scores the same"
    return f"{'saves' if amount > 0 else 'costs'} {abs(amount):.3f}"
