"""Checks the cuda device against the reference, and times it beside PyTorch's CUDA graphs, with inputs on the GPU."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import legato
import numpy as np
import torch

from bench.catalog import MODELS, Arrays, relative_error
from bench.exports import Exportable, convolutional, encoders
from bench.gpu import pytorch
from bench.selection import add_folder_option
from bench.timing import Runner, best_microseconds

LARGE: dict[str, Callable[[], Exportable]] = {
    "resnet50": lambda: convolutional.seeded("resnet50"),
    "mobilenet_v2": lambda: convolutional.seeded("mobilenet_v2"),
    "bert_128": encoders.seeded_bert,
}
# Untrained convolutional networks magnify each rounding.
LIMITS = {"f32": 1e-3, "f16": 1e-1}
SECONDS = 2


def _race(name: str, calls: Mapping[str, Callable[[], object]]) -> float:
    """Prints the times, and returns Legato's speedup."""

    def runner(call: Callable[[], object]) -> Runner:
        return Runner(lambda _: (call(), {})[1], [{}])

    readings = best_microseconds({way: runner(call) for way, call in calls.items()}, SECONDS)
    times = {way: reading.microseconds for way, reading in readings.items()}
    speedup = min(time for way, time in times.items() if way != "legato") / times["legato"]
    print(f"{name}:", ", ".join(f"{way} {time:,.0f} us" for way, time in times.items()), f"- {speedup:.2f}x")
    return speedup


def _time_streams(arguments: argparse.Namespace) -> None:
    entry = MODELS["silero_vad_static"]
    program = legato.compile(entry.locate(arguments.models), arguments.device, state=entry.state)
    print(program.device, "beside PyTorch", torch.__version__)
    streams = [program.stream() for _ in range(arguments.streams)]
    chunks = torch.rand(arguments.streams, 1, 576, device=arguments.device) - 0.5
    calls = {"legato": lambda: program.run_streams(streams, [chunks])}
    _race(
        f"{arguments.streams} streams of {entry.name}, f32",
        calls | pytorch.ways(pytorch.SileroLike(len(streams)), [chunks]),
    )


def _time_large(name: str, network: Exportable, path: Path, feeds: Arrays, device: str, precision: str) -> float:
    ready = subprocess.check_output([sys.executable, "-m", "bench.gpu.ready", name, path, device, precision], text=True)
    # A plain kernel standing in for a library would pass for slowness.
    options = {"libraries": "insist"} if device == "cuda" else {}
    program = legato.compile(path, device, precision=precision, shapes=MODELS[name].shapes, device_options=options)
    inputs = [torch.from_numpy(value).to(device) for value in feeds.values()]
    dtype = torch.float16 if precision == "f16" else torch.float32
    ways = pytorch.ways(network.to(dtype), [x.to(dtype) if x.is_floating_point() else x for x in inputs])
    return _race(f"{name}, {precision}, ready in {float(ready):.2f} s", {"legato": lambda: program.run(inputs), **ways})


def _agrees(name: str, path: Path, feeds: Arrays, expected: Arrays, device: str, precision: str) -> bool:
    program = legato.compile(path, device, precision=precision)
    errors = [relative_error(value, expected[output]) for _ in range(2) for output, value in program.run(feeds).items()]
    print(f"{name}, {precision}: relative error {max(errors):.1e}, of at most {LIMITS[precision]:.0e}")
    return max(errors) <= LIMITS[precision]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only tries out this program")
    parser.add_argument("--streams", type=int, default=4096, help="default: %(default)s")
    add_folder_option(parser)
    arguments = parser.parse_args()
    precisions = list(LIMITS) if arguments.device == "cuda" else ["f32"]
    _time_streams(arguments)

    networks = {name: make() for name, make in LARGE.items()}
    feeds = {name: MODELS[name].feeds(np.random.default_rng(0)) for name in LARGE}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        paths = {name: Path(scratch, f"{name}.onnx") for name in LARGE}
        references = {}
        for name, path in paths.items():
            networks[name].export(path)
            references[name] = pool.submit(legato.compile(path, "reference").run, feeds[name])
        verdicts = [
            _agrees(name, paths[name], feeds[name], references[name].result(), arguments.device, precision)
            for name in LARGE
            for precision in precisions
        ]
        speedups = [_time_large(n, networks[n], paths[n], feeds[n], arguments.device, precisions[-1]) for n in LARGE]
    print(f"Geometric mean speedup, large models: {statistics.geometric_mean(speedups):.2f}x")
    if not all(verdicts):
        sys.exit("error: Legato did not give the right answer")


if __name__ == "__main__":
    main()
