"""Seeded random graphs, aimed at what optimisers get wrong, against the unoptimised reference."""

import math
import os

import legato
import numpy as np
import pytest
from harness import BACKENDS, LAYOUTS, Net, assert_close, check, compile_for

SEEDS = range(int(os.environ.get("LEGATO_TEST_SEEDS", "300")))
MAX_ELEMENTS = 6000
TERMS = 2000  # Errors pass through up to twenty layers.


class Generator:
    """Grows a graph by one random layer at a time. Each takes a value and gives (name, shape) or None."""

    def __init__(self, seed):
        self.net = Net(seed=seed, layout=LAYOUTS[seed % len(LAYOUTS)])
        self.values = []

    def number(self, low, high):
        return int(self.net.rng.integers(low, high, endpoint=True))

    def choice(self, options):
        return options[self.number(0, len(options) - 1)]

    def shape(self):
        return tuple(self.choice([1, 1, 2, 3, 4, 6, 9, 17]) for _ in range(self.number(1, 4)))

    def grow(self, layers, kinds):
        for _ in range(layers):
            # Mostly chains, which fuse, but with enough reuse to give values several users.
            x, shape = self.values[-1] if self.number(0, 2) else self.choice(self.values)
            made = getattr(self, self.choice(kinds))(x, shape)
            if made and math.prod(made[1]) <= MAX_ELEMENTS:
                self.values.append((made[0], tuple(made[1])))

    def partner(self, shape):
        """Something that broadcasts to the shape: an earlier value, a constant or an input."""
        fitting = [
            name
            for name, other in self.values
            if len(other) <= len(shape) and all(a in (1, b) for a, b in zip(other[::-1], shape[::-1], strict=False))
        ]
        if self.number(0, 1):
            return self.choice(fitting)
        reduced = [self.choice([1, size]) for size in shape[self.number(0, len(shape)) :]]
        return self.choice([self.net.random, self.net.random, self.net.input])(*reduced)

    def unary(self, x, shape):
        return getattr(self.net, self.choice(["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "LeakyRelu", "Identity"]))(
            x
        ), shape

    def binary(self, x, shape):
        operands = [x, self.partner(shape)][:: self.choice([1, -1])]
        return getattr(self.net, self.choice(["Add", "Add", "Mul", "Mul", "Sub", "Max", "Min"]))(*operands), shape

    def transpose(self, x, shape):
        order = self.net.rng.permutation(len(shape)).tolist()
        return self.net.Transpose(x, perm=order), [shape[axis] for axis in order]

    def reshape(self, x, shape):
        left, target = math.prod(shape), []
        for _ in range(self.number(0, 3) if left else 0):
            target.append(self.choice([n for n in range(1, left + 1) if left % n == 0]))
            left //= target[-1]
        return self.net.Reshape(x, [*target, left], allowzero=1), [*target, left]

    def slice(self, x, shape):
        axis = self.number(0, len(shape) - 1)
        size, step = shape[axis], self.choice([1, 1, 1, 2, -1, -2, 3])
        start, end = self.number(-size, size), self.choice([self.number(-size - 1, size + 1), step * 2**60])
        count = len(range(size)[start:end:step])
        if count == 0 and self.number(0, 9):
            return None
        return self.net.Slice(x, [start], [end], [axis], [step]), resized(shape, axis, count)

    def concat(self, x, shape):
        axis = self.number(0, len(shape) - 1)
        fitting = [
            (y, s) for y, s in self.values if len(s) == len(shape) and resized(s, axis, 0) == resized(shape, axis, 0)
        ]
        parts = [(x, shape), *(self.choice(fitting) for _ in range(self.number(1, 2)))][:: self.choice([1, -1])]
        return self.net.Concat(*(y for y, _ in parts), axis=axis), resized(shape, axis, sum(s[axis] for _, s in parts))

    def pad(self, x, shape):
        if 0 in shape:
            return None
        mode = self.choice(["constant", "constant", "edge", "reflect"])
        pads = [self.choice([0, 0, min(2, size - 1), int(mode != "reflect")]) for size in shape * 2]
        return self.net.Pad(x, pads, mode=mode), np.add(shape, np.reshape(pads, (2, -1)).sum(0)).tolist()

    def gather(self, x, shape):
        axis = self.number(0, len(shape) - 1)
        if shape[axis] == 0:
            return None
        indices = [self.number(-shape[axis], shape[axis] - 1) for _ in range(self.number(1, 3))]
        return self.net.Gather(x, indices, axis=axis), resized(shape, axis, len(indices))

    def scatter(self, x, shape):
        if 0 in shape:
            return None
        first = self.number(0, shape[0] - 1)
        rows = list(range(first, self.number(first + 1, shape[0])))
        updates = self.net.Expand(self.net.input(*shape[1:]), [len(rows), *shape[1:]])
        return self.net.ScatterND(x, [[row] for row in rows], updates), shape

    def reduce(self, x, shape):
        axis = self.number(0, len(shape) - 1)
        if 0 in shape:
            return None
        if self.number(0, 2) == 0:
            return self.net.Softmax(x, axis=axis), shape
        return getattr(self.net, self.choice(["ReduceMean", "ReduceMax"]))(x, [axis]), resized(shape, axis, 1)

    def product(self, x, shape):
        columns = self.choice([1, 3, 16, 20, 70])
        weights = self.net.random(shape[-1], columns) / np.float32(max(shape[-1], 1) ** 0.5)
        return self.net.MatMul(x, weights), resized(shape, -1, columns)

    def window(self, x, shape):
        if len(shape) < 3 or 0 in shape:
            return None
        spatial = shape[2:]
        kernel, strides = [self.number(1, min(3, size)) for size in spatial], [self.number(1, 2) for _ in spatial]
        pads = [self.number(0, size - 1) for size in kernel * 2]
        sizes = ((np.add(spatial, np.reshape(pads, (2, -1)).sum(0)) - kernel) // strides + 1).tolist()
        options = {"kernel_shape": kernel, "strides": strides, "pads": pads}
        kind = self.choice(["MaxPool", "AveragePool", "Conv", "Conv", "depthwise"])
        if kind.endswith("Pool"):
            return getattr(self.net, kind)(x, **options), [*shape[:2], *sizes]
        groups, channels = (shape[1], shape[1]) if kind == "depthwise" else (1, self.choice([1, 4, 18]))
        weights = self.net.random(channels, shape[1] // groups, *kernel)
        weights /= np.float32(weights[0].size ** 0.5)
        return self.net.Conv(x, weights, self.net.random(channels), group=groups, **options), [
            shape[0],
            channels,
            *sizes,
        ]


MOVES = ["transpose", "reshape", "slice", "slice", "concat", "pad", "gather", "scatter"]
ALL = [*MOVES, "unary", "unary", "binary", "binary", "binary", "binary", "reduce", "product", "window", "window"]


def resized(shape, axis, size):
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


def with_unit_scale(net, y):
    """Errors scale with the values on the way, which stay near 1, and not with what is left at the end."""
    return net.Concat(net.Reshape(y, [-1]), np.ones(1, np.float32), axis=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed):
    graph = Generator(seed)
    shape = graph.shape()
    graph.values.append((graph.net.input(*shape), shape))
    graph.grow(graph.number(3, 20), ALL)
    results = dict([graph.values[-1], graph.choice(graph.values), graph.choice(graph.values)])
    outputs = [with_unit_scale(graph.net, y) for y in results]
    check(graph.net, outputs, TERMS, peer=all(0 not in shape for _, shape in graph.values))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_movement_is_exact(seed):
    graph = Generator(seed)
    shape = graph.shape()
    graph.values.append((graph.net.input(*shape), shape))
    graph.grow(graph.number(2, 12), MOVES)
    outputs = [graph.values[-1][0], *(graph.net.Identity(graph.choice(graph.values)[0]) for _ in range(3))]
    model = graph.net.model(outputs)
    expected = legato.compile(model, "reference").run(graph.net.feeds)
    for backend in BACKENDS:
        np.testing.assert_equal(compile_for(backend, model).run(graph.net.feeds), expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_states(seed):
    """States that shift, swap and mix with each other are updated in place without harm."""
    graph = Generator(seed)
    net, shape = graph.net, graph.shape()[:3]
    states = [net.feed(net.random(*shape), name) for name in ("a", "b")]
    graph.values += [(name, shape) for name in [net.input(*shape), *states]]
    graph.grow(graph.number(0, 8), ALL)

    def next_state():
        same = [name for name, other in graph.values if other == shape]
        axis = graph.number(0, len(shape) - 1)
        start = graph.number(0, shape[axis])
        joined = net.Concat(graph.choice(same), graph.choice(same), axis=axis)
        shifted = net.Slice(joined, [start], [start + shape[axis]], [axis])
        return net.Tanh(shifted) if graph.number(0, 2) == 0 else shifted

    pairs = {name: next_state() for name in states}
    model = net.model([with_unit_scale(net, graph.values[-1][0]), *pairs.values()])
    feeds = {name: value for name, value in net.feeds.items() if name not in pairs}

    def history(program, count):
        streams = [program.stream() for _ in range(count)]
        for name in states:
            streams[-1].state[name] = net.feeds[name]
        stacked = {name: np.stack([value] * count) for name, value in feeds.items()}
        steps = [next(iter(program.run_streams(streams, stacked).values()))[-1] for _ in range(3)]
        return {"all": np.concatenate([*steps, *(value.ravel() for value in streams[-1].state.values())])}

    expected = history(legato.compile(model, "reference", state=pairs), 1)
    for backend in BACKENDS:
        for count in (1, 4):
            assert_close(
                history(compile_for(backend, model, state=pairs), count), expected, TERMS, f"{backend} {count}"
            )
