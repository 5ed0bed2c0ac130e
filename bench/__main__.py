"""Checks Legato, ONNX Runtime, OpenVINO and MNN for the right answers, then times them in turns, all in f32."""

import argparse
from pathlib import Path

from bench import command
from bench.catalog import SMALL_KINDS, Entry
from bench.measure import Result, measure_in_bursts, one_stream_contenders
from bench.report import SPEEDUP, time_column
from bench.selection import parse_with_models


def _measure(entry: Entry, arguments: argparse.Namespace, scratch: Path) -> Result:
    job = command.job_of(entry, arguments, scratch)
    return measure_in_bursts(entry, one_stream_contenders(job, arguments.engines), arguments.seconds)


def main() -> None:
    arguments, entries = parse_with_models(command.new_parser("bench", __doc__), SMALL_KINDS)
    columns = [*map(time_column, arguments.engines), SPEEDUP]
    command.run(arguments, entries, _measure, "Microseconds per call, or per token of a decoder.", columns)


if __name__ == "__main__":
    main()
