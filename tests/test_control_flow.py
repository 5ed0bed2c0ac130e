"""Branches, loops, functions, and shapes that depend on data."""

import legato
import numpy as np
import onnx
import pytest
from harness import Net, assert_close, assert_same, reloaded, run_onnxruntime
from onnx import helper


def agrees(net, outputs, calls):
    """One program with open axes gives ONNX Runtime's answer to each call."""
    model = net.model(outputs, open_axes=True)
    for device in legato.devices():
        program = legato.compile(model, device)
        saved = reloaded(program)
        for call in [*calls, calls[0]]:
            feeds = net.feeds | {name: np.asarray(value, net.feeds[name].dtype) for name, value in call.items()}
            assert_close(program.run(feeds), run_onnxruntime(model, feeds), terms=100, context=f"on {device}")
            assert_same(saved.run(feeds), program.run(feeds), f"once saved for {device}")


STEP = [(onnx.TensorProto.INT64, []), (onnx.TensorProto.BOOL, [])]
REAL = (onnx.TensorProto.FLOAT, None)


def test_branch_on_a_scalar_input_may_change_the_rank():
    net = Net()
    x, mode = net.input(2, 3), net.feed(np.int64(0))
    flat, kept = net.subgraph([], lambda: [net.Reshape(x, [-1])]), net.subgraph([], lambda: [net.Neg(x)])
    y = net.If(net.Equal(mode, np.int64(7)), then_branch=flat, else_branch=kept)
    agrees(net, net.Relu(y), [{mode: 7}, {mode: 1}, {mode: 7, x: np.ones((5, 1))}])


def test_branch_on_data_may_change_the_shape():
    net = Net()
    x = net.input(2, 3)
    weights = net.Tanh(x)
    doubled = net.subgraph([], lambda: [net.Concat(x, weights, axis=0), x])
    squared = net.subgraph([], lambda: [net.Mul(x, x), weights])
    y, z = net.If(net.Less(net.ReduceSum(x, keepdims=0), 0.0), then_branch=doubled, else_branch=squared, outputs=2)
    agrees(
        net, [net.Reshape(y, [-1]), net.Add(z, x)], [{x: np.ones((2, 3))}, {x: -np.ones((2, 3))}, {x: -np.ones((4, 1))}]
    )


def test_branch_on_data_must_keep_the_rank():
    net = Net()
    x = net.input(2, 3)
    flat, kept = net.subgraph([], lambda: [net.Reshape(x, [-1])]), net.subgraph([], lambda: [x])
    y = net.If(net.Less(net.ReduceSum(x, keepdims=0), 0.0), then_branch=flat, else_branch=kept)
    with pytest.raises(legato.Error, match=r"\(If\).*float32\[6\] on one path and float32\[2, 3\] on another"):
        legato.compile(net.model(y))


@pytest.mark.parametrize("count", ["input", 0, 3, 40])
def test_counted_loop(count):
    net = Net()
    x, limit = net.input(4), net.feed(np.int64(5))
    weights = net.random(4, 4)

    def body(i, go, h):
        h = net.Tanh(net.Add(net.MatMul(h, weights), net.Mul(x, net.Cast(i, to=1))))
        return [go, h, net.Neg(h)]

    graph = net.subgraph([*STEP, (onnx.TensorProto.FLOAT, [4])], body)
    last, steps = net.Loop(limit if count == "input" else np.int64(count), None, x, body=graph, outputs=2)
    agrees(net, [last, net.Reshape(steps, [-1])], [{limit: 5}, {limit: 1}])


def test_loop_that_stops_on_data_and_grows_what_it_carries():
    net = Net()
    x = net.input(2)

    def body(i, go, values):
        longer = net.Concat(values, net.ReduceSum(values), axis=0)
        return [net.Less(net.ReduceMax(longer, keepdims=0), 100.0), longer, net.Size(longer)]

    values, sizes = net.Loop(None, np.True_, x, body=net.subgraph([*STEP, REAL], body), outputs=2)
    agrees(net, [net.Sqrt(values), sizes], [{x: [1, 2]}, {x: [0.01, 0.02, 0.5]}, {x: [500]}])


def test_nested_control_reads_outer_values():
    net = Net()
    x, limit = net.input(6), net.feed(np.int64(6))

    def body(i, go, total):
        element = net.Gather(x, i)
        added, same = net.subgraph([], lambda: [net.Add(total, element)]), net.subgraph([], lambda: [total])
        return [go, net.If(net.Less(0.0, element), then_branch=added, else_branch=same)]

    agrees(net, net.Loop(limit, None, 0.0, body=net.subgraph([*STEP, REAL], body)), [{}, {limit: 2}])


def test_what_a_loop_only_hands_back_stays_constant():
    net = Net()
    x, limit = net.input(9), net.feed(np.int64(2))
    body = net.subgraph(
        [*STEP, (onnx.TensorProto.INT64, [1]), REAL],
        lambda i, go, step, values: [go, step, net.Slice(values, [0], [99], [0], step)],
    )
    agrees(net, net.Loop(limit, None, [2], x, body=body, outputs=2), [{}, {limit: 0}])


def test_scan():
    net = Net()
    state, x = net.input(3), net.input(3, 5)
    graph = net.subgraph([REAL, REAL], lambda total, column: [net.Add(total, column), net.Mul(total, column)])
    options = {"scan_input_axes": [1], "scan_input_directions": [1], "scan_output_axes": [-1]}
    agrees(net, net.Scan(state, x, body=graph, num_scan_inputs=1, outputs=2, **options), [{}, {x: net.random(3, 50)}])


def test_loop_that_builds_a_sequence():
    net = Net()
    x = net.input(3, 2)
    graph = net.subgraph(
        [*STEP, REAL], lambda i, go, rows: [go, net.SequenceInsert(rows, net.Gather(x, i), np.int64(0))]
    )
    graph.input[2].type.CopyFrom(helper.make_sequence_type_proto(helper.make_tensor_type_proto(*REAL)))
    rows = net.Loop(net.Gather(net.Shape(x), np.int64(0)), None, net.SequenceEmpty(), body=graph)
    agrees(net, net.ConcatFromSequence(rows, axis=1, new_axis=1), [{}, {x: net.random(5, 4)}])


def test_sizes_computed_from_data():
    net = Net()
    durations = net.feed(np.array([1.5, 2.2], np.float32))
    total = net.Cast(net.ReduceSum(net.Ceil(durations), keepdims=0), to=7)
    frames = net.Cast(net.Range(np.int64(0), total, np.int64(1)), to=1)
    tail = net.Slice(frames, net.Unsqueeze(net.Sub(np.int64(3), total), [0]), [2**62])
    agrees(net, [net.Reshape(frames, net.Concat([1], [-1], axis=0)), tail], [{}, {durations: [7, 0.1, 3]}])


def test_sizes_computed_in_32_bits_wrap():
    net = Net()
    x, counter = net.input(9), net.feed(np.int32([1]))
    end = net.Mod(net.Add(counter, np.int32([2])), np.int32([5]), fmod=1)
    agrees(net, net.Slice(x, np.int32([0]), end), [{}, {counter: [2**31 - 1]}])


def test_sizes_computed_in_floating_point():
    net = Net()
    x = net.input(1, 2, 10)
    length = net.Cast(net.Floor(net.Mul(net.Cast(net.Shape(x, start=2), to=1), 0.7)), to=7)
    y = net.Resize(x, None, None, net.Concat(net.Shape(x, end=2), length, axis=0), mode="linear")
    agrees(net, y, [{}, {x: net.random(2, 1, 33)}])


def test_shapes_and_axes_given_as_inputs():
    net = Net()
    x, shape, axes = net.input(2, 3, 4), net.feed(np.array([6, 4])), net.feed(np.array([0]))
    model = net.model(net.ReduceSum(net.Reshape(x, shape), axes, keepdims=0))
    program = legato.compile(model)
    for new_shape, axis in [([6, 4], 0), ([-1, 8], 1), ([0, -1], -1), ([6, 4], 1)]:
        feeds = net.feeds | {shape: np.array(new_shape), axes: np.array([axis])}
        assert_close(program.run(feeds), run_onnxruntime(model, feeds), terms=12)


def test_states_pass_through_control_flow():
    net = Net()
    x, total = net.input(1), net.feed(np.zeros(1, np.float32), "total")
    added, kept = net.subgraph([], lambda: [net.Add(total, x)]), net.subgraph([], lambda: [total])
    following = net.If(net.Less(0.0, x), then_branch=added, else_branch=kept)
    doubled = net.Mul(following, 2.0)
    program = legato.compile(net.model([doubled, following]), state={total: following})
    streams = [program.stream(), program.stream()]
    for chunks in ([[1], [-5]], [[-1], [3]], [[2], [4]]):
        result = program.run_streams(streams, {x: np.float32(chunks)})
    assert result[doubled].tolist() == [[6], [14]]
    assert streams[1].run({x: np.float32([1])})[doubled].tolist() == [16]


def with_function(net, outputs, nodes, defaults=()):
    model = onnx.load_from_string(net.model(outputs))
    model.opset_import.append(helper.make_opsetid("local", 1))
    imports = list(model.opset_import)
    model.functions.append(
        helper.make_function("local", "Block", ["a"], ["b"], nodes, imports, attribute_protos=defaults)
    )
    return model.SerializeToString()


def test_functions_take_attributes_and_defaults():
    net = Net()
    x = net.feed(np.float32([-10, 10]))
    outputs = [net.Block(x, domain="local", slope=0.5), net.Block(x, domain="local")]
    leaky = helper.make_node("LeakyRelu", ["a"], ["b"])
    leaky.attribute.append(onnx.AttributeProto(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT))
    model = with_function(net, outputs, [leaky], [helper.make_attribute("slope", 0.25)])
    assert [y.tolist() for y in legato.compile(model).run(net.feeds).values()] == [[-5, 10], [-2.5, 10]]


def test_a_function_that_calls_itself_is_refused():
    net = Net()
    model = with_function(
        net, net.Block(net.input(2), domain="local"), [helper.make_node("Block", ["a"], ["b"], domain="local")]
    )
    with pytest.raises(legato.Error, match="nested more than 32 deep"):
        legato.compile(model)


def test_nested_loops_are_not_all_written_out():
    net = Net()

    def nest(depth, total):
        if depth == 0:
            return net.Add(total, 1.0)
        body = net.subgraph([*STEP, REAL], lambda i, go, value: [go, nest(depth - 1, value)])
        return net.Loop(np.int64(30 if depth < 3 else 20), None, total, body=body)

    # Written out, its 144 million additions would pass the limit on nodes.
    assert legato.compile(net.model(nest(6, net.input()))).outputs[0].shape == ()
