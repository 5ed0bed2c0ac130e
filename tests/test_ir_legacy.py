"""IR 2 to 7. OpenVINO no longer reads it, so each layer is set against a formula or an ONNX graph."""

from xml.etree import ElementTree

import legato
import numpy as np
import pytest
from harness import Net, run_onnxruntime
from ir_files import Ir, assert_same, element, openvino_request, real_file, reals


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def onnx(kind, x, *weights, **attributes):
    net = Net()
    outputs = getattr(net, kind)(net.feed(x), *weights, **attributes)
    results = list(run_onnxruntime(net.model(outputs), net.feeds).values())
    return results[0] if len(results) == 1 else results


def check(kind, inputs, expected, /, version=6, **attributes):
    """One layer. Its first input is fed, and the others are constants."""
    inputs = inputs if isinstance(inputs, list) else [inputs]
    expected = [np.asarray(y, np.float32) for y in (expected if isinstance(expected, list) else [expected])]
    ir = Ir(version)
    ir.layer(
        kind, ir.input("x", *inputs[0].shape), *map(ir.const, inputs[1:]), out=[y.shape for y in expected], **attributes
    )
    assert_same(ir.run(x=inputs[0]), expected)


@pytest.mark.parametrize(("old", "new"), [("samplenet_v2", "samplenet_v10"), ("landmarks_v4", "landmarks_v10")])
@pytest.mark.parametrize("batch", [1, 3])
def test_real_file_agrees_with_its_twin(old, new, batch):
    model = legato.load(real_file(old))
    port = model.inputs[0]
    images = np.random.default_rng(0).uniform(0, 255, (batch, *port.shape[1:])).astype(np.float32)
    request = openvino_request(real_file(new))
    expected = np.concatenate([request.infer([image[None]])[0] for image in images])
    assert_same(legato.compile(model.with_shapes({port.name: images.shape})).run([images]), [expected])


def test_real_bidirectional_gru():
    path = real_file("bidirectional_gru_v6")
    stored = path.with_suffix(".bin").read_bytes()
    cells = [layer for layer in ElementTree.parse(path).iter("layer") if layer.get("type") == "GRUCell"]

    def blob(cell, name):
        place = cell.find(f"blobs/{name}")
        return np.frombuffer(stored, np.float16, int(place.get("size")) // 2, int(place.get("offset"))).astype(
            np.float32
        )

    weights = np.stack([blob(cell, "weights").reshape(3 * 128, 16 + 128) for cell in cells])
    biases = np.stack([np.insert(blob(cell, "biases"), 3 * 128, np.zeros(2 * 128)) for cell in cells])
    x = reals(1, 10, 16)
    steps, last = onnx(
        "GRU", x.swapaxes(0, 1), weights[..., :16], weights[..., 16:], biases,
        direction="bidirectional", hidden_size=128, linear_before_reset=1, outputs=2,
    )  # fmt: skip
    assert_same(legato.compile(path).run([x]), [last, np.maximum(steps.reshape(1, 10, 256), 0)])


def two_memories():
    ir = Ir(6)
    r = ir.layer("Memory", name="read r", out=(1, 200), id="r_1-3", index=1, size=2)
    gated = ir.layer("Eltwise", ir.input("x", 1, 200), r, operation="mul")
    c = ir.layer("Memory", name="read c", out=(1, 200), id="c_1-3", index=1, size=2)
    product = ir.layer("Eltwise", gated, c, operation="mul")
    ir.layer("Memory", product, out=[], id="c_1-3", index=0, size=2)
    ir.layer("Memory", ir.layer("Activation", product, type="sigmoid"), out=[], id="r_1-3", index=0, size=2)
    return ir


def test_memories_are_states():
    program = legato.compile(two_memories().load())
    assert [(port.name, port.shape) for port in program.states] == [("r_1-3", (1, 200)), ("c_1-3", (1, 200))]
    assert program.outputs == []
    stream = program.stream()
    thirteens = np.full((1, 200), 13, np.float32)
    stream.state["r_1-3"] = stream.state["c_1-3"] = thirteens
    assert_same([stream.state["r_1-3"], stream.state["c_1-3"]], [thirteens, thirteens])
    stream.reset("r_1-3")
    assert_same([stream.state["r_1-3"], stream.state["c_1-3"]], [thirteens * 0, thirteens])


def test_reading_memories_as_outputs_give_the_values_before_the_step():
    stream = legato.compile(two_memories().load().with_outputs(["read r", "read c"])).stream()
    r, c = stream.state["r_1-3"], stream.state["c_1-3"] = reals(2, 1, 200)
    for x in reals(3, 1, 200):
        assert_same(stream.run([x]), [r, c])
        r, c = sigmoid(x * r * c), x * r * c
        assert_same([stream.state["r_1-3"], stream.state["c_1-3"]], [r, c])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('id="r_1-3" index="1"', 'id="other" index="1"', "writes the state 'r_1-3', which no layer reads"),
        ('index="1"', 'index="0"', "'read r'.*index 1 and one output"),
        ('size="2"', 'size="3"', "'read r'.*size is not 2"),
        ('precision="FP32"', 'precision="Q78"', "precisions: Q78"),
        ('type="sigmoid"', 'type="wobble"', "operators: wobble"),
        ('operation="mul"', 'operation="blend"', "'blend' is not supported"),
    ],
)
def test_damage_is_explained(old, new, message):
    with pytest.raises(legato.Error, match=message):
        legato.compile(legato.load(two_memories().xml().replace(old, new)))


def test_inputs_outputs_and_port_order():
    ir = Ir(5)
    first, _ = ir.layer("Split", ir.input("x", 1, 5), name="split", out=[(1, 2), (1, 3)])
    ir.layer("Eltwise", first, (1, 2), name="difference", operation="sub")
    for ports in [*ir.root.iter("input"), *ir.root.iter("output")]:
        ports[:] = ports[::-1]
    x, loose = reals(1, 5), reals(1, 2)
    outputs = ir.run(**{"x": x, "difference.1": loose})
    assert list(outputs) == ["split.1", "difference"]
    assert_same(outputs, [x[:, 2:], x[:, :2] - loose])


@pytest.mark.parametrize("tag", ["data", "fc", "fc_data", "fullyconnected_data", "FullyConnected"])
def test_old_places_of_attributes_and_half_precision_blobs(tag):
    ir = Ir(2)
    weights, x = reals(4, 6).astype(np.float16), reals(2, 6)
    ir.layer(
        "FullyConnected", ir.input("x", 2, 6, precision="FP16"), name="fc", out=(2, 4), precision="FP16", out__size=4
    )
    ir.layers[-1].find("data").tag = tag
    element(ir.layers[-1], "weights", **ir.store(weights))
    element(ir.layers[-1], "biases", offset=0, size=0)
    assert list(ir.load().weights) == ["fc/weights"]
    assert_same(ir.run(x=x), [x @ weights.T])


def test_integer_samples_become_reals():
    ir = Ir(4)
    ir.layer("Power", ir.input("x", 3, precision="U8"), scale=0.5)
    assert_same(ir.run(x=np.uint8([1, 2, 255])), [np.float32([0.5, 1, 127.5])])


def test_weights_of_the_wrong_size_are_explained():
    with pytest.raises(legato.Error, match=r"FullyConnected.*23 weights do not fit 4 outputs"):
        check("FullyConnected", reals(2, 6), reals(2, 4), out__size=4, blobs={"weights": reals(23)})


X = reals(2, 4, 7, 6)
Y, Z = reals(2, *X.shape)
CHANNELS = reals(4, 1, 1)
POSITIVE = abs(CHANNELS) + 0.5

FORMULAS = [
    ("ReLU", X, np.maximum(X, 0), {"engine": "caffe.ReLUParameter.DEFAULT"}),
    ("ReLU", X, np.maximum(X, X * 0.1), {"negative_slope": 0.1}),
    ("ReLU6", X * 9, np.clip(X * 9, 0, 6), {}),
    ("Clamp", X, np.clip(X, -0.5, 0.25), {"min": -0.5, "max": 0.25}),
    ("PReLU", X, np.where(X < 0, X * CHANNELS, X), {"channel_shared": 0, "blobs": {"weights": CHANNELS}}),
    ("ELU", X, np.where(X < 0, np.expm1(X) / 2, X), {"alpha": 0.5}),
    ("Sigmoid", X, sigmoid(X), {}),
    ("Logistic", X, sigmoid(X), {}),
    ("TanH", X, np.tanh(X), {}),
    ("Exp", X, np.exp(X), {}),
    ("Activation", X, np.tanh(X), {"type": "tanh"}),
    ("Activation", X * 9, np.clip(X * 9, 0, 6), {"type": "relu6"}),
    ("Activation", X, np.where(X < 0, np.expm1(X) * 2, X), {"type": "elu", "alpha": 2}),
    ("Power", X, (2 * X + 3) ** 1.5, {"power": 1.5, "scale": 2, "shift": 3}),
    ("ScaleShift", X, X * CHANNELS + POSITIVE, {"blobs": {"weights": CHANNELS, "biases": POSITIVE}}),
    ("ScaleShift", X, X + CHANNELS, {"blobs": {"biases": CHANNELS}}),
    ("Eltwise", [X, Y, Z], X + Y + Z, {"operation": "", "coeff": ""}),
    ("Eltwise", [X, Y], X * 2 - Y, {"coeff": [2, -1]}),
    ("Eltwise", [X, Y, Z], X * Y * Z, {"operation": "prod"}),
    ("Eltwise", [X, Y, Z], (X + Y + Z) / 3, {"operation": "mean"}),
    ("Eltwise", [X, POSITIVE[None]], X / POSITIVE, {"operation": "div"}),
    ("Eltwise", [X, POSITIVE], X % POSITIVE, {"operation": "floor_mod"}),
    ("Eltwise", [X + 2, Y], (X + 2) ** Y, {"operation": "pow"}),
    ("Eltwise", [X, Y], np.maximum(X, Y), {"operation": "max"}),
    ("Eltwise", [X, Y], (X - Y) ** 2, {"operation": "squared_diff"}),
    ("Eltwise", [X, Y], X >= Y, {"operation": "greater_equal"}),
    ("Eltwise", [X.round(), Y.round()], np.logical_xor(X.round(), Y.round()), {"operation": "logical_xor"}),
    ("Select", [X.round(), Y, Z], np.where(X.round(), Y, Z), {}),
    (
        "Gemm",
        [X, Y, Z[..., :1]],
        2 * X @ Y.swapaxes(2, 3) + Z[..., :1] / 2,
        {"transpose_b": 1, "alpha": 2, "beta": 0.5},
    ),
    (
        "InnerProduct",
        X,
        X.reshape(2, -1) @ Y.reshape(2, -1).T + 1,
        {"out__size": 2, "blobs": {"weights": Y, "biases": np.float32([1, 1])}},
    ),
    ("FullyConnected", [X[0], Y[0, 0]], X[0] @ Y[0, 0].T, {"out__size": 7}),
    ("SoftMax", X, np.exp(X) / np.exp(X).sum(1, keepdims=True), {}),
    (
        "BatchNormalization",
        X,
        (X - CHANNELS) / np.sqrt(POSITIVE + 0.1),
        {"epsilon": 0.1, "blobs": {"weights": POSITIVE, "biases": CHANNELS}},
    ),
    (
        "Normalize",
        X,
        X / np.sqrt((X * X).sum(1, keepdims=True) + 0.1) * CHANNELS,
        {"across_spatial": 0, "channel_shared": 0, "eps": 0.1, "blobs": {"weights": CHANNELS}},
    ),
    ("MVN", X, X - X.mean((2, 3), keepdims=True), {"across_channels": 0, "normalize_variance": 0, "eps": 1e-9}),
    ("MVN", X, X - X.mean((1, 2, 3), keepdims=True), {"across_channels": 1, "eps": 1e-9}),
    ("LogSoftmax", X, X - np.log(np.exp(X).sum(-1, keepdims=True)), {}),
    ("Activation", X.round(), X.round() == 0, {"type": "not"}),
    ("Gather", [X, np.float32([3])], X[:, :, 3], {"axis": 2}),
    ("ReduceMean", [X, np.int32([1, 3])], X.mean((1, 3), keepdims=True), {}),
    ("ReduceMax", [X, np.int32([2])], X.max(2), {"keep_dims": "False"}),
    ("Quantize", [X, *np.float32([[-1], [1], [0], [4]])], np.round((X + 1) * 2), {"levels": 5}),
    ("Concat", [X, Y], np.concatenate([X, Y], 1), {}),
    ("Slice", X, np.split(X, [1, 5], 2), {"axis": 2}),
    ("Permute", X, X.transpose(0, 2, 3, 1), {"order": [0, 2, 3, 1]}),
    ("Tile", X, np.tile(X, (1, 1, 3, 1)), {"axis": 2, "tiles": 3}),
    ("Reshape", X, X.reshape(2, 4, 3, 14), {"dim": [3, -1], "axis": 2, "num_axes": 2}),
    ("Crop", X, X[:, 1:3, :, 2:5], {"axis": [1, 3], "offset": [1, 2], "dim": [2, 3]}),
    ("Crop", X, X[:, :, 1:-2], {"axis": 2, "crop_begin": 1, "crop_end": 2}),
    ("Crop", [X, Y[:, :, :3, :2]], X[:, :, 1:4, 2:4], {"axis": [2, 3], "offset": [1, 2]}),
    ("Gather", [X, np.float32([3, 0])], X[:, :, [3, 0]], {"axis": 2}),
    (
        "Pad",
        X[0, 0],
        np.pad(X[0, 0], [(1, 0), (2, 3)], constant_values=5),
        {"pads_begin": [1, 2], "pads_end": [0, 3], "pad_mode": "constant", "pad_value": 5},
    ),
    (
        "Pad",
        X[0, 0],
        np.pad(X[0, 0], [(1, 0), (2, 3)], "reflect"),
        {"pads_begin": [1, 2], "pads_end": [0, 3], "pad_mode": "reflect"},
    ),
    ("StridedSlice", [X, *np.int32([[1, 1], [1, 3], [1, 1]])], X[:, 1:3], {"begin_mask": [0, 1], "end_mask": [0, 1]}),
    (
        "Resample",
        X,
        X.repeat(2, 2).repeat(2, 3),
        {"type": "caffe.ResampleParameter.NEAREST", "factor": 2, "antialias": 0},
    ),
]


@pytest.mark.parametrize(("kind", "inputs", "expected", "attributes"), FORMULAS, ids=[case[0] for case in FORMULAS])
def test_layer(kind, inputs, expected, attributes):
    check(kind, inputs, expected, **attributes)


def test_output_port_that_does_not_fit_is_explained():
    with pytest.raises(legato.Error, match=r"Tile.*gives float32\[2, 8, 7, 6\].*port has the shape \[2, 4, 7, 6\]"):
        check("Tile", X, X, tiles=2)


@pytest.mark.parametrize("precision", ["FP32", "I32"])
def test_top_k_with_one_output_gives_what_its_precision_says(precision):
    ir = Ir(6)
    ir.layer("TopK", ir.input("x", *X.shape), ir.const(np.int32([2])), out=(2, 4, 7, 2), precision=precision)
    indices = np.sort(np.argsort(X)[..., -2:]).astype(np.int32)
    assert_same(ir.run(x=X), [indices if precision == "I32" else np.take_along_axis(X, indices, -1)])


def test_greedy_decoder_always_reads_the_first_step():
    scores = np.eye(4, dtype=np.float32)[[[1], [1], [3], [2], [0]]]
    tokens = np.reshape([1, 2, -1, -1, -1], (1, 5, 1, 1))
    check("CTCGreedyDecoder", [scores, np.float32([[0], [1], [1], [1], [0]])], tokens, ctc_merge_repeated=1)


def test_prior_boxes_of_mxnet_are_in_pixels():
    corners = np.float32([[2, 2, 6, 6], [1, 1, 7, 7], [0, 3, 8, 5]]).ravel() / 16
    attributes = {"min_size": [4, 6], "aspect_ratio": [1, 4], "step": 8, "offset": 0.5, "scale_all_sizes": 0}
    check(
        "PriorBox",
        [reals(1, 1, 1, 1), reals(1, 3, 16, 16)],
        corners[None, None] * [[1], [0]] + [[0], [0.1]],
        **attributes,
    )


def test_crop_with_child_elements():
    ir = Ir(2)
    ir.layer("Crop", ir.input("x", *X.shape), out=(2, 4, 3, 2))
    data = ir.layers[-1].find("data")
    data.tag = "crop-data"
    element(data, "crop", axis=2, offset=4)
    element(data, "crop", axis=3, offset=1)
    assert_same(ir.run(x=X), [X[:, :, 4:, 1:3]])


@pytest.mark.parametrize(
    ("kind", "second", "attributes", "function"),
    [
        ("Reshape", None, {"dim": [0, -1, 2]}, lambda x: x.reshape(len(x), -1, 2)),
        ("Reshape", [-1, 12], {}, lambda x: x.reshape(-1, 12)),
        ("Flatten", None, {"axis": 1, "end_axis": 2}, lambda x: x.reshape(len(x), -1, 6)),
        ("Squeeze", [1], {}, lambda x: x[:, 0]),
        ("Unsqueeze", [2], {}, lambda x: x[:, :, None]),
        ("Resample", None, {"factor": 3}, lambda x: x.repeat(3, 2).repeat(3, 3)),
    ],
)
def test_reshaping_follows_another_shape_of_the_input(kind, second, attributes, function):
    ir, x = Ir(6), reals(1, 1, 4, 6)
    operands = [ir.const(np.float16(second))] if second else []
    ir.layer(kind, ir.input("x", *x.shape), *operands, out=function(x).shape, **attributes)
    assert_same(ir.run(x=x), [function(x)])
    x = reals(3, 1, 2, 6)
    assert_same(legato.compile(ir.load().with_shapes({"x": x.shape})).run([x]), [function(x)])


GEOMETRIES = [
    ({"kernel": [3, 2], "strides": [2, 1], "pads_begin": [1, 0]}, {"strides": [2, 1], "pads": [1, 0, 1, 0]}),
    ({"kernel": [3, 2], "pads_begin": [1, 0], "pads_end": [0, 1], "auto_pad": ""}, {"pads": [1, 0, 0, 1]}),
    (
        {"kernel": [3, 2], "strides": [2, 2], "pads_begin": [5, 5], "auto_pad": "same_upper"},
        {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
    ),
    (
        {"kernel__x": 2, "kernel__y": 3, "stride__x": 0, "stride__y": 2, "pad__y": 1, "pad__r": 1},
        {"strides": [2, 1], "pads": [1, 0, 1, 1]},
    ),
]


@pytest.mark.parametrize(("legacy", "modern"), GEOMETRIES)
@pytest.mark.parametrize("group", [1, 2])
def test_convolutions(legacy, modern, group):
    for kind, peer, shape in (
        ("Convolution", "Conv", (6, 4 // group)),
        ("Deconvolution", "ConvTranspose", (4, 6 // group)),
    ):
        blobs = {"weights": reals(*shape, 3, 2), "biases": reals(6)}
        check(
            kind, X, onnx(peer, X, *blobs.values(), group=group, **modern), output=6, group=group, blobs=blobs, **legacy
        )


@pytest.mark.parametrize(
    ("attributes", "start"),
    [
        ({"pads_begin": [1, 1], "pads_end": [1, 1]}, 1),
        ({"pads_begin": [1, 1], "auto_pad": "valid"}, 0),
        ({"auto_pad": "same_upper"}, 0),
        ({"auto_pad": "same_lower"}, 1),
    ],
)
def test_deconvolution_ends_where_its_port_says(attributes, start):
    blobs = {"weights": reals(4, 2, 3, 3), "biases": reals(2)}
    whole = onnx("ConvTranspose", X, *blobs.values(), strides=[2, 2], output_padding=[1, 1])
    expected = whole[:, :, start : start + 13, start:]
    check("Deconvolution", X, expected, output=2, kernel=[3, 3], strides=[2, 2], blobs=blobs, **attributes)


def test_dilated_convolution_with_its_weights_as_an_input():
    weights, biases = reals(3, 4, 2, 2), reals(3)
    expected = onnx("Conv", X, weights, biases, dilations=[3, 2])
    check("Convolution", [X, weights], expected, output=3, kernel=[2, 2], dilations=[3, 2], blobs={"biases": biases})


@pytest.mark.parametrize(("legacy", "modern"), GEOMETRIES)
@pytest.mark.parametrize("rounding", [{}, {"rounding_type": "floor"}, {"rounding__type": "floor"}])
def test_pooling(legacy, modern, rounding):
    x = reals(1, 2, 8, 7)
    modern = modern | {"kernel_shape": [3, 2], "ceil_mode": int(not rounding)}
    check("Pooling", x, onnx("MaxPool", x, **modern), **legacy, **rounding)
    for excludes in (False, True):
        expected = onnx("AveragePool", x, count_include_pad=int(not excludes), **modern)
        check("Pooling", x, expected, pool__method="avg", exclude__pad=excludes, **legacy, **rounding)


def test_pooling_rounds_as_its_port_says():
    check("Pooling", X, onnx("MaxPool", X, kernel_shape=[2, 3], strides=[2, 2]), kernel=[2, 3], strides=[2, 2])


def test_local_response_norms():
    check("Norm", X, onnx("LRN", X, size=3, alpha=0.5, beta=0.6), local__size=3, alpha=0.5, beta=0.6, region="across")
    mean = onnx("AveragePool", X * X, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    check("LRN", X, X / (2 + mean / 2) ** 0.6, local_size=3, alpha=0.5, beta=0.6, k=2, region="same")


@pytest.mark.parametrize(
    ("kind", "attributes", "mapping"),
    [
        ("Interp", {"pad_beg": 0, "pad_end": 0}, "align_corners"),
        ("Interp", {"align_corners": 0}, "asymmetric"),
        ("Resample", {"type": "caffe.ResampleParameter.LINEAR"}, "half_pixel"),
    ],
)
def test_interpolation(kind, attributes, mapping):
    expected = onnx("Resize", X, None, None, [2, 4, 10, 15], mode="linear", coordinate_transformation_mode=mapping)
    check(kind, X, expected, height=10, width=15, **attributes)


@pytest.mark.parametrize(
    ("kind", "count", "attributes"),
    [
        ("PriorBox", 4, {"min_size": 4, "max_size": 9, "aspect_ratio": 2, "flip": 1, "density": "", "fixed_size": ""}),
        ("PriorBoxClustered", 2, {"width": [4, 8], "height": [6, 5]}),
    ],
)
def test_detector_agrees_with_its_later_form(kind, count, attributes):
    attributes = attributes | {"step": 8, "offset": 0.5, "clip": 0, "variance": [0.1, 0.1, 0.2, 0.2]}
    detection = {
        "num_classes": 3, "keep_top_k": 10, "top_k": 20, "nms_threshold": 0.4, "confidence_threshold": 0.1,
        "code_type": "caffe.PriorBoxParameter.CENTER_SIZE", "out": (1, 1, 10, 7),
    }  # fmt: skip
    count *= 2 * 3
    feeds = {"places": reals(1, count * 4), "scores": abs(reals(1, count * 3))}

    old, new = Ir(5), Ir(10)
    images = old.const(reals(1, 1, 2, 3)), old.const(reals(1, 1, 16, 24))
    priors = old.layer(kind, *images, out=(1, 2, count * 4), **attributes)
    old.layer("DetectionOutput", *(old.input(k, *v.shape) for k, v in feeds.items()), priors, eta=1.0, **detection)
    priors = new.layer(kind, new.const([2, 3]), new.const([16, 24]), **attributes)
    priors = new.layer("Unsqueeze", priors, new.const([0]))
    inputs = [new.input(k, *v.shape) for k, v in feeds.items()]
    new.result(new.layer("DetectionOutput", *inputs, priors, normalized=1, **detection))
    assert_same(old.run(**feeds), openvino_request(new.xml(), new.weights).infer(feeds))


def recurrence(cell, x, states, direction="forward"):
    """Gives a layer's blobs, and what ONNX's operator makes of x [T, B, I] with them."""
    order = {"RNN": [0], "GRU": [0, 1, 2], "LSTM": [1, 3, 0, 2]}[cell]
    size, width = states[0].shape[1], x.shape[2]
    blobs = {"weights": reals(len(order), size, width + size), "biases": reals(len(order), size)}
    weights = blobs["weights"][order].reshape(1, -1, width + size)
    biases = np.append(blobs["biases"][order], 0 * blobs["biases"])[None]
    steps, *last = onnx(
        cell, x, weights[..., :width], weights[..., width:], biases, None, *(state[None] for state in states),
        hidden_size=size, direction=direction, outputs=1 + len(states),
    )  # fmt: skip
    return blobs, steps[:, 0], [state[0] for state in last]


@pytest.mark.parametrize("cell", ["RNN", "GRU", "LSTM"])
def test_cells_and_sequences(cell):
    x, states = reals(4, 2, 3), list(reals(2 if cell == "LSTM" else 1, 2, 5))
    blobs, _, last = recurrence(cell, x[:1], states)
    check(f"{cell}Cell", [x[0], *states], last, hidden_size=5, blobs=blobs)
    blobs, steps, last = recurrence(cell, x, states, "reverse")
    check(f"{cell}Sequence", [x, *states], [steps, *last], hidden_size=5, axis=0, direction="Backward", blobs=blobs)
    blobs, steps, _ = recurrence(cell, x, [0 * state for state in states])
    check(f"{cell}Sequence", x.swapaxes(0, 1), steps.swapaxes(0, 1), hidden_size=5, direction="Forward", blobs=blobs)


def test_tensor_iterator():
    """Its ports have ids that are not their positions, and one input feeds two layers of the body."""
    ir = Ir(5)
    ir.layer("TensorIterator", ir.input("x", 2, 5), ir.input("first", 2, 1), out=[(2, 5), (2, 1)])
    loop = ir.layers[-1]
    loop.find("input")[1].set("id", "7")
    ir.edges[1].set("to-port", "7")
    body = ir.body()
    body.layer("Eltwise", body.layer("Eltwise", (2, 1), (2, 1), operation="sum"), (2, 1), operation="mul")
    ports = element(loop, "port_map")
    element(ports, "input", external_port_id=0, internal_layer_id=0, internal_port_id=0, axis=1)
    element(ports, "input", external_port_id=0, internal_layer_id=1, internal_port_id=1, axis=1)
    element(ports, "input", external_port_id=7, internal_layer_id=0, internal_port_id=1)
    element(ports, "output", external_port_id=3, internal_layer_id=0, internal_port_id=2)
    element(ports, "output", external_port_id=2, internal_layer_id=1, internal_port_id=2, axis=1)
    element(element(loop, "back_edges"), "edge", from__layer=0, from__port=2, to__layer=0, to__port=1)
    x, first = reals(2, 5), reals(2, 1)
    sums = first + np.cumsum(x, axis=1)
    assert_same(ir.run(x=x, first=first), [sums * x, sums[:, -1:]])
