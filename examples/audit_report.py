"""Let an audit choose the model, write its report, and save the chosen model fitted on every row."""

from pathlib import Path

import stablelearn

table = stablelearn.read_table(Path(__file__).parent / "data" / "churn.csv")
X, y = table.drop(columns="churn"), table["churn"]

result = stablelearn.audit(X, y)
print(result)
result.to_html("churn.html")

stablelearn.save(result.estimator.fit(X, y), "churn.model")
print(f"\nWrote churn.html, and saved {result.recommended} as churn.model.")
