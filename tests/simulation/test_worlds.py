import numpy as np
import pandas as pd
import pytest

from simulation import KINDS, Change, draw_world


def draw(world, change=None, n_rows=2000):
    return world.draw(n_rows, np.random.default_rng(0), change)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("numeric_label", [False, True])
def test_a_seed_decides_the_world(kind, numeric_label):
    first, again = (draw(draw_world(3, kind, numeric_label), n_rows=300) for _ in range(2))
    pd.testing.assert_frame_equal(first.X, again.X)
    assert len(first.X) == 300
    assert (len(np.unique(first.y)) == 300) == numeric_label


@pytest.mark.parametrize("seed", range(5))
def test_changes_reach_the_label_through_its_causes_only(seed):
    world = draw_world(seed, "linear", numeric_label=True)
    moved = draw(world, Change(pushed=dict.fromkeys(world.downstream, 2)))
    np.testing.assert_array_equal(moved.y, draw(world).y)
    assert np.abs(draw(world, Change(pushed={world.causes[0]: 2})).y - draw(world).y).mean() > 0.05


@pytest.mark.parametrize("seed", range(5))
def test_cut_and_irrelevant_columns_are_unrelated_to_the_label(seed):
    world = draw_world(seed, "linear")
    X, y, _ = draw(world, Change(cut=tuple(world.effects)))
    unrelated = [*world.effects, *X.columns[world.roles == "irrelevant"]]
    assert X[unrelated].corrwith(pd.Series(y)).abs().max() < 4 / len(y) ** 0.5


def test_selection_ties_a_column_to_the_label_and_can_be_reversed():
    worlds = (draw_world(seed, "independent", numeric_label=True) for seed in range(50))
    world = next(world for world in worlds if len(world.selected) == 1)
    (name,) = world.selected
    tables = draw(world), draw(world, Change(relinked={name: -1})), draw(world, Change(cut=(name,)))
    kept, reversed_, cut = (X[name].corr(pd.Series(y), "spearman") for X, y, _ in tables)
    assert kept * reversed_ < -0.1
    assert abs(cut) < 0.2
