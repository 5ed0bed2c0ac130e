"""Times Legato streaming a causal model that was exported for whole sequences, beside what one would do instead."""

import argparse
from functools import partial
from pathlib import Path

import legato
import numpy as np

from bench import command, engines
from bench.catalog import MODELS, Arrays, Entry
from bench.check import Trial
from bench.engines.legato import compiled_with
from bench.job import Job
from bench.measure import Contender, Contenders, Result, measure_in_bursts, one_stream_contenders
from bench.oracle import Step
from bench.report import RATIO, SPEEDUP, Column, time_column
from bench.selection import parse_with_models

TWIN = "legato twin"


def _chunks(entry: Entry, sequence: Arrays, frames: int) -> list[Arrays]:
    pieces = {
        name: np.split(sequence[name], range(frames, sequence[name].shape[axis], frames), axis)
        for name, axis in entry.axes_named("time").items()
    }
    return [
        dict(zip(pieces, map(np.ascontiguousarray, chunk), strict=True)) for chunk in zip(*pieces.values(), strict=True)
    ]


def _compiled(job: Job) -> legato.Program:
    return compiled_with(job, time_axis=job.entry.axes_named("time"))


def _streamed_and_joined(job: Job, frames: int) -> Step:
    """A call that streams a whole sequence, and so should answer as the model does."""
    program = _compiled(job)

    def step(sequence: Arrays) -> Arrays:
        stream = program.stream()
        results = [*map(stream.run, _chunks(job.entry, sequence, frames)), stream.finish()]
        return {
            port.name: results[-1][port.name]
            if port.time_axis is None
            else np.concatenate([result[port.name] for result in results if port.name in result], port.time_axis)
            for port in program.final_outputs
        }

    return step


def _warmed_up(job: Job, chunks: list[Arrays]) -> Step:
    """A stream that is past its delay, before which it has less to compute."""
    stream = _compiled(job).stream()
    for chunk in chunks:  # a whole sequence, which is longer than the delay since it has outputs
        stream.run(chunk)
    return stream.run


def _streamed(job: Job, frames: int) -> Contender:
    chunks = _chunks(job.entry, job.calls[0], frames)
    trial = Trial(partial(_streamed_and_joined, job, frames), job.calls, job.expected, job.entry.kind)
    return Contender(trial, partial(_warmed_up, job, chunks), chunks[:-1])  # the last may be short


def _measure(entry: Entry, arguments: argparse.Namespace, scratch: Path) -> Result:
    assert entry.causal
    contenders: Contenders = {}
    if "legato" in arguments.engines:
        contenders["legato", "time_axis"] = _streamed(command.job_of(entry, arguments, scratch), entry.causal.chunk)
    if entry.causal.twin:
        twin = command.job_of(MODELS[entry.causal.twin], arguments, scratch)
        contenders |= one_stream_contenders(twin, arguments.engines, title=TWIN)
    else:
        window = entry.resized({"time": entry.causal.history + entry.causal.chunk})
        peers = [engine for engine in arguments.engines if engine in engines.PEERS]
        contenders |= one_stream_contenders(command.job_of(window, arguments, scratch), peers)
    return measure_in_bursts(entry, contenders, arguments.seconds)


def main() -> None:
    parser = command.new_parser("bench.causal", __doc__)
    arguments, entries = parse_with_models(parser, ["other"], lambda entry: entry.causal)
    caption = "Microseconds per chunk. Peers run the model's stateful twin, or without one its whole window again."
    over_twin = Column("over twin", lambda result: result.ratio("legato", TWIN), RATIO)
    columns = [*map(time_column, arguments.engines), SPEEDUP, time_column(TWIN), over_twin]
    command.run(arguments, entries, _measure, caption, columns)


if __name__ == "__main__":
    main()
