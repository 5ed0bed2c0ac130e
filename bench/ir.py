"""Checks and times Legato on each model's OpenVINO IR, as today's converter writes it, beside its ONNX file."""

import argparse
from dataclasses import replace
from pathlib import Path

import openvino

from bench import command
from bench.catalog import SMALL_KINDS, Entry
from bench.measure import Result, measure_in_bursts, one_stream_contenders
from bench.report import RATIO, Column, time_column
from bench.selection import parse_with_models

FROM_IR = "legato from IR"


def _measure(entry: Entry, arguments: argparse.Namespace, scratch: Path) -> Result:
    job, converted = command.job_of(entry, arguments, scratch), scratch / "model.xml"
    try:
        openvino.save_model(openvino.convert_model(job.path), converted, compress_to_fp16=False)
    except Exception:  # its converter raises types of its own
        return Result(entry.name, entry.kind, {}, {"openvino": "it cannot convert the model"})
    contenders = one_stream_contenders(job, ["legato"])
    contenders |= one_stream_contenders(replace(job, path=converted), ["legato"], title=FROM_IR)
    return measure_in_bursts(entry, contenders, arguments.seconds)


def main() -> None:
    arguments, entries = parse_with_models(command.new_parser("bench.ir", __doc__, with_peers=False), SMALL_KINDS)
    arguments.engines = ["legato", "openvino"]
    ratio = Column("IR over ONNX", lambda result: result.ratio(FROM_IR, "legato"), RATIO)
    command.run(
        arguments, entries, _measure, "Microseconds per call.", [time_column("legato"), time_column(FROM_IR), ratio]
    )


if __name__ == "__main__":
    main()
