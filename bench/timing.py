"""Times several calls in turns, so that whatever else the machine is doing falls on all of them alike."""

import itertools
import math
import time
from collections.abc import Mapping
from typing import TypeVar

from bench.catalog import Arrays
from bench.oracle import Step

Key = TypeVar("Key")

BURST_SECONDS = 0.005
FEWEST_ROUNDS = 5
DISTINCT_INPUTS = 16  # few enough to stay in the cache, as an input that was just produced would be


def _seconds_per_call(step: Step, calls: list[Arrays], count: int) -> float:
    burst = list(itertools.islice(itertools.cycle(calls), count))
    step(calls[-1])  # brings back the weights that the previous engine pushed out of the cache
    start = time.perf_counter()
    for feeds in burst:
        step(feeds)
    return (time.perf_counter() - start) / count


def best_microseconds(steps: Mapping[Key, Step], calls: list[Arrays], seconds: float) -> dict[Key, float]:
    """The time per call in each step's best burst: interference only ever adds time."""
    calls = calls[:DISTINCT_INPUTS]
    estimates = {key: _seconds_per_call(step, calls, 1) for key, step in steps.items()}
    best = dict.fromkeys(steps, math.inf)
    deadline = time.perf_counter() + seconds
    rounds = 0
    while steps and (rounds < FEWEST_ROUNDS or time.perf_counter() < deadline):
        for key, step in steps.items():
            count = math.ceil(BURST_SECONDS / min(estimates[key], best[key]))
            best[key] = min(best[key], _seconds_per_call(step, calls, count))
        rounds += 1
    return {key: value * 1e6 for key, value in best.items()}
