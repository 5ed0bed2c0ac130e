from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._core import Error, Program, Stream


def restored(program: Program, snapshot: bytes) -> Stream:
    """Pickled streams name this function."""
    return program.stream(snapshot)


class UnknownStateError(Error, KeyError):
    """Both Legato's error and the one that a mapping's `get` and `in` expect."""

    __str__ = Error.__str__


class States(Mapping[str, NDArray[Any]]):
    """A stream's states by name. Reading one gives a copy; assigning writes it."""

    def __init__(self, stream: Stream, is_raw: bool = False) -> None:
        self._stream = stream
        self._is_raw = is_raw

    def __iter__(self) -> Iterator[str]:
        return iter(self._stream._names())

    def __len__(self) -> int:
        return len(self._stream._names())

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._stream._read(self._known(name), self._is_raw)

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        if self._is_raw and not hasattr(value, "dtype"):
            value = np.asarray(value, self[name].dtype)
        self._stream._write(self._known(name), value)

    def __repr__(self) -> str:
        return f"<States {list(self)}>"

    def _known(self, name: str) -> str:
        names = self._stream._names()
        if name not in names:
            raise UnknownStateError(
                f"there is no state {name!r}; the states are {', '.join(map(repr, names)) or 'none'}"
            )
        return name
