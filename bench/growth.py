"""Times Legato at each model's usual input and at about ten times its elements, beside the growth of the arithmetic."""

import argparse
import math
from dataclasses import replace
from pathlib import Path

from bench import command
from bench.catalog import STATELESS_KINDS, Entry
from bench.engines.legato import profile
from bench.measure import Result, measure_in_bursts, one_stream_contenders
from bench.report import RATIO, Column, figure_column, shape_column, time_column
from bench.selection import leave_out, parse_with_models

FACTOR = 10
LARGER = "legato larger"
ELEMENTS, ARITHMETIC, EXCESS = "elements", "multiply-adds", "time over multiply-adds"


def _elements(entry: Entry) -> int:
    return math.prod(entry.inputs[0].shape)


def _larger(entry: Entry) -> Entry:
    """By its image or sequence axes as far as the model accepts, and by its batch for the rest."""
    larger = entry.scaled(FACTOR ** (1 / len(entry.extents))) if entry.extents else entry
    if not entry.axes_named("batch"):
        return larger
    return larger.resized({"batch": math.floor(FACTOR * _elements(entry) / _elements(larger) + 0.5)})


def _measure(entry: Entry, arguments: argparse.Namespace, scratch: Path) -> Result:
    usual, larger = (command.job_of(sized, arguments, scratch, checked_calls=1) for sized in (entry, _larger(entry)))
    contenders = one_stream_contenders(usual, ["legato"]) | one_stream_contenders(larger, ["legato"], title=LARGER)
    result = measure_in_bursts(entry, contenders, arguments.seconds)
    if (time := result.ratio(LARGER, "legato")) is None:
        return result
    fewer, more = (sum(step.multiply_adds for step in profile(job)) for job in (usual, larger))
    elements = _elements(larger.entry) / _elements(entry)
    return replace(result, figures={ELEMENTS: elements, ARITHMETIC: more / fewer, EXCESS: time * fewer / more})


def main() -> None:
    parser = command.new_parser("bench.growth", __doc__, with_peers=False)
    arguments, entries = parse_with_models(parser, ["other", "large"], lambda entry: entry.kind in STATELESS_KINDS)
    entries = leave_out(entries, lambda entry: not entry.sizes[0], "an open axis")
    columns = [
        *map(time_column, ["legato", LARGER]),
        shape_column(map(_larger, entries)),
        *(figure_column(title, RATIO) for title in (ELEMENTS, ARITHMETIC)),
        Column("time", lambda result: result.ratio(LARGER, "legato"), RATIO),
        figure_column(EXCESS, RATIO),
    ]
    caption = "Microseconds per call, then the larger input's shape and its ratios to the usual one."
    command.run(arguments, entries, _measure, caption, columns)


if __name__ == "__main__":
    main()
