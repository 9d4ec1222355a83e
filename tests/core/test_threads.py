from threadpoolctl import threadpool_info, threadpool_limits

from stablelearn._core.threads import idle_scipy_threads


def counts():
    return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_only_scipys_own_pool_is_limited_and_only_for_the_block():
    with threadpool_limits(2, "blas"):
        before = counts()
        with idle_scipy_threads():
            during = counts()
        assert counts() == before
    for path, count in during.items():
        assert count == (1 if "scipy.libs" in path or "scipy/.dylibs" in path else before[path])
