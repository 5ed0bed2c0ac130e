"""Calls one Legato program at many random shapes, to show that memory levels off and that a new shape is cheap."""

import argparse
import resource
import statistics
import sys
from pathlib import Path

import legato
import numpy as np

from bench.catalog import MODELS, Entry, ModelUnavailableError
from bench.report import cpu_name
from bench.selection import add_folder_option
from bench.timing import seconds_of

# The least and the greatest size of each open axis.
SIZE_RANGES = {
    "minilm_32": {"batch": (1, 4), "tokens": (1, 256)},
    "ocr_rec": {"batch": (1, 2), "width": (16, 640)},
}
READINGS = 10


def _resident_mebibytes() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 2**20


def _measure(entry: Entry, path: Path, calls: int, threads: int) -> None:
    program = legato.compile(path, threads=threads)
    ranges = SIZE_RANGES[entry.name]
    print(f"\n{entry.name}:", ", ".join(f"{axis} {low} to {high}" for axis, (low, high) in ranges.items()))
    print("\n| calls | resident MiB |\n| ----: | -----------: |")

    rng = np.random.default_rng(0)
    readings = {calls * reading // READINGS for reading in range(1, READINGS + 1)}
    first_over_repeat: dict[tuple[int, ...], float] = {}
    for call in range(1, calls + 1):
        sizes = {axis: int(rng.integers(low, high, endpoint=True)) for axis, (low, high) in ranges.items()}
        feeds = entry.resized(sizes).feeds(rng)
        first = seconds_of(program.run, feeds)
        if (shape := tuple(sizes.values())) not in first_over_repeat:
            first_over_repeat[shape] = first / seconds_of(program.run, feeds)
        if call in readings:
            print(f"| {call:5} | {_resident_mebibytes():12.1f} |", flush=True)

    median = statistics.median(first_over_repeat.values())
    print(f"\nFirst call at a new shape over its repeat, median of {len(first_over_repeat)} shapes: {median:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.shapes", description=__doc__)
    parser.add_argument("--calls", type=int, default=1000, help="to each model, repeats aside (default: 1000)")
    parser.add_argument("--threads", type=int, default=1, help="default: 1")
    add_folder_option(parser)
    arguments = parser.parse_args()
    if arguments.calls < 1:
        parser.error("--calls must be at least 1")

    print(f"{cpu_name()}; threads: {arguments.threads}; f32")
    for name in SIZE_RANGES:
        try:
            _measure(MODELS[name], MODELS[name].locate(arguments.models), arguments.calls, arguments.threads)
        except (ModelUnavailableError, legato.Error) as error:
            sys.exit(f"error: {name}: {error}")


if __name__ == "__main__":
    main()
