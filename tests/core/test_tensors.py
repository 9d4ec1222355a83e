"""PyTorch's tensors as they come out of a network: with a gradient, or in 16 bits."""

import numpy as np
import pytest

from stablelearn import (
    BalancedRegressor,
    CRLRClassifier,
    CRLVQClassifier,
    TwoStepClassifier,
    balancing_weights,
)

torch = pytest.importorskip("torch")

KINDS = pytest.mark.parametrize(
    ("dtype", "has_gradient"), [("float32", True), ("bfloat16", False), ("bfloat16", True), ("float16", True)]
)


def features(dtype, has_gradient):
    """A tensor, the same numbers in NumPy, and labels."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4)) + rng.normal(size=(400, 1))
    leaf = torch.tensor(X, dtype=getattr(torch, dtype), requires_grad=has_gradient)
    return leaf * 2, (leaf * 2).detach().float().numpy(), (X[:, 0] + rng.logistic(size=400) > 0).astype(int)


@KINDS
@pytest.mark.parametrize("model", [CRLRClassifier, TwoStepClassifier, CRLVQClassifier, BalancedRegressor])
def test_a_tensor_gives_the_model_of_its_numbers(model, dtype, has_gradient):
    tensor, X, y = features(dtype, has_gradient)
    weight = torch.ones(400, dtype=tensor.dtype, requires_grad=has_gradient)
    method = "predict" if model is BalancedRegressor else "predict_proba"
    found = getattr(model().fit(tensor, torch.tensor(y), sample_weight=weight), method)(tensor)
    np.testing.assert_allclose(np.asarray(found), getattr(model().fit(X, y), method)(X), atol=1e-4)
    assert tensor.requires_grad == has_gradient


@KINDS
def test_a_tensor_gives_the_weights_of_its_numbers(dtype, has_gradient):
    tensor, X, y = features(dtype, has_gradient)
    weights = balancing_weights(tensor, y)
    assert isinstance(weights, torch.Tensor)
    np.testing.assert_allclose(weights.numpy(), balancing_weights(X, y), atol=1e-4)
