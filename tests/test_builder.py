"""Models built in code."""

import legato
import numpy as np
import pytest
from harness import Net, assert_close
from ir_cases import CASES, Fixed
from test_ir_operators import FIRST_THREE_SETS


@pytest.fixture
def b():
    return legato.ModelBuilder()


def test_a_model_is_built_by_name_and_knows_its_shapes(b):
    rng = np.random.default_rng(0)
    weights, x = rng.random((4, 3, 1, 1), np.float32), rng.random((2, 3, 5, 6), np.float32)
    geometry = {"strides": [1, 2], "dilations": [1, 1], "pads_begin": [0, 0], "pads_end": [0, 0]}
    features = b.Convolution(b.input("x", (None, 3, 5, 6)), b.constant(weights, "filters"), name="features", **geometry)
    assert (features.name, features.dtype, features.shape) == ("features", "float32", (None, 4, 5, 3))
    low, high = b.Split(b.Subtract(features, 0.5), 1, num_splits=2, name="half")
    model = b.model(b.Multiply(b.node("relu", low), high, name="y"))
    assert [node.type for node in model.nodes] == ["Convolution", "Subtract", "Split", "Relu", "Multiply"]
    assert high.name == "half.1"

    def expected(filters):
        halves = np.split(np.einsum("oc,nchw->nohw", filters[..., 0, 0], x[..., ::2]) - np.float32(0.5), 2, 1)
        return {"y": np.maximum(halves[0], 0) * halves[1]}

    assert_close(legato.compile(model).run([x]), expected(weights), 16)
    assert_close(legato.compile(model.with_weights({"filters": 2 * weights})).run([x]), expected(2 * weights), 16)


def test_it_offers_opset_1_to_3():
    spelled_otherwise = {"Parameter", "Constant", "Result", "ReadValue", "Assign"}
    assert {name.lower() for name in set(FIRST_THREE_SETS.split()) - spelled_otherwise} <= set(
        map(str.lower, legato.ModelBuilder.operators())
    )


def test_it_takes_the_inputs_of_every_operator():
    for case in CASES:
        if case.attributes.get("auto_broadcast") == "pdpd":  # OpenVINO adds its axis while saving.
            continue
        b = legato.ModelBuilder(case.opset)
        arrays = [np.asarray(value.array if isinstance(value, Fixed) else value) for value in case.inputs]
        b.node(case.type, *(x.astype(np.float32) if x.dtype == np.float64 else x for x in arrays), **case.attributes)


def test_a_body_from_onnx_keeps_its_operator_set(b):
    net, x = Net(opset=11), np.ones((1, 2, 2), np.float32)
    body = legato.load(net.model(net.Softmax(net.feed(x))))
    y = b.TensorIterator(b.input("x", x.shape), body=body, input_strides=[1], name="y")
    assert_close(legato.compile(b.model(y)).run([x]), {"y": x / 4})


def test_a_body_that_cannot_run_there_is_refused(b):
    net, counter = Net(), legato.ModelBuilder()
    counter.assign_state("count", counter.read_state("count", np.int32(0)))
    for body, message in (
        (legato.load(net.model(net.Mystery(net.input(1)))), "unsupported operators: Mystery"),
        (counter.model(), "neither states nor functions"),
    ):
        with pytest.raises(legato.Error, match=message):
            b.TensorIterator(np.float32([1]), body=body, input_strides=[1])


def test_a_name_means_its_revision_in_the_operator_set():
    x = np.float32([[1, 5, 3]])
    for opset, options, dtype in ((1, {}, "int64"), (3, {"output_type": "i32"}, "int32")):
        b = legato.ModelBuilder(opset)
        (shape,) = legato.compile(b.model(b.ShapeOf(b.input("x", x.shape), **options))).run([x]).values()
        assert (shape.dtype, shape.tolist()) == (dtype, [1, 3])


@pytest.mark.parametrize("device", legato.devices())
def test_states_start_and_reset_to_their_initial_values(b, device):
    x = b.input("x", (2,))
    total, peak = b.read_state("total", np.float32([10, 20])), b.read_state("peak", b.Negative(x))
    b.assign_state("total", b.Add(total, x))
    b.assign_state("peak", b.Maximum(peak, x, name="highest"))
    program = legato.compile(b.model(b.Add(total, peak, name="y")), device)
    stream, other = program.stream(), program.stream()
    assert stream.state["total"].tolist() == [10, 20]
    assert stream.run([np.float32([1, -2])])["y"].tolist() == [9, 22]
    together = program.run_streams([stream, other], [np.float32([[5, 5], [5, 5]])])
    assert together["y"].tolist() == [[12, 20], [5, 15]]
    stream.reset("total")
    assert program.stream(stream.snapshot()).run([np.float32([0, 0])])["y"].tolist() == [15, 25]
    stream.reset()
    assert stream.run_chunks([np.float32([[1, -2], [5, 5]])])["y"].tolist() == [[9, 22], [12, 20]]


def test_a_model_whose_only_sink_is_a_state(b):
    b.assign_state("count", b.Add(b.read_state("count", np.int32(0)), b.input("step", (), "int32")))
    stream = legato.compile(b.model()).stream()
    assert [stream.run([3]) for _ in range(2)] == [{}, {}]
    assert stream.state["count"] == 6


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda b, x: b.Blend(x), "there is no operator 'Blend'"),
        (lambda b, x: b.MatMul(x, x, name="square"), r"node 'square' \(MatMul\): cannot multiply float32\[2, 3\] by"),
        (lambda b, x: b.Add(x, np.int32([1])), "element types"),
        (lambda b, x: b.Add(x), "it takes 2 inputs, not 1"),
        (lambda b, x: b.Softmax(x, 0), "it takes 1 of these 2 inputs; attributes are given by name"),
        (lambda b, x: b.Relu(x, slope=0.1), "attribute 'slope' is not supported"),
        (lambda b, x: b.Softmax(x, axis="last"), "attribute 'axis' holds 'last', which is not an integer"),
        (lambda b, x: b.Relu(x, name="x"), "the name 'x' is empty or taken"),
        (lambda b, x: b.Relu(legato.ModelBuilder().input("other", (1,))), "this builder has no tensor 'other'"),
        (lambda b, x: b.Relu(legato.ModelBuilder().input("x", (2, 3))), "'x' is not this builder's tensor"),
        (lambda b, x: b.assign_state("h", x), "no state 'h' has been read"),
        (lambda b, x: b.model(), "no outputs and no states"),
    ],
)
def test_a_mistake_is_named_and_adds_no_node(b, build, message):
    x = b.input("x", (2, 3))
    with pytest.raises(legato.Error, match=message):
        build(b, x)
    assert [node.type for node in b.model(b.Abs(x)).nodes] == ["Abs"]


def test_a_state_must_be_assigned_a_value_that_fits(b):
    state = b.read_state("h", np.zeros(2, np.float32))
    with pytest.raises(legato.Error, match="state 'h' is read but never assigned"):
        b.model(state)
    with pytest.raises(legato.Error, match=r"state 'h' is float32\[2\], but .* is float32\[3\]"):
        b.assign_state("h", np.zeros(3, np.float32))


def test_numbers_and_types_are_given_as_python_has_them(b):
    y = b.Convert(b.Multiply(b.input("x", (2,)), 2), destination_type=np.int32, name="y")
    assert_close(legato.compile(b.model(y)).run([np.float32([1.5, -4])]), {"y": np.int32([3, -8])})
