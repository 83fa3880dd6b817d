"""A trained model for use elsewhere: exporting it, and labelling new images with it."""

import os

# onnxruntime's official builds report their use to its makers, unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
