"""Check the numbers that a user sets."""

from functools import lru_cache
from numbers import Integral, Real

import numpy as np

from stablelearn._core.types import Seed


def check_number(
    name: str,
    value: object,
    least: float = 0,
    most: float = np.inf,
    *,
    whole: bool = False,
    positive: bool = False,
) -> float:
    """`value`, if it is a finite number within the bounds. `positive` refuses zero."""
    from sklearn.utils import check_scalar  # here, so that importing `datasets` does not load scikit-learn

    # scikit-learn lets NaN through, and raises a TypeError where a user's mistake is a ValueError here.
    if not (isinstance(value, Integral if whole else Real) and np.isfinite(float(value))):
        raise ValueError(f"{name} must be a {'whole' if whole else 'finite'} number, not {value!r}.")
    ends = "right" if positive else "both"
    return check_scalar(value, name, Real, min_val=least, max_val=most, include_boundaries=ends)


def check_number_or_auto(
    name: str, value: object, least: float = 0, *, whole: bool = False, positive: bool = False
) -> float | None:
    """As `check_number`, with None for "auto"."""
    if not isinstance(value, str):
        return check_number(name, value, least, whole=whole, positive=positive)
    if value != "auto":
        raise ValueError(f"{name} must be a number or 'auto', not {value!r}.")
    return None


def draw_seed(random_state: Seed) -> int:
    """One seed from a user's `random_state`."""
    from sklearn.utils import check_random_state

    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    if isinstance(random_state, int):
        return _first_draw(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


@lru_cache(maxsize=16)
def _first_draw(seed: int) -> int:
    """Seeding takes 0.1 ms, which a stream would pay for every batch."""
    return int(np.random.RandomState(seed).randint(2**31 - 1))
