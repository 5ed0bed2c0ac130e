"""Work that takes long can be stopped, and work without end is refused."""

import signal
from contextlib import contextmanager

import legato
import numpy as np
import pytest
from harness import Net, assert_same
from onnx import TensorProto


@contextmanager
def ctrl_c_soon():
    """The calls below take minutes unless they are stopped."""
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def loop(net, count, x, work, goes_on=lambda going: going):
    kinds = [(TensorProto.INT64, []), (TensorProto.BOOL, []), (TensorProto.FLOAT, None)]
    body = net.subgraph(kinds, lambda _, going, carried: [goes_on(going), work(carried)])
    return net.Loop(count, np.array(True), x, body=body)


def test_ctrl_c_ends_a_loop_and_the_state_stays():
    net = Net()
    total, count = net.feed(net.random(300, 300), "total"), net.feed(np.int64(1), "count")
    later = loop(net, count, total, lambda x: net.Tanh(net.MatMul(x, net.random(300, 300))))
    stream = legato.compile(net.model([later, net.ReduceSum(later)]), state={total: later}).stream()
    stream.state[total] = net.feeds[total]
    with ctrl_c_soon():
        stream.run([np.int64(10**7)])
    np.testing.assert_array_equal(stream.state[total], net.feeds[total])
    stream.run([np.int64(1)])


@pytest.mark.parametrize(("device", "threads", "size"), [("cpu", 1, 2000), ("cpu", 3, 2000), ("reference", 1, 200)])
def test_ctrl_c_ends_a_deep_model(device, threads, size):
    net = Net()
    y = x = net.input(1, 1)
    for _ in range(2000):
        y = net.Tanh(net.MatMul(y, x))
    program = legato.compile(net.model(y, open_axes=True), device, threads=threads)
    with ctrl_c_soon():
        program.run([np.ones((size, size), np.float32)])
    assert_same(program.run([np.zeros((2, 2), np.float32)]), {y: np.zeros((2, 2), np.float32)})


def test_ctrl_c_undoes_all_chunks_of_a_call():
    net = Net()
    total = net.feed(net.random(500, 500), "total")
    later = net.Tanh(net.MatMul(net.Add(total, net.input(1)), net.random(500, 500)))
    stream = legato.compile(net.model([later, net.ReduceSum(later)]), state={total: later}).stream()
    with ctrl_c_soon():
        stream.run_chunks([np.ones((10**6, 1), np.float32)])
    assert not stream.state[total].any()


def test_a_loop_past_the_limit_is_refused_before_it_starts():
    net = Net()
    y = loop(net, net.feed(np.int64(2**24 + 1)), net.input(3), net.Sin, goes_on=lambda _: net.name_of(np.array(True)))
    with pytest.raises(legato.Error, match=r"\(Loop\).*16777216 times at most, not 16777217"):
        legato.compile(net.model(y)).run(net.feeds)
