import pickle
import threading
import tracemalloc

import legato
import numpy as np
import pytest
from harness import Net, assert_close, run_onnxruntime


def two_states():
    """y = x + total. `total` sums the inputs, and `history` holds the last three, transposed."""
    net = Net()
    x = net.feed(np.zeros((1, 4), np.float32), "x")
    total, history = net.feed(np.zeros((1, 4), np.float32), "total"), net.feed(np.zeros((4, 3), np.float32), "history")
    net.Add(total, x, outputs=["total_out"])
    net.Slice(net.Concat(history, net.Transpose(x), axis=1), [1], [4], [1], outputs=["history_out"])
    net.Identity("total_out", outputs=["y"])
    return net.model(["total_out", "y", "history_out"])


@pytest.fixture(params=legato.devices())
def device(request):
    return request.param


@pytest.fixture
def stream(device):
    stream = legato.compile(two_states(), device, state="auto").stream()
    stream.run({"x": np.float32([[1, 2, 3, 4]])})
    return stream


def test_states_are_listed_and_leave_the_outputs(stream):
    assert list(stream.state) == ["total", "history"]
    assert "total" in stream.state
    assert "y" not in stream.state
    assert {k: v.tolist() for k, v in stream.run([np.float32([[1, 1, 1, 1]])]).items()} == {"y": [[2, 3, 4, 5]]}


def test_reading_gives_a_copy_in_the_models_layout(stream):
    stream.state["history"][:] = 9
    assert stream.state["history"].tolist() == [[0, 0, 1], [0, 0, 2], [0, 0, 3], [0, 0, 4]]


@pytest.mark.parametrize(
    "arrange", [lambda a: a, np.ravel, np.asfortranarray, lambda a: a.astype(">f4"), np.ndarray.tolist]
)
def test_what_is_written_reads_back_and_is_used(stream, arrange):
    value = np.arange(12, dtype=np.float32).reshape(4, 3)
    stream.state["history"] = arrange(value)
    np.testing.assert_array_equal(stream.state["history"], value)
    stream.run({"x": np.zeros((1, 4), np.float32)})
    np.testing.assert_array_equal(stream.state["history"][:, :2], value[:, 1:])


@pytest.mark.parametrize(
    "value",
    [
        np.ones((3, 4), np.float32),
        np.ones(11, np.float32),
        np.ones((1, 12), np.float32),
        np.ones((4, 3)),
        np.float32(1),
        "ab",
    ],
)
def test_a_wrong_array_is_refused_and_changes_nothing(stream, value):
    before = dict(stream.state)
    with pytest.raises(legato.Error, match="'history'"):
        stream.state["history"] = value
    np.testing.assert_equal(dict(stream.state), before)


def test_resetting_one_leaves_the_others(stream):
    stream.reset("history")
    assert not stream.state["history"].any()
    assert stream.state["total"].tolist() == [[1, 2, 3, 4]]
    stream.reset()
    assert not stream.state["total"].any()


def test_unknown_states_are_named(stream):
    for attempt in (lambda: stream.state["h"], lambda: stream.reset("h"), lambda: stream.state.__setitem__("h", [1])):
        with pytest.raises(legato.Error, match="no state 'h'; the states are 'total', 'history'"):
            attempt()


def test_streams_share_nothing_and_outlive_their_program(device):
    program = legato.compile(two_states(), device, state="auto")
    streams = [program.stream() for _ in range(7)]
    program.run_streams(streams[1:], {"x": np.arange(24, dtype=np.float32).reshape(6, 1, 4)})
    del program
    assert [s.run({"x": np.zeros((1, 4), np.float32)})["y"][0, 1] for s in streams] == [0, 1, 5, 9, 13, 17, 21]


def test_a_failing_step_leaves_the_states(device):
    net = Net()
    index, count = net.feed(np.zeros(40, np.int64), "index"), net.feed(np.zeros(2, np.float32), "count")
    following = net.Add(count, 1.0)
    program = legato.compile(
        net.model([net.Gather(np.float32([5, 6]), index), following]), device, state={count: following}
    )
    streams = [program.stream() for _ in range(3)]
    indices = np.zeros((3, 40), np.int64)
    indices[2, 9] = 2
    for attempt in (lambda: streams[0].run([indices[2]]), lambda: program.run_streams(streams, [indices])):
        with pytest.raises(legato.Error, match=r"\(Gather\): index 2 is outside an axis of length 2"):
            attempt()
        assert not any(stream.state["count"].any() for stream in streams)


def recurrent_model():
    net = Net()
    x, h, c = net.input(1, 1, 3), net.input(1, 1, 5), net.input(1, 1, 5)
    y, *last = net.LSTM(x, net.random(1, 20, 3), net.random(1, 20, 5), None, None, h, c, hidden_size=5, outputs=3)
    return net.model([y, *last[::-1]], shapes={x: [None, None, 3], h: [1, None, 5], c: [1, None, 5]})


def test_the_first_input_sets_an_open_axis(device):
    stream = legato.compile(recurrent_model(), device, state="auto").stream()
    stream.run([np.ones((2, 4, 3), np.float32)])
    before = stream.state["x1"]
    assert before.shape == (1, 4, 5)
    with pytest.raises(legato.Error, match=r"'x0' as float32\[2, 6, 3\], state 'x1' as float32\[1, 4, 5\]"):
        stream.run([np.ones((2, 6, 3), np.float32)])
    with pytest.raises(legato.Error, match="takes float32"):
        stream.state["x1"] = np.ones((1, 6, 5), np.float32)
    np.testing.assert_array_equal(stream.state["x1"], before)
    stream.reset()
    stream.run([np.ones((2, 6, 3), np.float32)])
    assert stream.state["x2"].shape == (1, 6, 5)


def test_a_fixed_input_shape_sizes_the_states():
    stream = legato.compile(recurrent_model(), state="auto", shapes={"x0": (None, 4, 3)}).stream()
    assert stream.state["x1"].shape == (1, 4, 5)


@pytest.mark.parametrize("window", [None, 21])
def test_a_cache_starts_empty_and_grows(device, window):
    net = Net()
    x = net.feed(net.random(1, 2, 1, 20), "x")
    caches = [net.feed(net.random(1, 2, 0, 20), f"past_key_values.0.{name}") for name in ("key", "value")]
    keys, values = net.Concat(caches[0], net.Tanh(x), axis=2), net.Concat(caches[1], x, axis=2)
    scores = net.MatMul(x, net.Mul(net.Transpose(keys, perm=[0, 1, 3, 2]), 0.5))
    y = net.MatMul(net.Softmax(scores), values)
    for name, cache in (("present.0.key", keys), ("present.0.value", values)):
        net.Slice(cache, [-window if window else 0], [2**62], [2], outputs=[name])
    shapes = {x: ["batch", 2, "new", 20]} | {cache: ["batch", 2, "past", 20] for cache in caches}
    model = net.model([y, "present.0.key", "present.0.value"], shapes)

    stream = legato.compile(model, device, state="auto").stream()
    for batch, lengths in ((1, [1] * 40), (3, [5, 1, 30, 0, 1, 70])):
        stream.reset()
        past = [np.zeros((batch, 2, 0, 20), np.float32)] * 2
        for length in lengths:
            chunk = net.random(batch, 2, length, 20)
            wanted, *past = run_onnxruntime(model, dict(zip([x, *caches], [chunk, *past], strict=True))).values()
            assert_close(stream.run([chunk]), {y: wanted}, terms=100)
        assert_close(dict(stream.state), dict(zip(caches, past, strict=True)))
    stream.state[caches[0]] = past[0][:, :, :2]
    assert stream.state[caches[0]].shape == (3, 2, 2, 20)


@pytest.mark.parametrize("form", ["same axis name", "first step branches", "short window", "in a loop"])
def test_a_cache_starts_empty_however_it_is_written(form):
    net = Net()
    x, past = net.feed(np.ones((1, 4), np.float32), "x"), net.feed(np.zeros((1, 0), np.float32), "past")
    if form == "first step branches":
        first, later = net.subgraph([], lambda: [x]), net.subgraph([], lambda: [net.Concat(past, x, axis=1)])
        joined = net.If(net.Equal(net.Size(past), np.int64(0)), then_branch=first, else_branch=later)
    elif form == "in a loop":
        body = net.subgraph([(7, []), (9, []), (1, None)], lambda i, go, cache: [go, net.Concat(cache, x, axis=1)])
        joined = net.Loop(np.int64(40), None, past, body=body)
    else:
        joined = net.Concat(past, x, axis=1)
    present = net.Slice(joined, [-4], [2**62], [1]) if form == "short window" else joined
    shapes = {x: [1, "T" if form == "same axis name" else 4], past: [1, "T"]}
    stream = legato.compile(net.model([net.ReduceMean(joined), present], shapes), state={past: present}).stream()
    assert [next(iter(stream.run([net.feeds[x]]).values())).item() for _ in range(2)] == [1, 1]


def test_a_batch_axis_that_passes_through_a_scan_does_not_start_empty():
    net = Net()
    x, h = net.feed(np.ones((50, 2, 4), np.float32)), net.feed(np.zeros((2, 4), np.float32))
    body = net.subgraph([(1, None), (1, None)], lambda total, row: [net.Add(total, row), total])
    last, steps = net.Scan(h, x, body=body, num_scan_inputs=1, outputs=2)
    model = net.model([net.ReduceMax(steps), last], shapes={x: [None, None, 4], h: [None, 4]})
    stream = legato.compile(model, state={h: last}).stream()
    assert [next(iter(stream.run([np.ones((50, 1, 4), np.float32)]).values())).item() for _ in range(2)] == [49, 99]


@pytest.mark.parametrize("batch", ["batch", None])
def test_each_of_several_layers_caches_takes_the_inputs_batch(batch):
    net = Net()
    x = y = net.input(3, 1)
    pairs = {net.feed(np.zeros((3, 0), np.float32), f"past{i}"): f"present{i}" for i in range(3)}
    for past, present in reversed(pairs.items()):
        y = net.Add(net.ReduceSum(net.Concat(past, y, axis=1, outputs=[present]), [1]), net.ReduceSum(past, [1]))
    model = net.model([y, *pairs.values()], shapes={name: [batch, None] for name in net.feeds})
    stream = legato.compile(model, state=pairs).stream()
    np.testing.assert_array_equal(stream.run([net.feeds[x]])[y], net.feeds[x])


def test_a_reset_frees_an_axis_that_broadcasting_would_keep():
    net = Net()
    x, h = net.input(3, 2), net.input(3, 2)
    total = net.Add(h, x)
    stream = legato.compile(net.model([net.Neg(total), total], open_axes=True), state={h: total}).stream()
    for batch in (3, 1):
        stream.run([np.ones((batch, 2), np.float32)])
    stream.reset()
    assert next(iter(stream.run([np.ones((1, 2), np.float32)]).values())).tolist() == [[-1, -1]]


def test_auto_trusts_a_recurrent_layer_over_numbers_in_names():
    net = Net()
    x, h, c = (net.feed(net.random(1, 1, 5), f"input_{i}") for i in (1, 2, 3))
    weights = net.random(1, 20, 5)
    net.LSTM(x, weights, weights, None, None, h, c, hidden_size=5, outputs=["output_1", "output_3", "output_2"])
    assert legato.load(net.model(["output_1", "output_2", "output_3"])).find_state() == {h: "output_3", c: "output_2"}


def test_auto_does_not_take_lengths_for_a_state():
    net = Net()
    x, lengths = net.input(1, 9), net.feed(np.int64([9]), "input_lengths")
    outputs = [net.Div(x, net.Cast(lengths, to=1)), net.Div(lengths, [2], outputs=["output_lengths"])]
    assert legato.load(net.model(outputs)).find_state() == {}


def test_auto_does_not_take_a_masked_input_for_a_state():
    net = Net()
    features, spectrum = net.input(4), net.feed(net.random(9), "spectrum")
    y = net.Mul(spectrum, net.Sigmoid(net.MatMul(features, net.random(4, 9))), outputs=["clean"])
    with pytest.raises(legato.Error, match="in doubt are 'spectrum' <- 'clean'"):
        legato.load(net.model(y)).find_state()


def test_auto_tells_hidden_from_cell_state_by_data_flow():
    assert legato.load(recurrent_model()).find_state() == {"x1": "LSTM0_1", "x2": "LSTM0_2"}


def test_auto_finds_no_state_in_a_plain_model():
    net = Net()
    assert legato.load(net.model(net.Relu(net.input(3)))).find_state() == {}


def test_auto_lists_the_pairs_that_it_cannot_tell_apart():
    net = Net()
    x, a, b = net.input(2), net.feed(net.random(3), "a"), net.feed(net.random(3), "b")
    net.Add(a, b, outputs=["p"]), net.Sub(a, b, outputs=["q"])
    with pytest.raises(legato.Error, match="'a' <- 'p', 'a' <- 'q', 'b' <- 'p', 'b' <- 'q'"):
        legato.compile(net.model([net.Neg(x), "p", "q"]), state="auto")


def test_threads_share_a_program():
    program = legato.compile(recurrent_model(), state="auto")

    def history(batch):
        stream = program.stream()
        return [stream.run([np.full((1 + step % 40, batch, 3), 0.1, np.float32)]) for step in range(200)]

    results = {}
    threads = [threading.Thread(target=lambda n=n: results.update({n: history(n)})) for n in (1, 2, 3, 4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_equal(results, {n: history(n) for n in (1, 2, 3, 4)})


def test_other_threads_run_during_a_call_but_cannot_enter_its_stream():
    net = Net()
    y = net.input(300, 300)
    stream = legato.compile(net.model(net.MatMul(y, y)), "reference").stream()
    refusals, done = [], threading.Event()

    def intrude():
        while not refusals and not done.is_set():
            try:
                stream.reset()
            except legato.Error as error:
                refusals.append(str(error))

    thread = threading.Thread(target=intrude)
    thread.start()
    for _ in range(200):
        if not refusals:
            stream.run(net.feeds)
    done.set()
    thread.join()
    assert refusals == ["the stream is already in use by another call"]


def test_pickled_streams_carry_on_and_share_one_program():
    net = Net()
    total = net.feed(net.random(1, 8), "total")
    later = net.Tanh(net.MatMul(net.Add(total, net.input(1, 8)), net.random(8, 8)))
    program = legato.compile(net.model([later, net.Neg(later)]), state={total: later})
    streams, x = [program.stream() for _ in range(2)], net.random(2, 1, 8)
    program.run_streams(streams, [x])
    copies = pickle.loads(pickle.dumps(streams))
    np.testing.assert_equal(copies[0].program.run_streams(copies, [x]), program.run_streams(streams, [x]))


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDlpack])
def test_inputs_go_in_without_a_copy(wrap):
    net = Net()
    program = legato.compile(net.model(net.ReduceSum(net.input(1, 1)), open_axes=True))
    x = np.ones((1000, 1000), np.float32)
    tracemalloc.start()
    (total,) = program.run([wrap(x)]).values()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == x.size
    assert peak < x.nbytes / 10
