"""Prints Silero VAD's probability of speech for each 32 ms of raw float32 audio at 16 kHz.

python detect_speech.py silero_vad.onnx < audio.f32
"""

import sys

import legato
import numpy as np

CONTEXT, CHUNK = 64, 512

stream = legato.compile(sys.argv[1], constants={"sr": 16000}, state="auto").stream()
window = np.zeros((1, CONTEXT + CHUNK), np.float32)
while len(samples := sys.stdin.buffer.read(4 * CHUNK)) == 4 * CHUNK:
    window[0] = np.concatenate([window[0, -CONTEXT:], np.frombuffer(samples, np.float32)])
    print(f"{stream.run({'input': window})['output'].item():.4f}")
