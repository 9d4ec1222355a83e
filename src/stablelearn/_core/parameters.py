"""Check the numbers that a user sets."""

from numbers import Integral, Real
from typing import Any

import numpy as np


def check_number(
    name: str,
    value: Any,
    least: float = 0,
    most: float = np.inf,
    *,
    whole: bool = False,
    positive: bool = False,
    or_auto: bool = False,
) -> Any:
    """`value`, if it is a finite number within the bounds; None for "auto". `positive` refuses zero."""
    if or_auto and isinstance(value, str) and value == "auto":
        return None
    number: Any = value if isinstance(value, Integral if whole else Real) else np.nan
    if least <= number <= most and number < np.inf and not (positive and number == 0):
        return value
    bounds = "above 0" if positive else f"from {least} to {most}" if most < np.inf else f"of at least {least}"
    choice = f"a {'whole ' if whole else ''}number {bounds}" + (" or 'auto'" if or_auto else "")
    raise ValueError(f"{name} must be {choice}, not {value!r}.")


def draw_seed(random_state: Any) -> int:
    """One seed from a user's `random_state`: a number, either kind of NumPy generator, or None."""
    from sklearn.utils import check_random_state  # `datasets` loads this module, and needs no scikit-learn

    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    return int(check_random_state(random_state).randint(2**31 - 1))
