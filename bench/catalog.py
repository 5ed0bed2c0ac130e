"""The models in models.toml: where to find them, what to feed them and how to compare their outputs."""

import hashlib
import math
import os
import sys
import tempfile
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bench.sources import Source, source_of

Array = NDArray[Any]
Arrays = dict[str, Array]
Sizes = dict[str, int]  # of open axes, by name

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "legato" / "models"

SMALL_KINDS = ("stateful", "other")
KINDS = (*SMALL_KINDS, "large", "decoder", "voice")
STATELESS_KINDS = ("other", "large", "voice")


class ModelUnavailableError(Exception):
    """A model's file is missing, cannot be made or is not the listed one."""


def described(sizes: Sizes) -> str:
    return " ".join(f"{axis}={size}" for axis, size in sizes.items()) or "fixed"


def _resized(shape: list[int], open_axes: dict[int, str], sizes: Sizes) -> list[int]:
    return [sizes[open_axes[axis]] if axis in open_axes else size for axis, size in enumerate(shape)]


@dataclass(frozen=True)
class Input:
    """An input that is not a state. It has a range or a constant value, or is a mask."""

    name: str
    shape: list[int]
    type: str = "float32"
    range: list[float] | None = None
    value: float | list[float] | None = None
    mask: bool = False
    size_of: str | None = None  # the open axis whose size is the value
    open_axes: dict[int, str] = field(default_factory=dict)

    def resized(self, sizes: Sizes) -> Self:
        value = sizes[self.size_of] if self.size_of else self.value
        return replace(self, shape=_resized(self.shape, self.open_axes, sizes), value=value)

    def draw(self, rng: np.random.Generator) -> Array:
        if self.mask:
            rows, longest = self.shape
            lengths = np.append(longest, rng.integers(1, longest, rows - 1, endpoint=True))
            return (np.arange(longest) < lengths[:, np.newaxis]).astype(self.type)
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
    shape: list[int]  # at the start
    open_axes: dict[int, str] = field(default_factory=dict)

    def resized(self, sizes: Sizes) -> Self:
        return replace(self, shape=_resized(self.shape, self.open_axes, sizes))


@dataclass(frozen=True)
class Causal:
    """How a model without state is streamed."""

    chunk: int  # frames a call
    history: int = 0  # old frames that must come again with each chunk
    twin: str | None = None  # the same network, made stateful by hand


@dataclass(frozen=True)
class Accepts:
    """The sizes that a model takes on its open axes, other than the batch."""

    least: int = 1
    most: int = sys.maxsize
    multiple: int = 1

    def nearest(self, size: float) -> int:
        return min(max(round(size / self.multiple) * self.multiple, self.least, self.multiple), self.most)


@dataclass(frozen=True)
class Entry:
    name: str
    kind: str
    source: Source
    licence: str
    sha256: str | None  # an export has none: its bytes vary with the exporter and the machine
    inputs: list[Input]
    states: list[State]
    sizes: list[Sizes]  # to check the model at; the first is the one that is timed
    accepts: Accepts
    ms_per_call: float | None  # between the steps of a live stream
    causal: Causal | None

    def resized(self, sizes: Sizes) -> Self:
        """The same model, fed at other sizes of some open axes."""
        sizes = self.sizes[0] | sizes
        return replace(
            self,
            sizes=[sizes, *self.sizes[1:]],
            inputs=[source.resized(sizes) for source in self.inputs],
            states=[state.resized(sizes) for state in self.states],
        )

    @property
    def extents(self) -> Sizes:
        """Of the open image and sequence axes."""
        return {name: size for name, size in self.sizes[0].items() if name != "batch"}

    def scaled(self, factor: float) -> Self:
        """With each extent as near to that many times its size as the model accepts."""
        return self.resized({name: self.accepts.nearest(size * factor) for name, size in self.extents.items()})

    def axes_named(self, name: str) -> dict[str, int]:
        """Where the inputs have that open axis."""
        return {source.name: axis for source in self.inputs for axis, size in source.open_axes.items() if size == name}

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
        """The checked file `folder/NAME/model.onnx` if there is one, or else the one in CACHE, made on first use."""
        given = folder and folder / self.name / "model.onnx"
        path = given if given and given.exists() else CACHE / self.name / "model.onnx"
        try:
            if not path.exists():
                self._make(path)
            self._verify(path, str(path))
        except ImportError as error:
            advice = "run `pip install --group export` in the repository"
            raise ModelUnavailableError(f"cannot make {self.name}: {error}; {advice}") from error
        except OSError as error:
            raise ModelUnavailableError(f"cannot get {self.name} from {self.source}: {error}") from error
        return path

    def _make(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        # An interrupted run must not pass for the model, so its file arrives whole, and after any external data.
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            made = Path(scratch, path.name)
            self.source.write(made)
            self._verify(made, str(self.source))
            for file in sorted(made.parent.iterdir(), key=lambda file: file == made):
                file.replace(path.with_name(file.name))

    def _verify(self, path: Path, origin: str) -> None:
        if self.sha256 and (digest := hashlib.sha256(path.read_bytes()).hexdigest()) != self.sha256:
            raise ModelUnavailableError(f"{origin} has SHA-256 {digest}, but {self.name} has {self.sha256}")


def _expanded(lines: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One set of fields per tensor, with the names in its shape moved to `open_axes`."""
    tensors = []
    for line in lines:
        open_axes = {axis: size for axis, size in enumerate(line["shape"]) if isinstance(size, str)}
        for number in range(line.pop("count", 1)):
            names = {key: line[key].format(number) for key in ("name", "input", "output") if key in line}
            tensors.append(line | names | {"open_axes": open_axes})
    return tensors


def _entry(name: str, table: dict[str, Any]) -> Entry:
    sizes = table.get("sizes", [{}])
    return Entry(
        name=name,
        kind=table.get("kind", "stateful" if "states" in table else "other"),
        source=source_of(name, table),
        licence=table["licence"],
        sha256=table["sha256"] if "path" in table else None,
        inputs=[Input(**fields) for fields in _expanded(table["inputs"])],
        states=[State(**fields) for fields in _expanded(table.get("states", []))],
        sizes=sizes,
        accepts=Accepts(**table.get("accepts", {})),
        ms_per_call=table.get("ms_per_call"),
        causal=Causal(**table["causal"]) if "causal" in table else None,
    ).resized(sizes[0])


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
