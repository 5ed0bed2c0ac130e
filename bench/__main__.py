"""Checks Legato, ONNX Runtime, OpenVINO and MNN for the right answers, then times them in turns, all in f32."""

import argparse
import sys
from pathlib import Path

from bench import engines
from bench.catalog import SMALL_KINDS, Entry, ModelUnavailableError
from bench.measure import measure
from bench.report import Report, cpu_name
from bench.selection import parse_with_models


def _parse_arguments() -> tuple[argparse.Namespace, list[Entry]]:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "--engines",
        type=lambda text: text.split(","),
        default=engines.ENGINES,
        metavar="LIST",
        help=f"default: {','.join(engines.ENGINES)}",
    )
    parser.add_argument("--threads", type=int, default=1, help="for every engine (default: 1)")
    parser.add_argument("--seconds", type=float, default=2, help="to time each model for (default: 2)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results, with ways and errors, here")

    arguments, entries = parse_with_models(parser, SMALL_KINDS)
    if unknown := [name for name in arguments.engines if name not in engines.ENGINES]:
        parser.error(f"unknown engine {', '.join(unknown)}; choose from {', '.join(engines.ENGINES)}")
    if arguments.threads < 1:
        parser.error("--threads must be at least 1")
    return arguments, entries


def main() -> None:
    arguments, entries = _parse_arguments()
    try:
        versions = {engine: engines.load(engine).version() for engine in arguments.engines}
        paths = [entry.locate(arguments.models) for entry in entries]
    except ImportError as error:
        sys.exit(f"error: {error}; install that engine, or leave it out of --engines")
    except ModelUnavailableError as error:
        sys.exit(f"error: {error}")

    report = Report(cpu_name(), arguments.threads, versions)
    print(report.heading())
    results = []
    for entry, path in zip(entries, paths, strict=True):
        results.append(measure(entry, path, list(versions), arguments.threads, arguments.seconds))
        print(report.row(results[-1]))
    print(report.ending(results), end="")
    if arguments.json:
        arguments.json.write_text(report.as_json(results))
    if failed := [result.model for result in results if "legato" in result.failures]:
        sys.exit(f"error: Legato did not give the right answer on {', '.join(failed)}")


if __name__ == "__main__":
    main()
