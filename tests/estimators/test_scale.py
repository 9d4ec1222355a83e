"""Blocks, sparse matrices, device arrays and the stated limits."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import stablelearn
from stablelearn import CRLRClassifier, TwoStepClassifier, balancing_weights
from stablelearn._balancing import treatments
from stablelearn._core import blocks, limits
from stablelearn._tables import training

pytestmark = pytest.mark.filterwarnings("ignore:The weights are flat")
LINEAR = [CRLRClassifier, TwoStepClassifier]


def table(n_rows=600, n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6)) + rng.normal(size=(n_rows, 1))
    X[:, 3], X[:, 4], X[:, 5] = X[:, 3] > 1, X[:, 4] * (X[:, 4] > 1), X[:, 5] * (abs(X[:, 5]) > 2)
    signal = X[:, 0] - X[:, 1] + X[:, 3] + rng.logistic(size=n_rows)
    return X, np.digitize(signal, np.arange(n_classes - 1))


def test_samples_are_nested_and_spread():
    small, large = blocks.sample_positions(100_000, 500), blocks.sample_positions(100_000, 60_000)
    assert (len(np.unique(small)), len(np.unique(large))) == (500, 60_000)
    assert np.isin(small, large).all()
    assert np.bincount(small // 25_000).min() > 90


@pytest.mark.parametrize("model", LINEAR)
def test_the_size_of_blocks_does_not_matter(monkeypatch, model):
    X, y = table(n_classes=3)
    expected = model().fit(X, y).predict_proba(X)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 1)
    assert_allclose(model().fit(X, y).predict_proba(X), expected, atol=1e-7)


@pytest.mark.parametrize("model", LINEAR)
def test_starting_from_a_sample_reaches_the_same_model(monkeypatch, model):
    X, y = table(n_classes=3)
    y[np.setdiff1d(np.arange(600), blocks.sample_positions(600, 50))[:2]] = 3
    expected = model(tol=1e-5).fit(X, y).predict_proba(X)
    monkeypatch.setattr("stablelearn._learners.standardized.START_ROWS", 50)
    assert_allclose(model(tol=1e-5).fit(X, y).predict_proba(X), expected, atol=1e-5)


@pytest.mark.parametrize("density", [0, 1])
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_input_gives_the_dense_model(monkeypatch, container, density):
    monkeypatch.setattr(treatments, "SPARSE_DENSITY", density)
    X, y = table()
    from_dense, from_sparse = CRLRClassifier().fit(X, y), CRLRClassifier().fit(container(X), y)
    assert_allclose(from_sparse.sample_weight_, from_dense.sample_weight_, atol=1e-5)
    assert_allclose(from_sparse.predict_proba(X), from_dense.predict_proba(container(X)), atol=1e-3)


@pytest.mark.filterwarnings("ignore::stablelearn.StableLearnWarning")
@pytest.mark.parametrize("name", ["CRLRClassifier", "TwoStepClassifier"])
def test_wide_sparse_input_stays_sparse(monkeypatch, name):
    monkeypatch.setattr(treatments, "MAX_TREATMENTS", 64)
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=5000)
    signal = rng.random((5000, 5)) < 0.005 + 0.03 * y[:, None]
    X = sparse.hstack([signal, sparse.random_array((5000, 5000), density=0.004, random_state=rng)], "csr")
    tracemalloc.start()
    model = getattr(stablelearn, name)().fit(X, y)
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 5000
    assert set(model.importances_.nlargest(20).index) >= set(range(5))


between_devices = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="DLPack copies between devices from NumPy 2.1."
)


@between_devices
@pytest.mark.parametrize("model", LINEAR)
@pytest.mark.parametrize(("n_classes", "dtype"), [(2, "float64"), (3, "float32")])
def test_device_arrays_stay_on_their_device(monkeypatch, model, n_classes, dtype):
    xp = pytest.importorskip("array_api_strict")
    X, y = table(n_classes=n_classes)
    X[:50, 2] = np.nan
    X, weight = X.astype(dtype), 1.0 + np.arange(600) % 3
    expected = model().fit(X, y, weight)
    # This device refuses to be read as a NumPy array, or to be mixed with another.
    device = xp.Device("device1")
    there = [xp.asarray(values, device=device) for values in (X, y, weight)]
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 1)
    fitted = model().fit(*there)
    for method in ("predict_proba", "predict", "decision_function"):
        result = getattr(fitted, method)(there[0])
        assert result.device == device
        assert_allclose(np.from_dlpack(result, device="cpu"), getattr(expected, method)(X), atol=1e-6)


@between_devices
def test_balancing_weights_on_a_device_copies_only_a_sample(monkeypatch):
    xp = pytest.importorskip("array_api_strict")
    X, _ = table(3000)
    for module in (blocks, training):
        monkeypatch.setattr(module, "overview_size", lambda n_columns: 500)
    monkeypatch.setattr(treatments, "SAMPLE_ROWS", (500, 500))
    expected, copied, from_dlpack = balancing_weights(X), [], np.from_dlpack
    monkeypatch.setattr(np, "from_dlpack", lambda x, **how: copied.append(x.shape) or from_dlpack(x, **how))
    weights = balancing_weights(xp.asarray(X, device=xp.Device("device1")))
    assert max(copied)[0] == 500
    assert weights.device == xp.Device("device1")
    assert_allclose(from_dlpack(weights, device="cpu"), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["CRLVQClassifier", "StableClassifier"])
def test_other_models_copy_device_arrays_to_the_host(name):
    xp = pytest.importorskip("array_api_strict")
    X, y = table(200)
    there = [xp.asarray(values, device=xp.Device("device1")) for values in (X, y)]
    model = getattr(stablelearn, name)(random_state=0)
    assert_array_equal(model.fit(*there).predict(there[0]), model.fit(X, y).predict(X))


def test_inputs_past_a_limit_are_refused(monkeypatch):
    y = np.arange(4) % 2
    with pytest.raises(ValueError, match=r"dense columns than the limit of 100,000\. Drop"):
        CRLRClassifier().fit(np.zeros((4, limits.COLUMNS.most + 1)), y)
    with pytest.raises(ValueError, match="sparse columns than the limit"):
        CRLRClassifier().fit(sparse.csr_array((4, limits.SPARSE_COLUMNS.most + 1)), y)
    with pytest.raises(ValueError, match="classes than the limit of 1,000"):
        CRLRClassifier().fit(np.zeros((1001, 1)), np.arange(1001))
    with pytest.raises(ValueError, match="coefficients"):
        CRLRClassifier().fit(sparse.eye_array(1000, 20_000), np.arange(1000).astype(str))
    monkeypatch.setattr(limits, "CATEGORIES", limits.CATEGORIES._replace(most=2))
    with pytest.raises(ValueError, match="Column 'shop' has more categories"):
        CRLRClassifier().fit(pd.DataFrame({"shop": list("abc") * 4}), np.tile(y, 3))
