import os
from importlib import import_module
from unittest import mock

import pytest

# scikit-learn 1.6 cannot import its estimator checks beside array-api-compat without this variable. SciPy
# reads it when it loads, so it is loaded first, and behaves as it does for users.
import_module("sklearn.base")
with mock.patch.dict(os.environ, SCIPY_ARRAY_API="1"):
    import_module("sklearn.utils.estimator_checks")


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes that listen on loopback only. A test opens its own client."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as local:
        yield local
