"""Rows that belong together never fall on both sides of a split."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from simulation import draw_world
from stablelearn import audit
from stablelearn._audit.environments import environment_folds
from stablelearn._audit.sample import Sample


def draw(X, y, **given):
    return Sample.draw(X, y, np.random.default_rng(0), max_rows=50_000, **given)


def visits(n_people, n_visits, own_effect=None, n_readings=1):
    """Each person's rounded traits, and each visit's readings. With no `own_effect` the label is a trait."""
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(n_people), n_visits)
    traits = rng.normal([50, 170, 75], [15, 10, 13], (n_people, 3)).round([0, 1][n_people > 500])
    readings = rng.normal(size=(len(person), n_readings))
    X = pd.DataFrame(traits[person], columns=["age", "height", "weight"]).join(
        pd.DataFrame(readings.round(2))
    )
    if own_effect is None:
        return X, rng.integers(2, size=n_people)[person], person
    margin = own_effect * rng.normal(size=n_people)[person] + readings[:, 0] + rng.logistic(size=len(person))
    return X, (margin > 0).astype(int), person


def is_divided(groups, held):
    return bool(set(groups[held]) & set(groups[~held]))


@pytest.mark.parametrize(
    "design", [(150, 20), (30, 100), (1500, 2, None, 15), (150, 20, 1.5), (200, 10, 2, 10)], ids=str
)
def test_people_are_found_by_the_columns_that_they_keep(design):
    X, y, person = visits(*design)
    sample = draw(X, y)
    assert sample.subjects.columns.tolist() == [0, 1, 2]
    assert not is_divided(person, sample.held)


def test_people_are_found_by_an_id_whose_label_never_changes():
    X, y, person = visits(150, 20)
    assert not is_divided(person, draw(X[[0]].assign(patient=[f"p{i}" for i in person]), y).held)


def test_shops_and_groups_that_say_nothing_of_the_label_are_not_people():
    X, y, shop = visits(200, 15, own_effect=1)
    assert draw(X.assign(shop=[f"s{i}" for i in shop]), y).subjects is None
    assert draw(*visits(30, 100, own_effect=1)[:2]).subjects is None
    assert draw(*visits(150, 20, own_effect=0)[:2]).subjects is None


def test_one_quantity_in_two_units_is_not_a_person():
    celsius = np.random.default_rng(0).normal(size=3000).round(2)
    assert draw(np.c_[celsius, 1.8 * celsius + 32, np.arange(3000) ** 0.5], celsius > 0).subjects is None


@pytest.mark.filterwarnings("ignore::stablelearn.LeakageWarning")
def test_the_chance_repeats_of_discrete_tables_are_not_people():
    rng = np.random.default_rng(0)
    for seed in range(20):
        assert draw(*draw_world(seed, "discrete").draw(2000, rng)[:2]).subjects is None


def test_a_model_that_recognises_people_is_not_flattered_and_the_user_is_told():
    X, y, _ = visits(150, 20)
    X, memoriser = X.rename(columns=str), {"memoriser": KNeighborsClassifier(1)}
    result = audit(X, y, estimators=memoriser)
    assert result.scores.loc["memoriser", "unshifted"] > 0.3
    assert any(note.startswith("150 people") and "'height'" in note for note in result.warnings)
    assert audit(X, y, estimators=memoriser, groups=range(3000)).scores.loc["memoriser", "unshifted"] < 0.05


def test_named_groups_and_copies_are_joined_and_an_id_stays_out():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3))).assign(id=[f"r{i}" for i in range(300)])
    rows, household = rng.integers(300, size=900), rng.integers(6000, size=900).astype(float)
    household[:300] = np.nan
    sample = draw(X.iloc[rows].assign(household=household), rows % 2, groups="household")
    assert not is_divided(rows, sample.held) and not is_divided(household[300:], sample.held[300:])
    assert 0.2 < sample.held.mean() < 0.4
    assert sample.schema.left_out == {"id": "id"} and "household" not in sample.schema.names


def test_people_who_are_in_every_environment_stay_on_one_side_of_each_fold():
    X, y, person = visits(100, 6)
    folds = environment_folds(draw(X, y, groups=person, environment=np.arange(600) % 3))
    assert len(folds) == 3
    assert not any(set(person[fold.training]) & set(person[fold.held]) for fold in folds)
