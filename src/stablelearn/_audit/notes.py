"""What a reader should know about the data before trusting an audit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from stablelearn._audit.sample import Sample
from stablelearn._core.output import listing

FEW_SCORED, FEW_PER_CLASS, MANY_GAPS, MANY_COPIES = 300, 20, 0.3, 0.1


def data_warnings(sample: Sample) -> Iterator[str]:
    n_rows, n_scored, schema = len(sample.codes), int(sample.held.sum()), sample.schema
    if n_rows < sample.n_given:
        yield f"The audit ran on a random sample of {n_rows:,} of the {sample.n_given:,} rows."
    left_out = schema.left_out
    for reason in dict.fromkeys(left_out.values()):
        yield f"Left out ({reason}): {listing([name for name in left_out if left_out[name] == reason])}."
    if n_scored < FEW_SCORED:
        yield f"Only {n_scored} rows could be held out for scoring, so small differences cannot be seen."
    rare = list(sample.classes[np.bincount(sample.codes, sample.held) < FEW_PER_CLASS])
    if rare and n_scored >= FEW_SCORED:
        yield f"The scores say little about {listing(rare)}: under {FEW_PER_CLASS} held-out rows per class."
    if sparse.issparse(sample.encoded):
        return
    gappy = np.flatnonzero(schema.used & (np.isnan(sample.encoded).mean(axis=0) > MANY_GAPS))
    if gappy.size:
        yield f"Over {MANY_GAPS:.0%} of the cells are empty in {listing([schema.names[j] for j in gappy])}."
    if (copies := _excess_copies(sample.encoded[:, schema.used])) > MANY_COPIES:
        yield (
            f"{copies:.0%} of the rows repeat another row, beyond what independent columns would give. "
            "If they are copies of one record, the scores flatter the models that memorise."
        )


def _excess_copies(cells: np.ndarray) -> float:
    """The share of rows that repeat another, in a table too varied for that to happen by chance."""

    def repeats(table: np.ndarray) -> float:
        return pd.util.hash_pandas_object(pd.DataFrame(table), index=False).duplicated().mean()

    share = repeats(cells)
    by_chance = share > MANY_COPIES and repeats(np.random.default_rng(0).permuted(cells, axis=0)) > share / 20
    return 0.0 if by_chance else share
