"""The command-line options that choose models, which the commands here share."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.catalog import CACHE, KINDS, MODELS, Entry

SHARED_MODELS = Path(__file__).resolve().parents[2] / "shared" / "models"


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text)


def add_folder_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--models",
        type=_folder,
        default=SHARED_MODELS,
        metavar="DIR",
        help=f"holds NAME/model.onnx (default: ../shared/models); a model that is not there is made in {CACHE}",
    )


def leave_out(entries: Sequence[Entry], lacks: Callable[[Entry], object], what: str) -> list[Entry]:
    """Says which models it leaves out, and ends the run if that is all of them."""
    if names := [entry.name for entry in entries if lacks(entry)]:
        print(f"Left out, for lack of {what}: {', '.join(names)}\n")
    if len(names) == len(entries):
        sys.exit("error: no model is left")
    return [entry for entry in entries if entry.name not in names]


def parse_with_models(
    parser: argparse.ArgumentParser, default_kinds: Sequence[str], suits: Callable[[Entry], object] = lambda _: True
) -> tuple[argparse.Namespace, list[Entry]]:
    """Parses the command line, with the options that choose models added, and returns the chosen ones too."""
    models = {name: entry for name, entry in MODELS.items() if suits(entry)}
    parser.epilog = f"models: {', '.join(models)}"
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"default: the kinds {', '.join(default_kinds)}")
    parser.add_argument("--kind", choices=[*KINDS, "all"], help="only the models of this kind")
    add_folder_option(parser)

    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in models]:
        parser.error(f"this command has no model {', '.join(unknown)}; choose from {', '.join(models)}")
    kind = arguments.kind or ("all" if arguments.names else None)
    kinds = {None: default_kinds, "all": KINDS}.get(kind, [arguments.kind])
    entries = [models[name] for name in arguments.names or models if models[name].kind in kinds]
    if not entries:
        parser.error(f"none of those models is of the kind {kind}")
    return arguments, entries
