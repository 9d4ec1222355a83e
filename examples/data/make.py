"""Write the example tables. The customers are invented.

Four columns cause churn. `discount` and `support_calls` follow from it: staff offer a discount to those who
are about to leave. In `next_month` a campaign gives the discount to half of all customers at random. In
`broken_month` the fee is also recorded in cents, and in `quiet_month` nothing has changed.
"""

from pathlib import Path

import numpy as np
import pandas as pd


def customers(n: int, first_id: int, campaign: bool) -> pd.DataFrame:
    rng = np.random.default_rng(first_id)
    contract = rng.choice(["monthly", "yearly", "two years"], n, p=[0.5, 0.3, 0.2])
    months = rng.integers(1, 73, n)
    fee = rng.normal(60, 15, n).round(2)
    outages = rng.poisson(1.2, n)
    risk = 2.2 * (contract == "monthly") - 0.05 * months + 0.07 * (fee - 60) + 0.9 * outages - 1.2
    churn = risk + rng.logistic(size=n) > 0
    discount = rng.random(n) < (0.5 if campaign else np.where(churn, 0.85, 0.08))
    return pd.DataFrame(
        {
            "customer": [f"C{first_id + i:05}" for i in range(n)],
            "region": rng.choice(["north", "south", "east", "west"], n),
            "age": pd.Series(rng.integers(18, 80, n), dtype="Int64").mask(rng.random(n) < 0.05),
            "contract": contract,
            "months": months,
            "fee": fee,
            "outages": outages,
            "support_calls": rng.poisson(np.where(churn, 2, 1)),
            "discount": np.where(discount, "yes", "no"),
            "churn": np.where(churn, "yes", "no"),
        }
    )


if __name__ == "__main__":
    here = Path(__file__).parent
    customers(2000, 1, campaign=False).to_csv(here / "churn.csv", index=False)
    customers(1000, 2001, campaign=True).to_csv(here / "next_month.csv", index=False)
    customers(1000, 3001, campaign=False).to_csv(here / "quiet_month.csv", index=False)
    broken = customers(1000, 4001, campaign=True)
    broken["fee"] = (100 * broken["fee"]).round().astype(int)
    broken.to_csv(here / "broken_month.csv", index=False)
