"""The results as a Markdown table, whose rows can be printed as they come, and as JSON."""

import json
import platform
import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.catalog import MODELS, Entry
from bench.measure import Result, mean_speedups

NAME_WIDTH = max(map(len, MODELS))
CELL_WIDTH = 11


def cpu_name() -> str:
    match = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


@dataclass(frozen=True)
class Column:
    title: str
    value: Callable[[Result], float | str | None]
    form: str = "{:,.1f}"

    def cell(self, result: Result) -> str:
        value = self.value(result)
        return "-" if value is None else self.form.format(value)


RATIO = "{:.2f}x"
SPEEDUP = Column("speedup", lambda result: result.speedup, RATIO)


def time_column(engine: str) -> Column:
    return Column(engine, lambda result: result.timings[engine].microseconds if engine in result.timings else None)


def rate_column(engine: str, form: str = Column.form) -> Column:
    def calls_a_second(result: Result) -> float | None:
        return 1e6 / result.timings[engine].microseconds if engine in result.timings else None

    return Column(engine, calls_a_second, form)


def figure_column(title: str, form: str = Column.form) -> Column:
    return Column(title, lambda result: result.figures.get(title), form)


def shape_column(entries: Iterable[Entry]) -> Column:
    shapes = {entry.name: "x".join(map(str, entry.inputs[0].shape)) for entry in entries}
    return Column("first input's shape", lambda result: shapes[result.model], "{}")


@dataclass(frozen=True)
class Report:
    cpu: str
    threads: int
    versions: dict[str, str]  # by engine
    caption: str
    columns: Sequence[Column]
    figures: Mapping[str, float]  # that belong to no one model, by their description

    def _line(self, name: str, cells: Iterable[str], fill: str = " ") -> str:
        widths = (max(CELL_WIDTH, len(column.title)) for column in self.columns)
        padded = (cell.rjust(width, fill) for cell, width in zip(cells, widths, strict=True))
        return "| " + " | ".join([name.ljust(NAME_WIDTH, fill), *padded]) + " |"

    def heading(self) -> str:
        lines = [
            f"{self.cpu}; threads: {self.threads}",
            ", ".join(f"{engine} {version}" for engine, version in self.versions.items()),
            self.caption + " The speedup is the fastest peer's time over Legato's." * (SPEEDUP in self.columns),
            "",
            self._line("model", (column.title for column in self.columns)),
            self._line("", ":" * len(self.columns), fill="-"),
        ]
        return "\n".join(lines)

    def row(self, result: Result) -> str:
        return self._line(result.model, (column.cell(result) for column in self.columns))

    def ending(self, results: Sequence[Result]) -> str:
        means = [
            f"Geometric mean speedup, {kind} models ({count}): {mean:.2f}x"
            for kind, (mean, count) in mean_speedups(results).items()
        ]
        if len(means) > 1 and (speedups := [result.speedup for result in results if result.speedup]):
            means.append(f"Geometric mean speedup, all {len(speedups)}: {statistics.geometric_mean(speedups):.2f}x")
        figures = [f"{description}: {value:,.2f}" for description, value in self.figures.items()]
        dashes = [f"- {result.model}, {engine}: {why}" for result in results for engine, why in result.failures.items()]
        return "".join("\n" + "\n".join(paragraph) + "\n" for paragraph in (means, figures, dashes) if paragraph)

    def as_json(self, results: Sequence[Result]) -> str:
        models = [asdict(result) | {"speedup": result.speedup} for result in results]
        means = {kind: mean for kind, (mean, _) in mean_speedups(results).items()}
        setting = {"cpu": self.cpu, "threads": self.threads, "versions": self.versions, "caption": self.caption}
        return (
            json.dumps(setting | {"figures": self.figures, "models": models, "mean_speedups": means}, indent=2) + "\n"
        )
