"""Side-by-side timing: every speed figure is a ratio of two times taken in one run."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    """Our cost beside a rival's or a baseline's. `limit` is the largest ratio we accept, if there is one."""

    job: str
    ours: float
    baseline_name: str
    baseline: float
    limit: float | None = None
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.ours / self.baseline


def seconds(work: Callable[[], object], repeats: int = 5, budget: float = 3.0) -> float:
    """The best wall time of `work`, repeated until `repeats` runs are done or `budget` seconds are spent."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def compare(
    job: str,
    ours: Callable[[], object],
    baseline_name: str,
    baseline: Callable[[], object],
    limit: float | None = None,
) -> Comparison:
    """Time both in turns, so that a slow spell of the machine falls on both."""
    turns = [(seconds(ours, 3, 0.5), seconds(baseline, 3, 0.5)) for _ in range(3)]
    best_ours, best_baseline = map(min, zip(*turns, strict=True))
    return Comparison(job, best_ours, baseline_name, best_baseline, limit)
