"""Checks Legato, ONNX Runtime, OpenVINO and MNN for the right answers, then times them in turns, all in f32."""

import argparse
import sys
from pathlib import Path

from bench import engines
from bench.catalog import MODELS, ModelUnavailableError
from bench.measure import measure
from bench.report import Report, cpu_name

SHARED_MODELS = Path(__file__).resolve().parents[2] / "shared" / "models"


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__, epilog=f"models: {', '.join(MODELS)}")
    parser.add_argument("names", nargs="*", metavar="MODEL", help="default: all")
    parser.add_argument("--kind", choices=["stateful", "other"], help="only the models of this kind")
    parser.add_argument(
        "--models",
        type=Path,
        default=SHARED_MODELS if SHARED_MODELS.is_dir() else None,
        metavar="DIR",
        help="holds NAME/model.onnx (default: ../shared/models if it is there; otherwise they are downloaded)",
    )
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

    arguments = parser.parse_args()
    for what, given, known in ("model", arguments.names, MODELS), ("engine", arguments.engines, engines.ENGINES):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"unknown {what} {', '.join(unknown)}; choose from {', '.join(known)}")
    if arguments.threads < 1:
        parser.error("--threads must be at least 1")
    arguments.names = [name for name in arguments.names or MODELS if arguments.kind in (None, MODELS[name].kind)]
    if not arguments.names:
        parser.error(f"none of those models is of the kind {arguments.kind}")
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    try:
        versions = {engine: engines.load(engine).version() for engine in arguments.engines}
        paths = {name: MODELS[name].locate(arguments.models) for name in arguments.names}
    except ImportError as error:
        sys.exit(f"error: {error}; install that engine, or leave it out of --engines")
    except ModelUnavailableError as error:
        sys.exit(f"error: {error}")

    report = Report(cpu_name(), arguments.threads, versions)
    print(report.heading())
    results = []
    for name, path in paths.items():
        results.append(measure(MODELS[name], path, list(versions), arguments.threads, arguments.seconds))
        print(report.row(results[-1]))
    print(report.ending(results), end="")
    if arguments.json:
        arguments.json.write_text(report.as_json(results))
    if failed := [result.model for result in results if "legato" in result.failures]:
        sys.exit(f"error: Legato did not give the right answer on {', '.join(failed)}")


if __name__ == "__main__":
    main()
