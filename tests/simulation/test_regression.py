import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from simulation.regression import regress


def test_forward_selection_finds_a_planted_product_and_its_size():
    rng = np.random.default_rng(0)
    evidence = pd.DataFrame(rng.normal(size=(20_000, 5)) * [1, 2, 1, 0.5, 1], columns=list("abcde"))
    answers = rng.random(20_000) < expit(evidence.eval("0.5 + a - 0.8 * b * d"))
    found = regress(evidence, answers, np.ones(20_000), n_products=1)
    truth = {"intercept": 0.5, "a": 1, "b": 0, "c": 0, "d": 0, "e": 0, "b * d": -0.8}
    assert found.to_dict() == pytest.approx(truth, abs=0.07)
