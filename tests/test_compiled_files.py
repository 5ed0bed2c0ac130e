"""Saving and loading. The layer, stream, time-axis and control-flow tests also send their models through a file."""

import os
import resource
import stat
import struct
import subprocess
import sys
from pathlib import Path

import legato
import numpy as np
import onnx
import pytest
import xxhash
from harness import Net, assert_close, assert_same, reloaded

STORED = Path(__file__).with_name("stored")
BUILD = Path(__file__).parents[1] / "build"
WAVE = (np.arange(576, dtype=np.float32) % 37 / 18 - 1).reshape(1, 16, 6, 6)
TARGETS = ["zen5", "avx512", "avx2", "sse2", "neon"]
EAGER = {"algorithms": "eager"}


def layers():
    """Something for every kernel, and a state that is a ring."""
    net = Net()
    x = net.Relu(net.Conv(net.input(1, 8, 9, 10), net.random(8, 8, 3, 3), net.random(8), pads=[1] * 4))
    x = net.MaxPool(net.Conv(x, net.random(8, 1, 3, 3), group=8, pads=[1] * 4), kernel_shape=[2, 2])
    x = net.LayerNormalization(net.MatMul(net.Reshape(x, [8, 1, 72]), net.random(72, 20)), net.random(20))
    x = net.Softmax(net.GRU(x, net.random(1, 60, 20), net.random(1, 60, 20), hidden_size=20))
    x = net.Gather(net.Reshape(x, [8, 20]), net.feed(np.int64([3, 0, 7, 1] * 9), "rows"))
    spectrum = net.DFT(net.Slice(net.Reshape(x, [1, 720, 1]), [0], [64], [1]), onesided=1)
    past = net.feed(np.zeros((1, 64, 9), np.float32), "past")
    both = net.Concat(past, net.Slice(net.Reshape(spectrum, [1, 66, 1]), [0], [64], [1]), axis=2)
    y = net.Add(net.Conv(both, net.random(64, 1, 10), group=64), net.ReduceSum(x))
    later = net.Slice(both, [1], [10], [2])
    return net.model([y, later]), {"past": later}, {name: net.feeds[name] for name in ("x0", "rows")}


MODEL, STATE, FEEDS = layers()


def eager_program():
    return legato.compile(MODEL, state=STATE, threads=1, device_options=EAGER)


@pytest.fixture(scope="module")
def program():
    return eager_program()


def in_child(line, **variables):
    variables["PYTHONPATH"] = os.pathsep.join(map(str, [STORED.parent, BUILD.parent, *sys.path]))
    command = [sys.executable, "-c", f"from test_compiled_files import *; {line}"]
    return subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True, timeout=600)


def steps(program):
    stream = program.stream()
    return [stream.run(FEEDS) for _ in range(3)][-1]


def with_checksum(data):
    return data[:24] + struct.pack("<Q", xxhash.xxh3_64_intdigest(data[32:])) + data[32:]


def test_a_file_has_the_programs_ports_and_metadata(tmp_path):
    proto = onnx.load_from_string(MODEL)
    onnx.helper.set_model_props(proto, {"labels": "a\nb", "größe": ""})
    program = legato.compile(proto.SerializeToString(), state=STATE)
    program.save(tmp_path / "model.legato")
    loaded = legato.load_program(str(tmp_path / "model.legato"))
    (tmp_path / "model.legato").unlink()
    for name in ("inputs", "outputs", "states", "device"):
        assert repr(getattr(loaded, name)) == repr(getattr(program, name))
    assert loaded.metadata == {"labels": "a\nb", "größe": ""}
    assert_same(steps(loaded), steps(program))


def test_the_same_input_gives_the_same_bytes_in_any_process_and_after_any_calls(program):
    steps(program)
    other = in_child("sys.stdout.buffer.write(eager_program().to_bytes())", MALLOC_PERTURB_="90")
    assert other.stdout == program.to_bytes()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("weights", ["f32", "f16"])
def test_a_file_for_any_target_runs_on_every_other(target, weights):
    options = {"state": STATE, "weights": weights}
    files = {
        legato.compile(MODEL, **options, device_options=EAGER | {"target": own}).to_bytes(target)
        for own in legato.cpu_targets()
    }
    assert len(files) == 1, "the machine that made it has no say"
    (data,) = files
    assert (
        legato.load_program(data).device
        == f"cpu ({target if target in legato.cpu_targets() else legato.cpu_targets()[0]})"
    )
    for own in legato.cpu_targets():
        loaded = legato.load_program(data, device_options={"target": own})
        assert_same(steps(loaded), steps(legato.compile(MODEL, **options, device_options=EAGER | {"target": own})), own)
        assert loaded.to_bytes(target) == data


def test_an_unknown_target_is_refused(program):
    with pytest.raises(legato.Error, match="no target 'mips'; the targets are zen5, avx512"):
        program.to_bytes("mips")


def test_a_file_from_other_kernels_is_packed_again(program):
    data = bytearray(program.to_bytes())
    name = data.index(b"\x12\x10", struct.unpack_from("<q", data, 40)[0])
    data[name + 2] ^= 64
    loaded = legato.load_program(with_checksum(bytes(data)))
    assert_same(steps(loaded), steps(program))
    assert loaded.to_bytes() == program.to_bytes()


@pytest.mark.parametrize("algorithms", ["plain", "eager"])
def test_weights_are_in_the_file_once(algorithms):
    net = Net()
    x = net.MatMul(net.input(20, 1, 500), net.random(500, 330))
    y = net.LSTM(x, net.random(1, 1280, 330), net.random(1, 1280, 320), hidden_size=320)
    model = net.model(y, {"x0": ["time", 1, 500]})
    assert len(legato.compile(model, device_options={"algorithms": algorithms}).to_bytes()) < 1.06 * len(model)


def test_smaller_batches_and_axes_that_only_share_a_name_survive():
    net = Net()
    y = net.Add(net.MatMul(net.input(4, 6), net.random(6, 5)), net.ReduceSum(net.input(3, 3)))
    program = legato.compile(net.model(y, {"x1": ["n", "n"]}))
    for rows, shape in ((4, (3, 3)), (2, (3, 3)), (4, (2, 5)), (1, (7, 1))):
        feeds = [net.random(rows, 6), net.random(*shape)]
        assert_same(reloaded(program).run(feeds), program.run(feeds))


def decided_by_a_value():
    net = Net()
    return net.model(net.ReduceSum(net.input(2, 3), net.Cast(net.feed(np.float32([1])), to=7)))


def test_graphs_that_cannot_be_listed_come_from_the_model_in_the_file():
    loaded, x = reloaded(reloaded(legato.compile(decided_by_a_value()))), np.ones((2, 3), np.float32)
    for axis in (0, 1):
        np.testing.assert_array_equal(*loaded.run([x, np.float32([axis])]).values(), x.sum(axis, keepdims=True))


def test_a_way_that_the_model_refuses_is_refused_for_the_same_reason():
    net = Net()
    x = net.input(2, 3)
    fine, broken = (net.subgraph([], lambda size=size: [net.Reshape(x, [size])]) for size in (6, 7))
    loaded = reloaded(legato.compile(net.model(net.If(net.feed(True), then_branch=fine, else_branch=broken))))
    with pytest.raises(legato.Error, match=r"Reshape.*\[7\]"):
        loaded.run([net.feeds[x], np.array(False)])


def test_only_a_seed_makes_loaded_programs_draw_alike():
    net = Net()
    data = legato.compile(net.model([net.RandomUniform(shape=[8]), net.RandomUniform(shape=[8], seed=2.0)])).to_bytes()
    (free, seeded), (other_free, other_seeded) = (legato.load_program(data).run({}).values() for _ in range(2))
    assert (free != other_free).any()
    np.testing.assert_array_equal(seeded, other_seeded)


class TestFormat1:
    """Their plans and packed weights are of other kernels than today's."""

    @pytest.mark.parametrize("device", ["cpu", "reference"])
    def test_operators(self, device):
        model, program = (
            legato.load(STORED / "operators.onnx"),
            legato.load_program(STORED / "operators_1.legato", device),
        )
        for rows, mode in ((3, 0), (5, 1)):
            feeds = [np.sin(np.arange(rows * 40, dtype=np.float32)).reshape(rows, 40), np.array(mode)]
            assert_close(program.run(feeds), legato.compile(model, "reference").run(feeds), 256)

    def test_stream_with_its_snapshot(self):
        signal = [np.sin(np.arange(148, dtype=np.float32)).reshape(1, 4, 37)]
        fresh = legato.compile(STORED / "stream.onnx", state={"offset": "next_offset"}, time_axis={"x": 2})
        programs = legato.load_program(STORED / "stream_1.legato"), fresh
        streams = [program.stream((STORED / "stream_1.snapshot").read_bytes()) for program in programs]
        assert_close(*(stream.run(signal) for stream in streams), 256)
        assert_close(*(stream.finish() for stream in streams), 256)

    def test_stages(self):
        loaded, fresh = (
            legato.load_program(STORED / "layers_1.legato"),
            legato.compile(STORED / "layers.onnx", state=STATE),
        )
        chunks = {name: np.stack([value] * 5) for name, value in FEEDS.items()}
        assert_close(loaded.stream().run_chunks(chunks), fresh.stream().run_chunks(chunks), 4096)

    @pytest.mark.parametrize("device", ["cpu", "reference"])
    @pytest.mark.parametrize("name", ["levels", "fixed"])
    def test_integers_give_the_same_bits(self, name, device):
        program = legato.load_program(STORED / f"{name}_1.legato", device)
        stream = program.stream((STORED / "fixed_1.snapshot").read_bytes() if program.states else None)
        assert_same(stream.run([WAVE]), dict(np.load(STORED / f"{name}_1.npz")))

    def test_model(self):
        result = legato.load_program(STORED / "model_1.legato").run([np.ones((2, 3), np.float32), np.float32([0])])
        np.testing.assert_array_equal(*result.values(), [[2, 2, 2]])


class TestDamage:
    def test_any_changed_byte_or_cut_is_refused(self, program):
        data, rng = program.to_bytes(), np.random.default_rng(0)
        for place in [*range(64), *rng.integers(len(data), size=200), len(data) - 1]:
            with pytest.raises(legato.Error, match=r"damaged|newer"):
                legato.load_program(data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :])
            with pytest.raises(legato.Error, match=r"cut short|not a compiled program"):
                legato.load_program(data[:place])

    @pytest.mark.parametrize(
        ("spoil", "cause"),
        [
            (lambda data: data[:16] + b"\x63" + data[17:], "newer release, of format version 99"),
            (lambda data: data + b"\n", "should have"),
            (lambda data: b"", "empty"),
            (lambda data: MODEL, "not a compiled program"),
        ],
    )
    def test_the_message_names_the_file_and_the_cause(self, program, tmp_path, spoil, cause):
        (tmp_path / "bad.legato").write_bytes(spoil(program.to_bytes()))
        with pytest.raises(legato.Error, match=f"bad.legato: .*{cause}"):
            legato.load_program(tmp_path / "bad.legato")

    def test_what_is_no_file(self, program, tmp_path):
        os.mkfifo(tmp_path / "pipe")
        for name, cause in (("absent", "No such file"), ("", "directory"), ("pipe", "regular file")):
            with pytest.raises(legato.Error, match=cause):
                legato.load_program(tmp_path / name)
        with pytest.raises(legato.Error, match="load_program"):
            legato.compile(program.to_bytes())

    def test_a_loop_cannot_write_one_place_without_end(self):
        net = Net()
        data = legato.compile(net.model(net.Transpose(net.input(37, 53)))).to_bytes()
        loop = np.int64([53, 1, 37]).tobytes()  # Its count, and a stride for each side.
        endless = data.replace(loop, np.int64([1 << 36, 0, 0]).tobytes())
        assert endless != data
        with pytest.raises(legato.Error, match="plan is damaged"):
            legato.load_program(with_checksum(endless)).run(net.feeds)

    @pytest.mark.unsanitized
    def test_offsets_are_checked_even_under_a_right_checksum(self):
        in_child("run_damaged_files()")


def run_damaged_files():
    """In a child, with a limit on its memory. Each file gives an error or runs."""
    data = eager_program().to_bytes()
    words = np.frombuffer(data[: len(data) // 8 * 8], np.int64)
    index = words[5]
    small_numbers = 8 * np.flatnonzero((words != 0) & (np.abs(words) < 1 << 20))[3:]  # Those of the plan, mostly.
    rng, refused = np.random.default_rng(0), 0
    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
    trials = 10 * int(os.environ.get("LEGATO_TEST_SEEDS", 150))
    for trial in range(trials):
        damaged = bytearray(data)
        place = rng.choice(small_numbers) + rng.choice([0, 0, 1, 2, 7]) if trial % 2 else rng.integers(index, len(data))
        damaged[place] ^= 1 << rng.integers(8)
        try:
            program = legato.load_program(with_checksum(bytes(damaged)))
            steps(program)
            if trial % 2 == 0:
                program.stream().run_chunks({name: np.stack([value] * 2) for name, value in FEEDS.items()})
                program.plan(FEEDS)
        except (legato.Error, MemoryError, UnicodeDecodeError):
            refused += 1
    assert trials / 5 < refused < trials


class TestSaving:
    def test_a_failed_write_leaves_the_old_file(self, program, tmp_path):
        path = tmp_path / "model.legato"
        path.write_text("old")
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            with pytest.raises(legato.Error, match=r"model\.legato: File too large"):
                program.save(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("model.legato", "old")]

    def test_a_loaded_file_can_be_replaced_through_a_link_and_keeps_its_permissions(self, program, tmp_path):
        path, link = tmp_path / "model.legato", tmp_path / "link"
        program.save(path)
        path.chmod(0o640)
        link.symlink_to(path)
        loaded = legato.load_program(link)
        legato.compile(decided_by_a_value()).save(link)
        assert_same(steps(loaded), steps(program))
        assert link.is_symlink()
        assert stat.S_IMODE(path.stat().st_mode) == 0o640
        assert not legato.load_program(path).states

    def test_the_pages_are_the_files_own(self, program, tmp_path):
        program.save(tmp_path / "shared.legato")
        loaded = legato.load_program(tmp_path / "shared.legato")
        steps(loaded)
        (line,) = (line for line in Path("/proc/self/maps").read_text().splitlines() if "shared.legato" in line)
        assert " r--" in line


@pytest.mark.unsanitized
@pytest.mark.skipif(not (BUILD / "bin/run_compiled").exists(), reason="scripts/test builds it")
class TestRunOnlyLibrary:
    def run(self, model, tmp_path, x, **options):
        legato.compile(model).save(tmp_path / "model.legato", **options)
        command = [BUILD / "bin/run_compiled", tmp_path / "model.legato"]
        return subprocess.run(command, input=x.tobytes(), capture_output=True, check=False)

    @pytest.mark.parametrize("target", [None, "neon"])
    @pytest.mark.parametrize("batch", [1, "batch"])
    def test_it_binds_and_packs(self, tmp_path, target, batch):
        net = Net()
        y = net.Tanh(net.ConvTranspose(net.input(1, 6, 20), net.random(6, 4, 4), strides=[2]))
        model, x = net.model(y, {"x0": [batch, 6, 20]}), net.feeds["x0"]
        assert self.run(model, tmp_path, x, target=target).stdout == legato.compile(model).run([x])[y].tobytes()

    def test_it_says_when_a_call_needs_the_compiler(self, tmp_path):
        net = Net()
        y = net.ReduceSum(net.Constant(value_floats=[1.0]), net.Cast(net.input(1), to=7))
        assert b"run-only library cannot build" in self.run(net.model(y), tmp_path, np.float32([0])).stderr

    def test_it_is_under_3_mb(self, tmp_path):
        subprocess.run(["strip", BUILD / "lib/liblegato-run.so", "-o", tmp_path / "stripped"], check=True)
        assert (tmp_path / "stripped").stat().st_size < 3e6
