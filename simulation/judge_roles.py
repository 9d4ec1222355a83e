"""Judge the roles and the hedge on simulated worlds that the fitted step has not seen.

python -m simulation.judge_roles [--worlds N]
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from simulation import Change, World
from simulation.fit_roles import draw_table
from simulation.kinds import DENSE_KINDS
from stablelearn import StableClassifier

FIRST_SEED, TEST_ROWS = 1_000_000, 2000
LEVELS = (0, 0.5, 1)


def _changes(world: World, rng: np.random.Generator) -> dict[str, Change]:
    if not (fragile := world.effects + world.selected):
        return {"nothing can break": Change()}
    one = str(rng.choice(fragile))
    return {
        "nothing breaks": Change(),
        "one is set at random": Change(cut=(one,)),
        "one is reversed": Change(relinked={one: -1}),
        "all are set at random": Change(cut=tuple(fragile)),
    }


def judge(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A world's roles beside the truth, and its Brier scores by change and robustness."""
    (world, (X, y, site)), rng = draw_table(seed), np.random.default_rng([seed, 2])
    model = StableClassifier().fit(X, y, environment=site)
    roles = model.roles_.assign(
        truth=world.roles,
        is_direct=X.columns.isin(world.causes + world.effects),
        worlds="dense" if world.kind in DENSE_KINDS else "sparse",
    )
    scores = {}
    for name, change in _changes(world, rng).items():
        X, y, _ = world.draw(TEST_ROWS, rng, change)
        predictions = (model.set_params(robustness=level).predict_proba(X) for level in LEVELS)
        scores[name] = [
            ((p - (y[:, None] == model.classes_)) ** 2).sum(axis=1).mean() / 2 for p in predictions
        ]
    return roles, pd.DataFrame(scores, LEVELS).T


def claims(roles: pd.DataFrame) -> pd.Series:
    named, dismissed = roles["role"].isin(["cause", "effect"]), roles["role"].isin(["proxy", "irrelevant"])
    right, direct = roles["role"] == roles["truth"], roles["is_direct"]
    return pd.Series(
        {
            "direct causes and effects found": right[direct].mean(),
            "calls of cause or effect that are right": right[named].mean(),
            "their mean confidence": roles["confidence"][named].mean(),
            "direct causes and effects dismissed": dismissed[direct].mean(),
            "proxies and irrelevant columns dismissed": dismissed[
                ~roles["truth"].isin(["cause", "effect"])
            ].mean(),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--worlds", type=int, default=300)
    with warnings.catch_warnings(action="ignore"):
        roles, scores = zip(*(judge(FIRST_SEED + k) for k in range(parser.parse_args().worlds)), strict=True)
    print(
        pd.concat(roles, ignore_index=True).groupby("worlds").apply(claims).T.round(2).to_string(), end="\n\n"
    )
    print(pd.concat(scores).groupby(level=0).mean().rename_axis(columns="robustness").round(3).to_string())


if __name__ == "__main__":
    main()
