"""Each case is a small graph, crossed with shapes, types, options and the layouts of its inputs."""

import legato
import numpy as np
import pytest
from harness import LAYOUTS, Net, check

FLOATS = [np.float32, np.float64, np.float16]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


@pytest.fixture(params=LAYOUTS)
def net(request):
    return Net(layout=request.param)


def laid_out(net, y, rank):
    """The result, to be written in the layout's order."""
    return y if net.layout == "dense" or rank < 2 else net.Transpose(y, perm=net.axis_order(rank))


ROUNDINGS = ["Abs", "Neg", "Sign", "Floor", "Ceil", "Round"]
FUNCTIONS = ["Exp", "Tanh", "Sigmoid", "Erf", "Softplus", "Sin", "Cos", "Atan", "Softsign", "Shrink", "Mish"]
ACTIVATIONS = ["Relu", "LeakyRelu", "ThresholdedRelu", "Elu", "Selu", "Celu", "HardSigmoid", "HardSwish", "Gelu"]


@pytest.mark.parametrize("op", ROUNDINGS + FUNCTIONS + ACTIVATIONS)
def test_unary(op):
    net = Net()
    check(net, getattr(net, op)(net.input(3, 37, low=-4, high=4)))


@pytest.mark.parametrize("op", ["Sqrt", "Log", "Reciprocal"])
def test_unary_of_positive_numbers(op):
    net = Net()
    check(net, getattr(net, op)(net.input(3, 37, low=0.01, high=9)))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((), ()),
        ((5000,), ()),
        ((7, 33), (33,)),
        ((7, 33), (7, 1)),
        ((3, 300), (300,)),
        ((70, 2), (70, 1)),
        ((2, 1, 5, 1), (3, 1, 6)),
        ((40, 2, 3), (40, 1, 3)),
        ((2, 1, 2, 1, 2, 1, 2, 3), (2, 1, 2, 1, 2, 1, 1)),
        ((0, 4), (4,)),
    ],
)
def test_broadcasting(net, a, b):
    x, y = net.input(*a), net.input(*b, low=1, high=2)
    total = net.Add(net.Mul(net.Sub(x, y), x), net.Div(x, y))
    check(net, laid_out(net, net.Where(net.Less(x, 0.3), total, net.Max(x, net.Min(y, 1.5))), max(len(a), len(b))))


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "GreaterOrEqual"])
def test_element_types(op, dtype):
    net = Net()
    x, y = net.input(3, 9, dtype=dtype, low=-9, high=9), net.input(9, dtype=dtype, low=1, high=9)
    check(net, getattr(net, op)(x, y), peer=dtype in (np.float32, np.float64, np.int32, np.int64))


def test_int64_keeps_all_its_bits():
    net = Net()
    x = net.feed(np.array([2**62 + 1, -(2**53) - 1, 3]))
    check(net, [net.Add(x, [1]), net.Div(x, [3]), net.Mod(x, [-7]), net.Equal(x, [2**62])])


@pytest.mark.parametrize("exponent", [2.0, 3.0, 0.5, -1.0, 1.0, -0.7, 2.5])
def test_powers(exponent):
    net = Net()
    check(net, net.Pow(net.input(50, low=0.1, high=3), exponent))


def test_special_values():
    net = Net()
    x = net.feed(np.array([np.nan, np.inf, -np.inf, 0, -0.0, 200, -200, 1], np.float32))
    ops = [net.Relu, net.Sigmoid, net.Tanh, net.Elu, net.LeakyRelu, net.Softplus, net.IsNaN, net.IsInf, net.Sign]
    check(net, [op(x) for op in ops] + [net.Max(1.0, x), net.Min(x, 1.0), net.ReduceMax(x)], peer=False)


def test_logic(net):
    a, b = net.input(5, 21, dtype=bool), net.input(21, dtype=bool)
    same = net.Equal(net.input(5, 21, dtype=np.int32, high=2), np.int32(1))
    check(net, [net.And(a, b), net.Xor(net.Or(a, same), net.Not(b)), net.Cast(same, to=1)])


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        (1, 1, 1),
        (1, 300, 1),
        (1, 64, 300),
        (2, 33, 130),
        (7, 20, 17),
        (13, 5, 48),
        (100, 130, 70),
        (40, 50, 2),
        (3, 0, 4),
    ],
)
@pytest.mark.parametrize("constant", ["right", "left", "neither"])
def test_matrix_product(net, rows, depth, columns, constant):
    a = net.random(rows, depth) if constant == "left" else net.input(rows, depth)
    b = net.random(depth, columns) if constant == "right" else net.input(depth, columns)
    y = net.Clip(net.Add(net.MatMul(a, b), net.random(columns)), -2.0, 3.0)
    check(net, laid_out(net, y, 2), terms=depth * 4)


@pytest.mark.parametrize(
    ("a", "b"), [((2, 3, 5, 7), (2, 3, 7, 9)), ((2, 1, 5, 7), (3, 7, 20)), ((7,), (3, 7, 4)), ((3, 7), (7,))]
)
@pytest.mark.parametrize("constant", [False, True])
def test_batched_matrix_product(net, a, b, constant):
    check(net, net.MatMul(net.input(*a), net.random(*b) if constant else net.input(*b)), terms=7)


def test_dot_products_written_as_sums(net):
    check(net, net.ReduceSum(net.Mul(net.input(3, 2, 33, 9), net.input(3, 1, 1, 9)), [-1]), terms=9)


def test_half_precision_products():
    net = Net()
    x = net.input(1, 6, 20, dtype=np.float16)
    check(
        net,
        [net.MatMul(x, net.random(20, 5, dtype=np.float16)), net.Conv(x, net.random(4, 6, 3, dtype=np.float16))],
        terms=20,
    )


def test_gemm():
    net = Net()
    y = net.Gemm(net.input(9, 4), net.random(6, 9), net.random(4, 1), transA=1, transB=1, alpha=0.5, beta=2.0)
    check(net, y, terms=9)


CONVOLUTIONS = [
    ((1, 5, 40), (7, 5, 3), {"pads": [1, 1]}),
    ((2, 1, 100), (33, 1, 16), {"strides": [8]}),
    ((1, 6, 1), (20, 6, 3), {"pads": [1, 1]}),
    ((1, 4, 30), (1, 4, 5), {"dilations": [3], "pads": [9, 0]}),
    ((2, 3, 11, 13), (70, 3, 3, 3), {"strides": [2, 1], "auto_pad": "SAME_UPPER"}),
    ((1, 20, 21, 22), (8, 20, 1, 1), {}),
    ((1, 8, 9, 9), (6, 4, 2, 3), {"group": 2, "pads": [0, 2, 1, 0], "dilations": [2, 1]}),
    ((2, 19, 9, 8), (19, 1, 3, 3), {"group": 19, "pads": [1, 1, 1, 1], "strides": [2, 2]}),
    ((1, 80, 25), (80, 1, 20), {"group": 80}),
    ((1, 4, 12), (12, 1, 3), {"group": 4}),
    ((2, 1, 301), (1, 1, 32), {"strides": [2], "pads": [5, 9]}),
    ((1, 3, 4, 37), (5, 3, 2, 7), {"pads": [1, 3, 0, 3]}),
    ((1, 2, 5, 6, 4), (3, 2, 2, 3, 2), {"auto_pad": "SAME_LOWER"}),
]


@pytest.mark.parametrize(("x", "w", "options"), CONVOLUTIONS)
@pytest.mark.parametrize("constant", [True, False])
def test_convolution(net, x, w, options, constant):
    y = net.Conv(net.input(*x), net.random(*w) if constant else net.input(*w), net.random(w[0]), **options)
    y = net.BatchNormalization(y, *(net.random(w[0], low=0.5) for _ in range(4)))
    y = net.PRelu(y, net.random(w[0], *[1] * (len(x) - 2)))
    check(net, laid_out(net, y, len(x)), terms=np.prod(w[1:]), open_axes=constant)


@pytest.mark.parametrize(
    ("x", "w", "options"),
    [
        ((1, 6, 9), (6, 2, 8), {"strides": [4], "pads": [2, 2]}),
        ((2, 4, 7), (4, 3, 5), {"strides": [2], "pads": [2, 1], "output_padding": [1], "group": 2}),
        ((1, 3, 6), (3, 5, 2), {"strides": [3], "dilations": [2]}),
        ((1, 5, 11, 6), (5, 1, 3, 3), {"dilations": [5, 1], "pads": [10, 1, 10, 1], "group": 5}),
        ((1, 3, 4, 5), (3, 4, 3, 2), {"strides": [2, 3]}),
        ((1, 3, 4, 5), (3, 4, 3, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    ],
)
def test_transposed_convolution(net, x, w, options):
    channels = w[1] * options.get("group", 1)
    y = net.ConvTranspose(net.input(*x), net.random(*w), net.random(channels), **options)
    check(net, net.BatchNormalization(y, *(net.random(channels, low=0.5) for _ in range(4))), terms=np.prod(w))


@pytest.mark.parametrize("op", [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1, 20, 8, 9), {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ((2, 3, 8, 9), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 0], "ceil_mode": 1}),
        ((1, 70, 17), {"kernel_shape": [4], "auto_pad": "SAME_UPPER"}),
        ((1, 2, 5, 4, 6), {"kernel_shape": [2, 2, 2], "dilations": [2, 1, 2]}),
    ],
)
def test_pooling(net, op, shape, options):
    check(net, getattr(net, op[0])(net.input(*shape, high=0), **op[1], **options), terms=9)


def recurrent(net, op, steps, batch, size, direction, lengths=None, extra=(), **options):
    gates, count = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], 2 if direction == "bidirectional" else 1
    weights = [net.random(count, gates * size, n) / n**0.5 for n in (5, size)] + [net.random(count, 2 * gates * size)]
    states = [net.input(count, batch, size) for _ in range(2 if op == "LSTM" else 1)]
    x = net.input(steps, batch, 5)
    options |= {"direction": direction, "hidden_size": size, "outputs": 1 + len(states)}
    return getattr(net, op)(x, *weights, lengths, *states, *extra, **options)


@pytest.mark.parametrize(
    ("op", "options"), [("RNN", {}), ("LSTM", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1})]
)
@pytest.mark.parametrize(
    ("steps", "batch", "size", "direction"),
    [(1, 1, 64, "forward"), (6, 1, 4, "bidirectional"), (3, 7, 19, "reverse"), (4, 5, 48, "bidirectional")],
)
def test_recurrent(net, op, options, steps, batch, size, direction):
    check(net, recurrent(net, op, steps, batch, size, direction, **options), terms=size * steps * 4)


@pytest.mark.parametrize("op", ["RNN", "GRU", "LSTM"])
def test_sequences_of_different_lengths(op):
    net = Net()
    check(net, recurrent(net, op, 4, 4, 19, "bidirectional", net.feed(np.int32([4, 1, 0, 3]))), terms=300)


def test_recurrent_attributes():
    net = Net()
    lengths = net.feed(np.array([4, 1, 3], np.int32))
    outputs = recurrent(net, "LSTM", 4, 3, 6, "bidirectional", lengths, extra=[net.random(2, 18)])
    outputs += recurrent(net, "GRU", 4, 3, 6, "forward", clip=0.5)
    outputs += recurrent(net, "LSTM", 4, 3, 6, "forward", extra=[np.zeros((1, 18), np.float32)])
    outputs += recurrent(net, "LSTM", 4, 3, 6, "bidirectional", activations=["Sigmoid", "Tanh", "Relu"] * 2)
    outputs += recurrent(net, "RNN", 4, 3, 6, "forward", activations=["Relu"])
    hard = {"activations": ["HardSigmoid", "Relu"], "activation_alpha": [0.3], "activation_beta": [0.4]}
    check(net, outputs + recurrent(net, "GRU", 4, 3, 6, "reverse", **hard), terms=100)


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceLogSumExp"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((3, 700), [1]), ((150, 35), [0]), ((50, 2), [-1]), ((2, 6, 5, 9), [1, 2]), ((5, 3, 7), [0, 2]), ((4, 9), [0, 1])],
)
def test_reduction(net, op, shape, axes):
    y = getattr(net, op)(net.input(*shape, low=-0.5), axes, keepdims=len(axes) % 2)
    check(net, y, terms=np.prod([shape[axis] for axis in axes]))


@pytest.mark.parametrize(
    ("shape", "axis"), [((50, 2), -1), ((3, 1000), 1), ((2, 19, 5), 1), ((40, 3, 32), 2), ((1,), 0)]
)
def test_softmax_and_normalisation(net, shape, axis):
    x = net.input(*shape, low=-30, high=30)
    scale, bias = net.random(*shape[axis:]), net.random(*shape[axis:])
    outputs = [net.Softmax(x, axis=axis), net.LogSoftmax(x, axis=axis)]
    check(
        net,
        [*outputs, net.LayerNormalization(x, scale, bias, axis=axis, epsilon=1.0)],
        terms=np.prod(shape[axis:]) + 100,
    )


@pytest.mark.parametrize(("mean_axes", "variance_axes"), [([2], [2]), ([1, 2], [1, 2]), ([1], [2]), (None, [2])])
def test_normalisation_spelled_out(net, mean_axes, variance_axes):
    x = net.input(2, 7, 20)
    x = net.Sub(x, net.ReduceMean(x, mean_axes)) if mean_axes else x
    check(net, net.Div(x, net.Sqrt(net.Add(net.ReduceMean(net.Pow(x, 2.0), variance_axes), 0.1))), terms=140)


def test_channel_normalisations(net):
    x = net.input(2, 6, 5, 7)
    outputs = [
        net.InstanceNormalization(x, net.random(6), net.random(6)),
        net.GroupNormalization(x, net.random(6), net.random(6), num_groups=2),
        net.LRN(x, size=3, alpha=0.5),
        net.LpNormalization(x, axis=1),
    ]
    check(net, outputs, terms=105)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.float16, np.uint8])
def test_movement(net, dtype):
    x = net.input(2, 8, 6, 10, dtype=dtype, high=100)
    outputs = [
        net.Reshape(x, [16, -1]),
        net.Slice(x, [-2, 1, 5], [0, 100, 2], [3, 1, 2], [-3, 2, 1]),
        net.Concat(x, net.Slice(x, [1], [4], [2]), axis=2),
        net.Tile(net.Transpose(x, perm=[3, 1, 0, 2]), [1, 2, 3, 1]),
        net.Expand(net.Gather(x, [3], axis=2), [1, 1, 4, 1]),
        net.Gather(x, [[0, 1, 2], [2, 3, 4]], axis=3),
        net.Gather(x, [5, -1, 0, 0], axis=1),
        net.Gather(x, net.input(3, 2, dtype=np.int32, low=-6, high=5), axis=2),
        net.GatherElements(x, net.input(2, 3, 6, 4, dtype=np.int64, low=0, high=9), axis=3),
        net.ScatterND(x, [[[1, 2], [1, 3]]], net.input(1, 2, 6, 10, dtype=dtype)),
        net.ScatterND(x, [[1, 7], [0, 3]], net.input(2, 6, 10, dtype=dtype)),
        *net.Split(x, [3, 0, 7], axis=3, outputs=3),
    ]
    check(net, outputs)


@pytest.mark.parametrize(
    ("mode", "fill"), [("constant", None), ("constant", 2.5), ("reflect", None), ("edge", None), ("wrap", None)]
)
def test_padding(net, mode, fill):
    check(net, net.Pad(net.input(2, 5, 20), [0, 3, 17, 1, 0, 2], fill, mode=mode))


def test_blocks_and_triangles(net):
    x = net.input(2, 8, 4, 6)
    outputs = [net.DepthToSpace(x, blocksize=2, mode=mode) for mode in ("DCR", "CRD")]
    check(net, [*outputs, net.SpaceToDepth(x, blocksize=2), net.Trilu(x, np.int64(1)), net.Trilu(x, upper=0)])


@pytest.mark.parametrize("mapping", ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize("scales", [(2, 3), (1.5, 0.5), (0.25, 2.75)])
def test_resize(mapping, scales):
    net = Net()
    x, factors = net.input(1, 3, 6, 8), np.array([1, 1, *scales], np.float32)
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    ways = [{"nearest_mode": rounding} for rounding in roundings] + [{"mode": "linear"}, {"mode": "cubic"}]
    outputs = [net.Resize(x, None, factors, coordinate_transformation_mode=mapping, **way) for way in ways]
    outputs += [net.Resize(x, None, None, [1, 3, 12, 5], coordinate_transformation_mode=mapping, **way) for way in ways]
    check(net, outputs, terms=16)


@pytest.mark.parametrize("length", [1, 7, 32, 37, 400, 512, 2 * 41 * 43])
@pytest.mark.parametrize("parts", [1, 2])
def test_fourier_transform(length, parts):
    net = Net()
    signal = net.random(2, length, parts)
    x = net.feed(signal)
    outputs = [net.DFT(x), net.DFT(x, inverse=1), *([net.DFT(x, onesided=1)] if parts == 1 else [])]
    # ONNX Runtime is less exact than f32 allows, except at powers of two.
    check(net, outputs, terms=length, peer=length in (32, 512), open_axes=length < 1000)


@pytest.mark.parametrize(("length", "pads", "flaw"), [(256, [0, 0], 0), (400, [200, 150], 0), (128, [3, 3], 0.01)])
def test_fourier_basis_stored_as_weights(length, pads, flaw):
    net = Net()
    basis = np.fft.rfft(np.eye(length)).T * np.hanning(length)
    weights = np.concatenate([basis.real, basis.imag])[:, None].astype(np.float32)
    weights[-2, 0, 7] += flaw
    check(net, net.Conv(net.input(2, 1, 700), weights, strides=[96], pads=pads), terms=length)


def test_short_time_fourier_transform():
    net = Net()
    check(net, net.STFT(net.input(2, 300, 1), np.int64(40), net.random(64)), terms=64)


def test_shape_arithmetic():
    net = Net()
    x = net.input(4, 6, 10)
    batch, rows, columns = (net.Gather(net.Shape(x), [axis]) for axis in range(3))
    halved = net.Reshape(x, net.Concat(net.Mul(batch, rows), [2], net.Div(columns, [2]), axis=0))
    tail = net.Slice(x, net.Sub(columns, [3]), columns, [2])
    counted = net.Cast(net.Range(np.int64(1), net.Squeeze(rows), np.int64(2)), to=1)
    check(net, [halved, tail, counted, net.Size(x), net.Add(x, net.ConstantOfShape(net.Shape(x)))])


def test_a_one_hot_product_is_a_look_up():
    net = Net()
    numbers = net.feed(np.int32([[-(2**31)], [-2], [-1], [0], [6], [7], [2**31 - 1], [3]]))
    y = net.MatMul(net.Cast(net.Equal(numbers, np.arange(7, dtype=np.int32)), to=1), net.random(7, 20))
    check(net, y)
    assert [step.kernel for step in legato.compile(net.model(y)).plan(net.feeds).steps][:2] == ["pointwise", "gather"]
