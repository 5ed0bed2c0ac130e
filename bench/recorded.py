"""Times one stream whose chunks are all at hand, as in a recording, so that Legato can take many in a call."""

import argparse
from functools import partial
from pathlib import Path

from bench import command
from bench.catalog import Entry
from bench.check import Trial
from bench.engines.legato import run_chunks
from bench.job import Job
from bench.measure import Contender, Result, measure_in_bursts, one_stream_contenders
from bench.oracle import stacked
from bench.report import RATIO, SPEEDUP, Column, time_column
from bench.selection import parse_with_models

ONE_BY_ONE = "legato one by one"
CHECKED_CALLS = 3  # more than one, so that the state must carry over


def _many_chunks_a_call(job: Job, chunks: int) -> Contender:
    calls = [stacked(job.calls[start : start + chunks]) for start in range(0, len(job.calls), chunks)]
    expected = {name: joined.reshape(-1, chunks, *joined.shape[1:]) for name, joined in job.expected.items()}
    return Contender.timed_as_checked(Trial(partial(run_chunks, job), calls, expected, job.entry.kind), parts=chunks)


def _measure(entry: Entry, arguments: argparse.Namespace, scratch: Path) -> Result:
    chunks = arguments.chunks
    job = command.job_of(entry, arguments, scratch, CHECKED_CALLS * chunks)
    contenders = one_stream_contenders(job, arguments.engines, title=ONE_BY_ONE)
    if "legato" in arguments.engines:
        contenders["legato", "run_chunks"] = _many_chunks_a_call(job, chunks)
    if entry.axes_named("time"):
        longer = entry.resized({"time": entry.sizes[0]["time"] * chunks})
        longer_job = command.job_of(longer, arguments, scratch, CHECKED_CALLS)
        for (engine, way), contender in one_stream_contenders(longer_job, arguments.engines, parts=chunks).items():
            contenders[engine, f"{way}, chunks joined along time"] = contender
    return measure_in_bursts(entry, contenders, arguments.seconds)


def main() -> None:
    parser = command.new_parser("bench.recorded", __doc__)
    parser.add_argument("--chunks", type=command.positive, default=256, help="in a call (default: 256)")
    arguments, entries = parse_with_models(parser, ["stateful"], lambda entry: entry.kind == "stateful")
    caption = f"Microseconds per chunk, {arguments.chunks} a call. Peers take one, unless the file's time axis is open."
    gain = Column("gain", lambda result: result.ratio(ONE_BY_ONE, "legato"), RATIO)
    columns = [*map(time_column, arguments.engines), SPEEDUP, time_column(ONE_BY_ONE), gain]
    command.run(arguments, entries, _measure, caption, columns)


if __name__ == "__main__":
    main()
