"""Calls that return before they have run. Python's own threads make them, so that exit waits for their callbacks."""

import copy
import functools
import os
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from . import _core

_DLPACK_CUDA = 2
_DLPACK_DEFAULT_STREAM = 1


@functools.cache
def _executor(process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads."""
    return ThreadPoolExecutor(_core.available_threads(), f"legato-{process}")


def _kept(value: Any) -> Any:
    """An array on a GPU is held as it is, once the default stream waits for this thread's."""
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _DLPACK_CUDA:
        value.__dlpack__(stream=_DLPACK_DEFAULT_STREAM)
        return value
    return np.array(value) if isinstance(value, memoryview) else copy.deepcopy(value)


def submit(program: _core.Program, inputs: Any) -> Future[dict[str, Any]]:
    if isinstance(inputs, Mapping):
        inputs = {name: _kept(value) for name, value in inputs.items()}
    elif isinstance(inputs, list | tuple):
        inputs = [_kept(value) for value in inputs]
    return _executor(os.getpid()).submit(program.run, inputs)
