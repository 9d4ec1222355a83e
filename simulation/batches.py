"""New batches from a simulated world: unchanged, from a moved population, with a changed link, or faulty."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from simulation.batch_faults import FAULTS
from simulation.kinds import draw_world
from simulation.worlds import Change, Table, World
from stablelearn.shifts import select_on_label

# The roles' step is fitted on lower seeds.
FIRST_SEED = 100_000
UNCHANGED, MOVED, NEW_RATE, NEW_LINK, FAULTY = "unchanged", "moved", "new rate", "new link", "faulty"


class Batch(NamedTuple):
    """`family` is one of the five above. `struck` names the columns whose link or recording changed.

    `followers` are their descendants if the change is passed on to them. `selected_by` are those of them
    whose part in selecting the rows changed.
    """

    family: str
    kind: str
    X: pd.DataFrame
    y: np.ndarray
    struck: list[str]
    followers: Sequence[str] = ()
    selected_by: Sequence[str] = ()

    @property
    def broken(self) -> list[str]:
        return [*self.struck, *self.followers]


def training_table(number: int) -> tuple[World, Table, np.random.Generator]:
    """A world, its training rows, and a generator for its batches."""
    world, rng = draw_world(FIRST_SEED + number), np.random.default_rng([number, 2])
    return world, world.draw(int(500 * 10 ** rng.random()), rng), rng


def draw_batches(
    world: World, influential: list[str], rng: np.random.Generator, faults: Sequence[str] = tuple(FAULTS)
) -> Iterator[Batch]:
    """Up to five of the `faults` strike the `influential` columns, at home and in a moved population."""

    def size() -> int:
        return int(200 * 10 ** rng.random())

    for _ in range(2):
        yield Batch(UNCHANGED, UNCHANGED, *world.draw(size(), rng)[:2], [])
    moved = list(_moved(world, size(), rng))
    yield from moved
    X, y, _ = world.draw(2 * size(), rng)
    chance = np.exp(rng.normal(0, 0.9, y.max() + 1))
    kept = rng.random(len(y)) < (chance / chance.max())[y]
    yield Batch(NEW_RATE, "class mix", X[kept], y[kept], [])
    yield Batch(NEW_RATE, "own rate", *world.draw(size(), rng, Change(label_push=rng.normal(0, 0.6)))[:2], [])
    for kind, (change, struck) in _link_changes(world, rng).items():
        X, y, _ = world.draw(size(), rng, change)
        # Pushing a column leaves the selection as it was.
        selected_by = [name for name in struck if name in world.biased and name not in change.pushed]
        followers = world.descendants([name for name in struck if name in world.downstream])
        yield Batch(NEW_LINK, kind, X, y, struck, followers, selected_by)
    X, y, _ = world.draw(3 * size(), rng)
    column, rate = str(rng.choice(influential)), rng.choice([0.15, 0.3, 0.85])
    X, y = select_on_label(X, y, column, rate, random_state=rng)
    yield Batch(NEW_LINK, "rows selected", X, y, [column], selected_by=[column])
    for kind in rng.permutation(faults)[:5]:
        X, y = moved[rng.integers(len(moved))][2:4] if rng.random() < 0.5 else world.draw(size(), rng)[:2]
        if fault := FAULTS[kind](X, rng.permutation(influential).tolist(), rng):
            yield Batch(FAULTY, str(kind), fault.X, y, fault.struck)


def _moved(world: World, n_rows: int, rng: np.random.Generator) -> Iterator[Batch]:
    """Batches in which the label still depends on the columns as it did."""
    suspects = {*world.downstream, *world.stand_ins}
    upstream = [name for name in world.names.values() if name not in suspects]
    pushed = {name: rng.normal(0, 1.2) for name in rng.permutation(world.causes)[: rng.integers(1, 4)]}
    yield Batch(MOVED, "causes moved", *world.draw(n_rows, rng, Change(pushed=pushed))[:2], [])
    reach = rng.uniform(0.2, 0.7)
    elsewhere = Change(
        pushed={name: reach * rng.standard_t(3) for name in upstream},
        scaled={name: np.exp(reach / 2 * rng.normal()) for name in upstream},
    )
    yield Batch(MOVED, "another place", *world.draw(n_rows, rng, elsewhere)[:2], [])
    chosen = rng.permutation(world.causes)[: rng.integers(1, 3)].tolist()
    yield Batch(MOVED, "causes set anew", *world.draw(n_rows, rng, _set_anew(chosen, rng))[:2], [])
    if factors := world.hidden_factors:
        season = Change(hidden_pushed={int(rng.choice(factors)): rng.normal(0, 2)})
        yield Batch(MOVED, "another season", *world.draw(n_rows, rng, season)[:2], [])
    # An age band, or one month: a stretch of the rows in the order of one column.
    X, y, _ = world.draw(4 * n_rows, rng)
    order = X[rng.choice(upstream or X.columns)].sort_values(kind="stable").index.to_numpy()
    band = np.sort(order[rng.integers(4) * n_rows :][:n_rows])
    yield Batch(MOVED, "one band", X.iloc[band], y[band], [])


def _set_anew(names: list[str], rng: np.random.Generator) -> Change:
    """The columns ignore their parents, and have a new mean."""
    return Change(cut=tuple(names), pushed={name: rng.normal(0, 1.3) for name in names})


def _link_changes(world: World, rng: np.random.Generator) -> dict[str, tuple[Change, list[str]]]:
    if not (suspects := world.effects + world.selected):
        return {}
    one, *_ = some = rng.permutation(suspects)[: rng.integers(len(suspects)) + 1].tolist()
    changes = {
        "one link cut": (Change(cut=(one,)), [one]),
        "all links cut": (Change(cut=tuple(suspects)), suspects),
        "effects set anew": (_set_anew(some, rng), some),
        "link changed": (Change(relinked={one: rng.uniform(-1.2, 0.5)}), [one]),
        "effect pushed": (Change(pushed={one: rng.choice([-1, 1]) * rng.uniform(0.6, 2)}), [one]),
    }
    # An experiment on many columns at once, as in LUCAS. The causes among them still act on the label.
    share = rng.uniform(0.3, 1.3)
    many = [name for name in world.names.values() if name == one or rng.random() < share]
    changes["many set anew"] = _set_anew(many, rng), [name for name in many if name not in world.causes]
    if world.biased:
        factor = rng.uniform(-1.2, 0.3)
        changes["selection changed"] = Change(relinked=dict.fromkeys(world.biased, factor)), world.biased
    return changes
