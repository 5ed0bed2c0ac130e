import os
import sys
from pathlib import Path

import numpy as np
import pytest

import bench  # noqa: F401  (turns the peers' telemetry off, before any test imports them)

# The example plug-in goes through the same tests as the built-in devices.
os.environ.setdefault("LEGATO_PLUGIN_PATH", str(Path(__file__).parents[1] / "build" / "plugins"))


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    for name in {"ir_cases", "ir_files"} & sys.modules.keys():
        sys.modules[name].RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state
