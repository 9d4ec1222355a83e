import os
import subprocess
import sys

SCRIPT = """
from stablelearn._core.compiling import compiled

@compiled()
def inner(x):
    return x + 1

@compiled()
def outer(x):
    return 2 * inner(x)

try:
    print(outer(1), sum(outer.dispatcher.stats.cache_hits.values()))
except OSError as error:
    print(error)
"""


def test_kernels_are_cached_and_a_damaged_cache_is_named(tmp_path):
    (script := tmp_path / "kernels.py").write_text(SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache := tmp_path / "cache")}

    def run():
        return subprocess.check_output([sys.executable, script], env=environment, text=True).strip()

    assert [run(), run()] == ["4 0", "4 1"]
    for stored in cache.rglob("*.nbc"):
        stored.write_bytes(stored.read_bytes()[:100])
    assert f"cache of compiled code in {cache}" in run()
