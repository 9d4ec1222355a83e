"""Fit a raw frame, see which columns to trust, and predict a month in which one of them was manipulated."""

from pathlib import Path

import pandas as pd

from stablelearn import StableClassifier

data = Path(__file__).parent / "data"
train, new = pd.read_csv(data / "churn.csv"), pd.read_csv(data / "next_month.csv")
X, y = train.drop(columns="churn"), train["churn"]

stable = StableClassifier(random_state=0).fit(X, y)
print(stable.roles_[["role", "confidence"]], end="\n\n")

# Next month's labels are used only to score; check and adapt never see them.
truth = new.pop("churn")
print(stable.check(new), end="\n\n")

ordinary = StableClassifier(robustness=0, random_state=0).fit(X, y)
print(f"accuracy of the ordinary model: {ordinary.score(new, truth):.3f}")
print(f"accuracy of the hedged model:   {stable.score(new, truth):.3f}")
print(f"accuracy after adapting:        {stable.adapt(new).score(new, truth):.3f}")
