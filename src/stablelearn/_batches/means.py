"""Explain how the columns' means moved: by the population, by the label's rate, or by a push on its effects.

Each explanation is a Gaussian prior on the vector of shifts, so its evidence has a closed form. A new class
mix moves every column along the difference between the classes' means, and is estimated from that (Lipton,
Wang and Smola 2018). A new rate of the label's own moves only its effects.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp, softmax

from stablelearn._batches.comparison import Comparison
from stablelearn._batches.evidence import PRIORS, log_student
from stablelearn._core.types import Array
from stablelearn._tables.target import Target

NOTHING, POPULATION, CLASS_MIX, OWN_RATE, PUSH = "nothing", "population", "class mix", "own rate", "push"
# The sizes that a move of the population may have, and that of the whitened label's, in deviations.
SIZES, RATE_SIZE = np.array([0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.3]), 0.6
# The usual change in the label's log odds.
LOG_ODDS_SIZE = 1.7
# Columns that a move should leave still stray by this share of it, since links are not linear; and
# the label's effects by the second share of a move in its own rate.
STRAY, RATE_STRAY = 0.1, 0.15
# A new rate is on offer from this probability.
RATE_CHANCE = 0.1


@dataclass(frozen=True)
class Means:
    """The likeliest `kind` of move; or, with a `rate`, the likeliest kind in which the label's rate is new.

    `of_rate` and `of_push` are the chances of a new rate and of a push on the suspects, by the means alone.
    """

    kind: str
    rate: Array | None = None
    of_rate: float = 0.0
    of_push: float = 0.0


class _Shifts:
    """The shifts of the features `at`, whitened in that order: each is then given those before it."""

    def __init__(self, pair: Comparison, at: Array) -> None:
        self.pair, self.at, self.noise = pair, at, pair.noise
        self.root = np.linalg.cholesky(pair.ridged(at))
        self.whitened = self.whiten(pair.shift[at])

    def whiten(self, values: Array) -> Array:
        return solve_triangular(self.root, values, lower=True, check_finite=False)

    def still(self) -> float:
        return float(_log_gaussian(self.whitened, self.noise))

    def among(self, part: Array, sizes: Array = SIZES) -> float:
        """The evidence if the features in `part` moved every which way, and the rest only followed."""
        moved = _log_gaussian(self.whitened[part], self.noise + sizes**2)
        rest = _log_gaussian(self.whitened[~part], self.noise + (STRAY * sizes) ** 2)
        return float(logsumexp(moved + rest) - np.log(len(sizes)))

    def along(self, directions: Array, size: float, noise: float) -> tuple[float, Array]:
        """The evidence for a step of about `size` along some whitened directions, and that step."""
        gram = directions.T @ directions + noise / size**2 * np.eye(directions.shape[1])
        step = np.linalg.solve(gram, directions.T @ self.whitened)
        gain = step @ gram @ step / noise - np.linalg.slogdet(gram * size**2 / noise)[1]
        return float(_log_gaussian(self.whitened, noise) + gain / 2), step

    def by_rate(self, follows: Array, target: Target) -> tuple[float, Array]:
        """The evidence that the label's rate changed and the features in `follows` with it; and that rate."""
        pair, held = self.pair, self.at[~follows]
        coef = np.linalg.solve(pair.ridged(held), pair.to_label[held])
        free = (1.02 + len(held) / pair.n_training) * np.eye(coef.shape[1]) - pair.to_label[held].T @ coef
        direct = (pair.to_label[self.at] - pair.before[np.ix_(self.at, held)] @ coef) * follows[:, None]
        direct = direct @ np.linalg.inv(free)
        directions = self.whiten(direct)
        step = self.along(directions, RATE_SIZE, self.noise)[1]
        size = np.linalg.norm(step)
        # The classes' means were estimated too, and a class that grows brings its own variance.
        noise = self.noise * (1 + 0.3 * size) + size**2 / pair.n_training
        # Only a new class mix moves the means exactly along those directions.
        noise += (RATE_STRAY * size * np.linalg.norm(directions)) ** 2 / follows.sum() * (not follows.all())
        evidence, _ = self.along(directions, RATE_SIZE, float(noise))
        # Their errors lengthen the directions, which would shorten the step.
        lengths, axes = np.linalg.eigh(directions.T @ directions)
        lengths = np.maximum(lengths - follows.sum() / pair.n_training, lengths / 2) + noise / RATE_SIZE**2
        base = pair.reference.base_rate
        rate = base + pair.unwhiten @ axes @ (axes.T @ (directions.T @ self.whitened) / lengths)
        possible, change = target.possible_rate(rate, base)
        # A rate that is impossible by many errors is no explanation, and one near zero is an unlikely one.
        step_back = np.linalg.lstsq(pair.unwhiten, rate - possible)[0]
        evidence += log_student(change, LOG_ODDS_SIZE, 8) - log_student(0, LOG_ODDS_SIZE, 8)
        return float(evidence - np.sum((directions @ step_back) ** 2) / noise / 2), possible


def _log_gaussian(values: Array, variance: Array | float) -> Array:
    return -(values @ values / variance + len(values) * np.log(variance)) / 2


def explain_means(pair: Comparison, usable: Array, target: Target) -> Means:
    """`usable` marks the summarised columns to go by."""
    roles, at = pair.reference.roles, np.flatnonzero(usable[pair.owner])
    if not at.size:
        return Means(NOTHING)
    at = at[np.lexsort((pair.owner[at], roles.is_suspect[pair.owner[at]]))]
    owner, shifts = pair.owner[at], _Shifts(pair, at)
    suspect, distance = roles.is_suspect[owner], np.abs(pair.shift[at])

    # The population moves as a whole, or by one column that the others follow, or by the label's causes.
    leaders = np.unique(owner[np.argsort(-distance)[:5]])
    led = [shifts.along(shifts.root[owner == j].T, 0.5, pair.noise)[0] for j in leaders]
    by_one = logsumexp(led, b=1 - 0.9 * roles.breaking[leaders]) - np.log(len(np.unique(owner)))
    moves = [shifts.among(np.ones_like(suspect)), by_one]
    odds, rates = {NOTHING: shifts.still()}, {}
    if suspect.any() and not suspect.all():
        moves.append(shifts.among(~suspect))
        odds[PUSH] = shifts.among(suspect, SIZES[3:]) + np.log(PRIORS.push / 0.4)
    odds[POPULATION] = logsumexp(moves) - np.log(len(moves))

    if pair.to_label.size:
        evidence, rates[CLASS_MIX] = shifts.by_rate(np.ones_like(suspect), target)
        odds[CLASS_MIX] = evidence + np.log(PRIORS.class_mix / 0.4)
        # Which columns are effects is uncertain, so a wider and a narrower guess are tried too.
        sure, moved = roles.breaking[owner] > 0.7, np.isin(owner, owner[distance > 3 * pair.noise**0.5])
        guesses = {0: suspect, 1: sure, 2: (sure | moved) & ~roles.is_cause[owner]} if suspect.any() else {}
        for number, effects in guesses.items():
            if effects.any() and not effects.all() and not (number and (effects == suspect).all()):
                evidence, rate = shifts.by_rate(effects, target)
                evidence += np.log(PRIORS.own_rate / 0.4 / (5 if number else 1))
                if evidence > odds.get(OWN_RATE, -np.inf):
                    odds[OWN_RATE], rates[OWN_RATE] = evidence, rate

    chance = dict(zip(odds, softmax([*odds.values()]).tolist(), strict=True))
    of_rate, of_push = sum(chance[kind] for kind in rates), chance.get(PUSH, 0.0)
    if of_rate < RATE_CHANCE:
        return Means(NOTHING if chance[NOTHING] > 0.5 else POPULATION, of_push=of_push)
    rate = np.average([*rates.values()], axis=0, weights=[chance[kind] for kind in rates])
    return Means(max(rates, key=chance.__getitem__), rate, of_rate, of_push)
