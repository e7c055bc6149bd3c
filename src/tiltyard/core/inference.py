"""The one place that opens a model in onnxruntime."""

import onnxruntime

_FATAL_ONLY = 4  # all else that goes wrong is raised


def session(model: bytes) -> onnxruntime.InferenceSession:
    """Open an ONNX model. It runs on one core, because the game needs the others."""
    # Older builds for Windows ignore the variable that `tiltyard/__init__.py` sets.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
