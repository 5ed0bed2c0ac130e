"""The `legato` command, run as a user runs it, on tiny models and audio made here."""

import io
import json
import os
import re
import resource
import select
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
from ir_files import Ir
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from onnx.helper import make_node

LEGATO = os.environ.get("LEGATO_TEST_COMMAND") or shutil.which("legato", path=Path(sys.executable).parent) or "legato"
RATE = 16000
A = np.array([[1, 2, 3], [4, 5, 6]], np.float32)
B = np.array([[6, 1, 4], [0, 9, 2]], np.float32)


def call(line, **options):
    return subprocess.run([LEGATO, *line.split()], capture_output=True, timeout=60, check=False, **options)


def succeeds(line, **options):
    """The lines that the command prints, with runs of spaces made single."""
    result = call(line, **options)
    assert result.returncode == 0, result.stderr.decode()
    return [" ".join(text.split()) for text in result.stdout.decode().splitlines()]


def fails(line, *mentions, status=1, **options):
    result = call(line, **options)
    message = result.stderr.decode()
    assert result.returncode == status, message
    assert re.fullmatch(r"legato: .+\n", message)
    for mention in mentions:
        assert mention in message


def saved(line, **options):
    succeeds(f"{line} -o out.npz", **options)
    with np.load("out.npz") as arrays:
        return dict(arrays)


def port(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def save_model(path, nodes, inputs, outputs):
    graph = helper.make_graph(nodes, "test", inputs, outputs)
    opsets = [helper.make_opsetid(domain, 1 if domain else 17) for domain in {""} | {node.domain for node in nodes}]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def save_echo(path, shape, dtype=np.float32):
    save_model(path, [make_node("Identity", ["x"], ["y"])], [port("x", shape, dtype)], [port("y", shape, dtype)])


def write_wav(samples, rate=RATE, path="in.wav", subtype="FLOAT"):
    soundfile.write(path, np.asarray(samples, np.float32), rate, subtype)


def npy_bytes(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with the models and arrays that most tests use."""
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", A)
    np.save("b.npy", B)
    save_echo("echo.onnx", ["batch", "time"])
    save_model(
        "sub.onnx",
        [make_node("Sub", ["left", "right"], ["difference"]), make_node("Mul", ["left", "right"], ["product"])],
        [port("left", [2, 3]), port("right", [2, 3])],
        [port("difference", [2, 3]), port("product", [2, 3])],
    )
    save_model(
        "total.onnx",  # Twice the sum of all samples so far.
        [
            make_node("ReduceSum", ["x"], ["sum"]),
            make_node("Add", ["sum", "state"], ["state_out"]),
            make_node("Add", ["state_out", "state_out"], ["y"]),
        ],
        [port("x", [1, 4]), port("state", [1, 1])],
        [port("y", [1, 1]), port("state_out", [1, 1])],
    )
    save_model("peak.onnx", [make_node("ReduceMax", ["x"], ["y"])], [port("x", [1, 160])], [port("y", [1, 1])])
    save_model(
        "rate.onnx",
        [make_node("Cast", ["sr"], ["hz"], to=onnx.TensorProto.FLOAT), make_node("Add", ["x", "hz"], ["y"])],
        [port("x", [1, 2]), port("sr", [], np.int64)],
        [port("y", [1, 2])],
    )
    save_model(
        "strange.onnx",
        [make_node("Frobnicate", ["x"], ["t"], domain="made.up"), make_node("Wibble", ["t"], ["y"], domain="made.up")],
        [port("x", [2, 3])],
        [port("y", [2, 3])],
    )


class TestUsage:
    def test_version(self):
        assert re.fullmatch(r"legato \d+\.\d+\.\d+", succeeds("--version")[0])

    @pytest.mark.parametrize(
        ("verb", "topic"),
        [("", "inspect"), ("run", "--output"), ("stream", "--context"), ("inspect", "MODEL"), ("bench", "--calls")],
    )
    def test_help(self, verb, topic):
        assert topic in " ".join(succeeds(f"{verb} --help"))

    @pytest.mark.parametrize(
        ("line", "mention"),
        [
            ("", "verb"),
            ("dance", "dance"),
            ("run", "MODEL"),
            ("run sub.onnx --fast", "--fast"),
            ("run sub.onnx --shape left", "--shape"),
            ("run sub.onnx --shape left=2x3", "left=2x3"),
            ("run rate.onnx --set sr=high", "sr=high"),
            ("run total.onnx --state maybe", "maybe"),
            ("run total.onnx --state auto --state state=state_out", "--state auto"),
            ("bench sub.onnx --threads -1", "--threads"),
            ("stream echo.onnx in.wav --chunk 0", "--chunk"),
            ("stream echo.onnx - --pcm mp3", "s16le"),
        ],
    )
    def test_mistakes_exit_with_2(self, line, mention):
        fails(line, mention, status=2)


@pytest.mark.parametrize("line", ["run {} a.npy", "stream {} in.wav", "inspect {}", "bench {}"])
class TestBadModel:
    def test_missing(self, line):
        fails(line.format("absent.onnx"), "absent.onnx")

    def test_truncated(self, line):
        whole = Path("sub.onnx").read_bytes()
        Path("cut.onnx").write_bytes(whole[: len(whole) // 2])
        fails(line.format("cut.onnx"), "cut.onnx")

    @pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", npy_bytes(A)], ids=["empty", "html", "npy"])
    def test_not_onnx(self, line, content):
        Path("other.onnx").write_bytes(content)
        fails(line.format("other.onnx"), "other.onnx")


@pytest.mark.parametrize("line", ["run strange.onnx a.npy", "stream strange.onnx in.wav", "bench strange.onnx"])
def test_unsupported_operators_are_all_listed(line):
    fails(line, "Frobnicate", "Wibble")


class TestRun:
    @pytest.mark.parametrize(
        "inputs",
        [
            "a.npy b.npy",
            "right=b.npy left=a.npy",
            "b.npy left=a.npy",
            "named.npz",
            "numbered.npz",
            "compressed.npz",
            "lr=0.1.npy b.npy",
            "--device reference --threads 1 --shape left=2,3 a.npy b.npy",
        ],
    )
    def test_inputs_by_name_or_in_order(self, inputs):
        np.savez("named.npz", right=B, left=A)
        np.savez("numbered.npz", A, B)
        np.savez_compressed("compressed.npz", right=B, left=A)
        np.save("lr=0.1.npy", A)
        outputs = saved(f"run sub.onnx {inputs}")
        assert list(outputs) == ["difference", "product"]
        assert_array_equal(outputs["difference"], A - B, strict=True)
        assert_array_equal(outputs["product"], A * B, strict=True)

    def test_summary_lists_few_values(self):
        assert succeeds("run sub.onnx a.npy b.npy") == [
            "difference float32[2, 3] -5 1 -1 4 -4 4",
            "product float32[2, 3] 6 2 12 0 45 12",
        ]

    def test_summary_condenses_many_values(self):
        np.save("many.npy", np.float32([[*range(100), np.nan]]))
        assert succeeds("run echo.onnx many.npy") == ["y float32[1, 101] min 0 mean 49.5 max 99 and 1 NaN"]

    @pytest.mark.parametrize("order", "CF")
    @pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8", ">f2", "i1", "u1", ">i2", "<i4", ">i8", "?"])
    def test_npy_types_and_layouts(self, dtype, order):
        array = np.arange(24).reshape(2, 3, 4).astype(dtype, order)
        native = array.dtype.newbyteorder("=")
        save_echo("typed.onnx", array.shape, native)
        np.save("x.npy", array)
        assert_array_equal(saved("run typed.onnx x.npy")["y"], array.astype(native), strict=True)

    @pytest.mark.parametrize(("shape", "version"), [((), (1, 0)), ((5,), (2, 0)), ((0, 3), (3, 0)), ((50000,), None)])
    def test_npy_shapes_and_versions(self, shape, version):
        array = np.asarray(np.random.default_rng(0).random(shape), np.float32)
        save_echo("shaped.onnx", [None] * len(shape))
        Path("x.npy").write_bytes(npy_bytes(array, version))
        assert_array_equal(saved("run shaped.onnx x.npy")["y"], array, strict=True)

    def test_set_fixes_scalars(self):
        save_model(
            "gain.onnx",
            [make_node("Mul", ["x", "gain"], ["y"])],
            [port("gain", [1]), port("x", [2, 3])],
            [port("y", [2, 3])],
        )
        assert_array_equal(saved("run gain.onnx a.npy --set gain=0.1")["y"], A * np.float32(0.1))
        fails("run gain.onnx a.npy --set gian=2", "gian", "gain")
        fails("run rate.onnx a.npy --set sr=0.5", "sr")

    def test_states_are_plain_inputs_unless_asked_for(self):
        np.save("x.npy", np.ones((1, 4), np.float32))
        np.save("ten.npy", np.float32([[10]]))
        assert succeeds("run total.onnx x.npy ten.npy") == ["y float32[1, 1] 28", "state_out float32[1, 1] 14"]
        assert succeeds("run total.onnx x.npy --state auto") == ["y float32[1, 1] 8"]
        assert succeeds("run total.onnx x.npy state=ten.npy --state state=state_out") == ["y float32[1, 1] 28"]

    @pytest.mark.parametrize(
        ("inputs", "mentions"),
        [
            ("", ["left"]),
            ("a.npy", ["right"]),
            ("a.npy b.npy b.npy", ["too many", "left", "right"]),
            ("a.npy b.npy spare=b.npy", ["spare"]),
            ("left=a.npy rihgt=b.npy", ["rihgt", "right"]),
            ("left=a.npy left=b.npy", ["left", "twice"]),
            ("a.npy tall.npy", ["right", "[3, 2]", "[2, 3]"]),
            ("a.npy double.npy", ["right", "float64", "float32"]),
            ("a.npy absent.npy", ["absent.npy", "No such file"]),
            ("absent.npz", ["absent.npz", "No such file"]),
            ("a.npy b.npy --device abacus", ["abacus"]),
        ],
    )
    def test_wrong_inputs(self, inputs, mentions):
        np.save("tall.npy", B.T)
        np.save("double.npy", B.astype(np.float64))
        fails(f"run sub.onnx {inputs}", *mentions)

    @pytest.mark.parametrize(
        ("content", "cause"),
        [
            (b"", "not a .npy"),
            (b"1,2,3\n", "not a .npy"),
            (npy_bytes(A)[:40], "cut short"),
            (npy_bytes(A)[:-1], "24 bytes"),
            (npy_bytes(A).replace(b"shape", b"shake"), "shape"),
            (npy_bytes(A).replace(b"(2, 3)", b"(2, x)"), "damaged"),
            (npy_bytes(A).replace(b"(2, 3)", b"(-2,3)"), "impossible"),
            (npy_bytes(A).replace(b"(2, 3), }" + b" " * 18, b"(4611686018427387910, 1), }"), "impossible"),
            (npy_bytes(A.astype(np.complex64)), "c8"),
            (npy_bytes(np.zeros(2, [("x", "f4")])), "records"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_damaged_npy(self, content, cause):
        Path("bad.npy").write_bytes(content)
        fails("run echo.onnx bad.npy", "bad.npy", cause)

    def test_damaged_npz(self):
        np.savez("good.npz", x=A)
        good = Path("good.npz").read_bytes()
        Path("cut.npz").write_bytes(good[:-30])
        fails("run echo.onnx cut.npz", "cut.npz", "cut short")
        Path("altered.npz").write_bytes(good.replace(A.tobytes(), B.tobytes()))
        fails("run echo.onnx altered.npz", "altered.npz", "damaged")
        with zipfile.ZipFile("notes.npz", "w") as archive:
            archive.writestr("notes.txt", "hello")
        fails("run echo.onnx notes.npz", "notes.txt", "not a .npy")

    def test_failed_write_leaves_the_old_file(self):
        def fill_the_disk():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        Path("out.npz").write_text("precious")
        before = set(Path().iterdir())
        fails("run sub.onnx a.npy b.npy -o out.npz", "cannot write out.npz", preexec_fn=fill_the_disk)
        assert Path("out.npz").read_text() == "precious"
        assert set(Path().iterdir()) == before

    def test_output_must_be_a_file_in_a_folder(self):
        fails("run sub.onnx a.npy b.npy -o absent/out.npz", "absent/out.npz")
        os.mkfifo("pipe")
        fails("run sub.onnx a.npy b.npy -o pipe", "not a regular file")


class TestStream:
    @pytest.mark.parametrize("state", ["", "--state state=state_out"])
    def test_state_carries_and_the_last_chunk_is_padded(self, state):
        write_wav(np.full(10, 0.25), rate=8)
        assert succeeds(f"stream total.onnx in.wav --rate 8 {state}") == ["0.000 2", "0.500 4", "1.000 5"]

    @pytest.mark.parametrize(("chunk", "context"), [(4, 0), (4, 2), (2, 5), (1500, 64)])
    def test_context_repeats_the_last_samples(self, chunk, context):
        samples = np.random.default_rng(0).uniform(-1, 1, 3 * chunk - 1).astype(np.float32)
        write_wav(samples)
        padded = np.pad(samples, (context, 1))
        windows = [[padded[i * chunk : (i + 1) * chunk + context]] for i in range(3)]
        assert_array_equal(saved(f"stream echo.onnx in.wav --chunk {chunk} --context {context}")["y"], windows)

    @pytest.mark.parametrize(
        ("shape", "flags"), [([6], ""), ([1, 1, 6], ""), (["batch", 6, 1], ""), ([1, "time"], "--shape x=1,6")]
    )
    def test_chunk_follows_from_the_input(self, shape, flags):
        save_echo("shaped.onnx", shape)
        write_wav(np.arange(1, 9) / 8)
        windows = saved(f"stream shaped.onnx in.wav --context 2 {flags}")["y"]
        assert_array_equal(8 * windows.squeeze(), [[0, 0, 1, 2, 3, 4], [3, 4, 5, 6, 7, 8]])

    @pytest.mark.parametrize(
        ("path", "subtype"),
        [("in.wav", subtype) for subtype in ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]]
        + [("in.aiff", "PCM_16"), ("in.caf", "PCM_24")],
    )
    def test_sample_formats_and_channels(self, path, subtype):
        write_wav(np.random.default_rng(0).uniform(-0.9, 0.9, (1200, 3)), path=path, subtype=subtype)
        mono = soundfile.read(path)[0].mean(axis=1)
        assert_allclose(saved(f"stream echo.onnx {path} --chunk 600")["y"].ravel(), mono, atol=1e-6)

    @pytest.mark.parametrize("recorded", [8000, 44100])
    def test_resampling(self, recorded):
        def tone(hz, rate):
            return 0.4 * np.sin(2 * np.pi * hz * np.arange(rate) / rate)

        too_high = tone(10000, recorded) if recorded > 20000 else 0
        write_wav(tone(440, recorded) + too_high, recorded)
        heard = saved(f"stream echo.onnx in.wav --chunk 500 --rate {RATE}")["y"].ravel()
        assert_allclose(heard[200:-200], tone(440, RATE)[200:-200], atol=1e-3)

    def test_another_rate_needs_the_flag(self):
        write_wav(np.zeros(100), 44100)
        fails("stream total.onnx in.wav", "44100", "--rate")

    def test_rate_input_is_given_the_rate(self):
        silence = bytes(4)
        assert succeeds("stream rate.onnx - --pcm s16le", input=silence) == ["0.000 16000 16000"]
        assert succeeds("stream rate.onnx - --pcm s16le --rate 8000", input=silence) == ["0.000 8000 8000"]
        fails("stream rate.onnx - --pcm s16le --set sr=8000", "sr=8000", "--rate", input=silence)

    def test_standard_input(self):
        samples = np.array([0.5, -0.25, 0.125, -1], np.float32)
        write_wav(samples)
        for flags, data in [
            ("--pcm f32le", samples.tobytes()),
            ("--pcm s16le", (samples * 32768).astype("<i2").tobytes()),
            ("", Path("in.wav").read_bytes()),
        ]:
            assert succeeds(f"stream echo.onnx - --chunk 4 {flags}", input=data) == ["0.000 0.5 -0.25 0.125 -1"]

    def test_a_pipe_is_answered_chunk_by_chunk(self):
        command = [LEGATO, "stream", "total.onnx", "-", "--pcm", "f32le"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
            for total in (b"8", b"16"):
                process.stdin.write(np.ones(4, np.float32).tobytes())
                assert select.select([process.stdout], [], [], 30)[0], "no answer while the pipe is open"
                assert process.stdout.readline().split()[1] == total
            process.stdin.close()
        assert process.returncode == 0

    def test_segments(self):
        # (hundredths of a second, score): a short stop and a shallow dip do not split the first segment.
        scores = [(50, 0.1), (30, 0.9), (10, 0), (30, 0.6), (40, 0.45), (20, 0.6), (60, 0), (30, 0.45), (30, 0.6)]
        write_wav(np.concatenate([np.full(160 * length, score) for length, score in scores]))
        both = ["speech from 0.50 s to 1.80 s", "speech from 2.70 s to 3.00 s"]
        assert succeeds("stream peak.onnx in.wav --segments") == both
        assert succeeds("stream --segments peak.onnx in.wav") == both
        assert succeeds("stream peak.onnx in.wav --segments 0.89") == ["speech from 0.50 s to 0.80 s"]
        assert succeeds("stream peak.onnx in.wav --segments 0.95") == ["no speech"]

    def test_speed_goes_to_standard_error(self):
        write_wav(np.zeros(RATE))
        pattern = r"100 x 10 ms of audio: [\d.]+ [num]s per chunk \(median\), real-time factor \S+\n"
        assert re.fullmatch(pattern, call("stream peak.onnx in.wav").stderr.decode())

    def test_an_output_may_grow_but_cannot_then_be_stacked(self):
        save_model(
            "history.onnx",
            [make_node("Concat", ["past", "x"], ["present"], axis=0), make_node("Neg", ["present"], ["y"])],
            [port("x", [1]), port("past", ["before"])],
            [port("y", ["after"]), port("present", ["after"])],
        )
        write_wav([0.5, 0.25], rate=1)
        line = "stream history.onnx in.wav --rate 1 --state past=present"
        assert succeeds(line) == ["0.000 -0.5", "1.000 -0.5 -0.25"]
        fails(f"{line} -o out.npz", "cannot stack", "'y'")

    @pytest.mark.parametrize(
        ("arguments", "mentions"),
        [
            ("echo.onnx in.wav", ["'x'", "--chunk"]),
            ("total.onnx in.wav --chunk 4 --context 1", ["takes 4", "make 5"]),
            ("total.onnx in.wav --context 4", ["--context 4"]),
            ("total.onnx in.wav --state none", ["'x', 'state'", "--state"]),
            ("stereo.onnx in.wav", ["float32[2, 4]", "one channel"]),
            ("echo.onnx in.wav --chunk 4 --segments", ["one value", "float32[1, 4]"]),
            ("total.onnx absent.wav", ["absent.wav", "No such file"]),
            ("total.onnx a.npy", ["a.npy", "--pcm"]),
            ("total.onnx empty.wav", ["empty.wav", "no samples"]),
            ("total.onnx in.wav --rate 1", ["cannot resample"]),
        ],
    )
    def test_refusals(self, arguments, mentions):
        save_echo("stereo.onnx", [2, 4])
        write_wav(np.zeros(8))
        write_wav([], path="empty.wav")
        fails(f"stream {arguments}", *mentions)


class TestInspect:
    def test_ports_states_and_operators(self):
        assert succeeds("inspect total.onnx")[:11] == [
            *["inputs", "x float32[1, 4]", "state float32[1, 1]"],
            *["outputs", "y float32[1, 1]", "state_out float32[1, 1]"],
            *["states", "state <- state_out"],
            *["operators", "Add 2", "ReduceSum 1"],
        ]

    def test_open_axes_keep_their_names(self):
        assert "x float32[batch, time]" in succeeds("inspect echo.onnx")

    @pytest.mark.parametrize("version", [6, 11])
    def test_ir_needs_no_weights(self, version):
        ir = Ir(version)
        y = ir.layer("Eltwise" if version < 10 else "Add", ir.input("x", 2, 3), ir.const(A), name="y")
        if version >= 10:
            ir.result(y)
        Path("net.xml").write_text(ir.xml())
        assert succeeds("inspect net.xml")[:4] == ["inputs", "x float32[2, 3]", "outputs", "y float32[2, 3]"]
        fails("run net.xml a.npy", "net.bin")

    def test_unsupported_operators_are_counted(self):
        lines = succeeds("inspect strange.onnx")
        assert "x float32[2, 3]" in lines
        assert re.fullmatch(r"\S*Frobnicate 1 \S*Wibble 1", " ".join(lines[lines.index("operators") + 1 : -2]))
        assert "unsupported operators" in lines[-1]

    def test_plan_and_memory(self):
        lines = succeeds("inspect total.onnx")
        assert {"for x float32[1, 4]", "state 68 B for each stream"} <= set(lines[lines.index("plan") :])
        assert any(line.startswith("pointwise node") for line in lines)

    def test_page_is_whole_and_names_stay_text(self):
        name = "</script><img src=x>"
        save_model("odd.onnx", [make_node("Transpose", ["x"], ["y"], name)], [port("x", ["n", 3])], [port("y", None)])
        assert any("shows input 'x'" in line for line in succeeds("inspect odd.onnx --shape x=2,3 --html page.html"))
        page = Path("page.html").read_text()
        data = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
        assert name in data["plan"]["values"][1]["node"]
        assert data["profile"][0]["seconds"] > 0
        assert not re.search(r"<img|https?:|<link", page)
        fails("inspect strange.onnx --html other.html", "unsupported")


class TestCompile:
    def test_every_verb_takes_the_file(self):
        assert succeeds("compile total.onnx")[0].startswith("total.legato: ")
        write_wav(np.arange(8))
        np.save("row.npy", A[:1, [0, 1, 2, 2]])
        assert_array_equal(saved("stream total.legato in.wav")["y"], saved("stream total.onnx in.wav")["y"])
        assert succeeds("run total.legato row.npy") == succeeds("run total.onnx row.npy --state auto")
        assert "state float32[1, 1]" in succeeds("inspect total.legato")
        assert "compile none" in succeeds("bench total.legato --calls 3")
        succeeds("check total.legato --steps 3")
        fails("run total.legato row.npy --state none", "is compiled")

    def test_open_axes_and_a_time_axis(self):
        succeeds("compile echo.onnx --time-axis x=1 --target sse2 -o timed")
        write_wav(np.arange(10))
        assert_array_equal(saved("stream timed in.wav --chunk 4")["y"], [np.arange(10)])
        succeeds("compile echo.onnx")
        succeeds("bench echo.legato --shape x=2,5 --calls 3")
        fails("bench echo.legato --shape x=2", "does not fit input 'x'")

    def test_a_file_is_made_again_for_another_target(self):
        succeeds("compile total.onnx --target neon -o direct")
        succeeds("compile total.onnx")
        succeeds("compile total.legato --target neon")
        assert Path("total.legato").read_bytes() == Path("direct").read_bytes()

    def test_the_model_is_not_overwritten(self):
        fails("compile total.onnx -o ./total.onnx", "the model itself")
        fails("compile total.onnx -o absent/total.legato", "absent/total.legato")


class TestBench:
    def test_report(self):
        report = "\n".join(succeeds("bench total.onnx --calls 200 --device reference"))

        def nanoseconds(label):
            value, unit = re.search(rf"^{label} ([\d.]+) (\w+)$", report, re.MULTILINE).groups()
            return float(value) * {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}[unit]

        assert report.startswith("device reference")
        assert report.endswith("calls 200")
        assert all(nanoseconds(label) > 0 for label in ["load", "compile", "first call"])
        assert 0 < nanoseconds("best") <= nanoseconds("median") <= nanoseconds("p99")

    def test_profile_and_trace(self):
        report = succeeds("bench total.onnx --calls 10 --profile --trace steps.json")
        events = json.loads(Path("steps.json").read_text())["traceEvents"]
        rows = report[next(i for i, line in enumerate(report) if "multiply-adds" in line) + 1 :]
        assert events
        assert all(any(row.endswith(f"{event['cat']} {event['name']}") for row in rows) for event in events)
        fails("bench total.onnx --calls 1 --trace nowhere/steps.json", "cannot write nowhere/steps.json")

    def test_open_axes_need_a_shape_or_a_file(self):
        fails("bench echo.onnx", "'x'", "--shape x=")
        assert "calls 3" in succeeds("bench echo.onnx --shape x=1,576 --calls 3")
        assert "calls 1" in succeeds("bench echo.onnx a.npy --seconds 0")

    def test_given_files_are_used(self):
        np.save("tall.npy", B.T)
        fails("bench sub.onnx --state none right=tall.npy", "right", "[3, 2]")


def test_stream_along_a_time_axis():
    ahead = make_node("AveragePool", ["x"], ["y"], kernel_shape=[5], pads=[1, 3], count_include_pad=1)
    nodes = [
        ahead,
        make_node("Constant", [], ["end"], value_ints=[-1]),
        make_node("Gather", ["x", "end"], ["last"], axis=2),
    ]
    save_model("mean.onnx", nodes, [port("x", [1, 1, 100])], [port("y", [1, 1, 100]), port("last", [1, 1, 1])])
    samples = np.sin(np.arange(23, dtype=np.float32))
    write_wav(samples)
    outputs = saved("stream mean.onnx in.wav --time-axis --chunk 4")
    assert_allclose(outputs["y"], np.convolve(samples, np.full(5, 0.2))[None, None, 3:-1], atol=1e-6)
    assert_array_equal(outputs["last"], samples[None, None, -1:])
    fails("stream total.onnx in.wav --time-axis --chunk 4", "cannot stream")


class TestLowPrecision:
    @pytest.fixture(autouse=True)
    def layer(self):
        rng = np.random.default_rng(0)
        self.weights = rng.uniform(-1, 1, (160, 64)).astype(np.float32)
        self.calls = rng.uniform(-1, 1, (12, 1, 160)).astype(np.float32)
        nodes = [
            make_node("Constant", [], ["w"], value=onnx.numpy_helper.from_array(self.weights)),
            make_node("MatMul", ["x", "w"], ["y"], name="dense"),
        ]
        save_model("dense.onnx", nodes, [port("x", [1, 160])], [port("y", [1, 64])])
        np.save("calls.npy", self.calls)
        np.save("one.npy", self.calls[0])
        write_wav(self.calls.ravel())

    @pytest.mark.parametrize("samples", ["calls.npy", "in.wav", "one.npy calls.npy"])
    def test_quantize_reports_and_saves(self, samples):
        result = call(f"quantize dense.onnx {samples} --max-error 1e-3")
        assert re.search(r"^int16 .*dense.*held out: .*dense.legato: ", result.stdout.decode(), re.M | re.S)
        assert re.search(r"trial (\d+) of \1\n", result.stderr.decode())
        assert_allclose(saved("run dense.legato one.npy")["y"], self.calls[0] @ self.weights, atol=5e-3)

    def test_a_fixed_point_file_shows_its_scales_and_its_saturation(self):
        succeeds("compile dense.onnx calls.npy --precision fixed --input-scale x=2048")
        assert "x float32[1, 160], in steps of 1/2048" in succeeds("inspect dense.legato")
        assert succeeds("check dense.legato")[-1] == "y 0.0e+00"
        np.save("loud.npy", np.full((1, 160), 17, np.float32))
        assert "input 'x' saturated 160 times" in call("run dense.legato loud.npy").stderr.decode()

    def test_a_fresh_and_a_saved_program_export_alike(self):
        succeeds("compile dense.onnx calls.npy --precision fixed --weight-bits 8")
        lines = succeeds("export --embedded dense.onnx calls.npy --weight-bits 8 --name net -o fresh")
        assert re.match(r"flash 1\d\.\d+ KiB", lines[-2])
        assert "0 bytes of state" in lines[-1]
        succeeds("export --embedded dense.legato --name net -o saved")
        fresh, kept = ({file.name: file.read_text() for file in Path(name).iterdir()} for name in ("fresh", "saved"))
        assert fresh == kept
        assert set(fresh) == {"net.c", "net.h", "legato_runtime.c", "legato_runtime.h", "legato_arithmetic.h"}

    def test_refusals(self):
        fails("quantize dense.onnx", "SAMPLES", status=2)
        fails("quantize dense.onnx calls.npy --max-error -1", "positive")
        fails("compile dense.onnx --precision fixed --input-scale x=loud", "NAME=NUMBER", status=2)
        fails("export --embedded dense.onnx -o out", "needs samples")
        assert not Path("out").exists()
        fails("compile dense.onnx a.npy --precision fixed", "sample 0", "must be float32[1, 160]")


class TestCompiledFilesAreLikeTheirModels:
    def test_no_output_replaces_the_model(self):
        before = Path("sub.onnx").read_bytes()
        Path("link.npz").symlink_to("sub.onnx")
        for line in (
            "run sub.onnx a.npy b.npy -o",
            "inspect sub.onnx --html",
            "bench sub.onnx --trace",
            "compile sub.onnx -o",
        ):
            fails(f"{line} link.npz", "the model itself")
        assert Path("sub.onnx").read_bytes() == before

    def test_no_output_replaces_external_weights_of_any_name(self):
        weights = onnx.numpy_helper.from_array(np.ones(400, np.float32), "w")
        model = onnx.load("echo.onnx")
        model.graph.initializer.append(weights)
        onnx.save(model, "apart.onnx", save_as_external_data=True, location="numbers")
        fails("compile apart.onnx -o numbers", "or its weights")
        assert Path("numbers").read_bytes() == np.ones(400, np.float32).tobytes()

    def test_the_sample_rate_that_was_fixed_must_be_the_audios(self):
        write_wav(np.zeros(4))
        succeeds("compile rate.onnx --set sr=8000")
        fails("stream rate.legato in.wav", "sr=8000", "16000 Hz")

    def test_check_compares_what_a_time_axis_gives(self):
        succeeds("compile echo.onnx --time-axis x=1")
        assert succeeds("check echo.legato --steps 3")[-1] == "y 0.0e+00"

    def test_a_damaged_start_is_not_taken_for_a_model(self):
        Path("bad.legato").write_bytes(bytes(100))
        fails("inspect bad.legato", "not a compiled program")
