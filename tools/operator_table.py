"""Rewrite the table at the end of docs/operators.md from the operators that the built package imports."""

from collections import defaultdict
from pathlib import Path

import legato
import onnx

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
HEADING = "## Operators\n"


def table() -> str:
    supported = legato.operators()
    rows: dict[str, list[str]] = defaultdict(list)
    for operator in supported:
        domain, _, name = operator.rpartition(".")
        rows[f"`{domain}`" if domain else f"Default, {name[0]}"].append(name)
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    return "\n".join(
        [
            "`legato.operators()` lists these, and `python tools/operator_table.py` writes this section from it.",
            "",
            "| Domain | Operators |",
            "| --- | --- |",
            *(f"| {group} | {', '.join(names)} |" for group, names in rows.items()),
            "",
            f"Not supported from the default domain: {', '.join(sorted(standard - set(supported)))}.",
        ]
    )


def current_page() -> str:
    return f"{PAGE.read_text().partition(HEADING)[0]}{HEADING}\n{table()}\n"


if __name__ == "__main__":
    PAGE.write_text(current_page())
