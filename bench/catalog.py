"""The models in models.toml: where to find them, what to feed them and how to compare their outputs."""

import hashlib
import math
import os
import tomllib
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "legato" / "models"


class ModelUnavailableError(Exception):
    """A model's file is missing, cannot be downloaded or is not the listed one."""


@dataclass(frozen=True)
class Input:
    """An input that is not a state. It has either a range or a constant value."""

    name: str
    shape: list[int]
    type: str = "float32"
    range: list[float] | None = None
    value: float | None = None

    def draw(self, rng: np.random.Generator) -> Array:
        if self.range is None:
            return np.full(self.shape, self.value, self.type)
        low, high = self.range
        if np.issubdtype(self.type, np.integer):
            return rng.integers(int(low), int(high), self.shape, endpoint=True).astype(self.type)
        return rng.uniform(low, high, self.shape).astype(self.type)


@dataclass(frozen=True)
class State:
    input: str
    output: str
    shape: list[int]


@dataclass(frozen=True)
class Entry:
    name: str
    url: str
    licence: str
    sha256: str
    inputs: list[Input]
    states: list[State]

    @property
    def kind(self) -> str:
        return "stateful" if self.states else "other"

    @property
    def state(self) -> dict[str, str]:
        """Each state's input, and the output that feeds it."""
        return {state.input: state.output for state in self.states}

    @property
    def constants(self) -> Arrays:
        """The inputs that are the same in every call."""
        return {
            source.name: np.full(source.shape, source.value, source.type)
            for source in self.inputs
            if source.value is not None
        }

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of every input, states included, that is not a constant."""
        varying = {source.name: tuple(source.shape) for source in self.inputs if source.value is None}
        return varying | {state.input: tuple(state.shape) for state in self.states}

    def feeds(self, rng: np.random.Generator) -> Arrays:
        """One call's inputs: constants included, states not."""
        return {source.name: source.draw(rng) for source in self.inputs}

    def initial_state(self) -> Arrays:
        return {state.input: np.zeros(state.shape, np.float32) for state in self.states}

    def locate(self, folder: Path | None) -> Path:
        """The checked file `folder/NAME/model.onnx`. With no folder, it is downloaded once into CACHE."""
        path = (folder or CACHE) / self.name / "model.onnx"
        try:
            if folder is None and not path.exists():
                self._download(path)
            self._verify(path.read_bytes(), str(path))
        except OSError as error:
            raise ModelUnavailableError(f"cannot get {self.name} from {folder or self.url}: {error}") from error
        return path

    def _download(self, path: Path) -> None:
        with urllib.request.urlopen(self.url, timeout=60) as response:
            content = response.read()
        self._verify(content, self.url)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.part")  # an interrupted write must not pass for the model
        partial.write_bytes(content)
        partial.replace(path)

    def _verify(self, content: bytes, origin: str) -> None:
        digest = hashlib.sha256(content).hexdigest()
        if digest != self.sha256:
            raise ModelUnavailableError(f"{origin} has SHA-256 {digest}, but {self.name} has {self.sha256}")


def _entry(name: str, table: dict[str, Any]) -> Entry:
    return Entry(
        name=name,
        url="https://github.com/{repository}/raw/{commit}/{path}".format_map(table),
        licence=table["licence"],
        sha256=table["sha256"],
        inputs=[Input(**fields) for fields in table["inputs"]],
        states=[
            State(fields["input"].format(number), fields["output"].format(number), fields["shape"])
            for fields in table.get("states", [])
            for number in range(fields.get("count", 1))
        ],
    )


MODELS: dict[str, Entry] = {
    name: _entry(name, table)
    for name, table in tomllib.loads(Path(__file__).with_name("models.toml").read_text("utf-8")).items()
}


def relative_error(actual: Array, expected: Array) -> float:
    """The L2 norm of the difference over that of `expected`: infinite where that is undefined, and never NaN."""
    if actual.shape != expected.shape:
        raise ValueError(f"shape {actual.shape} where {expected.shape} was expected")
    exact = expected.astype(np.float64)
    difference, size = float(np.linalg.norm(actual - exact)), float(np.linalg.norm(exact))
    if difference == 0:
        return 0.0
    return difference / size if size > 0 and math.isfinite(difference) else math.inf
