"""Looking at a model and editing it."""

import legato
import numpy as np
import pytest
from harness import Net, assert_close
from onnx import TensorProto, numpy_helper


@pytest.fixture
def net():
    net = Net()
    x, total = net.feed(net.random(5, 2), "x"), net.feed(np.zeros(3, np.float32), "total")
    bias = net.Constant(value=numpy_helper.from_array(net.random(3)), outputs=["bias"])
    rows = net.Add(net.MatMul(x, net.random(2, 3), name="project", outputs=["projected"]), bias)
    kinds = [(TensorProto.FLOAT, [3])] * 2
    body = net.subgraph(kinds, lambda so_far, row: [net.Add(so_far, row, name="step")])
    net.Scan(total, rows, body=body, num_scan_inputs=1, name="loop", outputs=["sum"])
    return net


@pytest.fixture
def model(net):
    return legato.load(net.model("sum", {"x": ["rows", 2]}))


def test_nodes_are_listed_in_order_with_their_types(model):
    assert [node.type for node in model.nodes] == ["Constant", "MatMul", "Add", "Scan"]
    project, loop = model.nodes[1], model.nodes[3]
    assert (project.name, project.inputs) == ("project", ["x", "w0"])
    assert [(port.name, port.dtype, port.shape) for port in project.outputs] == [("projected", "float32", ("rows", 3))]
    assert [(node.type, node.outputs[0].shape) for node in loop.bodies["body"]] == [("Add", (3,)), ("Identity", (3,))]


def test_a_model_that_cannot_run_still_lists_its_nodes():
    net = Net()
    (node,) = legato.load(net.model(net.Mystery(net.input(2)))).nodes
    assert (node.type, node.outputs[0].shape) == ("Mystery", None)


def test_weights_are_read_and_replaced(net, model):
    assert sorted(model.weights) == ["bias", "w0"]
    before = legato.compile(model).run(net.feeds)
    model.weights["w0"][:] = 0
    doubled = model.with_weights({name: 2 * value for name, value in model.weights.items()})
    assert_close(legato.compile(doubled).run(net.feeds), {"sum": 2 * before["sum"]})
    assert_close(legato.compile(model).run(net.feeds), before)
    with pytest.raises(legato.Error, match="of another program"):
        legato.compile(doubled).stream(legato.compile(model).stream().snapshot())
    with pytest.raises(legato.Error, match=r"weight 'w0' is float32\[2, 3\], not float32\[3, 2\]"):
        model.with_weights({"w0": net.random(3, 2)})
    with pytest.raises(legato.Error, match="there is no weight 'w9'"):
        model.with_weights({"w9": net.random(3)})


def test_inputs_are_reshaped():
    net = Net()
    fixed = legato.load(
        net.model(net.MatMul(net.feed(net.random(5, 2), "x"), net.random(2, 3), name="project", outputs=["projected"]))
    )
    program = legato.compile(fixed.with_shapes({"x": (None, 7, 2)}))
    assert program.run([net.random(4, 7, 2)])["projected"].shape == (4, 7, 3)
    with pytest.raises(legato.Error, match="node 'project'"):
        legato.compile(fixed.with_shapes({"x": (5, 3)}))


def test_inner_tensors_become_outputs_and_pairs_become_states(net, model):
    edited = model.with_state({"total": "sum"}).with_outputs(["project", "projected", "sum", "total"])
    assert ([port.name for port in edited.inputs], [port.name for port in edited.states]) == (["x"], ["total"])
    stream = legato.compile(edited).stream()
    first, second = (stream.run([net.feeds["x"]]) for _ in range(2))
    assert_close({"y": first["project"]}, {"y": net.feeds["x"] @ model.weights["w0"]})
    assert_close({"y": second["projected"]}, {"y": first["project"]})
    assert_close(
        {"before": second["total"], "after": second["sum"]}, {"before": first["sum"], "after": 2 * first["sum"]}
    )
    with pytest.raises(legato.Error, match="there is no tensor or node 'step' outside loops"):
        model.with_outputs(["step"])
    with pytest.raises(legato.Error, match="there is no input 'total'"):
        edited.with_state({"total": "sum"})


def test_new_outputs_state_their_element_types():
    net = Net()
    x = net.input(2, 3)
    picked = net.Gather(x, net.ArgMax(x, name="best", outputs=["indices"]))
    edited = legato.load(net.model(picked)).with_outputs(["best", "indices"])
    assert [port.dtype for port in edited.outputs] == ["int64", "int64"]
