"""The kinds of world, and how common each is. Together they are the prior that the fitted step learns."""

import copy
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn import datasets

from simulation.variables import CURVES, NOISES, Link, Mechanism, Variable
from simulation.worlds import SITE, Selection, World

# The share of worlds of each kind. The last four are like tables that nobody designed.
KINDS = {
    "unrelated": 0.02,
    "sparse": 0.24,
    "linear": 0.05,
    "discrete": 0.21,
    "independent": 0.10,
    "factors": 0.22,
    "real": 0.09,
    "diagnosis": 0.06,
    "measurements": 0.01,
}
DENSE_KINDS = ("factors", "real", "diagnosis", "measurements")
REAL_TABLES = ("breast_cancer", "diabetes", "wine", "digits")


class Builder:
    """Adds variables in causal order, in one world's style: how often they are curved, discrete or gappy."""

    def __init__(self, rng: np.random.Generator, numeric_label: bool) -> None:
        self.rng, self.numeric_label = rng, numeric_label
        self.curved, self.joint = rng.choice([0, 0.25, 0.6]), rng.choice([0, 0.2, 0.5])
        self.discrete, self.gappy = rng.choice([0, 0.3, 0.6, 0.9]), rng.choice([0, 0, 0.3])
        self.gates, self.nominal, self.is_gaussian = 0.05, 0.2, False
        self.negative, self.levels = 0.5, (2, 2, 2, 2, 3, 3, 4, 6, 12)
        self.variables = [Variable(shares=np.ones(1), hidden=True)]
        self.label, self.real_rows, self.is_coarse = -1, None, False
        self.selections: list[Selection] = []
        self.site_reach = self.site_slopes = self.tabled = 0.0
        self.evenness = (1.5, 6.0)

    def happens(self, chance: float) -> bool:
        return bool(self.rng.random() < chance)

    def log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def some(self, among: Sequence[int], count: float) -> list[int]:
        return self.rng.permutation(np.array(among, dtype=int))[: int(count)].tolist()

    @property
    def shown(self) -> list[int]:
        return [j for j, variable in enumerate(self.variables) if not variable.hidden and j != self.label]

    def pool_sites(self) -> None:
        """From here on, sites move a share of the variables, and change a share of the slopes."""
        self.variables[SITE].shares = self.rng.dirichlet(np.full(self.rng.integers(2, 9), 4.0))
        self.site_reach, self.site_slopes = self.rng.uniform(0.1, 0.8), self.rng.choice([0, 0.15, 0.5])

    def add(
        self,
        parents: Sequence[int] = (),
        explained: float = 0.5,
        sizes: Sequence[float] | None = None,
        n_levels: int | None = None,
        hidden: bool = False,
    ) -> int:
        """Add a variable, a number if `n_levels` is 0. `sizes` are those of its parents' weights."""
        rng, parents = self.rng, list(parents)
        sizes = list(rng.uniform(0.3, 1, len(parents)) if sizes is None else sizes)
        if self.happens(self.site_reach):
            explained = explained if parents else rng.uniform(0.03, 0.5)
            parents, sizes = [*parents, SITE], [*sizes, rng.uniform(0.1, 0.8) * (np.linalg.norm(sizes) or 1)]
        if n_levels is None:
            n_levels = rng.choice(self.levels) if self.happens(self.discrete) else 0
        is_nominal = n_levels > 2 and self.happens(self.nominal)
        n_mechanisms = (n_levels if is_nominal else 1) if parents else 0
        variable = Variable([self._mechanism(parents, sizes) for _ in range(n_mechanisms)], explained)
        variable.hidden, variable.noise = hidden, "normal" if self.is_gaussian else rng.choice(list(NOISES))
        if n_levels:
            shares = rng.dirichlet(np.full(n_levels, rng.choice(self.evenness))) + 0.02
            variable.shares = shares / shares.sum()
            variable.form = "text" if is_nominal or self.happens(0.5) else "number"
        elif not self.is_gaussian:
            variable.form = rng.choice(["number", "measure", "amount", "count"], p=[0.4, 0.3, 0.2, 0.1])
        if self.happens(self.gappy):
            by_site = rng.beta(0.4, 1, len(self.variables[SITE].shares))
            variable.gaps = by_site if self.happens(self.site_reach) else rng.uniform(0.02, 0.3)
        self.variables.append(variable)
        return len(self.variables) - 1

    def _mechanism(self, parents: list[int], sizes: list[float]) -> Mechanism:
        rng, links = self.rng, []
        for parent, size in zip(parents, sizes, strict=True):
            link, shares = (
                Link(parent, -size if self.happens(self.negative) else size),
                self.variables[parent].shares,
            )
            if shares is None:
                link.curve = str(rng.choice(list(CURVES))) if self.happens(self.curved) else "straight"
            elif len(shares) > 2 and (parent == SITE or self.happens(max(self.curved, self.nominal))):
                link.curve = rng.normal(size=len(shares))
            if parent != SITE and self.happens(self.site_slopes):
                link.site_factors = rng.normal(1, 0.5, len(self.variables[SITE].shares))
            links.append(link)
        n_products = rng.binomial(min(len(links) - 1, 3), self.joint)
        products = [(*self.some(range(len(links)), 2), 0.7 * rng.standard_t(2)) for _ in range(n_products)]
        mechanism = Mechanism(links, products, is_gate=len(links) <= 4 and self.happens(self.gates))
        if self.tabled and self.happens(self.tabled):
            shape = [len(self.variables[parent].shares) for parent in parents[:3]]
            mechanism.table = rng.normal(0, 0.7 * np.linalg.norm(sizes), shape)
        return mechanism

    def add_label(
        self, parents: Sequence[int], explained: float, sizes: Sequence[float] | None = None
    ) -> None:
        n_classes = 0 if self.numeric_label else self.rng.choice([2, 3, 5], p=[0.85, 0.1, 0.05])
        n_classes = self.rng.choice([3, 3, 4, 4, 5, 6]) if self.is_coarse else n_classes
        self.label = self.add(parents, explained, sizes, n_classes)
        if n_classes:
            rare = self.rng.uniform(0.08, 0.5)
            even = self.rng.dirichlet(np.full(n_classes, 8.0))
            self.variables[self.label].shares = np.array([1 - rare, rare]) if n_classes == 2 else even

    def add_effect(self, others: Sequence[int], explained: float) -> int:
        """Add a child of the label and of some `others`."""
        sizes = [self.log_uniform(0.4, 2.5), *self.rng.uniform(0.3, 1, len(others))]
        return self.add([self.label, *others], explained, sizes)

    def add_near_copies(self, among: Sequence[int], count: int) -> None:
        """Add second measurements and sums, such as a temperature at two hours of the day."""
        for _ in range(count):
            self.add(self.some(among, self.rng.choice([1, 1, 2, 3])), 1 - self.log_uniform(0.005, 0.3))

    def add_stand_ins(self, count: int) -> None:
        """Add other measurements of what the label's causes add up to, such as a second sensor's."""
        for _ in range(count * bool(self.variables[self.label].parents)):
            mechanism = copy.deepcopy(self.variables[self.label].mechanisms[0])
            for link in mechanism.links:
                link.weight *= self.rng.normal(1, 0.2)
            self.variables.append(Variable([mechanism], 1 - self.log_uniform(0.01, 0.4), is_stand_in=True))

    def add_some_effects(self, chance: float) -> None:
        for _ in range(self.rng.geometric(0.55) * self.happens(chance)):
            earlier = range(1, len(self.variables))
            others = self.some([j for j in earlier if j != self.label], self.rng.choice([0, 0, 1, 2]))
            effect = self.add_effect(others, self.log_uniform(0.08, 0.8))
            self.add_near_copies([effect], self.happens(0.2))

    def select(self, on_label: bool, count: int) -> None:
        """Select rows by some evenly spread columns that do not act on the label."""
        label, strength = (
            self.variables[self.label],
            self.rng.uniform(*((0.9, 2.4) if on_label else (1.5, 5))),
        )
        free = [j for j in self.shown if j < self.label and j not in label.parents]
        shares = {j: self.variables[j].shares for j in free}
        fit = [j for j in free if shares[j] is None or (on_label and shares[j].max() < 0.75)]
        for j in self.some(fit, count):
            self.selections.append(Selection(j, strength / count**0.3 * self.rng.choice([-1, 1]), on_label))


def _graph(world: Builder, size: int, explained: tuple[float, float], hidden: float) -> None:
    """A random acyclic graph. In half of them, a variable with many children is likelier to get more."""
    rng, n_parents, hubs = world.rng, world.rng.uniform(0.7, 2.4), world.rng.integers(2)
    label_at = rng.integers(size // 5 + 1, size - size // 10)
    n_effects = rng.choice(8, p=[0.1, 0.32, 0.24, 0.16, 0.08, 0.04, 0.03, 0.03])
    effects_at = world.some(range(label_at + 1, size), n_effects)
    n_children = np.zeros(size + 1)
    for position in range(size):
        earlier = np.array([j for j in range(1, len(world.variables)) if j != world.label], dtype=int)
        count = rng.geometric(0.3) if position == label_at else rng.poisson(2 * n_parents * position / size)
        odds = np.log1p(hubs * n_children[earlier])
        parents = earlier[np.argsort(-odds - rng.gumbel(size=len(earlier)))[: min(count, 8)]].tolist()
        n_children[parents] += 1
        if position == label_at:
            world.add_label(parents, rng.uniform(explained[0], max(explained[1], 0.6)))
        elif position in effects_at:
            world.add_effect(parents, rng.uniform(*explained))
        else:
            world.add(parents, rng.uniform(*explained), hidden=position > 0 and world.happens(hidden))


def _unrelated(world: Builder) -> None:
    """A label that nothing predicts, as when it is shuffled to check a method."""
    for _ in range(int(world.log_uniform(3, 40))):
        world.add(world.some(world.shown, world.rng.poisson(1.2)), world.rng.uniform(0.1, 0.8))
    world.add_label([], 0)


def _sparse(world: Builder) -> None:
    if world.happens(0.2):
        world.pool_sites()
    _graph(world, int(world.log_uniform(3, 60)), (0.15, 0.88), world.rng.choice([0, 0, 0.1, 0.25]))
    world.add_near_copies(world.shown, world.rng.poisson(0.3))


def _linear(world: Builder) -> None:
    world.curved = world.joint = world.discrete = world.gappy = world.gates = 0
    world.is_gaussian = True
    explained = [(0.01, 0.3), (0.2, 0.95)][world.rng.integers(2)]
    _graph(world, int(world.log_uniform(10, 90)), explained, 0)


def _discrete(world: Builder) -> None:
    """Like an expert's Bayesian network: categories, gates, tables, and links that can be nearly certain."""
    rng = world.rng
    world.discrete, world.gappy, world.gates, world.nominal = 1, 0, rng.choice([0, 0.15, 0.5]), 0.6
    world.joint, world.evenness, is_binary = rng.choice([0, 0.3]), (1.0, 3.0), world.happens(0.25)
    world.levels = (2,) if is_binary else (2, 2, 3, 3, 4, 5)
    world.is_coarse = world.happens(0.8) and not (world.numeric_label or is_binary)
    world.tabled = rng.choice([0, 0.5, 0.9]) * (not world.numeric_label)
    explained = [(0.05, 0.6), (0.4, 0.95), (0.7, 0.995)][rng.integers(3)]
    _graph(world, int(world.log_uniform(3, 70)), explained, 0)


def _independent(world: Builder) -> None:
    """Causes and noise that are unrelated, or nearly, with plain effects or with selected rows."""
    rng, on_label = world.rng, world.happens(0.55)
    world.discrete = rng.choice([0, 0.5, 1]) if on_label else rng.choice([0, 0, 0.3])
    overlap, width = rng.choice([0, 0, 0.1, 0.3]), int(world.log_uniform(5, 70))
    for _ in range(width):
        world.add(world.shown[-1:] if overlap else [], overlap)
    causes = world.some(world.shown, min(max(width * rng.uniform(0.15, 0.6), 2), 20))
    world.add_label(causes, 1 - world.log_uniform(0.02, 0.6))
    if on_label and world.happens(0.45):
        for _ in range(rng.integers(1, 5)):
            world.add_effect([], rng.uniform(0.1, 0.7))
    elif world.happens(0.8):
        world.select(on_label, rng.integers(1, 6) if on_label else rng.choice([1, 1, 2]))
    else:
        world.add_stand_ins(rng.integers(5))


def _label_on_many(world: Builder, hidden_causes: list[int]) -> None:
    """A label with a few strong causes and many weak ones, and most often no effect."""
    rng = world.rng
    causes = world.some(world.shown, max(len(world.shown) * rng.uniform(0.1, 0.9), 1))
    sizes = np.r_[rng.lognormal(0, 1.1, len(causes)), rng.lognormal(0.7, 0.7, len(hidden_causes))]
    world.add_label(causes + hidden_causes, rng.uniform(0.2, 0.97), sizes / sizes.max())
    world.add_stand_ins(world.happens(0.04))
    world.add_some_effects(0.22)
    if world.happens(0.28):
        world.select(world.happens(0.85), rng.choice([1, 1, 1, 2]))


def _factors(world: Builder) -> None:
    """Columns that hidden factors tie together, as a person's age, wealth and health do."""
    rng = world.rng
    # In many tables the good things go together, so that causes correlate much as effects would.
    world.negative, world.curved = rng.choice([0.05, 0.2, 0.5]), rng.choice([0.1, 0.3, 0.6])
    world.nominal = 0.5
    if world.happens(0.6):
        world.pool_sites()
    factors: list[int] = []
    for _ in range(rng.integers(1, 8)):
        factors.append(world.add(world.some(factors, rng.poisson(0.7)), rng.uniform(0.1, 0.5), hidden=True))
    strength, direct, copies = rng.uniform(0.3, 0.9), rng.uniform(0, 2), rng.choice([0, 0.1, 0.3])
    for position in range(int(world.log_uniform(6, 50))):
        if position and world.happens(copies):
            world.add_near_copies(world.shown, 1)
            continue
        parents = world.some(factors, 1 + rng.poisson(1.5)) + world.some(world.shown, rng.poisson(direct))
        world.add(parents, strength * rng.uniform(0.03, 1.1), rng.lognormal(-0.5, 0.7, len(parents)))
    _label_on_many(world, world.some(factors, rng.integers(len(factors) + 1)))


@cache
def _normal_scores(name: str) -> np.ndarray:
    values = getattr(datasets, f"load_{name}")().data
    scores = ndtri(rankdata(values[:, values.std(axis=0) > 0], axis=0) / (len(values) + 1))
    return (scores - scores.mean(axis=0)) / scores.std(axis=0)


def _smoothed_bootstrap(scores: np.ndarray) -> Callable[[int, np.random.Generator], np.ndarray]:
    """New rows near the real ones, with the same covariance."""

    def draw(n_rows: int, rng: np.random.Generator) -> np.ndarray:
        row, *others = scores[rng.integers(len(scores), size=(3, n_rows))]
        return (0.86**0.5 * row + 0.07**0.5 * (others[0] - others[1])).T

    return draw


def _real(world: Builder) -> None:
    """Columns of a table that ships with scikit-learn, some of them hidden, under a simulated label."""
    rng, scores = world.rng, _normal_scores(world.rng.choice(REAL_TABLES))
    scores = scores[:, world.some(range(scores.shape[1]), world.log_uniform(9, 50))]
    world.real_rows, share_hidden = _smoothed_bootstrap(scores), rng.choice([0, 0.15, 0.3])
    added = [world.add(hidden=j > 3 and world.happens(share_hidden)) for j in range(scores.shape[1])]
    _label_on_many(world, world.some([j for j in added if world.variables[j].hidden], 3))


def _diagnosis(world: Builder) -> None:
    """Some risk factors, a condition, and signs of it, which also depend on the risks and on the person."""
    rng, world.negative = world.rng, world.rng.choice([0.1, 0.3])
    if world.happens(0.6):
        world.pool_sites()
    traits = [world.add(n_levels=0, hidden=True) for _ in range(rng.integers(1, 4))]
    risks = [world.add(world.some(traits, 1), rng.uniform(0, 0.25)) for _ in range(rng.integers(2, 10))]
    # A diagnosis often merges grades of a condition, and a few risks outweigh the rest.
    world.is_coarse = world.happens(0.4) and not world.numeric_label
    world.add_label(risks + traits[:1], rng.uniform(0.2, 0.65), rng.lognormal(-0.5, 0.7, len(risks) + 1))
    for _ in range(rng.integers(3, 9)):
        others = world.some(traits, rng.integers(2)) + world.some(world.shown, rng.poisson(0.8))
        world.add_effect(others, rng.uniform(0.12, 0.6))


def _measurements(world: Builder) -> None:
    """The label comes first and the columns describe it, as the pixels of an image do."""
    rng = world.rng
    world.add_label([], 0)
    traits = [world.add([world.label], rng.uniform(0.05, 0.7), n_levels=0, hidden=True) for _ in range(4)]
    traits += [world.add(n_levels=0, hidden=True) for _ in range(rng.integers(4))]
    for _ in range(int(world.log_uniform(5, 40))):
        world.add(world.some(traits, rng.integers(1, 4)), rng.uniform(0.2, 0.9))


_BUILDERS = dict(
    zip(
        KINDS,
        (_unrelated, _sparse, _linear, _discrete, _independent, _factors, _real, _diagnosis, _measurements),
        strict=True,
    )
)


def draw_world(seed: int, kind: str | None = None, numeric_label: bool = False) -> World:
    """The world of a seed: of one of the `KINDS`, or of a kind drawn by their shares."""
    rng = np.random.default_rng(seed)
    kind = kind or str(rng.choice(list(KINDS), p=list(KINDS.values())))
    world = Builder(rng, numeric_label)
    _BUILDERS[kind](world)
    return World(kind, world.variables, world.label, world.selections, world.real_rows, world.is_coarse, rng)
