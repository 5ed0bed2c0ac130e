"""One module per engine. Each is imported only when asked for, so that the others need not be installed."""

import ctypes
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, cast

from bench.job import Job
from bench.oracle import Step

PEERS = ("onnxruntime", "openvino", "mnn")
ENGINES = ("legato", *PEERS)

# Loads a job's model, and returns the call that steps a new stream of it.
Way = Callable[[Job], Step]


class Engine(Protocol):
    # No one way of calling a peer is the quickest on every model, or even right, so all are tried.
    WAYS: Mapping[str, Way]

    def version(self) -> str: ...


@contextmanager
def silenced() -> Iterator[None]:
    """Drops what native code prints. MNN has no setting for that."""
    sys.stdout.flush()
    saved = os.dup(1)
    with Path(os.devnull).open("w") as null:
        os.dup2(null.fileno(), 1)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


def load(name: str) -> Engine:
    with silenced():
        return cast(Engine, importlib.import_module(f"{__name__}.{name}"))
