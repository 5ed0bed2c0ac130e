from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _core
from ._core import Error, Model, Port
from ._options import dtype_name

Operand = Port | ArrayLike

# Their operands have one type, which Python's own numbers therefore take.
_ARITHMETIC = {"add", "subtract", "multiply", "divide", "power", "mod", "floormod", "maximum", "minimum"}
_ARITHMETIC |= {"squareddifference", "equal", "notequal", "less", "lessequal", "greater", "greaterequal"}


class ModelBuilder:
    """Builds a model from OpenVINO's operators: `builder.Add(x, y)` is `builder.node("Add", x, y)`.

    Each call checks its node and works out the results' types and shapes. One that fails adds no node.
    An operator's name means its revision in the operator set `opset`.
    """

    def __init__(self, opset: int = 3) -> None:
        self._builder = _core.Builder(opset)
        self._ports: dict[str, Port] = {}

    @staticmethod
    def operators() -> list[str]:
        return _core.Builder.operators()

    def input(self, name: str, shape: Sequence[int | None], dtype: DTypeLike = "float32") -> Port:
        """An axis of None is open."""
        return self._own(self._builder.input(name, dtype_name(dtype), [-1 if size is None else size for size in shape]))

    def constant(self, value: ArrayLike, name: str = "") -> Port:
        """One of the model's weights. Python's own real numbers become float32."""
        array = np.asarray(value)
        is_untyped = array.dtype == np.float64 and not hasattr(value, "dtype")
        return self._own(self._builder.constant(array.astype(np.float32) if is_untyped else array, name))

    def node(self, type: str, /, *inputs: Operand, name: str = "", **attributes: object) -> Any:
        """The node's result, or a tuple if it has several. Arrays and numbers among the inputs become constants."""
        bodies = {key: value for key, value in attributes.items() if isinstance(value, Model)}
        texts = {key: _as_text(value) for key, value in attributes.items() if key not in bodies}
        dtypes = [operand.dtype for operand in inputs if isinstance(operand, Port)]
        if type.lower() in _ARITHMETIC and dtypes and dtypes[0].startswith("float"):
            inputs = tuple(np.array(x, dtypes[0]) if x.__class__ in (int, float) else x for x in inputs)
        ports = self._builder.node(type, [self._port(operand) for operand in inputs], texts, bodies, name)
        results = tuple(map(self._own, ports))
        return results[0] if len(results) == 1 else results

    def read_state(self, name: str, initial: Operand) -> Port:
        """A state as the last step left it. At first, and after a reset, it is `initial`."""
        return self._own(self._builder.read_state(name, self._port(initial)))

    def assign_state(self, name: str, value: Operand) -> None:
        self._builder.assign_state(name, self._port(value))

    def model(self, *outputs: Port) -> Model:
        return self._builder.model([self._port(output) for output in outputs])

    def __getattr__(self, type: str) -> Callable[..., Any]:
        if not type[:1].isupper():
            raise AttributeError(type)
        return partial(self.node, type)

    def _port(self, operand: Operand) -> Port:
        if not isinstance(operand, Port):
            return self.constant(operand)
        if self._ports.get(operand.name, operand) is not operand:
            raise Error(f"'{operand.name}' is not this builder's tensor of that name")
        return operand

    def _own(self, port: Port) -> Port:
        self._ports[port.name] = port
        return port


def _as_text(attribute: object) -> str:
    if isinstance(attribute, np.dtype | type):
        dtype = np.dtype(attribute)
        return "boolean" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"
    return ",".join(map(str, np.ravel(np.array(attribute))))
