"""The optional packages that an ONNX model needs."""

from importlib.util import find_spec

from repro.errors import InputError


def require_onnx(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise InputError(f"This needs the `onnx` extra: pip install {' '.join(modules)}")
