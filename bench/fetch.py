"""Downloads or exports models ahead of their first use, and prints their paths. It needs no engine installed."""

import argparse
import sys

from bench.catalog import KINDS, ModelUnavailableError
from bench.selection import parse_with_models


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.fetch", description=__doc__)
    arguments, entries = parse_with_models(parser, KINDS)
    try:
        for entry in entries:
            print(entry.locate(arguments.models), flush=True)
    except ModelUnavailableError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
