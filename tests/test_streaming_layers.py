"""The forms that streaming models take, for which the cpu device has paths of its own."""

import legato
import numpy as np
import pytest
from harness import LAYOUTS, Net, check


@pytest.mark.parametrize("kind", ["RNN", "GRU", "GRU after", "LSTM"])
@pytest.mark.parametrize("size", [1, 3, 4, 8, 16])
@pytest.mark.parametrize(("steps", "batch"), [(1, 9), (6, 1), (5, 3)])
def test_groups_of_small_recurrent_layers(kind, size, steps, batch):
    net, outputs = Net(), []
    gates = {"R": 1, "G": 3, "L": 4}[kind[0]]
    extra = {"linear_before_reset": 1} if kind == "GRU after" else {}
    x = net.input(steps, batch, 5)
    for direction in ("bidirectional", "forward", "bidirectional", "reverse", "forward"):
        count = 2 if direction == "bidirectional" else 1
        weights = (
            net.random(count, gates * size, 5),
            net.random(count, gates * size, size) / 2,
            net.random(count, 2 * gates * size),
        )
        states = [net.input(count, batch, size) for _ in range(1 + (kind == "LSTM"))]
        layer = getattr(net, kind.split()[0])
        outputs += layer(
            x, *weights, None, *states, hidden_size=size, direction=direction, outputs=1 + len(states), **extra
        )
    check(net, outputs, terms=256, open_axes=False)


def gates_of(net, x, h, count, size, together):
    """Each gate's sum from the input, and from the state."""

    def columns(value, depth):
        if together:
            whole = net.Gemm(value, net.random(count * size, depth), net.random(count * size), transB=1)
            return net.Split(whole, axis=1, num_outputs=count, outputs=count)
        return [net.Add(net.MatMul(value, net.random(depth, size)), net.random(size)) for _ in range(count)]

    return columns(x, 7), columns(h, size)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("size", [7, 40])
@pytest.mark.parametrize("shows_gate", [False, True])
def test_unrolled_lstm_cells(together, size, shows_gate):
    net = Net()
    h, c, outputs = net.input(3, size), net.input(3, size), []
    for _ in range(3):
        i, f, g, o = map(net.Add, *gates_of(net, net.input(3, 7), h, 4, size, together))
        forget = net.Sigmoid(f)
        c = net.Add(net.Mul(c, forget), net.Mul(net.Sigmoid(i), net.Tanh(g)))
        outputs += [net.Neg(c)] + [forget] * shows_gate
        h = net.Mul(net.Tanh(c), net.Sigmoid(o))
    check(net, [*outputs, h, c], terms=1024)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("blend", ["difference", "complement", "the other way round"])
def test_unrolled_gru_cells(together, blend):
    net = Net()
    h = net.input(2, 20)
    for _ in range(2):
        new, old = gates_of(net, net.input(2, 7), h, 3, 20, together)
        r, z = (net.Sigmoid(net.Add(new[i], old[i])) for i in range(2))
        n = net.Tanh(net.Add(new[2], net.Mul(r, old[2])))
        if blend == "difference":
            h = net.Add(net.Mul(net.Sub(h, n), z), n)
        else:
            kept, added = (h, n) if blend == "complement" else (n, h)
            h = net.Add(net.Mul(net.Sub(1.0, z), added), net.Mul(z, kept))
    check(net, h, terms=1024)


@pytest.mark.parametrize("rows", [1, 2, 3, 100])
@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_products_after_a_relu(rows, share):
    net = Net()
    x = net.Relu(net.input(rows, 133, low=share - 1, high=share))
    lines = net.Transpose(net.Relu(net.input(1, rows + 2, 40, low=share - 1, high=share)), perm=[0, 2, 1])
    check(
        net,
        [net.Gemm(x, net.random(133, 150), net.random(150)), net.Conv(lines, net.random(70, 40, 2), dilations=[2])],
        terms=133,
    )


def test_zeros_times_an_infinite_weight_are_not_skipped():
    net = Net()
    weights = net.random(100, 100)
    weights[3, 5] = np.inf
    model = net.model(net.MatMul(net.Relu(net.input(1, 100, high=0)), weights))
    (y,) = legato.compile(model).run(net.feeds).values()
    assert np.isnan(y[0]).tolist() == [column == 5 for column in range(100)]


@pytest.mark.parametrize("columns", [1, 12, 20, 24, 40, 88])
def test_columns_that_half_fill_a_vector(columns):
    net = Net()
    check(
        net,
        net.PRelu(net.Gemm(net.input(27, 70), net.random(70, columns), net.random(columns)), net.random(columns)),
        terms=70,
    )


@pytest.mark.parametrize(("size", "stride", "pads"), [(3, 1, [1, 1]), (3, 2, [1, 1]), (5, 1, [4, 0]), (2, 1, [3, 3])])
def test_a_batch_of_short_padded_sequences(size, stride, pads):
    net = Net()
    check(
        net,
        net.Conv(net.input(9, 6, 3), net.random(20, 3, size), net.random(20), strides=[stride], pads=pads, group=2),
        terms=16,
    )


@pytest.mark.parametrize("length", [32, 64, 128, 1024])
@pytest.mark.parametrize(("parts", "attributes"), [(1, {"onesided": 1}), (1, {}), (2, {}), (2, {"inverse": 1})])
def test_fourier_transforms_of_a_power_of_two(length, parts, attributes):
    net = Net()
    check(net, net.DFT(net.input(3, length, parts), None, 1, **attributes), terms=length, peer=False, open_axes=False)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(1, 24, 37), (19, 9, 16), (2, 300, 20)])
@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_softmax_over_lines_that_lie_side_by_side(layout, shape, operator):
    net = Net(layout=layout)
    check(net, getattr(net, operator)(net.input(*shape, low=-9, high=9), axis=1), terms=shape[1])
