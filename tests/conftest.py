import os
from pathlib import Path

import bench  # noqa: F401  (turns the peers' telemetry off, before any test imports them)

# The example plug-in goes through the same tests as the built-in devices.
os.environ.setdefault("LEGATO_PLUGIN_PATH", str(Path(__file__).parents[1] / "build" / "plugins"))
