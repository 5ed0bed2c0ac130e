"""What the commands that time Legato beside its peers share: their options, and the run from model to model."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bench import engines
from bench.catalog import Entry, ModelUnavailableError
from bench.job import Job, prepare
from bench.measure import Result
from bench.report import Column, Report, cpu_name

ISA_VARIABLES = {"legato": "LEGATO_CPU_TARGET", "openvino": "ONEDNN_MAX_CPU_ISA"}
# MLAS, which serves the first two, has no such switch, and MNN's is left out of its wheels.
NOT_LIMITED = {"onnxruntime": "onnxruntime", "openvino": "openvino's fully connected layers", "mnn": "mnn"}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _engine_names(text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    if unknown := ", ".join(name for name in names if name not in engines.ENGINES):
        raise argparse.ArgumentTypeError(f"unknown engine {unknown}; choose from {', '.join(engines.ENGINES)}")
    return names


def new_parser(
    module: str, description: str | None, in_bursts: bool = True, with_peers: bool = True
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    every_engine = ",".join(engines.ENGINES)
    if with_peers:
        parser.add_argument(
            "--engines", type=_engine_names, default=every_engine, metavar="LIST", help=f"default: {every_engine}"
        )
    else:
        parser.set_defaults(engines=["legato"])
    parser.add_argument("--threads", type=positive, default=1, help="for every engine (default: %(default)s)")
    parser.add_argument("--isa", choices=["avx2"], help=f"limits {' and '.join(ISA_VARIABLES)} to this instruction set")
    parser.add_argument(
        "--algorithms", choices=["fastest", "plain", "eager"], default="fastest", help="Legato's (default: fastest)"
    )
    if in_bursts:
        parser.add_argument("--seconds", type=float, default=2, help="to time each model for (default: 2)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results, with ways and errors, here")
    return parser


def located(entry: Entry, arguments: argparse.Namespace) -> Path:
    try:
        return entry.locate(arguments.models)
    except ModelUnavailableError as error:
        sys.exit(f"error: {error}")


def job_of(entry: Entry, arguments: argparse.Namespace, scratch: Path, checked_calls: int | None = None) -> Job:
    job = prepare(entry, located(entry, arguments), arguments.threads, scratch, checked_calls)
    return replace(job, algorithms=arguments.algorithms)


def _limit(isa: str, engine_names: Sequence[str]) -> str:
    """Must come before any engine has run. Returns what the heading should say."""
    os.environ.update(dict.fromkeys(ISA_VARIABLES.values(), isa))
    unlimited = "; ".join(NOT_LIMITED[name] for name in engine_names if name in NOT_LIMITED)
    return f"Limited to {isa}.{f' Not limited: {unlimited}.' if unlimited else ''}\n"


def run(
    arguments: argparse.Namespace,
    entries: Sequence[Entry],
    measure: Callable[[Entry, argparse.Namespace, Path], Result],
    caption: str,
    columns: Sequence[Column],
    figures: Mapping[str, float] | None = None,
) -> None:
    """Prints a row for each model. `measure` gets a scratch folder, which lasts for that row."""
    if arguments.algorithms != "fastest":
        caption = f"Legato's algorithms are {arguments.algorithms}. {caption}"
    if arguments.isa:
        caption = _limit(arguments.isa, arguments.engines) + caption
    try:
        versions = {engine: engines.load(engine).version() for engine in arguments.engines}
    except ImportError as error:
        sys.exit(f"error: {error}; install that engine, or leave it out of --engines")
    for entry in entries:  # a missing file should not end the run minutes from now
        located(entry, arguments)

    report = Report(cpu_name(), arguments.threads, versions, caption, columns, figures or {})
    print(report.heading())
    results = []
    for entry in entries:
        with tempfile.TemporaryDirectory() as scratch, engines.silenced():
            results.append(measure(entry, arguments, Path(scratch)))
        print(report.row(results[-1]), flush=True)
    print(report.ending(results), end="")
    if arguments.json:
        arguments.json.write_text(report.as_json(results))
    if failed := [result.model for result in results if result.failures.keys() - engines.PEERS]:
        sys.exit(f"error: Legato did not give the right answer on {', '.join(failed)}")
