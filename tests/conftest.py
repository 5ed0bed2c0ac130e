import os
from pathlib import Path

# The example plug-in goes through the same tests as the built-in devices.
os.environ.setdefault("LEGATO_PLUGIN_PATH", str(Path(__file__).parents[1] / "build" / "plugins"))
