"""Scores a folder of 16 kHz recordings with Silero VAD, on a Ray cluster whose nodes all see that folder.

python ray_recordings.py silero_vad.onnx FOLDER
"""

import io
import sys
from typing import Any

import legato
import numpy as np
import ray.data
import soundfile
from numpy.lib.stride_tricks import sliding_window_view

RATE, CONTEXT, CHUNK = 16000, 64, 512


class Scorer:
    def __init__(self, program: legato.Program) -> None:
        self.program = program

    def __call__(self, file: dict[str, Any]) -> dict[str, Any]:
        samples, rate = soundfile.read(io.BytesIO(file["bytes"]), dtype="float32", always_2d=True)
        if rate != RATE:
            raise ValueError(f"{file['path']} is at {rate} Hz, not {RATE}")
        padded = np.pad(samples.mean(axis=1), (CONTEXT, CHUNK - len(samples) % CHUNK))
        windows = sliding_window_view(padded, CONTEXT + CHUNK)[::CHUNK, np.newaxis]
        probabilities = self.program.stream().run_chunks({"input": windows})["output"]
        return {"path": file["path"], "speech": float(probabilities.mean())}


def score(model: str, folder: str) -> dict[str, float]:
    """The mean probability of speech in each file. The model is compiled once, and goes to the workers as a pickle."""
    program = legato.compile(model, constants={"sr": RATE}, state="auto", threads=1)
    files = ray.data.read_binary_files(folder, include_paths=True, file_extensions=["wav", "flac", "ogg"])
    return {row["path"]: row["speech"] for row in files.map(Scorer, fn_constructor_args=[program]).iter_rows()}


if __name__ == "__main__":
    for path, speech in sorted(score(*sys.argv[1:]).items()):
        print(f"{speech:.4f} {path}")
