"""Small ONNX graphs, and the check that sets every device against the reference on them."""

import os
from dataclasses import dataclass, field

import legato
import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import bench  # noqa: F401  (turns ONNX Runtime's telemetry off)

# Every way to run a model, as (device, options). With eager and always, they treat small layers as large ones.
GPUS = [device for device in legato.devices() if device.endswith("cuda")]
BACKENDS = [(device, "") for device in legato.devices() if device not in ("cpu", "reference")]
BACKENDS += [(device, "always") for device in GPUS]
BACKENDS += [("cpu", target + eager) for eager in ("", " eager") for target in legato.cpu_targets()]
if only := os.environ.get("LEGATO_TEST_DEVICE"):
    BACKENDS = [backend for backend in BACKENDS if backend[0] == only]
    assert BACKENDS, f"this machine has no device {only}"

LAYOUTS = ("dense", "reversed axes", "channels last", "strided", "pieces")


def is_gpu(backend):
    return backend[0] in GPUS


def compile_for(backend, model, **options):
    device, target = backend
    chosen = dict(zip(("target", "algorithms") if device == "cpu" else ("libraries",), target.split(), strict=False))
    return legato.compile(model, device, device_options=chosen, **options)


@dataclass
class Net:
    """A graph under construction. `net.Relu(x)` adds a node; arrays and lists become initializers."""

    opset: int = 21
    layout: str = "dense"
    seed: int = 0
    nodes: list = field(default_factory=list)
    weights: list = field(default_factory=list)
    feeds: dict = field(default_factory=dict)

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)

    def random(self, *shape, dtype=np.float32, low=-1, high=1):
        if np.dtype(dtype) == bool:
            return self.rng.random(shape) < 0.5
        if np.issubdtype(dtype, np.integer):
            return self.rng.integers(max(low, np.iinfo(dtype).min), high, shape, endpoint=True).astype(dtype)
        return self.rng.uniform(low, high, shape).astype(dtype)

    def feed(self, array, name=None):
        name = name or f"x{len(self.feeds)}"
        self.feeds[name] = np.array(array, order="C")
        return name

    def input(self, *shape, **distribution):
        return self.arranged(self.random(*shape, **distribution))

    def arranged(self, array):
        """An input that shows `array`, but lies in memory as the layout says."""
        rank = array.ndim
        if rank == 0 or array.size == 0 or self.layout == "dense":
            return self.feed(array)
        if self.layout == "strided":
            wide = np.repeat(array[..., ::-1], 2, axis=-1)
            return self.Slice(self.feed(wide), [-1], [-(2**40)], [-1], [-2])
        if self.layout == "pieces":
            axis = int(np.argmax(array.shape))
            return self.Concat(*map(self.feed, np.array_split(array, 2, axis)), axis=axis)
        order = self.axis_order(rank)
        return self.Transpose(self.feed(array.transpose(order)), perm=np.argsort(order).tolist())

    def axis_order(self, rank):
        if self.layout == "reversed axes" or rank < 3:
            return list(range(rank))[::-1]
        return [0, *range(2, rank), 1]

    def name_of(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, **attributes):
            count = outputs if isinstance(outputs, int) else 0
            names = [f"{op_type}{len(self.nodes)}_{i}" for i in range(count)] if count else outputs
            self.nodes.append(helper.make_node(op_type, [self.name_of(x) for x in inputs], names, **attributes))
            return names[0] if len(names) == 1 else names

        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return add

    def subgraph(self, inputs, build):
        """A graph attribute. `build` gets the inputs' names, and may use the outer values."""
        first = len(self.nodes)
        names = [f"inner{self.rng.integers(1 << 30)}" for _ in inputs]
        outputs = [helper.make_empty_tensor_value_info(self.Identity(value)) for value in build(*names)]
        nodes = [node for node in self.nodes[first:] if node]
        self.nodes[first:] = [None] * (len(self.nodes) - first)  # Keeps later names unique.
        declared = [helper.make_tensor_value_info(name, *kind) for name, kind in zip(names, inputs, strict=True)]
        return helper.make_graph(nodes, "inner", declared, outputs)

    def model(self, outputs, shapes=None, open_axes=False):
        def declare(name, array):
            shape = (shapes or {}).get(name, [None] * array.ndim if open_axes else array.shape)
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)

        graph = helper.make_graph(
            [node for node in self.nodes if node],
            "test",
            [declare(name, array) for name, array in self.feeds.items()],
            [
                helper.make_empty_tensor_value_info(name)
                for name in ([outputs] if isinstance(outputs, str) else outputs)
            ],
            self.weights,
        )
        imports = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=imports, ir_version=10).SerializeToString()


def run_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds), strict=True))


def assert_close(actual, expected, terms=1, context=""):
    """Integers are exact. A real result may be off by a few roundings of its largest element, and
    a sum of `terms` by their square root more, since rounding errors add up like a random walk."""
    assert list(actual) == list(expected), context
    for name, wanted in expected.items():
        got, message = actual[name], f"{name} {context}"
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), message
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted, message)
            continue
        scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
        tolerance = float(np.finfo(wanted.dtype).eps) * (8 + 4 * terms**0.5) * scale
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance, err_msg=message)


def assert_same(actual, expected, context=""):
    assert list(actual) == list(expected), context
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name], f"{name} {context}", strict=True)


def reloaded(program, **options):
    return legato.load_program(program.to_bytes(), **options)


def check(net, outputs, terms=1, peer=True, open_axes=True):
    """Checks the reference against ONNX Runtime and constant folding, then every backend against the
    reference: with fixed shapes, with open axes, as several streams in one call, and from a compiled file."""
    model, feeds = net.model(outputs), net.feeds
    expected = legato.compile(model, "reference").run(feeds)
    if peer:
        assert_close(run_onnxruntime(model, feeds), expected, terms, "of ONNX Runtime")
    assert_close(legato.compile(model, constants=feeds).run({}), expected, context="when folded")

    for backend in BACKENDS:
        program = compile_for(backend, model)
        alone = program.run(feeds)
        assert_close(alone, expected, terms, f"on {backend}")
        if backend[0] == "cpu":
            saved = program.to_bytes()
            assert_same(legato.load_program(saved).run(feeds), alone, f"once saved on {backend}")
        if backend == ("cpu", "sse2 eager"):  # Which must first get the weights back.
            assert_close(legato.load_program(saved, "reference").run(feeds), expected, terms, "from a saved graph")
        if feeds:
            check_streams(program, feeds, alone, terms, f"as streams on {backend}")
    if open_axes:
        program = legato.compile(net.model(outputs, open_axes=True))
        assert_close(program.run(feeds), expected, terms, "with open axes")
        assert_same(reloaded(program).run(feeds), program.run(feeds), "once saved with open axes")


def check_streams(program, feeds, alone, terms, context):
    """The second and the last of five streams get the case's input, and the others NaN."""

    def stacked(array):
        other = np.full_like(array, np.nan) if array.dtype.kind == "f" else array
        return np.stack([other, array, other, other, array])

    together = program.run_streams([program.stream() for _ in range(5)], {k: stacked(v) for k, v in feeds.items()})
    for stream in (1, 4):
        assert_close({name: value[stream, ...] for name, value in together.items()}, alone, terms, context)
