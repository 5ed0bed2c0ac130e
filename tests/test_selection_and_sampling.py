"""Layers that sort, scatter, sample images or draw random numbers, and the rarer options of others."""

import legato
import ml_dtypes
import numpy as np
import pytest
from harness import Net, assert_close, check, run_onnxruntime


def check_sized_by_data(net, outputs):
    """Streams whose results differ in shape cannot share a call, so these run alone."""
    expected = run_onnxruntime(net.model(outputs), net.feeds)
    for device in legato.devices():
        for open_axes in (False, True):
            assert_close(legato.compile(net.model(outputs, open_axes=open_axes), device).run(net.feeds), expected)
    assert_close(legato.compile(net.model(outputs), constants=net.feeds).run({}), expected)


@pytest.mark.parametrize("shape", [(7,), (3, 4, 5), (0, 3)])
def test_non_zero_and_gather_nd(shape):
    net = Net()
    x = net.input(*shape)
    where = net.NonZero(net.Relu(x))
    check_sized_by_data(net, [where, net.GatherND(x, net.Transpose(where))])


@pytest.mark.parametrize("attributes", [{}, {"axis": 1}])
def test_compress(attributes):
    net = Net()
    check_sized_by_data(net, net.Compress(net.input(3, 9), net.input(7, dtype=bool), **attributes))


@pytest.mark.parametrize("attributes", [{}, {"sorted": 0}, {"axis": 0}, {"axis": 0, "sorted": 0}])
def test_unique(attributes):
    net = Net()
    check_sized_by_data(net, net.Unique(net.input(20, 2, dtype=np.int64), outputs=4, **attributes))


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("limit", [0, 3, 2**63 - 1])
def test_non_max_suppression(centred, limit):
    net = Net()
    boxes, scores = net.input(2, 30, 4, low=0), net.input(2, 3, 30)
    check_sized_by_data(net, net.NonMaxSuppression(boxes, scores, [limit], 0.2, -0.5, center_point_box=centred))


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_top_k(largest, dtype):
    net = Net()
    check(net, net.TopK(net.input(3, 20, 2, dtype=dtype, high=3), [6], axis=1, largest=largest, outputs=2))


@pytest.mark.parametrize("reduction", ["add", "mul", "min", "max"])
def test_scatter_reductions(reduction):
    net = Net()
    data = net.input(4, 5)
    rows = net.ScatterND(data, [[1], [2]], net.input(2, 5), reduction=reduction)
    indices = net.input(3, 9, dtype=np.int64, low=-5, high=4)
    check(net, [rows, net.ScatterElements(data, indices, net.input(3, 9), axis=1, reduction=reduction)])


def test_gather_nd_checks_each_axis():
    net = Net()
    model = net.model(net.GatherND(net.input(3, 4), net.feed([[0, 5]])))
    with pytest.raises(legato.Error, match="index 5 is outside"):
        legato.compile(model).run(net.feeds)


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding, aligned):
    net = Net()
    x, grid = net.input(2, 3, 5, 6), net.input(2, 4, 7, 2, low=-2, high=2)
    check(net, net.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=aligned), terms=64)


@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(mode, samples):
    net = Net()
    boxes = net.feed(np.float32([[1, 2, 13, 9], [-5, 3, 30, 21], [4, 4, 4.5, 5]]))
    options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "sampling_ratio": samples}
    check(net, net.RoiAlign(net.input(2, 3, 8, 9), boxes, [1, 0, 1], mode=mode, **options), terms=16)


def test_max_roi_pool():
    net = Net()
    boxes = np.float32([[1, 1, 2, 13, 9], [0, -5, 3, 30, 21], [1, 40, 40, 41, 41]])
    check(net, net.MaxRoiPool(net.input(2, 3, 8, 9), boxes, pooled_shape=[2, 3], spatial_scale=0.5))


@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_indices(order):
    net = Net()
    options = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1], "dilations": [1, 2]}
    check(net, net.MaxPool(net.input(2, 3, 7, 6), storage_order=order, outputs=2, **options))


def test_col2im():
    net = Net()
    check(net, net.Col2Im(net.input(2, 12, 15), [5, 6], [3, 2], pads=[1, 0, 1, 0], strides=[2, 1]), terms=6)


def test_deformable_conv():
    net = Net()
    inputs = net.input(2, 4, 5, 6), net.random(6, 2, 2, 3), net.input(2, 24, 3, 4), net.random(6)
    y = net.DeformConv(*inputs, net.input(2, 12, 3, 4), group=2, offset_group=2, strides=[2, 1], pads=[1, 0, 0, 0])
    check(net, y, terms=48)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic", "exclude_outside": 1},
        {"mode": "linear", "coordinate_transformation_mode": "half_pixel_symmetric"},
        {"mode": "nearest", "keep_aspect_ratio_policy": "not_larger"},
        {"mode": "linear", "keep_aspect_ratio_policy": "not_smaller"},
    ],
    ids=str,
)
def test_resize_options(options):
    net = Net()
    check(net, net.Resize(net.input(1, 2, 12, 9), None, None, [5, 13], axes=[2, 3], **options), terms=64)


@pytest.mark.parametrize(
    "options",
    [
        {"input_forget": 1},
        {"activations": ["Softsign", "LeakyRelu", "Elu"], "activation_alpha": [0.3, 0.7]},
        {
            "activations": ["Affine", "ScaledTanh", "Softplus"],
            "activation_alpha": [0.2, 2.0],
            "activation_beta": [0.4, 3.0],
        },
    ],
    ids=str,
)
def test_lstm_options(options):
    net = Net()
    inputs = net.input(4, 2, 3), net.random(1, 20, 3), net.random(1, 20, 5)
    check(net, net.LSTM(*inputs, hidden_size=5, outputs=3, **options), terms=32)


def test_determinant_losses_and_bits():
    net = Net()
    scores, labels = net.input(3, 4, 4), net.input(3, 4, dtype=np.int64, low=0, high=3)
    loss = net.SoftmaxCrossEntropyLoss(scores, labels, net.random(4, low=0), ignore_index=2)
    bits = net.BitShift(net.BitwiseNot(net.input(9, dtype=np.uint8, high=255)), np.uint8(3), direction="LEFT")
    check(net, [net.Det(scores), loss, bits], terms=16)


@pytest.mark.parametrize("device", legato.devices())
@pytest.mark.parametrize(
    ("op", "options", "mean", "deviation"),
    [
        ("RandomNormalLike", {"mean": 1.0, "scale": 2.0}, 1, 2),
        ("RandomUniformLike", {"low": 1.0, "high": 4.0}, 2.5, 3 / 12**0.5),
        ("Bernoulli", {}, 0.2, 0.4),
        ("Multinomial", {"sample_size": 4}, 1.5, 1.25**0.5),
    ],
)
def test_random_numbers(device, op, options, mean, deviation):
    net = Net()
    x = np.full((10_000, 4), 0.2, np.float32)
    y = getattr(net, op)(net.feed(x), seed=7.0, **options)
    program, twin = (legato.compile(net.model(y, open_axes=True), device) for _ in range(2))
    first = program.run([x])[y]
    five_standard_errors = 5 * deviation / x.size**0.5
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=five_standard_errors)
    np.testing.assert_array_equal(twin.run([x])[y], first)
    assert not np.array_equal(program.run([x])[y], first)
    assert not np.array_equal(*program.run_streams([program.stream(), program.stream()], [np.stack([x, x])])[y])


def test_random_numbers_are_not_folded():
    net = Net()
    y = net.Neg(net.RandomNormal(shape=[50]))
    program = legato.compile(net.model(y))
    assert not np.array_equal(program.run({})[y], program.run({})[y])


def test_half_precision_is_rounded_once():
    net = Net()
    y = net.ReduceMean(net.feed(np.full(1000, 300, np.float16)))
    assert legato.compile(net.model(y)).run(net.feeds)[y].tolist() == [300]


@pytest.mark.parametrize(
    ("dtype", "fits", "too_far"), [(np.uint8, 255, 256), (np.uint64, 2**63, -1), (np.int64, -1, 2**63)]
)
def test_python_integers_must_fit(dtype, fits, too_far):
    net = Net()
    y = net.Identity(net.feed(dtype(0)))
    program = legato.compile(net.model(y))
    assert program.run([fits])[y] == fits
    with pytest.raises(legato.Error, match="does not fit"):
        program.run([too_far])


def test_bfloat16_from_a_list():
    net = Net()
    y = net.Neg(net.feed(np.zeros(2, ml_dtypes.bfloat16)))
    result = legato.compile(net.model(y)).run([[1.5, 257]])[y]
    assert (result.dtype, result.tolist()) == (ml_dtypes.bfloat16, [-1.5, -256])
