"""Say in plain words which model to use, and why. A sentence appears only where the scores bear it out."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from stablelearn._audit.candidates import COMMANDS, ORDINARY_STABLE, adapts, is_ordinary
from stablelearn._audit.choice import MIN_GROUPS, Choice
from stablelearn._audit.evidence import BASE_RATE, worthwhile
from stablelearn._batches.evidence import MIN_ROWS
from stablelearn._core.output import listing


def judge(
    score_name: str, what_if: Choice, real: Choice | None, fragile: Sequence[Hashable], breaking: pd.Series
) -> tuple[str, str]:
    """The model to use, and the verdict. Real evidence decides where there is any.

    `breaking` has each shifted column's probability of breaking, in order of expected harm.
    """
    choice = real or what_if
    chosen, today = choice.best(), choice.scores["unshifted"]
    if choice.evidence.n_groups < MIN_GROUPS:
        return chosen, (
            f"Use {_called(chosen, choice)}, for want of evidence: it takes {MIN_GROUPS} held-out rows or "
            f"groups to compare models. Its {score_name} is {today[chosen]:.3f}, and the base rate's is "
            f"{today[BASE_RATE]:.3f}."
        )
    if not choice.evidence.is_surely_lower("unshifted", today.drop(BASE_RATE).idxmin(), BASE_RATE):
        return chosen, (
            f"Use {_called(chosen, choice)} if you need one, but expect little. Its {score_name} is "
            f"{today[chosen]:.3f}, and no model clearly beats the base rate's {today[BASE_RATE]:.3f}."
        )
    at_worst = "in the worst held-out environment" if real else "under the worst plausible shift"
    sentences = [f"Use {_called(chosen, choice)}.", *_merits(chosen, choice, score_name, at_worst)]
    sentences += _alternatives(chosen, choice)
    if real and _is_a_safeguard(safer := what_if.best(), chosen, what_if, real):
        sentences.append(
            f"If you expect a shift that these environments lack, use {_called(safer, what_if)}."
        )
    if fragile:
        verb = "is fragile: it may lose its" if len(fragile) == 1 else "are fragile: they may lose their"
        sentences.append(f"{listing(fragile, 3)} {verb} link with the label.")
    elif breaking.any() and not real and _protects(chosen, choice.ordinary, choice):
        sentences.append(
            f"This guards mostly against {listing(breaking.index[:1])} losing its link with the label, which "
            f"the roles cannot rule out ({breaking.iloc[0]:.0%}). If it is a cause, name it as stable."
        )
    return chosen, " ".join(sentences)


def _called(model: str, choice: Choice) -> str:
    if is_ordinary(choice.candidates[model]):
        return f"the ordinary model ({model})"
    first, _, rest = model.partition(" ")
    return f"the stable model {rest}".strip() if first == "stable" else f"the {model} model"


def _merits(chosen: str, choice: Choice, score_name: str, at_worst: str) -> Iterator[str]:
    today, worst, ordinary = choice.scores["unshifted"], choice.scores["worst"], choice.ordinary
    scores = f"Its {score_name} is {today[chosen]:.3f} today and {worst[chosen]:.3f} {at_worst}"
    other = "the best ordinary model" if is_ordinary(choice.candidates[ordinary]) else ordinary
    if is_hedge := chosen != ordinary and not is_ordinary(choice.candidates[chosen]):
        scores += f", against {today[ordinary]:.3f} and {worst[ordinary]:.3f} for {other}"
    yield f"{scores}."
    if choice.loses_to_base_rate(chosen):
        base_rate = choice.scores.loc[chosen, "base_rate_at_worst"]
        nor = " No model here is safe." if all(map(choice.loses_to_base_rate, choice.candidates)) else ""
        yield (
            f"It is not safe in that case, where always predicting the base rate scores {base_rate:.3f}, so "
            f"this advice is for today.{nor}"
        )
    elif is_hedge and not _protects(chosen, ordinary, choice):
        regret = choice.scores["regret"]
        if regret[ordinary] - regret[chosen] >= worthwhile(choice.scores):
            yield (
                f"Its regret, the most that it falls behind the best model under one shift, is "
                f"{regret[chosen]:.3f} against {regret[ordinary]:.3f}."
            )
        elif chosen == choice.favourite:
            yield "These rows do not show that another model is better, so the advice stays with it."


def _alternatives(chosen: str, choice: Choice) -> Iterator[str]:
    today, worst = choice.scores["unshifted"], choice.scores["worst"]
    fixed = {name: estimator for name, estimator in choice.candidates.items() if not adapts(estimator)}
    if adapts(choice.candidates[chosen]) and fixed:
        fallback = replace(choice, candidates=fixed).best()
        # If no fixed model is safe at worst, the rule picks an ordinary one. The hedge still helps.
        hedged = choice.reference
        named = [fallback, hedged] if hedged in fixed and _protects(hedged, fallback, choice) else [fallback]
        options = [f"{_called(name, choice)}, at {today[name]:.3f} and {worst[name]:.3f}" for name in named]
        yield (
            f"Adapting needs new rows in batches of {MIN_ROWS} or more; for single rows, use "
            f"{', or to lose less at worst '.join(options)}."
        )
    safest = worst[list(choice.candidates)].idxmin()
    is_outdone = any(_protects(model, chosen, choice) for model in choice.candidates)
    if _protects(safest, chosen, choice) and not choice.loses_to_base_rate(safest):
        reason = _drawback(safest, chosen, choice)
        yield f"At worst {_called(safest, choice)} does better ({worst[safest]:.3f}), but {reason}."
    elif not is_outdone and is_ordinary(choice.candidates[chosen]) and len(fixed) > 1:
        yield "No other model does clearly better at worst."


def _drawback(model: str, chosen: str, choice: Choice) -> str:
    """Why a model that is safer at worst was not chosen."""
    excess = choice.scores.loc[model] - choice.scores.loc[chosen]
    if choice.is_too_dear(model):
        price = choice.auc_price(model)
        return f"may give up {price:.3f} of AUC today, so use it only if you expect such a shift"
    if excess["unshifted"] >= worthwhile(choice.scores) / 2:
        return f"costs {excess['unshifted']:.3f} today"
    return (
        "falls further behind under other shifts" if excess["regret"] > 0 else "by too little to be sure of"
    )


def _protects(model: str, other: str, choice: Choice) -> bool:
    saving = choice.scores.loc[other, "worst"] - choice.scores.loc[model, "worst"]
    return saving >= worthwhile(choice.scores) and choice.evidence.is_surely_lower("worst", model, other)


def _is_a_safeguard(model: str, chosen: str, what_if: Choice, real: Choice) -> bool:
    """Whether a model protects against the simulated shifts, and did no harm in the real ones."""
    is_safe = _protects(model, chosen, what_if) and not what_if.loses_to_base_rate(model)
    return is_safe and not _protects(chosen, model, real)


def command(chosen: str, scores: pd.DataFrame, options: Sequence[str]) -> str:
    """How to get one of the default models from the command line."""
    same = f" Give fit the same {listing(options, quoted=False)}." if options else ""
    if chosen in COMMANDS:
        return f"On the command line, run {COMMANDS[chosen]}.{same if chosen.startswith('stable') else ''}"
    return (
        f"The command line has no such model. Its own ordinary one, from {COMMANDS[ORDINARY_STABLE]}, scores "
        f"{scores.loc[ORDINARY_STABLE, 'unshifted']:.3f} today.{same}"
    )
