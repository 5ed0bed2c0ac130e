"""Inputs and outputs as the caller holds them: other types and layouts, views, and smaller batches."""

import legato
import numpy as np
import pytest
from harness import BACKENDS, Net, assert_close, compile_for
from legato import Format

LAYOUTS = {2: ["NC", "CN"], 3: ["NCW", "NWC"], 4: ["NCHW", "NHWC", "CHWN"], 5: ["NCDHW", "NDHWC"]}
EVERY_BACKEND = [("reference", ""), *BACKENDS]


def arranged(array, layout):
    return array.transpose([LAYOUTS[array.ndim][0].index(letter) for letter in layout])


def layer(net, rank, batch=3):
    x = net.input(batch, 3, *(7, 5, 6)[: rank - 2])
    weights = net.random(5, 3, *[2] * (rank - 2))
    return net.Tanh(net.Conv(x, weights) if rank > 2 else net.MatMul(x, weights.T), outputs=["y"])


@pytest.mark.parametrize("result", [np.float32, np.float16])
@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize(
    "dtype", [np.uint8, np.int8, np.int16, np.uint16, np.int32, np.float16, np.float32, np.float64]
)
@pytest.mark.parametrize(("rank", "layout"), [(rank, layout) for rank in LAYOUTS for layout in LAYOUTS[rank]])
def test_types_layouts_views_and_batches(rank, layout, dtype, normalised, result):
    net = Net()
    model = net.model(layer(net, rank))
    given = net.random(*net.feeds["x0"].shape, dtype=dtype, low=-3, high=3)
    mean, scale = np.float32([1, -2, 0.5]), np.float32([4, 2, 8])
    along_channels = (3,) + (1,) * (rank - 2)
    plain = given.astype(np.float32)
    plain = (plain - mean.reshape(along_channels)) / scale.reshape(along_channels) if normalised else plain
    expected = legato.compile(model, "reference").run([plain])["y"].astype(result)

    numbers = {"mean": mean, "scale": scale} if normalised else {}
    formats = {"x0": Format(dtype, layout, **numbers), "y": Format(result, LAYOUTS[rank][-1])}
    held = arranged(given, layout)
    larger = np.pad(held, 2)
    for backend in EVERY_BACKEND:
        program = compile_for(backend, model, formats=formats)
        assert (program.inputs[0].dtype, program.inputs[0].shape) == (held.dtype.name, held.shape)
        for x in (held, larger[(slice(2, -2),) * rank]):
            assert_close(program.run([x]), {"y": arranged(expected, LAYOUTS[rank][-1])}, 64, f"on {backend}")
        if layout[0] == "N":
            assert_close(program.run([held[:2]]), {"y": arranged(expected[:2], LAYOUTS[rank][-1])}, 64, f"on {backend}")


@pytest.mark.parametrize("backend", BACKENDS, ids="".join)
def test_every_half_converts_exactly(backend):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    net = Net()
    program = compile_for(
        backend,
        net.model(net.Identity(net.feed(halves.astype(np.float32)), outputs=["y"])),
        formats={"x0": Format(np.float16)},
    )
    np.testing.assert_array_equal(program.run([halves])["y"], halves.astype(np.float32))
    finite = np.sort(halves[np.isfinite(halves)].astype(np.float32))
    ties = np.concatenate([(finite[1:] + finite[:-1]) / 2, np.float32([65520, 1e9, -np.inf, np.nan])])
    program = compile_for(backend, net.model("y", open_axes=True), formats={"y": Format(np.float16)})
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(program.run([ties])["y"], ties.astype(np.float16))


def test_a_model_with_a_layout_of_its_own():
    net = Net()
    model = net.model(net.Neg(net.input(1, 4, 5, 2), outputs=["y"]))
    program = legato.compile(model, formats={"x0": Format(layout="NCHW", model_layout="NHWC", mean=[1, 2], scale=2)})
    x = net.random(1, 2, 4, 5)
    assert_close(program.run([x]), {"y": (np.float32([1, 2]) - x.transpose(0, 2, 3, 1)) / 2})


@pytest.mark.parametrize(
    ("name", "held", "message"),
    [
        ("x0", Format(layout="NHW"), "the layout 'NHW' is not an order of the model's, 'NCHW'"),
        ("x0", Format(layout="NHHC"), "is not an order"),
        ("x0", Format(layout="NHWC", model_layout="NC"), "it has 4 axes"),
        ("x0", Format(mean=[1, 2]), "its mean has 2 numbers"),
        ("x0", Format(scale=0), "its scale is zero"),
        ("y", Format(mean=1), "only inputs have a mean"),
        ("z", Format("uint8"), "there is no port 'z'"),
        ("x0", Format("complex64"), "there is no element type 'complex64'"),
    ],
)
def test_a_wrong_format(name, held, message):
    net = Net()
    with pytest.raises(legato.Error, match=message):
        legato.compile(net.model(layer(net, 4)), formats={name: held})


@pytest.mark.parametrize("is_open", [False, True])
def test_a_smaller_batch_runs_and_a_larger_one_is_refused(is_open):
    net = Net()
    features = net.Reshape(layer(net, 4, batch=8), [0 if is_open else 8, -1 if is_open else 120])
    model = net.model(
        net.Add(net.MatMul(features, net.random(120, 4)), net.input(8, 1), outputs=["z"]), open_axes=is_open
    )
    program = legato.compile(model, shapes={name: value.shape for name, value in net.feeds.items()})
    whole = program.run(net.feeds)["z"]
    for count in (1, 5, 8):
        assert_close(program.run({name: value[:count] for name, value in net.feeds.items()}), {"z": whole[:count]}, 120)
    with pytest.raises(legato.Error, match=r"must be float32\[8, 3, 7, 5\], not float32\[16, 3, 7, 5\]"):
        program.run({name: np.concatenate([value, value]) for name, value in net.feeds.items()})
    with pytest.raises(legato.Error, match="'x1'"):
        program.run({"x0": net.feeds["x0"][:2], "x1": net.feeds["x1"]})


@pytest.mark.parametrize(
    "build",
    [
        lambda net, x: net.Softmax(x, axis=0),
        lambda net, x: net.ReduceSum(x),
        lambda net, x: net.CumSum(x, 0),
        lambda net, x: net.Reshape(x, [2, 12]),
        lambda net, x: net.Add(x, net.random(4, 6)),
    ],
)
def test_a_first_axis_that_is_no_batch_cannot_shrink(build):
    net = Net()
    program = legato.compile(net.model(build(net, net.input(4, 6))))
    with pytest.raises(legato.Error, match=r"must be float32\[4, 6\], not float32\[2, 6\]"):
        program.run([net.feeds["x0"][:2]])


def test_a_smaller_batch_takes_its_own_path():
    net = Net()
    x = net.input(4, 1, 3)
    model, one = net.model(net.Softmax(net.Squeeze(x), axis=0), {x: ["batch", 1, 3]}), {x: net.feeds[x][:1]}
    assert_close(legato.compile(model, shapes={x: (4, 1, 3)}).run(one), legato.compile(model).run(one), 3)


def test_a_smaller_batch_passes_a_flattening_reshape():
    net = Net()
    x = net.input(4, 2, 3)
    y = net.MatMul(net.Reshape(x, [4, -1]), net.random(6, 5))
    program = legato.compile(net.model(y))
    assert_close(program.run([net.feeds[x][:2]]), {y: program.run(net.feeds)[y][:2]}, 6)
