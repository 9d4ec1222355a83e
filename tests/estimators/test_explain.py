import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from stablelearn import CRLRClassifier, CRLVQClassifier, StableClassifier, TwoStepClassifier
from stablelearn._estimators.adapting import AdaptingClassifier
from stablelearn._estimators.plain import PlainBoosting, PlainLogistic
from tests.helpers import orders

pytestmark = pytest.mark.filterwarnings("ignore::stablelearn.StableLearnWarning")
MODELS = {
    "stable": StableClassifier(unstable=["refund"], robustness=0.3),
    "weighted": StableClassifier(class_weight="balanced"),
    "adapting": AdaptingClassifier(),
    "own": StableClassifier(RandomForestClassifier(10, min_samples_leaf=40)),
    "crlr": CRLRClassifier(class_weight={0: 3}),
    "two-step": TwoStepClassifier(),
    "matrix": CRLVQClassifier(metric="matrix", prototypes_per_class=2),
    "crlvq": CRLVQClassifier(),
    "clusters": CRLVQClassifier(prototypes_per_class=2, standardize=False),
    "logistic": PlainLogistic(),
    "boosting": PlainBoosting(),
}


def table(n_rows, n_classes, seed):
    """`orders` with an effect of the label, a date, an id and gaps."""
    X, y = orders(n_rows, seed)
    rng = np.random.default_rng(seed + 100)
    y = y + (n_classes > 2) * y * (X["weight"] + rng.normal(size=n_rows) > 5).to_numpy()
    X["refund"] = 1.5 * y + X["items"] / 5 + rng.normal(size=n_rows)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=n_rows), "D")
    X["order_id"] = [f"order {seed}-{i}" for i in range(n_rows)]
    X.loc[rng.random(n_rows) < 0.1, ["price", "channel"]] = np.nan
    return X.set_axis(X.index + 7), y


def assert_adds_up(model, X, label=None, **options):
    parts, chances = model.explain(X, label, **options), model.predict_proba(X, **options)
    constant, chosen = parts.attrs["constant"], np.full(len(chances), 1 if label is None else label)
    if isinstance(constant, dict):
        chosen = chances.argmax(axis=1)
        constant = [constant[k] for k in chosen]
    is_chosen = chosen[:, None] == np.arange(chances.shape[1])
    log_odds = np.log(chances[is_chosen] / (chances * ~is_chosen).sum(axis=1))
    is_clear = chances.min(axis=1) > 0
    assert is_clear.mean() > 0.5
    assert_allclose((parts.sum(axis=1) + constant)[is_clear], log_odds[is_clear], atol=1e-8)
    return parts


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_contributions_add_up_as_fitted_and_however_adapted(name, n_classes):
    model = copy.deepcopy(MODELS[name]).fit(*table(900, n_classes, 0))
    X, y = table(400, n_classes, 1)
    parts = assert_adds_up(model, X)
    assert parts.index.equals(X.index) and parts.columns.equals(X.columns)
    assert not parts["order_id"].any()
    assert_adds_up(model, X, label=0)
    if name != "adapting":
        assert_allclose(model.explain(X[5:6]), parts[5:6], atol=1e-9)

    broken = X.assign(refund=X["refund"].mean() * 2 - X["refund"], price=X["price"] * 100)
    for batch, labels in ((broken, None), (X[y > 0], None), (broken, np.where(y % 2, y, np.nan))):
        assert_adds_up(model.adapt(batch, labels), batch)
    lacking = X.drop(columns="items")
    assert not assert_adds_up(model.adapt(lacking, y), lacking)["items"].any()
    if isinstance(model, StableClassifier):
        assert not assert_adds_up(model, lacking[:50], manipulated="refund")["refund"].any()


def test_a_linear_model_gives_its_coefficient_times_the_distance_from_the_mean():
    X, y = orders(500)
    numbers = X.drop(columns="channel")
    model = CRLRClassifier().fit(numbers, y)
    assert_allclose(model.explain(numbers), (numbers - numbers.mean()) * model.coef_[0], atol=1e-9)
    own = StableClassifier(LogisticRegression(), robustness=0).fit(numbers, y)
    scaled = (numbers - numbers.mean()) / numbers.std(ddof=0)
    assert_allclose(own.explain(numbers), scaled * own.hedge_.ordinary.estimator.coef_[0], atol=1e-6)


@pytest.mark.parametrize("name", ["stable", "crlr", "crlvq", "boosting"])
def test_contributions_follow_the_true_effects(name):
    X, y = orders(3000)
    model = copy.deepcopy(MODELS[name])
    parts = (model.set_params(unstable=["items"]) if name == "stable" else model).fit(X, y).explain(X)
    truth = {"price": np.log(X["price"]), "items": -X["items"], "channel": X["channel"] == "web"}
    assert all(np.corrcoef(parts[column], effect)[0, 1] > 0.85 for column, effect in truth.items())
    assert parts["weight"].abs().mean() < parts["price"].abs().mean() / 4


def test_sparse_rows_and_a_long_category():
    rng = np.random.default_rng(0)
    X = sparse.random_array((400, 300), density=0.1, format="csr", random_state=0)
    y = (X[:, :20].sum(axis=1) + rng.normal(0, 0.3, 400) > 1).astype(int)
    shop = rng.integers(300, size=4000)
    shops = pd.DataFrame({"shop": [f"shop {k}" for k in shop], "size": rng.normal(size=4000)})
    sold = (rng.normal(0, 2, 300)[shop] + shops["size"] + rng.logistic(size=4000) > 0).astype(int)
    for model in (StableClassifier(), CRLRClassifier(), CRLVQClassifier()):
        assert_adds_up(model.fit(X, y), X)
        assert_adds_up(model.fit(shops, sold), shops)


def test_roles_come_with_the_contributions_and_an_unknown_label_is_refused():
    X, y = table(300, 2, 0)
    model = StableClassifier().fit(X, y)
    assert model.explain(X[:1]).attrs["roles"] == model.roles_["role"].to_dict()
    with pytest.raises(ValueError, match="the classes are 0 and 1"):
        model.explain(X, "yes")
