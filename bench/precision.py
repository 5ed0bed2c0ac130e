"""Times Legato in a low precision beside its own f32 and its peers, with each one's error against f32.

int16, int8 and f16 (weights) meet the peers in f32. bf16 meets OpenVINO's bf16. With int8-file, every engine gets the
model as ONNX Runtime's quantizer writes it.
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

from bench import command
from bench.catalog import Entry
from bench.job import Job, prepare
from bench.measure import Contenders, Result, measure_in_bursts, one_stream_contenders
from bench.quantized import int8_file
from bench.report import RATIO, SPEEDUP, Column, time_column
from bench.selection import parse_with_models

OWN_F32 = "legato f32"
INT16_TOLERANCE = 2e-3


def _narrowed(job: Job, mode: str, scratch: Path) -> Job:
    if mode == "int8-file":
        quantized = prepare(job.entry, int8_file(job.entry, job.path), job.threads, scratch)
        return replace(quantized, expected=job.expected, algorithms=job.algorithms)
    return replace(job, weights="f16") if mode == "f16" else replace(job, precision=mode)


def _within(contenders: Contenders, tolerance: float) -> Contenders:
    return {key: replace(own, trial=replace(own.trial, tolerance=tolerance)) for key, own in contenders.items()}


def _measure(entry: Entry, arguments: argparse.Namespace, scratch: Path) -> Result:
    job = command.job_of(entry, arguments, scratch)
    narrow = _narrowed(job, arguments.mode, scratch)
    alike = {"int8-file": arguments.engines, "bf16": ["legato", "openvino"]}.get(arguments.mode, ["legato"])
    is_held = arguments.mode == "int16" and not entry.states
    contenders = _within(
        one_stream_contenders(narrow, [name for name in arguments.engines if name in alike]),
        INT16_TOLERANCE if is_held else math.inf,
    )
    contenders |= one_stream_contenders(job, [name for name in arguments.engines if name not in alike])
    contenders |= one_stream_contenders(job, ["legato"], title=OWN_F32)
    return measure_in_bursts(entry, contenders, arguments.seconds)


def _error_column(engine: str) -> Column:
    def error(result: Result) -> float | None:
        return result.timings[engine].relative_error if engine in result.timings else None

    return Column(f"{engine} error", error, "{:.1e}")


def main() -> None:
    parser = command.new_parser("bench.precision", __doc__)
    parser.add_argument("mode", choices=["int16", "int8", "bf16", "f16", "int8-file"])
    arguments, entries = parse_with_models(parser, ("other", "large"))
    if arguments.mode == "bf16":
        arguments.engines = [name for name in arguments.engines if name in ("legato", "openvino")]
    inexact = arguments.engines if arguments.mode in ("bf16", "int8-file") else ["legato"]
    columns = [
        *map(time_column, arguments.engines),
        SPEEDUP,
        Column("over own f32", lambda result: result.ratio(OWN_F32, "legato"), RATIO),
        *map(_error_column, inexact),
    ]
    command.run(arguments, entries, _measure, f"Microseconds per call, with {arguments.mode}.", columns)


if __name__ == "__main__":
    main()
