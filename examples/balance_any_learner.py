"""Give CRLR's balancing weights to a learner of your own, on rows that were selected by their features."""

from sklearn.linear_model import LogisticRegression

from stablelearn import balancing_weights
from stablelearn.datasets import make_feature_selection

X, y, _ = make_feature_selection(5000, bias_rate=2.5, random_state=0)
plain = LogisticRegression().fit(X, y)
balanced = LogisticRegression().fit(X, y, sample_weight=balancing_weights(X))

print("bias rate   plain   balanced   (accuracy)")
for rate in (2.5, 1.3, -1.3, -2.5):
    new, truth, _ = make_feature_selection(5000, bias_rate=rate, random_state=1)
    print(f"{rate:9}   {plain.score(new, truth):.3f}   {balanced.score(new, truth):8.3f}")
