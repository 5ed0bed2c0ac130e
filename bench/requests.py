"""Times Legato with several asynchronous requests in flight, beside plain calls that share all threads."""

import argparse
from functools import partial
from pathlib import Path

import legato

from bench import command
from bench.catalog import STATELESS_KINDS, Entry
from bench.check import Trial
from bench.engines.legato import run_async
from bench.measure import Contender, Result, measure_in_bursts, one_stream_contenders
from bench.report import RATIO, Column, rate_column
from bench.selection import parse_with_models

ASYNC = "legato async"


def _measure(entry: Entry, arguments: argparse.Namespace, scratch: Path) -> Result:
    job = command.job_of(entry, arguments, scratch)
    trial = Trial(partial(run_async, job, arguments.requests), job.calls, job.expected, entry.kind)
    contenders = one_stream_contenders(job, ["legato"])
    contenders[ASYNC, "run_async"] = Contender.timed_as_checked(trial, parts=arguments.requests)
    return measure_in_bursts(entry, contenders, arguments.seconds)


def main() -> None:
    parser, cores = command.new_parser("bench.requests", __doc__, with_peers=False), legato.available_threads()
    parser.set_defaults(threads=cores)
    parser.add_argument("--requests", type=command.positive, default=4 * cores, help="at once (default: 4 a core)")
    arguments, entries = parse_with_models(parser, ["other", "large"], lambda entry: entry.kind in STATELESS_KINDS)
    caption = f"Calls a second: one after another, and {arguments.requests} at once on {cores} cores."
    gain = Column("gain", lambda result: result.ratio("legato", ASYNC), RATIO)
    command.run(arguments, entries, _measure, caption, [rate_column("legato"), rate_column(ASYNC), gain])


if __name__ == "__main__":
    main()
