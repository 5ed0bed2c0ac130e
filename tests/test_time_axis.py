"""Whole-sequence models as streams: the joined output must be the whole sequence's, however it is cut."""

import itertools
import os

import legato
import numpy as np
import pytest
from harness import BACKENDS, Net, assert_close, assert_same, compile_for, reloaded, run_onnxruntime

SEEDS = int(os.environ.get("LEGATO_TEST_SEEDS", 150))
END = 2**63 - 1


def cut(length, rng):
    """Chunk lengths that add up to `length`, with empty ones among them."""
    longest = rng.choice([1, 3, 8, 40, 1000])
    ends = np.cumsum(rng.integers(0, longest, 4 * length + 8, endpoint=True))
    return [0, *ends[ends < length].tolist(), length]


def streamed(program, feeds, axes, ends, stream=None):
    stream = stream or program.stream()
    parts = []
    for start, end in itertools.pairwise(ends):
        chunk = {
            name: value.take(range(start, end), axes[name]) if name in axes else value for name, value in feeds.items()
        }
        parts.append(stream.run(chunk))
    tail = stream.finish()
    for port in program.outputs:
        tail[port.name] = np.concatenate([part[port.name] for part in [*parts, tail]], port.time_axis)
    return tail


def open_model(net, outputs, axes, open_batch=False):
    shapes = {name: list(net.feeds[name].shape) for name in axes}
    for name, axis in axes.items():
        shapes[name][axis] = "time"
        if open_batch:
            shapes[name][0] = "batch"
    return net.model(outputs, shapes)


def check_streamed(net, outputs, axes=None, terms=64, open_batch=False, model=None):
    axes = axes or {"x0": 2}
    model = model or open_model(net, outputs, axes, open_batch)
    expected = legato.compile(model, "reference").run(net.feeds)
    length = next(net.feeds[name].shape[axis] for name, axis in axes.items())
    for backend in [("reference", ""), *BACKENDS]:
        program = compile_for(backend, model, time_axis=axes)
        stream = program.stream()
        for _ in range(2):  # A finished stream starts anew.
            ends = cut(length, net.rng)
            assert_close(
                streamed(program, net.feeds, axes, ends, stream), expected, terms, f"on {backend}, cut at {ends}"
            )
        if backend == ("cpu", "sse2 eager"):
            assert_same(*(streamed(own, net.feeds, axes, ends) for own in (reloaded(program), program)), "once saved")
    return program


def conv(net, x, channels, size, outputs=None, **attributes):
    outputs = outputs or channels
    weights = net.random(outputs, channels // attributes.get("group", 1), size) / np.float32(size * channels) ** 0.5
    return net.Conv(x, weights, net.random(outputs), **attributes)


def recurrent(net, x, channels, kind, initial=False, **attributes):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    count = 2 if attributes.get("direction") == "bidirectional" else 1
    weights = [net.random(count, gates * channels, channels) / np.float32(channels) for _ in range(2)]
    states = [None, net.random(count, 1, channels)] if initial else []
    bias = net.random(count, 2 * gates * channels)
    layer = getattr(net, kind)
    return layer(
        net.Transpose(x, perm=[2, 0, 1]), *weights, bias, *states, hidden_size=channels, outputs=2, **attributes
    )


class RandomNetwork:
    """Layers on [1, channels, time] that keep the length, so that branches can meet."""

    def __init__(self, seed):
        self.net = Net(seed=seed)
        self.rng = self.net.rng
        self.channels = int(self.rng.choice([1, 3, 16, 40]))
        self.endings = []

    def number(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def chain(self, x, depth):
        layers = [
            self.padded,
            self.chomped,
            self.explicit_padding,
            self.prefixed,
            self.pooled,
            self.recurrent,
            self.dense,
        ]
        layers += [self.delayed, self.running_sum, self.ending] + [self.residual, self.resampled] * 2 * (depth < 2)
        for _ in range(self.number(1, 3)):
            layer = layers[self.number(0, len(layers) - 1)]
            x = layer(x, depth) if layer in (self.residual, self.resampled) else layer(x)
        return x

    def window(self):
        size, dilation = self.number(1, 4), int(self.rng.choice([1, 1, 2, 7]))
        span = (size - 1) * dilation
        before = span if self.rng.random() < 0.5 else self.number(0, span)
        return size, dilation, before, span - before

    def padded(self, x):
        size, dilation, before, after = self.window()
        group = int(self.rng.choice([1, self.channels]))
        return self.net.Tanh(
            conv(self.net, x, self.channels, size, dilations=[dilation], pads=[before, after], group=group)
        )

    def chomped(self, x):
        size = self.number(2, 20)
        return self.net.Slice(conv(self.net, x, self.channels, size, pads=[size - 1] * 2), [0], [1 - size], [2])

    def explicit_padding(self, x):
        before, after = self.number(0, 3), self.number(0, 3)
        mode = self.rng.choice(["constant", "reflect", "edge"])
        padded = self.net.Pad(x, [0, 0, before, 0, 0, after], float(self.number(0, 1)), mode=mode)
        return conv(self.net, padded, self.channels, before + after + 1)

    def prefixed(self, x):
        before, after = (self.net.random(1, self.channels, self.number(1, 3)) for _ in range(2))
        joined = self.net.Concat(before, x, after, axis=2)
        return conv(self.net, joined, self.channels, before.shape[2] + after.shape[2] + 1)

    def delayed(self, x):
        frames = self.number(1, 30)
        return self.net.Slice(self.net.Pad(x, [0, 0, frames, 0, 0, 0]), [0], [-frames], [2])

    def pooled(self, x):
        size = self.number(2, 4)
        before = self.number(0, size - 1)
        pool = self.net.MaxPool if self.rng.random() < 0.5 else self.net.AveragePool
        return pool(x, kernel_shape=[size], pads=[before, size - 1 - before])

    def recurrent(self, x):
        kind = self.rng.choice(["RNN", "GRU", "LSTM"])
        y, last = recurrent(self.net, x, self.channels, kind, initial=self.rng.random() < 0.5)
        self.endings.append(self.net.Sigmoid(last))
        return self.net.Transpose(self.net.Squeeze(y, [1]), perm=[1, 2, 0])

    def dense(self, x):
        rows = self.net.Reshape(self.net.Transpose(x, perm=[0, 2, 1]), [-1, self.channels])
        product = self.net.MatMul(self.net.Softmax(rows), self.net.random(self.channels, self.channels))
        return self.net.Transpose(self.net.Reshape(product, [1, -1, self.channels]), perm=[0, 2, 1])

    def running_sum(self, x):
        return self.net.Sin(self.net.Mul(self.net.CumSum(x, 2), 0.01))

    def ending(self, x):
        self.endings.append(self.net.Slice(x, [-self.number(1, 5)], [END], [2]))
        return x

    def residual(self, x, depth):
        return self.net.Add(self.chain(x, depth + 1), self.chain(x, depth + 1) if self.rng.random() < 0.5 else x)

    def resampled(self, x, depth):
        net, stride = self.net, self.number(2, 3)
        extra = self.number(0, 3)
        before = self.number(0, extra)
        down = [
            lambda: conv(net, x, self.channels, stride + extra, strides=[stride], pads=[before, extra - before]),
            lambda: net.MaxPool(x, kernel_shape=[stride], strides=[stride]),
            lambda: net.Slice(x, [self.number(0, stride - 1)], [END], [2], [stride]),
            lambda: net.ReduceMean(net.Reshape(x, [1, self.channels, -1, stride]), [3], keepdims=0),
        ][self.number(0, 3)]()
        inner = self.chain(down, depth + 1)
        if self.rng.random() < 0.3:
            return net.Resize(inner, None, np.float32([1, 1, stride]), mode="nearest")
        weights = net.random(self.channels, self.channels, stride + extra) / np.float32(self.channels)
        return net.ConvTranspose(
            inner, weights, net.random(self.channels), strides=[stride], pads=[before, extra - before]
        )


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_networks_and_chunkings(seed):
    network = RandomNetwork(seed)
    y = network.chain(network.net.input(1, network.channels, 36 * network.number(1, 3)), 0)
    check_streamed(network.net, [y, *network.endings], terms=4096)


def delay_of(build):
    net = Net()
    program = check_streamed(net, build(net, net.input(1, 2, 48)))
    stream, frame = program.stream(), np.ones((1, 2, 1), np.float32)
    lengths = [next(iter(stream.run([frame]).values())).shape[2] for _ in range(program.delay + 1)]
    assert not any(lengths[:-1])
    assert lengths[-1] > 0
    return program.delay


def test_the_delay_is_the_frames_before_the_first_output():
    assert delay_of(lambda net, x: conv(net, x, 2, 5, pads=[4, 0])) == 0
    assert delay_of(lambda net, x: conv(net, x, 2, 5, pads=[2, 2])) == 2
    assert delay_of(lambda net, x: conv(net, conv(net, x, 2, 3), 2, 3, dilations=[4])) == 10
    assert delay_of(lambda net, x: conv(net, x, 2, 4, strides=[4])) == 3
    assert delay_of(lambda net, x: conv(net, net.Pad(x, [0, 0, 3, 0, 0, 0], mode="reflect"), 2, 4)) == 3


def test_padding_that_is_trimmed_again_adds_no_delay():
    assert delay_of(lambda net, x: net.Slice(conv(net, x, 2, 5, pads=[4, 4]), [0], [-4], [2])) == 0
    assert delay_of(lambda net, x: net.Slice(net.Pad(x, [0, 0, 3, 0, 0, 2]), [3], [-2], [2])) == 0
    assert (
        delay_of(lambda net, x: net.Slice(net.ConvTranspose(x, net.random(2, 2, 8), strides=[4]), [0], [-4], [2])) == 0
    )


@pytest.mark.parametrize("centered", [False, True])
def test_a_spectrogram_and_back(centered):
    net = Net()
    x = net.input(2, 1000)
    padded = net.Pad(x, [0, 32, 0, 32], mode="reflect") if centered else x
    spectrum = net.STFT(net.Unsqueeze(padded, [2]), 24, np.hanning(64).astype(np.float32), 64)
    bins = net.Transpose(net.Reshape(spectrum, [0, 0, 66]), perm=[0, 2, 1])
    outputs = [spectrum, net.ConvTranspose(bins, net.random(66, 1, 64), strides=[24])]
    check_streamed(net, outputs, {"x0": 1}, terms=256, open_batch=True)


def test_time_may_be_joined_with_the_batch_for_a_layer_across_frequency():
    net = Net()
    x = net.Conv(net.input(3, 4, 20, 6), net.random(4, 4, 2, 3), pads=[1, 1, 0, 1])
    y, _ = recurrent(
        net, net.Reshape(net.Transpose(x, perm=[0, 2, 1, 3]), [-1, 4, 6]), 4, "GRU", direction="bidirectional"
    )
    shape = net.Concat(net.Shape(x, end=1), [-1, 48], axis=0)
    frames = net.Transpose(net.Reshape(net.Transpose(y, perm=[2, 0, 1, 3]), shape), perm=[0, 2, 1])
    check_streamed(net, conv(net, frames, 48, 3), open_batch=True)


def test_several_inputs_with_and_without_time():
    net = Net()
    a, b, gain = net.input(1, 2, 30), net.input(30, 2), net.input(1, 2, 1)
    mixed = net.Add(conv(net, net.Mul(a, gain), 2, 5, pads=[1, 3]), net.Transpose(b))
    program = check_streamed(net, [net.Mul(mixed, gain), net.Neg(gain)], {"x0": 2, "x1": 0})
    with pytest.raises(legato.Error, match="input 'x1' has 3 frames, but 'x0' has 30"):
        program.stream().run(net.feeds | {"x1": np.zeros((3, 2), np.float32)})


def test_positions_count_from_the_start_of_the_sequence():
    net = Net()
    x = net.input(1, 2, 50)
    counts = net.Cast(net.Range(1, net.Add(net.Gather(net.Shape(x), 2), 1), 1), to=1)
    check_streamed(net, net.Div(net.CumSum(x, 2), counts))


def test_a_file_that_was_exported_at_one_length():
    net = Net()
    rows = net.Reshape(net.Transpose(conv(net, net.input(1, 4, 24), 4, 3, pads=[2, 0]), perm=[0, 2, 1]), [24, 4])
    y = net.Reshape(net.MatMul(rows, net.random(4, 6)), [1, 24, 2, 3])
    check_streamed(net, y, model=net.model(y))


def test_the_models_own_states_carry_over_from_one_sequence_to_the_next():
    net = Net()
    both = net.Concat(net.input(1, 2, 2), net.input(1, 2, 9), axis=2)
    y, cache = conv(net, both, 2, 3), net.Slice(both, [-2], [END], [2])
    model = open_model(net, [y, cache], {"x1": 2})
    plain = legato.compile(model, state={"x0": cache}).stream()
    program = legato.compile(model, state={"x0": cache}, time_axis={"x1": -1})
    stream, feeds = program.stream(), {"x1": net.feeds["x1"]}
    for _ in range(2):
        assert_close(streamed(program, feeds, {"x1": 2}, [0, 4, 9], stream), plain.run(feeds), 8)


def look_ahead():
    net = Net()
    y = conv(
        net, conv(net, net.input(1, 16, 200), 16, 4, strides=[2], pads=[0, 2]), 16, 3, dilations=[20], pads=[38, 2]
    )
    model = open_model(net, y, {"x0": 2}, open_batch=True)
    return legato.compile(model, time_axis={"x0": 2}), model, net.feeds["x0"], y


def test_streams_of_different_ages_run_together():
    program, model, x, y = look_ahead()
    signals = [x * np.float32(i) for i in range(1, 7)] + [np.full_like(x, np.nan)]
    streams = [program.stream() for _ in signals]
    starts = [0, 0, 0, 0, 1, 7, 50]
    parts = [
        [stream.run([signal[..., :start]])[y]] for stream, signal, start in zip(streams, signals, starts, strict=True)
    ]
    for step in range(0, 150, 3):
        chunks = np.stack([signal[..., start + step :][..., :3] for signal, start in zip(signals, starts, strict=True)])
        results = program.run_streams(streams, [chunks])[y]
        assert isinstance(results, list)
        for own, result in zip(parts, results, strict=True):
            own.append(result)
    for stream, signal, start, own in list(zip(streams, signals, starts, parts, strict=True))[:-1]:
        whole = run_onnxruntime(model, {"x0": signal[..., : start + 150]})
        assert_close({y: np.concatenate([*own, stream.finish()[y]], 2)}, whole, 64)


def test_a_snapshot_carries_the_position_and_the_history():
    program, model, x, y = look_ahead()
    stream = program.stream()
    parts = [stream.run([x[..., i : i + 7]])[y] for i in range(0, 77, 7)]
    moved = legato.compile(model, time_axis={"x0": 2}).stream(stream.snapshot())
    assert np.array_equal(program.stream(stream.snapshot()).finish()[y], program.stream(moved.snapshot()).finish()[y])
    parts += [moved.run([x[..., 77:]])[y], moved.finish()[y]]
    assert_close({y: np.concatenate(parts, 2)}, run_onnxruntime(model, {"x0": x}), 64)


def test_a_reset_drops_the_sequence_and_a_short_one_has_no_tail():
    program, _, x, y = look_ahead()
    stream = program.stream()
    first = stream.run([x])[y]
    with pytest.raises(legato.Error, match="only the length along time may change within a sequence"):
        stream.run([np.concatenate([x, x])])
    stream.reset()
    assert np.array_equal(stream.run([np.concatenate([x, x])])[y][1:], first)
    stream.reset()
    assert stream.finish()[y].size == 0
    stream.run([x[..., :1]])
    assert stream.finish()[y].shape == (1, 16, 0)
    assert list(stream.state) == []


def test_a_length_that_the_whole_model_would_refuse():
    net = Net()
    x = net.input(1, 2, 8)
    y = net.Add(x, net.ConvTranspose(conv(net, x, 2, 2, strides=[2]), net.random(2, 2, 2), strides=[2]), name="skip")
    stream = legato.compile(open_model(net, y, {"x0": 2}), time_axis={"x0": 2}).stream()
    stream.run([net.feeds["x0"][..., :7]])
    with pytest.raises(legato.Error, match=r"a sequence of 7 frames does not fit the model: .*'skip'"):
        stream.finish()
    assert stream.run([net.feeds["x0"][..., 7:]])[y].shape == (1, 2, 2)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda net, x: net.Sub(x, net.ReduceMean(x, [2], name="it")), "combines frames from the whole length"),
        (lambda net, x: net.Softmax(x, axis=2, name="it"), "combines frames from the whole length"),
        (lambda net, x: net.InstanceNormalization(x, net.random(2), net.random(2), name="it"), "combines frames"),
        (
            lambda net, x: net.MatMul(net.Transpose(x, perm=[0, 2, 1]), x, name="it"),
            "relates every frame to every other",
        ),
        (lambda net, x: recurrent(net, x, 2, "LSTM", direction="bidirectional", name="it")[0], "runs backwards"),
        (lambda net, x: net.Slice(x, [-1], [-END], [2], [-1], name="it"), "reverses time"),
        (lambda net, x: net.Slice(x, [0], [4], [2], name="it"), "keeps only the start"),
        (lambda net, x: net.Concat(x, x, axis=2, name="it"), "one sequence after another"),
        (lambda net, x: net.Pad(x, [0, 0, 1, 0, 0, 1], mode="wrap", name="it"), "pads one end"),
        (lambda net, x: net.Reshape(x, [1, 4, -1], name="it"), "side by side"),
        (lambda net, x: net.Sub(x, net.Gather(x, [-1], axis=2), name="it"), "only once the sequence has ended"),
        (lambda net, x: net.Mul(x, net.random(12), name="it"), "fixed length|combines frames"),
        (
            lambda net, x: conv(net, x, 2, 3, strides=[2], auto_pad="SAME_UPPER", name="it"),
            "padding depends on the length",
        ),
        (lambda net, x: net.NonZero(x, name="it"), "."),
    ],
)
def test_a_model_that_cannot_stream_is_refused_with_the_node_and_the_reason(build, reason):
    net = Net()
    model = open_model(net, build(net, net.input(1, 2, 12)), {"x0": 2})
    with pytest.raises(legato.Error, match=f"'it'.* cannot stream: .*({reason})"):
        legato.compile(model, time_axis={"x0": 2})


@pytest.mark.parametrize(
    ("time_axis", "message"),
    [({"x0": 3}, "has no axis 3 for time"), ({"y": 0}, "there is no input 'y'"), (2, "must map inputs to axes")],
)
def test_a_wrong_time_axis(time_axis, message):
    with pytest.raises(legato.Error, match=message):
        legato.compile(look_ahead()[1], time_axis=time_axis)


def negated_if(net, x, is_so):
    branches = {"then_branch": net.Neg, "else_branch": net.Identity}
    condition = is_so(net.Gather(net.Shape(x), np.int64(2)))
    return net.If(condition, **{name: net.subgraph([], lambda f=f: [f(x)]) for name, f in branches.items()})


def padded_up_to(net, x, length):
    missing = net.Max(net.Sub([length], net.Slice(net.Shape(x), [2], [3])), [0])
    return net.Pad(x, net.Concat([0, 0], missing, [0, 0, 0], axis=0))


@pytest.mark.parametrize(
    "build", [lambda net, x, limit: negated_if(net, x, lambda t: net.Less(t, np.int64(limit))), padded_up_to]
)
def test_a_model_with_another_way_for_short_sequences(build):
    net = Net()
    x = net.input(1, 4, 30)
    stream = check_streamed(net, build(net, x, 10)).stream()
    stream.run([net.feeds[x][..., :5]])
    with pytest.raises(legato.Error, match="treats a sequence of 5 frames in another way"):
        stream.finish()
    with pytest.raises(legato.Error, match=r"cannot stream: it treats a sequence of \d+ frames in another way"):
        legato.compile(open_model(net, build(net, x, 5000), {x: 2}), time_axis={x: 2})


def test_a_reshape_that_moves_time_in_what_was_broadcast_along_it():
    net = Net()
    x = net.input(1, 4, 30)
    rows = net.Expand(net.random(1, 1, 4), net.Concat([1], net.Slice(net.Shape(x), [2], [3]), [4], axis=0))
    with pytest.raises(legato.Error, match="cannot stream"):
        legato.compile(open_model(net, net.Add(x, net.Reshape(rows, net.Shape(x))), {x: 2}), time_axis={x: 2})


@pytest.mark.parametrize(("exported", "shape"), [(2, [1, 1, 4]), (8, [1, 4, -1]), (8, [1, -1, 4])])
def test_time_is_found_in_a_fixed_reshape(exported, shape):
    net = Net()
    x = net.input(1, 4, exported)
    y = net.Reshape(net.Transpose(conv(net, x, 4, 2, strides=[2]), perm=[0, 2, 1]), shape)
    program = legato.compile(net.model(y), time_axis={x: 2})
    twice = program.stream().run([np.tile(net.feeds[x], 2)])
    assert_close(twice, {y: np.tile(run_onnxruntime(net.model(y), net.feeds)[y], (2, 1))}, 8)


def test_finishing_before_any_frame_is_no_step():
    net = Net()
    x, count = net.input(1, 4, 9), net.feed(np.zeros(1, np.float32), "count")
    y, later = net.Pad(conv(net, net.Add(x, count), 4, 3), [0, 0, 1, 0, 0, 1], mode="reflect"), net.Add(count, 1.0)
    stream = legato.compile(open_model(net, [y, later], {x: 2}), time_axis={x: 2}, state={count: later}).stream()
    stream.run([net.feeds[x][..., :2]])
    assert [stream.finish()[y].shape for _ in range(3)] == [(1, 4, 0)] * 3
    assert stream.state[count] == [1]


def test_a_snapshot_is_for_the_same_outputs_and_formats():
    net = Net()
    x = net.input(1, 4, 9)
    first, second = conv(net, net.Relu(x), 4, 3), conv(net, net.Tanh(x), 4, 3)
    model = legato.load(open_model(net, [first, second], {x: 2}))
    snapshot = legato.compile(model.with_outputs([first]), time_axis={x: 2}).stream().snapshot()
    for output, formats in [(second, {}), (first, {x: legato.Format(mean=[1])})]:
        with pytest.raises(legato.Error, match="snapshot"):
            legato.compile(model.with_outputs([output]), time_axis={x: 2}, formats=formats).stream(snapshot)
