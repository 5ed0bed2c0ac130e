"""Times several calls in turns, so that whatever else the machine is doing falls on all of them alike."""

import gc
import itertools
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from bench.catalog import Arrays
from bench.oracle import Step

Key = TypeVar("Key")

BURST_SECONDS = 0.005
FEWEST_ROUNDS = 5
DISTINCT_INPUTS = 16  # few enough to stay in the cache, as an input that was just produced would be
PACED_BLOCK_STEPS = 30


@dataclass(frozen=True)
class Runner:
    step: Step
    calls: list[Arrays]
    parts: int = 1  # the tokens, streams or chunks that share a call's time


@dataclass(frozen=True)
class Reading:
    microseconds: float  # per part
    latencies: dict[str, float] = field(default_factory=dict)  # in microseconds, by percentile


def seconds_of(step: Callable[[Arrays], object], feeds: Arrays) -> float:
    start = time.perf_counter()
    step(feeds)
    return time.perf_counter() - start


def _seconds_per_call(runner: Runner, count: int) -> float:
    step, calls = runner.step, runner.calls[:DISTINCT_INPUTS]
    burst = list(itertools.islice(itertools.cycle(calls), count))
    step(calls[-1])  # brings back the weights that the previous engine pushed out of the cache
    start = time.perf_counter()
    for feeds in burst:
        step(feeds)
    return (time.perf_counter() - start) / count


def best_microseconds(runners: Mapping[Key, Runner], seconds: float) -> dict[Key, Reading]:
    """The time in each runner's best burst: interference only ever adds time."""
    estimates = {key: _seconds_per_call(runner, 1) for key, runner in runners.items()}
    best = dict.fromkeys(runners, math.inf)
    deadline = time.perf_counter() + seconds
    rounds = 0
    while runners and (rounds < FEWEST_ROUNDS or time.perf_counter() < deadline):
        for key, runner in runners.items():
            count = math.ceil(BURST_SECONDS / min(estimates[key], best[key]))
            best[key] = min(best[key], _seconds_per_call(runner, count))
        rounds += 1
    return {key: Reading(value * 1e6 / runners[key].parts) for key, value in best.items()}


def _paced_block(runner: Runner, count: int, period: float) -> list[tuple[float, float]]:
    """Each step's CPU time and latency, in seconds."""
    step, samples = runner.step, []
    step(runner.calls[-1])  # or the first step would pay for what the previous engine did to the caches
    due = time.perf_counter() + period
    for call in itertools.islice(itertools.cycle(runner.calls), count):
        time.sleep(max(0, due - time.perf_counter()))
        due = time.perf_counter() + period
        feeds = {name: value.copy() for name, value in call.items()}  # a live input has just been written
        time.process_time()  # the clock's own code has gone cold too
        cpu_start, start = time.process_time(), time.perf_counter()  # of the process: a step may use other threads
        step(feeds)
        end, cpu_end = time.perf_counter(), time.process_time()
        samples.append((cpu_end - cpu_start, end - start))
    return samples


def _paced_reading(samples: list[tuple[float, float]]) -> Reading:
    cpu_times, latencies = np.transpose(samples) * 1e6
    p50, p99, worst = map(float, np.percentile(latencies, [50, 99, 100]))
    return Reading(float(cpu_times.mean()), {"p50": p50, "p99": p99, "worst": worst})


def paced_microseconds(runners: Mapping[Key, Runner], steps: int, period: float) -> dict[Key, Reading]:
    """The mean CPU time of steps that start `period` seconds apart, with sleep between them."""
    samples: dict[Key, list[tuple[float, float]]] = {key: [] for key in runners}
    gc.disable()  # a collection would become some engine's worst case
    try:
        for done in range(0, steps, PACED_BLOCK_STEPS):
            for key, runner in runners.items():
                samples[key] += _paced_block(runner, min(PACED_BLOCK_STEPS, steps - done), period)
    finally:
        gc.enable()
    return {key: _paced_reading(taken) for key, taken in samples.items()}
