"""Times Legato beside ONNX Runtime, OpenVINO and MNN. Run `python -m bench --help`."""

import os
import sys

# ONNX Runtime and OpenVINO report usage as soon as they are imported, so this must come before any module here.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # None makes its import fail

# NumPy's own threads spin after a call, which the process's CPU clock would charge to an engine.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
