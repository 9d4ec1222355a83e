"""Dask input, on a real cluster of two worker processes."""

import os
import pickle
import signal
from itertools import pairwise

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import stablelearn
from stablelearn import CRLRClassifier, balancing_weights, discover_roles
from stablelearn._core import progress
from stablelearn._tables.training import training_set
from tests.helpers import orders

dask = pytest.importorskip("dask")
da, dd, distributed = map(pytest.importorskip, ["dask.array", "dask.dataframe", "distributed"])

N_ROWS = 1500
# Empty partitions at both ends and in the middle; the second holds one class and the only "rare" shops.
EDGES = [0, 0, 60, 700, 700, N_ROWS, N_ROWS]
# Loose tolerances save passes. The steps are the same on Dask, so the results must still agree.
MODELS = {
    "CRLRClassifier": {"tol": 0.05},
    "TwoStepClassifier": {"tol": 0.05},
    "CRLVQClassifier": {"random_state": 0},
    "StableClassifier": {"random_state": 0},
}


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        yield connected


@pytest.fixture
def in_process():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def table():
    X, y, _ = stablelearn.datasets.make_five_features(N_ROWS, random_state=0)
    X["shop"] = np.random.default_rng(0).choice(["north", "south", "east"], N_ROWS)
    X.loc[:59, "shop"], y.loc[:59] = "rare", 1
    X.iloc[100:200, 0] = np.nan
    return X, y.map({0: "no", 1: "yes"})


def cut(frame, edges=EDGES):
    pieces = [dask.delayed(frame.iloc[start:stop]) for start, stop in pairwise(edges)]
    return dd.from_delayed(pieces, meta=frame.iloc[:0])


def numbers(table):
    return table[0].drop(columns="shop").to_numpy(), table[1].to_numpy() == "yes"


def test_the_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(pid) for pid in [os.getpid(), *client.run(os.getpid).values()]]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


@pytest.mark.parametrize("name", MODELS)
def test_awkward_partitions_give_the_in_memory_model(client, table, name):
    X, y = table
    expected, model = (getattr(stablelearn, name)(**MODELS[name]) for _ in range(2))
    expected.fit(X, y)
    model.fit(cut(X), cut(y, [0, 333, N_ROWS]))
    chances, labels = model.predict_proba(cut(X)), model.predict(cut(X))
    assert isinstance(chances, da.Array)
    assert_allclose(chances.compute(), expected.predict_proba(X), atol=1e-4)
    assert_array_equal(labels.compute(), expected.predict(X))


def test_prototypes_stream_through_awkward_partitions(client, table):
    X, y = table
    # With a number of epochs it visits the partitions in turn, so only its decisions can be compared.
    expected = stablelearn.CRLVQClassifier(random_state=0).fit(X, y)
    model = stablelearn.CRLVQClassifier(random_state=0, epochs=3).fit(cut(X), cut(y))
    assert (model.predict(cut(X)).compute() == expected.predict(X)).mean() > 0.95
    model.partial_fit(cut(X), cut(y))
    assert model.score(X, y) > expected.score(X, y) - 0.03


def test_roles_of_a_dask_frame(client, table):
    X, y = table
    site = pd.Series(np.arange(N_ROWS) % 2)
    roles = discover_roles(cut(X), cut(y), environment=cut(site), random_state=0)
    assert_frame_equal(roles, discover_roles(X, y, environment=site, random_state=0), atol=1e-4)


def test_a_killed_worker_changes_nothing(client, table):
    X, y = numbers(table)
    chunked = da.from_array(X, chunks=(500, -1))
    before = client.run(os.getpid)

    def kill_one(steps, description, total):
        for step in steps:
            if (description, step) == ("Balancing", 2):
                holder, _ = max(client.has_what().items(), key=lambda held: len(held[1]))
                os.kill(before[holder], signal.SIGKILL)
            yield step

    with progress.watching(kill_one):
        model = CRLRClassifier(tol=0.05).fit(chunked, y)
    client.wait_for_workers(2, timeout=60)
    assert len(set(before.values()) - set(client.run(os.getpid).values())) == 1
    expected = CRLRClassifier(tol=0.05).fit(X, y)
    assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    assert_allclose(model.sample_weight_.compute(), expected.sample_weight_, atol=1e-9)


def test_weights_of_arrays_chunked_in_any_way(in_process, table):
    X, y = numbers(table)
    weight = 1.0 + np.arange(N_ROWS) % 3
    chunked = da.from_array(X, chunks=((0, 1, 999, 0, 500), 2))
    lazy = balancing_weights(
        chunked, da.from_array(y, chunks=400), sample_weight=da.from_array(weight, chunks=700)
    )
    assert_allclose(lazy.compute(), balancing_weights(X, y, sample_weight=weight), atol=1e-6)
    unknown_sizes = da.from_array(X, chunks=(600, -1))[da.from_array(y, chunks=600)]
    assert_allclose(balancing_weights(unknown_sizes).compute(), balancing_weights(X[y]), atol=1e-6)


def test_samples_do_not_depend_on_partitions(in_process, monkeypatch, table):
    monkeypatch.setattr("stablelearn._tables.partitioned.overview_size", lambda n_columns: 300)
    X, y = numbers(table)
    training = training_set(da.from_array(X, chunks=(170, -1)), y, environment=da.from_array(y, chunks=99))
    rows, local = training.rows, training_set(X, y).rows
    for size in (100, 800, 5000):
        for ours, theirs in zip(rows.sample(size), local.sample(size), strict=True):
            assert_array_equal(ours, theirs)
        assert_array_equal(training.sample_environment(size), local.sample(size).y)
    assert_array_equal(np.concatenate([block.X for block in rows.blocks()]), X)


def test_passes_are_few_and_prediction_is_lazy(in_process, table, tmp_path):
    X, y = numbers(table)
    reads = []
    counted = da.from_delayed(dask.delayed(lambda: reads.append(1) or X)(), X.shape, float)
    model = CRLRClassifier().fit(counted, y)
    assert len(reads) <= 10
    reads.clear()
    chances, expected = model.predict_proba(counted), model.predict_proba(X)
    assert not reads
    stablelearn.save(model, tmp_path / "model")
    for copy in (stablelearn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict_proba(X), expected)
    model.fit(X, ~y)
    assert_allclose(chances.compute(), expected)


def test_bad_dask_input_is_explained(in_process, table):
    X, y = table
    with pytest.raises(ValueError, match=r"label is missing .* row 801"):
        CRLRClassifier().fit(cut(X), cut(y.mask(y.index == 800)))
    with pytest.raises(ValueError, match="inconsistent numbers of rows"):
        CRLRClassifier().fit(cut(X), y[:-1])
    with pytest.raises(ValueError, match="one class"):
        CRLRClassifier().fit(cut(X), np.ones(N_ROWS))
    with pytest.raises(ValueError, match="0 rows"):
        CRLRClassifier().fit(cut(X, [0, 0]), y[:0])
    with pytest.raises(ValueError, match="missing: 'shop'"):
        CRLRClassifier().fit(X, y).predict(cut(X.drop(columns="shop")))


def test_labels_weights_and_sites_stay_with_rows_that_come_in_another_order_each_time(in_process):
    X, y = orders(900)
    whole = X.assign(y=y, share=X["price"] / 20, site=X["items"] % 2)
    table = cut(whole, [0, 300, 900]).map_partitions(lambda part: part.sample(frac=1), meta=whole[:0])
    training = training_set(table[list(X)], table["y"], table["share"], table["site"])
    for _ in range(2):
        cells, labels, weights = map(np.concatenate, zip(*training.rows.blocks(), strict=True))
        assert_array_equal(labels, pd.Series(y, X["price"])[cells[:, 0]])
        assert_allclose(weights, cells[:, 0] / 20)
        assert_array_equal(training.environment, cells[:, 1] % 2)
    model = CRLRClassifier().fit(X, y)
    assert model.score(table[list(X)], table["y"], table["share"]) == pytest.approx(
        model.score(X, y, whole["share"])
    )


def test_rows_that_change_between_computations_are_refused(in_process):
    X, y = orders(900)
    table = cut(X, [0, 300, 900]).map_partitions(
        lambda part: part.assign(price=np.random.default_rng().random()), meta=X[:0]
    )
    with pytest.raises(ValueError, match="persist"):
        CRLRClassifier().fit(table, y)
