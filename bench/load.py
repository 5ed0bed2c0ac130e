"""Times each engine from a file to its first result, less one warm run. Each has its own quickest kind of file."""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path

from bench import command, engines
from bench.catalog import Entry
from bench.check import CRASHED, Trial, check, in_child
from bench.job import Job
from bench.measure import Result, Timing
from bench.oracle import Step
from bench.report import SPEEDUP, time_column
from bench.selection import parse_with_models
from bench.timing import seconds_of

LOADS = 5


def _loaded(way: engines.LoadWay, job: Job) -> Step:
    return way(job)()


def _load_times(way: engines.LoadWay, job: Job, count: int) -> list[float]:
    load, feeds, times = way(job), job.calls[0], []
    for _ in range(count):
        start = time.perf_counter()
        step = load()
        step(feeds)
        first = time.perf_counter() - start
        times.append(first - min(seconds_of(step, feeds) for _ in range(3)))
        del step
    return times


def _median_time(way: engines.LoadWay, job: Job, is_fresh: bool) -> float | None:
    children, count = (LOADS, 1) if is_fresh else (1, LOADS)
    runs = [in_child(partial(_load_times, way, job, count)) for _ in range(children)]
    times = [seconds for run in runs if run for seconds in run]
    return statistics.median(times) if len(times) == LOADS else None


def _measure(entry: Entry, arguments: argparse.Namespace, scratch: Path) -> Result:
    job = command.job_of(entry, arguments, scratch, checked_calls=2)
    timings: dict[str, Timing] = {}
    failures: dict[str, str] = {}
    for name in arguments.engines:
        engine = engines.load(name)
        for label, way in (engine.ONNX_WAYS if arguments.onnx else engine.LOAD_WAYS).items():
            verdict = check(Trial(partial(_loaded, way, job), job.calls, job.expected, entry.kind))  # writes the file
            seconds = None if verdict.failure else _median_time(way, job, arguments.fresh)
            if seconds is None:
                failures[name] = verdict.failure or CRASHED
            elif name not in timings or 1e6 * seconds < timings[name].microseconds:
                timings[name] = Timing(1e6 * seconds, {}, label, verdict.error)
    return Result(entry.name, entry.kind, timings, {name: why for name, why in failures.items() if name not in timings})


def main() -> None:
    parser = command.new_parser("bench.load", __doc__, in_bursts=False)
    parser.add_argument("--onnx", action="store_true", help="start from the ONNX file, which MNN cannot")
    parser.add_argument("--fresh", action="store_true", help="make each load the first of its process")
    arguments, entries = parse_with_models(
        parser, ["stateful", "other", "large"], lambda entry: entry.kind != "decoder"
    )
    caption = f"Microseconds, as the median of {LOADS} loads with the file in the system's cache."
    command.run(arguments, entries, _measure, caption, [*map(time_column, arguments.engines), SPEEDUP])


if __name__ == "__main__":
    main()
