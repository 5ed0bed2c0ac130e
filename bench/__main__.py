"""Checks Legato, ONNX Runtime, OpenVINO and MNN for the right answers, then times them in turns, all in f32."""

import argparse
import math
from dataclasses import replace
from pathlib import Path

from bench import command
from bench.catalog import SMALL_KINDS, STATELESS_KINDS, Entry
from bench.measure import Result, measure_in_bursts, one_stream_contenders
from bench.report import SPEEDUP, figure_column, shape_column, time_column
from bench.selection import leave_out, parse_with_models

SHARE = "of ceiling"


def _measure(entry: Entry, arguments: argparse.Namespace, scratch: Path) -> Result:
    job = command.job_of(entry, arguments, scratch)
    result = measure_in_bursts(entry, one_stream_contenders(job, arguments.engines), arguments.seconds)
    if "legato" not in result.timings or entry.kind not in STATELESS_KINDS:
        return result
    from bench.engines.legato import profile  # the peers can be timed without Legato installed

    seconds_at_ceiling = sum(step.share_of_ceiling * step.seconds for step in profile(job))
    seconds = job.threads * result.timings["legato"].microseconds / 1e6
    return replace(result, figures={SHARE: seconds_at_ceiling / seconds})


def _factor(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a positive number")
    return float(text)


def main() -> None:
    parser = command.new_parser("bench", __doc__)
    parser.add_argument("--batch", type=command.positive, metavar="N", help="the size of an open batch axis")
    parser.add_argument("--scale", type=_factor, metavar="F", help="multiplies each open image or sequence axis")
    arguments, entries = parse_with_models(parser, SMALL_KINDS)
    if arguments.batch:
        entries = leave_out(entries, lambda entry: not entry.axes_named("batch"), "an open batch axis")
        entries = [entry.resized({"batch": arguments.batch}) for entry in entries]
    if arguments.scale:
        entries = leave_out(entries, lambda entry: not entry.extents, "an open image or sequence axis")
        entries = [entry.scaled(arguments.scale) for entry in entries]

    columns = [*map(time_column, arguments.engines), SPEEDUP]
    if "legato" in arguments.engines and any(entry.kind in STATELESS_KINDS for entry in entries):
        columns.append(figure_column(SHARE, "{:.0%}"))
    if arguments.batch or arguments.scale:
        columns.append(shape_column(entries))
    command.run(arguments, entries, _measure, "Microseconds in f32 per call, or per token of a decoder.", columns)


if __name__ == "__main__":
    main()
