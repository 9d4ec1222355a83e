"""Each treatment's effect on the label, from weights that balance its own confounders (Equation 1).

For treatment j, the control rows get the weights W that minimise

    |treated mean - sum_i W_i z_i|**2 + ridge * KL(W, their own weights),

over the treatments of other source columns. The solution is W_i ~ a_i exp(z_i @ tilt_j), where tilt_j
minimises log mean(exp(z @ tilt_j)) - treated mean @ tilt_j + ridge |tilt_j|**2 / 4. With the tilts as the
columns of one matrix, two matrix products give a step for all treatments at once.
"""

from typing import NamedTuple

import numpy as np

from stablelearn._balancing.objective import TreatedRows, covariance, square_of
from stablelearn._balancing.treatments import MAX_TREATMENTS, unpack
from stablelearn._core.arrays import beside, cast, class_indicators, namespace, reciprocal, to_dense
from stablelearn._core.blocks import Block
from stablelearn._core.progress import track
from stablelearn._core.rearrange import take_columns

MIN_RIDGE = 0.02
# A block of sparse rows gets a dense exponent for each treatment, so it must stay as short as at this width.
EFFECTS_WIDTH = MAX_TREATMENTS // 16
# Exponents are capped, so that float32 holds their squares. A step that nears the cap is too long.
MAX_EXPONENT, MAX_OVERSHOOT = 35.0, 15.0


class Effects(NamedTuple):
    """Treated less balanced control share of each class, shape (n_classes, n_treatments), with its error."""

    effect: np.ndarray
    error: np.ndarray
    n_iter: int
    converged: bool


class _Controls(NamedTuple):
    """The tilted control groups of some treatments, which are the last axis of each field."""

    tilt: np.ndarray
    log_mean: np.ndarray  # of exp(z @ tilt)
    means: np.ndarray
    class_shares: np.ndarray
    squares: np.ndarray  # sum(W**2), counting rows


def estimate_effects(rows: TreatedRows, max_iter: int, tol: float) -> Effects:
    """Preconditioned gradient descent, with a step length for each treatment from its last step's secant."""
    ridge = max(MIN_RIDGE, rows.size / rows.n_rows)
    share, cross = covariance(rows.moments)
    treated = square_of(rows.moments) * reciprocal(share)
    treated_squares, varies = reciprocal(share * rows.n_rows), (share > 0) & (share < 1 - 1e-7)
    inverse = np.linalg.inv(cross + ridge / 2 * np.eye(rows.size))

    def assess(groups: _Controls, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The value, the gradient and the downhill direction."""
        target, paired = treated[:, at], rows.paired[:, at]
        value = groups.log_mean + ((ridge / 4 * groups.tilt - target) * groups.tilt).sum(axis=0)
        gradient = (groups.means - target + ridge / 2 * groups.tilt) * paired
        # The inverse covariance of the other treatments is a Schur complement of the whole inverse.
        direction = inverse @ gradient
        direction -= inverse[:, at] * (direction[at, np.arange(len(at))] / inverse[at, at])
        return value, gradient, -direction * paired

    active = np.arange(rows.size)
    controls = _tilted(rows, np.zeros_like(cross), np.zeros(rows.size), active, 1 - share)
    treated_shares = (rows.class_shares[:, None] - (1 - share) * controls.class_shares) * reciprocal(share)
    value, gradient, direction = assess(controls, active)
    length, ceiling, n_iter = np.full(rows.size, 0.5), value.copy(), 0
    for n_iter in track(range(1, max_iter + 2), "Estimating effects", None):
        slope = (gradient * direction).sum(axis=0)
        # The slope is the squared imbalance that remains, which need only be small beside the sampling error.
        enough = tol * np.maximum(treated_squares + controls.squares, tol)
        active = np.flatnonzero((-slope * np.minimum(1, 100 * length) > enough) & varies)
        if not len(active) or n_iter > max_iter:
            break
        step = direction[:, active] * length[active]
        # By convexity this is below the new log mean, so the exponentials cannot all vanish.
        offset = controls.log_mean[active] + (controls.means[:, active] * step).sum(axis=0)
        trial = _tilted(rows, controls.tilt[:, active] + step, offset, active, 1 - share[active])
        new_value, new_gradient, new_direction = assess(trial, active)
        noise = 100 * np.finfo(rows.dtype).eps * (1 + abs(new_value))
        better = (new_value <= ceiling[active] + noise) & (trial.log_mean - offset < MAX_OVERSHOOT)
        curvature = ((new_gradient - gradient[:, active]) * step).sum(axis=0) / length[active] ** 2
        secant = -slope[active] / np.maximum(curvature, -slope[active] / (10 * length[active]))
        length[active] = np.where(better, secant, np.minimum(secant, length[active] / 2))
        news = (*trial, new_value, new_gradient, new_direction)
        for old, new in zip((*controls, value, gradient, direction), news, strict=True):
            old[..., active[better]] = new[..., better]
        # Secant lengths are fast only if the value may rise now and then.
        ceiling = 0.85 * ceiling + 0.15 * value

    spread = (rows.class_shares * (1 - rows.class_shares))[:, None]
    error = np.sqrt(spread * (treated_squares + controls.squares))
    effect = (treated_shares - controls.class_shares) * varies
    return Effects(effect, error, min(n_iter, max_iter), not len(active))


def _tilted(
    rows: TreatedRows, tilt: np.ndarray, offset: np.ndarray, at: np.ndarray, share: np.ndarray
) -> _Controls:
    """The control groups of treatments `at`, which hold `share` of the rows."""
    n_classes = len(rows.class_shares)
    arguments = tilt.astype(rows.dtype), offset, at, n_classes, 1 / rows.total_weight
    means, class_totals, squares = rows.parts.sum(_control_sums, *arguments)
    total = np.maximum(class_totals.sum(axis=0), 1e-30)
    log_mean = offset + np.log(total / np.maximum(share, 1e-30))
    return _Controls(tilt, log_mean, means / total, class_totals / total, squares / total**2 / rows.n_rows)


def _control_sums(
    block: Block, tilt: np.ndarray, offset: np.ndarray, at: np.ndarray, n_classes: int, scale: float
) -> tuple:
    xp, dtype = namespace(block.weight), tilt.dtype
    Z, weight = cast(unpack(block.X, len(tilt), dtype), dtype), cast(block.weight * scale, dtype)
    exponent = Z @ beside(tilt, Z) - beside(offset, Z, dtype)
    # The lower cap keeps the products clear of subnormal numbers, which are slow.
    odds = xp.exp(xp.clip(exponent, -MAX_EXPONENT, MAX_EXPONENT)) * (1 - to_dense(take_columns(Z, at)))
    weights = odds * weight[:, None]
    sums = (
        Z.T @ weights,
        class_indicators(block.y, n_classes, dtype) @ weights,
        xp.sum(weights * odds, axis=0),
    )
    return tuple(cast(total, np.float64) for total in sums)
