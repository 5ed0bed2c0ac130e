"""Calls that return before they have run. Python's own threads make them, so that exit waits for their callbacks."""

import copy
import functools
import os
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from . import _core


@functools.cache
def _executor(process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads."""
    return ThreadPoolExecutor(_core.available_threads(), f"legato-{process}")


def submit(program: _core.Program, inputs: Any) -> Future[dict[str, Any]]:
    kept = copy.deepcopy(dict(inputs) if isinstance(inputs, Mapping) else inputs)
    return _executor(os.getpid()).submit(program.run, kept)
