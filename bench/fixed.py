"""Gives the error, speed and image size of models in fixed point, on inputs that they were not calibrated on."""

import argparse
from pathlib import Path
from typing import Literal

import legato
import numpy as np

from bench.catalog import MODELS, Arrays, relative_error
from bench.oracle import run_joined
from bench.selection import SHARED_MODELS, add_folder_option
from bench.timing import Runner, best_microseconds

NAMES = ("firered_vad_stream", "g1_policy", "mnist", "dtln_1")
CALIBRATION_CALLS = 300
CHECKED_CALLS = 1000


def row(name: str, path: Path, calls: list[Arrays], options: legato.Options, bits: Literal[8, 16]) -> str:
    samples, unseen = calls[:CALIBRATION_CALLS], calls[CALIBRATION_CALLS:]
    narrow = options | {"precision": "fixed", "samples": samples, "weight_bits": bits}
    programs = {"f32": legato.compile(path, **options), "fixed": legato.compile(path, **narrow)}
    exact, actual = (run_joined(program.stream().run, unseen) for program in programs.values())
    error = max(relative_error(actual[output], exact[output]) for output in exact)
    saturated = sum(programs["fixed"].saturations.values())
    times = best_microseconds({key: Runner(program.stream().run, unseen, 1) for key, program in programs.items()}, 0.5)
    image = legato.export_embedded(programs["fixed"])
    return (
        f"| {name} | {bits} | {error:.1e} | {saturated} | {times['fixed'].microseconds:.1f} "
        f"| {times['f32'].microseconds:.1f} | {image.flash_bytes:,} | {image.state_bytes + image.scratch_bytes:,} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.fixed", description=__doc__)
    parser.add_argument("--ir", type=Path, default=SHARED_MODELS.with_name("ir") / "bidirectional_gru_v6" / "model.xml")
    add_folder_option(parser)
    arguments = parser.parse_args()
    rng, count = np.random.default_rng(0), CALIBRATION_CALLS + CHECKED_CALLS

    cases: list[tuple[str, Path, list[Arrays], legato.Options]] = []
    for entry in map(MODELS.__getitem__, NAMES):
        options = legato.Options(threads=1, state=entry.state, shapes=entry.shapes)
        cases.append((entry.name, entry.locate(arguments.models), [entry.feeds(rng) for _ in range(count)], options))
    if arguments.ir.exists():
        ports = legato.load(arguments.ir).inputs
        shapes = {port.name: [size if isinstance(size, int) else 1 for size in port.shape or ()] for port in ports}
        calls = [
            {name: rng.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()} for _ in range(count)
        ]
        cases.append((arguments.ir.parent.name, arguments.ir, calls, {"threads": 1, "shapes": shapes}))

    print("| model | weight bits | error | saturated | microseconds | in f32 | flash bytes | RAM bytes |")
    print("| --- |" + " ---: |" * 7)
    for case in cases:
        print(row(*case, 16), row(*case, 8), sep="\n", flush=True)


if __name__ == "__main__":
    main()
