"""The results as a Markdown table, whose rows can be printed as they come, and as JSON."""

import json
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.catalog import MODELS
from bench.measure import Result, mean_speedups

NAME_WIDTH = max(map(len, MODELS))
CELL_WIDTH = 11


def cpu_name() -> str:
    match = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


def _line(name: str, cells: Sequence[str]) -> str:
    return "| " + " | ".join([name.ljust(NAME_WIDTH), *(cell.rjust(CELL_WIDTH) for cell in cells)]) + " |"


@dataclass(frozen=True)
class Report:
    cpu: str
    threads: int
    versions: dict[str, str]  # by engine, in the order of the columns

    def heading(self) -> str:
        columns = [*self.versions, "speedup"]
        lines = [
            f"{self.cpu}; threads: {self.threads}; f32",
            ", ".join(f"{engine} {version}" for engine, version in self.versions.items()),
            "Microseconds per call, or per token of a decoder. The speedup is the fastest peer's time over Legato's.",
            "",
            _line("model", columns),
            _line("-" * NAME_WIDTH, ["-" * (CELL_WIDTH - 1) + ":"] * len(columns)),
        ]
        return "\n".join(lines)

    def row(self, result: Result) -> str:
        timings = [result.timings.get(engine) for engine in self.versions]
        cells = [f"{timing.microseconds:,.1f}" if timing else "-" for timing in timings]
        return _line(result.model, [*cells, f"{result.speedup:.2f}x" if result.speedup else "-"])

    def ending(self, results: Sequence[Result]) -> str:
        means = [
            f"Geometric mean speedup, {kind} models ({count}): {mean:.2f}x"
            for kind, (mean, count) in mean_speedups(results).items()
        ]
        dashes = [f"- {result.model}, {engine}: {why}" for result in results for engine, why in result.failures.items()]
        return "".join("\n" + "\n".join(paragraph) + "\n" for paragraph in (means, dashes) if paragraph)

    def as_json(self, results: Sequence[Result]) -> str:
        models = [asdict(result) | {"speedup": result.speedup} for result in results]
        means = {kind: mean for kind, (mean, _) in mean_speedups(results).items()}
        return json.dumps(asdict(self) | {"models": models, "mean_speedups": means}, indent=2) + "\n"
