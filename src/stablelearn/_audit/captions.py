"""What each figure of the report shows of this table. Each sentence is computed from its numbers."""

from stablelearn._audit.evidence import BASE_RATE, worthwhile
from stablelearn._audit.tables import AuditTables
from stablelearn._core.output import listing
from stablelearn.plots import BALANCED

# A change in score that three decimals do not show.
UNSEEN = 0.0005


def fragility(audit: AuditTables) -> str:
    harm, ordinary = audit.fragility[audit.ordinary], f"the ordinary model ({audit.ordinary})"
    at = harm.argmax()
    column, own = harm.index[at], audit.fragility[audit.recommended].iloc[at]
    if harm.max() < worthwhile(audit.scores):
        return f"No column's cut costs {ordinary} more than {max(harm.max(), 0):.3f}."
    beside = "" if audit.recommended == audit.ordinary else f" For the recommended model it {_price(own)}."
    return (
        f"Cutting {listing([column])} loose costs {ordinary} most: {harm.max():.3f}.{beside} The chance "
        f"that its link is one that can break is {audit.roles['breaking'][column]:.0%}."
    )


def bias_curve(audit: AuditTables) -> str:
    assert audit.bias_curve is not None
    column, curve = audit.bias_column, audit.bias_curve
    models = dict.fromkeys([audit.ordinary, audit.recommended, BASE_RATE])
    scores = listing([f"{curve.loc[0.5, model]:.3f} ({model})" for model in models], quoted=False)
    return (
        f"Split in two halves, {listing([column])} agrees with the label at a rate of "
        f"{audit.training_rate:.2f} in the training rows. The chance that this link follows from the label, "
        f"or from how the rows were collected, is {audit.roles['effect'][column]:.0%}. If it does, new rows "
        f"may have any rate. At 0.5, which is no link, the scores are {scores}."
    )


def calibration(audit: AuditTables) -> str:
    error = audit.scores.loc[audit.recommended, "calibration_error"]
    if not audit.has_probabilities:
        return f"The recommended model is {error:.3f} standard deviations from the bins' means, on average."
    return f"The recommended model's probabilities are {error:.3f} from the observed rates, on average."


def trade_off(audit: AuditTables) -> str:
    assert audit.trade_off is not None
    change = audit.trade_off.iloc[-1] - audit.trade_off.iloc[0]
    if audit.trade_off.agg(lambda scores: scores.max() - scores.min()).max() < UNSEEN:
        return "On this table robustness makes no difference, today or under a shift."
    today, at_worst = (_price(change[name]) for name in ("unshifted", "worst"))
    sentence = f"Turning robustness from 0 to 1 {today} today, and {at_worst} at worst."
    worst = audit.trade_off["worst"]
    if worst.iloc[0] - worst.min() < worthwhile(audit.scores):
        return f"{sentence} No setting does much better at worst than 0."
    return f"{sentence} The worst case is lowest at {worst.idxmin():g}."


def _price(change: float) -> str:
    return (
        "changes nothing"
        if abs(change) < UNSEEN
        else f"{'costs' if change > 0 else 'saves'} {abs(change):.3f}"
    )


def relevance(audit: AuditTables) -> str:
    assert audit.relevance is not None
    first, last = audit.relevance.iloc[:, 0], audit.relevance.iloc[:, -1]
    before, after = (listing([shares.index[shares.argmax()]]) for shares in (first, last))
    if before == after:
        return f"Here {before} has the most at both ends."
    return f"Here {before} has the most at alpha 0, and {after} at alpha {last.name:g}."


def love(audit: AuditTables) -> str:
    assert audit.balance is not None
    table = audit.balance.table
    before, after = (table[["before", "after"]] < BALANCED).sum()
    counts = f" Of those columns, {before} were balanced before and {after} after." if len(table) > 1 else ""
    return audit.balance.summary + counts
