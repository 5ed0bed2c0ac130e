"""The `legato` command on images, on compressed audio, with audio as its output, and with --json."""

import json
import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from onnx.helper import make_node
from PIL import Image, ImageOps
from test_command import (  # noqa: F401  (folder is a fixture)
    LEGATO,
    A,
    B,
    call,
    fails,
    folder,
    port,
    save_echo,
    save_model,
    saved,
    succeeds,
    write_wav,
)

NOISE = np.random.default_rng(0).uniform(-0.9, 0.9, 5000).astype(np.float32)
ROWS, COLUMNS = np.mgrid[:24, :40]
PICTURE = Image.fromarray(np.uint8(np.dstack([10 * ROWS, 6 * COLUMNS, 250 - 5 * ROWS - 3 * COLUMNS])))
RGB = np.float32(PICTURE)
CHW = RGB.transpose(2, 0, 1)


def seen(shape, arguments, dtype=np.float32):
    save_echo("eye.onnx", shape, dtype)
    return saved(f"run eye.onnx {arguments}")["y"]


class TestImages:
    @pytest.fixture(autouse=True)
    def picture(self):
        PICTURE.save("in.png")

    @pytest.mark.parametrize(
        ("shape", "flags", "expected"),
        [
            ([1, 3, 24, 40], "--pixels 0..1", CHW[None] / 255),
            (["n", "h", "w", 3], "--pixels -1..1", RGB[None] / 127.5 - 1),
            ([3, "h", "w"], "--pixels 127/128 --bgr", (CHW[::-1] - 127) / 128),
            ([24, 40, 3], "--pixels imagenet", (RGB / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
            ([24, 40, 3], "--pixels 1,2,3/1 --bgr", (RGB - [1, 2, 3])[..., ::-1]),
            (["n", 24, 40], "--pixels 0..255", RGB[None] @ [0.299, 0.587, 0.114]),
            ([24, 40, 4], "--pixels 0..255", np.float32(PICTURE.convert("RGBA"))),
        ],
    )
    def test_layouts_and_values(self, shape, flags, expected):
        assert_allclose(seen(shape, f"in.png {flags}"), np.float32(expected), atol=1e-4, strict=True)

    @pytest.mark.parametrize(
        ("name", "mode", "options"),
        [
            ("a.png", "L", {}),
            ("a.png", "P", {}),
            ("a.png", "1", {}),
            ("a.png", "RGBA", {}),
            ("A.JPG", "RGB", {}),
            ("a.jpeg", "RGB", {"progressive": True}),
            ("a.jpg", "L", {}),
            ("a.jpg", "CMYK", {}),
        ],
    )
    def test_kinds_of_file(self, name, mode, options):
        PICTURE.convert(mode).save(name, **options)
        expected = np.float32(Image.open(name).convert("RGB"))
        assert_allclose(seen(["h", "w", 3], f"x={name}", np.uint8), expected, atol=0 if "png" in name else 3)

    def test_sixteen_bits_are_kept(self):
        levels = np.uint16(1000 * ROWS + COLUMNS)
        Image.fromarray(levels).save("deep.png")
        assert_allclose(seen([24, 40], "deep.png --pixels 0..1"), levels / 65535, atol=1e-6)

    @pytest.mark.parametrize("name", ["turned.jpg", "turned.png"])
    @pytest.mark.parametrize("orientation", range(1, 9))
    def test_photographs_are_set_upright(self, name, orientation):
        exif = Image.Exif()
        exif[0x10F], exif[0x112], exif.endian = "Maker", orientation, "<>"[orientation % 2]
        PICTURE.save(name, exif=exif)
        assert_allclose(
            seen(["h", "w", 3], name, np.uint8), np.float32(ImageOps.exif_transpose(Image.open(name))), atol=3
        )

    def test_fill_bytes_do_not_hide_the_orientation(self):
        exif = Image.Exif()
        exif[0x112] = 6
        PICTURE.save("a.jpg", exif=exif)
        Path("a.jpg").write_bytes(Path("a.jpg").read_bytes().replace(b"\xff\xe1", b"\xff\xff\xff\xe1", 1))
        assert seen(["h", "w", 3], "a.jpg", np.uint8).shape == (40, 24, 3)

    def test_a_changed_pixel_is_noticed(self):
        PICTURE.save("a.png", compress_level=0)
        data = bytearray(Path("a.png").read_bytes())
        data[500] ^= 1
        Path("a.png").write_bytes(data)
        save_echo("eye.onnx", [24, 40, 3], np.uint8)
        fails("run eye.onnx a.png", "a.png is damaged")

    @pytest.mark.parametrize("size", [(10, 12), (70, 30)])
    @pytest.mark.parametrize(("way", "fit"), [("stretch", Image.Image.resize), ("crop", ImageOps.fit)])
    def test_resizing(self, size, way, fit):
        actual = seen([*size[::-1], 3], f"in.png --pixels 0..255 --resize {way}")
        expected = np.float32(fit(PICTURE, size, Image.Resampling.BILINEAR))
        assert_allclose(actual[1:-1, 1:-1], expected[1:-1, 1:-1], atol=1.1)

    def test_transparency_needs_a_background(self):
        Image.new("RGBA", (5, 5), (100, 0, 0, 51)).save("glass.png")
        assert_array_equal(seen([5, 5, 3], "glass.png --background white", np.uint8)[0, 0], [224, 204, 204])
        fails("run eye.onnx glass.png", "glass.png", "transparent", "--background")

    @pytest.mark.parametrize(
        ("shape", "arguments", "mentions"),
        [
            ([1, 3, 24, 40], "in.png", ["'x'", "--pixels"]),
            ([1, 3, 8, 9], "in.png --pixels 0..1", ["40 x 24", "9 x 8", "--resize"]),
            ([1, 3, "h", 3], "in.png --pixels 0..1", ["first or last"]),
            ([2, 3, 24, 40], "in.png --pixels 0..1", ["not one image"]),
            ([24, 40], "in.png --pixels imagenet", ["3 channels"]),
            ([24, 40], "z=in.png --pixels 0..1", ["no input 'z'"]),
            ([24, 40], "cut.png --pixels 0..1", ["cut.png", "cannot be read"]),
        ],
    )
    def test_doubts_are_named(self, shape, arguments, mentions):
        save_echo("eye.onnx", shape)
        Path("cut.png").write_bytes(Path("in.png").read_bytes()[:60])
        fails(f"run eye.onnx {arguments}", *mentions)

    @pytest.mark.parametrize("pixels", ["bright", "1/0", "1,2/3", "nan/1"])
    def test_malformed_pixels(self, pixels):
        fails(f"run echo.onnx in.png --pixels {pixels}", "--pixels", pixels, status=2)


class TestAudioIn:
    @pytest.mark.parametrize(
        ("path", "subtype"), [("a.flac", "PCM_16"), ("a.flac", "PCM_24"), ("a.ogg", "VORBIS"), ("a.ogg", "OPUS")]
    )
    def test_codecs_and_one_channel(self, path, subtype):
        write_wav(np.stack([np.sin(np.arange(5000) / 9), NOISE], axis=1) / 2, path=path, subtype=subtype)
        for channel, expected in enumerate(soundfile.read(path)[0].T):
            assert_allclose(
                saved(f"stream echo.onnx {path} --chunk 500 --channel {channel}")["y"].ravel(), expected, atol=1e-4
            )
        fails(f"stream echo.onnx {path} --chunk 500 --channel 2", "no channel 2")

    def test_a_cut_file_is_not_taken_for_a_short_one(self):
        write_wav(np.tile(NOISE, 9), path="a.flac", subtype="PCM_16")
        Path("a.flac").write_bytes(Path("a.flac").read_bytes()[:40000])
        fails("stream peak.onnx a.flac", "a.flac")

    @pytest.mark.parametrize(
        ("path", "subtype"), [("a.wav", "PCM_16"), ("a.rf64", "PCM_16"), ("a.aiff", "PCM_16"), ("a.ogg", "VORBIS")]
    )
    def test_a_recording_that_was_stopped_is_read_with_a_note(self, path, subtype):
        write_wav(np.tile(NOISE, 19), path=path, subtype=subtype)
        assert b"cut short" not in call(f"stream peak.onnx {path}").stderr
        Path(path).write_bytes(Path(path).read_bytes()[:20000])
        result = call(f"stream peak.onnx {path}")
        assert (result.returncode, b"cut short" in result.stderr) == (0, True)

    @pytest.mark.parametrize("path", ["a.wav", "a.aiff", "a.ogg"])
    def test_audio_past_the_declared_end_is_not_dropped(self, path):
        write_wav(NOISE, path=path, subtype=None)
        first = Path(path).read_bytes()
        write_wav(np.tile(NOISE, 9), path=path, subtype=None)
        Path(path).write_bytes(first + Path(path).read_bytes()[0 if "ogg" in path else 100 :])
        result = call(f"stream peak.onnx {path}")
        assert (result.returncode, f"{path} goes on after the 0.31".encode() in result.stderr) == (1, True)

    @pytest.mark.parametrize("path", ["a.wav", "a.flac", "a.ogg"])
    @pytest.mark.parametrize("tag", [b"TAG" + bytes(125), b"ID3\4\0\0\0\0\x10\0" + bytes(2048)], ids=["v1", "v2"])
    def test_a_tag_at_the_end_changes_nothing(self, path, tag):
        write_wav(NOISE, path=path, subtype=None)
        expected = succeeds(f"stream peak.onnx {path}")
        Path(path).write_bytes(Path(path).read_bytes() + tag)
        assert succeeds(f"stream peak.onnx {path}") == expected

    @pytest.mark.parametrize("path", ["a.rf64", "a.caf"])
    def test_what_a_pipe_would_garble_is_refused(self, path):
        write_wav(NOISE, path=path, subtype="PCM_24")
        fails("stream peak.onnx -", "from a pipe", input=Path(path).read_bytes())

    def test_a_header_counts_for_more_than_pcm(self):
        write_wav(NOISE, path="a.flac", subtype="PCM_16")
        assert succeeds("stream peak.onnx a.flac --pcm s16le") == succeeds("stream peak.onnx a.flac")

    def test_nan_is_not_taken_for_silence(self):
        write_wav(np.insert(NOISE, 100, np.nan))
        fails("stream peak.onnx in.wav --segments", "in.wav", "not finite", "0.010 s")
        write_wav([-0.5])
        save_model("root.onnx", [make_node("Sqrt", ["x"], ["y"])], [port("x", [1, 1])], [port("y", [1, 1])])
        fails("stream root.onnx in.wav --segments", "'y' is NaN")


def interruptible(line, **options):
    """Background jobs ignore Ctrl-C, or a hang-up, and so would their children."""
    return subprocess.Popen(["env", "--default-signal", *line], **options)


class TestAudioOut:
    @pytest.fixture(autouse=True)
    def recording(self):
        write_wav(NOISE)
        save_model("twice.onnx", [make_node("Add", ["x", "x"], ["y"])], [port("x", [1, 256])], [port("y", [1, 256])])
        save_echo("bins.onnx", ["batch", 65, 1, 2])

    @pytest.mark.parametrize(
        "line",
        [
            "echo.onnx in.wav --chunk 256",
            "echo.onnx in.wav --chunk 300 --time-axis",
            "bins.onnx in.wav --stft hann",
            "bins.onnx in.wav --stft sqrt-hann --chunk 48",
        ],
    )
    @pytest.mark.parametrize("path", ["out.wav", "out.flac"])
    def test_it_lines_up_with_the_input(self, line, path):
        assert succeeds(f"stream {line} -o {path}") == []
        samples, rate = soundfile.read(path)
        assert (rate, soundfile.info(path).format) in [(16000, "WAV"), (16000, "WAVEX"), (16000, "FLAC")]
        assert_allclose(samples, NOISE, atol=1e-5)

    def test_spectra_are_those_of_numpy(self):
        frame = np.pad(NOISE[:64], (64, 0)) * np.hanning(129)[:-1]
        spectrum = saved("stream bins.onnx in.wav --stft hann")["y"][0].ravel().view(np.complex64)
        assert_allclose(spectrum, np.fft.rfft(frame), atol=1e-5)

    def test_ogg_and_standard_output(self):
        succeeds("stream echo.onnx in.wav --chunk 256 -o out.ogg")
        assert np.corrcoef(soundfile.read("out.ogg")[0], NOISE)[0, 1] > 0.9
        piped = call("stream twice.onnx - --pcm s16le -o -", input=np.int16([100, -200, 30000]).tobytes())
        assert_array_equal(np.frombuffer(piped.stdout, np.int16), [200, -400, 32767])
        assert b"1 samples beyond full scale were clipped" in piped.stderr

    @pytest.mark.parametrize("path", ["out.wav", "out.flac", "out.ogg"])
    def test_a_full_disk_leaves_the_old_file(self, path):
        def fill_the_disk():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) - 50,) * 2)

        succeeds(line := f"stream twice.onnx in.wav -o {path}")
        whole, files = Path(path).read_bytes(), set(Path().iterdir())
        fails(line, f"cannot write {path}", preexec_fn=fill_the_disk)
        assert (Path(path).read_bytes(), set(Path().iterdir())) == (whole, files)

    def test_refusals(self):
        fails("stream peak.onnx in.wav -o out.wav", "'y'", "160 samples", ".npz")
        fails("stream twice.onnx in.wav -o in.wav", "in.wav is an input")
        fails("run sub.onnx left=a.npy b.npy -o a.npy", ".npz, not .npy", status=2)
        fails("bench sub.onnx left=a.npy b.npy --trace a.npy", "a.npy is an input")
        fails("stream twice.onnx in.wav -o out.mp3", "not .mp3", status=2)
        fails("stream twice.onnx in.wav -o out.csv", "not .csv", status=2)
        fails("run sub.onnx a.npy b.npy -o -", "not standard output", status=2)
        fails("stream twice.onnx in.wav --rate 200001 -o out.ogg", "at most 200000 Hz")
        fails("stream twice.onnx in.wav --precision fixed", "legato compile", status=2)
        fails("stream bins.onnx in.wav", "--stft")
        fails("stream twice.onnx in.wav --stft hann", "float32[bins, 2]")
        fails("stream bins.onnx in.wav --stft hann --chunk 65", "at most 64")
        assert not Path("out.wav").exists()

    @pytest.mark.parametrize("request_to_stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
    def test_a_signal_ends_live_audio_and_keeps_it(self, request_to_stop):
        line = [LEGATO, "stream", "total.onnx", "-", "--pcm", "f32le", "-o", "out.npz"]
        with interruptible(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
            process.stdin.write(np.ones(4, np.float32).tobytes())
            process.stdout.readline()
            process.send_signal(request_to_stop)
            assert process.wait(30) == 0
        assert np.load("out.npz")["y"].ravel().tolist() == [8]

    def test_ctrl_c_on_a_file_leaves_nothing(self):
        write_wav(np.zeros(10**6))
        files = set(Path().iterdir())
        with interruptible(
            [LEGATO, "stream", "total.onnx", "in.wav", "-o", "out.npz"], stdout=subprocess.PIPE
        ) as process:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            process.communicate()
        assert (process.returncode, set(Path().iterdir())) == (130, files)


def objects(line):
    return [json.loads(text) for text in succeeds(f"{line} --json")]


class TestJson:
    def test_run(self):
        assert objects("run sub.onnx a.npy b.npy") == [
            {"outputs": {"difference": (A - B).tolist(), "product": (A * B).tolist()}}
        ]
        np.save("odd.npy", np.float32([[np.nan, 0.5]]))
        assert objects("run echo.onnx odd.npy") == [{"outputs": {"y": [[None, 0.5]]}}]

    def test_stream(self):
        write_wav(np.full(6, 0.25), rate=8)
        assert objects("stream total.onnx in.wav --rate 8") == [
            {"start": 0, "end": 0.5, "outputs": {"y": [[2]]}},
            {"start": 0.5, "end": 0.75, "outputs": {"y": [[3]]}},
        ]
        assert objects("stream total.onnx in.wav --rate 8 --segments 2.5") == [{"start": 0.5, "end": 0.75}]

    def test_inspect(self):
        (total,), (strange,), (echo,) = (objects(f"inspect {name}.onnx") for name in ("total", "strange", "echo"))
        assert total["states"] == [{"input": "state", "output": "state_out"}]
        assert total["operators"] == {"Add": 2, "ReduceSum": 1}
        assert total["plan"]["state_bytes"] > 0
        assert "Frobnicate" in strange["plan"]["unknown"]
        assert (echo["inputs"][0]["dtype"], echo["inputs"][0]["shape"]) == ("float32", ["batch", "time"])

    def test_bench_check_and_compile(self):
        (timed,) = objects("bench total.onnx --calls 9 --profile")
        assert (timed["calls"], bool(timed["profile"])) == (9, True)
        assert 0 < timed["seconds"]["best"] <= timed["seconds"]["median"]
        (checked,) = objects("check total.onnx --steps 3")
        assert (checked["passed"], list(checked["outputs"]), list(checked["states"])) == (True, ["y"], ["state"])
        (made,) = objects("compile total.onnx")
        assert Path(made["file"]).stat().st_size == made["bytes"]

    def test_quantize_and_export(self):
        (made,) = objects("quantize sub.onnx --state none " + self.samples())
        assert made["report"]["error"] <= 1e-2
        (exported,) = objects("export --embedded sub.onnx --state none -o out " + self.samples())
        assert sorted(exported["files"]) == sorted(map(str, Path("out").iterdir()))

    def samples(self):
        np.savez("both.npz", left=A, right=B)
        return "both.npz"


def test_a_terminal_gets_progress_on_one_line_and_is_left_clean():
    screen, terminal = pty.openpty()
    np.savez("both.npz", left=A, right=B)
    subprocess.run([LEGATO, "quantize", "sub.onnx", "both.npz", "--state", "none"], stderr=terminal, check=True)
    os.write(terminal, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(screen, 4096)
    assert (shown[:6], b"\n" in shown, shown[-4:]) == (b"trial ", False, b"\033[K$")
