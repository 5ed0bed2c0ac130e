"""Times one step of many streams, each with its own state, and measures what a stream costs Legato in memory."""

import argparse
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench import command, engines, footprint
from bench.catalog import Arrays, Entry
from bench.check import Trial
from bench.engines import StreamsWay
from bench.job import Job, draw_calls
from bench.measure import Contender, Contenders, Result, measure_in_bursts
from bench.oracle import Oracle, Step, stacked
from bench.report import SPEEDUP, figure_column, rate_column
from bench.selection import parse_with_models

CHECKED_STEPS = 4
BATCH_SIZES = (16, 64, 256)
WHOLE = "{:,.0f}"


def _draw_streams(job: Job, count: int) -> tuple[list[Arrays], Arrays]:
    """Calls and their joined outputs, with a stream axis. Every stream has inputs of its own."""
    oracle = Oracle(job.entry, job.path)
    calls, expected = zip(*(draw_calls(oracle, job.entry, CHECKED_STEPS, seed) for seed in range(count)), strict=True)
    return [stacked(step) for step in zip(*calls, strict=True)], stacked(expected, axis=1)


def _in_batches(arrays: Arrays, stream_axis: int, size: int) -> Arrays:
    """Moves streams onto the model's batch axis, which must follow the stream axis."""
    return {
        name: array.reshape(*array.shape[:stream_axis], -1, size, *array.shape[stream_axis + 2 :])
        for name, array in arrays.items()
    }


def _shared_out(way: StreamsWay, job: Job, count: int) -> Step:
    """Gives each thread a share of the streams and an engine of its own, since a step is too small to split."""
    shares = [slice(*ends) for ends in itertools.pairwise(count * i // job.threads for i in range(job.threads + 1))]
    steps = [way(replace(job, threads=1), share.stop - share.start) for share in shares]
    pool, outputs = ThreadPoolExecutor(job.threads), job.new_outputs(count)

    def step_share(feeds: Arrays, step: Step, share: slice) -> None:
        for name, value in step({name: value[share] for name, value in feeds.items()}).items():
            outputs[name][share] = value

    def step_all(feeds: Arrays) -> Arrays:
        list(pool.map(partial(step_share, feeds), steps, shares))
        return outputs

    return step_all


def _ways(engine: str, threads: int, count: int) -> Iterator[tuple[str, StreamsWay]]:
    for label, way in engines.load(engine).STREAMS_WAYS.items():
        yield label, way
        if engine in engines.PEERS and 1 < threads <= count:
            yield f"{label}, a share per thread", partial(_shared_out, way)


def _contenders(job: Job, arguments: argparse.Namespace, scratch: Path) -> Contenders:
    entry, streams, contenders = job.entry, arguments.streams, {}
    calls, expected = _draw_streams(job, streams)

    def enter(engine: str, suffix: str, job: Job, count: int, calls: list[Arrays], expected: Arrays) -> None:
        for label, way in _ways(engine, job.threads, count):
            trial = Trial(partial(way, job, count), calls, expected, entry.kind)
            contenders[engine, label + suffix] = Contender.timed_as_checked(trial, parts=streams)

    for engine in arguments.engines:
        enter(engine, "", job, streams, calls, expected)
    sizes = {size for size in (*BATCH_SIZES, streams) if streams % size == 0} if entry.axes_named("batch") else set()
    for size in sorted(sizes):
        batch_job = command.job_of(entry.resized({"batch": size}), arguments, scratch, checked_calls=1)
        batches = [_in_batches(call, 0, size) for call in calls], _in_batches(expected, 1, size)
        for peer in (engine for engine in arguments.engines if engine in engines.PEERS):
            enter(peer, f", batches of {size}", batch_job, streams // size, *batches)
    return contenders


def _measure(entry: Entry, arguments: argparse.Namespace, scratch: Path) -> Result:
    job = command.job_of(entry, arguments, scratch, checked_calls=1)
    result = measure_in_bursts(entry, _contenders(job, arguments, scratch), arguments.seconds)
    if "legato" not in result.timings:
        return result
    memory = {"state bytes": footprint.state_bytes(job), "extra bytes": footprint.bytes_beyond_state(job)}
    return replace(result, figures=memory)


def main() -> None:
    parser = command.new_parser("bench.streams", __doc__)
    parser.add_argument("--streams", type=command.positive, default=256, help="default: 256")
    arguments, entries = parse_with_models(parser, ["stateful"], lambda entry: entry.kind == "stateful")
    caption = f"Stream-steps a second, over {arguments.streams} streams. The bytes are per stream of Legato."
    rates = [rate_column(engine, WHOLE) for engine in arguments.engines]
    memory = [figure_column(title, WHOLE) for title in ("state bytes", "extra bytes")]
    command.run(arguments, entries, _measure, caption, [*rates, SPEEDUP, *memory])


if __name__ == "__main__":
    main()
