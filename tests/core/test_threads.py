import multiprocessing

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from stablelearn import StableClassifier, datasets
from stablelearn._core.threads import _blas_pools, minimize_lbfgs, one_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_objective_keeps_its_threads_and_the_solver_has_one():
    _blas_pools.cache_clear()  # other tests load further copies of BLAS
    in_objective, in_solver = set(), set()

    def objective(point):
        in_objective.update(blas_threads())
        return ((point - 3) ** 2).sum()

    with threadpool_limits(2, "blas"):
        before = blas_threads()
        result = minimize_lbfgs(objective, np.zeros(2), callback=lambda _: in_solver.update(blas_threads()))
        assert blas_threads() == in_objective == before
    assert in_solver == {1}
    np.testing.assert_allclose(result.x, 3, atol=1e-5)


def test_overlapping_limits_leave_blas_as_it_was():
    _blas_pools.cache_clear()
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert blas_threads() == {1}
        assert blas_threads() == before


def fit_lucas():
    StableClassifier().fit(*datasets.make_lucas(300, random_state=0)[:2])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="This system cannot fork.")
def test_a_forked_child_can_fit_after_its_parent():
    fit_lucas()  # loads OpenMP, so that the limit below reaches it
    with threadpool_limits(2, "openmp"):
        fit_lucas()
        child = multiprocessing.get_context("fork").Process(target=fit_lucas)
        child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
