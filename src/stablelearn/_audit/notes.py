"""What a reader should know about the data before trusting an audit."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.utils.validation import has_fit_parameter

from stablelearn._audit.candidates import Candidates, last_step
from stablelearn._audit.sample import Sample
from stablelearn._core.arrays import effective_size
from stablelearn._core.output import listing

FEW_SCORED, FEW_PER_CLASS, MANY_GAPS = 300, 20, 0.3


def data_warnings(sample: Sample, candidates: Candidates) -> Iterator[str]:
    n_rows, schema = len(sample.y), sample.schema
    if n_rows < sample.n_given:
        yield f"The audit ran on a random sample of {n_rows:,} of the {sample.n_given:,} rows."
    left_out = schema.left_out
    for reason in dict.fromkeys(left_out.values()):
        yield f"Left out ({reason}): {listing([name for name in left_out if left_out[name] == reason])}."
    unweighted = [
        name for name, model in candidates.items() if not has_fit_parameter(last_step(model), "sample_weight")
    ]
    if sample.is_weighted and unweighted:
        yield f"Fitted without the weights, for want of a sample_weight parameter: {listing(unweighted)}."
    yield from _repeats(sample)
    yield from _too_few(sample)
    if sparse.issparse(sample.encoded):
        return
    gappy = np.flatnonzero(schema.used & (np.isnan(sample.encoded).mean(axis=0) > MANY_GAPS))
    if gappy.size:
        yield f"Over {MANY_GAPS:.0%} of the cells are empty in {listing([schema.names[j] for j in gappy])}."


def _repeats(sample: Sample) -> Iterator[str]:
    if (share := sample.n_copies / len(sample.y)) >= 0.01:
        yield f"{share:.0%} of the rows repeat another row. Copies were kept on one side of the split."
    if sample.subjects is not None:
        columns = listing([sample.schema.names[j] for j in sample.subjects.columns], 4)
        n_subjects = (np.bincount(sample.subjects.codes) > 1).sum()
        yield (
            f"{n_subjects:,} people or things seem to have several rows each, which agree in {columns}. Each "
            "was kept on one side of the split, so the scores are for new ones. To decide this yourself, "
            "name the groups."
        )


def _too_few(sample: Sample) -> Iterator[str]:
    n_scored, groups = int(sample.held.sum()), sample.groups[sample.held]
    size = round(effective_size(np.bincount(groups, sample.weight[sample.held])))
    if size < FEW_SCORED:
        if size == n_scored:
            yield f"Only {n_scored} rows could be held out, so small differences cannot be seen."
        else:
            yield f"Groups or weights may make the {n_scored:,} held-out rows worth as few as {size}."
    counts = np.bincount(sample.target.strata(sample.y), sample.held)
    rare = list(sample.target.stratum_names[counts < FEW_PER_CLASS])
    if rare and n_scored >= FEW_SCORED:
        yield f"The scores say little about {listing(rare)}: under {FEW_PER_CLASS} held-out rows per class."
