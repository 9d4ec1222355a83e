import pandas as pd
import pytest

from simulation.fit_roles import TRUTH, evidence_of, fit_coefficients
from stablelearn._roles.fitted_step import shipped_coefficients, weigh_evidence


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_small_refit_has_the_shipped_layout_and_learns_the_roles(task):
    columns = pd.concat((evidence_of(seed, task == "regression") for seed in range(25)), ignore_index=True)
    coefficients, shipped = fit_coefficients(columns), shipped_coefficients(task)
    # Which products are chosen depends on the worlds.
    pd.testing.assert_index_equal(coefficients.dropna().index, shipped.dropna().index)
    pd.testing.assert_index_equal(coefficients.columns, shipped.columns)
    is_cause = columns["place"] == "cause"
    for table in (coefficients, shipped):
        cause = weigh_evidence(columns.drop(columns=TRUTH), table)[0].cause
        assert cause[is_cause].mean() > cause[~is_cause].mean() + 0.25
