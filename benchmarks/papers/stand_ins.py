"""Small generated files in the layout of the real data, so that a smoke run takes the same paths."""

from pathlib import Path

import numpy as np

from benchmarks.papers.ages import TABLES
from benchmarks.papers.domains import DOMAINS
from benchmarks.papers.pictures import make_pictures, write_pictures
from stablelearn.datasets import make_label_selection, make_lucas


def write_stand_ins(data: Path) -> None:
    rng = np.random.default_rng(0)
    for folder in ("lucas", "tabular", "office_caltech"):
        (data / folder).mkdir()
    for variant in range(3):
        X, y, _ = make_lucas(300, variant=variant, random_state=rng)
        X.join(y).to_csv(data / "lucas" / f"lucas{variant}.csv", index=False)
    for name, (target, unused, bands) in TABLES.items():
        X, y, _ = make_label_selection(600, random_state=rng)
        table = X.assign(**{target: y, "age_band": rng.choice(bands, len(y))}, **dict.fromkeys(unused, 0))
        table.to_parquet(data / "tabular" / f"{name}.parquet")

    arrays, labels, rates = {}, np.arange(90) % 3, rng.exponential(size=(3, 20))
    for seed, domain in enumerate(DOMAINS):
        arrays |= {f"{domain}_X": rng.poisson(rates[labels] * rng.uniform(0.5, 2, 20)), f"{domain}_y": labels}
        pictures = make_pictures(70, agreement=seed / 3, seed=seed)
        write_pictures(pictures._replace(contexts=[domain] * 70), data / "images" / "pacs")
    np.savez(data / "office_caltech" / "surf.npz", **arrays)
