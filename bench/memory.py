"""Measures the peak memory that each engine takes to load a model and run it, beyond one copy of the weights."""

import argparse
import ctypes
import gc
import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import legato

from bench import command, engines
from bench.catalog import STATELESS_KINDS, Arrays, Entry
from bench.check import CRASHED, Trial, check, in_child
from bench.job import Job
from bench.measure import Result
from bench.oracle import Step
from bench.report import RATIO, figure_column
from bench.selection import parse_with_models

CALLS = 3  # ONNX Runtime plans its memory after the first
PLAIN, WEIGHTS, BEYOND, PEAKS = "legato plain", "weights", "ratio", "with weights"


def _status_mebibytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


def _peak_here(load: Callable[[], Step], calls: list[Arrays]) -> float:
    """Unpickling `load` has imported its engine."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the engine would get what the imports freed for nothing
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status_mebibytes("VmRSS")
    step = load()
    for feeds in itertools.islice(itertools.cycle(calls), CALLS):
        step(feeds)
    return _status_mebibytes("VmHWM") - before


def _peaks(engine: str, job: Job) -> tuple[dict[str, float], str]:
    """Of each way that gives the right answer, and why one of the others does not."""
    module, peaks, failure = engines.load(engine), {}, CRASHED
    for label, way in {**module.WAYS, **module.LEAN_WAYS}.items():
        load = partial(way, job)
        # The check also converts the model where a way needs that. A forked child would count its libraries anew.
        if why := check(Trial(load, job.calls, job.expected, job.entry.kind)).failure:
            failure = why
        elif (peak := in_child(partial(_peak_here, load, job.calls), "spawn")) is not None:
            peaks[label] = peak
    return peaks, failure


def _measure(entry: Entry, arguments: argparse.Namespace, scratch: Path) -> Result:
    job = command.job_of(entry, arguments, scratch, checked_calls=1)
    weights = sum(array.nbytes for array in legato.load(job.path).weights.values()) / 2**20
    runs = {engine: (engine, job) for engine in arguments.engines}
    if "legato" in runs:
        runs[PLAIN] = "legato", replace(job, algorithms="plain")

    figures, failures = {WEIGHTS: weights}, {}
    for title, run in runs.items():
        peaks, failure = _peaks(*run)
        figures |= {f"{title}: {way}": peak - weights for way, peak in peaks.items()}
        if peaks:
            figures[title] = min(peaks.values()) - weights
        else:
            failures[title] = failure
    if "legato" in figures and (peers := [figures[peer] for peer in engines.PEERS if peer in figures]):
        figures[PEAKS] = (figures["legato"] + weights) / (min(peers) + weights)
        if min(peers) > 0:
            figures[BEYOND] = figures["legato"] / min(peers)
    return Result(entry.name, entry.kind, {}, failures, figures)


def main() -> None:
    parser = command.new_parser("bench.memory", __doc__, in_bursts=False)
    arguments, entries = parse_with_models(parser, ["other", "large"], lambda entry: entry.kind in STATELESS_KINDS)
    caption = (
        "Peak resident MiB beyond the imports and one copy of the weights; it is negative where mapped weights are"
        " never read. The ratios are Legato's figure over the leanest peer's."
    )
    ratios = [figure_column(title, RATIO) for title in (BEYOND, PEAKS)]
    columns = [*map(figure_column, [WEIGHTS, *arguments.engines]), *ratios, figure_column(PLAIN)]
    command.run(arguments, entries, _measure, caption, columns)


if __name__ == "__main__":
    main()
