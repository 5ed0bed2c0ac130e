"""Reading IR files: real ones, names and types, other spellings, and damage."""

import re
from pathlib import Path

import legato
import numpy as np
import pytest
from ir_files import Ir, assert_same, element, openvino, openvino_request, real_file, reals


def pixels(port):
    return np.random.default_rng(1).integers(0, 256, port.shape).astype(port.dtype)


def small():
    """y = max(x * scale + shift, 0)"""
    ir = Ir()
    x = ir.input("x", 2, 3)
    scaled = ir.layer("Multiply", x, ir.const(np.float32([1, -2, 3]), "scale"), name="scaled", auto_broadcast="numpy")
    shifted = ir.layer("Add", scaled, ir.const(np.float32(0.5), "shift"), name="shifted")
    ir.result(ir.layer("ReLU", shifted, name="y"))
    return ir


X = reals(2, 3)
Y = np.maximum(X * np.float32([1, -2, 3]) + np.float32(0.5), 0)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("samplenet_v10", 1e-5),
        ("landmarks_v10", 1e-5),
        ("face_detection_v10_fp16", 1e-4),
        # OpenVINO rounds these weights to float16. That tips a few activations to the next level, and it spreads.
        ("landmarks_v10_int8", 3e-2),
        ("loop_v10", 0),
    ],
)
def test_real_file_agrees_with_openvino(name, tolerance):
    program = legato.compile(real_file(name))
    feeds = {port.name: pixels(port) for port in program.inputs}
    actual = program.run(feeds)
    if name.endswith("int8") and "vnni" not in Path("/proc/cpuinfo").read_text():  # OpenVINO's sums then saturate.
        expected = legato.compile(real_file(name), "reference").run(feeds)
    else:
        expected = openvino_request(real_file(name)).infer(feeds)
    assert_same(actual, [expected[name] for name in actual], tolerance)


@pytest.mark.parametrize("offset", [-5, 5])
def test_real_branch_agrees_with_openvino(offset):
    program = legato.compile(real_file("if_v10"))
    feeds = {port.name: reals(2, 4) for port in program.inputs}
    feeds[program.inputs[0].name] += offset
    feeds[program.inputs[1].name] -= 1
    expected = openvino_request(real_file("if_v10")).infer(feeds)
    actual = program.run(feeds)
    assert_same(actual, [expected[name] for name in actual])


def test_real_state_sums_its_inputs():
    stream = legato.compile(real_file("summator_v10")).stream()
    request = openvino_request(real_file("summator_v10"))
    for x in reals(4, 1, 1):
        assert_same(stream.run([x]), request.infer([x]))
    assert list(stream.state) == ["state"]


def test_loads_from_files_text_and_bytes(tmp_path):
    ir = small()
    (tmp_path / "model.xml").write_text(ir.xml())
    (tmp_path / "model.bin").write_bytes(ir.weights)
    (tmp_path / "other.xml").write_text(ir.xml())
    for model in (
        legato.load(tmp_path / "model.xml"),
        legato.load(tmp_path / "other.xml", tmp_path / "model.bin"),
        legato.load(ir.xml(), bytes(ir.weights)),
        legato.load(ir.xml().encode(), ir.weights),
    ):
        assert_same(legato.compile(model).run([X]), [Y])


def test_a_model_without_weights_needs_no_bin_file(tmp_path):
    ir = Ir()
    ir.result(ir.layer("Abs", ir.input("x", 2, 3)))
    (tmp_path / "model.xml").write_text(ir.xml())
    assert_same(legato.compile(tmp_path / "model.xml").run([X]), [np.abs(X)])


def shouted(xml):
    names = r'(?<= name=")[^"]*'
    kept = iter(re.findall(names, xml))
    return re.sub(names.replace("name", "NAME"), lambda _: next(kept), xml.upper())


def spaced(xml):
    xml = re.sub(r' (?!name=)([\w-]+)="([^"]+)"', lambda m: f"\n\t{m[1]} = ' {m[2].replace(',', ' , ')} '", xml)
    return "\n  " + xml.replace("<dim>", "<dim>\n ").replace("</dim>", " </dim>")


SPELLINGS = {
    "byte-order mark": lambda xml: xml.encode("utf-8-sig"),
    "UTF-16": lambda xml: xml.encode("utf-16"),
    "UTF-16, high byte first": lambda xml: ("\ufeff" + xml).encode("utf-16-be"),
    "CRLF": lambda xml: ('<?xml version="1.0"?><!-- A comment -->' + xml).replace("><", ">\r\n<").encode(),
    "upper case": lambda xml: shouted(xml).encode(),
    "lower case": lambda xml: xml.lower().encode(),
    "spacing": lambda xml: spaced(xml).encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelling_does_not_count(spelling):
    ir = small()
    model = legato.load(SPELLINGS[spelling](ir.xml()), ir.weights)
    assert model.operators == ir.load().operators
    assert_same([legato.compile(model).run({"x": X})["y"]], [Y])


def test_the_order_of_layers_and_edges_does_not_count():
    ir = small()
    ir.layers[:], ir.edges[:] = ir.layers[::-1], ir.edges[::-1]
    assert_same(ir.run(x=X), [Y])


def test_operands_go_by_position_not_by_port_id():
    ir = Ir()
    ir.result(ir.layer("Subtract", ir.input("a", 3), ir.input("b", 3)))
    ports = ir.layers[2].find("input")
    ports[:] = ports[::-1]
    a, b = reals(2, 3)
    assert_same(ir.run(a=a, b=b), [b - a])


def test_a_long_chain_needs_no_deep_stack():
    ir = Ir()
    x = ir.input("x", 2, 3)
    for _ in range(30_000):
        x = ir.layer("Identity", x, opset=16, out=())
    ir.result(x)
    ir.layers[:] = ir.layers[::-1]
    assert_same(ir.run(x=X), [X])


def test_layers_that_no_output_needs_are_left_out():
    ir = small()
    ir.layer("Unheard", ir.layer("Const", out=(9,), element_type="q78", shape=9, offset=999, size=18))
    ir.input("unused", 1)
    model = ir.load()
    assert "Unheard" not in model.operators
    assert [port.name for port in model.inputs] == ["x", "unused"]


def test_names():
    ir = Ir()
    x = ir.input("layer", 2, 3, names=r"a\,b,second")
    y = ir.layer("Abs", x, name="abs", names="1,abs,size")
    z = ir.layer("Negative", y, names="minus")
    ir.result(y)
    ir.result(y, name="again")
    ir.result(z).set("output_names", "chosen,other")
    ir.result(x)
    outputs = ir.run(**{"a,b": X})
    assert list(outputs) == ["abs", "again", "chosen", "a,b"]
    assert_same(outputs, [abs(X), abs(X), -abs(X), X])
    inner = ir.load().with_outputs(["size", "minus", "other", "second", "layer"])
    assert_same(legato.compile(inner).run([X]), [abs(X), -abs(X), -abs(X), X, X])


def test_layers_may_share_a_name():
    ir = Ir()
    x = ir.layer("Add", ir.input("x", 2, 3), ir.const(np.float32(1), "same"), name="same")
    ir.result(ir.layer("Multiply", x, ir.const(np.float32(2), "same"), name="same"))
    assert_same([ir.run(x=X)["same"]], [(X + 1) * 2])
    assert len(ir.load().weights) == 2


def test_weights_are_known_by_their_layers():
    model = small().load()
    assert list(model.weights) == ["scale", "shift"]
    edited = model.with_weights({"scale": np.float32([0, 0, 0])})
    assert_same(legato.compile(edited).run([X]), [np.full((2, 3), 0.5, np.float32)])


def test_a_snapshot_fits_only_the_same_text_and_weights():
    def program(step):
        ir = Ir()
        total = ir.layer("ReadValue", out=(1,), opset=6, variable_id="total")
        ir.layer("Assign", ir.layer("Add", total, ir.const(np.float32(step))), opset=6, variable_id="total")
        return legato.compile(ir.load())

    stream = program(1).stream()
    assert stream.run({}) == {}
    assert program(1).stream(stream.snapshot()).state["total"] == [1]
    with pytest.raises(legato.Error, match="another"):
        program(2).stream(stream.snapshot())


@pytest.mark.parametrize(
    ("text", "shape"),
    [("?,3", (None, 3)), ("-1, 3", (None, 3)), ("1..10,3..3", (None, 3)), ("2..,..10", (None, None)), ("...", None)],
)
def test_open_shapes(text, shape):
    ir = small()
    ir.layers[0].find("data").set("shape", text)
    model = ir.load()
    assert model.inputs[0].shape == shape
    assert_same(legato.compile(model, shapes={} if shape else {"x": (2, 3)}).run([X]), [Y])


@pytest.mark.parametrize("kind", ["u1", "u4", "i4", "boolean", "bf16", "f16", "i16", "u64", "f64"])
def test_stored_types_agree_with_openvino(kind):
    ir = Ir()
    bits = {"u1": 1, "u4": 4, "i4": 4, "boolean": 8}.get(kind) or int(kind[-2:])
    ir.store(np.uint8([0]))  # So that what follows is not aligned.
    stored = np.random.default_rng(0).integers(0, 2 if kind == "boolean" else 256, -(-11 * bits // 8), np.uint8)
    if bits > 8:
        stored &= 0x3F  # Finite, and within float32's range.
    weights = ir.layer("Const", out=(11,), precision=kind, element_type=kind, shape=11, **ir.store(stored))
    ir.result(ir.layer("Add", ir.input("x", 11), ir.layer("Convert", weights, destination_type="f32")))
    x = np.zeros(11, np.float32)
    assert_same(ir.run(x=x), openvino_request(ir.xml(), ir.weights).infer([x]), 1e-7)


@pytest.mark.parametrize("version", [10, 11])
@pytest.mark.parametrize("precision", ["FP16", "U8", "I32", "I64", "BOOL"])
def test_inputs_and_outputs_have_the_types_that_openvino_gives_them(version, precision):
    ir = Ir(version)
    x = ir.input("x", 2, precision=precision)
    ir.result(ir.layer("Concat", x, x, axis=0, precision=precision))
    request = openvino_request(ir.xml())
    x = np.array([0, 1], request.get_input_tensor().data.dtype)
    assert ir.load().inputs[0].dtype == x.dtype.name
    assert_same(ir.run(x=x), request.infer([x]))


def test_half_precision_graphs_compute_in_float32():
    ir = Ir()
    big = ir.const(np.float16(2048))
    x = ir.layer("Add", ir.input("x", 2, precision="FP16"), big, precision="FP16")
    x = ir.layer("Convert", x, destination_type="f16", precision="FP16")
    ir.result(ir.layer("Subtract", x, big, precision="FP16"))
    assert_same(ir.run(x=np.float16([0.25, 0.5])), [np.float16([0.25, 0.5])])


def test_compressed_weights_stay_compressed(tmp_path):
    x = openvino.opset13.parameter([2, 3], np.float32)
    y = openvino.opset13.matmul(x, reals(3, 4), False, False)
    openvino.save_model(openvino.Model([y], [x]), tmp_path / "model.xml")
    model = legato.load(tmp_path / "model.xml")
    assert [weights.dtype for weights in model.weights.values()] == [np.float16]
    assert_same(legato.compile(model).run([X]), openvino_request(tmp_path / "model.xml").infer([X]))


@pytest.mark.parametrize("version", [5, 10])
@pytest.mark.parametrize("as_images", [False, True])
def test_means_are_subtracted(version, as_images):
    ir = Ir(version)
    y = ir.layer("Abs", ir.input("image", 1, 3, 2, 4))
    if version == 10:
        ir.result(y)
    means = reals(3, 2, 4) if as_images else reals(3, 1, 1)
    steps = element(ir.root, "pre-process", reference__layer__name="image", mean__precision="FP32")
    for i in (2, 0, 1):
        where = ir.store(means[i]) if as_images else {"value": means[i]}
        element(element(steps, "channel", id=i), "mean", **where)
    image = reals(1, 3, 2, 4)
    assert_same(ir.run(image=image), [abs(image - means)])


def test_everything_unknown_is_named_at_once():
    ir = Ir()
    x = ir.layer("Wobble", ir.input("x", 2, precision="Q78"))
    x = ir.layer("Wobble", x, ir.layer("Const", out=(2,), element_type="nf4", shape=2, offset=0, size=1))
    ir.result(ir.layer("Abs", ir.layer("Twist", x, out=(7, 1))))
    ir.layers[-2].set("version", "private")
    model = ir.load()
    assert [(node.type, node.outputs[0].shape) for node in model.nodes[1:3]] == [("Wobble", (2,)), ("Twist", (7, 1))]
    with pytest.raises(legato.Error, match=r"Abs of private, Twist, Wobble \(2 nodes\).*precisions: Q78, nf4"):
        legato.compile(model)


DAMAGE = [
    ('version="11"', 'version="9"', "IR version 9 is not supported"),
    (' version="11"', "", "<net> has no attribute 'version'"),
    ("</layers>", "\n\n</layer>", "malformed XML in line 3"),
    ("</net>", "", "malformed XML"),
    ("net", "html", "no OpenVINO IR"),
    ('<layer id="4"', '<layer id="2"', r"'shifted' \(Add\): its id 2 is also that of layer 'scaled'"),
    ('<layer id="4"', '<layer id="four"', "'shifted'.*'four', which is not an integer"),
    ('<port id="1">', '<port id="0">', "'scaled'.*two input ports have the id 0"),
    ('from-layer="0" from-port="0"', 'from-layer="5" from-port="1"', "'scaled' depends on its own output.*cycle"),
    ('from-layer="0"', 'from-layer="77"', "edge from layer 77 to layer 'scaled': no layer has the id 77"),
    ('from-layer="0" from-port="0"', 'from-layer="0" from-port="8"', "layer 'x' has no output port 8"),
    ('to-layer="2" to-port="1"', 'to-layer="2" to-port="0"', "'scaled': another edge leads to port 0"),
    ('<edge from-layer="0"', '<note from-layer="0"', "'scaled'.*no edge leads to its input port 0"),
    ('offset="12"', 'offset="13"', "'shift'.*4 bytes at offset 13 lie past the end of the .bin file, which has 16"),
    ('offset="12"', f'offset="{2**63 - 1}"', "'shift'.*past the end"),
    ('offset="12"', 'offset="-4"', "'shift'.*negative"),
    ('size="12"', f'size="{2**62}"', "'scale'.*past the end"),
    ('shape="3"', 'shape="4"', r"'scale'.*12 bytes are too few for the shape \[4\]"),
    ('shape="3"', f'shape="{2**40},{2**40}"', "'scale'.*too few"),
    ('shape="3"', 'shape="?"', "'scale'.*must be fixed"),
    ('shape="2,3"', 'shape="2,-3"', "'x'.*the size -3"),
    ('shape="2,3"', 'shape="2,4"', "'scaled'"),
    ('auto_broadcast="numpy"', 'auto_broadcast="numpy" colour="red"', "'scaled'.*'colour' is not supported"),
    ('type="Result"', 'type="Abs"', "no outputs and no states"),
    (' type="Add"', "", "'shifted'.*no type"),
    ("</net>", '<pre-process reference-layer-name="y"/></net>', "layer 'y', which is no input"),
]


@pytest.mark.parametrize(("old", "new", "message"), DAMAGE)
def test_damage_is_explained(old, new, message):
    ir = small()
    assert old in ir.xml()
    with pytest.raises(legato.Error, match=message):
        legato.compile(legato.load(ir.xml().replace(old, new), ir.weights))


def test_missing_and_short_weights_are_explained(tmp_path):
    ir = small()
    (tmp_path / "model.xml").write_text(ir.xml())
    with pytest.raises(legato.Error, match=r"layer 'scale'.*model\.bin: cannot read"):
        legato.load(tmp_path / "model.xml")
    with pytest.raises(legato.Error, match=r"layer 'scale'.*not given"):
        legato.load(ir.xml())
    with pytest.raises(legato.Error, match=r"layer 'shift'.*which has 14"):
        legato.load(ir.xml(), ir.weights[:14])


def test_overlapping_constants_cannot_multiply_the_weights():
    ir = Ir()
    ir.store(np.zeros(1000, np.uint8))
    for offset in range(100):
        ir.result(ir.layer("Const", out=(900,), precision="U8", element_type="u8", shape=900, offset=offset, size=900))
    with pytest.raises(legato.Error, match=r"Const.*overlap"):
        ir.load()


def nested(depth):
    outermost = ir = Ir()
    for _ in range(depth):
        ir.result(ir.layer("TensorIterator", ir.input("x", 1)))
        ir.layers[:] = ir.layers[::2] + ir.layers[1:2]
        ports = element(ir.layers[-1], "port_map")
        element(ports, "input", external_port_id=0, internal_layer_id=0, axis=0)
        element(ports, "output", external_port_id=1, internal_layer_id=2)
        ir = ir.body()
    ir.result(ir.layer("Negative", ir.input("x", 1)))
    return outermost


def test_bodies_nest_32_deep():
    assert_same(nested(32).run(x=np.float32([3])), [np.float32([-3])])
    with pytest.raises(legato.Error, match=r"TensorIterator.*nested more than 32 deep"):
        nested(33).load()


def test_deeply_nested_elements_are_harmless():
    ir = small()
    xml = ir.xml().replace("</net>", "<a>" * 200_000 + "</a>" * 200_000 + "</net>")
    assert_same(legato.compile(legato.load(xml, ir.weights)).run([X]), [Y])


@pytest.mark.parametrize(
    ("version", "kind", "data"),
    [(11, "Memory", {"variable_id": "v"}), (7, "Assign", {"id": "v"}), (7, "Eltwise", {"coeff": "2"})],
)
def test_a_layer_that_lacks_what_its_kind_needs(version, kind, data):
    ir = Ir(version)
    y = ir.layer(kind, ir.input("x", 2, 3), name="odd", **data)
    if version >= 10:
        ir.result(y)
    with pytest.raises(legato.Error, match=f"odd|{kind}"):
        ir.run(x=X)
