"""One variable of a world: how it follows from its parents, and how a table shows it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

CURVES = {
    "straight": lambda v: v,
    "saturating": lambda v: np.tanh(1.5 * v),
    "hinge": lambda v: np.logaddexp(0, 3 * v),
    "step": lambda v: (v > 0.3) * 1.0,
    "growing": lambda v: np.exp(0.6 * v.clip(-3, 3)),
    "valley": lambda v: np.abs(v - 0.2),
    "wave": lambda v: np.cos(1.5 * v + 0.8),
}
NOISES = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "heavy": lambda rng, n: rng.standard_t(5, n) / 1.29,
    "skewed": lambda rng, n: (rng.gamma(2, size=n) - 2) / 1.41,
    "flat": lambda rng, n: (rng.random(n) - 0.5) * 3.46,
}


@dataclass
class Standardiser:
    """Scales as in its first call, the world's untouched draw, so that later changes are passed on."""

    moments: tuple[float, float] | None = None

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.moments is None:
            self.moments = values.mean(), values.std() + 1e-9
        return (values - self.moments[0]) / self.moments[1]


@dataclass
class Link:
    """A parent's term: `weight` times a curve of its value, or times a number for each of its levels."""

    parent: int
    weight: float
    curve: str | np.ndarray = "straight"
    site_factors: np.ndarray | None = None
    standard: Standardiser = field(default_factory=Standardiser)

    def term(self, values: np.ndarray, site: np.ndarray) -> np.ndarray:
        shaped = CURVES[self.curve](values) if isinstance(self.curve, str) else self.curve[values.astype(int)]
        term = self.weight * self.standard(shaped)
        return term if self.site_factors is None else term * self.site_factors[site]


@dataclass
class Mechanism:
    """Joins its links' terms by a sum with `products` of pairs, or by their maximum, as an OR gate does.

    `table` has an axis for the levels of each of the first parents, and adds a number for each combination.
    """

    links: list[Link]
    products: list[tuple[int, int, float]] = field(default_factory=list)
    is_gate: bool = False
    table: np.ndarray | None = None
    standard: Standardiser = field(default_factory=Standardiser)

    def signal(self, values: np.ndarray, site: np.ndarray, factors: dict[int, float]) -> np.ndarray:
        """`values` has a row for each variable. `factors` multiplies the terms of some parents."""
        terms = [link.term(values[link.parent], site) * factors.get(link.parent, 1) for link in self.links]
        total = np.max(terms, axis=0) if self.is_gate else np.sum(terms, axis=0)
        for first, second, weight in self.products:
            total = total + weight * terms[first].clip(-2, 2) * terms[second].clip(-2, 2)
        if self.table is not None:
            tabled = self.links[: self.table.ndim]
            size = np.prod([factors.get(link.parent, 1) for link in tabled])
            total = total + size * self.table[tuple(values[link.parent].astype(int) for link in tabled)]
        return self.standard(total)


@dataclass
class Variable:
    """A number, or with `shares` a category whose levels are about that common.

    The parents give the share `explained` of its variance. With one mechanism, levels are slices of one
    score, in order. With one mechanism for each level, the highest score wins.
    """

    mechanisms: list[Mechanism] = field(default_factory=list)
    explained: float = 0
    noise: str = "normal"
    shares: np.ndarray | None = None
    form: str = "number"
    gaps: float | np.ndarray = 0
    hidden: bool = False
    is_stand_in: bool = False
    cuts: np.ndarray | None = None

    @property
    def parents(self) -> list[int]:
        return [link.parent for link in self.mechanisms[0].links] if self.mechanisms else []

    def scores(
        self, values: np.ndarray, site: np.ndarray, factors: dict[int, float], rng: np.random.Generator
    ) -> np.ndarray:
        """Standardised scores, of shape (n_mechanisms or 1, n_rows)."""
        noise = np.array([NOISES[self.noise](rng, len(site)) for _ in self.mechanisms or [None]])
        if not self.mechanisms:
            return noise
        signals = np.array([mechanism.signal(values, site, factors) for mechanism in self.mechanisms])
        return self.explained**0.5 * signals + (1 - self.explained) ** 0.5 * noise

    def settle(self, scores: np.ndarray) -> np.ndarray:
        """The number, or the level's code."""
        if self.shares is None:
            return scores[0]
        if len(scores) > 1:
            return (scores + ndtri(self.shares)[:, None]).argmax(axis=0)
        if self.cuts is None:
            self.cuts = np.quantile(scores[0], self.shares.cumsum()[:-1])
        return self.cuts.searchsorted(scores[0])

    def show(self, values: np.ndarray, site: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The column as a table would hold it. `gaps` is a share of the rows, or one for each site."""
        match self.form:
            case "text":
                cells = np.array([f"level {code}" for code in range(len(self.shares))], object)
                cells = cells[values.astype(int)]
            case "amount":
                cells = np.round(40 * np.exp(values.clip(-8, 8)), 2)
            case "count":
                cells = np.floor(np.exp(values.clip(-8, 8)))
            case "measure":
                cells = np.round(70 + 12 * values, 1)
            case _:
                cells = values
        if not np.any(self.gaps):
            return cells
        share = self.gaps[site] if np.ndim(self.gaps) else self.gaps
        return np.where(rng.random(len(site)) < share, None if self.form == "text" else np.nan, cells)
