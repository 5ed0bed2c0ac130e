"""Sets a low precision against f32 on real speech that is looped into one long stream."""

import argparse
from collections.abc import Callable
from pathlib import Path

import legato
import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view

from bench.catalog import MODELS, Array, relative_error
from bench.selection import SHARED_MODELS, add_folder_option

RATE = 16000
FRAME = 512
LONGEST_DELAY = 1024

# Steps a new stream of a model once for each row, and gives its first output for each.
Run = Callable[[str, Array], Array]


def runner(folder: Path, precision: str) -> Run:
    def run(name: str, rows: Array) -> Array:
        entry = MODELS[name]
        program = legato.compile(
            entry.locate(folder), precision=precision, state=entry.state, shapes=entry.shapes, constants=entry.constants
        )
        stream, shape = program.stream(), entry.inputs[0].shape
        results = [next(iter(stream.run([row.astype(np.float32).reshape(shape)]).values())) for row in rows]
        return np.reshape(results, (len(rows), -1))

    return run


def frames(audio: Array, size: int, hop: int) -> Array:
    return sliding_window_view(np.pad(audio, (size - hop, 0)), size)[::hop]


def overlap_add(parts: Array, hop: int) -> Array:
    padded = [np.pad(parts[:, at : at + hop].ravel(), (at, FRAME - at)) for at in range(0, FRAME, hop)]
    total: Array = np.sum(padded, axis=0)
    return total


def dtln(run: Run, audio: Array) -> Array:
    spectra = np.fft.rfft(frames(audio, FRAME, 128))
    return overlap_add(run("dtln_2", np.fft.irfft(spectra * run("dtln_1", np.abs(spectra)))), 128)


def on_spectra(name: str, window: Array) -> Callable[[Run, Array], Array]:
    def denoise(run: Run, audio: Array) -> Array:
        spectra = np.fft.rfft(frames(audio, FRAME, 256) * window).astype(np.complex64)
        cleaned = run(name, spectra.view(np.float32)).view(np.complex64)
        return overlap_add(np.fft.irfft(cleaned) * window / (window**2 + np.roll(window, 256) ** 2), 256)

    return denoise


HANN = np.hanning(FRAME + 1)[:-1]
DENOISERS: dict[str, Callable[[Run, Array], Array]] = {
    "dtln": dtln,
    "gtcrn": on_spectra("gtcrn", np.sqrt(HANN)),
    "fastenhancer_t": lambda run, audio: run("fastenhancer_t", frames(audio, 256, 256)).ravel(),
    "dpt_b": on_spectra("dpt_b", HANN),
    "fspen": on_spectra("fspen", HANN),
}


def si_snr(actual: Array, clean: Array) -> float:
    actual, clean = (x - x.mean(dtype=np.float64) for x in (actual, clean))
    target = clean * (actual @ clean) / (clean @ clean)
    return float(10 * np.log10((target @ target) / np.sum((actual - target) ** 2)))


def gain(denoised: Array, noisy: Array, clean: Array) -> float:
    """In dB, at whichever delay the model has."""
    start = slice(5 * RATE)
    delay = max(range(0, LONGEST_DELAY, 128), key=lambda late: si_snr(denoised[late:][start], clean[start]))
    kept = slice(len(clean) - LONGEST_DELAY)
    return si_snr(denoised[delay:][kept], clean[kept]) - si_snr(noisy[kept], clean[kept])


def by_fifth(actual: Array, exact: Array) -> str:
    pairs = zip(np.array_split(actual, 5), np.array_split(exact, 5), strict=True)
    return " ".join(f"{relative_error(*pair):.1e}" for pair in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speech", description=__doc__)
    parser.add_argument("precision", nargs="?", default="int16", choices=["int16", "int8", "bf16"])
    parser.add_argument("--minutes", type=float, default=10, help="default: %(default)s")
    audio = SHARED_MODELS.with_name("audio")
    parser.add_argument("--noisy", type=Path, default=audio / "noisy_male_5db.wav", help="mono, at 16 kHz")
    parser.add_argument("--clean", type=Path, default=audio / "clean_male.wav", help="the same without the noise")
    add_folder_option(parser)
    arguments = parser.parse_args()
    length = int(arguments.minutes * 60 * RATE)
    noisy, clean = (np.resize(soundfile.read(path)[0], length) for path in (arguments.noisy, arguments.clean))
    runs = runner(arguments.models, "f32"), runner(arguments.models, arguments.precision)

    print(f"| model | {arguments.precision} against f32 | relative error, by fifth |\n| --- | --- | --- |")
    for label, speech in ("noisy", noisy), ("clean", clean):
        exact, actual = (run("silero_vad_v6", frames(speech, 576, FRAME)) for run in runs)
        print(f"| silero_vad_v6, {label} | within {np.abs(actual - exact).max():.4f} | {by_fifth(actual, exact)} |")
    for name, denoise in DENOISERS.items():
        exact, actual = (denoise(run, noisy) for run in runs)
        gains = f"gains {gain(actual, noisy, clean):.3f} dB of {gain(exact, noisy, clean):.3f}"
        print(f"| {name} | {gains} | {by_fifth(actual, exact)} |", flush=True)


if __name__ == "__main__":
    main()
