"""Times steps at the pace of a live stream, where caches go cold in the sleep between one chunk and the next."""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

from bench import command, footprint
from bench.catalog import Entry
from bench.job import prepare
from bench.measure import Result, measure, one_stream_contenders
from bench.report import SPEEDUP, Column, time_column
from bench.selection import parse_with_models
from bench.timing import paced_microseconds

HEAT_STEPS = 20


def _measure(entry: Entry, arguments: argparse.Namespace, scratch: Path) -> Result:
    assert entry.ms_per_call
    job = command.job_of(entry, arguments, scratch)
    # The heat is paced too: the way that is quickest in a tight loop need not be so from cold.
    heat = partial(paced_microseconds, steps=min(HEAT_STEPS, arguments.steps), period=entry.ms_per_call / 1000)
    return measure(entry, one_stream_contenders(job, arguments.engines), heat, partial(heat, steps=arguments.steps))


def _idle_figure(entry: Entry, arguments: argparse.Namespace) -> dict[str, float]:
    threads = max(2, arguments.threads, len(os.sched_getaffinity(0)))
    with tempfile.TemporaryDirectory() as scratch:
        job = prepare(entry, command.located(entry, arguments), threads, Path(scratch), checked_calls=1)
        seconds = footprint.idle_cpu_seconds(job)
    call = f"{footprint.IDLE_STREAMS} streams of {entry.name} on {threads} threads"
    return {f"Milliseconds of CPU time in the idle second after Legato steps {call}": seconds * 1000}


def _latency_column(whose: str, percentile: str) -> Column:
    def latency(result: Result) -> float | None:
        engine = result.fastest_peer if whose == "peer" else whose
        return result.timings[engine].latencies[percentile] if engine and engine in result.timings else None

    return Column(f"{whose} {percentile}", latency)


def main() -> None:
    parser = command.new_parser("bench.paced", __doc__, in_bursts=False)
    parser.add_argument("--steps", type=command.positive, default=300, help="of each engine (default: 300)")
    arguments, entries = parse_with_models(parser, ["stateful"], lambda entry: entry.ms_per_call)
    idle = _idle_figure(entries[0], arguments) if "legato" in arguments.engines else {}  # before the peers load
    caption = "Microseconds per step at real-time pace: mean CPU time, then latency of Legato and the fastest peer."
    latencies = [_latency_column(whose, which) for whose in ("legato", "peer") for which in ("p50", "p99", "worst")]
    command.run(
        arguments, entries, _measure, caption, [*map(time_column, arguments.engines), SPEEDUP, *latencies], idle
    )


if __name__ == "__main__":
    main()
