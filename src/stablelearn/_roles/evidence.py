"""The named evidence about each column, which the fitted step weighs.

Counts and chi-squares enter as logarithms, and the search's probabilities as log odds. Changing anything here
calls for `python -m simulation.fit_roles`.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from stablelearn._core.arrays import reciprocal
from stablelearn._core.types import Array
from stablelearn._roles.contributions import TreeTest
from stablelearn._roles.product_rule import STRAY_CORRELATION, Predictors
from stablelearn._roles.scores import Moments
from stablelearn._roles.search import Posterior, select_predictors
from stablelearn._roles.variates import Variates
from stablelearn._tables.design import GAP

# The product rule is tested among this many columns at most.
MAX_PREDICTORS = 48
# Half the chi-square that a column needs, for each variate, to be selected: about the 0.5% and 2.5% levels.
BLANKET_PENALTY, UPSTREAM_PENALTY = 4.0, 2.5
# In simulated worlds few causes look more like a copy of the prediction than this.
COPY = 0.15
# Evidence about the whole table has names that start with this.
OF_TABLE = "table_"

Evidence = dict[str, Array | float]


class ByClass(NamedTuple):
    """How far two classes' ties differ, and the graphs under the ties of the purer one, if there is one."""

    chi_square: float
    posterior: Posterior | None


def tested_columns(variates: Variates, n_columns: int) -> tuple[Array, Array]:
    """The label's Markov blanket, and the columns on which the product rule is tested."""
    blanket = select_predictors(variates, variates.ranked, BLANKET_PENALTY)
    columns = variates.ranked[variates.ranked < n_columns]
    return blanket, columns[variates.linked[-1, columns] | np.isin(columns, blanket)][:MAX_PREDICTORS]


def copies_of_prediction(variates: Variates, n_columns: int) -> Array:
    """The columns that seem to sum up the others. Beside their own sum, its terms would look like effects."""
    _, tested = tested_columns(variates, n_columns)
    return tested[Predictors.of(variates, tested).against_the_rest()[-1] > COPY]


def gather_evidence(
    variates: Variates, posterior: Posterior, trees: TreeTest, interaction: Array, classes: ByClass
) -> pd.DataFrame:
    """A row for each searched column. Exact copies of a column share its evidence, except the trees'."""
    n_columns, descendant = len(interaction), posterior.path[-1, :-1]
    blanket, tested = tested_columns(variates, n_columns)
    of_rule = _of_product_rule(variates, tested)
    is_upstream = (descendant < 0.5) & (of_rule["copies_prediction"] <= COPY)
    evidence = _of_graphs(posterior) | _of_links(variates, blanket, is_upstream, descendant)
    evidence |= of_rule | _of_density(variates) | _of_classes(posterior, classes)
    frame = pd.DataFrame(evidence).iloc[variates.twin[:n_columns]].reset_index(drop=True)
    contribution, error = trees.singly
    return frame.assign(
        tree_z=signed_log(contribution / (error + 1e-4)),
        tree_contribution=np.sqrt((contribution - error).clip(0)),
        interaction=np.log(interaction.clip(1)),
        table_columns=np.log(n_columns),
        table_one_over_columns=1 / n_columns,
    )


def of_recording(moments: Moments) -> Evidence:
    """The share of columns that are categories, and how far gaps come together, as at pooled sites."""
    scores, variance = moments.scores, np.diag(moments.covariance)
    gaps = np.flatnonzero(scores.design.level == GAP)
    ties = moments.covariance[np.ix_(gaps, gaps)] ** 2 * reciprocal(np.outer(variance[gaps], variance[gaps]))
    return {
        "table_discrete": 1 - len(scores.curves) / len(scores.columns),
        "table_shared_gaps": np.sqrt(np.triu(ties, 1).sum() / len(scores.columns)),
    }


def log_odds(probability: Array | float) -> Array:
    return logit(0.01 + 0.98 * np.clip(probability, 0, 1))


def signed_log(values: Array) -> Array:
    return np.sign(values) * np.log1p(np.abs(values))


def _of_graphs(posterior: Posterior) -> Evidence:
    parent, child, among = posterior.edge[:-1, -1], posterior.edge[-1, :-1], posterior.edge[:-1, :-1]
    return {
        "graph_parent": parent,
        "graph_adjacent": log_odds(parent + child),
        "graph_ancestor": log_odds(posterior.path[:-1, -1]),
        "graph_descendant": log_odds(posterior.path[-1, :-1]),
        "graph_own_parents": np.log1p(among.sum(axis=0)),
        "graph_own_children": np.log1p(among.sum(axis=1)),
        "graph_descendant_of_collider": posterior.path[-1, :-1] * np.log1p(parent.sum()),
        "table_label_parents": np.log1p(parent.sum()),
        "table_label_children": np.log1p(child.sum()),
        "table_edges_per_column": among.sum() / max(posterior.weighed.sum(), 1),
    }


def _of_classes(pooled: Posterior, classes: ByClass) -> Evidence:
    descendant, difference = log_odds(pooled.path[-1, :-1]), np.log(max(classes.chi_square, 1))
    gain = np.zeros_like(descendant)
    if (purer := classes.posterior) is not None:
        at = np.flatnonzero(purer.weighed[: len(gain)])
        gain[at] = log_odds(purer.path[-1, at]) - descendant[at]
    return {"descendant_in_purer_class": gain, "table_class_difference": difference}


def _of_links(variates: Variates, blanket: Array, is_upstream: Array, descendant: Array) -> Evidence:
    """Each column's link with the label: alone, given the Markov blanket, and given the upstream columns.

    Strong effects hide a cause, so the upstream columns are selected from those that seem to be no effects.
    """
    n, relevance, freedom = variates.n, variates.relevance, variates.widths[:-1] * variates.widths[-1]
    candidates = variates.ranked[is_upstream[variates.ranked]]
    given_blanket, explained = variates.given(blanket)
    given_upstream, by_upstream = variates.given(select_predictors(variates, candidates, UPSTREAM_PENALTY))
    is_clear = expit((variates.evidence * given_upstream - 2 * freedom - 5) / 2.5)
    return {
        "variates": np.log(variates.widths[:-1]),
        "correlation": np.sqrt(relevance),
        "correlation_over_largest": np.sqrt(relevance / (relevance.max() + 1e-9)),
        "given_blanket": np.sqrt(given_blanket),
        "given_blanket_over_alone": np.log((given_blanket + 2 / n) / (relevance + 2 / n)),
        "given_upstream_capped": np.tanh(8 * np.sqrt(given_upstream)),
        "given_upstream_chi_square": np.log1p(n * given_upstream / freedom),
        "clear_descendant": is_clear * descendant,
        "table_rows": np.log(n),
        "table_explained": explained,
        "table_explained_upstream": by_upstream,
        "table_blanket_size": np.log1p(len(blanket)),
        "table_share_linked": variates.linked[-1].sum() / (len(relevance) + 2),
    }


def _of_product_rule(variates: Variates, tested: Array) -> Evidence:
    def spread(values: Array) -> Array:
        return np.bincount(tested, values, variates.label)

    predictors = Predictors.of(variates, tested)
    against_any, against_zero = predictors.bayes_factors()
    excess, apart, stand_in = predictors.against_the_rest()
    ties = predictors.ties_within_labels()
    usual_ties = ties.sum() / max(len(ties), 1)
    holds = spread(np.log1p(np.minimum(against_any, against_zero).clip(0)))
    return {
        "product_rule_holds": holds,
        "product_rule_holds_clearly": holds * spread(np.log1p(against_zero.clip(0))),
        "product_rule_over_independence": spread(signed_log(against_zero)),
        "product_rule_exceeded": spread(np.log1p(excess.clip(0) ** 2)),
        "explained_apart_from_label": spread(np.log1p(100 * apart)),
        "copies_prediction": spread(stand_in),
        "ties_within_labels": spread(ties - usual_ties),
        "table_copies_prediction": stand_in.max(initial=0),
        "table_ties_within_labels": usual_ties,
    }


def _of_density(variates: Variates) -> Evidence:
    """Signs that hidden factors tie everything to everything."""
    n, widths = 1 / (1 / variates.n + STRAY_CORRELATION**2), variates.widths[:-1]
    ties = np.log((n * variates.shared[:-1, :-1] / np.outer(widths, widths)).clip(1, 20))
    return {
        "ties": ties.mean(axis=1),
        "table_ties": ties.mean(),
        "table_faint_ties": variates.faint_share,
        "table_rows_trusted": np.log(variates.evidence / variates.test_rows),
    }
