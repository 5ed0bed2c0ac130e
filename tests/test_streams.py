"""Caches that slide, many streams or chunks in one call, threads, and snapshots."""

import os
import struct
import subprocess
import sys
from functools import partial
from pathlib import Path

import legato
import numpy as np
import pytest
from harness import BACKENDS, Net, assert_close, assert_same, compile_for, is_gpu, reloaded

END = 2**63 - 1
STORED = Path(__file__).with_name("stored")


def cache(net, *shape):
    return net.feed(np.zeros(shape, np.float32), f"cache{len(net.feeds)}")


def slid(net, past, new, axis):
    """The past and the new frames together, and what the cache becomes."""
    both = net.Concat(past, new, axis=axis)
    return both, net.Slice(both, [-net.feeds[past].shape[axis]], [END], [axis])


def filter_over(channels, history, frames, dilation=1, depthwise=True):
    def build(net):
        past = cache(net, 1, channels, history)
        both, later = slid(net, past, net.input(1, channels, frames), 2)
        weights = net.random(channels, 1 if depthwise else channels, history // dilation + 1)
        y = net.Conv(both, weights, net.random(channels), group=channels if depthwise else 1, dilations=[dilation])
        return [net.Relu(y)], {past: later}

    return build


def stacked_caches(net):
    past, y, layers = cache(net, 3, 1, 40, 9), net.input(1, 40, 1), []
    for layer in range(3):
        both = net.Concat(net.Gather(past, layer), y, axis=2)
        layers.append(net.Unsqueeze(net.Slice(both, [1], [END], [2]), [0]))
        y = net.Tanh(net.Conv(both, net.random(40, 1, 10), group=40))
    return [y], {past: net.Concat(*layers, axis=0)}


def caches_end_to_end(net):
    """Three histories along one axis, of which the last stands still."""
    past, x = cache(net, 1, 8, 12, 11), net.input(1, 8, 1, 11)
    parts = [net.Slice(past, [start], [end], [2]) for start, end in ((1, 4), (5, 10), (10, 12))]
    y = net.Conv(past, net.random(2, 8, 3, 3), dilations=[5, 1], pads=[0, 1, 0, 1])
    return [y], {past: net.Concat(parts[0], x, parts[1], net.Neg(x), parts[2], axis=2)}


def attention(batch, size, history):
    def build(net):
        pasts = [cache(net, batch, 3, history, size) for _ in range(2)]
        (keys, later_keys), (values, later_values) = (slid(net, p, net.input(batch, 3, 1, size), 2) for p in pasts)
        scores = net.MatMul(net.input(batch, 3, 1, size), net.Transpose(keys, perm=[0, 1, 3, 2]))
        weights = net.Softmax(net.Add(scores, net.random(3, 1, history + 1)))
        return [net.MatMul(weights, values)], dict(zip(pasts, [later_keys, later_values], strict=True))

    return build


def samples_read_every_way(net):
    past = cache(net, 1, 1000)
    both, later = slid(net, past, net.input(1, 130), 1)
    frames = net.STFT(net.Unsqueeze(past, [2]), 100, None, 256)
    backwards = net.Slice(past, [900], [3], [1], [-7])
    return [past, frames, backwards, net.Reshape(both, [10, 113]), net.ReduceMax(past)], {past: later}


def one_cache_feeds_the_next(net):
    first, second = cache(net, 30, 20), cache(net, 20, 30)
    oldest = net.Transpose(net.Slice(first, [0], [2], [0]))
    later = {first: slid(net, first, net.input(2, 20), 0)[1], second: slid(net, second, oldest, 1)[1]}
    return [net.MatMul(second, first)], later


def recurrent_layers(net):
    hidden = cache(net, 1, 1, 24)
    encoded = net.Relu(net.MatMul(net.input(1, 1, 50), net.random(50, 200)))
    y, later = net.GRU(
        encoded, net.random(1, 72, 200), net.random(1, 72, 24), None, None, hidden, hidden_size=24, outputs=2
    )
    return [net.Sigmoid(net.MatMul(y, net.random(24, 5))), encoded], {hidden: later}


MODELS = {
    "one new frame": filter_over(100, 19, 1),
    "dilated": filter_over(33, 60, 1, dilation=20),
    "several new frames": filter_over(64, 12, 5),
    "more frames than the cache holds": filter_over(200, 3, 7),
    "dense and dilated": filter_over(16, 90, 4, dilation=30, depthwise=False),
    "too small for a ring": filter_over(5, 4, 1),
    "stacked": stacked_caches,
    "end to end": caches_end_to_end,
    "attention across a batch": attention(7, 5, 11),
    "attention over few heads": attention(1, 32, 20),
    "read every way": samples_read_every_way,
    "chained": one_cache_feeds_the_next,
    "recurrent": recurrent_layers,
}


class Case:
    def __init__(self, build):
        self.net = Net()
        outputs, self.pairs = build(self.net)
        self.pairs = {name: self.net.Identity(later) for name, later in self.pairs.items()}
        self.model = self.net.model([*map(self.net.Identity, outputs), *self.pairs.values()])

    def program(self, backend=("cpu", ""), **options):
        return compile_for(backend, self.model, state=self.pairs, **options)

    def feeds(self, *leading):
        return {k: self.net.random(*leading, *v.shape) for k, v in self.net.feeds.items() if k not in self.pairs}


@pytest.fixture(params=MODELS)
def case(request):
    return Case(MODELS[request.param])


def part(arrays, index):
    return {name: array[index, ...] for name, array in arrays.items()}


@pytest.mark.parametrize("backend", BACKENDS, ids="".join)
def test_caches_slide_as_the_model_says(case, backend):
    stream, reference = case.program(backend).stream(), legato.compile(case.model, "reference")
    states = {name: case.net.feeds[name] for name in case.pairs}
    for step in range(70):
        if step == 37:
            states = {name: case.net.random(*value.shape) for name, value in states.items()}
            for name, value in states.items():
                stream.state[name] = value
        feeds = case.feeds()
        plain = reference.run(feeds | states)
        states = {name: plain.pop(later) for name, later in case.pairs.items()}
        assert_close(stream.run(feeds), plain, 4096, f"at step {step}")
        assert_close(dict(stream.state), states, 4096, f"at step {step}")
    stream.reset()
    assert_same(stream.run(feeds), case.program(backend).stream().run(feeds))


@pytest.mark.parametrize("backend", BACKENDS, ids="".join)
def test_any_subset_of_streams_gives_the_bits_that_each_gives_alone(case, backend):
    # On a GPU, the number of streams chooses a product's algorithm.
    agree = partial(assert_close, terms=4096) if is_gpu(backend) else assert_same
    program, rng = case.program(backend), case.net.rng
    together, alone = ([program.stream() for _ in range(40)] for _ in range(2))
    for _ in range(8):
        chosen = rng.permutation(40)[: rng.integers(1, 41)]
        feeds = case.feeds(len(chosen))
        for value in feeds.values():
            value[chosen == 0] = np.nan
        results = program.run_streams([together[i] for i in chosen], feeds)
        for position, i in enumerate(chosen):
            agree(part(results, position), alone[i].run(part(feeds, position)))
        leaver, starter = rng.integers(1, 40, 2)
        for streams in (together, alone):
            streams[leaver] = program.stream()
            streams[starter].reset()


def test_threads_change_no_bit():
    case = Case(filter_over(64, 30, 100, depthwise=False))
    feeds = [case.feeds(37) for _ in range(2)]

    def run(threads):
        program = case.program(threads=threads)
        streams = [program.stream() for _ in range(37)]
        return [program.run_streams(streams, step) for step in feeds][-1]

    assert_same(run(5), run(1))
    names = [Path(f"/proc/self/task/{task}/comm").read_text() for task in os.listdir("/proc/self/task")]  # noqa: PTH208
    assert names.count("legato\n") >= 4

    if (child := os.fork()) == 0:  # It has none of the pool's threads.
        os._exit(0 if all(map(np.array_equal, run(3).values(), run(1).values())) else 1)
    assert os.waitpid(child, 0)[1] == 0


def counter_with_lookup():
    net = Net()
    total = cache(net, 256, 256)
    later = net.Add(
        net.MatMul(total, net.random(256, 256)), net.Gather(net.random(4, 256), net.feed(np.int64([0]), "index"))
    )
    return legato.compile(net.model([later, net.ReduceSum(later)]), state={total: later}, threads=3), total


def test_a_failure_on_any_thread_undoes_the_step_of_all_streams():
    program, total = counter_with_lookup()
    streams = [program.stream() for _ in range(9)]
    program.run_streams(streams, [np.ones((9, 1), np.int64)])
    before = streams[0].state[total]
    with pytest.raises(legato.Error, match="index 4 is outside"):
        program.run_streams(streams, [np.int64([[1]] * 7 + [[4], [1]])])
    assert all(np.array_equal(stream.state[total], before) for stream in streams)


@pytest.mark.parametrize("backend", [("reference", ""), *BACKENDS], ids="".join)
def test_many_chunks_in_one_call_match_one_at_a_time(case, backend):
    program = case.program(backend)
    batched, stepped = program.stream(), program.stream()
    for count in (87, 1, 3):
        feeds = case.feeds(count)
        results = batched.run_chunks(feeds)
        for i in range(count):
            assert_close(part(results, i), stepped.run(part(feeds, i)), 4096)
        assert_close(batched.run(part(feeds, 0)), stepped.run(part(feeds, 0)), 4096)
    assert_close(dict(batched.state), dict(stepped.state), 4096)


def test_a_chunk_that_fails_undoes_those_before_it():
    program, total = counter_with_lookup()
    stream = program.stream()
    with pytest.raises(legato.Error, match="index 9 is outside"):
        stream.run_chunks([np.int64([[1]] * 20 + [[9]])])
    assert not stream.state[total].any()
    with pytest.raises(legato.Error, match="there are no chunks"):
        stream.run_chunks([np.zeros((0, 1), np.int64)])


def growing():
    net = Net()
    past = cache(net, 0, 2)
    later = net.Concat(past, net.input(1, 2), axis=0)
    model = net.model([net.ReduceSum(later, [0]), later], {past: ["length", 2]})
    return legato.compile(model, state={past: later}), past


def test_chunks_of_a_growing_state():
    program, past = growing()
    stream = program.stream()
    (sums,) = stream.run_chunks([np.ones((40, 1, 2), np.float32)]).values()
    assert sums[:, 0, 0].tolist() == list(range(1, 41))
    assert program.stream(stream.snapshot()).state[past].shape == (40, 2)


def test_a_snapshot_carries_on_exactly_and_on_any_device(case):
    stream = case.program().stream()
    stream.run_chunks(case.feeds(13))
    snapshot, feeds = stream.snapshot(), case.feeds()
    assert len(snapshot) < 200 + sum(value.nbytes for value in stream.state.values())
    expected = stream.run(feeds)
    assert_same(case.program().stream(snapshot).run(feeds), expected)
    assert_close(case.program(("reference", "")).stream(bytearray(snapshot)).run(feeds), expected, 4096)


def test_a_snapshot_moves_to_another_process(tmp_path):
    case = Case(stacked_caches)
    stream = case.program().stream()
    stream.run_chunks(case.feeds(5))
    (tmp_path / "model.onnx").write_bytes(case.model)
    script = f"""import legato, numpy, sys
stream = legato.compile("model.onnx", state={case.pairs}).stream(sys.stdin.buffer.read())
stream.run([numpy.ones((1, 40, 1), "float32")])
sys.stdout.buffer.write(stream.snapshot())"""
    moved = subprocess.run(
        [sys.executable, "-c", script], input=stream.snapshot(), capture_output=True, cwd=tmp_path, check=True
    )
    stream.run([np.ones((1, 40, 1), np.float32)])
    assert moved.stdout == stream.snapshot()


def test_snapshots_that_do_not_belong_are_refused():
    case = Case(stacked_caches)
    program = case.program()
    stream = program.stream()
    stream.run(case.feeds())
    snapshot = stream.snapshot()
    other_weights = case.model.replace(case.net.weights[-1].raw_data, bytes(len(case.net.weights[-1].raw_data)))
    with pytest.raises(legato.Error, match="of another program"):
        legato.compile(other_weights, state=case.pairs).stream(snapshot)
    with pytest.raises(legato.Error, match="of another program"):
        legato.compile(case.model).stream(snapshot)
    with pytest.raises(legato.Error, match="format version 2, and this Legato reads version 1"):
        program.stream(snapshot[:12] + struct.pack("<I", 2) + snapshot[16:])
    with pytest.raises(legato.Error, match="a snapshot is bytes, not str"):
        program.stream("snapshot.bin")
    for position in [*range(60), len(snapshot) - 1]:
        for damaged in (
            snapshot[:position],
            snapshot[:position] + bytes([snapshot[position] ^ 4]) + snapshot[position + 1 :],
        ):
            with pytest.raises(legato.Error, match="snapshot"):
                program.stream(damaged)


@pytest.mark.parametrize("backend", [("cpu", ""), ("cpu", "sse2 eager"), ("reference", "")], ids="".join)
def test_a_saved_program_streams_in_every_way_and_shares_snapshots(case, backend):
    programs = case.program(backend), reloaded(case.program(backend))
    streams = [[program.stream() for _ in range(3)] for program in programs]
    for _ in range(3):
        one, chunks, together = case.feeds(), case.feeds(9), case.feeds(3)
        assert_same(*(own[0].run(one) for own in streams))
        assert_same(*(own[1].run_chunks(chunks) for own in streams))
        assert_same(*(program.run_streams(own, together) for program, own in zip(programs, streams, strict=True)))
        assert_same(*(dict(own[0].state) for own in streams))
        streams[1][0] = programs[1].stream(streams[0][0].snapshot())


def test_a_snapshot_of_format_1_opens():
    """It was taken after the first 23 frames, and has a state of the model's own besides each kind that time keeps."""
    model, signal = (STORED / "stream.onnx").read_bytes(), np.sin(np.arange(240, dtype=np.float32)).reshape(1, 4, 60)
    program = legato.compile(model, state={"offset": "next_offset"}, time_axis={"x": 2})
    stored, fresh = program.stream((STORED / "stream_1.snapshot").read_bytes()), program.stream()
    fresh.state["offset"] = np.float32([1, 2, 3, 4])
    fresh.run([signal[..., :23]])
    assert_close(stored.run([signal[..., 23:]]), fresh.run([signal[..., 23:]]), 256)
    assert_close(stored.finish(), fresh.finish(), 256)
