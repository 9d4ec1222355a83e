import numpy as np
import pandas as pd

from simulation.fit_decision import cases_of, fit_coefficients
from stablelearn._batches.decision import chances_broken, shipped_coefficients


def test_a_small_refit_has_the_shipped_layout_and_learns_what_broke():
    cases = [case for number in range(12) for case in cases_of(number)]
    coefficients, shipped = fit_coefficients(cases), shipped_coefficients()
    # Which products are chosen depends on the worlds.
    pd.testing.assert_index_equal(coefficients.dropna().index, shipped.dropna().index)
    pd.testing.assert_index_equal(coefficients.columns, shipped.columns)
    weighed = [case for case in cases if case.is_weighed]
    is_broken = np.concatenate([case.is_broken[case.watched] for case in weighed])
    for table in (coefficients, shipped):
        chances = np.concatenate([chances_broken(c.evidence, True, table)[c.watched] for c in weighed])
        assert chances[is_broken].mean() > chances[~is_broken].mean() + 0.25
