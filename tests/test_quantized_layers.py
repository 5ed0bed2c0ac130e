"""Models that arrive quantized: their integer kernels, and ONNX Runtime's own operators."""

import legato
import numpy as np
import pytest
from harness import BACKENDS, LAYOUTS, Net, assert_same, check, compile_for, reloaded, run_onnxruntime
from ir_files import Ir

CPUS = [backend for backend in BACKENDS if backend[0] == "cpu"]
BYTES = [np.uint8, np.int8]
MICROSOFT = {"domain": "com.microsoft"}


def levels(net, dtype, *shape):
    return net.random(*shape, dtype=dtype, low=-128, high=np.iinfo(dtype).max)


def kernels(model, feeds):
    return [step.kernel for step in legato.compile(model).plan(feeds).steps]


def check_exact(net, y, products=1):
    check(net, y, peer=False)
    found = kernels(net.model(y), net.feeds)
    assert found.count("integer product") >= products
    assert "reference" not in found


def check_levels(net, outputs, expected=None, share=0.02):
    """A tie may round the other way than in the reference, which scales in another order. All targets agree."""
    model = net.model(outputs)
    first = None
    for backend in CPUS:
        program = compile_for(backend, model)
        actual = program.run(net.feeds)
        assert_same(actual, first := first or actual, str(backend))
        assert_same(reloaded(program).run(net.feeds), actual, f"once saved on {backend}")
        twice = program.run_streams(
            [program.stream() for _ in range(2)], {name: np.stack([x, x]) for name, x in net.feeds.items()}
        )
        assert_same({name: y[1] for name, y in twice.items()}, actual, f"as streams on {backend}")
    if first:
        assert_same(reloaded(program, device="reference").run(net.feeds), first, "from the saved graph")
    for name, wanted in (expected or legato.compile(model, "reference").run(net.feeds)).items():
        difference = np.abs(legato.compile(model).run(net.feeds)[name].astype(int) - wanted)
        assert difference.max() <= 1
        assert difference.mean() <= share
        assert len(np.unique(wanted)) > 4
    return kernels(model, net.feeds)


@pytest.mark.parametrize("left", BYTES)
@pytest.mark.parametrize("right", BYTES)
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 70, 130), (13, 35, 17), (300, 64, 48), (9, 1027, 65)])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_matrix_products_are_exact(left, right, shape, has_zeros):
    net, (rows, depth, columns) = Net(), shape
    zeros = (levels(net, left), levels(net, right, columns)) if has_zeros else ()
    check_exact(
        net, net.MatMulInteger(net.feed(levels(net, left, 2, rows, depth)), levels(net, right, depth, columns), *zeros)
    )


@pytest.mark.parametrize("weight", [-128, 127])
def test_no_pair_of_terms_saturates(weight):
    net = Net()
    y = net.MatMulInteger(net.feed(np.full((7, 4096), 255, np.uint8)), np.full((4096, 20), weight, np.int8))
    check_exact(net, y)
    assert (legato.compile(net.model(y)).run(net.feeds)[y] == 255 * 4096 * weight).all()


CONVOLUTIONS = {
    "stem": ((1, 3, 21, 19), (20, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
    "square": ((2, 18, 9, 8), (70, 18, 3, 3), {"pads": [1, 0, 1, 2]}),
    "pointwise": ((1, 32, 24, 24), (16, 32, 1, 1), {}),
    "strided pointwise": ((1, 6, 7, 7), (5, 6, 1, 1), {"strides": [2, 2]}),
    "groups": ((1, 12, 6, 7), (9, 4, 2, 3), {"group": 3, "dilations": [2, 1]}),
    "taps on padding alone": ((1, 5, 1, 4), (7, 5, 3, 3), {"pads": [1] * 4}),
    "sequence": ((9, 10, 6), (4, 10, 3), {"pads": [2, 0]}),
    "long depthwise": ((1, 3, 150), (3, 1, 140), {"group": 3}),
}
DEPTHWISE = {
    "depthwise": ((1, 32, 15, 15), (32, 1, 3, 3), {"group": 32, "pads": [1] * 4}),
    "odd depthwise": ((1, 7, 12, 12), (7, 1, 5, 5), {"group": 7, "strides": [2, 2], "pads": [2] * 4}),
    "small depthwise": ((2, 16, 4), (16, 1, 3), {"group": 16}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("case", CONVOLUTIONS)
@pytest.mark.parametrize("zero", [0, 77])
def test_convolutions_are_exact(case, zero, layout):
    net, (shape, filters, attributes) = Net(layout=layout), CONVOLUTIONS[case]
    x = net.arranged(levels(net, np.uint8, *shape))
    check_exact(net, net.ConvInteger(x, levels(net, np.int8, *filters), np.uint8(zero), **attributes))


def test_a_zero_point_that_is_found_during_the_run():
    net = Net()
    x, _, zero = net.DynamicQuantizeLinear(
        net.feed(net.random(1, 8, 6, 6, dtype=np.int32, low=-55, high=200).astype(np.float32)), outputs=3
    )
    weights = levels(net, np.int8, 5, 8, 3, 3)
    check_exact(
        net,
        [
            net.ConvInteger(x, weights, zero, pads=[1] * 4),
            net.MatMulInteger(x, levels(net, np.uint8, 6, 40), zero, np.uint8(9)),
        ],
        2,
    )


def convolution(net, x, scale, filters, dtype, zero, **attributes):
    """In the QDQ form. Returns its result's levels, and their scale and zero point."""
    scales = net.random(filters[0], low=0.5, high=1) / np.float32(74 * np.prod(filters[1:]) ** 0.5)
    weights = net.DequantizeLinear(levels(net, np.int8, *filters), scales, axis=0)
    bias = net.DequantizeLinear(
        net.random(filters[0], dtype=np.int32, low=-999, high=999), scales * np.float32(scale), axis=0
    )
    grid = 0.023, dtype(np.iinfo(dtype).min + zero)
    return net.QuantizeLinear(net.Conv(x, weights, bias, **attributes), *grid), *grid


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("zero", [0, 101])
@pytest.mark.parametrize("case", CONVOLUTIONS | DEPTHWISE)
def test_qdq_convolutions(case, zero, dtype):
    net, (shape, filters, attributes) = Net(), (CONVOLUTIONS | DEPTHWISE)[case]
    grid = 0.01, dtype(np.iinfo(dtype).min + zero)
    x = net.DequantizeLinear(net.QuantizeLinear(net.input(*shape), *grid), *grid)
    found = check_levels(net, convolution(net, x, 0.01, filters, dtype, zero, **attributes)[0])
    assert "reference" not in found
    assert ("integer product" in found) == (case in CONVOLUTIONS)


@pytest.mark.parametrize("dtype", BYTES)
def test_a_residual_block_stays_in_levels(dtype):
    net = Net()
    grid = 0.01, dtype(np.iinfo(dtype).min + 128)
    x = net.DequantizeLinear(net.QuantizeLinear(net.input(1, 16, 20, 20), *grid), *grid)
    y = net.DequantizeLinear(*convolution(net, x, 0.01, (48, 16, 1, 1), dtype, 0))
    y = net.DequantizeLinear(*convolution(net, y, 0.023, (48, 1, 3, 3), dtype, 0, group=48, pads=[1] * 4))
    y = net.DequantizeLinear(*convolution(net, y, 0.023, (16, 48, 1, 1), dtype, 120))
    y = net.DequantizeLinear(net.QuantizeLinear(net.Add(x, y), 0.031, grid[1]), 0.031, grid[1])
    found = check_levels(net, net.QuantizeLinear(net.MaxPool(y, kernel_shape=[2, 2]), 0.031, grid[1]))
    assert [kernel for kernel in found if kernel != "copy"][1:5] == [
        "integer product",
        "depthwise",
        "integer product",
        "depthwise",
    ]


@pytest.mark.parametrize("case", ["stem", "groups", "depthwise"])
def test_qlinear_convolutions_round_as_onnx_runtime_does(case):
    net, (shape, filters, attributes) = Net(), (CONVOLUTIONS | DEPTHWISE)[case]
    count = filters[0]
    weights = levels(net, np.uint8, *filters), net.random(count, low=0.001, high=0.002), np.full(count, 128, np.uint8)
    x = net.feed(levels(net, np.uint8, *shape)), 0.02, np.uint8(130)
    y = net.QLinearConv(
        *x, *weights, 0.05, np.uint8(99), net.random(count, dtype=np.int32, low=-9999, high=9999), **attributes
    )
    check_levels(net, y, run_onnxruntime(net.model(y), net.feeds), share=0)


def test_fake_quantize_leads_to_integer_kernels():
    def faked(x, low, high, count):
        limits = [ir.const(np.float32(limit)) for limit in (low, high, low, high)]
        return ir.layer("FakeQuantize", x, *limits, levels=count, out=shapes.pop(0))

    net, ir, shapes = Net(), Ir(), [(5, 40), (40, 9)]
    x, weights = net.random(5, 40), net.random(40, 9)
    peaks = np.abs(weights).max(0, keepdims=True)
    ir.result(
        ir.layer(
            "MatMul",
            faked(ir.input("x", 5, 40), -1.28, 1.27, 256),
            faked(ir.const(weights), -peaks, peaks, 255),
            out=(5, 9),
        )
    )
    assert "integer product" in kernels(ir.load(), [x])
    (actual,) = legato.compile(ir.load()).run([x]).values()
    np.testing.assert_allclose(
        actual, (np.round(x * 100) / 100) @ (np.round(weights / peaks * 127) * peaks / 127), atol=1e-5
    )


def operand(net, *shape, zero=120):
    return net.feed(levels(net, np.uint8, *shape)), 0.02, np.uint8(zero)


RESULT = 0.027, np.uint8(110)
OWN_OPERATORS = {
    "QLinearAdd": lambda n: ([*operand(n, 3, 50), *operand(n, 50, zero=7), *RESULT], {}),
    "QLinearMul": lambda n: ([*operand(n, 3, 50), *operand(n, 3, 1), *RESULT], {}),
    "QLinearSigmoid": lambda n: ([*operand(n, 99), 1 / 256, np.uint8(0)], {}),
    "QLinearLeakyRelu": lambda n: ([*operand(n, 99), *RESULT], {"alpha": 0.3}),
    "QLinearGlobalAveragePool": lambda n: ([*operand(n, 2, 3, 3, 40), *RESULT], {"channels_last": 1}),
    "QLinearAveragePool": lambda n: ([*operand(n, 1, 4, 8, 8), *RESULT], {"kernel_shape": [3, 2], "strides": [2, 1]}),
    "QLinearSoftmax": lambda n: ([*operand(n, 30, 4), 1 / 256, np.uint8(0)], {"axis": 1, "opset": 13}),
    "QLinearConcat": lambda n: ([*RESULT, *operand(n, 2, 30), *operand(n, 2, 9, zero=3)], {"axis": -1}),
    "QLinearWhere": lambda n: ([n.input(60, dtype=bool), *operand(n, 60), *operand(n, 60, zero=3), *RESULT], {}),
    "QGemm": lambda n: (
        [
            *operand(n, 6, 20),
            levels(n, np.uint8, 30, 20),
            0.002,
            np.uint8(125),
            np.arange(30, dtype=np.int32) * 99,
            *RESULT,
        ],
        {"transB": 1},
    ),
}


@pytest.mark.parametrize("name", OWN_OPERATORS)
def test_onnx_runtimes_own_operators(name):
    net = Net()
    inputs, attributes = OWN_OPERATORS[name](net)
    y = getattr(net, name)(*inputs, **attributes, **MICROSOFT)
    check_levels(net, y, run_onnxruntime(net.model(y), net.feeds), share=0.05)


def test_onnx_runtimes_products_with_real_results():
    net = Net()
    weights, scales, zeros, bias = (
        levels(net, np.uint8, 40, 9),
        net.random(9, low=0.01, high=0.02),
        levels(net, np.uint8, 9),
        net.random(9),
    )
    x, scale, zero = operand(net, 3, 40)
    whole = net.random(3, 40, dtype=np.int32, low=1, high=254).astype(np.float32)
    whole[0, 0] = 255
    outputs = [
        net.MatMulIntegerToFloat(x, weights, scale, scales, zero, zeros, bias, **MICROSOFT),
        net.DynamicQuantizeMatMul(net.feed(whole), weights, scales, zeros, bias, **MICROSOFT),
        net.DequantizeLinear(net.QuantizeLinear(net.input(50), scale, zero, **MICROSOFT), scale, zero, **MICROSOFT),
    ]
    check(net, outputs, terms=40)


def test_a_dynamically_quantized_lstm():
    net = Net()
    grids = [
        part for _ in range(2) for part in (net.random(1, 32, low=0.002, high=0.004), np.full((1, 32), 128, np.uint8))
    ]
    weights = levels(net, np.uint8, 1, 10, 32), levels(net, np.uint8, 1, 8, 32)
    outputs = net.DynamicQuantizeLSTM(
        net.input(5, 2, 10), *weights, net.random(1, 64), *[None] * 4, *grids, hidden_size=8, outputs=3, **MICROSOFT
    )
    expected = run_onnxruntime(net.model(outputs), net.feeds)
    for name, y in legato.compile(net.model(outputs)).run(net.feeds).items():
        np.testing.assert_allclose(y, expected[name], atol=0.01)
