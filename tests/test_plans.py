"""What `Program.plan` shows."""

import itertools

import legato
import pytest
from harness import Net


def test_views_fused_values_and_totals():
    net = Net()
    turned = net.Transpose(net.Tanh(net.Neg(net.MatMul(net.input(4, 64), net.random(64, 32)))))
    plan = legato.compile(net.model(net.Softmax(turned))).plan(net.feeds)
    values = {value.operation: value for value in plan.values}
    assert not values["neg"].buffers
    assert [plan.values[owner].operation for owner in values["transpose"].view_of] == ["tanh"]
    assert (values["transpose"].shape, values["transpose"].dtype) == ([32, 4], "float32")
    assert [step.kernel for step in plan.steps][:2] == ["product", "pointwise"]
    assert 64 * 32 * 4 <= plan.weight_bytes < 64 * 34 * 4
    assert plan.state_bytes == 0


@pytest.mark.parametrize("algorithms", ["plain", "eager"])
def test_no_two_buffers_share_bytes_while_both_are_alive(algorithms):
    net = Net()
    x = net.input(1, 8, 40, 12)
    for _ in range(4):
        wide = net.Relu(net.Conv(x, net.random(32, 8, 3, 3), pads=[1] * 4))
        x = net.Add(net.Conv(wide, net.random(8, 32, 1, 1)), x)
    plan = legato.compile(net.model(x), device_options={"algorithms": algorithms}).plan(net.feeds)
    scratch = [buffer for buffer in plan.buffers if buffer.region in ("scratch", "band")]
    assert any(buffer.region == "band" for buffer in scratch) == (algorithms == "eager")
    assert max(buffer.offset + buffer.bytes for buffer in scratch) <= plan.scratch_bytes
    for a, b in itertools.combinations(scratch, 2):
        meet = a.first_step <= b.last_step and b.first_step <= a.last_step
        assert not (meet and a.offset < b.offset + b.bytes and b.offset < a.offset + a.bytes)


def test_what_has_no_plan_says_why():
    net = Net()
    x = net.input(5)
    negated = net.model(net.Neg(x))
    with pytest.raises(legato.Error, match="tensor data decides"):
        legato.compile(net.model(net.NonZero(x))).plan(net.feeds)
    with pytest.raises(legato.Error, match="'reference' has no plan"):
        legato.compile(negated, "reference").plan(net.feeds)
