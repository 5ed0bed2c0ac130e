"""Runs unmodified packages on ONNX Runtime and on `legato.onnxruntime`, and compares their results and times."""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import legato.onnxruntime
import numpy as np

from bench.catalog import MODELS, Array, relative_error
from bench.selection import SHARED_MODELS
from bench.sources import HubFile

ROOT = Path(__file__).parents[1]
SENTENCES = [
    "The morning train left the station eleven minutes late.",
    "Nobody on board seemed to mind, since the rain had finally stopped.",
    "By noon they could see the coast.",
]
ROUNDS, CALLS = 2, 4

# What must be the same on both engines, and numbers that must be close.
Result = tuple[object, Array]
Job = Callable[[], Result]


def silero_vad(speech: Path) -> Job:
    import soundfile
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    audio = torch.from_numpy(np.resize(soundfile.read(speech, dtype="float32")[0], 60 * 16000))
    model = load_silero_vad(onnx=True)
    probabilities = model.audio_forward(audio, 16000).numpy()
    return lambda: (get_speech_timestamps(audio, model), probabilities)


def rapidocr(_: Path) -> Job:
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    page = Image.new("RGB", (1100, 760), "white")
    ImageDraw.Draw(page).multiline_text((40, 40), "\n".join(SENTENCES * 3), "black", font_size=30, spacing=40)
    reader = RapidOCR(params={"Global.log_level": "error"})

    def read() -> Result:
        found = reader(page)
        return (found.txts, found.boxes.tolist()), np.array(found.scores)

    return read


def magika(_: Path) -> Job:
    from magika import Magika

    files, judge = sorted([*ROOT.glob("docs/*"), *ROOT.glob("examples/*.*"), *ROOT.glob("src/plan/*")]), Magika()

    def identify() -> Result:
        found = judge.identify_paths(files)
        return [str(each.output.label) for each in found], np.array([each.score for each in found])

    return identify


def piper_tts(_: Path) -> Job:
    from piper import PiperVoice, SynthesisConfig

    entry = MODELS["piper_ljspeech"]
    assert isinstance(entry.source, HubFile)
    path = entry.locate(None)
    if not (description := path.with_suffix(".onnx.json")).exists():
        replace(entry.source, file=entry.source.file + ".json").write(description)
    voice, without_noise = PiperVoice.load(path), SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def speak() -> Result:
        parts = [part.audio_float_array for part in voice.synthesize(" ".join(SENTENCES), without_noise)]
        return [len(part) for part in parts], np.concatenate(parts)

    return speak


PACKAGES = {job.__name__.replace("_", "-"): job for job in (silero_vad, rapidocr, magika, piper_tts)}


def measure(package: str, is_legato: bool, speech: Path) -> tuple[Result, float]:
    """It needs a process of its own."""
    if is_legato:
        legato.onnxruntime.install()
    job, times = PACKAGES[package](speech), []
    for _ in range(CALLS):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return result, min(times)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.packages", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PACKAGES), metavar="PACKAGE", help="default: %(default)s")
    parser.add_argument("--speech", type=Path, default=SHARED_MODELS.with_name("audio") / "noisy_male_5db.wav")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(PACKAGES):
        parser.error(f"there is no package {', '.join(unknown)}")

    print("| package | ONNX Runtime, ms | Legato, ms | speedup | results | relative error |\n" + "| --- " * 6 + "|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in arguments.names:
            runs = [
                pool.submit(measure, name, is_ours, arguments.speech).result() for is_ours in [False, True] * ROUNDS
            ]
            theirs, ours = (1e3 * min(seconds for _, seconds in runs[first::2]) for first in (0, 1))
            (expected, _), (actual, _) = runs[:2]
            error = (
                f"the same | {relative_error(actual[1], expected[1]):.1e}" if actual[0] == expected[0] else "DIFFER | -"
            )
            print(f"| {name} | {theirs:,.0f} | {ours:,.0f} | {theirs / ours:.2f}x | {error} |", flush=True)


if __name__ == "__main__":
    main()
