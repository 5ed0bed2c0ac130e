"""Checks that one Legato program, compiled with its axes open, agrees with ONNX Runtime at several input shapes."""

import argparse
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import legato
import numpy as np

from bench.catalog import KINDS, SMALL_KINDS, Entry, ModelUnavailableError, described
from bench.check import Verdict, compare
from bench.decoding import generate_with_logits
from bench.engines.legato import decoder_of
from bench.oracle import Oracle, Step
from bench.report import NAME_WIDTH
from bench.selection import parse_with_models

TOLERANCE = 1e-3
SIZES_WIDTH = 30


def _compiled(entry: Entry, path: Path, threads: int) -> Step:
    program = legato.compile(path, threads=threads, state=entry.state)
    if entry.kind == "decoder":
        return partial(generate_with_logits, decoder_of(program))
    return program.stream().run if entry.state else program.run


def _verdicts(entry: Entry, folder: Path, threads: int) -> Iterator[tuple[str, Verdict]]:
    """One for each of the model's sizes, or a single one if there is no program to run."""
    try:
        path = entry.locate(folder)
        step = _compiled(entry, path, threads)
    except (ModelUnavailableError, legato.Error) as error:
        yield "all", Verdict(failure=f"failed: {error}")
        return

    rng = np.random.default_rng(0)
    for sizes in entry.sizes:
        resized = entry.resized(sizes)
        feeds = resized.feeds(rng)
        try:
            verdict = compare(step(feeds), Oracle(resized, path).answer(feeds), TOLERANCE)
        except legato.Error as error:
            verdict = Verdict(failure=f"failed: {error}")
        yield described(sizes), verdict


def _line(model: str, sizes: str, error: str, result: str) -> str:
    return f"| {model:{NAME_WIDTH}} | {sizes:{SIZES_WIDTH}} | {error:>7} | {result} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.agreement", description=__doc__)
    parser.add_argument("--threads", type=int, default=1, help="for Legato (default: 1)")
    arguments, entries = parse_with_models(parser, [kind for kind in KINDS if kind not in SMALL_KINDS])

    print(f"Relative L2 error of the worst output; the limit is {TOLERANCE:.0e}. A decoder's tokens must be equal.\n")
    print(_line("model", "sizes", "error", "result"))
    print(_line("-" * NAME_WIDTH, "-" * SIZES_WIDTH, "------:", "------"), flush=True)
    failed = []
    for entry in entries:
        for sizes, verdict in _verdicts(entry, arguments.models, arguments.threads):
            error = "-" if verdict.error is None else f"{verdict.error:.1e}"
            print(_line(entry.name, sizes, error, verdict.failure or "agrees"), flush=True)
            if verdict.failure and entry.name not in failed:
                failed.append(entry.name)
    if failed:
        sys.exit(f"error: Legato did not give the right answer on {', '.join(failed)}")


if __name__ == "__main__":
    main()
