"""What a model will score on a batch that has no labels, and when that cannot be trusted.

Estimates from a model's own probabilities, such as CBPE, take them for the truth, so they stay cheerful when
a column breaks. Here the truth is the prediction that the explanation of the batch implies.
"""

from stablelearn._batches import findings as status
from stablelearn._batches.evidence import MIN_ROWS
from stablelearn._batches.explanation import Explanation
from stablelearn._core.output import listing


def doubts(found: Explanation) -> list[str]:
    """Why the expected scores of this batch may be far off, each as a clause."""
    model, reasons = found.model, []
    if found.n_rows < MIN_ROWS:
        reasons.append(f"under {MIN_ROWS} rows cannot show a broken link or a new class mix")
    unsure = [f.position for f in found.findings if not f.is_sure or f.status == status.UNEXPLAINED]
    if unsure:
        names = listing(map(model.name, dict.fromkeys(unsure)), 5, quoted=False)
        reasons.append(f"it is unclear what happened to {names}")
    return reasons
