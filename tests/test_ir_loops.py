"""Cells, sequences, loops, branches and states, against OpenVINO. It writes the files, too."""

import legato
import numpy as np
import pytest
from ir_files import Ir, assert_same, openvino, openvino_request, reals

ops = openvino.opset13
GATES = {"rnn": 1, "gru": 3, "lstm": 4}
INPUTS, HIDDEN = 5, 6


@pytest.fixture
def save(tmp_path):
    def to_file(outputs, parameters, sinks=()):
        results = [ops.result(output) for output in outputs]
        model = openvino.Model(results=results, sinks=list(sinks), parameters=parameters)
        openvino.save_model(model, tmp_path / "model.xml", compress_to_fp16=False)
        return tmp_path / "model.xml"

    return to_file


def check(path, *calls):
    """Takes each list of inputs as a step of one stream."""
    request = openvino_request(path)
    expected = [request.infer(feeds) for feeds in calls]
    for device in ("reference", "cpu"):
        stream = legato.compile(path, device).stream()
        for feeds, wanted in zip(calls, expected, strict=True):
            assert_same(stream.run(feeds), wanted)


def parameter(*shape, dtype=np.float32):
    return ops.parameter(list(shape), dtype)


def cell_weights(cell, *directions, linear_before_reset=False, **_):
    rows = GATES[cell] * HIDDEN
    shapes = (rows, INPUTS), (rows, HIDDEN), (rows + HIDDEN * linear_before_reset,)
    return [reals(*directions, *shape) for shape in shapes]


def create(kind, opset, inputs, **attributes):
    operands = [(ops.constant(x) if isinstance(x, np.ndarray) else x).output(0) for x in inputs]
    return openvino.utils.node_factory.NodeFactory(f"opset{opset}").create(kind, operands, attributes)


def recurrent(cell, form, inputs, **attributes):
    usual = {"rnn": ["tanh"], "gru": ["sigmoid", "tanh"], "lstm": ["sigmoid", "tanh", "tanh"]}[cell]
    return create(cell.upper() + form, 5, inputs, **{"hidden_size": HIDDEN, "activations": usual} | attributes)


CELLS = [
    ("rnn", {}),
    ("rnn", {"activations": ["relu"], "clip": 0.7}),
    ("gru", {}),
    ("gru", {"linear_before_reset": True}),
    ("gru", {"clip": 0.7, "activations": ["tanh", "relu"]}),
    ("lstm", {}),
    ("lstm", {"clip": 0.7}),
    ("lstm", {"activations": ["sigmoid", "relu", "sigmoid"]}),
]


def state_count(cell):
    return 2 if cell == "lstm" else 1


@pytest.mark.parametrize(("cell", "attributes"), CELLS)
def test_cell(save, cell, attributes):
    feeds = [reals(3, INPUTS), *reals(state_count(cell), 3, HIDDEN)]
    inputs = [parameter(*x.shape) for x in feeds]
    layer = recurrent(cell, "Cell", inputs + cell_weights(cell, **attributes), **attributes)
    check(save(layer.outputs(), inputs), feeds)


@pytest.mark.parametrize("order", [None, "fico", "ifco", "iofc"])
def test_first_lstm_cell_has_peepholes_and_any_order_of_gates(order):
    x, h, c, p = reals(2, INPUTS), reals(2, HIDDEN), reals(2, HIDDEN), reals(3, HIDDEN)
    w, r, b = cell_weights("lstm")
    ir = Ir()
    inputs = ir.input("x", *x.shape), *map(ir.const, (h, c, w, r, b, p.ravel()))
    stated = {"weights_format": order} if order else {}
    for output in ir.layer("LSTMCell", *inputs, out=[h.shape] * 2, hidden_size=HIDDEN, **stated):
        ir.result(output)

    def sigmoid(z):
        return 1 / (1 + np.exp(-z))

    gate = dict(zip(order or "fico", np.split(x @ w.T + h @ r.T + b, 4, axis=1), strict=True))
    memory = sigmoid(gate["f"] + p[2] * c) * c + sigmoid(gate["i"] + p[0] * c) * np.tanh(gate["c"])
    assert_same(ir.run(x=x), [sigmoid(gate["o"] + p[1] * memory) * np.tanh(memory), memory])


@pytest.mark.parametrize(("cell", "attributes"), CELLS)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [[4, 4, 4], [4, 1, 3]])
def test_sequence(save, cell, attributes, direction, lengths):
    count = 2 if direction == "bidirectional" else 1
    feeds = [reals(3, 4, INPUTS), *reals(state_count(cell), 3, count, HIDDEN)]
    inputs = [parameter(*x.shape) for x in feeds]
    operands = [*inputs, np.int32(lengths), *cell_weights(cell, count, **attributes)]
    check(save(recurrent(cell, "Sequence", operands, direction=direction, **attributes).outputs(), inputs), feeds)


def assert_streams_along_time(path):
    """Only a plain sequence operator can, so this shows that the layer became one."""
    x = reals(1, 9, INPUTS)
    whole = next(iter(legato.compile(path).run([x]).values()))
    program = legato.compile(path, time_axis={"x": 1})
    stream = program.stream()
    chunks = [next(iter(stream.run([chunk]).values())) for chunk in np.split(x, [2, 7], axis=1)]
    assert_same([np.concatenate(chunks, program.outputs[0].time_axis)], [whole])


def test_full_lengths_are_dropped(save):
    x = ops.parameter([1, -1, INPUTS], np.float32, name="x")
    lengths = ops.broadcast(ops.gather(ops.shape_of(x, "i32"), [1], 0), [1])
    operands = [x, reals(1, 1, HIDDEN), lengths, *cell_weights("gru", 1)]
    path = save(recurrent("gru", "Sequence", operands, direction="forward").outputs()[:1], [x])
    check(path, [reals(1, 7, INPUTS)])
    assert_streams_along_time(path)


def iterated_cell(cell, x, states, axis=1, stride=1, after=lambda h: h):
    shape = [size.get_length() if size.is_static else -1 for size in x.partial_shape]
    shape[axis] = 1
    step, carried = parameter(*shape), [parameter(shape[1 - axis], HIDDEN) for _ in states]
    layer = recurrent(cell, "Cell", [ops.squeeze(step, [axis]), *carried, *cell_weights(cell)])
    results = [ops.result(y) for y in [*layer.outputs(), ops.unsqueeze(after(layer.output(0)), [axis])]]
    loop = ops.tensor_iterator()
    loop.set_body(openvino.Model(results, [*carried[::-1], step]))
    start, end = (0, -1) if stride > 0 else (-1, 0)
    loop.set_sliced_input(step, x.output(0), start, stride, 1, end, axis)
    for inner, outer, result in zip(carried, states, results, strict=False):
        loop.set_merged_input(inner, outer.output(0), result.output(0))
    steps = loop.get_concatenated_slices(results[-1].output(0), start, stride, 1, end, axis)
    return [steps, *(loop.get_iter_value(result.output(0), -1) for result in results)]


@pytest.mark.parametrize("cell", GATES)
@pytest.mark.parametrize(("axis", "stride"), [(0, 1), (1, 1), (1, -1)])
@pytest.mark.parametrize("after", [lambda h: h, ops.negative], ids=["alone", "with more"])
@pytest.mark.parametrize("length", [3, 40])
def test_iterated_cell(save, cell, axis, stride, after, length):
    feeds = [reals(*np.roll([length, 2], axis), INPUTS), *reals(state_count(cell), 2, HIDDEN)]
    inputs = [parameter(*x.shape) for x in feeds]
    check(save(iterated_cell(cell, inputs[0], inputs[1:], axis, stride, after), inputs), feeds)


def test_an_iterated_cell_becomes_a_sequence(save):
    x = ops.parameter([1, -1, INPUTS], np.float32, name="x")
    path = save(iterated_cell("lstm", x, [ops.constant(reals(1, HIDDEN)) for _ in range(2)]), [x])
    check(path, [reals(1, 7, INPUTS)])
    assert_streams_along_time(path)


@pytest.mark.parametrize("length", [6, 80, -1])
@pytest.mark.parametrize("stride", [1, -1, 2, -2])
def test_tensor_iterator(save, length, stride):
    """Its two back edges swap values, and one output is on none."""
    size = abs(stride)
    start, end = (0, -1) if stride > 0 else (-1, 0)
    outer = [parameter(3, length), parameter(3, size), parameter(3, size), parameter(3, 1)]
    step, a, b, gain = inner = [parameter(3, size) for _ in range(3)] + [parameter(3, 1)]
    results = [ops.result(y) for y in (ops.tanh(b * gain + step), ops.negative(a), a - step, ops.abs(step))]
    loop = ops.tensor_iterator()
    loop.set_body(openvino.Model(results, inner))
    loop.set_invariant_input(gain, outer[3].output(0))
    loop.set_sliced_input(step, outer[0].output(0), start, stride, size, end, 1)
    loop.set_merged_input(a, outer[1].output(0), results[0].output(0))
    loop.set_merged_input(b, outer[2].output(0), results[1].output(0))
    outputs = [
        loop.get_iter_value(results[3].output(0), -1),
        loop.get_concatenated_slices(results[2].output(0), start, stride, size, end, 1),
        loop.get_iter_value(results[0].output(0), -1),
    ]
    lengths = [length] if length > 0 else [4, 10]
    check(save(outputs, outer), *([reals(3, n), reals(3, size), reals(3, size), reals(3, 1)] for n in lengths))


def counting_loop(trips, starts, first, bound):
    """Adds the iteration's number to a total until that passes a bound."""
    number, total, limit = inner = [parameter(1, dtype=np.int64), parameter(1), parameter(1)]
    after = total + ops.convert(number, np.float32)
    results = [ops.result(y) for y in (after, ops.less(after, limit), after * after)]
    loop = ops.loop(trips, starts)
    loop.set_function(openvino.Model(results, inner))
    loop.set_special_body_ports([0, 1])
    loop.set_merged_input(total, first.output(0), results[0].output(0))
    loop.set_invariant_input(limit, bound.output(0))
    return [
        loop.get_iter_value(results[0].output(0), -1),
        loop.get_concatenated_slices(results[0].output(0), 0, 1, 1, -1, 0),
        loop.get_iter_value(results[2].output(0), -1),
    ]


def test_loop_ends_by_count_or_condition(save):
    inputs = [parameter(1, dtype=np.int32), parameter(1, dtype=bool), parameter(1), parameter(1)]
    path = save(counting_loop(*inputs), inputs)

    def feeds(trips, starts, bound):
        return [np.int32([trips]), np.array([starts]), np.float32([0.5]), np.float32([bound])]

    check(path, feeds(4, True, 100), feeds(50, True, 100), feeds(-1, True, 1000), feeds(1, True, 0))
    for never in (feeds(0, True, 9), feeds(5, False, 9)):
        assert_same(legato.compile(path).run(never), [np.float32([0.5]), np.float32([]), np.float32([0])])


@pytest.mark.parametrize("trips", [-1, 3, 60])
def test_loop_with_a_constant_count(save, trips):
    inputs = [parameter(1), parameter(1)]
    outputs = counting_loop(ops.constant(np.int64(trips)), ops.constant(np.array(True)), *inputs)
    check(save(outputs, inputs), [np.float32([1]), np.float32([2000])])


def test_loop_with_a_count_from_data(save):
    inputs = [parameter(1), parameter(1)]
    outputs = counting_loop(ops.convert(inputs[0], np.int64), ops.constant(np.array(True)), *inputs)
    check(save(outputs, inputs), *([np.float32([first]), np.float32([50])] for first in (3, -1)))


def test_loop_with_slices_and_a_growing_value(save):
    x, first = parameter(5, 2), parameter(1, 2)
    row, rows = parameter(1, 2), parameter(-1, 2)
    results = [ops.result(ops.concat([row, rows], 0)), ops.result(ops.constant(np.array(True)))]
    loop = ops.loop(ops.constant(np.int64(5)), ops.constant(np.array(True)))
    loop.set_function(openvino.Model(results, [row, rows]))
    loop.set_special_body_ports([-1, 1])
    loop.set_sliced_input(row, x.output(0), 0, 1, 1, -1, 0)
    loop.set_merged_input(rows, first.output(0), results[0].output(0))
    feeds = [reals(5, 2), reals(1, 2)]
    path = save([loop.get_iter_value(results[0].output(0), -1)], [x, first])
    assert_same(legato.compile(path).run(feeds), [np.concatenate([feeds[0][::-1], feeds[1]])])


@pytest.mark.parametrize("by_data", [False, True])
def test_if(save, by_data):
    """One arm has no parameters, and gives another shape."""
    switch, x, y = inputs = [parameter(1, dtype=np.float32 if by_data else bool), parameter(3), parameter(3)]
    a, b = parameter(3), parameter(3)
    then = [ops.result(a - b), ops.result(a * b)]
    otherwise = [ops.result(ops.constant(reals(3))), ops.result(ops.constant(reals(2)))]
    branch = ops.if_op((ops.less(ops.constant(np.float32(0)), switch) if by_data else switch).output(0))
    branch.set_then_body(openvino.Model(then, [b, a]))
    branch.set_else_body(openvino.Model(otherwise, []))
    branch.set_input(x.output(0), a, None)
    branch.set_input(y.output(0), b, None)
    outputs = [branch.set_output(then[0], otherwise[1]), branch.set_output(then[1], otherwise[0])]
    kind = np.float32 if by_data else bool
    check(save(outputs, inputs), *([np.array([value], kind), reals(3), reals(3)] for value in (1, 0, 1)))


def variable(shape):
    info = openvino.op.util.VariableInfo()
    info.data_shape, info.data_type, info.variable_id = openvino.PartialShape(shape), openvino.Type.f32, "memory"
    return openvino.op.util.Variable(info)


@pytest.mark.parametrize("initial", ["none", "zeros", "constant", "computed"])
def test_state(save, initial):
    x, memory = parameter(2, 3), variable([2, 3])
    first = {
        "zeros": ops.constant(np.zeros((2, 3), np.float32)),
        "constant": ops.constant(reals(2, 3)),
        "computed": x * x,
    }
    before = ops.read_value(memory) if initial == "none" else ops.read_value(first[initial], memory)
    path = save([before - x], [x], [ops.assign(ops.tanh(before + x), memory)])
    calls = [[reals(2, 3)] for _ in range(3)]
    check(path, *calls)

    stream = legato.compile(path).stream()
    expected = stream.run(calls[0])
    stream.run(calls[1])
    stream.reset("memory")
    assert_same(stream.run(calls[0]), expected)


@pytest.mark.parametrize("starts_empty", [False, True])
def test_state_that_grows(save, starts_empty):
    x, memory = parameter(-1, 2), variable([-1, 2])
    first = ops.broadcast(np.float32(0), [0, 2]) if starts_empty else ops.negative(x)
    rows = ops.concat([ops.read_value(first, memory), x], 0)
    path = save([ops.abs(rows)], [x], [ops.assign(rows, memory)])
    chunks = [reals(count, 2) for count in (2, 1, 5)]
    if starts_empty:  # OpenVINO cannot compile the other.
        check(path, *([chunk] for chunk in chunks))
    stream = legato.compile(path).stream()
    for chunk in chunks:
        stream.run([chunk])
    assert_same([stream.state["memory"]], [np.concatenate(chunks if starts_empty else [-chunks[0], *chunks])])


def test_state_of_operator_set_3_takes_its_type_from_its_port():
    ir = Ir(10)
    before = ir.layer("ReadValue", ir.const(np.int32([5, 6])), opset=3, precision="I32", variable_id="Count")
    after = ir.layer("Add", before, ir.input("x", 2, precision="I32"), precision="I32")
    ir.layer("Assign", after, opset=3, out=[], variable_id="Count")
    stream = legato.compile(ir.load()).stream()
    assert stream.run([np.int32([1, 2])]) == {}
    assert_same([stream.state["Count"]], [np.int32([6, 8])])


def test_a_state_needs_only_one_of_its_layers_to_matter():
    ir = Ir()
    x = ir.input("x", 2)
    for name in ("only read", "only written", "neither"):
        value = ir.layer("ReadValue", out=(2,), opset=6, variable_id=name)
        if name == "only read":
            ir.result(ir.layer("Add", value, x))
    ir.layer("Assign", x, opset=6, variable_id="only written")
    stream = legato.compile(ir.load()).stream()
    assert list(stream.state) == ["only read", "only written"]
    kept = stream.state["only read"] = reals(2)
    for feed in reals(2, 2):
        assert_same([*stream.run([feed]).values(), stream.state["only written"]], [kept + feed, feed])


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        (["Assign"], "writes the state 'v', which no layer reads"),
        (["ReadValue", "ReadValue", "Assign"], "reads the state 'v' too"),
        (["ReadValue", "Assign", "Assign"], "writes the state 'v' too"),
    ],
)
def test_unpaired_states_are_explained(kinds, message):
    ir = Ir()
    x = ir.input("x", 2)
    for kind in kinds:
        ir.layer(kind, x, opset=6, variable_id="v")
    with pytest.raises(legato.Error, match=message):
        ir.load()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('start="0"', 'start="1"', "going from 1 to -1"),
        ('stride="1"', 'stride="3"', "a stride of 3 with parts of 1"),
        ('part_size="1"', 'part_size="0"', "parts of 0"),
        ('axis="1" external_port_id="0"', 'axis="7" external_port_id="0"', "axis 7"),
        ('external_port_id="0"', 'external_port_id="9"', "<port_map>: there is no input 9"),
        ('<input external_port_id="1"', '<note external_port_id="1"', "<port_map>: it leaves out"),
        ('internal_layer_id="0"', 'internal_layer_id="99"', "no layer has the id 99"),
        ('internal_layer_id="0"', 'internal_layer_id="3"', "is no parameter"),
    ],
)
def test_bad_port_maps_are_explained(save, old, new, message):
    inputs = [parameter(1, 4, INPUTS), parameter(1, HIDDEN)]
    path = save(iterated_cell("gru", inputs[0], inputs[1:]), inputs)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(legato.Error, match=f"TensorIterator.*{message}"):
        legato.compile(path)


def test_bodies_can_be_built_in_code():
    body = legato.ModelBuilder()
    total = body.Add(body.input("row", [1, 3]), body.input("total", [1, 3]))
    outer = legato.ModelBuilder()
    sums, last = outer.TensorIterator(
        outer.input("x", [None, 3]),
        np.zeros((1, 3), np.float32),
        body=body.model(total),
        input_strides=[-1, 0],
        back_edges=[-1, 0],
        output_sources=[0, 0],
        output_strides=[-1, 0],
    )
    x = reals(5, 3)
    expected = np.cumsum(x[::-1], axis=0)[::-1]
    assert_same(legato.compile(outer.model(sums, last)).run([x]), [expected, expected[:1]])
